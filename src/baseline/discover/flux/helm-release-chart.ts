// The chart of a HelmRelease, as source-controller packages it: from an artifact, or else from where that is made.

import { describeObject, keyOf, type ObjectKey } from '../../../kube/key.js';
import { DisplayableError } from '../../../util/errors.js';
import {
  type Json,
  type JsonObject,
  objectAt,
  stringAt,
  stringifyJson,
  stringsAt,
  valueAt,
} from '../../../util/json.js';
import { maskUrlCredentials } from '../../../util/redact.js';
import { quote } from '../../../util/text.js';
import { derivedTree, filesOf } from '../../fetch/derived-tree.js';
import { parentOf, SourceFiles, type Tree, UnreachableError } from '../../fetch/tree.js';
import { CHART_FILE, type ChartFetcher, chartFileIn } from '../../render/helm-chart.js';
import { mergeValues, parseValues } from '../../render/helm-values.js';
import { cleanPath } from '../../source.js';
import type { AppContext } from '../adapter.js';
import { controllerFlag } from './controller.js';
import { credentialsOf } from './credentials.js';
import { permittedSourceKey, SOURCE_GROUP, sourceKey, splitRevision, treeOfSource } from './sources.js';

export const HELM_CHART = { group: SOURCE_GROUP, kind: 'HelmChart' };
export const HELM_REPOSITORY = { group: SOURCE_GROUP, kind: 'HelmRepository' };
const SUFFIX_LENGTH = 12;

export interface FluxChart {
  tree: Tree;
  directory: string;
  /** The chart's version, with the suffix that Flux gives it. */
  version: string;
  /** Paths in the tree. Together these files replace the chart's values.yaml. */
  valuesFiles: readonly string[];
  /** The namespace whose HelmRepositories have the credentials for dependencies. */
  namespace: string;
}

export async function chartOf(release: JsonObject, context: AppContext): Promise<FluxChart> {
  const template = objectAt(release, 'spec', 'chart', 'spec');
  if (template) {
    const { namespace, name } = keyOf(release);
    const source = await permittedSourceKey(template.sourceRef, release, context);
    const helmChart = await context.objects.get({ ...source, ...HELM_CHART, name: `${namespace}-${name}` });
    return fromHelmChart(template, source, helmChart, context);
  }

  const key = await permittedSourceKey(valueAt(release, 'spec', 'chartRef'), release, context);
  const source = await context.objects.get(key);
  if (!source) throw new DisplayableError(`its chart, ${describeObject(key)}, does not exist`);
  if (key.kind === 'HelmChart') {
    const spec = objectAt(source, 'spec') ?? {};
    return fromHelmChart(spec, sourceKey(spec.sourceRef, source), source, context);
  }
  const tree = await treeOfSource(key, context);
  const digest = stringAt(source, 'status', 'artifact', 'revision') ?? tree.revision.revision ?? '';
  const hasSuffix = key.kind === 'OCIRepository' && (await tracksDigest(release, context));
  return packaged(tree, key.namespace, hasSuffix ? digest.replace(/.*:/, '').slice(0, SUFFIX_LENGTH) : '');
}

/** A feature gate turns the suffix off. The last attempt shows that too, where the controller's flags cannot be read. */
async function tracksDigest(release: JsonObject, context: AppContext): Promise<boolean> {
  const attempted = stringAt(release, 'status', 'lastAttemptedRevision');
  if (attempted && stringAt(release, 'status', 'lastAttemptedRevisionDigest')) return /\+[\da-f]{12}$/.test(attempted);
  return !(await controllerFlag(release, 'feature-gates', context))?.includes('DisableChartDigestTracking=true');
}

async function fromHelmChart(
  spec: JsonObject,
  sourceRef: ObjectKey,
  helmChart: JsonObject | undefined,
  context: AppContext,
): Promise<FluxChart> {
  const source = await context.objects.get(sourceRef);
  const artifact = objectAt(helmChart, 'status', 'artifact');
  const address = stringAt(source, 'spec', 'url') ?? '';
  const fromOrigin = async (built?: string): Promise<FluxChart> => {
    if (!source) throw new DisplayableError(`its source, ${describeObject(sourceRef)}, does not exist`);
    return buildChart(spec, source, String(valueAt(helmChart, 'metadata', 'generation') ?? 1), built, context);
  };
  if (sourceRef.kind === 'GitRepository' && (await context.fetcher.standsIn(address))) return fromOrigin();
  if (!artifact) {
    // Only Flux checks signatures, and what it has not accepted must not become the baseline.
    if (context.api && spec.verify) throw new DisplayableError('its chart has not been verified yet; see its status');
    return fromOrigin();
  }

  const [url = '', digest = '', version] = ['url', 'digest', 'revision'].map((field) => stringAt(artifact, field));
  const location = `the chart ${stringAt(spec, 'chart')} from ${maskUrlCredentials(address) || describeObject(sourceRef)}`;
  try {
    const tree = await context.fetcher.artifact({ url, digest, revision: { location, ref: version } });
    return await packaged(tree, sourceRef.namespace, '');
  } catch (error) {
    if (!(error instanceof UnreachableError) || spec.verify) throw error;
    return fromOrigin(version).catch((second: unknown) => {
      throw second instanceof DisplayableError ? new UnreachableError(`${error.problem}; ${second.problem}`) : second;
    });
  }
}

/** `built` is the version of the chart that Flux has packaged, if it has one. */
async function buildChart(
  spec: JsonObject,
  source: JsonObject,
  generation: string,
  built: string | undefined,
  context: AppContext,
): Promise<FluxChart> {
  const { kind, namespace } = keyOf(source);
  const name = stringAt(spec, 'chart') ?? '';
  const listed = stringsAt(spec, 'valuesFiles').map(cleanPath);
  const isRepository = kind === HELM_REPOSITORY.kind;
  const tree = isRepository
    ? await context.fetcher.chart({
        repository: stringAt(source, 'spec', 'url') ?? '',
        name,
        version: (listed.length > 0 ? built?.split('+')[0] : built) ?? stringAt(spec, 'version'),
        credentials: await credentialsOf(source, context),
      })
    : await treeOfSource(keyOf(source), context);

  const commit = splitRevision(stringAt(source, 'status', 'artifact', 'revision')).hex ?? tree.revision.revision;
  const suffix = [
    !isRepository && spec.reconcileStrategy === 'Revision' && commit?.slice(0, SUFFIX_LENGTH),
    listed.length > 0 && (built?.split(/[+.]/).at(-1) ?? generation),
  ];
  const files = new SourceFiles(tree);
  const missing = listed.find((path) => !files.find(path));
  if (missing && spec.ignoreMissingValuesFiles !== true)
    throw new DisplayableError(`the values file ${quote(missing)} is not in ${tree.revision.location}`);
  const directory = isRepository ? '' : cleanPath(name);
  const version = await versionOf(files, directory, suffix.filter(Boolean).join('.'));
  return { tree, directory, version, valuesFiles: listed.filter((path) => files.find(path)), namespace };
}

/** A packaged chart is in a directory of its name. */
async function packaged(tree: Tree, namespace: string, suffix: string): Promise<FluxChart> {
  const files = new SourceFiles(tree);
  const nested = tree.files.find(({ path }) => path.slice(path.indexOf('/') + 1) === CHART_FILE);
  const directory = files.find(CHART_FILE) || !nested ? '' : parentOf(nested.path);
  return { tree, directory, version: await versionOf(files, directory, suffix), valuesFiles: [], namespace };
}

async function versionOf(files: SourceFiles, directory: string, suffix: string): Promise<string> {
  const [metadata] = await files.documents(chartFileIn(files, directory));
  const version = String(valueAt(metadata?.value, 'version') ?? '');
  return suffix ? `${version.replace(/^v|\+.*/g, '')}+${suffix}` : version;
}

/** Resolves to the tree's files, with the chart's version and default values as Flux rewrites them. */
export async function filesOfChart({ directory, version, valuesFiles }: FluxChart, tree: Tree): Promise<SourceFiles> {
  const files = new SourceFiles(tree);
  const entry = chartFileIn(files, directory);
  const changed = new Map<string, Buffer>();
  if (version !== (await versionOf(files, directory, ''))) {
    // The text is edited, because parsing would turn an appVersion of 1.10 into a number.
    const text = (await files.text(entry)).replace(/^version\s*:.*/m, () => `version: ${stringifyJson(version)}`);
    changed.set(entry.path, Buffer.from(text));
  }
  let values: Json | undefined;
  for (const file of valuesFiles.flatMap((path) => files.find(path) ?? [])) {
    values = mergeValues(values, await parseValues(await files.text(file), file.path));
  }
  if (values) changed.set(cleanPath(`${directory}/values.yaml`), Buffer.from(stringifyJson(values)));
  if (changed.size === 0) return files;
  return new SourceFiles(
    derivedTree(tree.revision, [...filesOf(tree).filter(([path]) => !changed.has(path)), ...changed]),
  );
}

/** Flux takes a dependency's credentials from the HelmRepository that has the same URL. */
export function dependencyFetcher({ namespace }: FluxChart, context: AppContext): ChartFetcher {
  const plain = (url = ''): string => url.replace(/\/+$/, '');
  return {
    chart: async (request) => {
      const repositories = await context.objects.list(HELM_REPOSITORY, namespace);
      const source = repositories.find((each) => plain(stringAt(each, 'spec', 'url')) === plain(request.repository));
      return context.fetcher.chart({ ...request, credentials: source && (await credentialsOf(source, context)) });
    },
  };
}
