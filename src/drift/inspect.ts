// Compares one object with the best basis that it has. Scans and watches both use it.

import type { AppState, Basis } from '../baseline/apps.js';
import { isUnmanaged, mismatchesOf } from '../baseline/controller-value.js';
import { basisOf, type Declared, isInFile, placeOfField } from '../baseline/declared.js';
import type { DesiredState } from '../baseline/desired-state.js';
import { exemptionsOf, withoutExempt } from '../baseline/exemptions.js';
import { asStored } from '../baseline/knative-history.js';
import { isLeftBehind, ownersOfObject, rightfulClaimOn } from '../baseline/owners.js';
import { sharingOf } from '../baseline/sharing.js';
import { type Change, touches, treeOf } from '../compare/diff.js';
import type { Fields } from '../compare/form.js';
import { graft } from '../compare/graft.js';
import { prune } from '../compare/prune.js';
import { type Catalog, isCrd } from '../compare/schema/catalog.js';
import { isReplicas } from '../compare/seal.js';
import { reported, violationsIn } from '../guardrails/evaluate.js';
import { hasController, markingsOf } from '../kube/gitops-markers.js';
import { isHook } from '../kube/hooks.js';
import { inheritsMarkers } from '../kube/inherited-markers.js';
import { kindId, type ObjectKey, resourceOf } from '../kube/key.js';
import { isDeletedWhenFinished } from '../kube/run-once.js';
import { policyFor, policyOrDefault } from '../policy/drift-policy.js';
import { guardrailsFor } from '../policy/guardrail.js';
import type { JsonObject } from '../util/json.js';
import { autoscalingOf } from './autoscaling.js';
import { attribute, isLater, unlistedDrift } from './cause.js';
import { classify } from './classify.js';
import { mayBeAbsent, withoutConditional } from './conditional.js';
import type { Doubts } from './doubts.js';
import { Evidence } from './evidence.js';
import { fallbackFor, unknownManifest } from './fallback.js';
import {
  addedByOverride,
  driftedFinding,
  extraFinding,
  mismatchWarning,
  mismatchWarnings,
  missingFinding,
  toleratedIn,
  withResource,
} from './findings.js';
import type { ListCache } from './live-reader.js';
import type { Finding, FoundViolation, Tolerated, Warning } from './report.js';

/** One object at one moment. Only `finding`, `tolerated`, `violations` and `warnings` are masked. */
export interface Inspection {
  key: ObjectKey;
  /** The manifest in the baseline, or else the object's fallback. Undefined if it has neither. */
  declared?: Declared;
  /** Undefined if the object is not in the cluster. */
  object?: JsonObject;
  /** The discovered app that it belongs to. Undefined if a hand-written source declares it. */
  app?: AppState;
  /** Undefined if the object is not owned. */
  basis?: Basis | 'none';
  /** Why an owned or declared object was not compared. */
  skipped?: 'exempt' | 'finished' | 'conditional' | 'unmanaged' | 'loading' | 'no-basis';
  /** Set if the object was compared. */
  evidence?: Evidence;
  finding?: Finding;
  /** These are in the same order as the finding's changes. */
  changes: readonly Change[];
  /** Those of `changes` for which the baseline may not have the value that the controller wants. */
  unsure?: readonly Change[];
  tolerated?: readonly Tolerated[];
  violations?: readonly FoundViolation[];
  warnings?: readonly Warning[];
  /** Set for an object that a controller makes from an owned one. Its manifest is derived from its parent. */
  lineage?: Lineage;
}

export interface Lineage {
  owner: Inspection;
  /** The parent comes first, and the owned object last. */
  ancestors: readonly JsonObject[];
}

/** An owned object that has drifted or is missing. */
export interface Drifted extends Inspection {
  declared: Declared;
  finding: Finding;
}

export function isDrifted(inspection: Inspection): inspection is Drifted {
  return inspection.declared !== undefined && inspection.finding !== undefined;
}

export function isInSync({ evidence, finding }: Inspection): boolean {
  return evidence !== undefined && finding === undefined;
}

/** For an app, a pending sync needs evidence that its source has moved. An object's own annotations are never ahead. */
export function mayAwaitSync({ app, declared, evidence }: Inspection): boolean {
  if (evidence?.isFallback || !declared) return false;
  if (!app || app.basis) return !app || app.sync === 'behind';
  return app.revision !== undefined && app.appliedRevision !== undefined && app.revision !== app.appliedRevision;
}

/** By manifest: the fields at which its controller has been seen to apply another value. */
export type KnownMismatches = WeakMap<JsonObject, readonly Change[]>;

export class Inspector {
  private readonly catalog: Catalog;
  private readonly changeTimes = new Map<string, Promise<number | undefined>>();

  constructor(
    readonly desired: DesiredState,
    private readonly knownMismatches: KnownMismatches = new WeakMap(),
    private readonly doubts?: Doubts,
  ) {
    this.catalog = desired.catalog;
  }

  /** With `seeksExtra`, a GitOps marker on an object that has no manifest and no owner makes it a finding. */
  async present(key: ObjectKey, object: JsonObject, lists: ListCache, seeksExtra: boolean): Promise<Inspection> {
    const { baseline, apps } = this.desired;
    const { app, declared } = rightfulClaimOn(this.desired, key, object);
    if (declared) {
      if (isUnmanaged(this.desired, declared)) return this.unmanaged(declared, object);
      return this.compare(
        { key, declared, object, app: apps.named(declared.source.name), basis: basisOf(declared), changes: [] },
        lists,
      );
    }
    if (!baseline.find(key) && !this.isOwned(key, object)) return this.unowned(key, object, seeksExtra);
    if (this.isFromCrdsFolder(key)) return { key, object, changes: [] };

    const added = addedByOverride(key, object, app);
    if (added) return { key, object, app, finding: added, violations: this.violationsIn(key, object), changes: [] };

    const unchecked = { key, object, app, basis: 'none', changes: [] } as const;
    if (app && !app.isLoaded) return { ...unchecked, skipped: 'loading' };
    const isOmitted = app?.basis === 'rendered' && app.sync === 'applied' && apps.listing(key).includes(app);
    const warnings = isOmitted ? [mismatchWarning(key, `${app.id} manages it, but our rendering lacks it`)] : [];
    const found = await fallbackFor(key, object, app, this.catalog, lists);
    if (!found) return { ...unchecked, warnings, skipped: 'no-basis', violations: this.violationsIn(key, object) };
    return this.compare({ ...unchecked, ...found, warnings, basis: basisOf(found.declared) }, lists);
  }

  /** `lastSyncAt` is the time of the latest sync of any other object, or 0 if that is not known. */
  async absent(key: ObjectKey, lastSyncAt: number): Promise<Inspection> {
    const { baseline, apps } = this.desired;
    const inBaseline = baseline.find(key);
    const app = inBaseline ? apps.named(inBaseline.source.name) : apps.listing(key)[0];
    // If the source has dropped the object, its controller has pruned it, and has yet to update the inventory.
    const declared =
      inBaseline ?? (app && (!app.basis || app.sync === 'applied') ? unknownManifest(key, app) : undefined);
    if (!declared || this.isFromCrdsFolder(key)) return { key, changes: [] };

    const inspection = { key, declared, app, basis: inBaseline ? basisOf(inBaseline) : 'none', changes: [] } as const;
    if (!inBaseline && !app?.isLoaded) return { ...inspection, skipped: 'loading' };
    if (exemptionsOf(inBaseline ?? { key }, app, this.catalog).mayBeMissing)
      return { ...inspection, skipped: 'exempt' };
    const tolerate = (reason: 'finished' | 'conditional'): Inspection => ({
      ...inspection,
      skipped: reason,
      tolerated: [{ resource: resourceOf(key), path: '', reason }],
    });
    if (inBaseline && mayBeAbsent(inBaseline, app, apps.listing(key).length > 0)) return tolerate('conditional');
    if (isUnmanaged(this.desired, declared)) return this.unmanaged(declared);
    // If any object was synced after the commit, that sync should have created this object too.
    const isPending = app
      ? mayAwaitSync(inspection)
      : lastSyncAt > 0 && isLater(await this.changedAt(declared), lastSyncAt);
    const finding = missingFinding(inspection, isPending);
    const hasNeverRun = finding.override || (isPending && app?.inventory && !apps.listing(key).includes(app));
    if (hasNeverRun || !isDeletedWhenFinished(key, declared.manifest)) return { ...inspection, finding };
    return tolerate('finished');
  }

  /** Returns true if discovery covers an object that is not in the baseline. */
  isOwned(key: ObjectKey, object: JsonObject): boolean {
    const { apps, policies } = this.desired;
    if (!apps.isDiscovering) return false;
    const policy = policyFor(policies, key);
    if (apps.listing(key).length === 0 && (!policy || isCopyOrHook(key, object))) return false;
    if (isLeftBehind(this.desired, key, object)) return false;
    return ownersOfObject(this.desired, key, object, policyOrDefault(policies, key)).length > 0;
  }

  /** A HelmRelease's inventory lists its chart's crds/, but like hooks they are no part of the release. */
  private isFromCrdsFolder(key: ObjectKey): boolean {
    const { baseline, apps } = this.desired;
    if (!isCrd(key) || baseline.find(key)) return false;
    const listing = apps.listing(key);
    return listing.length > 0 && listing.every((app) => app.key.kind === 'HelmRelease' && app.basis);
  }

  /** Compares an object with the manifest that is given. */
  async compare(
    subject: Inspection & { declared: Declared; object: JsonObject },
    lists: ListCache,
  ): Promise<Inspection> {
    const { key, declared, object, app } = subject;
    const mismatches = this.mismatchesOf(declared, object);
    const isFallback = !this.desired.baseline.findAll(key).includes(declared);
    const evidence = new Evidence(mismatches?.corrected ?? declared, object, this.catalog, { app, isFallback });
    const violations = this.violationsIn(key, object, evidence);
    const exemptions = exemptionsOf(declared, app, this.catalog, object);
    if (exemptions.isExempt) return { ...subject, violations, skipped: 'exempt' };

    const policy = policyOrDefault(this.desired.policies, key);
    const enforced = (form: Fields): Fields => withoutExempt(prune(form, policy.ignore), exemptions);
    const found = await withoutConditional(classify(evidence, policy, enforced), evidence, () =>
      this.changedAt(declared),
    );
    const replicas = found.drift.find(({ path }) => isReplicas(path, key, this.catalog));
    const autoscaling = replicas && (await autoscalingOf(evidence, this.desired.baseline, policy, lists));
    if (replicas && autoscaling === 'legitimate') {
      found.drift = found.drift.filter((change) => change !== replicas);
      found.tolerated.push({ change: replicas, reason: 'autoscaled' });
    }
    const classified = (await this.doubts?.settle(found, evidence)) ?? found;
    const changes = classified.drift;
    const warnings = [...(subject.warnings ?? []), ...mismatchWarnings(declared, evidence, enforced)];
    const inspection = {
      ...subject,
      evidence,
      changes,
      violations,
      warnings,
      tolerated: toleratedIn(evidence, classified),
    };
    const unlisted = unlistedDrift(evidence, changes);
    if (changes.length === 0 && !unlisted) return inspection;

    const mayBePending = mayAwaitSync(inspection);
    // An artifact has no commit times, but an app that is behind has changed since its last sync.
    const changedAt = mayBePending ? (await this.changedAt(declared)) || (app ? Date.now() : 0) : 0;
    const finding = driftedFinding(inspection, policy, unlisted, (change) => {
      const attribution = attribute(change, changes, evidence, changedAt);
      const isByAutoscaler = change === replicas && attribution.manager === 'kube-controller-manager';
      if (isByAutoscaler && typeof autoscaling === 'object') return autoscaling;
      return attribution.cause === 'pending-sync' && !mayBePending ? { ...attribution, cause: 'unknown' } : attribution;
    });
    for (const change of finding.changes) {
      const shared = sharingOf(declared, change.file, this.desired.baseline, app?.id);
      if (shared) change.shared = shared;
    }
    const doubtful = treeOf(mismatches?.doubtful ?? []);
    // A stored release is replaced only after an upgrade has written its objects.
    const mayBeUpgrade = (change: Change): boolean =>
      app?.basis === 'stored' &&
      !isFallback &&
      evidence.ownerOf(change)?.manager.startsWith('helm') === true &&
      !evidence.recordOf(change.path) &&
      !evidence.isSealBrokenAt(change.path);
    const isOverridden = ({ path }: Change): boolean => evidence.effectAt(path)?.manifests !== undefined;
    const unsure = changes.filter(
      (change) => touches(doubtful, change.path) || mayBeUpgrade(change) || isOverridden(change),
    );
    return { ...inspection, finding, unsure };
  }

  /** Returns our manifest with the controller's values, and the fields at which those are not known. */
  private mismatchesOf(
    declared: Declared,
    object: JsonObject,
  ): { corrected: Declared; doubtful: Change[] } | undefined {
    const { certain = [], doubtful = [], applied = object } = mismatchesOf(this.desired, declared, object) ?? {};
    // A person's write takes the field from the controller, and with it the evidence of the mismatch.
    const current = treeOf(certain);
    const earlier = (this.knownMismatches.get(declared.manifest) ?? []).filter(({ path }) => !touches(current, path));
    if (certain.length + doubtful.length + earlier.length === 0) return undefined;
    this.knownMismatches.set(declared.manifest, [...certain, ...earlier]);
    const { catalog } = asStored(this.catalog, declared.manifest, object);
    const manifest = graft(declared.manifest, { object: applied }, certain, catalog);
    return {
      corrected: manifest ? { ...declared, manifest } : declared,
      doubtful: [...doubtful, ...earlier, ...(manifest ? [] : certain)],
    };
  }

  private unmanaged(declared: Declared, object?: JsonObject): Inspection {
    const { key, source } = declared;
    const warnings = [mismatchWarning(key, `our rendering has it, but ${source.name} does not manage it`)];
    const app = this.desired.apps.named(source.name);
    const violations = object && this.violationsIn(key, object);
    return { key, declared, object, app, warnings, violations, skipped: 'unmanaged', changes: [] };
  }

  private unowned(key: ObjectKey, object: JsonObject, seeksExtra: boolean): Inspection {
    const markings = seeksExtra ? markingsOf(object, key, policyOrDefault(this.desired.policies, key).managedBy) : [];
    // As at admission, a controller's objects are checked through their parent, and kube-system is exempt.
    const violations = hasController(object) || key.namespace === 'kube-system' ? [] : this.violationsIn(key, object);
    const [marking] = inheritsMarkers(object, markings) ? [] : markings;
    const finding = marking && !isCopyOrHook(key, object) ? extraFinding(key, object, marking.owner) : undefined;
    return { key, object, finding, violations, changes: [] };
  }

  private violationsIn(key: ObjectKey, object: JsonObject, evidence?: Evidence): FoundViolation[] {
    const matching = guardrailsFor(this.desired.guardrails, key, object);
    if (matching.length === 0) return [];
    const violations = violationsIn(key, evidence?.live ?? this.catalog.formOf(object), matching, this.catalog);
    return withResource(
      key,
      violations.map((each) => reported(each, evidence && placeOfField(evidence.declared, evidence.git, each.path))),
    );
  }

  /** Resolves to the time at which the object's files last changed, or 0 if that is not known. */
  private async changedAt(declared: Declared): Promise<number> {
    if (!isInFile(declared)) return 0;
    const { file, rendering } = declared.origin;
    const id = `${declared.source.name} ${rendering?.entry ?? file}`;
    const time =
      this.changeTimes.get(id) ??
      this.desired.baseline.snapshotNamed(declared.source.name)?.changedAt(rendering?.inputs ?? [file]);
    if (time) this.changeTimes.set(id, time);
    return (await time) ?? 0;
  }
}

/** Endpoints copy their Service's labels, and have no ownerReference. */
function isCopyOrHook(key: ObjectKey, object: JsonObject): boolean {
  return kindId(key) === 'Endpoints' || isHook(object);
}
