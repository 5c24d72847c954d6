// Describes findings and watch events. All output formats and notifications share these texts.

import { describeOwner } from '../admission/messages.js';
import type { Basis } from '../baseline/apps.js';
import { describeRevision, type SourceRevision } from '../baseline/declared.js';
import { describeOverride } from '../baseline/overrides.js';
import { coversCluster } from '../drift/infrastructure.js';
import type { FieldConflict, LiveEvent, ScalingEvent } from '../drift/monitor/events.js';
import type { Attribution, Finding, FoundViolation, Report, Tolerated, Warning } from '../drift/report.js';
import { describeViolation } from '../guardrails/evaluate.js';
import { describeObject } from '../kube/key.js';
import { groupBy } from '../util/collections.js';
import { formatPlace } from '../util/errors.js';
import { listFirst, plural } from '../util/text.js';
import { CAUSE_WORDS, TOLERATED_WORDS } from '../view/words.js';
import { describeGap, describeLogsRead, describeWrite } from './api-audit.js';
import {
  countInfrastructureFindings,
  describeInfrastructure,
  describeInfrastructureSource,
  describeUncheckedCluster,
} from './infrastructure.js';

const SHOWN_PATHS = 5;
const SHOWN_SOURCES = 5;
const SHOWN_NAMES = 3;

/** What a finding's `git` values are. */
const BASIS_LABELS: Record<Basis, string> = { rendered: 'Git', stored: 'applied', recorded: 'before' };

/** A child is compared with its parent. */
export function baselineLabel({ basis = 'rendered', through }: Pick<Finding, 'basis' | 'through'>): string {
  return through ? 'parent' : BASIS_LABELS[basis];
}

/** A finding in a verdict that an earlier release saved has no basis, and is from Git. */
export function isFromGit({ basis = 'rendered' }: { basis?: Basis }): boolean {
  return basis === 'rendered';
}

/** Returns true if every owned object was compared with Git, as in any report that has no coverage. */
export function isAllGit({ coverage }: Partial<Report>): boolean {
  return coverage?.rendered === coverage?.owned;
}

export function describeCause({ cause, user, manager, time, override, apiAudit }: Attribution): string {
  if (cause === 'pending-sync') return CAUSE_WORDS[cause];
  // A deleted object leaves no evidence of its cause, but the gate may have seen who deleted it.
  if (cause === 'unknown' && user && !apiAudit) return `by ${user}`;
  // The author of an override wrote to the app, and not to this object.
  const logged = override ? undefined : apiAudit;
  const details = logged?.write ? [describeWrite(logged.write)] : [user, manager, time].filter(Boolean);
  const how = override ? `: ${describeOverride(override)}` : '';
  return CAUSE_WORDS[cause] + how + (details.length > 0 ? ` (${details.join(', ')})` : '') + describeGap(logged);
}

export function describeStatus(finding: Finding): string {
  const { app, basis, status, hasUnlistedChanges, changes, through, advice } = finding;
  const unlisted = changes.length > 0 ? 'other fields may have changed too' : 'the changed fields are not known';
  const origin = [
    app,
    (app || !isFromGit(finding)) && status !== 'extra' && (basis ? `basis ${basis}` : 'no manifest'),
  ].filter(Boolean);
  return [
    describeState(finding),
    through && `made from ${describeObject(through)}`,
    hasUnlistedChanges && unlisted,
    origin.join(', '),
    advice,
  ]
    .filter(Boolean)
    .join('; ');
}

function describeState(finding: Finding): string {
  const { status, owner, source } = finding;
  const cause = describeCause(finding);
  if (status === 'missing')
    return `missing from the cluster, ${cause}${source?.file ? `; ${formatPlace(source)}` : ''}`;
  if (status === 'extra') return `not in Git, but marked by ${describeOwner(owner ?? { tool: 'gitops' })}; ${cause}`;
  return `drifted, ${cause}`;
}

export function describePaths(changes: readonly { path: string }[]): string {
  const paths = changes.slice(0, SHOWN_PATHS).map(({ path }) => path);
  return paths.join(', ') + (changes.length > SHOWN_PATHS ? ` and ${changes.length - SHOWN_PATHS} more` : '');
}

export function describeWarning({ resource, message }: Warning): string {
  return resource ? `${describeObject(resource)}: ${message}` : message;
}

export function describeFoundViolation(violation: FoundViolation): string {
  const { resource, file, line } = violation;
  return `${file ? `${formatPlace({ file, line })}: ` : ''}${describeObject(resource)}: ${describeViolation(violation)}`;
}

export function describeTolerated(tolerated: Tolerated): string {
  return describeAlike([tolerated]);
}

/** A healthy cluster has many, so past `limit` each line stands for those that share a reason and a manager. */
export function summariseTolerated(tolerated: readonly Tolerated[], limit: number): string[] {
  if (tolerated.length <= limit) return tolerated.map(describeTolerated);
  // What is rare comes first, because it is more likely to be somebody's edit.
  const groups = [...groupBy(tolerated, ({ reason, manager }) => `${reason} ${manager}`).values()].sort(
    (a, b) => a.length - b.length,
  );
  return [...groups.slice(0, limit).map(describeAlike), `-o json lists all ${tolerated.length}`];
}

function describeAlike(alike: readonly [Tolerated, ...Tolerated[]]): string {
  const [{ resource, reason, manager }] = alike;
  const others = new Set(alike.map((each) => describeObject(each.resource))).size - 1;
  const subject = describeObject(resource) + (others > 0 ? ` and ${others} more` : '');
  if (reason === 'finished' || reason === 'conditional') return `${subject}: ${TOLERATED_WORDS[reason]}`;
  const paths = [...new Map(alike.map((each) => [each.path, each])).values()];
  const writer = manager ? `${reason === 'delegated' ? ' to' : ', set by'} ${manager}` : '';
  return `${subject}: ${describePaths(paths)} (${TOLERATED_WORDS[reason]}${writer})`;
}

export function describeSummary(report: Report): string {
  const { summary, infrastructure } = report;
  const { exempt = 0, objects, inSync, drifted, missing, extra, unchecked, skippedSecrets, warnings, errors } = summary;
  const counts: [number, string][] = [
    [drifted, 'drifted'],
    [missing, 'missing'],
    [unchecked, 'not checked'],
    [exempt, 'opted out'],
    [summary.finished ?? 0, 'presumed finished'],
    [summary.conditional ?? 0, 'conditional and absent'],
    [skippedSecrets, 'left out (Secrets that no policy names)'],
  ];
  const states = [`${inSync} in sync`, ...counts.flatMap(([count, words]) => (count > 0 ? `${count} ${words}` : []))];
  const isInGit = isAllGit(report) && !report.findings.some(({ through }) => through);
  const subject = isInGit ? `${plural(objects, 'object')} in Git` : plural(objects, 'owned object');
  return [
    describeUncheckedCluster(infrastructure) ??
      (objects > 0 ? `${subject}: ${states.join(', ')}.` : 'No object in Git matches.'),
    ...(extra > 0 ? [`${extra} extra in the cluster.`] : []),
    ...(summary.violations ? [`${plural(summary.violations, 'violation')} of guardrails.`] : []),
    ...(infrastructure ? [describeInfrastructure(infrastructure)] : []),
    ...(report.apiAudit ? [describeLogsRead(report.apiAudit)] : []),
    ...(warnings > 0 ? [`${plural(warnings, 'warning')}.`] : []),
    ...(errors > 0 ? [`The scan is incomplete: ${plural(errors, 'error')}.`] : []),
  ].join(' ');
}

/** Names each repository once, after the apps and sources that share it. `driftgate status` lists them all. */
export function describeSources({
  sources,
  coverage,
  infrastructure,
}: Pick<Report, 'sources'> & Partial<Report>): string {
  const shared = [...groupBy(sources, describeRevision)];
  const unshown = shared.slice(SHOWN_SOURCES).reduce((sum, [, some]) => sum + some.length, 0);
  const parts = [
    ...shared.slice(0, SHOWN_SOURCES).map(([revision, some]) => describeShared(revision, some)),
    unshown > 0 && plural(unshown, 'more source'),
    coverage?.stored && `what was last applied (${plural(coverage.stored, 'object')})`,
    coverage?.recorded && `what the gate recorded (${plural(coverage.recorded, 'object')})`,
    ...(infrastructure?.sources.map(describeInfrastructureSource) ?? []),
  ];
  return parts.filter(Boolean).join(sources.some(isNamed) ? '; ' : ', ') || 'nothing';
}

/** The source that `--repo` gives goes by the name of that flag. */
function isNamed({ name, location }: SourceRevision): boolean {
  return Boolean(name) && name !== '--repo' && name !== location;
}

function describeShared(revision: string, sources: readonly SourceRevision[]): string {
  const names = sources.filter(isNamed).map(({ name }) => name);
  return names.length > 0 ? `${listFirst(names, SHOWN_NAMES)} from ${revision}` : revision;
}

/** Counts the findings and violations, which cause exit status 1. Returns undefined if there are none. */
export function describeFindingCounts({ findings, violations = [], infrastructure }: Report): string | undefined {
  const counts = [
    findings.length > 0 && plural(findings.length, 'finding'),
    violations.length > 0 && plural(violations.length, 'violation'),
    ...countInfrastructureFindings(infrastructure),
  ];
  return counts.filter(Boolean).join(', ') || undefined;
}

/** The headline of a report with no findings and no errors. */
export function describeNoDrift(report: Report): string {
  return coversCluster(report) ? 'no drift' : 'no drift in the infrastructure';
}

export function describeFieldConflict({ path, writers: [first, second] }: FieldConflict): string {
  return `${first} and ${second} are fighting over ${path}`;
}

function describeScaling({ from, to, manager }: ScalingEvent): string {
  return `scaled from ${from} to ${to}${manager ? ` (${manager})` : ''}`;
}

/** Describes an event in one line. */
export function describeEvent(event: LiveEvent): string {
  if (event.type === 'gap') return `gap: ${event.message}`;
  const name = describeObject(event.type === 'drift' ? event.finding.resource : event.resource);
  if (event.type === 'scaling') return `${name}: ${describeScaling(event)}`;
  if (event.type === 'drift')
    return `${name}: ${event.action === 'ended' ? 'the drift has ended' : describeStatus(event.finding)}`;
  if (event.action === 'started') return `${name}: ${describeFieldConflict(event)}`;
  return `${name}: the fight over ${event.path} has ended, after ${event.flips} flips`;
}
