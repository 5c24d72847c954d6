// Works out what a value would have to be for a part of a manifest to change from `before` to `after`. These are
// guesses about how a template uses the value, and only a rendering shows whether one is right.

import { isDeepStrictEqual } from 'node:util';
import type { Assignment } from '../../baseline/chart-values.js';
import { splitImage } from '../../kube/image.js';
import {
  isObject,
  type Json,
  type JsonObject,
  listAt,
  mapValues,
  objectAt,
  setOwn,
  stringAt,
  stringifyJson,
  valueAt,
} from '../../util/json.js';
import { escapeRegExp } from '../../util/text.js';

type Part = Json | undefined;

/** The value cannot be what the template puts there. */
const NO_FIT = Symbol('no fit');
/** In a longer text, a pattern with several gaps could take long to fail. */
const MAX_PATTERN_TEXT = 300;
const MAX_GAPS = 3;

export function isEmpty(value: Part): boolean {
  return value == null || value === '' || (typeof value === 'object' && Object.keys(value).length === 0);
}

export function isScalar(value: Part): value is string | number | bigint | boolean {
  return value != null && typeof value !== 'object';
}

/** For a template that writes the value out whole, or adds it to entries of its own. The likeliest result comes first. */
export function asWhole(value: Part, before: Part, after: Part): Part[] {
  const asList = Array.isArray(after) && isEmpty(value);
  const results: (Part | typeof NO_FIT)[] = [
    transfer(value, before, after),
    // Charts take variables as a list or as a map, and an empty default does not always show which.
    ...(asList ? ([transfer(isObject(value) ? [] : {}, before, after)] as const) : []),
    // The entries so far may be a preset's, which the value replaces. And a template may not quote a number.
    ...(isEmpty(value) || isScalar(value) ? [after] : []),
    ...(after === undefined && typeof value === 'string' ? [''] : []),
  ];
  return results.filter((each) => each !== NO_FIT);
}

function transfer(value: Part, before: Part, after: Part): Part | typeof NO_FIT {
  if (isDeepStrictEqual(before, after)) return value;
  if (after == null) return value == null ? NO_FIT : undefined;
  if (isScalar(after)) return isScalar(value) || isEmpty(value) ? typedLike(value, after) : NO_FIT;
  if (Array.isArray(after)) {
    if (isObject(value)) return transfer(value, byName(listAt(before), value), byName(after, value) ?? null) ?? NO_FIT;
    return Array.isArray(value) || isEmpty(value) ? transferItems(listAt(value), listAt(before), after) : NO_FIT;
  }
  if (!isObject(value) && !isEmpty(value)) return NO_FIT;
  const result = { ...objectAt(value) };
  for (const key of new Set([...Object.keys(objectAt(before) ?? {}), ...Object.keys(after)])) {
    const child = transfer(valueAt(value, key), valueAt(before, key), valueAt(after, key));
    if (child === NO_FIT) return NO_FIT;
    if (child === undefined) delete result[key];
    else setOwn(result, key, child);
  }
  return result;
}

function transferItems(items: Json[], before: Json[], after: Json[]): Json[] | typeof NO_FIT {
  if (isDeepStrictEqual(items, before)) return after;
  const idOf = (item: Json): string => stringAt(item, 'name') ?? stringifyJson(item);
  const [own, old, now] = [items, before, after].map((list) => new Map(list.map((item) => [idOf(item), item])));
  if (before.some((item) => !own?.has(idOf(item)) && !isDeepStrictEqual(item, now?.get(idOf(item))))) return NO_FIT;
  const kept = items.map((item) => transfer(item, old?.get(idOf(item)), now?.get(idOf(item))));
  if (kept.includes(NO_FIT)) return NO_FIT;
  return [
    ...kept.filter((item) => item !== undefined && item !== NO_FIT),
    ...after.filter((item) => !old?.has(idOf(item))),
  ];
}

/** Returns items such as `{name: A, value: b}` as `{A: b}`, or as `{A: {value: b}}` where `like` has them so. */
function byName(items: readonly Json[], like: JsonObject): JsonObject | undefined {
  const entries = items.filter(isObject).flatMap(({ name, ...rest }) => {
    if (typeof name !== 'string') return [];
    const isBare = Object.keys(rest).join() === 'value' && valueAt(like, name, 'value') === undefined;
    return [[name, isBare ? rest.value : rest]];
  });
  return entries.length === items.length ? Object.fromEntries(entries) : undefined;
}

/** A value keeps its type, although its template may quote it or write it bare. */
function typedLike(value: Part, scalar: Json): Json {
  const text = String(scalar);
  if (typeof value === 'string' && value !== '') return text;
  if (typeof value === 'boolean' && /^(?:true|false)$/.test(text)) return text === 'true';
  return typeof value === 'number' && Number.isFinite(Number(text)) && String(Number(text)) === text
    ? Number(text)
    : scalar;
}

/** For a template that puts the value among other text. Returns undefined unless all that changes is the value. */
export function asPart(value: Part, before: string, after: string): Part {
  const text = isScalar(value) ? String(value) : '';
  for (let at = text ? before.indexOf(text) : -1; at !== -1; at = before.indexOf(text, at + 1)) {
    const [head, tail] = [before.slice(0, at), before.slice(at + text.length)];
    const fits = after.length >= head.length + tail.length && after.startsWith(head) && after.endsWith(tail);
    if (fits && !/[a-uw-z\d]$/i.test(head.slice(-1)) && !/^[a-z\d]/i.test(tail))
      return typedLike(value, after.slice(head.length, after.length - tail.length));
  }
  return undefined;
}

/** For a template that puts several entries of the map in one text, such as a host and a port. */
export function asParts(map: JsonObject, before: string, after: string): JsonObject | undefined {
  if (Math.max(before.length, after.length) > MAX_PATTERN_TEXT) return undefined;
  const keys = new Map(
    Object.entries(map).flatMap(([key, value]) => (isScalar(value) && value !== '' ? [[String(value), key]] : [])),
  );
  const texts = [...keys.keys()].filter((text) => before.includes(text)).sort((a, b) => b.length - a.length);
  if (texts.length < 2) return undefined;
  const pieces = before.split(new RegExp(`(?<![a-z\\d])(${texts.map(escapeRegExp).join('|')})(?![a-z\\d])`));
  const gaps = pieces.filter((_, index) => index % 2 === 1);
  if (gaps.length < 2 || gaps.length > MAX_GAPS) return undefined;
  const found = new RegExp(
    `^${pieces.map((piece, index) => (index % 2 === 1 ? '(.+)' : escapeRegExp(piece))).join('')}$`,
  ).exec(after);
  const changed = new Map(gaps.map((text, index) => [keys.get(text), found?.[index + 1]]));
  return found
    ? mapValues(map, (value, key) => (changed.get(key) ? typedLike(value, changed.get(key) ?? '') : value))
    : undefined;
}

/** For a map with the parts of an image. An empty tag stands for the chart's appVersion. The likeliest comes first. */
export function asImage(map: JsonObject, before: string, after: string): JsonObject[] {
  const [old, now] = [splitImage(before), splitImage(after)];
  const keyLike = (pattern: RegExp): string | undefined =>
    Object.keys(map).find((key) => pattern.test(key) && !isObject(map[key]));
  const [name] =
    Object.entries(map).find(
      ([key, value]) =>
        /repo|image|name/i.test(key) && typeof value === 'string' && `/${old.repository}`.endsWith(`/${value}`),
    ) ?? [];
  if (!name) return [];
  const [registry, tag = 'tag', digest] = [/registry$/i, /(?:tag|version)$/i, /digest$|^sha\d*$/i].map(keyLike);
  const parts: JsonObject = {};
  if (now.repository !== old.repository) {
    const prefix = old.repository.slice(0, -String(map[name]).length);
    const [host, path = now.repository] = now.repository.split(/\/(.*)/);
    if (now.repository.startsWith(prefix)) parts[name] = now.repository.slice(prefix.length);
    else if (registry) Object.assign(parts, { [registry]: path === now.repository ? '' : host, [name]: path });
    else return [];
  }
  const tags = now.tag === old.tag ? [map[tag]] : [now.tag, now.tag?.replace(/^v/, '')];
  const pinned = [now.tag, now.digest].filter(Boolean).join('@');
  if (now.digest === old.digest && !String(map[tag]).includes('@'))
    return tags.map((each) => ({ ...map, ...parts, [tag]: each }));
  const digests = digest ? [now.digest ?? '', now.digest?.replace(/^\w+:/, '') ?? ''] : [];
  return [
    ...digests.map((each) => ({ ...map, ...parts, [tag]: now.tag ?? map[tag], [String(digest)]: each })),
    { ...map, ...parts, [tag]: pinned },
  ];
}

/** Returns the fewest assignments that turn the value at `path` into `after`. */
export function assignmentsBetween(before: Part, after: Part, path: readonly string[]): Assignment[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (!isObject(after) || !(isObject(before) || before === undefined) || (isEmpty(before ?? after) && isEmpty(after)))
    return [{ path, value: after }];
  return [...new Set([...Object.keys(after), ...Object.keys(before ?? {})])].flatMap((key) =>
    assignmentsBetween(valueAt(before, key), valueAt(after, key), [...path, key]),
  );
}
