// Trees that are put together from other trees, or from text in memory.

import { createHash } from 'node:crypto';
import type { Revision } from '../declared.js';
import type { Tree, TreeFile } from './tree.js';

/** Where a file's content comes from. */
export type FileSource = { tree: Tree; file: TreeFile } | Buffer;

/** Returns the tree's files by their paths below `directory`. */
export function filesOf(tree: Tree, directory = ''): [path: string, source: { tree: Tree; file: TreeFile }][] {
  return tree.files.map((file) => [directory ? `${directory}/${file.path}` : file.path, { tree, file }]);
}

/** A later entry replaces an earlier one with the same path. A file that keeps its path keeps its identity. */
export function derivedTree(revision: Revision, entries: Iterable<readonly [path: string, source: FileSource]>): Tree {
  const sources = new Map(entries);
  const files = Array.from(sources, ([path, source]): TreeFile => {
    if (!Buffer.isBuffer(source)) return source.file.path === path ? source.file : { ...source.file, path };
    return { path, id: createHash('sha256').update(source).digest('hex'), size: source.length };
  });
  const byTree = (paths: readonly string[]): Map<Tree, TreeFile[]> => {
    const groups = new Map<Tree, TreeFile[]>();
    for (const source of paths.map((path) => sources.get(path))) {
      if (!source || Buffer.isBuffer(source)) continue;
      if (!groups.get(source.tree)?.push(source.file)) groups.set(source.tree, [source.file]);
    }
    return groups;
  };

  return {
    revision,
    files,
    badLinks: [],
    read: async (wanted) => {
      const paths = wanted.map(({ path }) => path);
      const contents = new Map<Tree, Buffer[]>();
      for (const [tree, list] of byTree(paths)) contents.set(tree, (await tree.read(list)).toReversed());
      return paths.map((path) => {
        const source = sources.get(path);
        return (Buffer.isBuffer(source) ? source : source && contents.get(source.tree)?.pop()) ?? Buffer.alloc(0);
      });
    },
    changedAt: async (paths) => {
      const times = await Promise.all(
        Array.from(byTree(paths), ([tree, list]) => tree.changedAt(list.map(({ path }) => path))),
      );
      const known = times.filter((time) => time !== undefined);
      return known.length > 0 ? Math.max(...known) : undefined;
    },
  };
}

const derived = new WeakMap<object, Map<string, Promise<unknown>>>();
/** A tree may outlive many versions of the settings that others are derived with. */
const MAX_DERIVED_PER_TREE = 100;

/** Resolves to the very same result for the same `base` and `settings`, so that nothing is built from it twice. */
export function deriveOnce<Result>(base: object, settings: unknown, derive: () => Promise<Result>): Promise<Result> {
  const known = derived.get(base) ?? new Map<string, Promise<unknown>>();
  const key = JSON.stringify(settings);
  const result = known.get(key) ?? derive();
  result.catch(() => known.delete(key));
  known.delete(key);
  derived.set(base, known.set(key, result));
  if (known.size > MAX_DERIVED_PER_TREE) known.delete(known.keys().next().value ?? '');
  return result as Promise<Result>;
}

const treeIds = new WeakMap<Tree, number>();
let lastTreeId = 0;

/** Returns a number that stands for this very tree in a cache key. */
export function idOfTree(tree: Tree): number {
  if (!treeIds.has(tree)) treeIds.set(tree, ++lastTreeId);
  return treeIds.get(tree) ?? 0;
}
