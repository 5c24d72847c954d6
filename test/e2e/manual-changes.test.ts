// Real kubectl, as a cluster admin, through the real API server, against an enforcing gate.

import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { linkOf } from '../../src/audit/chain.js';
import { describeOnCluster, lastEvent, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { gitRepo, tempDir } from '../support/files.js';
import { hash } from '../support/forms.js';
import {
  ARGO,
  configMap,
  deployment,
  edited,
  FLUX,
  IMAGE,
  knativeService,
  marked,
  namespace,
  OWNERS,
  policy,
  SEAL,
  sa,
  secret,
  service,
  TRACKING_ID,
  withImage,
  withMetadata,
  withSpec,
} from '../support/objects.js';

const CANARY = 'canary-7f3a9c';

/** kubectl has `--cpu` since 1.34, where the older flag hides a denial behind an error of its own. */
const CPU_TARGET = /^1\.3[0-3]\./.test(process.env.TEST_KUBERNETES) ? '--cpu-percent=50' : '--cpu=50%';

describeOnCluster('manual changes', () => {
  const cluster = useCluster();
  const large = configMap('large', { page: '<'.repeat(1_040_000) });
  const odd = JSON.parse('{"__proto__": "a", "constructor": "b"}');
  let gate;
  let repo;

  beforeAll(async () => {
    repo = gitRepo({
      'apps/web.yaml': deployment(),
      'apps/hello.yaml': knativeService(),
      'apps/unmarked.yaml': deployment('unmarked'),
      'apps/service.yaml': service(),
      'config/odd.json': JSON.stringify(configMap('odd', odd)),
      'config/secret.yaml': secret('db', { url: CANARY }),
    });
    const policies = tempDir({ 'secrets.yaml': policy({ match: { namespaces: ['shop'], kinds: ['Secret'] } }) });
    gate = await cluster.startGate(['--repo', repo.path, '--policy', policies, '--cluster-name', 'test']);

    // An earlier revision, for `rollout undo` to go back to.
    await cluster.apply(marked.argocd(withImage(deployment(), 'web:1.3')), ARGO);
    await eventually(async () => expect((await cluster.get('replicasets -l app=web')).items).toHaveLength(1));
    const objects = [deployment(), knativeService(), service(), configMap('odd', odd), secret('db', { url: CANARY })];
    await cluster.apply([...objects.map(marked.argocd), deployment('unmarked')], ARGO);
    await cluster.apply(marked.flux(deployment('fluxed')), FLUX);
    await eventually(async () => expect((await cluster.get('replicasets -l app=web')).items).toHaveLength(2));
  });

  test('kubectl edit is refused with where to make the change, and the decision is in the audit log', async () => {
    const stderr = await cluster.denied('edit deployment web', {
      env: { KUBE_EDITOR: 'sed -i.bak s/web:1.4/web:1.5/' },
    });
    const revision = repo.git('rev-parse', 'HEAD');
    expect(stderr).toContain(
      'denied the request: Deployment shop/web is managed by Argo CD (application shop); change it in Git.\n' +
        `  ${IMAGE}: "web:1.4" -> "web:1.5" (Git: "web:1.4")\n` +
        `Edit apps/web.yaml:18 in ${repo.path} (main, ${revision.slice(0, 7)}).\n`,
    );
    expect(lastEvent(gate, 'web')).toEqual({
      v: 1,
      ...linkOf(gate.auditLines().findLast((line) => line.includes('kubectl-edit'))),
      type: 'admission',
      time: expect.stringMatching(/^\d{4}-\d\d-\d\dT[\d:.]{12}Z$/),
      uid: expect.stringMatching(/^[\da-f-]{36}$/),
      decision: 'deny',
      reason: 'manual-change',
      cluster: 'test',
      mode: 'enforce',
      policy: 'default',
      dryRun: false,
      operation: 'UPDATE',
      tool: 'kubectl-edit',
      user: { username: 'admin@example.com', groups: ['system:masters', 'system:authenticated'] },
      resource: { group: 'apps', kind: 'Deployment', namespace: 'shop', name: 'web' },
      owner: { tool: 'argocd', name: 'shop' },
      basis: 'rendered',
      baseline: {
        revision,
        file: 'apps/web.yaml',
        line: 1,
        hash: hash(await cluster.get('deployment web').then(unmark)),
      },
      changes: [{ path: IMAGE, from: 'web:1.4', to: 'web:1.5', git: 'web:1.4' }],
      offending: 1,
    });
  });

  const unmark = (object) => edited(object, ({ metadata }) => delete metadata.annotations[TRACKING_ID]);
  const drifted = marked.argocd(withImage(deployment()));
  const editedCopy = withMetadata(deployment(), { annotations: { [SEAL]: 'of the live object' } });
  const removeId = `{"metadata":{"annotations":{"${TRACKING_ID}":null}}}`;
  const owner =
    '{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":"p","uid":"1","controller":true}]}}';

  test.each([
    ['patch deployment web -p {"spec":{"minReadySeconds":5}}', 'spec.minReadySeconds: (unset) -> 5 (Git: unset)'],
    ['set env deployment/web DEBUG=1', 'env[name=DEBUG]: (unset) -> {"name":"DEBUG","value":"1"}'],
    ['set env deployment/web LOG_LEVEL-', 'env[name=LOG_LEVEL]: {"name":"LOG_LEVEL","value":"info"} -> (unset)'],
    ['set image deployment/web web=web:2', `${IMAGE}: "web:1.4" -> "web:2"`],
    ['set resources deployment/web --limits=cpu=0.5', 'resources.limits.cpu: (unset) -> "500m"'],
    ['scale deployment web --replicas=5', 'spec.replicas: 3 -> 5 (Git: 3)\nEdit apps/web.yaml:7 in'],
    ['scale deployment web --replicas=0', 'spec.replicas: 3 -> 0 (Git: 3)'],
    ['label deployment web team=a', 'metadata.labels.team: (unset) -> "a"'],
    ['annotate deployment web example.com/note=a', 'metadata.annotations["example.com/note"]: (unset) -> "a"'],
    [`annotate deployment web ${TRACKING_ID}-`, `metadata.annotations["${TRACKING_ID}"]`],
    [`patch deployment web --subresource=status -p ${removeId}`, `metadata.annotations["${TRACKING_ID}"]`],
    [`patch deployment web -p ${owner}`, 'metadata.ownerReferences[kind=Pod,name=p]'],
    ['replace -f -', IMAGE, drifted],
    ['replace -f -', TRACKING_ID, editedCopy],
    ['replace --force -f -', 'delete it in Git', drifted],
    ['apply -f -', IMAGE, drifted],
    ['apply --server-side --force-conflicts --field-manager=argocd-controller -f -', IMAGE, drifted],
    ['rollout undo deployment web', `${IMAGE}: "web:1.4" -> "web:1.3"`],
    ['rollout pause deployment web', 'spec.paused: (unset) -> true'],
    [
      `autoscale deployment web --max=9 ${CPU_TARGET}`,
      'spec.replicas: 3 -> "set by HorizontalPodAutoscaler web" (Git: 3)',
    ],
    ['delete deployment web', 'is managed by Argo CD (application shop); delete it in Git.'],
    ['delete deployment web --cascade=orphan', 'delete it in Git.'],
    ['delete --raw /apis/apps/v1/namespaces/shop/deployments', 'delete it in Git.'],
    ['delete namespace shop', 'Namespace shop holds 7 GitOps-owned objects: '],
  ])('kubectl %s does not drift an owned Deployment', async (command, expected, input = undefined) => {
    const before = await cluster.get('deployment web');
    // On a busy machine, the first review of a Namespace may run out of time to list all that it holds.
    await eventually(async () => expect(await cluster.denied(command, { input })).toContain(expected));
    const after = await cluster.get('deployment web');
    expect([after.metadata.uid, after.metadata.deletionTimestamp, hash(after)]).toEqual([
      before.metadata.uid,
      undefined,
      hash(before),
    ]);
  });

  test('where kubectl autoscale hides the denial behind an error of its own, warnings carry it', async () => {
    const { status, stderr } = await cluster.kubectl('autoscale deployment web --max=9');
    expect(status).toBe(1);
    expect(stderr).toContain('Warning: driftgate denied this change: Deployment shop/web is managed by Argo CD');
    expect(lastEvent(gate, 'web')).toMatchObject({
      resource: { kind: 'HorizontalPodAutoscaler' },
      target: { kind: 'Deployment' },
    });
    expect((await cluster.get('hpa')).items).toEqual([]);
  });

  test('a collection delete is audited under the name of each object', async () => {
    await cluster.denied('delete --raw /apis/apps/v1/namespaces/shop/deployments?fieldSelector=metadata.name=unmarked');
    expect(lastEvent(gate, 'unmarked')).toMatchObject({
      operation: 'DELETE',
      decision: 'deny',
      owner: { tool: 'git' },
    });
  });

  test('a scale is judged by its live parent, which Git does not hold, and is audited as that parent', async () => {
    expect(await cluster.denied('scale deployment fluxed --replicas=1')).toContain('is managed by Flux (shop)');
    const event = lastEvent(gate, 'fluxed');
    expect(event.resource).toEqual({
      group: 'apps',
      kind: 'Deployment',
      namespace: 'shop',
      name: 'fluxed',
      subresource: 'scale',
    });
    expect(event.changes).toEqual([{ path: 'spec.replicas', from: 3, to: 1 }]);
    expect(event.tool).toBeUndefined();
  });

  test("kubectl expose cannot copy Flux's marker onto a Service that nobody could then delete", async () => {
    expect(await cluster.denied('expose deployment fluxed --port=80')).toContain(
      'Service shop/fluxed would be marked as managed by Flux (shop); create it in Git.\n' +
        'Or, to create it by hand, leave out kustomize.toolkit.fluxcd.io/name, kustomize.toolkit.fluxcd.io/namespace.',
    );
    await cluster.ok('expose deployment fluxed --port=80 --labels=app=fluxed');
    await cluster.ok('delete service fluxed');
  });

  test('a marker cannot be added, and reconciliation cannot be switched off', async () => {
    await cluster.apply(configMap('mine'));
    await cluster.denied('label configmap mine app.kubernetes.io/managed-by=flux');
    await cluster.denied('annotate deployment fluxed kustomize.toolkit.fluxcd.io/reconcile=disabled');
    await cluster.denied('annotate deployment fluxed kustomize.toolkit.fluxcd.io/reconcile=disabled', {
      as: sa('ci', 'bot'),
    });
  });

  test("a Namespace's labels cannot be changed through /finalize or /status", async () => {
    await cluster.apply(marked.flux(namespace('team')), FLUX);
    const input = withMetadata(await cluster.get('namespace team'), {
      labels: { 'pod-security.kubernetes.io/enforce': 'privileged' },
    });
    for (const subresource of ['finalize', 'status']) {
      await cluster.denied(`replace --raw /api/v1/namespaces/team/${subresource} -f -`, { input });
    }
  });

  test('an object that only Git owns is protected, and cannot be created differently', async () => {
    expect(await cluster.denied('set image deployment/unmarked web=web:2')).toContain(
      'is declared in Git; change it in Git.',
    );
    await cluster.ok('delete deployment unmarked', { as: FLUX });
    expect(await cluster.denied('create -f -', { input: withSpec(deployment('unmarked'), { replicas: 9 }) })).toContain(
      '  spec.replicas: 9 (Git: 3)\n',
    );
    await cluster.ok('create -f -', { input: deployment('unmarked') });
  });

  test('a Knative Service is protected, and so is its Deployment, which bears no marker', async () => {
    const patch = '[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"hello:3"}]';
    expect(await cluster.denied(`patch ksvc hello --type=json -p ${patch}`)).toContain(
      'spec.template.spec.containers[name=user-container].image: "hello:2.0" -> "hello:3" (Git: "hello:2.0")\nEdit apps/hello.yaml:10 in',
    );
    await cluster.denied('delete ksvc hello');

    const name = 'hello-00001-deployment';
    const as = sa('knative-serving', 'controller');
    await cluster.apply(withMetadata(deployment(name), { labels: { 'serving.knative.dev/service': 'hello' } }), as);
    for (const command of [
      `set image deployment/${name} web=x`,
      `scale deployment ${name} --replicas=7`,
      `delete deployment ${name}`,
    ]) {
      expect(await cluster.denied(command)).toContain(
        `${name} belongs to Knative Service shop/hello, which is managed by Argo CD`,
      );
      await cluster.ok(command, { as });
      expect(lastEvent(gate, name, as)).toMatchObject({ reason: 'delegated', owner: { tool: 'argocd' } });
    }
  });

  test('a Deployment is owned through a Knative Service that only the cluster knows', async () => {
    await cluster.apply(marked.flux(knativeService('live-only')), FLUX);
    await cluster.apply(knativeService('hand-made'));
    for (const parent of ['live-only', 'hand-made']) {
      const child = withMetadata(deployment(parent), { labels: { 'serving.knative.dev/service': parent } });
      await cluster.apply(child, sa('knative-serving', 'controller'));
    }
    await cluster.denied('scale deployment live-only --replicas=1');
    await cluster.ok('scale deployment hand-made --replicas=1');
  });

  describe.each(OWNERS)('an object marked by $mark', ({ mark, tool, title, controller }) => {
    test('is closed to people and open to its controller', async () => {
      const name = mark.toLowerCase();
      await cluster.apply(marked[mark](configMap(name)), controller);
      const patch = `patch configmap ${name} -p {"data":{"colour":"red"}}`;
      expect(await cluster.denied(patch)).toContain(
        `"guard.driftgate.dev" denied the request: ConfigMap shop/${name} is managed by ${title};`,
      );
      await cluster.ok(patch, { as: controller });
      expect(lastEvent(gate, name, controller)).toMatchObject({ decision: 'allow', reason: 'gitops', owner: { tool } });
    });
  });

  test("a click in Argo CD's UI is a person's change", async () => {
    const as = sa('argocd', 'argocd-server');
    expect(await cluster.denied('label deployment web a=b', { as })).not.toContain('trust');
  });

  test('another GitOps tool is refused, and shown the entry that would trust it', async () => {
    const stderr = await cluster.denied('set image deployment/web web=web:2', { as: FLUX });
    expect(stderr).toContain(`trust: [{users: ["${FLUX}"]}]`);
    expect(lastEvent(gate, 'web', FLUX)).toMatchObject({ decision: 'deny', reason: 'foreign-manager' });
  });

  test('a review of over 12 MB is ordinary input', async () => {
    // Raw, because kubectl would escape every "<" and exceed the API server's own limit.
    await cluster.ok('create --raw /api/v1/namespaces/shop/configmaps -f -', { as: FLUX, input: marked.flux(large) });
    expect(await cluster.denied('label configmap large a=b')).toContain('metadata.labels.a');
    await cluster.ok('label configmap large a=b', { as: FLUX });
  });

  test('a ConfigMap key __proto__ is ordinary input', async () => {
    expect(await cluster.denied('patch configmap odd -p {"data":{"__proto__":"x"}}')).toContain(
      'data.__proto__: "a" -> "x" (Git: "a")',
    );
    expect(await cluster.denied('patch configmap odd -p {"data":{"toString":"x"}}')).toContain(
      'data.toString: (unset) -> "x" (Git: unset)',
    );
  });

  test('a Secret is protected where a policy names it, and its data reaches no output', async () => {
    const stderr = await cluster.denied('apply -f -', { input: marked.argocd(secret('db', { url: `${CANARY}-new` })) });
    expect(stderr.split('denied the request')[1]).toContain(
      'data.url: "***" -> "***" (Git: "***")\nEdit config/secret.yaml:7 in',
    );
    expect(lastEvent(gate, 'db').baseline).not.toHaveProperty('hash');
    const output = [stderr.split('denied the request')[1], ...gate.auditLines(), gate.daemon.log()].join('\n');
    for (const spelling of [CANARY, btoa(CANARY).slice(0, 12)]) expect(output).not.toContain(spelling);

    await cluster.apply(marked.flux(secret('elsewhere', { a: 'b' }, 'default')));
    expect(lastEvent(gate, 'elsewhere')).toBeUndefined();
  });

  test('kubectl diff works, and warns in whole lines of what would be denied', async () => {
    const file = join(tempDir({ 'web.yaml': drifted }), 'web.yaml');
    const { status, stdout, stderr } = await cluster.kubectl(`diff -f ${file}`);
    expect(status).toBe(1);
    expect(stdout).toMatch(/^\+ +image: web:1\.5$/m);
    expect(stdout).not.toContain('driftgate.dev');
    expect(stderr.trimEnd().split('\n')).toEqual([
      'Warning: driftgate would deny this change: Deployment shop/web is managed by Argo CD (application shop); change it in Git.',
      `Warning:   ${IMAGE}: "web:1.4" -> "web:1.5" (Git: "web:1.4")`,
      expect.stringMatching(/^Warning: Edit apps\/web.yaml:18 in /),
      'Warning: Get the patch: driftgate propose --repo . -- kubectl -n shop set image deployment/web web=web:1.5',
    ]);
    expect(lastEvent(gate, 'web')).toMatchObject({ decision: 'allow', reason: 'manual-change', dryRun: true });
  });
});
