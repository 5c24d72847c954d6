// Measures the server of `driftgate ui` at 1,000 and 10,000 objects, and on a long audit log.
import assert from 'node:assert';
import { appendFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import type { Api } from '../dist/cluster/client.js';
import { PageProcess } from '../dist/demo/page-process.js';
import type { Activity, Changed, Fleet, ObjectList } from '../dist/ui/api.js';
import { mebibytesOf, type Rig, setImage } from './cluster.js';
import { commitFleet, createFleet, deploymentsIn, nameOf } from './fleet.js';
import { atMost, type Figure, MAIN, median, PRINT_PEAK_MEMORY, peakMebibytes, timed } from './measure.js';

const SIZES = [1000, 10_000];
const EVENTS = [100_000, 500_000];
const BATCH = 10_000;
const REQUESTS = 31;
const WRITES = 11;
const MAX_WAIT_MS = 600_000;

type Measures = Record<'start' | 'diff' | 'list' | 'object' | 'write' | 'memory' | 'diffMemory', number>;

export async function uiBySize(rig: Rig): Promise<Figure[]> {
  const cluster = await rig.cluster('cluster');
  const api = await rig.api(cluster);
  const flagsAt = (size = 0): string[] => [
    '--repo',
    join(rig.directory, `${size}`),
    '--kubeconfig',
    cluster.kubeconfig,
  ];
  const all: Measures[] = [];
  for (const [index, size] of SIZES.entries()) {
    await Promise.all([
      commitFleet(join(rig.directory, `${size}`), size),
      createFleet(api, SIZES[index - 1] ?? 0, size),
    ]);
    all.push(await measureFleet(rig, api, size, flagsAt(size)));
  }
  const [small, large] = all;
  await commitFleet(join(rig.directory, '1'), 1, 'kube-public');
  const short = await measureLog(rig, EVENTS[0] ?? 0, flagsAt(1));
  const long = await measureLog(rig, EVENTS[1] ?? 0, flagsAt(1));
  assert(small && large);
  const describe = (each: Measures): string =>
    Object.entries(each)
      .map(([name, value]) => `${name} ${value.toFixed(1)}`)
      .join(', ');
  return [
    ...all.map((each, index) => ({ measure: `${SIZES[index]} Deployments, in ms and MiB`, value: describe(each) })),
    atMost("time to the first view of 10,000 objects, times diff's", large.start / large.diff, 1.5),
    atMost("peak memory, times diff's", large.memory / large.diffMemory, 1.5),
    atMost('time for a page of the list, with ten times the objects', large.list / small.list, 12),
    atMost('time from a write to the list that has it, with ten times the objects', large.write / small.write, 2),
    ...[short, long].map(({ figure }) => figure),
    atMost('peak memory with five times the denials', long.memory / short.memory, 1.25),
  ];
}

async function measureFleet(rig: Rig, api: Api, size: number, flags: readonly string[]): Promise<Measures> {
  const diff = await timed(process.execPath, [PRINT_PEAK_MEMORY, MAIN, 'diff', ...flags]);
  assert.equal(diff.status, 0, diff.stdout);
  const startedAt = performance.now();
  const { page, url, get } = await startPage(rig, `ui-${size}`, flags);
  const { clusters } = await until(
    () => get<Fleet>('fleet'),
    ({ counts }) => counts['in-sync'] === size,
  );
  const start = performance.now() - startedAt;
  const list = await medianMs(() => get(`objects?sort=name&offset=${size / 2}`));
  const ref = new URLSearchParams({ cluster: clusters[0]?.name ?? '', id: `apps/Deployment/default/${nameOf(0)}` });
  const object = await medianMs(() => get(`object?${ref}`));
  const write = median(await writeDelays(api, url, get));
  const memory = mebibytesOf(page, 'VmHWM');
  await page.daemon.stop('SIGTERM');
  return { start, diff: diff.seconds * 1000, list, object, write, memory, diffMemory: peakMebibytes(diff.stderr) };
}

/** Fetches the list whenever an event says to, as the page does. Each change is undone afterwards. */
async function writeDelays(api: Api, url: string, get: Get): Promise<number[]> {
  const events = (await fetch(`${url}api/events`)).body?.pipeThrough(new TextDecoderStream()).getReader();
  assert(events);
  const untilDrifted = async (count: number): Promise<void> => {
    for (;;) {
      const { value = '', done } = await events.read();
      assert(!done, 'the events have ended');
      const isDue = value.includes('objects' satisfies Changed['topics'][number]);
      if (isDue && (await get<ObjectList>('objects')).counts.drifted === count) return;
    }
  };
  const delays: number[] = [];
  for (let index = 0; index < WRITES; index++) {
    const [path, image] = [`${deploymentsIn('default')}/${nameOf(index)}`, `registry.example.com/${nameOf(index)}`];
    // Events come at a fixed rate, so the writes are spread over one of its periods.
    await setTimeout((250 * index) / WRITES);
    const startedAt = performance.now();
    await Promise.all([setImage(api, path, `${image}:2.0`, 'kubectl-set'), untilDrifted(1)]);
    delays.push(performance.now() - startedAt);
    await Promise.all([setImage(api, path, `${image}:1.0`, 'kubectl-set'), untilDrifted(0)]);
  }
  await events.cancel();
  return delays;
}

async function measureLog(
  rig: Rig,
  count: number,
  flags: readonly string[],
): Promise<{ memory: number; figure: Figure }> {
  const file = join(rig.directory, `audit-${count}.jsonl`);
  await writeDenials(file, count);
  const startedAt = performance.now();
  const { page, get } = await startPage(rig, `log-${count}`, [...flags, '--audit-log', file]);
  const { logs } = await until(
    () => get<Activity>('activity'),
    ({ logs: [log] }) => log?.isLoading === false,
  );
  assert.equal(logs[0]?.events, count);
  const seconds = (performance.now() - startedAt) / 1000;
  const ms = await medianMs(() => get('activity'));
  const memory = mebibytesOf(page, 'VmHWM');
  await page.daemon.stop('SIGTERM');
  const value = `read in ${seconds.toFixed(1)} s, the activity in ${ms.toFixed(0)} ms, ${Math.round(memory)} MiB at most`;
  return { memory, figure: { measure: `${count} denials`, value } };
}

/** The denials are a second apart, end now, and come from a thousand users in fifty teams. */
async function writeDenials(file: string, count: number): Promise<void> {
  const now = Date.now();
  const lineAt = (index: number): string => {
    const user = { username: `user-${index % 1000}@example.com`, groups: [`team-${index % 50}`] };
    const resource = { group: 'apps', kind: 'Deployment', namespace: `ns-${index % 50}`, name: nameOf(index % 10_000) };
    const changes = [{ path: 'spec.template.spec.containers[name=app].image', from: 'app:1.0', to: `app:${index}` }];
    const time = new Date(now - (count - index) * 1000).toISOString();
    const decided = { decision: 'deny', reason: 'manual-change', operation: 'UPDATE' };
    return `${JSON.stringify({ v: 1, type: 'admission', time, ...decided, user, resource, changes })}\n`;
  };
  for (let from = 0; from < count; from += BATCH) {
    await appendFile(file, Array.from({ length: BATCH }, (_, index) => lineAt(from + index)).join(''));
  }
}

type Get = <T>(route: string) => Promise<T>;

async function startPage(
  rig: Rig,
  name: string,
  flags: readonly string[],
): Promise<{ page: PageProcess; url: string; get: Get }> {
  const page = new PageProcess(join(rig.directory, `${name}.log`), flags);
  rig.keep(page.daemon);
  const url = await page.address();
  const get = async <T>(route: string): Promise<T> => {
    const response = await fetch(`${url}api/${route}`);
    assert.equal(response.status, 200);
    return (await response.json()) as T;
  };
  return { page, url, get };
}

async function until<T>(read: () => Promise<T>, isDone: (answer: T) => boolean): Promise<T> {
  for (const startedAt = performance.now(); ; await setTimeout(250)) {
    const answer = await read();
    if (isDone(answer)) return answer;
    assert(performance.now() - startedAt < MAX_WAIT_MS, JSON.stringify(answer).slice(0, 1000));
  }
}

async function medianMs(request: () => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  while (times.length < REQUESTS) {
    const startedAt = performance.now();
    await request();
    times.push(performance.now() - startedAt);
  }
  return median(times);
}
