// Reads, writes and parses JSON values. Keys are user data, and `__proto__` and `constructor` are legal ConfigMap
// keys, so reads and writes go through these helpers and never touch the prototype.
import { DisplayableError } from './errors.js';

/** Integers beyond 2^53 are bigints, so that int64 stays exact. */
export type JsonScalar = string | number | bigint | boolean | null;
export type Json = JsonScalar | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json | undefined;
}

/** A path of object keys and list indexes. */
export type RawPath = readonly (string | number)[];

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function valueAt(value: Json | undefined, ...keys: string[]): Json | undefined {
  let current = value;
  for (const key of keys) {
    if (!isObject(current) || !Object.hasOwn(current, key)) return undefined;
    current = current[key];
  }
  return current;
}

export function stringAt(value: Json | undefined, ...keys: string[]): string | undefined {
  const found = valueAt(value, ...keys);
  return typeof found === 'string' ? found : undefined;
}

export function objectAt(value: Json | undefined, ...keys: string[]): JsonObject | undefined {
  const found = valueAt(value, ...keys);
  return isObject(found) ? found : undefined;
}

export function listAt(value: Json | undefined, ...keys: string[]): Json[] {
  const found = valueAt(value, ...keys);
  return Array.isArray(found) ? found : [];
}

export function objectsAt(value: Json | undefined, ...keys: string[]): JsonObject[] {
  return listAt(value, ...keys).filter(isObject);
}

export function stringsAt(value: Json | undefined, ...keys: string[]): string[] {
  return listAt(value, ...keys).filter((item) => typeof item === 'string');
}

export function setOwn(object: JsonObject, key: string, value: Json): void {
  if (key === '__proto__') {
    Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
  } else {
    object[key] = value;
  }
}

/** Returns a copy with each string value replaced. Keys are unchanged. */
export function mapStrings(value: Json, replace: (text: string) => Json): Json {
  if (typeof value === 'string') return replace(value);
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, replace));
  return isObject(value) ? mapValues(value, (item) => mapStrings(item, replace)) : value;
}

export function mapValues(object: JsonObject, replace: (value: Json, key: string) => Json | undefined): JsonObject {
  const copy: JsonObject = {};
  for (const [key, value] of Object.entries(object)) {
    const replaced = value === undefined ? undefined : replace(value, key);
    if (replaced !== undefined) setOwn(copy, key, replaced);
  }
  return copy;
}

export function valueAlong(value: Json | undefined, path: RawPath): Json | undefined {
  return path.reduce<Json | undefined>(
    (parent, step) =>
      typeof step === 'string' ? valueAt(parent, step) : Array.isArray(parent) ? parent[step] : undefined,
    value,
  );
}

/** Returns a number if that is exact, and otherwise the bigint. */
export function exactInteger(value: bigint): number | bigint {
  const narrow = Number(value);
  return Number.isSafeInteger(narrow) ? narrow : value;
}

export const MAX_NESTING = 200;
export const SHORT_TEXT = 256 * 1024;

/** A change stores its whole path, so a deeply nested value counts as several toward the limit. */
const LEVELS_PER_VALUE = 20;
const SAFE_DIGITS = 15;
const LONG_INTEGER = /^-?[1-9]\d{15,19}$/;
const NUMBER_END = /[^\d.eE+-]|$/g;

interface JsonLimits {
  values: number;
  /** The total across all lists. */
  listItems: number;
}

const UNLIMITED: JsonLimits = { values: Infinity, listItems: Infinity };

/**
 * Unlike JSON.parse, this keeps int64 exact, limits nesting and never quotes the input in an error.
 * `limits` apply only to text longer than `SHORT_TEXT`.
 */
export function parseJson(text: string, limits = UNLIMITED): Json {
  // Checking the parsed result is much faster than scanning the text, and short text is safe to parse unchecked.
  const quick = text.length <= SHORT_TEXT ? parseIfOrdinary(text) : undefined;
  if (quick !== undefined) return quick;
  const longIntegers = scan(text, limits);
  try {
    return longIntegers.length === 0 ? (JSON.parse(text) as Json) : parseExactly(text, longIntegers);
  } catch (error) {
    const position = /at position (\d+)/.exec(String(error))?.[1];
    throw new DisplayableError(`not valid JSON${position ? ` (at character ${position})` : ''}`);
  }
}

/** Unlike JSON.stringify, this accepts bigints. */
export function stringifyJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch {
    const marker = crypto.randomUUID();
    const text = JSON.stringify(
      value,
      (_key, item: unknown) => (typeof item === 'bigint' ? `${marker}${item}` : item),
      indent,
    );
    return text.replace(new RegExp(`"${marker}(-?\\d+)"`, 'g'), '$1');
  }
}

const ITEMS_PER_PIECE = 100;

/** The pieces join to `stringifyJson(object, 2)`. A report's long lists are then never in memory as one text. */
export function* indentedJsonPieces(object: object): Generator<string> {
  let opening = '{';
  for (const [key, value] of Object.entries(object).filter(([, each]) => each !== undefined)) {
    const memberOf = (part: unknown): string => stringifyJson({ [key]: part }, 2).slice('{'.length, -'\n}'.length);
    if (!Array.isArray(value) || value.length <= ITEMS_PER_PIECE) yield opening + memberOf(value);
    else {
      const [head, tail] = [`\n  ${JSON.stringify(key)}: [`, '\n  ]'];
      for (let at = 0; at < value.length; at += ITEMS_PER_PIECE) {
        const items = memberOf(value.slice(at, at + ITEMS_PER_PIECE)).slice(head.length, -tail.length);
        yield (at === 0 ? opening + head : ',') + items;
      }
      yield tail;
    }
    opening = ',';
  }
  yield opening === '{' ? '{}' : '\n}';
}

export function parseJsonObject(text: string): JsonObject {
  const value = parseJson(text);
  if (!isObject(value)) throw new DisplayableError('not a JSON object');
  return value;
}

function parseIfOrdinary(text: string): Json | undefined {
  try {
    const value = JSON.parse(text) as Json;
    return isOrdinary(value, 1) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Returns true if the value is within the nesting limit and has no number that may have been rounded. */
function isOrdinary(value: Json | undefined, depth: number): boolean {
  if (typeof value === 'number') return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (typeof value !== 'object' || value === null) return true;
  if (depth > MAX_NESTING) return false;
  if (Array.isArray(value)) return value.every((item) => isOrdinary(item, depth + 1));
  for (const key in value) if (!isOrdinary(value[key], depth + 1)) return false;
  return true;
}

type Span = [start: number, end: number];

/** Enforces the limits before anything is built, and finds the integers that a double would round. */
function scan(text: string, limits: JsonLimits): Span[] {
  const longIntegers: Span[] = [];
  const open: string[] = [];
  let [values, listItems] = [1, 0];
  const countValue = (): void => {
    values += Math.ceil(open.length / LEVELS_PER_VALUE);
    if (values > limits.values) throw new DisplayableError(`contains more than ${limits.values} values`);
    if (open.at(-1) === '[' && ++listItems > limits.listItems)
      throw new DisplayableError(`contains more than ${limits.listItems} list items`);
  };
  for (let at = 0; at < text.length; at++) {
    const char = text.charAt(at);
    if (char === '"') {
      at = endOfString(text, at);
    } else if (char === '{' || char === '[') {
      if (open.push(char) > MAX_NESTING) throw new DisplayableError(`nested deeper than ${MAX_NESTING} levels`);
      if (text.charAt(at + 1) !== (char === '{' ? '}' : ']')) countValue();
    } else if (char === ',') {
      countValue();
    } else if (char === '}' || char === ']') {
      open.pop();
    } else if (char === '-' || (char >= '0' && char <= '9')) {
      NUMBER_END.lastIndex = at;
      const end = NUMBER_END.exec(text)?.index ?? text.length;
      if (end - at > SAFE_DIGITS && LONG_INTEGER.test(text.slice(at, end))) longIntegers.push([at, end]);
      at = end - 1;
    }
  }
  return longIntegers;
}

/** Returns the position of the quote that closes the one at `start`, or the length of the text. */
export function endOfString(text: string, start: number): number {
  for (let quote = text.indexOf('"', start + 1); quote !== -1; quote = text.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (text[quote - 1 - backslashes] === '\\') backslashes++;
    if (backslashes % 2 === 0) return quote;
  }
  return text.length;
}

function parseExactly(text: string, longIntegers: Span[]): Json {
  const marker = crypto.randomUUID();
  let marked = '';
  let copied = 0;
  for (const [start, end] of longIntegers) {
    marked += `${text.slice(copied, start)}"${marker}${text.slice(start, end)}"`;
    copied = end;
  }
  return JSON.parse(marked + text.slice(copied), (key, value: unknown) => {
    if (key.startsWith(marker)) throw new SyntaxError('a number cannot be a key');
    const isMarked = typeof value === 'string' && value.startsWith(marker);
    return isMarked ? exactInteger(BigInt(value.slice(marker.length))) : value;
  }) as Json;
}
