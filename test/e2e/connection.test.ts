// How the client reaches a real API server, with kubectl as the oracle for what a kubeconfig means.
import { once } from 'node:events';
import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { createServer, request } from 'node:https';
import { delimiter, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { Api } from '../../src/cluster/client.js';
import { findConnection } from '../../src/cluster/connection.js';
import { pages } from '../../src/cluster/resources.js';
import { Watch } from '../../src/cluster/watch.js';
import { issuePeerCertificate } from '../../src/tls/issue.js';
import { describeOnCluster, useCluster } from '../support/cluster.js';
import { Etcd } from '../support/etcd.js';
import { eventually } from '../support/eventually.js';
import { tempDir, toYaml, writeFiles } from '../support/files.js';
import { startHttpProxy, startSocksProxy } from '../support/proxy.js';

const ADMIN = 'admin@example.com';
const ROBOT = 'system:serviceaccount:shop:robot';
const V1 = 'client.authentication.k8s.io/v1';
const CONFIG_MAPS = '/api/v1/namespaces/shop/configmaps';
/** Notes how it was run, and prints the file `answer` beside it. */
const PLUGIN = `#!/bin/sh
here=$(dirname "$0")
printf '{"info":%s,"args":"%s","env":"%s"}\\n' "$(printf %s "$KUBERNETES_EXEC_INFO")" "$*" "$REGION" >> "$here/runs"
cat "$here/answer"
`;

afterEach(() => vi.unstubAllEnvs());

describeOnCluster('the client', () => {
  let peer;
  const cluster = useCluster({
    controllers: false,
    // Without the cache, a list's pages come from etcd, which the tests can compact.
    flags: async () => {
      peer = await issuePeerCertificate('127.0.0.1');
      return { 'client-ca-file': join(tempDir({ ca: peer.ca }), 'ca'), 'watch-cache': 'false' };
    },
  });
  let server, port, ca, token, robotToken;

  beforeAll(async () => {
    const { clusters, users } = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
    server = clusters[0].cluster.server;
    port = new URL(server).port;
    ca = readFileSync(clusters[0].cluster['certificate-authority'], 'utf8');
    token = users[0].user.token;
    await cluster.ok('create serviceaccount robot');
    robotToken = (await cluster.ok('create token robot')).trim();
  });

  function configOf({ settings, user = { token } }) {
    return {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'a', cluster: { server, 'certificate-authority-data': btoa(ca), ...settings } }],
      users: [{ name: 'a', user }],
      contexts: [{ name: 'a', context: { cluster: 'a', user: 'a', namespace: 'shop' } }],
      'current-context': 'a',
    };
  }

  const answerOf = (status) => JSON.stringify({ apiVersion: V1, kind: 'ExecCredential', status });
  const exec = (more) => ({ exec: { apiVersion: V1, command: './plugin', interactiveMode: 'IfAvailable', ...more } });
  const runsIn = (directory) =>
    existsSync(join(directory, 'runs'))
      ? readFileSync(join(directory, 'runs'), 'utf8')
          .trim()
          .split('\n')
          .map((line) => JSON.parse(line))
      : [];

  /** Writes the kubeconfig, and points the environment at it. */
  function arrange({ files, list = ['config'], env, answer = { token: robotToken }, ...config }) {
    const directory = tempDir({ config: configOf(config), plugin: PLUGIN, answer: answerOf(answer), ...files });
    chmodSync(join(directory, 'plugin'), 0o755);
    const environment = { KUBECONFIG: list.map((name) => join(directory, name)).join(delimiter), ...env };
    for (const name of ['NO_PROXY', 'no_proxy', 'HTTPS_PROXY', 'https_proxy']) vi.stubEnv(name, '');
    for (const [name, value] of Object.entries(environment)) vi.stubEnv(name, value);
    return { directory, environment };
  }

  async function connect(options = {}) {
    const api = await Api.require(options);
    onTestFinished(() => api.close());
    return api;
  }

  async function whoAmI(api) {
    const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
    return (await api.call('POST', '/apis/authentication.k8s.io/v1/selfsubjectreviews', { body })).status.userInfo;
  }

  async function kubectlsUser(environment, flags = []) {
    return JSON.parse(await cluster.ok(['auth', 'whoami', '-o', 'json', ...flags], { env: environment })).status
      .userInfo;
  }

  const withoutCa = { 'certificate-authority-data': undefined };
  const elsewhere = () => ({ server: `https://cluster.test:${port}`, 'tls-server-name': '127.0.0.1' });
  const impersonating = { as: 'zoë', 'as-uid': '7', 'as-groups': ['dev', 'ops, eu'] };

  // biome-ignore format: one case a line
  test.for([
    ['a CA beside the file', ADMIN, () => ({ settings: { ...withoutCa, 'certificate-authority': 'ca.crt' }, files: { 'ca.crt': ca } })],
    ["the server's own certificate as the CA", ADMIN, () => ({ settings: { ...withoutCa, 'certificate-authority': join(cluster.kubeconfig, '../server.crt') } })],
    ['insecure-skip-tls-verify', ADMIN, () => ({ settings: { ...withoutCa, 'insecure-skip-tls-verify': true } })],
    ['tls-server-name', ADMIN, () => ({ settings: { server: `https://localhost:${port}/`, 'tls-server-name': '127.0.0.1' } })],
    ['a client certificate', 'driftgate', () => ({ user: { 'client-certificate-data': btoa(peer.cert), 'client-key': 'key' }, files: { key: peer.key } })],
    ['tokenFile', ROBOT, () => ({ user: { tokenFile: 'keys/token' }, files: { 'keys/token': `${robotToken}\r\n` } })],
    ['tokenFile and a token', ROBOT, () => ({ user: { token, tokenFile: 'token' }, files: { token: robotToken } })],
    ['a token and a missing tokenFile', ADMIN, () => ({ user: { token, tokenFile: 'gone' } })],
    ['impersonation', 'zoë', () => ({ user: { token, ...impersonating, 'as-user-extra': { 'example.com/Why (50%)': ['a', 'b'] } } })],
    ['--as over the file', 'bob', () => ({ user: { token, ...impersonating }, options: { as: 'bob' }, flags: ['--as=bob'] })],
    ['--as-group over the file', 'zoë', () => ({ user: { token, ...impersonating }, options: { asGroup: ['x', 'y'] }, flags: ['--as-group=x', '--as-group=y'] })],
    ['a plugin', ROBOT, () => ({ user: exec({ args: ['get', 'token'], env: [{ name: 'REGION', value: 'eu' }] }) })],
    ['a plugin that asks for the cluster', ROBOT, () => ({ user: exec({ provideClusterInfo: true }), settings: { 'tls-server-name': '127.0.0.1', 'disable-compression': true, extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'a' } }] } })],
    ['a plugin that gives a certificate', 'driftgate', () => ({ user: exec(), answer: { clientCertificateData: peer.cert, clientKeyData: peer.key } })],
    ['a plugin and a token', ADMIN, () => ({ user: { token, ...exec() } })],
    ['the oidc provider', ROBOT, () => ({ user: { 'auth-provider': { name: 'oidc', config: { 'client-id': 'a', 'idp-issuer-url': 'https://127.0.0.1:1', 'id-token': robotToken } } } })],
    ['merged files', ROBOT, () => ({ list: ['none', 'empty', 'team/user', 'config'], files: { empty: '', 'team/token': robotToken, 'team/user': { users: [{ name: 'a', user: { tokenFile: 'token' } }] } } })],
    ['a BOM, CRLF and a repeated key', ADMIN, () => ({ files: { config: `\uFEFFcurrent-context: b\n${toYaml(configOf({}))}`.replaceAll('\n', '\r\n') } })],
    ['a proxy, which loopback bypasses', ADMIN, () => ({ env: { HTTPS_PROXY: 'http://127.0.0.1:1' } })],
  ])('is who kubectl is with %s', async ([, username, make]) => {
    const { options, flags, ...setup } = make();
    const { directory, environment } = arrange(setup);
    const theirs = await kubectlsUser(environment, flags);
    const theirRuns = runsIn(directory);
    const api = await connect(options);
    expect([await whoAmI(api), api.namespace]).toEqual([theirs, 'shop']);
    expect(theirs.username).toBe(username);
    expect(runsIn(directory).slice(theirRuns.length)).toEqual(theirRuns.slice(0, 1));
  });

  test.for([
    ['HTTPS_PROXY', startHttpProxy, (url) => ({ env: { HTTPS_PROXY: url } })],
    ['https_proxy with no scheme', startHttpProxy, (url) => ({ env: { https_proxy: url.replace('http://', '') } })],
    ['proxy-url', startHttpProxy, (url) => ({ proxy: url, env: { NO_PROXY: '*' } })],
    ['a SOCKS proxy-url', startSocksProxy, (url) => ({ proxy: url })],
  ])('goes through %s as kubectl does', async ([, start, make]) => {
    const { url, targets } = await start('me:p@ss');
    const { proxy, env } = make(url('me:p%40ss'));
    const { environment } = arrange({ env, settings: { ...elsewhere(), 'proxy-url': proxy } });
    const theirs = await kubectlsUser(environment);
    const [target] = targets.splice(0);
    expect([await whoAmI(await connect()), targets]).toEqual([theirs, [target]]);
    expect(target).toContain(`cluster.test:${port}`);
  });

  // biome-ignore format: one case a line
  test.for([
    [/cannot reach the cluster.*certificate/, () => ({ settings: { 'certificate-authority-data': btoa(peer.ca) } })],
    [/cannot reach the cluster.*altnames/, () => ({ settings: { 'tls-server-name': 'other.test' } })],
    [/certificate-authority-data is not PEM/, () => ({ settings: { 'certificate-authority-data': 'hunter2' } })],
    [/config: cannot read its tokenFile: no such file/, () => ({ user: { tokenFile: 'hunter2' } })],
    [/answered 401/, () => ({ user: { token: 'hunter2' } })],
    [/without as$/, () => ({ user: { token, 'as-groups': ['dev'] } })],
    [/proxy-url is not a valid/, () => ({ settings: { 'proxy-url': 'ftp://me:hunter2@127.0.0.1:1' } })],
    [/connection refused \(through the proxy 127.0.0.1:1\)/, () => ({ settings: { 'proxy-url': 'http://me:hunter2@127.0.0.1:1' } })],
    [/plugin no-such-plugin was not found on PATH. Install it first/, () => ({ user: exec({ command: 'no-such-plugin', installHint: 'Install it\nfirst' }) })],
    [/plugin false exited with status 1/, () => ({ user: exec({ command: 'false', args: ['hunter2'] }) })],
    [/did not print an ExecCredential/, () => ({ user: exec(), files: { answer: '{"hunter2' } })],
    [/did not answer with the kubeconfig's apiVersion/, () => ({ user: exec({ apiVersion: `${V1}beta1` }) })],
    [/only one of a certificate and its key/, () => ({ user: exec(), answer: { clientKeyData: 'hunter2' } })],
    [/standard input is not a terminal/, () => ({ user: exec({ interactiveMode: 'Always' }) })],
    [/config: cannot read the kubeconfig: .*\(line \d\)/, () => ({ files: { config: 'users:\n- token: "hunter2\n' } })],
  ])('fails where kubectl does, with %s', async ([cause, make]) => {
    const { environment } = arrange(make());
    expect((await cluster.kubectl('get --raw /api', { env: environment })).status).toBe(1);
    const { message } = await connect().then(whoAmI).catch((error) => error);
    expect(message).toMatch(cause);
    expect(message).not.toContain('hunter2');
  });

  test("uses the pod's account, and reads its token again when that is refused", async () => {
    arrange({ list: ['none'], env: { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: port } });
    const mounted = tempDir({ token: 'expired', 'ca.crt': ca, namespace: 'gate' });
    const api = new Api(findConnection({}, mounted));
    onTestFinished(() => api.close());
    await expect(whoAmI(api)).rejects.toThrow('answered 401');
    writeFiles(mounted, { token });
    expect([(await whoAmI(api)).username, api.namespace]).toEqual([ADMIN, 'gate']);
  });

  test('runs a plugin once for all requests and clients, and again after a 401 or its expiry', async () => {
    const { directory } = arrange({ user: exec(), answer: { token: 'revoked' } });
    const apis = await Promise.all([connect(), connect()]);
    const ask = async () => [
      ...new Set((await Promise.all([...apis, ...apis].map(whoAmI))).map(({ username }) => username)),
      runsIn(directory).length,
    ];
    const inAnHour = new Date(Date.now() + 3_600_000);
    writeFiles(directory, { answer: answerOf({ token, expirationTimestamp: inAnHour }) });
    expect(await ask()).toEqual([ADMIN, 2]);
    writeFiles(directory, { answer: answerOf({ token: robotToken }) });
    expect(await ask()).toEqual([ADMIN, 2]);
    vi.setSystemTime(inAnHour);
    onTestFinished(() => vi.useRealTimers());
    expect(await ask()).toEqual([ROBOT, 3]);
    expect(await ask()).toEqual([ROBOT, 3]);
  });

  test('refreshes an id-token at the issuer, and leaves kubectl the new tokens', async () => {
    const asked = [];
    const issuer = createServer(peer, async (incoming, response) => {
      asked.push([incoming.url, incoming.headers.authorization, await text(incoming)]);
      response.end(JSON.stringify({ token_endpoint: `${url}/token`, id_token: robotToken, refresh_token: 'second' }));
    });
    await once(issuer.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => issuer.close());
    const url = `https://127.0.0.1:${issuer.address().port}`;
    const config = {
      'idp-issuer-url': url,
      'idp-certificate-authority-data': btoa(peer.ca),
      'client-id': 'cli',
      'client-secret': 'secret',
      'id-token': `e30.${Buffer.from('{"exp":1}').toString('base64url')}.e30`,
      'refresh-token': 'first',
    };
    const { directory, environment } = arrange({ user: { 'auth-provider': { name: 'oidc', config } } });
    expect(await whoAmI(await connect())).toEqual(await kubectlsUser(environment));
    expect(asked).toEqual([
      ['/.well-known/openid-configuration', undefined, ''],
      ['/token', `Basic ${btoa('cli:secret')}`, 'grant_type=refresh_token&refresh_token=first&client_id=cli'],
    ]);
    const saved = parse(readFileSync(join(directory, 'config'), 'utf8')).users[0].user['auth-provider'].config;
    expect(saved).toEqual({ ...config, 'id-token': robotToken, 'refresh-token': 'second' });
  });

  const create = (name) => cluster.api.call('POST', CONFIG_MAPS, { body: { metadata: { name } } });

  test('goes on with a list whose continue token has expired', async () => {
    for (const name of 'abcdef') await create(name);
    const [names, versions] = [[], new Set()];
    for await (const { items, metadata } of pages(cluster.api, `${CONFIG_MAPS}?`, { pageSize: 2 })) {
      names.push(...items.map((each) => each.metadata.name));
      versions.add(metadata.resourceVersion);
      // This name sorts before the next page.
      const revision = (await create(`a${names.length}`)).metadata.resourceVersion;
      await new Etcd(cluster.plane.etcdUrl).call('compaction', { revision });
    }
    expect([names.join(''), versions.size]).toEqual(['abcdef', 3]);
  });

  describe('under flow control', () => {
    const FLOW = 'flowcontrol.apiserver.k8s.io/v1';
    const all = ['*'];

    beforeAll(() =>
      cluster.apply([
        {
          apiVersion: FLOW,
          kind: 'PriorityLevelConfiguration',
          metadata: { name: 'narrow' },
          spec: {
            type: 'Limited',
            limited: { nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: { type: 'Reject' } },
          },
        },
        {
          apiVersion: FLOW,
          kind: 'FlowSchema',
          metadata: { name: 'narrow' },
          spec: {
            priorityLevelConfiguration: { name: 'narrow' },
            matchingPrecedence: 100,
            rules: [
              {
                subjects: [{ kind: 'ServiceAccount', serviceAccount: { name: 'robot', namespace: 'shop' } }],
                resourceRules: [{ verbs: all, apiGroups: all, resources: ['configmaps'], namespaces: all }],
              },
            ],
          },
        },
      ]),
    );

    /** Takes the level's only seat with a write whose body never ends. Resolves to the function that frees it. */
    function occupy(api) {
      const headers = { authorization: `Bearer ${robotToken}`, 'content-type': 'application/json' };
      const writes = [];
      return eventually(async () => {
        writes.push(request(server + CONFIG_MAPS, { method: 'POST', ca, headers }).on('error', () => {}));
        writes.at(-1).write('{');
        const { status, body } = await api.getBytes(CONFIG_MAPS, AbortSignal.timeout(10_000));
        body.destroy();
        expect(status).toBe(429);
        return () => writes.map((each) => each.destroy());
      });
    }

    test('waits as it is told, and resumes a watch with no second list', async () => {
      arrange({ user: { token: robotToken } });
      const [api, stopping, seen] = [await connect(), new AbortController(), []];
      const watcher = { seen: ({ metadata }, how) => seen.push(`${how} ${metadata.name}`), listed: vi.fn() };
      const watch = new Watch(
        api,
        CONFIG_MAPS,
        { ...watcher, failed: ({ status }) => seen.push(status) },
        { name: 'z', silenceMs: 900 },
      );
      await watch.list();
      const free = await occupy(api);
      await create('z');
      const [read, watching] = [api.get(`${CONFIG_MAPS}/z`), watch.run(stopping.signal)];
      onTestFinished(() => stopping.abort());
      await eventually(() => expect(seen).toContain(429));
      free();
      await eventually(() => expect(seen).toContain('changed z'));
      stopping.abort();
      await watching;
      expect(watcher.listed).toHaveBeenCalledOnce();
      expect((await read).metadata.name).toBe('z');
    });
  });
});
