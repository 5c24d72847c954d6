// Tells which of an object's fields follow from an override of its app, and describes overrides.

import { diff, touches, treeOf } from '../compare/diff.js';
import type { Path } from '../compare/path.js';
import type { Catalog } from '../compare/schema/catalog.js';
import { type ObjectKey, objectId } from '../kube/key.js';
import { listFirst } from '../util/text.js';
import type { AppState, Override, OverrideEffect } from './apps.js';
import type { Declared } from './declared.js';

const SHOWN_PATHS = 3;

/** Returns a function that gives the override which may have set a field of this manifest. */
export function effectsOn(
  { key, manifest, source }: Declared,
  app: AppState | undefined,
  catalog: Catalog,
): (path: Path) => OverrideEffect | undefined {
  if (!app?.overrides || !app.basis || source.name !== app.id) return () => undefined;
  const candidates = app.overrides.flatMap((effect) => {
    const overridden = effect.manifests ? effect.manifests.get(objectId(key)) : null;
    if (overridden === undefined) return [];
    return {
      effect,
      fields: overridden && treeOf(diff(catalog.formOf(manifest, key), catalog.formOf(overridden, key))),
    };
  });
  return (path) => candidates.find(({ fields }) => !fields || touches(fields, path))?.effect;
}

/** Returns the override that may have removed an object which Git has. */
export function effectThatDrops(app: AppState | undefined, key: ObjectKey): OverrideEffect | undefined {
  return app?.overrides?.find(({ manifests }) => !manifests || manifests.get(objectId(key)) === null);
}

/** Returns the override that may have added an object which Git lacks. */
export function effectThatAdds(app: AppState | undefined, key: ObjectKey): OverrideEffect | undefined {
  return app?.basis && app.overrides?.find(({ manifests }) => !manifests || manifests.get(objectId(key)));
}

/** Returns text such as `Application argocd/shop was rolled back to 3f9c2ab`. */
export function describeOverride({ of, type, paths = [], revision = '' }: Override): string {
  const short = revision.replace(/([\da-f]{7})[\da-f]{33,}/g, '$1');
  const deeds: Record<Override['type'], string> = {
    edit: `was edited at ${listFirst(paths, SHOWN_PATHS)}`,
    suspension: 'was suspended',
    'local-sync': 'was synced from local files',
    revision: short
      ? `was synced to the revision ${short}, which is not its target`
      : 'was synced while its source differed from Git',
    rollback: `was rolled back to ${short}`,
    deletion: 'was deleted',
  };
  return `${of} ${deeds[type]}`;
}

/** Says how to end an override. A write to the app's objects would not: the controller still has other orders. */
export function remedyFor({ of, type }: Override): string {
  if (type === 'deletion') return `create ${of} again`;
  return type === 'edit' || type === 'suspension' ? `put ${of} back as Git has it` : `sync ${of}`;
}
