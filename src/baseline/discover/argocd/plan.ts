// Decides how each of an Application's sources is rendered, and combines their manifests as Argo CD does.

import type { Capabilities } from '../../../cluster/capabilities.js';
import { BUILT_IN, isCrd } from '../../../compare/schema/catalog.js';
import { INSTANCE_LABEL } from '../../../kube/gitops-markers.js';
import { keyOf, objectId } from '../../../kube/key.js';
import { DisplayableError } from '../../../util/errors.js';
import { type JsonObject, listAt, objectAt, stringAt } from '../../../util/json.js';
import { looseText, quote } from '../../../util/text.js';
import { splitJsonStream } from '../../../yaml/flow.js';
import { appId } from '../../apps.js';
import { contentsOf, type FileContents, type SourceManifest } from '../../declared.js';
import { derivedTree, filesOf } from '../../fetch/derived-tree.js';
import type { Fetcher } from '../../fetch/fetcher.js';
import { isUnder, resolveInside, SourceFiles, type Tree, type TreeFile } from '../../fetch/tree.js';
import { readManifestFile } from '../../parse/manifest-file.js';
import { helmUnit } from '../../render/helm.js';
import { CHART_FILE } from '../../render/helm-chart.js';
import { withoutHome } from '../../render/helm-layers.js';
import { kustomizeUnit } from '../../render/kustomize.js';
import { KUSTOMIZATION_FILES } from '../../render/kustomize-inputs.js';
import { REMOTE_DIRECTORY } from '../../render/kustomize-remote.js';
import type { RenderUnit } from '../../render/sandbox.js';
import type { BuildPlan, PlainFiles } from '../../snapshot-builder.js';
import { globMatcher } from './glob.js';
import { placeOptions } from './helm-homes.js';
import { chartSettings, type Repository } from './helm-options.js';
import { kustomizationEdit } from './kustomize-options.js';
import { type BuildEnvironment, checkOptions, isUnset, withOverrides } from './options.js';
import { instanceNameOf } from './status.js';

export interface FetchedSource {
  source: JsonObject;
  tree: Tree;
  /** The commit, chart version or digest, as Argo CD writes it. */
  revision: string;
}

export interface PlanContext {
  application: JsonObject;
  /** The data of argocd-cm. */
  settings: JsonObject;
  capabilities: Capabilities | undefined;
  fetcher: Fetcher;
}

const TOOLS = ['helm', 'kustomize', 'directory'] as const;
const SKIP_MARK = '+argocd:skip-file-rendering';

export function typeOf(source: JsonObject): 'oci' | 'chart' | 'git' {
  if (stringAt(source, 'repoURL')?.startsWith('oci://')) return 'oci';
  return source.chart ? 'chart' : 'git';
}

/** Returns the source that a developer would change, which is where denials point. There must be at least one. */
export function primaryOf(fetched: readonly FetchedSource[]): FetchedSource {
  const inGit = fetched.filter(({ source }) => typeOf(source) === 'git');
  return inGit.find(({ source }) => source.ref) ?? inGit[0] ?? (fetched[0] as FetchedSource);
}

export async function planApplication(
  fetched: readonly FetchedSource[],
  context: PlanContext,
): Promise<BuildPlan & { plain: PlainFiles[]; units: RenderUnit[] }> {
  const primary = primaryOf(fetched).tree;
  const sources = fetched.map((each, index) => ({ ...each, index, repository: repositoryOf(each, primary) }));
  const refs = new Map(
    sources.flatMap(({ source, repository }) => (source.ref ? [[`$${source.ref}`, repository] as const] : [])),
  );
  // Among several sources, one with no path only lends its files to the others.
  const parts = await Promise.all(
    sources
      .filter(({ source }) => sources.length === 1 || source.path || typeOf(source) !== 'git')
      .map((each) => planSource(each, each.repository, refs, context)),
  );
  return {
    plain: parts.filter((part) => 'list' in part),
    units: parts.filter((part) => 'render' in part),
    combine: (manifestsOf) => {
      const all = parts.flatMap((part) => ('list' in part ? part.list.flatMap(manifestsOf) : manifestsOf(part)));
      return withTrackingLabel(withoutRepeats(all, context), context);
    },
  };
}

/** The files of any other repository than the primary one are put in a directory whose name says where they are from. */
function repositoryOf({ source, tree, revision }: FetchedSource, primary: Tree): Repository {
  const { location, revision: commit } = tree.revision;
  if (tree === primary || (commit && commit === primary.revision.revision))
    return { files: new SourceFiles(primary), root: '' };
  const version = typeOf(source) === 'chart' ? revision : stringAt(source, 'targetRevision') || 'HEAD';
  const name = `${location.replace(/^\w*:?\/+/, '')}@${version}`.replace(/[^\w./@+-]|\.\./g, '_').replace(/\/+/g, '/');
  const root = REMOTE_DIRECTORY + name;
  return { files: new SourceFiles(derivedTree(tree.revision, filesOf(tree, root))), root };
}

async function planSource(
  fetched: FetchedSource & { index: number },
  { files, root }: Repository,
  refs: ReadonlyMap<string, Repository>,
  { application, settings, capabilities, fetcher }: PlanContext,
): Promise<RenderUnit | PlainFiles> {
  const path = typeOf(fetched.source) === 'chart' ? '' : (stringAt(fetched.source, 'path') ?? '');
  const directory = resolveInside(root, path);
  if (
    directory === undefined ||
    !isUnder(directory, root) ||
    files.find(directory) ||
    files.under(directory).length === 0
  ) {
    throw new DisplayableError(`${fetched.tree.revision.location} has no directory ${quote(path)}`);
  }
  const source = await withOverrides(fetched.source, files, directory, instanceNameOf(application));
  const [chart, kustomization] = [[CHART_FILE], KUSTOMIZATION_FILES].map((names) => files.findIn(directory, names));
  const tool = toolOf(source, kustomization ? 'kustomize' : chart ? 'helm' : 'directory', settings);
  const options = objectAt(source, tool) ?? {};
  if (tool === 'directory') return { files, list: manifestFiles(options, files, directory), read: readAsArgoCd };

  const entry = tool === 'helm' ? chart : kustomization;
  if (!entry)
    throw new DisplayableError(`it has ${tool} options, but ${quote(path)} has nothing for ${tool} to render`);
  const environment = environmentOf(fetched, application);
  if (tool === 'kustomize') {
    checkBuildOptions(stringAt(settings, 'kustomize.buildOptions') ?? '');
    const edit = kustomizationEdit(options, files, directory, environment);
    return kustomizeUnit(entry, files, { edit, editedIn: appId(keyOf(application)), fetcher });
  }
  const defaults = {
    releaseName: keyOf(application).name,
    namespace: environment.ARGOCD_APP_NAMESPACE || undefined,
    // Argo CD drops a provider's suffix, such as -eks-4096722.
    kubeVersion: capabilities?.kubeVersion.replace(/[-+].*/, ''),
    apiVersions: capabilities?.apiVersions,
    fetcher,
  };
  const chartOptions = chartSettings(options, { files, root, directory, refs, environment }, defaults);
  const inSpec = listAt(application, 'spec', 'sources').length > 0 ? ['sources', fetched.index] : ['source'];
  const app = { id: appId(keyOf(application)), path: ['spec', ...inSpec, 'helm'] };
  // With no source in Git, the primary one is an archive.
  const isPackaged = typeOf(fetched.source) !== 'git' && root === '';
  return helmUnit(entry, files, chartOptions, (layers) =>
    placeOptions(isPackaged ? layers.map(withoutHome) : layers, {
      files,
      directory,
      appName: instanceNameOf(application),
      app,
    }),
  );
}

/** Options select their tool. Only without any do the files in the directory decide. */
function toolOf(source: JsonObject, detected: (typeof TOOLS)[number], settings: JsonObject): (typeof TOOLS)[number] {
  if (source.plugin) throw new DisplayableError('it is rendered by a plugin, and driftgate runs none');
  const [tool = detected, other] = TOOLS.filter((name) => !isUnset(source[name]));
  if (other) throw new DisplayableError(`a source has both ${tool} and ${other} options, which Argo CD rejects`);
  return settings[`${tool}.enable`] === 'false' ? 'directory' : tool;
}

function checkBuildOptions(text: string): void {
  // These only permit things. A kustomization that needs Helm or a plugin is refused when it is read.
  const harmless = /^--(?:load[-_]restrictor|reorder|enable[-_](?:helm|exec|alpha[-_]plugins)|helm-)/;
  const option = text.split(/[\s=]+/).find((word) => word.startsWith('-') && !harmless.test(word));
  if (option) throw new DisplayableError(`driftgate cannot reproduce ${quote(option)} in kustomize.buildOptions`);
}

function environmentOf({ source, revision }: FetchedSource, application: JsonObject): BuildEnvironment {
  return {
    ARGOCD_APP_NAME: instanceNameOf(application),
    ARGOCD_APP_NAMESPACE: stringAt(application, 'spec', 'destination', 'namespace') ?? '',
    ARGOCD_APP_PROJECT_NAME: stringAt(application, 'spec', 'project') ?? '',
    ARGOCD_APP_REVISION: revision,
    ARGOCD_APP_REVISION_SHORT: revision.slice(0, 7),
    ARGOCD_APP_REVISION_SHORT_8: revision.slice(0, 8),
    ARGOCD_APP_SOURCE_PATH: stringAt(source, 'path') ?? '',
    ARGOCD_APP_SOURCE_REPO_URL: stringAt(source, 'repoURL') ?? '',
    ARGOCD_APP_SOURCE_TARGET_REVISION: stringAt(source, 'targetRevision') ?? '',
  };
}

/** Lists the files in the order in which Argo CD reads them. Hidden files count, and kustomizations mean nothing. */
function manifestFiles(options: JsonObject, files: SourceFiles, directory: string): TreeFile[] {
  checkOptions('directory', options, ['recurse', 'include', 'exclude', 'jsonnet']);
  const include = globMatcher(stringAt(options, 'include') || '');
  const exclude = globMatcher(stringAt(options, 'exclude') || '');
  const sortKey = ({ path }: TreeFile): string => path.replaceAll('/', '\0');
  const list = files
    .under(directory)
    .filter(({ path }) => {
      const name = path.slice(directory ? directory.length + 1 : 0);
      const isInReach = /\.(?:ya?ml|json|jsonnet)$/.test(name) && (options.recurse || !name.includes('/'));
      return isInReach && !exclude(name) && (!options.include || include(name));
    })
    .sort((a, b) => (sortKey(a) < sortKey(b) ? -1 : 1));
  const jsonnet = list.find(({ path }) => path.endsWith('.jsonnet'));
  if (jsonnet) throw new DisplayableError('driftgate does not evaluate Jsonnet', { file: jsonnet.path });
  return list;
}

/** Argo CD takes one object from a JSON file, and ignores YAML that it cannot read unless that looks like a manifest. */
async function readAsArgoCd(bytes: Buffer, file: TreeFile): Promise<FileContents> {
  if (bytes.includes(SKIP_MARK)) return contentsOf();
  const contents = await readManifestFile(bytes, file);
  const [error] = contents.errors;
  if (file.path.endsWith('.json')) {
    const isStream = contents.manifests.length > 1 && splitJsonStream(looseText(bytes)).length > 2;
    const problem = 'Argo CD allows only one object in a JSON file; use a List';
    return isStream ? contentsOf({ errors: [{ file: file.path, problem }] }) : contents;
  }
  if (!error || contents.manifests.length > 0) return contents;
  const text = looseText(bytes);
  if (['apiVersion:', 'kind:', 'metadata:'].every((key) => text.includes(key))) return contents;
  return contentsOf({
    skipped: [{ file: file.path, line: error.line, reason: `Argo CD ignores it: ${error.problem}` }],
  });
}

/** The last manifest of an object wins, within a source as well as between sources. */
function withoutRepeats(manifests: readonly SourceManifest[], { application }: PlanContext): SourceManifest[] {
  const destination = stringAt(application, 'spec', 'destination', 'namespace') ?? '';
  const idOf = ({ manifest }: SourceManifest): string => {
    const key = keyOf(manifest);
    return objectId({
      ...key,
      namespace: BUILT_IN.kind(key)?.namespaced === false ? '' : key.namespace || destination,
    });
  };
  return [...new Map(manifests.map((each) => [idOf(each), each])).values()];
}

/** Where Argo CD tracks by label, it overwrites the value that a chart or a kustomization gives that label. */
function withTrackingLabel(manifests: SourceManifest[], { application, settings }: PlanContext): SourceManifest[] {
  if (!stringAt(settings, 'application.resourceTrackingMethod')?.endsWith('label')) return manifests;
  const name = instanceNameOf(application)
    .slice(0, 63)
    .replace(/[^a-z\d]+$/i, '');
  const label = { [stringAt(settings, 'application.instanceLabelKey') || INSTANCE_LABEL.key]: name };
  return manifests.map(({ manifest, origin }) => {
    const metadata = {
      ...objectAt(manifest, 'metadata'),
      labels: { ...objectAt(manifest, 'metadata', 'labels'), ...label },
    };
    return { manifest: isCrd(keyOf(manifest)) ? manifest : { ...manifest, metadata }, origin };
  });
}
