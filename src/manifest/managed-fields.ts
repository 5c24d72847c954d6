// Who last wrote which field, from metadata.managedFields. A manager's name is chosen by the client, so this labels a
// change and proves nothing.
import {
  isObject,
  type Json,
  type JsonObject,
  objectAt,
  objectsAt,
  type RawPath,
  stringAt,
  valueAlong,
  valueAt,
} from './json.js';
import { parseJson } from './json-text.js';

export interface FieldWriter {
  manager: string;
  /** Of its last write to any of its fields. */
  time: string | undefined;
  isApply: boolean;
  subresource: string | undefined;
  apiVersion: string | undefined;
  fields: JsonObject;
}

export function writersOf(object: JsonObject): FieldWriter[] {
  return objectsAt(object, 'metadata', 'managedFields').map((entry) => ({
    manager: stringAt(entry, 'manager') ?? '',
    time: stringAt(entry, 'time'),
    isApply: entry.operation === 'Apply',
    subresource: stringAt(entry, 'subresource'),
    apiVersion: stringAt(entry, 'apiVersion'),
    fields: objectAt(entry, 'fieldsV1') ?? {},
  }));
}

/** Those that own the value at `path`, or else a value above it that is owned as a whole, as a list of args is. */
export function ownersOf(writers: readonly FieldWriter[], object: JsonObject, path: RawPath): FieldWriter[] {
  const depths = writers.map(({ fields }) => ownedDepth(fields, object, path));
  const deepest = Math.max(1, ...depths);
  const owners = writers.filter((_, index) => depths[index] === deepest);
  // A claim through stringData and one through data never displace each other, so there the later write holds.
  const plain = path[0] === 'data' ? owners.filter(({ fields }) => !fields['f:data']) : [];
  const direct = owners.filter((owner) => !plain.includes(owner));
  const isLater = ({ time = '' }: FieldWriter): boolean => direct.every((other) => time > (other.time ?? ''));
  return plain.some(isLater) ? plain : direct;
}

/** Zero if `fields` does not cover the path. */
function ownedDepth(fields: JsonObject, object: JsonObject, path: RawPath): number {
  let node = fields;
  let value: Json | undefined = object;
  for (const [depth, step] of path.entries()) {
    if (depth > 0 && Object.keys(node).length === 0) return depth;
    value = valueAlong(value, [step]);
    // A Secret applied with stringData is owned under that name.
    const alias = depth === 0 && step === 'data' ? objectAt(node, 'f:stringData') : undefined;
    const child = typeof step === 'string' ? (objectAt(node, `f:${step}`) ?? alias) : itemNode(node, value);
    if (!child) return 0;
    node = child;
  }
  return path.length;
}

function itemNode(list: JsonObject, item: Json | undefined): JsonObject | undefined {
  const name = Object.keys(list).find((key) => {
    const identity = /^[kv]:/.test(key) ? parseJson(key.slice(2)) : undefined;
    if (!isObject(identity)) return identity !== undefined && identity === item;
    return Object.entries(identity).every(([field, value]) => (valueAt(item, field) ?? value) === value);
  });
  return name === undefined ? undefined : objectAt(list, name);
}
