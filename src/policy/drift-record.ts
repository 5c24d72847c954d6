// The driftgate.dev/drift annotation. It records who made a manual change, when, why and to which fields.

import { type Pattern, parsePattern } from '../compare/pattern.js';
import { DRIFT_ANNOTATION } from '../kube/annotations.js';
import { tryParse } from '../util/errors.js';
import {
  isObject,
  type Json,
  type JsonObject,
  listAt,
  parseJsonObject,
  stringAt,
  stringifyJson,
  stringsAt,
} from '../util/json.js';
import { shorten } from '../util/text.js';

export interface RecordedWrite {
  user: string;
  time: string;
  reason: string;
  tool?: string;
  paths: string[];
}

/** It describes the latest write, but its paths are those of every write, with the latest first. */
export interface DriftRecord extends RecordedWrite {
  v: 1;
  /** The reason that was given for the break-glass window. */
  breakGlass?: string;
  /** The other writes, each with the paths that it was the last to change. The first release wrote none. */
  others?: RecordedWrite[];
  /** More paths drifted than are listed. */
  truncated?: true;
  /** What the fields were before they were changed by hand, the oldest change first. */
  earlier?: EarlierValue[];
}

export type EarlierValue = {
  path: string;
  /** Undefined if the field was unset, or is hidden. */
  value?: Json;
  /** The position of an item in a keyed list. */
  index?: number;
  /** The value is secret or too long to keep. */
  hidden?: true;
};

const MAX_RECORDED_PATHS = 20;
const MAX_TEXT = 256;
/** An object's annotations share 256 KiB. These limits are in characters of JSON. */
const MAX_EARLIER_VALUE = 2048;
const MAX_EARLIER_VALUES = 8192;

export function annotationOf(object: JsonObject | undefined, key: string): string | undefined {
  return stringAt(object, 'metadata', 'annotations', key);
}

export function recordedName(username: string): string {
  return shorten(username, MAX_TEXT);
}

/** Parses one of driftgate's JSON annotations. Returns undefined if it is missing, invalid or of another version. */
export function jsonAnnotationOf(object: JsonObject | undefined, key: string): JsonObject | undefined {
  const text = annotationOf(object, key);
  const value = text ? tryParse(() => parseJsonObject(text)) : undefined;
  return value?.v === 1 ? value : undefined;
}

export function driftRecordOf(object: JsonObject | undefined): DriftRecord | undefined {
  const value = jsonAnnotationOf(object, DRIFT_ANNOTATION);
  const latest = writeFrom(value);
  if (!latest) return undefined;
  const { user, time, reason, tool, paths } = latest;
  const breakGlass = stringAt(value, 'breakGlass');
  const others = value?.others
    ? listAt(value, 'others')
        .slice(0, MAX_RECORDED_PATHS)
        .flatMap((each) => writeFrom(each) ?? [])
    : undefined;
  const truncated = value?.truncated || hasLongLists(value) ? true : undefined;
  const earlier = value?.earlier
    ? listAt(value, 'earlier').slice(0, MAX_RECORDED_PATHS).map(earlierValueFrom)
    : undefined;
  return { v: 1, user, time, reason, breakGlass, tool, paths, truncated, earlier, others };
}

function writeFrom(value: Json | undefined): RecordedWrite | undefined {
  const [user, time, reason, tool] = ['user', 'time', 'reason', 'tool'].map((key) => stringAt(value, key));
  if (user === undefined || !time || !reason) return undefined;
  // The gate never writes longer lists, and a forged one must not make a review slow.
  return { user, time, reason, tool, paths: stringsAt(value, 'paths').slice(0, MAX_RECORDED_PATHS) };
}

/** Returns the write that last changed one of the record's own paths. */
export function writeOfPath(record: DriftRecord, path: string | undefined): RecordedWrite {
  return record.others?.find(({ paths }) => path !== undefined && paths.includes(path)) ?? record;
}

/** Returns the record's writes, without the paths that a later write has changed again. */
export function writesBefore(record: DriftRecord | undefined, changed: readonly string[]): RecordedWrite[] {
  if (!record) return [];
  const left = record.paths.filter((path) => !changed.includes(path));
  return [record, ...(record.others ?? [])].map((write) => {
    const { user, time, reason, tool } = write;
    return { user, time, reason, tool, paths: left.filter((path) => writeOfPath(record, path) === write) };
  });
}

/** Returns true if the object's record lists more than the gate would. */
export function isOverlong(object: JsonObject | undefined): boolean {
  return hasLongLists(jsonAnnotationOf(object, DRIFT_ANNOTATION));
}

function hasLongLists(record: JsonObject | undefined): boolean {
  return ['paths', 'earlier', 'others'].some((key) => listAt(record, key).length > MAX_RECORDED_PATHS);
}

/** A field that was unset is stored as its path alone. */
function earlierValueFrom(entry: Json): EarlierValue {
  if (!isObject(entry)) return { path: String(entry) };
  const index = typeof entry.index === 'number' ? entry.index : undefined;
  return { path: stringAt(entry, 'path') ?? '', value: entry.value, index, hidden: entry.hidden ? true : undefined };
}

export function formatDriftRecord(record: DriftRecord): string {
  const all = [...new Set(record.paths)];
  const paths = all.filter((path) => path.length <= MAX_TEXT).slice(0, MAX_RECORDED_PATHS);
  const others = record.others
    ?.map((write) => ({ ...write, paths: write.paths.filter((path) => paths.includes(path)) }))
    .filter((write) => write.paths.length > 0);
  const bounded = {
    ...record,
    user: recordedName(record.user),
    tool: record.tool && shorten(record.tool, MAX_TEXT),
    paths,
    truncated: record.truncated || paths.length < all.length ? true : undefined,
    earlier: record.earlier?.length ? boundedValues(record.earlier) : undefined,
    others: others?.length ? others : undefined,
  };
  return stringifyJson(bounded);
}

/** The oldest are kept, because they lead furthest back. */
function boundedValues(values: readonly EarlierValue[]): (EarlierValue | string)[] {
  let room = MAX_EARLIER_VALUES;
  return values
    .filter(({ path }) => path.length <= MAX_TEXT)
    .slice(0, MAX_RECORDED_PATHS)
    .map((each) => {
      if (each.value === undefined && !each.hidden) return each.path;
      const size = each.value === undefined ? 0 : stringifyJson(each.value).length;
      if (size > Math.min(room, MAX_EARLIER_VALUE)) return { path: each.path, hidden: true };
      room -= size;
      return each;
    });
}

/** Returns undefined if any path is invalid. */
export function patternsOf({ paths }: DriftRecord): Pattern[] | undefined {
  return tryParse(() => paths.map(parsePattern));
}
