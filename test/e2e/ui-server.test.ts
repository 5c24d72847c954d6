// The server of `driftgate ui`, and `status` on several contexts. The tests share one server, and build on each other.
import { execFileSync } from 'node:child_process';
import { get } from 'node:http';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { PageProcess } from '../../src/demo/page-process.js';
import { MAIN } from '../support/cli.js';
import { describeOnCluster, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { gitRepo, tempDir } from '../support/files.js';
import { startFront } from '../support/front.js';
import {
  ARGO,
  BREAK_GLASS,
  configMap,
  deployment,
  knativeService,
  marked,
  namespace,
  policy,
  secret,
  service,
  withImage,
} from '../support/objects.js';

const PASSWORD = 'hunter2hunter2';
const WEB = 'apps/Deployment/shop/web';
const CONTEXTS = ['prod', 'flaky', 'locked'];

describeOnCluster('driftgate ui', () => {
  const cluster = useCluster({ controllers: false });
  const objects = [deployment(), configMap(), secret('db', { password: PASSWORD }), service('hello'), knativeService()];
  const announced = [];
  let repo, front, page, url, flags, events;

  const api = async (route, query = {}) => (await fetch(`${url}api/${route}?${new URLSearchParams(query)}`)).json();
  const viewOf = async (name) => (await api('fleet')).clusters.find((each) => each.name === name);
  const until = (name, expected) => eventually(async () => expect(await viewOf(name)).toMatchObject(expected));
  const detail = (id, name = 'prod') => api('object', { cluster: name, id });
  const allow = (user) => cluster.ok(`create clusterrolebinding ${user} --clusterrole=cluster-admin --user=${user}`);

  beforeAll(async () => {
    repo = gitRepo({ "it's here/apps.yaml": objects });
    const kinds = ['apps/Deployment', 'ConfigMap', 'Secret', 'Service', 'serving.knative.dev/Service'];
    const rules = policy({ mode: 'warn', match: { kinds }, breakGlass: { groups: ['oncall'] } });
    const policyFile = join(tempDir({ 'policy.yaml': rules }), 'policy.yaml');
    const sources = ['--repo', repo.path, '--path', "it's here", '--policy', policyFile];
    await cluster.apply(objects.map(marked.argocd), ARGO);
    await cluster.ok('delete clusterrolebinding all');
    await Promise.all([allow('prod'), allow('flaky')]);
    const gate = await cluster.startGate([...sources, '--cluster-name', 'prod', '--no-scan']);
    front = await startFront(cluster.kubeconfig, CONTEXTS);
    front.set('flaky', 'down');
    flags = [...sources, '--kubeconfig', front.kubeconfig];
    const contexts = CONTEXTS.flatMap((name) => ['--context', name]);
    page = new PageProcess(join(tempDir(), 'log'), [...flags, ...contexts, '--poll=1s', '--audit-log', gate.auditLog]);
    url = await page.address();
    events = get(`${url}api/events`, (response) =>
      response.on('error', () => {}).on('data', (chunk) => announced.push(String(chunk))),
    );
  });
  afterAll(async () => {
    events?.destroy();
    await page?.daemon.stop();
    front?.stop();
  });

  test('a cluster that is down, and one that is forbidden, leave the other working', async () => {
    await until('prod', { health: 'in-sync', problems: [], counts: { 'in-sync': 5 }, coverage: { rendered: 5 } });
    await until('locked', { health: 'incomplete', counts: { 'in-sync': 0, unchecked: 5 } });
    const { clusters } = await api('fleet');
    expect(clusters.map(({ name, health }) => `${name} ${health}`)).toEqual([
      'flaky unreachable',
      'locked incomplete',
      'prod in-sync',
    ]);
    expect(clusters[0].problems).toEqual([expect.stringContaining('cannot reach the cluster')]);
    expect(clusters[1].problems).toContain('RBAC forbids reading apps/Deployment in namespace shop');
  });

  test('status reports each context, whatever becomes of the others', async () => {
    const { status, stdout } = await cluster.driftgate([
      ...['status', ...flags, '--no-server-dry-run', '-o', 'json'],
      ...['--context', 'flaky', '--context', 'prod', '--context', 'typo'],
    ]);
    expect(JSON.parse(stdout).clusters).toEqual([
      { context: 'flaky', errors: [{ type: 'cluster', message: expect.stringContaining('cannot reach') }] },
      expect.objectContaining({ context: 'prod', errors: [], coverage: expect.objectContaining({ owned: 5 }) }),
      { context: 'typo', errors: [{ type: 'cluster', message: 'the kubeconfig has no context "typo"' }] },
    ]);
    expect(status).toBe(2);
    front.set('flaky', undefined);
  });

  test('a write is announced, and has its author, line, history and activity', async () => {
    expect(announced[0]).toContain('data: {"topics":["fleet","objects","activity"]}\n\n');
    await until('flaky', { health: 'in-sync' });
    announced.length = 0;
    await cluster.write('PUT', withImage(await cluster.read(deployment())), {
      as: 'dev@example.com',
      groups: ['payments'],
      query: 'fieldManager=kubectl-edit',
    });
    await eventually(() => expect(announced.join()).toMatch(/"fleet"/));
    await until('prod', { health: 'drifted', apps: [{ id: '--repo', health: 'drifted', drifted: 1 }] });
    expect((await api('objects', { cluster: 'prod', limit: 1, q: '' })).rows).toMatchObject([
      { id: WEB, state: 'drifted', cause: 'manual', user: 'dev@example.com' },
    ]);
    await eventually(async () => expect((await api('activity')).teams).toMatchObject([{ name: 'payments' }]));
    expect((await api('activity')).wouldBlock).toMatchObject([{ user: 'dev@example.com', count: 1 }]);

    const { lines, finding, history } = await detail(WEB);
    expect(lines.filter(({ isDrift }) => isDrift).map(({ git, live }) => [git.trim(), live.trim()])).toEqual([
      ['image: web:1.4', 'image: web:1.5'],
    ]);
    expect(finding.changes).toMatchObject([{ file: "it's here/apps.yaml", line: expect.any(Number) }]);
    expect(history.map(({ from, what }) => `${from} ${what}`).sort()).toEqual(['audit-log annotate', 'monitor drift']);
    // The log is prod's.
    expect(await detail(WEB, 'flaky')).toMatchObject({ hasAuditLog: false, history: [{ from: 'monitor' }] });
  });

  test('a commit that adopts the change ends the drift, and one that is not synced is pending', async () => {
    repo.commit({ "it's here/apps.yaml": [withImage(objects[0]), ...objects.slice(1), configMap('new')] });
    await until('prod', { health: 'pending', counts: { 'in-sync': 5, pending: 1 } });
    repo.commit({ "it's here/apps.yaml": [withImage(objects[0]), ...objects.slice(1)] });
    await until('prod', { health: 'in-sync', coverage: { owned: 5 } });
  });

  test('a window on a Namespace that is not owned covers its objects', async () => {
    const body = { metadata: { annotations: { [BREAK_GLASS]: '<b>INC-1</b>' } } };
    await cluster.write('PATCH', namespace('shop'), { as: 'sam@example.com', groups: ['oncall'], body });
    await until('prod', { windows: [{ user: 'sam@example.com', reason: '<b>INC-1</b>' }], apps: [{ windows: 1 }] });
    expect(await detail(WEB)).toMatchObject({ row: { hasWindow: true }, windows: [{ resource: { name: 'shop' } }] });
  });

  test("no route has a Secret's value or a last-applied annotation, and no other object can be read", async () => {
    await cluster.patch(secret('db'), { stringData: { password: `${PASSWORD}!` } });
    await until('prod', { counts: { drifted: 1 } });
    await eventually(async () => expect((await detail('/Secret/shop/db')).history).toHaveLength(2));
    const answers = await Promise.all([detail('/Secret/shop/db'), api('objects'), api('fleet'), api('activity')]);
    expect(answers[0].lines).toContainEqual({ git: '  password: "***"', live: '  password: "***"', isDrift: true });
    expect(JSON.stringify(answers)).not.toMatch(new RegExp(`hunter2|${btoa('hunter2hu')}|last-applied`));
    await cluster.create(configMap('private'));
    expect(await detail('/ConfigMap/shop/private')).toEqual({ error: 'no such object is known' });
  });

  test('a cluster that hangs is marked stale, and catches up when it is back', async () => {
    await until('flaky', { counts: { drifted: 1 } });
    front.set('flaky', 'hang');
    await cluster.patch(secret('db'), { stringData: { password: PASSWORD } });
    await until('flaky', { health: 'unreachable', staleSince: expect.any(String), apps: [{ health: 'unreachable' }] });
    expect((await api('objects', { cluster: 'flaky' })).rows.map(({ isStale }) => isStale)).toEqual(
      Array(5).fill(true),
    );
    expect(await detail(WEB, 'flaky')).toMatchObject({ summary: 'in sync when it was last checked', lines: [] });
    await until('prod', { health: 'in-sync' });

    front.set('flaky', 'down');
    await until('flaky', { problems: [expect.stringContaining('cannot reach')], counts: { drifted: 1 } });
    front.set('flaky', undefined);
    await until('flaky', { health: 'in-sync', problems: [] });
    expect((await viewOf('flaky')).staleSince).toBeUndefined();
    expect((await detail('/Secret/shop/db', 'flaky')).history[0].summary).toContain('ended while the cluster was out');
  });

  test('a cluster that becomes forbidden is no longer in sync', async () => {
    await cluster.ok('delete clusterrolebinding flaky');
    // The API server checks a watch only when it opens.
    await eventually(async () => {
      front.cut('flaky', 'watch=1');
      expect((await viewOf('flaky')).problems.join()).toMatch(/answered 403|RBAC forbids/);
    });
    await eventually(async () => {
      const { rows } = await api('objects', { cluster: 'flaky' });
      expect(rows.map(({ isStale }) => isStale)).toEqual(Array(5).fill(true));
    });
    expect((await viewOf('flaky')).health).toBe('incomplete');
  });

  test('it has sent nothing but GET, and its restore command works in a shell on the one object', async () => {
    await cluster.patch(service('hello'), { spec: { selector: { app: 'other' } } });
    await cluster.patch(knativeService(), { spec: { template: { spec: { containers: [{ image: 'hello:3' }] } } } });
    await until('prod', { counts: { drifted: 2 } });
    expect(front.requests.length).toBeGreaterThan(100);
    expect(front.requests.filter((each) => !each.startsWith('GET '))).toEqual([]);

    const { command } = (await detail('/Service/shop/hello')).commands.find(({ action }) => action === 'restore');
    const script = `driftgate() { "${process.execPath}" "${MAIN}" "$@"; }; ${command.replace(front.kubeconfig, cluster.kubeconfig).replace('--context prod', '')} --yes`;
    execFileSync('sh', ['-c', script], { cwd: tempDir(), stdio: 'pipe' });
    await eventually(async () => {
      const { rows } = await api('objects', { cluster: 'prod', state: 'drifted' });
      expect(rows.map(({ id }) => id)).toEqual(['serving.knative.dev/Service/shop/hello']);
    });
  });

  test('it guards every route, and checks a query', async () => {
    const statusOf = (address, headers) =>
      new Promise((resolve) => get(address, { headers }, (response) => resolve(response.destroy().statusCode)));
    for (const route of ['', 'api/fleet', 'api/events']) {
      expect(await statusOf(url + route, { host: 'example.com' })).toBe(403);
      expect(await statusOf(`${new URL(url).origin}/${route}`)).toBe(403);
    }
    expect((await fetch(`${url}api/fleet`, { method: 'POST' })).status).toBe(405);
    expect((await fetch(url)).headers.get('content-security-policy')).toContain("default-src 'none'");
    expect(await api('objects', { limit: 501 })).toEqual({ error: 'querystring/limit must be <= 500' });
    expect(await api('objects', { state: 'fine' })).toHaveProperty('error');
  });

  test('a taken port is an error, and Ctrl-C ends it while a cluster hangs', async () => {
    const { port } = new URL(url);
    expect(await cluster.driftgate(['ui', '--port', port])).toEqual({
      status: 2,
      stdout: '',
      stderr: `driftgate: cannot listen on 127.0.0.1:${port}: address already in use; choose another --port\n`,
    });
    front.set('prod', 'hang');
    expect(await page.daemon.stop('SIGINT')).toBe(0);
    expect(page.daemon.log().trimEnd().split('\n')).toEqual([url, expect.stringContaining('until Ctrl-C')]);
  });
});
