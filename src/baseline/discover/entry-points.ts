// Finds where each cluster's manifests begin in a repository, for `check --discover` with no `--path`.

import { posix } from 'node:path';
import { keyOf, objectId } from '../../kube/key.js';
import { groupBy } from '../../util/collections.js';
import { DisplayableError } from '../../util/errors.js';
import { isObject, type JsonObject, objectsAt, stringAt, stringsAt, valueAt } from '../../util/json.js';
import {
  isUnder,
  MAX_FILE_BYTES,
  parentOf,
  resolveInside,
  SourceFiles,
  type Tree,
  type TreeFile,
} from '../fetch/tree.js';
import { isKustomization, KUSTOMIZATION_FILES } from '../render/kustomize-inputs.js';

export interface EntryPoints {
  /** For each cluster, the files and directories that are applied to it by hand or by a bootstrap. */
  clusters: string[][];
  /** Every file that defines an app. */
  appFiles: string[];
}

const BOOTSTRAP_FILE = /(?:^|\/)flux-system\/gotk-sync\.yaml$/;
const GITOPS_GROUP = /\.fluxcd\.io|fluxcd\.controlplane\.io|argoproj\.io/;
const APP_KINDS = new Set(['Application', 'ApplicationSet', 'Kustomization', 'HelmRelease', 'ResourceSet']);

export async function findEntryPoints(tree: Tree): Promise<EntryPoints> {
  const files = new SourceFiles(tree);
  const definitions = await definitionsIn(files);
  const appFiles = [...definitions].flatMap(([path, objects]) => (objects.some(isApp) ? path : []));
  const bootstrapped = tree.files.flatMap(({ path }) => (BOOTSTRAP_FILE.test(path) ? parentOf(parentOf(path)) : []));
  if (bootstrapped.length > 0) return { clusters: bootstrapped.sort().map((path) => [path]), appFiles };

  const outermost = await outermostKustomizations(files);
  const candidates = new Map<string, JsonObject[]>();
  for (const [path, objects] of definitions)
    for (const entry of outermost(path)) candidates.set(entry, [...(candidates.get(entry) ?? []), ...objects]);

  const deployed = [...candidates].flatMap(([by, objects]) =>
    objects.flatMap(pathsDeployedBy).map((path) => ({ by, path })),
  );
  const roots = [...candidates.keys()].filter(
    // An app that deploys the directory it is in is still where that directory begins.
    (entry) => !deployed.some(({ by, path }) => path && isUnder(entry, path) && !isUnder(by, path)),
  );
  const entries = (roots.length > 0 ? roots : [...candidates.keys()]).sort();
  return { clusters: groupByCluster(entries, candidates, files), appFiles };
}

function isApp(object: JsonObject): boolean {
  return APP_KINDS.has(keyOf(object).kind);
}

/** Resolves to the objects of Argo CD and Flux, by file. A file that does not parse may be a template, and is left out. */
async function definitionsIn(files: SourceFiles): Promise<Map<string, JsonObject[]>> {
  const charts = files.tree.files.flatMap(({ path }) => (posix.basename(path) === 'Chart.yaml' ? parentOf(path) : []));
  const candidates = files.tree.files.filter(
    ({ path, size }) =>
      /\.ya?ml$/.test(path) &&
      !/(?:^|\/)\./.test(path) &&
      size <= MAX_FILE_BYTES &&
      !charts.some((chart) => isUnder(path, posix.join(chart, 'templates'))),
  );
  await files.preload(candidates);
  const definitions = new Map<string, JsonObject[]>();
  for (const file of candidates) {
    if (!GITOPS_GROUP.test((await files.bytes(file)).toString())) continue;
    const objects = (await objectsIn(file, files)).filter((each) => {
      const { group, kind } = keyOf(each);
      return GITOPS_GROUP.test(group) && (group !== 'argoproj.io' || APP_KINDS.has(kind));
    });
    if (objects.length > 0) definitions.set(file.path, objects);
  }
  return definitions;
}

async function objectsIn(file: TreeFile, files: SourceFiles): Promise<JsonObject[]> {
  try {
    return (await files.documents(file)).map(({ value }) => value).filter(isObject);
  } catch (error) {
    if (error instanceof DisplayableError) return [];
    throw error;
  }
}

/** Resolves to a function that gives the outermost kustomizations' directories for a file, or else the file itself. */
async function outermostKustomizations(files: SourceFiles): Promise<(path: string) => string[]> {
  const kustomizations = files.tree.files.filter(({ path }) => isKustomization(path));
  await files.preload(kustomizations);
  const users = new Map<string, string[]>();
  for (const file of kustomizations) {
    const [kustomization] = await objectsIn(file, files);
    for (const reference of ['resources', 'components', 'bases'].flatMap((field) => stringsAt(kustomization, field))) {
      const path = resolveInside(parentOf(file.path), reference);
      if (path !== undefined) users.set(path, [...(users.get(path) ?? []), parentOf(file.path)]);
    }
  }
  const climb = (path: string, seen: readonly string[]): string[] => {
    const above = users.get(path)?.filter((each) => !seen.includes(each)) ?? [];
    return above.length > 0 ? above.flatMap((each) => climb(each, [...seen, path])) : [path];
  };
  // A file that lies beside a kustomization, and is not among its resources, is a patch or is not in use.
  return (path) => [
    ...new Set(
      climb(users.has(path) || !files.findIn(parentOf(path), KUSTOMIZATION_FILES) ? path : parentOf(path), []),
    ),
  ];
}

/** Returns the directories that an app or an ArtifactGenerator reads. */
export function pathsDeployedBy(object: JsonObject): string[] {
  const spec = valueAt(object, 'spec');
  const copied = objectsAt(spec, 'artifacts').flatMap((artifact) => objectsAt(artifact, 'copy'));
  return [
    ...[spec, valueAt(spec, 'source'), ...objectsAt(spec, 'sources')].map((each) => stringAt(each, 'path')),
    ...copied.map((rule) => stringAt(rule, 'from')?.replace(/^@[^/]*|[*?[].*/g, '')),
  ].flatMap((path) => (path === undefined ? [] : posix.resolve('/', path).slice(1)));
}

/** Entries that define the same object must be for different clusters. All the others are read together. */
function groupByCluster(entries: string[], objects: ReadonlyMap<string, JsonObject[]>, files: SourceFiles): string[][] {
  const directoryOf = (entry: string): string => (files.find(entry) ? parentOf(entry) : entry);
  const directories = [...groupBy(entries, directoryOf).values()];
  const ids = directories.map(
    (group) => new Set(group.flatMap((entry) => objects.get(entry) ?? []).map((each) => objectId(keyOf(each)))),
  );
  const clashes = ids.map((own) => ids.some((other) => other !== own && [...own].some((id) => other.has(id))));
  const rest = directories.filter((_, index) => !clashes[index]).flat();
  return [...directories.filter((_, index) => clashes[index]), ...(rest.length > 0 ? [rest] : [])];
}
