// Fetches an Application's sources, and works out whether Argo CD has applied them.

import { hashOfText } from '../../../compare/hash.js';
import { DisplayableError } from '../../../util/errors.js';
import { type JsonObject, listAt, objectsAt, stringAt, stringifyJson, stringsAt } from '../../../util/json.js';
import { quote, shorten } from '../../../util/text.js';
import type { SyncState } from '../../apps.js';
import { derivedTree, deriveOnce, filesOf, idOfTree } from '../../fetch/derived-tree.js';
import type { Fetcher } from '../../fetch/fetcher.js';
import { type Tree, UnreachableError } from '../../fetch/tree.js';
import { isRange } from '../../fetch/versions.js';
import { digestOf } from '../../render/pool.js';
import type { AppContext, AppInputs } from '../adapter.js';
import { fetcherFor } from './credentials.js';
import { Installation } from './installation.js';
import { findSyncOverride } from './manual-sync.js';
import { type FetchedSource, type PlanContext, planApplication, primaryOf, typeOf } from './plan.js';
import {
  currentComparison,
  hasSameSources,
  instanceNameOf,
  latestFullApply,
  revisionsOf,
  sourcesOf,
  syncStateOf,
} from './status.js';

const COMMIT = /^[\da-f]{40}(?:[\da-f]{24})?$/;
const DIGEST = /^sha\d+:[\da-f]+$/;
/** Argo CD takes `1` and `1.2` for versions, and not for ranges. */
const VERSION = /^v?\d+(?:\.\d+){0,2}(?:[-+][\w.+-]+)?$/;

export async function applicationInputs(application: JsonObject, context: AppContext): Promise<AppInputs> {
  const sources = sourcesOf(application.spec);
  checkReproducible(application, sources);
  const installation = new Installation(application, context.objects);
  const fetcher = fetcherFor(application, context);
  const wanted = revisionsOf(currentComparison(application));
  const [fetched, settings, project, capabilities] = await Promise.all([
    Promise.all(sources.map((source, index) => fetchSource(source, fetcher, wanted[index]))),
    installation.settings(),
    installation.project(),
    context.capabilities(),
  ]);

  const sync = syncStateOf(
    application,
    fetched.map(({ revision }) => revision),
  );
  // Only Argo CD checks signatures, and what it has not accepted must not become the baseline.
  const needsSignatures = listAt(project, 'signatureKeys').length > 0 || project?.sourceIntegrity;
  if (context.api && !context.isPast && sync !== 'applied' && needsSignatures) {
    throw new DisplayableError('its project requires signatures, and Argo CD has not applied the latest revision');
  }

  const planContext = { application, settings, capabilities, fetcher };
  const { source, tree } = primaryOf(fetched);
  const version = hashOfText(
    stringifyJson([
      [application.spec, instanceNameOf(application), settings, capabilities],
      fetched.map((each) => [idOfTree(each.tree), each.revision]),
    ]),
  );
  const settled = sync === 'behind' ? await behindUnlessUntouched(fetched, planContext, version) : sync;
  return {
    // A commit that was fetched by its id is still shown with the range that selected it.
    revision: COMMIT.test(tree.revision.ref ?? '')
      ? { ...tree.revision, ref: stringAt(source, 'targetRevision') }
      : tree.revision,
    tree,
    version,
    defaultNamespace: stringAt(application, 'spec', 'destination', 'namespace'),
    sync: settled,
    override: settled === 'applied' ? undefined : await findSyncOverride(application, fetched),
    plan: (edited) =>
      planApplication(
        fetched.map((each) => (each.tree === tree && edited ? { ...each, tree: edited } : each)),
        planContext,
      ),
  };
}

function checkReproducible(application: JsonObject, sources: readonly JsonObject[]): void {
  if (sources.length === 0) throw new DisplayableError('it has no source');
  const invalid = objectsAt(application, 'status', 'conditions').find(({ type }) => type === 'InvalidSpecError');
  if (invalid) throw new DisplayableError(`Argo CD rejects it: ${shorten(stringAt(invalid, 'message') ?? '', 200)}`);
  // A plugin can claim a source by the files in it. Only the status shows that.
  const types = [stringAt(application, 'status', 'sourceType'), ...stringsAt(application, 'status', 'sourceTypes')];
  if (sources.some(({ plugin }) => plugin) || types.includes('Plugin')) {
    throw new DisplayableError('it is rendered by a plugin, and driftgate runs none');
  }
}

/** `wanted` is the revision that Argo CD has resolved the source to. */
async function fetchSource(source: JsonObject, fetcher: Fetcher, wanted: string | undefined): Promise<FetchedSource> {
  const url = stringAt(source, 'repoURL') ?? '';
  const target = stringAt(source, 'targetRevision') || undefined;
  // Argo CD's own answer for a range is exact, whichever version of it is running.
  const range = target && !VERSION.test(target) && isRange(target) ? target : undefined;
  const resolved = (pattern: RegExp): string | undefined => (range && pattern.test(wanted ?? '') ? wanted : undefined);

  if (typeOf(source) === 'oci') {
    const digest = DIGEST.test(target ?? '') ? target : resolved(DIGEST);
    const tree = await fetcher.oci({ url, digest, semver: range, tag: target });
    return { source, tree: await withoutChartDirectory(tree, source), revision: tree.revision.revision ?? '' };
  }
  if (typeOf(source) === 'chart') {
    const repository = url.includes('://') ? url : `oci://${url}`;
    const version = resolved(VERSION) ?? target;
    const tree = await fetcher.chart({ repository, name: stringAt(source, 'chart') ?? '', version });
    return { source, tree, revision: (VERSION.test(version ?? '') ? version : tree.revision.ref) ?? '' };
  }

  const git = (selector: { ref?: string; semver?: string }): Promise<Tree> =>
    fetcher.git({ url, submodules: true, ...selector });
  const commit = resolved(COMMIT);
  if (commit) return { source, tree: await git({ ref: commit }), revision: commit };
  if (range && source.tagPrefix) {
    throw new DisplayableError(`only Argo CD can resolve ${quote(range)} with a tagPrefix, and it has not yet`);
  }
  const tree = await git(range ? { semver: range } : { ref: target }).catch((error: unknown) => {
    // A branch may have a name such as 1.x.
    if (range && /^[\w.]+$/.test(range) && !(error instanceof UnreachableError)) return git({ ref: range });
    throw error;
  });
  return { source, tree, revision: tree.revision.revision ?? '' };
}

/** A chart's archive has its files in a directory with the chart's name, which Argo CD takes as the root. */
function withoutChartDirectory(tree: Tree, source: JsonObject): Promise<Tree> {
  const prefix = `${stringAt(source, 'repoURL')?.split('/').at(-1)}/`;
  const paths = tree.files.map(({ path }) => path);
  const isChart = paths.includes(`${prefix}Chart.yaml`) && paths.every((path) => path.startsWith(prefix));
  if (!isChart || `${stringAt(source, 'path')}/`.replace(/^\.\//, '').startsWith(prefix)) return Promise.resolve(tree);
  return deriveOnce(tree, 'chart', async () =>
    derivedTree(
      tree.revision,
      filesOf(tree).map(([path, file]) => [path.slice(prefix.length), file]),
    ),
  );
}

/** Argo CD does not sync a commit that changes nothing for the app, and the app's inputs are then still those that it applied. */
async function behindUnlessUntouched(
  fetched: FetchedSource[],
  context: PlanContext,
  version: string,
): Promise<SyncState> {
  const applied = latestFullApply(context.application);
  const revisions = revisionsOf(applied);
  const isComparable = fetched.every(
    ({ revision }, at) => revision === revisions[at] || COMMIT.test(revisions[at] ?? ''),
  );
  if (!isComparable || !hasSameSources(context.application, applied)) return 'behind';

  const digest = async (sources: FetchedSource[]): Promise<string> => {
    const { plain, units } = await planApplication(sources, context);
    return stringifyJson([plain.map(({ list }) => list), units.map((unit) => digestOf(unit))]);
  };
  const compare = async (): Promise<SyncState> => {
    const earlier = fetched.map(async (each, at): Promise<FetchedSource> => {
      const revision = revisions[at] ?? '';
      if (revision === each.revision) return each;
      const { tree } = await fetchSource({ ...each.source, targetRevision: revision }, context.fetcher, undefined);
      return { source: each.source, tree, revision };
    });
    return (await digest(await Promise.all(earlier))) === (await digest(fetched)) ? 'applied' : 'behind';
  };
  // The applied commit may be gone after a forced push, which is a move too.
  return deriveOnce(context.application, version, () =>
    compare().catch((error: unknown): SyncState => {
      if (!(error instanceof DisplayableError)) throw error;
      return 'behind';
    }),
  );
}
