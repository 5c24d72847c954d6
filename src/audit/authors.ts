// Names the user behind a drift event from the admission events before it. A user is named only if the
// last admitted write to the field set the very value that drifted, and the drift was then seen to follow.

import { objectId } from '../kube/key.js';
import { type Json, type JsonObject, objectsAt, stringAt, stringifyJson } from '../util/json.js';
import { RecentMap } from '../util/recent-map.js';
import { keyIn } from './query.js';
import type { LoggedEvent } from './reader.js';

interface Field {
  /** This names the cluster and the object too. */
  id: string;
  path: Json | undefined;
  value: string;
}

interface Write {
  /** Undefined if two users asked for this value, so that the log cannot tell whose write was stored. */
  user: string | undefined;
  value: string;
  time: number;
  /** True once a drift event has shown that the write was stored. */
  isSeen: boolean;
}

/** The API server ends any write within this time. */
export const REQUEST_MS = 60_000;
export const MAX_CHARACTERS = 8 * 1024 * 1024;
const ENTRY_CHARACTERS = 200;
const MANUAL_REASONS = new Set<Json | undefined>(['manual-change', 'foreign-manager', 'break-glass', 'guardrail']);
export const CAUSES_WITH_WRITER = new Set<Json | undefined>(['manual', 'other-tool', 'unknown']);
/** This path stands for the object's existence. */
const WHOLE = '';

export class Authors {
  private readonly writes = new RecentMap<Write>(MAX_CHARACTERS);

  /** Takes events in time order. The text of an event stays as it was written. */
  named(event: LoggedEvent): LoggedEvent {
    const { fields, time } = event;
    if (fields.type === 'admission' || fields.type === 'late') this.note(fields, time);
    if (fields.type !== 'drift' && fields.type !== 'restore') return event;
    const author = this.authorOf(fields, time) ?? fields.author;
    if (fields.action === 'ended') for (const { id } of fieldsIn(fields, 'live', true)) this.writes.delete(id);
    return author === fields.author ? event : { ...event, fields: { ...fields, author } };
  }

  private note(fields: JsonObject, time: number): void {
    if (!MANUAL_REASONS.has(fields.reason) && this.writes.isEmpty) return;
    for (const { id, value, user } of fieldsWrittenBy(fields)) {
      const rival = this.writes.get(id);
      this.writes.delete(id);
      if (!user) continue;
      const isContested = rival?.value === value && rival.user !== user && time - rival.time < REQUEST_MS;
      const write = { user: isContested && !rival.isSeen ? undefined : user, value, time, isSeen: false };
      this.writes.set(id, write, weightOf(id, write));
    }
  }

  private authorOf(fields: JsonObject, time: number): string | undefined {
    if (!CAUSES_WITH_WRITER.has(fields.cause)) return undefined;
    const writes = fieldsIn(fields, 'live', fields.status === 'missing').flatMap(({ id, value }) => {
      const write = this.writes.get(id);
      return write?.value === value && (write.isSeen || time - write.time < REQUEST_MS) ? write : [];
    });
    // If this event is about a new write that the gate did not log, the author of an earlier one must not be named.
    const isExplained =
      fields.foundBy === 'watch' && fields.action !== 'ended' ? writes.some(({ isSeen }) => !isSeen) : true;
    for (const write of writes) write.isSeen = true;
    return isExplained ? writes.sort((a, b) => b.time - a.time)[0]?.user : undefined;
  }
}

/** Returns the fields that an admitted request has set, each with its user if that was a manual change. */
export function fieldsWrittenBy(fields: JsonObject): (Pick<Field, 'id' | 'value'> & Pick<Write, 'user'>)[] {
  if (fields.decision === 'deny' || fields.dryRun === true || fields.stored === false) return [];
  const user = MANUAL_REASONS.has(fields.reason) ? stringAt(fields, 'user', 'username') : undefined;
  return fieldsIn(fields, 'to', fields.operation !== 'UPDATE').map(({ id, path, value }) => ({
    id,
    value,
    user: path === WHOLE && fields.operation !== 'DELETE' ? undefined : user,
  }));
}

export function weightOf(id: string, { value, user = '' }: Pick<Write, 'value' | 'user'>): number {
  return id.length + value.length + user.length + ENTRY_CHARACTERS;
}

export function fieldsIn(fields: JsonObject, side: 'to' | 'live', withWhole: boolean): Field[] {
  const key = keyIn(fields, 'resource');
  if (!key) return [];
  const object = `${stringAt(fields, 'cluster') ?? ''} ${objectId(key)}`;
  return [...(withWhole ? [{ path: WHOLE }] : []), ...objectsAt(fields, 'changes')].map((change: JsonObject) => ({
    id: `${object} ${stringAt(change, 'path')}`,
    path: change.path,
    value: change[side] === undefined ? '' : stringifyJson(change[side]),
  }));
}
