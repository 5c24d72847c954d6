// Reduces an audit event to the little that the page shows of it.

import { isViolation } from '../../admission/verdict.js';
import { keyIn, rowOf } from '../../audit/query.js';
import type { LoggedEvent } from '../../audit/reader.js';
import { objectId } from '../../kube/key.js';
import { type Json, type JsonObject, objectsAt, stringAt, stringifyJson, stringsAt } from '../../util/json.js';
import { shorten } from '../../util/text.js';
import type { Tally } from '../api.js';
import { KEPT_CHANGES } from './sightings.js';

export interface AuditRecord {
  time: number;
  /** The context that the log was given for, or else the name in the event, or else empty. */
  origin: string;
  /** The id of the object in the request. */
  id: string;
  /** The id of the object that was judged in its place, as an autoscaler's target is. */
  target: string | undefined;
  /** Undefined if it is only a part of the object's history. */
  kind: keyof Tally | undefined;
  what: string;
  reason: string;
  user: string;
  team: string;
  summary: string;
  /** The changes as JSON, which takes far less memory than they would. */
  changes: string;
}

const NO_TEAM = '(no team)';
const MAX_TEXT = 200;
/** These say nothing of what happened to an owned object. */
const ROUTINE_REASONS = ['no-change', 'unmanaged'];

/** Returns undefined for an event that the page does not show. */
export function recordOf(event: LoggedEvent, origin: string): AuditRecord | undefined {
  const { fields, time } = event;
  const [key, target] = [keyIn(fields, 'resource'), keyIn(fields, 'target')];
  if (!key || fields.dryRun === true) return undefined;
  const kind = kindOf(fields);
  const changes = objectsAt(fields, 'changes');
  if (!kind && fields.type === 'admission') {
    const isIdle = changes.length === 0 && fields.operation === 'UPDATE';
    if (isIdle || ROUTINE_REASONS.includes(stringAt(fields, 'reason') ?? '')) return undefined;
  }
  const row = rowOf(event);
  const team = stringsAt(fields, 'user', 'groups').find((group) => !group.startsWith('system:'));
  const isOfDrift = fields.type === 'drift' || fields.type === 'restore';
  const kept = changes.slice(0, KEPT_CHANGES).map(({ path, from, to, git, live }) => ({
    path: brief(String(path)),
    from: briefValue(isOfDrift ? git : from),
    to: briefValue(isOfDrift ? live : to),
  }));
  return {
    time,
    origin,
    id: objectId(key),
    target: target && objectId(target),
    kind,
    what: brief(row.decision),
    reason: brief(row.reason),
    user: brief(row.user || (stringAt(fields, 'author') ?? '')),
    team: brief(team ?? NO_TEAM),
    summary: brief([row.operation, row.detail].filter(Boolean).join(', ')),
    changes: stringifyJson(kept),
  };
}

function kindOf(fields: JsonObject): keyof Tally | undefined {
  if (fields.type === 'break-glass') return fields.action === 'opened' ? 'breakGlass' : undefined;
  if (fields.type !== 'admission') return undefined;
  if (fields.decision === 'deny') return 'denied';
  const reason = stringAt(fields, 'reason');
  // A sync that a hotfix was kept out of is admitted in every mode.
  if (isViolation({ reason })) return fields.kept || fields.mode === 'enforce' ? undefined : 'wouldBlock';
  return reason === 'break-glass' && (objectsAt(fields, 'changes').length > 0 || fields.operation !== 'UPDATE')
    ? 'breakGlass'
    : undefined;
}

/** The copy lets go of the long text, which a slice would keep alive. */
function brief(text: string): string {
  return text.length <= MAX_TEXT ? text : structuredClone(shorten(text, MAX_TEXT));
}

function briefValue(value: Json | undefined): Json | undefined {
  if (typeof value === 'string') return shorten(value, MAX_TEXT);
  const text = value === undefined ? '' : stringifyJson(value);
  return text.length > MAX_TEXT ? shorten(text, MAX_TEXT) : value;
}
