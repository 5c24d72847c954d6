import { describe, expect, test } from 'vitest';
import { Authors } from '../../src/audit/authors.js';
import { Namesakes, parseObjectPattern } from '../../src/audit/objects.js';
import { csvRowOf, rowOf, selects } from '../../src/audit/query.js';
import { Summary } from '../../src/audit/summary.js';

const key = (group, kind, name = 'web') => ({ group, kind, namespace: 'shop', name });
const WEB = key('apps', 'Deployment');
const logged = (fields, second = 0) => ({
  text: '',
  time: second * 1000,
  fields: {
    type: 'admission',
    decision: 'allow',
    reason: 'manual-change',
    operation: 'UPDATE',
    user: { username: 'ann' },
    resource: WEB,
    changes: [],
    ...fields,
  },
});

describe('--object', () => {
  const EVENTS = {
    deployment: {},
    scale: { resource: { ...WEB, subresource: 'scale' } },
    pod: { resource: key('', 'Pod', 'web-x'), through: WEB },
    autoscaler: { resource: key('autoscaling', 'HorizontalPodAutoscaler', 'cpu'), target: WEB },
    other: { resource: key('apps', 'Deployment', 'web-api') },
    service: { resource: key('', 'Service') },
    knative: { resource: key('serving.knative.dev', 'Service') },
    plural: { type: 'api', resource: key('example.com', 'proxies') },
    start: { type: 'start', resource: undefined },
  };
  const FAMILY = 'deployment scale pod autoscaler';

  test.each([
    ...[
      'deploy/web',
      'Deployment/web',
      'deployments.apps/web',
      'deployment.v1.apps/web',
      'apps/Deployment/web',
      'deploy/shop/web',
      'Deployment shop/web',
      'deploy web',
    ].map((text) => [text, FAMILY]),
    ['deploy/web*', `${FAMILY} other`],
    ['deploy', `${FAMILY} other`],
    ['deploy/prod/web', ''],
    ['deployment.example.com/web', ''],
    ['po/web-x', 'pod'],
    ['hpa/cpu', 'autoscaler'],
    ['Service/web', 'service'],
    ['services.v1./web', 'service'],
    ['ksvc/web', 'knative'],
    ['service.serving/web', 'knative'],
    ['Knative Service shop/web', 'knative'],
    ['Proxy/web', 'plural'],
  ])('%s selects %j', (text, expected) => {
    const filter = { objects: [parseObjectPattern(text)] };
    const selected = Object.keys(EVENTS).filter((name) => selects(filter, logged(EVENTS[name])));
    expect(selected.join(' ')).toBe(expected);
  });

  test.each(['', '/web', 'deploy/', 'a/b/c/d'])('%j is refused', (text) => {
    expect(() => parseObjectPattern(text)).toThrow('is not KIND/NAME');
  });

  test('a kind that matches nothing gets a hint, and one that matches gets none', () => {
    const namesakes = new Namesakes([parseObjectPattern('svc/web')]);
    namesakes.add(EVENTS.knative.resource);
    expect(namesakes.hint).toContain('about Knative Service shop/web');
    namesakes.add(EVENTS.service.resource);
    expect(namesakes.hint).toBeUndefined();
  });
});

test.each([
  [{ reason: 'gitops' }, false],
  [{ reason: 'control-plane' }, false],
  [{ reason: 'gitops', dryRun: true, changes: [{ path: 'a' }] }, false],
  [{ reason: 'gitops', changes: [{ path: 'a' }] }, true],
  [{ reason: 'gitops', operation: 'CREATE' }, true],
  [{ reason: 'gitops', operation: 'DELETE' }, true],
  [{ reason: 'gitops', seal: 'broken' }, true],
  [{ reason: 'gitops', type: 'api' }, true],
  [{ reason: 'gitops', type: 'late' }, true],
  [{ reason: 'unmanaged' }, true],
  [{ reason: 'no-change', tool: 'kubectl-rollout' }, true],
])('--skip-empty-syncs keeps %j: %s', (fields, isKept) => {
  expect(selects({ skipsEmptySyncs: true }, logged(fields))).toBe(isKept);
});

describe('values', () => {
  test.each([
    [{}, { from: 3, to: 5, git: 3 }, 'a: 3 -> 5'],
    [{}, { from: 4, to: '5', git: 3 }, 'a: 4 -> "5" (Git: 3)'],
    [{}, { from: false }, 'a: false -> (unset)'],
    [{ operation: 'CREATE' }, { to: 5, git: 3 }, 'a: 5 (Git: 3)'],
    [{ type: 'drift' }, { live: 5, git: 3 }, 'a: 5 (Git: 3)'],
    [{ type: 'drift', basis: 'stored' }, { git: 3 }, 'a: (unset) (baseline: 3)'],
  ])('%j with %j reads %s', (fields, change, text) => {
    const event = logged({ ...fields, changes: [{ path: 'a', ...change }] });
    expect([rowOf(event).detail, csvRowOf(event)]).toMatchObject([text, { detail: 'a', changes: text }]);
  });

  test('a table shortens them, and CSV has them all', () => {
    const changes = [...'abcd'].map((path) => ({ path, to: 'x'.repeat(500) }));
    const event = logged({ changes, changesOmitted: 2 });
    expect(rowOf(event).detail).toMatch(/^(\w: \(unset\) -> "x{96}\.\.\., ){3}3 more changes$/);
    expect(csvRowOf(event).changes).toMatch(/^(\w: \(unset\) -> "x{500}"; ){4}2 more changes$/);
  });
});

describe('the user of a drift event', () => {
  const write = (username, to, fields) => ({ user: { username }, changes: [{ path: 'n', to }], ...fields });
  const drift = (fields) => ({
    type: 'drift',
    action: 'started',
    foundBy: 'watch',
    status: 'drifted',
    cause: 'manual',
    user: undefined,
    changes: [{ path: 'n', live: 5 }],
    ...fields,
  });
  const missing = drift({ status: 'missing', cause: 'unknown', changes: [] });
  const both = [
    { path: 'n', live: 5 },
    { path: 'm', live: 1 },
  ];

  test.each([
    ['its own author', [drift({ author: 'cy' })], 'cy'],
    ['the write of that value', [write('ann', 4), write('bo', 5), drift()], 'bo'],
    ['a delete', [{ operation: 'DELETE' }, missing], 'ann'],
    ['a new leader', [write('bo', 5), drift(), 3600, drift({ foundBy: 'scan' })], 'bo'],
    ['another value', [write('bo', 4), drift()], ''],
    ['a denial', [write('bo', 5, { decision: 'deny' }), drift()], ''],
    ['a dry run', [write('bo', 5, { dryRun: true }), drift()], ''],
    ['a write that was not stored', [write('bo', 5, { stored: false }), drift()], ''],
    ['another cluster', [write('bo', 5, { cluster: 'eu' }), drift()], ''],
    ['a write long before', [write('bo', 5), 3600, drift()], ''],
    ['two writes of that value', [write('ann', 5), write('bo', 5), drift()], ''],
    ['a sync since', [write('bo', 5), write('argo', 3, { reason: 'gitops' }), drift()], ''],
    ['a bypass', [write('bo', 5), drift({ cause: 'bypassed-admission' })], ''],
    ['a later write that was not logged', [write('bo', 5), drift(), drift({ action: 'changed', changes: both })], ''],
    ['drift that ended', [write('bo', 5), drift(), drift({ action: 'ended' }), drift({ foundBy: 'scan' })], ''],
    ['a create since', [{ operation: 'DELETE' }, { operation: 'CREATE' }, missing], ''],
  ])('after %s', (_, steps, user) => {
    const authors = new Authors();
    let [second, last] = [0, undefined];
    for (const step of steps) {
      if (typeof step === 'number') second += step;
      else last = authors.named(logged(step, second++));
    }
    expect([rowOf(last).user, selects({ types: ['drift'], users: [['', '']] }, last)]).toEqual([user, user !== '']);
    expect(selects({ users: [['', '']] }, last)).toBe(false);
  });
});

test('a baseline row names its source, since many apps may share a repository', () => {
  const event = {
    type: 'baseline',
    source: 'Application argocd/shop',
    location: 'git.example.com/shop',
    revision: 'abc',
  };
  expect(rowOf(logged(event)).detail).toBe('Application argocd/shop, git.example.com/shop, abc');
});

describe('a summary', () => {
  const summarise = (events, maxRows) => {
    const summary = new Summary(maxRows);
    for (const fields of events) summary.add(logged(fields));
    return summary.sorted();
  };

  test('counts a request once if a late event overrides its admission event', () => {
    const late = (uid) => ({ uid, type: 'late', route: 'validate', decision: undefined, answer: 'deny' });
    const rows = summarise([{ uid: 'a', decision: 'deny' }, { uid: 'b', decision: 'deny' }, late('a'), late('c')]);
    expect(rows).toMatchObject([{ count: 3, blocked: 1, unenforced: 2 }]);
  });

  test.each([
    ['annotate', 0],
    ['allow', 1],
    ['deny', 1],
  ])('counts a held sync that is answered with %s as %i blocked', (decision, blocked) => {
    expect(summarise([{ reason: 'sync-held', decision }])).toMatchObject([{ count: 1, blocked }]);
  });

  test('folds what has no room, keeps every count exact, and lets no sync crowd out a denial', () => {
    const events = Array.from({ length: 3000 }, (_, index) => ({
      reason: index < 1000 ? 'gitops' : index < 2000 ? 'manual-change' : `reason-${index}`,
      user: { username: `user-${index % 10}` },
      resource: key('', 'Pod', `pod-${index % 250}`),
    }));
    const rows = summarise(events, 8);
    const total = (name) => rows.reduce((sum, row) => sum + row[name], 0);
    expect([total('count'), total('blocked'), rows.length]).toEqual([3000, 1000, 2 * (8 + 2) + 100 + 1]);
    const exact = rows.filter(({ folded }) => !folded).map(({ reason, count }) => `${reason} ${count}`);
    expect(exact).toEqual([...Array(8).fill('manual-change 4'), ...Array(8).fill('gitops 4')]);
    expect(rows).toContainEqual(expect.objectContaining({ user: 'user-8', object: '(other objects)', blocked: 100 }));
  });

  test('gives no row to a name that would fill the memory', () => {
    const rows = summarise([{ user: { username: 'x'.repeat(10_000) } }], 8);
    expect(rows).toMatchObject([{ user: '(other users)', count: 1, folded: true }]);
  });
});
