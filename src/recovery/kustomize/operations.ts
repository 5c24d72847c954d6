// Writes one edit into a JSON patch. That is the last resort, for lists whose items a merge cannot tell apart.

import { isDeepStrictEqual } from 'node:util';
import { type Json, type JsonObject, type RawPath, stringAt, valueAlong, valueAt } from '../../util/json.js';
import { applyEdit, pointerTo } from '../../util/json-patch.js';
import type { Step } from './items.js';

/** Adds `test` operations too, so that a reordered base fails the build instead of patching the wrong item. */
export function withOperation(operations: readonly Json[], { op, path, value, before }: Step): Json[] {
  const tests = path.flatMap((step, depth): JsonObject[] => {
    const isLast = depth === path.length - 1;
    if (typeof step !== 'number' || (isLast && op === 'add')) return [];
    const at = [...path.slice(0, depth + 1), 'name'];
    const name = valueAlong(before, at);
    return typeof name === 'string' ? [{ op: 'test', path: pointerTo(at), value: name }] : [];
  });
  const list = valueAlong(before, path.slice(0, -1));
  const isAppended = Array.isArray(list) && path.at(-1) === list.length;
  const pointer = pointerTo(isAppended ? [...path.slice(0, -1), '-'] : path);
  return [
    ...operations,
    ...tests.filter((test) => !operations.some((each) => isDeepStrictEqual(each, test))),
    { op, path: pointer, ...(op !== 'remove' && { value }) },
  ];
}

/** Returns the ways to make the edit by changing the last operation that sets the field. */
export function withOperationChanged(operations: readonly Json[], step: Step): Json[][] {
  const depths = operations.map((operation) => depthOf(operation, step));
  const index = depths.findLastIndex((depth) => depth !== undefined);
  const [operation, depth] = [operations[index], depths[index]];
  if (depth === undefined) return [];
  const dropped = withoutIdleTests(operations.toSpliced(index, 1));
  const changed = (fields: JsonObject): Json[] => operations.with(index, fields);
  const [op, path] = [stringAt(operation, 'op'), stringAt(operation, 'path')];
  if (op === 'remove') {
    const isItem = typeof step.path.at(-1) === 'number';
    return [dropped, changed({ op: isItem ? 'replace' : 'add', path, value: step.value })];
  }
  if (step.op === 'remove' && depth === step.path.length) return [dropped, changed({ op: 'remove', path })];
  const value = applyEdit(valueAt(operation, 'value'), { ...step, path: step.path.slice(depth) });
  return [changed({ op, path, value })];
}

/** Returns how many steps of the edit's path lead to what the operation sets, or undefined if it sets something else. */
function depthOf(operation: Json, { op, path, before }: Step): number | undefined {
  const [action, pointer = ''] = [stringAt(operation, 'op'), stringAt(operation, 'path')];
  const at: RawPath = path.slice(0, pointer.split('/').length - 1);
  const isWhole = at.length === path.length;
  if (action === 'remove') return op === 'add' && isWhole && pointer === pointerTo(at) ? at.length : undefined;
  if ((action !== 'add' && action !== 'replace') || (op === 'add' && isWhole)) return undefined;
  // An added item is known by its content, because other operations may have moved it.
  const isItem = action === 'add' && typeof at.at(-1) === 'number';
  const isSame = isItem
    ? pointer.replace(/\/[^/]*$/, '') === pointerTo(at.slice(0, -1)) &&
      isSameItem(valueAt(operation, 'value'), valueAlong(before, at))
    : pointer === pointerTo(at);
  return isSame ? at.length : undefined;
}

function isSameItem(a: Json | undefined, b: Json | undefined): boolean {
  return isDeepStrictEqual(valueAt(a, 'name') ?? a, valueAt(b, 'name') ?? b);
}

/** A test of an item's name is of no use once no later operation concerns that item. */
function withoutIdleTests(operations: readonly Json[]): Json[] {
  const pointerOf = (operation: Json): string => `${stringAt(operation, 'path')}/`;
  const isTest = (operation: Json): boolean => stringAt(operation, 'op') === 'test';
  return operations.filter((operation, index) => {
    const item = isTest(operation) ? /^(.*\/\d+\/)name\/$/.exec(pointerOf(operation))?.[1] : undefined;
    return !item || operations.slice(index).some((each) => !isTest(each) && pointerOf(each).startsWith(item));
  });
}
