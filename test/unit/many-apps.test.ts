import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { Apps } from '../../src/baseline/apps.js';
import { Blobs } from '../../src/baseline/fetch/blobs.js';
import { Loading } from '../../src/cli/loading.js';
import { printNote } from '../../src/cli/terminal.js';
import { scheduleScans } from '../../src/drift/monitor/schedule.js';
import { objectId } from '../../src/kube/key.js';
import { Paced } from '../../src/util/paced.js';
import { knowledge } from '../support/reviews.js';

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

describe('readers of one repository', () => {
  const OBJECTS = { a: 'one\n', b: '', c: 'x blob 3\ntwo' };
  const catFile = async (input) => {
    const ids = input.trim().split('\n');
    if (ids.includes('damaged')) throw new Error('inflate failed');
    const entryOf = (id) => (id in OBJECTS ? `${id} blob ${OBJECTS[id].length}\n${OBJECTS[id]}\n` : `${id} missing\n`);
    return Buffer.from(ids.map(entryOf).join(''));
  };
  const readAll = (blobs, ...lists) =>
    Promise.all(
      lists.map((ids) =>
        blobs
          .read(ids.map((id) => ({ id, path: `${id}.yaml`, size: OBJECTS[id]?.length ?? 1 })))
          .then((contents) => contents.map(String), String),
      ),
    );

  it('share one git process, and a missing file fails only its own reader', async () => {
    const spy = vi.fn(catFile);
    expect(await readAll(new Blobs(spy), ['c', 'a'], ['gone'], ['a', 'b', 'a'])).toEqual([
      [OBJECTS.c, OBJECTS.a],
      expect.stringContaining('gone.yaml: missing from Git'),
      [OBJECTS.a, '', OBJECTS.a],
    ]);
    expect(spy.mock.calls).toEqual([['c\na\ngone\nb\n']]);
  });

  it("are not failed by another reader's damaged file", async () => {
    expect(await readAll(new Blobs(catFile), ['a'], ['damaged'])).toEqual([[OBJECTS.a], 'Error: inflate failed']);
  });
});

describe("the index of the apps' inventories", () => {
  const [a, b] = ['a', 'b'].map((name) => ({ group: '', kind: 'ConfigMap', namespace: 'shop', name }));
  const app = (id, keys, sync = 'applied') => ({ id, markers: [], inventory: keys.map(objectId), sync });
  const listings = (apps) => [a, b].map((key) => apps.listing(key).map(({ id, sync }) => `${id} ${sync}`));
  const before = new Apps([app('one', [a, b]), app('two', [b])], []);

  it("outlasts a change of an app's status, and gives the new status", () => {
    const after = new Apps([app('one', [a, b], 'behind'), app('two', [b])], [], before);
    expect(after.byObject).toBe(before.byObject);
    expect(listings(after)).toEqual([['one behind'], ['one behind', 'two applied']]);
    expect(listings(before)).toEqual([['one applied'], ['one applied', 'two applied']]);
  });

  it.each([
    ['an object moves', [app('one', [b]), app('two', [a])], [['two applied'], ['one applied']]],
    ['an app is renamed', [app('one', [a, b]), app('new', [b])], [['one applied'], ['one applied', 'new applied']]],
    ['an app is added', [...before.all, app('new', [a])], [['one applied', 'new applied'], listings(before)[1]]],
  ])('is current after %s', (_, all, expected) => {
    expect(listings(new Apps(all, [], before))).toEqual(expected);
  });
});

it('a large fleet is planned again only after a pause, and then at its last state', async () => {
  const clock = vi.spyOn(performance, 'now').mockReturnValue(0);
  const base = knowledge();
  const changed = () => ({ ...base, apps: { all: [{ inventory: { length: 100_000 } }] } });
  const states = [changed()];
  const planned = [];
  let checked;
  const monitor = {
    desired: () => states.at(-1),
    cover: async () => void planned.push(states.length),
    scan: async () => ({}),
    expireConflicts: () => checked(),
    forgetRemoved() {},
    close() {},
  };
  const twoChecks = async () => {
    for (const _ of [1, 2]) await new Promise((resolve) => (checked = resolve));
  };
  const [stop, failed] = [new AbortController(), vi.fn()];
  const running = scheduleScans(monitor, 600_000, { scanned() {}, failed }, stop.signal);
  for (const now of [0, 4999]) {
    clock.mockReturnValue(now);
    states.push(changed());
    await twoChecks();
  }
  expect(planned).toEqual([1, 2]);
  clock.mockReturnValue(5000);
  await twoChecks();
  stop.abort();
  await running;
  expect([planned, failed.mock.calls]).toEqual([[1, 2, 3], []]);
});

it('a paced task runs at once, then once for all who ask during its pause, or when it is hurried', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  const task = vi.fn(() => vi.advanceTimersByTime(10));
  const paced = new Paced(task);
  await paced.next();
  const waiting = [paced.next(), paced.next()];
  await vi.advanceTimersByTimeAsync(199);
  expect(task).toHaveBeenCalledTimes(1);
  await vi.advanceTimersByTimeAsync(1);
  await Promise.all(waiting);
  expect(task).toHaveBeenCalledTimes(2);
  const last = paced.next();
  paced.hurry();
  await last;
  expect([task.mock.calls.length, vi.getTimerCount()]).toEqual([3, 0]);
});

it.each([
  [true, 'xterm', '|Fetching ...|Rendering 1 of 3 apps ...|driftgate: a note\n|Rendering 1 of 3 apps ...|'],
  [true, 'dumb', 'driftgate: a note\n'],
  [undefined, 'xterm', 'driftgate: a note\n'],
])('progress with isTTY %s and TERM %s leaves nothing behind, even after an error', async (isTTY, term, expected) => {
  vi.useFakeTimers();
  vi.stubEnv('TERM', term);
  const before = process.stderr.isTTY;
  onTestFinished(() => void Object.assign(process.stderr, { isTTY: before }));
  Object.assign(process.stderr, { isTTY });
  const stderr = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  const loading = new Loading();
  const steps = [() => loading.onProgress('sources', 0, 3), () => loading.onProgress('sources', 1, 3)];
  const work = async () => {
    for (const step of [...steps, () => printNote('a note')]) {
      step();
      vi.advanceTimersByTime(1000);
    }
    throw new Error('failed');
  };
  await expect(loading.during(work)).rejects.toThrow('failed');
  vi.advanceTimersByTime(1000);
  expect(stderr.mock.calls.join('').replaceAll('\r\u001b[K', '|')).toBe(expected);
});
