// Renders a cluster's own apps on both sides of a merge. They have what no repository says: the apps that
// ApplicationSets generate, variables, credentials and the cluster's capabilities. An app that the merge adds, changes
// or removes shows up in the objects of its parent, so rendering goes on until those stay the same.

import { isDeepStrictEqual } from 'node:util';
import { type AppState, Apps, appId } from '../../baseline/apps.js';
import type { Snapshot } from '../../baseline/declared.js';
import { buildDesiredState } from '../../baseline/desired-state.js';
import type { AppAdapter, AppContext, ObjectLookup } from '../../baseline/discover/adapter.js';
import { AppSource } from '../../baseline/discover/app-source.js';
import { ClusterLookup } from '../../baseline/discover/cluster-lookup.js';
import type { Keep } from '../../baseline/discover/repository.js';
import { AppReplay } from '../../baseline/past/replay.js';
import type { Tracker } from '../../baseline/tracker.js';
import type { Api } from '../../cluster/client.js';
import { keyOf, kindId, objectId } from '../../kube/key.js';
import { causeOf, DisplayableError } from '../../util/errors.js';
import { type JsonObject, objectAt } from '../../util/json.js';
import { maskText } from '../../util/redact.js';
import { type Failure, objectsIn, type Side, type Sides, sourceFailures } from './side.js';

const MAX_ROUNDS = 20;

/** By id: one side's version of each object that the merge changes. It is undefined if that side has none. */
type Versions = ReadonlyMap<string, JsonObject | undefined>;

interface Rendered {
  state: AppState;
  snapshot?: Snapshot;
}

export interface LiveApps {
  api: Api;
  adapters: readonly AppAdapter[];
  /** It has discovered the apps, and reads the base. */
  tracker: Tracker;
  keep: Keep;
}

/** `merged` has the hand-written sources after the merge, and reads the merged files. */
export async function sidesInCluster(live: LiveApps, merged: Tracker): Promise<Required<Omit<Sides, 'entry'>>> {
  const [base, head] = [new SideRenderer(live, live.tracker), new SideRenderer(live, merged)];
  let versions: [Versions, Versions] = [new Map(), new Map()];
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const [before, after] = [await base.render(versions[0]), await head.render(versions[1])];
    const next = differingObjects(before, after);
    if (isDeepStrictEqual(next, versions)) return { before, after };
    versions = next;
  }
  throw new DisplayableError(`the apps were still changing each other after ${MAX_ROUNDS} rounds`);
}

function differingObjects(...sides: [Side, Side]): [Versions, Versions] {
  const [before, after] = sides.map(({ objects }) => new Map(objects.map((each) => [objectId(each.key), each])));
  const ids = [...new Set([...(before?.keys() ?? []), ...(after?.keys() ?? [])])].filter(
    (id) => !isDeepStrictEqual(before?.get(id)?.manifest, after?.get(id)?.manifest),
  );
  const versionsIn = (side: typeof before): Versions =>
    new Map(
      ids.map((id) => {
        const { key, manifest } = side?.get(id) ?? {};
        const metadata = { ...objectAt(manifest, 'metadata'), namespace: key?.namespace };
        return [id, manifest && { ...manifest, metadata, status: undefined }];
      }),
    );
  return [versionsIn(before), versionsIn(after)];
}

class SideRenderer {
  private readonly replays = new Map<string, AppReplay>();
  private readonly lookup: ObjectLookup;
  private versions: Versions = new Map();

  constructor(
    private readonly live: LiveApps,
    private readonly own: Tracker,
  ) {
    this.lookup = new ClusterLookup(live.api);
  }

  async render(versions: Versions): Promise<Side> {
    this.versions = versions;
    const { apps, catalog } = this.live.tracker.current;
    const isAbsent = ({ key }: AppState): boolean => versions.has(objectId(key)) && !versions.get(objectId(key));
    const resources = [...versions.values()].flatMap((each) => (each && !apps.named(appId(keyOf(each))) ? [each] : []));
    const rendered = await Promise.all([
      ...apps.all.filter((app) => !isAbsent(app)).map((app) => this.renderKnown(app)),
      ...resources.map((resource) => this.renderNew(resource)),
    ]).then((all) => all.filter((each) => each !== undefined));

    const { current } = this.own;
    const desired = buildDesiredState({
      ...current,
      snapshots: [
        ...current.baseline.snapshots.filter(({ source }) => !current.apps.named(source.name)),
        ...rendered.flatMap(({ snapshot }) => snapshot ?? []),
      ],
      apps: new Apps(rendered.map(({ state }) => state)),
      knative: catalog.knative,
    });
    const failures = rendered.flatMap(({ state: { id, problem }, snapshot }): Failure[] =>
      snapshot ? [] : [{ of: id, message: `${id}: ${problem}` }],
    );
    return { desired, objects: objectsIn(desired, 'sources'), failures: [...sourceFailures(this.own), ...failures] };
  }

  private async renderKnown(state: AppState): Promise<Rendered | undefined> {
    const source = this.live.tracker.sourceNamed(state.id);
    const recipe = source instanceof AppSource ? source.recipeInGit() : undefined;
    if (!recipe) return undefined;
    const context = this.contextOver(recipe.context.objects);
    return this.replay(state, () => new AppReplay(state.id, { ...recipe, context }, this.own));
  }

  /** Resolves to undefined for an object that is no app, and for an app that deploys to another cluster. */
  private async renderNew(resource: JsonObject): Promise<Rendered | undefined> {
    const adapter = this.live.adapters.find(({ kind }) => kindId(kind) === kindId(keyOf(resource)));
    const loader = adapter?.loaders.find(({ basis }) => basis === 'rendered');
    const context = this.contextOver(this.lookup);
    const app = await adapter?.describe(resource, context);
    if (!app || !loader) return undefined;
    const state: AppState = { ...app, id: appId(app.key), isLoaded: true, sync: 'unknown' };
    return this.replay(state, () => new AppReplay(state.id, { loader, resource, context }, this.own));
  }

  private async replay(state: AppState, open: () => AppReplay): Promise<Rendered> {
    const replay = this.replays.get(state.id) ?? this.live.keep(open());
    this.replays.set(state.id, replay);
    try {
      const snapshot = await replay.renderWith((key) => this.versions.get(objectId(key)));
      return { state: { ...state, basis: 'rendered' }, snapshot };
    } catch (error) {
      if (!(error instanceof DisplayableError)) throw error;
      return { state: { ...state, basis: undefined, problem: maskText(causeOf(error)) } };
    }
  }

  /** A replay replaces what an app gets by name. This replaces what it lists, such as Flux's ArtifactGenerators. */
  private contextOver(objects: ObjectLookup): AppContext {
    const list: ObjectLookup['list'] = async (kind, namespace, selector) => {
      const listed = await objects.list(kind, namespace, selector);
      if (selector) return listed;
      const changed = [...this.versions.values()].flatMap((each) => {
        const key = keyOf(each ?? {});
        return each && kindId(key) === kindId(kind) && (!namespace || key.namespace === namespace) ? [each] : [];
      });
      return [...listed.filter((each) => !this.versions.has(objectId(keyOf(each)))), ...changed];
    };
    const { fetcher, capabilities } = this.own;
    return { api: this.live.api, fetcher, capabilities, objects: { get: (key) => objects.get(key), list } };
  }
}
