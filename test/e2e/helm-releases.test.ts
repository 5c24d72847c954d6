// Flux's controllers are not available, so the real Helm installs each release as helm-controller would, with the real
// kustomize as its post-renderer, and the test writes the status.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { beforeAll, expect, inject, test } from 'vitest';
import { Fetcher } from '../../src/baseline/fetch/fetcher.js';
import { RendererPool } from '../../src/baseline/render/pool.js';
import { Source } from '../../src/baseline/source.js';
import { capabilitiesOf } from '../../src/cluster/capabilities.js';
import { readDocuments } from '../../src/yaml/read.js';
import { chartFiles, configMapTemplate, helm } from '../support/charts.js';
import { collectionOf, describeOnCluster, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { gitRepo, hasSharedData, SHARED_DATA, tempDir } from '../support/files.js';
import { gitServer } from '../support/git-server.js';
import { configMap, gitSource } from '../support/objects.js';
import { describeWithRegistry, fileServer, helmRepository, packageChart, startRegistry } from '../support/registry.js';
import '../support/renderers.js';
import { widgetCrd } from '../support/widget.js';

const CANARY = 'canary-4f1d';
const TEMPLATES = {
  'web.yaml': `apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {chart: {{ .Chart.Version | replace "+" "_" | quote }} }
spec:
  selector: {matchLabels: {app: {{ .Release.Name }} }}
  template:
    metadata: {labels: {app: {{ .Release.Name }} }}
    spec:
      containers:
        - name: web
          image: web:{{ .Values.tag }}
          env:
            - {name: UPSTREAM, value: "db/{{ .Values.upstream }}"}
            - {name: COLOUR, value: "{{ .Values.colour | default "none" }}"}
`,
  'cluster.yaml': configMapTemplate('{{ .Release.Name }}-cluster', {
    version: '.Capabilities.KubeVersion.Version',
    budgets: '.Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget"',
    dropped: '.Capabilities.APIVersions.Has "policy/v1beta1"',
    widgets: `.Capabilities.APIVersions.Has "${widgetCrd.spec.group}/v1"`,
  }),
};
const FILES = chartFiles('shop', TEMPLATES, { values: 'tag: v1\nupstream: none\ncolour: grey' });
const OWN_CHART = join(tempDir(FILES), 'shop');
const OCI_CHART = hasSharedData ? join(SHARED_DATA, 'estates/podinfo/charts/podinfo') : OWN_CHART;

const resource = (group, version) => (kind, name, spec) => ({
  apiVersion: `${group}.toolkit.fluxcd.io/${version}`,
  kind,
  metadata: { name, namespace: 'shop' },
  spec: { interval: '1m', ...spec },
});
const fluxSource = resource('source', 'v1');
const helmRelease = (name, spec) => resource('helm', 'v2')('HelmRelease', name, spec);
const chartFrom = (kind, name, more) => ({ spec: { chart: 'shop', sourceRef: { kind, name }, ...more } });

describeWithRegistry('Helm', () => {
  describeOnCluster('releases in a cluster', () => {
    const cluster = useCluster({ controllers: false });
    const onCluster = (args, env) => helm([...args, '-n', 'shop'], { KUBECONFIG: cluster.kubeconfig, ...env });
    const writeStatus = (object, status) =>
      cluster.api.call('PATCH', `${pathOf(object)}/${object.metadata.name}/status`, {
        body: { status },
        contentType: 'application/merge-patch+json',
      });
    const pathOf = (object) => collectionOf(object).replace(/ys$/, 'ies');
    const create = (object) => cluster.api.call('POST', pathOf(object), { body: object });
    let withoutSecrets;

    async function install(release, chart, version, args = [], kustomization = {}) {
      const { name } = release.metadata;
      const origin = { 'helm.toolkit.fluxcd.io/name': name, 'helm.toolkit.fluxcd.io/namespace': 'shop' };
      const labels = [{ pairs: { ...release.spec.commonMetadata?.labels, ...origin } }];
      const work = tempDir({ 'kustomization.yaml': { resources: ['all.yaml'], labels, ...kustomization } });
      const command = { command: 'sh', args: ['-c', `cat > ${work}/all.yaml && kustomize build ${work}`] };
      const plugin = {
        apiVersion: 'v1',
        type: 'postrenderer/v1',
        name: 'flux',
        version: '1.0.0',
        runtime: 'subprocess',
      };
      const plugins = tempDir({ 'flux/plugin.yaml': { ...plugin, runtimeConfig: { platformCommand: [command] } } });
      const packed = tempDir();
      const { stdout } = await helm(['package', chart, `--version=${version}`, '-d', packed]);
      const archive = /: (\S+\.tgz)$/m.exec(stdout)[1];
      await onCluster(['install', name, archive, '--post-renderer=flux', ...args], { HELM_PLUGINS: plugins });

      const now = new Date().toISOString().replace(/\.\d+/, '');
      const stored = { name, namespace: 'shop', version: 1, status: 'deployed', firstDeployed: now, lastDeployed: now };
      await create(release);
      await writeStatus(release, {
        observedGeneration: 1,
        lastAttemptedRevision: version,
        history: [{ ...stored, chartName: basename(chart), chartVersion: version, digest: 'a', configDigest: 'b' }],
      });
    }

    async function fromRepository() {
      const { url } = await helmRepository([OWN_CHART]);
      await create(fluxSource('HelmRepository', 'charts', { url }));
      await cluster.create(configMap('values', { 'values.yaml': 'tag: v2\ncolour: red' }));
      const metadata = { name: 'upstream', namespace: 'shop' };
      await cluster.create({ apiVersion: 'v1', kind: 'Secret', metadata, stringData: { url: CANARY } });
      const kustomize = {
        images: [{ name: 'web', newName: 'mirror/web' }],
        patches: [{ target: { kind: 'Deployment' }, patch: '[{"op": "add", "path": "/spec/replicas", "value": 3}]' }],
      };
      const release = helmRelease('values', {
        chart: chartFrom('HelmRepository', 'charts', { version: '1.x' }),
        valuesFrom: [
          { kind: 'ConfigMap', name: 'values' },
          { kind: 'Secret', name: 'upstream', valuesKey: 'url', targetPath: 'upstream' },
        ],
        values: { colour: 'blue' },
        postRenderers: [{ kustomize }],
        commonMetadata: { labels: { team: 'shop' } },
      });
      await install(release, OWN_CHART, '1.0.0', [`--set=tag=v2,colour=blue,upstream=${CANARY}`], kustomize);
    }

    async function fromRegistry() {
      const registry = await startRegistry();
      await registry.pushChart(OCI_CHART);
      const [
        {
          value: { name, version },
        },
      ] = readDocuments(readFileSync(join(OCI_CHART, 'Chart.yaml'), 'utf8'), '');
      const headers = { accept: 'application/vnd.oci.image.manifest.v1+json' };
      const manifest = await fetch(`http://${registry.host}/v2/charts/${name}/manifests/${version}`, { headers });
      const suffix = manifest.headers.get('docker-content-digest').slice('sha256:'.length).slice(0, 12);
      await create(
        fluxSource('OCIRepository', 'oci', { url: `${registry.url}/charts/${name}`, ref: { tag: version } }),
      );
      await install(
        helmRelease('oci', { chartRef: { kind: 'OCIRepository', name: 'oci' } }),
        OCI_CHART,
        `${version}+${suffix}`,
      );
    }

    /** Its HelmRepository does not exist, so only the artifact can supply the chart. */
    async function fromArtifact() {
      const archive = await packageChart(OWN_CHART);
      const { url } = await fileServer(dirname(archive));
      const chart = chartFrom('HelmRepository', 'private');
      const helmChart = fluxSource('HelmChart', 'shop-artifact', chart.spec);
      const digest = `sha256:${createHash('sha256').update(readFileSync(archive)).digest('hex')}`;
      const artifact = { url: `${url}/${basename(archive)}`, digest, revision: '1.0.0', path: 'a' };
      await create(helmChart);
      await writeStatus(helmChart, { artifact: { ...artifact, lastUpdateTime: '2026-01-01T00:00:00Z' } });
      await install(helmRelease('artifact', { chart }), OWN_CHART, '1.0.0');
    }

    /** The values file replaces the chart's own, so the colour has no default. */
    async function fromGit() {
      const repo = gitRepo({ ...FILES, 'prod.yaml': 'tag: v3\nupstream: prod' });
      await create(fluxSource('GitRepository', 'git', { url: (await gitServer(repo)).url, ref: { branch: 'main' } }));
      const chart = chartFrom('GitRepository', 'git', {
        chart: './shop',
        valuesFiles: ['./prod.yaml'],
        reconcileStrategy: 'Revision',
      });
      const version = `1.0.0+${repo.git('rev-parse', 'HEAD').slice(0, 12)}.1`;
      await install(helmRelease('git', { chart }), OWN_CHART, version, ['--set=tag=v3,upstream=prod,colour=null']);
    }

    async function diff(args = [], kubeconfig = cluster.kubeconfig) {
      const { status, stdout, stderr } = await cluster.driftgate(['diff', '-o', 'json', ...args], {
        env: { KUBECONFIG: kubeconfig },
      });
      expect(stdout, stderr).not.toBe('');
      expect(stdout + stderr).not.toContain(CANARY);
      const { apps, findings, warnings } = JSON.parse(stdout);
      return {
        status,
        bases: Object.fromEntries(
          apps.map(({ name, basis, problem }) => [name, problem ? `${basis}: ${problem}` : basis]),
        ),
        changes: findings.flatMap(({ resource, status, changes }) =>
          status === 'drifted' ? changes.map(({ git, live }) => [resource.name, git, live]) : [[resource.name, status]],
        ),
        mismatches: warnings.filter(({ type }) => type === 'render-mismatch'),
      };
    }
    const all = (basis) => ({ artifact: basis, git: basis, oci: basis, values: basis });

    beforeAll(async () => {
      const args = ['install', '--export', '--components=source-controller,helm-controller'];
      const documents = readDocuments(execFileSync(inject('flux'), args, { encoding: 'utf8' }), 'flux');
      const items = Array.from(documents, ({ value }) => value).filter(
        ({ kind }) => kind === 'CustomResourceDefinition',
      );
      await cluster.installCrd({ apiVersion: 'v1', kind: 'List', items });
      await Promise.all([fromRepository(), fromRegistry(), fromArtifact(), onCluster(['install', 'plain', OWN_CHART])]);
      const read = { verbs: ['get', 'list'] };
      withoutSecrets = await cluster.kubeconfigFor('reader', [
        {
          ...read,
          // With discovery, a scan looks for owned objects among all the protected kinds.
          apiGroups: [
            ...['apps', 'batch', 'autoscaling', 'policy', 'networking.k8s.io', 'rbac.authorization.k8s.io'],
            ...['serving.knative.dev', 'apiextensions.k8s.io', 'source.toolkit.fluxcd.io', 'helm.toolkit.fluxcd.io'],
          ],
          resources: ['*'],
        },
        {
          ...read,
          apiGroups: [''],
          resources: ['configmaps', 'services', 'namespaces', 'pods', 'serviceaccounts', 'resourcequotas'],
        },
        { ...read, apiGroups: [''], resources: ['secrets'], resourceNames: ['upstream'] },
      ]);
    });

    test('each HelmRelease is exact by its stored release, and by its chart where Secrets are forbidden', async () => {
      await fromGit();
      const both = async () => Promise.all([diff(), diff([], withoutSecrets)]);
      const clean = { status: 0, changes: [], mismatches: [] };
      expect(await both()).toEqual([
        { ...clean, bases: all('stored') },
        { ...clean, bases: all('rendered') },
      ]);

      await cluster.ok('set env deployment/values UPSTREAM=other COLOUR=green');
      await cluster.ok('set image deployment/git deployment/artifact web=web:v0');
      const changes = [
        ['artifact', 'web:v1', 'web:v0'],
        ['git', 'web:v3', 'web:v0'],
        ['values', '(unknown)', '***'],
        ['values', 'blue', 'green'],
      ];
      expect(await both()).toMatchObject([
        { status: 1, changes },
        { status: 1, changes },
      ]);
    });

    test('adopt edits the HelmRelease in Git, although the baseline is its stored release', async () => {
      const { spec } = await cluster.get('helmrelease/values');
      const repo = gitRepo({ 'release.yaml': helmRelease('values', spec) });
      const policies = tempDir({ 'source.yaml': gitSource({ repo: repo.path }) });
      const args = ['adopt', 'deployment/values', '--discover', '--policy', policies];
      const { status, stdout, stderr } = await cluster.driftgate(args);
      expect([status, stdout.match(/^[+-] .*/gm)], stdout + stderr).toEqual([
        1,
        ['-    colour: blue', '+    colour: green'],
      ]);
      expect(stdout + stderr).not.toContain(CANARY);
    });

    // The Git server has stopped with the test before.
    test('with neither basis, the problem says what reading Secrets would add', async () => {
      const { bases } = await diff(['--app=git'], withoutSecrets);
      expect(bases.git).toMatch(
        /RBAC forbids reading Secrets in shop; allowing get and list would add the exact manifests/,
      );
    });

    test('a release that was upgraded by hand is not the baseline of its HelmRelease', async () => {
      await onCluster(['upgrade', 'artifact', OWN_CHART, '--set=tag=v9', '--force-conflicts']);
      const { bases, changes } = await diff(['--app=artifact']);
      expect(bases.artifact).toBe('rendered');
      expect(changes).toContainEqual(['artifact', 'web:v1', 'web:v9']);
    });

    test('a chart in a hand-written source sees the cluster as helm install does, and follows its changes', async () => {
      const flags = ['--default-namespace=shop', '--release-name=plain'];
      expect(await cluster.diff(OWN_CHART, flags)).toMatchObject({ status: 0, summary: { inSync: 2 } });

      const capabilities = () => capabilitiesOf(async () => cluster.api)();
      const context = { fetcher: new Fetcher(), renderer: new RendererPool(), capabilities };
      const source = new Source({ name: 'shop', repo: OWN_CHART }, context);
      const hasWidgets = ({ manifests }) => manifests.find(({ manifest }) => manifest.data).manifest.data.widgets;
      const before = await source.load();
      expect([hasWidgets(before), (await source.load()) === before]).toEqual(['false', true]);
      await cluster.installCrd(widgetCrd);
      await eventually(async () => expect(hasWidgets(await source.load())).toBe('true'));
      await source.close();
    });

    test("--helm adds the releases that are neither Flux's nor Fleet's, unless their last upgrade failed", async () => {
      const marked =
        'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: fleet, annotations: {objectset.rio.cattle.io/id: a}}';
      await onCluster(['install', 'fleet', join(tempDir(chartFiles('fleet', { 'c.yaml': marked })), 'fleet')]);
      await onCluster(['install', 'failed', OWN_CHART]);
      await cluster.ok('set image deployment/failed web=web:v0');
      await expect(onCluster(['upgrade', 'failed', OWN_CHART, '--set=tag=v2'])).rejects.toThrow('conflict');
      await onCluster(['upgrade', 'plain', OWN_CHART, '--set=tag=v2']);
      await cluster.ok('set image deployment/plain web=web:v1');
      const { bases, changes } = await diff(['--helm']);
      expect(Object.keys(bases).sort()).toEqual(['artifact', 'failed', 'git', 'oci', 'plain', 'values']);
      expect(bases).toMatchObject({
        plain: 'stored',
        failed: expect.stringContaining('version 2 of the Helm release shop/failed is failed'),
      });
      expect(changes.filter(([name]) => /plain|failed/.test(name))).toEqual([['plain', 'web:v2', 'web:v1']]);
    });

    test('a denial shows no value from a Secret, and a change back to the release is admitted', async () => {
      await cluster.ok(['set', 'env', 'deployment/values', `UPSTREAM=db/${CANARY}`]);
      const gate = await cluster.startGate(['--mode', 'enforce']);
      await eventually(() => cluster.ok('set env deployment/values COLOUR=blue'));
      const denials = [
        await cluster.denied('set env deployment/values UPSTREAM=other'),
        await cluster.denied('set env deployment/values UPSTREAM-'),
      ];
      expect(denials[0]).toContain('env[name=UPSTREAM].value');
      expect([...denials, ...gate.auditLines(), gate.daemon.log()].join('\n')).not.toContain(CANARY);
    });
  });
});
