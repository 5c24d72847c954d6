import { afterEach, describe, expect, test, vi } from 'vitest';
import { reused } from '../../src/cluster/login.js';
import { proxyFor } from '../../src/http/proxy.js';
import { retryAfterMs, retryWhileBusy } from '../../src/http/retry-after.js';

afterEach(() => vi.useRealTimers());

describe('the proxy', () => {
  const env = { HTTPS_PROXY: 'http://secure:3128', http_proxy: 'plain:8080' };

  test.each([
    ['https://a.test', {}, 'http://secure:3128/'],
    ['http://a.test', {}, 'http://plain:8080/'],
    ['https://a.test', { https_proxy: 'http://lower' }, 'http://secure:3128/'],
    ['https://a.test', { HTTPS_PROXY: '', https_proxy: 'socks5://lower' }, 'socks5://lower'],
    ['https://a.test', { HTTPS_PROXY: '' }, undefined],
    ['https://localhost', {}, undefined],
    ['https://127.8.0.1', {}, undefined],
    ['https://[::1]:6443', {}, undefined],
    ['https://a.test', { no_proxy: 'a.test' }, undefined],
    ['https://10.96.0.1', {}, 'http://secure:3128/'],
    ['https://10.96.0.1', { KUBERNETES_SERVICE_HOST: '10.96.0.1' }, undefined],
    ['https://[fd00::1]', { KUBERNETES_SERVICE_HOST: 'fd00::1' }, undefined],
    ['https://kubernetes.default', { KUBERNETES_SERVICE_HOST: '10.96.0.1' }, undefined],
    ['http://alerts.ops.svc.cluster.local.', { KUBERNETES_SERVICE_HOST: '10.96.0.1' }, undefined],
    ['http://alerts.ops.svc', {}, 'http://plain:8080/'],
    ['https://a.test', { KUBERNETES_SERVICE_HOST: '10.96.0.1' }, 'http://secure:3128/'],
  ])('for %s with %j is %s', (url, more, proxy) => {
    expect(proxyFor(new URL(url), { ...env, ...more })?.href).toBe(proxy);
  });

  test.each([
    ['*', 'a.test', true],
    ['x, ,A.Test ', 'a.test', true],
    ['a.test', 'b.a.test', true],
    ['a.test', 'ba.test', false],
    ['.a.test', 'b.a.test', true],
    ['.a.test', 'a.test', false],
    ['*.a.test', 'b.a.test', true],
    ['*.a.test', 'a.test', false],
    ['a.test:443', 'a.test', true],
    ['a.test:443', 'a.test:6443', false],
    ['10.0.0.0/8', '10.1.2.3:6443', true],
    ['10.0.0.0/8', '11.1.2.3', false],
    ['10.0.0.0/8', 'a.test', false],
    ['10.0.0.0/99', '10.0.0.0', false],
    ['10.1.2.3:6443', '10.1.2.3:6443', true],
    ['.2.3', '10.1.2.3', false],
    ['fd00::/8', '[fd12::1]', true],
    ['fd00:0::1', '[fd00::1]', true],
    ['[fd00::1]:6443', '[fd00::1]:6443', true],
    ['[fd00::1]:6443', '[fd00::1]', false],
  ])('with NO_PROXY=%s is bypassed for %s: %s', (NO_PROXY, host, isDirect) => {
    expect(proxyFor(new URL(`https://${host}`), { ...env, NO_PROXY }) === undefined).toBe(isDirect);
  });

  test.each(['ftp://me:hunter2@proxy', 'http://me:12#hunter2@proxy', 'me:hunter2@'])('%s is refused unseen', (text) => {
    expect(() => proxyFor(new URL('https://a.test'), { HTTPS_PROXY: text })).toThrow(
      /^HTTPS_PROXY is not a valid http:\/\/, https:\/\/ or socks5:\/\/ URL$/,
    );
  });
});

describe('Retry-After', () => {
  test.each([
    ['3', 3000],
    ['Thu, 01 Jan 2026 00:00:05 GMT', 5000],
    ['Wed, 31 Dec 2025 00:00:00 GMT', 0],
    ['-1', undefined],
    ['Soon', undefined],
    [undefined, undefined],
  ])('%s is %s ms', (value, milliseconds) => {
    vi.setSystemTime('2026-01-01T00:00:00Z');
    expect(retryAfterMs({ headers: { 'retry-after': value } })).toBe(milliseconds);
  });

  test.each([
    [429, '0', { isRead: false }, 11],
    [429, '61', { isRead: true }, 1],
    [429, undefined, { isRead: true }, 1],
    [429, undefined, { isRead: true, defaultMs: 0 }, 11],
    [429, '30', { isRead: true, signal: AbortSignal.abort() }, 1],
    [503, '0', { isRead: true }, 11],
    [503, '0', { isRead: false }, 1],
    [503, undefined, { isRead: true, defaultMs: 0 }, 1],
    [403, '0', { isRead: true }, 1],
  ])('on a %i, of %s, with %j makes %i requests', async (status, value, options, requests) => {
    const send = vi.fn(async () => ({ status, headers: { 'retry-after': value } }));
    expect(await retryWhileBusy(send, options)).toMatchObject({ status });
    expect(send).toHaveBeenCalledTimes(requests);
  });
});

test('a failed login is not repeated at once, and a late 401 does not undo a new one', async () => {
  vi.setSystemTime(0);
  let logins = 0;
  const source = reused(async () => {
    if (++logins === 1) throw new Error('cancelled');
    return { authorization: String(logins) };
  });
  for (const _ of [1, 2]) await expect(source()).rejects.toThrow('cancelled');
  vi.setSystemTime(10_000);
  const refused = await source();
  expect([await source(refused), await source(refused)]).toEqual([{ authorization: '3' }, { authorization: '3' }]);
});
