// Whole Flux repositories get their baselines with no configuration: through `check --discover`, and through `diff` on
// a real API server. Flux's controllers are stood in for by `reconcileAll`.
import { setMaxListeners } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { adaptersFor } from '../../src/baseline/discover/adapters.js';
import { Discovery } from '../../src/baseline/discover/discovery.js';
import { Tracker } from '../../src/baseline/tracker.js';
import { PageProcess } from '../../src/demo/page-process.js';
import { driftgate } from '../support/cli.js';
import { changesIn, programs, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { gitRepo, hasSharedData, SHARED_DATA, tempDir, toYaml } from '../support/files.js';
import { artifactServer, objectsIn, reconcileAll, runFlux } from '../support/flux.js';
import { fluxSource, kustomization } from '../support/flux-objects.js';
import { gitServer } from '../support/git-server.js';
import { configMap, deployment, guardrail, namespace, withMetadata } from '../support/objects.js';
import { describeWithRegistry, helmRepository, httpServer, startRegistry } from '../support/registry.js';
import { configOf } from '../support/sources.js';

const ESTATES = join(SHARED_DATA, 'estates');
const WORKLOAD = /^(?:Deployment|StatefulSet|DaemonSet|CronJob)$/;

/** Stands in for a chart that is not at hand. */
const standInChart = (name, version) => ({
  'Chart.yaml': { apiVersion: 'v2', name, version },
  'templates/all.yaml': deployment(name, '{{ .Release.Namespace }}'),
});

const looseCrd = ([group, kind, plural, scope]) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${plural}.${group}`, annotations: { 'api-approved.kubernetes.io': 'unapproved' } },
  spec: {
    group,
    scope,
    names: { kind, plural },
    versions: ['v1', 'v1alpha2'].map((name) => ({
      name,
      served: true,
      storage: name === 'v1',
      schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
    })),
  },
});
const OTHER_CRDS = [
  ['cert-manager.io', 'ClusterIssuer', 'clusterissuers', 'Cluster'],
  ['cert-manager.io', 'Certificate', 'certificates', 'Namespaced'],
  ['gateway.networking.k8s.io', 'GatewayClass', 'gatewayclasses', 'Cluster'],
  ['gateway.networking.k8s.io', 'Gateway', 'gateways', 'Namespaced'],
  ['gateway.networking.k8s.io', 'HTTPRoute', 'httproutes', 'Namespaced'],
  ['kyverno.io', 'ClusterPolicy', 'clusterpolicies', 'Cluster'],
].map(looseCrd);

function filesIn(directory) {
  const files = readdirSync(directory, { recursive: true, withFileTypes: true }).filter((each) => each.isFile());
  const paths = files.map(({ parentPath, name }) => join(parentPath, name));
  return Object.fromEntries(paths.map((path) => [relative(directory, path), readFileSync(path, 'utf8')]));
}

/** What `flux bootstrap` writes. The repository's URL is never fetched. */
const bootstrap = (path) => [
  fluxSource('GitRepository', { url: 'https://git.example.com/fleet', ref: { branch: 'main' } }),
  kustomization({ path }, 'flux-system'),
];

describeWithRegistry('Flux', () => {
  let publish, components;
  beforeAll(async () => {
    publish = await artifactServer();
    components = await runFlux(['install', '--export', '--components-extra=source-watcher']);
  });

  async function install(cluster, repo, origins, charts) {
    const crds = objectsIn(components).filter(({ kind }) => kind === 'CustomResourceDefinition');
    const apply = (items) =>
      cluster.ok('apply --server-side --field-manager=kustomize-controller -f -', {
        input: { apiVersion: 'v1', kind: 'List', items },
      });
    await apply([namespace('flux-system'), ...crds, ...OTHER_CRDS]);
    await eventually(() => apply(bootstrap('./clusters/production')));
    const revision = `main@sha1:${repo.git('rev-parse', 'HEAD')}`;
    return reconcileAll(cluster, publish, { ...origins, 'flux-system': { directory: repo.path, revision } }, charts);
  }

  async function diff(cluster) {
    const { status, stdout, stderr } = await cluster.driftgate(['diff', '-o', 'json']);
    expect(stdout, stderr).not.toBe('');
    return { ...JSON.parse(stdout), status };
  }

  describe.skipIf(!hasSharedData || !programs)('public repositories', { tags: 'long' }, () => {
    const podinfo = join(ESTATES, 'podinfo/charts/podinfo');
    const charts = { podinfo };
    const origins = {};
    let registry, helm, tenant;

    beforeAll(async () => {
      [registry, helm] = await Promise.all([startRegistry(), helmRepository([podinfo])]);
      charts['cert-manager'] = tempDir(standInChart('cert-manager', '1.19.0'));
      charts['envoy-gateway'] = tempDir(standInChart('gateway-helm', '1.8.0'));
      const kyverno = tempDir({ 'all.yaml': [namespace('kyverno'), deployment('kyverno', 'kyverno')] });
      const [digest] = await Promise.all([
        registry.pushArtifact('kyverno:v1.14.4', kyverno),
        ...['cert-manager', 'envoy-gateway'].map((name) => registry.pushChart(charts[name])),
      ]);
      origins['kyverno-controller'] = { directory: kyverno, revision: `v1.14.4@${digest}` };

      // The tenant's branch is not at hand either. Like the real one, this deploys podinfo's chart.
      const release = readFileSync(
        join(ESTATES, 'flux2-kustomize-helm-example/apps/base/podinfo/release.yaml'),
        'utf8',
      );
      const team = [...objectsIn(release), fluxSource('HelmRepository', { url: helm.url }, undefined, 'podinfo')];
      const manifests = team.map((each) => withMetadata(each, { namespace: 'apps' }));
      tenant = gitRepo({ 'production/all.yaml': manifests, 'staging/all.yaml': manifests });
      tenant.git('branch', 'dev-team');
      origins['dev-team'] = { directory: tenant.path, revision: `dev-team@sha1:${tenant.git('rev-parse', 'HEAD')}` };
    });

    async function copyOf(name) {
      const { url } = await gitServer(tenant);
      const onLoopback = (text) =>
        text
          .replace(
            /url: oci:\/\/\S+\/(gateway-helm|cert-manager)$/m,
            `insecure: true\n  url: ${registry.url}/charts/$1`,
          )
          .replace(/url: oci:\/\/\S+\/kyverno$/m, `insecure: true\n  url: ${registry.url}/kyverno`)
          .replace('url: https://stefanprodan.github.io/podinfo', `url: ${helm.url}`)
          .replace('url: https://github.com/fluxcd/flux2-multi-tenancy', `url: ${url}`)
          // Flux no longer serves this version.
          .replace('source.toolkit.fluxcd.io/v1beta2', 'source.toolkit.fluxcd.io/v1');
      const files = Object.entries(filesIn(join(ESTATES, name))).map(([path, text]) => [path, onLoopback(text)]);
      if (name !== 'podinfo') return Object.fromEntries(files);

      // Its scripts, which ConfigMaps are generated from, are not at hand.
      const scripts = files.flatMap(([path, text]) =>
        (text.match(/scripts\/\S+\.sh$/gm) ?? []).map((script) => [join(path, '..', script), 'true\n']),
      );
      // This one is an application, so it gets a cluster that deploys each of its variants.
      const paths = ['overlays/dev', 'overlays/staging', 'overlays/production', 'webapp', 'secure'];
      const apps = paths.map((path) => kustomization({ path: `./deploy/${path}` }, path.replace('overlays/', '')));
      apps.push(kustomization({ path: './kustomize', targetNamespace: 'shop' }, 'plain'));
      return { ...Object.fromEntries([...files, ...scripts]), 'clusters/production/apps.yaml': apps };
    }

    describe.each([
      // The numbers are the apps and workloads of a cluster. Bootstrapping adds one app and five workloads.
      ['flux2-kustomize-helm-example', ['clusters/production', 'clusters/staging'], 6, 4],
      ['flux2-multi-tenancy', ['clusters/production', 'clusters/staging'], 6, 3],
      ['podinfo', ['clusters/production'], 6, 32],
    ])('%s', (name, entries, apps, workloads) => {
      const cluster = useCluster({ controllers: false });

      test('check --discover renders every workload', async () => {
        const policy = tempDir({ 'g.yaml': guardrail({ images: { tagPattern: 'none' } }) });
        const args = ['check', '--repo', tempDir(await copyOf(name)), '--discover', '--policy', policy];
        const { status, stdout, stderr } = await driftgate([...args, '--allow-host', '127.0.0.1', '-o', 'json']);
        expect([status, stderr]).toEqual([1, '']);
        const report = JSON.parse(stdout);
        expect(report.apps.map(({ entry, basis }) => [entry, basis])).toEqual(
          entries.flatMap((entry) => Array(apps).fill([entry, 'rendered'])),
        );
        expect(report.unreached).toEqual([]);
        // No image has that tag, so the guardrail names each workload that it sees.
        expect(new Set(report.violations.map(({ resource }) => JSON.stringify(resource))).size).toBe(workloads);
      });

      test('diff and ui need no flags', async () => {
        const system = 'clusters/production/flux-system';
        const repo = gitRepo({
          ...(await copyOf(name)),
          [`${system}/gotk-components.yaml`]: components,
          [`${system}/gotk-sync.yaml`]: bootstrap('./clusters/production'),
        });
        const applied = (await install(cluster, repo, origins, charts)).filter(({ kind }) => WORKLOAD.test(kind));
        expect(applied).toHaveLength(workloads + 5);

        const clean = await diff(cluster);
        expect(clean).toMatchObject({
          status: 0,
          findings: [],
          errors: [],
          coverage: { recorded: 0, none: 0 },
        });
        // Nothing issues the certificate that one workload refers to.
        expect(clean.warnings.filter(({ type }) => type !== 'missing-reference')).toEqual([]);
        expect(clean.apps.map(({ problem }) => problem)).toEqual(Array(apps + 1).fill(undefined));

        const page = new PageProcess(join(tempDir(), 'log'), ['--kubeconfig', cluster.kubeconfig]);
        onTestFinished(() => page.daemon.stop('SIGTERM'));
        const url = await page.address();
        const api = async (route) => (await fetch(`${url}api/${route}`)).json();
        const { coverage, summary } = clean;
        await eventually(async () =>
          expect((await api('fleet')).clusters).toMatchObject([
            { health: 'in-sync', problems: [], coverage, skippedSecrets: summary.skippedSecrets },
          ]),
        );

        const pod = { spec: { template: { spec: { terminationGracePeriodSeconds: 1234 } } } };
        for (const each of applied)
          await cluster.patch(each, each.kind === 'CronJob' ? { spec: { jobTemplate: pod } } : pod);
        const { findings } = await diff(cluster);
        const id = (kind, { namespace, name }) => `${kind} ${namespace}/${name}`;
        expect(findings.map(({ resource }) => id(resource.kind, resource)).sort()).toEqual(
          applied.map(({ kind, metadata }) => id(kind, metadata)).sort(),
        );
        await eventually(async () => expect((await api('fleet')).counts.drifted).toBe(findings.length));
        for (const { cluster, id, state } of (await api('objects?limit=500')).rows) {
          const { lines } = await api(`object?${new URLSearchParams({ cluster, id })}`);
          const marked = lines.flatMap(({ isDrift, live }) => (isDrift ? live.trim() : []));
          expect(marked, id).toEqual(state === 'drifted' ? ['terminationGracePeriodSeconds: 1234'] : []);
        }
      });
    });
  });

  describe.skipIf(!programs)('a small repository', () => {
    const cluster = useCluster({ controllers: false });
    const web = { ...deployment(), metadata: { name: 'web' } };
    let repo, other;
    const setArtifact = (name, artifact) =>
      cluster.ok([
        'patch',
        'gitrepository',
        name,
        '-n',
        'flux-system',
        '--subresource=status',
        '--type=merge',
        '-p',
        JSON.stringify({ status: { artifact } }),
      ]);

    beforeAll(async () => {
      other = { directory: tempDir({ 'c.yaml': configMap('other') }), revision: `main@sha1:${'a'.repeat(40)}` };
      repo = gitRepo({
        'clusters/production/all.yaml': [
          ...bootstrap('./clusters/production'),
          kustomization({ path: 'web', targetNamespace: 'shop', images: [{ name: 'web', newTag: '2.0' }] }, 'web'),
          kustomization({ sourceRef: { kind: 'GitRepository', name: 'other' } }, 'other'),
          fluxSource('GitRepository', { url: 'https://git.example.com/other' }, undefined, 'other'),
        ],
        'web/web.yaml': web,
      });
      await install(cluster, repo, { other });
    });

    test('a downgrade to the tag in the file is drift, and is reported against the commit', async () => {
      expect(await diff(cluster)).toMatchObject({ status: 0, findings: [], warnings: [], errors: [] });
      await cluster.ok('set image deployment/web web=web:1.4');
      const report = await diff(cluster);
      expect(changesIn(report)).toEqual([expect.stringMatching(/^web .*\.image manual kubectl-set$/)]);
      expect(report.findings[0].source).toMatchObject({
        location: 'git.example.com/fleet',
        revision: repo.git('rev-parse', 'HEAD'),
        file: 'web/web.yaml',
      });
    });

    test('adopt patches the file, although the kustomization is only in memory', async () => {
      await cluster.ok('set image deployment/web web=web:2.0');
      await cluster.ok('scale deployment/web --replicas=7');
      const { stdout, stderr } = await cluster.driftgate(['adopt', 'deployment/web']);
      expect(stdout, stderr).toMatch(/^\+\+\+ b\/web\/web.yaml$.*^\+ {2}replicas: 7$/ms);
    });

    test('a bad digest is a problem of that app alone', async () => {
      await setArtifact('other', { digest: `sha256:${'0'.repeat(64)}` });
      const { apps, findings } = await diff(cluster);
      expect(apps.map(({ name, problem }) => [name, problem])).toEqual([
        ['flux-system', undefined],
        ['other', expect.stringContaining('git.example.com/other: the download does not match its digest')],
        ['web', undefined],
      ]);
      expect(findings.map(({ resource }) => resource.name)).toEqual(['web']);
    });

    test('an app that is deleted while it is being built leaves, and the others stay', async () => {
      const waiting = [];
      const slow = await httpServer((_, response) => waiting.push(response));
      await setArtifact('other', publish(tempDir({ 'kustomization.yaml': { resources: [`${slow.url}/c.yaml`] } })));

      const tracker = await Tracker.open(configOf([]), { allowHost: ['127.0.0.1'] });
      const [stop, errors] = [new AbortController(), []];
      setMaxListeners(0, stop.signal);
      onTestFinished(() => stop.abort() ?? tracker.close());
      const discovery = new Discovery(cluster.api, tracker, adaptersFor({}));
      await discovery.list();
      discovery.watch(60_000, stop.signal, (error) => errors.push(error));
      const refreshed = tracker.refresh();
      await eventually(() => expect(waiting).toHaveLength(1));
      await cluster.ok('delete kustomization other -n flux-system');
      await eventually(() => expect(tracker.current.apps.all).toHaveLength(2));
      waiting[0].end(toYaml(configMap('late')));
      await refreshed;

      const { apps, baseline } = tracker.current;
      expect(apps.all.map(({ key, basis, sync }) => `${key.name} ${basis} ${sync}`)).toEqual([
        'flux-system rendered applied',
        'web rendered applied',
      ]);
      expect([baseline.all().filter(({ key }) => key.kind === 'ConfigMap'), errors]).toEqual([[], []]);
    });
  });
});
