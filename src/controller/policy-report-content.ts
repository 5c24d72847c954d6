// Builds the PolicyReports. More people can read them than the objects, so they contain paths but never values.

import { SEVERITIES, SEVERITY_BY_CAUSE, type Severity } from '../drift/gravity.js';
import type { FieldConflict } from '../drift/monitor/events.js';
import type { OpenFinding, ViolatingObject } from '../drift/monitor/store.js';
import { orderOf } from '../drift/report-builder.js';
import { describeObject, type ObjectKey, objectId, splitApiVersion } from '../kube/key.js';
import { describeFieldConflict, describePaths, describeStatus, isFromGit } from '../output/wording.js';
import { groupBy, sortedBy } from '../util/collections.js';
import { formatPlace } from '../util/errors.js';
import { type JsonObject, objectsAt, stringAt, stringifyJson } from '../util/json.js';
import { printable, shorten } from '../util/text.js';

/** An API for reports. Both have the same summary and results. */
export interface ReportApi {
  apiVersion: string;
  namespaced: { kind: string; plural: string };
  clusterWide: { kind: string; plural: string };
}

/** In order of preference. A tool that reads both would count each result twice, so only one is written. */
export const REPORT_APIS: readonly ReportApi[] = [
  {
    apiVersion: 'wgpolicyk8s.io/v1alpha2',
    namespaced: { kind: 'PolicyReport', plural: 'policyreports' },
    clusterWide: { kind: 'ClusterPolicyReport', plural: 'clusterpolicyreports' },
  },
  {
    apiVersion: 'openreports.io/v1alpha1',
    namespaced: { kind: 'Report', plural: 'reports' },
    clusterWide: { kind: 'ClusterReport', plural: 'clusterreports' },
  },
];

export const REPORT_NAME = 'driftgate';
export const GUARDRAIL_CATEGORY = 'Guardrail';
export const OMITTED_ANNOTATION = 'driftgate.dev/omitted-results';

export const MAX_REPORTS = 200;
export const MAX_RESULTS = 250;
export const MAX_REPORT_BYTES = 256 * 1024;
const MAX_TEXT = 1000;

/** The result has no timestamp, and nothing else that a restart or an unrelated commit would change. */
export function resultFor(open: OpenFinding, policy: string, conflict: FieldConflict | undefined): JsonObject {
  const { finding } = open;
  const { status, cause, manager, user, app, basis, source, changes } = finding;
  const sentences = [
    describeStatus(finding),
    changes.length > 0 && describePaths(changes),
    conflict && describeFieldConflict(conflict),
  ];
  return resultAbout(open, {
    category: 'Drift',
    policy,
    rule: cause,
    result: cause === 'pending-sync' ? 'warn' : 'fail',
    severity: SEVERITY_BY_CAUSE[cause],
    message: text(sentences.filter(Boolean).join('; ')),
    properties: {
      status,
      cause,
      app: text(app),
      through: text(finding.through && describeObject(finding.through)),
      basis: app || !isFromGit(finding) ? basis : undefined,
      manager: text(manager),
      user: text(user),
      file: text(formatPlace(source)),
      fight: text(conflict?.writers.join(', ')),
    },
  });
}

/** Returns one result for each guardrail and rule that the object violates. */
export function violationResults(violating: ViolatingObject): JsonObject[] {
  const groups = groupBy(violating.violations, ({ guardrail, rule }) => `${guardrail} ${rule}`);
  return [...groups.values()].map((group) => {
    const [{ guardrail, rule, mode, requirement, file, line }] = group;
    return resultAbout(violating, {
      category: GUARDRAIL_CATEGORY,
      policy: guardrail,
      rule,
      result: mode === 'enforce' ? 'fail' : 'warn',
      severity: 'low',
      message: text(`${describePaths(group)} ${requirement}`),
      properties: { mode, file: text(formatPlace({ file, line })) },
    });
  });
}

function resultAbout({ key, apiVersion, uid }: OpenFinding | ViolatingObject, fields: JsonObject): JsonObject {
  const resources = [{ apiVersion, kind: key.kind, namespace: key.namespace || undefined, name: key.name, uid }];
  // Drop undefined values, so that the result equals what the API server returns.
  return JSON.parse(JSON.stringify({ source: 'driftgate', ...fields, resources })) as JsonObject;
}

function text(value: string | undefined): string | undefined {
  return value && shorten(printable(value), MAX_TEXT);
}

/** An object has one result for its drift, and one for each rule. */
export function resultId(result: JsonObject): string {
  const rule = result.category === GUARDRAIL_CATEGORY ? ` ${result.policy} ${result.rule}` : '';
  return objectId(subjectOf(result)) + rule;
}

export function subjectOf(result: JsonObject): ObjectKey {
  const [reference] = objectsAt(result, 'resources');
  const [apiVersion = '', kind = '', namespace = '', name = ''] = ['apiVersion', 'kind', 'namespace', 'name'].map(
    (field) => stringAt(reference, field),
  );
  return { group: splitApiVersion(apiVersion).group, kind, namespace, name };
}

/**
 * Returns the reports by namespace, with no apiVersion or kind. The empty namespace is the cluster-wide report, which
 * also takes the results of namespaces that reject a report or exceed MAX_REPORTS.
 */
export function reportsFor(
  results: readonly JsonObject[],
  acceptsReport: (namespace: string) => boolean,
): Map<string, JsonObject> {
  const rankOf = (result: JsonObject): string =>
    `${SEVERITIES.indexOf(result.severity as Severity)} ${orderOf(subjectOf(result))} ${resultId(result)}`;
  const groups = new Map<string, JsonObject[]>([['', []]]);
  for (const result of sortedBy(results, rankOf)) {
    const { namespace } = subjectOf(result);
    if (!groups.has(namespace) && groups.size <= MAX_REPORTS && acceptsReport(namespace)) groups.set(namespace, []);
    (groups.get(namespace) ?? groups.get(''))?.push(result);
  }
  return new Map(
    [...groups].flatMap(([namespace, some]) => (some.length > 0 ? [[namespace, reportOf(namespace, some)]] : [])),
  );
}

function reportOf(namespace: string, all: readonly JsonObject[]): JsonObject {
  let bytes = 0;
  const results = all.slice(0, MAX_RESULTS).filter((result) => {
    bytes += Buffer.byteLength(stringifyJson(result)) + 1;
    return bytes <= MAX_REPORT_BYTES;
  });
  const count = (outcome: string): number => all.filter(({ result }) => result === outcome).length;
  return {
    metadata: {
      name: REPORT_NAME,
      namespace: namespace || undefined,
      labels: { 'app.kubernetes.io/managed-by': 'driftgate' },
      annotations:
        results.length < all.length ? { [OMITTED_ANNOTATION]: String(all.length - results.length) } : undefined,
    },
    summary: { pass: 0, fail: count('fail'), warn: count('warn'), error: 0, skip: 0 },
    results,
  };
}
