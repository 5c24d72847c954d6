// Runs a command between two scans, and gives a verdict. The watches start first and end last, so no write is missed.

import type { Baseline } from '../../baseline/baseline.js';
import type { DesiredState } from '../../baseline/desired-state.js';
import type { Api } from '../../cluster/client.js';
import { liveCluster } from '../../cluster/live-objects.js';
import { maskedObject } from '../../compare/mask.js';
import { neat } from '../../compare/neat.js';
import type { Doubts } from '../../drift/doubts.js';
import { coversCluster, NO_CLUSTER } from '../../drift/infrastructure.js';
import type { Inspection } from '../../drift/inspect.js';
import type { LiveEvent } from '../../drift/monitor/events.js';
import { Monitor } from '../../drift/monitor/monitor.js';
import { Scaling } from '../../drift/monitor/scaling.js';
import type { Finding, Report } from '../../drift/report.js';
import type { Scope } from '../../drift/scope.js';
import { keyNamed, keyOf, objectId } from '../../kube/key.js';
import { countInfrastructureFindings } from '../../output/infrastructure.js';
import { isAllGit } from '../../output/wording.js';
import { schemaProblem } from '../../policy/validate.js';
import { sharedAbortController } from '../../util/async.js';
import { sortedBy } from '../../util/collections.js';
import { DisplayableError } from '../../util/errors.js';
import { isObject, type Json, parseJson, valueAt } from '../../util/json.js';
import { plural } from '../../util/text.js';
import { listFacts } from '../platform/facts.js';
import { readPlatform } from '../platform/probes.js';

export interface Observation {
  api: Api;
  desired: DesiredState;
  scope: Scope;
  doubts?: Doubts;
  /** Undefined if no snapshot is wanted. */
  snapshot: { knativeNamespace: string } | undefined;
  /** Runs the command, given the first scan's report. It never rejects. */
  run(before: Report): Promise<CommandOutcome>;
  onEvent(event: LiveEvent): void;
  onWatchHealth(message: string): void;
  onProgress(done: number, total: number): void;
}

/** The limit applies to each type of event. */
const MAX_EVENTS = 2000;

export async function observe(observation: Observation): Promise<Run> {
  const { api, scope, desired, onProgress } = observation;
  const events = new EventLog(observation.onEvent);
  const stop = sharedAbortController();
  const cluster = liveCluster(api);
  let first: Map<string, Json> | undefined = observation.snapshot && new Map();
  const monitor = new Monitor({
    cluster,
    onWatchHealth: observation.onWatchHealth,
    scope,
    doubts: observation.doubts,
    watchesPods: true,
    desired: () => desired,
    // Drift that a scan finds is already in that scan's report.
    onEvent: (event) => (event.type !== 'drift' || event.foundBy === 'watch') && events.add(event),
    onInspection: (inspection) => {
      scaling.see(inspection);
      if (inspection.evidence && !inspection.lineage)
        first?.set(objectId(inspection.key), snapshotOf(inspection.evidence));
    },
  });
  const scaling = new Scaling(cluster, monitor.health, events.add, stop.signal);
  try {
    await monitor.cover();
    const before = await monitor.scan({ onProgress });
    const objects = sortedBy([...(first ?? [])], ([id]) => id).map(([, object]) => object);
    first = undefined;
    const platform = await platformOf(observation, monitor.desired().baseline, objects);
    await scaling.ready();

    const startedAt = new Date().toISOString();
    const command = await observation.run(before);
    const endedAt = new Date().toISOString();
    const after = await monitor.scan({ onProgress }).catch((error: unknown) => {
      if (!(error instanceof DisplayableError)) throw error;
      const message = `there is no diff after the run: ${error.message}`;
      events.add({ type: 'gap', time: new Date().toISOString(), message });
      return undefined;
    });
    await monitor.finish();
    const eventsOmitted = events.omitted || undefined;
    const snapshot = { objects, platform };
    const during = events.kept;
    const { location, context } = api;
    return { cluster: location, context, command, startedAt, endedAt, before, during, eventsOmitted, after, snapshot };
  } finally {
    stop.abort();
    monitor.close();
  }
}

/** Runs the command with no cluster to watch, so there are no reports. */
export async function runUnobserved(run: () => Promise<CommandOutcome>): Promise<Omit<Run, 'before'> & Partial<Run>> {
  const startedAt = new Date().toISOString();
  const command = await run();
  const endedAt = new Date().toISOString();
  return { cluster: NO_CLUSTER, command, startedAt, endedAt, during: [], snapshot: { objects: [], platform: [] } };
}

function snapshotOf({ object, catalog }: NonNullable<Inspection['evidence']>): Json {
  return maskedObject(neat(object, catalog));
}

/** Reads as many of the platform's facts as RBAC allows. */
async function platformOf(
  { api, scope, snapshot }: Observation,
  baseline: Baseline,
  objects: readonly Json[],
): Promise<Run['snapshot']['platform']> {
  if (!snapshot) return [];
  const namespaces = scope.namespace
    ? [scope.namespace]
    : [
        ...new Set(
          [...baseline.all().map(({ key }) => key), ...objects.filter(isObject).map(keyOf)].flatMap(
            (key) => key.namespace || [],
          ),
        ),
      ];
  const probe = { ...snapshot, api, namespaces, sharedName: (name: string) => name, isBrief: true, warn: () => {} };
  return listFacts((await readPlatform(probe)).platform);
}

class EventLog {
  readonly kept: LiveEvent[] = [];
  omitted = 0;
  private readonly counts = new Map<string, number>();

  constructor(private readonly emit: (event: LiveEvent) => void) {}

  /**
   * Events are counted by type and action, so that a busy autoscaler cannot crowd out a write that decides the verdict.
   */
  readonly add = (event: LiveEvent): void => {
    const sort = `${event.type} ${'action' in event ? event.action : ''}`;
    const count = this.counts.get(sort) ?? 0;
    this.counts.set(sort, count + 1);
    if (count < MAX_EVENTS) this.kept.push(event);
    else this.omitted++;
    this.emit(event);
  };
}

// The types below are saved with `--save`, so they are a stored format: add fields, but never change them.

export interface CommandOutcome {
  /** The arguments are masked. */
  args: string[];
  status?: number;
  signal?: string;
  /** Why it did not run, or was cut short. */
  error?: string;
}

export interface Run {
  cluster: string;
  /** The name of the kubeconfig's context. */
  context?: string;
  command: CommandOutcome;
  startedAt: string;
  endedAt: string;
  before: Report;
  during: LiveEvent[];
  /** The number of events beyond MAX_EVENTS. */
  eventsOmitted?: number;
  /** Undefined if the cluster could not be read. A gap event then says why. */
  after?: Report;
  /** The configuration under test: masked objects as `neat` prints them, and the platform's facts. */
  snapshot: { objects: Json[]; platform: { path: string; value: Json }[] };
}

export interface RunResult extends Run {
  v: 1;
  /** The version of driftgate. */
  version: string;
  verdict: 'trusted' | 'drifted' | 'inconclusive';
  /** Why it is not trusted. */
  reasons: string[];
}

/** Returns the finding of each event that starts or changes drift. */
export function findingsIn(events: readonly LiveEvent[]): Finding[] {
  return events.flatMap((event) => (event.type === 'drift' && event.action !== 'ended' ? event.finding : []));
}

/** Any error makes the result inconclusive, even if there was drift, as in `diff`. */
export function judgeRun({ command, before, during, after }: Run): Pick<RunResult, 'verdict' | 'reasons'> {
  const drifted = new Set(findingsIn(during).map(({ resource }) => objectId(keyNamed(resource))));
  const baseline = isAllGit(before) ? 'Git' : 'the baseline';
  const counts: [number, string][] = [
    [before.findings.length, `differed from ${baseline} before the run`],
    [drifted.size, 'drifted during the run'],
    [after?.findings.length ?? 0, `differed from ${baseline} after the run`],
  ];
  const drift = [
    ...counts.flatMap(([count, words]) => (count > 0 ? `${plural(count, 'object')} ${words}` : [])),
    ...countInfrastructureFindings(before.infrastructure).map(
      (count) => `before the run, the infrastructure had ${count}`,
    ),
    ...countInfrastructureFindings(after?.infrastructure).map(
      (count) => `after the run, the infrastructure had ${count}`,
    ),
  ];
  const errors = new Set([
    ...(command.status === 0 && !command.error ? [] : [`the command ${describeOutcome(command)}`]),
    ...(coversCluster(before) && before.summary.objects === 0 ? ['no object in Git is selected'] : []),
    ...[...before.errors, ...(after?.errors ?? [])].map(({ message }) => message),
    ...during.flatMap((event) => (event.type === 'gap' ? event.message : [])),
  ]);
  return {
    verdict: errors.size > 0 ? 'inconclusive' : drift.length > 0 ? 'drifted' : 'trusted',
    reasons: [...errors, ...drift],
  };
}

export function describeOutcome({ status, signal, error }: CommandOutcome): string {
  return error ?? (signal ? `was ended by ${signal}` : `exited with ${status}`);
}

export function parseRunResult(text: string): RunResult {
  const value = parseJson(text);
  if (Number(valueAt(value, 'v')) > 1) throw new DisplayableError('a later release of driftgate saved this');
  const [, problem] = schemaProblem(value, 'schemas/verdict.json') ?? [];
  if (problem) throw new DisplayableError(`not a saved verdict: ${problem}`);
  return value as unknown as RunResult;
}
