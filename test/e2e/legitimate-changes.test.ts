// What an enforcing gate must let through.
import { setTimeout } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { FRESH_MS } from '../../src/baseline/tracker.js';
import { describeOnCluster, lastEvent, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { gitRepo, tempDir } from '../support/files.js';
import {
  ARGO,
  autoscaler,
  configMap,
  deployment,
  edited,
  FLUX,
  HPA,
  KEDA,
  knativeService,
  marked,
  namespace,
  policy,
  sa,
  service,
  withImage,
  withMetadata,
  withSpec,
} from '../support/objects.js';
import { widget, widgetCrd } from '../support/widget.js';

describeOnCluster('legitimate changes', () => {
  const cluster = useCluster();
  const nodePort = service('exposed', { type: 'NodePort' });
  let gate;
  let repo;

  const expectReason = (name, reason, username) =>
    expect(lastEvent(gate, name, username)).toMatchObject({ decision: 'allow', reason });
  const gone = (what) =>
    eventually(async () => expect((await cluster.kubectl(`get ${what}`)).stderr).toContain('NotFound'));

  beforeAll(async () => {
    const names = ['web', 'repaired', 'piped', 'shared'];
    repo = gitRepo({ 'apps.yaml': [...names.map((name) => deployment(name)), nodePort, knativeService(), widget()] });
    const policies = tempDir({
      'policy.yaml': [
        policy({ match: { kinds: ['example.com/Widget'] } }, 'widgets'),
        policy({
          trust: [{ users: [sa('ci', 'deployer')] }],
          delegate: [{ groups: ['sre'], paths: ['spec.replicas'] }],
          ignore: ['spec.template.spec.containers[name=istio-proxy]'],
        }),
      ],
    });
    await cluster.installCrd(widgetCrd);
    gate = await cluster.startGate(['--repo', `file://${repo.path}`, '--policy', policies, '--poll', '1h']);
    await cluster.apply(
      ['web', 'repaired', 'shared'].map((name) => marked.argocd(deployment(name))),
      ARGO,
    );
  });

  test('row 1: anything goes on an object that is not owned', async () => {
    await cluster.apply(deployment('scratch'));
    for (const command of [
      'set image deployment/scratch web=x',
      'scale deployment scratch --replicas=1',
      'autoscale deployment scratch --max=2',
      'delete deployment scratch',
    ]) {
      expect((await cluster.kubectl(command)).stderr, command).toBe('');
      expectReason('scratch', 'unmanaged');
    }
  });

  test('row 1: a marker that was only inherited is no ownership', async () => {
    const { uid } = (await cluster.get('deployment web')).metadata;
    const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'Deployment', name: 'web', uid, controller: true }];
    const copied = withMetadata(configMap('copied'), { annotations: marked.argocd(deployment()).metadata.annotations });
    await cluster.apply([withMetadata(marked.flux(configMap('child')), { ownerReferences }), copied]);
    await cluster.ok('delete configmap child copied');
    expectReason('child', 'unmanaged');
    expectReason('copied', 'unmanaged');
  });

  test('row 2: the real autoscaler scales an owned Deployment', async () => {
    await cluster.apply(
      [marked.flux(deployment('scaled')), marked.flux(autoscaler('scaled', { minReplicas: 5 }))],
      FLUX,
    );
    await eventually(async () => expect((await cluster.get('deployment scaled')).spec.replicas).toBe(5));
    expect(lastEvent(gate, 'scaled', HPA)).toMatchObject({
      reason: 'control-plane',
      changes: [{ path: 'spec.replicas', from: 3, to: 5 }],
    });
  });

  test('row 2: the garbage collector finishes a foreground delete', async () => {
    await cluster.apply(marked.flux(deployment('doomed')), FLUX);
    await eventually(async () => expect((await cluster.get('pods -l app=doomed')).items).toHaveLength(3));
    await cluster.ok('delete deployment doomed --cascade=foreground --wait=false', { as: FLUX });
    await gone('deployment doomed');
    const collector = sa('kube-system', 'generic-garbage-collector');
    expect(gate.auditEvents()).toContainEqual(
      expect.objectContaining({
        operation: 'UPDATE',
        reason: 'control-plane',
        user: expect.objectContaining({ username: collector }),
      }),
    );
  });

  test('row 2: a Namespace pruned by GitOps is emptied, and one with nothing owned can be deleted by hand', async () => {
    await cluster.apply([namespace('retired'), marked.flux(configMap('held', {}, 'retired'))], FLUX);
    await cluster.apply([namespace('sandbox'), configMap('toy', {}, 'sandbox')]);
    await cluster.denied('delete namespace retired');
    expect(lastEvent(gate, 'retired').target).toEqual({
      group: '',
      kind: 'ConfigMap',
      namespace: 'retired',
      name: 'held',
    });

    await cluster.ok('delete namespace retired --wait=false', { as: FLUX });
    await cluster.ok('delete namespace sandbox --wait=false');
    await Promise.all([gone('namespace retired'), gone('namespace sandbox')]);
    expectReason('held', 'control-plane', sa('kube-system', 'namespace-controller'));
  });

  test("controllers' status writes never reach the gate", async () => {
    await eventually(async () => expect((await cluster.get('deployment web')).status.replicas).toBe(3));
    await cluster.ok('patch deployment web --subresource=status -p {"status":{"collisionCount":1}}', {
      as: sa('ops', 'operator'),
    });
    expect(gate.auditEvents().filter(({ resource }) => resource.subresource === 'status')).toEqual([]);
  });

  test('row 3: a sync passes client-side and server-side, and repeating it writes nothing', async () => {
    const input = marked.flux(deployment('synced'));
    await cluster.ok('apply --server-side -f -', { as: FLUX, input });
    const { generation } = (await cluster.get('deployment synced')).metadata;
    await cluster.ok('apply --server-side -f -', { as: FLUX, input });
    expect((await cluster.get('deployment synced')).metadata.generation).toBe(generation);
    for (const as of [sa('ci', 'deployer'), sa('kube-system', 'argocd-manager')]) {
      await cluster.ok(`set env deployment/synced BY=${as}`, { as });
      expectReason('synced', 'gitops', as);
    }
    await cluster.denied('set env deployment/synced BY=x', { as: sa('kube-system', 'default') });
  });

  test.each([
    'rollout restart deployment web',
    'annotate deployment web kubernetes.io/change-cause=release',
    'patch deployment web -p {"metadata":{"finalizers":["example.com/wait"]}}',
    'patch deployment web --subresource=status -p {"status":{"collisionCount":2}}',
    'patch deployment web -p {"spec":{"template":{"spec":{"containers":[{"name":"istio-proxy","image":"proxy"}]}}}}',
    'scale deployment web --replicas=3',
  ])('row 4: kubectl %s changes nothing protected', async (command) => {
    await cluster.ok(command);
    expectReason('web', 'no-change');
  });

  test('row 5: a delegate changes its paths and no others', async () => {
    const sre = { as: 'sre@example.com', groups: ['sre'] };
    await cluster.ok('scale deployment shared --replicas=6', sre);
    expectReason('shared', 'delegated', sre.as);
    const stderr = await cluster.denied('patch deployment shared -p {"spec":{"replicas":7,"paused":true}}', sre);
    expect(stderr).toContain('spec.paused');
    expect(stderr).not.toContain('spec.replicas');
  });

  test('row 5: the usual controllers write what they are known to write', async () => {
    const reloader = sa('default', 'reloader-reloader');
    const cloud = sa('cloud', 'load-balancer');
    await cluster.ok('scale deployment shared --replicas=0', { as: KEDA });
    await cluster.ok('set env deployment/shared STAKATER_SETTINGS_CONFIGMAP=1', { as: reloader });
    await cluster.ok('annotate deployment shared cloud.example.com/id=1', { as: cloud });
    for (const as of [KEDA, reloader, cloud]) {
      expectReason('shared', 'delegated', as);
      await cluster.denied('set env deployment/shared OTHER=1', { as });
    }
    await cluster.ok('autoscale deployment shared --max=4 --name=keda-hpa-shared', { as: KEDA });
    await cluster.ok('create -f -', { as: sa('velero', 'velero'), input: marked.flux(configMap('restored')) });
  });

  test('row 6: a pipeline creates and applies what Git holds, allocated values and all', async () => {
    await cluster.apply([deployment('piped'), nodePort, knativeService()]);
    for (const name of ['piped', 'exposed', 'hello']) expectReason(name, 'matches-git');
  });

  test('row 6: a commit that is seconds old counts, long before the next poll', async () => {
    const next = withImage(deployment('piped'));
    await cluster.denied('apply -f -', { input: next });
    const revision = repo.commit({ 'apps.yaml': [next, deployment('repaired'), widget()] });
    await setTimeout(FRESH_MS);
    await cluster.apply(next);
    expect(lastEvent(gate, 'piped')).toMatchObject({ reason: 'matches-git', baseline: { revision } });
  });

  test('row 6: a partial repair passes, and the rest can follow', async () => {
    const twice = withSpec(withImage(deployment('repaired'), 'web:9'), { replicas: 8 });
    await cluster.apply(marked.argocd(edited(twice, (_, web) => web.env.push({ name: 'DEBUG', value: '1' }))), ARGO);
    await cluster.denied('set image deployment/repaired web=web:8');
    for (const command of [
      'set image deployment/repaired web=web:1.4',
      'set env deployment/repaired DEBUG-',
      'scale deployment repaired --replicas=3',
    ]) {
      await cluster.ok(command);
      expectReason('repaired', 'matches-git');
    }
  });

  test("a custom resource is compared with its CRD's defaults, and its /scale is guarded", async () => {
    await cluster.apply(widget());
    expectReason('gear', 'matches-git');
    expect(await cluster.denied('scale widget gear --replicas=4')).toContain('spec.size: 2 -> 4 (Git: 2)');
    expect(await cluster.denied('patch widget gear --type=merge -p {"spec":{"serial":9007199254740992}}')).toContain(
      'spec.serial: 9007199254740993 -> 9007199254740992',
    );
    expect(gate.auditLines().at(-1)).toMatch(/"from":9007199254740993,.*"to":9007199254740992/);
  });

  test('kube-system is left out', async () => {
    await cluster.apply(marked.flux(configMap('system', {}, 'kube-system')));
    expect(lastEvent(gate, 'system')).toBeUndefined();
  });
});
