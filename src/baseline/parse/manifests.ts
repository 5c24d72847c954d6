// Extracts the Kubernetes objects from parsed YAML documents, and records why any document is skipped.

import { BUILT_IN } from '../../compare/schema/catalog.js';
import { KNOWN_KINDS } from '../../compare/schema/kinds.js';
import { isHook, isTransientHook } from '../../kube/hooks.js';
import { keyOf, type ObjectKey, objectId } from '../../kube/key.js';
import { groupBy } from '../../util/collections.js';
import { DisplayableError } from '../../util/errors.js';
import { isObject, type Json, type JsonObject, stringAt, valueAt } from '../../util/json.js';
import { type Lines, linesAt, placeOf } from '../../yaml/lines.js';
import { type Document, parseEach } from '../../yaml/parser-thread.js';
import type { Broken } from '../../yaml/read.js';
import { contentsOf, type FileContents, type FileOrigin, type Presence, placeOfManifest } from '../declared.js';
import { type Substituted, substitute, type Variables } from './flux-substitute.js';
import { withoutCiphertext } from './sops.js';

export interface RenderedDocument extends Substituted {
  presence?: Presence;
  /** Helm's name for the template. */
  template?: string;
}

export const NO_MANIFEST = 'not a Kubernetes manifest';
const KNOWN_KIND_NAMES = new Set(KNOWN_KINDS.map(({ kind }) => kind));
/** These API groups configure tools. Their files look like manifests but are never applied to a cluster. */
const TOOL_GROUPS = new Set([
  'kustomize.config.k8s.io',
  'driftgate.dev',
  'skaffold',
  'kind.x-k8s.io',
  'k3d.io',
  'kpt.dev',
  'eksctl.io',
  'backstage.io',
  'cli.kyverno.io',
  'chainsaw.kyverno.io',
]);

export async function readManifests(text: string, file: string, variables?: Variables): Promise<FileContents> {
  return manifestsIn(await parseEach(text, file), variables);
}

/** A document that cannot be used is among the errors, and does not affect the others. */
export function manifestsIn(
  all: readonly (RenderedDocument | Broken)[],
  variables?: Variables,
): FileContents<FileOrigin> {
  const contents = contentsOf();
  const documents = all.filter((each) => 'value' in each);
  for (const each of all) {
    if ('error' in each) contents.errors.push({ ...each.error, objects: objectsNamedBy(each.identity) });
  }
  const tryEach = (list: readonly Document[], work: (document: Document) => Document[]): RenderedDocument[] =>
    list.flatMap((document) => {
      try {
        return work(document);
      } catch (error) {
        if (!(error instanceof DisplayableError)) throw error;
        const place = error.place ?? placeOf(document);
        contents.errors.push({ ...place, problem: error.problem, objects: objectsNamedBy(document.value) });
        return [];
      }
    });

  const flat = documents.flatMap(flatten);
  const filled = variables ? tryEach(flat, (each) => substitute(each, variables, contents.skipped)) : flat;
  const usable = tryEach(withoutCiphertext(filled, contents.skipped), (document) => {
    const { value, file, lines } = document;
    const reason = isObject(value) ? reasonToSkip(value, file, lines) : NO_MANIFEST;
    if (reason) contents.skipped.push({ ...placeOf(document), reason });
    return reason ? [] : [document];
  });
  for (const { value, file, lines, presence, template, substituted } of usable) {
    if (isObject(value))
      contents.manifests.push({
        manifest: value,
        origin: {
          type: 'file',
          file,
          lines,
          ...(presence && { presence }),
          ...(substituted && { substituted }),
          ...(template?.includes('/charts/') && { template }),
        },
      });
  }
  for (const { repeatedKey, value } of documents) {
    if (repeatedKey && stringAt(value, 'kind'))
      contents.warnings.push({ ...repeatedKey, problem: `${repeatedKey.problem}; as in kubectl, the last one counts` });
  }
  return withoutSharedHooks(contents, (manifest) => objectId(keyOf(manifest)));
}

/** A hook may stand in for another object until that is installed, or have a version for each step. */
export function withoutSharedHooks<Contents extends FileContents>(
  contents: Contents,
  idOf: (manifest: JsonObject) => string,
): Contents {
  if (!contents.manifests.some(({ manifest }) => isHook(manifest))) return contents;
  const copies = groupBy(contents.manifests, ({ manifest }) => idOf(manifest));
  const shared = new Set(
    [...copies.values()].flatMap((same) => same.filter(({ manifest }) => same.length > 1 && isHook(manifest))),
  );
  const reason = 'a hook that shares its name with another object';
  return {
    ...contents,
    manifests: contents.manifests.filter((each) => !shared.has(each)),
    skipped: [...contents.skipped, ...Array.from(shared, (each) => ({ file: '', ...placeOfManifest(each), reason }))],
  };
}

/** Returns undefined unless the value says plainly which object it is. */
function objectsNamedBy(value: Json | undefined): ObjectKey[] | undefined {
  if (!isObject(value) || !stringAt(value, 'apiVersion')) return undefined;
  const key = keyOf(value);
  const hasNamespace = valueAt(value, 'metadata', 'namespace') !== undefined;
  const isPlain = key.kind && key.name && hasNamespace === Boolean(key.namespace) && !objectId(key).includes('$');
  return isPlain ? [key] : undefined;
}

export function flatten(document: Document): Document[] {
  const [apiVersion, kind] = ['apiVersion', 'kind'].map((field) => stringAt(document.value, field));
  const items = valueAt(document.value, 'items');
  if (!apiVersion || !kind?.endsWith('List') || !(Array.isArray(items) || kind === 'List')) return [document];
  // The API server omits `apiVersion` and `kind` from the items of a typed list.
  const type = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
  return (Array.isArray(items) ? items : []).flatMap((item, index) =>
    flatten({
      file: document.file,
      value: isObject(item) ? { ...type, ...item } : item,
      lines: linesAt(document.lines, ['items', index]),
    }),
  );
}

function reasonToSkip(object: JsonObject, file: string, lines: Lines): string | undefined {
  const place = placeOf({ file, lines });
  const key = keyOf(object);
  const apiVersion = stringAt(object, 'apiVersion');
  if (!apiVersion || !key.kind) {
    const looksLikeManifest =
      valueAt(object, 'metadata', 'name') !== undefined && (apiVersion || KNOWN_KIND_NAMES.has(key.kind));
    if (looksLikeManifest)
      throw new DisplayableError(`this manifest has no ${apiVersion ? 'kind' : 'apiVersion'}`, place);
    return NO_MANIFEST;
  }
  const isLocal = stringAt(object, 'metadata', 'annotations', 'config.kubernetes.io/local-config') === 'true';
  if (TOOL_GROUPS.has(key.group) || apiVersion === 'builtin' || isLocal) return `${key.kind} configures a tool`;
  if (isTransientHook(object)) return 'a Helm or Argo CD hook that does not last';
  for (const field of ['name', 'namespace']) {
    if (typeof (valueAt(object, 'metadata', field) ?? '') === 'string') continue;
    const at = placeOf({ file, lines: linesAt(lines, ['metadata', field]) });
    throw new DisplayableError(`metadata.${field} must be text; put it in quotes`, at);
  }
  if (key.name) return undefined;
  if (stringAt(object, 'metadata', 'generateName')) return 'has a generated name';
  if (!BUILT_IN.kind(key)) return NO_MANIFEST;
  throw new DisplayableError(`this ${key.kind} has no metadata.name`, place);
}
