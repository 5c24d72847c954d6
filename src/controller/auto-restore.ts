// Restores the baseline's values automatically where a policy asks for it. When in doubt, it writes nothing.

import type { DetectionEvent } from '../audit/events.js';
import type { DeclaredRef } from '../baseline/declared.js';
import type { DesiredState } from '../baseline/desired-state.js';
import type { LiveObjects, LiveWriter } from '../cluster/live-objects.js';
import { builtIn } from '../compare/schema/catalog.js';
import { auditedDrift } from '../drift/audit-events.js';
import { overall } from '../drift/cause.js';
import { type Drifted, isDrifted } from '../drift/inspect.js';
import type { Monitor } from '../drift/monitor/monitor.js';
import type { OpenFinding } from '../drift/monitor/store.js';
import type { Finding, FoundChange } from '../drift/report.js';
import { RESTORE_MANAGER } from '../kube/field-managers.js';
import { keyNamed, namespaceKey, objectId, parseObjectId } from '../kube/key.js';
import { isPodOrReplicaSet } from '../kube/parents.js';
import { describeFieldConflict } from '../output/wording.js';
import { type Policy, policyFor } from '../policy/drift-policy.js';
import { grantOf, hasEnded } from '../policy/grant.js';
import { hasWork, planRestore } from '../recovery/restore.js';
import { restore, Unrestorable } from '../recovery/write.js';
import { DisplayableError } from '../util/errors.js';
import { RateLimit } from '../util/rate-limit.js';
import { shorten } from '../util/text.js';
import type { Windows } from './break-glass-watch.js';

export type RestoreEvent = Extract<DetectionEvent, { type: 'restore' }>;

export interface AutoRestoreInput {
  cluster: LiveObjects & LiveWriter;
  monitor: Monitor;
  windows: Windows;
  /** Resolves to true if an admin has set the off switch. */
  isOff(): Promise<boolean>;
  /** Checks the object's source now. While it cannot be read, the deploy of a newer commit would look like drift. */
  isSourceCurrent(declared: DeclaredRef): Promise<boolean>;
  /** Called just before the write, while the drift still exists. */
  beforeWrite(): void;
  record(event: RestoreEvent): void;
}

const RETRY_MS = 30_000;
const MAX_ERROR = 1000;

export class AutoRestore {
  private readonly perObject = new RateLimit(3, 300_000);
  private readonly overall = new RateLimit(10, 6000);
  /** For each object, the finding that was last tried, and when it may be tried again. */
  private readonly tried = new Map<string, { changedAt: number; retryAt: number }>();
  /** Objects with a field-manager conflict. They are skipped until both the conflict and the drift have ended. */
  readonly stopped = new Set<string>();

  constructor(private readonly input: AutoRestoreInput) {}

  async round(signal: AbortSignal): Promise<void> {
    const { monitor } = this.input;
    const { store } = monitor;
    const open = store.all();
    const ids = new Set(open.map(({ key }) => objectId(key)));
    for (const id of this.tried.keys()) if (!ids.has(id)) this.tried.delete(id);
    // An earlier leader may have stopped at drift that this one has yet to find.
    if (monitor.hasScanned && !monitor.desired().baseline.isPartial) {
      for (const id of this.stopped)
        if (!ids.has(id) && !store.conflicts.on(parseObjectId(id))) this.stopped.delete(id);
    }

    for (const each of open) {
      if (!this.isDue(each)) continue;
      if (signal.aborted || (await this.input.isOff())) return;
      if (this.stopsForConflict(each)) continue;
      if (!this.overall.allows() || !this.perObject.allows(objectId(each.key))) continue;
      this.tried.set(objectId(each.key), { changedAt: each.changedAt, retryAt: Date.now() + RETRY_MS });
      await this.attempt(each, signal).catch((error: unknown) => {
        if (!(error instanceof DisplayableError)) throw error;
        // The cluster would answer in the same way again, so this waits until the drift changes.
        if (error instanceof Unrestorable)
          this.tried.set(objectId(each.key), { changedAt: each.changedAt, retryAt: Infinity });
        store.expectWriter(each.key, undefined);
        this.record('failed', each.finding, error.message);
      });
    }
  }

  /** Knative's children are restored under their Service's policy. Pods and ReplicaSets never are. */
  private policyOf({ key, finding }: OpenFinding): Policy | undefined {
    if (finding.through && (finding.advice || isPodOrReplicaSet(key))) return undefined;
    return policyFor(this.input.monitor.desired().policies, keyNamed(finding.through ?? key));
  }

  private restorable(open: OpenFinding): FoundChange[] {
    return open.finding.changes.filter(({ cause }) => this.policyOf(open)?.autoRestore.causes.includes(cause));
  }

  private isDue(open: OpenFinding): boolean {
    const { key, changedAt, finding } = open;
    const now = new Date();
    const tried = this.tried.get(objectId(key));
    const dueAt =
      tried?.changedAt === changedAt ? tried.retryAt : changedAt + (this.policyOf(open)?.autoRestore.afterMs ?? 0);
    // Drift in fields that are not known is due too, so that its refusal is logged.
    const isUnlisted = finding.hasUnlistedChanges && this.policyOf(open)?.autoRestore.causes.includes(finding.cause);
    const isWanted = this.restorable(open).length > 0 || isUnlisted === true;
    return now.getTime() >= dueAt && isWanted && !this.input.windows.over(open, now);
  }

  private stopsForConflict({ key, finding }: OpenFinding): boolean {
    const conflict = this.input.monitor.store.conflicts.on(key);
    if (conflict && !this.stopped.has(objectId(key))) {
      this.stopped.add(objectId(key));
      this.record('stopped', finding, describeFieldConflict(conflict));
    }
    return this.stopped.has(objectId(key));
  }

  private async attempt(open: OpenFinding, signal: AbortSignal): Promise<void> {
    const { cluster, monitor, isSourceCurrent } = this.input;
    const { key } = open;
    const owned = keyNamed(open.finding.through ?? key);
    const declared = monitor.desired().baseline.find(owned);
    if (!declared && !monitor.desired().apps.isDiscovering) return;
    if (!(await isSourceCurrent(declared ?? { key: owned, source: { name: open.finding.app ?? '' } }))) return;
    const { baseline } = monitor.desired();
    if (baseline.conflictOver(owned)) return;
    // A new commit may have ended the drift, so the monitor looks at it first.
    if (baseline.find(owned)?.source !== declared?.source) return void this.tried.delete(objectId(key));

    // The watches may lag, so the object and its Namespace are read again.
    const inspection = await monitor.inspectNow(key);
    const namespace = await cluster.get(builtIn('Namespace'), namespaceKey(key.namespace));
    const isUnderWindow = [inspection?.object, inspection?.lineage?.owner.object, namespace]
      .map(grantOf)
      .some((grant) => grant && !hasEnded(grant, new Date()));
    if (!inspection?.evidence || !isDrifted(inspection) || !this.policyOf(open) || isUnderWindow || signal.aborted)
      return;
    if (!inspection.lineage && isDoubtful(inspection, monitor.desired())) return;
    if (monitor.store.wouldChange(inspection)) return void this.tried.delete(objectId(key));

    const plan = planRestore(
      narrowed(inspection, this.restorable(monitor.store.find(key) ?? open)),
      monitor.desired(),
      new Date(),
    );
    if (!plan.refusal && !hasWork(plan)) return;
    this.overall.take();
    this.perObject.take(objectId(key));
    if (plan.refusal) throw new DisplayableError(plan.refusal);
    this.input.beforeWrite();
    monitor.store.expectWriter(key, RESTORE_MANAGER);
    await restore(cluster, plan, false);
    this.record('restored', { ...plan.finding, ...overall(plan.shown), changes: plan.shown });
  }

  private record(action: RestoreEvent['action'], finding: Finding, error?: string): void {
    this.input.record({ type: 'restore', action, ...auditedDrift(finding), error: error && shorten(error, MAX_ERROR) });
  }
}

/** Returns true if the object's baseline may be out of date, or if a better one may be about to load. */
function isDoubtful({ app, evidence }: Drifted, { apps, baseline }: DesiredState): boolean {
  if (!app && !evidence?.isFallback) return false;
  if (baseline.isPartial || apps.discoveryProblems?.length || app?.isLoaded === false) return true;
  // An object's own annotations do not depend on the source, so a problem with the source casts no doubt on them.
  if (!app || evidence?.isFallback) return false;
  return app.basis === 'stored' ? app.sync !== 'applied' : app.problem !== undefined || app.sync === 'unknown';
}

/** Keeps only the `wanted` changes. Their causes come from the drift store, which saw the write. */
function narrowed(drifted: Drifted, wanted: readonly FoundChange[]): Drifted {
  const chosen = drifted.finding.changes.map(({ path }) => wanted.find((each) => each.path === path));
  return {
    ...drifted,
    changes: drifted.changes.filter((_, index) => chosen[index]),
    finding: { ...drifted.finding, changes: chosen.filter((each) => each !== undefined) },
  };
}
