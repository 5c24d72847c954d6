// A GitOps tool adds its markers after it has read Git, so applying Git's own file by hand would remove them, and take
// the object away from its tool. Mutation keeps them instead, and says so.

import { isMarkerOf } from '../baseline/owners.js';
import { LAST_APPLIED_ANNOTATION, SEAL_ANNOTATION } from '../kube/annotations.js';
import { isGitOpsManager } from '../kube/field-managers.js';
import {
  HELM_KEYS,
  HELM_RELEASE_NAME,
  includesKey,
  MARKER_KEYS,
  type MetadataKey,
  markingsOf,
  metadataValue,
  TRACKING_ID,
} from '../kube/gitops-markers.js';
import { managersOf, ownersOf } from '../kube/managed-fields.js';
import { annotationOf } from '../policy/drift-record.js';
import { type JsonObject, objectAt } from '../util/json.js';
import type { AdmissionRequest } from './review.js';
import type { Reason, Verdict } from './verdict.js';

/** Under the other reasons the writer is a controller, which decides about markers itself. */
const BY_HAND: readonly Reason[] = ['manual-change', 'matches-git', 'break-glass'];

/** Returns the object with the markers that its manifest lacks put back, or undefined if it is to stay as it is. */
export function withMarkersKept(
  request: AdmissionRequest,
  verdict: Verdict,
): { object: JsonObject; keys: MetadataKey[] } | undefined {
  const keys = verdict.policy?.mode === 'audit' ? [] : lostMarkers(request, verdict);
  if (keys.length === 0 || !appliesManifest(request)) return undefined;
  const metadata = { ...objectAt(request.object, 'metadata') };
  for (const key of keys) {
    metadata[key.in] = { ...objectAt(metadata, key.in), [key.key]: metadataValue(request.oldObject, key) };
  }
  return { object: { ...request.object, metadata }, keys };
}

/** Returns the markers that the write removes, or resets to what the manifest had before its tool overwrote it. */
export function lostMarkers(request: AdmissionRequest, verdict: Verdict): MetadataKey[] {
  const { key, object, oldObject: old, subresource } = request;
  const { reason, action, through, declared, policy, app } = verdict;
  if (!old || action !== 'update' || subresource || through || !BY_HAND.includes(reason)) return [];

  const reset = changedKeys(old, object).filter(
    (entry) => isMarkerKey(entry) && metadataValue(object, entry) === metadataValue(declared?.manifest, entry),
  );
  if (reset.length === 0) return [];

  const isTrackedByLabel = metadataValue(old, TRACKING_ID) === undefined;
  const marks = markingsOf(old, key, policy?.managedBy ?? []).flatMap(({ keys }) => keys);
  const known = metadataValue(old, HELM_RELEASE_NAME) === undefined ? marks : [...marks, ...HELM_KEYS];
  return reset.filter((entry) => {
    const isAppsOwn = app !== undefined && isMarkerOf(app, key, old, entry);
    if (metadataValue(object, entry) !== undefined) return isAppsOwn && isTrackedByLabel;
    return isAppsOwn || includesKey(known, entry) || isWrittenByTool(old, entry);
  });
}

/** Returns the labels and annotations of `old` that `object` lacks, or has with another value. */
function changedKeys(old: JsonObject, object: JsonObject | undefined): MetadataKey[] {
  const changedIn = (map: MetadataKey['in']): MetadataKey[] =>
    Object.keys(objectAt(old, 'metadata', map) ?? {})
      .map((key) => ({ in: map, key }))
      .filter((entry) => metadataValue(object, entry) !== metadataValue(old, entry));
  return [...changedIn('labels'), ...changedIn('annotations')];
}

/** Argo CD's tracking label can be given another prefix. */
function isMarkerKey(entry: MetadataKey): boolean {
  return includesKey(MARKER_KEYS, entry) || (entry.in === 'labels' && entry.key.endsWith('/instance'));
}

/** A marker that was kept before has no manager. */
function isWrittenByTool(object: JsonObject, entry: MetadataKey): boolean {
  const managers = managersOf(object);
  const owners = ownersOf(managers, object, ['metadata', entry.in, entry.key]);
  return managers.length > 0 && owners.every(({ manager }) => isGitOpsManager(manager));
}

/**
 * Tells a write of a whole manifest from an edit that is aimed at a marker, which is denied. The requester can fake
 * these signs, but gains nothing by it: the marker stays either way.
 */
function appliesManifest({ tool, object = {}, oldObject }: AdmissionRequest): boolean {
  // An edited copy of the live object still has the seal.
  if (tool === 'kubectl-replace') return annotationOf(object, SEAL_ANNOTATION) === undefined;
  const applied = annotationOf(object, LAST_APPLIED_ANNOTATION);
  if (applied !== undefined && applied !== annotationOf(oldObject, LAST_APPLIED_ANNOTATION)) return true;
  // This is the name of kubectl's server-side apply, which leaves no entry if the manifest has nothing but a name.
  return tool === 'kubectl' || managersOf(object).some(({ manager, isApply }) => isApply && manager === tool);
}
