// Filters and formats events for `audit list`.
import { describeObject, namespaceOf, type ObjectKey } from '../kube/key.js';
import { type Glob, matchesAnyGlob } from '../util/glob.js';
import { type JsonObject, objectAt, objectsAt, stringAt, stringsAt } from '../util/json.js';
import { plural } from '../util/text.js';
import { FAILED_OPEN } from './api/event.js';
import { matchesObject, type ObjectPattern } from './objects.js';
import type { LoggedEvent } from './reader.js';
import { briefChanges, wholeChanges } from './values.js';

/** An event must match one entry of each list that is set. */
export interface Filter {
  types?: readonly string[];
  users?: readonly Glob[];
  namespaces?: readonly Glob[];
  objects?: readonly ObjectPattern[];
  decisions?: readonly string[];
  reasons?: readonly string[];
  since?: number;
  until?: number;
  /** If true, the syncs that changed nothing are left out. */
  skipsEmptySyncs?: boolean;
}

export interface Row {
  time: string;
  /** For an event other than a decision, this is its type. */
  decision: string;
  reason: string;
  user: string;
  operation: string;
  object: string;
  detail: string;
}

const SHOWN_PATHS = 3;

export function keyIn(fields: JsonObject, name: string): ObjectKey | undefined {
  const resource = objectAt(fields, name);
  const [group = '', kind = '', namespace = '', objectName = ''] = ['group', 'kind', 'namespace', 'name'].map((key) =>
    stringAt(resource, key),
  );
  return resource && { group, kind, namespace, name: objectName };
}

/** Returns the object in the request, the one that was judged in its place, and the one that it is made from. */
export function objectsIn(fields: JsonObject): ObjectKey[] {
  return ['resource', 'target', 'through'].flatMap((name) => keyIn(fields, name) ?? []);
}

/** The user of a `drift` event is the author of the drift. A restore is not that user's doing. */
function userOf(fields: JsonObject): string | undefined {
  const isDrift = fields.type === 'drift' && fields.action !== 'ended';
  return isDrift ? stringAt(fields, 'author') : stringAt(fields, 'user', 'username');
}

/** A create or a delete lists no changes, and nor does a write to an object that is not owned. */
function isEmptySync(fields: JsonObject): boolean {
  const { type, decision, reason, operation, dryRun, changesOmitted, seal, violations } = fields;
  if (type !== 'admission' || decision !== 'allow' || (reason !== 'gitops' && reason !== 'control-plane')) return false;
  if (seal || violations) return false;
  return dryRun === true || (operation === 'UPDATE' && objectsAt(fields, 'changes').length === 0 && !changesOmitted);
}

export function reasonOf(fields: JsonObject): string | undefined {
  return fields.type === 'break-glass' ? 'break-glass' : (stringAt(fields, 'reason') ?? stringAt(fields, 'cause'));
}

/** Returns the API server's record of the request: the event itself, or what was joined to it. */
function apiPartOf(fields: JsonObject): JsonObject | undefined {
  return fields.type === 'api' ? fields : objectAt(fields, 'api');
}

export function selects(filter: Filter, { time, fields }: LoggedEvent): boolean {
  const { types, users, namespaces, objects, decisions, reasons, since = -Infinity, until = Infinity } = filter;
  const isAmong = (globs: readonly Glob[], text: string | undefined): boolean => !!text && matchesAnyGlob(globs, text);
  const api = apiPartOf(fields);
  // A user's listing has each change once, as its request, unless drift is asked for.
  const user = fields.type !== 'drift' || types ? userOf(fields) : undefined;
  const key = namespaces && keyIn(fields, 'resource');
  return (
    time >= since &&
    time < until &&
    (!types || types.includes(stringAt(fields, 'type') ?? '') || (api !== undefined && types.includes('api'))) &&
    (!decisions || decisions.includes(stringAt(fields, 'decision') ?? '')) &&
    (!reasons || reasons.includes(reasonOf(fields) ?? '') || reasons.includes(stringAt(api, 'reason') ?? '')) &&
    (!users || isAmong(users, user) || isAmong(users, stringAt(api, 'realUser'))) &&
    (!namespaces || isAmong(namespaces, key && namespaceOf(key))) &&
    (!objects || objectsIn(fields).some((each) => objects.some((pattern) => matchesObject(pattern, each)))) &&
    !(filter.skipsEmptySyncs && isEmptySync(fields))
  );
}

/** The detail has the values of the first changes. */
export function rowOf({ fields }: LoggedEvent): Row {
  return rowWith(fields, briefChanges(fields, SHOWN_PATHS));
}

/** The detail has only paths, and the changes are in a column of their own. */
export function csvRowOf({ fields }: LoggedEvent): Row & { changes: string } {
  const paths = objectsAt(fields, 'changes').map((change) => stringAt(change, 'path') ?? '');
  const omitted = Number(fields.changesOmitted) || 0;
  const changes = [...wholeChanges(fields), ...(omitted > 0 ? [plural(omitted, 'more change')] : [])].join('; ');
  return Object.assign(rowWith(fields, paths.slice(0, SHOWN_PATHS)), { changes });
}

function rowWith(fields: JsonObject, changes: readonly string[]): Row {
  const text = (...path: string[]): string => stringAt(fields, ...path) ?? '';
  const key = keyIn(fields, 'resource');
  const operation = text('resource', 'subresource') === 'scale' ? 'SCALE' : text('operation') || text('action');
  return {
    time: text('time'),
    decision: text('decision') || text('type'),
    reason: reasonOf(fields) ?? '',
    user: userOf(fields) ?? '',
    operation,
    object: key ? describeObject(key) : '',
    detail: detailOf(fields, changes),
  };
}

export function isMutation(route: unknown): boolean {
  return route === 'mutate' || route === 'precheck';
}

/** Says what became of a review whose outcome the gate did not decide. */
function outcomeOf({ type, route, answer, refusalsOmitted, stored }: JsonObject): string | undefined {
  if (type !== 'late' && type !== 'refused') return undefined;
  if (typeof refusalsOmitted === 'number') return `${plural(refusalsOmitted, 'more review')} refused`;
  if (isMutation(route)) return 'not mutated';
  const outcome = type === 'late' ? `${answer} came too late` : 'not decided';
  return typeof stored === 'boolean' ? outcome : `${outcome}: may have been admitted`;
}

/** Says what the API server's log shows of a request. There is nothing to say unless such a log was given. */
function apiDetailsOf(fields: JsonObject): (string | false | undefined)[] {
  const api = apiPartOf(fields);
  if (!api) return [fields.stored === null && "not found in the API server's log"];
  const isSuccess = Math.floor(Number(api.code) / 100) === 2;
  const code = isSuccess || api.code === undefined ? '' : ` (${api.code})`;
  const doubt = isSuccess ? 'stored unless a dry run, which this log does not show' : `may have been stored${code}`;
  const realUser = stringAt(api, 'realUser');
  return [
    fields.stored === null ? doubt : fields.stored ? 'stored' : `not stored${code}`,
    api.reason === FAILED_OPEN && 'the gate was down',
    realUser && `impersonated by ${realUser}`,
    api.verb === 'deletecollection' && 'whole collection',
    stringAt(fields, 'resource', 'subresource') !== 'scale' && stringAt(fields, 'resource', 'subresource'),
    stringAt(api, 'client'),
  ];
}

function detailOf(fields: JsonObject, changes: readonly string[]): string {
  const more = objectsAt(fields, 'changes').length - changes.length + (Number(fields.changesOmitted) || 0);
  const why = stringAt(fields, 'breakGlass', 'reason');
  return [
    outcomeOf(fields),
    ...apiDetailsOf(fields),
    fields.dryRun === true && 'dry run',
    fields.seal === 'broken' && 'seal broken',
    why && JSON.stringify(why),
    ...new Set(objectsAt(fields, 'violations').map((each) => `${each.guardrail}: ${each.rule}`)),
    ...changes,
    more > 0 && plural(more, 'more change'),
    fields.status === 'missing' && 'missing',
    fields.type === 'baseline' && stringAt(fields, 'source'),
    ...['location', 'revision', 'configuration', 'found', 'path'].map((key) => stringAt(fields, key)),
    !userOf(fields) && stringAt(fields, 'author'),
    stringAt(fields, 'error'),
    ...stringsAt(fields, 'writers'),
    ...objectsAt(fields, 'policies').map((each) => `${stringAt(each, 'name')} (${stringAt(each, 'mode')})`),
  ]
    .filter(Boolean)
    .join(', ');
}
