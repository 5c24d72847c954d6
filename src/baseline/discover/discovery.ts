// Finds the apps in a cluster, and keeps the tracker's list of them current.

import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import type { Api } from '../../cluster/client.js';
import { appKindOf } from '../../kube/app-kinds.js';
import { describeObject, keyOf, kindId, type ObjectKey, objectId, parseObjectId } from '../../kube/key.js';
import { type OnError, ReconcileLoop, repeat } from '../../util/async.js';
import { causeOf } from '../../util/errors.js';
import { type JsonObject, stringAt } from '../../util/json.js';
import { type App, type AppState, appId } from '../apps.js';
import type { DesiredState } from '../desired-state.js';
import type { Tracker } from '../tracker.js';
import type { AppAdapter, AppContext, ObjectLookup } from './adapter.js';
import { AppSource } from './app-source.js';
import { ClusterLookup } from './cluster-lookup.js';
import { appliedApps, declarationsOf } from './declared-apps.js';
import { type Edited, type EditFinder, isSuspended } from './edits.js';

/** How often the apps are checked against the manifests that other apps have for them. */
const REASSESS_MS = 250;

/** What an app has looked up, so that a change to one of those objects loads just that app again. */
interface Entry {
  /** Undefined if the app deploys to another cluster. */
  source: AppSource | undefined;
  resource: JsonObject;
  lookedUp: Set<string>;
  edits: Edited[];
  /** The app's own resource, and the sources and the ApplicationSet behind it. */
  definedBy: ObjectKey[];
  /** What was known of Git's version of those when `edits` were found. */
  declarations: unknown[];
}

export class Discovery {
  private readonly objects: ClusterLookup;
  private readonly context: AppContext;
  private readonly oneAtATime = pLimit(1);
  /** By the id of the app's resource. */
  private entries = new Map<string, Entry>();
  /** The apps of the adapters that find their own, or why they could not. */
  private readonly found = new Map<AppAdapter, JsonObject[] | string>();
  /** The ids of the watched objects that have changed since the last `reconcile`. Undefined stands for all. */
  private readonly changed = new Set<string | undefined>();
  /** The desired state that the last `reconcile` started from. */
  private assessed: DesiredState | undefined;

  constructor(
    api: Api,
    private readonly tracker: Tracker,
    private readonly adapters: readonly AppAdapter[],
    /** If set, only the apps of this name are loaded, and those that declare them. The others still claim their objects. */
    private readonly only?: string,
    /** Without it, every app's spec is taken as it is. */
    private readonly findEdits?: EditFinder,
  ) {
    tracker.reassess = () => this.reconcile();
    this.objects = new ClusterLookup(api);
    this.context = { api, objects: this.objects, fetcher: tracker.fetcher.forApps, capabilities: tracker.capabilities };
  }

  /** Lists the apps, and gives them to the tracker. They load with its next refresh. */
  async list(): Promise<void> {
    await this.listResources();
    await this.reconcile();
  }

  /** Follows the apps until `signal` fires. Each poll picks up kinds that have been installed or allowed since. */
  watch(pollMs: number, signal: AbortSignal, onError: OnError): void {
    const loop = new ReconcileLoop();
    this.objects.onChange = (id) => {
      this.changed.add(id);
      loop.trigger();
    };
    const reconcile = async (): Promise<number> => {
      for (const name of await this.reconcile()) void this.tracker.refreshUnlessLoading(name).catch(onError);
      return pollMs;
    };
    const poll = async (): Promise<void> => {
      await this.listResources();
      this.objects.watchKinds(signal);
      loop.trigger();
    };
    this.objects.watchKinds(signal);
    void loop.run(0, signal, reconcile, onError);
    void repeat(pollMs, signal, poll, onError);
    const reassess = (): void => {
      if (this.tracker.current !== this.assessed) loop.trigger();
    };
    void repeat(REASSESS_MS, signal, reassess, onError);
  }

  private async listResources(): Promise<void> {
    const watched = this.adapters.flatMap(({ kind, watches = [], find }) => (find ? watches : [kind, ...watches]));
    await this.objects.listKinds(watched);
    for (const adapter of this.adapters) {
      if (adapter.find) this.found.set(adapter, await adapter.find(this.context).catch(causeOf));
    }
  }

  /** Resolves to the names of the sources that have to be loaded. */
  private reconcile(): Promise<string[]> {
    return this.oneAtATime(async () => {
      const changed = new Set(this.changed);
      this.changed.clear();
      const problems = [...this.objects.problems.values()];
      const entries = new Map<string, Entry>();
      const outdated = new Set<string>();
      const desired = this.tracker.current;
      this.assessed = desired;
      // The objects of an app that was deleted by hand still count.
      const gone = this.findEdits ? appliedApps(desired).filter((each) => this.objects.lacks(keyOf(each))) : [];

      for (const adapter of this.adapters) {
        const found = this.found.get(adapter) ?? this.objects.cached(adapter.kind);
        if (typeof found === 'string') problems.push(found);
        const deleted = gone.filter((each) => kindId(keyOf(each)) === kindId(adapter.kind));
        for (const resource of typeof found === 'string' ? [] : [...found, ...deleted]) {
          const id = objectId(keyOf(resource));
          const known = this.entries.get(id);
          const isSame =
            known !== undefined &&
            known.resource === resource &&
            !changed.has(undefined) &&
            !intersects(known.lookedUp, changed);
          const entry =
            isSame && isDeepStrictEqual(known.declarations, declarationsOf(known.definedBy, desired))
              ? known
              : await this.describe(adapter, resource, desired, {
                  known,
                  isSame,
                  isDeleted: deleted.includes(resource),
                }).catch((error: unknown) => {
                  problems.push(`${describeObject(keyOf(resource))}: ${causeOf(error)}`);
                  return known;
                });
          if (entry) entries.set(id, entry);
          const source = entry?.source;
          if (source && (source.isOutdated || !source.state.isLoaded)) outdated.add(source.name);
        }
      }

      this.entries = entries;
      const sources = [...entries.values()].flatMap(({ source }) => source ?? []);
      this.tracker.setApps(
        sources.sort((a, b) => (a.name < b.name ? -1 : 1)),
        problems,
      );
      return [...new Set([...outdated, ...this.selectApps()])];
    });
  }

  /** `isSame` is true if only Git's version of the app may have changed. */
  private async describe(
    adapter: AppAdapter,
    resource: JsonObject,
    desired: DesiredState,
    { known, isSame, isDeleted }: { known: Entry | undefined; isSame: boolean; isDeleted: boolean },
  ): Promise<Entry> {
    const key = keyOf(resource);
    const lookedUp = known?.lookedUp ?? new Set<string>();
    const objects: ObjectLookup = {
      get: (wanted) => {
        lookedUp.add(objectId(wanted));
        return this.objects.get(wanted);
      },
      list: (...args) => this.objects.list(...args),
    };
    const context = { ...this.context, objects };
    const find = async (each: JsonObject): Promise<Edited | undefined> =>
      appKindOf(keyOf(each)) && this.findEdits?.(each, desired, objects);
    const own: Edited | undefined = isDeleted
      ? { key, halt: { of: appId(key), type: 'deletion' } }
      : await find(resource);
    const inGit = own?.edit && own.spec ? { ...resource, spec: own.spec } : resource;
    const sources = (await adapter.sourcesOf?.(inGit, context)) ?? [];
    const edits = [own, ...(await Promise.all(sources.map(find)))].filter((each) => each !== undefined);
    const definedBy = [key, ...Array.from(lookedUp, parseObjectId).filter(appKindOf)];
    const entry = { resource, lookedUp, edits, definedBy, declarations: declarationsOf(definedBy, desired) };
    if (known && isSame && isDeepStrictEqual(known.edits, edits)) return { ...entry, source: known.source };

    const live = await adapter.describe(resource, context);
    // An edit can neither move an app out of sight, nor add a rule that hides its drift.
    const wanted = inGit === resource ? live : await adapter.describe(inGit, context);
    const described = live ?? wanted;
    if (!described) return { ...entry, source: undefined };
    const app: App = {
      ...described,
      ignore: (wanted ?? described).ignore,
      ...(stringAt(resource, 'metadata', 'deletionTimestamp') && { isDeleting: true }),
      ...(isSuspended(resource) && { isSuspended: true }),
    };
    const source = known?.source ?? new AppSource(adapter.loaders, resource, app, context, this.tracker.renderer);
    if (!known?.source) source.isSkipped = this.only !== undefined;
    source.update(resource, app, edits);
    return { ...entry, source };
  }

  /** Lets the named apps load, and those that have Git's version of them. Returns the names of the ones that are new. */
  private selectApps(): string[] {
    const { only } = this;
    if (only === undefined) return [];
    const { apps } = this.tracker.current;
    const isNamed = (key: ObjectKey): boolean => isAppNamed({ key }, only);
    const listsNamed = ({ inventory = [] }: AppState): boolean =>
      inventory.map(parseObjectId).filter(appKindOf).some(isNamed);
    const selected = new Set(apps.all.filter((app) => isNamed(app.key) || listsNamed(app)));
    const added: string[] = [];
    for (const { key } of selected) {
      const { source, definedBy = [] } = this.entries.get(objectId(key)) ?? {};
      for (const parent of definedBy.flatMap((each) => apps.listing(each))) selected.add(parent);
      if (!source?.isSkipped) continue;
      source.isSkipped = false;
      added.push(source.name);
    }
    return added;
  }
}

/** `name` is the app's name, or its namespace and name with a slash between them. */
export function isAppNamed({ key }: Pick<App, 'key'>, name: string): boolean {
  return name === key.name || name === `${key.namespace}/${key.name}`;
}

function intersects(ids: ReadonlySet<string>, changed: ReadonlySet<string | undefined>): boolean {
  return [...changed].some((id) => id !== undefined && ids.has(id));
}
