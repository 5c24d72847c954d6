// Which differences a scan asks the API server about, how often, and what it makes of the answers.
import { expect, onTestFinished, test, vi } from 'vitest';
import { ApiError } from '../../src/cluster/client.js';
import { Doubts } from '../../src/drift/doubts.js';
import { clientApplied, serverApplied, withData } from '../support/applied.js';
import { MemoryCluster, scanOf, startMonitor } from '../support/memory-cluster.js';
import { configMap, secret, withMetadata } from '../support/objects.js';
import { knowledge } from '../support/reviews.js';

const GIT = configMap();
const stored = (data, name = 'settings') =>
  withMetadata({ ...serverApplied(configMap(name)), data }, { resourceVersion: '1' });
const WITH_SIZE = stored({ colour: 'blue', size: 'L' });

const storing = (data) => (body) => ({ ...body, data });
const unchanged = (body) => body;
const failing =
  (status, message = 'no') =>
  () => {
    throw new ApiError(message, status);
  };

/** `answers` has a function for each verb. */
function server(answers) {
  const asked = [];
  const write = async (_kind, _key, body, _manager, dryRun) => {
    const verb = body.metadata.resourceVersion ? 'update' : 'create';
    asked.push(dryRun ? verb : 'a real write');
    return answers[verb](body);
  };
  return { asked, doubts: new Doubts({ write }) };
}

async function outcomeOf(live, git, doubts) {
  const desired = knowledge({ git, policies: [{ match: { kinds: ['Secret'] } }] });
  const { findings, tolerated, errors } = await scanOf(new MemoryCluster(live), desired, { doubts });
  expect(errors).toEqual([]);
  return [...findings.map(() => 'drift'), ...tolerated.map(({ reason, confirmed }) => reason + (confirmed ? '!' : ''))];
}

const injecting = storing(WITH_SIZE.data);

test.each([
  ['a dropped field', stored({}), { create: storing({}) }, 'dropped!', 'create'],
  ['a removed field', stored({}), { create: unchanged }, 'drift', 'create'],
  ['a rewritten value', stored({ colour: 'BLUE' }), { create: storing({ colour: 'BLUE' }) }, 'injected!', 'create'],
  ['a fixed name', stored({}), { create: failing(422), update: storing({}) }, 'dropped!', 'create update'],
  ['an injection', WITH_SIZE, { create: injecting }, 'injected!', 'create'],
  ['one that varies', WITH_SIZE, { create: storing({ colour: 'blue', size: 'M' }) }, 'injected', 'create'],
  ['one on updates only', WITH_SIZE, { create: unchanged, update: injecting }, 'injected', 'create update'],
  [
    'one that may be on creates only',
    WITH_SIZE,
    { create: failing(422), update: unchanged },
    'injected',
    'create update',
  ],
  ['what nothing injects', WITH_SIZE, { create: unchanged, update: unchanged }, 'drift', 'create update'],
  ["a person's edit", withData(stored(GIT.data), { colour: 'red' }), {}, 'drift', ''],
  ['an object in sync', stored(GIT.data), {}, '', ''],
])('%s', async (_, live, answers, expected, requests) => {
  const { asked, doubts } = server(answers);
  expect([(await outcomeOf([live], [GIT], doubts)).join(), asked.join(' ')]).toEqual([expected, requests]);
});

test.each([
  ['the last sync sent the live value', 'behind', 'red', ['pending-sync'], ''],
  ['a webhook may have made the live value', 'behind', 'green', [], 'create'],
  ['the sync state is not known', 'unknown', 'red', [], 'create'],
])('a commit that changes a value, where %s', async (_, sync, applied, causes, requests) => {
  const { asked, doubts } = server({ create: storing({ colour: 'red' }) });
  const live = { ...clientApplied({ ...GIT, data: { colour: applied } }), data: { colour: 'red' } };
  const desired = knowledge({ apps: [{ git: [GIT], lists: [GIT], sync }] });
  const { findings } = await scanOf(new MemoryCluster([live]), desired, { doubts });
  expect([findings.map(({ cause }) => cause), asked.join(' ')]).toEqual([causes, requests]);
});

test('a Secret is never sent', async () => {
  const { asked, doubts } = server({});
  expect(await outcomeOf([serverApplied(secret('db', {}))], [secret('db', { key: 'x' })], doubts)).toEqual(['drift']);
  expect(asked).toEqual([]);
});

test.each([
  [403, 'cannot create resource "configmaps"', 2],
  [500, 'failed calling webhook', 2],
  [undefined, 'no answer in time', 2],
  [403, 'exceeded quota', 1000],
])('after a %s, %s, the findings stand and %i requests have been made', async (status, message, requests) => {
  const names = Array.from({ length: 600 }, (_, index) => `map-${index}`);
  const { asked, doubts } = server({ create: failing(status, message), update: failing(status, message) });
  const outcome = await outcomeOf(
    names.map((name) => stored({}, name)),
    names.map((name) => configMap(name)),
    doubts,
  );
  expect([outcome, asked.length]).toEqual([names.map(() => 'drift'), requests]);
});

test('the monitor asks again only when the difference changes, or after an hour', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => vi.useRealTimers());
  const answers = { create: injecting, update: unchanged };
  const { asked, doubts } = server(answers);
  const [cluster, desired] = [new MemoryCluster([WITH_SIZE]), knowledge({ git: [GIT] })];
  const { monitor } = await startMonitor(cluster, () => desired, { doubts });
  onTestFinished(() => monitor.close());
  await cluster.put(withMetadata(WITH_SIZE, { resourceVersion: '2' }));
  await monitor.scan();
  expect([asked, monitor.store.all()]).toEqual([['create'], []]);

  await cluster.put(stored({ colour: 'blue', size: 'M' }));
  expect(asked).toHaveLength(2);
  answers.create = unchanged;
  vi.advanceTimersByTime(61 * 60_000);
  await monitor.scan();
  expect(monitor.store.all()).toHaveLength(1);

  // An answer that cannot be renewed stands, so that the finding does not come and go.
  answers.create = answers.update = failing(503);
  vi.advanceTimersByTime(61 * 60_000);
  await monitor.scan();
  expect(monitor.store.all()).toHaveLength(1);
});
