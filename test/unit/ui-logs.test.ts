// How `driftgate ui` follows audit logs, and what it counts in them.
import { appendFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test, vi } from 'vitest';
import { activityOf } from '../../src/ui/server/activity.js';
import { AuditLogs } from '../../src/ui/server/audit-logs.js';
import { apiEvent, jsonLines, START } from '../support/api-audit.js';
import { tempDir } from '../support/files.js';

const WEB = 'apps/Deployment/shop/web';
const NOW = START + 3_000_000;
const soon = (attempt) => vi.waitFor(attempt, { timeout: 20_000, interval: 5 });

const event = (seconds, rest) => ({
  ...{ v: 1, type: 'admission', time: new Date(START + seconds * 1000).toISOString(), operation: 'UPDATE' },
  ...{ decision: 'deny', reason: 'manual-change', changes: [{ path: 'spec.replicas', from: 3, to: 5 }] },
  user: { username: 'dev', groups: ['system:authenticated', 'payments'] },
  resource: { group: 'apps', kind: 'Deployment', namespace: 'shop', name: 'web' },
  ...rest,
});
const denials = (...seconds) => jsonLines(seconds.map((each) => event(each)));

/** Each of `files` is its content, or that with its settings. */
async function follow(files, { contexts = ['prod'], capacity, beside = {} } = {}) {
  const directory = tempDir(beside);
  const given = files.map((each, index) => {
    const { content = each, ...settings } = typeof each === 'string' || Buffer.isBuffer(each) ? {} : each;
    writeFileSync(join(directory, `log${index}`), content);
    return { path: join(directory, `log${index}`), of: 'gate', ...settings };
  });
  const [logs, stop] = [new AuditLogs(given, contexts, () => {}, capacity), new AbortController()];
  const running = logs.run(stop.signal, 10);
  onTestFinished(() => stop.abort() ?? running);
  await soon(() => expect(logs.views.filter(({ isLoading }) => isLoading)).toEqual([]));
  const activity = (query) => activityOf(logs, query ?? {}, () => true, NOW);
  const untilDenied = (count) => soon(() => expect(activity().totals.denied).toBe(count));
  return { logs, activity, untilDenied, path: given[0]?.path };
}

test('follows a log through growth, rotations, truncation and a pause, and counts each event once', async () => {
  const { path, logs, untilDenied } = await follow([denials(1)], {
    beside: { 'log0.20260105T080000000Z': denials(0) },
  });
  await untilDenied(2);
  const [start, end] = [denials(2).slice(0, 40), denials(2).slice(40)];
  appendFileSync(path, denials(3) + start);
  await untilDenied(3);
  appendFileSync(path, end + denials(4));
  renameSync(path, `${path}.20260105T090000000Z`);
  writeFileSync(`${path}.20260105T090000001Z`, denials(5));
  writeFileSync(path, denials(6));
  await untilDenied(7);
  expect(logs.views[0].events).toBe(7);
  writeFileSync(path, denials(7, 8));
  await untilDenied(9);
  rmSync(path);
  await soon(() => expect(logs.views[0].problem).toBe('no such file or directory'));
  writeFileSync(path, denials(8, 9));
  await untilDenied(10);
  await soon(() => expect(logs.views[0].problem).toBeUndefined());
});

test.each([
  ['gzipped', gzipSync(denials(1, 2))],
  ['in UTF-16', Buffer.from(`\ufeff${denials(1, 2).replaceAll('\n', '\r\n')}`, 'utf16le')],
  ['with no last line break', denials(1, 2).trimEnd()],
  ['from kubectl logs', `starting\n${denials(1, 2).replaceAll('{"v"', '[pod/a] {"v"')}`],
])('reads a log that is %s', async (_, content) => {
  const { logs, untilDenied } = await follow([content]);
  await untilDenied(2);
  await soon(() => expect(logs.views[0].problem).toBeUndefined());
});

test.each([
  [jsonLines([apiEvent(1, 'dev', 'patch')]), "holds no event of the gate's audit log"],
  [`${denials(1)}{"v":1,"type":\n`, 'skipped 1 unreadable event'],
  ['', undefined],
])('says what is wrong with a log: %#', async (content, problem) => {
  expect((await follow([content])).logs.views[0].problem).toBe(problem);
});

test('goes on saying that a gzipped log is cut short', async () => {
  const { logs, path, untilDenied } = await follow([denials(1), gzipSync(denials(0)).subarray(0, 30)]);
  for (const count of [2, 3, 4]) {
    appendFileSync(path, denials(count));
    await untilDenied(count);
  }
  expect(logs.views[1].problem).toContain('cannot read the log');
});

test('with no log, nothing is known', async () => {
  const { logs, activity } = await follow([]);
  expect([activity().logs, logs.covers('prod')]).toEqual([[], false]);
});

test('counts by kind, time, team and namespace', async () => {
  const warned = { decision: 'annotate', mode: 'warn' };
  const events = [
    event(-3700),
    event(10),
    event(11, { dryRun: true }),
    event(130, { ...warned, user: { username: 'bot', groups: ['system:serviceaccounts'] } }),
    event(131, { ...warned, reason: 'sync-held', kept: ['spec.replicas'] }),
    event(132, { type: 'break-glass', action: 'opened', resource: { group: '', kind: 'Namespace', name: 'db' } }),
    event(133, { type: 'break-glass', action: 'closed' }),
    event(134, { decision: 'annotate', reason: 'break-glass' }),
    event(135, { decision: 'allow', reason: 'gitops' }),
    event(136, { decision: 'allow', reason: 'gitops', changes: [] }),
  ];
  const { activity, logs } = await follow([jsonLines(events)]);
  const { totals, buckets, teams, namespaces, wouldBlock, recent } = activity({ range: '1h' });
  expect(totals).toEqual({ denied: 1, wouldBlock: 1, breakGlass: 2 });
  expect(buckets.filter(({ denied, breakGlass }) => denied + breakGlass > 0)).toEqual([
    { time: '2026-01-05T09:00:00.000Z', denied: 1, wouldBlock: 0, breakGlass: 0 },
    { time: '2026-01-05T09:02:00.000Z', denied: 0, wouldBlock: 1, breakGlass: 2 },
  ]);
  expect([teams, namespaces].map((rows) => rows.map(({ name }) => name))).toEqual([
    ['payments', '(no team)'],
    ['shop', 'db'],
  ]);
  expect(wouldBlock).toMatchObject([{ user: 'bot', count: 1, objects: ['Deployment shop/web'] }]);
  expect(recent.map(({ kind }) => kind)).toEqual(['breakGlass', 'breakGlass', 'wouldBlock', 'denied']);
  expect(activity({ team: 'payments', namespace: 'shop' }).totals).toEqual({ denied: 2, wouldBlock: 0, breakGlass: 1 });
  // The dry run, the Namespace's window and the sync that changed nothing are no part of it.
  expect(logs.historyOf('prod', WEB)).toHaveLength(7);
});

const of = (...clusters) => jsonLines(clusters.map((cluster, index) => event(index, { cluster })));
test.each([
  ['by the name in the event', ['prod', 'dev'], [of('prod', 'dev', 'dev')], [1, 2], 0],
  ['by the context that the log is given for', ['prod', 'dev'], [{ content: of('prod'), context: 'dev' }], [0, 1], 1],
  ['to the only context', ['prod'], [of('eu-1', undefined)], [2], 0],
  ['to the only context, if the log is of no other cluster', ['prod'], [of('prod', 'dev')], [1], 1],
  ['to no context that is in doubt', ['prod', 'dev'], [of(undefined, 'eu-1')], [0, 0], 3],
])('attributes events %s', async (_, contexts, files, counts, notes) => {
  const { activity, logs } = await follow(files, { contexts });
  expect(contexts.map((cluster) => activity({ cluster }).totals.denied)).toEqual(counts);
  expect(contexts.map((cluster) => logs.historyOf(cluster, WEB).length)).toEqual(counts);
  expect(activity().notes).toHaveLength(notes);
});

test('keeps only the latest events, in whatever order they come, and says so', async () => {
  const seconds = Array.from({ length: 100 }, (_, index) => (index * 37) % 100);
  const { totals, notes, recent } = (await follow([denials(...seconds)], { capacity: 10 })).activity();
  expect(totals.denied).toBeLessThanOrEqual(11);
  const secondsOf = (time) => (Date.parse(time) - START) / 1000;
  expect(recent.map(({ time }) => secondsOf(time))).toEqual(Array.from(recent, (_, index) => 99 - index));
  expect(secondsOf(/after (\S+) are kept/.exec(notes[0])[1])).toBe(99 - totals.denied);
});

test("adds people's writes from the API server's log to the history, without their bodies", async () => {
  const content = jsonLines([
    apiEvent(1, 'dev', 'patch', { request: { spec: 'hunter2' } }),
    apiEvent(2, 'system:kube-controller-manager', 'update'),
  ]);
  const { logs, activity } = await follow([{ content, of: 'api-server' }]);
  expect(logs.historyOf('prod', WEB)).toMatchObject([{ user: 'dev', what: 'api', changes: [] }]);
  expect(JSON.stringify(logs.historyOf('prod', WEB))).not.toContain('hunter2');
  expect(activity().notes).toEqual([expect.stringContaining("Only the gate's log has decisions")]);
});

const scale = (seconds, username, rest) => event(seconds, { decision: 'allow', user: { username }, ...rest });
test.each([
  ['a scale', [scale(1, 'ann')], 'ann'],
  ["the latest scale, in another replica's log", [scale(200, 'bo'), scale(1, 'ann')], 'bo'],
  ['a denial', [event(1)], undefined],
  ['a dry run', [scale(1, 'ann', { dryRun: true })], undefined],
  ['another count', [scale(1, 'ann', { changes: [{ path: 'spec.replicas', to: 6 }] })], undefined],
  ['a scale that a sync has followed', [scale(1, 'ann'), scale(2, 'argo', { reason: 'gitops' })], undefined],
  ['two users at once', [scale(1, 'ann'), scale(2, 'bo')], undefined],
  ['a scale long before the write that was watched', [scale(1, 'ann')], undefined, START + 600_000],
])('names the user of a count that has drifted after %s', async (_, events, user, watchedAt = undefined) => {
  const { logs } = await follow(events.map((each) => jsonLines([each])));
  const changes = [{ path: 'spec.replicas', git: 3, live: 5 }];
  const finding = { resource: event(0).resource, status: 'drifted', cause: 'manual', changes };
  expect(logs.named({ cluster: 'prod' }, { finding, watchedAt }).user).toBe(user);
});
