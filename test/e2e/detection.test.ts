// The chart's controller, beside its webhook and under its own RBAC, finding and undoing drift.
import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { expectToFitSchema } from '../support/audit-schema.js';
import { driftgate } from '../support/cli.js';
import { describeOnCluster, OPENREPORTS_CRDS, programs, REPORT_CRDS, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { gitRepo } from '../support/files.js';
import { startInbox } from '../support/inbox.js';
import {
  ARGO,
  BREAK_GLASS,
  configMap,
  deployment,
  GRANT,
  IMAGE,
  namespace,
  secret,
  withImage,
  workload,
} from '../support/objects.js';
import { LOOPBACK_SERVICES, metricOf, useRelease } from '../support/release.js';
import { describeWithRenderers } from '../support/renderers.js';

const REPORTS = '/apis/wgpolicyk8s.io/v1alpha2';
const OPENREPORTS = '/apis/openreports.io/v1alpha1';
const ONCALL = { as: 'oncall@example.com', groups: ['oncall', 'system:masters'] };
const ROLE = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'reader' } };
const OBJECTS = [
  namespace('healed'),
  namespace('hot'),
  ROLE,
  { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'unreadable', namespace: 'shop' } },
  secret('db', { password: 'first-secret' }),
  ...['web', 'stored', 'ahead'].map((name) => deployment(name)),
  ...['settings', 'contested', 'early'].map((name) => configMap(name)),
  ...['web', 'mixed'].map((name) => deployment(name, 'healed')),
  ...['settings', 'contested', 'hotfix', 'tooled'].map((name) => configMap(name, undefined, 'healed')),
  configMap('settings', undefined, 'hot'),
];
const fileOf = ({ kind, metadata }) => `${metadata.namespace ?? 'cluster'}/${kind}-${metadata.name}.yaml`;
const filesOf = (...objects) => Object.fromEntries(objects.map((object) => [fileOf(object), object]));

(programs ? describeWithRenderers : describeOnCluster)('continuous detection', () => {
  const cluster = useCluster({ controllers: false, flags: LOOPBACK_SERVICES });
  const release = useRelease(cluster);
  let [repo, inbox, webhook, controller, values] = [];

  const report = (where) =>
    cluster.api.get(
      where ? `${REPORTS}/namespaces/${where}/policyreports/driftgate` : `${REPORTS}/clusterpolicyreports/driftgate`,
    );
  const reported = async (where = 'shop') =>
    (await report(where))?.results.map(({ resources, rule }) => `${resources[0].name} ${rule}`);
  const untilReported = (results, where) => eventually(async () => expect(await reported(where)).toEqual(results));
  const logged = (type, name, where = 'shop') =>
    release.events(type).filter(({ resource }) => resource.name === name && resource.namespace === where);
  const told = (name, where = 'shop') =>
    inbox.accepted.filter(({ resource }) => resource.name === name && resource.namespace === where);
  const untilTold = (name, types, where) =>
    eventually(() => expect(told(name, where).map(({ type }) => type)).toEqual(types));
  const paint = (object, colour, manager) => cluster.patch(object, { data: { colour } }, manager);
  const untilColour = (object, colour) =>
    eventually(async () => expect((await cluster.read(object)).data.colour).toBe(colour));
  const sync = (objects) =>
    cluster.ok('apply --server-side --force-conflicts --field-manager=argocd-controller -f -', {
      as: ARGO,
      groups: ['system:masters'],
      input: { apiVersion: 'v1', kind: 'List', items: [objects].flat() },
    });
  /** A restore that has been made since shows that the restorer has had its turn. */
  const afterARestore = async (object) => {
    await paint(object, 'red');
    await untilColour(object, 'blue');
  };
  const untilScanned = () =>
    eventually(async () =>
      expect(await metricOf(controller, 'driftgate_last_scan_timestamp_seconds')).toBeGreaterThan(0),
    );

  beforeAll(async () => {
    [repo, inbox] = [gitRepo(filesOf(...OBJECTS)), await startInbox()];
    await cluster.ok('delete clusterrolebinding all');
    await cluster.apply([namespace('driftgate'), secret('hook', { url: `${inbox.url}\n` }, 'driftgate')]);
    const breakGlass = { groups: ['oncall'] };
    const autoRestore = { causes: ['manual', 'bypassed-admission'], after: '0s' };
    values = {
      clusterName: 'prod-eu',
      poll: '1s',
      sources: [{ name: 'shop', spec: { repo: repo.path } }],
      policies: [
        {
          name: 'healed',
          spec: { match: { namespaces: ['healed'], kinds: ['apps/Deployment', 'ConfigMap'] }, breakGlass, autoRestore },
        },
        { name: 'hot', spec: { match: { namespaces: ['hot'] }, breakGlass: { ...breakGlass, maxDuration: '3s' } } },
        { name: 'secrets', spec: { match: { namespaces: ['shop'], kinds: ['Secret'] } } },
      ],
      notifications: { secretName: 'hook' },
      rbac: { autoRestore: true },
      extraArgs: ['--drain=0s'],
    };
    await sync(OBJECTS);
    await paint(configMap('early'), 'red');
    await release.deploy('install', values);
    [webhook, controller] = await Promise.all([release.startPod(), release.startController()]);
    await eventually(async () =>
      expect(await metricOf(controller, 'driftgate_registration_info{state="registered"}')).toBe(1),
    );
    await cluster.untilCalled(webhook);
    await untilScanned();
  });

  test('finds drift that is older than the gate, and publishes it in the best API that has arrived', async () => {
    expect(logged('drift', 'early')).toMatchObject([{ action: 'started', foundBy: 'scan', cause: 'manual' }]);
    expect(await metricOf(controller, 'driftgate_drifted_objects{namespace="shop",cause="manual"}')).toBe(1);
    const openReports = () =>
      Promise.all(
        ['namespaces/shop/reports', 'clusterreports'].map((path) =>
          cluster.api.get(`${OPENREPORTS}/${path}/driftgate`),
        ),
      );
    await cluster.ok('delete clusterrole reader');
    await Promise.all(OPENREPORTS_CRDS.map((crd) => cluster.installCrd(crd)));
    await eventually(async () =>
      expect(await openReports()).toMatchObject([
        { kind: 'Report', summary: { fail: 1 }, results: [{ rule: 'manual', resources: [{ name: 'early' }] }] },
        { kind: 'ClusterReport', results: [{ resources: [{ name: 'reader' }] }] },
      ]),
    );
    const [{ results }] = await openReports();

    await Promise.all(REPORT_CRDS.map((crd) => cluster.installCrd(crd)));
    await untilReported(['early manual']);
    expect((await report('shop')).results).toEqual(results);
    await eventually(async () => expect(await openReports()).toEqual([undefined, undefined]));
    await sync([configMap('early'), ROLE]);
    await untilReported(undefined);
    expect(await metricOf(controller, 'driftgate_drifted_objects{namespace="shop",cause="manual"}')).toBeNaN();
  });

  test('counts a kind that the chart does not let it read, and takes that for no fault', async () => {
    // A watch may fail for a moment while the API server takes up the new CRDs.
    await eventually(async () =>
      expect([
        await metricOf(controller, 'driftgate_unchecked_objects'),
        await metricOf(controller, 'driftgate_scan_errors'),
      ]).toEqual([1, 0]),
    );
    expect(controller.daemon.log()).toContain('RBAC forbids reading ServiceAccount in namespace shop');
  });

  test('a change by hand is in a report, the log and a notification, and leaves with its repair', async () => {
    await cluster.ok('set image deployment/web web=web:1.5');
    await untilReported(['web manual']);
    const { metadata, summary, results } = await report('shop');
    expect(summary).toEqual({ pass: 0, fail: 1, warn: 0, error: 0, skip: 0 });
    expect(results[0]).toMatchObject({
      source: 'driftgate',
      policy: 'default',
      result: 'fail',
      severity: 'high',
      message: expect.stringContaining(IMAGE),
      resources: [{ apiVersion: 'apps/v1', kind: 'Deployment', uid: (await cluster.read(deployment())).metadata.uid }],
      properties: { user: 'admin@example.com', manager: 'kubectl-set' },
    });
    expect(JSON.stringify(results)).not.toContain('web:1.5');
    await untilTold('web', ['drift']);
    expect(told('web')[0]).toMatchObject({
      v: 1,
      cluster: 'prod-eu',
      changes: [{ path: IMAGE, git: 'web:1.4', live: 'web:1.5' }],
    });

    // Neither a status write, nor an unrelated commit and its scan, is a change.
    const scannedAt = await metricOf(controller, 'driftgate_last_scan_timestamp_seconds');
    await cluster.ok('patch deployment web --subresource=status -p {"status":{"replicas":3}}');
    repo.commit({ 'README.md': 'hello' });
    await eventually(async () =>
      expect(await metricOf(controller, 'driftgate_last_scan_timestamp_seconds')).toBeGreaterThan(scannedAt),
    );
    await setTimeout(700);
    expect((await report('shop')).metadata.resourceVersion).toBe(metadata.resourceVersion);

    await cluster.api.call('DELETE', `${REPORTS}/namespaces/shop/policyreports/driftgate`);
    await untilReported(['web manual']);
    await sync(deployment());
    await untilReported(undefined);
    expect(logged('drift', 'web')).toMatchObject([
      { action: 'started', foundBy: 'watch', author: 'admin@example.com', changes: [{ path: IMAGE, live: 'web:1.5' }] },
      { action: 'ended' },
    ]);
  });

  test('a scale and a delete leave no annotation, and their user is named all the same', async () => {
    const as = (name) => ({ as: name, groups: ['system:masters'] });
    await cluster.ok('scale deployment/web --replicas=7', as('ann@example.com'));
    await cluster.ok('delete configmap early', as('bo@example.com'));
    await eventually(async () => {
      const users = (await report('shop')).results.map(({ properties }) => properties.user);
      expect([users, logged('drift', 'web').at(-1).author, told('early').at(-1).author]).toEqual([
        ['ann@example.com', 'bo@example.com'],
        'ann@example.com',
        'bo@example.com',
      ]);
    });
    await sync([deployment(), configMap('early')]);
    await untilReported(undefined);
  });

  test('an edit in etcd bypassed admission, and still did after the next write has sealed it again', async () => {
    await cluster.ok('rollout restart deployment/stored');
    cluster.editInEtcd('deployments/shop/stored', 'web:1.4', 'web:6.6');
    await untilReported(['stored bypassed-admission']);
    await untilTold('stored', ['bypassed-admission']);
    await cluster.patch(deployment('stored'), { spec: { replicas: 4 } });
    await eventually(() =>
      expect(logged('drift', 'stored').at(-1)).toMatchObject({ action: 'changed', cause: 'bypassed-admission' }),
    );
    await sync(deployment('stored'));
    await untilReported(undefined);
  });

  test('a commit is a pending sync that nobody is told of', async () => {
    const [changed, added] = [withImage(deployment('ahead')), configMap('added')];
    repo.commit(filesOf(changed, added));
    await untilReported(['added pending-sync', 'ahead pending-sync']);
    expect((await report('shop')).summary).toMatchObject({ fail: 0, warn: 2 });
    await sync(changed);
    repo.commit({ [fileOf(added)]: null });
    await untilReported(undefined);
    expect([...told('ahead'), ...told('added')]).toEqual([]);
  });

  test('what has no namespace, or none yet, is in the ClusterPolicyReport', async () => {
    const homeless = configMap('homeless', undefined, 'nowhere');
    repo.commit(filesOf(homeless));
    await cluster.ok('delete clusterrole reader');
    await untilReported(['reader unknown', 'homeless pending-sync'], '');
    await sync([ROLE, namespace('nowhere'), homeless]);
    await untilReported(undefined, '');
  });

  test('a fight is named with both its writers, and is told once', async () => {
    for (let round = 0; round < 4; round++) {
      await paint(configMap('contested'), 'blue', 'argocd-controller');
      await paint(configMap('contested'), 'red', 'operator');
    }
    await untilTold('contested', ['drift', 'fight']);
    const writers = ['operator (admin@example.com)', 'argocd-controller'];
    expect(logged('fight', 'contested')).toMatchObject([{ action: 'started', path: 'data.colour', writers }]);
    await eventually(async () => expect((await report('shop')).results[0].properties.fight).toBe(writers.join(', ')));
    expect(await metricOf(controller, 'driftgate_fights')).toBe(1);
    await sync(configMap('contested'));
  });

  test('a window is told when it opens, and when it runs out with drift left', async () => {
    await cluster.ok(['annotate', 'namespace', 'hot', `${BREAK_GLASS}=INC-42`], ONCALL);
    await paint(configMap('settings', undefined, 'hot'), 'red');
    await eventually(() =>
      expect(inbox.accepted.filter(({ resource }) => resource.name === 'hot')).toMatchObject([
        { type: 'break-glass-opened', breakGlass: { holder: ONCALL.as, reason: 'INC-42' } },
        { type: 'break-glass-ended', count: 1, objects: [{ name: 'settings' }] },
      ]),
    );
  });

  test('restores what the policy names, added fields too, and nothing elsewhere', async () => {
    await paint(configMap('settings'), 'red');
    await paint(configMap('tooled', undefined, 'healed'), 'red', 'argocd-controller');
    await cluster.ok('set env deployment/web DEBUG=1 -n healed');
    await eventually(() =>
      expect(logged('restore', 'web', 'healed')).toMatchObject([{ action: 'restored', cause: 'manual' }]),
    );
    expect((await cluster.diff(repo.path, ['-n', 'healed', 'deployment/web'])).status).toBe(0);
    expect((await cluster.read(configMap('settings'))).data.colour).toBe('red');
    await sync(configMap('tooled', undefined, 'healed'));
  });

  test('of one object, it restores the change by hand and leaves the pending sync', async () => {
    const mixed = deployment('mixed', 'healed');
    repo.commit(filesOf(withImage(mixed)));
    await untilReported(['mixed pending-sync'], 'healed');
    await cluster.ok('scale deployment/mixed --replicas=9 -n healed');
    await eventually(() =>
      expect(logged('restore', 'mixed', 'healed')).toMatchObject([{ changes: [{ path: 'spec.replicas' }] }]),
    );
    const { spec } = await cluster.read(mixed);
    expect([spec.replicas, spec.template.spec.containers[0].image]).toEqual([3, 'web:1.4']);
  });

  test('it never restores inside a window, and does once that is closed', async () => {
    const hotfix = configMap('hotfix', undefined, 'healed');
    await cluster.ok(`annotate configmap hotfix ${BREAK_GLASS}=INC-43 -n healed`, ONCALL);
    await cluster.ok('patch configmap hotfix -p {"data":{"colour":"red"}} -n healed', ONCALL);
    await afterARestore(configMap('settings', undefined, 'healed'));
    expect((await cluster.read(hotfix)).data.colour).toBe('red');
    await cluster.ok(`annotate configmap hotfix ${GRANT}- -n healed`, ONCALL);
    await untilColour(hotfix, 'blue');
    await eventually(() => expect(told('hotfix', 'healed').map(({ type }) => type)).toContain('break-glass-ended'));
  });

  test('it gives up when it meets a fight', async () => {
    const contested = configMap('contested', undefined, 'healed');
    await afterARestore(contested);
    await afterARestore(contested);
    await paint(contested, 'red');
    await eventually(() =>
      expect(logged('restore', 'contested', 'healed').map(({ action }) => action)).toEqual([
        'restored',
        'restored',
        'stopped',
      ]),
    );
    expect(logged('fight', 'contested', 'healed')[0].writers).toEqual([
      'kubectl-patch (admin@example.com)',
      'kubectl-driftgate',
    ]);
    await afterARestore(configMap('settings', undefined, 'healed'));
    expect((await cluster.read(contested)).data.colour).toBe('red');
  });

  test('it restores nothing from a file that is broken, or while the gate is switched off', async () => {
    const [first, second] = [configMap('tooled', undefined, 'healed'), configMap('hotfix', undefined, 'healed')];
    repo.commit({ [fileOf(first)]: 'kind: [' });
    await paint(first, 'red');
    await eventually(async () => expect(await reported('healed')).toContain('tooled manual'));
    await setTimeout(1200);
    await cluster.ok('create configmap driftgate-off -n driftgate');
    await eventually(async () =>
      expect(await metricOf(controller, 'driftgate_registration_info{state="off"}')).toBe(1),
    );
    repo.git('revert', '--no-edit', 'HEAD');
    await paint(second, 'green');
    await eventually(async () => expect((await reported('healed')).join()).toContain('hotfix'));
    await setTimeout(1200);
    expect([(await cluster.read(first)).data, (await cluster.read(second)).data]).toEqual([
      { colour: 'red' },
      { colour: 'green' },
    ]);
    await cluster.ok('delete configmap driftgate-off -n driftgate');
    await untilColour(second, 'blue');
  });

  test("the webhook's account cannot restore, and the webhook has scanned nothing", async () => {
    const requests = ['update deployments -n healed', 'update configmaps -n healed'];
    expect(await release.allowed('driftgate', requests)).toEqual([]);
    expect(await release.allowed('driftgate-controller', requests)).toEqual(requests);
    expect(['drift', 'restore', 'registration'].flatMap((type) => webhook.auditLines(type))).toEqual([]);
    expect(await metricOf(webhook, 'driftgate_last_scan_timestamp_seconds')).toBe(0);
  });

  test('without its RBAC a restore fails, and says why', async () => {
    await cluster.ok('delete clusterrolebinding driftgate-restore');
    await cluster.ok('scale deployment/web --replicas=9 -n healed');
    await eventually(() =>
      expect(logged('restore', 'web', 'healed').at(-1)).toMatchObject({
        action: 'failed',
        error: expect.stringContaining('cannot update'),
      }),
    );
  });

  test('a violation is in a report and the metrics, whether Git holds its object or not, until it is mended', async () => {
    const stray = workload('Job', 'stray', { containers: [{ name: 'job', image: 'private-name' }] }, 'bounded');
    const guardrails = [
      { name: 'pinned', spec: { match: { namespaces: ['bounded'] }, images: { forbidLatest: true } } },
    ];
    await cluster.create(namespace('bounded'));
    await cluster.create(stray);
    values = { ...values, guardrails };
    await controller.reloading(() => webhook.reloading(() => release.deploy('upgrade', values)));
    await untilReported(['stray forbidLatest'], 'bounded');
    const { results } = await report('bounded');
    expect(results).toMatchObject([
      {
        category: 'Guardrail',
        policy: 'pinned',
        result: 'warn',
        message: expect.stringContaining('other than latest'),
      },
    ]);
    expect(JSON.stringify(results)).not.toContain('private-name');
    expect(await metricOf(controller, 'driftgate_guardrail_violations{guardrail="pinned",rule="forbidLatest"}')).toBe(
      1,
    );

    const web = withImage(deployment('web', 'bounded'), 'web');
    repo.commit(filesOf(web));
    await sync(web);
    await untilReported(['web forbidLatest', 'stray forbidLatest'], 'bounded');
    await cluster.write('DELETE', stray, { body: null, query: 'propagationPolicy=Background' });
    repo.commit(filesOf(withImage(web)));
    await sync(withImage(web));
    await untilReported(undefined, 'bounded');
    expect(await metricOf(controller, 'driftgate_scan_errors')).toBe(0);
  });

  test('a new leader rewrites no report and repeats no notification, and clears what has ended since', async () => {
    await cluster.patch(secret('db'), { stringData: { password: 'second-secret' } });
    await untilTold('db', ['drift']);
    await untilReported(['settings manual', 'db manual']);
    const { resourceVersion } = (await report('shop')).metadata;
    await release.stopPod(controller);
    await paint(configMap('settings', undefined, 'hot'), 'blue');
    controller = await release.startController();
    await untilScanned();
    await untilReported(undefined, 'hot');
    expect((await report('shop')).metadata.resourceVersion).toBe(resourceVersion);
    expect([told('db').length, told('settings').length]).toEqual([1, 1]);
  });

  test('with no reports too, a new leader remembers the fights and what was told, and tells what is new', async () => {
    const fights = await metricOf(controller, 'driftgate_fights');
    expect(fights).toBe(2);
    await release.stopPod(controller);
    const before = inbox.accepted.length;
    await cluster.patch(configMap('early'), { data: { fresh: 'yes' } });
    release.args['driftgate-controller'].push('--no-reports');
    controller = await release.startController();
    await untilScanned();
    expect(await metricOf(controller, 'driftgate_fights')).toBe(fights);
    for (let round = 0; round < 3; round++) {
      await paint(configMap('contested'), 'red', 'operator');
      await paint(configMap('contested'), 'blue', 'argocd-controller');
    }
    // One watch delivers these in order, and plain drift is sent last.
    await cluster.patch(configMap('contested'), { data: { last: 'yes' } });
    await eventually(() => expect(told('contested').at(-1).text).toContain('data.last'));
    expect(
      inbox.accepted.slice(before).map(({ resource, changes }) => `${resource.name} ${changes?.[0].path}`),
    ).toEqual(['early data.fresh', 'contested data.last']);
    expect(logged('fight', 'contested')).toHaveLength(1);
  });

  test('its log fits the schema and can be listed, and no output holds a secret', async () => {
    const files = release.everyPod.map(({ auditLog }) => auditLog);
    const logs = files.map((file) => readFileSync(file, 'utf8'));
    for (const log of logs) expectToFitSchema(log);
    const { stdout } = await driftgate([
      'audit',
      'list',
      ...files,
      '--type',
      'drift',
      '--reason',
      'bypassed-admission',
    ]);
    expect(stdout).toMatch(/drift +bypassed-admission +- +started +Deployment shop\/stored/);
    const everything = [
      ...logs,
      ...release.everyPod.map(({ daemon }) => daemon.log()),
      JSON.stringify([
        inbox.accepted,
        await report('shop'),
        await cluster.get('lease driftgate-handover -n driftgate'),
      ]),
    ].join();
    for (const text of ['first-secret', 'second-secret', btoa('second-secret'), 's3cr3t-path'])
      expect(everything).not.toContain(text);
  });
});
