import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { ForbiddenError } from '../../src/baseline/discover/adapter.js';
import { fluxHelmReleases, releaseNameOf, syncOf } from '../../src/baseline/discover/flux/helm-release.js';
import { secretsIn, valuesOf, withoutSecrets } from '../../src/baseline/discover/flux/helm-release-values.js';
import { decodeRelease } from '../../src/baseline/discover/helm/stored-release.js';
import { objectId } from '../../src/kube/key.js';

const UNKNOWN = Number.NaN;
const base64 = (content) => Buffer.from(content).toString('base64');
const release = (spec, status, name = 'web') => ({
  apiVersion: 'helm.toolkit.fluxcd.io/v2',
  kind: 'HelmRelease',
  metadata: { name, namespace: 'shop', generation: 2 },
  spec,
  status,
});
/** Each entry of `texts` is both a ConfigMap and a Secret of that name, with the text under values.yaml. */
const contextOf = (texts = {}, api = {}) => ({
  api,
  objects: {
    get: async ({ kind, name }) => {
      if (texts[name] instanceof Error) throw texts[name];
      if (texts[name] === undefined) return undefined;
      return { kind, data: { 'values.yaml': kind === 'Secret' ? base64(texts[name]) : texts[name] } };
    },
  },
});
const from = (name, more) => ({ kind: 'ConfigMap', name, ...more });

describe('describing a HelmRelease', () => {
  test('gives its revisions, inventory, identity and ignored fields', async () => {
    const spec = {
      serviceAccountName: 'tenant',
      driftDetection: { ignore: [{ paths: ['/spec/replicas'], target: { kind: 'Deployment', version: 'v1' } }] },
    };
    const status = {
      lastAttemptedRevision: '2.0.0',
      history: [
        { version: 2, status: 'failed', chartVersion: '2.0.0' },
        { version: 1, status: 'deployed', chartVersion: '1.0.0' },
      ],
      inventory: {
        entries: [{ id: '_web__reader_rbac.authorization.k8s.io_ClusterRole' }, { id: 'shop_web__Service' }],
      },
    };
    expect(await fluxHelmReleases.describe(release(spec, status), contextOf())).toMatchObject({
      revision: '2.0.0',
      appliedRevision: '1.0.0',
      inventory: [
        objectId({ group: 'rbac.authorization.k8s.io', kind: 'ClusterRole', namespace: '', name: 'web:reader' }),
        objectId({ group: '', kind: 'Service', namespace: 'shop', name: 'web' }),
      ],
      serviceAccount: 'system:serviceaccount:shop:tenant',
      markers: ['helmrelease:shop/web'],
      ignore: [{ target: { kind: 'Deployment' }, jsonPointers: ['/spec/replicas'] }],
    });
  });

  test('one with a kubeConfig belongs to another cluster', async () => {
    const remote = release({ kubeConfig: { secretRef: { name: 'edge' } } });
    expect(await fluxHelmReleases.describe(remote, contextOf())).toBeUndefined();
  });

  test.each([
    [{}, 'web', 'web'],
    [{ targetNamespace: 'prod' }, 'web', 'prod-web'],
    [{ targetNamespace: 'prod', releaseName: 'eu' }, 'web', 'eu'],
    // This is the example in Flux's documentation.
    [
      { targetNamespace: 'a-very-lengthy-target-namespace' },
      'with-a-nice-object-name',
      'a-very-lengthy-target-namespace-with-a-n-97af5d7f41f3',
    ],
  ])('the release name for %j and %s is %s', (spec, name, expected) => {
    expect(releaseNameOf(release(spec, {}, name))).toBe(expected);
  });

  const latest = { version: 3, status: 'deployed', chartVersion: '1.0.0', configDigest: 'a' };
  const synced = { observedGeneration: 2, conditions: [{ type: 'Ready', status: 'True' }], history: [latest] };
  test.each([
    ['nothing has changed', {}, {}, 'applied'],
    ['there is no release yet', {}, { history: [] }, 'unknown'],
    ['the chart has moved', {}, { history: [{ ...latest, chartVersion: '0.9.0' }] }, 'behind'],
    ['the spec has moved', {}, { observedGeneration: 1 }, 'behind'],
    ['other values were tried', {}, { lastAttemptedConfigDigest: 'b' }, 'behind'],
    ['the upgrade failed', {}, { history: [{ ...latest, status: 'failed' }] }, 'unknown'],
    ['it is not ready', {}, { conditions: [] }, 'unknown'],
    ['its values can change elsewhere', { valuesFrom: [from('a')] }, {}, 'unknown'],
  ])('sync when %s', (_, spec, status, expected) => {
    expect(syncOf(release(spec, { ...synced, ...status }), '1.0.0')).toBe(expected);
  });
});

describe("a HelmRelease's values", () => {
  const resolve = (spec, texts, api) => valuesOf(release(spec), contextOf(texts, api));

  test('are merged in order, with the inline ones last', async () => {
    const valuesFrom = [from('a'), from('absent', { optional: true }), from('b'), from('tag', { targetPath: 'm.tag' })];
    const texts = { a: 'm: {a: 1, b: 1, c: 1, d: 1}\nlist: [1, 2]', b: 'm: {b: 2, c: 2}\nlist: [3]', tag: 'v2' };
    expect(await resolve({ valuesFrom, values: { m: { c: 3, d: null } } }, texts)).toMatchObject({
      values: { m: { a: 1, b: 2, c: 3, d: null, tag: 'v2' }, list: [3] },
      decoys: undefined,
      isSecret: false,
      names: ['ConfigMap shop/a', 'ConfigMap shop/b', 'ConfigMap shop/tag', 'HelmRelease shop/web'],
    });
  });

  test.each([
    ['"12"', {}, '12'],
    ["'true'", {}, 'true'],
    ['a,b={c}\\', { literal: true }, 'a,b={c}\\'],
  ])('%s at a targetPath with %j is %j', async (text, more, expected) => {
    const { values } = await resolve({ valuesFrom: [from('a', { targetPath: 'x', ...more })] }, { a: text });
    expect(values).toEqual({ x: expected });
  });

  test.each([
    [from('absent'), {}, /values.yaml of ConfigMap shop\/absent, which does not exist/],
    [from('a', { valuesKey: 'other' }), { a: '' }, /the key other of ConfigMap shop\/a, which does not exist/],
    [from('a', { targetPath: 'x' }), { a: 'canary,y=1' }, /more than one value/],
    [from('a', { kind: 'Secret' }), { a: 'a: "canary' }, /of Secret shop\/a is not valid YAML, at line \d$/],
    [from('a', { kind: 'Secret', optional: true }), { a: new ForbiddenError('no') }, /allowing get on a would let/],
  ])('%j is an error that quotes no value', async (reference, texts, message) => {
    const error = await resolve({ valuesFrom: [reference] }, texts).catch((each) => each);
    expect(error.message).toMatch(message);
    expect(error.message).not.toContain('canary');
  });

  test('have a decoy for each that is secret, or unknown in a checkout', async () => {
    const valuesFrom = [from('s', { kind: 'Secret' }), from('absent', { kind: 'Secret', targetPath: 'key' })];
    const spec = { valuesFrom, values: { host: UNKNOWN, overridden: 'open' } };
    const { values, decoys } = await resolve(spec, { s: 'dsn: z9-a\npin: 7\ntls: true\noverridden: x' }, null);
    expect(values).toEqual({ dsn: 'z9-a', pin: 7, tls: true, overridden: 'open', key: 'unknown0', host: 'unknown0' });
    expect(decoys).toEqual({ dsn: 'a1-b', pin: 14, tls: true, overridden: 'open', key: 'volopxo1', host: 'volopxo1' });
  });

  test('in a stored release are secret unless the HelmRelease or a ConfigMap has them', async () => {
    const spec = { valuesFrom: [from('a'), from('s', { kind: 'Secret' })], values: { tag: '1.4' } };
    const config = { tag: '1.4', db: { host: 'db', pin: 4711, list: ['rotated-since'], tls: true } };
    const context = contextOf({ a: 'db: {host: db}', s: new Error('The Secret is not read.') });
    expect(await secretsIn(config, release(spec), context)).toEqual(['4711', 'rotated-since']);
    expect(await secretsIn(config, release({ valuesFrom: [from('a')] }), context)).toEqual([]);
  });

  test('that are secret are unknown in a stored manifest, however they are written', () => {
    const secrets = ['p&ss "word"', 'web', 'first line\nsecond line'];
    const hidden = [
      'a=p&ss "word"',
      base64(secrets[0]),
      'p%26ss+%22word%22',
      'p\\u0026ss \\"word\\"',
      'web:1',
      '  second line',
    ];
    const manifest = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'web' }, args: [...hidden, 'cobweb', 3] };
    expect(withoutSecrets([manifest], secrets)).toEqual([
      { ...manifest, args: [...hidden.map(() => UNKNOWN), 'cobweb', 3] },
    ]);
  });
});

test.each([
  ['is not gzip', Buffer.from('canary'), 'cannot be decoded'],
  ['is not JSON', gzipSync('canary'), 'cannot be decoded'],
  ['swells', gzipSync(Buffer.alloc(65 * 2 ** 20), { level: 1 }), 'is larger than 64 MiB'],
  ['is not YAML', gzipSync('{"manifest":"a: *canary"}'), 'cannot be read at line 1 of `helm get manifest`'],
])('a stored release that %s is an error', async (_, bytes, message) => {
  await expect(decodeRelease(base64(base64(bytes)))).rejects.toMatchObject({ message });
});
