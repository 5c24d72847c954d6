import { setTimeout } from 'node:timers/promises';
import fc from 'fast-check';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { sealStateOf } from '../../src/compare/seal.js';
import { keyOf } from '../../src/kube/key.js';
import { changesIn, collectionOf, describeOnCluster, lastEvent, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { gitRepo, tempDir } from '../support/files.js';
import { catalog, seeded } from '../support/forms.js';
import {
  ARGO,
  autoscaler,
  configMap,
  deployment,
  edited,
  IMAGE,
  marked,
  policy,
  SEAL,
  secret,
  withImage,
  withMetadata,
} from '../support/objects.js';
import { startRecorder } from '../support/recorder.js';
import { otherKinds, workloads } from '../support/workloads.js';

const ENV = 'spec.template.spec.containers[name=web].env';
/** Git and managedFields keep whole seconds. */
const nextSecond = () => setTimeout(1100);

function syncing(cluster, side) {
  return (...objects) =>
    cluster.ok(['apply', `--server-side=${side === 'server'}`, '--field-manager=argocd-controller', '-f', '-'], {
      as: ARGO,
      input: { apiVersion: 'v1', kind: 'List', items: objects.map(marked.argocd) },
    });
}

describeOnCluster('with no gate', () => {
  const cluster = useCluster();

  describe.each(['client', 'server'])('synced %s-side', (side) => {
    const sync = syncing(cluster, side);

    async function synced(name, ...others) {
      const web = deployment(`${name}-${side}`);
      const repo = gitRepo({ 'web.yaml': [web, ...others] });
      await sync(web, ...others);
      const changes = async (...args) =>
        changesIn(await cluster.diff(repo.path, args)).map((line) => line.replace(`${web.metadata.name} `, ''));
      return { web, repo, changes, target: `deployment/${web.metadata.name}` };
    }

    test('a change by hand names its command and time', async () => {
      const { repo, changes, target } = await synced('hand');
      await cluster.ok(`set env ${target} DEBUG=1`);
      await cluster.ok(`scale ${target} --replicas=1`);
      await cluster.ok(`label ${target} urgent=yes`);
      expect((await changes()).sort()).toEqual([
        'metadata.labels.urgent manual kubectl-label',
        'spec.replicas manual kubectl',
        `${ENV}[name=DEBUG] manual kubectl-set`,
      ]);
      const [finding] = (await cluster.diff(repo.path)).findings;
      expect(finding).toMatchObject({ status: 'drifted', cause: 'manual', owner: { tool: 'argocd', name: 'shop' } });
      expect(finding.changes.find(({ path }) => path.includes('DEBUG'))).toEqual({
        path: `${ENV}[name=DEBUG]`,
        live: { name: 'DEBUG', value: '1' },
        cause: 'manual',
        manager: 'kubectl-set',
        time: expect.stringMatching(/^\d{4}-.*Z$/),
        file: 'web.yaml',
        line: 19,
      });
    });

    test('another tool is named, and its own annotations are no drift', async () => {
      const { changes, target } = await synced('tool');
      await cluster.ok(`set image ${target} web=web:9 --field-manager=keel`);
      await cluster.ok(`annotate ${target} keel.example.com/at=noon --field-manager=keel`);
      expect(await changes()).toEqual([`${IMAGE} other-tool keel`]);
    });

    test('a commit that has not been synced is pending: altered, added, removed or new', async () => {
      const { web, repo, changes } = await synced('ahead');
      await nextSecond();
      const next = edited(withImage(web), (_, container) => (container.env = [{ name: 'NEW', value: '1' }]));
      repo.commit({ 'web.yaml': [next, configMap('new')] });
      expect((await changes()).map((line) => line.replace(' argocd-controller', '')).sort()).toEqual([
        'new missing pending-sync',
        `${ENV}[name=LOG_LEVEL] pending-sync`,
        `${ENV}[name=NEW] pending-sync`,
        `${IMAGE} pending-sync`,
      ]);
    });

    test('a field removed by hand is not taken for a pending sync', async () => {
      const { changes, target } = await synced('removed');
      await cluster.ok(`set env ${target} LOG_LEVEL-`);
      expect(await changes()).toEqual([`${ENV}[name=LOG_LEVEL] unknown`]);
    });

    test('a restart, a delegated write and an ignored path are no drift', async () => {
      const { repo, target } = await synced('quiet');
      await cluster.ok(`rollout restart ${target}`);
      await cluster.ok(`set env ${target} STAKATER_X_CONFIGMAP=1 --field-manager=Reloader`);
      await cluster.ok(`set image ${target} web=web:9`);
      expect(
        await cluster.diff(repo.path, ['--policy', tempDir({ 'p.yaml': policy({ ignore: [IMAGE] }) })]),
      ).toMatchObject({
        status: 0,
        tolerated: [
          { path: `${ENV}[name=STAKATER_X_CONFIGMAP]`, reason: 'delegated', manager: 'Reloader' },
          { path: IMAGE, reason: 'ignored', manager: 'kubectl-set' },
        ],
      });
    });

    test('replicas are drift under an autoscaler made by hand, and not under one in Git', async () => {
      const scaled = (target) => eventually(async () => expect((await cluster.get(target)).spec.replicas).toBe(5));
      const byHand = await synced('by-hand');
      await cluster.ok(`autoscale ${byHand.target} --min=5 --max=9`);
      const inGit = await synced('in-git', autoscaler(`in-git-${side}`, { minReplicas: 5 }));
      await Promise.all([scaled(byHand.target), scaled(inGit.target)]);
      expect(await byHand.changes()).toEqual(['spec.replicas manual kubectl-autoscale']);
      expect(await inGit.changes()).toEqual([]);
    });
  });

  test('kubectl apply of something else is by hand, and a later commit is pending', async () => {
    const web = deployment('pipeline');
    const repo = gitRepo({ 'web.yaml': web });
    await nextSecond();
    await cluster.apply(withImage(web));
    expect(changesIn(await cluster.diff(repo.path))).toEqual([`pipeline ${IMAGE} manual kubectl-client-side-apply`]);
    await nextSecond();
    repo.commit({ 'web.yaml': withImage(web, 'web:2') });
    expect((await cluster.diff(repo.path)).findings[0].cause).toBe('pending-sync');
  });
});

describeOnCluster('with the gate', () => {
  const cluster = useCluster();
  const sync = syncing(cluster, 'server');
  const diffOf = (object) => cluster.diff(tempDir({ 'a.yaml': object }));
  let gate;
  beforeAll(async () => {
    const secrets = policy({ match: { kinds: ['Secret'] } });
    gate = await cluster.startGate(['--mode', 'warn', '--policy', tempDir({ 'p.yaml': secrets })]);
  });

  test('the drift annotation says who, for a removal too', async () => {
    await sync(deployment('who'));
    await cluster.ok('set env deployment/who LOG_LEVEL-', { as: 'dev@example.com' });
    expect((await diffOf(deployment('who'))).findings).toMatchObject([
      { cause: 'manual', user: 'dev@example.com', manager: 'kubectl-set' },
    ]);
  });

  test.each(['client', 'server'])('a real etcdctl put bypassed admission (synced %s-side)', async (side) => {
    const web = deployment(`etcd-${side}`);
    const { name } = web.metadata;
    await syncing(cluster, side)(web);
    await eventually(async () => {
      cluster.editInEtcd(`deployments/shop/${name}`, 'web:1.4', 'web:6.6');
      expect((await cluster.get(`deployment ${name}`)).spec.template.spec.containers[0].image).toBe('web:6.6');
    });
    // The file is then newer than the sync, which must not make this look like a pending one.
    await nextSecond();
    const report = await diffOf(web);
    expect(changesIn(report)).toEqual([`${name} ${IMAGE} bypassed-admission`]);
    expect(report.findings[0].changes[0]).toMatchObject({ git: 'web:1.4', live: 'web:6.6' });

    await cluster.ok(`set image deployment/${name} web=web:1.4`, { as: ARGO });
    expect(lastEvent(gate, name, ARGO).seal).toBe('broken');
    await cluster.ok(`rollout restart deployment/${name}`);
    expect(lastEvent(gate, name).seal).toBeUndefined();
  });

  test('the seal survives controllers, scaling, a repeated sync and a dry run, and rolls nothing', async () => {
    await sync(configMap('sealed'), deployment('sealed'));
    const first = await cluster.get('configmap sealed');
    await sync(configMap('sealed'));
    expect(await cluster.get('configmap sealed')).toEqual(first);
    const preview = await cluster.kubectl('diff -f -', {
      input: marked.argocd(configMap('sealed', { colour: 'red' })),
    });
    expect(preview.stdout).not.toMatch(/^[+-].*driftgate\.dev/m);

    await cluster.ok('scale deployment/sealed --replicas=1');
    await eventually(async () => expect((await cluster.get('deployment sealed')).status.replicas).toBe(1));
    const live = await cluster.get('deployment sealed');
    expect(sealStateOf(live, keyOf(live), catalog)).toBe('intact');
    expect(live.spec.template.metadata.annotations).toBeUndefined();
  });

  test('the seal fits every protected kind as the server stores it', async () => {
    let count = 0;
    const store = async (manifest) => {
      const named = marked.flux(withMetadata(manifest, { name: `generated-${count++}` }));
      const stored = await cluster.create(named);
      await cluster.api.call('DELETE', `${collectionOf(named)}/${named.metadata.name}`);
      expect(sealStateOf(stored, keyOf(stored), catalog)).toBe(stored.kind === 'Secret' ? 'unknown' : 'intact');
    };
    await fc.assert(fc.asyncProperty(fc.oneof(workloads, otherKinds, otherKinds), store), seeded(150));
  });

  test('Secrets and unowned objects get no seal', async () => {
    await sync(secret('db', { password: 'x' }));
    await cluster.apply(configMap('unowned'));
    for (const name of ['secret db', 'configmap unowned']) {
      expect(Object.keys((await cluster.get(name)).metadata.annotations)).not.toContain(SEAL);
    }
  });

  test("another webhook's sidecar is listed, and is drift only once the seal is broken", async () => {
    const patch = [{ op: 'add', path: '/spec/template/spec/containers/-', value: { name: 'proxy', image: 'proxy:1' } }];
    const injector = await startRecorder(() => ({
      allowed: true,
      patchType: 'JSONPatch',
      patch: btoa(JSON.stringify(patch)),
    }));
    await cluster.create(injector.configuration('Mutating', [{ operations: ['CREATE'], resources: ['deployments'] }]));
    onTestFinished(() => cluster.ok('delete mutatingwebhookconfiguration recorder').finally(injector.stop));
    await eventually(async () =>
      expect(await cluster.ok('create deployment x --image=x --dry-run=server -o yaml')).toContain('proxy'),
    );

    const sidecar = 'spec.template.spec.containers[name=proxy]';
    await sync(deployment('meshed'));
    expect(await diffOf(deployment('meshed'))).toMatchObject({
      status: 0,
      tolerated: [{ path: sidecar, reason: 'injected' }],
    });
    cluster.editInEtcd('deployments/shop/meshed', 'proxy:1', 'miner:1');
    expect(changesIn(await diffOf(deployment('meshed')))).toEqual([`meshed ${sidecar} bypassed-admission`]);
  });

  test('a change made during an outage bypassed admission, and names its command', async () => {
    await sync(deployment('outage'), configMap('outage'));
    await syncing(cluster, 'client')(configMap('overtaken'));
    await gate.daemon.stop();
    await cluster.ok('set image deployment/outage web=web:1.5');
    expect(changesIn(await diffOf(deployment('outage')))).toEqual([`outage ${IMAGE} bypassed-admission kubectl-set`]);

    // A broken seal is no finding by itself.
    await sync(configMap('outage', { colour: 'red' }));
    expect((await diffOf(configMap('outage', { colour: 'red' }))).status).toBe(0);

    // Nor is it the cause, where a sync broke it and Git has moved on since.
    await syncing(cluster, 'client')(configMap('overtaken', { colour: 'red' }));
    await nextSecond();
    expect((await diffOf(configMap('overtaken', { colour: 'violet' }))).findings[0].cause).toBe('pending-sync');

    // Nor of what an unmerged branch changes.
    const repo = gitRepo({ 'all.yaml': [deployment('outage'), configMap('outage', { colour: 'red' })] });
    repo.git('switch', '--create', 'topic');
    repo.commit({ 'all.yaml': [deployment('outage'), configMap('outage', { colour: 'pink' })] });
    const { stdout, stderr } = await cluster.driftgate(['diff', '--repo', repo.path, '-o', 'json']);
    expect(changesIn(JSON.parse(stdout)).sort()).toEqual([
      'outage data.colour unknown',
      `outage ${IMAGE} bypassed-admission kubectl-set`,
    ]);
    expect(stderr).toContain('`driftgate diff --base main`');
  });
});
