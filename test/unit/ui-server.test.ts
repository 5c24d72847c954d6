// What the server of `driftgate ui` makes of inspections and requests.
import { resolve } from 'node:path';
import { describe, expect, test } from 'vitest';
import { invocationOf } from '../../src/cli/invocation.js';
import { UNKNOWN_VALUE } from '../../src/compare/form.js';
import { Inspector } from '../../src/drift/inspect.js';
import { ListCache } from '../../src/drift/live-reader.js';
import { EVERYTHING } from '../../src/drift/scope.js';
import { keyOf, objectId } from '../../src/kube/key.js';
import { pictureOf } from '../../src/ui/server/cluster-view.js';
import { commandsFor } from '../../src/ui/server/commands.js';
import { refusalOf } from '../../src/ui/server/guard.js';
import { listObjects } from '../../src/ui/server/object-list.js';
import { sideBySide } from '../../src/ui/server/side-by-side.js';
import { clientApplied, serverApplied, withData } from '../support/applied.js';
import { MemoryCluster } from '../support/memory-cluster.js';
import { configMap, deployment, edited, marked, secret, withMetadata } from '../support/objects.js';
import { knowledge, NOW } from '../support/reviews.js';

describe('side by side', () => {
  async function sides(git, live, world = {}) {
    const desired = knowledge({ git: git ? [git] : [], ...world });
    // YAML has no way to write it.
    const { data } = desired.baseline.all()[0]?.manifest ?? {};
    if (data?.mode === 'unknown') data.mode = UNKNOWN_VALUE;
    const [inspector, key] = [new Inspector(desired), keyOf(git ?? live)];
    const lists = new ListCache(new MemoryCluster());
    const inspection = await (live ? inspector.present(key, live, lists, true) : inspector.absent(key, 0));
    const { lines, problem } = sideBySide(inspection, desired.catalog);
    return {
      problem,
      rows: lines.map(({ git = '~', live = '~', isDrift }) => `${isDrift ? '*' : ' '}${git} | ${live}`),
    };
  }
  const changed = (git, data, world) => sides(git, withData(serverApplied(git), data), world);

  test('aligns added and removed keys, and marks only the lines of a file that differ', async () => {
    const git = configMap('a', { gone: '1', file: 'a\nb\nc\n' });
    expect((await changed(git, { gone: null, file: 'a\nB\nc\nd\n', added: 'no' })).rows).toEqual([
      ' data: | data:',
      '*  gone: "1" | ~',
      '   file: | |   file: |',
      '     a |     a',
      '*    b |     B',
      '     c |     c',
      '*~ |     d',
      '*~ |   added: "no"',
    ]);
  });

  test('leaves out defaults, and keeps the order of each side of a reordered list', async () => {
    const withInit = (...names) =>
      edited(deployment(), ({ spec }) => {
        spec.template.spec.initContainers = names.map((name) => ({ name, image: 'init:1' }));
      });
    const { rows } = await sides(withInit('a', 'b'), withInit('b', 'a'));
    expect(rows.join()).not.toContain('dnsPolicy');
    expect(rows.filter((row) => row.startsWith('*'))).toEqual(['*      initContainers: |       initContainers:']);
    const namesOn = (side) => rows.flatMap((row) => /name: ([ab])$/.exec(row.split(' | ')[side])?.[1] ?? []);
    expect([namesOn(0), namesOn(1)]).toEqual([
      ['a', 'b'],
      ['b', 'a'],
    ]);
  });

  test('marks all of a missing object', async () => {
    expect((await sides(configMap())).rows).toEqual(['*data: | ~', '*  colour: blue | ~']);
  });

  test('cuts a long object, and says so', async () => {
    const { rows, problem } = await sides(configMap('a', { file: 'x\n'.repeat(6000) }));
    expect([rows.length, problem]).toEqual([5000, 'Only the first 5000 of 6002 lines are shown.']);
  });

  const HIDDEN = 'plain-looking';
  const stored = marked.argocd(configMap('a', { mode: HIDDEN, colour: 'blue' }));
  const nested = { annotations: { 'kubectl.kubernetes.io/last-applied-configuration': HIDDEN } };
  const copied = edited(deployment(), ({ spec }) => Object.assign(spec.template.metadata, nested));
  test.each([
    [
      'a value that Git takes from a Secret',
      configMap('a', { mode: 'unknown' }),
      serverApplied(configMap('a', { mode: HIDDEN })),
      {},
      'mode',
    ],
    [
      'an ignored value',
      configMap('a', { mode: 'x' }),
      configMap('a', { mode: HIDDEN }),
      { policies: [{ ignore: ['data.mode'] }] },
      'mode',
    ],
    [
      'a Secret',
      secret('a', { mode: HIDDEN }),
      withMetadata(secret('a', { mode: 'x' }), { annotations: { copy: HIDDEN } }),
      { policies: [{ match: { kinds: ['Secret'] } }] },
      'mode',
    ],
    ['a last-applied annotation in a template', deployment(), copied, {}, 'last-applied'],
    [
      'what has not changed, where the baseline is not Git',
      undefined,
      withData(clientApplied(stored), { colour: 'red' }),
      { apps: [] },
      'colour: red',
    ],
  ])('does not show %s', async (_, git, live, world, shown) => {
    const text = (await sides(git, live, world)).rows.join('\n');
    expect(text).toContain(shown);
    expect(text).not.toMatch(new RegExp(`${HIDDEN}|${btoa(HIDDEN)}`));
  });

  test('shows nothing of an object that has no manifest', async () => {
    expect(await sides(undefined, stored)).toEqual({ rows: [], problem: expect.stringContaining('not shown') });
  });
});

describe('the picture of a cluster', () => {
  const [web, settings] = [deployment(), configMap()];
  const noteOn = (object, rest) => {
    const key = keyOf(object);
    return [objectId(key), { key, ownerKey: key, basis: 'rendered', isInSync: true, violations: 0, ...rest }];
  };
  const found = (cause, object = web) =>
    noteOn(object, { isInSync: false, finding: { resource: keyOf(object), status: 'drifted', cause, changes: [] } });
  const picture = ({ notes = [noteOn(web), noteOn(settings)], errors = [], world = { git: [web, settings] } }) => {
    const observed = { desired: knowledge(world), scope: EVERYTHING, namespaceGrants: new Map(), errors };
    return pictureOf({ name: 'prod' }, { ...observed, notes: new Map(notes) }, NOW);
  };
  const forbidden = { type: 'forbidden', kind: 'ConfigMap', message: 'no' };
  const app = (rest) => ({
    apps: [{ kind: 'Application', name: 'shop', git: [web], lists: [web, settings], ...rest }],
  });

  test.each([
    ['all is checked', {}, 'in-sync', ['in-sync', 'in-sync']],
    ['an object has not been inspected', { notes: [noteOn(web)] }, 'incomplete', ['in-sync', 'unchecked']],
    ['a kind cannot be watched', { errors: [forbidden] }, 'incomplete', ['in-sync', 'in-sync stale']],
    [
      'it cannot be watched elsewhere',
      { errors: [{ ...forbidden, namespace: 'x' }] },
      'incomplete',
      ['in-sync', 'in-sync'],
    ],
    [
      'some watch fails',
      { errors: [{ type: 'api', message: 'no' }] },
      'incomplete',
      ['in-sync stale', 'in-sync stale'],
    ],
    ['Git is ahead', { notes: [found('pending-sync'), noteOn(settings)] }, 'pending', ['pending', 'in-sync']],
    [
      'there is drift and an error',
      { notes: [found('manual')], errors: [forbidden] },
      'drifted',
      ['drifted', 'unchecked'],
    ],
    ['nothing is owned', { notes: [], world: {} }, 'incomplete', []],
    ['a scan passes over a listed object', { notes: [noteOn(web)], world: app() }, 'in-sync', ['in-sync']],
    [
      'a listed object cannot be read',
      { notes: [noteOn(web)], world: app(), errors: [forbidden] },
      'incomplete',
      ['in-sync', 'unchecked'],
    ],
    ['an app cannot be fetched', { notes: [noteOn(web)], world: app({ problem: 'down' }) }, 'incomplete', ['in-sync']],
  ])('when %s', (_, input, health, states) => {
    const { view, rows } = picture(input);
    expect([view.health, rows.map(({ state, isStale }) => state + (isStale ? ' stale' : ''))]).toEqual([
      health,
      states,
    ]);
  });

  test('masks credentials in problems, and counts the Secrets that it leaves out', () => {
    const message = 'cannot fetch https://me:hunter2@git.example.com/shop';
    const world = { ...app({ problem: message }), git: [secret('db', {})] };
    const { view } = picture({ world, notes: [noteOn(web)], errors: [{ type: 'api', message }] });
    expect(JSON.stringify(view)).not.toContain('hunter2');
    expect([view.problems, view.skippedSecrets]).toEqual([['cannot fetch https://***@git.example.com/shop'], 1]);
  });

  test('a window ends by the clock', () => {
    const openFor = (ms) => {
      const grant = { user: 'sam', reason: 'INC-1', until: new Date(NOW.getTime() + ms).toISOString() };
      const { view, rows } = picture({ notes: [noteOn(web, { grant }), noteOn(settings)] });
      return [view.windows.length, rows.map(({ hasWindow }) => hasWindow)];
    };
    expect([openFor(1), openFor(0)]).toEqual([
      [1, [true, undefined]],
      [0, [undefined, undefined]],
    ]);
  });
});

describe('the list of objects', () => {
  const row = (cluster, name, state, rest) => ({
    ...{ cluster, id: name, resource: { kind: 'ConfigMap', namespace: cluster, name }, state, violations: 0 },
    ...rest,
  });
  const byCluster = new Map([
    [
      'prod',
      [
        row('prod', 'a', 'in-sync'),
        row('prod', 'b', 'pending', { cause: 'pending-sync' }),
        row('prod', 'c', 'unchecked'),
      ],
    ],
    [
      'dev',
      [
        row('dev', 'd', 'drifted', { cause: 'manual', user: 'Sam', changedAt: '2026-01-05T09:00:00Z' }),
        row('dev', 'e', 'drifted', { cause: 'bypassed-admission', changedAt: '2026-01-04T09:00:00Z', app: 'shop' }),
      ],
    ],
  ]);

  test.each([
    [{}, 'edcba'],
    [{ order: 'desc' }, 'abcde'],
    [{ sort: 'changed' }, 'deabc'],
    [{ sort: 'app', limit: 2 }, 'ed'],
    [{ state: 'in-sync,pending' }, 'ba'],
    [{ cluster: 'prod', sort: 'name' }, 'abc'],
    [{ cluster: 'other' }, ''],
    [{ q: ' sAM  configmap ' }, 'd'],
    [{ q: '.*' }, ''],
    [{ cause: 'manual', namespace: 'dev', kind: 'ConfigMap' }, 'd'],
    [{ limit: 2, offset: 2 }, 'cb'],
    [{ limit: 2, offset: 50 }, 'a'],
  ])('%j gives %s', (query, names) => {
    expect(listObjects(byCluster, query).rows.map(({ id }) => id)).toEqual([...names]);
  });

  test('counts the states that the other filters leave', () => {
    expect(listObjects(byCluster, { cluster: 'prod', state: 'pending' })).toMatchObject({
      total: 1,
      counts: { 'in-sync': 1, pending: 1, unchecked: 1, drifted: 0 },
      choices: { clusters: ['dev', 'prod'], namespaces: ['prod'], apps: [] },
    });
  });
});

describe('the commands', () => {
  const finding = {
    resource: keyOf(deployment()),
    status: 'drifted',
    cause: 'manual',
    basis: 'rendered',
    changes: [{}],
  };

  test('quote every word, name the kubeconfig, and have no credentials', () => {
    const flags = {
      context: "it's $(prod)",
      repo: 'https://me:hunter2@git.example.com/shop.git',
      tokenFile: 'hunter2',
    };
    const invocation = invocationOf({ ...flags, path: ['a b', 'c'], discover: false }, '/my configs/a');
    expect(commandsFor(finding, invocation, [])[0].command).toBe(
      "KUBECONFIG='/my configs/a' driftgate adopt --context 'it'\\''s $(prod)' --no-discover --repo https://git.example.com/shop.git --path 'a b' --path c -n shop deployment.apps/web",
    );
    expect(invocationOf({ repo: '.', kubeconfig: 'a' }, 'b')).toEqual({
      environment: {},
      flags: ['--kubeconfig', resolve('a'), '--repo', resolve('.')],
    });
  });

  test.each([
    [{}, ['adopt', 'restore']],
    [{ basis: 'stored' }, ['restore']],
    [{ status: 'missing', changes: [] }, ['restore']],
    [{ status: 'missing', changes: [], basis: undefined }, []],
    [{ status: 'extra' }, []],
    [{ cause: 'pending-sync' }, []],
    [{ advice: 'delete it' }, ['adopt']],
  ])('for %j are %j', (rest, actions) => {
    const commands = commandsFor({ ...finding, ...rest }, invocationOf({}, ''), []);
    expect(commands.map(({ action }) => action)).toEqual(actions);
  });
});

test.each([
  ['/token/api/fleet', {}, undefined],
  ['/token', { host: 'LOCALHOST:9000' }, undefined],
  ['/token/', { 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'document' }, undefined],
  ['/token/', { 'sec-fetch-site': 'same-origin', origin: 'http://127.0.0.1:80' }, undefined],
  ['/token/', { host: 'example.com' }, 403],
  ['/token/', { host: 'localhost.example.com' }, 403],
  ['/token/', { host: undefined }, 403],
  ['/token/', { 'sec-fetch-site': 'same-site', 'sec-fetch-dest': 'script' }, 403],
  ['/token/', { 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'iframe' }, 403],
  ['/token/', { origin: 'http://127.0.0.1:81' }, 403],
  ['/', {}, 403],
  ['/tokens/', {}, 403],
  ['/?token', {}, 403],
])('the guard answers %s with the headers %j by %s', (url, headers, status) => {
  expect(refusalOf({ method: 'GET', url, headers: { host: '127.0.0.1:80', ...headers } }, 'token')?.status).toBe(
    status,
  );
});
