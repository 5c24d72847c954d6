import { createHash } from 'node:crypto';
import dns from 'node:dns';
import { create } from 'tar';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Access } from '../../src/baseline/fetch/access.js';
import { Http } from '../../src/baseline/fetch/http.js';
import { UnreachableError } from '../../src/baseline/fetch/tree.js';
import { Api } from '../../src/cluster/client.js';
import { eventually } from '../support/eventually.js';
import { newFetcher, textsOf } from '../support/fetcher.js';
import { tempDir } from '../support/files.js';
import { httpServer } from '../support/registry.js';

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

const FILES = { 'apps/web.yaml': 'web', [`${'long/'.repeat(60)}näme.yaml`]: 'long' };
const archive = create({ cwd: tempDir(FILES), gzip: true, sync: true }, ['.']).read();
const digest = `sha256:${createHash('sha256').update(archive).digest('hex')}`;
const revision = { location: 'git.example.com/shop', revision: 'abc' };
const serveArchive = () => httpServer((_, response) => response.end(archive));

describe('a Flux artifact', () => {
  test('is downloaded once for all apps, and again after a bad download', async () => {
    let body = Buffer.from('damaged');
    const [{ url, requests }, fetcher] = [await httpServer((_, response) => response.end(body)), newFetcher()];
    const request = { url: `${url}/a.tar.gz`, digest, revision };
    await expect(fetcher.artifact(request)).rejects.toThrow('git.example.com/shop: the download does not match');
    body = archive;
    const [tree, same] = await Promise.all([fetcher.artifact(request), fetcher.artifact(request)]);
    expect(await textsOf(tree)).toEqual(FILES);
    expect([same, await fetcher.artifact(request)].every((each) => each === tree)).toBe(true);
    const later = await fetcher.artifact({ ...request, revision: { ...revision, revision: 'def' } });
    expect(later.revision.revision).toBe('def');
    expect(requests).toHaveLength(2);
  });

  describe("at a Service's URL", () => {
    const HOST = 'source-controller.flux-system.svc.cluster.local.';
    const PATH = '/helmchart/shop/web/web-1.0.0+abc.tgz';
    const fetcherFor = ({ url }, options) => {
      const credentials = async () => ({ authorization: 'Bearer cluster' });
      return newFetcher(options, async () => new Api({ server: url, credentials }));
    };
    const request = { url: `http://${HOST}${PATH}`, digest, revision };

    test('is read through the API server from outside the cluster', async () => {
      const api = await serveArchive();
      await expect(fetcherFor(api, { allowHost: ['other'] }).artifact(request)).rejects.toThrow('is not allowed');
      const escaping = { ...request, url: `http://${HOST}/..%2f..%2fsecrets` };
      await expect(fetcherFor(api).artifact(escaping)).rejects.toThrow('is not the URL of an artifact');
      expect(await textsOf(await fetcherFor(api).artifact(request))).toEqual(FILES);
      const path = `/api/v1/namespaces/flux-system/services/source-controller:80/proxy${PATH}`;
      expect(api.requests).toMatchObject([{ path, authorization: 'Bearer cluster' }]);
    });

    test.each([
      [403, 'needs the right to get services/proxy in the namespace flux-system'],
      [503, 'a NetworkPolicy in flux-system may keep the API server from reaching source-controller'],
    ])('says what to do about a %i', async (status, message) => {
      const api = await httpServer((_, response) => response.writeHead(status).end());
      await expect(fetcherFor(api).artifact(request)).rejects.toThrow(message);
    });

    test("is read directly in a pod, without the cluster's token", async () => {
      const [api, service] = [await serveArchive(), await serveArchive()];
      vi.stubEnv('KUBERNETES_SERVICE_HOST', '127.0.0.1');
      vi.spyOn(dns, 'lookup').mockImplementation((_, __, done) => done(null, [{ address: '127.0.0.1', family: 4 }]));
      await fetcherFor(api).artifact({ ...request, url: service.url.replace('127.0.0.1', HOST) + PATH });
      expect(api.requests).toEqual([]);
      expect(service.requests.map(({ path, authorization }) => [path, authorization])).toEqual([[PATH, undefined]]);
    });
  });
});

describe('a download', () => {
  const fetchFrom = (fetcher, url) => fetcher.artifact({ url, digest, revision });

  test.each([
    [
      'declares too much',
      (response) => response.writeHead(200, { 'content-length': 2 ** 30 }).write('x'),
      'than 64 MiB',
    ],
    ['redirects for ever', (response) => response.writeHead(302, { location: '/' }).end(), 'more than 5 times'],
    ['redirects to a file', (response) => response.writeHead(302, { location: 'file:///a' }).end(), 'not a valid http'],
    ['is missing', (response) => response.writeHead(404).end(), '/a answered 404 Not Found'],
  ])('that %s is refused, without its query in the message', async (_, answer, message) => {
    const { url } = await httpServer((__, response) => answer(response));
    const error = await fetchFrom(newFetcher(), `${url}/a?signature=canary`).catch((thrown) => thrown);
    expect(error.message).toContain(message);
    expect(error.message).not.toContain('canary');
    expect(error).not.toBeInstanceOf(UnreachableError);
  });

  test('follows a redirect only to an allowed host', async () => {
    const storage = await serveArchive();
    const { url, host } = await httpServer((_, response) => response.writeHead(307, { location: storage.url }).end());
    await expect(fetchFrom(newFetcher({ allowHost: [host] }), url)).rejects.toThrow('is not allowed');
    expect(storage.requests).toEqual([]);
    expect((await fetchFrom(newFetcher({ allowHost: ['127.0.0.*'] }), url)).files).toHaveLength(2);
  });

  test('from a hung host holds up no other, and ends on close', async () => {
    const [hung, up, fetcher] = [await httpServer(() => {}), await serveArchive(), newFetcher()];
    const waiting = [...Array(8).keys()].map((index) =>
      fetcher.artifact({ url: hung.url, digest: index ? `sha1:${index}` : digest, revision }).catch((error) => error),
    );
    await eventually(() => expect(hung.requests).toHaveLength(6));
    expect((await fetchFrom(fetcher, up.url)).files).toHaveLength(2);
    await fetcher.close();
    expect((await Promise.all(waiting)).filter((error) => error instanceof UnreachableError)).toHaveLength(8);
  });

  const LIMITS = { idleMs: 60_000, totalMs: 60_000 };
  const stalls = (response) => response.write('x'.repeat(2000));
  test.each([
    ['no answer for', () => {}, { idleMs: 50 }, 10_000],
    ['no answer for', stalls, { idleMs: 200 }, 10_000],
    ['it took over', stalls, { totalMs: 200 }, 10_000],
    ['is larger than', stalls, {}, 1000],
  ])('is cut off: %s', async (message, answer, limits, maxBytes) => {
    const { url } = await httpServer((_, response) => answer(response));
    const http = new Http(new Access(), { ...LIMITS, ...limits });
    onTestFinished(() => http.close());
    await expect(http.request(new URL(url), { maxBytes })).rejects.toThrow(message);
  });

  test('that waits for its turn at a dead host fails with those before it', async () => {
    const { url } = await httpServer(() => {});
    const http = new Http(new Access(), { ...LIMITS, idleMs: 50 });
    const results = await Promise.allSettled([...Array(7)].map(() => http.request(new URL(url), { maxBytes: 1 })));
    expect(results.at(-1).reason.message).toContain('the host does not answer');
  });
});
