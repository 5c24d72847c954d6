// Admission of changes to what makes a workload: Applications, ApplicationSets and Flux's resources.

import { describe, expect, test } from 'vitest';
import { hashOf } from '../../src/compare/hash.js';
import { BUILT_IN } from '../../src/compare/schema/catalog.js';
import { sealOf, sealStateOf } from '../../src/compare/seal.js';
import { keyOf } from '../../src/kube/key.js';
import { ownedBy } from '../support/knative-family.js';
import {
  ARGO,
  BREAK_GLASS,
  configMap,
  DRIFT,
  edited,
  FLUX,
  GRANT,
  marked,
  namespace,
  SEAL,
  sa,
  withMetadata,
  withSpec,
} from '../support/objects.js';
import { gateOver, judged, knowledge, mutated, review } from '../support/reviews.js';

const [OLD, HEAD, NEW] = ['1', `3f9c2ab${'0'.repeat(33)}`, '3'].map((text) => text.padEnd(40, text));
const SERVER = sa('argocd', 'argocd-server');
const ENFORCE = { protect: { apps: 'enforce' }, breakGlass: { groups: ['oncall'] } };
const ON_CALL = { user: 'oncall@example.com', groups: ['oncall'] };

const source = { repoURL: 'https://git.example.com/shop', path: 'web', targetRevision: 'main' };
const destination = { namespace: 'shop' };
const manifest = {
  apiVersion: 'argoproj.io/v1alpha1',
  kind: 'Application',
  metadata: { name: 'web', namespace: 'argocd', finalizers: ['resources-finalizer.argocd.argoproj.io'] },
  spec: { project: 'default', source, destination, syncPolicy: { automated: { prune: false } } },
};
const status = {
  sync: { revision: HEAD, comparedTo: { source, destination } },
  history: [OLD, HEAD].map((revision) => ({ revision, source })),
};
const handMade = { ...manifest, status };
const owned = marked.argocd(handMade);

const flux = (group, kind, spec) => ({
  apiVersion: `${group}.toolkit.fluxcd.io/v1`,
  kind,
  metadata: { name: 'web', namespace: 'shop' },
  spec,
});
const release = flux('helm', 'HelmRelease', { values: { replicas: 2 } });
const kustomization = flux('kustomize', 'Kustomization', { path: './web', prune: true });
const repository = flux('source', 'GitRepository', { ref: { branch: 'main' } });

const syncing = (app, sync) => ({ ...app, operation: { initiatedBy: { username: 'dev' }, sync } });
const withSource = (app, more) => withSpec(app, { source: { ...source, ...more } });
const annotated = (object, key) => withMetadata(object, { annotations: { [key]: 'now' } });
const outcome = async (before, after, options, world) =>
  (await judged(review(before, after, options), { policies: [ENFORCE], ...world })).outcome;

test("the denial of a sync override names the Application's owner and file", async () => {
  const request = review(owned, syncing(owned, { revision: 'try' }), { user: SERVER });
  const { message } = await judged(request, { policies: [ENFORCE], git: [manifest] });
  expect(message).toMatch(/It is managed by Argo CD \(application \S+\); its spec is at \S+\.yaml:1 in /);
});

describe.each([
  ['an owned', owned],
  ['a hand-made', handMade],
])('%s Application', (_, app) => {
  test.each([
    ['a refresh', annotated(app, 'argocd.argoproj.io/refresh')],
    ['a sync', syncing(app, { source, revision: HEAD, prune: true })],
    ['a sync of the branch by name', syncing(app, { revision: 'main' })],
    ['a sync of a commit that nobody has seen yet', syncing(app, { source, revision: NEW })],
    ['a dry run of local files', syncing(app, { manifests: ['{}'], dryRun: true })],
    ['a sync that drops zero values', withSpec(syncing(app, { source }), { syncPolicy: { automated: {} } })],
  ])('may be given %s', async (_, after) => {
    expect(await outcome(app, after, { user: SERVER })).toBe('allow no-change');
  });

  test.each([
    ['local files', { manifests: ['{"kind":"Secret","data":{"a":"canary"}}'] }, 'operation.sync.manifests'],
    ['an earlier revision', { source, revision: OLD }, 'operation.sync.revision'],
    ['another branch', { revision: 'try' }, 'operation.sync.revision'],
    ['other settings', { source: { ...source, kustomize: { images: ['web:9'] } } }, 'operation.sync.sources'],
  ])('may not be synced to %s', async (_, sync, path) => {
    const verdict = await judged(review(app, syncing(app, sync), { user: SERVER }), { policies: [ENFORCE] });
    expect(verdict.outcome).toBe('deny manual-change');
    expect(verdict.changes).toMatchObject([{ path }, { path: 'operation.initiatedBy.username', to: 'dev' }]);
    expect(verdict.message).toContain('ask for an ordinary sync');
    expect(JSON.stringify([verdict.changes, verdict.message])).not.toContain('canary');
  });

  test('may not be synced to a new commit that is not the head, where the gate knows the head', async () => {
    const world = { apps: [{ name: 'web', git: [configMap()] }] };
    expect(await outcome(app, syncing(app, { revision: NEW }), {}, world)).toBe('deny manual-change');
    const stale = edited(app, ({ status }) => Object.assign(status.sync, { revision: OLD }));
    expect(await outcome(stale, syncing(stale, { revision: HEAD }), {}, world)).toBe('allow no-change');
  });

  test('may be synced to a commit that is pushed a moment before, also if Git is slow to confirm it', async () => {
    const known = (revision) => {
      const world = knowledge({ policies: [ENFORCE], apps: [{ name: 'web', git: [configMap()] }] });
      world.baseline.revisionOf = () => revision;
      return world;
    };
    const syncOnce = async (afterFetch) => {
      let current = known(HEAD);
      const refreshApp = async () => {
        current = known(await afterFetch);
      };
      const { gate, events } = gateOver(undefined, { desired: () => current, refreshApp });
      await gate.validate(review(app, syncing(app, { revision: NEW })), 200);
      return [events[0].decision, events[0].changes[0]];
    };
    const logged = expect.objectContaining({ path: 'operation.sync.revision', to: NEW });
    expect(await syncOnce(NEW)).toEqual(['allow', logged]);
    expect(await syncOnce(new Promise(() => {}))).toEqual(['allow', logged]);
    expect(await syncOnce(HEAD)).toEqual(['deny', logged]);
  });

  test('may be synced to HEAD, unless its spec names a version or a commit', async () => {
    const toHead = (each) => outcome(each, syncing(each, { revision: 'HEAD' }));
    expect(await toHead(app)).toBe('allow no-change');
    for (const targetRevision of ['v1.2.3', OLD]) {
      expect(await toHead(withSource(app, { targetRevision }))).toBe('deny manual-change');
    }
  });

  test('loses the record of a rollback with the next ordinary sync', async () => {
    const rolledBack = await mutated({}, app, syncing(app, { revision: OLD }), { user: SERVER });
    expect(rolledBack.metadata.annotations).toHaveProperty([DRIFT]);
    const synced = await mutated({}, rolledBack, syncing(rolledBack, { revision: HEAD }), { user: SERVER });
    expect(synced.metadata.annotations).not.toHaveProperty([DRIFT]);
    expect(await outcome(rolledBack, synced, { user: SERVER })).toBe('allow no-change');
  });

  test('may not be deleted with what it deploys', async () => {
    expect(await outcome(app, undefined)).toBe('deny manual-change');
  });

  test('is written freely by Argo CD', async () => {
    expect(await outcome(app, syncing(app, { revision: OLD }), { user: ARGO })).toBe('allow gitops');
  });
});

describe('an edit to the spec', () => {
  const edits = [
    ['a parameter', manifest, (app) => withSource(app, { helm: { parameters: [{ name: 'a', value: 'b' }] } })],
    ['a branch', manifest, (app) => withSource(app, { targetRevision: 'try' })],
    ['automatic sync', manifest, (app) => withSpec(app, { syncPolicy: undefined })],
    ['values', release, (app) => withSpec(app, { values: { replicas: 0 } })],
    ['a suspension', kustomization, (app) => withSpec(app, { suspend: true })],
    ["a source's branch", repository, (app) => withSpec(app, { ref: { branch: 'try' } })],
  ];

  test.each(edits)('of an owned app is a manual change: %s', async (_, git, edit) => {
    const live = marked.flux(git);
    expect(await outcome(live, edit(live), {}, { git: [git] })).toBe('deny manual-change');
    expect(await outcome(edit(live), live, {}, { git: [git] })).toBe('allow matches-git');
  });

  test.each(edits)('of a hand-made app is logged and admitted: %s', async (_, app, edit) => {
    const verdict = await judged(review(app, edit(app)), { policies: [ENFORCE] });
    expect([verdict.outcome, verdict.changeCount]).toEqual(['allow hand-managed', 1]);
  });

  test.each([
    [{}, undefined, 'annotate manual-change'],
    [{}, 'enforce', 'annotate manual-change'],
    [{ protect: { apps: 'off' } }, undefined, 'allow unmanaged'],
    [{ protect: { apps: 'enforce' }, mode: 'warn' }, undefined, 'annotate manual-change'],
    [{ protect: { apps: 'enforce' } }, 'audit', 'allow manual-change'],
    [{ protect: { apps: 'enforce' }, match: { namespaces: ['shop'] } }, undefined, 'annotate manual-change'],
    [{ match: { kinds: ['argoproj.io/Application'] } }, undefined, 'deny manual-change'],
  ])('under the policy %j and --mode %s gives %s', async (spec, mode, expected) => {
    const after = withSource(owned, { targetRevision: 'try' });
    expect(await outcome(owned, after, {}, { policies: [spec], mode })).toBe(expected);
  });

  test('is not hidden by a sync in the same request', async () => {
    const after = syncing(withSpec(owned, { syncPolicy: { automated: { enabled: false } } }), { source });
    expect(await outcome(owned, after)).toBe('deny manual-change');
  });

  test.each([
    ['a plugin', manifest, { source }, { source: { ...source, plugin: {} } }],
    [
      'a selector',
      { ...manifest, kind: 'ApplicationSet' },
      { generators: [{ clusters: { selector: { matchLabels: { staging: '' } } } }] },
      { generators: [{ clusters: {} }] },
    ],
  ])('is not mistaken for a dropped zero value: %s', async (_, app, from, to) => {
    const [before, after] = [from, to].map((spec) => withSpec(marked.argocd(app), spec));
    expect(await outcome(before, after)).toBe('deny manual-change');
  });

  test('by Image Updater is delegated', async () => {
    const after = withSource(owned, { kustomize: { images: ['web:2'] } });
    expect(await outcome(owned, after, { user: sa('argocd', 'argocd-image-updater') })).toBe('allow delegated');
  });
});

test('a new hand-made app is logged with its spec, and gets no seal that would make it owned', async () => {
  const verdict = await judged(review(undefined, manifest), { policies: [ENFORCE] });
  expect([verdict.outcome, verdict.changes]).toMatchObject(['allow hand-managed', [{ path: 'spec', to: { source } }]]);
  expect(await mutated({ policies: [ENFORCE] }, undefined, manifest)).toEqual(manifest);
});

test.each([
  [withMetadata(manifest, { finalizers: [] }), 'allow hand-managed'],
  [withMetadata(manifest, { finalizers: ['resources-finalizer.argocd.argoproj.io/background'] }), 'deny manual-change'],
  [withMetadata(manifest, { deletionTimestamp: '2026-01-01T00:00:00Z' }), 'allow no-change'],
  [kustomization, 'deny manual-change'],
  [withSpec(kustomization, { prune: false }), 'allow hand-managed'],
  [withSpec(kustomization, { prune: false, deletionPolicy: 'Delete' }), 'deny manual-change'],
  [withSpec(kustomization, { deletionPolicy: 'Orphan' }), 'allow hand-managed'],
  [release, 'deny manual-change'],
  [withSpec(release, { suspend: true }), 'allow hand-managed'],
  [repository, 'allow hand-managed'],
])('deleting a hand-made app is refused only if it cascades: %#', async (app, expected) => {
  expect(await outcome(app, undefined)).toBe(expected);
});

test('deleting a Namespace is as deleting the apps in it, and says nothing of their seals', async () => {
  const contents = [{ key: keyOf(release), object: withMetadata(release, { annotations: { [SEAL]: hashOf(null) } }) }];
  const verdict = await judged(review(namespace('shop')), { policies: [ENFORCE], related: { contents } });
  expect([verdict.outcome, verdict.sealBroken]).toEqual(['deny manual-change', undefined]);
  expect(verdict.message).toContain('Namespace shop holds 1 GitOps-owned object: HelmRelease shop/web would delete');
});

describe('Flux', () => {
  const live = marked.flux(kustomization);

  test.each(['requestedAt', 'forceAt', 'resetAt'])('may be asked to reconcile with %s, also by name', async (key) => {
    const after = annotated(live, `reconcile.fluxcd.io/${key}`);
    const named = { match: { kinds: ['kustomize.toolkit.fluxcd.io/Kustomization'] } };
    expect(await outcome(live, after)).toBe('allow no-change');
    expect(await outcome(live, after, {}, { policies: [named] })).toBe('allow no-change');
  });

  test('may be resumed, which removes the field, where Git spells out `suspend: false`', async () => {
    const git = [withSpec(kustomization, { suspend: false })];
    expect(await outcome(withSpec(live, { suspend: true }), live, {}, { git })).toBe('allow matches-git');
  });

  test('may deploy an Application, which Argo CD then writes too', async () => {
    const app = marked.flux(handMade);
    for (const user of [FLUX, ARGO]) {
      expect(await outcome(app, withSpec(app, { project: 'other' }), { user })).toBe('allow gitops');
    }
  });
});

describe('on-call', () => {
  test.each([
    [marked.flux(kustomization), { suspend: true }],
    [marked.flux(withSpec(release, { suspend: true })), { suspend: undefined }],
    [owned, { syncPolicy: undefined }],
    [owned, { syncPolicy: { automated: { enabled: false } } }],
  ])('may suspend and resume with no window, and that is recorded: %#', async (app, spec) => {
    const after = await mutated({ policies: [ENFORCE] }, app, withSpec(app, spec), ON_CALL);
    expect(JSON.parse(after.metadata.annotations[DRIFT]).user).toBe(ON_CALL.user);
    expect(await outcome(app, after, ON_CALL)).toBe('annotate manual-change');
  });

  test('is refused a window with no reason', async () => {
    const after = withMetadata(owned, { annotations: { [BREAK_GLASS]: ' ' } });
    expect(await outcome(owned, after, ON_CALL)).toBe('deny manual-change');
  });

  test('is told that a window does not cover argocd-server', async () => {
    const denial = async (user) =>
      (await judged(review(owned, syncing(owned, { revision: OLD }), { user }), { policies: [ENFORCE] })).message;
    expect(await denial(SERVER)).toContain('argocd --core');
    expect(await denial(ON_CALL.user)).not.toContain('argocd --core');
  });

  test('needs a window for anything more', async () => {
    const rollback = (app) => syncing(withSpec(app, { syncPolicy: undefined }), { revision: OLD });
    expect(await outcome(owned, rollback(owned), ON_CALL)).toBe('deny manual-change');
    const opened = await mutated({ policies: [ENFORCE] }, owned, annotated(owned, BREAK_GLASS), ON_CALL);
    const grant = { ...JSON.parse(opened.metadata.annotations[GRANT]), opened: '2026-01-05T09:00:00.000Z' };
    const open = withMetadata(opened, { annotations: { [GRANT]: JSON.stringify(grant) } });
    expect(await outcome(open, rollback(open), ON_CALL)).toBe('annotate break-glass');
  });
});

test('a generated Application is owned through its ApplicationSet, if that is owned', async () => {
  const set = {
    ...manifest,
    kind: 'ApplicationSet',
    metadata: { name: 'all', namespace: 'argocd', uid: '1' },
    spec: {},
  };
  const app = withMetadata(handMade, { ownerReferences: ownedBy(set) });
  const after = withSource(app, { targetRevision: 'try' });
  const verdict = await judged(review(app, after), { policies: [ENFORCE], git: [set] });
  expect(verdict.outcome).toBe('deny manual-change');
  expect(verdict.message).toContain('belongs to ApplicationSet argocd/all');
  expect(await outcome(app, annotated(app, 'argocd.argoproj.io/refresh'), {}, { git: [set] })).toBe('allow no-change');
  const user = sa('argocd', 'argocd-applicationset-controller');
  expect(await outcome(app, after, { user }, { git: [set] })).toBe('allow gitops');
  expect(await outcome(app, after)).toBe('allow hand-managed');
});

test("a generated Application's hold does not wake the ApplicationSet's controller again", async () => {
  const set = { ...manifest, kind: 'ApplicationSet', metadata: { name: 'all', namespace: 'argocd', uid: '1' } };
  const world = { policies: [{ ...ENFORCE, breakGlass: { groups: ['oncall'], holdSync: true } }], git: [set] };
  const generated = withMetadata(manifest, { ownerReferences: ownedBy(set) });
  const open = await mutated(world, generated, annotated(generated, BREAK_GLASS), ON_CALL);
  const fixed = await mutated(world, open, withSource(open, { targetRevision: 'fix' }), ON_CALL);
  const controller = { user: sa('argocd', 'argocd-applicationset-controller') };
  const held = await mutated(world, fixed, generated, controller);
  expect(held.spec).toEqual(fixed.spec);
  expect(await mutated(world, held, generated, controller)).toEqual(held);
  const moved = await mutated(world, held, withSpec(generated, { project: 'shop' }), controller);
  expect(moved.spec).toEqual({ ...fixed.spec, project: 'shop' });
});

test("a request does not break an app's seal, and a seal that covers one is still intact", () => {
  const key = keyOf(kustomization);
  const asked = annotated(kustomization, 'reconcile.fluxcd.io/requestedAt');
  const stateOf = (object, seal) => sealStateOf(withMetadata(object, { annotations: { [SEAL]: seal } }), key, BUILT_IN);
  expect(stateOf(asked, sealOf(kustomization, key, BUILT_IN))).toBe('intact');
  expect(stateOf(asked, hashOf(BUILT_IN.formOf(asked)))).toBe('intact');
  expect(stateOf(withSpec(asked, { suspend: true }), sealOf(kustomization, key, BUILT_IN))).toBe('broken');
});
