// Knative's configuration, as the chart's accounts read it from a real API server. Knative's webhook is a stand-in,
// except that the shared data has what a real one stored. Each test goes on from the one before.

import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { changesIn, describeOnCluster, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { hasSharedData, SHARED_DATA, tempDir } from '../support/files.js';
import { LAST_MODIFIER, startKnativeWebhook } from '../support/knative-webhook.js';
import {
  ARGO,
  configMap,
  edited,
  FLUX,
  knativeService,
  marked,
  namespace,
  withContainer,
  withMetadata,
} from '../support/objects.js';
import { LOOPBACK_SERVICES, useRelease } from '../support/release.js';
import { describeWithRenderers } from '../support/renderers.js';

const DEV = 'dev@example.com';
const CONTAINERS = 'spec.template.spec.containers';
const NAMED = { 'container-name-template': '{{.Name}}' };
const RESOURCES = {
  'revision-cpu-request': '400m',
  'revision-memory-request': '100M',
  'revision-memory-limit': '200M',
};
const TIMEOUTS = {
  'revision-timeout-seconds': '120',
  'revision-response-start-timeout-seconds': '60',
  'revision-idle-timeout-seconds': '30',
  'container-concurrency': '50',
  'enable-service-links': 'default',
};
const SECURE = { 'secure-pod-defaults': 'enabled' };

/** The settings under which the shared pairs were stored, by the start of their names. */
const RECORDED = [
  ['', {}],
  ['cfg-name', NAMED],
  ['cfg-timeouts', TIMEOUTS],
  ['cfg-resources', RESOURCES],
  ['cfg-secure', SECURE],
  ['cfg-bounded', { 'secure-pod-defaults': 'AllowRootBounded' }],
];

const PAIRS = (hasSharedData ? readdirSync(join(SHARED_DATA, 'knative')) : [])
  .filter((file) => file.endsWith('.live.yaml'))
  .map((file) => {
    const read = (name) => parse(readFileSync(join(SHARED_DATA, 'knative', name), 'utf8'));
    const [group] = RECORDED.findLast(([start]) => file.startsWith(start));
    const [git, live] = [read(file.replace('.live.', '.git.')), read(file)];
    if (!file.includes('-updated')) return { group, git, live };
    // These are later states of other pairs, so they need names of their own.
    const renamed = (object) => withMetadata(object, { name: file.split('.')[0] });
    return { group, git: renamed(git), live: marked[file.includes('-flux') ? 'flux' : 'argocd'](renamed(live)) };
  });

const ownService = (name, where = 'own') =>
  withMetadata(withContainer(knativeService(name), { env: [{ name: 'A', value: '1' }] }), { namespace: where });

describeOnCluster('the chart', () =>
  describeWithRenderers("under Knative's configuration", () => {
    const cluster = useCluster({ controllers: false, flags: LOOPBACK_SERVICES });
    const release = useRelease(cluster);
    const [byArgo, byFlux, late] = ['by-argo', 'by-flux', 'late'].map((name) => ownService(name));
    const [fixed, healed] = [ownService('fixed', 'corrected'), ownService('healed', 'healed')];
    const repo = tempDir({ 'all.yaml': [byArgo, byFlux, late, fixed, healed, ...PAIRS.map(({ git }) => git)] });
    let [settings, knativeNamespace] = [{}, 'knative-serving'];
    let [gate, asChart, webhook] = [];

    const diff = (args, kubeconfig = asChart) => cluster.diff(repo, args, { env: { KUBECONFIG: kubeconfig } });
    const logged = (type, name) => release.events(type).filter(({ resource }) => resource.name === name);
    const syncByFlux = (git) =>
      cluster.ok('apply --server-side --force-conflicts --field-manager=kustomize-controller -f -', {
        as: FLUX,
        input: marked.flux(git),
      });
    const syncByArgo = (git) =>
      cluster.ok('apply --field-manager=argocd-controller -f -', { as: ARGO, input: marked.argocd(git) });
    const change = async (git, edit, as = DEV, query = '') => {
      const body = edited(await cluster.read(git), edit);
      return cluster.write('PUT', git, { as, body, query: `fieldManager=kubectl-edit&${query}` });
    };
    const setImage = (git, as) => change(git, (_, container) => Object.assign(container, { image: 'hello:3' }), as);

    /** A dry run is never denied, but gets a warning where the write would be. */
    const untilAdmitted = (object) =>
      eventually(async () => {
        const { refusal, warnings } = await cluster.write('POST', object, { as: DEV, query: 'dryRun=All' });
        expect(refusal ?? warnings.join('\n'), object.metadata.name).toBe('');
      });

    async function configure(next) {
      settings = next;
      const isFeature = (key) => key in SECURE;
      for (const [name, wanted] of [
        ['config-defaults', false],
        ['config-features', true],
      ]) {
        const data = Object.fromEntries(Object.entries(next).filter(([key]) => isFeature(key) === wanted));
        const object = configMap(name, { ...data, _example: 'container-concurrency: "9"' }, knativeNamespace);
        const method = (await cluster.read(object)) ? 'PUT' : 'POST';
        expect((await cluster.write(method, object)).refusal).toBeUndefined();
      }
    }

    beforeAll(async () => {
      await cluster.ok('delete clusterrolebinding all');
      await cluster.ok(`create clusterrolebinding others --clusterrole=cluster-admin --user=${ARGO} --user=${FLUX}`);
      for (const name of ['driftgate', 'knative-serving', 'serverless', 'own', 'corrected', 'healed'])
        await cluster.create(namespace(name));
      const autoRestore = { causes: ['manual'], after: '0s' };
      await release.deploy('install', {
        poll: '1s',
        sources: [{ name: 'shop', spec: { repo } }],
        policies: [
          { name: 'healed', spec: { match: { namespaces: ['healed'] }, mode: 'warn', autoRestore } },
          { name: 'corrected', spec: { match: { namespaces: ['corrected'] }, mode: 'enforce', correct: ['images'] } },
          { name: 'rest', spec: { mode: 'enforce' } },
        ],
        mode: '',
        rbac: { autoRestore: true },
        extraArgs: ['--drain=0s'],
      });
      [gate] = await Promise.all([release.startPod(), release.startController()]);
      await cluster.untilCalled(gate);
      asChart = await cluster.kubeconfigOf('driftgate', 'driftgate-controller');
    });
    afterAll(() => webhook?.close());

    describe.skipIf(!hasSharedData)('what a real Knative stored', () => {
      test.each(RECORDED)('is in sync, at the gate and in diff: "%s"', async (group, recorded) => {
        const pairs = PAIRS.filter((pair) => pair.group === group);
        await configure(recorded);
        const store = async ({ git, live }) => {
          await untilAdmitted({ ...git, spec: live.spec });
          const { spec } = edited(live, ({ spec }) => Object.assign(spec.template.spec, { containerConcurrency: 77 }));
          expect((await cluster.write('POST', { ...git, spec }, { as: DEV })).refusal).toContain(
            'containerConcurrency',
          );

          // A create makes its writer the manager of every field, so the recorded managers take a second write.
          const { managedFields, uid, resourceVersion, ...metadata } = live.metadata;
          const as = git.metadata.name.includes('-flux') ? FLUX : ARGO;
          expect((await cluster.write('POST', { ...live, metadata }, { as })).refusal).toBeUndefined();
          await cluster.write('PATCH', git, { as, body: { metadata: { managedFields } } });
        };
        // These creates have no marker, so they would fail open if a burst made the gate miss its deadline.
        for (const pair of pairs) await store(pair);
        const names = pairs.map(({ git }) => `ksvc/${git.metadata.name}`);
        const report = await diff(['-n', 'shop', '--no-server-dry-run', ...names]);
        expect(report).toMatchObject({ status: 0, summary: { inSync: pairs.length }, tolerated: [] });
      });

      test('stays in sync after the settings have changed', async () => {
        await configure({ ...NAMED, ...TIMEOUTS, ...RESOURCES, ...SECURE });
        const report = await diff(['-n', 'shop']);
        expect([changesIn(report), report.summary.inSync]).toEqual([[], PAIRS.length]);
      });
    });

    test("a default that comes later is nobody's change, in whichever namespace Knative runs", async () => {
      knativeNamespace = 'serverless';
      await configure({ 'revision-cpu-request': '100m' });
      webhook = await startKnativeWebhook(cluster, () => settings, knativeNamespace);
      await Promise.all([syncByArgo(byArgo), syncByFlux(byFlux)]);
      await configure({ ...NAMED, ...TIMEOUTS, ...RESOURCES, ...SECURE });
      await untilAdmitted(late);
      await syncByFlux(late);
      expect(await diff(['-n', 'own'])).toMatchObject({ status: 0, summary: { inSync: 3 } });

      const annotate = ({ metadata }) => Object.assign(metadata.annotations, { 'kubernetes.io/change-cause': 'a' });
      for (const git of [byArgo, byFlux]) {
        expect(await change(git, annotate)).toEqual({ refusal: undefined, warnings: [] });
        const { spec } = (await cluster.read(git)).spec.template;
        expect(spec).toMatchObject({
          idleTimeoutSeconds: 30,
          containers: [{ securityContext: { runAsNonRoot: true } }],
        });
        const raise = (_, container) => Object.assign(container.resources.requests, { cpu: '2' });
        expect((await change(git, raise)).refusal).toContain('resources.requests.cpu');
      }
      const report = await diff(['-n', 'own']);
      expect([changesIn(report), report.summary.inSync]).toEqual([[], 3]);
      expect(release.events('drift').filter(({ cause }) => cause === 'manual')).toEqual([]);
    });

    test("correct: [images] keeps Knative's lastModifier, and logs only the correction that it made", async () => {
      await syncByArgo(fixed);
      const before = await cluster.read(fixed);
      const toImage = (_, container) => Object.assign(container, { image: 'hello:3' });
      expect((await change(fixed, toImage, DEV, 'dryRun=All')).refusal).toBeUndefined();
      const withEnv = (_, container) => Object.assign(container, { image: 'hello:3', env: [] });
      expect((await change(fixed, withEnv)).refusal).toContain('env');
      const { refusal, warnings } = await setImage(fixed);
      expect([refusal, warnings[0]]).toEqual([undefined, expect.stringContaining("put Git's image back")]);

      const after = await cluster.read(fixed);
      expect([after.spec, after.metadata.annotations[LAST_MODIFIER]]).toEqual([before.spec, ARGO]);
      await eventually(() => expect(logged('correction', 'fixed')).toHaveLength(1));
    });

    test('an automatic restore ends with the configured defaults', async () => {
      await syncByFlux(healed);
      const { spec } = await cluster.read(healed);
      await change(healed, (service, container) => {
        service.spec.template.spec.timeoutSeconds = 300;
        container.resources.limits.memory = '1G';
      });
      await eventually(() => expect(logged('restore', 'healed')).toMatchObject([{ action: 'restored' }]));
      expect((await cluster.read(healed)).spec).toEqual(spec);
    });

    test('adopt patches a container that a template named, and refuses where it cannot read the template', async () => {
      await Promise.all(release.controllers.map((pod) => release.stopPod(pod)));
      await cluster.ok('delete validatingwebhookconfiguration/driftgate mutatingwebhookconfiguration/zz-driftgate');
      await eventually(async () => expect((await setImage(late)).refusal).toBeUndefined());
      await change(late, (_, container) => Object.assign(container, { env: [] }));
      const container = `late ${CONTAINERS}[name=late]`;
      expect(changesIn(await cluster.diff(repo, ['-n', 'own'])).map((line) => line.split(' ', 2).join(' '))).toEqual([
        `${container}.image`,
        `${container}.env[name=A]`,
      ]);

      const own = tempDir({ 'late.yaml': late });
      const rules = [{ apiGroups: ['serving.knative.dev'], resources: ['services'], verbs: ['get', 'list'] }];
      const env = { KUBECONFIG: await cluster.kubeconfigFor('narrow', rules) };
      const { warnings } = await cluster.diff(own, [], { env });
      expect(warnings).toContainEqual({ type: 'not-checked', message: expect.stringMatching(/config-defaults.*RBAC/) });
      const refused = await cluster.driftgate(['adopt', '--repo', own, 'service/late'], { env });
      expect(refused).toMatchObject({ status: 1, stdout: expect.stringContaining("Knative's defaults are not known") });
      expect(refused.stdout).not.toContain('+++');

      const { status, stdout } = await cluster.driftgate(['adopt', '--repo', own, 'service/late']);
      execFileSync('git', ['apply'], { cwd: own, input: stdout });
      const { spec } = parse(readFileSync(join(own, 'late.yaml'), 'utf8'));
      expect([status, spec.template.spec]).toEqual([0, { containers: [{ image: 'hello:3' }] }]);
      expect((await cluster.diff(own)).status).toBe(0);
    });
  }),
);
