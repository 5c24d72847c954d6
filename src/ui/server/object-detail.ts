// Says all that is known of one object. The monitor keeps no live objects, so the object is read again.

import { sourceOf } from '../../drift/findings.js';
import type { Inspection } from '../../drift/inspect.js';
import { keyNamed, namespaceKey, objectId } from '../../kube/key.js';
import { baselineLabel, describeStatus } from '../../output/wording.js';
import { within } from '../../util/async.js';
import { causeOf } from '../../util/errors.js';
import { maskText } from '../../util/redact.js';
import type { HistoryEntry, ObjectDetail, ObjectRow } from '../api.js';
import type { AuditLogs } from './audit-logs.js';
import type { ClusterFeed } from './cluster-feed.js';
import type { Note } from './cluster-view.js';
import { commandsFor, type Invocation } from './commands.js';
import { sideBySide } from './side-by-side.js';

const READ_WAIT_MS = 5000;
const MAX_HISTORY = 100;

const SKIPPED_WORDS: Record<NonNullable<Note['skipped']>, string> = {
  exempt: "not compared, because it opts out of its controller's enforcement",
  finished: 'not in the cluster, which deletes it once it has finished',
  conditional: 'not in the cluster, and made only at some steps or in some releases',
  unmanaged: 'not checked, because its app does not manage it',
  loading: 'not checked, because its app has not loaded yet',
  'no-basis': 'not checked, because it has no baseline',
};

/** Resolves to undefined if the cluster has no such row. So nothing is read that a scan would not read. */
export async function detailOf(
  feed: ClusterFeed,
  id: string,
  logs: AuditLogs,
  invocation: Invocation,
): Promise<ObjectDetail | undefined> {
  const findRow = (): ObjectRow | undefined => feed.picture.rows.find((each) => each.id === id);
  const before = findRow();
  if (!before) return undefined;
  const { inspection, problem } = await read(feed, before);
  const note = feed.noteOn(id);
  const row = logs.named(findRow() ?? before, note);
  const finding = note?.finding && { ...note.finding, user: row.user };
  const desired = feed.live?.monitor.desired();
  const declared = inspection?.declared ?? desired?.baseline.find(keyNamed(row.resource));
  const carriers = [id, objectId(namespaceKey(row.resource.namespace ?? ''))];
  const history: HistoryEntry[] = [...feed.sightings.of(id), ...logs.historyOf(feed.name, id)];
  return {
    row,
    summary: finding ? describeStatus(finding) : summaryOf(row, note),
    finding,
    source: finding?.source ?? (declared && row.basis !== 'none' ? sourceOf(declared) : undefined),
    baselineLabel: baselineLabel(finding ?? { basis: row.basis === 'none' ? undefined : row.basis }),
    ...(inspection && desired ? sideBySide(inspection, desired.catalog) : { lines: [], problem }),
    tolerated: [...(inspection?.tolerated ?? [])],
    violations: [...(inspection?.violations ?? [])],
    windows: feed.picture.view.windows.filter(({ resource }) => carriers.includes(objectId(keyNamed(resource)))),
    history: history.sort((a, b) => Date.parse(b.time) - Date.parse(a.time)).slice(0, MAX_HISTORY),
    hasAuditLog: logs.covers(feed.name),
    commands: commandsFor(
      finding,
      invocation,
      feed.picture.rows.map(({ resource }) => resource),
    ),
  };
}

async function read({ live }: ClusterFeed, row: ObjectRow): Promise<{ inspection?: Inspection; problem?: string }> {
  if (!live) return { problem: 'The cluster cannot be read now, so this is only what was last known.' };
  let result: { inspection?: Inspection; problem?: string } = { problem: 'The cluster did not answer in time.' };
  const reading = live.monitor.inspectNow(keyNamed(row.resource)).then(
    (inspection) => {
      result = { inspection, problem: 'The cluster does not have it.' };
    },
    (error: unknown) => {
      result = { problem: `It cannot be read: ${maskText(causeOf(error))}` };
    },
  );
  await within(READ_WAIT_MS, reading);
  return result;
}

function summaryOf({ state, isStale }: ObjectRow, note: Note | undefined): string {
  if (state === 'in-sync') return isStale ? 'in sync when it was last checked' : 'in sync';
  return note?.skipped ? SKIPPED_WORDS[note.skipped] : 'not checked';
}
