// What becomes of the objects in a hand-written source's broken files, while the rest of the source is in use.

import { isDeepStrictEqual } from 'node:util';
import { BUILT_IN } from '../compare/schema/catalog.js';
import { describeObject, keyOf, type ObjectKey, objectId } from '../kube/key.js';
import { groupBy } from '../util/collections.js';
import { formatPlace } from '../util/errors.js';
import type { JsonObject } from '../util/json.js';
import { keyInCluster } from './baseline.js';
import { definitionOf, type FileContents, type FileError, type Snapshot, type SourceManifest } from './declared.js';
import { withoutSharedHooks } from './parse/manifests.js';

function idIn(defaultNamespace: string | undefined, key: ObjectKey): string {
  return objectId(keyInCluster(key, defaultNamespace, BUILT_IN));
}

/** Equal copies of an object count once. If they differ, nothing says which one is applied, so none is used. */
export function withoutRepeats(
  all: FileContents,
  defaultNamespace: string | undefined,
  isPerFile = false,
): FileContents {
  const idOf = (manifest: JsonObject): string => idIn(defaultNamespace, keyOf(manifest));
  const contents = withoutSharedHooks(all, idOf);
  const copies = groupBy(
    contents.manifests,
    (each) => idOf(each.manifest) + (isPerFile ? definitionOf(each)?.file : ''),
  );
  if (copies.size === contents.manifests.length) return contents;
  const result = { ...contents, manifests: [] as FileContents['manifests'] };
  for (const [first, ...others] of copies.values()) {
    const key = keyInCluster(keyOf(first.manifest), defaultNamespace, BUILT_IN);
    const different = others.find(({ manifest }) => !isDeepStrictEqual(manifest, first.manifest));
    if (!different) result.manifests.push(first);
    const copy = different ?? others[0];
    if (!copy) continue;
    const place = { file: '', ...definitionOf(copy) };
    const repeated = `${describeObject(key)} is also defined at ${formatPlace(definitionOf(first))}`;
    const problem = `${repeated}; if these are alternatives, pick one with --path`;
    if (different) result.errors.push({ ...place, problem, objects: [key] });
    else result.warnings.push({ ...place, problem: `${repeated}, with the same content` });
  }
  return result;
}

/** Adds what the broken files declared when they could last be read, so that a bad commit takes nothing away. */
export function withLastKnown(snapshot: Snapshot, previous: Snapshot | undefined): Snapshot {
  const { errors = [], manifests, defaultNamespace } = snapshot;
  if (!previous || errors.length === 0) return snapshot;
  const idOf = ({ manifest }: SourceManifest): string => idIn(defaultNamespace, keyOf(manifest));
  const present = new Set(manifests.map(idOf));
  const lost = previous.manifests.filter((each) => !present.has(idOf(each)));
  const byFile = groupBy(lost, (each) => definitionOf(each)?.file ?? '');
  const completed = errors.map(
    (error): FileError => ({
      ...error,
      objects: error.objects ?? byFile.get(error.entry ?? error.file)?.map(({ manifest }) => keyOf(manifest)),
    }),
  );
  const wanted = new Set(completed.flatMap(({ objects = [] }) => objects.map((key) => idIn(defaultNamespace, key))));
  return {
    ...snapshot,
    errors: completed,
    manifests: [...manifests, ...lost.filter((each) => wanted.has(idOf(each)))],
  };
}
