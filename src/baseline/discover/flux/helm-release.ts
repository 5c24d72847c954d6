// Flux HelmReleases as apps. The baseline is the release that Helm stored, or else a rendering of the chart.

import { createHash } from 'node:crypto';
import { containsUnknown, isUnknown } from '../../../compare/form.js';
import { hashOfText } from '../../../compare/hash.js';
import { describeObject, keyOf } from '../../../kube/key.js';
import { DisplayableError } from '../../../util/errors.js';
import {
  isObject,
  type JsonObject,
  objectAt,
  objectsAt,
  stringAt,
  stringifyJson,
  valueAt,
} from '../../../util/json.js';
import type { Document } from '../../../yaml/parser-thread.js';
import type { App, SyncState } from '../../apps.js';
import { type ChartSettings, helmUnit, NOT_COMPARED } from '../../render/helm.js';
import { chartFileIn } from '../../render/helm-chart.js';
import { type PlaceLayers, withoutHome } from '../../render/helm-layers.js';
import { mergeValues } from '../../render/helm-values.js';
import { kustomizeInMemory } from '../../render/kustomize.js';
import type { Sandbox } from '../../render/sandbox.js';
import type { AppAdapter, AppContext, AppInputs } from '../adapter.js';
import { inputsOfRelease, latestVersions, readRelease, type StoredRelease } from '../helm/stored-release.js';
import { serviceAccountOf } from './controller.js';
import { chartOf, dependencyFetcher, filesOfChart, HELM_CHART, HELM_REPOSITORY } from './helm-release-chart.js';
import { secretsIn, valuesOf, withoutSecrets } from './helm-release-values.js';
import { SOURCE_KINDS, sourcesBehind } from './sources.js';
import { ignoreRulesOf, inventoryOf, readyOf } from './status.js';

export const HELM_RELEASE = { group: 'helm.toolkit.fluxcd.io', kind: 'HelmRelease' };
const MAX_RELEASE_NAME = 53;
const NAME_HASH_LENGTH = 12;

/** Each app has a context of its own, so its decoded release lasts as long as the app does. */
const decoded = new WeakMap<AppContext, StoredRelease>();

export const fluxHelmReleases: AppAdapter = {
  kind: HELM_RELEASE,
  watches: [...SOURCE_KINDS, HELM_CHART, HELM_REPOSITORY],
  describe,
  sourcesOf: (release, context) =>
    sourcesBehind(
      valueAt(release, 'spec', 'chart', 'spec', 'sourceRef') ?? valueAt(release, 'spec', 'chartRef'),
      release,
      context,
    ),
  loaders: [
    { basis: 'stored', inputs: storedInputs },
    { basis: 'rendered', inputs: renderedInputs },
  ],
};

async function describe(release: JsonObject, context: AppContext): Promise<App | undefined> {
  if (valueAt(release, 'spec', 'kubeConfig')) return undefined;
  const key = keyOf(release);
  const applied = historyOf(release).find(({ status }) => status === 'deployed');
  const [name, namespace] = ['name', 'namespace'].map((field) => stringAt(applied, field));
  return {
    tool: 'flux',
    key,
    revision: stringAt(release, 'status', 'lastAttemptedRevision'),
    appliedRevision: stringAt(applied, 'chartVersion'),
    inventory: inventoryOf(release),
    serviceAccount: await serviceAccountOf(release, context),
    release: name && namespace ? { name, namespace } : undefined,
    markers: [`helmrelease:${key.namespace}/${key.name}`],
    ignore: ignoreRulesOf(objectsAt(release, 'spec', 'driftDetection', 'ignore')),
  };
}

/** The newest version comes first. */
function historyOf(release: JsonObject): JsonObject[] {
  return objectsAt(release, 'status', 'history').sort((a, b) => Number(b.version) - Number(a.version));
}

export function releaseNameOf(release: JsonObject): string {
  const parts = [stringAt(release, 'spec', 'targetNamespace'), keyOf(release).name];
  const name = stringAt(release, 'spec', 'releaseName') || parts.filter(Boolean).join('-');
  if (name.length <= MAX_RELEASE_NAME) return name;
  const hash = createHash('sha256').update(name).digest('hex').slice(0, NAME_HASH_LENGTH);
  return `${name.slice(0, MAX_RELEASE_NAME - NAME_HASH_LENGTH - 1)}-${hash}`;
}

/** Returns the name of the Helm release, and the namespace of its Secrets. */
export function storageOf(release: JsonObject): { namespace: string; name: string } {
  const namespace = stringAt(release, 'status', 'storageNamespace') || stringAt(release, 'spec', 'storageNamespace');
  return {
    namespace: namespace || keyOf(release).namespace,
    name: stringAt(historyOf(release)[0], 'name') ?? releaseNameOf(release),
  };
}

async function storedInputs(release: JsonObject, context: AppContext): Promise<AppInputs> {
  const [recorded] = historyOf(release);
  if (!context.api || !recorded) throw new DisplayableError('there is no stored release to read');
  const { namespace, name } = storageOf(release);
  const [latest] = await latestVersions(context.api, namespace, name);
  if (!latest) throw new DisplayableError(`the Helm release ${namespace}/${name} has no Secret`);
  // Otherwise a `helm upgrade` by hand would make itself the baseline.
  if (latest.status === 'deployed' && latest.version !== recorded.version) {
    throw new DisplayableError(
      `the Helm release ${namespace}/${name} is at version ${latest.version}, but Flux last made version ${recorded.version}`,
    );
  }
  const stored = await readRelease(context.api, latest, decoded.get(context));
  decoded.set(context, stored);

  const secrets = await secretsIn(stored.config, release, context);
  return {
    ...inputsOfRelease(stored),
    version: hashOfText(stringifyJson([latest.stamp, secrets])),
    plan: (tree) => inputsOfRelease({ ...stored, manifests: withoutSecrets(stored.manifests, secrets) }).plan(tree),
  };
}

async function renderedInputs(release: JsonObject, context: AppContext): Promise<AppInputs> {
  const { values: inline, ...spec } = objectAt(release, 'spec') ?? {};
  if (containsUnknown(spec) || isUnknown(inline))
    throw new DisplayableError('its spec uses a variable whose value is not known here');
  const chart = await chartOf(release, context);
  const { values, decoys, isSecret, names, layers } = await valuesOf(release, context);
  const capabilities = await context.capabilities();
  const namespace = stringAt(spec, 'targetNamespace') || keyOf(release).namespace;
  const name = names.join(', ');
  const settings: ChartSettings = {
    ...capabilities,
    hasOnlyTheseApis: capabilities !== undefined,
    mayBeRelease: true,
    releaseName: releaseNameOf(release),
    namespace,
    values: [{ name, text: stringifyJson(values) }],
    decoys: decoys && { values: [{ name, text: stringifyJson(decoys) }], isSecret },
    // Flux creates these once, and by default never upgrades them. A stored release lacks them too.
    skipCrds: true,
    postRenderer: {
      settings: [keyOf(release), spec.postRenderers, spec.commonMetadata],
      run: (documents, sandbox) => postRender(release, documents, sandbox),
    },
  };
  return {
    revision: chart.tree.revision,
    tree: chart.tree,
    version: hashOfText(stringifyJson([{ ...chart, tree: undefined }, settings])),
    defaultNamespace: namespace,
    sync: syncOf(release, chart.version),
    assess: ({ files }) => {
      const skipped = files?.skipped.find(({ reason }) => reason.endsWith(NOT_COMPARED));
      return {
        problem: skipped && `${skipped.file}: ${skipped.reason}; the stored release has them, if Secrets may be read`,
      };
    },
    plan: async (tree = chart.tree) => {
      const files = await filesOfChart(chart, tree);
      const fetcher = dependencyFetcher(chart, context);
      // Flux may not package a chart again until its version changes, so an edit to its files could have no effect.
      const place: PlaceLayers = async (own) => [
        ...own.filter(({ isDefault }) => isDefault).map(withoutHome),
        ...layers,
      ];
      const unit = await helmUnit(chartFileIn(files, chart.directory), files, { ...settings, fetcher }, place);
      if (chart.valuesFiles.length > 0) unit.rendering.values = [...chart.valuesFiles, name];
      return { units: [unit] };
    },
  };
}

/** Says whether Flux's latest release had the inputs of a rendering of this chart version. */
export function syncOf(release: JsonObject, chartVersion: string): SyncState {
  const [latest] = historyOf(release);
  const status = objectAt(release, 'status') ?? {};
  const generation = valueAt(release, 'metadata', 'generation');
  if (!latest) return 'unknown';
  const hasMoved =
    latest.chartVersion !== chartVersion ||
    (status.lastAttemptedGeneration ?? status.observedGeneration) !== generation ||
    (status.lastAttemptedConfigDigest ?? latest.configDigest) !== latest.configDigest;
  if (hasMoved) return 'behind';
  const isReady = readyOf(release)?.status === 'True';
  // A ConfigMap or Secret can change with no trace in the HelmRelease.
  const isCertain = objectsAt(release, 'spec', 'valuesFrom').length === 0 && status.observedGeneration === generation;
  return isReady && isCertain && latest.status === 'deployed' ? 'applied' : 'unknown';
}

/** Runs the post-renderers in order, and then adds `commonMetadata` and Flux's own labels. */
async function postRender(release: JsonObject, rendered: readonly Document[], sandbox: Sandbox): Promise<Document[]> {
  const key = keyOf(release);
  let documents = rendered.filter(({ value }) => isObject(value));
  for (const { kustomize } of objectsAt(release, 'spec', 'postRenderers')) {
    if (!kustomize || documents.length === 0) continue;
    const inputs = new Map(documents.map((document, index) => [`${index}.yaml`, document]));
    const kustomization = {
      resources: [...inputs.keys()],
      patches: objectsAt(kustomize, 'patches').map(({ patch, target }) => ({ patch, target })),
      images: objectsAt(kustomize, 'images'),
    };
    const texts = Object.fromEntries(Array.from(inputs, ([path, { value }]) => [path, stringifyJson(value)]));
    const output = await kustomizeInMemory(kustomization, texts, describeObject(key), sandbox);
    documents = output.map(({ value, file }) => ({ file, lines: 0, ...inputs.get(file), value }));
  }

  const common = objectAt(release, 'spec', 'commonMetadata');
  const origin = { [`${key.group}/name`]: key.name, [`${key.group}/namespace`]: key.namespace };
  const metadata = { ...common, labels: { ...objectAt(common, 'labels'), ...origin } };
  return documents.map((document) => ({ ...document, value: mergeValues(document.value, { metadata }) }));
}
