// Everything that makes HTTP requests, through a proxy and against a busy server. Only the proxy knows `web.test`.
import { getEventListeners, once } from 'node:events';
import { chmodSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Access } from '../../src/baseline/fetch/access.js';
import { bodyOf, Http } from '../../src/baseline/fetch/http.js';
import { Api } from '../../src/cluster/client.js';
import { Watch } from '../../src/cluster/watch.js';
import { HttpClient } from '../../src/http/client.js';
import { Receiver } from '../../src/notify/sender.js';
import { Prometheus } from '../../src/tools/recommend/prometheus.js';
import { run } from '../../src/util/process.js';
import { eventually } from '../support/eventually.js';
import { ROOT, tempDir } from '../support/files.js';
import { startHttpProxy, startSocksProxy } from '../support/proxy.js';
import { httpServer } from '../support/registry.js';

afterEach(() => vi.unstubAllEnvs());

const ANSWER = JSON.stringify({ status: 'success', data: { resultType: 'matrix', result: [] } });
const USERS = {
  'the API client': (url) => new Api({ server: url }).call('GET', '/version'),
  'a download': async (url) => bodyOf(await new Http(new Access()).request(new URL(url), { maxBytes: 1000 })),
  Prometheus: (url) =>
    new Prometheus({ url: new URL(url), timeoutMs: 30_000 }).range('up', { start: 0, end: 0, step: 1 }).next(),
  'a notification': async (url) => (await Receiver.open({ notifyUrl: url })).send('{}', new AbortController().signal),
};

describe.each(Object.entries(USERS))('%s', (name, use) => {
  test.each([
    ['an HTTP', startHttpProxy, /the proxy 127.0.0.1:\d+ answered 407; check the user and password/],
    ['a SOCKS', startSocksProxy, /Authentication failed \(through the proxy 127.0.0.1:\d+\)/],
  ])('goes through %s proxy, and never shows its password', async (_, start, refusal) => {
    const [proxy, server] = [await start('me:secret'), await httpServer((_, response) => response.end(ANSWER))];
    const host = server.host.replace('127.0.0.1', 'web.test');
    vi.stubEnv('NO_PROXY', 'other.test').stubEnv('HTTP_PROXY', proxy.url('me:secret'));
    await use(`http://${host}`);
    expect(proxy.targets).toEqual([expect.stringContaining(host)]);
    expect(server.requests).toMatchObject([{ host, 'user-agent': 'driftgate' }]);

    vi.stubEnv('HTTP_PROXY', proxy.url('me:hunter2'));
    const { message } = await use(`http://${host}`).catch((error) => error);
    expect(message).toMatch(refusal);
    expect(message).not.toContain('hunter2');
  });

  // The notifier's queue does its own waiting.
  if (name === 'a notification') return;
  test('comes back no sooner than it is told, unless that is too long', async () => {
    const [times, waits] = [[], ['0.7', undefined, '3600']];
    const { url } = await httpServer((_, response) => {
      const wait = waits[times.push(performance.now()) - 1];
      if (wait) response.writeHead(429, { 'retry-after': wait });
      response.end(ANSWER);
    });
    await use(url);
    expect(times[1] - times[0]).toBeGreaterThan(690);
    await expect(use(url)).rejects.toThrow('answered 429');
    expect(times).toHaveLength(3);
  });
});

test('a watch that is ended with a 429 event resumes where it was', async () => {
  const events = [
    { type: 'ADDED', object: { metadata: { resourceVersion: '6' } } },
    { type: 'ERROR', object: { code: 429, details: { retryAfterSeconds: 0 } } },
  ];
  const { url, requests } = await httpServer(({ url: path }, response) => {
    const lines = path.includes('watch=1') ? events : [{ metadata: { resourceVersion: '5' } }];
    response.end(lines.map((each) => `${JSON.stringify(each)}\n`).join(''));
  });
  const stopping = new AbortController();
  const watching = new Watch(new Api({ server: url }), '/things', { seen: () => {} }).run(stopping.signal);
  await eventually(() => expect(requests.length).toBeGreaterThan(2));
  stopping.abort();
  await watching;
  expect(requests.slice(0, 3).map(({ path }) => /resourceVersion=(\d+)/.exec(path)?.[1])).toEqual([
    undefined,
    '5',
    '6',
  ]);
});

test('a slow reader gets all of a body whose connection has closed, and the client keeps nothing of it', async () => {
  const { url } = await httpServer((_, response) =>
    response.setHeader('connection', 'close').end(Buffer.alloc(300_000)),
  );
  const client = new HttpClient();
  const { body } = await client.request(new URL(url), { signal: AbortSignal.timeout(30_000) });
  let size = 0;
  for await (const chunk of body) size += await sleep(20, chunk.length);
  expect(size).toBe(300_000);
  await eventually(() => expect(getEventListeners(client.closing.signal, 'abort')).toEqual([]));
});

test('a handshake that hangs ends with the signal, and its socket with the client', async () => {
  const [client, stopping] = [new HttpClient(), new AbortController()];
  const server = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => server.close());
  await once(server, 'listening');
  const sent = client.request(new URL(`https://127.0.0.1:${server.address().port}`), { signal: stopping.signal });
  const [socket] = await once(server, 'connection');
  stopping.abort();
  await expect(sent).rejects.toThrow('aborted');
  client.close();
  await once(socket.on('error', () => {}).resume(), 'close');
});

test("threads share a plugin's run, and its prompt is shown", async () => {
  const apiVersion = 'client.authentication.k8s.io/v1';
  const directory = tempDir({
    plugin: `#!/bin/sh\necho 'Open this link' >&2\necho >> runs\necho "{\\"status\\":{\\"token\\":\\"t$(grep -c '' runs)\\"}}"\n`,
    config: {
      clusters: [{ name: 'a', cluster: { server: 'https://127.0.0.1:1' } }],
      users: [{ name: 'a', user: { exec: { apiVersion, command: './plugin' } } }],
      contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
    },
    'main.mjs': `
      import { once } from 'node:events';
      import { isMainThread, parentPort, Worker } from 'node:worker_threads';
      import { findConnection } from ${JSON.stringify(join(ROOT, 'dist/cluster/connection.js'))};
      const { credentials } = findConnection({ kubeconfig: 'config', context: 'a' });
      const first = await credentials();
      if (isMainThread) {
        const [theirs] = await once(new Worker(new URL(import.meta.url)), 'message');
        console.log([first, ...theirs, await credentials()].map((each) => each.authorization).join());
      } else parentPort.postMessage([first, await credentials(first)]);`,
  });
  chmodSync(join(directory, 'plugin'), 0o755);
  const options = { cwd: directory, env: process.env, timeoutMs: 50_000 };
  const { status, stdout, stderr } = await run(process.execPath, ['main.mjs'], options);
  expect([status, String(stdout), stderr]).toEqual([
    0,
    'Bearer t1,Bearer t1,Bearer t2,Bearer t2\n',
    'Open this link\n'.repeat(2),
  ]);
});
