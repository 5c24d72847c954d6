// Writes one edit into a strategic-merge patch, or takes a field out of one.

import { isObject, type Json, type JsonObject, mapValues, valueAlong, valueAt } from '../../util/json.js';
import { applyEdit } from '../../util/json-patch.js';
import { indexOfItem, isBuiltIn, mergeKeyOf, pathIn, type Step } from './items.js';

/** The first container is kubectl's default, and init containers run in their order. */
const ORDERED = ['containers', 'initContainers'];
const DELETE = { $patch: 'delete' };

/**
 * Returns undefined if the patch would have to copy a list of objects, and so hide later changes to it in the base.
 * With `keepsOrder`, the items before a patched one are named too, because Kustomize moves patched items to the front.
 */
export function withMerged(patch: JsonObject, step: Step, keepsOrder = false): JsonObject | undefined {
  const { op, path, before, after } = step;
  const merges = isBuiltIn(before);

  const merge = (written: Json | undefined, depth: number): Json | undefined => {
    const [at, field, next] = [path.slice(0, depth), path[depth - 1], path[depth]];
    if (next === undefined && op === 'remove') return removalOf(valueAlong(before, at), field, merges);
    if (next === undefined) return op === 'add' ? withRemovalsOf(written, step.value, field) : step.value;
    if (typeof next === 'string') {
      const value = merge(valueAt(written, next), depth + 1);
      return value === undefined ? undefined : applyEdit(written, { op: 'replace', path: [next], value });
    }

    const wanted = valueAlong(after, at) as Json[];
    const isWhole = depth === path.length - 1;
    const item = valueAlong(op === 'add' && isWhole ? after : before, [...at, next]);
    const key = merges ? mergeKeyOf(field, item) : undefined;
    if (!key && Array.isArray(written)) return applyEdit(written, { ...step, path: path.slice(depth) });
    if (!key) return wanted.some(isObject) ? undefined : wanted;

    const items = Array.isArray(written) ? written : [];
    const index = indexOfItem(items, field, item);
    const merged = op === 'remove' && isWhole ? { ...key, ...DELETE } : merge(items[index] ?? key, depth + 1);
    if (merged === undefined) return undefined;
    const isListed = index !== -1 && !isDeletion(items[index]);
    const result = index === -1 ? [...items, merged] : items.with(index, merged);
    return keepsOrder || (!isListed && ORDERED.includes(String(field))) ? inOrderOf(wanted, result, field) : result;
  };
  return merge(patch, 0) as JsonObject | undefined;
}

/** What the base may add to such a map or list later is not meant, so each of its entries is removed by name. */
function removalOf(old: Json | undefined, field: string | number | undefined, merges: boolean): Json {
  if (isObject(old) && (field === 'labels' || field === 'annotations')) return mapValues(old, () => null);
  const keys = Array.isArray(old) && merges ? old.map((item) => mergeKeyOf(field, item)) : [];
  return keys.length > 0 && keys.every(Boolean) ? keys.map((key) => ({ ...key, ...DELETE })) : null;
}

/** A map or list is missing once the patch has removed all of the base's entries, and those must stay removed. */
function withRemovalsOf(written: Json | undefined, value: Json = null, field: string | number | undefined): Json {
  if (Array.isArray(written) && Array.isArray(value))
    return [...value, ...written.filter((item) => isDeletion(item) && indexOfItem(value, field, item) === -1)];
  return isObject(written) && isObject(value) && !isDeletion(written) ? { ...written, ...value } : value;
}

function isDeletion(item: Json | undefined): boolean {
  return valueAt(item, '$patch') === 'delete';
}

function inOrderOf(wanted: readonly Json[], items: readonly Json[], field: string | number | undefined): Json[] {
  const listed = wanted.map((item) => items[indexOfItem(items, field, item)]);
  const leading = wanted
    .slice(0, listed.findLastIndex(Boolean) + 1)
    .map((item, index) => listed[index] ?? mergeKeyOf(field, item) ?? item);
  return [...leading, ...items.filter((item) => !listed.includes(item))];
}

/** Returns true if the patch has the edited field, or the list that it is in if that does not merge. */
export function mentions(patch: JsonObject, { op, path, before, after }: Step): boolean {
  const object = op === 'add' ? after : before;
  const merges = (depth: number): boolean =>
    isBuiltIn(object) && mergeKeyOf(path[depth - 1], valueAlong(object, path.slice(0, depth + 1))) !== undefined;
  const list = path.findIndex((step, depth) => typeof step === 'number' && !merges(depth));
  const at = pathIn(patch, object, list === -1 ? path : path.slice(0, list));
  return at !== undefined && valueAlong(patch, at) !== undefined;
}

/** Returns the patch without the edited field and without what only led to it, or undefined if it has no such field. */
export function withoutField(patch: JsonObject, { op, path, before, after }: Step): JsonObject | undefined {
  let at = pathIn(patch, op === 'add' ? after : before, path);
  if (!at || valueAlong(patch, at) === undefined) return undefined;
  let result = applyEdit(patch, { op: 'remove', path: at });
  for (at = at.slice(0, -1); at.length > 0; at = at.slice(0, -1)) {
    const [value, field] = [valueAlong(result, at), at.at(-1)];
    const kept = Array.isArray(value) ? withoutIdleItems(value, field) : value;
    const isEmpty = typeof field === 'string' && Object.keys(kept ?? {}).length === 0;
    result = applyEdit(result, isEmpty ? { op: 'remove', path: at } : { op: 'replace', path: at, value: kept });
  }
  return result as JsonObject;
}

/** An item with nothing but its key only keeps its place before the items that follow. */
function withoutIdleItems(items: readonly Json[], field: string | number | undefined): Json[] {
  const isIdle = (item: Json): boolean =>
    field !== 'imagePullSecrets' &&
    isObject(item) &&
    Object.keys(item).length === Object.keys(mergeKeyOf(field, item) ?? {}).length;
  const last = items.findLastIndex((item) => !isIdle(item) && !isDeletion(item));
  return items.filter((item, index) => index <= last || !isIdle(item));
}

/** Returns true if the patch says nothing but which object it is for. */
export function isIdle({ apiVersion, kind, metadata, ...rest }: JsonObject): boolean {
  const { name, namespace, ...more } = isObject(metadata) ? metadata : {};
  return Object.keys({ ...rest, ...more }).length === 0;
}
