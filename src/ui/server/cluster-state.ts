// What one connection to a cluster has shown. The live monitor compares, and this keeps a note of each object.

import { isDeepStrictEqual } from 'node:util';
import type { DesiredState } from '../../baseline/desired-state.js';
import type { Discovery } from '../../baseline/discover/discovery.js';
import { FRESH_MS, RECHECK_WAIT_MS, type Tracker } from '../../baseline/tracker.js';
import { type Api, hasStatus } from '../../cluster/client.js';
import { KnativeConfigWatch, type KnativeOptions } from '../../cluster/knative-config.js';
import { liveCluster } from '../../cluster/live-objects.js';
import { mirror } from '../../cluster/watch.js';
import type { KnativeConfig } from '../../compare/knative/config.js';
import { builtIn } from '../../compare/schema/catalog.js';
import { sourceErrors } from '../../drift/file-problems.js';
import { type Inspection, isInSync } from '../../drift/inspect.js';
import type { LiveEvent } from '../../drift/monitor/events.js';
import { Monitor } from '../../drift/monitor/monitor.js';
import { scheduleScans } from '../../drift/monitor/schedule.js';
import type { Report, ScanError } from '../../drift/report.js';
import type { Scope } from '../../drift/scope.js';
import { keyOf, kindId, objectId } from '../../kube/key.js';
import { type Grant, grantOf } from '../../policy/grant.js';
import { repeat } from '../../util/async.js';
import { causeOf } from '../../util/errors.js';
import type { JsonObject } from '../../util/json.js';
import type { Note, Observed } from './cluster-view.js';

/** A cluster, with its sources loaded once. */
export interface Followed {
  api: Api;
  tracker: Tracker;
  /** Undefined if discovery is off. */
  discovery: Discovery | undefined;
  scope: Scope;
}

export interface FollowOptions extends KnativeOptions {
  poll: number;
}

export interface StateObserver {
  changed(): void;
  scanned(): void;
  event(event: LiveEvent): void;
}

const SCAN_INTERVAL_MS = 300_000;
const CHECK_MS = 500;
/** A scan's other errors follow from the desired state, and so are worked out anew for each view. */
const READ_ERRORS: readonly ScanError['type'][] = ['forbidden', 'not-served', 'api', 'unreadable'];

export class ClusterState {
  readonly monitor: Monitor;
  /** By object id. */
  readonly notes = new Map<string, Note>();
  scannedAt: string | undefined;
  /** Why the last scan failed as a whole. */
  failure: string | undefined;
  private readonly notedAt = new Map<string, number>();
  private readonly namespaceGrants = new Map<string, Grant>();
  private namespaceProblem: string | undefined;
  private readErrors: ScanError[] = [];

  constructor(
    private readonly followed: Followed,
    private readonly observer: StateObserver,
  ) {
    const { api, tracker, scope } = followed;
    // It gets no `doubts`, so it sends no dry run.
    this.monitor = new Monitor({
      cluster: liveCluster(api),
      scope,
      desired: () => tracker.current,
      recheckSource: (declared) => tracker.refreshFor(declared, FRESH_MS, RECHECK_WAIT_MS),
      onEvent: observer.event,
      onWatchHealth: observer.changed,
      onInspection: (inspection) => this.note(inspection),
    });
  }

  get observed(): Observed {
    const { monitor, notes, namespaceGrants, namespaceProblem } = this;
    const { scope } = this.followed;
    return { desired: monitor.desired(), scope, notes, namespaceGrants, namespaceProblem, errors: this.errors };
  }

  /** Resolves when `signal` fires. */
  async run(options: FollowOptions, signal: AbortSignal): Promise<void> {
    const { api, tracker, discovery } = this.followed;
    const failed = (error: unknown): void => {
      this.failure = causeOf(error);
      this.observer.changed();
    };
    // Only a full scan clears a failure.
    const failedElsewhere = (error: unknown): void => {
      failed(error);
      this.monitor.onWatchRestart?.();
    };
    const changed = (config: KnativeConfig | undefined): void => tracker.setKnativeConfig(config);
    // The last configuration stays if it cannot be read, and the feed notices a cluster that is down.
    const knative = new KnativeConfigWatch(liveCluster(api), options, { changed, failed: () => {} }, signal);
    await knative.refresh();
    if (signal.aborted) return;
    void repeat(options.poll, signal, () => Promise.all([knative.refresh(), tracker.refresh()]), failedElsewhere);
    discovery?.watch(options.poll, signal, failedElsewhere);
    this.watchNamespaces(signal);
    this.noticeChanges(signal, failedElsewhere);
    const scanned = (report: Report, seconds: number): void => this.scanned(report, seconds);
    await scheduleScans(this.monitor, SCAN_INTERVAL_MS, { scanned, failed }, signal);
  }

  private get errors(): ScanError[] {
    const failure: ScanError[] = this.failure ? [{ type: 'cluster', message: this.failure }] : [];
    const sources = this.followed.tracker.statuses().flatMap(sourceErrors);
    return [...failure, ...sources, ...this.readErrors, ...this.monitor.watchErrors];
  }

  private note(inspection: Inspection): void {
    const { key, object, lineage, violations = [] } = inspection;
    const id = objectId(key);
    const open = this.monitor.store.find(key);
    const owner = lineage?.owner ?? inspection;
    const earlier = this.notes.get(id);
    const note: Note = {
      key,
      ownerKey: owner.key,
      app: owner.app?.id,
      // A child is counted only while it has drifted, as in a scan.
      basis: lineage && !open ? undefined : owner.basis,
      skipped: inspection.skipped,
      isInSync: isInSync(inspection),
      finding: open?.finding,
      foundAt: open?.changedAt,
      watchedAt: earlier && (earlier.foundAt === open?.changedAt ? earlier.watchedAt : open?.changedAt),
      violations: violations.length,
      grant: lineage ? undefined : grantOf(object),
    };
    this.notes.set(id, note);
    this.notedAt.set(id, performance.now());
    if (!isDeepStrictEqual(earlier, note)) this.observer.changed();
  }

  private scanned({ errors }: Report, seconds: number): void {
    const startedAt = performance.now() - seconds * 1000;
    this.readErrors = errors.filter(({ type }) => READ_ERRORS.includes(type));
    const unread = new Set(this.readErrors.map(({ kind }) => kind));
    // What the scan could have met, and did not, is gone or is no longer owned.
    for (const [id, { key, finding }] of this.notes) {
      if (finding || unread.has(kindId(key)) || (this.notedAt.get(id) ?? 0) >= startedAt) continue;
      this.notes.delete(id);
      this.notedAt.delete(id);
    }
    this.failure = undefined;
    this.scannedAt = new Date().toISOString();
    this.observer.scanned();
  }

  /** A Namespace that is not owned can have a window too. */
  private watchNamespaces(signal: AbortSignal): void {
    const { api, scope } = this.followed;
    const report = (problem: string | undefined): void => {
      if (problem === this.namespaceProblem) return;
      this.namespaceProblem = problem;
      this.observer.changed();
    };
    const pick = (object: JsonObject): [string, Grant | undefined] => [keyOf(object).name, grantOf(object)];
    const watcher = mirror(this.namespaceGrants, pick, {
      changed: this.observer.changed,
      established: () => report(undefined),
      failed: (error) => {
        const cause = hasStatus(error, 403) ? 'RBAC forbids watching them' : causeOf(error);
        report(`the windows on Namespaces are not known: ${cause}`);
      },
    });
    void liveCluster(api).watch(builtIn('Namespace'), '', watcher, { name: scope.namespace }).run(signal);
  }

  /** The tracker and the watches do not announce all of their changes. */
  private noticeChanges(signal: AbortSignal, onError: (error: unknown) => void): void {
    let last: { desired: DesiredState; errors: ScanError[] } | undefined;
    const check = (): void => {
      const now = { desired: this.monitor.desired(), errors: this.errors };
      if (now.desired !== last?.desired || !isDeepStrictEqual(now.errors, last.errors)) this.observer.changed();
      last = now;
    };
    void repeat(CHECK_MS, signal, check, onError);
  }
}
