// Renders both sides of a merge, from hand-written sources and from the apps that the repository declares.

import { AppRepository, type FollowedCluster, type Keep } from '../../baseline/discover/repository.js';
import { Checkout } from '../../baseline/fetch/checkout.js';
import { parseRemote } from '../../baseline/fetch/git-auth.js';
import type { Tree } from '../../baseline/fetch/tree.js';
import type { Merge } from '../../baseline/past/merge.js';
import { RendererPool } from '../../baseline/render/pool.js';
import { Tracker, type TrackerOptions } from '../../baseline/tracker.js';
import { type Config, localPath, type SourceConfig } from '../../policy/load.js';
import { objectsIn, pathsIn, type Side, type Sides, sourceFailures, sourcesIn } from './side.js';

type Both<T> = [before: T, after: T];

/** The repository on one side of the merge. */
interface Version {
  repository: SourceConfig;
  tree: Tree;
  other: Tree;
  apps: AppRepository;
}

export class MergeLoader {
  /** What is the same on both sides is rendered once. */
  private readonly renderer: RendererPool;

  constructor(
    private readonly merge: Merge,
    private readonly config: Config,
    private readonly options: TrackerOptions,
    private readonly keep: Keep,
  ) {
    this.renderer = new RendererPool(options);
  }

  /** Resolves to the hand-written sources that read the branch which is merged into. No other can change. */
  async affectedSources(): Promise<SourceConfig[]> {
    const { sources } = this.config;
    const checkout = this.keep(new Checkout({ path: this.merge.before.revision.location, tree: this.merge.before }));
    const trees = await Promise.all(
      sources.map((each) => checkout.givenTreeFor(parseRemote(each.repo) ?? localPath(each, each.repo), each.ref)),
    );
    return sources.filter((_, index) => trees[index]);
  }

  /** Resolves to a tracker for each side, which has loaded these sources. */
  trackers(sources: readonly SourceConfig[], options: TrackerOptions): Promise<Both<Tracker>> {
    return this.onBothSides((tree, other) => this.trackerAt(tree, sourcesIn(sources, tree, other), options));
  }

  async declaresApps(repository: SourceConfig): Promise<boolean> {
    const found = await this.onBothSides((tree) => this.repositoryAt(repository, tree).entryPoints());
    return found.some(({ appFiles }) => appFiles.length > 0);
  }

  /** Resolves to the sides of each cluster in the repository, or of the one that the source's paths begin. */
  async clusters(repository: SourceConfig): Promise<Sides[]> {
    const given = [repository.path ?? []].flat();
    const found = await this.onBothSides(async (tree, other) => {
      const apps = this.repositoryAt(repository, tree);
      const entries = given.length > 0 ? [pathsIn(given, tree, other)] : (await apps.entryPoints()).clusters;
      return { repository, tree, other, apps, entries: entries.filter((paths) => paths.length > 0) };
    });
    const pairs = pairEntries(found[0].entries, found[1].entries);
    const sides: Sides[] = [];
    // With no app in a plain file, a chart may still render some.
    for (const [from, to] of pairs.length > 0 ? pairs : [[[''], ['']]]) {
      const before = await this.cluster(found[0], from, to);
      const after = await this.cluster(found[1], to, from);
      sides.push({ entry: pairs.length > 1 ? (after?.entry ?? before?.entry) : undefined, before, after });
    }
    return sides;
  }

  /** A broken file is not found as an entry point, so the other side's are read too, for their errors alone. */
  private async cluster(
    { repository, tree, other, apps }: Version,
    paths: string[] | undefined,
    otherPaths: readonly string[] = [],
  ): Promise<(Side & { entry?: string }) | undefined> {
    const followed = paths && (await apps.follow(paths, { ...this.config, sources: [] }));
    const side = followed && { ...sideOfCluster(followed), entry: followed.entry };
    const path = pathsIn(otherPaths, tree, other).filter((each) => !paths?.includes(each));
    if (path.length === 0) return side;
    const rest = sideOfSources(
      await this.trackerAt(tree, [{ ...repository, path, fetch: true }], { keepsAlternatives: true }),
    );
    if (rest.failures.length === 0) return side;
    return { ...(side ?? { ...rest, objects: [] }), failures: [...(side?.failures ?? []), ...rest.failures] };
  }

  private async trackerAt(tree: Tree, sources: SourceConfig[], options: TrackerOptions): Promise<Tracker> {
    const tracker = this.keep(
      await Tracker.open({ ...this.config, sources }, { ...this.optionsFor(tree), ...options }),
    );
    await tracker.refresh();
    return tracker;
  }

  private repositoryAt(source: SourceConfig, tree: Tree): AppRepository {
    return new AppRepository(source, this.optionsFor(tree), this.keep);
  }

  private optionsFor(tree: Tree): TrackerOptions {
    return { ...this.options, renderer: this.renderer, checkout: { path: tree.revision.location, tree } };
  }

  /** One after the other, so that the second finds what the first has rendered. */
  private async onBothSides<T>(work: (tree: Tree, other: Tree) => Promise<T>): Promise<Both<T>> {
    const { before, after } = this.merge;
    return [await work(before, after), await work(after, before)];
  }
}

export function sideOfSources(tracker: Tracker): Side {
  return {
    desired: tracker.current,
    objects: objectsIn(tracker.current, 'sources'),
    failures: sourceFailures(tracker),
  };
}

function sideOfCluster({ tracker, problems, elsewhere }: FollowedCluster): Side {
  const desired = tracker.current;
  const failures = [
    ...sourceFailures(tracker),
    ...desired.apps.all.flatMap(({ id, basis, problem }) => (basis ? [] : { of: id, message: `${id}: ${problem}` })),
    ...problems.map((message) => ({ message })),
  ];
  return { desired, objects: objectsIn(desired, 'apps'), failures, elsewhere };
}

/** A cluster stays the same one while it keeps any of its entry points, or while it is the only one. */
function pairEntries(before: readonly string[][], after: readonly string[][]): Both<string[] | undefined>[] {
  if (before.length === 1 && after.length === 1) return [[before[0], after[0]]];
  const unpaired = new Set(before);
  const pairs = after.map((paths): Both<string[] | undefined> => {
    const earlier = [...unpaired].find((each) => each.some((path) => paths.includes(path)));
    if (earlier) unpaired.delete(earlier);
    return [earlier, paths];
  });
  return [...pairs, ...Array.from(unpaired, (paths): Both<string[] | undefined> => [paths, undefined])];
}
