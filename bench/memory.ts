// Measures the time and the resident memory of both roles and of `diff`, on a large fleet of discovered apps.
import assert from 'node:assert';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { GateProcess } from '../dist/demo/gate-process.js';
import type { Report } from '../dist/drift/report.js';
import { appNameOf } from './apps.js';
import { mebibytesOf, metricOf, type Rig } from './cluster.js';
import { CopiedApps, OBJECTS_PER_APP } from './copied-apps.js';
import { Load } from './load.js';
import { atMost, type Figure, MAIN, median, PRINT_PEAK_MEMORY, peakMebibytes, timed } from './measure.js';
import { recordedReviews, spreadOver } from './recording.js';
import { gateTarget } from './rivals.js';

const APPS = 500;
const ROUNDS = 3;
const REVIEWS = 20_000;
const REVIEWED_OBJECTS = 10_000;
const SOAK_REVIEWS = 1_000_000;
const READINGS = 100;
const MAX_WAIT_MS = 900_000;

interface Usage {
  seconds: number;
  mebibytes: number;
}

export async function memoryOfRoles(rig: Rig): Promise<Figure[]> {
  const fleet = await CopiedApps.create(rig, APPS);
  const webhook = await reviewing(rig, fleet);
  const controller = await scanning(rig, fleet, ROUNDS);
  const inSync = await diffing(fleet, 'inSync', ROUNDS);
  await fleet.changeAllByHand();
  const drifted = await diffing(fleet, 'drifted', 1);
  return [
    ...describe(fleet, { webhook, controller, inSync, drifted }),
    atMost("the webhook's peak, in MiB", webhook.mebibytes, 200),
    atMost("the controller's peak, in MiB", controller.mebibytes, 300),
    atMost("diff's peak with all drifted, in MiB", drifted.mebibytes, 256),
    atMost('a full scan, times diff', controller.seconds / inSync.seconds, 1),
  ];
}

/** Each part takes minutes at this size, so each is a benchmark of its own. */
export async function tenfold(rig: Rig, part: 'webhook' | 'controller' | 'drifted'): Promise<Figure[]> {
  const fleet = await CopiedApps.create(rig, 10 * APPS);
  if (part === 'webhook') return describe(fleet, { webhook: await reviewing(rig, fleet) });
  if (part === 'controller') return describe(fleet, { controller: await scanning(rig, fleet, 1) });
  await fleet.changeAllByHand();
  return describe(fleet, { drifted: await diffing(fleet, 'drifted', 1) });
}

/** Looks for a leak in the webhook. */
export async function soak(rig: Rig): Promise<Figure[]> {
  const { gate, loads } = await startWebhook(rig, await CopiedApps.create(rig, APPS));
  const readings: number[] = [];
  while (readings.length < READINGS) {
    await loads[readings.length % loads.length]?.run({ requests: SOAK_REVIEWS / READINGS });
    readings.push(mebibytesOf(gate, 'VmRSS'));
  }
  // The first fifth is ignored, while the heap grows to its steady size.
  const fifth = READINGS / 5;
  const [early, late] = [median(readings.slice(fifth, 2 * fifth)), median(readings.slice(-fifth))];
  return [
    {
      measure: `the webhook, in the second and the last fifth of ${SOAK_REVIEWS} reviews, and at its peak`,
      value: `${[early, late, mebibytesOf(gate, 'VmHWM')].map(Math.round).join(', ')} MiB`,
    },
    atMost('the last, times the second', late / early, 1.05),
  ];
}

const MEASURES = {
  webhook: `the webhook: its time to load, and its peak after ${REVIEWS} reviews`,
  controller: 'the controller: a full scan, and its peak',
  inSync: 'diff, all in sync',
  drifted: 'diff, all drifted',
};

function describe({ objects, apps }: CopiedApps, usages: Partial<Record<keyof typeof MEASURES, Usage>>): Figure[] {
  return [
    { measure: 'the fleet', value: `${objects} Deployments in ${apps} apps` },
    ...Object.entries(usages).map(([name, { seconds, mebibytes }]) => ({
      measure: MEASURES[name as keyof typeof MEASURES],
      value: `${seconds.toFixed(1)} s, ${Math.round(mebibytes)} MiB`,
    })),
  ];
}

async function reviewing(rig: Rig, fleet: CopiedApps): Promise<Usage> {
  const { gate, loads, seconds } = await startWebhook(rig, fleet);
  for (const load of loads) await load.run({ requests: REVIEWS / loads.length });
  return stop(gate, seconds);
}

/** The loads are denials and GitOps writes. */
async function startWebhook(
  rig: Rig,
  fleet: CopiedApps,
): Promise<{ gate: GateProcess; loads: Load[]; seconds: number }> {
  const { denial, gitops } = await recordedReviews(rig);
  const startedAt = performance.now();
  const gate = await start(rig, fleet, 'webhook');
  await until('the baseline', async () => {
    const metrics = await (await fetch(`${gate.healthUrl}/metrics`)).text();
    return metrics.match(/^driftgate_baseline_info/gm)?.length === fleet.apps;
  });
  const seconds = (performance.now() - startedAt) / 1000;
  const ofApps = (reviews: readonly string[]): string[] =>
    spreadOver(reviews, REVIEWED_OBJECTS).map((review, index) =>
      review.replaceAll('shop:apps/', `${appNameOf(Math.floor(index / OBJECTS_PER_APP))}:apps/`),
    );
  const loads = [
    new Load(gateTarget(gate, 'manual-change'), ofApps(denial)),
    new Load(gateTarget(gate, 'gitops'), ofApps(gitops)),
  ];
  return { gate, loads, seconds };
}

/** A scan that began before every app had loaded does not count. */
async function scanning(rig: Rig, fleet: CopiedApps, rounds: number): Promise<Usage> {
  const gate = await start(rig, fleet, 'controller');
  await until('a full scan', async () => gate.daemon.log().includes(`"inSync":${fleet.objects},`));
  const scans = new Map<number, number>();
  await until('the scans', async () => {
    const endedAt = await metricOf(gate, 'driftgate_last_scan_timestamp_seconds');
    return scans.set(endedAt, await metricOf(gate, 'driftgate_last_scan_duration_seconds')).size >= rounds;
  });
  return stop(gate, median([...scans.values()]));
}

async function diffing(fleet: CopiedApps, state: 'inSync' | 'drifted', rounds: number): Promise<Usage> {
  const runs: Usage[] = [];
  while (runs.length < rounds) {
    const args = [PRINT_PEAK_MEMORY, MAIN, 'diff', '-o', 'json', '--kubeconfig', fleet.cluster.kubeconfig];
    const { stdout, stderr, seconds, status } = await timed(process.execPath, args);
    assert.equal(status, state === 'inSync' ? 0 : 1, stderr);
    const { summary, coverage } = JSON.parse(stdout) as Report;
    assert.deepEqual([summary[state], coverage?.rendered], [fleet.objects, fleet.objects]);
    runs.push({ seconds, mebibytes: peakMebibytes(stderr) });
  }
  return { seconds: median(runs.map((run) => run.seconds)), mebibytes: median(runs.map((run) => run.mebibytes)) };
}

/** It waits for longer than `rig.gate` does. */
async function start(rig: Rig, { cluster }: CopiedApps, role: string): Promise<GateProcess> {
  const flags = ['--kubeconfig', cluster.kubeconfig, `--role=${role}`, '--scan-interval=2s', '--audit-keep=1'];
  const gate = await GateProcess.launch(join(rig.directory, role), flags, false);
  rig.keep(gate.daemon);
  await until(`the ${role}`, async () => (await fetch(`${gate.healthUrl}/readyz`).catch(() => undefined))?.ok === true);
  return gate;
}

async function stop(gate: GateProcess, seconds: number): Promise<Usage> {
  const mebibytes = mebibytesOf(gate, 'VmHWM');
  await gate.daemon.stop();
  return { seconds, mebibytes };
}

async function until(what: string, isDone: () => Promise<boolean>): Promise<void> {
  const startedAt = performance.now();
  while (!(await isDone())) {
    assert(performance.now() - startedAt < MAX_WAIT_MS, `${what} did not come in time`);
    await setTimeout(500);
  }
}
