// Copies some of the differences between two versions of an object from one to the other, and leaves the rest alone.
// Restoring grafts Git onto the cluster's object; adopting does the reverse.

import { isSecret, keyOf } from '../kube/key.js';
import {
  isObject,
  type Json,
  type JsonObject,
  mapValues,
  objectAt,
  setOwn,
  stringAt,
  valueAlong,
} from '../util/json.js';
import { type Change, diff, knownDiff, subtreeAt, touches, treeOf } from './diff.js';
import { childOf, type Form, isBranch, type KeyedList } from './form.js';
import { type Step, stepId } from './path.js';
import type { Catalog } from './schema/catalog.js';

interface Donor {
  object: JsonObject;
  /** The object without its defaults. Maps and lists that are copied whole come from here. */
  tidy?: JsonObject;
  /** Further differences that the result may take on, although they are not copied. See `sideEffectsOf`. */
  sideEffects?: readonly Change[];
}

interface Side {
  value: Json | undefined;
  form: Form | undefined;
  tidy?: Json | undefined;
}

const MAX_ROUNDS = 16;

/** Returns undefined if these changes cannot be made without making others. */
export function graft(
  target: JsonObject,
  donor: Donor,
  changes: readonly Change[],
  catalog: Catalog,
): JsonObject | undefined {
  if (changes.length === 0) return target;
  const object = withoutStringData(donor.object);
  const [before, wanted] = [catalog.formOf(target), catalog.formOf(object)];
  const requested = treeOf([...changes, ...(donor.sideEffects ?? [])]);
  const isRequested = ({ path }: Change): boolean => touches(requested, path);

  const base = changes.some(({ path }) => path[0] === 'data') ? withoutStringData(target) : target;
  let attempt = changes;
  for (let round = 0; round < MAX_ROUNDS && attempt.every(({ path }) => path.length > 0); round++) {
    const from = { value: object, form: wanted, tidy: donor.tidy };
    const result = graftValue({ value: base, form: before }, from, attempt, 0) as JsonObject;
    const after = catalog.formOf(result);
    const mismatches = [
      ...diff(after, wanted).filter(isRequested),
      ...knownDiff(before, after).filter((each) => !isRequested(each)),
    ];
    if (mismatches.length === 0) return result;

    // A default may have changed with a sibling, as imagePullPolicy does with a tag, so the next round copies it too.
    // Or the form's structure differs from the object's, as in autoscaling/v1, so the next round copies the parent.
    const [mismatched, tried] = [treeOf(mismatches.map(({ path }) => ({ path, type: 'altered' }))), treeOf(attempt)];
    const isMismatched = ({ path, type }: Change): boolean =>
      type === 'reordered' ? subtreeAt(mismatched, path)?.differs === true : touches(mismatched, path);
    const untried = mismatches.filter(({ path }) => !touches(tried, path));
    const widened = attempt.map(
      (change): Change => (isMismatched(change) ? { path: change.path.slice(0, -1), type: 'altered' } : change),
    );
    attempt = untried.length > 0 ? [...attempt, ...untried] : widened;
  }
  return undefined;
}

/**
 * Returns the other differences between two versions that go away by themselves when `target` takes these changes from
 * `donor`. They are defaults that depend on the changed fields, as `sessionAffinityConfig` does on `sessionAffinity`.
 */
export function sideEffectsOf(
  target: JsonObject,
  donor: JsonObject,
  changes: readonly Change[],
  catalog: Catalog,
): Change[] {
  if (changes.length === 0) return [];
  const [before, wanted] = [catalog.formOf(target), catalog.formOf(donor)];
  const result = graftValue({ value: target, form: before }, { value: donor, form: wanted }, changes, 0);
  const after = catalog.formOf(result as JsonObject);
  const [requested, remaining] = [treeOf(changes), treeOf(diff(after, wanted))];
  return knownDiff(before, after).filter(({ path }) => !touches(requested, path) && !touches(remaining, path));
}

function withoutStringData(object: JsonObject): JsonObject {
  const { stringData, ...rest } = object;
  if (!isSecret(keyOf(object)) || !isObject(stringData)) return object;
  const encoded = mapValues(stringData, (text) => Buffer.from(String(text)).toString('base64'));
  return { ...rest, data: { ...objectAt(object, 'data'), ...encoded } };
}

function graftValue(to: Side, from: Side, changes: readonly Change[], depth: number): Json | undefined {
  if (changes.some(({ path, type }) => path.length === depth && type !== 'reordered')) {
    if (from.form === undefined) return undefined;
    return typeof from.value === 'object' ? (from.tidy ?? from.value) : from.value;
  }
  const below = new Map<string, { step: Step; changes: Change[] }>();
  for (const change of changes) {
    const step = change.path[depth];
    if (step === undefined) continue;
    const entry = below.get(stepId(step)) ?? { step, changes: [] };
    below.set(stepId(step), entry);
    entry.changes.push(change);
  }
  const grafted = Array.from(below.values(), ({ step, changes: childChanges }): [Step, Json | undefined] => [
    step,
    graftValue(descend(to, step), descend(from, step), childChanges, depth + 1),
  ]);

  const isReordered = changes.some(({ path }) => path.length === depth);
  const kind = typeof grafted[0]?.[0];
  const result =
    kind === 'string'
      ? withFields(to.value, from.value, grafted)
      : kind === 'number'
        ? withItems(to.value, grafted)
        : withKeyedItems(to, from, grafted, isReordered);
  return Object.keys(result).length === 0 && from.form === undefined ? undefined : result;
}

function descend({ value, form, tidy }: Side, step: Step): Side {
  const at = typeof step === 'object' ? keyedIn(form)?.items.get(step.id)?.step.index : step;
  if (at === undefined) return { value: undefined, form: undefined };
  return { value: valueAlong(value, [at]), form: childOf(form, step), tidy: valueAlong(tidy, [at]) };
}

function keyedIn(form: Form | undefined): KeyedList | undefined {
  return isBranch(form) && form.type === 'keyed' ? form : undefined;
}

function withFields(
  target: Json | undefined,
  donor: Json | undefined,
  grafted: [Step, Json | undefined][],
): JsonObject {
  const result = isObject(target) ? { ...target } : {};
  for (const [step, value] of grafted) {
    if (value === undefined) delete result[String(step)];
    else setOwn(result, String(step), value);
    // The deprecated alias `serviceAccount` would bring the old value back.
    if (step === 'serviceAccountName') {
      const name = stringAt(donor, 'serviceAccount');
      delete result.serviceAccount;
      if (value === undefined && name) result.serviceAccountName = name;
    }
  }
  return result;
}

function withItems(target: Json | undefined, grafted: [Step, Json | undefined][]): Json[] {
  const items: (Json | undefined)[] = Array.isArray(target) ? [...target] : [];
  for (const [index, value] of grafted) items[Number(index)] = value;
  return items.filter((item) => item !== undefined);
}

function withKeyedItems(to: Side, from: Side, grafted: [Step, Json | undefined][], isReordered: boolean): Json[] {
  const items = new Map(Array.from(keyedIn(to.form)?.items ?? [], ([id, { step }]) => [id, descend(to, step).value]));
  const donorItems = keyedIn(from.form)?.items ?? new Map<string, unknown>();
  const present = new Set(items.keys());
  for (const [step, value] of grafted) if (typeof step === 'object') items.set(step.id, value);
  // A new item goes after the one that it follows in the donor.
  const followers = new Map<string | undefined, string[]>([[undefined, []]]);
  let predecessor: string | undefined;
  for (const id of donorItems.keys()) {
    if (present.has(id)) {
      predecessor = id;
      followers.set(id, []);
    } else if (items.has(id)) {
      followers.get(predecessor)?.push(id);
    }
  }
  let order = [
    followers.get(undefined) ?? [],
    ...Array.from(present, (id) => [id, ...(followers.get(id) ?? [])]),
  ].flat();
  if (isReordered) {
    const sorted = [...donorItems.keys()].filter((id) => items.has(id)).reverse();
    order = order.map((id) => (donorItems.has(id) ? (sorted.pop() ?? id) : id));
  }
  return order.map((id) => items.get(id)).filter((item) => item !== undefined);
}
