// Counts denials and break-glass over time, by team and by namespace, and says whom enforcing would block.

import { describeObject, namespaceOf, parseObjectId, resourceOf } from '../../kube/key.js';
import { groupBy, sortedBy } from '../../util/collections.js';
import type { Activity, ActivityEntry, ActivityQuery, ActivityRange, BlockedUser, NamedTally, Tally } from '../api.js';
import type { AuditLogs } from './audit-logs.js';
import type { AuditRecord } from './audit-record.js';

const HOUR = 3600;
/** The length of a step in seconds, and the number of steps. */
const STEPS: Record<ActivityRange, [number, number]> = {
  '1h': [120, 30],
  '24h': [HOUR, 24],
  '7d': [6 * HOUR, 28],
  '30d': [24 * HOUR, 30],
};
export const RANGES = Object.keys(STEPS);
const MAX_ROWS = 50;
const MAX_OBJECTS = 5;
const NO_NAMESPACE = '(cluster)';

export function activityOf(
  logs: AuditLogs,
  { cluster, namespace, team, range = '7d' }: ActivityQuery,
  isKnown: (cluster: string, id: string) => boolean,
  now: number,
): Activity {
  const [bucketSeconds, count] = STEPS[range];
  const stepMs = bucketSeconds * 1000;
  // Steps begin at round times, so that an event stays in its step. One more of them makes up the whole range.
  const start = (Math.floor(now / stepMs) - count) * stepMs;
  const since = now - count * stepMs;
  const records = [...logs.tallied].filter((record) => {
    const of = record.time >= since ? logs.clusterOf(record.origin) : undefined;
    if (!of || (cluster && of !== cluster)) return false;
    return (!team || record.team === team) && (!namespace || namespaceIn(record) === namespace);
  });
  records.reverse().sort((a, b) => b.time - a.time);
  // A gate's clock may be ahead of ours.
  const byStep = groupBy(records, ({ time }) => String(Math.min(count, Math.floor((time - start) / stepMs))));
  const entryOf = ({ time, kind = 'denied', origin, id, user, team, reason, summary }: AuditRecord): ActivityEntry => {
    const cluster = logs.clusterOf(origin) ?? origin;
    const resource = resourceOf(parseObjectId(id));
    const known = isKnown(cluster, id) ? id : undefined;
    return { time: new Date(time).toISOString(), kind, cluster, user, team, resource, id: known, reason, summary };
  };
  return {
    logs: logs.views,
    notes: logs.notes(since),
    totals: tallyOf(records),
    buckets: Array.from({ length: count + 1 }, (_, index) => ({
      time: new Date(start + index * stepMs).toISOString(),
      ...tallyOf(byStep.get(String(index)) ?? []),
    })),
    bucketSeconds,
    teams: talliesBy(records, (record) => record.team),
    namespaces: talliesBy(records, namespaceIn),
    wouldBlock: blockedUsers(records.filter(({ kind }) => kind === 'wouldBlock')),
    recent: records.slice(0, MAX_ROWS).map(entryOf),
  };
}

function namespaceIn({ id }: AuditRecord): string {
  return namespaceOf(parseObjectId(id)) || NO_NAMESPACE;
}

function tallyOf(records: readonly AuditRecord[]): Tally {
  const tally = { denied: 0, wouldBlock: 0, breakGlass: 0 };
  for (const { kind } of records) if (kind) tally[kind]++;
  return tally;
}

function busiest(
  records: readonly AuditRecord[],
  nameOf: (record: AuditRecord) => string,
): [string, [AuditRecord, ...AuditRecord[]]][] {
  return sortedBy([...groupBy(records, nameOf)], ([name]) => name)
    .sort(([, a], [, b]) => b.length - a.length)
    .slice(0, MAX_ROWS);
}

function talliesBy(records: readonly AuditRecord[], nameOf: (record: AuditRecord) => string): NamedTally[] {
  return busiest(records, nameOf).map(([name, own]) => ({ name, ...tallyOf(own) }));
}

/** `records` has the latest first. */
function blockedUsers(records: readonly AuditRecord[]): BlockedUser[] {
  return busiest(records, ({ user }) => user).map(([user, own]) => ({
    user,
    team: own[0].team,
    count: own.length,
    last: new Date(own[0].time).toISOString(),
    reasons: [...new Set(own.map(({ reason }) => reason))].sort(),
    objects: [...new Set(own.map(({ id }) => id))].slice(0, MAX_OBJECTS).map((id) => describeObject(parseObjectId(id))),
  }));
}
