// Keeps the latest admitted write to each field, to name the user behind live drift that no annotation explains.
// Events may arrive in any order, because each replica has a log of its own.

import { type JsonObject, stringAt } from '../util/json.js';
import { RecentMap } from '../util/recent-map.js';
import { CAUSES_WITH_WRITER, fieldsIn, fieldsWrittenBy, MAX_CHARACTERS, REQUEST_MS, weightOf } from './authors.js';

export interface LoggedWrite {
  /** Undefined if it was no manual change, or if the log cannot tell whose write was stored. */
  user: string | undefined;
  value: string;
  time: number;
}

export class LatestWrites {
  private readonly writes = new RecentMap<LoggedWrite>(MAX_CHARACTERS);

  add(fields: JsonObject, time: number): void {
    const hasEnded = fields.type === 'drift' && fields.action === 'ended';
    const isWrite = fields.type === 'admission' || fields.type === 'late';
    for (const { id, value, user } of hasEnded ? endedIn(fields) : isWrite ? fieldsWrittenBy(fields) : []) {
      const rival = this.writes.get(id);
      const isContested =
        rival?.user && user && rival.user !== user && rival.value === value && Math.abs(time - rival.time) < REQUEST_MS;
      const latest = rival && rival.time > time ? rival : { user, value, time };
      this.writes.set(id, isContested ? { ...latest, user: undefined } : latest, weightOf(id, latest));
    }
  }

  /**
   * `drift` has the form of a `drift` event. Returns the latest write that set one of its values, unless that is too
   * long before `seenAt`, the time at which the value is known to have been written.
   */
  behind(drift: JsonObject, seenAt = 0): LoggedWrite | undefined {
    if (!CAUSES_WITH_WRITER.has(stringAt(drift, 'cause'))) return undefined;
    const [latest] = fieldsIn(drift, 'live', drift.status === 'missing')
      .flatMap(({ id, value }) => {
        const write = this.writes.get(id);
        return write?.value === value ? write : [];
      })
      .sort((a, b) => b.time - a.time);
    return latest?.user && seenAt - latest.time < REQUEST_MS ? latest : undefined;
  }
}

function endedIn(drift: JsonObject): ReturnType<typeof fieldsWrittenBy> {
  return fieldsIn(drift, 'live', true).map(({ id }) => ({ id, value: '', user: undefined }));
}
