import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { Header } from 'tar';
import { describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { Access } from '../../src/baseline/fetch/access.js';
import { Archives } from '../../src/baseline/fetch/archive.js';
import { Cache } from '../../src/baseline/fetch/cache.js';
import { readIndex } from '../../src/baseline/fetch/helm-index.js';
import { highestIn } from '../../src/baseline/fetch/versions.js';
import { DiskCache } from '../../src/util/disk-cache.js';
import { tempDir, writeFiles } from '../support/files.js';

describe('a version range', () => {
  const versions = ['0.1.0', '0.2.5', 'v1.2.3', '1.2.10', '1.3.0-rc.1', '1.10.0+build', '2.0.0-beta.2', 'latest'];

  test.each([
    ['*', '1.10.0+build'],
    ['1.2.3', 'v1.2.3'],
    ['1.2', '1.2.10'],
    ['>= 1.0, < 1.10, != 1.2.10', 'v1.2.3'],
    ['>=0.0.0-0', '2.0.0-beta.2'],
    ['>=1.0.0-0 <1.4.0', '1.3.0-rc.1'],
    ['^0.1 || ~0.2.1', '0.2.5'],
    ['0.1 - 1.2', '1.2.10'],
    ['3.x', undefined],
  ])('%s selects %s', (range, expected) => {
    expect(highestIn(range, versions)).toBe(expected);
  });

  test.each(['main', '1.2.3.4', '>=', '1 ||', '^*', '!=1.2-0'])('%s is refused', (range) => {
    expect(() => highestIn(range, versions)).toThrow('is not a version or a range');
  });
});

describe('an archive', () => {
  const entry = (path, content = '', fields = {}) => {
    const header = new Header({ path, type: 'File', size: content.length, mode: 0o644, ...fields });
    header.encode();
    return Buffer.concat([header.block, Buffer.from(content), Buffer.alloc(-content.length & 511)]);
  };
  const link = (path, linkpath, type = 'SymbolicLink') => entry(path, '', { type, linkpath });
  const pack = (...entries) => gzipSync(Buffer.concat([...entries.flat(), Buffer.alloc(1024)]));
  const digestOf = (bytes, algorithm = 'sha256') => `${algorithm}:${createHash(algorithm).update(bytes).digest('hex')}`;
  const open = (bytes, digest = digestOf(bytes)) =>
    new Archives().tree({ host: 'host', digest, revision: { location: 'shop' }, download: async () => bytes });

  test.each([
    ['a chart is downloaded once for two runs', true, 1],
    ["a repository's files are never kept on disk", false, 2],
  ])('%s', async (_, isChart, expected) => {
    const bytes = pack(entry('shop/Chart.yaml', 'name: shop'));
    const cache = new DiskCache(tempDir(), async () => Buffer.from('salt'));
    let downloads = 0;
    const download = async () => ++downloads && bytes;
    for (const archives of [new Archives(cache), new Archives(cache)]) {
      const tree = await archives.tree({
        host: 'host',
        digest: digestOf(bytes),
        revision: { location: 'shop' },
        isChart,
        download,
      });
      expect(String(await tree.read(tree.files))).toBe('name: shop');
    }
    expect(downloads).toBe(expected);
  });

  test('becomes files whose ids follow their content, and links lead only to its own files', async () => {
    const tree = await open(
      pack(
        entry('./', '', { type: 'Directory' }),
        entry('./b/same.yaml', 'one'),
        entry('a.yaml', 'replaced'),
        entry('a.yaml', 'one'),
        entry('empty'),
        link('b/soft', '../a.yaml'),
        link('b/hard', 'a.yaml', 'Link'),
        link('up', '../a.yaml'),
        link('absolute', '/a.yaml'),
        entry('pipe', '', { type: 'FIFO' }),
      ),
    );
    expect(tree.files.map(({ path }) => path)).toEqual(['a.yaml', 'b/hard', 'b/same.yaml', 'b/soft', 'empty']);
    expect((await tree.read(tree.files)).map(String)).toEqual(['one', 'one', 'one', 'one', '']);
    expect(new Set(tree.files.map(({ id }) => id)).size).toBe(2);
    expect(tree.badLinks).toEqual(['up', 'absolute']);
  });

  test('may be empty', async () => {
    expect((await open(pack())).files).toEqual([]);
  });

  test.each(['sha1', 'sha256', 'sha384', 'sha512'])('is checked against a %s digest', async (algorithm) => {
    const bytes = pack(entry('a', 'one'));
    expect((await open(bytes, digestOf(bytes, algorithm))).files).toHaveLength(1);
    await expect(open(bytes, digestOf('other', algorithm))).rejects.toThrow('does not match its digest');
  });

  test.each([
    ['blake3:ab12', 'cannot check a blake3 digest'],
    ['ab12', 'is not a digest'],
    ['sha256:../x', 'is not a digest'],
  ])('with the digest %s is refused', async (digest, message) => {
    await expect(open(pack(), digest)).rejects.toThrow(message);
  });

  const repeated = (bytes, count) => Buffer.concat(Array(count).fill(gzipSync(bytes)));

  test('is not unpacked past its end marker', async () => {
    const padded = Buffer.concat([pack(entry('a')), repeated(Buffer.alloc(2 ** 20), 200)]);
    expect((await open(padded)).files).toHaveLength(1);
  });

  test.each([
    ['a parent path', () => pack(entry('a/../../b', 'x')), 'leads out of its folder: "a/../../b"'],
    ['an absolute path', () => pack(entry('/b', 'x')), 'leads out of its folder'],
    ['a huge file', () => pack(entry('a', '', { size: 2 ** 32 })), 'unpacks to over 128 MiB'],
    [
      'endless headers',
      () => repeated(entry('a', 'x'.repeat(1e6), { type: 'NextFileHasLongPath' }), 200),
      'unpacks to over 128 MiB',
    ],
    [
      'many links to a large file',
      () =>
        pack(
          entry('a', 'x'.repeat(2 ** 20)),
          Array.from({ length: 130 }, (_, index) => link(`l${index}`, 'a')),
        ),
      'unpacks to over 128 MiB',
    ],
    ['too many files', () => pack(Array(50_001).fill(entry('a'))), 'has more than 50000 entries'],
    ['a file that is cut short', () => gzipSync(entry('a', 'x'.repeat(2000)).subarray(0, 1024)), 'not a gzipped tar'],
    ['two layers of gzip', () => gzipSync(pack(entry('a'))), 'compressed twice'],
    ['text in place of a tar', () => gzipSync('x'.repeat(1024)), 'not a gzipped tar'],
    ['no gzip', () => Buffer.from('<html>'), 'not a gzipped tar'],
  ])('with %s is refused', async (_, bytes, message) => {
    await expect(open(bytes())).rejects.toThrow(message);
  });
});

test('a cache shares a load, forgets a failure, and finds a value beyond its budget that is still in use', async () => {
  const cache = new Cache(1);
  let loads = 0;
  const load = async () => ({ number: ++loads });
  await expect(cache.get('a', () => Promise.reject(new Error('down')))).rejects.toThrow('down');
  const [first, second] = await Promise.all([cache.get('a', load), cache.get('a', load)]);
  await cache.get('b', load);
  expect([...cache.kept.keys()]).toEqual(['b']);
  expect([second, await cache.get('a', load)].every((each) => each === first)).toBe(true);
  expect(loads).toBe(2);
});

describe('a Helm index', () => {
  const text = `apiVersion: v1
entries:
  "other": []
  web:
  - annotations:
      changes: |
        - version: 9.9.9
        urls:

    dependencies:
    - name: db
      version: 8.8.8
    description: a long line that
      goes on
    digest: abc
    urls:
    - web-1.0.0.tgz
    - mirror.tgz
    version: 1.0.0
  # A comment.
  - version: "1.10"
    urls: [https://example.com/web.tgz]
generated: "2024-01-01T00:00:00Z"
`;

  test.each([
    ['as Helm writes it', text],
    ['with CRLF', text.replaceAll('\n', '\r\n')],
    ['with indented lists', stringify(parse(text))],
    ['with wide indentation', stringify(parse(text), { indent: 4 })],
    ['in flow style', stringify(parse(text), { collectionStyle: 'flow' })],
    ['as JSON', JSON.stringify(parse(text), null, 2)],
  ])('is read %s', async (_, written) => {
    const versionsOf = await readIndex(Buffer.from(written), 'index.yaml');
    expect(await versionsOf('web')).toEqual([
      { version: '1.0.0', url: 'web-1.0.0.tgz', digest: 'abc' },
      { version: '1.10', url: 'https://example.com/web.tgz' },
    ]);
    expect([await versionsOf('other'), await versionsOf('absent')]).toEqual([[], []]);
  });

  test('is not a web page', async () => {
    await expect(readIndex(Buffer.from('<html>'), 'index.yaml')).rejects.toThrow('not the index of a Helm repository');
  });
});

test.each([
  ['git.example.com', true],
  ['GIT.example.com.:8443', true],
  ['registry.test:5000', true],
  ['registry.test:5001', false],
  ['example.com', false],
  ['git.example.com.other.test', false],
  ['other.test\\.example.com', false],
  ['', false],
])('the host %j is allowed: %s', (host, isAllowed) => {
  const check = expect(() => new Access(['*.example.com', 'registry.test:5000']).checkHost(host));
  (isAllowed ? check.not : check).toThrow('--allow-host');
});

describe('a credentials file', () => {
  const accessWith = (text, files = {}) => {
    const directory = tempDir({ 'credentials.yaml': text, wide: 'wide\n', team: 'team', key: 'key', ...files });
    return { directory, access: new Access([], [join(directory, 'credentials.yaml')]) };
  };
  const list = `- {url: "https://git.example.com", tokenFile: wide}
- {url: "https://git.example.com/team/", username: bot, passwordFile: team}
- {url: "git@git.example.com:team", sshKeyFile: key}
- {url: "oci://git.example.com/charts", bearerTokenFile: team}
`;

  test.each([
    ['https://git.example.com/team/shop.git', { username: 'bot', password: 'team' }],
    ['https://GIT.example.com:443/team.git', { username: 'bot', password: 'team' }],
    ['https://git.example.com/team-b/shop', { password: 'wide' }],
    ['https://git.example.com/team/../shop', { password: 'wide' }],
    ['https://git.example.com.other.test/team', {}],
    ['https://git.example.com:8443/team', {}],
    ['http://git.example.com/team', {}],
    ['ssh://git@git.example.com:22/team/shop', { sshKey: 'key' }],
    ['git@git.example.com:team/shop.git', { sshKey: 'key' }],
    ['oci://git.example.com/charts/web', { bearerToken: 'team' }],
  ])('gives %s %j', async (url, expected) => {
    expect(await accessWith(list).access.credentialsFor(url)).toEqual(expected);
  });

  test("is read on each use, yields to a caller's login, and is not sent unverified at a caller's wish", async () => {
    const { directory, access } = accessWith(list);
    const url = 'https://git.example.com/shop';
    expect(await access.credentialsFor(url, { password: 'own' })).toEqual({ password: 'own' });
    expect(await access.credentialsFor(url, { insecure: true, plainHttp: true })).toEqual({ password: 'wide' });
    writeFiles(directory, { wide: 'rotated' });
    expect(await access.credentialsFor(url)).toEqual({ password: 'rotated' });
  });

  test.each([
    ['- url: https://a.test\n  token: canary\n', ':2: unknown key "token" in [0]; did you mean "tokenFile"?'],
    ['- url: https://a.test\n  tokenFile: canary\n', ':2: cannot read the tokenFile: no such file'],
    ['- tokenFile: wide\n  url: https://u:canary@a.test\n', ':2: [0].url must be an https://'],
    ['\n- url: https://a.test\n  passwordFile: wide\n', ':2: [0] must have property username'],
    ['- url: https://a.test\n  tokenFile: wide\n  bearerTokenFile: wide\n', ':1: give only one of'],
    ['url: https://a.test\n', ':1: the document must be a list'],
  ])('reports the mistake in %j', async (text, message) => {
    const error = await accessWith(text)
      .access.credentialsFor('https://a.test/shop')
      .catch((thrown) => thrown);
    expect(error.message).toContain(`credentials.yaml${message}`);
    expect(error.message).not.toContain('canary');
  });
});
