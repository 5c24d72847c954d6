// Patches to Helm values, with the real helm, kustomize and git. The apps are read from a checkout, with no cluster.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { adaptersFor } from '../../src/baseline/discover/adapters.js';
import { CheckoutFetcher, followApps } from '../../src/baseline/discover/checkout.js';
import { containersOf } from '../../src/compare/containers.js';
import { adopt } from '../../src/recovery/adopt.js';
import { patchSource } from '../../src/recovery/source-patch.js';
import { patchFrom } from '../../src/tools/recommend/to-patch.js';
import { application } from '../support/argocd.js';
import { chartFiles } from '../support/charts.js';
import { gitRepo, toYaml } from '../support/files.js';
import { fluxSource, kustomization } from '../support/flux-objects.js';
import { MemoryCluster, scanOf } from '../support/memory-cluster.js';
import { autoscaler, configMap, edited, secret } from '../support/objects.js';
import { describeWithRenderers } from '../support/renderers.js';
import { track } from '../support/sources.js';

const URL = 'https://git.invalid/shop';
const CANARY = 'canary-4f1d9Xq';
const WEB = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-{{ .Chart.Name }}
  labels: {app.kubernetes.io/version: {{ .Values.image.tag | default .Chart.AppVersion | quote }} }
spec:
  replicas: {{ .Values.replicaCount }}
  revisionHistoryLimit: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations:
        checksum/colour: {{ .Values.colour | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      containers:
        - name: web
          image: {{ .Values.global.registry }}/{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          args: ["--port={{ .Values.port }}"]
          env:
            - {name: UPSTREAM, value: "db/{{ .Values.upstream }}"}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          resources: {{ toYaml .Values.resources | nindent 12 }}
`;
const SETTINGS = `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-settings}
data: {colour: {{ .Values.colour }}, port: "{{ .Values.port }}"}
`;
const DEFAULTS = `# How many.
replicaCount: 1  # one will do
global:
  registry: registry.example.com
image:
  repository: web
  tag: ""
port: 8080
colour: blue
upstream: none
resources: {}
`;
const CHART = chartFiles(
  'shop',
  { 'web.yaml': WEB, 'settings.yaml': SETTINGS },
  { values: DEFAULTS, appVersion: '1.4' },
);

const scale = (object) => (object.spec.replicas = 4);
const setTag = (_, container) => (container.image = 'registry.example.com/web:1.10');
const both = (...args) => [scale, setTag].map((each) => each(...args));
const addEnv = (_, container) => container.env.push({ name: 'DEBUG', value: 'yes' });

async function stateOf(repo, source) {
  const config = { name: 'shop', repo: repo.path, ...source };
  const tracker = await track(config);
  if (source.path !== 'apps') return tracker.current;
  const fetcher = new CheckoutFetcher(config, {});
  onTestFinished(() => fetcher.close());
  await followApps(tracker, fetcher, adaptersFor({}));
  return tracker.current;
}

/** Resolves to the patch with its changed lines, once git has applied it. */
async function patched(files, source, edit, name = 'prod-shop') {
  const repo = gitRepo({ ...CHART, ...files });
  const { baseline, catalog } = await stateOf(repo, source);
  const declared = baseline.all().find(({ key }) => key.name === name);
  const result = await patchSource(baseline, [{ declared, manifest: edited(declared.manifest, edit) }], catalog);
  execFileSync('git', ['apply', '--whitespace=nowarn'], { cwd: repo.path, input: result.patch });
  const read = (file) => readFileSync(join(repo.path, file), 'utf8');
  return { ...result, lines: result.patch.match(/^[+-](?![+-]{2} [ab]\/).*/gm), read };
}

describeWithRenderers('Helm values', () => {
  const alone = { path: 'shop', helm: { releaseName: 'prod' } };
  const withFile = { path: 'shop', helm: { releaseName: 'prod', valueFiles: ['prod.yaml'] } };
  const APPS = { path: 'apps' };

  test("a chart's own values keep their comments, and what follows is named", async () => {
    const { read, notes } = await patched({}, alone, both);
    expect(read('shop/values.yaml')).toBe(DEFAULTS.replace(': 1 ', ': 4 ').replace('""', '"1.10"'));
    expect(notes).toEqual([
      "shop/values.yaml has the chart's defaults, so this reaches any other release of the chart too",
      'the chart derives metadata.labels["app.kubernetes.io/version"] of Deployment default/prod-shop from these values, so that changes too',
    ]);
  });

  test('an empty values file takes blocks that are empty or not even listed by default', async () => {
    const { read } = await patched({ 'prod.yaml': '' }, withFile, (object, container) => {
      addEnv(object, container);
      container.resources = { limits: { memory: '1Gi' } };
      object.spec.template.metadata.annotations['example.com/team'] = 'true';
    });
    expect(read('prod.yaml')).toBe(`extraEnv:
  - name: DEBUG
    value: "yes"
podAnnotations:
  example.com/team: "true"
resources:
  limits:
    memory: 1Gi
`);
  });

  test("a Service's port is set, although it is the key of its item", async () => {
    const files = {
      'shop/templates/service.yaml': `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{name: http, port: {{ .Values.service.port }} }]}}`,
      'prod.yaml': 'service:\n  port: 80\n',
    };
    const { lines } = await patched(files, withFile, ({ spec }) => (spec.ports[0].port = 81), 'web');
    expect(lines).toEqual(['-  port: 80', '+  port: 81']);
  });

  test('a checksum follows the ConfigMap', { tags: ['long'] }, async () => {
    const { lines, notes } = await patched(
      { 'prod.yaml': 'colour: red\n' },
      withFile,
      ({ data }) => (data.colour = 'green'),
      'prod-settings',
    );
    expect(lines).toEqual(['-colour: red', '+colour: green']);
    expect(notes).toEqual([expect.stringContaining('annotations["checksum/colour"] of Deployment default/prod-shop')]);
  });

  test.each([
    [
      'that no value sets',
      (object) => (object.spec.revisionHistoryLimit = 5),
      'spec.revisionHistoryLimit: no value of the chart was found that sets this; see its template, shop/templates/web.yaml',
    ],
    [
      'whose value sets more',
      (_, container) => (container.args = ['--port=9090']),
      'this takes the value port: 9090, but that also changes data.port of ConfigMap default/prod-settings',
    ],
  ])('a field %s is refused', async (_, edit, reason) => {
    await expect(patched({}, alone, edit)).rejects.toThrow(reason);
  });

  test("a subchart's value goes under its alias, and a global one at the top", async () => {
    const dependencies = [{ name: 'shop', alias: 'front', version: '1.0.0', repository: 'file://../shop' }];
    const files = { ...chartFiles('all', {}, { dependencies, values: 'replicaCount: 1\n' }), 'prod.yaml': '{}\n' };
    const edit = (object, container) => {
      scale(object);
      container.image = 'mirror.example.com/web:1.4';
    };
    const { read } = await patched(files, { ...withFile, path: 'all' }, edit, 'prod-front');
    expect(read('prod.yaml')).toBe('front:\n  replicaCount: 4\nglobal:\n  registry: mirror.example.com\n');
  });

  test('a list with a credential is not copied into a patch', async () => {
    const files = {
      'shop/values.yaml': `${DEFAULTS}extraEnv: [{name: DB_PASSWORD, value: ${CANARY}}]\n`,
      'prod.yaml': 'port: 1\n',
    };
    await expect(patched(files, withFile, addEnv)).rejects.toThrow(
      /^a Secret value or a credential never goes into a patch$/,
    );
  });

  test('adopt patches an object that has a random value, and leaves that value out', async () => {
    const template = WEB.replace('{{ .Values.colour | sha256sum }}', '{{ randAlphaNum 8 | quote }}');
    const desired = await stateOf(gitRepo({ ...CHART, 'shop/templates/web.yaml': template }), alone);
    const { manifest } = desired.baseline.all().find(({ key }) => key.kind === 'Deployment');
    const live = edited(manifest, (object) => {
      scale(object);
      object.metadata.namespace = 'default';
      object.spec.template.metadata.annotations['checksum/colour'] = CANARY;
    });
    const cluster = new MemoryCluster([live]);
    let drifted;
    await scanOf(cluster, desired, { onInspection: (each) => each.object && (drifted = each) });
    const { patch, left } = await adopt(drifted, desired.baseline, cluster);
    expect([patch.match(/^\+\w.*/gm), left]).toEqual([['+replicaCount: 4  # one will do'], []]);
  });

  test("recommend patches a chart's values, without the object that has none", async () => {
    const hpa = toYaml(autoscaler('prod-shop'));
    const desired = await stateOf(gitRepo({ ...CHART, 'shop/templates/hpa.yaml': hpa }), alone);
    const [declared, scaler] = ['Deployment', 'HorizontalPodAutoscaler'].map((kind) =>
      desired.baseline.all().find(({ key }) => key.kind === kind),
    );
    const form = desired.catalog.formOf(declared.manifest);
    const subject = { declared, form, containers: containersOf(form), autoscaler: scaler };
    const advice = {
      containers: [{ cpu: { recommended: { requests: '50m' } } }],
      autoscaler: { git: {}, recommended: { maxReplicas: 99 } },
    };
    const { patch, left } = await patchFrom([{ subject, advice }], desired);
    expect(patch).toContain('-resources: {}\n+resources:\n+  requests:\n+    cpu: 50m\n');
    expect(left).toEqual([expect.stringMatching(/^HorizontalPodAutoscaler .* spec.maxReplicas: no value .*hpa.yaml$/)]);
  });

  const app = (helm, name = 'prod') => application(name, { source: { repoURL: URL, path: 'shop', helm } });

  test("an Application's parameter wins over its file, and each field goes where it is set", async () => {
    const helm = { valueFiles: ['prod.yaml'], parameters: [{ name: 'image.tag', value: 'v2' }] };
    const files = { 'apps/prod.yaml': app(helm), 'shop/prod.yaml': 'replicaCount: 2\nimage: {tag: v1}\n' };
    const { lines, notes } = await patched(files, APPS, both);
    expect(lines).toEqual(['-replicaCount: 2', '+replicaCount: 4', '-          value: v2', '+          value: "1.10"']);
    expect(notes[0]).toMatch(/^the patch is for /);
  });

  test('the text of helm.values keeps its indentation and comments', async () => {
    const block = '      values: | # ours\n          # Two.\n          replicaCount: 2\n\n          port: 1\n';
    const text = toYaml(app({ values: 'X' })).replace('      values: X\n', block);
    const { read } = await patched({ 'apps/prod.yaml': text }, APPS, scale);
    expect(read('apps/prod.yaml')).toBe(text.replace('replicaCount: 2', 'replicaCount: 4'));
  });

  test('a chart and a file that another app reads are left alone', async () => {
    const helm = { valueFiles: ['common.yaml'] };
    const files = {
      'apps/prod.yaml': app(helm),
      'apps/dev.yaml': app(helm, 'dev'),
      'shop/common.yaml': 'replicaCount: 2\n',
    };
    const result = await patched(files, APPS, scale);
    expect([result.files, result.lines]).toEqual([
      ['apps/prod.yaml'],
      ['+      valuesObject:', '+        replicaCount: 4'],
    ]);
  });

  test('an override file has the parameters that Image Updater writes', { tags: ['long'] }, async () => {
    const file = 'shop/.argocd-source-prod.yaml';
    const files = { 'apps/prod.yaml': app(), [file]: 'helm:\n  parameters:\n  - {name: image.tag, value: v2}\n' };
    const { read } = await patched(files, APPS, (_, container) => (container.image = 'registry.example.com/web:3'));
    expect(read(file)).toBe('helm:\n  parameters:\n  - {name: image.tag, value: "3", forceString: true}\n');
  });

  const release = (spec) => ({
    apiVersion: 'helm.toolkit.fluxcd.io/v2',
    kind: 'HelmRelease',
    metadata: { name: 'prod', namespace: 'flux-system' },
    spec: { chart: { spec: { chart: 'shop', sourceRef: { kind: 'GitRepository', name: 'flux-system' } } }, ...spec },
  });
  const FLUX = { 'apps/sync.yaml': [fluxSource('GitRepository', { url: URL }), kustomization({ path: 'prod' })] };
  const FROM_MAP = { valuesFrom: [{ kind: 'ConfigMap', name: 'values' }] };

  test("a HelmRelease's inline values win over its ConfigMap", async () => {
    const files = {
      ...FLUX,
      'prod/release.yaml': release({ ...FROM_MAP, values: { image: { tag: 'v2' } } }),
      'prod/values.yaml': configMap('values', { 'values.yaml': 'replicaCount: 2\nimage: {tag: v1}\n' }, 'flux-system'),
    };
    const { lines } = await patched(files, APPS, both);
    expect(lines).toEqual(['-    replicaCount: 2', '+    replicaCount: 4', '-      tag: v2', '+      tag: "1.10"']);
  });

  test("a HelmRelease in a base gets its value in the overlay's patch", async () => {
    const { apiVersion, kind, metadata } = release();
    const files = {
      ...FLUX,
      'base/kustomization.yaml': { resources: ['release.yaml'] },
      'base/release.yaml': release({ values: { replicaCount: 2 } }),
      'dev/kustomization.yaml': { resources: ['../base'] },
      'prod/kustomization.yaml': { resources: ['../base'], patches: [{ path: 'values.yaml' }] },
      'prod/values.yaml': { apiVersion, kind, metadata, spec: { values: { colour: 'red' } } },
    };
    const result = await patched(files, APPS, scale);
    expect([result.files, result.lines]).toEqual([['prod/values.yaml'], ['+    replicaCount: 4']]);
  });

  test("a generated ConfigMap's file is edited", async () => {
    const fieldSpecs = [{ path: 'spec/valuesFrom/name', kind: 'HelmRelease' }];
    const files = {
      ...FLUX,
      'prod/kustomization.yaml': {
        namespace: 'flux-system',
        resources: ['release.yaml'],
        configMapGenerator: [{ name: 'values', files: ['values.yaml=mine.yaml'] }],
        configurations: ['names.yaml'],
      },
      'prod/names.yaml': { nameReference: [{ kind: 'ConfigMap', version: 'v1', fieldSpecs }] },
      'prod/release.yaml': release(FROM_MAP),
      'prod/mine.yaml': 'replicaCount: 2 # for now\n',
    };
    expect((await patched(files, APPS, scale)).read('prod/mine.yaml')).toBe('replicaCount: 4 # for now\n');
  });

  test('a Secret is never edited or shown, and does not get in the way of other fields', async () => {
    const files = {
      ...FLUX,
      'prod/release.yaml': release({ valuesFrom: [{ kind: 'Secret', name: 'values' }] }),
      'prod/values.yaml': secret('values', { 'values.yaml': `upstream: ${CANARY}\n` }, 'flux-system'),
    };
    const result = await patched(files, APPS, scale);
    expect([result.files, result.lines]).toEqual([['prod/release.yaml'], ['+  values:', '+    replicaCount: 4']]);
    await expect(patched(files, APPS, (_, container) => (container.env[0].value = 'db/other'))).rejects.toThrow(
      /\.value: the chart takes this from a Secret, or makes it anew in each rendering$/,
    );
  });
});
