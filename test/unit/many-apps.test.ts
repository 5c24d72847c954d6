import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { Blobs } from '../../src/baseline/fetch/blobs.js';
import { Loading } from '../../src/cli/loading.js';
import { printNote } from '../../src/cli/terminal.js';
import { Paced } from '../../src/util/paced.js';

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
