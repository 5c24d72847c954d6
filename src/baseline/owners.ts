// Who owns an object, by its markers and by the apps' inventories. Admission and scans both ask here.

import { SEAL_ANNOTATION } from '../kube/annotations.js';
import { isGitOpsManager } from '../kube/field-managers.js';
import {
  appKindsOn,
  fluxLabelsOf,
  HELM_RELEASE_NAME,
  HELM_RELEASE_NAMESPACE,
  INSTALLATION_ID,
  INSTANCE_LABEL,
  includesKey,
  MANAGED_BY_LABEL,
  type Marking,
  type MetadataKey,
  markingsOf,
  metadataValue,
  TRACKING_ID,
} from '../kube/gitops-markers.js';
import { isHook } from '../kube/hooks.js';
import { inheritsMarkers } from '../kube/inherited-markers.js';
import { kindId, type ObjectKey } from '../kube/key.js';
import { managersOf } from '../kube/managed-fields.js';
import type { Policy } from '../policy/drift-policy.js';
import { annotationOf } from '../policy/drift-record.js';
import type { JsonObject } from '../util/json.js';
import type { AppState } from './apps.js';
import type { Baseline } from './baseline.js';
import type { Declared, DeclaredRef } from './declared.js';
import type { DesiredState } from './desired-state.js';

type Known = Pick<DesiredState, 'baseline' | 'apps'>;

/**
 * Returns the app that an object belongs to, and the manifest that counts for it. Whoever may create an app can make it
 * declare or list any object, so the object's own markers decide between apps. If they do not, no app counts.
 */
export function rightfulClaimOn(
  { baseline, apps }: Known,
  key: ObjectKey,
  object: JsonObject | undefined,
): { app: AppState | undefined; declared: Declared | undefined } {
  if (apps.all.length === 0) return { app: undefined, declared: baseline.find(key) };
  const manifests = baseline.findAll(key);
  const declaring = manifests.flatMap(({ source }) => apps.named(source.name) ?? []);
  const claimants = [...new Set([...declaring, ...apps.listing(key)])];
  const marked = apps.allMarkedOn(object);
  const confirmed = claimants.filter((each) => marked.includes(each));
  // A marker may name an app that is not known here, such as one in another cluster. The object is then that app's.
  const unopposed = appKindsOn(object, key).length > 0 ? [] : claimants;
  const candidates = [confirmed, marked.slice(0, 1), unopposed].find(({ length }) => length > 0) ?? [];
  const app = candidates.length === 1 ? candidates[0] : undefined;
  // A hand-written source comes before every app.
  return { app, declared: manifests.find(({ source }) => source.name === app?.id || !apps.named(source.name)) };
}

/** Returns the source that declares the object, or else the app that should. Undefined if it could be in any. */
export function sourceRefOf(desired: Known, key: ObjectKey, object?: JsonObject): DeclaredRef | undefined {
  const { app, declared } = rightfulClaimOn(desired, key, object);
  const name = declared?.source.name ?? app?.id;
  return name === undefined ? undefined : { key, source: { name } };
}

/** Returns the tools that own a live object. A copy has none. An object that only a source declares has none either. */
export function ownersOfObject(
  desired: Known,
  key: ObjectKey,
  object: JsonObject | undefined,
  policy: Policy,
): Marking[] {
  const claims = claimsOn(desired, key, object, policy);
  return object && isCopy(desired, key, object, claims) ? [] : claims;
}

/** Returns the owners that the object's markers name, or else the apps whose inventory lists it. */
export function claimsOn({ apps }: Known, key: ObjectKey, object: JsonObject | undefined, policy: Policy): Marking[] {
  const markings = markingsOf(object, key, policy.managedBy);
  // A managed-by label names no app, and a chart may set it whichever tool deploys the chart.
  if (apps.all.length === 0 || markings[0]?.owner.name !== undefined) return markings;
  const listed = apps
    .listing(key)
    .flatMap(({ tool, key: { name } }): Marking[] =>
      tool === 'helm' ? [] : [{ owner: { tool, name }, keys: tool === 'argocd' ? [INSTANCE_LABEL] : [] }],
    );
  return [...listed, ...markings];
}

/**
 * Returns true if the object merely inherited its markers, as a replicator's copy does. An inventory lags behind a
 * sync, so it is not enough to be missing there: the object must show no trace of a controller's write either.
 */
export function isCopy(
  { baseline, apps }: Known,
  key: ObjectKey,
  object: JsonObject,
  claims: readonly Marking[],
  isNew = false,
): boolean {
  if (claims.length === 0 || baseline.isInGit(key) || apps.listing(key).length > 0) return false;
  // A marker that names the very object that carries it was not inherited.
  if (claims.some(({ keys }) => keys.some((each) => 'identifies' in each))) return false;
  if (inheritsMarkers(object, claims, isNew)) return true;
  if (baseline.isPartial) return false;
  // The gate seals whatever a controller writes. A new copy only has its original's seal, which mutation removes.
  if (!isNew && annotationOf(object, SEAL_ANNOTATION) !== undefined) return false;
  if (!apps.markedOn(object)?.inventory && !hasNamesake(baseline, key)) return false;
  const writers = managersOf(object);
  return (isNew || writers.length > 0) && !writers.some(({ manager }) => isGitOpsManager(manager));
}

/** Returns true if the app's tool gives the object this label or annotation, with the value that it has. */
export function isMarkerOf(app: AppState, key: ObjectKey, object: JsonObject | undefined, entry: MetadataKey): boolean {
  const value = metadataValue(object, entry);
  if (app.tool === 'argocd') {
    const isTracked = markingsOf(object, key, []).some(
      ({ owner }) => owner.tool === 'argocd' && app.markers.includes(`argocd:${owner.name}`),
    );
    if (entry.in === 'annotations') return isTracked && includesKey([TRACKING_ID, INSTALLATION_ID], entry);
    return entry.key.endsWith('/instance') && (value === app.key.name || app.markers.includes(`argocd:${value}`));
  }
  return value !== undefined && fluxAndHelmMarkers(app)?.[entry.in][entry.key] === value;
}

/** Returns what Flux and Helm add to an app's objects, or undefined if its Helm release is not known yet. */
export function fluxAndHelmMarkers({
  tool,
  key,
  release,
}: AppState): Record<MetadataKey['in'], JsonObject> | undefined {
  const own = fluxLabelsOf(key.group);
  const labels = tool === 'flux' ? { [own.name.key]: key.name, [own.namespace.key]: key.namespace } : {};
  if (key.kind === 'Kustomization') return { labels, annotations: {} };
  const { name, namespace } = (tool === 'helm' ? key : release) ?? {};
  if (!name || !namespace) return undefined;
  return {
    labels: { ...labels, [MANAGED_BY_LABEL.key]: 'Helm' },
    annotations: { [HELM_RELEASE_NAME.key]: name, [HELM_RELEASE_NAMESPACE.key]: namespace },
  };
}

const namesakes = new WeakMap<Baseline, Set<string>>();

/** Returns true if Git has an object of this kind and name in any namespace. */
function hasNamesake(baseline: Baseline, key: ObjectKey): boolean {
  const nameOf = (each: ObjectKey): string => `${kindId(each)}/${each.name}`;
  const names = namesakes.get(baseline) ?? new Set(baseline.all().map((each) => nameOf(each.key)));
  namesakes.set(baseline, names);
  return names.has(nameOf(key));
}

/**
 * Returns true if the app that the object's marker names certainly does not want it. An unknown app proves nothing:
 * it may have been deleted, but it may as well live in another cluster and deploy to this one.
 */
export function isLeftBehind({ baseline, apps }: Known, key: ObjectKey, object: JsonObject | undefined): boolean {
  const app = apps.markedOn(object);
  if (!object || !app || !isSettled(app) || baseline.isPartial || isHook(object)) return false;
  const hasOtherOwner = appKindsOn(object, key).some((kind) => kind !== app.key.kind);
  return !hasOtherOwner && !baseline.isInGit(key) && apps.listing(key).length === 0;
}

/** Returns true if the app's manifests and inventory are both known, and no sync is about to change them. */
export function isSettled({ tool, isLoaded, basis, inventory, sync, revision, appliedRevision }: AppState): boolean {
  // Flux writes its inventory when a sync has ended. Argo CD writes it first.
  const isSyncing = tool === 'flux' && appliedRevision !== undefined && revision !== appliedRevision;
  return isLoaded && basis !== undefined && inventory !== undefined && sync !== 'behind' && !isSyncing;
}
