// Judges a rendering of a chart: which of the wanted fields it has, and what else has changed in it.

import { keyInCluster } from '../../baseline/baseline.js';
import type { SourceManifest } from '../../baseline/declared.js';
import { type Change, knownDiff } from '../../compare/diff.js';
import { type Fields, formAt, isUnknown } from '../../compare/form.js';
import { formatPath } from '../../compare/path.js';
import type { Catalog } from '../../compare/schema/catalog.js';
import { describeObject, keyOf, type ObjectKey, objectId } from '../../kube/key.js';
import { groupBy } from '../../util/collections.js';
import type { JsonObject } from '../../util/json.js';
import type { Changes } from '../patch-job.js';

const MAX_NAMED = 3;

/** A change to one object. One with an empty path adds or removes the object. */
export interface Effect extends Change {
  key: ObjectKey;
}

/** One field that is to have another value. */
export interface Field extends Effect {
  declared: JsonObject;
  wanted: JsonObject;
}

export interface Verdict {
  unmet: Field[];
  /** Checksums and version labels, which a chart works out from its other values. */
  following: Effect[];
  unwanted: Effect[];
}

export class Goal {
  readonly fields: Field[];
  private readonly forms = new WeakMap<JsonObject, Fields>();

  constructor(
    private readonly changes: Changes,
    private readonly catalog: Catalog,
    private readonly defaultNamespace: string | undefined,
  ) {
    this.fields = changes.flatMap(({ declared: { key, manifest }, manifest: wanted }) =>
      knownDiff(this.formOf(manifest), this.formOf(wanted)).map((change) => ({
        ...change,
        key,
        declared: manifest,
        wanted,
      })),
    );
  }

  formOf(manifest: JsonObject): Fields {
    const form = this.forms.get(manifest) ?? this.catalog.formOf(manifest);
    this.forms.set(manifest, form);
    return form;
  }

  find(rendered: readonly SourceManifest[], key: ObjectKey): SourceManifest | undefined {
    return rendered.findLast(({ manifest }) => objectId(this.keyOf(manifest)) === objectId(key));
  }

  /** Returns the fields that this rendering has otherwise than the baseline does. */
  movedIn(rendered: readonly SourceManifest[]): Field[] {
    return this.fields.filter(({ key, path, declared }) => {
      const [before, now] = [declared, this.find(rendered, key)?.manifest ?? declared].map((each) =>
        formAt(this.formOf(each), path),
      );
      return !isUnknown(before) && !isUnknown(now) && knownDiff(before, now).length > 0;
    });
  }

  judge(before: readonly SourceManifest[], after: readonly SourceManifest[]): Verdict {
    const [was, is] = [this.byId(before), this.byId(after)];
    const wanted = new Map(this.changes.map(({ declared, manifest }) => [objectId(declared.key), manifest]));
    const isAsWanted = ({ key, path, type }: Effect): boolean => {
      const [found, goal] = [is, wanted].map((each) => each.get(objectId(key)));
      if (!found || !goal) return false;
      const differences = knownDiff(formAt(this.formOf(found), path), formAt(this.formOf(goal), path));
      return differences.every((each) => type === 'reordered' && each.path.length > 0);
    };

    const effects = Array.from(new Map([...was, ...is]), ([id, manifest]): Effect[] => {
      const [key, from, to] = [this.keyOf(manifest), was.get(id), is.get(id)];
      if (!from || !to) return [{ key, path: [], type: to ? 'added' : 'removed' }];
      return from === to ? [] : knownDiff(this.formOf(from), this.formOf(to)).map((change) => ({ ...change, key }));
    });
    const others = effects.flat().filter((each) => !isAsWanted(each));
    return {
      unmet: this.fields.filter((field) => !isAsWanted(field)),
      following: others.filter(follows),
      unwanted: others.filter((each) => !follows(each)),
    };
  }

  private keyOf(manifest: JsonObject): ObjectKey {
    return keyInCluster(keyOf(manifest), this.defaultNamespace, this.catalog);
  }

  private byId(rendered: readonly SourceManifest[]): Map<string, JsonObject> {
    return new Map(rendered.map(({ manifest }) => [objectId(this.keyOf(manifest)), manifest]));
  }
}

function follows({ path, type }: Effect): boolean {
  const [parent, map, name] = path.slice(-3);
  if (type !== 'altered' || parent !== 'metadata' || typeof name !== 'string') return false;
  // The claims of a StatefulSet cannot change, so their labels are no harmless matter.
  if (path.includes('volumeClaimTemplates')) return false;
  return /checksum|hash$|sha\d*(?:sum)?$/i.test(name) || (map === 'labels' && /(?:^|[/.-])version$/.test(name));
}

/** It names fields and objects, and no value, since that may be a Secret's. */
export function describeEffects(effects: readonly Effect[]): string {
  const some = (names: string[], noun: string): string =>
    names.length > MAX_NAMED + 1
      ? `${names.slice(0, MAX_NAMED).join(', ')} and ${names.length - MAX_NAMED} more ${noun}`
      : names.join(', ');
  const groups = groupBy(effects, ({ path }) => (path.length > 0 ? `${formatPath(path)} of` : `whether there is`));
  const parts = Array.from(
    groups,
    ([what, same]) =>
      `${what} ${some(
        same.map(({ key }) => describeObject(key)),
        'objects',
      )}`,
  );
  return some(parts, 'fields');
}
