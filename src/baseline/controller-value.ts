// Checks our rendering against what the GitOps controller applied. If both had the same inputs and still differ, the
// error is ours, and the controller's value stands. Admission and scans share this rule.

import { isDeepStrictEqual } from 'node:util';
import { withoutAllocated } from '../compare/allocated.js';
import { type Change, diff, touches, treeOf } from '../compare/diff.js';
import { type Fields, formAt, isBranch, isUnknown } from '../compare/form.js';
import { graft } from '../compare/graft.js';
import { writtenPath } from '../compare/locate.js';
import { overlaps } from '../compare/pattern.js';
import { isReplicas, sealStateOf } from '../compare/seal.js';
import { LAST_APPLIED_ANNOTATION, lastAppliedOf } from '../kube/annotations.js';
import { isBookkeeping, latestOf, rolesOf, timeOf } from '../kube/field-managers.js';
import { includesKey, MARKER_KEYS } from '../kube/gitops-markers.js';
import { isHook } from '../kube/hooks.js';
import { type FieldManager, managersOf, ownersOf } from '../kube/managed-fields.js';
import { metadataKeyAt } from '../policy/automation-metadata.js';
import { driftRecordOf, patternsOf } from '../policy/drift-record.js';
import { recordedManifest } from '../policy/earlier-values.js';
import { type JsonObject, objectAt, valueAlong } from '../util/json.js';
import type { AppState } from './apps.js';
import { type Declared, isInFile } from './declared.js';
import type { DesiredState } from './desired-state.js';
import { asStored } from './knative-history.js';
import { effectsOn, effectThatDrops } from './overrides.js';

/** The differences from our rendering to the controller's latest apply. */
export interface Mismatches {
  /** `applied` has the controller's value at each of these. */
  certain: Change[];
  /** The controller's value may differ from ours at each of these, but it is not known. */
  doubtful: Change[];
  applied: JsonObject;
}

type State = Pick<DesiredState, 'apps' | 'catalog'>;

/** Returns true if we render an object that the app's controller does not manage, although it had the same inputs. */
export function isUnmanaged({ apps }: Pick<State, 'apps'>, declared: Declared): boolean {
  const app = appOf({ apps }, declared);
  // No inventory lists hooks.
  if (effectThatDrops(app, declared.key) || isHook(declared.manifest)) return false;
  return app?.sync === 'applied' && app.inventory !== undefined && apps.listing(declared.key).length === 0;
}

/** Returns undefined if there are none, or if the controller is behind. If that is not known, none is certain. */
export function mismatchesOf(state: State, declared: Declared, object: JsonObject): Mismatches | undefined {
  const app = appOf(state, declared);
  // A hook may be from older inputs, even when its app is in sync.
  const controller = app && app.sync !== 'behind' && !isHook(declared.manifest) && latestApplyOf(object);
  if (!controller) return undefined;
  const { key, manifest } = declared;
  const { catalog } = asStored(state.catalog, manifest, object);
  const annotated = controllerManifestOf(object);
  const stored = annotated?.apiVersion === manifest.apiVersion ? annotated : undefined;
  // This is the usual case, and it needs no normalising.
  if (stored && isOnlyMarked(stored, manifest)) return undefined;
  const ours = catalog.formOf(manifest, key);
  const formOf = (each: JsonObject): Fields => withoutAllocated(catalog.formOf(each, key), ours, catalog.kind(key));
  const live = formOf(object);
  const effectAt = effectsOn(declared, app, catalog);
  // The annotation is from older inputs then, and the controller has accepted the live values.
  const unconfirmed = stored && app.isSyncedWithoutApply ? treeOf(diff(ours, live)) : undefined;
  const changes = diff(ours, stored ? formOf(stored) : live)
    .filter(({ path }) => !isUnknown(formAt(ours, path)) && !includesKey(MARKER_KEYS, metadataKeyAt(path)))
    .filter(({ path }) => !effectAt(path) && (!unconfirmed || touches(unconfirmed, path)));
  if (changes.length === 0) return undefined;

  const seal = sealStateOf(object, key, catalog);
  // The gate records the value that a manual change replaced, which is most likely the controller's.
  const replaced = (): Change[] => {
    const earlier = recordedManifest(object);
    const form = earlier && formOf(earlier);
    return form ? diff(ours, form).filter(({ path }) => !isUnknown(formAt(form, path))) : [];
  };
  const judge = stored ? () => 'certain' : byOwnership(object, live, controller, seal === 'intact', replaced());
  let [certain = [], doubtful = []] = ['certain', 'doubtful'].map((level) =>
    changes.filter((change) => judge(change) === level),
  );
  if (seal === 'broken') {
    // An edit in etcd keeps the controller as the field's manager, and may rewrite its annotation too.
    const suspect = certain.filter(({ path }) => !isReplicas(path, key, catalog));
    const undone = graft(object, { object: manifest }, suspect, catalog);
    if (sealStateOf(undone, key, catalog) !== 'intact') doubtful = [...doubtful, ...suspect];
    certain = certain.filter((change) => !suspect.includes(change));
  }
  if (app.sync !== 'applied') [certain, doubtful] = [[], [...doubtful, ...certain]];
  return certain.length + doubtful.length > 0 ? { certain, doubtful, applied: stored ?? object } : undefined;
}

/** Returns true if the controller applied our manifest as it is written, apart from its markers. */
function isOnlyMarked(stored: JsonObject, manifest: JsonObject): boolean {
  const [theirs, ours] = [stored, manifest].map((each) => {
    const [labels, annotations] = (['labels', 'annotations'] as const).map((map) =>
      Object.entries(objectAt(each, 'metadata', map) ?? {}).filter(
        ([key]) => !includesKey(MARKER_KEYS, { in: map, key }),
      ),
    );
    return { ...each, metadata: { ...objectAt(each, 'metadata'), labels, annotations } };
  });
  return isDeepStrictEqual(theirs, ours);
}

/** Returns the last-applied annotation's manifest, unless it is outdated or someone else may have written it. */
export function controllerManifestOf(object: JsonObject): JsonObject | undefined {
  const controller = latestApplyOf(object);
  if (!controller || controller.isApply) return undefined;
  const writers = managersOf(object);
  const owners = ownersOf(writers, object, ['metadata', 'annotations', LAST_APPLIED_ANNOTATION]);
  // For `kubectl apply --server-side`, the API server rewrites the annotation and leaves its manager as it was.
  const isRewritten = writers.some(
    (each) => each.manager === 'kubectl' && each.isApply && timeOf(each) >= timeOf(controller),
  );
  return owners.some((each) => isSameManager(each, controller)) && !isRewritten ? lastAppliedOf(object) : undefined;
}

/** Returns the managedFields entry of the GitOps controller's latest write. A server-side apply wins a tie. */
function latestApplyOf(object: JsonObject): FieldManager | undefined {
  const writers = managersOf(object).filter(({ subresource }) => !subresource);
  const roleOf = rolesOf(writers, false);
  const own = writers.filter((writer) => roleOf(writer) === 'gitops' && !isBookkeeping(writer));
  return latestOf(own.sort((a, b) => Number(b.isApply) - Number(a.isApply)));
}

function appOf({ apps }: Pick<State, 'apps'>, declared: Declared): AppState | undefined {
  return isInFile(declared) ? apps.named(declared.source.name) : undefined;
}

function isSameManager(a: FieldManager, b: FieldManager): boolean {
  return a.manager === b.manager && a.isApply === b.isApply && a.subresource === b.subresource;
}

/** With no stored manifest, a live value is the controller's if its latest write owns the field. */
function byOwnership(
  object: JsonObject,
  live: Fields,
  controller: FieldManager,
  isSealed: boolean,
  replaced: readonly Change[],
): (change: Change) => 'certain' | 'doubtful' | undefined {
  const writers = managersOf(object).filter(({ subresource }) => subresource !== 'status');
  const roleOf = rolesOf(writers, false);
  const record = driftRecordOf(object);
  const recorded = (record && patternsOf(record)) ?? [];
  const wasNotOurs = treeOf(replaced);
  // Nobody owns a field that is not there. It was never applied if the gate saw every write, and recorded none.
  const isUntouched = isSealed && !record && writers.every((each) => timeOf(each) <= timeOf(controller));

  return ({ path, type }) => {
    if (controller.apiVersion !== object.apiVersion) return undefined;
    const written = writtenPath(live, path);
    const isSet = type !== 'removed' && type !== 'reordered' && valueAlong(object, written) !== undefined;
    const owners = isSet ? ownersOf(writers, object, written) : [];
    const isRecorded = recorded.some((pattern) => overlaps(pattern, path));
    if (owners.length === 0 && isUntouched) return type === 'added' ? undefined : 'certain';
    if (!owners.some((each) => isSameManager(each, controller))) {
      return isRecorded && touches(wasNotOurs, path) ? 'doubtful' : undefined;
    }
    // A held sync makes the controller the manager of a value that a person set.
    if (!isBranch(formAt(live, path))) return isRecorded ? undefined : 'certain';
    return isRecorded || owners.some((each) => roleOf(each) === 'person') ? 'doubtful' : 'certain';
  };
}
