// Git holds what people wrote; the cluster holds that plus defaults. This brings both to one form.
import { childOf, type Fields, type Form, isBranch, type KeyedItem, type KeyedList, sizeOf } from './form.js';
import { isObject, type Json, type JsonObject } from './json.js';
import type { Shape } from './shape.js';
import { isUnknown } from './unknown.js';

const UNKNOWN: Shape = {};

/** `shape` is that of the object's kind: see `shapeOf` in catalog.ts. */
export function normalise(object: JsonObject, shape: Shape): Fields {
  const rewritten = shape.rewrite?.(object);
  return toFields(isObject(rewritten) ? rewritten : object, shape, shape.verbatim ?? false);
}

function toFields(object: JsonObject, shape: Shape, verbatim: boolean): Fields {
  const { fields } = shape;
  const entries = new Map<string, Form>();
  for (const name of Object.keys(object)) {
    const known = fields && Object.hasOwn(fields, name) ? fields[name] : undefined;
    const form = toField(object[name], known ?? shape.values ?? UNKNOWN, verbatim);
    if (form !== undefined) entries.set(name, form);
  }
  for (const name in fields) {
    const field = fields[name];
    if (field?.default === undefined || Object.hasOwn(object, name)) continue;
    const form = toField(undefined, field, verbatim);
    if (form !== undefined) entries.set(name, form);
  }
  return { type: 'fields', entries, implied: shape.omitEmpty ?? false };
}

function toField(written: Json | undefined, shape: Shape, inherited: boolean): Form | undefined {
  if (shape.dropped) return undefined;
  const verbatim = shape.verbatim ?? inherited;
  const value = written ?? shape.default;
  if (value === undefined) return undefined;

  const form = toForm(value, shape, verbatim);
  const omitEmpty = shape.omitEmpty ?? (!verbatim && (typeof value === 'string' || Array.isArray(value)));
  if (!omitEmpty || !isEmpty(form)) return form;
  return value === shape.default ? undefined : toField(undefined, shape, inherited);
}

function toForm(written: Json, shape: Shape, verbatim: boolean): Form {
  const value = shape.rewrite ? shape.rewrite(written) : written;
  if (isObject(value)) return toFields(value, shape, verbatim);
  if (!Array.isArray(value)) return typeof value === 'number' ? exactNumber(value) : value;

  const itemShape = shape.items ?? UNKNOWN;
  const items = value.map((item) => toForm(item, itemShape, itemShape.verbatim ?? verbatim));
  if (!shape.keys || items.length === 0) return { type: 'sequence', items };
  const ordered = new Set(shape.ordered?.(value));
  return toKeyedList(items, shape.keys, (index) => ordered.has(value[index] ?? null));
}

function toKeyedList(forms: Form[], keys: readonly string[], isOrdered: (index: number) => boolean): KeyedList {
  const items = new Map<string, KeyedItem>();
  const occurrences = new Map<string, number>();
  const order: string[] = [];
  forms.forEach((form, index) => {
    const key = keys.map((field) => [field, keyValue(childOf(form, field))] as const);
    const name = JSON.stringify(key.map(([, value]) => value));
    const earlier = occurrences.get(name) ?? 0;
    occurrences.set(name, earlier + 1);
    const id = `${name}${earlier}`;
    items.set(id, { step: { id, key, index, duplicate: earlier > 0 }, form });
    if (isOrdered(index)) order.push(id);
  });
  return { type: 'keyed', items, order };
}

function keyValue(form: Form | undefined): string {
  return form === undefined || isBranch(form) ? '' : String(form);
}

/** `1e18` and its nineteen digits are one number. */
function exactNumber(value: number): number | bigint {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? BigInt(value) : value;
}

function isEmpty(form: Form): boolean {
  return isBranch(form) ? sizeOf(form) === 0 : !form && !isUnknown(form);
}
