import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { loadConfig } from '../../src/policy/load.js';
import { ROOT, tempDir } from '../support/files.js';
import { CHART, GENERATED } from '../support/generated.js';
import { describeWithRenderers, runRenderer } from '../support/renderers.js';

const objectsIn = (text) =>
  parseAllDocuments(text)
    .map((document) => document.toJS())
    .filter(Boolean);
const render = (values) =>
  objectsIn(runRenderer('helm', ['template', CHART, '-n', 'gate', '-f', join(tempDir({ v: values }), 'v')]));
const find = (objects, kind, name = 'driftgate') =>
  objects.find((each) => each.kind === kind && each.metadata.name === name);
const NAMES = ['driftgate', 'driftgate-controller'];
const podsIn = (objects) => NAMES.map((name) => find(objects, 'Deployment', name)?.spec.template);
const verbsOf = (objects, name) => new Set(find(objects, 'ClusterRole', name).rules.flatMap(({ verbs }) => verbs));

describeWithRenderers('the chart', () => {
  test.each(GENERATED)('%s is current', async (path, generate) => {
    await expect(generate()).toMatchFileSnapshot(join(ROOT, path));
  });

  test('passes `helm lint`, and its Kustomize base builds, with no hook', () => {
    expect(runRenderer('helm', ['lint', '--strict', CHART])).toContain('0 chart(s) failed');
    const built = runRenderer('kustomize', ['build', join(ROOT, 'deploy/kustomize')]);
    expect(objectsIn(built)).toHaveLength(render({}).length + 1);
    expect(built).not.toContain('helm.sh/hook');
  });

  test('policies and sources from values load, in their order, and their kinds may be read', () => {
    const kinds = ['Secret', 'example.com/Proxy', 'example.com/Mesh'];
    const objects = render({
      policies: [
        { name: 'z', spec: { match: { kinds } } },
        { name: 'a', spec: { ignore: ['metadata.labels["a/*"]'] } },
      ],
      sources: [{ name: 'shop', spec: { repo: '/shop', substitute: { on: 'yes' } } }],
    });
    const { policies, sources } = loadConfig(
      Object.entries(find(objects, 'ConfigMap').data).map(([file, text]) => ({ file, text })),
    );
    expect([policies.map(({ name }) => name), sources[0].substitute]).toEqual([['z', 'a', 'default'], { on: 'yes' }]);
    const readable = (some) => find(some, 'ClusterRole').rules.flatMap(({ resources }) => resources);
    expect(readable(objects).filter((name) => !readable(render({})).includes(name))).toEqual([
      'secrets',
      'proxies',
      'meshes',
    ]);
  });

  test('clusterDefaults reach every policy, and an unquoted off means off', () => {
    const objects = render(
      'clusterDefaults: {breakGlass: {groups: [oncall]}, protect: {pods: off}}\n' +
        'policies: [{name: a, spec: {protect: {apps: off}}}]',
    );
    const { policies } = loadConfig(
      Object.entries(find(objects, 'ConfigMap').data).map(([file, text]) => ({ file, text })),
    );
    expect(policies.map(({ breakGlass, protect }) => [breakGlass.groups, protect])).toEqual([
      [[['oncall']], { apps: 'off', pods: 'off' }],
      [[['oncall']], { pods: 'off' }],
    ]);
  });

  test('each account may read only the parents or children that its role looks at', () => {
    const verbsOn = (objects, resource) =>
      NAMES.map((name) =>
        find(objects, 'ClusterRole', name)
          .rules.flatMap(({ resources, verbs }) => (resources.includes(resource) ? verbs : []))
          .join(),
      );
    const objects = render({ discovery: { enabled: false } });
    expect(['pods', 'replicasets', 'revisions', 'applicationsets'].map((each) => verbsOn(objects, each))).toEqual([
      ['', 'get,list'],
      ['get', 'get,list,watch'],
      ['get,list', 'get,list,watch'],
      ['get,list', ''],
    ]);
    expect(verbsOn(render({ scan: { enabled: false } }), 'pods')).toEqual(['', '']);
  });

  test('discovery is on while there is no source, and reads no Secret unless it is asked to', () => {
    const flagsIn = (objects) =>
      podsIn(objects).map(({ spec }) => spec.containers[0].args.filter((arg) => arg.includes('discover')).join());
    const secretReaders = (objects) =>
      objects
        .filter(({ rules }) => rules?.some((rule) => rule.resources.includes('secrets') && !rule.resourceNames))
        .map(({ kind, metadata }) => metadata.namespace ?? kind);
    const sources = [{ name: 'shop', spec: { repo: '/shop' } }];

    const byDefault = render({});
    expect([flagsIn(byDefault), secretReaders(byDefault)]).toEqual([['', ''], []]);
    expect(find(byDefault, 'ClusterRoleBinding', 'driftgate-discovery').subjects.map(({ name }) => name)).toEqual(
      NAMES,
    );

    const withSource = render({ sources });
    expect(flagsIn(withSource)).toEqual(['--no-discover', '--no-discover']);
    expect(find(withSource, 'ClusterRole', 'driftgate-discovery')).toBeUndefined();

    const withBoth = render({ sources, discovery: { enabled: true, readSecretsIn: ['argocd'] } });
    expect([flagsIn(withBoth), secretReaders(withBoth)]).toEqual([['--discover', '--discover'], ['argocd']]);
    expect(secretReaders(render({ discovery: { readSecrets: true } }))).toEqual(['ClusterRole']);
  });

  test("where Flux is installed, both roles may reach its artifacts, and Flux's own pods still may", () => {
    expect(find(render({}), 'NetworkPolicy', 'allow-driftgate')).toBeUndefined();
    const flux = ['--api-versions', 'source.toolkit.fluxcd.io/v1'];
    const objects = objectsIn(runRenderer('helm', ['template', CHART, '-n', 'gate', ...flux]));
    const { metadata, spec } = find(objects, 'NetworkPolicy', 'allow-driftgate');
    const [{ from, ports }, ...others] = spec.ingress;
    expect([metadata.namespace, ports]).toEqual(['flux-system', [{ port: 9090 }]]);
    expect(from[0].namespaceSelector.matchLabels).toEqual({ 'kubernetes.io/metadata.name': 'gate' });
    expect(from[0].podSelector.matchExpressions[0].values).toEqual(
      podsIn(objects).map((pod) => pod.metadata.labels['app.kubernetes.io/name']),
    );
    expect(others).toContainEqual({ from: [{ podSelector: {} }] });
  });

  test.each([
    [{ mode: 'enforcing' }, '/mode'],
    [{ polices: [] }, 'polices'],
    [{ policies: [{ name: 'a', spec: { trusts: [] } }] }, 'trusts'],
    [{ clusterDefaults: { breakGlass: { group: ['a'] } } }, 'group'],
    [{ sources: [{ name: 'a', spec: {} }] }, 'repo'],
    [{ certificates: { source: 'secret' } }, 'certificates.secretName is needed'],
  ])('refuses the values %j', (values, message) => {
    expect(() => render(values)).toThrow(message);
  });

  test.each([
    [{ source: 'cert-manager' }, 'driftgate-tls', ['Certificate', 'Certificate', 'Issuer', 'Issuer']],
    [{ source: 'cert-manager', issuerRef: { name: 'ours' } }, 'driftgate-tls', ['Certificate']],
    [{ source: 'secret', secretName: 'ours' }, 'ours', []],
  ])('with the certificates %j, the gate reads files and no Secret', (certificates, secretName, kinds) => {
    const objects = render({ certificates });
    const { containers, volumes } = find(objects, 'Deployment').spec.template.spec;
    expect([containers[0].args.at(-1), volumes.at(-1).secret]).toEqual([
      '--cert-dir=/etc/driftgate/tls',
      { secretName },
    ]);
    expect(
      objects.flatMap(({ apiVersion, kind }) => (apiVersion.startsWith('cert-manager') ? kind : [])).sort(),
    ).toEqual(kinds);
    expect(JSON.stringify(NAMES.map((name) => find(objects, 'Role', name).rules))).not.toContain('secrets');
  });

  test('registered by hand, it may write no webhook configuration', () => {
    const objects = render({ webhook: { register: false }, scan: { reports: false } });
    expect(verbsOf(objects, 'driftgate')).toEqual(new Set(['get', 'list', 'watch', 'create']));
    expect(verbsOf(objects, 'driftgate-controller')).toEqual(new Set(['get', 'list', 'watch']));
    expect(find(objects, 'Deployment').spec.template.spec.containers[0].args.join()).not.toContain('--register');
  });

  test('it may update a kind only if both a policy and the values ask for restores', () => {
    const policies = [
      { name: 'a', spec: { match: { kinds: ['apps/Deployment'] }, autoRestore: { causes: ['manual'] } } },
      { name: 'b', spec: { match: { kinds: ['Secret'] } } },
    ];
    const rulesOf = (values) => find(render(values), 'ClusterRole', 'driftgate-restore')?.rules;
    expect([rulesOf({ policies }), rulesOf({ rbac: { autoRestore: true } })]).toEqual([undefined, undefined]);
    expect(rulesOf({ policies, rbac: { autoRestore: true } })).toEqual([
      { apiGroups: ['apps'], resources: ['deployments'], verbs: ['update'] },
    ]);
    policies[0].spec.match.kinds = ['serving.knative.dev/Service'];
    expect(
      rulesOf({ policies, rbac: { autoRestore: true } })
        .flatMap(({ resources }) => resources)
        .sort(),
    ).toEqual(['configurations', 'deployments', 'podautoscalers', 'revisions', 'routes', 'services']);
  });

  test.each([
    [{ scan: { enabled: false } }, ['--no-scan']],
    [{ scan: { reports: false, interval: '1h' } }, ['--scan-interval=1h', '--no-reports']],
    [{ scan: null, notifications: null }, ['--scan-interval=10m']],
  ])('the values %j set the scan', (values, flags) => {
    const { args } = find(render(values), 'Deployment').spec.template.spec.containers[0];
    expect(args.filter((each) => /scan|reports/.test(each))).toEqual(flags);
  });

  test.each([
    [{ sync: true }, true],
    [null, false],
  ])('the value audit: %j sets --audit-sync for both roles: %s', (audit, isSet) => {
    const pods = podsIn(render({ audit }));
    expect(pods.map(({ spec }) => spec.containers[0].args.includes('--audit-sync'))).toEqual([isSet, isSet]);
  });

  test('the webhook gets only the read verbs of extra rules', () => {
    const rule = (resource, ...verbs) => ({ apiGroups: ['example.com'], resources: [resource], verbs });
    const extraRules = [rule('a', 'get', 'update'), rule('b', '*'), rule('c', 'patch')];
    const objects = render({ rbac: { extraRules } });
    const extra = (name) =>
      find(objects, 'ClusterRole', name).rules.filter(({ apiGroups }) => apiGroups[0] === 'example.com');
    expect(NAMES.map(extra)).toEqual([[rule('a', 'get'), rule('b', 'get', 'list', 'watch')], extraRules]);
  });

  test("each selector finds one Deployment's pods, and the ServiceMonitor finds both Services", () => {
    const objects = render({ serviceMonitor: { enabled: true }, podLabels: { 'app.kubernetes.io/name': 'ours' } });
    const select = (labels, among) =>
      NAMES.filter((_, index) =>
        Object.entries(labels).every(([key, value]) => among[index].metadata.labels[key] === value),
      );
    const selecting = objects.filter(({ kind }) =>
      /^(Deployment|Service|NetworkPolicy|PodDisruptionBudget)$/.test(kind),
    );
    expect(selecting).toHaveLength(7);
    for (const { kind, metadata, spec } of selecting) {
      const labels = kind === 'Service' ? spec.selector : (spec.selector ?? spec.podSelector).matchLabels;
      expect(select(labels, podsIn(objects)), kind).toEqual([metadata.name]);
    }
    expect(select({ 'app.kubernetes.io/part-of': 'driftgate' }, podsIn(objects))).toEqual(NAMES);
    const services = NAMES.map((name) => find(objects, 'Service', name));
    expect(select(find(objects, 'ServiceMonitor').spec.selector.matchLabels, services)).toEqual(NAMES);
  });

  test('values for pods apply to both Deployments', () => {
    const spec = { nodeSelector: { pool: 'system' }, tolerations: [{ operator: 'Exists' }], priorityClassName: 'high' };
    const [resources, env] = [{ limits: { memory: '2Gi' } }, [{ name: 'A', value: 'b' }]];
    const values = { ...spec, resources, extraEnv: env, extraArgs: ['--no-events'], podLabels: { team: 'a' } };
    const args = expect.arrayContaining(['--no-events']);
    const pod = { metadata: { labels: { team: 'a' } }, spec: { ...spec, containers: [{ resources, env, args }] } };
    expect(podsIn(render({ ...values, controller: null }))).toMatchObject([pod, pod]);
  });

  test.each([
    [{ controller: null }, [2, '1Gi', 1, '1Gi']],
    [{ controller: { replicas: 3, resources: { limits: { memory: '4Gi' } } } }, [2, '1Gi', 3, '4Gi']],
    [{ replicas: 0 }, [0, '1Gi', 0, '1Gi']],
  ])('the values %j size the Deployments', (values, sizes) => {
    const objects = render(values);
    const sizeOf = ({ spec }) => [spec.replicas, spec.template.spec.containers[0].resources.limits.memory];
    expect(NAMES.flatMap((name) => sizeOf(find(objects, 'Deployment', name)))).toEqual(sizes);
  });

  test('a required anti-affinity keeps the webhooks apart, and leaves room for the controller', () => {
    const affinityWith = (...values) => {
      const exception = { key: 'app.kubernetes.io/name', operator: 'NotIn', values };
      const labelSelector = {
        matchLabels: { app: 'gate' },
        ...(values.length > 0 && { matchExpressions: [exception] }),
      };
      const term = { topologyKey: 'kubernetes.io/hostname', labelSelector };
      return { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
    };
    const pods = podsIn(render({ affinity: affinityWith(), podLabels: { app: 'gate' } }));
    expect(pods.map(({ spec }) => spec.affinity)).toEqual([affinityWith(NAMES[1]), affinityWith(...NAMES)]);
  });

  test.each([
    [['--audit-log=/log/audit'], '--audit-log=/log/audit.controller', 'Recreate'],
    [['--audit-log', '/log/audit', '--no-events'], '--audit-log=/log/audit.controller', 'Recreate'],
    [['--audit-log=/dev/stdout'], '--audit-log=/dev/stdout', undefined],
    [['--audit-log', '-'], '-', undefined],
  ])("with the arguments %j, the controller does not write to the webhook's file", (extraArgs, last, strategy) => {
    const objects = render({ extraArgs });
    expect(podsIn(objects).map(({ spec }) => spec.containers[0].args.at(-1))).toEqual([extraArgs.at(-1), last]);
    expect(find(objects, 'Deployment', NAMES[1]).spec.strategy.type).toBe(strategy);
  });

  const extraVolumes = [{ name: 'log', persistentVolumeClaim: { claimName: 'log' } }];
  test.each([
    [{ controller: { separate: false } }, ['--role=all']],
    [{ controller: null, extraVolumes }, ['--role=all']],
    [{ controller: { separate: true }, extraVolumes }, ['--role=webhook', '--role=controller']],
    [{ extraVolumes: [{ name: 'log', emptyDir: {} }] }, ['--role=webhook', '--role=controller']],
  ])('the values %j run %j, and bind roles only to accounts that exist', (values, roles) => {
    const objects = render(values);
    expect(podsIn(objects).flatMap((pod) => pod?.spec.containers[0].args[1] ?? [])).toEqual(roles);
    const accounts = objects.flatMap(({ kind, metadata }) => (kind === 'ServiceAccount' ? metadata.name : []));
    expect(new Set(objects.flatMap(({ subjects }) => subjects?.[0].name ?? []))).toEqual(new Set(accounts));
    expect(accounts).toHaveLength(roles.length);
  });

  test('the audit volume gives each pod a bounded file on one claim, which is kept', () => {
    const extraEnv = [{ name: 'A', value: 'b' }];
    const objects = render({ audit: { volume: { enabled: true, size: '1Gi' } }, extraEnv });
    expect(find(objects, 'PersistentVolumeClaim', 'driftgate-audit')).toMatchObject({
      metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } },
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    });
    for (const { spec } of podsIn(objects)) {
      const [{ args, env, volumeMounts, securityContext }] = spec.containers;
      expect(args.filter((each) => each.startsWith('--audit'))).toEqual([
        '--audit-log=/var/log/driftgate/$(AUDIT_POD).jsonl',
        '--audit-max-size=20971Ki',
        '--audit-max-total=838860Ki',
      ]);
      expect(env).toEqual([
        { name: 'AUDIT_POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
        ...extraEnv,
      ]);
      expect(volumeMounts).toContainEqual({ name: 'driftgate-audit', mountPath: '/var/log/driftgate' });
      expect([securityContext.readOnlyRootFilesystem, spec.securityContext.fsGroup]).toEqual([true, 1000]);
      const [{ labelSelector }] = spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution;
      for (const { metadata } of podsIn(objects)) expect(metadata.labels).toMatchObject(labelSelector.matchLabels);
    }
    expect(find(objects, 'PodDisruptionBudget').spec.maxUnavailable).toBe('100%');
  });

  test('an existing claim that nodes can share leaves the pods spread', () => {
    const objects = render({
      audit: { volume: { enabled: true, existingClaim: 'logs', accessMode: 'ReadWriteMany' } },
    });
    expect(objects.map(({ kind }) => kind)).not.toContain('PersistentVolumeClaim');
    expect(podsIn(objects).map(({ spec }) => [spec.affinity, spec.volumes.at(-1).persistentVolumeClaim])).toEqual(
      Array(2).fill([undefined, { claimName: 'logs' }]),
    );
    expect(find(objects, 'PodDisruptionBudget').spec.maxUnavailable).toBe(1);
  });

  test.each([
    [{ existingClaim: 'logs' }, {}, 'needs audit.volume.enabled'],
    [{ enabled: true, size: '5GB' }, {}, 'size'],
    [{ enabled: true }, { extraArgs: ['--audit-log', '/log'] }, 'remove --audit-log'],
    [
      { enabled: true },
      { affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{}] } } },
      'on one node',
    ],
  ])('the audit volume %j is refused with %j', (volume, values, message) => {
    expect(() => render({ audit: { volume }, ...values })).toThrow(message);
  });

  test('monitoring is optional, and takes labels', () => {
    const on = { enabled: true, labels: { release: 'prometheus' } };
    const added = render({ serviceMonitor: on, prometheusRule: on, grafanaDashboard: on }).filter(
      ({ metadata }) => metadata.labels.release,
    );
    expect(added.map(({ kind }) => kind).sort()).toEqual(['ConfigMap', 'PrometheusRule', 'ServiceMonitor']);
    expect(JSON.parse(find(added, 'ConfigMap', 'driftgate-dashboard').data['driftgate.json']).uid).toBe('driftgate');
  });
});
