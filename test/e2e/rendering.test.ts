// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Flux's variables are written this way.

import { chmodSync, existsSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { GateProcess } from '../../src/demo/gate-process.js';
import { objectId } from '../../src/kube/key.js';
import { readDocuments } from '../../src/yaml/read.js';
import { driftgate } from '../support/cli.js';
import { eventually } from '../support/eventually.js';
import { gitRepo, tempDir, toYaml, writeFiles } from '../support/files.js';
import { gitServer } from '../support/git-server.js';
import { configMap, deployment, edited, marked, withImage, withSpec } from '../support/objects.js';
import { describeWithRenderers, OVERLAYS, runRenderer } from '../support/renderers.js';
import { judged, knowledge, review } from '../support/reviews.js';
import { loadBaseline } from '../support/sources.js';

const load = (files, config) => loadBaseline([{ name: 'shop', repo: tempDir(files), ...config }]);
const manifestsOf = (baseline) => baseline.all().map(({ manifest }) => manifest);
const parsed = (text) => Array.from(readDocuments(text, 'output'), ({ value }) => value);

/** The line of a denial that says where in Git to make this edit. */
async function whereToEdit(baseline, kind, edit) {
  const { manifest, key } = baseline.all().findLast((each) => each.key.kind === kind && each.key.name !== 'settings');
  const live = { ...manifest, metadata: { ...manifest.metadata, namespace: key.namespace } };
  const { message } = await judged(review(live, edited(live, edit)), { ...knowledge(), baseline });
  return /^Edit (.*) in /m.exec(message)[1];
}

describeWithRenderers('Kustomize', () => {
  test('gives what kustomize itself builds', async () => {
    const built = parsed(runRenderer('kustomize', ['build', 'overlays/prod'], { cwd: tempDir(OVERLAYS) }));
    const baseline = await loadBaseline([{ repo: gitRepo(OVERLAYS).path, path: 'overlays/prod' }]);
    expect(built).toHaveLength(4);
    expect(manifestsOf(baseline)).toEqual(built);
  });

  test('from the root, overlays are rendered and their base is not', async () => {
    const { stdout } = await driftgate(['check', '--repo', tempDir(OVERLAYS), '-o', 'json']);
    expect(JSON.parse(stdout).sources).toMatchObject([
      {
        objects: 8,
        rendered: ['overlays/prod/kustomization.yaml', 'overlays/staging/kustomization.yaml'],
        skipped: [],
      },
    ]);
  });

  test('two overlays that make one object differently are an error that names both', async () => {
    const overlay = 'resources: [../base]\n';
    await expect(
      load({
        ...OVERLAYS,
        'a/kustomization.yaml': overlay,
        'b/kustomization.yaml': `${overlay}commonAnnotations: {a: b}`,
      }),
    ).rejects.toThrow(/^b\/kustomization.yaml: .* is also defined at a\/kustomization.yaml; .* pick one with --path$/);
  });

  test.each([
    ['Deployment', (_, c) => (c.image = 'x'), 'overlays/prod/kustomization.yaml:7'],
    ['Deployment', ({ spec }) => (spec.replicas = 1), 'overlays/prod/kustomization.yaml:10'],
    ['Deployment', (_, c) => (c.resources.limits.cpu = 2), 'overlays/prod/limits.yaml:10'],
    ['Deployment', (_, c) => (c.env[0].value = 'x'), 'overlays/prod/kustomization.yaml'],
    ['Service', ({ spec }) => (spec.ports[0].targetPort = 1), 'overlays/prod/port.yaml:3'],
    ['ConfigMap', ({ data }) => (data.DEBUG = 'x'), 'overlays/prod/kustomization.yaml:14'],
    ['ConfigMap', ({ data }) => (data['motd.txt'] = 'x'), 'overlays/prod/motd.txt'],
  ])('a denial for a %s points at what sets the value (%#)', async (kind, edit, place) => {
    const through = place.includes('kustomization') ? '' : ' (through overlays/prod/kustomization.yaml)';
    expect(await whereToEdit(await load(OVERLAYS, { path: 'overlays/prod' }), kind, edit)).toBe(place + through);
  });

  test('files as Windows saves them give the same objects', async () => {
    const windows = Object.entries(OVERLAYS).map(([name, content]) => {
      const text = typeof content === 'string' ? content : toYaml(...[content].flat());
      return [name, name.endsWith('.txt') ? text : Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le')];
    });
    expect(manifestsOf(await load(Object.fromEntries(windows)))).toEqual(manifestsOf(await load(OVERLAYS)));
  });

  test('variables are filled in after the build', async () => {
    const files = {
      'kustomization.yaml': 'resources: [a.yaml]',
      'a.yaml': withSpec(deployment(), { replicas: '${n}' }),
    };
    expect(manifestsOf(await load(files, { substitute: { n: '4' } }))[0].spec.replicas).toBe(4);
  });

  test('the renderer can be named, or switched off', async () => {
    const files = { 'kustomization.yaml': 'resources: [a.yaml]\nnamePrefix: x-', 'a.yaml': configMap('a') };
    expect((await load(files, { renderer: 'plain' })).all().map(({ key }) => key.name)).toEqual(['a']);
    await expect(load(files, { renderer: 'helm' })).rejects.toThrow('no Chart.yaml in "."');
  });

  test.each([
    ['resources: [gone.yaml]', 'kustomization.yaml:1: "gone.yaml" is not a file or kustomization in the source'],
    ['resources: [broken.yaml]', 'broken.yaml:2: invalid YAML'],
    ['resources: [a.yaml, a.yaml]', 'kustomization.yaml: kustomize: '],
    ['resorces: [a.yaml]', 'unknown field "resorces"'],
    ['helmCharts: [{name: x}]', 'helmCharts would run a plugin'],
  ])('%s is an error, and not an empty source', async (content, message) => {
    const files = { 'kustomization.yaml': content, 'a.yaml': configMap('a'), 'broken.yaml': 'kind: A\nb: [' };
    await expect(load(files)).rejects.toThrow(message);
  });

  test('nothing outside the source is read, by path or by link', async () => {
    const outer = tempDir({ 'outside.txt': 'canary', 'source/keep': '' });
    symlinkSync('../outside.txt', join(outer, 'source/link.txt'));
    for (const [file, message] of [
      ['../outside.txt', 'lies outside the source'],
      [join(outer, 'outside.txt'), 'lies outside the source'],
      ['key=../outside.txt', 'lies outside the source'],
      ['link.txt', 'is not a file or kustomization in the source'],
    ]) {
      const repo = join(outer, 'source');
      writeFiles(repo, { 'kustomization.yaml': { configMapGenerator: [{ name: 'c', files: [file] }] } });
      await expect(loadBaseline([{ repo }])).rejects.toThrow(message);
    }
  });

  test('a remote base is not fetched', async () => {
    const server = await gitServer(gitRepo(OVERLAYS));
    await expect(load({ 'kustomization.yaml': { resources: [`${server.url}//base`] } })).rejects.toThrow('not fetched');
    expect(server.fetches).toBe(0);
  });

  test('a plugin is not run', async () => {
    const ran = join(tempDir(), 'ran');
    const annotations = { 'config.kubernetes.io/function': 'exec: {path: ./plugin.sh}' };
    const repo = tempDir({
      'kustomization.yaml': 'generators: [plugin.yaml]',
      'plugin.yaml': { apiVersion: 'example.com/v1', kind: 'Plugin', metadata: { name: 'p', annotations } },
      'plugin.sh': `#!/bin/sh\ntouch ${ran}\n`,
    });
    chmodSync(join(repo, 'plugin.sh'), 0o755);
    await expect(loadBaseline([{ repo }])).rejects.toThrow('plugin.yaml: this would run a plugin');
    expect(existsSync(ran)).toBe(false);
  });
});

const chart = (templates, values = '', directory = 'chart') => ({
  [`${directory}/Chart.yaml`]: `apiVersion: v2\nname: ${directory}\nversion: 1.0.0\n`,
  [`${directory}/values.yaml`]: values,
  ...Object.fromEntries(Object.entries(templates).map(([name, text]) => [`${directory}/templates/${name}`, text])),
});
const template = (data, name = '{{ .Release.Name }}') =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\ndata:\n  ${data}\n`;
const ENDLESS = template('a: "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}"');

describeWithRenderers('Helm', () => {
  test('gives what helm itself renders, without the hooks', async () => {
    const repo = tempDir();
    runRenderer('helm', ['create', 'shop'], { cwd: repo });
    const rendered = parsed(runRenderer('helm', ['template', 'eu', 'shop', '-n', 'prod'], { cwd: repo }));
    const baseline = await loadBaseline([{ repo, defaultNamespace: 'prod', helm: { releaseName: 'eu' } }]);
    expect(rendered.map(({ kind }) => kind)).toEqual(['ServiceAccount', 'Service', 'Deployment', 'Pod']);
    expect(manifestsOf(baseline)).toEqual(rendered.slice(0, 3));
    expect(await whereToEdit(baseline, 'Deployment', (_, c) => (c.image = 'x'))).toBe(
      'shop/templates/deployment.yaml or its values (shop/values.yaml)',
    );
  });

  test('inline values win over value files, and later files over earlier', async () => {
    const files = {
      ...chart(
        { 'c.yaml': template('all: {{ .Values.a }}{{ .Values.b }}{{ .Values.c }}{{ .Values.d }}') },
        'a: a\nb: a',
      ),
      'chart/one.yaml': 'b: b\nc: b',
      'envs/two,2.yaml': 'c: c\nd: c',
    };
    const helm = { valueFiles: ['one.yaml', 'envs/two,2.yaml'], values: { d: 'd' } };
    const baseline = await load(files, { path: 'chart', helm });
    expect(baseline.all().map(({ key, manifest }) => [objectId(key), manifest.data.all])).toEqual([
      ['/ConfigMap/default/chart', 'abcd'],
    ]);
  });

  test('a random value is unknown, and its neighbours are not', async () => {
    const [{ data }] = manifestsOf(await load(chart({ 'c.yaml': template('a: x{{ randAlpha 20 }}\n  b: fixed') })));
    expect(data).toEqual({ a: Number.NaN, b: 'fixed' });
  });

  test('a dependency in the same source is used, and not rendered by itself', async () => {
    const files = { ...chart({}), ...chart({ 'c.yaml': template('a: b') }, '', 'common') };
    files['chart/Chart.yaml'] += 'dependencies: [{name: common, version: 1.0.0, repository: "file://../common"}]';
    expect((await load(files)).all().map(({ key, origin }) => `${key.name} ${origin.file}`)).toEqual([
      'chart common/templates/c.yaml',
    ]);
  });

  test('a link out of the source reads as nothing', async () => {
    const repo = tempDir(chart({ 'c.yaml': template('a: "{{ .Files.Get "link" }}"') }));
    symlinkSync(join(tempDir({ outside: 'canary' }), 'outside'), join(repo, 'chart/link'));
    expect(manifestsOf(await loadBaseline([{ repo }]))[0].data).toEqual({ a: '' });
  });

  test.each([
    [template('a: {{ required "set a" .Values.a }}'), {}, /^chart\/templates\/c.yaml:6: helm: .*set a/],
    [template('a: {{ .Values.no.such }}'), {}, /^chart\/templates\/c.yaml:6: helm: .*nil pointer/],
    [template('a: {{ if }}'), {}, /^chart\/templates\/c.yaml:6: helm: .*missing value for if/],
    [template('a: b: c'), {}, /^chart\/templates\/c.yaml: helm: .*YAML/],
    [
      template('a: b'),
      { helm: { valueFiles: ['../../x.yaml'] } },
      /the value file "..\/..\/x.yaml" is not in the source/,
    ],
    [ENDLESS, { renderTimeout: '500ms' }, /^chart\/Chart.yaml: rendering took over 0.5 s/],
  ])('a chart that does not render is an error (%#)', async (text, config, message) => {
    await expect(load(chart({ 'c.yaml': text }), config)).rejects.toThrow(message);
  });

  test('a missing helm is named', async () => {
    const { status, stderr } = await driftgate(['check', '--repo', tempDir(chart({}))], { env: { PATH: tempDir() } });
    expect([status, stderr]).toEqual([2, 'driftgate: chart/Chart.yaml: needs helm, which is not on the PATH\n']);
  });

  test('while a commit renders without end, the gate answers from the last good one', async () => {
    const repo = gitRepo(chart({ 'web.yaml': toYaml(deployment()) }));
    const gate = await GateProcess.launch(tempDir(), ['--repo', repo.path, '--poll', '100ms'], false);
    onTestFinished(() => gate.daemon.stop('SIGTERM'));
    await gate.ready();
    const good = repo.git('rev-parse', 'HEAD');
    repo.commit({ 'chart/templates/c.yaml': ENDLESS });
    const age = async () =>
      /^driftgate_baseline_age_seconds (.*)/m.exec(await (await fetch(`${gate.healthUrl}/metrics`)).text());
    await eventually(async () => expect(Number((await age())[1])).toBeGreaterThan(1));

    const web = marked.argocd(deployment());
    expect(await gate.review('/validate', JSON.stringify(review(web, withImage(web))))).toMatchObject({
      allowed: false,
    });
    expect(gate.auditEvents().at(-1).baseline.revision).toBe(good);
    expect(gate.daemon.log()).not.toContain('rendering took over');
  });
});
