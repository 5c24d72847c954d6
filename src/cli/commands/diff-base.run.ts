// Runs `diff --base`, which shows what merging into a branch would do.

import { filesReadBy } from '../../baseline/declared-files.js';
import { adaptersFor } from '../../baseline/discover/adapters.js';
import { Discovery } from '../../baseline/discover/discovery.js';
import type { Keep } from '../../baseline/discover/repository.js';
import { mergeOf } from '../../baseline/past/merge.js';
import { WorkingCopy } from '../../baseline/past/working-copy.js';
import { Api } from '../../cluster/client.js';
import { readKnativeConfig } from '../../cluster/knative-config.js';
import { liveCluster } from '../../cluster/live-objects.js';
import { editFinder } from '../../drift/app-edits.js';
import { Doubts } from '../../drift/doubts.js';
import type { Target } from '../../drift/scope.js';
import { describeObject, type ObjectKey } from '../../kube/key.js';
import { parseSelector } from '../../kube/selector.js';
import { sarifOf } from '../../output/sarif.js';
import type { SourceConfig } from '../../policy/load.js';
import { sidesInCluster } from '../../tools/merge-preview/cluster-apps.js';
import type { Live } from '../../tools/merge-preview/live.js';
import { MergeLoader, sideOfSources } from '../../tools/merge-preview/load.js';
import { alertsOf, describeError, formatPreview, previewComment } from '../../tools/merge-preview/output.js';
import { previewMerge } from '../../tools/merge-preview/preview.js';
import { isLost, type Preview } from '../../tools/merge-preview/report.js';
import type { Side, Sides } from '../../tools/merge-preview/side.js';
import { DisplayableError } from '../../util/errors.js';
import { packageVersion } from '../../util/files.js';
import { quote } from '../../util/text.js';
import { keeping, requireCheckout, uncommittedWarning, type WorkTreeFlags } from '../checkout.js';
import { Loading } from '../loading.js';
import { fetchOptionsIn, readConfig, type ScanFlags } from '../session.js';
import { kindsNamed, splitTarget } from '../targets.js';
import { EXIT, Progress, printErrors, printJson, wantsColour } from '../terminal.js';

export interface DiffBaseFlags extends ScanFlags, WorkTreeFlags {
  base: string;
  live?: boolean;
  output: string;
}

interface Loaded {
  clusters: Sides[];
  live?: Live;
}

/** What is rendered: hand-written sources, and the apps if `apps` names their repository. */
interface Inputs {
  loader: MergeLoader;
  sources: SourceConfig[];
  apps: SourceConfig | undefined;
}

export async function diffBase(names: readonly string[], flags: DiffBaseFlags): Promise<void> {
  const preview = await keeping((keep) => previewOf(names, flags, keep));
  const errors = preview.errors.map(describeError);
  if (flags.output === 'json') printJson(preview);
  else if (flags.output === 'sarif') printJson(sarifOf(alertsOf(preview), { ...preview, errors }, packageVersion()));
  else
    process.stdout.write(flags.output === 'markdown' ? previewComment(preview) : formatPreview(preview, wantsColour()));
  printErrors(errors, flags.output);
  const isObjected = preview.violations.length > 0 || preview.hotfixes?.some(isLost);
  process.exitCode = errors.length > 0 ? EXIT.error : isObjected ? EXIT.drift : EXIT.clean;
}

async function previewOf(names: readonly string[], flags: DiffBaseFlags, keep: Keep): Promise<Preview> {
  const selector = flags.selector === undefined ? undefined : parseSelector(flags.selector);
  const root = requireCheckout(flags, '--base');
  // --ref names what is merged, and not the branch that the source follows.
  const config = await readConfig({ ...flags, repo: root, ref: undefined, discover: false });
  const merge = await mergeOf(keep(await WorkingCopy.open(root)), { ...flags, head: flags.ref });
  const loading = new Loading();
  const loader = new MergeLoader(merge, config, { ...fetchOptionsIn(flags), onProgress: loading.onProgress }, keep);
  // Only the flags decide, so that a kubeconfig that happens to exist never changes what is checked.
  const isLive = Boolean(flags.live || flags.context || flags.kubeconfig || flags.as);
  const inputs = await inputsOf(loader, flags, isLive);
  const { clusters, live } = await loading.during(() =>
    isLive ? loadWithCluster(inputs, flags, keep) : loadOffline(inputs),
  );

  const sides = clusters.flatMap(({ before, after }) => [before ?? [], after ?? []].flat());
  checkRendered(sides, inputs, root);
  const keys = sides.flatMap(({ objects }) => objects.map(({ key }) => key));
  const targets = names.map((name) => targetOf(name, keys));
  const scope = { namespace: flags.namespace, selector, targets, extra: false };
  const preview = await new Progress().during(
    () => 'Comparing ...',
    () => previewMerge({ merge, clusters, scope, app: flags.app, live }),
  );
  const read = new Set(sides.flatMap(({ desired }) => desired.baseline.snapshots.flatMap(filesReadBy)));
  const uncommitted = await uncommittedWarning(root, { ...flags, discover: inputs.apps !== undefined }, read);
  preview.warnings.push(...(live ? generatorWarnings(keys) : []), ...(uncommitted ? [uncommitted] : []));
  return preview;
}

async function inputsOf(loader: MergeLoader, flags: DiffBaseFlags, isLive: boolean): Promise<Inputs> {
  const [repository, ...gitSources] = (await loader.affectedSources()) as [SourceConfig, ...SourceConfig[]];
  const isNamed = flags.path !== undefined || (flags.repo !== undefined && gitSources.length === 0);
  const isUnsaid = !isNamed && gitSources.length === 0;
  if (flags.discover ?? (isUnsaid && (isLive || (await loader.declaresApps(repository))))) {
    if (isLive && flags.path)
      throw new DisplayableError("with a cluster, --discover follows that cluster's own apps; leave out --path");
    return { loader, sources: gitSources, apps: repository };
  }
  return { loader, sources: isNamed || isUnsaid ? [repository, ...gitSources] : gitSources, apps: undefined };
}

async function loadOffline({ loader, sources, apps }: Inputs): Promise<Loaded> {
  const clusters = apps ? await loader.clusters(apps) : [];
  if (sources.length === 0) return { clusters };
  const [before, after] = (await loader.trackers(sources, { keepsAlternatives: true })).map(sideOfSources);
  return { clusters: [...clusters, { before, after }] };
}

async function loadWithCluster({ loader, sources, apps }: Inputs, flags: DiffBaseFlags, keep: Keep): Promise<Loaded> {
  const api = await Api.require(flags);
  keep({ close: async () => api.close() });
  const cluster = liveCluster(api);
  const [tracker, merged] = await loader.trackers(sources, { api: async () => api });
  const knative = await readKnativeConfig(cluster, flags);
  if (knative) for (const each of [tracker, merged]) each.setKnativeConfig(knative);
  const adapters = adaptersFor({});
  if (apps) {
    await new Discovery(api, tracker, adapters, undefined, editFinder(cluster)).list();
    await tracker.refresh();
  }
  const sides = await sidesInCluster({ api, adapters, tracker, keep }, merged);
  // Two sources that declare one object leave no telling which of them this cluster follows.
  const [conflict] = [tracker, merged].flatMap((each) => each.statuses().flatMap(({ conflicts }) => conflicts));
  if (conflict) throw conflict;
  const doubts = flags.serverDryRun ? new Doubts(cluster) : undefined;
  return {
    clusters: [sides],
    live: { name: api.context ?? api.location, cluster, desired: tracker.current, doubts },
  };
}

/** Throws if nothing was rendered from the checkout, so that this is never reported as "no change". */
function checkRendered(sides: readonly Side[], { apps }: Inputs, root: string): void {
  if (sides.some(({ failures, desired }) => failures.length > 0 || desired.apps.discoveryProblems?.length)) return;
  const hasApps = sides.some(({ desired }) => desired.apps.all.length > 0);
  if (apps && !hasApps) {
    throw new DisplayableError(
      'found no Application, Kustomization or HelmRelease; name manifests with --no-discover --path',
    );
  }
  if (sides.some(({ objects }) => objects.some(({ source }) => source.location === root))) return;
  throw new DisplayableError(
    apps
      ? "no app reads the base's branch of this checkout; compare `git remote -v` and --base with `driftgate status`"
      : 'the source contains no manifests; `driftgate check` lists what it skips',
  );
}

function targetOf(text: string, keys: readonly ObjectKey[]): Target {
  const { kind, name } = splitTarget(text);
  const kinds = kindsNamed(
    kind,
    keys.filter((key) => name === undefined || key.name === name),
  );
  if (kinds.length === 0) throw new DisplayableError(`Git declares no ${quote(text)}, before the merge or after it`);
  return { kinds, name };
}

function generatorWarnings(keys: readonly ObjectKey[]): string[] {
  const names = new Set(
    keys.filter(({ kind }) => kind === 'ApplicationSet' || kind === 'ResourceSet').map(describeObject),
  );
  return Array.from(names, (name) => `${name} is not expanded, so its apps are taken as the cluster has them now`);
}
