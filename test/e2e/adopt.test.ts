// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Flux's variables are written this way.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { application } from '../support/argocd.js';
import { chartFiles } from '../support/charts.js';
import { describeOnCluster, useCluster } from '../support/cluster.js';
import { gitRepo, tempDir, toYaml } from '../support/files.js';
import { gitServer } from '../support/git-server.js';
import { configMap, deployment, edited, gitSource, policy, secret, service, withMetadata } from '../support/objects.js';
import { openCrdOf } from '../support/open-crd.js';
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
    beforeAll(() => cluster.installCrd(openCrdOf(application('shop', {}, 'shop'))));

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
      const files = ['kustomization.yaml', ...(name === 'prod' ? ['limits.yaml'] : [])];
      expect(patch.match(/^\+\+\+ .*/gm).sort()).toEqual(files.map((file) => `+++ b/overlays/${name}/${file}`));
      for (const line of ['+    newTag: "2.1"\n', '+    count: 8\n']) expect(patch).toContain(line);
    });

    test('for a chart, edits its values, and lists the field that no value sets', async () => {
      const repo = gitRepo();
      runRenderer('helm', ['create', 'chart'], { cwd: repo.path });
      repo.commit();
      await cluster.ok('apply -f -', {
        input: runRenderer('helm', ['template', 'chart', 'chart', '--no-hooks'], { cwd: repo.path }),
      });
      await cluster.ok('patch deployment/chart -n default -p {"spec":{"replicas":4,"minReadySeconds":5}}');
      const { status, stdout, stderr } = await adopt(repo, 'deployment/chart');
      expect([status, stdout.match(/^[+-].*/gm)]).toEqual([
        1,
        ['--- a/chart/values.yaml', '+++ b/chart/values.yaml', '-replicaCount: 1', '+replicaCount: 4'],
      ]);
      expect(stderr).toContain(
        'not adopted: no value of the chart was found that sets this; see its template, chart/templates/deployment.yaml\n  spec.minReadySeconds',
      );
    });

    test('for an Application, patches the repository of its values, or names its ApplicationSet and the value', async () => {
      const template = toYaml(configMap('panel', { colour: '{{ .Values.colour }}' }));
      const charts = gitRepo(chartFiles('panel', { 'panel.yaml': template }, { values: 'colour: grey\n' }));
      const values = gitRepo({ 'prod.yaml': 'colour: blue\n' });
      const [{ url: chartUrl }, { url: valuesUrl }] = [await gitServer(charts), await gitServer(values)];
      const sources = [
        { repoURL: chartUrl, path: 'panel', helm: { valueFiles: ['$values/prod.yaml'] } },
        { repoURL: valuesUrl, ref: 'values' },
      ];
      const owner = { apiVersion: 'argoproj.io/v1alpha1', kind: 'ApplicationSet', name: 'all', uid: 'a' };
      const app = withMetadata(application('shop', { sources }, 'shop'), { ownerReferences: [owner] });
      await cluster.ok('apply -f -', { input: toYaml(app, configMap('panel', { colour: 'red' })) });

      const { status, stdout, stderr } = await cluster.driftgate(['adopt', 'configmap/panel']);
      expect([status, stdout], stderr).toEqual([
        0,
        '--- a/prod.yaml\n+++ b/prod.yaml\n@@ -1,1 +1,1 @@\n-colour: blue\n+colour: red\n',
      ]);
      expect(stderr).toContain(`the patch is for ${valuesUrl.replace(/\.git$/, '').replace('http://', '')}`);

      app.spec.sources[0].helm.parameters = [{ name: 'colour', value: 'green' }];
      await cluster.ok('apply -f -', { input: app });
      expect((await cluster.driftgate(['adopt', 'configmap/panel'])).stdout).toContain(
        'this takes the value colour: "red", but Application shop/shop is generated by ApplicationSet all',
      );
    });

    test("for an Application's image, says that the app is not in Git, or patches the repository that has it", async () => {
      const cart = deployment('cart');
      const overlay = gitRepo({ 'cart/kustomization.yaml': 'resources: [cart.yaml]\n', 'cart/cart.yaml': cart });
      const source = { repoURL: (await gitServer(overlay)).url, path: 'cart', kustomize: { images: ['web:2'] } };
      const app = application('cart', { source }, 'shop');
      const live = edited(cart, (_, container) => Object.assign(container, { image: 'web:3', workingDir: '/tmp' }));
      await cluster.ok('apply -f -', { input: toYaml(app, live) });

      expect(await cluster.driftgate(['adopt', 'deployment/cart'])).toMatchObject({
        status: 1,
        stdout: expect.stringMatching(/^\+\+\+ b\/cart\/cart.yaml$.*workingDir/ms),
        stderr: expect.stringContaining('Application shop/cart is in no repository that driftgate reads'),
      });

      const { url } = await gitServer(gitRepo({ 'cart.yaml': app }));
      await cluster.ok('apply -f -', { input: application('root', { source: { repoURL: url, path: '.' } }, 'shop') });
      const { status, stdout, stderr } = await cluster.driftgate(['adopt', 'deployment/cart']);
      expect([status, stdout.match(/^\+\+\+ .*/gm)], stderr).toEqual([0, ['+++ b/cart.yaml']]);
      expect(stdout).toMatch(/^\+ +- web:3$.*workingDir/ms);
      expect(stderr).toContain(`the patch is for ${url.replace(/\.git$/, '').replace('http://', '')}`);
    });
  });
});
