// Renders a source or an app from an earlier commit, with the code that renders its latest one.

import { isDeepStrictEqual } from 'node:util';
import { isSecret, keyOf, type ObjectKey } from '../../kube/key.js';
import type { SourceConfig } from '../../policy/load.js';
import { type JsonObject, objectAt, objectsAt, type RawPath, stringAt, valueAlong } from '../../util/json.js';
import { applyEdit } from '../../util/json-patch.js';
import type { Snapshot } from '../declared.js';
import type { ObjectLookup } from '../discover/adapter.js';
import type { Recipe } from '../discover/app-source.js';
import { HELM_CHART } from '../discover/flux/helm-release-chart.js';
import type { Fetcher } from '../fetch/fetcher.js';
import type { Tree } from '../fetch/tree.js';
import { SnapshotBuilder } from '../snapshot-builder.js';
import { Source, type SourceContext } from '../source.js';

/** One repository at an earlier commit. Every other repository stays as it is today. */
export interface Moment {
  /** The latest commit, in whose place `tree` is read. */
  tip: string | undefined;
  tree: Tree;
  /** Returns where today's path was then, or undefined if it did not exist yet. */
  locate(path: string): string | undefined;
}

/** What the app or source that declares an app had then, where that differs from what it has today. */
export type EarlierObjects = (key: ObjectKey) => JsonObject | undefined;

export interface Replay {
  /** Resolves to the latest commit of each of its Git repositories, with the one that holds its own files first. */
  tips(): Promise<Tree[]>;
  /** Resolves to undefined if its path did not exist yet. */
  render(moment: Moment, earlier?: EarlierObjects): Promise<Snapshot | undefined>;
  close(): Promise<void>;
}

export class SourceReplay implements Replay {
  /** One for each set of paths that the source has had. */
  private readonly sources = new Map<string, Source>();
  private readonly context: SourceContext;

  constructor(
    private readonly config: SourceConfig,
    context: SourceContext,
  ) {
    this.context = { ...context, fetcher: fetchingOnce(context.fetcher) };
  }

  async tips(): Promise<Tree[]> {
    const tree = await this.sourceFor(this.config).open();
    return tree.past ? [tree] : [];
  }

  async render({ tree, locate }: Moment): Promise<Snapshot | undefined> {
    const { config } = this;
    const roots = [config.path ?? []].flat();
    const path = roots.flatMap((each) => locate(each) ?? []);
    if (path.length === 0 && roots.length > 0) return undefined;
    const valueFiles = config.helm?.valueFiles?.map((file) => locate(file) ?? file);
    return this.sourceFor({ ...config, path, helm: config.helm && { ...config.helm, valueFiles } }).build(tree);
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.sources.values(), (source) => source.close()));
  }

  private sourceFor(config: SourceConfig): Source {
    const id = JSON.stringify([config.path, config.helm?.valueFiles]);
    const source = this.sources.get(id) ?? new Source(config, this.context);
    this.sources.set(id, source);
    return source;
  }
}

export class AppReplay implements Replay {
  private readonly stopping = new AbortController();
  private readonly builder: SnapshotBuilder;
  private readonly fetcher: Fetcher;

  constructor(
    name: string,
    private readonly recipe: Recipe,
    { renderer }: SourceContext,
  ) {
    this.builder = new SnapshotBuilder(name, renderer, this.stopping.signal);
    this.fetcher = fetchingOnce(recipe.context.fetcher);
  }

  async tips(): Promise<Tree[]> {
    const commits = new Map<string | undefined, Tree>();
    const { revision } = await this.inputs(this.recipe.resource, (tree) => {
      commits.set(tree.revision.revision, tree);
      return tree;
    });
    return [...new Set([commits.get(revision.revision) ?? [], ...commits.values()].flat())];
  }

  async render(moment: Moment, earlier?: EarlierObjects): Promise<Snapshot | undefined> {
    const { resource } = this.recipe;
    const spec = earlier?.(keyOf(resource))?.spec ?? resource.spec;
    const moved = withEarlierPaths({ ...resource, spec }, moment);
    const rewind = (tree: Tree): Tree => (tree.revision.revision === moment.tip ? moment.tree : tree);
    return moved && this.builder.build(await this.inputs(moved, rewind, earlier));
  }

  /** Renders what the recipe's own fetcher gives, with some of the cluster's objects replaced. */
  async renderWith(replaced: EarlierObjects): Promise<Snapshot> {
    const { resource } = this.recipe;
    const spec = replaced(keyOf(resource))?.spec ?? resource.spec;
    return this.builder.build(await this.inputs({ ...resource, spec }, undefined, replaced));
  }

  async close(): Promise<void> {
    this.stopping.abort();
    await this.builder.settled();
  }

  private inputs(
    resource: JsonObject,
    rewind: ((tree: Tree) => Tree) | undefined,
    earlier?: EarlierObjects,
  ): ReturnType<Recipe['loader']['inputs']> {
    const { loader, context } = this.recipe;
    const fetcher = rewind ? rewinding(this.fetcher, rewind) : this.fetcher;
    const hasSameChart = isDeepStrictEqual(chartOf(resource), chartOf(this.recipe.resource));
    const objects = lookupThen(context.objects, earlier, hasSameChart, rewind !== undefined);
    // What Argo CD has synced since would only be fetched for nothing.
    const status = { ...objectAt(resource, 'status'), history: undefined, operationState: undefined };
    return loader.inputs({ ...resource, status }, { ...context, fetcher, objects, isPast: true });
  }
}

function chartOf(resource: JsonObject): JsonObject | undefined {
  return objectAt(resource, 'spec', 'chart');
}

/** Leaves out the artifacts that Flux has built from today's commit, or for today's settings. */
function lookupThen(
  objects: ObjectLookup,
  earlier: EarlierObjects | undefined,
  hasSameChart: boolean,
  isRewound: boolean,
): ObjectLookup {
  return {
    list: (...args) => objects.list(...args),
    get: async (key) => {
      const declared = isSecret(key) ? undefined : earlier?.(key);
      if (declared) return declared;
      const object = await objects.get(key);
      const isOutdated = (isRewound && key.kind === 'GitRepository') || (key.kind === HELM_CHART.kind && !hasSameChart);
      return object && isOutdated ? { ...object, status: undefined } : object;
    },
  };
}

/** Returns undefined if none of the app's directories existed yet. */
function withEarlierPaths(resource: JsonObject, { locate }: Moment): JsonObject | undefined {
  const isChartInGit = stringAt(chartOf(resource), 'spec', 'sourceRef', 'kind') === 'GitRepository';
  const fields: RawPath[] = [
    ['spec', 'path'],
    ['spec', 'source', 'path'],
    ...objectsAt(resource, 'spec', 'sources').map((_, index) => ['spec', 'sources', index, 'path']),
    ...(isChartInGit ? [['spec', 'chart', 'spec', 'chart']] : []),
  ];
  const located = fields.flatMap((path) => {
    const today = valueAlong(resource, path);
    return typeof today === 'string' ? { path: [...path], today, before: locate(today) } : [];
  });
  if (located.length > 0 && located.every((each) => each.before === undefined)) return undefined;
  return located.reduce(
    (edited, each) =>
      applyEdit(edited, { op: 'replace', path: each.path, value: each.before ?? each.today }) as JsonObject,
    resource,
  );
}

function rewinding(fetcher: Fetcher, rewind: (tree: Tree) => Tree): Fetcher {
  return overriding(fetcher, {
    git: async (request) => rewind(await fetcher.git(request)),
    // An artifact has no history, so a Flux source is read from Git, as it is when a checkout stands in.
    standsIn: async () => true,
  });
}

function overriding(fetcher: Fetcher, methods: Partial<Fetcher>): Fetcher {
  return Object.assign(Object.create(fetcher) as Fetcher, methods);
}

/** Otherwise every commit would ask each server again whether a branch or a chart has moved. */
function fetchingOnce(fetcher: Fetcher): Fetcher {
  const trees = new Map<string, Promise<Tree>>();
  const once = (request: object, fetch: () => Promise<Tree>): Promise<Tree> => {
    const id = JSON.stringify(request);
    const tree = trees.get(id) ?? fetch();
    trees.set(id, tree);
    return tree;
  };
  return overriding(fetcher, {
    git: (request) => once(['git', request], () => fetcher.git(request)),
    chart: (request) => once(['chart', request], () => fetcher.chart(request)),
    oci: (request) => once(['oci', request], () => fetcher.oci(request)),
  });
}
