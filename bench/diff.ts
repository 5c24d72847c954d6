// Compares `driftgate diff` with `kubectl diff`, and measures it again on ten times the objects.
import assert from 'node:assert';
import { join } from 'node:path';
import type { Report } from '../dist/drift/report.js';
import type { Rig } from './cluster.js';
import { commitFleet, createFleet, nameOf } from './fleet.js';
import {
  atLeast,
  atMost,
  type Figure,
  MAIN,
  median,
  PRINT_PEAK_MEMORY,
  peakMebibytes,
  type Timed,
  timed,
} from './measure.js';

const [FEW, MANY] = [1000, 10_000];
const ROUNDS = 3;

export async function diffAgainstKubectl(rig: Rig): Promise<Figure[]> {
  const cluster = await rig.cluster('cluster');
  const env = { KUBECONFIG: cluster.kubeconfig, KUBECACHEDIR: join(rig.directory, 'cache') };
  const kubectl = (...args: string[]): Promise<Timed> => timed(cluster.programs.kubectl, args, env);
  const repo = join(rig.directory, 'repo');
  const apps = await commitFleet(repo, FEW);
  assert.equal((await kubectl('apply', '-f', apps)).status, 0);
  assert.equal((await kubectl('set', 'image', `deployment/${nameOf(1)}`, 'app=changed:1')).status, 0);
  assert.equal((await kubectl('set', 'env', `deployment/${nameOf(2)}`, 'ADDED_BY_HAND=1')).status, 0);

  // kubectl takes most of a minute, so it runs once, between our runs.
  const theirs: Timed[] = [];
  const ours: Timed[] = [];
  while (ours.length < 2 * ROUNDS + 1) {
    if (ours.length === ROUNDS) theirs.push(await kubectl('diff', '-f', apps));
    ours.push(await driftgateDiff(repo, cluster.kubeconfig, FEW - 2));
  }
  for (const { status, stderr } of [...theirs, ...ours]) assert.equal(status, 1, stderr);

  const describe = (runs: Timed[]): string => {
    const found = ['changed:1', 'ADDED_BY_HAND'].filter((text) => runs[0]?.stdout.includes(text));
    return `${secondsOf(runs).toFixed(2)} s, and shows ${found.length} of the 2 changes made by hand`;
  };
  return [
    { measure: `kubectl diff, ${FEW} Deployments`, value: describe(theirs) },
    { measure: `driftgate diff, ${FEW} Deployments`, value: describe(ours) },
    atLeast('times faster', secondsOf(theirs) / secondsOf(ours), 40),
  ];
}

export async function diffBySize(rig: Rig): Promise<Figure[]> {
  const cluster = await rig.cluster('cluster');
  const results = [];
  for (const [from, size] of [
    [0, FEW],
    [FEW, MANY],
  ] as const) {
    const repo = join(rig.directory, `repo-${size}`);
    await Promise.all([commitFleet(repo, size), createFleet(await rig.api(cluster), from, size)]);
    const runs: Timed[] = [];
    while (runs.length < ROUNDS) runs.push(await driftgateDiff(repo, cluster.kubeconfig, size));
    results.push({ size, seconds: secondsOf(runs), peak: median(runs.map(({ stderr }) => peakMebibytes(stderr))) });
  }
  const [few, many] = results;
  assert(few && many);
  return [
    ...results.map(({ size, seconds, peak }) => ({
      measure: `${size} Deployments`,
      value: `${seconds.toFixed(2)} s, ${peak} MiB at most`,
    })),
    atMost('time, times as much', many.seconds / few.seconds, MANY / FEW),
    atMost('memory, times as much', many.peak / few.peak, MANY / FEW),
  ];
}

async function driftgateDiff(repo: string, kubeconfig: string, inSync: number): Promise<Timed> {
  const run = await timed(process.execPath, [PRINT_PEAK_MEMORY, MAIN, 'diff', '--repo', repo, '-o', 'json'], {
    KUBECONFIG: kubeconfig,
  });
  assert.equal((JSON.parse(run.stdout) as Report).summary.inSync, inSync);
  return run;
}

function secondsOf(runs: readonly Timed[]): number {
  return median(runs.map(({ seconds }) => seconds));
}
