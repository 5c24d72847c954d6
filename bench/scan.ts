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
const SCANS = 2;
const REST_SECONDS = 30;
const REVIEW_EVERY_MS = 10;
const CONNECTIONS = 16;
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
  const gates: GateProcess[] = [];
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
    const gate = await GateProcess.launch(join(directory, 'gate'), flags, false);
    const twin = await GateProcess.launch(join(directory, 'twin'), [...flags, '--no-scan'], false);
    gates.push(gate, twin);
    await Promise.all(gates.map((each) => each.ready()));
    const figures = await latencyFigures(gate, twin);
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
    await Promise.all([...gates.map(({ daemon }) => daemon.stop()), cluster.stop()]);
  }
}

/**
 * `twin` is the same gate with no scan, and gets the same reviews at the same time: a shared machine's tail changes
 * from one minute to the next by more than a scan changes it. The first scan is the warm-up.
 */
async function latencyFigures(gate: GateProcess, twin: GateProcess): Promise<Figure[]> {
  const stopGate = sendReviews(gate);
  await setTimeout(REVIEW_EVERY_MS / 2);
  const stopTwin = sendReviews(twin);
  const all: Span[] = [];
  while (all.length <= SCANS) all.push(await nextScan(gate, all.at(-1)));
  const [toGate, toTwin] = await Promise.all([stopGate(), stopTwin()]);
  assert.match(gate.daemon.log(), new RegExp(`"inSync":${OBJECTS},`));

  const scans = all.slice(1);
  const rests = scans.map(({ from }, index) => ({ from: all[index]?.to ?? from, to: from }));
  const within = (reviews: typeof toGate, spans: readonly Span[]): number[] =>
    reviews.flatMap(({ at, ms }) => (spans.some(({ from, to }) => at >= from && at < to) ? ms : []));
  const [busy, idle, resting] = [within(toGate, scans), within(toTwin, scans), within(toGate, rests)];
  const describe = (times: number[]): string =>
    `median ${percentile(times, 0.5).toFixed(2)} ms, p99 ${percentile(times, 0.99).toFixed(2)} ms, of ${times.length}`;
  const ratioTo = (times: number[]): number => percentile(busy, 0.99) / percentile(times, 0.99);
  const lengths = scans.map(({ from, to }) => `${Math.round((to - from) / 1000)} s`);
  return [
    { measure: `a full scan of ${OBJECTS} Deployments`, value: lengths.join(', ') },
    { measure: 'a review, during a scan', value: describe(busy) },
    { measure: 'a review, on an idle gate at the same time', value: describe(idle) },
    { measure: 'a review, between scans', value: describe(resting) },
    {
      measure: "p99, times the idle gate's",
      value: ratioTo(idle).toFixed(2),
      target: `at most ${MAX_RATIO}`,
      isMet: ratioTo(idle) <= MAX_RATIO,
    },
    { measure: 'p99, times that between scans', value: ratioTo(resting).toFixed(2) },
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
  // Taken in turn, so that all stay open: handshakes are not what is measured. A wait for a free one is.
  const pool = { keepAlive: true, maxSockets: CONNECTIONS, scheduling: 'fifo' } as const;
  const agent = new Agent({ ...pool, ca: readFileSync(join(gate.certDir, 'ca.crt')) });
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
  const sent = Array.from({ length: CONNECTIONS }, send);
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
