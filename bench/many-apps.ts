// Compares `diff` of many discovered apps with `diff` of the same objects from one source.
import assert from 'node:assert';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Report } from '../dist/drift/report.js';
import { createApps } from './apps.js';
import type { Rig } from './cluster.js';
import { atMost, type Figure, MAIN, median, PRINT_PEAK_MEMORY, peakMebibytes, type Timed, timed } from './measure.js';

const OBJECTS_PER_APP = 5;
const ROUNDS = 3;

export async function appsAgainstOneSource(rig: Rig, apps: number): Promise<Figure[]> {
  const cluster = await rig.cluster('cluster');
  const repo = join(rig.directory, 'repo');
  await createApps(await rig.api(cluster), repo, { apps, objects: OBJECTS_PER_APP });
  const [objects, env] = [apps * OBJECTS_PER_APP, { KUBECONFIG: cluster.kubeconfig }];
  const one: Timed[] = [];
  const many: Timed[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    one.push(await diffInSync(['--repo', pathToFileURL(repo).href], env, objects));
    many.push(await diffInSync([], env, objects));
  }
  return [
    { measure: `${objects} Deployments in one source`, value: describeRuns(one) },
    { measure: `the same in ${apps} discovered apps`, value: describeRuns(many) },
    atMost('times as long', secondsOf(many) / secondsOf(one), 2),
  ];
}

/** Throws unless that many objects are in sync, and nothing else is found. */
export async function diffInSync(flags: readonly string[], env: NodeJS.ProcessEnv, inSync: number): Promise<Timed> {
  const run = await timed(process.execPath, [PRINT_PEAK_MEMORY, MAIN, 'diff', ...flags, '-o', 'json'], env);
  assert.equal(run.status, 0, run.stderr + run.stdout.slice(0, 2000));
  assert.equal((JSON.parse(run.stdout) as Report).summary.inSync, inSync);
  return run;
}

export function secondsOf(runs: readonly Timed[]): number {
  return median(runs.map(({ seconds }) => seconds));
}

export function describeRuns(runs: readonly Timed[]): string {
  // A worker thread prints its own line, before the process does.
  const peaks = runs.map(({ stderr }) => peakMebibytes(stderr.slice(stderr.lastIndexOf('VmHWM'))));
  return `${secondsOf(runs).toFixed(2)} s, ${median(peaks)} MiB at most`;
}
