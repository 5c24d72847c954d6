// Reads a live object's history from its field managers, its last applied manifest and the gate's annotations.

import type { AppState, OverrideEffect } from '../baseline/apps.js';
import { basisOf, type Declared, renderingOf } from '../baseline/declared.js';
import { type AsStored, asStored } from '../baseline/knative-history.js';
import { effectsOn } from '../baseline/overrides.js';
import { namesPickedSecret, withoutAllocated } from '../compare/allocated.js';
import { type Change, type ChangeTree, diff, touches, treeOf } from '../compare/diff.js';
import { type Fields, formAt, isBranch } from '../compare/form.js';
import { graft } from '../compare/graft.js';
import { writtenPath } from '../compare/locate.js';
import type { Path } from '../compare/path.js';
import { overlaps, type Pattern } from '../compare/pattern.js';
import type { Catalog } from '../compare/schema/catalog.js';
import { isReplicas, type SealState, sealStateOf } from '../compare/seal.js';
import { lastAppliedOf } from '../kube/annotations.js';
import {
  isBookkeeping,
  isControlPlane,
  isSyncing,
  latestOf,
  type ManagerRole,
  rolesOf,
} from '../kube/field-managers.js';
import { type FieldManager, managersOf, ownersOf } from '../kube/managed-fields.js';
import {
  type DriftRecord,
  driftRecordOf,
  patternsOf,
  type RecordedWrite,
  writeOfPath,
} from '../policy/drift-record.js';
import { type Json, type JsonObject, valueAlong } from '../util/json.js';

export class Evidence {
  /** For a Knative Service, it has the defaults that this Service got. */
  readonly catalog: Catalog;
  readonly defaults: Omit<AsStored, 'catalog'>;
  readonly git: Fields;
  readonly live: Fields;
  /** Every field manager except those of the status subresource. */
  readonly writers: readonly FieldManager[];
  readonly roleOf: (writer: FieldManager) => ManagerRole;
  readonly app: AppState | undefined;
  /** Returns the override of the app that may have set this field. */
  readonly effectAt: (path: Path) => OverrideEffect | undefined;
  /** True if the manifest comes from the object's own annotations. */
  readonly isFallback: boolean;
  private readonly everyWriter: readonly FieldManager[];
  readonly record: DriftRecord | undefined;
  private readonly recordedPaths: readonly Pattern[];
  private doubtfulDefaults: ChangeTree | undefined;
  private sealState: SealState | undefined;
  private sealedAsGit: boolean | undefined;
  private applied: { form: Fields | undefined } | undefined;

  constructor(
    readonly declared: Declared,
    readonly object: JsonObject,
    current: Catalog,
    { app, isFallback = false }: { app?: AppState; isFallback?: boolean } = {},
  ) {
    const { catalog, ...defaults } = asStored(current, declared.manifest, object);
    this.catalog = catalog;
    this.defaults = defaults;
    this.app = app;
    this.isFallback = isFallback;
    this.effectAt = effectsOn(declared, isFallback ? undefined : app, catalog);
    this.git = catalog.formOf(declared.manifest);
    this.record = driftRecordOf(object);
    this.recordedPaths = (this.record && patternsOf(this.record)) ?? [];
    this.everyWriter = managersOf(object);
    this.writers = this.everyWriter.filter(({ subresource }) => subresource !== 'status');
    this.roleOf = rolesOf(this.writers, renderingOf(declared)?.tool === 'helm' || app?.tool === 'helm');
    const whole = catalog.formOf(object);
    const isChosen = (path: Path): boolean =>
      this.recordOf(path) !== undefined ||
      (this.everyWriter.length === 0 && namesPickedSecret(object)) ||
      !ownersOf(this.everyWriter, object, writtenPath(whole, path)).every(isControlPlane);
    this.live = withoutAllocated(whole, this.git, catalog.kind(declared.key), isChosen);
  }

  /** The manager that last applied Git to this object. */
  get syncer(): FieldManager | undefined {
    return latestOf(this.writers.filter((writer) => isSyncing(this.roleOf(writer)) && !isBookkeeping(writer)));
  }

  /** Ownership is recorded in the API version that was written, and says nothing about paths in another version. */
  get hasCompleteOwnership(): boolean {
    return this.writers.length > 0 && this.writers.every(({ apiVersion }) => apiVersion === this.object.apiVersion);
  }

  /** If several managers own the field, prefer the one that applies Git, because the others changed nothing. */
  ownerOf({ path, type }: Change): FieldManager | undefined {
    if (type === 'removed' || type === 'reordered') return undefined;
    const written = writtenPath(this.live, path);
    if (valueAlong(this.object, written) === undefined && this.hasCompleteOwnership) return undefined;
    const owners = ownersOf(this.everyWriter, this.object, written);
    // Kubernetes completes what others have begun, as it adds a uid to a volume's claimRef.
    const others = isBranch(formAt(this.live, path)) ? owners.filter((owner) => !isControlPlane(owner)) : [];
    return (
      owners.find((owner) => owner.isApply && isSyncing(this.roleOf(owner))) ?? latestOf(others) ?? latestOf(owners)
    );
  }

  /** Returns true if Knative's configuration is not known, and may be what gave the field its value. */
  mayBeKnativeDefault({ path }: Change): boolean {
    this.doubtfulDefaults ??= treeOf(this.defaults.doubtful);
    return touches(this.doubtfulDefaults, path);
  }

  /** Returns the drift annotation if it names this path. */
  recordOf(path: Path): DriftRecord | undefined {
    return this.recordedPaths.some((pattern) => overlaps(pattern, path)) ? this.record : undefined;
  }

  /** Returns the recorded write that last changed this path, or else the latest. */
  recordedWriteAt(path: Path, record: DriftRecord): RecordedWrite {
    return writeOfPath(record, record.paths[this.recordedPaths.findIndex((pattern) => overlaps(pattern, path))]);
  }

  /**
   * Returns the drift annotation if it explains this change. A held sync makes the controller the manager of a value
   * that a person set. But a sync during an outage leaves an outdated annotation, and a broken seal with it.
   */
  recordFor(change: Change): DriftRecord | undefined {
    const owner = this.ownerOf(change);
    if (!owner || this.roleOf(owner) !== 'gitops') return this.recordOf(change.path);
    const record = this.record?.truncated && this.record.breakGlass ? this.record : this.recordOf(change.path);
    return record && !this.isSealBroken && !this.wasApplied(change) ? record : undefined;
  }

  /** True if the manifest has all that the controller last applied, so that any other field of its own is a leftover. */
  get isLatestApply(): boolean {
    const basis = basisOf(this.declared);
    return this.isFallback ? basis === 'stored' : basis === 'rendered' && this.app?.sync === 'applied';
  }

  isSealBrokenAt(path: Path): boolean {
    return this.isSealBroken && !isReplicas(path, this.declared.key, this.catalog);
  }

  get isSealBroken(): boolean {
    return this.seal === 'broken';
  }

  get seal(): SealState {
    const { key } = this.declared;
    // A custom resource is sealed in the version that was written.
    const isComparable = this.hasCompleteOwnership || (this.catalog.kind(key)?.versions?.size ?? 1) === 1;
    this.sealState ??= isComparable
      ? sealStateOf(this.object, key, this.catalog, undefined, this.declared.manifest)
      : 'unknown';
    return this.sealState;
  }

  /** Returns true if undoing all of `drift` makes the seal match, which means that admission last saw Git's values. */
  wasSealedAsGit(drift: readonly Change[]): boolean {
    if (this.sealedAsGit === undefined) {
      const { manifest, key } = this.declared;
      const undone = graft(this.object, { object: manifest }, drift, this.catalog);
      this.sealedAsGit = sealStateOf(undone, key, this.catalog) === 'intact';
    }
    return this.sealedAsGit;
  }

  /** A default does not count as written. */
  isWrittenInGit({ path, type }: Change): boolean {
    if (type !== 'altered') return type !== 'added';
    return this.writtenInGit(path).some((value) => value != null);
  }

  /** Returns the manifest's own values at this path. A Secret's data may be written as stringData. */
  writtenInGit(path: Path): (Json | undefined)[] {
    const written = writtenPath(this.git, path);
    const aliases = written[0] === 'data' ? [written, ['stringData', ...written.slice(1)]] : [written];
    return aliases.map((alias) => valueAlong(this.declared.manifest, alias));
  }

  /** Returns true if the last client-side apply asked for the live value, and undefined if there was no such apply. */
  wasApplied({ path, type }: Change): boolean | undefined {
    if (!this.applied) {
      const manifest = lastAppliedOf(this.object);
      this.applied = { form: manifest && this.catalog.formOf(manifest, this.declared.key) };
    }
    if (!this.applied.form) return undefined;
    const [asked, live] = [this.applied.form, this.live].map((form) => formAt(form, path));
    // An item that was applied may have been changed or added to since.
    if (type === 'added' && typeof live === 'object') return asked !== undefined;
    return !diff(asked, live).some((change) => type !== 'reordered' || change.type === 'reordered');
  }
}
