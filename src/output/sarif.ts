// Formats findings as SARIF 2.1.0, with what GitHub's code scanning needs to show them on a pull request.

import { anchorIn } from '../baseline/anchor.js';
import type { DesiredState } from '../baseline/desired-state.js';
import { hashOfText } from '../compare/hash.js';
import { showValues } from '../compare/mask.js';
import type { FoundViolation, Report } from '../drift/report.js';
import { describeViolation, RULES } from '../guardrails/evaluate.js';
import { describeObject, keyNamed, objectId, type ResourceName } from '../kube/key.js';
import type { Mode } from '../policy/documents.js';
import type { Place } from '../util/errors.js';
import { printable, shorten } from '../util/text.js';
import { describeAddress, describeResourceStatus } from './infrastructure.js';
import { describeCause, describeStatus } from './wording.js';

/** GitHub keeps this many results of a run, and refuses a file with five times as many. */
const MAX_RESULTS = 5000;
const MAX_NOTIFICATIONS = 100;
/** With the number of results, this keeps the file under GitHub's 10 MB. */
const MAX_MESSAGE = 1000;

const LEVELS = ['error', 'warning', 'note'] as const;
const LEVEL_OF_MODE: Record<Mode, Alert['level']> = { enforce: 'error', warn: 'warning', audit: 'note' };

const DESCRIPTORS = [
  ...RULES.map(({ name, summary }) => ({
    id: name,
    summary,
    description: `${summary}, where a Guardrail sets ${name}. In enforce mode the gate denies a sync that breaks it.`,
    help: 'Change the field to meet the requirement in the message, or change the Guardrail that the message names.',
  })),
  {
    id: 'drift',
    summary: 'The cluster equals Git',
    description: 'An object in the cluster differs from its manifest in Git, or is missing.',
    help: 'Keep the live value with `driftgate adopt KIND/NAME`, or undo it with `driftgate restore KIND/NAME`.',
  },
  {
    id: 'lostHotfix',
    summary: 'A merge loses no hotfix',
    description: 'A change was made in the cluster and is not in Git. The merge, or the sync after it, would undo it.',
    help: 'Add the hotfix to this branch with `driftgate adopt KIND/NAME`, or agree with its author that it may go.',
  },
];

export interface Alert {
  rule: string;
  level: (typeof LEVELS)[number];
  resource: ResourceName;
  text: string;
  /** Tells it from the object's other alerts, and stays the same when its line moves. */
  identity: readonly string[];
  /** It is relative to the repository's root. Undefined if nothing in the repository leads to the object. */
  place: Place | undefined;
}

interface Notes {
  errors: readonly string[];
  warnings: readonly string[];
}

export function alertOfViolation(violation: FoundViolation, place: Place | undefined): Alert {
  const { resource, guardrail, rule, mode, path } = violation;
  const text = describeViolation(violation);
  return { rule, level: LEVEL_OF_MODE[mode], resource, text, identity: [guardrail, rule, path], place };
}

/** A scan's findings. Those of the infrastructure have no line in Git, so they are among the warnings. */
export function sarifOfReport(
  report: Report,
  desired: DesiredState | undefined,
  checkout: string | undefined,
  version: string,
): object {
  const anchor = desired && anchorIn(desired, checkout);
  const placeOf = (resource: ResourceName, place?: Partial<Place>): Place | undefined =>
    anchor?.(desired?.baseline.find(keyNamed(resource)), place);
  const drift = report.findings.flatMap((finding): Alert[] => {
    const { resource, through, changes } = finding;
    const alert = { rule: 'drift', level: finding.cause === 'pending-sync' ? 'note' : 'error', resource } as const;
    if (changes.length === 0)
      return [{ ...alert, text: describeStatus(finding), identity: [], place: placeOf(through ?? resource) }];
    return changes.map((change) => {
      const [git, live] = showValues([change.git, change.live]);
      const text = `${change.path} is ${live}, and should be ${git}; ${describeCause(change)}`;
      return { ...alert, text, identity: [change.path], place: placeOf(through ?? resource, change) };
    });
  });
  const violations = (report.violations ?? []).map((each) => alertOfViolation(each, placeOf(each.resource, each)));
  const warnings = [
    ...(report.infrastructure?.findings ?? []).map(
      (each) => `${describeAddress(each)}: ${describeResourceStatus(each)}`,
    ),
    ...report.warnings.map(({ message }) => message),
  ];
  return sarifOf([...drift, ...violations], { errors: report.errors.map(({ message }) => message), warnings }, version);
}

export function sarifOf(alerts: readonly Alert[], { errors, warnings }: Notes, version: string): object {
  const rules = DESCRIPTORS.map(({ id, summary, description, help }) => ({
    id,
    name: id,
    shortDescription: { text: summary },
    fullDescription: { text: description },
    help: { text: help, markdown: help },
  }));
  const placed = alerts
    .flatMap(({ place, ...alert }) => (place ? { ...alert, place } : []))
    .sort((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level));
  const omitted = placed.length - MAX_RESULTS;
  const notes = [
    ...(omitted > 0 ? [{ level: 'warning', text: `${omitted} more results do not fit; -o json lists them all` }] : []),
    ...errors.map((text) => ({ level: 'error', text })),
    // GitHub refuses a result that has no location.
    ...alerts.flatMap((each) => (each.place ? [] : { level: 'warning', text: `in no file: ${textOf(each)}` })),
    ...warnings.map((text) => ({ level: 'warning', text })),
  ];
  const invocation = {
    executionSuccessful: errors.length === 0,
    toolExecutionNotifications: notes
      .slice(0, MAX_NOTIFICATIONS)
      .map(({ level, text }) => ({ level, message: messageOf(text) })),
  };
  const seen = new Map<string, number>();
  const results = placed.slice(0, MAX_RESULTS).map((alert) => resultOf(alert, seen));
  return {
    $schema: 'https://json.schemastore.org/sarif-2.1.0.json',
    version: '2.1.0',
    runs: [{ tool: { driver: { name: 'driftgate', version, rules } }, invocations: [invocation], results }],
  };
}

/** `seen` counts the results with each fingerprint, as when two clusters have the same fault in one shared file. */
function resultOf(alert: Alert & { place: Place }, seen: Map<string, number>): object {
  const { resource, rule, level, identity, place } = alert;
  const uri = place.file.split('/').map(encodeURIComponent).join('/');
  const fingerprint = hashOfText([objectId(keyNamed(resource)), ...identity].join(' '));
  const id = `${rule} ${uri} ${fingerprint}`;
  seen.set(id, (seen.get(id) ?? 0) + 1);
  return {
    ruleId: rule,
    ruleIndex: DESCRIPTORS.findIndex((each) => each.id === rule),
    level,
    message: messageOf(textOf(alert)),
    locations: [{ physicalLocation: { artifactLocation: { uri }, region: { startLine: place.line || 1 } } }],
    // GitHub reads only the second.
    partialFingerprints: {
      'violation/v1': fingerprint,
      primaryLocationLineHash: `${fingerprint.slice(-16)}:${seen.get(id)}`,
    },
  };
}

function textOf({ resource, text }: Alert): string {
  return `${describeObject(resource)}: ${text}`;
}

/** In a message, brackets make links and braces make placeholders. */
function messageOf(text: string): { text: string } {
  return {
    text: shorten(printable(text), MAX_MESSAGE)
      .replace(/\\(?=\\*[[\]])|[[\]]/g, '\\$&')
      .replace(/[{}]/g, '$&$&'),
  };
}
