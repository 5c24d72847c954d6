// Says which item of a list is which, as a strategic merge does, so that a path can be followed in another document.

import { isDeepStrictEqual } from 'node:util';
import { keyOf } from '../../kube/key.js';
import { isObject, type Json, type JsonObject, type RawPath, valueAlong, valueAt } from '../../util/json.js';
import { applyEdit, type Edit, editsBetween } from '../../util/json-patch.js';

/** One edit, with the whole object on each side of it. */
export interface Step extends Edit {
  before: JsonObject;
  after: JsonObject;
}

const BY_NAME = ['containers', 'initContainers', 'env', 'volumes', 'imagePullSecrets', 'resourceClaims', 'webhooks'];
const MERGE_KEYS = new Map<string | number | undefined, readonly string[]>([
  ...BY_NAME.map((field): [string, string[]] => [field, ['name']]),
  ['ports', ['containerPort', 'port', 'protocol']],
  ['volumeMounts', ['mountPath']],
  ['volumeDevices', ['devicePath']],
  ['hostAliases', ['ip']],
  ['topologySpreadConstraints', ['topologyKey', 'whenUnsatisfiable']],
]);

export function isBuiltIn(object: JsonObject): boolean {
  return /^(?:[^.]*|(?:networking|admissionregistration|rbac\.authorization|storage)\.k8s\.io)$/.test(
    keyOf(object).group,
  );
}

/** Returns the fields that identify an item of the list `field`, or undefined if such a list does not merge. */
export function mergeKeyOf(field: string | number | undefined, item: Json | undefined): JsonObject | undefined {
  const present = (MERGE_KEYS.get(field) ?? []).filter((key) => valueAt(item, key) !== undefined);
  return present.length > 0 ? Object.fromEntries(present.map((key) => [key, valueAt(item, key)])) : undefined;
}

/** Returns the index in `list` of the same item, or -1. */
export function indexOfItem(list: readonly Json[], field: string | number | undefined, item: Json | undefined): number {
  const identityOf = (each: Json | undefined): Json | undefined =>
    mergeKeyOf(field, each) ?? valueAt(each, 'name') ?? each;
  return list.findIndex((each) => isDeepStrictEqual(identityOf(each), identityOf(item)));
}

/** Returns the path in `other` of what `object` has at `path`, or undefined if `other` lacks an item on the way. */
export function pathIn(other: Json, object: Json, path: RawPath): RawPath | undefined {
  const found: (string | number)[] = [];
  for (const [depth, step] of path.entries()) {
    const [ours, theirs] = [valueAlong(object, path.slice(0, depth)), valueAlong(other, found)];
    const at = typeof step === 'string' ? step : counterpartOf(step, ours, theirs, path[depth - 1]);
    if (at === undefined) return undefined;
    found.push(at);
  }
  return found;
}

/** Items with no name that have no equal in the other list are paired in their order. */
function counterpartOf(
  index: number,
  ours: Json | undefined,
  theirs: Json | undefined,
  field: string | number | undefined,
): number | undefined {
  if (!Array.isArray(ours) || !Array.isArray(theirs)) return undefined;
  const item = ours[index];
  const same = isDeepStrictEqual(item, theirs[index]) ? index : indexOfItem(theirs, field, item);
  if (same !== -1) return same;
  if (mergeKeyOf(field, item) || valueAt(item, 'name') !== undefined) return undefined;
  const unpaired = (list: Json[], others: Json[]): number[] =>
    [...list.keys()].filter((at) => indexOfItem(others, field, list[at]) === -1);
  return unpaired(theirs, ours)[unpaired(ours, theirs).indexOf(index)];
}

/** An item whose key changes is another item, so it is removed and the new one is added. */
export function stepsBetween(first: JsonObject, last: JsonObject): Step[] {
  const steps: Step[] = [];
  let current = first;
  const take = (edit: Edit): void => {
    const after = applyEdit(current, edit) as JsonObject;
    steps.push({ ...edit, before: current, after });
    current = after;
  };
  const isReplaced = (at: RawPath): boolean => {
    const [old, item] = [valueAlong(current, at), valueAlong(last, at)];
    const field = at.at(-2);
    return isObject(item) && mergeKeyOf(field, item) !== undefined && indexOfItem([old ?? null], field, item) === -1;
  };
  let replaced: RawPath | undefined;
  for (const edit of editsBetween(first, last)) {
    const { path } = edit;
    if (replaced?.every((step, depth) => step === path[depth]) && path.length > replaced.length) continue;
    const depth = path.findIndex((step, at) => {
      return typeof step === 'number' && at < path.length - 1 && isReplaced(path.slice(0, at + 1));
    });
    if (depth === -1) {
      take(edit);
    } else {
      replaced = path.slice(0, depth + 1);
      take({ op: 'remove', path: replaced });
      take({ op: 'add', path: replaced, value: valueAlong(last, replaced) });
    }
  }
  return steps;
}
