// One discovered app as a source of the baseline. It tries each basis in turn, and never fails: an app that cannot be
// loaded has a problem and no manifests, because an outdated baseline would admit or restore the wrong values.

import { isDeepStrictEqual } from 'node:util';
import { keyOf, objectId } from '../../kube/key.js';
import { sharedAbortController } from '../../util/async.js';
import { causeOf, DisplayableError } from '../../util/errors.js';
import type { Json, JsonObject } from '../../util/json.js';
import { maskText } from '../../util/redact.js';
import {
  type App,
  type AppState,
  appId,
  BASES,
  type Basis,
  type Override,
  type OverrideEffect,
  type SyncState,
} from '../apps.js';
import type { Snapshot, SnapshotApp } from '../declared.js';
import { unreadableIgnoreRules } from '../exemptions.js';
import { UnreachableError } from '../fetch/tree.js';
import type { RendererPool } from '../render/pool.js';
import { SnapshotBuilder } from '../snapshot-builder.js';
import type { Loader } from '../source.js';
import type { AppContext, BasisLoader, ObjectLookup } from './adapter.js';
import { asInGit, differencesBetween, type Edited, isSource, lookupAsInGit } from './edits.js';

interface Loaded {
  snapshot: Snapshot;
  sync: SyncState;
  problem: string | undefined;
  /** A sync by hand of something else. */
  override: Override | undefined;
  /** What an edited app deploys in place of the snapshot's manifests, if that is known. */
  differences?: OverrideEffect['manifests'];
}

interface Attempt {
  basis: BasisLoader['basis'];
  run(): Promise<Loaded>;
}

/** All that it takes to render an app. */
export interface Recipe {
  loader: BasisLoader;
  resource: JsonObject;
  context: AppContext;
}

export class AppSource implements Loader {
  readonly name: string;
  state: AppState;
  /** True if the app has changed since its latest load began. */
  isOutdated = false;
  /** True if the app only claims its objects, and loads no manifests. */
  isSkipped = false;
  private edits: readonly Edited[] = [];
  private readonly empty: Snapshot;
  /** One for each loader, and one for Git's version of an edited app. */
  private readonly builders: readonly SnapshotBuilder[];
  private readonly stopping = sharedAbortController();
  /** The last baseline that loaded, and what it was loaded for. */
  private good: { snapshot: Snapshot; spec: Json | undefined; app: App; edits: readonly Edited[] } | undefined;

  constructor(
    private readonly loaders: readonly BasisLoader[],
    private resource: JsonObject,
    private app: App,
    private readonly context: AppContext,
    private readonly renderer: RendererPool,
  ) {
    this.name = appId(app.key);
    this.state = { ...app, id: this.name, isLoaded: false, sync: 'unknown' };
    this.empty = { source: { name: this.name, location: this.name }, manifests: [], changedAt: async () => undefined };
    const view: SnapshotApp | undefined = loaders.some(({ basis }) => basis === 'rendered')
      ? { resource: () => asInGit(this.resource, this.edits), render: (changed) => this.renderWith(changed) }
      : undefined;
    this.builders = Array.from(
      { length: loaders.length + 1 },
      () => new SnapshotBuilder(this.name, renderer, this.stopping.signal, view),
    );
  }

  get location(): string {
    return this.good?.snapshot.source.location ?? this.name;
  }

  get liveResource(): JsonObject {
    return this.resource;
  }

  /** What the controller says counts at once. The manifests follow with the next `load`. */
  update(resource: JsonObject, app: App, edits: readonly Edited[] = []): void {
    this.edits = edits;
    this.resource = resource;
    this.app = app;
    this.isOutdated = true;
    this.setState(this.state);
  }

  /** Says how to render the app without any edits by hand. Undefined if it has only stored manifests. */
  recipeInGit(): Recipe | undefined {
    const { loaders, resource, edits } = this;
    const loader = loaders.find(({ basis }) => basis === 'rendered');
    const context = { ...this.context, objects: lookupAsInGit(this.context.objects, resource, edits) };
    return loader && { loader, resource: asInGit(resource, edits), context };
  }

  /** The result is never the baseline, so it has a builder of its own. */
  private async renderWith({ spec, objects = [] }: Parameters<SnapshotApp['render']>[0] = {}): Promise<Snapshot> {
    const { loader, resource, context } = this.recipeInGit() as Recipe;
    const changed = { ...resource, spec: spec ?? resource.spec };
    const lookup: ObjectLookup = {
      list: (...args) => context.objects.list(...args),
      get: async (key) => objects.find((each) => objectId(keyOf(each)) === objectId(key)) ?? context.objects.get(key),
    };
    const inputs = await loader.inputs(changed, { ...context, objects: lookup, isPast: true });
    return new SnapshotBuilder(this.name, this.renderer, this.stopping.signal).build(inputs);
  }

  async close(): Promise<void> {
    this.isOutdated = false;
    this.stopping.abort();
    await Promise.all(this.builders.map((builder) => builder.settled()));
  }

  async load(): Promise<Snapshot> {
    this.isOutdated = false;
    const { resource, app, edits } = this;
    const failures: { basis: Basis; problem: string }[] = [];

    for (const { basis, run } of this.isSkipped ? [] : this.attempts(resource, edits)) {
      try {
        const loaded = await run();
        const { snapshot, sync, problem } = loaded;
        const overrides = effectsOf(edits, loaded);
        const better = failures.filter((each) => BASES.indexOf(each.basis) < BASES.indexOf(basis));
        this.good = { snapshot, spec: resource.spec, app, edits };
        this.setState({
          isLoaded: true,
          basis,
          // Git's manifests are not what the controller applied, so nothing may be concluded from what it did apply.
          sync: overrides?.some(({ manifests }) => !manifests) ? 'behind' : sync,
          overrides,
          problem: better[0]?.problem ?? problem ?? unreadableIgnoreRules(app)[0],
        });
        return snapshot;
      } catch (error) {
        const problem = maskText(causeOf(error));
        // A server that is down changes nothing while the controller still wants what was loaded.
        if (error instanceof UnreachableError && this.good && this.isStillWanted(basis)) {
          const sync = this.good.app.appliedRevision === this.app.appliedRevision ? this.state.sync : 'unknown';
          this.setState({ ...this.state, sync, problem: `${problem}; the last revision that loaded is still in use` });
          return this.good.snapshot;
        }
        failures.push({ basis, problem });
      }
    }

    this.good = undefined;
    this.setState({
      isLoaded: true,
      sync: 'unknown',
      overrides: effectsOf(edits, { sync: 'unknown', override: app.syncOverride }),
      problem: failures.map(({ problem }) => problem).join('; ') || undefined,
    });
    return this.empty;
  }

  /** What follows from an edit must never become the baseline, so an edited app is loaded as Git has it or not at all. */
  private attempts(resource: JsonObject, edits: readonly Edited[]): Attempt[] {
    const live = this.loaders.map((loader, index) => ({
      basis: loader.basis,
      run: () => this.read(loader, index, resource, this.context),
    }));
    const index = this.loaders.findIndex(({ basis }) => basis === 'rendered');
    const [loader, asItIs] = [this.loaders[index], live[index]];
    // A suspended source has an outdated artifact.
    if (!loader || !asItIs || !edits.some(({ key, edit }) => edit || isSource(key))) return live;

    const run = async (): Promise<Loaded> => {
      const context = { ...this.context, objects: lookupAsInGit(this.context.objects, resource, edits) };
      const inGit = await this.read(loader, this.loaders.length, asInGit(resource, edits), context);
      const edited = await asItIs.run().catch((error: unknown) => {
        if (!(error instanceof DisplayableError)) throw error;
      });
      if (!edited) return { ...inGit, sync: 'unknown', override: undefined };
      const differences = differencesBetween(inGit.snapshot, edited.snapshot);
      return { ...edited, snapshot: inGit.snapshot, problem: inGit.problem, differences };
    };
    return [{ basis: 'rendered', run }, ...(edits.some(({ edit }) => edit) ? [] : live)];
  }

  private async read(loader: BasisLoader, builder: number, resource: JsonObject, context: AppContext): Promise<Loaded> {
    const inputs = await loader.inputs(resource, context);
    const snapshot = await (this.builders[builder] as SnapshotBuilder).build(inputs);
    const { sync = inputs.sync, problem } = inputs.assess?.(snapshot) ?? {};
    return { snapshot, sync, problem, override: inputs.override };
  }

  private isStillWanted(basis: Basis): boolean {
    const { good, state, resource, app, edits } = this;
    const isSame = isDeepStrictEqual([good?.spec, good?.edits], [resource.spec, edits]);
    return state.basis === basis && good?.app.revision === app.revision && isSame;
  }

  /** The state keeps its identity while it is the same, so that nothing is indexed or scanned again. */
  private setState(loaded: Pick<AppState, 'isLoaded' | 'basis' | 'sync' | 'problem' | 'overrides'>): void {
    const { isLoaded, basis, sync, problem, overrides } = loaded;
    const state = { ...this.app, id: this.name, isLoaded, basis, sync, problem, ...(overrides && { overrides }) };
    if (!isDeepStrictEqual(state, this.state)) this.state = state;
  }
}

/** The first that covers a field explains it, so edits come before syncs, and those before suspensions. */
function effectsOf(
  edits: readonly Edited[],
  { sync, override, differences }: Pick<Loaded, 'sync' | 'override' | 'differences'>,
): OverrideEffect[] | undefined {
  const ofHalt = ({ key, halt }: Edited): OverrideEffect[] => {
    if (!halt) return [];
    if (isSource(key)) return [{ override: halt, manifests: differences ?? new Map() }];
    // A suspension does nothing until there is a commit for it to hold back.
    return [{ override: halt, manifests: halt.type === 'deletion' || sync === 'behind' ? undefined : new Map() }];
  };
  const effects = [
    ...edits.flatMap(({ edit }) => (edit ? { override: edit, manifests: differences } : [])),
    ...(override ? [{ override }] : []),
    ...edits.flatMap(({ undone }) => (undone && sync === 'behind' ? { override: undone } : [])),
    ...edits.flatMap(ofHalt),
  ];
  return effects.length > 0 ? effects : undefined;
}
