// Scans, the monitor and recovery for discovered apps, over an in-memory cluster.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { Apps } from '../../src/baseline/apps.js';
import { buildDesiredState } from '../../src/baseline/desired-state.js';
import { AutoRestore } from '../../src/controller/auto-restore.js';
import { Windows } from '../../src/controller/break-glass-watch.js';
import { isDrifted } from '../../src/drift/inspect.js';
import { isSameDesiredState } from '../../src/drift/monitor/monitor.js';
import { DriftStore } from '../../src/drift/monitor/store.js';
import { EVERYTHING } from '../../src/drift/scope.js';
import { eventNotification } from '../../src/notify/messages.js';
import { formatText } from '../../src/output/text.js';
import { adopt } from '../../src/recovery/adopt.js';
import { planRestore, restored } from '../../src/recovery/restore.js';
import { restore } from '../../src/recovery/write.js';
import { parseRunResult } from '../../src/tools/watch-run/run.js';
import { clientApplied, editedInEtcd, entry, sealed, serverApplied, withData } from '../support/applied.js';
import { MemoryCluster, scanOf, startMonitor } from '../support/memory-cluster.js';
import {
  configMap,
  deployment,
  edited,
  GRANT,
  marked,
  namespace,
  TRACKING_ID,
  withMetadata,
  withSpec,
} from '../support/objects.js';
import { knowledge, mutated } from '../support/reviews.js';

const APP = 'Application argocd/shop';
const BLUE = configMap();
const coloured = (colour, more) => marked.argocd(configMap('settings', { colour, ...more }));
const [CLIENT, SERVER] = [clientApplied(coloured('blue')), serverApplied(coloured('blue'))];
const RED = { colour: 'red' };
const rendered = (state) => ({ apps: [{ git: [BLUE], ...state }] });
const NO_APP = { apps: [] };
const PLUGIN = { apps: [{ lists: [BLUE], problem: 'it uses a plugin' }] };
const optedOut = (key, value) => withMetadata(BLUE, { annotations: { [`kustomize.toolkit.fluxcd.io/${key}`]: value } });
const flux = (manifest) => ({ apps: [{ kind: 'Kustomization', git: [manifest] }] });

/** An edit that the real mutation has admitted and recorded. */
const hotfixed = (object, data) => mutated({ mode: 'warn' }, sealed(object), withData(sealed(object), data));

async function scanned(world, objects, input) {
  const [desired, cluster, drifted] = [knowledge(world), new MemoryCluster(await Promise.all(objects)), []];
  const onInspection = (each) => isDrifted(each) && drifted.push(each);
  const report = await scanOf(cluster, desired, { onInspection, ...input });
  return { report, cluster, desired, drifted, plans: drifted.map((each) => planRestore(each, desired, new Date())) };
}

/** Each object's state, then what `restore` would write, then the types of the warnings and errors. */
async function outcomeOf(world, objects) {
  const { report, plans } = await scanned(world, objects);
  const { summary, coverage, findings, warnings, errors } = report;
  const bases = ['rendered', 'stored', 'recorded', 'none'].filter((basis) => coverage[basis] > 0);
  return [
    ...bases,
    ...['inSync', 'unchecked', 'exempt'].filter((state) => summary[state]),
    ...findings.map(({ status, cause }) => `${status} ${cause}`),
    ...plans.map((plan) =>
      plan.refusal ? 'refused' : `to ${Object.values(restored(plan, plan.evidence?.object).data)}`,
    ),
    ...warnings.map(({ type }) => `warning ${type}`),
    ...errors.map(({ type }) => `error ${type}`),
  ].join(', ');
}

test('an open finding gains its user when the gate records one later', async () => {
  const store = new DriftStore();
  const users = [];
  for (const object of [withData(CLIENT, RED), hotfixed(CLIENT, RED)]) {
    const { drifted } = await scanned(rendered(), [object]);
    store.record(drifted[0], { foundBy: 'watch', now: 0 });
    users.push(store.all()[0].finding.user);
  }
  expect(users).toEqual([undefined, 'dev@example.com']);
});

describe('an owned object that no source declares', () => {
  const plain = serverApplied(BLUE);
  const rewritten = edited(CLIENT, ({ metadata }) => metadata.managedFields.push(entry('kubectl', 'Apply', {}, 11)));
  const byPerson = edited(clientApplied(coloured('red'), 'kubectl-client-side-apply'), ({ metadata }) =>
    metadata.managedFields.push(entry('argocd-controller', 'Update', { data: { size: '' } })),
  );
  const copy = serverApplied(marked.flux(configMap('copy')), 'replicator');

  test.each([
    ['is not scanned with discovery off', {}, [withData(CLIENT, RED)], ''],
    ['matches the last apply', NO_APP, [CLIENT], 'stored, inSync'],
    ['differs from the last apply', NO_APP, [withData(CLIENT, RED)], 'stored, drifted manual, to blue'],
    ['was applied by a person', NO_APP, [byPerson], 'none, unchecked, error no-basis'],
    ['was applied by a person, on the server side', NO_APP, [rewritten], 'none, unchecked, error no-basis'],
    [
      'was edited in etcd, annotation and all',
      NO_APP,
      [editedInEtcd(sealed(CLIENT), 'blue', 'pink')],
      'stored, drifted bypassed-admission, refused',
    ],
    ['has an intact seal', NO_APP, [sealed(SERVER)], 'recorded, inSync'],
    ['has a hotfix', NO_APP, [hotfixed(SERVER, { ...RED, size: 'L' })], 'recorded, drifted manual, to blue'],
    [
      'lost a key in a hotfix',
      NO_APP,
      [hotfixed(SERVER, { colour: null, size: 'L' })],
      'recorded, drifted manual, to blue',
    ],
    [
      'has a hotfix to a credential',
      NO_APP,
      [hotfixed(serverApplied(coloured('blue', { password: 'a' })), { password: 'b' })],
      'recorded, drifted manual, refused',
    ],
    [
      'was edited in an outage',
      NO_APP,
      [withData(sealed(SERVER), RED)],
      'recorded, drifted bypassed-admission, refused',
    ],
    [
      'has a hotfix and an outage edit',
      NO_APP,
      [hotfixed(SERVER, RED).then((each) => withData(each, { size: 'L' }, 'k9s'))],
      'recorded, drifted bypassed-admission, refused',
    ],
    ['has no basis', PLUGIN, [SERVER], 'none, unchecked, error no-basis'],
    ['is owned by its inventory alone', PLUGIN, [sealed(plain)], 'recorded, inSync, warning app-problem'],
    ['is in the inventory, and gone', PLUGIN, [], 'none, missing unknown, refused, warning app-problem'],
    [
      'waits for its app to load',
      { apps: [{ lists: [BLUE], isLoaded: false }] },
      [CLIENT],
      'none, unchecked, error no-basis',
    ],
    ['is a copy with an inherited marker', { apps: [{ kind: 'Kustomization', lists: [] }] }, [copy], ''],
    ['was left behind', { apps: [{ git: [] }] }, [withData(CLIENT, RED)], ''],
    [
      'is managed, but not rendered',
      { apps: [{ git: [], lists: [BLUE] }] },
      [CLIENT],
      'stored, inSync, warning render-mismatch',
    ],
    ['has just been pruned', { apps: [{ git: [], lists: [BLUE], sync: 'behind' }] }, [], ''],
  ])('%s', async (_, world, objects, expected) => {
    expect(await outcomeOf(world, objects)).toBe(expected);
  });

  test('is found by its inventory in a kind that no policy protects', async () => {
    const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'a', namespace: 'shop' } };
    expect(await outcomeOf({ apps: [{ lists: [account] }] }, [clientApplied(account)])).toBe('stored, inSync');
  });

  test("is not covered if it comes from a chart's crds/, which Flux lists but Helm does not store", async () => {
    const crd = {
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'widgets.example.com' },
    };
    const live = serverApplied(marked.fluxHelm(crd), 'helm-controller');
    const release = (state) => ({ apps: [{ kind: 'HelmRelease', lists: [crd], ...state }] });
    expect(await outcomeOf(release({ git: [], basis: 'stored' }), [live])).toBe('');
    expect(await outcomeOf(release({ git: [] }), [live])).toBe('');
    expect(await outcomeOf(release({ git: [] }), [])).toBe('');
    // With no manifests, it may as well come from a template.
    expect(await outcomeOf(release({}), [live])).toBe('none, unchecked, error no-basis');
  });

  test('can be read back from a saved verdict, although its changes are in no file', async () => {
    const { report } = await scanned(NO_APP, [withData(CLIENT, RED)]);
    const saved = JSON.parse(readFileSync(new URL('../fixtures/v1/verdict.json', import.meta.url), 'utf8'));
    const { before } = parseRunResult(JSON.stringify({ ...saved, before: report }));
    expect(before.findings).toMatchObject([{ basis: 'stored', changes: [{ path: 'data.colour' }] }]);
  });

  test('is drifted after `kubectl scale`, which leaves no record', async () => {
    const scale = { ...entry('kubectl', 'Update', { spec: { replicas: 0 } }, 11, 'apps/v1'), subresource: 'scale' };
    const scaled = withMetadata(withSpec(sealed(marked.flux(deployment())), { replicas: 9 }), {
      managedFields: [scale],
    });
    expect(await outcomeOf(NO_APP, [scaled])).toBe('recorded, drifted manual, refused');
  });

  test('is never described as Git, or as all clear with no basis', async () => {
    const unsealed = serverApplied(marked.argocd(configMap('other')));
    const { report, drifted, desired } = await scanned(PLUGIN, [hotfixed(SERVER, RED), unsealed]);
    const text = formatText(report, false);
    expect(text).toContain(`; ${APP}, basis recorded\n  data.colour\n    - before: "blue"\n    + live:   "red"`);
    expect(text).toContain(`no baseline for 1 object of ${APP} (ConfigMap shop/other): it uses a plugin`);
    expect(text).toContain('2 owned objects: 0 in sync, 1 drifted, 1 not checked. The scan is incomplete');
    expect(text).not.toMatch(/\bGit\b/);
    expect((await adopt(drifted[0], desired.baseline)).left[0].reason).toMatch(/none to patch: it uses a plugin$/);
  });
});

describe('a rendering, checked against its controller', () => {
  const [client, server] = [clientApplied(coloured('green')), serverApplied(coloured('green'))];
  const MISMATCH = 'warning render-mismatch';
  const sized = rendered({ git: [configMap('settings', { colour: 'blue', size: 'L' })] });
  const leftover = (content) =>
    edited(
      withMetadata({ ...SERVER, data: { ...SERVER.data, ...content.data } }, content.metadata ?? {}),
      ({ metadata }) => metadata.managedFields.push(entry('argocd-controller', 'Update', content, '09')),
    );
  const ignoring = rendered({ ignore: [{ target: { kind: 'ConfigMap' }, jsonPointers: ['/data/colour'] }] });
  const seeded = withData(serverApplied(marked.flux(BLUE), 'kustomize-controller'), RED, 'seeder');

  test.each([
    ['agrees', rendered(), [SERVER], 'rendered, inSync'],
    ['has drifted', rendered(), [withData(SERVER, RED)], 'rendered, drifted manual, to blue'],
    ['differs from a client-side apply', rendered(), [client], `rendered, inSync, ${MISMATCH}`],
    ['differs from a server-side apply', rendered(), [sealed(server)], `rendered, inSync, ${MISMATCH}`],
    ['has a field that was never applied', sized, [CLIENT], `rendered, inSync, ${MISMATCH}`],
    ['has a field that the gate never saw', sized, [sealed(SERVER)], `rendered, inSync, ${MISMATCH}`],
    ['has a field that may have been removed', sized, [SERVER], 'rendered, drifted unknown, to blue,L'],
    [
      'differs, and a person changes the field',
      rendered(),
      [withData(client, RED)],
      `rendered, drifted manual, to green, ${MISMATCH}`,
    ],
    [
      'differs, and a person sets our value',
      rendered(),
      [withData(client, { colour: 'blue' })],
      `rendered, drifted manual, to green, ${MISMATCH}`,
    ],
    [
      'differs from the value that a hotfix replaced',
      rendered(),
      [hotfixed(server, RED)],
      'rendered, drifted manual, refused',
    ],
    [
      'finds an edit in etcd',
      rendered(),
      [editedInEtcd(sealed(SERVER), 'blue', 'pink')],
      'rendered, drifted bypassed-admission, to blue',
    ],
    [
      'finds one that rewrote the annotation',
      rendered(),
      [editedInEtcd(sealed(CLIENT), 'blue', 'pink')],
      'rendered, drifted bypassed-admission, to blue',
    ],
    [
      'differs, with an edit in etcd',
      rendered(),
      [editedInEtcd(sealed(server), 'green', 'pink')],
      'rendered, drifted bypassed-admission, refused',
    ],
    ['finds a leftover key', rendered(), [leftover({ data: { size: 'L' } })], 'rendered, drifted unknown, to blue'],
    [
      'finds a leftover label',
      rendered(),
      [leftover({ metadata: { labels: { a: 'b' } } })],
      'rendered, drifted unknown, to blue',
    ],
    ['is ahead of the controller', rendered({ sync: 'behind' }), [server], 'rendered, drifted pending-sync, to blue'],
    ['may or may not be ahead', rendered({ sync: 'unknown' }), [server], 'rendered, drifted unknown, refused'],
    ['has an object that is not managed', rendered({ lists: [] }), [], MISMATCH],
    [
      'has an object that is not synced yet',
      rendered({ lists: [], sync: 'behind' }),
      [],
      'rendered, missing pending-sync, to blue',
    ],
    ['has an object that was deleted', rendered(), [], 'rendered, missing unknown, to blue'],
    ['keeps an ignored field', ignoring, [withData(SERVER, { ...RED, size: 'L' })], 'rendered, drifted manual, to red'],
    ['leaves an object that is created once', flux(optedOut('ssa', 'IfNotPresent')), [seeded], 'rendered, exempt'],
    [
      'misses an object that is created once',
      flux(optedOut('ssa', 'IfNotPresent')),
      [],
      'rendered, missing unknown, to blue',
    ],
    ['does not miss one that is never applied', flux(optedOut('ssa', 'Ignore')), [], 'rendered, exempt'],
    ['does not miss one that is not reconciled', { git: [optedOut('reconcile', 'disabled')] }, [], 'rendered, exempt'],
    [
      'is claimed by two manifests',
      { apps: [{ git: [BLUE] }, { name: 'b', git: [BLUE] }] },
      [withData(SERVER, RED)],
      'rendered, drifted manual, refused, warning conflict',
    ],
    [
      'is claimed by another inventory',
      { apps: [{ git: [BLUE] }, { name: 'b', lists: [BLUE] }] },
      [SERVER],
      'rendered, inSync, warning conflict',
    ],
  ])('%s', async (_, world, objects, expected) => {
    expect(await outcomeOf(world, objects)).toBe(expected);
  });

  test('never adopts the value of a mismatched field', async () => {
    const { drifted, desired } = await scanned(rendered(), [withData(client, RED)]);
    expect(await adopt(drifted[0], desired.baseline)).toMatchObject({
      adopted: [],
      left: [{ reason: expect.stringContaining('somewhere else') }],
    });
  });
});

describe('the report', () => {
  const other = marked.flux(configMap('other'));
  const world = {
    git: [configMap('own')],
    apps: [
      { git: [BLUE], revision: 'a' },
      { kind: 'Kustomization', lists: [other], problem: 'no artifact' },
    ],
  };
  const grant = {
    v: 1,
    user: 'oncall',
    groups: [],
    reason: 'fire',
    opened: '2026-01-01T00:00:00Z',
    until: '2999-01-01T00:00:00Z',
  };
  const shop = withMetadata(namespace('shop'), { annotations: { [GRANT]: JSON.stringify(grant) } });
  const objects = [configMap('own'), withData(SERVER, RED), sealed(other), shop];

  test('lists apps, coverage and windows', async () => {
    expect((await scanned(world, objects)).report).toMatchObject({
      apps: [
        { tool: 'source', name: 'shop', basis: 'rendered', objects: 1, drifted: 0 },
        { tool: 'argocd', namespace: 'argocd', name: 'shop', basis: 'rendered', revision: 'a', objects: 1, drifted: 1 },
        { tool: 'flux', basis: 'recorded', objects: 1, problem: 'no artifact' },
      ],
      coverage: { owned: 3, rendered: 2, stored: 0, recorded: 1, none: 0 },
      windows: [{ resource: { kind: 'Namespace', name: 'shop' }, user: 'oncall', reason: 'fire', until: grant.until }],
      findings: [{ app: APP, basis: 'rendered' }],
    });
  });

  test('keeps to the selected app', async () => {
    const { report } = await scanned(world, objects, { scope: { ...EVERYTHING, sources: new Set([APP]) } });
    expect(report).toMatchObject({ apps: [{ tool: 'argocd' }], coverage: { owned: 1 }, warnings: [] });
  });

  test('is incomplete if apps cannot be listed', async () => {
    const desired = buildDesiredState({ ...knowledge(), snapshots: [], apps: new Apps([], ['RBAC forbids it']) });
    expect((await scanOf(new MemoryCluster([CLIENT]), desired)).errors).toMatchObject([{ type: 'discovery' }]);
  });
});

describe('a recreated object', () => {
  const sibling = configMap('sibling');
  const label = { 'app.kubernetes.io/instance': 'shop' };
  const id = { [TRACKING_ID]: 'shop:/ConfigMap:shop/settings' };
  const helm = { 'meta.helm.sh/release-name': 'eu', 'meta.helm.sh/release-namespace': 'shop' };
  const fluxLabels = (tool) => ({
    [`${tool}.toolkit.fluxcd.io/name`]: 'shop',
    [`${tool}.toolkit.fluxcd.io/namespace`]: 'flux-system',
  });
  const labelled = withMetadata(sibling, { labels: label });

  test.each([
    ['by annotation', {}, marked.argocd(sibling), { annotations: id }],
    ['by label', {}, labelled, { labels: label }],
    ['by both', {}, marked.argocd(labelled), { labels: label, annotations: id }],
    ["by annotation, beside a chart's label", { git: [BLUE, labelled] }, marked.argocd(labelled), { annotations: id }],
    ['by a Kustomization', { kind: 'Kustomization' }, sibling, { labels: fluxLabels('kustomize') }],
    [
      'by a HelmRelease',
      { kind: 'HelmRelease', release: { name: 'eu', namespace: 'shop' } },
      sibling,
      { labels: { ...fluxLabels('helm'), 'app.kubernetes.io/managed-by': 'Helm' }, annotations: helm },
    ],
  ])('is tracked %s', async (_, app, live, markers) => {
    const { cluster, plans } = await scanned({ apps: [{ git: [BLUE, sibling], ...app }] }, [live]);
    await restore(
      cluster,
      plans.find(({ evidence }) => !evidence),
      false,
    );
    expect(cluster.writes.map(({ object }) => object.metadata)).toEqual([{ ...BLUE.metadata, ...markers }]);
  });
});

describe('the monitor', () => {
  const policies = [{ autoRestore: { causes: ['manual', 'bypassed-admission'], after: '0s' } }];

  async function autoRestored(world, before, after) {
    const [cluster, desired, actions] = [new MemoryCluster([before]), knowledge({ ...world, policies }), []];
    const { monitor } = await startMonitor(cluster, () => desired);
    await cluster.put(await after);
    const host = { isOff: async () => false, isSourceCurrent: async () => true, beforeWrite() {} };
    const record = ({ action }) => actions.push(action);
    await new AutoRestore({ cluster, monitor, windows: new Windows(), ...host, record }).round(
      new AbortController().signal,
    );
    monitor.close();
    return [...actions, ...cluster.writes.map(({ object }) => object.data.colour)];
  }
  const green = serverApplied(coloured('green'));

  test.each([
    ['a rendered app', rendered(), SERVER, withData(SERVER, RED), ['restored', 'blue']],
    ['a hotfix with no source', NO_APP, SERVER, hotfixed(SERVER, RED), ['restored', 'blue']],
    ['an outage edit with no source', NO_APP, sealed(SERVER), withData(sealed(SERVER), RED), ['failed']],
    ['an app that has not loaded', { apps: [{ lists: [BLUE], isLoaded: false }] }, CLIENT, withData(CLIENT, RED), []],
    ['an app whose source is down', rendered({ problem: 'unreachable' }), SERVER, withData(SERVER, RED), []],
    ['a field that was seen to mismatch', rendered(), green, withData(green, RED), ['failed']],
  ])('automatic restore of %s', async (_, world, before, after, expected) => {
    expect(await autoRestored(world, before, after)).toEqual(expected);
  });

  test("notifies of each outage edit once, and rechecks only the object's app", async () => {
    const [cluster, desired, asked] = [new MemoryCluster([sealed(SERVER)]), knowledge(PLUGIN), []];
    const recheckSource = async (ref) => void asked.push(ref.source.name);
    const { monitor, events } = await startMonitor(cluster, () => desired, { recheckSource });
    await cluster.put(withData(sealed(SERVER), RED));
    await monitor.scan();
    await cluster.put(sealed(SERVER));
    expect(events.map(({ action }) => action)).toEqual(['started', 'ended']);
    expect(eventNotification(events[0])).toMatchObject({
      type: 'bypassed-admission',
      details: { app: APP, basis: 'recorded' },
    });
    expect(asked).toEqual([APP]);
    monitor.close();
  });

  test('follows an app from one basis to the next, and ends the finding when the app lets the object go', async () => {
    let desired = knowledge(rendered());
    const { monitor, events } = await startMonitor(new MemoryCluster([withData(CLIENT, RED)]), () => desired);
    const bases = [];
    for (const world of [PLUGIN, { apps: [{ git: [] }] }]) {
      desired = knowledge(world);
      monitor.forgetRemoved();
      await monitor.scan();
      bases.push(monitor.store.all()[0]?.finding.basis);
    }
    expect([bases, events.map(({ action }) => action)]).toEqual([
      ['stored', undefined],
      ['started', 'ended'],
    ]);
    expect(isSameDesiredState(desired, { ...desired, apps: new Apps([], []) })).toBe(false);
    monitor.close();
  });
});
