// The built executable, over real HTTPS, with no cluster.
import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import supertest from 'supertest';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { FRESH_MS } from '../../src/baseline/tracker.js';
import { GateProcess } from '../../src/demo/gate-process.js';
import { eventually } from '../support/eventually.js';
import { gitRepo, tempDir, toYaml, writeFiles } from '../support/files.js';
import { gitServer } from '../support/git-server.js';
import { configMap, deployment, gitSource, marked, policy, withImage } from '../support/objects.js';
import { review, scaleReview } from '../support/reviews.js';

const edit = JSON.stringify(review(deployment(), withImage(deployment())));

async function launch(args, directory = tempDir()) {
  const gate = await GateProcess.launch(directory, args, false);
  onTestFinished(() => gate.daemon.stop('SIGTERM'));
  return gate;
}

const reasonFor = async (gate, body = edit) => (await gate.review('/validate', body)).auditAnnotations.reason;

test('a server that starts with a broken file protects its objects and the rest, and logs the file', async () => {
  const repo = tempDir({ 'web.yaml': deployment(), 'c.yaml': `${toYaml(configMap('c'))}bad: [` });
  const gate = await launch(['--repo', repo, '--mode', 'enforce']);
  await gate.ready();
  const change = JSON.stringify(review(configMap('c'), configMap('c', { colour: 'pink' })));
  expect([await reasonFor(gate), await reasonFor(gate, change)]).toEqual(['manual-change', 'manual-change']);
  expect(gate.daemon.log()).toMatch(/c.yaml:\d+: invalid YAML.*the other files are in use/);
});

describe('the routes', () => {
  let gate;
  const post = (route = '/validate') =>
    supertest(gate.url)
      .post(route)
      .ca(readFileSync(join(gate.certDir, 'ca.crt')))
      .type('json');

  beforeAll(async () => {
    gate = await GateProcess.launch(tempDir(), ['--repo', tempDir({ 'web.yaml': deployment() })], false);
    await gate.ready();
  });
  afterAll(() => gate.daemon.stop());

  test('a denial is a 200 that holds a 403, and its audit line is written by then', async () => {
    const { body } = await post('/validate?timeout=10s').send(edit).expect(200);
    expect(body).toEqual({
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      response: {
        uid: 'uid-1',
        allowed: false,
        status: { code: 403, reason: 'Forbidden', message: expect.stringContaining('Edit web.yaml:18 in') },
        auditAnnotations: { decision: 'deny', reason: 'manual-change' },
      },
    });
    await post('/mutate').send(edit).expect(200);
    expect(gate.auditEvents()).toMatchObject([{ v: 1, uid: 'uid-1', decision: 'deny' }]);
  });

  test('with no cluster, the parent of a Scale is known from Git', async () => {
    expect(await reasonFor(gate, JSON.stringify(scaleReview(3, 5)))).toBe('manual-change');
  });

  const without = (field) => JSON.stringify(review(deployment(), deployment(), { [field]: undefined }));

  test.each([
    ['', 'not valid JSON'],
    ['{"password": canary}', 'not valid JSON'],
    ['[]', 'expected an AdmissionReview of admission.k8s.io/v1'],
    ['{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}', 'the review has no request'],
    [without('uid'), 'request.uid is missing'],
    [without('kind'), 'request.kind.kind is missing'],
    [without('userInfo'), 'request.userInfo is missing'],
    [without('oldObject'), 'request.oldObject must be an object'],
    [without('operation'), 'request.operation must be one of CREATE, UPDATE, DELETE, CONNECT'],
    ['['.repeat(5_000_000), 'nested deeper than 200 levels'],
  ])('a malformed review gets 400 and a reason (%#)', async (body, message) => {
    for (const route of ['/validate', '/mutate'])
      await post(route).send(body).expect(400, { statusCode: 400, message });
  });

  test('another content type gets 415', () =>
    post()
      .type('text')
      .send(edit)
      .expect(415, /application\/json/));

  test("a user's text stays on its audit line", async () => {
    const user = 'a\n{"v":1}\u2028\u009b';
    await post()
      .send(review(configMap(), configMap(), { user }))
      .expect(200);
    expect(gate.auditEvents().at(-1).user.username).toBe(user);
    expect(gate.auditLines().at(-1)).toMatch(/^[ -~]+$/);
  });

  test('the metrics port answers probes, and counts decisions', async () => {
    await supertest(gate.healthUrl).get('/healthz').expect(200);
    await supertest(gate.healthUrl).post('/validate').expect(404);
    await supertest(gate.healthUrl)
      .get('/metrics')
      .expect(200, /driftgate_decisions_total\{decision="allow",reason="unmanaged"\} 1\n/);
  });
});

test('certificates are made once, and the audit log is appended to', async () => {
  const directory = tempDir();
  const serials = [];
  for (const expectedLines of [1, 2]) {
    const gate = await launch([], directory);
    await gate.ready();
    expect(await reasonFor(gate, JSON.stringify(review(marked.flux(configMap()))))).toBe('manual-change');
    expect(gate.auditLines()).toHaveLength(expectedLines);
    serials.push(new X509Certificate(readFileSync(join(gate.certDir, 'tls.crt'))).serialNumber);
    expect(statSync(join(gate.certDir, 'tls.key')).mode & 0o777).toBe(0o600);
    expect(await gate.daemon.stop('SIGTERM')).toBe(0);
  }
  expect(serials).toEqual([expect.stringMatching(/^[0-7]/), serials[0]]);
});

test('it is unready until the first load, polls, outlives a hung server, and never shows the credentials', async () => {
  const repo = gitRepo({ 'web.yaml': deployment() });
  const server = await gitServer(repo, 'bot:canary');
  server.state = 'down';
  const gate = await launch(['--repo', `http://bot:canary@${server.host}/shop.git`, '--poll', '200ms']);
  await eventually(() => expect(gate.daemon.log()).toContain('not ready: waiting for the source'));
  await supertest(gate.healthUrl).get('/readyz').expect(503, 'the baseline is not loaded yet\n');
  await supertest(gate.healthUrl).get('/healthz').expect(200);

  server.state = 'up';
  await gate.ready();
  const revision = repo.commit({ 'settings.yaml': configMap() });
  await eventually(() => expect(gate.daemon.log()).toContain(revision));

  server.state = 'down';
  await eventually(() => expect(gate.daemon.log()).toMatch(/"age":"\d+s".*keeping the last good baseline/));
  server.state = 'hung';
  await setTimeout(FRESH_MS);
  const { status } = await gate.review('/validate?timeout=1s', edit);
  expect(status.message).toMatch(
    new RegExp(`in ${server.host}/shop \\(main, ${revision.slice(0, 7)}\\).\nGet the patch.*\n.*Git is \\d+s old`),
  );
  await supertest(gate.healthUrl).get('/readyz').expect(200);

  expect(await gate.daemon.stop('SIGTERM')).toBe(0);
  expect([status.message, gate.daemon.log(), ...gate.auditLines()].join()).not.toContain('canary');
});

test('a source that never loaded shows only in the denials of objects that no source declares', async () => {
  const [good, down] = [await gitServer(gitRepo({ 'web.yaml': deployment() })), await gitServer(gitRepo())];
  down.state = 'down';
  const policy = tempDir({ 'sources.yaml': gitSource({ repo: down.url }) });
  const gate = await launch(['--repo', good.url, '--policy', policy, '--startup-wait', '2s']);
  await gate.ready();

  const declared = await gate.review('/validate', edit);
  expect(declared.status.message).toMatch(/Edit web\.yaml:\d+ in .*\)\.\nGet the patch.*$/);
  const undeclared = await gate.review('/validate', JSON.stringify(review(marked.flux(configMap()))));
  expect(undeclared.status.message).toContain('driftgate has no baseline');
  expect(gate.auditEvents().map(({ incomplete }) => incomplete)).toEqual([
    undefined,
    ['no baseline: a source has not loaded'],
  ]);
});

test('a conflict between sources is logged and counted until a commit resolves it', async () => {
  const [first, second] = [tempDir({ 'web.yaml': deployment() }), tempDir({ 'c.yaml': configMap() })];
  const policy = tempDir({ 'sources.yaml': gitSource({ repo: second }) });
  const gate = await launch(['--repo', first, '--policy', policy, '--poll', '100ms']);
  await gate.ready();
  const metrics = async () => (await supertest(gate.healthUrl).get('/metrics')).text;

  writeFiles(second, { 'web.yaml': withImage(deployment()) });
  await eventually(() => expect(gate.daemon.log()).toMatch(/Deployment shop.web is also defined.*conflicts with/));
  expect(await metrics()).toMatch(/^driftgate_source_conflicts\{source=".+"\} 1$/m);
  expect(await reasonFor(gate)).toBe('manual-change');

  writeFiles(first, { 'web.yaml': null });
  await eventually(async () => expect(await metrics()).not.toMatch(/^driftgate_source_conflicts/m));
  expect(await reasonFor(gate)).toBe('matches-git');
});

test('a background promise that rejects is logged, and the gate goes on deciding', async () => {
  const preload = "process.on('SIGUSR2', () => void Promise.reject(new Error('planted')));";
  vi.stubEnv('NODE_OPTIONS', `--require ${join(tempDir({ 'plant.cjs': preload }), 'plant.cjs')}`);
  const gate = await launch([]).finally(() => vi.unstubAllEnvs());
  await gate.ready();
  process.kill(gate.daemon.pid, 'SIGUSR2');
  await eventually(() => expect(gate.daemon.log()).toMatch(/planted.*a background task failed/));
  expect(await reasonFor(gate)).toBe('unmanaged');
  expect(await gate.daemon.stop('SIGTERM')).toBe(0);
});

test('a GitSource is reloaded with the policy, and one that does not load changes nothing', async () => {
  const directory = tempDir({ 'policy/all.yaml': policy({}), 'manifests/web.yaml': deployment() });
  const gate = await launch(['--policy', join(directory, 'policy')]);
  await gate.ready();
  expect(await reasonFor(gate)).toBe('unmanaged');

  await gate.reloading(async () =>
    writeFiles(directory, { 'policy/source.yaml': gitSource({ repo: '../manifests' }) }),
  );
  expect(await reasonFor(gate)).toBe('manual-change');

  writeFiles(directory, {
    'policy/source.yaml': [gitSource({ repo: '../manifests', path: 'typo' }), policy({ mode: 'audit' }, 'lax')],
    'policy/all.yaml': null,
  });
  await eventually(() =>
    expect(gate.daemon.log()).toMatch(/source\.yaml:1: .*no files under the path.*keeping the old policy/),
  );
  expect((await gate.review('/validate', edit)).allowed).toBe(false);
});

test.skipIf(!existsSync('/dev/full'))('on a full disk it keeps deciding, and the event goes to stderr', async () => {
  const gate = await launch(['--audit-log', '/dev/full']);
  await gate.ready();
  expect(await reasonFor(gate)).toBe('unmanaged');
  expect(gate.daemon.log()).toMatch(/cannot write the audit log.*\n(?:.*\n)*\{"v":1,"type":"admission"/);
  // The start is an event too.
  await supertest(gate.healthUrl)
    .get('/metrics')
    .expect(200, /driftgate_audit_write_errors_total 2\n/);
});
