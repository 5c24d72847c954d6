// Formats watch events, and the result of a watched command, as text or as an HTML page.
import { gravestFirst, gravityRank } from '../../drift/gravity.js';
import { coversCluster } from '../../drift/infrastructure.js';
import type { LiveEvent } from '../../drift/monitor/events.js';
import type { Finding, Report } from '../../drift/report.js';
import { orderOf } from '../../drift/report-builder.js';
import { describeObject, keyNamed, keyOf, objectId, type ResourceName } from '../../kube/key.js';
import {
  baselineTitle,
  displayedLive,
  findingLabel,
  gitLabel,
  IN_SYNC,
  sourceFacts,
} from '../../output/html/diff-page.js';
import { infrastructureMatrices } from '../../output/html/infrastructure.js';
import { displayed, type FieldRow, type Label, type ObjectRow, type Page } from '../../output/html/page.js';
import { findingLines, painter, paragraphs, resourceLines } from '../../output/text.js';
import {
  describeCause,
  describeEvent,
  describeSources,
  describeStatus,
  describeSummary,
  describeWarning,
  isAllGit,
} from '../../output/wording.js';
import { groupBy, sortedBy } from '../../util/collections.js';
import { isObject, stringifyJson } from '../../util/json.js';
import { formatAge, plural, printable, shellWord, toSeconds } from '../../util/text.js';
import { writeYaml } from '../../yaml/write.js';
import { describeOutcome, findingsIn, type RunResult } from './run.js';

const STYLES = { trusted: 'green', drifted: 'red', inconclusive: 'yellow' } as const;
const MAX_SHOWN_EVENTS = 50;
const NOT_WATCHED = 'Infrastructure is checked only before and after the run.';

export function eventLines(event: LiveEvent, colour: boolean): string[] {
  const isDrift = event.type === 'drift' && event.action !== 'ended';
  const [headline, ...changes] = isDrift
    ? findingLines(event.finding, describeStatus(event.finding), colour)
    : [printable(describeEvent(event))];
  return [`${painter(colour)('dim', toSeconds(event.time))} ${headline}`, ...changes];
}

function describeCommand({ command, startedAt, endedAt }: RunResult): string {
  const age = formatAge(Date.parse(endedAt) - Date.parse(startedAt));
  return `${command.args.map(shellWord).join(' ')}: ${describeOutcome(command)}, after ${age}`;
}

function clusterOf({ context, cluster }: RunResult): string {
  return context ?? cluster;
}

/** Returns one line per workload that was scaled. */
function describeAutoscaling(events: readonly LiveEvent[]): string[] {
  const counts = new Map<string, { steps: number[]; managers: Set<string | undefined> }>();
  for (const { resource, from, to, manager } of events.filter((event) => event.type === 'scaling')) {
    const entry = counts.get(describeObject(resource)) ?? { steps: [from], managers: new Set() };
    counts.set(describeObject(resource), entry);
    entry.steps.push(to);
    entry.managers.add(manager);
  }
  return Array.from(counts, ([name, { steps, managers }]) => {
    const range = `between ${Math.min(...steps)} and ${Math.max(...steps)} in ${plural(steps.length - 1, 'step')}`;
    const by = [...managers].filter(Boolean).join(', ');
    return `${name}: from ${steps[0]} to ${steps.at(-1)} replicas, ${range}${by && ` (${by})`}`;
  });
}

function describeDuring(before: Report, events: number): string {
  if (!coversCluster(before)) return `not watched. ${NOT_WATCHED}`;
  const found = events > 0 ? plural(events, 'event') : 'no drift';
  return before.infrastructure ? `${found} in the cluster. ${NOT_WATCHED}` : `${found}.`;
}

export function formatRunResult(verdict: RunResult, colour: boolean): string {
  const paint = painter(colour);
  const { before, during, after, reasons } = verdict;
  const section = (title: string, summary: string, lines: readonly string[]): string[] => [
    `${paint('bold', `${title}:`)} ${printable(summary)}`,
    ...lines.map((line) => `  ${line}`),
  ];
  const diffed = (title: string, report: Report | undefined): string[] =>
    section(title, report ? describeSummary(report) : 'not compared.', [
      ...gravestFirst(report?.findings ?? []).flatMap((finding) =>
        findingLines(finding, describeStatus(finding), colour),
      ),
      ...(report?.infrastructure?.findings ?? []).flatMap((finding) => resourceLines(finding, colour)),
      ...(report?.warnings ?? []).map((warning) => paint('yellow', `warning: ${describeWarning(warning)}`)),
    ]);
  const events = during.filter(({ type }) => type !== 'scaling');
  const unshown = Math.max(events.length - MAX_SHOWN_EVENTS, 0) + (verdict.eventsOmitted ?? 0);
  return paragraphs([
    [
      ...diffed('Before', before),
      ...section('During', describeDuring(before, events.length), [
        ...events.slice(0, MAX_SHOWN_EVENTS).flatMap((event) => eventLines(event, colour)),
        ...(unshown > 0 ? [`and ${unshown} more`] : []),
        ...describeAutoscaling(during).map((line) => paint('dim', `autoscaling: ${line}`)),
      ]),
      ...diffed('After', after),
    ],
    [
      paint('dim', describeCommand(verdict)),
      paint(
        'dim',
        `${coversCluster(before) ? `${clusterOf(verdict)}, against` : 'Against'} ${describeSources(before)}`,
      ),
    ],
    [
      paint(STYLES[verdict.verdict], `Verdict: ${verdict.verdict}`),
      ...reasons.map((reason) => printable(`  ${reason}`)),
    ],
  ]);
}

/** An object's findings before, during and after the run. A phase is undefined if it was not fully observed. */
type Phases = (readonly Finding[] | undefined)[];

const TONES = { trusted: 'good', drifted: 'bad', inconclusive: 'warn' } as const;
const SUMMARIES = {
  trusted: 'The cluster matched Git before, during and after the run.',
  drifted: 'The run did not measure the configuration in Git.',
  inconclusive: 'The run could not be fully checked.',
};
const MAX_STATES = 5;

export function runResultPage(verdict: RunResult): Page {
  const { before, during, after, snapshot } = verdict;
  const written = findingsIn(during);
  // Drift from before the run was still present when the command started.
  const phases = [before.findings, [...before.findings, ...written], after?.findings ?? []].map(byObject);
  const isComplete = [isScanComplete(before), !during.some(({ type }) => type === 'gap'), isScanComplete(after)];
  const resources = new Map<string, ResourceName>([
    ...snapshot.objects.filter(isObject).map((object) => [objectId(keyOf(object)), keyOf(object)] as const),
    ...phases.flatMap((phase) => [...phase].flatMap(([id, [first]]) => (first ? [[id, first.resource] as const] : []))),
  ]);
  const rankOf = (id: string): number =>
    phases
      .flatMap((phase) => phase.get(id) ?? [])
      .reduce((rank, each) => Math.min(rank, gravityRank(each)), Number.MAX_SAFE_INTEGER);
  const ordered = sortedBy([...resources], ([, resource]) => orderOf(resource)).sort(
    ([a], [b]) => rankOf(a) - rankOf(b),
  );
  const rows = ordered.map(([id, resource]) =>
    rowOf(
      resource,
      phases.map((phase, index) => phase.get(id) ?? (isComplete[index] ? [] : undefined)),
    ),
  );
  const autoscaling = describeAutoscaling(during);
  return {
    title: 'driftgate watch',
    headline: { text: verdict.verdict, tone: TONES[verdict.verdict] },
    summary: summaryOf(verdict),
    counts: [
      ...sizesOf(before),
      [countDrift(before), 'drifted before', 'bad'],
      [byObject(written).size, 'drifted during', 'bad'],
      [countDrift(after), 'drifted after', 'bad'],
      [autoscaling.length, 'autoscaled', 'muted'],
    ],
    facts: [
      ['Command', describeCommand(verdict)],
      ['Ran', `${verdict.startedAt} to ${verdict.endedAt}`],
      ...sourceFacts(before, clusterOf(verdict)),
    ],
    problems: verdict.reasons,
    matrices: [
      {
        title: 'Objects',
        subject: 'Object and field',
        columns: [baselineTitle(before), 'Before', 'During', 'After'],
        rows,
      },
      ...infrastructureMatrices([
        ['Before', before.infrastructure],
        ['After', after?.infrastructure],
      ]),
    ],
    lists: [
      { title: 'Autoscaling, which is not drift', items: autoscaling },
      {
        title: 'Timeline',
        items: [
          ...during.map((event) => `${event.time} ${describeEvent(event)}`),
          ...(verdict.eventsOmitted ? [`and ${verdict.eventsOmitted} more`] : []),
        ],
      },
      { title: 'Warnings', items: [...new Set([...before.warnings, ...(after?.warnings ?? [])].map(describeWarning))] },
    ],
    attachments: [
      { title: 'The objects under test', text: snapshot.objects.map(writeYaml).join('---\n') },
      {
        title: 'The platform',
        text: snapshot.platform.map(({ path, value }) => `${path}: ${stringifyJson(value)}`).join('\n'),
      },
    ],
  };
}

function summaryOf({ verdict, before }: RunResult): string {
  const cluster = SUMMARIES[verdict].replace('Git', isAllGit(before) ? 'Git' : 'its baseline');
  if (!before.infrastructure) return cluster;
  if (verdict !== 'trusted') return `${cluster} ${NOT_WATCHED}`;
  return `${coversCluster(before) ? cluster : 'The cluster was not checked.'} The infrastructure had no drift before or after the run.`;
}

function sizesOf(report: Report): Page['counts'] {
  const sizes: Page['counts'] = [];
  if (coversCluster(report)) sizes.push([report.summary.objects, isAllGit(report) ? 'in Git' : 'owned', 'muted']);
  if (report.infrastructure) sizes.push([report.infrastructure.summary.resources, 'resources', 'muted']);
  return sizes;
}

function countDrift(report: Report | undefined): number {
  const { drifted = 0, missing = 0 } = report?.infrastructure?.summary ?? {};
  return (report?.findings.length ?? 0) + drifted + missing;
}

/** A plan that failed takes nothing from what is known of the cluster. */
function isScanComplete(report: Report | undefined): boolean {
  return report?.errors.every(({ type }) => type === 'infrastructure') ?? false;
}

function byObject(findings: readonly Finding[]): Map<string, Finding[]> {
  return groupBy(findings, ({ resource }) => objectId(keyNamed(resource)));
}

function rowOf(resource: ResourceName, phases: Phases): ObjectRow {
  const findings = phases.flatMap((phase) => phase ?? []);
  const changes = new Map(findings.flatMap((finding) => finding.changes).map((change) => [change.path, change]));
  const labelOf = (phase: Phases[number]): Label =>
    phase?.[0] ? findingLabel(phase[0]) : phase ? IN_SYNC : { text: 'not known', tone: 'warn' };
  const fields = Array.from(changes.values(), (change): FieldRow => {
    const valueIn = (phase: Phases[number]): string => {
      const states = (phase ?? []).flatMap((finding) => finding.changes.filter(({ path }) => path === change.path));
      if (states.length > 0) return [...new Set(states.map(displayedLive))].slice(0, MAX_STATES).join('\nthen ');
      return phase?.every(({ status }) => status === 'drifted') ? displayed(change.git) : '';
    };
    return { path: change.path, note: describeCause(change), values: [displayed(change.git), ...phases.map(valueIn)] };
  });
  return {
    name: describeObject(resource),
    cells: [gitLabel(findings[0]), ...phases.map(labelOf)],
    fields,
    isQuiet: findings.length === 0,
  };
}
