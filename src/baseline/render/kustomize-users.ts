// Finds the overlays that use a file, among all the kustomizations of a repository. Most are deployed to other clusters.

import { DisplayableError } from '../../util/errors.js';
import type { SharedFile } from '../declared.js';
import { isUnder, parentOf, resolveInside, type SourceFiles, type Tree, type TreeFile } from '../fetch/tree.js';
import { MAX_SHARERS } from '../sharing.js';
import { isKustomization, referencesIn } from './kustomize-inputs.js';

const MAX_REMEMBERED = 20_000;
const MAX_BYTES = 1024 * 1024;

/** By a kustomization's id and path: the paths that it names. A commit changes few of them. */
const remembered = new Map<string, readonly string[]>();
const indexes = new WeakMap<Tree, Promise<OverlayIndex>>();

/** Returns those of an overlay's `inputs` that lie outside its `directory`, or that another overlay uses. */
export async function sharedFiles(
  directory: string,
  inputs: readonly string[],
  files: SourceFiles,
  shown: (path: string) => string,
): Promise<SharedFile[]> {
  const index = await OverlayIndex.of(files);
  return inputs.flatMap((path) => {
    const isOutside = !isUnder(path, directory);
    // One more than is shown says that there are others. A full list would change with every new overlay.
    const users = index.overlaysUsing(path).slice(0, MAX_SHARERS + 2);
    const overlays = users.flatMap((each) => (each === directory ? [] : shown(each) || '.')).slice(0, MAX_SHARERS + 1);
    return isOutside || overlays.length > 0 ? { file: shown(path), isOutside, overlays } : [];
  });
}

class OverlayIndex {
  private readonly found = new Map<string, string[]>();

  /** `referrers` has, for a file or a directory, the directories whose kustomizations name it. */
  private constructor(private readonly referrers: ReadonlyMap<string, readonly string[]>) {}

  static of(files: SourceFiles): Promise<OverlayIndex> {
    const index = indexes.get(files.tree) ?? referrersIn(files).then((referrers) => new OverlayIndex(referrers));
    indexes.set(files.tree, index);
    return index;
  }

  /** Returns the directories of the kustomizations that lead to `file`, and that no other one includes. */
  overlaysUsing(file: string): readonly string[] {
    const known = this.found.get(file);
    if (known) return known;
    const reached = new Set(isKustomization(file) ? [parentOf(file)] : this.referrers.get(file));
    for (const directory of reached) for (const each of this.referrers.get(directory) ?? []) reached.add(each);
    const overlays = [...reached].filter((directory) => !this.referrers.has(directory)).sort();
    this.found.set(file, overlays);
    return overlays;
  }
}

async function referrersIn(files: SourceFiles): Promise<Map<string, string[]>> {
  const all = files.tree.files.filter(({ path, size }) => isKustomization(path) && size <= MAX_BYTES);
  const idOf = ({ id, path }: TreeFile): string => `${id} ${path}`;
  if (remembered.size > MAX_REMEMBERED) remembered.clear();
  const referrers = new Map<string, string[]>();
  // A partial clone may lack the files of an earlier commit, and the overlay can be rendered without them.
  const unread = all.filter((file) => !remembered.has(idOf(file)));
  if (!(await files.preload(unread).then(() => true, unlessBadFile))) return referrers;
  for (const file of all) {
    const paths = remembered.get(idOf(file)) ?? (await pathsNamedBy(file, files).catch(unlessBadFile));
    if (paths) remembered.set(idOf(file), paths);
    for (const path of paths ?? []) {
      const directories = referrers.get(path) ?? [];
      referrers.set(path, directories);
      directories.push(parentOf(file.path));
    }
  }
  return referrers;
}

async function pathsNamedBy(file: TreeFile, files: SourceFiles): Promise<string[]> {
  const references = (await files.documents(file)).flatMap((document) => referencesIn(document, 'kustomization'));
  return references.flatMap(({ text }) => resolveInside(parentOf(file.path), text) ?? []);
}

/** Another overlay that is broken must not fail this one. */
function unlessBadFile(error: unknown): undefined {
  if (!(error instanceof DisplayableError)) throw error;
  return undefined;
}
