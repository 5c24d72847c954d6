// Upgrades from the first release, whose program is built from its commit. Its chart has one Deployment and one account.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { freePorts } from '../../src/control-plane/daemon.js';
import { GateProcess } from '../../src/demo/gate-process.js';
import { changesIn, describeOnCluster, lastEvent, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { gitRepo, ROOT, tempDir } from '../support/files.js';
import { buildFirstRelease, describeWithFirstRelease } from '../support/first-release.js';
import {
  ARGO,
  BREAK_GLASS,
  configMap,
  DRIFT,
  deployment,
  GRANT,
  IMAGE,
  marked,
  namespace,
  SEAL,
  secret,
  withImage,
} from '../support/objects.js';
import { LOOPBACK_SERVICES, metricOf, useRelease } from '../support/release.js';
import { describeWithRenderers, runRenderer } from '../support/renderers.js';

const FIRST_CHART = join(ROOT, 'test/fixtures/first-release-chart.tar.gz');
const LEADER_WRITES = ['update leases/driftgate -n driftgate', 'patch validatingwebhookconfigurations/driftgate'];

/** What must outlast an upgrade, of a Secret or a webhook configuration. The rules may change. */
function identityOf({ metadata: { uid }, data, webhooks: [{ clientConfig, failurePolicy } = {}] = [] }) {
  return { uid, data, clientConfig, failurePolicy };
}

const describeUpgrade = (name, define) =>
  describeOnCluster('the first release', () =>
    describeWithFirstRelease('upgraded', () => describeWithRenderers(name, define)),
  );

describeUpgrade('through its chart', () => {
  const cluster = useCluster({ controllers: false, flags: LOOPBACK_SERVICES });
  const release = useRelease(cluster);
  const [web, settings] = [deployment(), configMap('settings')].map(marked.argocd);
  const values = {
    mode: 'enforce',
    sources: [{ name: 'shop', spec: { repo: gitRepo({ 'shop.yaml': [web, settings] }).path } }],
    extraArgs: ['--drain=1s'],
  };
  const holder = async () => (await cluster.get('lease driftgate -n driftgate')).spec.holderIdentity;
  const versions = async () => {
    const kept = 'secret/driftgate-certificate validatingwebhookconfiguration/driftgate';
    const { items } = await cluster.get(`${kept} mutatingwebhookconfiguration/zz-driftgate -n driftgate`);
    return items.map(identityOf);
  };
  const untilRegistered = (pod) =>
    eventually(async () => expect(await metricOf(pod, 'driftgate_registration_info{state="registered"}')).toBe(1));

  /** Resolves to each distinct outcome of the manual and GitOps writes that were made during `work`. */
  async function outcomesDuring(work) {
    const outcomes = new Set();
    let isRunning = true;
    const write = async (as, object, bodyOf) => {
      for (let round = 0; isRunning; round++) {
        const { refusal = 'admitted' } = await cluster.write('PATCH', object, { as, body: bodyOf(round) });
        outcomes.add(`${as}: ${refusal.includes('Git: 3') ? 'denied' : refusal}`);
        await setTimeout(100);
      }
    };
    const writers = [
      write('alice', web, () => ({ spec: { replicas: 9 } })),
      write(ARGO, settings, (round) => ({ data: { round: String(round) } })),
    ];
    try {
      await work();
    } finally {
      isRunning = false;
      await Promise.all(writers);
    }
    return [...outcomes].sort();
  }

  beforeAll(async () => {
    await cluster.ok('delete clusterrolebinding all');
    await cluster.apply([namespace('driftgate'), web, settings]);
    await release.deploy('install', values, { chart: FIRST_CHART });
  });

  async function expectSafeUpgrade(given, flags) {
    expect(Object.keys(release.args)).toEqual(['driftgate']);
    const old = await release.startPod((await buildFirstRelease()).main);
    await untilRegistered(old);
    const [before, oldHolder] = [await versions(), await holder()];
    expect(before[1].failurePolicy).toBe('Fail');

    const outcomes = await outcomesDuring(async () => {
      expect(await release.deploy('upgrade', given, { flags })).toContain('bind them to driftgate-controller');
      const [controller] = await Promise.all([release.startController(), release.roll()]);
      await untilRegistered(controller);
    });
    expect(outcomes).toEqual(['alice: denied', `${ARGO}: admitted`]);
    expect(await versions()).toEqual(before);
    await cluster.ok('get mutatingwebhookconfiguration 0-driftgate');
    expect([oldHolder, '']).not.toContain(await holder());
    const pods = [...release.pods, ...release.controllers];
    expect(await Promise.all(pods.map((pod) => metricOf(pod, 'driftgate_leader')))).toEqual([0, 1]);
    expect(await release.allowed('driftgate', LEADER_WRITES)).toEqual([]);
    for (const pod of pods) expect(pod.daemon.log()).not.toMatch(/forbid/i);

    await release.stopAll();
    await release.helm('rollback', 'driftgate', '1');
    await release.refresh();
    expect(await release.allowed('driftgate', LEADER_WRITES)).toEqual(LEADER_WRITES);
    expect(await versions()).toEqual(before);
  }

  test('with the same values, it protects throughout, the controller takes over, and it rolls back', () =>
    expectSafeUpgrade(values, []));

  test('so it does with --reuse-values', { tags: 'long' }, () => expectSafeUpgrade({}, ['--reuse-values']));

  test('the Kustomize base applies over its manifest, keeps the certificate, and moves the permissions', async () => {
    const input = runRenderer('helm', ['template', 'driftgate', FIRST_CHART, '-n', 'driftgate']);
    await release.helm('uninstall', 'driftgate');
    await cluster.ok('apply -f -', { input });
    await cluster.ok('patch secret driftgate-certificate -n driftgate -p {"stringData":{"tls.crt":"kept"}}');
    const before = await versions();
    await cluster.ok(['apply', '-n', 'driftgate', '-k', join(ROOT, 'deploy/kustomize')]);
    expect(await versions()).toEqual(before);
    await release.refresh();
    expect(Object.values(release.args).map(([role]) => role)).toEqual(['--role=webhook', '--role=controller']);
    expect(await release.allowed('driftgate', LEADER_WRITES)).toEqual([]);
    expect(await release.allowed('driftgate-controller', LEADER_WRITES)).toEqual(LEADER_WRITES);
  });
});

describeUpgrade('with all that it has stored', () => {
  const cluster = useCluster({ controllers: false });
  const oncall = { as: 'oncall@example.com', groups: ['oncall'] };
  const [hotfixed, untouched, bypassed] = [deployment(), deployment('api'), configMap()].map(marked.argocd);
  const repo = gitRepo({ 'shop.yaml': [hotfixed, untouched, bypassed] }).path;
  const [directory, policies] = [tempDir(), tempDir()];
  const verdict = join(directory, 'verdict.json');
  const before = {};
  let gate;

  const annotationsOf = async (object) => (await cluster.read(object)).metadata.annotations;
  const certificate = async () => (await cluster.get('secret certificate -n default')).data;
  const registration = async () => {
    const { items } = await cluster.get(
      'validatingwebhookconfiguration/driftgate mutatingwebhookconfiguration/zz-driftgate',
    );
    return items.map(identityOf);
  };

  beforeAll(async () => {
    const [{ root, main }, [port]] = await Promise.all([buildFirstRelease(), freePorts(1)]);
    for (const name of ['incidents.yaml', 'guardrails.yaml'])
      cpSync(join(root, 'policies/examples', name), join(policies, name));
    await cluster.create(secret('certificate', {}, 'default'));
    const flags = [
      ...['--kubeconfig', cluster.kubeconfig, '--repo', repo, '--policy', policies, '--mode=enforce'],
      ...[`--port=${port}`, `--register=https://127.0.0.1:${port}`, '--cert-secret=certificate'],
    ];
    gate = await GateProcess.launch(directory, flags, false, main);
    await gate.ready();
    await eventually(async () => {
      await cluster.apply([hotfixed, untouched, bypassed], ARGO);
      for (const object of [hotfixed, untouched, bypassed]) expect(await annotationsOf(object)).toHaveProperty([SEAL]);
      await cluster.denied('scale deployment/api --replicas=9');
    });
    await cluster.ok(`annotate deployment web ${BREAK_GLASS}=INC-1`, oncall);
    await cluster.ok('set image deployment/web web=web:1.5', oncall);
    cluster.editInEtcd('configmaps/shop/settings', 'blue', 'pink');
    before.verdict = await cluster.driftgate(['watch', '--repo', repo, '--save', verdict, '--', 'true'], { main });
    before.annotations = await annotationsOf(hotfixed);
    [before.certificate, before.registration] = await Promise.all([certificate(), registration()]);
    await gate.daemon.stop('SIGTERM');
    before.log = readFileSync(gate.auditLog, 'utf8');

    gate = await GateProcess.launch(directory, flags, false);
    await gate.ready();
    await eventually(() => cluster.ok('get mutatingwebhookconfiguration 0-driftgate'));
  });
  afterAll(() => gate?.daemon.stop());

  test('it serves the same certificate under the same registration', async () => {
    expect(before.certificate).toHaveProperty(['tls.key']);
    await cluster.denied('scale deployment/api --replicas=9');
    expect([await certificate(), await registration()]).toEqual([before.certificate, before.registration]);
  });

  test('its policies and guardrails still apply', async () => {
    expect(await cluster.denied('set image deployment/api web=web:1.5')).toContain('Emergency (group oncall)');
    const input = withImage(untouched, 'web:latest');
    expect(await cluster.denied('apply -f -', { as: ARGO, input })).toContain('guardrail');
  });

  test('its annotations still say who changed an object, and which one bypassed admission', async () => {
    expect(await annotationsOf(hotfixed)).toEqual(before.annotations);
    const report = await cluster.diff(repo);
    expect(changesIn(report).sort()).toEqual([
      expect.stringMatching(/^settings data.colour bypassed-admission/),
      `web ${IMAGE} manual kubectl-set`,
    ]);
    expect(report.findings.find(({ resource }) => resource.name === 'web').user).toBe(oncall.as);

    await cluster.ok('rollout restart deployment/api');
    await cluster.apply(bypassed, ARGO);
    expect([lastEvent(gate, 'api').seal, lastEvent(gate, 'settings', ARGO).seal]).toEqual([undefined, 'broken']);
  });

  test('its open window still holds the hotfix, admits its holder alone, and closes', async () => {
    await cluster.apply(hotfixed, ARGO);
    expect((await cluster.read(hotfixed)).spec).toMatchObject(withImage(hotfixed).spec);
    await cluster.denied('scale deployment/web --replicas=6');
    await cluster.ok('scale deployment/web --replicas=6', oncall);
    await cluster.ok(`annotate deployment web ${GRANT}-`, oncall);
    await cluster.denied('scale deployment/web --replicas=7', oncall);
    await cluster.apply(hotfixed, ARGO);
    const { spec, metadata } = await cluster.read(hotfixed);
    expect([spec, metadata.annotations[DRIFT]]).toMatchObject([hotfixed.spec, undefined]);
  });

  test('its log is continued, verifies, and is listed', async () => {
    await cluster.denied('scale deployment/api --replicas=9', { as: 'late@example.com' });
    expect(readFileSync(gate.auditLog, 'utf8').slice(0, before.log.length)).toBe(before.log);
    const [verified, listed] = await Promise.all([
      cluster.driftgate(['audit', 'verify', gate.auditLog]),
      cluster.driftgate(['audit', 'list', gate.auditLog]),
    ]);
    expect(verified, verified.stdout).toMatchObject({ status: 0 });
    expect(listed.stdout).toMatch(/INC-1.*late@example.com/s);
  });

  test('its saved verdict is shown, with the same exit status', async () => {
    const { status, stdout } = await cluster.driftgate(['watch', '--show', verdict]);
    expect([before.verdict.status, status]).toEqual([1, 1]);
    expect(stdout).toContain('Deployment shop/web');
    expect(stdout).toContain('ConfigMap shop/settings');
  });
});
