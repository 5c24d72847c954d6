// Scans, the monitor and automatic restore, over an in-memory cluster.
import { describe, expect, test } from 'vitest';
import { buildDesiredState } from '../../src/baseline/desired-state.js';
import { ApiError } from '../../src/cluster/client.js';
import { sealOf } from '../../src/compare/seal.js';
import { AutoRestore } from '../../src/controller/auto-restore.js';
import { Windows } from '../../src/controller/break-glass-watch.js';
import { keyOf } from '../../src/kube/key.js';
import { diffPage } from '../../src/output/html/diff-page.js';
import { renderPage } from '../../src/output/html/render.js';
import { formatMarkdown } from '../../src/output/markdown.js';
import { formatText } from '../../src/output/text.js';
import { MemoryCluster, scanOf, startMonitor } from '../support/memory-cluster.js';
import {
  autoscaler,
  configMap,
  DRIFT,
  deployment,
  GRANT,
  marked,
  namespace,
  SEAL,
  withMetadata,
  withSpec,
} from '../support/objects.js';
import { knowledge } from '../support/reviews.js';

const ARGO = 'argocd-controller';
const at = (hour) => `2026-01-05T${hour}:00:00Z`;
const fieldsOf = ([first, ...rest]) => (first ? { [`f:${first}`]: fieldsOf(rest) } : {});

/** Adds a managedFields entry in which `manager` owns the dotted path. */
function owned(object, manager, path = 'data.colour', hour = 10) {
  const operation = manager === ARGO ? 'Apply' : 'Update';
  const entry = {
    manager,
    operation,
    apiVersion: object.apiVersion,
    time: at(hour),
    fieldsV1: fieldsOf(path.split('.')),
  };
  return withMetadata(object, { managedFields: [...(object.metadata.managedFields ?? []), entry] });
}
const painted = (colour, manager = 'kubectl-edit') => owned(configMap('settings', { colour }), manager);
const SYNCED = painted('blue', ARGO);
const RED = painted('red');
const WITH_SIZE = { ...SYNCED, data: { colour: 'blue', size: 'L' } };

/** The same desired state, with other fields in its one snapshot. */
function withSnapshot(desired, fields) {
  return buildDesiredState({ ...desired, snapshots: [{ ...desired.baseline.snapshots[0], ...fields }] });
}

describe('classification', () => {
  const labelled = withMetadata(SYNCED, { labels: { team: 'a' } });
  const scaled = owned(withSpec(deployment(), { replicas: 7 }), 'kube-controller-manager', 'spec.replicas');
  const delegation = { users: ['painter'], managers: ['painter'], paths: ['data.colour'] };

  test.each([
    ['an object that matches', [SYNCED], {}, []],
    ['a changed value', [RED], {}, ['drifted data.colour']],
    ['a removed value', [{ ...SYNCED, data: {} }], {}, ['drifted data.colour']],
    ['a value that a person added', [owned(WITH_SIZE, 'kubectl-edit', 'data.size')], {}, ['drifted data.size']],
    ['a value that no manager owns', [WITH_SIZE], {}, ['injected data.size']],
    ['a GitOps marker', [marked.argocd(SYNCED)], {}, []],
    [
      'a label from a controller',
      [owned(labelled, 'operator', 'metadata.labels.team')],
      {},
      ['controller-metadata metadata.labels.team'],
    ],
    [
      'a label from a person',
      [owned(labelled, 'kubectl-label', 'metadata.labels.team')],
      {},
      ['drifted metadata.labels.team'],
    ],
    ['an ignored path', [RED], { policies: [{ ignore: ['data.colour'] }] }, ['ignored data.colour']],
    [
      'a delegated path',
      [painted('red', 'painter')],
      { policies: [{ delegate: [delegation] }] },
      ['delegated data.colour'],
    ],
    [
      'a delegated path that another manager wrote',
      [RED],
      { policies: [{ delegate: [delegation] }] },
      ['drifted data.colour'],
    ],
    ['a missing object', [], {}, ['missing']],
    ['replicas with no autoscaler', [scaled], { git: [deployment()] }, ['drifted spec.replicas']],
    [
      'replicas under an autoscaler in Git',
      [scaled, autoscaler()],
      { git: [deployment(), autoscaler()] },
      ['autoscaled spec.replicas'],
    ],
    [
      'replicas under a marked autoscaler',
      [scaled, marked.argocd(autoscaler())],
      { git: [deployment()] },
      ['autoscaled spec.replicas'],
    ],
    [
      'replicas under a hand-made autoscaler',
      [scaled, owned(autoscaler(), 'kubectl-autoscale', 'spec')],
      { git: [deployment()] },
      ['drifted spec.replicas'],
    ],
  ])('%s', async (_, live, world, expected) => {
    const { findings, tolerated } = await scanOf(new MemoryCluster(live), knowledge({ git: [configMap()], ...world }));
    expect([
      ...findings.map(({ status, changes }) => [status, ...changes.map(({ path }) => path)].join(' ')),
      ...tolerated.map(({ reason, path }) => `${reason} ${path}`),
    ]).toEqual(expected);
  });

  test('a kind that cannot be read is unchecked, and not in sync or missing', async () => {
    const report = await scanOf(
      new MemoryCluster([RED], { forbidden: ['ConfigMap'] }),
      knowledge({ git: [configMap()] }),
    );
    expect(report).toMatchObject({ summary: { unchecked: 1, inSync: 0, missing: 0 }, errors: [{ type: 'forbidden' }] });
  });

  test('an aborted scan rejects', async () => {
    const signal = AbortSignal.abort(new Error('stopped'));
    await expect(scanOf(new MemoryCluster([RED]), knowledge({ git: [configMap()] }), { signal })).rejects.toThrow(
      'stopped',
    );
  });
});

describe('causes', () => {
  const desired = knowledge({ git: [configMap()] });
  const record = JSON.stringify({ v: 1, user: 'ann', time: at(10), reason: 'manual-change', paths: ['data.colour'] });
  const seal = sealOf(SYNCED, keyOf(SYNCED), desired.catalog);

  test.each([
    ['kubectl', RED, '09', { cause: 'manual', manager: 'kubectl-edit' }],
    ['an operator', painted('red', 'operator'), '09', { cause: 'other-tool', manager: 'operator' }],
    ['Helm', painted('red', 'helm'), '09', { cause: 'other-tool' }],
    ['a GitOps controller', painted('red', ARGO), '11', { cause: 'pending-sync' }],
    ['an apply before the commit', painted('red', 'kubectl-client-side-apply'), '11', { cause: 'pending-sync' }],
    ['an apply after the commit', painted('red', 'kubectl-client-side-apply'), '09', { cause: 'manual' }],
    [
      'a drift annotation',
      withMetadata(painted('red', 'operator'), { annotations: { [DRIFT]: record } }),
      '09',
      { cause: 'manual', user: 'ann' },
    ],
    [
      'a broken seal',
      withMetadata(painted('red', ARGO), { annotations: { [SEAL]: seal } }),
      '09',
      { cause: 'bypassed-admission', manager: undefined },
    ],
    ['no field manager', configMap('settings', { colour: 'red' }), '09', { cause: 'unknown' }],
  ])('%s', async (_, live, commitHour, expected) => {
    const committed = withSnapshot(desired, { changedAt: async () => Date.parse(at(commitHour)) });
    expect((await scanOf(new MemoryCluster([live]), committed)).findings).toMatchObject([expected]);
  });
});

describe('the drift store', () => {
  const commit = (...git) => ({ git });
  const deletion = { deleted: SYNCED };

  test.each([
    ['a change and its repair', [RED, SYNCED], ['started drifted manual', 'ended drifted manual']],
    ['the same change twice', [RED, RED], ['started drifted manual']],
    ['a second change', [RED, painted('green', 'operator')], ['started drifted manual', 'changed drifted other-tool']],
    ['a new owner of the same value', [RED, painted('red', ARGO)], ['started drifted manual']],
    ['a deletion and a sync', [deletion, SYNCED], ['started missing unknown', 'ended missing unknown']],
    [
      'a commit that changes a value',
      [commit(configMap('settings', { colour: 'red' }))],
      ['started drifted pending-sync'],
    ],
    ['a commit that adds an object', [commit(configMap(), configMap('new'))], ['started missing pending-sync']],
    [
      'a commit that adopts a change',
      [RED, commit(configMap('settings', { colour: 'red' }))],
      ['started drifted manual', 'ended drifted manual'],
    ],
    ['a commit that removes the object', [RED, commit()], ['started drifted manual', 'ended drifted manual']],
  ])('%s', async (_, steps, expected) => {
    let desired = knowledge({ git: [configMap()] });
    const cluster = new MemoryCluster([SYNCED]);
    const { monitor, events } = await startMonitor(cluster, () => desired);
    for (const step of steps) {
      if (step.git) {
        desired = knowledge(step);
        monitor.forgetRemoved();
        await monitor.scan();
      } else await cluster.put(step.deleted ?? step, step.deleted && 'deleted');
    }
    expect(events.map(({ action, finding }) => `${action} ${finding.status} ${finding.cause}`)).toEqual(expected);
    expect(monitor.store.all().length).toBe(expected.at(-1).startsWith('ended') ? 0 : 1);
  });
});

test.each([
  [401, 1],
  [403, 1],
  [410, 1],
  [500, 1],
  [undefined, 0],
])('a watch that keeps failing with status %s is one error and %i gaps for each outage', async (status, gaps) => {
  const [cluster, desired] = [new MemoryCluster([SYNCED]), knowledge({ git: [configMap()] })];
  const { monitor, events, notes } = await startMonitor(cluster, () => desired);
  const watcher = () => [...cluster.watches].at(-1).watcher;
  for (const outages of [1, 2]) {
    for (let retry = 0; retry < 3; retry++) {
      watcher().failed(new ApiError('refused', status));
      await monitor.cover();
    }
    expect([monitor.watchErrors.length, events.length]).toEqual([1, gaps * outages]);
    watcher().established();
    expect([monitor.watchErrors, notes.length]).toEqual([[], 2 * outages]);
  }
});

describe('automatic restore', () => {
  const autoRestore = { causes: ['manual'], after: '0s' };
  const worldWith = (fields) =>
    knowledge({ git: [configMap()], policies: [{ autoRestore: { ...autoRestore, ...fields } }] });
  const world = worldWith();
  const [snapshot] = world.baseline.snapshots;
  const twin = { ...snapshot, source: { name: 'twin', location: 'git.example.com/twin' } };
  const withWindow = (object, until) =>
    withMetadata(object, {
      annotations: {
        [GRANT]: JSON.stringify({ v: 1, user: 'ann', reason: 'INC-1', opened: '2020-01-01T00:00:00Z', until }),
      },
    });
  const [OPEN, ENDED] = ['2999-01-01T00:00:00Z', '2020-01-02T00:00:00Z'];

  test.each([
    ['restores a manual change', {}, ['restored']],
    [
      'restores although another source never loaded',
      { desired: buildDesiredState({ ...world, snapshots: [snapshot], isPartial: true }) },
      ['restored'],
    ],
    ['restores after a window has ended', { writes: [withWindow(RED, ENDED)] }, ['restored']],
    ['leaves a cause that the policy does not name', { writes: [painted('red', 'operator')] }, []],
    ['waits for the delay in the policy', { desired: worldWith({ after: '1h' }) }, []],
    [
      'stops while its own source fails',
      { isSourceCurrent: async ({ source }) => source.name !== snapshot.source.name },
      [],
    ],
    [
      'stops while two sources declare the object',
      { desired: buildDesiredState({ ...world, snapshots: [snapshot, twin] }) },
      [],
    ],
    ['stops at the off switch', { isOff: async () => true }, []],
    ['stops at a window on the object', { writes: [withWindow(RED, OPEN)] }, []],
    ['stops at a window on the Namespace', { writes: [RED, withWindow(namespace('shop'), OPEN)] }, []],
    ['stops at a field-manager conflict', { writes: [RED, SYNCED, RED, SYNCED, RED] }, ['stopped']],
  ])('%s', async (_, { desired = world, writes = [RED], ...host }, expected) => {
    const [cluster, actions] = [new MemoryCluster([SYNCED]), []];
    const { monitor } = await startMonitor(cluster, () => desired);
    for (const object of writes) await cluster.put(object);
    expect(monitor.store.all()).toHaveLength(1);

    const restorer = new AutoRestore({
      cluster,
      monitor,
      windows: new Windows(),
      isOff: async () => false,
      isSourceCurrent: async () => true,
      beforeWrite() {},
      record: ({ action }) => actions.push(action),
      ...host,
    });
    await restorer.round(new AbortController().signal);
    const isRestored = expected.includes('restored');
    expect(actions).toEqual(expected);
    expect(cluster.writes).toMatchObject(
      isRestored ? [{ manager: 'kubectl-driftgate', object: { data: { colour: 'blue' } } }] : [],
    );
    expect(monitor.store.all()).toHaveLength(isRestored ? 0 : 1);
  });
});

describe('a baseline with no file or line', () => {
  const manifests = [configMap(), configMap('absent')].map((manifest) => ({ manifest, origin: { type: 'stored' } }));
  const desired = withSnapshot(knowledge(), { source: { name: 'shop', location: 'Helm release shop' }, manifests });
  const scanned = () => scanOf(new MemoryCluster([RED]), desired);

  test('gives findings that name the source alone', async () => {
    const { findings } = JSON.parse(JSON.stringify(await scanned()));
    expect(findings.map(({ status, source }) => [status, source])).toEqual([
      ['missing', { location: 'Helm release shop' }],
      ['drifted', { location: 'Helm release shop' }],
    ]);
    expect(findings[1].changes).toEqual([
      { path: 'data.colour', git: 'blue', live: 'red', cause: 'manual', manager: 'kubectl-edit', time: at(10) },
    ]);
  });

  test.each([
    ['text', (report) => formatText(report, false)],
    ['Markdown', formatMarkdown],
    [
      'HTML',
      (report) => renderPage(diffPage(report, [], 'prod')).replace(/<(script|style)[\s\S]*?<\/\1>|<wbr\/>/g, ''),
    ],
  ])('is shown as %s', async (_, format) => {
    const output = format(await scanned());
    for (const text of ['shop/absent', 'data.colour', 'blue', 'red', 'Helm release shop'])
      expect(output).toContain(text);
    expect(output).not.toMatch(/undefined|null|NaN|\(\)|(?<!`)``(?!`)/);
  });
});
