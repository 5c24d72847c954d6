// Converts an object to its canonical form, so that a manifest equals the live object with its defaults filled in.
import { isObject, type Json, type JsonObject } from '../util/json.js';
import { jsonString } from '../util/text.js';
import {
  childOf,
  type Fields,
  type Form,
  hasOnlyNulls,
  isBranch,
  isUnknown,
  type KeyedItem,
  type KeyedList,
  sizeOf,
} from './form.js';
import { compileShape, type Shape, type ShapeRules, UNKNOWN_RULES } from './schema/shape.js';

/** `shape` describes the object's kind. See `shapeOf` in catalog.ts. */
export function normalise(object: JsonObject, shape: Shape, shared?: SharedForms): Fields {
  const rules = compileShape(shape);
  shared?.addVersion(object);
  return toForm(object, rules, rules.verbatim ?? false, shared) as Fields;
}

function toForm(written: Json, rules: ShapeRules, verbatim: boolean, shared?: SharedForms): Form {
  if (!shared || typeof written !== 'object' || written === null) return convert(written, rules, verbatim, shared);
  return (
    shared.find(written, rules, verbatim) ??
    shared.store(written, rules, verbatim, convert(written, rules, verbatim, shared))
  );
}

function convert(written: Json, rules: ShapeRules, verbatim: boolean, shared?: SharedForms): Form {
  const value = rules.rewrite ? rules.rewrite(written) : written;
  if (isObject(value)) return toFields(value, rules, verbatim, shared);
  if (!Array.isArray(value)) return typeof value === 'number' ? exactNumber(value) : value;

  const itemRules = rules.items ?? UNKNOWN_RULES;
  const items = value.map((item) => toForm(item, itemRules, itemRules.verbatim ?? verbatim, shared));
  if (!rules.keys || items.length === 0)
    return { type: 'sequence', items, unordered: rules.unordered ?? false, isNullEmpty: !verbatim };
  const ordered = new Set(rules.ordered?.(value));
  return toKeyedList(items, rules.keys, (index) => ordered.has(value[index] ?? null));
}

function toFields(object: JsonObject, rules: ShapeRules, verbatim: boolean, shared?: SharedForms): Fields {
  const entries = new Map<string, Form>();
  let nulls: Map<string, Form> | undefined;
  for (const name of Object.keys(object)) {
    const written = object[name];
    const field = rules.fields?.get(name) ?? rules.values ?? UNKNOWN_RULES;
    const form = toField(written, field, verbatim, shared);
    const isNullValue = written === null && field === rules.values && !verbatim && !field.dropped;
    if (isNullValue || hasOnlyNulls(form)) nulls = (nulls ?? new Map()).set(name, form ?? field.ifNull ?? '');
    else if (form !== undefined) entries.set(name, form);
  }
  for (const { name, field } of rules.defaulted) {
    const form = Object.hasOwn(object, name) ? undefined : toField(undefined, field, verbatim, shared);
    if (form !== undefined) entries.set(name, form);
  }
  return { type: 'fields', entries, implied: rules.omitEmpty ?? false, nulls };
}

function toField(
  written: Json | undefined,
  rules: ShapeRules,
  inherited: boolean,
  shared?: SharedForms,
): Form | undefined {
  if (rules.dropped) return undefined;
  const verbatim = rules.verbatim ?? inherited;
  const value = written ?? rules.default;
  if (value === undefined) return undefined;

  const form = toForm(value, rules, verbatim, shared);
  const omitEmpty = rules.omitEmpty ?? (!verbatim && (typeof value === 'string' || Array.isArray(value)));
  if (!omitEmpty || !isEmpty(form) || hasOnlyNulls(form)) return form;
  return value === rules.default ? undefined : toField(undefined, rules, inherited, shared);
}

function toKeyedList(forms: Form[], keys: readonly string[], isOrdered: (index: number) => boolean): KeyedList {
  const items = new Map<string, KeyedItem>();
  const duplicates = new Map<string, number>();
  const order: string[] = [];
  forms.forEach((form, index) => {
    const key = keys.map((field) => [field, keyValue(childOf(form, field))] as const);
    const name = `[${key.map((pair) => jsonString(pair[1])).join()}]`;
    const first = `${name}0`;
    const earlier = items.has(first) ? (duplicates.get(name) ?? 0) + 1 : 0;
    if (earlier > 0) duplicates.set(name, earlier);
    const id = earlier > 0 ? `${name}${earlier}` : first;
    items.set(id, { step: { id, key, index, duplicate: earlier > 0 }, form });
    if (isOrdered(index)) order.push(id);
  });
  return { type: 'keyed', items, order };
}

function keyValue(form: Form | undefined): string {
  return form === undefined || isBranch(form) ? '' : String(form);
}

/** Makes `1e18` equal to the same integer written out in full. */
function exactNumber(value: number): number | bigint {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? BigInt(value) : value;
}

function isEmpty(form: Form): boolean {
  return isBranch(form) ? sizeOf(form) === 0 : !form && !isUnknown(form);
}

interface CachedForm {
  rules: ShapeRules;
  verbatim: boolean;
  form: Form;
}

/**
 * Caches forms across the versions of one object, so that what they share is normalised once and a diff skips it.
 * Use one instance per decision, and do not modify the objects while it is in use.
 */
export class SharedForms {
  private readonly cache = new Map<object, CachedForm>();
  private last: JsonObject | undefined;

  /** It starts with the forms in `base`, and never adds to that. */
  constructor(private readonly base?: SharedForms) {
    this.last = base?.last;
  }

  /** Reuses the previous version's forms for the subtrees of `object` that are equal to it. */
  addVersion(object: JsonObject): void {
    if (this.entryOf(object)) return;
    this.inherit(object, this.last);
    this.last = object;
  }

  find(value: object, rules: ShapeRules, verbatim: boolean): Form | undefined {
    const cached = this.entryOf(value);
    return cached?.rules === rules && cached.verbatim === verbatim ? cached.form : undefined;
  }

  store(value: object, rules: ShapeRules, verbatim: boolean, form: Form): Form {
    this.cache.set(value, { rules, verbatim, form });
    return form;
  }

  private entryOf(value: object): CachedForm | undefined {
    return this.cache.get(value) ?? this.base?.cache.get(value);
  }

  /** Returns true if the two values are equal. */
  private inherit(value: Json | undefined, earlier: Json | undefined): boolean {
    if (value === earlier) return true;
    let isEqual: boolean;
    if (isObject(value) && isObject(earlier)) {
      const names = Object.keys(value);
      isEqual = names.length === Object.keys(earlier).length;
      for (const name of names)
        isEqual = Object.hasOwn(earlier, name) && this.inherit(value[name], earlier[name]) && isEqual;
    } else if (Array.isArray(value) && Array.isArray(earlier)) {
      isEqual = value.length === earlier.length;
      for (let index = 0; index < value.length; index++)
        isEqual = this.inherit(value[index], earlier[index]) && isEqual;
    } else {
      return false;
    }
    const cached = isEqual ? this.entryOf(earlier) : undefined;
    if (cached) this.cache.set(value, cached);
    return isEqual;
  }
}
