// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Flux's variables are written this way.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { describeOnCluster, useCluster } from '../support/cluster.js';
import { gitRepo, tempDir, toYaml } from '../support/files.js';
import { configMap, deployment, edited, gitSource, policy, secret, service } from '../support/objects.js';
import { describeWithRenderers, OVERLAYS, runRenderer } from '../support/renderers.js';

describeOnCluster('driftgate adopt', () => {
  const cluster = useCluster({ controllers: false });
  const adopt = (repo, ...args) => cluster.driftgate(['adopt', '--repo', repo.path, ...args]);

  function commit(repo, patch) {
    execFileSync('git', ['apply', '--whitespace=nowarn'], { cwd: repo.path, input: patch });
    repo.commit();
  }

  /** Resolves to the patch, once it is committed and the object is in sync. */
  async function adopted(repo, ...args) {
    const { status, stdout, stderr } = await adopt(repo, ...args);
    expect([status, stderr], stdout).toEqual([0, '']);
    commit(repo, stdout);
    expect((await cluster.diff(repo.path, args)).findings).toEqual([]);
    return stdout;
  }

  test('keeps comments and formatting, and adds no defaults', async () => {
    const before = `# Ours.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 3  # see the capacity plan
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      # The front.
      - name: web
        image: 'web:1.4'
        env:
        - name: OLD
          value: x
        - name: KEPT   # for now
          value: z
---
${toYaml(service())}`;
    const repo = gitRepo({ 'größe 1/web.yaml': `\ufeff${before.replaceAll('\n', '\r\n')}` });
    await cluster.ok('apply -f -', { input: before });
    await cluster.ok('scale deployment/web --replicas=1');
    await cluster.ok('set env deployment/web OLD- DEBUG=yes');
    await cluster.ok(
      'patch deployment web -p {"spec":{"template":{"spec":{"containers":[{"name":"web","image":"web:1.5"},{"name":"log","image":"log:1"}]}}}}',
    );

    await adopted(repo, 'deployment/web');
    const after = before
      .replace('replicas: 3', 'replicas: 1')
      .replace('1.4', '1.5')
      .replace('        - name: OLD\n          value: x\n', '')
      .replace(
        'value: z\n',
        'value: z\n        - name: DEBUG\n          value: "yes"\n      - name: log\n        image: log:1\n',
      );
    expect(readFileSync(join(repo.path, 'größe 1/web.yaml'), 'utf8')).toBe(`\ufeff${after.replaceAll('\n', '\r\n')}`);
    expect(await adopt(repo, 'deployment/web')).toMatchObject({
      status: 0,
      stdout: '',
      stderr: expect.stringContaining('nothing to adopt'),
    });
  });

  test('leaves credentials out of the patch and of its context', async () => {
    const app = edited(deployment('app'), (_, c) => c.env.push({ name: 'DB_PASSWORD', value: 'canary-git' }));
    const objects = [app, secret('db', { url: 'canary-git' })];
    const repo = gitRepo({ 'a.yaml': objects });
    await cluster.apply(objects);
    await cluster.ok('set env deployment/app DB_PASSWORD=canary-live DEBUG=1');
    await cluster.ok('patch secret db -p {"stringData":{"url":"canary-live"}}');

    const result = await adopt(repo, 'deployment/app');
    expect(result).toMatchObject({
      status: 1,
      stdout: expect.stringContaining('+            - name: DEBUG'),
      stderr: expect.stringContaining('DB_PASSWORD'),
    });
    commit(repo, result.stdout);
    const ofSecret = await adopt(
      repo,
      'secret/db',
      '--policy',
      tempDir({ 'p.yaml': policy({ match: { kinds: ['Secret'] } }) }),
    );
    expect(ofSecret).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/^Secret shop\/db: not adopted: .*\n {2}data.url/),
    });
    expect(JSON.stringify([result, ofSecret])).not.toMatch(/canary|Y2FuYXJ5/);
  });

  test('offers no patch that would change another object through an anchor', async () => {
    const text =
      'apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: &d {k: v}}\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: *d}\n';
    const repo = gitRepo({ 'a.yaml': text });
    await cluster.ok('apply -f -', { input: text });
    await cluster.ok('patch configmap/a configmap/b -n default -p {"data":{"k":"w"}}');
    expect(await adopt(repo, 'configmap/a')).toMatchObject({
      status: 1,
      stdout: expect.stringContaining('would change more than this'),
    });
    await adopted(repo, 'configmap/b');
  });

  test('keeps variables, and escapes what would read as one', async () => {
    const repo = gitRepo({ 'a.yaml': configMap('vars', { env: '${env}', run: 'x' }) });
    const args = [
      'adopt',
      'configmap/vars',
      '--policy',
      tempDir({ 'p.yaml': gitSource({ repo: repo.path, substitute: { env: 'prod' } }) }),
    ];
    await cluster.apply(configMap('vars', { env: 'prod', run: 'x' }));
    await cluster.ok('patch configmap vars -p {"data":{"run":"${HOME}"}}');
    expect((await cluster.driftgate(args)).stdout).toContain('   env: ${env}\n-  run: x\n+  run: $${HOME}\n');
  });

  describeWithRenderers('from a rendered source', () => {
    test.each(['prod', 'staging'])('patches the overlay %s, and never its base', async (name) => {
      const repo = gitRepo(OVERLAYS);
      const target = `deployment/${name === 'prod' ? '' : 'try-'}web`;
      await cluster.ok(`create namespace ${name}`);
      await cluster.ok(['apply', '-n', name, '-k', join(repo.path, 'overlays', name)]);
      for (const change of [
        `set image ${target} web=web:2.1`,
        `scale ${target} --replicas=8`,
        `set env ${target} LOG_LEVEL=debug NEW=1`,
      ]) {
        await cluster.ok(`${change} -n ${name}`);
      }
      const patch = await adopted(repo, '-n', name, target);
      expect(patch.match(/^\+\+\+ .*/gm)).toEqual([`+++ b/overlays/${name}/kustomization.yaml`]);
      expect(patch.includes('+    newTag: "2.1"\n') && patch.includes('+    count: 8\n')).toBe(name === 'prod');
    });

    test('for a chart, lists the fields and says that values must be edited by hand', async () => {
      const repo = { path: tempDir() };
      runRenderer('helm', ['create', 'chart'], { cwd: repo.path });
      await cluster.ok('apply -f -', {
        input: runRenderer('helm', ['template', 'chart', 'chart', '--no-hooks'], { cwd: repo.path }),
      });
      await cluster.ok('scale deployment/chart --replicas=4 -n default');
      expect(await adopt(repo, 'deployment/chart')).toEqual({
        status: 1,
        stderr: '',
        stdout: `Deployment default/chart: not adopted: it comes from a Helm chart, so its values must be edited by hand (chart/values.yaml)
  spec.replicas  chart/templates/deployment.yaml
    - git:  1
    + live: 4
`,
      });
    });
  });
});
