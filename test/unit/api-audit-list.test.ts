import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { newApiReading } from '../../src/audit/api/reader.js';
import { listEvents } from '../../src/audit/listing.js';
import { rowOf, selects } from '../../src/audit/query.js';
import { Summary } from '../../src/audit/summary.js';
import { parseGlob } from '../../src/util/glob.js';
import { TimeSorter } from '../../src/util/time-sorter.js';
import { apiEvent, FAILED_OPEN, jsonLines, START } from '../support/api-audit.js';
import { tempDir } from '../support/files.js';
import { seeded } from '../support/forms.js';

const own = (seconds, fields = {}) => ({
  v: 1,
  type: 'admission',
  time: new Date(START + seconds * 1000).toISOString(),
  uid: `review-${seconds}`,
  decision: 'annotate',
  reason: 'manual-change',
  dryRun: false,
  operation: 'UPDATE',
  user: { username: 'dev' },
  resource: { group: 'apps', kind: 'Deployment', namespace: 'shop', name: 'web' },
  ...fields,
});
const patch = (seconds, options) => apiEvent(seconds, 'dev', 'patch', options);
const answered = (decision) => ({
  'guard.driftgate.dev/decision': decision,
  'guard.driftgate.dev/reason': 'manual-change',
});

async function list(...logs) {
  const files = Object.fromEntries(
    logs.map((log, index) => [`${index}.log`, typeof log === 'string' ? log : jsonLines(log)]),
  );
  const [directory, events, notes] = [tempDir(files), [], []];
  const paths = Object.keys(files).map((name) => join(directory, name));
  for await (const batch of listEvents(paths, newApiReading(), (note) => notes.push(note))) events.push(...batch);
  return {
    events,
    notes,
    rows: events.map(rowOf).map(({ decision, detail }) => `${decision}: ${detail.replace(', kubectl/v1.34.3', '')}`),
  };
}

test.each([
  ['a stored write', [own(0.99)], [patch(1)], ['annotate: stored']],
  [
    'a conflict and its retry',
    [own(0.99), own(1.09)],
    [patch(1.1), patch(1, { code: 409 })],
    ['annotate: not stored (409)', 'annotate: stored'],
  ],
  ['a review that was sent twice', [own(0.985), own(0.99)], [patch(1)], ['annotate: stored', 'annotate: stored']],
  ['a clock that is ahead', [own(2)], [patch(1)], ['annotate: stored']],
  ['a clock that is behind', [own(0), own(0.1)], [patch(1), patch(1.1)], ['annotate: stored', 'annotate: stored']],
  ['a slow request', [own(1)], [patch(30, { requestReceivedTimestamp: own(0.9).time })], ['annotate: stored']],
  [
    'two requests that it could be',
    [own(2)],
    [patch(1), patch(1.1, { code: 409 })],
    ['api: stored', 'api: not stored (409)', "annotate: not found in the API server's log"],
  ],
  [
    "another user's write",
    [own(0.99)],
    [apiEvent(1, 'other', 'patch')],
    ["annotate: not found in the API server's log", 'api: stored'],
  ],
  [
    'another answer',
    [own(0.99)],
    [patch(1, { code: 403, annotations: answered('deny') })],
    ["annotate: not found in the API server's log", 'deny: not stored (403)'],
  ],
  ['a timeout', [own(0.99)], [patch(1, { code: 504 })], ['annotate: may have been stored (504)']],
  [
    'a late denial',
    [own(1.5, { type: 'late', decision: undefined, answer: 'deny', route: 'validate' })],
    [patch(1, { annotations: FAILED_OPEN })],
    ['late: deny came too late, stored, the gate was down'],
  ],
  [
    'a delete with no body',
    [],
    [apiEvent(1, 'dev', 'delete')],
    ['api: stored unless a dry run, which this log does not show'],
  ],
  [
    'a collection',
    [own(0.99, { operation: 'DELETE' })],
    [apiEvent(1, 'dev', 'deletecollection', { ref: { name: '' } })],
    ['annotate: stored, whole collection'],
  ],
])('%s', async (_, ours, theirs, expected) => {
  expect((await list(theirs, ours)).rows).toEqual(expected);
});

test("without the API server's log, the gate's events are as they were written", async () => {
  const { events, notes } = await list([own(1)], 'not a log\n');
  expect([events.map(({ text }) => text), notes]).toEqual([[JSON.stringify(own(1))], []]);
});

test('logs that overlap give each write once, in time order, with nothing of its bodies', async () => {
  const secret = {
    request: { stringData: { key: 'hunter2' } },
    responseStatus: { code: 422, message: 'bad: hunter2' },
  };
  const { events } = await list(
    [patch(3), patch(2, secret)],
    [patch(1), patch(2, secret), patch(2.5, { stage: 'RequestReceived' })],
  );
  expect(events.map(({ fields }) => fields.auditId)).toEqual(['dev-1', 'dev-2', 'dev-3']);
  expect(JSON.stringify(events)).not.toContain('hunter2');
});

test('a file that is neither log, or both, is named', async () => {
  const { notes } = await list([patch(1)], 'not a log\n', [own(1), patch(2)]);
  expect(notes).toEqual([
    expect.stringContaining('1.log holds no audit events'),
    expect.stringContaining('2.log mixes'),
  ]);
});

test('filters and the summary see both sides of a joined event', async () => {
  const impersonated = { user: { username: 'admin' }, impersonatedUser: { username: 'dev' } };
  const { events } = await list(
    [own(0.99), own(9.99, { type: 'late', decision: undefined, route: 'mutate' })],
    [
      patch(1, impersonated),
      patch(10, { annotations: FAILED_OPEN }),
      patch(20),
      patch(30, { annotations: answered('deny'), code: 403 }),
    ],
  );
  const count = (filter) => events.filter((event) => selects(filter, event)).length;
  expect(
    [{ users: [parseGlob('admin')] }, { reasons: ['failed-open'] }, { types: ['api'] }, { decisions: ['deny'] }].map(
      count,
    ),
  ).toEqual([1, 2, 5, 1]);
  const summary = new Summary();
  for (const event of events) summary.add(event);
  expect(summary.sorted()).toMatchObject([
    { reason: 'failed-open', count: 1, unenforced: 1 },
    { reason: 'manual-change', count: 2, blocked: 2 },
  ]);
  expect(summary.unreviewed).toBe(1);
});

test('records are sorted alike in memory and through a file', () => {
  const records = fc.array(fc.tuple(fc.nat(50), fc.string({ unit: 'grapheme' })), { maxLength: 80, size: 'max' });
  fc.assert(
    fc.property(records, fc.integer({ min: 1, max: 2000 }), (all, runLength) => {
      const sorter = new TimeSorter(runLength);
      for (const record of [...all, ...all]) sorter.add(record[0], record);
      const sorted = [...sorter.sorted()];
      expect(sorted.map(([time]) => time)).toEqual(sorted.map(([time]) => time).sort((a, b) => a - b));
      expect(sorted.map(String).sort()).toEqual([...new Set(all.map(String))].sort());
    }),
    seeded(30),
  );
});
