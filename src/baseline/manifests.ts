// One file to the Kubernetes objects in it.
import { setImmediate } from 'node:timers/promises';
import { InputError } from '../manifest/input-error.js';
import { isObject, type JsonObject, stringAt, valueAt } from '../manifest/json.js';
import { keyOf, kindId } from '../manifest/key.js';
import { KNOWN_KINDS } from '../manifest/kinds.js';
import type { Located } from '../manifest/yaml/convert.js';
import { readDocuments } from '../manifest/yaml/documents.js';
import { type Lines, lineOf, linesAt } from '../manifest/yaml/lines.js';
import type { Skipped } from './tree.js';

export interface FoundManifest {
  manifest: JsonObject;
  file: string;
  lines: Lines;
}

export interface FileContents {
  manifests: FoundManifest[];
  skipped: Skipped[];
}

const KNOWN_IDS = new Set(KNOWN_KINDS.map(kindId));
const KNOWN_NAMES = new Set(KNOWN_KINDS.map(({ kind }) => kind));
/** Configuration for tools, written like a manifest but never sent to a cluster. */
const TOOL_GROUPS = new Set(['kustomize.config.k8s.io', 'driftgate.dev', 'skaffold', 'kind.x-k8s.io', 'kpt.dev']);

export async function readManifests(text: string, file: string): Promise<FileContents> {
  const contents: FileContents = { manifests: [], skipped: [] };
  // Editors' and packagers' JSON may hold comments, and is none of our business.
  if (/\.json$/i.test(file) && !text.includes('"apiVersion"')) {
    return { manifests: [], skipped: [{ file, reason: 'not a Kubernetes manifest' }] };
  }
  for (const document of readDocuments(text, file)) {
    collect(document, file, contents);
    // Admission requests are answered between documents.
    await setImmediate();
  }
  return contents;
}

function collect({ value, lines }: Located, file: string, contents: FileContents): void {
  const line = lineOf(lines);
  const [apiVersion, kind] = [stringAt(value, 'apiVersion'), stringAt(value, 'kind')];
  const skip = (reason: string): void => void contents.skipped.push({ file, line, reason });

  if (!isObject(value) || !apiVersion || !kind) {
    const looksMeant = valueAt(value, 'metadata', 'name') !== undefined && (apiVersion || KNOWN_NAMES.has(kind ?? ''));
    if (looksMeant) throw new InputError(`this manifest has no ${apiVersion ? 'kind' : 'apiVersion'}`, { file, line });
    skip('not a Kubernetes manifest');
  } else if (kind.endsWith('List') && (Array.isArray(value.items) || kind === 'List')) {
    // Items of a typed list, as the API returns it, carry no type of their own.
    const type = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
    for (const [index, item] of (Array.isArray(value.items) ? value.items : []).entries()) {
      const typed = isObject(item) ? { ...type, ...item } : item;
      collect({ value: typed, lines: linesAt(lines, ['items', index]) }, file, contents);
    }
  } else {
    const reason = reasonToSkip(value, file, lines);
    if (reason) skip(reason);
    else contents.manifests.push({ manifest: value, file, lines });
  }
}

function reasonToSkip(object: JsonObject, file: string, lines: Lines): string | undefined {
  const key = keyOf(object);
  if (TOOL_GROUPS.has(key.group)) return `${key.kind} configures a tool`;
  for (const field of ['name', 'namespace']) {
    if (typeof (valueAt(object, 'metadata', field) ?? '') === 'string') continue;
    const line = lineOf(linesAt(lines, ['metadata', field]));
    throw new InputError(`metadata.${field} must be text; put it in quotes`, { file, line });
  }
  if (key.name) return undefined;
  if (stringAt(object, 'metadata', 'generateName')) return 'has a generated name';
  if (!KNOWN_IDS.has(kindId(key))) return 'not a Kubernetes manifest';
  throw new InputError(`this ${key.kind} has no metadata.name`, { file, line: lineOf(lines) });
}
