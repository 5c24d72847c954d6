// Turns a command's flags into its configuration, desired state, cluster connection and scan.

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Baseline } from '../baseline/baseline.js';
import { parentKindsOf } from '../baseline/derived.js';
import type { DesiredState } from '../baseline/desired-state.js';
import { adaptersFor } from '../baseline/discover/adapters.js';
import { Discovery, isAppNamed } from '../baseline/discover/discovery.js';
import type { FetchOptions } from '../baseline/fetch/fetcher.js';
import { Tracker, type TrackerOptions, totalFailureOf } from '../baseline/tracker.js';
import { Api } from '../cluster/client.js';
import { resolveKind } from '../cluster/discovery.js';
import { type KnativeOptions, readKnativeConfig } from '../cluster/knative-config.js';
import type { ClusterOptions } from '../cluster/kubeconfig.js';
import { type LiveObjects, liveCluster } from '../cluster/live-objects.js';
import { editFinder } from '../drift/app-edits.js';
import { planScan } from '../drift/batches.js';
import { Doubts } from '../drift/doubts.js';
import { sourceErrors } from '../drift/file-problems.js';
import { type Drifted, isDrifted, isInSync } from '../drift/inspect.js';
import type { Finding, Report } from '../drift/report.js';
import { NOTHING_OWNED } from '../drift/report-builder.js';
import { scan } from '../drift/scan.js';
import { isTarget, mayRead, type Scope, type Target } from '../drift/scope.js';
import { kindId, type ResourceName, resourceOf } from '../kube/key.js';
import { parseSelector } from '../kube/selector.js';
import { type Config, loadConfig, type PolicyFile, readPolicyFiles, type SourceConfig } from '../policy/load.js';
import { DisplayableError } from '../util/errors.js';
import { quote } from '../util/text.js';
import { startParser } from '../yaml/parser-thread.js';
import { diskCacheIn } from './cache.js';
import type { SourceFlags } from './flags.js';
import { Loading } from './loading.js';
import { closingOnSignal } from './signals.js';
import { splitTarget } from './targets.js';
import { Progress } from './terminal.js';

export function configure(flags: SourceFlags, files: readonly PolicyFile[]): Config {
  const given = checkoutIn(flags) ? undefined : sourceIn(flags);
  const config = loadConfig(files, flags.mode);
  return given ? { ...config, sources: [given, ...config.sources] } : config;
}

export async function readConfig(flags: SourceFlags): Promise<Config> {
  return configure(flags, await readPolicyFiles(flags.policy ?? []));
}

/** Throws if no source is configured. */
export async function readConfigWithSource(flags: SourceFlags): Promise<Config> {
  const config = await readConfig(flags);
  if (config.sources.length === 0) {
    throw new DisplayableError('a source is needed: --repo, or a GitSource under --policy');
  }
  return config;
}

/** With `--no-discover`, only a source can say what to compare. */
export function readScanConfig(flags: SourceFlags): Promise<Config> {
  return flags.discover === false ? readConfigWithSource(flags) : readConfig(flags);
}

/** With `--discover`, a local Git checkout is no source of its own. It stands in for the repository that it clones. */
function checkoutIn({ discover, repo, ref, path }: SourceFlags): FetchOptions['checkout'] {
  return discover && repo && !path && existsSync(join(repo, '.git')) ? { path: repo, ref } : undefined;
}

export function isDiscovering(flags: SourceFlags, config: Config): boolean {
  return flags.discover ?? (config.sources.length === 0 || flags.helm === true);
}

export function fetchOptionsIn(flags: SourceFlags): FetchOptions {
  return {
    allowHost: flags.allowHost,
    credentials: flags.credentials,
    checkout: checkoutIn(flags),
    diskCache: diskCacheIn(flags),
  };
}

function sourceIn(flags: SourceFlags): SourceConfig | undefined {
  const { repo, ref, path, defaultNamespace, releaseName, values, fetch, tokenFile, sshKeyFile, knownHostsFile } =
    flags;
  const auth = { tokenFile, sshKeyFile, knownHostsFile };
  if (repo) {
    const helm = releaseName || values ? { releaseName, valueFiles: values } : undefined;
    return { name: '--repo', repo, ref, path, defaultNamespace, fetch, helm, auth };
  }
  const [stray] =
    Object.entries({ ref, path, defaultNamespace, releaseName, values, fetch, ...auth }).find(([, value]) => value) ??
    [];
  if (stray) throw new DisplayableError(`--${stray.replace(/[A-Z]/g, '-$&').toLowerCase()} needs --repo`);
  return undefined;
}

/** Loads every source once. Throws if one does not load, or if two conflict. */
export function loadDesiredState(config: Config, flags: SourceFlags = {}): Promise<DesiredState> {
  return withTracker(config, fetchOptionsIn(flags), async ({ current, errors: [error] }) => {
    if (error) throw error;
    return current;
  });
}

/** Loads every source once, and keeps the sources open for `work`. A source that fails is in the tracker's errors. */
export async function withTracker<T>(
  config: Config,
  options: LoadOptions,
  work: (tracker: Tracker) => Promise<T>,
): Promise<T> {
  startParser();
  const loading = new Loading();
  const tracker = await Tracker.open(config, { ...options, onProgress: loading.onProgress });
  try {
    await closingOnSignal(tracker, async () => {
      await options.findApps?.(tracker);
      await loading.during(() => tracker.refresh());
    });
    return await (options.workHandlesSignals ? work(tracker) : closingOnSignal(tracker, () => work(tracker)));
  } finally {
    await tracker.close();
  }
}

interface LoadOptions extends TrackerOptions {
  /** Gives the tracker its apps, before anything is loaded. */
  findApps?(tracker: Tracker): Promise<void>;
  workHandlesSignals?: boolean;
}

export interface ScanFlags extends SourceFlags, ClusterOptions, KnativeOptions {
  namespace?: string;
  selector?: string;
  extra?: boolean;
  serverDryRun?: boolean;
  /** Only `diff` sets this, because only it reports guardrail violations. */
  seeksViolations?: boolean;
  /** Only `history` sets this, because it needs nothing of a latest commit that is broken or empty. */
  readsPast?: boolean;
  /** Leaves `drifted` empty. Each of those holds a live object and its forms, many times the size of its finding. */
  needsOnlyReport?: boolean;
  /** An open etcd snapshot, which is read in place of the cluster. */
  snapshot?: Api;
}

/** What a command that compares Git with the cluster starts from. */
export interface Session {
  api: Api;
  tracker: Tracker;
  /** Undefined if discovery is off. */
  discovery: Discovery | undefined;
  /** Undefined if no dry run may be sent. */
  doubts: Doubts | undefined;
  desired: DesiredState;
  scope: Scope;
  progress: Progress;
}

export interface Scanned extends Session {
  report: Report;
  /** These are in the same order as the report's findings. */
  drifted: Drifted[];
  inSync: ResourceName[];
}

/** Runs a scan, and keeps the sources and the cluster open for `work`. */
export function withScan<T>(
  names: readonly string[],
  flags: ScanFlags,
  work: (scanned: Scanned) => Promise<T>,
): Promise<T> {
  return withSession(names, flags, async (session) => {
    const { api, tracker, desired, scope, progress } = session;
    const found = new Map<Finding, Drifted>();
    const inSync: ResourceName[] = [];
    let planned = desired;
    const report = await scan({
      cluster: liveCluster(api),
      doubts: session.doubts,
      desired,
      scope,
      sourceErrors: tracker.statuses().flatMap(sourceErrors),
      onPlanned: (state) => {
        planned = state;
      },
      onInspection: (each) => {
        if (isDrifted(each) && !flags.needsOnlyReport) found.set(each.finding, each);
        else if (isInSync(each)) inSync.push(resourceOf(each.key));
      },
      onProgress: progress.compared,
    });
    progress.clear();
    if (desired.baseline.size + report.summary.objects + report.errors.length === 0) {
      report.errors.push({ type: 'no-basis', message: NOTHING_OWNED });
      report.summary.errors++;
    }
    return work({
      ...session,
      desired: planned,
      report,
      drifted: report.findings.flatMap((each) => found.get(each) ?? []),
      inSync,
    });
  });
}

/** With `isLongRunning`, every source must load, and `work` handles signals itself. */
export async function withSession<T>(
  names: readonly string[],
  flags: ScanFlags,
  work: (session: Session) => Promise<T>,
  isLongRunning = false,
): Promise<T> {
  const selector = flags.selector === undefined ? undefined : parseSelector(flags.selector);
  const written = names.map(splitTarget);
  const config = await readScanConfig(flags);
  const progress = new Progress();

  // The connection is made when it is first needed, so that a bad source is reported even with no cluster.
  let connecting: Promise<Api | undefined> | undefined;
  const connect = (): Promise<Api | undefined> => {
    connecting ??= flags.snapshot ? Promise.resolve(flags.snapshot) : Api.connect(flags);
    return connecting;
  };
  const requireApi = async (): Promise<Api> => (await connect()) ?? Api.require(flags);

  let discovery: Discovery | undefined;
  const findApps = async (tracker: Tracker): Promise<void> => {
    if (isDiscovering(flags, config)) discovery = await discoverApps(await requireApi(), tracker, flags);
  };

  const open = async (tracker: Tracker): Promise<T> => {
    if (!flags.readsPast)
      usableState(tracker, isLongRunning && hasFailedSource(tracker) ? 'every source' : 'any source');
    const api = await requireApi();
    const knative = await readKnativeConfig(liveCluster(api), flags);
    if (knative) tracker.setKnativeConfig(knative);
    const desired = tracker.current;
    const targets = await Promise.all(written.map(({ kind, name }) => targetOf(api, desired.baseline, kind, name)));
    const sources = flags.app === undefined ? undefined : sourcesNamed(flags.app, config, desired);
    const scope: Scope = { namespace: flags.namespace, selector, targets, extra: flags.extra ?? false, sources };
    if (targets.length > 0 && !desired.baseline.isPartial && desired.baseline.unread().length === 0 && !scope.extra) {
      await checkTargets(names, scope, liveCluster(api), desired);
    }
    return work({
      api,
      tracker,
      discovery,
      doubts: flags.serverDryRun && !flags.snapshot ? new Doubts(liveCluster(api)) : undefined,
      desired,
      scope,
      progress,
    });
  };

  const guardrails = flags.seeksViolations ? config.guardrails : [];
  const options = {
    ...fetchOptionsIn(flags),
    hasSnapshotApps: flags.snapshot !== undefined,
    api: connect,
    findApps,
    workHandlesSignals: isLongRunning,
  };
  try {
    return await withTracker({ ...config, guardrails }, options, open);
  } finally {
    progress.clear();
    (await connecting?.catch(() => undefined))?.close();
  }
}

/** Gives the tracker the cluster's apps, which load with its next refresh. */
export async function discoverApps(api: Api, tracker: Tracker, flags: SourceFlags): Promise<Discovery> {
  const discovery = new Discovery(api, tracker, adaptersFor(flags), flags.app, editFinder(liveCluster(api)));
  await discovery.list();
  return discovery;
}

/** A broken file does not count: a scan reports it, and compares the rest. */
function hasFailedSource(tracker: Tracker): boolean {
  return tracker.statuses().some((status) => totalFailureOf(status) || status.conflicts.length > 0);
}

export function sourcesNamed(name: string, { sources }: Config, { apps }: DesiredState): Set<string> {
  const names = [
    ...sources.flatMap((source) => (source.name === name ? name : [])),
    ...apps.all.flatMap((app) => (isAppNamed(app, name) ? app.id : [])),
  ];
  if (names.length === 0) throw new DisplayableError(`no app is named ${quote(name)}; \`driftgate status\` lists them`);
  return new Set(names);
}

/** Throws if there is nothing to compare, so that an empty baseline is never reported as "in sync". */
export function usableState({ current, errors }: Tracker, need: 'every source' | 'any source'): DesiredState {
  // With discovery, an owned object can have a baseline of its own, so only a scan can tell.
  const isEmpty = current.baseline.size === 0 && !current.apps.isDiscovering;
  const unexpected = errors.find((error) => !(error instanceof DisplayableError));
  if (unexpected || ((need === 'every source' || isEmpty) && errors.length > 0)) throw unexpected ?? errors[0];
  if (isEmpty) throw new DisplayableError('the source contains no manifests; `driftgate check` lists what it skips');
  return current;
}

/** Looks in Git first, because Git may declare a kind that the cluster does not serve. */
async function targetOf(api: Api, baseline: Baseline, kind: string, name?: string): Promise<Target> {
  const inGit = baseline.all().flatMap(({ key }) => (key.kind.toLowerCase() === kind.toLowerCase() ? key : []));
  const kinds = [...new Map(inGit.map((key) => [key.group, key])).values()];
  return { kinds: kinds.length > 0 ? kinds : await resolveKind(api, kind), name };
}

async function checkTargets(
  names: readonly string[],
  scope: Scope,
  cluster: LiveObjects,
  before: DesiredState,
): Promise<void> {
  const { desired, batches } = await planScan(cluster, before, scope);
  const known = batches.flatMap(({ declared, listed }) => [...declared.map(({ key }) => key), ...listed]);
  const where = scope.namespace ? ` in namespace ${scope.namespace}` : '';
  for (const [index, target] of scope.targets.entries()) {
    const name = quote(names[index] ?? '');
    const found = known.filter((key) => isTarget(target, key));
    if (found.length > 0 && found.every((key) => !mayRead(desired.policies, key))) {
      throw new DisplayableError('Secrets are compared only where a DriftPolicy names the kind Secret');
    }
    if (found.length > 0) continue;
    const { isDiscovering: byMarker } = desired.apps;
    const unknown = new DisplayableError(`${byMarker ? 'no source or app owns' : 'Git declares no'} ${name}${where}`);
    if (!byMarker && !target.kinds.some((kind) => parentKindsOf(kindId(kind)).length > 0)) throw unknown;
    // An object that only its marker or its parent makes owned has to be looked for in the cluster.
    const only = { ...scope, targets: [target], selector: undefined };
    const { summary, errors } = await scan({ cluster, desired, scope: only, sourceErrors: [], skipWarnings: true });
    if (summary.objects === 0 && errors.every(({ kind }) => !kind)) throw unknown;
  }
}
