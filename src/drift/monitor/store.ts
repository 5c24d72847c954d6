// Stores the open findings and guardrail violations, and turns inspections into events. It keeps no live objects.

import { isDeepStrictEqual } from 'node:util';
import type { Declared } from '../../baseline/declared.js';
import { type ObjectKey, objectId } from '../../kube/key.js';
import { type Grant, grantOf } from '../../policy/grant.js';
import { type JsonObject, stringAt } from '../../util/json.js';
import { type Inspection, mayAwaitSync } from '../inspect.js';
import type { Finding, FoundViolation } from '../report.js';
import { FieldConflicts } from './conflicts.js';
import type { DriftEvent, FieldConflictEvent } from './events.js';
import { type History, isSame, withHistory } from './history.js';

export interface OpenFinding {
  key: ObjectKey;
  finding: Finding;
  /** When the finding last changed, in epoch milliseconds. */
  changedAt: number;
  /** The break-glass grant on the object, or on the one that it is made from. It is kept if the object is deleted. */
  grant: Grant | undefined;
  apiVersion: string | undefined;
  uid: string | undefined;
}

export interface RecordContext {
  foundBy: DriftEvent['foundBy'];
  now: number;
  /** For a deletion, the object's last state. */
  deleted?: JsonObject;
  /** True if the object was added to Git after the last full scan. */
  isNewInGit?: boolean;
  /** The object's manifest in the baseline. A fallback is never kept, because it may be a whole live object. */
  inBaseline?: Declared;
}

export class DriftStore {
  readonly conflicts = new FieldConflicts();
  private readonly drifted = new Map<string, OpenFinding & { history: History }>();
  private readonly compared = new Map<string, Declared>();

  all(): OpenFinding[] {
    return [...this.drifted.values()];
  }

  find(key: ObjectKey): OpenFinding | undefined {
    return this.drifted.get(objectId(key));
  }

  /** Returns the manifest that the object was last compared with, if any. */
  lastComparedWith(key: ObjectKey): Declared | undefined {
    return this.compared.get(objectId(key));
  }

  allCompared(): Iterable<Declared> {
    return this.compared.values();
  }

  /** Returns true if recording this would start or change a finding. */
  wouldChange(inspection: Inspection): boolean {
    if (!inspection.finding) return false;
    const earlier = this.drifted.get(objectId(inspection.key));
    if (earlier?.finding.status !== inspection.finding.status) return true;
    return !isSame(earlier.history, withHistory(inspection, earlier.history, undefined).history);
  }

  expectWriter(key: ObjectKey, manager: string | undefined): void {
    const entry = this.drifted.get(objectId(key));
    if (entry) entry.history.nextWriter = manager;
  }

  record(
    inspection: Inspection,
    { foundBy, now, deleted, isNewInGit, inBaseline }: RecordContext,
  ): (DriftEvent | FieldConflictEvent)[] {
    const { key, declared, object } = inspection;
    const id = objectId(key);
    const [earlier, former] = [this.drifted.get(id), this.compared.get(id)];
    if (inBaseline) this.compared.set(id, inBaseline);
    else this.compared.delete(id);
    if (!earlier && !inspection.finding) return [];
    // Drift has not ended just because the object can no longer be compared.
    if (object && inspection.basis === 'none' && earlier?.finding.status === 'drifted') return [];

    const { finding: fresh, history, flips } = withHistory(inspection, earlier?.history, former);
    const time = new Date(now).toISOString();
    const conflicts = (foundBy === 'watch' ? flips : [])
      .flatMap(({ path, writer }) => this.conflicts.flip(key, path, writer, now) ?? [])
      .map((conflict): FieldConflictEvent => ({ type: 'fight', action: 'started', time, ...conflict }));
    const written = flips.flatMap(({ path }) => (history.fields.has(path) ? path : []));
    const event = (action: DriftEvent['action'], finding: Finding) => [
      { type: 'drift', action, time, foundBy, finding, written } as const,
      ...conflicts,
    ];
    if (!fresh) {
      this.drifted.delete(id);
      return earlier ? event('ended', earlier.finding) : [];
    }

    const isUnchanged =
      earlier?.finding.status === fresh.status &&
      isSame(earlier.history, history) &&
      (earlier.finding.cause === 'override') === (fresh.cause === 'override') &&
      (earlier.finding.cause !== 'pending-sync' || mayAwaitSync(inspection));
    const awaitsSync = fresh.status === 'missing' && !deleted && !former && isNewInGit && mayAwaitSync(inspection);
    const cause = isUnchanged ? earlier.finding.cause : awaitsSync && !fresh.override ? 'pending-sync' : fresh.cause;
    // A missing object has no fields, whose history would keep the user.
    const user = fresh.user ?? (isUnchanged && fresh.status === 'missing' ? earlier.finding.user : undefined);
    const finding = { ...fresh, cause, user };
    this.drifted.set(id, {
      key,
      finding,
      history: isUnchanged ? earlier.history : history,
      changedAt: isUnchanged ? earlier.changedAt : now,
      grant:
        object || deleted ? (grantOf(inspection.lineage?.owner.object) ?? grantOf(object ?? deleted)) : earlier?.grant,
      apiVersion: stringAt(declared?.manifest, 'apiVersion') ?? stringAt(object, 'apiVersion'),
      uid: stringAt(object, 'metadata', 'uid'),
    });
    return isUnchanged ? [] : event(earlier ? 'changed' : 'started', finding);
  }

  expireConflicts(now: number): FieldConflictEvent[] {
    const time = new Date(now).toISOString();
    return this.conflicts.expire(now).map((conflict) => ({ type: 'fight', action: 'ended', time, ...conflict }));
  }
}

export interface ViolatingObject {
  key: ObjectKey;
  violations: readonly FoundViolation[];
  /** When the violations last changed, in epoch milliseconds. */
  changedAt: number;
  apiVersion: string | undefined;
  uid: string | undefined;
}

export class ViolationStore {
  onChange: (() => void) | undefined;
  private readonly objects = new Map<string, ViolatingObject>();

  all(): ViolatingObject[] {
    return [...this.objects.values()];
  }

  has(key: ObjectKey): boolean {
    return this.objects.has(objectId(key));
  }

  record({ key, object, violations = [] }: Inspection, now: number): void {
    const earlier = this.objects.get(objectId(key));
    const uid = violations.length > 0 ? stringAt(object, 'metadata', 'uid') : undefined;
    if (earlier?.uid === uid && isDeepStrictEqual(earlier?.violations ?? [], violations)) return;
    const entry = { key, violations, changedAt: now, apiVersion: stringAt(object, 'apiVersion'), uid };
    if (violations.length > 0) this.objects.set(objectId(key), entry);
    else this.objects.delete(objectId(key));
    this.onChange?.();
  }
}
