// Holding a sync on a real API server, for each way in which a controller writes, with no manifest to go by.

import { beforeAll, expect, test } from 'vitest';
import { describeOnCluster, lastEvent, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { tempDir, toYaml } from '../support/files.js';
import { HOLDING } from '../support/incident.js';
import {
  ARGO,
  BREAK_GLASS,
  configMap,
  DRIFT,
  deployment,
  FLUX,
  GRANT,
  IMAGE,
  marked,
  policy,
  SEAL,
  sa,
  withImage,
  withSpec,
} from '../support/objects.js';
import { describeWithRenderers, runRenderer } from '../support/renderers.js';

const oncall = { as: 'oncall@example.com', groups: ['oncall'] };

describeOnCluster('a held sync', () => {
  const cluster = useCluster({ controllers: false });
  const stateOf = async (name) => {
    const { spec } = await cluster.read(deployment(name));
    const [{ image, env = [] }] = spec.template.spec.containers;
    return [spec.replicas, image, ...env.map((each) => each.name), spec.minReadySeconds].filter((each) => each != null);
  };
  const annotate = (name, annotations) =>
    cluster.write('PATCH', deployment(name), { ...oncall, body: { metadata: { annotations } } });
  async function hotfix(name) {
    await annotate(name, { [BREAK_GLASS]: 'INC-1' });
    await cluster.ok(`set image deployment/${name} web=web:1.5`, oncall);
    await cluster.ok(`set env deployment/${name} LOG_LEVEL- DEBUG=1`, oncall);
    await cluster.ok(`scale deployment/${name} --replicas=0`, oncall);
  }
  let gate;

  beforeAll(async () => {
    gate = await cluster.startGate([
      '--no-discover',
      '--repo',
      tempDir({ 'a.yaml': configMap() }),
      '--policy',
      tempDir({ 'p.yaml': policy(HOLDING) }),
    ]);
  });

  test.each([
    ['client', 'apply', ['DEBUG']],
    ['server', 'apply --server-side --force-conflicts', ['DEBUG']],
    ['replace', 'replace', []],
  ])('by %s', async (name, verb, leftovers) => {
    const write = (how, manifest) =>
      cluster.ok(`${how} --field-manager=argocd-controller -f -`, { as: ARGO, input: marked.argocd(manifest) });
    await write(verb === 'replace' ? 'create' : verb, deployment(name));
    await hotfix(name);

    await write(verb, deployment(name));
    expect(await stateOf(name)).toEqual([0, 'web:1.5', 'DEBUG']);
    expect(lastEvent(gate, name, ARGO)).toMatchObject({
      decision: 'annotate',
      reason: 'sync-held',
      kept: expect.arrayContaining(['spec.replicas', IMAGE]),
    });
    const unrelated = withSpec(deployment(name), { minReadySeconds: 7 });
    await write(verb, unrelated);
    expect(await stateOf(name)).toEqual([0, 'web:1.5', 'DEBUG', 7]);
    await write(verb, withImage(unrelated, 'web:2'));
    expect(await stateOf(name)).toEqual([0, 'web:2', 'DEBUG', 7]);
    const { paths } = JSON.parse((await cluster.read(deployment(name))).metadata.annotations[DRIFT]);
    expect([paths.includes('spec.replicas'), paths.includes(IMAGE)]).toEqual([true, false]);
    await cluster.denied('replace --force -f -', { as: ARGO, input: marked.argocd(unrelated) });

    await annotate(name, { [GRANT]: null });
    await write(verb, withImage(unrelated, 'web:2'));
    expect((await stateOf(name)).sort()).toEqual([3, 'web:2', 'LOG_LEVEL', ...leftovers, 7].sort());
  });

  test("by a stand-in for Flux, which takes over kubectl's fields and then compares a dry run", async () => {
    const apply = (more = '') =>
      cluster.ok(`apply --server-side --force-conflicts --field-manager=kustomize-controller -o json -f -${more}`, {
        as: FLUX,
        input: marked.flux(deployment('flux')),
      });
    await apply();
    await hotfix('flux');
    const { managedFields } = (await cluster.read(deployment('flux'))).metadata;
    const merged = (a = {}, b = {}) =>
      Object.fromEntries(Object.keys({ ...a, ...b }).map((key) => [key, merged(a[key], b[key])]));
    const fieldsV1 = managedFields.map((each) => each.fieldsV1).reduce((a, b) => merged(a, b));
    const own = managedFields.find(({ manager }) => manager === 'kustomize-controller');
    const body = { metadata: { managedFields: [{ ...own, fieldsV1 }] } };
    await cluster.write('PATCH', deployment('flux'), { as: FLUX, body, query: 'fieldManager=kustomize-controller' });

    for (let round = 0; round < 2; round++) {
      await apply();
      expect(await stateOf('flux')).toEqual([0, 'web:1.5', 'DEBUG']);
    }
    const [live, dryRun] = [await cluster.read(deployment('flux')), JSON.parse(await apply(' --dry-run=server'))];
    expect([dryRun.spec, dryRun.metadata.annotations]).toEqual([live.spec, live.metadata.annotations]);

    await annotate('flux', { [GRANT]: null });
    await apply();
    expect(await stateOf('flux')).toEqual([3, 'web:1.4', 'LOG_LEVEL']);
  });

  describeWithRenderers('by Helm', () => {
    test.each(['--server-side=false', '--force-conflicts'])('upgrade %s', async (flag) => {
      const name = flag.replace(/\W/g, '');
      const upgrade = (manifest) => {
        const chart = tempDir({
          'Chart.yaml': { apiVersion: 'v2', name: 'web', version: '1.0.0' },
          'templates/web.yaml': toYaml(marked.fluxHelm(manifest)),
        });
        const identity = ['--kubeconfig', cluster.kubeconfig, '--kube-as-user', sa('flux-system', 'helm-controller')];
        runRenderer('helm', ['upgrade', '--install', name, chart, '-n', 'shop', flag, ...identity]);
      };
      upgrade(deployment(name));
      await hotfix(name);
      upgrade(withSpec(deployment(name), { minReadySeconds: 7 }));
      expect(await stateOf(name)).toEqual([0, 'web:1.5', 'DEBUG', 7]);
      upgrade(withSpec(withImage(deployment(name), 'web:2'), { replicas: 4 }));
      expect(await stateOf(name)).toEqual([4, 'web:2', 'DEBUG']);
    });
  });

  test('the seal gives way to a last-applied annotation that nearly fills the limit', async () => {
    const sealAfter = async (length) => {
      // On a busy machine, the thread for large reviews may start too late for the first attempt.
      await eventually(() => cluster.apply(marked.argocd(configMap('brim', { a: 'x'.repeat(length) })), ARGO));
      return (await cluster.read(configMap('brim'))).metadata.annotations[SEAL];
    };
    expect([await sealAfter(1000), await sealAfter(261_780)]).toEqual([expect.any(String), undefined]);
    await cluster.denied('delete configmap brim');
  });
});
