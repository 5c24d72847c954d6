// JSON.parse rounds int64, has no nesting limit and quotes its input in errors, and JSON.stringify
// refuses bigints. These two wrappers close those gaps.
import { randomUUID } from 'node:crypto';
import { InputError } from './input-error.js';
import { exactInteger, isObject, type Json, type JsonObject } from './json.js';

export const MAX_NESTING = 200;

const SAFE_DIGITS = 15;
const LONG_INTEGER = /^-?[1-9]\d{15,19}$/;
const NUMBER_END = /[^\d.eE+-]|$/g;

export function parseJson(text: string): Json {
  const longIntegers = scan(text);
  try {
    return longIntegers.length === 0 ? (JSON.parse(text) as Json) : parseExactly(text, longIntegers);
  } catch (error) {
    const position = /at position (\d+)/.exec(String(error))?.[1];
    throw new InputError(`not valid JSON${position ? ` (at character ${position})` : ''}`);
  }
}

export function stringifyJson(value: unknown, indent?: number): string {
  let marker: string | undefined;
  const text = JSON.stringify(
    value,
    (_key, item: unknown) => {
      if (typeof item !== 'bigint') return item;
      marker ??= randomUUID();
      return `${marker}${item}`;
    },
    indent,
  );
  return marker ? text.replace(new RegExp(`"${marker}(-?\\d+)"`, 'g'), '$1') : text;
}

export function parseJsonObject(text: string): JsonObject {
  const value = parseJson(text);
  if (!isObject(value)) throw new InputError('not a JSON object');
  return value;
}

type Span = [start: number, end: number];

/** Enforces the nesting limit before anything is built, and finds the integers that a double would round. */
function scan(text: string): Span[] {
  const longIntegers: Span[] = [];
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    const char = text.charAt(at);
    if (char === '"') {
      at = endOfString(text, at);
    } else if (char === '{' || char === '[') {
      if (++depth > MAX_NESTING) throw new InputError(`nested deeper than ${MAX_NESTING} levels`);
    } else if (char === '}' || char === ']') {
      depth--;
    } else if (char === '-' || (char >= '0' && char <= '9')) {
      NUMBER_END.lastIndex = at;
      const end = NUMBER_END.exec(text)?.index ?? text.length;
      if (end - at > SAFE_DIGITS && LONG_INTEGER.test(text.slice(at, end))) longIntegers.push([at, end]);
      at = end - 1;
    }
  }
  return longIntegers;
}

export function endOfString(text: string, start: number): number {
  for (let quote = text.indexOf('"', start + 1); quote !== -1; quote = text.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (text[quote - 1 - backslashes] === '\\') backslashes++;
    if (backslashes % 2 === 0) return quote;
  }
  return text.length;
}

function parseExactly(text: string, longIntegers: Span[]): Json {
  const marker = randomUUID();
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
