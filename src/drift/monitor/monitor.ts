// Keeps the drift store current. Watches deliver every write, so even a change that is undone at once is seen. Scans
// find earlier drift, whatever a watch missed, and whatever a commit changes.

import type { Baseline } from '../../baseline/baseline.js';
import type { DeclaredRef } from '../../baseline/declared.js';
import { type DesiredState, withServedKinds } from '../../baseline/desired-state.js';
import { rightfulClaimOn, sourceRefOf } from '../../baseline/owners.js';
import type { LiveObjects, LiveWatches } from '../../cluster/live-objects.js';
import type { KindInfo } from '../../compare/schema/kinds.js';
import { apiVersionOf, keyNamed, keyOf, kindId, type ObjectKey, objectId } from '../../kube/key.js';
import { guardrailsFor } from '../../policy/guardrail.js';
import { type JsonObject, stringAt } from '../../util/json.js';
import { planScan, servedKinds } from '../batches.js';
import { ChildWatches } from '../children/watch.js';
import type { Doubts } from '../doubts.js';
import { type Inspection, Inspector, type KnownMismatches } from '../inspect.js';
import { ListCache } from '../live-reader.js';
import type { Finding, Report, ScanError } from '../report.js';
import { type ScanInput, scan } from '../scan.js';
import { mayRead, type Scope, selectsKey, selectsObject } from '../scope.js';
import type { LiveEvent } from './events.js';
import { DriftStore, type RecordContext, ViolationStore } from './store.js';
import { WatchHealth } from './watch-health.js';
import { KindWatches, watchesFor } from './watches.js';

export interface MonitorInput {
  cluster: LiveObjects & LiveWatches;
  scope: Scope;
  /** True to watch the Pods of owned workloads too. Scans check them either way. */
  watchesPods?: boolean;
  /** Undefined if no dry run may be sent. */
  doubts?: Doubts;
  desired(): DesiredState;
  /**
   * Checks an object's source before its drift is reported, because the cluster may be at a commit that has not been
   * fetched yet. Never rejects.
   */
  recheckSource?(declared: DeclaredRef | undefined): Promise<void>;
  /** Adds the users that the object with this uid does not show, to drift that a watch has found. Never rejects. */
  nameUsers?(finding: Finding, uid: string, earlier: Finding | undefined): Promise<Finding>;
  onEvent(event: LiveEvent): void;
  /** Called when a watch starts to fail, and when it recovers. */
  onWatchHealth(message: string, isFailing: boolean): void;
  /** Called for every recorded inspection, after its events. */
  onInspection?(inspection: Inspection): void;
}

export class Monitor {
  readonly store = new DriftStore();
  readonly violations = new ViolationStore();
  readonly health: WatchHealth;
  /** Called when a watch has skipped some changes, so that a scan is due. */
  onWatchRestart: (() => void) | undefined;
  private readonly watches: KindWatches;
  private readonly children: ChildWatches;
  private served: readonly KindInfo[] = [];
  /** The inspector for the latest desired state, and the inputs from which that state was built. */
  private latest: { from: DesiredState; served: readonly KindInfo[]; inspector: Inspector } | undefined;
  /** The baseline of the last full scan. */
  private scanned: Baseline | undefined;
  /** For each running scan, the ids of the objects for which a newer result has been recorded. */
  private readonly superseded = new Set<Set<string>>();
  private readonly knownMismatches: KnownMismatches = new WeakMap();
  private isClosed = false;

  constructor(private readonly input: MonitorInput) {
    this.health = new WatchHealth(input.onWatchHealth, (message) =>
      this.emit([{ type: 'gap', time: new Date().toISOString(), message }]),
    );
    this.watches = new KindWatches(
      input.cluster,
      this.health,
      (object, how) => this.seen(object, how === 'deleted'),
      () => this.onWatchRestart?.(),
    );
    this.children = new ChildWatches({
      cluster: input.cluster,
      scope: input.scope,
      watchesPods: input.watchesPods ?? false,
      health: this.health,
      store: this.store,
      inspector: () => this.inspector(),
      record: (inspection, deleted) => this.recordWatched(inspection, deleted),
      restarted: () => this.onWatchRestart?.(),
    });
  }

  get watchErrors(): ScanError[] {
    return [...this.watches.refused.values(), ...this.children.watches.refused.values(), ...this.health.errors];
  }

  /** True once a full scan has ended, even if it had no baseline. */
  get hasScanned(): boolean {
    return this.scanned !== undefined;
  }

  /** Returns the desired state, with the kinds as the cluster last described them. */
  desired(): DesiredState {
    return this.inspector().desired;
  }

  /** Watches the kinds that a scan would now read. Resolves to true if a watch is new, so that a scan is due. */
  async cover(): Promise<boolean> {
    const { cluster, scope } = this.input;
    const { desired, batches } = await planScan(cluster, this.desired(), scope);
    this.served = servedKinds(batches);
    const isNew = await this.watches.cover(watchesFor(batches, desired.policies, scope));
    return (await this.children.cover()) || isNew;
  }

  /** Scans everything in scope, or only the objects with these ids. */
  async scan({
    ids,
    ...options
  }: Pick<ScanInput, 'signal' | 'skipWarnings' | 'onProgress'> & Pick<Scope, 'ids'> = {}): Promise<Report> {
    const { cluster, scope } = this.input;
    const desired = this.desired();
    const earlierScans = [...this.superseded];
    const superseded = new Set<string>();
    const unseenFindings = new Map(
      this.store.all().flatMap((open) => (desired.baseline.find(open.key) ? [] : [[objectId(open.key), open]])),
    );
    const unseenViolations = new Map(ids ? [] : this.violations.all().map(({ key }) => [objectId(key), key]));
    const take = async (inspection: Inspection): Promise<void> => {
      const id = objectId(inspection.key);
      unseenFindings.delete(id);
      unseenViolations.delete(id);
      const confirmed = superseded.has(id) ? undefined : await this.confirm(inspection, desired);
      if (!confirmed || superseded.has(id)) return;
      for (const each of earlierScans) each.add(id);
      this.record(confirmed, 'scan');
    };
    this.superseded.add(superseded);
    try {
      const scoped = { ...scope, ids, extra: scope.extra && !ids };
      const report = await scan({
        ...options,
        desired,
        cluster,
        scope: scoped,
        sourceErrors: [],
        knownMismatches: this.knownMismatches,
        doubts: this.input.doubts,
        onInspection: take,
      });
      if (ids) return report;
      const wasRead = (key: ObjectKey): boolean => !report.errors.some(({ kind }) => kind === kindId(key));
      for (const { key, finding } of unseenFindings.values()) {
        const hasEnded =
          finding.status === 'extra'
            ? report.errors.length === 0
            : wasRead(key) && wasRead(keyNamed(finding.through ?? key));
        const isCurrent = !superseded.has(objectId(key)) && isSameDesiredState(this.desired(), desired);
        if (hasEnded && isCurrent) await take({ key, changes: [] });
      }
      for (const [id, key] of unseenViolations) {
        if (wasRead(key) && !superseded.has(id)) this.violations.record({ key, changes: [] }, Date.now());
      }
      this.scanned = desired.baseline;
      return report;
    } finally {
      this.superseded.delete(superseded);
    }
  }

  /** Reads and inspects the object, but records nothing. */
  async inspectNow(key: ObjectKey): Promise<Inspection | undefined> {
    if (this.store.find(key)?.finding.through) return this.children.inspectNow(key);
    const apiVersion = stringAt(this.desired().baseline.find(key)?.manifest, 'apiVersion');
    const served = this.served.find(
      (kind) => kindId(kind) === kindId(key) && (!apiVersion || apiVersionOf(kind) === apiVersion),
    );
    return served && this.inspect(key, await this.input.cluster.get(served, key));
  }

  /** Ends the drift of objects that Git or the policy no longer covers. With discovery, the next scan decides. */
  forgetRemoved(): void {
    const { baseline, policies, apps } = this.desired();
    for (const { key } of this.store.allCompared()) {
      const mayFallBack = apps.isDiscovering && this.store.find(key) !== undefined;
      if (!(baseline.find(key) || mayFallBack) || !mayRead(policies, key)) this.record({ key, changes: [] }, 'scan');
    }
  }

  expireConflicts(): void {
    this.emit(this.store.expireConflicts(Date.now()));
  }

  /** Processes every write up to now, and closes. */
  async finish(): Promise<void> {
    await Promise.all([this.watches.finish(), this.children.watches.finish()]);
    this.close();
  }

  close(): void {
    this.isClosed = true;
    this.watches.close();
    this.children.watches.close();
  }

  private async seen(object: JsonObject, isDeleted: boolean): Promise<void> {
    const { scope } = this.input;
    const desired = this.desired();
    const { baseline, policies, guardrails } = desired;
    const key = keyOf(object);
    const manifest = baseline.find(key)?.manifest;
    // The watches of children keep such a finding current.
    if (this.store.find(key)?.finding.through) return;
    // A kind that Git declares in two versions has two watches.
    const isWanted = manifest
      ? manifest.apiVersion === object.apiVersion
      : scope.extra ||
        this.inspector().isOwned(key, object) ||
        this.store.find(key) ||
        this.violations.has(key) ||
        guardrailsFor(guardrails, key, object).length > 0;
    const isSelected = selectsKey(scope, key) && (selectsObject(scope, desired, key, object) || this.store.find(key));
    if (!isWanted || !isSelected || !mayRead(policies, key)) return;

    const inspection = await this.confirm(await this.inspect(key, isDeleted ? undefined : object), desired);
    this.recordWatched(await this.withUsers(inspection, object), isDeleted ? object : undefined);
    await this.children.ownerChanged(inspection);
  }

  private async withUsers(inspection: Inspection, object: JsonObject): Promise<Inspection> {
    const { key, finding } = inspection;
    const uid = stringAt(object, 'metadata', 'uid');
    if (!this.input.nameUsers || !finding || !uid || !this.store.wouldChange(inspection)) return inspection;
    // A running scan would otherwise report this drift first, with no user.
    for (const each of this.superseded) each.add(objectId(key));
    return { ...inspection, finding: await this.input.nameUsers(finding, uid, this.store.find(key)?.finding) };
  }

  private recordWatched(inspection: Inspection, deleted: JsonObject | undefined): void {
    for (const each of this.superseded) each.add(objectId(inspection.key));
    this.record(inspection, 'watch', deleted);
  }

  /** `first` was made against `desired`. It is made again for as long as the object's manifest or app changes. */
  private async confirm(first: Inspection, desired: DesiredState): Promise<Inspection> {
    const { key, object, lineage } = first;
    // A child is compared with its live parent, so no commit changes the result.
    if (lineage) return first;
    if (this.store.wouldChange(first)) await this.input.recheckSource?.(sourceRefOf(desired, key, object));
    const inputsOf = (state: DesiredState): unknown[] => [
      rightfulClaimOn(state, key, object).declared?.manifest,
      state.apps.named(sourceRefOf(state, key, object)?.source.name),
      state.catalog.knative,
    ];
    let [inspection, used] = [first, inputsOf(desired)];
    while (inputsOf(this.desired()).some((input, index) => input !== used[index])) {
      used = inputsOf(this.desired());
      inspection = await this.inspect(key, object);
    }
    return inspection;
  }

  private inspect(key: ObjectKey, object: JsonObject | undefined): Promise<Inspection> {
    const { cluster, scope } = this.input;
    const inspector = this.inspector();
    return object ? inspector.present(key, object, new ListCache(cluster), scope.extra) : inspector.absent(key, 0);
  }

  private inspector(): Inspector {
    const [from, { served }] = [this.input.desired(), this];
    if (this.latest?.from !== from || this.latest.served !== served) {
      const inspector = new Inspector(
        withServedKinds(from, served, this.latest?.inspector.desired),
        this.knownMismatches,
        this.input.doubts,
      );
      this.latest = { from, served, inspector };
    }
    return this.latest.inspector;
  }

  private record(inspection: Inspection, foundBy: RecordContext['foundBy'], deleted?: JsonObject): void {
    if (this.isClosed) return;
    const { key } = inspection;
    const declared = this.desired().baseline.find(key);
    // The objects of a source that has only just loaded may have been in Git all along.
    const wasScanned =
      this.scanned && declared && (!this.scanned.isPartial || this.scanned.snapshotNamed(declared.source.name));
    const isNewInGit = Boolean(wasScanned) && !this.scanned?.find(key);
    this.emit(this.store.record(inspection, { foundBy, now: Date.now(), deleted, isNewInGit, inBaseline: declared }));
    this.violations.record(inspection, Date.now());
    this.input.onInspection?.(inspection);
  }

  private emit(events: readonly LiveEvent[]): void {
    if (!this.isClosed) for (const event of events) this.input.onEvent(event);
  }
}

/** Guardrails are always loaded together with the policies, so they need no check of their own. */
export function isSameDesiredState(a: DesiredState, b: DesiredState | undefined): boolean {
  if (a.catalog.knative !== b?.catalog.knative) return false;
  return a.baseline === b.baseline && a.policies === b.policies && a.apps === b.apps;
}
