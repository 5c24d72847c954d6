// Turns the notes on a cluster's objects into rows, apps and a health. What was not checked is never in sync.

import { appId } from '../../baseline/apps.js';
import { basisOf } from '../../baseline/declared.js';
import type { DesiredState } from '../../baseline/desired-state.js';
import { sourceRefOf } from '../../baseline/owners.js';
import { fileProblems } from '../../drift/file-problems.js';
import type { Inspection } from '../../drift/inspect.js';
import type { AppSummary, Coverage, Finding, ScanError } from '../../drift/report.js';
import { NOTHING_OWNED, ReportBuilder } from '../../drift/report-builder.js';
import { mayRead, type Scope, selectsKey, selectsSource } from '../../drift/scope.js';
import {
  keyNamed,
  kindId,
  namespaceKey,
  type ObjectKey,
  objectId,
  parseObjectId,
  type ResourceName,
  resourceOf,
} from '../../kube/key.js';
import { type Grant, hasEnded } from '../../policy/grant.js';
import { groupBy, sortedBy } from '../../util/collections.js';
import { maskText } from '../../util/redact.js';
import type { AppView, ClusterView, Counts, Health, ObjectRow, ObjectState, WindowView } from '../api.js';

/** What is kept of an object's latest inspection. It has nothing of the live object that is not masked. */
export interface Note extends Pick<Inspection, 'key' | 'basis' | 'skipped' | 'finding'> {
  /** The object itself, or the owned object that it is made from. */
  ownerKey: ObjectKey;
  /** The id of its discovered app. */
  app?: string;
  isInSync: boolean;
  /** When the finding last changed, in epoch milliseconds. */
  foundAt?: number;
  /** The same, if the object had been inspected before, so that the change was made at about that time. */
  watchedAt?: number;
  violations: number;
  grant?: Grant;
}

export interface Observed {
  desired: DesiredState;
  scope: Scope;
  /** By object id. */
  notes: ReadonlyMap<string, Note>;
  /** By the name of the Namespace. */
  namespaceGrants: ReadonlyMap<string, Grant>;
  /** As in `status`, Namespaces that cannot be read leave no object unchecked. */
  namespaceProblem?: string;
  /** The sources, kinds and watches that are failing now. */
  errors: readonly ScanError[];
}

/** How the cluster can be reached. */
export interface Link extends Pick<ClusterView, 'name' | 'scannedAt' | 'staleSince'> {
  /** Undefined while the cluster is being followed. */
  health?: 'unreachable' | 'loading';
  problem?: string;
}

export interface ClusterPicture {
  view: ClusterView;
  rows: ObjectRow[];
}

export const STATES: readonly ObjectState[] = [
  'missing',
  'drifted',
  'extra',
  'unchecked',
  'pending',
  'in-sync',
  'skipped',
];
const HEALTHS: readonly Health[] = ['unreachable', 'drifted', 'incomplete', 'loading', 'pending', 'in-sync'];
const SHOWN_PATHS = 3;

export function pictureOf(link: Link, observed: Observed | undefined, now: Date): ClusterPicture {
  const { name, scannedAt, staleSince } = link;
  const {
    rows = [],
    apps = [],
    windows = [],
    errors = [],
    skippedSecrets = 0,
  } = observed ? contentsOf(link, observed, now) : {};
  const counts = countsOf(rows);
  const isIncomplete = errors.length > 0 || apps.some(({ health }) => health === 'incomplete');
  // While the cluster is out of reach, every watch repeats that.
  const problems = link.health ? [link.problem] : [...errors.map(({ message }) => message), observed?.namespaceProblem];
  const view: ClusterView = {
    name,
    health: link.health ?? healthOf(counts, isIncomplete),
    staleSince,
    scannedAt,
    problems: problems.flatMap((each) => (each ? maskText(each) : [])),
    counts,
    coverage: coverageOf(rows),
    skippedSecrets,
    apps,
    windows,
  };
  return { view, rows };
}

interface Contents extends Pick<ClusterView, 'apps' | 'windows' | 'skippedSecrets'> {
  rows: ObjectRow[];
  errors: ScanError[];
}

function contentsOf(link: Link, observed: Observed, now: Date): Contents {
  const { desired, scope, notes, errors } = observed;
  const results = new ReportBuilder(desired, scope);
  results.errors.push(...errors, ...fileProblems(desired, scope).errors);
  const rows: ObjectRow[] = [];
  for (const [id, note] of notes) {
    const { key, ownerKey, basis, skipped, finding } = note;
    if (!basis && !finding) continue;
    const [app, declared] = [desired.apps.named(note.app), desired.baseline.find(ownerKey)];
    results.add({ key, app, declared, basis, skipped, finding, changes: [] });
    rows.push(rowOf(link.name, id, note, note.app ?? declared?.source.name));
  }
  const inBrokenFiles = new Map(desired.baseline.unread().map(({ key, source }) => [objectId(key), source.name]));
  for (const [id, key] of expectedKeys(observed)) {
    const app = sourceRefOf(desired, key)?.source.name ?? inBrokenFiles.get(id);
    if (!selectsSource(scope, app)) continue;
    if (!mayRead(desired.policies, key)) {
      results.skippedSecrets++;
      continue;
    }
    const declared = desired.baseline.find(key);
    const basis = declared ? basisOf(declared) : 'none';
    results.addUnread(key, app);
    rows.push(rowOf(link.name, id, { key, ownerKey: key, basis, isInSync: false, violations: 0 }, app));
  }

  const windows = windowsOf(observed, rows, now);
  const carriers = new Set(windows.map(({ resource }) => objectId(keyNamed(resource))));
  const windowsOver = ({ id, resource }: ObjectRow): string[] =>
    carriers.size === 0
      ? []
      : [id, objectId(namespaceKey(resource.namespace ?? ''))].filter((each) => carriers.has(each));
  for (const row of rows) {
    if (windowsOver(row).length > 0) row.hasWindow = true;
    const isKnown = row.state !== 'unchecked';
    if (link.staleSince || (isKnown && errors.some((error) => outdates(error, row)))) row.isStale = true;
  }

  const report = results.report();
  if (rows.length + report.errors.length === 0) report.errors.push({ type: 'no-basis', message: NOTHING_OWNED });
  const byApp = groupBy(rows, ({ app = '' }) => app);
  const appViewOf = (summary: AppSummary): AppView => {
    const id = idOf(summary);
    const own: readonly ObjectRow[] = byApp.get(id) ?? [];
    const counts = countsOf(own);
    const isIncomplete =
      summary.problem !== undefined ||
      own.some(({ isStale }) => isStale) ||
      report.errors.some(({ source }) => source === id);
    return {
      ...summary,
      id,
      problem: summary.problem && maskText(summary.problem),
      health: link.health ?? (desired.apps.named(id)?.isLoaded === false ? 'loading' : healthOf(counts, isIncomplete)),
      counts,
      coverage: coverageOf(own),
      windows: new Set(own.flatMap(windowsOver)).size,
    };
  };
  const apps = gravestFirst(report.apps.map(appViewOf));
  return { rows, apps, windows, errors: report.errors, skippedSecrets: results.skippedSecrets };
}

/** Returns the objects that a source or an inventory names, and that the monitor has not inspected. */
function expectedKeys({ desired, scope, notes, errors }: Observed): Map<string, ObjectKey> {
  const { baseline, apps, policies } = desired;
  const keys = new Map<string, ObjectKey>();
  for (const { key } of baseline.all()) if (!notes.has(objectId(key))) keys.set(objectId(key), key);
  // A scan passes over some of what an inventory lists, such as a chart's crds/, so the rest needs a cause.
  for (const id of apps.all.flatMap(({ inventory = [] }) => inventory)) {
    const key = notes.has(id) ? undefined : parseObjectId(id);
    if (key && (!mayRead(policies, key) || errors.some((error) => isAboutKind(error, key)))) keys.set(id, key);
  }
  // The monitor takes an object whose file has broken for one that is not owned.
  for (const { key } of baseline.unread()) {
    const { basis, finding } = notes.get(objectId(key)) ?? {};
    if (!basis && !finding) keys.set(objectId(key), key);
  }
  return new Map([...keys].filter(([, key]) => selectsKey(scope, key)));
}

function rowOf(cluster: string, id: string, note: Note, app: string | undefined): ObjectRow {
  const { key, basis, finding, foundAt, violations } = note;
  const { cause, user, manager, time, changes = [] }: Partial<Finding> = finding ?? {};
  const written = cause === 'pending-sync' ? undefined : time;
  return {
    cluster,
    id,
    resource: resourceOf(key),
    state: stateOf(note),
    app,
    basis,
    cause,
    user,
    manager,
    changedAt: written ?? (foundAt === undefined ? undefined : new Date(foundAt).toISOString()),
    isUndated: (!written && foundAt !== undefined) || undefined,
    paths: changes.slice(0, SHOWN_PATHS).map(({ path }) => path),
    changes: changes.length,
    violations,
  };
}

function stateOf({ finding, isInSync, skipped }: Note): ObjectState {
  if (finding) return finding.cause === 'pending-sync' ? 'pending' : finding.status;
  if (isInSync) return 'in-sync';
  return skipped === 'exempt' || skipped === 'finished' || skipped === 'conditional' ? 'skipped' : 'unchecked';
}

/** An error that names no source and no kind may concern any object. */
function outdates(error: ScanError, { app, resource }: ObjectRow): boolean {
  return error.source ? error.source === app : !error.kind || isAboutKind(error, resource);
}

function isAboutKind({ kind, namespace }: ScanError, resource: ResourceName): boolean {
  return kind === kindId(resource) && (!namespace || namespace === resource.namespace);
}

function windowsOf({ notes, namespaceGrants, scope }: Observed, rows: readonly ObjectRow[], now: Date): WindowView[] {
  const windows = new Map<string, WindowView>();
  const add = (key: ObjectKey, grant: Grant | undefined): void => {
    if (!grant || hasEnded(grant, now)) return;
    const [id, { user, reason, until }] = [objectId(key), grant];
    windows.set(id, { id: notes.get(id)?.basis && id, resource: resourceOf(key), user, reason, until });
  };
  for (const { key, basis, grant } of notes.values()) if (basis) add(key, grant);
  for (const [name, grant] of namespaceGrants) {
    if (!scope.sources || rows.some(({ resource }) => resource.namespace === name)) add(namespaceKey(name), grant);
  }
  return [...windows.values()].sort((a, b) => Date.parse(a.until) - Date.parse(b.until));
}

function idOf({ kind, namespace = '', name }: AppSummary): string {
  return kind ? appId({ group: '', kind, namespace, name }) : name;
}

function driftIn({ missing, drifted, extra }: Counts): number {
  return missing + drifted + extra;
}

function healthOf(counts: Counts, isIncomplete: boolean): Health {
  if (driftIn(counts) > 0) return 'drifted';
  if (isIncomplete || counts.unchecked > 0) return 'incomplete';
  return counts.pending > 0 ? 'pending' : 'in-sync';
}

export function gravestFirst<T extends Pick<ClusterView, 'name' | 'health' | 'counts'>>(items: readonly T[]): T[] {
  return sortedBy(items, ({ name }) => name).sort(
    (a, b) => HEALTHS.indexOf(a.health) - HEALTHS.indexOf(b.health) || driftIn(b.counts) - driftIn(a.counts),
  );
}

export function countsOf(rows: Iterable<ObjectRow>): Counts {
  const counts = Object.fromEntries(STATES.map((state) => [state, 0])) as Counts;
  for (const { state } of rows) counts[state]++;
  return counts;
}

export function coverageOf(rows: Iterable<ObjectRow>): Coverage {
  const coverage = { owned: 0, rendered: 0, stored: 0, recorded: 0, none: 0 };
  for (const { basis } of rows) {
    if (!basis) continue;
    coverage.owned++;
    coverage[basis]++;
  }
  return coverage;
}
