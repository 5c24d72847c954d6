// A HelmRelease's values, merged as helm-controller merges them, and how those from Secrets are kept out of sight.

import { isDeepStrictEqual } from 'node:util';
import { isUnknown, UNKNOWN_VALUE } from '../../../compare/form.js';
import { describeObject, keyOf, type ObjectKey } from '../../../kube/key.js';
import { DisplayableError } from '../../../util/errors.js';
import {
  isObject,
  type Json,
  type JsonObject,
  mapValues,
  objectAt,
  objectsAt,
  type RawPath,
  stringAt,
  valueAt,
} from '../../../util/json.js';
import type { Layer } from '../../chart-values.js';
import { mapLeaves, withIdentityOf } from '../../render/helm-unknown.js';
import { mergeValues, parsePath, parseValue, parseValues, withValueAt } from '../../render/helm-values.js';
import { type AppContext, ForbiddenError } from '../adapter.js';

/** It stands in for a value that a checkout does not reveal. It is valid base64, and valid in a name. */
const PLACEHOLDER = 'unknown0';
/** A shorter secret is looked for only as a whole word, since it would be found inside almost any text. */
const MIN_SUBSTRING = 6;

/** One entry of `valuesFrom`. It sets either a path, or else merges a whole file. */
interface Reference {
  name: string;
  key: ObjectKey;
  valuesKey: string;
  isSecret: boolean;
  path?: RawPath;
  value: Json;
}

export interface ReleaseValues {
  values: JsonObject;
  /** The same, with another value for each that is secret or unknown. Undefined if there is none. */
  decoys: JsonObject | undefined;
  isSecret: boolean;
  /** The objects that the values come from, the weakest first. */
  names: string[];
  /** The same objects, except the Secrets. */
  layers: Layer[];
}

export async function valuesOf(release: JsonObject, context: AppContext): Promise<ReleaseValues> {
  const layers = await layersOf(release, objectsAt(release, 'spec', 'valuesFrom'), context);
  const hidden = layers.map((layer) =>
    layer.isSecret ? { ...layer, value: replaceLeaves(layer.value, decoyOf) } : layer,
  );
  const filled = (list: Reference[], text: string): JsonObject =>
    replaceLeaves(merge(release, list), (leaf) => (isUnknown(leaf) ? text : leaf)) as JsonObject;
  const [values, decoys] = [filled(layers, PLACEHOLDER), filled(hidden, shifted(PLACEHOLDER))];
  return {
    values,
    decoys: isDeepStrictEqual(values, decoys) ? undefined : decoys,
    isSecret: layers.some(({ isSecret, value }) => isSecret && !isUnknown(value)),
    names: [...new Set([...layers.map(({ name }) => name), describeObject(keyOf(release))])],
    layers: [
      ...layers.filter(({ isSecret }) => !isSecret).map(asLayer),
      {
        name: describeObject(keyOf(release)),
        values: objectAt(release, 'spec', 'values') ?? {},
        home: { in: 'app', path: ['spec', 'values'], format: 'map' },
      },
    ],
  };
}

function asLayer({ name, key, valuesKey, path, value }: Reference): Layer {
  return {
    name,
    values: objectAt(withValueAt({}, path ?? [], value)) ?? {},
    home: { in: { object: key }, path: ['data', valuesKey], format: path ? { at: path } : 'text' },
  };
}

/**
 * Resolves to the texts in a stored release's `config` that may have come from a Secret. They are found by ruling out
 * the others, so that a value is still hidden after its Secret has changed.
 */
export async function secretsIn(config: JsonObject, release: JsonObject, context: AppContext): Promise<string[]> {
  const references = objectsAt(release, 'spec', 'valuesFrom');
  const open = references.filter(({ kind }) => kind !== 'Secret');
  if (open.length === references.length) return [];
  const layers = await layersOf(release, open, context).catch((error: unknown) => {
    if (error instanceof DisplayableError) return [];
    throw error;
  });
  const others = (value: Json | undefined, known: Json | undefined): string[] => {
    if (Array.isArray(value))
      return value.flatMap((item, at) => others(item, Array.isArray(known) ? known[at] : undefined));
    if (isObject(value)) return Object.entries(value).flatMap(([key, child]) => others(child, valueAt(known, key)));
    return value === known || typeof value === 'boolean' || !value ? [] : [String(value)];
  };
  return [...new Set(others(config, merge(release, layers)))];
}

/** Marks each value that contains one of the secrets as unknown, also where a template has encoded or indented it. */
export function withoutSecrets(manifests: readonly JsonObject[], secrets: readonly string[]): readonly JsonObject[] {
  if (secrets.length === 0) return manifests;
  const forms = secrets.flatMap((secret) => [
    secret.trim(),
    ...secret.split('\n').flatMap((line) => (line.trim().length >= MIN_SUBSTRING ? line.trim() : [])),
    Buffer.from(secret).toString('base64'),
    new URLSearchParams({ s: secret }).toString().slice('s='.length),
  ]);
  const texts = [...new Set(forms.flatMap(quotedForms))].filter(Boolean);
  const isSecret = (text: string): boolean => texts.some((each) => containsSecret(text, each));
  const hide = (leaf: Json): Json =>
    leaf !== null && typeof leaf !== 'boolean' && isSecret(String(leaf)) ? UNKNOWN_VALUE : leaf;
  return manifests.map((manifest) => withIdentityOf(manifest, mapLeaves(manifest, hide)));
}

/** Returns the text as it is, and as it looks inside JSON, inside Go's JSON and between YAML's single quotes. */
function quotedForms(text: string): string[] {
  const json = JSON.stringify(text).slice(1, -1);
  const goJson = json.replace(/[<>&]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`);
  return [text, json, goJson, text.replaceAll("'", "''")];
}

function containsSecret(text: string, secret: string): boolean {
  if (secret.length >= MIN_SUBSTRING) return text.includes(secret);
  for (let at = text.indexOf(secret); at !== -1; at = text.indexOf(secret, at + 1)) {
    if (!/[a-z\d]/i.test(text.charAt(at - 1) + text.charAt(at + secret.length))) return true;
  }
  return false;
}

async function layersOf(
  release: JsonObject,
  references: readonly JsonObject[],
  context: AppContext,
): Promise<Reference[]> {
  const layers: Reference[] = [];
  for (const reference of references) {
    const [kind = '', name = '', targetPath] = ['kind', 'name', 'targetPath'].map((field) =>
      stringAt(reference, field),
    );
    const key = { group: '', kind, namespace: keyOf(release).namespace, name };
    const valuesKey = stringAt(reference, 'valuesKey') || 'values.yaml';
    const layer = {
      name: describeObject(key),
      key,
      valuesKey,
      isSecret: kind === 'Secret',
      path: targetPath ? parsePath(targetPath) : undefined,
    };
    const title = `the key ${valuesKey} of ${layer.name}`;
    const object = await context.objects.get(key).catch((error: unknown) => {
      if (!(error instanceof ForbiddenError)) throw error;
      throw new ForbiddenError(
        `${error.problem}; allowing get on ${name} would let the chart be rendered with its values`,
      );
    });
    const content = contentOf(object, valuesKey);

    if (content === undefined && reference.optional === true) continue;
    if (typeof content === 'string') {
      const value = layer.path
        ? parseValue(content, reference.literal === true, title)
        : await parseValues(content, title);
      layers.push({ ...layer, value });
    } else if (layer.path && !context.api) {
      // Many Secrets are encrypted in Git, or are made by an operator.
      layers.push({ ...layer, value: UNKNOWN_VALUE });
    } else {
      const absence = context.api ? 'does not exist' : 'is not in the checkout';
      throw new DisplayableError(`its values need ${title}, which ${content === undefined ? absence : 'is encrypted'}`);
    }
  }
  return layers;
}

/** A Secret in a checkout may still have `stringData`. */
function contentOf(object: JsonObject | undefined, key: string): Json | undefined {
  const data = valueAt(object, 'data', key);
  if (object?.kind !== 'Secret') return data;
  return (
    valueAt(object, 'stringData', key) ?? (typeof data === 'string' ? Buffer.from(data, 'base64').toString() : data)
  );
}

/** Inline values come last. Flux also merges them in before each `targetPath`, which decides what a later file changes. */
function merge(release: JsonObject, layers: readonly Reference[]): JsonObject {
  const inline = objectAt(release, 'spec', 'values') ?? {};
  const merged = layers.reduce<JsonObject>(
    (values, { path, value }) =>
      (path ? withValueAt(mergeValues(values, inline), path, value) : mergeValues(values, value)) as JsonObject,
    {},
  );
  return mergeValues(merged, inline) as JsonObject;
}

function replaceLeaves(value: Json, replace: (leaf: Json) => Json): Json {
  if (Array.isArray(value)) return value.map((item) => replaceLeaves(item, replace));
  return isObject(value) ? mapValues(value, (child) => replaceLeaves(child, replace)) : replace(value);
}

/** Switches and empty values are kept, since they select what is rendered and give nothing away. */
function decoyOf(leaf: Json): Json {
  if (!leaf || leaf === true) return leaf;
  if (typeof leaf === 'string') return shifted(leaf);
  return typeof leaf === 'bigint' ? leaf / 2n : Number(leaf) * 2;
}

/** Changes every letter and digit, so that any part of the text differs too, while its format stays the same. */
function shifted(text: string): string {
  const next: Record<string, string> = { z: 'a', Z: 'A', 9: '1' };
  const changed = text.replace(/[a-z\d]/gi, (char) => next[char] ?? String.fromCharCode(char.charCodeAt(0) + 1));
  return changed === text ? `${text}x` : changed;
}
