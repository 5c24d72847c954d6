// With the gate down, the matchConditions alone decide. Each expression is evaluated by the real API server.
import { beforeAll, describe, expect, test } from 'vitest';
import { markingsOf } from '../../src/kube/gitops-markers.js';
import { keyOf } from '../../src/kube/key.js';
import { driftgate, ON_LOOPBACK } from '../support/cli.js';
import { describeOnCluster, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { tempDir } from '../support/files.js';
import {
  ARGO,
  configMap,
  DRIFT,
  deployment,
  FLUX,
  HPA,
  KEDA,
  KNATIVE,
  marked,
  namespace,
  policy,
  sa,
  secret,
  TRACKING_ID,
  withMetadata,
} from '../support/objects.js';

const REFUSED = 'failed calling webhook "guard.driftgate.dev"';
/** The API server takes seconds to compile the conditions of 300 policies, so a quick run has fewer. */
const TEAMS = Number(process.env.TEST_TEAMS ?? 300);

describeOnCluster('an outage', () => {
  const cluster = useCluster({ controllers: false });
  const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'shop:reader' } };
  const policies = tempDir({
    'policy.yaml': [
      ...Array.from({ length: TEAMS }, (_, team) =>
        policy(
          {
            match: { namespaces: [`team-${team}-*`] },
            mode: team % 2 ? 'warn' : 'enforce',
            trust: [{ users: [`team-${team}`] }],
          },
          `team-${team}`,
        ),
      ),
      policy({ match: { namespaces: ['stag*'] }, mode: 'warn' }, 'staging'),
      policy({ match: { namespaces: ['shop'], kinds: ['Secret'] }, managedBy: ['ours'] }, 'secrets'),
      policy({
        trust: [{ users: ['o\'brien \\ "é"', 'ci.*'] }],
        delegate: [{ groups: ['sre'], paths: ['spec.replicas'] }],
        breakGlass: { groups: ['oncall'] },
      }),
    ],
  });
  let gate;

  const refused = async (command, options) =>
    expect((await cluster.kubectl(command, options)).stderr).toContain(REFUSED);

  beforeAll(async () => {
    const labels = Object.fromEntries(Array.from({ length: 2000 }, (_, index) => [`label-${index}`, 'x']));
    const large = withMetadata(configMap('large', { page: '<'.repeat(1_000_000) }), { labels });
    const owned = [
      deployment(),
      namespace('staging'),
      namespace('prod'),
      deployment('web', 'staging'),
      configMap(),
      large,
      role,
    ];
    for (const object of owned) await cluster.create(marked.argocd(object));
    await cluster.apply([
      deployment('scratch'),
      withMetadata(configMap('sealed'), { annotations: { 'driftgate.dev/seal': 'v1:sha256:0' } }),
    ]);
    gate = await cluster.startGate(['--policy', policies, '--poll', '1s', '--exclude-namespace', 'kube-public']);
  });

  test('before it, the registration is put back if it is edited or deleted', async () => {
    const wanted = (await cluster.get('validatingwebhookconfiguration driftgate')).webhooks;
    const patch = '[{"op":"add","path":"/webhooks/0/objectSelector","value":{"matchLabels":{"a":"b"}}}]';
    for (const command of [
      `patch validatingwebhookconfiguration driftgate --type=json -p ${patch}`,
      'delete validatingwebhookconfiguration driftgate --wait=false',
    ]) {
      await cluster.ok(command);
      await eventually(async () =>
        expect((await cluster.get('validatingwebhookconfiguration driftgate')).webhooks).toEqual(wanted),
      );
    }
  });

  test('`driftgate webhooks` prints what --register registers', async () => {
    const names =
      'validatingwebhookconfiguration/driftgate mutatingwebhookconfiguration/zz-driftgate mutatingwebhookconfiguration/0-driftgate';
    const registered = (await cluster.get(names)).items.map(({ webhooks }) => webhooks);
    expect(await gate.daemon.stop('SIGTERM')).toBe(0);
    await cluster.ok(`delete ${names}`);

    const flags = [
      '--url',
      gate.url,
      '--cert-dir',
      gate.certDir,
      '--policy',
      policies,
      '--exclude-namespace',
      'kube-public',
    ];
    await cluster.ok('create -f -', { input: (await driftgate(['webhooks', ...flags])).stdout });
    expect((await cluster.get(names)).items.map(({ webhooks }) => webhooks)).toEqual(registered);
    await eventually(() => refused('create -f -', { input: marked.flux(configMap(`probe-${Date.now()}`)) }));
  });

  describe('stops', () => {
    test.each([
      'set image deployment/web web=x',
      'patch deployment web -p {"spec":{"replicas":9}}',
      'patch deployment web -p {"spec":{"template":{"metadata":{"annotations":{"a":"b"}}}}}',
      'patch deployment web -p {"spec":{"template":{"metadata":{"labels":{"a":"b"}}}}}',
      'label deployment web a=b',
      `annotate deployment web ${TRACKING_ID}-`,
      `annotate deployment web ${DRIFT}=forged`,
      `patch deployment web --subresource=status -p {"metadata":{"annotations":{"${TRACKING_ID}":null}}}`,
      'delete deployment web',
      'delete --raw /api/v1/namespaces/shop/configmaps?fieldSelector=metadata.name=settings',
      'patch configmap settings -p {"data":null}',
      'label configmap large a=b',
      'label configmap sealed a=b',
      'label deployment scratch app.kubernetes.io/managed-by=flux',
      'label clusterrole shop:reader a=b',
      'delete namespace prod',
    ])('kubectl %s', (command) => refused(command));

    test.each([sa('argocd', 'argocd-server'), sa('kube-system', 'default'), 'team-0', 'ciX'])(
      'a change by %s',
      async (as) => {
        await refused('set image deployment/web web=x', { as });
      },
    );

    test("a service account's change to a GitOps tool's own key", async () => {
      await refused('annotate deployment web argocd.argoproj.io/sync-options=Prune=false', {
        as: sa('cloud', 'agent'),
      });
    });
  });

  describe('does not stop', () => {
    const identities = [
      ARGO,
      FLUX,
      HPA,
      // Only this many policies leave no room for an integration's paths, so that its account is exempt altogether.
      ...(TEAMS >= 300 ? [KEDA] : []),
      KNATIVE,
      sa('kube-system', 'generic-garbage-collector'),
      'o\'brien \\ "é"',
      'ci.deploy',
    ];
    test.each(identities)('a change by %s', async (as) => {
      await cluster.ok(['set', 'env', 'deployment/web', `BY=${as}`], { as });
    });

    test.each(['sre', 'oncall'])('a change by a member of %s', async (group) => {
      await cluster.ok(`set env deployment/web BY=${group}`, { as: 'dev@example.com', groups: [group] });
    });

    test.each([
      'scale deployment web --replicas=4',
      'rollout restart deployment web',
      'set image deployment/web web=x --dry-run=server',
      'patch deployment web -p {"metadata":{"finalizers":["example.com/wait"]}}',
      'patch deployment web -p {"metadata":{"finalizers":null}}',
      'patch configmap large -p {"metadata":{"finalizers":["example.com/wait"]}}',
      'patch deployment web --subresource=status -p {"status":{"collisionCount":2}}',
      'annotate deployment web kubernetes.io/change-cause=release',
      'set image deployment/web web=x -n staging',
      'label namespace staging a=b',
      'set image deployment/scratch web=x',
      'autoscale deployment scratch --max=2',
      'delete deployment scratch',
      'create namespace fresh',
      'create configmap bare',
      'delete configmap bare',
    ])('kubectl %s', (command) => cluster.ok(command));

    test("a cloud controller's labels", async () => {
      await cluster.ok('label configmap large cloud.example.com/id=1', { as: sa('cloud', 'agent') });
    });

    test('work in the namespaces that are left out', async () => {
      await cluster.apply(['kube-system', 'kube-public'].map((name) => marked.flux(configMap('own', {}, name))));
    });
  });

  test('CEL and TypeScript agree on what is marked', async () => {
    const controller = { ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name: 'p', uid: '1', controller: true }] };
    const plainOwner = { ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name: 'p', uid: '1' }] };
    const variants = Object.values(marked).flatMap((mark) => [
      (object) => mark(object),
      (object) => withMetadata(mark(object), controller),
      (object) => withMetadata(mark(object), plainOwner),
      (object) => withMetadata(mark(withMetadata(object, { name: 'another' })), { name: object.metadata.name }),
    ]);
    variants.push(
      (object) =>
        withMetadata(object, { labels: { 'app.kubernetes.io/managed-by': 'Helm', 'app.kubernetes.io/instance': 'a' } }),
      (object) => withMetadata(object, { labels: { 'app.kubernetes.io/managed-by': 'ours' } }),
      (object) => withMetadata(object, { annotations: { 'objectset.rio.cattle.io/id': 'other-controller' } }),
      (object) =>
        withMetadata(marked.configSync(object), { annotations: { 'configmanagement.gke.io/managed': 'disabled' } }),
    );

    const outcomes = new Set();
    for (const base of [configMap(), deployment(), role, secret('s', {})]) {
      for (const [index, variant] of variants.entries()) {
        const object = variant({ ...base, metadata: { ...base.metadata, name: `variant-${index}` } });
        const managedBy = base.kind === 'Secret' ? ['ours'] : ['argocd', 'flux', 'gitops'];
        const isGuarded = await cluster.create(object).then(
          () => false,
          (error) => error.message.includes(REFUSED) || error,
        );
        expect(isGuarded, JSON.stringify(object.metadata)).toBe(
          markingsOf(object, keyOf(object), managedBy).length > 0,
        );
        outcomes.add(isGuarded);
      }
    }
    expect(outcomes.size).toBe(2);
  });

  test('a gate that may not read workloads still decides from Git, and says what it could not read', async () => {
    await cluster.ok('delete clusterrolebinding all');
    await cluster.ok('create serviceaccount gate');
    const resources = 'validatingwebhookconfigurations,mutatingwebhookconfigurations';
    await cluster.ok(`create clusterrole gate --verb=get,create,update,delete --resource=${resources}`);
    const kubeconfig = await cluster.kubeconfigOf('shop', 'gate');

    const flags = [...ON_LOOPBACK, '--cert-dir', gate.certDir, '--register', gate.url];
    await eventually(async () =>
      expect(await cluster.kubectl(`auth can-i get pods --kubeconfig ${kubeconfig}`)).toMatchObject({ status: 1 }),
    );
    const unbound = await driftgate(['serve', '--kubeconfig', kubeconfig, ...flags]);
    expect(unbound).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/(^|\n)driftgate: cannot register the webhooks: .*forbidden.*\n$/),
    });

    await cluster.ok('create clusterrolebinding gate --clusterrole=gate --serviceaccount=shop:gate');
    await cluster.apply(deployment('scratch'));
    const blind = await cluster.startGate(
      ['--repo', tempDir({ 'web.yaml': deployment() }), '--no-mutation'],
      kubeconfig,
    );
    expect(await cluster.denied('scale deployment web --replicas=9')).toContain('is declared in Git');
    expect((await cluster.kubectl('scale deployment scratch --replicas=9')).stderr).toContain(
      'judged this by Git alone',
    );
    expect(blind.auditEvents().at(-1).incomplete).toEqual([
      expect.stringContaining('cannot read Deployment shop/scratch: the cluster answered 403'),
    ]);
    expect((await cluster.get('mutatingwebhookconfigurations')).items).toEqual([]);
  });
});
