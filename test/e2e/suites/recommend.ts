import { once } from 'node:events';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { issueCertificate } from '../../../src/tls/issue.js';
import { driftgate } from '../../support/cli.js';
import { gitRepo, tempDir, toYaml, writeFiles } from '../../support/files.js';
import {
  autoscaler,
  deployment,
  namespace,
  withContainer,
  withMetadata,
  withSpec,
  workload,
} from '../../support/objects.js';
import { describeWithPrometheus, startPrometheus } from '../../support/prometheus.js';
import { describeWithRenderers } from '../../support/renderers.js';

const END = Date.UTC(2026, 0, 5) / 1000;
const STEP = 300;
const STEPS = 500;
const MI = 2 ** 20;
const WINDOW = ['--until=2026-01-05', `--window=${STEPS * STEP}s`];
const ODD = 'a.b"c\\d|.*';

/** Each of 1 to 100, five times, in no order. */
const level = (step) => 1 + ((step * 37) % 100);

/** `cores` and `bytes` give the usage in each step. It is scraped twice in each, and at no step's edge. */
function usage(pod, container, cores, bytes, steps = STEPS, labels = {}) {
  const scrapes = (value) =>
    Array.from({ length: steps }, (_, step) =>
      [75, 225].map((offset) => [END - (steps - step) * STEP + offset, value(step, offset)]),
    ).flat();
  const before = [1000];
  for (let step = 0; step < steps; step++) before.push(before[step] + cores(step) * STEP);
  const own = { namespace: 'sized', pod, container, ...labels };
  return [
    {
      metric: 'container_cpu_usage_seconds_total',
      labels: own,
      points: scrapes((step, offset) => before[step] + cores(step) * offset),
    },
    { metric: 'container_memory_working_set_bytes', labels: own, points: scrapes(bytes) },
  ];
}
const varying = (pod, container, ...rest) =>
  usage(
    pod,
    container,
    (step) => level(step) / 100,
    (step) => level(step) * 10 * MI,
    ...rest,
  );
const steady = (pod, container, cores, mebibytes, ...rest) =>
  usage(
    pod,
    container,
    () => cores,
    () => mebibytes * MI,
    ...rest,
  );
const one = (kind, name) => workload(kind, name, { containers: [{ name: 'app', image: 'app:1' }] }, 'sized');

const SERIES = [
  ...varying('web-5d9f8c7b6-x7k2p', 'web'),
  ...varying('web-5d9f8c7b6-b4n8q', 'web'),
  ...varying('web-5d9f8c7b6-m2m2m', 'web', 100),
  // None of these is more of web: a second scrape job, the pod's own cgroup, and two other workloads.
  ...varying('web-5d9f8c7b6-x7k2p', 'web', STEPS, { job: 'again' }),
  ...steady('web-5d9f8c7b6-x7k2p', '', 9, 9000),
  ...steady('web-agent-x7k2p', 'web', 9, 9000),
  ...steady('web-api-5d9f8c7b6-x7k2p', 'web', 9, 9000),
  ...steady('db-0', 'app', 0.1, 1000),
  ...steady('new-5d9f8c7b6-x7k2p', 'app', 1, 100, 12),
  ...usage(
    'broken-0',
    'app',
    () => 0.5,
    () => Number.NaN,
  ),
  ...steady('hello-00002-deployment-5d9f8c7b6-x7k2p', 'user-container', 0.001, 1),
  ...steady(`${ODD}-0`, 'app', 0.2, 100),
  {
    metric: 'kube_horizontalpodautoscaler_status_current_replicas',
    labels: { namespace: 'sized', horizontalpodautoscaler: 'db' },
    points: Array.from({ length: STEPS }, (_, step) => [END - (STEPS - step) * STEP + 1, step === 7 ? 9 : 4]),
  },
];

export function recommendSuite(cluster) {
  describeWithPrometheus('recommend', { tags: 'long' }, () => {
    const web = withContainer(deployment('web', 'sized'), {
      resources: { requests: { cpu: 2 }, limits: { cpu: '4' } },
    });
    const scaler = (name, kind) =>
      withMetadata(autoscaler(name, { scaleTargetRef: { apiVersion: 'apps/v1', kind, name } }), { namespace: 'sized' });
    const FILES = {
      'web.yaml': `# The shop's front.\n${toYaml(web, scaler('web', 'Deployment'))}`,
      'db.yaml': [
        withMetadata(one('StatefulSet', 'db'), { labels: { tier: 'critical' } }),
        scaler('db', 'StatefulSet'),
      ],
      'others.yaml': [
        one('Deployment', 'new'),
        one('StatefulSet', 'broken'),
        one('DaemonSet', 'absent'),
        one('StatefulSet', ODD),
        workload('Service', 'hello', { containers: [{ image: 'hello:1' }] }, 'sized'),
      ],
    };
    const repo = tempDir(FILES);
    let url;

    const recommend = (args, { at = url, from = repo } = {}) =>
      driftgate(['recommend', '--prometheus', at, '--repo', from, ...WINDOW, ...args]);
    const advice = async (args, options) => {
      const { stdout, stderr, status } = await recommend(['-o', 'json', ...args], options);
      expect([status, stderr]).toEqual([0, '']);
      return Object.fromEntries(JSON.parse(stdout).workloads.map((each) => [each.resource.name, each]));
    };

    beforeAll(async () => {
      // Lower than any whole query of web needs, so that the window must be split to suit it.
      url = await startPrometheus(SERIES, ['--query.max-samples=1500']);
    });

    test('finds the known percentiles, adds the headroom of each tier, and says where it cannot', async () => {
      const found = await advice([]);
      expect(found.web).toMatchObject({
        headroom: 20,
        containers: [
          {
            name: 'web',
            file: 'web.yaml',
            cpu: {
              git: { requests: '2', limits: '4' },
              historySeconds: STEPS * STEP,
              observed: { requests: 950, limits: 1000 },
              recommended: { requests: '1140m', limits: '1200m' },
            },
            memory: {
              git: {},
              observed: { requests: 950 * MI, limits: 1000 * MI },
              recommended: { requests: '1140Mi', limits: '1200Mi' },
            },
          },
        ],
        autoscaler: {
          git: { minReplicas: 1, maxReplicas: 9 },
          observed: { low: 2, peak: 3 },
          recommended: { minReplicas: 2, maxReplicas: 4 },
        },
      });
      expect(found.db).toMatchObject({
        tier: 'critical',
        containers: [{ cpu: { recommended: { requests: '150m' } }, memory: { recommended: { limits: '1500Mi' } } }],
        autoscaler: {
          recommended: { minReplicas: 4, maxReplicas: 14 },
          note: expect.stringContaining('reached its maximum'),
        },
      });
      const outcome = (name) =>
        ['cpu', 'memory']
          .map((each) => found[name].containers[0][each])
          .map(({ recommended, note }) => recommended?.requests ?? note);
      expect(['new', 'broken', 'absent', 'hello', ODD].map(outcome)).toEqual([
        Array(2).fill('too little data: 60m, and 21h are needed'),
        ['600m', 'no data; left out 500 samples of NaN or out of range'],
        ['no data', 'no data'],
        ['10m', '16Mi'],
        ['240m', '120Mi'],
      ]);
    });

    test('takes other percentiles and headroom, and a window of more points than one query may have', async () => {
      const flags = ['--cpu-request-percentile=50', '--memory-limit-percentile=99', '--no-cpu-limit', '--headroom=0'];
      const { cpu, memory } = (await advice([...flags, '--window=60d', 'deployment/web'])).web.containers[0];
      expect([cpu.recommended, memory.recommended]).toEqual([
        { requests: '500m' },
        { requests: '950Mi', limits: '990Mi' },
      ]);
    });

    test('prints the result beside what Git says', async () => {
      const { stdout } = await recommend(['deployment']);
      expect(stdout.split('\n').map((line) => line.replace(/ +/g, ' '))).toEqual(
        expect.arrayContaining([
          'Deployment sized/web (20% headroom)',
          ' web requests.cpu 2 1140m p95 950m in 42h',
          ' HPA web maxReplicas 9 4 peak 3',
          ' app requests.memory - - too little data: 60m, and 21h are needed',
          `2 containers, 1 with too little data. From 42h of history up to 2026-01-05T00:00:00Z, at ${url}.`,
        ]),
      );
    });

    test('its patch applies and then passes its Guardrail, which the gate enforces', async () => {
      const git = gitRepo(FILES);
      const [plan, patch] = await Promise.all(
        ['guardrail', 'patch'].map((output) => recommend(['-o', output], { from: git.path })),
      );
      expect([plan.status, patch.status, plan.stderr]).toEqual([
        0,
        0,
        expect.stringContaining('sized/new, app cpu: too little data'),
      ]);
      const policies = tempDir({ 'plan.yaml': plan.stdout });
      const check = () => driftgate(['check', '--repo', git.path, '--policy', policies]);
      expect(await check()).toMatchObject({ status: 1, stdout: expect.stringContaining('"4" must be at most 1200m') });

      git.git('apply', join(tempDir({ patch: patch.stdout }), 'patch'));
      git.commit();
      expect(git.git('show', 'HEAD:web.yaml')).toMatch(
        /^# The shop's front.*cpu: 1140m.*maxReplicas: 4\n {2}minReplicas: 2/s,
      );
      expect((await check()).status).toBe(0);
      expect(await recommend(['-o', 'patch'], { from: git.path })).toMatchObject({
        stdout: '',
        stderr: expect.stringContaining('Git already has'),
      });

      await cluster.create(namespace('sized'));
      await cluster.startGate(['--policy', policies, '--no-scan']);
      const sizedAt = (cpu) =>
        withContainer(web, {
          resources: { requests: { cpu: '1140m', memory: '1140Mi' }, limits: { cpu, memory: '1200Mi' } },
        });
      const refusal = async (object) => (await cluster.write('POST', object)).refusal;
      expect(await refusal(sizedAt('1201m'))).toContain('must be at most 1200m (sized_deployment_web_web: cpu.max)');
      expect(await refusal(withSpec(scaler('web', 'Deployment'), { maxReplicas: 5 }))).toContain('must be at most 4');
      expect([await refusal(sizedAt('1.2')), await refusal(deployment('other', 'sized'))]).toEqual([
        undefined,
        undefined,
      ]);
    });

    describeWithRenderers('for a rendered source', () => {
      test('it patches the overlay, and names what a chart leaves to be done by hand', async () => {
        const git = gitRepo({
          'base/web.yaml': FILES['web.yaml'],
          'base/kustomization.yaml': 'resources: [web.yaml]\n',
          'prod/kustomization.yaml': 'resources: [../base]\n',
          'chart/Chart.yaml': { apiVersion: 'v2', name: 'db', version: '1.0.0' },
          'chart/templates/db.yaml': FILES['db.yaml'][0],
        });
        const { status, stdout, stderr } = await recommend(['-o', 'patch'], { from: git.path });
        expect([status, stderr]).toEqual([
          1,
          expect.stringMatching(/sized\/db is not in the patch: .*no value of the chart was found/),
        ]);
        git.git('apply', join(tempDir({ patch: stdout }), 'patch'));
        expect(git.git('diff', '--name-only')).toBe('prod/kustomization.yaml');
        git.commit();
        const { containers, autoscaler } = (await advice(['--path=prod'], { from: git.path })).web;
        expect([containers[0].memory.git, autoscaler.git]).toEqual([
          containers[0].memory.recommended,
          autoscaler.recommended,
        ]);
      });
    });

    test('sends a token over TLS, and names each fault without the token', async () => {
      const { ca, cert, key } = await issueCertificate(['127.0.0.1']);
      const proxy = createServer({ cert, key }, async (request, response) => {
        const [, route, rest] = /^\/(\w+)(.*)/.exec(request.url);
        const { authorization, 'content-type': type } = request.headers;
        const body = await text(request);
        if (route === 'silent') return;
        if (route === 'echo')
          return response.writeHead(500).end(JSON.stringify({ error: `bad header ${authorization.slice(7)}` }));
        if (authorization !== 'Bearer let-me-in') return response.writeHead(401).end();
        const answer = await fetch(url + rest, { method: 'POST', body, headers: { 'content-type': type } });
        response.writeHead(answer.status).end(await answer.text());
      });
      await once(proxy.listen(0, '127.0.0.1'), 'listening');
      onTestFinished(() => proxy.close().closeAllConnections());
      const behind = (route) => `https://127.0.0.1:${proxy.address().port}/${route}/`;
      const files = writeFiles(tempDir(), { ca, token: 'let-me-in\r\n' });
      const [withCa, withToken] = [`--prometheus-ca-file=${files}/ca`, `--prometheus-token-file=${files}/token`];
      expect((await advice([withCa, withToken, 'statefulset/db'], { at: behind('prom') })).db.tier).toBe('critical');

      const faults = [
        [behind('prom'), [withCa], 'answered 401; check --prometheus-token-file'],
        [behind('prom'), [withToken], 'give its CA with --prometheus-ca-file'],
        [behind('silent'), [withCa, '--timeout=300ms'], 'gave no answer in 0.3 s'],
        [behind('echo'), [withCa, withToken], 'answered 500: bad header ***'],
        ['http://user:let-me-in@127.0.0.1:1', [], 'cannot reach Prometheus at http://127.0.0.1:1: connection refused'],
        [`${url}/graph`, [], 'give the base URL'],
        [url, ['--series-label=cluster="}'], 'has no container_cpu_usage_seconds_total'],
        [url, ['deployment/new', '-o', 'guardrail'], 'no workload has enough history'],
      ];
      for (const [at, args, message] of faults) {
        const { status, stdout, stderr } = await recommend(args, { at });
        expect([status, stdout, stderr]).toEqual([2, '', expect.stringContaining(message)]);
        expect(stderr).not.toContain('let-me-in');
      }
    });
  });
}
