// Two clusters, each with a real Argo CD, take turns to sync the same commits. Only one has the gate.
// The argument is a directory to work in. The figures are printed as JSON.
import assert from 'node:assert';
import { readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { ARGO_CD_CONTROLLER, ArgoCdProcesses, ensureArgoCd } from '../dist/control-plane/argocd.js';
import { ARGO_CD_KINDS, application, argoCdCrd, argoCdObjects } from '../dist/control-plane/argocd-resources.js';
import type { ControlPlane } from '../dist/control-plane/control-plane.js';
import type { GateProcess } from '../dist/demo/gate-process.js';
import type { JsonObject } from '../dist/util/json.js';
import { writeYaml } from '../dist/yaml/write.js';
import { commitFiles } from './apps.js';
import { Rig } from './cluster.js';
import { ARGO, nameOf, sampleDeployment } from './fleet.js';
import { atMost, type Figure, median, timed } from './measure.js';

const OBJECTS = 500;
/** The first commit creates the objects, and each of these changes every image. */
const UPDATES = 3;
/** What one cluster still does after its sync must not slow the other's. */
const REST_MS = 3000;
const APP = ['--namespace=argocd', 'application/shop'];

interface Side {
  cluster: ControlPlane;
  seconds: number[];
}

async function compareSyncs(rig: Rig): Promise<Figure[]> {
  const repo = join(rig.directory, 'repo');
  let revision = await commitImages(repo, 0);
  const [bare, gated] = await Promise.all([startSide(rig, 'bare', repo), startSide(rig, 'gated', repo)]);
  const gate = await startGate(rig, gated.cluster);

  for (let turn = 0; turn <= UPDATES; turn++) {
    if (turn > 0) revision = await commitImages(repo, turn);
    for (const side of turn % 2 === 0 ? [bare, gated] : [gated, bare]) {
      side.seconds.push(await secondsToSync(side.cluster, revision));
      await setTimeout(REST_MS);
    }
  }
  await assertGateTookPart(gate, gated.cluster);

  const [creation = 0, ...updates] = gated.seconds.map((seconds, turn) => seconds / (bare.seconds[turn] ?? 0));
  const list = (values: number[], digits: number): string => values.map((each) => each.toFixed(digits)).join(', ');
  return [
    { measure: `seconds to create ${OBJECTS} objects, and for each update, without`, value: list(bare.seconds, 1) },
    { measure: 'the same, with the gate', value: list(gated.seconds, 1) },
    { measure: 'creating them with the gate, times without', value: creation.toFixed(2) },
    { measure: 'each update with the gate, times without', value: list(updates, 2) },
    atMost('their median', median(updates), 1.15),
  ];
}

function commitImages(repo: string, version: number): Promise<string> {
  const files = Array.from({ length: OBJECTS }, (_, index) => [
    `apps/${nameOf(index)}.yaml`,
    writeYaml(sampleDeployment(index)).replace(':1.0', `:1.${version}`),
  ]);
  return commitFiles(repo, Object.fromEntries(files));
}

async function startSide(rig: Rig, name: string, repo: string): Promise<Side> {
  const cluster = await rig.cluster(name);
  const create = async (part: string, items: JsonObject[]): Promise<void> => {
    const file = join(rig.directory, `${name}-${part}.json`);
    await writeFile(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
    await kubectl(cluster, 'create', '--filename', file);
  };
  await create('kinds', ARGO_CD_KINDS.map(argoCdCrd));
  await kubectl(cluster, 'wait', '--for=condition=Established', 'crd', '--all');
  const source = { repoURL: pathToFileURL(repo).href, path: 'apps', targetRevision: 'main' };
  await create('objects', [...argoCdObjects(), application('shop', { source, syncPolicy: {} })]);

  const kubeconfig = join(rig.directory, `${name}-argocd.kubeconfig`);
  await writeFile(kubeconfig, await kubeconfigOfArgoCd(cluster));
  const programs = await ensureArgoCd(console.error);
  await rig
    .keep(new ArgoCdProcesses({ programs, directory: join(rig.directory, `${name}-argocd`), kubeconfig }))
    .start();
  return { cluster, seconds: [] };
}

async function kubeconfigOfArgoCd(cluster: ControlPlane): Promise<string> {
  await kubectl(cluster, 'create', 'serviceaccount', ARGO_CD_CONTROLLER, '--namespace=argocd');
  await kubectl(cluster, 'create', 'clusterrolebinding', 'argocd', '--clusterrole=cluster-admin', `--user=${ARGO}`);
  const token = (await kubectl(cluster, 'create', 'token', ARGO_CD_CONTROLLER, '--namespace=argocd')).trim();
  const { clusters } = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8')) as { clusters: [{ name: string }] };
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    clusters,
    users: [{ name: 'argocd', user: { token } }],
    contexts: [{ name: 'argocd', context: { cluster: clusters[0].name, user: 'argocd', namespace: 'argocd' } }],
    'current-context': 'argocd',
  });
}

/** Starts both roles as the chart does, but enforcing, which registers more webhooks. Resolves to the webhook. */
async function startGate(rig: Rig, cluster: ControlPlane): Promise<GateProcess> {
  const flags = ['--kubeconfig', cluster.kubeconfig, '--discover', '--mode=enforce'];
  const gate = await rig.gate('gate', [...flags, '--role=webhook'], true);
  const registration = ['--register', gate.url, '--cert-dir', gate.certDir];
  const { daemon } = await rig.gate('controller', [...flags, '--role=controller', ...registration]);
  await daemon.waitUntil('the registration', async () =>
    (await kubectl(cluster, 'get', 'validatingwebhookconfigurations', '--output=json')).includes('"Fail"'),
  );
  return gate;
}

/** The time runs from the request for a sync, once Argo CD has compared the commit, until it records the result. */
async function secondsToSync(cluster: ControlPlane, revision: string): Promise<number> {
  const until = (path: string): Promise<string> =>
    kubectl(cluster, 'wait', ...APP, '--timeout=5m', `--for=jsonpath={.status.${path}}=${revision}`);
  await kubectl(cluster, 'annotate', ...APP, '--overwrite', 'argocd.argoproj.io/refresh=normal');
  await until('sync.revision');
  const startedAt = performance.now();
  await kubectl(cluster, 'patch', ...APP, '--type=merge', `--patch={"operation":{"sync":{"revision":"${revision}"}}}`);
  await until('history[-1:].revision');
  return (performance.now() - startedAt) / 1000;
}

/** A webhook that fails open could be skipped without a sign. */
async function assertGateTookPart(gate: GateProcess, cluster: ControlPlane): Promise<void> {
  const synced = gate.auditEvents().filter((each) => each.reason === 'gitops' && each.resource.kind === 'Deployment');
  assert.equal(synced.filter(({ dryRun }) => !dryRun).length, OBJECTS * (UPDATES + 1));
  assert.equal(gate.auditLines('late').length, 0);
  assert.match(await kubectl(cluster, 'get', `deployment/${nameOf(0)}`, '--output=json'), /driftgate\.dev\/seal/);
}

async function kubectl({ programs, kubeconfig }: ControlPlane, ...args: string[]): Promise<string> {
  const env = { KUBECONFIG: kubeconfig, KUBECACHEDIR: `${kubeconfig}-cache`, KUBERC: 'off' };
  const { status, stdout, stderr } = await timed(programs.kubectl, args, env);
  assert.equal(status, 0, stderr);
  return stdout;
}

const [directory] = process.argv.slice(2);
assert(directory);
const rig = new Rig(directory);
console.log(JSON.stringify(await compareSyncs(rig).finally(() => rig.stop())));
