// A hook that lasts is compared and protected, though no inventory lists it and no sync need have run it.
import { expect, test } from 'vitest';
import { isTransientHook } from '../../src/kube/hooks.js';
import { entry, serverApplied } from '../support/applied.js';
import { MemoryCluster, scanOf } from '../support/memory-cluster.js';
import { configMap, marked, withMetadata } from '../support/objects.js';
import { judged, knowledge, review } from '../support/reviews.js';

const [HELM, ARGO] = ['helm.sh/hook', 'argocd.argoproj.io/hook'];

test.each([
  ['Job', { [HELM]: 'pre-install, post-upgrade' }, true],
  ['Job', { [HELM]: 'pre-install', [`${HELM}-delete-policy`]: 'hook-failed' }, true],
  ['Job', { [HELM]: 'pre-install', [`${HELM}-delete-policy`]: 'before-hook-creation, hook-succeeded' }, false],
  ['Job', { [ARGO]: 'PreSync', [`${ARGO}-delete-policy`]: 'HookSucceeded' }, false],
  ['Pod', { [HELM]: 'test' }, false],
  ['ConfigMap', { [HELM]: 'pre-install', [ARGO]: 'Skip' }, false],
])('a %s with %j lasts: %s', (kind, annotations, lasts) => {
  expect(isTransientHook({ kind, metadata: { name: 'migrate', annotations } })).toBe(!lasts);
});

const hook = (colour) => withMetadata(configMap('hook', { colour }), { annotations: { [ARGO]: 'PreSync' } });
const synced = (colour, manager = 'argocd-controller') => serverApplied(marked.argocd(hook(colour)), manager);
const byHand = withMetadata(synced('red'), {
  managedFields: [entry('kubectl-edit', 'Update', { data: { colour: 'red' } }, 11, 'v1')],
});
const application = { apps: [{ git: [hook('blue')], lists: [], sync: 'applied' }] };

test.each([
  ['as it is in Git', application, [synced('blue')], []],
  ['from an earlier sync', application, [synced('red')], ['idle-hook']],
  ['that has not run', application, [], ['conditional']],
  ['changed by hand', application, [byHand], ['drifted']],
  ['applied by hand', { git: [hook('blue')] }, [serverApplied(hook('red'), 'kubectl')], ['drifted']],
  ['that Flux has applied', { git: [hook('blue')] }, [serverApplied(hook('red'), 'kustomize-controller')], ['drifted']],
  ['that Flux lists', { apps: [{ kind: 'Kustomization', git: [hook('blue')] }] }, [], ['missing']],
])('a hook %s', async (_, world, live, expected) => {
  const { findings, tolerated, warnings } = await scanOf(new MemoryCluster(live), knowledge(world));
  expect([...findings.map(({ status }) => status), ...tolerated.map(({ reason }) => reason)]).toEqual(expected);
  expect(warnings).toEqual([]);
});

test('a person may neither change nor delete a hook', async () => {
  for (const after of [synced('red'), undefined])
    expect((await judged(review(synced('blue'), after), application)).outcome).toBe('deny manual-change');
});
