// Which writes to apps and children the API server sends to the gate, and which of them an outage blocks.

import { beforeAll, describe, expect, test } from 'vitest';
import { describeOnCluster, useCluster } from '../support/cluster.js';
import { tempDir } from '../support/files.js';
import { configurationOf, KNATIVE_CRDS, ownedBy } from '../support/knative-family.js';
import {
  ARGO,
  deployment,
  FLUX,
  guardrail,
  KNATIVE,
  knativeService,
  marked,
  namespace,
  policy,
  SEAL,
  sa,
  withMetadata,
} from '../support/objects.js';
import { openCrdOf } from '../support/open-crd.js';

const DEV = 'dev@example.com';
const SERVER = sa('argocd', 'argocd-server');
const NODE = 'system:node:one';

const app = (name, ns = 'shop') => ({
  apiVersion: 'argoproj.io/v1alpha1',
  kind: 'Application',
  metadata: { name, namespace: ns },
  spec: { project: 'default' },
});
const kustomization = { ...app('web'), apiVersion: 'kustomize.toolkit.fluxcd.io/v1', kind: 'Kustomization' };
const pod = (name, ns = 'shop') => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, namespace: ns },
  spec: deployment().spec.template.spec,
});

let counter = 0;
const unique = () => `v${counter++}`;
const status = () => ({ status: { reconciledAt: unique() } });
const spec = () => ({ spec: { project: unique() } });
const sync = (more) => () => ({ operation: { sync: { syncOptions: [unique()], manifests: null, ...more } } });
const annotation = (key) => () => ({ metadata: { annotations: { [key]: unique() } } });
const image = () => ({ spec: { containers: [{ ...pod('').spec.containers[0], image: `web:${unique()}` }] } });
const REFRESH = annotation('argocd.argoproj.io/refresh');
const RECONCILE = annotation('reconcile.fluxcd.io/requestedAt');

describeOnCluster('writes to apps and children', () => {
  const cluster = useCluster({ controllers: false });
  const configuration = configurationOf(withMetadata(knativeService(), { uid: '1' }));
  let gate;

  beforeAll(async () => {
    const items = [app(''), kustomization].map(openCrdOf);
    await cluster.installCrd({ apiVersion: 'v1', kind: 'List', items: [...items, ...KNATIVE_CRDS] });
    await cluster.create(namespace('lab'));
    for (const ns of ['shop', 'lab']) {
      await cluster.ok(`create serviceaccount default -n ${ns}`);
      const set = await cluster.create(marked.argocd({ ...deployment('db', ns), kind: 'StatefulSet' }));
      const child = withMetadata(pod('db-0', ns), { ownerReferences: ownedBy(set) });
      for (const each of [child, marked.argocd(app('owned', ns))]) {
        await cluster.create({ ...each, spec: { ...each.spec, automountServiceAccountToken: false } });
      }
    }
    for (const each of [app('by-hand'), marked.flux(kustomization), configuration]) await cluster.create(each);
    const policies = tempDir({
      'policy.yaml': [
        policy({ match: { namespaces: ['lab'] }, protect: { apps: 'off', pods: 'off' } }, 'lab'),
        policy({ protect: { apps: 'enforce' }, breakGlass: { groups: ['oncall'] } }),
        guardrail({ match: { namespaces: ['shop'], kinds: ['Pod'] }, images: { forbidLatest: true } }),
      ],
    });
    gate = await cluster.startGate(['--policy', policies]);
  });

  test.each([
    ["Argo CD's status updates", app('owned'), status, ARGO, 0],
    ["Argo CD's own syncs", app('owned'), sync(), ARGO, 0],
    ["a Receiver's requests", kustomization, RECONCILE, sa('flux-system', 'notification-controller'), 0],
    ["a controller's change to an app's spec", kustomization, spec, FLUX, 1],
    ["a person's sync", app('owned'), sync(), SERVER, 1],
    ["a pipeline's sync", app('owned'), sync(), sa('tools', 'ci'), 1],
    ['an app where apps are off', app('owned', 'lab'), spec, DEV, 0],
    ["Knative's own writes", configuration, annotation('a'), KNATIVE, 0],
    ["a person's write to a Configuration", configuration, annotation('a'), DEV, 1],
    ["a controller's change to a Pod", pod('db-0'), image, NODE, 0],
    ["an operator's annotation on a Pod", pod('db-0'), annotation('a'), sa('tools', 'operator'), 0],
    ["a person's change to a Pod's image, which a guardrail covers too", pod('db-0'), image, DEV, 1],
    ['a Pod where Pods are off', pod('db-0', 'lab'), image, DEV, 0],
  ])('%s: $4 reviews', async (_, object, patch, as, reviews) => {
    await cluster.untilCached(object);
    const before = gate.auditEvents().length;
    expect((await cluster.write('PATCH', object, { as, body: patch() })).refusal).toBeUndefined();
    expect(gate.auditEvents().slice(before)).toHaveLength(reviews);
  });

  test('a request that the gate does not see leaves the seal intact', async () => {
    await cluster.write('PATCH', app('owned'), { as: SERVER, body: REFRESH() });
    expect((await cluster.read(app('owned'))).metadata.annotations).toHaveProperty([SEAL]);
    const done = { operation: null, metadata: { annotations: { 'argocd.argoproj.io/refresh': null } } };
    await cluster.write('PATCH', app('owned'), { as: ARGO, body: done });
    await cluster.write('PATCH', app('owned'), { as: SERVER, body: REFRESH() });
    expect(gate.auditEvents().at(-1)).toMatchObject({ reason: 'no-change' });
    expect(gate.auditEvents().at(-1).seal).toBeUndefined();
  });

  test("a child's CRD cannot be deleted while its Service is owned, though only the cluster knows that", async () => {
    const crd = KNATIVE_CRDS.find(({ spec }) => spec.names.kind === 'Configuration');
    const command = `delete crd ${crd.metadata.name}`;
    expect((await cluster.kubectl(`${command} --dry-run=server`)).stderr).not.toContain('driftgate');
    await cluster.apply(marked.argocd(knativeService()), ARGO);
    expect(await cluster.denied(command)).toContain('Configuration shop/hello is managed by');
  });

  describe('in an outage', () => {
    beforeAll(() => gate.daemon.stop());

    test.each([
      ['a refresh', app('owned'), REFRESH, { as: SERVER }],
      ['a sync', app('owned'), sync(), { as: SERVER }],
      ['`flux reconcile`', kustomization, RECONCILE, { as: DEV }],
      ['a sync of the app itself', kustomization, spec, { as: FLUX }],
      ["on-call's edit", kustomization, spec, { as: DEV, groups: ['oncall'] }],
      ['an edit to a hand-made app', app('by-hand'), spec, { as: DEV }],
      ['a change to a Pod', pod('db-0'), image, { as: DEV }],
    ])('%s passes', async (_, object, patch, user) => {
      expect((await cluster.write('PATCH', object, { ...user, body: patch() })).refusal).toBeUndefined();
    });

    test('a sync passes though argocd-server drops a zero value with it, but an edit does not', async () => {
      const write = async (as, body) => (await cluster.write('PATCH', app('owned'), { as, body })).refusal;
      const withPrune = (prune) => ({ spec: { syncPolicy: { automated: { prune } } } });
      expect(await write(ARGO, withPrune(false))).toBeUndefined();
      expect(await write(SERVER, withPrune(true))).toContain('guard-apps.driftgate.dev');
      expect(await write(DEV, { ...sync()(), ...withPrune(true) })).toContain('guard-apps.driftgate.dev');
      expect(await write(SERVER, { ...sync()(), ...withPrune(null) })).toBeUndefined();
    });

    test.each([
      ['an edit to an owned app', kustomization, spec],
      ['a sync of local files', app('owned'), sync({ manifests: ['{}'] })],
    ])('%s is blocked', async (_, object, patch) => {
      const { refusal } = await cluster.write('PATCH', object, { as: DEV, body: patch() });
      expect(refusal).toContain('guard-apps.driftgate.dev');
    });
  });
});
