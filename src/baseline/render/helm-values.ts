// Reads and merges values as Helm does.

import { DisplayableError } from '../../util/errors.js';
import {
  exactInteger,
  isObject,
  type Json,
  type JsonObject,
  mapValues,
  objectAt,
  type RawPath,
  setOwn,
  valueAlong,
  valueAt,
} from '../../util/json.js';
import { applyEdit } from '../../util/json-patch.js';
import { parseDocuments } from '../../yaml/parser-thread.js';
import type { Assignment } from '../chart-values.js';

/** The parser's own message is left out, since the text may be a Secret's. */
export async function parseValues(text: string, title: string): Promise<JsonObject> {
  const documents = await parseDocuments(text, title).catch((error: unknown) => {
    if (!(error instanceof DisplayableError)) throw error;
    throw new DisplayableError(`${title} is not valid YAML, at line ${error.place?.line ?? 1}`);
  });
  const value = documents[0]?.value ?? {};
  if (!isObject(value) || documents.length > 1) throw new DisplayableError(`${title} must be one map of values`);
  return value;
}

/** Maps are merged, and anything else is replaced. A null stays, so that Helm removes the chart's default. */
export function mergeValues(base: Json | undefined, over: Json): Json {
  if (!isObject(base) || !isObject(over)) return over;
  return { ...base, ...mapValues(over, (value, key) => mergeValues(valueAt(base, key), value)) };
}

export function withValueAt(parent: Json | undefined, [step, ...rest]: RawPath, value: Json): Json {
  if (step === undefined) return value;
  if (typeof step === 'string') {
    const copy = { ...objectAt(parent) };
    setOwn(copy, step, withValueAt(valueAt(parent, step), rest, value));
    return copy;
  }
  const items = Array.isArray(parent) ? parent : [];
  return Array.from({ length: Math.max(items.length, step + 1) }, (_, at) =>
    at === step ? withValueAt(items[at], rest, value) : (items[at] ?? null),
  );
}

/** Reads a path as `helm --set` does, such as `env[0].value` or `annotations.example\.com/team`. */
export function parsePath(text: string): RawPath {
  return Array.from(text.matchAll(/\[(\d{1,5})\]|((?:\\.|[^.[\\])+)/g), ([, index, key = '']) =>
    index ? Number(index) : withoutEscapes(key),
  );
}

/** Reads a value as `helm --set` does, or as `--set-string` does if it is in quotes. */
export function parseValue(text: string, isLiteral: boolean, title: string): Json {
  if (isLiteral) return text;
  const isQuoted = /^(["'])(?:.*\1)?$/s.test(text);
  const bare = isQuoted ? text.replace(/^["']+|["']+$/g, '') : text;
  const list = /^\{([^}]*)\}$/.exec(bare)?.[1];
  const items = (list ?? bare).split(/(?<=(?<!\\)(?:\\\\)*),/).map(withoutEscapes);
  if (list === undefined && (items.length > 1 || bare.startsWith('{')))
    throw new DisplayableError(
      `Flux reads ${title} as more than one value; escape its commas and braces, or set literal: true`,
    );
  const typed = items.map((item) => (isQuoted ? item : typedValue(item)));
  return list === undefined ? (typed[0] ?? null) : typed;
}

export function withoutEscapes(text: string): string {
  return text.replace(/\\(.?)/gs, '$1');
}

export function typedValue(text: string): Json {
  if (/^(?:true|false|null)$/i.test(text)) return JSON.parse(text.toLowerCase()) as Json;
  const integer = /^(?:0|[+-]\d+|[1-9]\d*)$/.test(text) ? BigInt(text) : undefined;
  return integer !== undefined && BigInt.asIntN(64, integer) === integer ? exactInteger(integer) : text;
}

/** `below` is what these values override. Only a null takes out a value that it has. */
export function withAssignments(values: JsonObject, assignments: readonly Assignment[], below: Json): JsonObject {
  return assignments.reduce<Json>((result, { path, value }) => {
    if (value !== undefined || valueAlong(below, path) != null) return withValueAt(result, path, value ?? null);
    return valueAlong(result, path) === undefined ? result : applyEdit(result, { op: 'remove', path });
  }, values) as JsonObject;
}

export function mergeAll(layers: readonly { values: JsonObject }[]): JsonObject {
  return layers.reduce<Json>((merged, { values }) => mergeValues(merged, values), {}) as JsonObject;
}

/** Returns true if one path is the other, or leads to it. */
export function overlaps(a: RawPath, b: RawPath): boolean {
  return a.every((step, depth) => depth >= b.length || step === b[depth]);
}
