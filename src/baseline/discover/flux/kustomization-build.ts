// Builds a Flux Kustomization as kustomize-controller does.

import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import semver from 'semver';
import { keyOf } from '../../../kube/key.js';
import { DisplayableError } from '../../../util/errors.js';
import { type JsonObject, listAt, objectAt, objectsAt, stringAt, stringsAt } from '../../../util/json.js';
import { quote } from '../../../util/text.js';
import { appId } from '../../apps.js';
import type { FileContents, FileOrigin } from '../../declared.js';
import { parentOf, resolveInside, SourceFiles, type Tree } from '../../fetch/tree.js';
import { type KustomizeOptions, kustomizeUnit } from '../../render/kustomize.js';
import { KUSTOMIZATION_FILES } from '../../render/kustomize-inputs.js';
import type { RenderUnit } from '../../render/sandbox.js';

/** Up to this version of the controller, an item of `spec.images` replaces the file's. Later ones merge the two. */
const LAST_TO_REPLACE_IMAGES = '1.9.3';

/** `version` is the controller's, if it is known. */
export async function buildUnit(
  resource: JsonObject,
  tree: Tree,
  version: string | undefined,
  options: Pick<KustomizeOptions, 'fetcher' | 'shownPath'>,
): Promise<RenderUnit> {
  const spec = objectAt(resource, 'spec') ?? {};
  const files = new SourceFiles(tree);
  const directory = posix.resolve('/', stringAt(spec, 'path') ?? '').slice(1);
  if (directory && files.under(directory).every(({ path }) => path === directory))
    throw new DisplayableError(`${tree.revision.location} has no directory ${quote(directory)}`);

  const entry = files.findIn(directory, KUSTOMIZATION_FILES);
  const components = stringsAt(spec, 'components').filter((component) => {
    const path = resolveInside(directory, component);
    return spec.ignoreMissingComponents !== true || path === undefined || files.under(path).length > 0;
  });
  const edit = (written: JsonObject): JsonObject => {
    const fields = {
      resources: entry ? undefined : resourcesIn(directory, files),
      namespace: spec.targetNamespace,
      namePrefix: spec.namePrefix,
      nameSuffix: spec.nameSuffix,
      buildMetadata: listAt(spec, 'buildMetadata').length > 0 ? spec.buildMetadata : undefined,
      patches: spec.patches && [...listAt(written, 'patches'), ...listAt(spec, 'patches')],
      components: spec.components && [...listAt(written, 'components'), ...components],
      images: spec.images && withImages(objectsAt(written, 'images'), objectsAt(spec, 'images'), version),
    };
    return { ...written, ...Object.fromEntries(Object.entries(fields).filter(([, value]) => value)) };
  };

  const unit = await kustomizeUnit(entry ?? directory, files, { ...options, edit, editedIn: appId(keyOf(resource)) });
  const common = objectAt(spec, 'commonMetadata');
  if (!common) return unit;
  return { ...unit, settings: [unit.settings, common], finish: (contents) => withCommonMetadata(contents, common) };
}

/** Flux takes every YAML file, hidden or not, and takes a directory that has a kustomization as a whole. */
function resourcesIn(directory: string, files: SourceFiles): string[] {
  const resources = files.under(directory).flatMap(({ path }) => {
    let resource = /\.ya?ml$/.test(path) ? path : undefined;
    for (let parent = parentOf(path); parent !== directory; parent = parentOf(parent))
      if (files.findIn(parent, KUSTOMIZATION_FILES)) resource = parent;
    return resource ? `./${posix.relative(`/${directory}`, `/${resource}`)}` : [];
  });
  return [...new Set(resources)].sort();
}

function withImages(
  written: JsonObject[],
  overrides: readonly JsonObject[],
  version: string | undefined,
): JsonObject[] {
  return overrides.reduce<JsonObject[]>((images, override) => {
    const index = images.findIndex(({ name }) => name === override.name);
    if (index === -1) return images.concat(override);
    const { newTag, digest, ...rest } = images[index] ?? {};
    const merged = { ...(override.newTag || override.digest ? rest : images[index]), ...override };
    if (!version && !isDeepStrictEqual(merged, override)) {
      throw new DisplayableError(
        `spec.images and the kustomization both change ${quote(String(override.name))}, which versions of Flux combine differently; set newName and newTag in spec.images`,
      );
    }
    return images.with(index, version && semver.gt(version, LAST_TO_REPLACE_IMAGES) ? merged : override);
  }, written);
}

/** This comes after substitution, overrides the object's own values, and leaves pod templates alone. */
function withCommonMetadata(contents: FileContents<FileOrigin>, common: JsonObject): FileContents<FileOrigin> {
  const manifests = contents.manifests.map(({ manifest, origin }) => {
    const metadata = { ...objectAt(manifest, 'metadata') };
    for (const field of ['labels', 'annotations'])
      if (objectAt(common, field)) metadata[field] = { ...objectAt(metadata, field), ...objectAt(common, field) };
    return { manifest: { ...manifest, metadata }, origin };
  });
  return { ...contents, manifests };
}
