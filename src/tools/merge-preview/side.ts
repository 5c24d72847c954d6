// What one cluster would get from the repository, before or after the merge.

import type { Declared } from '../../baseline/declared.js';
import type { DesiredState } from '../../baseline/desired-state.js';
import { isUnder, type Tree } from '../../baseline/fetch/tree.js';
import { cleanPath } from '../../baseline/source.js';
import type { Tracker } from '../../baseline/tracker.js';
import { objectId } from '../../kube/key.js';
import type { SourceConfig } from '../../policy/load.js';
import { DisplayableError } from '../../util/errors.js';

/** Something that could not be rendered, so that its objects are not known. */
export interface Failure {
  /** The app or source. */
  of?: string;
  message: string;
}

export interface Side {
  desired: DesiredState;
  objects: Declared[];
  failures: Failure[];
  /** The apps that deploy to other clusters. */
  elsewhere?: ReadonlySet<string>;
}

/** A side is undefined if the merge adds or removes the whole cluster. */
export interface Sides {
  entry?: string;
  before?: Side;
  after?: Side;
}

/** Returns every declaration, except those that one of the `winners` replaces. */
export function objectsIn({ baseline, apps }: DesiredState, winners: 'apps' | 'sources'): Declared[] {
  const all = baseline.snapshots.flatMap(({ source }) => baseline.objectsOf(source.name));
  const wins = ({ source }: Declared): boolean => (apps.named(source.name) ? 'apps' : 'sources') === winners;
  const won = new Set(all.filter(wins).map(({ key }) => objectId(key)));
  return all.filter((each) => wins(each) || !won.has(objectId(each.key)));
}

export function sourceFailures(tracker: Tracker): Failure[] {
  return tracker.statuses().flatMap(({ name, error, fileErrors }) =>
    [...(error ? [error] : []), ...fileErrors].map((each) => {
      if (!(each instanceof DisplayableError)) throw each;
      return { of: name, message: each.message };
    }),
  );
}

/** Leaves out the paths that only the other side has, since the merge adds or removes those. */
export function pathsIn(paths: readonly string[], tree: Tree, other: Tree): string[] {
  const has = ({ files }: Tree, path: string): boolean => files.some((file) => isUnder(file.path, cleanPath(path)));
  return paths.filter((path) => has(tree, path) || !has(other, path));
}

export function sourcesIn(sources: readonly SourceConfig[], tree: Tree, other: Tree): SourceConfig[] {
  return sources.flatMap((source) => {
    const given = [source.path ?? []].flat();
    const path = pathsIn(given, tree, other);
    return given.length > 0 && path.length === 0 ? [] : { ...source, path };
  });
}
