// Keeps the desired state current. Each source has its own revision, health and age, and a source that fails keeps
// its last good snapshot without affecting the others. A broken file affects only its own objects.

import { isDeepStrictEqual } from 'node:util';
import { capabilitiesOf } from '../cluster/capabilities.js';
import type { Api } from '../cluster/client.js';
import type { KnativeConfig } from '../compare/knative/config.js';
import type { KindInfo } from '../compare/schema/kinds.js';
import type { Config, SourceConfig } from '../policy/load.js';
import { within } from '../util/async.js';
import { DisplayableError } from '../util/errors.js';
import { Paced } from '../util/paced.js';
import { type AppState, Apps } from './apps.js';
import { conflictError } from './baseline.js';
import type { Declared, DeclaredRef, Snapshot } from './declared.js';
import { buildDesiredState, type DesiredState } from './desired-state.js';
import { AppSource } from './discover/app-source.js';
import { Fetcher, type FetchOptions } from './fetch/fetcher.js';
import { type PoolOptions, RendererPool } from './render/pool.js';
import { Source, type SourceContext } from './source.js';

/** Before a denial or a finding, a source older than this is checked again, because the commit may be seconds old. */
export const FRESH_MS = 2000;
/** How long a finding waits for that check. */
export const RECHECK_WAIT_MS = 1500;

/** Apps of apps are followed this deep in one refresh. */
const MAX_APP_DEPTH = 5;

/** `missing` means that the source has never loaded, and `failing` that all or part of it is out of date. */
export type SourceHealth = 'missing' | 'failing' | 'current';

export interface SourceStatus {
  name: string;
  location: string;
  health: SourceHealth;
  snapshot: Snapshot | undefined;
  /** Milliseconds since the snapshot was last confirmed to be the latest. */
  ageMs: number | undefined;
  /** Why the last check failed, if it did. */
  error: unknown;
  /** One for each broken file, kustomization or chart. The rest of the snapshot is current. */
  fileErrors: DisplayableError[];
  /** One for each of its objects that an earlier source declares too. */
  conflicts: DisplayableError[];
}

export interface TrackerEvents {
  /** A source has a new snapshot, or has recovered from a failure. */
  loaded(snapshot: Snapshot): void;
  /** A check has ended with an error, a broken file or a conflict. */
  unhealthy(status: SourceStatus): void;
  /** An app has a new problem. */
  appProblem?(app: AppState): void;
}

export interface TrackerOptions extends FetchOptions, PoolOptions {
  /** Connects to the cluster, if something needs it. */
  api?: () => Promise<Api | undefined>;
  /** Trackers that share one render the same inputs only once. */
  renderer?: RendererPool;
  keepsAlternatives?: boolean;
}

interface SourceState {
  source: Source | AppSource;
  snapshot?: Snapshot;
  /** When the last check began, or failed. */
  checkedAt: number;
  /** When the last successful check began. */
  confirmedAt?: number;
  /** When the last check began that found no broken file either. */
  wholeAt?: number;
  error?: unknown;
  checking?: Promise<void>;
}

export class Tracker implements SourceContext {
  current: DesiredState;
  events: TrackerEvents | undefined;
  /** Called after a refresh. Resolves to the apps that have to load again, because the apps that declare them have. */
  reassess: (() => Promise<string[]>) | undefined;
  readonly fetcher: Fetcher;
  readonly renderer: RendererPool;
  readonly keepsAlternatives: boolean;
  readonly capabilities: SourceContext['capabilities'];
  /** What else uses its fetcher, and is closed with it. */
  readonly dependents: { close(): Promise<void> }[] = [];
  /** The discovered apps, by name. */
  private appStates = new Map<string, SourceState>();
  private discoveryProblems: readonly string[] | undefined;
  /** The hand-written sources, by name, in the order of the configuration. */
  private states = new Map<string, SourceState>();
  private served: readonly KindInfo[] = [];
  private knative: KnativeConfig | undefined;
  private readonly onProgress: PoolOptions['onProgress'];
  /** How many sources and apps are loading. */
  private loading = 0;
  /** A build goes through every object, so apps that load at about the same time share one. */
  private readonly builds = new Paced(() => {
    this.current = this.build();
  });

  private constructor(
    private config: Config,
    options: TrackerOptions,
  ) {
    this.fetcher = new Fetcher(options, options.api);
    this.renderer = options.renderer ?? new RendererPool(options);
    this.onProgress = options.onProgress;
    this.keepsAlternatives = options.keepsAlternatives ?? false;
    this.capabilities = capabilitiesOf(options.api ?? (async () => undefined));
    this.current = buildDesiredState({ ...config, snapshots: [] });
  }

  /** Nothing is fetched until `refresh`. Throws if a source is misconfigured. */
  static async open(config: Config, options: TrackerOptions = {}): Promise<Tracker> {
    const tracker = new Tracker(config, options);
    try {
      for (const source of config.sources) tracker.states.set(source.name, tracker.openSource(source));
    } catch (error) {
      await tracker.close();
      throw error;
    }
    tracker.current = tracker.build();
    return tracker;
  }

  /** Those of the hand-written sources. An app never fails as they do: its state is in `current.apps`. */
  statuses(): SourceStatus[] {
    return Array.from(this.states.values(), (state) => this.statusOf(state));
  }

  sourceNamed(name: string): Source | AppSource | undefined {
    return this.stateNamed(name)?.source;
  }

  /** The worst health of any source, where a conflict or a broken file counts as failing. */
  get health(): SourceHealth | 'none' {
    if (this.states.size + this.appStates.size === 0) return 'none';
    return this.isMissingSource ? 'missing' : this.errors.length > 0 ? 'failing' : 'current';
  }

  get isMissingSource(): boolean {
    return [...this.states.values()].some(({ snapshot }) => !snapshot);
  }

  /** Every source's error, broken files and conflicts. */
  get errors(): unknown[] {
    return this.statuses().flatMap(({ error, fileErrors, conflicts }) => [
      ...(error ? [error] : []),
      ...fileErrors,
      ...conflicts,
    ]);
  }

  /** The age of the oldest snapshot in milliseconds, or 0 if there is none. */
  get ageMs(): number {
    return Math.max(0, ...Array.from(this.states.values(), (state) => ageOf(state) ?? 0));
  }

  /**
   * Returns the age of an object's baseline while its source is failing or its file is broken, Infinity if that has
   * never loaded, and otherwise undefined. An object that is not declared could be in any source, and in any file.
   */
  staleFor(declared: DeclaredRef | undefined): number | undefined {
    const ages = this.statesFor(declared).flatMap(({ snapshot, error, confirmedAt, wholeAt }) => {
      const isBroken = snapshot?.errors?.length && (!declared || this.current.baseline.isInBrokenFile(declared.key));
      if (snapshot && !error && !isBroken) return [];
      return performance.now() - ((isBroken ? wholeAt : confirmedAt) ?? -Infinity);
    });
    return ages.length > 0 ? Math.max(...ages) : undefined;
  }

  /** Checks every source. Never rejects. */
  async refresh(): Promise<void> {
    await this.checkAll([...this.states.values(), ...this.appStates.values()], Infinity);
    for (let depth = 0; depth < MAX_APP_DEPTH; depth++) {
      const names = (await this.reassess?.()) ?? [];
      if (names.length === 0) return;
      await Promise.all(names.map((name) => this.refreshSource(name)));
    }
  }

  /** Checks one source or app. Never rejects. */
  refreshSource(name: string): Promise<void> {
    return this.checkAll([this.stateNamed(name) ?? []].flat(), Infinity);
  }

  /** Like `refreshSource`, for a caller that asks often and need not wait. An app that changes in flight loads again. */
  async refreshUnlessLoading(name: string): Promise<void> {
    if (!this.stateNamed(name)?.checking) await this.refreshSource(name);
  }

  /** Like `refreshSource`, but does not settle for a check in flight, which may have begun before a push. */
  async refreshAnew(name: string): Promise<void> {
    await this.stateNamed(name)?.checking;
    await this.refreshSource(name);
  }

  /** Returns true if `refreshFor` would start a check or wait for one. */
  isDue(declared: DeclaredRef | undefined, maxAgeMs: number): boolean {
    return this.statesFor(declared).some((state) => isDue(state, maxAgeMs));
  }

  /**
   * Checks the source of an object, or every hand-written source if it is unknown, unless it was checked in the last
   * `maxAgeMs`. Callers share a check in flight, and stop waiting for it `waitMs` after it began. Never rejects.
   */
  async refreshFor(declared: DeclaredRef | undefined, maxAgeMs: number, waitMs = Infinity): Promise<void> {
    await this.checkAll(
      this.statesFor(declared).filter((state) => isDue(state, maxAgeMs)),
      waitMs,
    );
    // An object that has left its source may have moved to another.
    if (declared && !this.current.baseline.find(declared.key)) await this.refreshFor(undefined, maxAgeMs, waitMs);
  }

  /** Replaces the list of discovered apps. New ones have no manifests until they are checked. */
  setApps(sources: readonly AppSource[], problems: readonly string[]): void {
    const before = this.appStates;
    const stateOf = (source: AppSource): SourceState => {
      const known = before.get(source.name);
      return known?.source === source ? known : { source, checkedAt: -Infinity };
    };
    this.appStates = new Map(sources.map((source) => [source.name, stateOf(source)]));
    if (!isDeepStrictEqual(problems, this.discoveryProblems)) this.discoveryProblems = problems;
    const hasLeft = [...before].filter(([name, state]) => this.appStates.get(name) !== state);
    if (hasLeft.length > 0 || this.latestApps() !== this.current.apps) this.current = this.build();
    void closeAll(hasLeft.map(([, state]) => state));
  }

  setKnativeConfig(knative: KnativeConfig | undefined): void {
    this.knative = knative;
    this.current = this.build();
  }

  setServedKinds(served: readonly KindInfo[]): void {
    if (served.length === 0 && this.served.length === 0) return;
    this.served = served;
    this.current = this.build();
  }

  /**
   * Loads the sources that are new or changed, and closes those that are gone. The others are left as they are.
   * If a new source does not load, or conflicts with another, this throws and the old configuration stays.
   */
  async reconfigure(config: Config): Promise<void> {
    const states = new Map<string, SourceState>();
    const added: SourceState[] = [];
    try {
      for (const source of config.sources) {
        const known = this.states.get(source.name);
        const state =
          known?.source instanceof Source && isSameSource(known.source.config, source)
            ? known
            : this.openSource(source);
        if (state !== known) added.push(state);
        states.set(source.name, state);
      }
      await Promise.all(added.map(loadOnce));
      const desired = this.build(config, states);
      const isAdded = ({ source }: Declared): boolean => added.some(({ snapshot }) => snapshot?.source === source);
      const conflict = desired.baseline.conflicts.find(({ used, ignored }) => isAdded(used) || isAdded(ignored));
      if (conflict) throw conflictError(conflict, desired.apps);
      this.current = desired;
    } catch (error) {
      await closeAll(added);
      throw error;
    }

    const removed = [...this.states].flatMap(([name, state]) => (states.get(name) === state ? [] : state));
    this.config = config;
    this.states = states;
    for (const { snapshot } of added) if (snapshot) this.events?.loaded(snapshot);
    await closeAll(removed);
  }

  async close(): Promise<void> {
    this.events = undefined;
    // Closing the fetcher ends the downloads that the sources are waiting for.
    await Promise.all([
      closeAll([...this.states.values(), ...this.appStates.values()]),
      ...[...this.dependents, this.fetcher].map((each) => each.close()),
    ]);
  }

  private openSource(config: SourceConfig): SourceState {
    return { source: new Source(config, this), checkedAt: -Infinity };
  }

  private stateNamed(name: string): SourceState | undefined {
    return this.states.get(name) ?? this.appStates.get(name);
  }

  private statesFor(declared: DeclaredRef | undefined): SourceState[] {
    const own = declared && this.stateNamed(declared.source.name);
    return own ? [own] : [...this.states.values()];
  }

  private statusOf(state: SourceState): SourceStatus {
    const { source, snapshot, error } = state;
    const fileErrors = fileErrorsOf(snapshot);
    const lost = this.current.baseline.conflicts.filter(({ ignored }) => ignored.source === snapshot?.source);
    return {
      name: source.name,
      location: source.location,
      health: !snapshot ? 'missing' : error || fileErrors.length > 0 ? 'failing' : 'current',
      snapshot,
      ageMs: ageOf(state),
      error,
      fileErrors,
      conflicts: lost.map((conflict) => conflictError(conflict, this.current.apps)),
    };
  }

  private build(config = this.config, states = this.states): DesiredState {
    const snapshots = [...states.values(), ...this.appStates.values()].flatMap(({ snapshot }) => snapshot ?? []);
    const isPartial = [...states.values()].some(({ snapshot }) => !snapshot);
    const { served, knative } = this;
    return buildDesiredState(
      { ...config, snapshots, isPartial, served, knative, apps: this.latestApps() },
      this.current,
    );
  }

  /** Returns `current.apps` itself if nothing about the apps has changed. */
  private latestApps(): Apps {
    const all = [...this.appStates.values()].flatMap(({ source }) => (source instanceof AppSource ? source.state : []));
    const { apps } = this.current;
    const isSame = all.length === apps.all.length && all.every((app, index) => app === apps.all[index]);
    return isSame && apps.discoveryProblems === this.discoveryProblems
      ? apps
      : new Apps(all, this.discoveryProblems, apps);
  }

  private async checkAll(states: readonly SourceState[], waitMs: number): Promise<void> {
    const checks = states.map((state) => {
      state.checking ??= this.check(state).finally(() => {
        state.checking = undefined;
        const { source } = state;
        if (source instanceof AppSource && source.isOutdated) void this.refreshSource(source.name);
      });
      // An app that changed meanwhile is loaded again. Callers wait for that only once, since it may never stop changing.
      const latest = state.checking.then(() => state.checking);
      return within(state.checkedAt + waitMs - performance.now(), latest);
    });
    await Promise.all(checks);
  }

  private async load(source: SourceState['source']): Promise<Snapshot> {
    const total = this.states.size + this.appStates.size;
    if (this.loading++ === 0) this.onProgress?.('sources', 0, total);
    try {
      return await source.load();
    } finally {
      this.loading--;
      this.onProgress?.('sources', Math.max(total - this.loading, 0), total);
    }
  }

  private async check(state: SourceState): Promise<void> {
    const { source } = state;
    const startedAt = performance.now();
    const before = { ...state, problem: source instanceof AppSource ? source.state.problem : undefined };
    state.checkedAt = startedAt;
    try {
      const snapshot = await this.load(source);
      if (this.stateNamed(source.name) !== state) return;
      confirm(state, snapshot, startedAt);
      const isAppChanged = source instanceof AppSource && source.state !== this.current.apps.named(source.name);
      const isChanged = snapshot !== before.snapshot || isAppChanged;
      const built = isChanged && this.builds.next();
      if (this.loading === 0 || (isChanged && source instanceof Source)) this.builds.hurry();
      await built;
    } catch (error) {
      if (this.stateNamed(source.name) !== state) return;
      Object.assign(state, { error, checkedAt: performance.now() });
    }

    if (source instanceof AppSource && source.state.problem && source.state.problem !== before.problem) {
      this.events?.appProblem?.(source.state);
    }
    const status = this.statusOf(state);
    const isNews = state.snapshot !== before.snapshot || before.error;
    if (state.snapshot && !state.error && isNews) this.events?.loaded(state.snapshot);
    if (status.error || status.fileErrors.length + status.conflicts.length > 0) this.events?.unhealthy(status);
  }
}

function confirm(state: SourceState, snapshot: Snapshot, startedAt: number): void {
  Object.assign(state, { snapshot, confirmedAt: startedAt, error: undefined });
  if (!snapshot.errors?.length) state.wholeAt = startedAt;
}

function fileErrorsOf(snapshot: Snapshot | undefined): DisplayableError[] {
  const errors = (snapshot?.errors ?? []).map(
    ({ problem, file, line }) => new DisplayableError(problem, { file, line }),
  );
  // Overlays that share a broken base have the same error.
  return [...new Map(errors.map((error) => [error.message, error])).values()];
}

/** Returns the error of a source that has given no manifest at all. */
export function totalFailureOf({ error, fileErrors, snapshot }: SourceStatus): unknown {
  return error ?? (snapshot?.manifests.length ? undefined : fileErrors[0]);
}

async function loadOnce(state: SourceState): Promise<void> {
  state.checkedAt = performance.now();
  const snapshot = await state.source.load();
  const [error] = snapshot.manifests.length > 0 ? [] : fileErrorsOf(snapshot);
  if (error) throw error;
  confirm(state, snapshot, state.checkedAt);
}

async function closeAll(states: readonly SourceState[]): Promise<void> {
  await Promise.all(states.map(({ source }) => source.close()));
}

function isDue({ checking, checkedAt }: SourceState, maxAgeMs: number): boolean {
  return checking !== undefined || performance.now() - checkedAt >= maxAgeMs;
}

function ageOf({ confirmedAt }: SourceState): number | undefined {
  return confirmedAt === undefined ? undefined : performance.now() - confirmedAt;
}

/** A source that has only moved to another line of its policy file is the same source. */
function isSameSource(a: SourceConfig, b: SourceConfig): boolean {
  return isDeepStrictEqual({ ...a, definedAt: a.definedAt?.file }, { ...b, definedAt: b.definedAt?.file });
}
