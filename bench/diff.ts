// `driftgate diff` beside `kubectl diff`, on the same files and the same cluster.
import assert from 'node:assert';
import { join } from 'node:path';
import { ControlPlane } from '../dist/demo/control-plane.js';
import { ensurePrograms } from '../dist/demo/programs.js';
import type { Report } from '../dist/scan/report.js';
import { commitFleet } from './fleet.js';
import { type Figure, MAIN, percentile, type Timed, timed } from './measure.js';

const DEPLOYMENTS = 1000;
const ROUNDS = 3;
const TARGET_RATIO = 20;

export async function diffAgainstKubectl(directory: string): Promise<Figure[]> {
  const programs = await ensurePrograms(console.error);
  // Without controllers, so that the cluster is idle while either command runs.
  const cluster = new ControlPlane({ ...programs, controllerManager: undefined }, join(directory, 'cluster'));
  try {
    await cluster.start();
    const env = { KUBECONFIG: cluster.kubeconfig, KUBECACHEDIR: join(directory, 'cache') };
    const kubectl = (...args: string[]): Promise<Timed> => timed(programs.kubectl, args, env);
    const repo = join(directory, 'repo');
    const apps = await commitFleet(repo, DEPLOYMENTS);
    assert.equal((await kubectl('apply', '-f', apps)).status, 0);
    assert.equal((await kubectl('set', 'image', 'deployment/app-1', 'app=changed:1')).status, 0);
    assert.equal((await kubectl('set', 'env', 'deployment/app-2', 'ADDED_BY_HAND=1')).status, 0);

    const theirs: Timed[] = [];
    const ours: Timed[] = [];
    for (let round = 0; round < ROUNDS; round++) {
      theirs.push(await kubectl('diff', '-f', apps));
      ours.push(await timed(process.execPath, [MAIN, 'diff', '--repo', repo, '-o', 'json'], env));
    }
    for (const { status, stderr } of [...theirs, ...ours]) assert.equal(status, 1, stderr);
    for (const { stdout } of ours) assert.equal((JSON.parse(stdout) as Report).summary.inSync, DEPLOYMENTS - 2);

    const seconds = (runs: Timed[]): number =>
      percentile(
        runs.map((each) => each.seconds),
        0.5,
      );
    const describe = (runs: Timed[]): string => {
      const found = ['changed:1', 'ADDED_BY_HAND'].filter((text) => runs[0]?.stdout.includes(text));
      return `${seconds(runs).toFixed(2)} s, and shows ${found.length} of the 2 changes made by hand`;
    };
    const ratio = seconds(theirs) / seconds(ours);
    return [
      { measure: `kubectl diff, ${DEPLOYMENTS} Deployments`, value: describe(theirs) },
      { measure: `driftgate diff, ${DEPLOYMENTS} Deployments`, value: describe(ours) },
      { measure: 'times faster', value: ratio.toFixed(1), target: `${TARGET_RATIO}`, isMet: ratio >= TARGET_RATIO },
    ];
  } finally {
    await cluster.stop();
  }
}
