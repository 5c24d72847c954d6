// The gate while its leader scans 10,000 objects: how long a review takes, and how soon a report follows a write.
import assert from 'node:assert';
import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import pLimit from 'p-limit';
import { Api } from '../dist/cluster/api.js';
import { ControlPlane } from '../dist/demo/control-plane.js';
import { GateProcess } from '../dist/demo/gate-process.js';
import { ensurePrograms } from '../dist/demo/programs.js';
import { packageFile } from '../dist/policy/package-files.js';
import { commitFleet, sampleDeployment } from './fleet.js';
import { type Figure, percentile } from './measure.js';

const OBJECTS = 10_000;
const SCANS = 3;
const REST_SECONDS = 30;
const REVIEW_EVERY_MS = 5;
const WRITES = 10;
const MAX_RATIO = 2;
const MAX_REPORT_SECONDS = 5;

const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';
const REPORT = '/apis/wgpolicyk8s.io/v1alpha2/namespaces/default/policyreports/driftgate';

/** In epoch milliseconds. */
interface Span {
  from: number;
  to: number;
}

export async function admissionDuringScan(directory: string): Promise<Figure[]> {
  const programs = await ensurePrograms(console.error);
  const cluster = new ControlPlane({ ...programs, controllerManager: undefined }, join(directory, 'cluster'));
  let gate: GateProcess | undefined;
  try {
    await cluster.start();
    const api = await Api.require({ kubeconfig: cluster.kubeconfig });
    const repo = join(directory, 'repo');
    await commitFleet(repo, OBJECTS);
    assert.equal(
      (await cluster.kubectl(['create', '-f', packageFile('test/support/policy-report-crds.yaml')])).status,
      0,
    );
    await pLimit(8).map(Array(OBJECTS).keys(), async (index) => {
      await api.call('POST', `${DEPLOYMENTS}?fieldManager=argocd-controller`, { body: sampleDeployment(index) });
    });

    const flags = ['--repo', repo, '--kubeconfig', cluster.kubeconfig, `--scan-interval=${REST_SECONDS}s`];
    gate = await GateProcess.launch(join(directory, 'gate'), flags, false);
    await gate.ready();
    const figures = await latencyFigures(gate);
    // The next scan is under way by then.
    await setTimeout((REST_SECONDS + 1) * 1000);
    const seconds = Math.max(...(await reportDelays(api)));
    api.close();
    const value = `${seconds.toFixed(2)} s at most, over ${2 * WRITES} writes`;
    const isMet = seconds <= MAX_REPORT_SECONDS;
    return [
      ...figures,
      { measure: 'from a write to its PolicyReport, during a scan', value, target: `${MAX_REPORT_SECONDS} s`, isMet },
    ];
  } finally {
    await Promise.all([gate?.daemon.stop(), cluster.stop()]);
  }
}

/** Scans and rests take turns, so that a machine that slows down slows both. The first scan is the warm-up. */
async function latencyFigures(gate: GateProcess): Promise<Figure[]> {
  const stopSending = sendReviews(gate);
  const scans: Span[] = [];
  while (scans.length <= SCANS) scans.push(await nextScan(gate, scans.at(-1)));
  const reviews = await stopSending();
  assert.match(gate.daemon.log(), new RegExp(`"inSync":${OBJECTS},`));

  const within = (spans: readonly Span[]): number[] =>
    reviews.flatMap(({ at, ms }) => (spans.some(({ from, to }) => at >= from && at < to) ? ms : []));
  const busy = within(scans.slice(1));
  const idle = within(scans.slice(1).map(({ from }, index) => ({ from: scans[index]?.to ?? from, to: from })));
  const describe = (times: number[]): string =>
    `median ${percentile(times, 0.5).toFixed(2)} ms, p99 ${percentile(times, 0.99).toFixed(2)} ms, of ${times.length}`;
  const ratio = percentile(busy, 0.99) / percentile(idle, 0.99);
  const scanSeconds = percentile(
    scans.map(({ from, to }) => (to - from) / 1000),
    0.5,
  );
  return [
    { measure: `a full scan of ${OBJECTS} Deployments`, value: `${scanSeconds.toFixed(0)} s` },
    { measure: 'a review, idle', value: describe(idle) },
    { measure: 'a review, during a scan', value: describe(busy) },
    {
      measure: 'p99, times that when idle',
      value: ratio.toFixed(2),
      target: `at most ${MAX_RATIO}`,
      isMet: ratio <= MAX_RATIO,
    },
  ];
}

async function nextScan(gate: GateProcess, last: Span | undefined): Promise<Span> {
  for (;;) {
    await setTimeout(2000);
    const metrics = await (await fetch(`${gate.healthUrl}/metrics`)).text();
    const [to = 0, length = 0] = ['timestamp', 'duration'].map(
      (name) => Number(new RegExp(`^driftgate_last_scan_${name}_seconds (.*)`, 'm').exec(metrics)?.[1]) * 1000,
    );
    if (to > (last?.to ?? 0)) return { from: to - length, to };
  }
}

/** By the clock and not one after another, so that a stall counts for every review that it holds up. */
function sendReviews(gate: GateProcess): () => Promise<{ at: number; ms: number }[]> {
  const agent = new Agent({ keepAlive: true, ca: readFileSync(join(gate.certDir, 'ca.crt')) });
  const body = readFileSync(packageFile('examples/reviews/sync.json'));
  const options = { method: 'POST', agent, headers: { 'content-type': 'application/json' } };
  const send = async (): Promise<{ at: number; ms: number }> => {
    const [at, startedAt] = [Date.now(), performance.now()];
    const reply = await new Promise<string>((resolve, reject) => {
      request(`${gate.url}/validate`, options, (response) => resolve(text(response)))
        .on('error', reject)
        .end(body);
    });
    assert.match(reply, /"reason":"gitops"/);
    return { at, ms: performance.now() - startedAt };
  };
  const sent: ReturnType<typeof send>[] = [];
  const timer = setInterval(() => sent.push(send()), REVIEW_EVERY_MS);
  return () => {
    clearInterval(timer);
    return Promise.all(sent).finally(() => agent.destroy());
  };
}

/** In seconds: for drift to show, and for it to leave. */
async function reportDelays(api: Api): Promise<number[]> {
  const delays: number[] = [];
  for (let index = 0; index < WRITES; index++) {
    for (const [replicas, isDrift] of [
      [9, true],
      [2, false],
    ] as const) {
      const startedAt = performance.now();
      const patch = { body: { spec: { replicas } }, contentType: 'application/merge-patch+json' };
      await api.call('PATCH', `${DEPLOYMENTS}/app-${index}?fieldManager=kubectl-patch`, patch);
      while (((await api.get(REPORT)) !== undefined) !== isDrift) {
        assert(performance.now() - startedAt < 60_000, 'the report never followed');
        await setTimeout(20);
      }
      delays.push((performance.now() - startedAt) / 1000);
    }
  }
  return delays;
}
