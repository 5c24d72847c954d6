// What apps of apps say about their children.

import { appKindOf } from '../../kube/app-kinds.js';
import { optOutsIn } from '../../kube/gitops-markers.js';
import { keyOf, type ObjectKey } from '../../kube/key.js';
import type { JsonObject } from '../../util/json.js';
import { asInCluster, type Declared, type Snapshot } from '../declared.js';
import type { DesiredState } from '../desired-state.js';
import { isSettled } from '../owners.js';

const bySnapshot = new WeakMap<Snapshot, JsonObject[]>();

/** Returns Git's version of each app and source that its parent has applied, and that should therefore exist. */
export function appliedApps({ apps, baseline }: DesiredState): JsonObject[] {
  return apps.all.flatMap((parent) => {
    const snapshot = baseline.snapshotNamed(parent.id);
    if (!snapshot || parent.sync !== 'applied' || !isSettled(parent)) return [];
    const resources = bySnapshot.get(snapshot) ?? baseline.objectsOf(parent.id).flatMap(asResource);
    bySnapshot.set(snapshot, resources);
    return resources.filter((each) => apps.listing(keyOf(each)).includes(parent));
  });
}

function asResource({ key, manifest }: Declared): JsonObject[] {
  if (!appKindOf(key) || optOutsIn(manifest).length > 0) return [];
  return [asInCluster({ key, manifest })];
}

/** Returns all that decides what Git's version of these objects is, to be compared with an earlier answer. */
export function declarationsOf(keys: readonly ObjectKey[], { apps, baseline, policies }: DesiredState): unknown[] {
  return keys.map((key) => {
    const declared = baseline.find(key);
    const parents = [apps.named(declared?.source.name) ?? [], apps.listing(key)].flat();
    const states = parents.map(({ isLoaded, basis, sync, overrides, ignore }) => [
      isLoaded,
      basis,
      sync,
      overrides,
      ignore,
    ]);
    return [declared?.manifest, states, policies, apps.isDiscovering];
  });
}
