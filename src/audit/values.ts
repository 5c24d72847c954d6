// Describes the changes of an audit event with their values, which the gate masked before it logged them.

import { showValues } from '../compare/mask.js';
import { type Json, type JsonObject, objectsAt, stringAt, stringifyJson } from '../util/json.js';

type Show = (values: readonly (Json | undefined)[]) => string[];

/** Returns the first changes, with each value cut to fit a line. */
export function briefChanges(fields: JsonObject, count: number): string[] {
  return objectsAt(fields, 'changes')
    .slice(0, count)
    .map((change) => describeChange(change, fields, showValues));
}

/** Returns every change that the event lists, with its values as they were logged. */
export function wholeChanges(fields: JsonObject): string[] {
  const show: Show = (values) => values.map((value) => (value === undefined ? '(unset)' : stringifyJson(value)));
  return objectsAt(fields, 'changes').map((change) => describeChange(change, fields, show));
}

function describeChange(change: JsonObject, event: JsonObject, show: Show): string {
  const { from, to, git, live } = change;
  const path = stringAt(change, 'path') ?? '';
  if ([from, to, git, live].every((value) => value === undefined)) return path;
  const baseline = (event.basis ?? 'rendered') === 'rendered' && !event.through ? 'Git' : 'baseline';
  if (event.type === 'drift' || event.type === 'restore') {
    const [declared, found] = show([git, live]);
    return `${path}: ${found} (${baseline}: ${declared})`;
  }
  const [before, after, declared] = show([from, to, git]);
  if (event.operation === 'DELETE') return `${path}: ${before}`;
  const isNew = event.operation === 'CREATE' && from === undefined;
  const isThird = git !== undefined && declared !== before && declared !== after;
  return `${path}: ${isNew ? '' : `${before} -> `}${after}${isThird ? ` (${baseline}: ${declared})` : ''}`;
}
