import {
  chmodSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { diskCacheIn } from '../../src/cli/cache.js';
import { DiskCache } from '../../src/util/disk-cache.js';
import { tempDir } from '../support/files.js';

const open = (folder, salt = 'one', maxBytes = undefined) =>
  new DiskCache(folder, async () => Buffer.from(salt), maxBytes);
const ask = (cache, inputs, value) => cache.get(inputs, async () => value);
const filesIn = (folder) => readdirSync(folder).map((name) => join(folder, name));

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

describe('the cache on disk', () => {
  it('returns exactly what was kept, and only for the same inputs and salt', async () => {
    const folder = tempDir();
    const value = { unknown: Number.NaN, large: 2n ** 63n, data: JSON.parse('{"__proto__":"a key"}'), none: undefined };
    await ask(open(folder), 'a', value);
    const found = await ask(open(folder), 'a', 'made again');
    expect(found).toEqual(value);
    expect(Object.keys(found.data)).toEqual(['__proto__']);
    expect(await ask(open(folder), 'b', 'made again')).toBe('made again');
    expect(await ask(open(folder, 'two'), 'a', 'made again')).toBe('made again');
    expect(filesIn(folder)).toHaveLength(3);
  });

  it('writes private files that show nothing of the value', async () => {
    const folder = join(tempDir(), 'new');
    await ask(open(folder), 'a', { password: 'hunter2' });
    const [file] = filesIn(folder);
    expect([folder, file].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);
    expect(readFileSync(file, 'latin1')).not.toMatch(/hunter2|password/);
  });

  it.each([
    ['empty', () => ''],
    ['cut short', (bytes) => bytes.subarray(0, -1)],
    ['changed in one bit', (bytes) => bytes.map((byte, at) => (at === 18 ? byte ^ 1 : byte))],
    ["another entry's", (_, other) => other],
  ])('takes an entry that is %s for a miss, and replaces it', async (_, damage) => {
    const [folder, elsewhere] = [tempDir(), tempDir()];
    await ask(open(folder), 'a', 'the first');
    await ask(open(elsewhere), 'b', 'the other');
    const [file] = filesIn(folder);
    writeFileSync(file, damage(readFileSync(file), readFileSync(filesIn(elsewhere)[0])));
    expect(await ask(open(folder), 'a', 'the second')).toBe('the second');
    expect(await ask(open(folder), 'a', 'the third')).toBe('the second');
  });

  it('keeps no failure', async () => {
    const cache = open(tempDir());
    await expect(cache.get('a', () => Promise.reject(new Error('broken')))).rejects.toThrow('broken');
    expect(await ask(cache, 'a', 'mended')).toBe('mended');
  });

  it('does without a folder that cannot be written', async () => {
    const cache = open(join(tempDir({ file: '' }), 'file', 'cache'));
    expect([await ask(cache, 'a', 1), await ask(cache, 'a', 2)]).toEqual([1, 2]);
  });

  it('is shared by runs at the same time, and deleted between them', async () => {
    const folder = tempDir();
    for (const value of ['before', 'after']) {
      const answers = await Promise.all(Array.from({ length: 20 }, () => ask(open(folder), 'a', value)));
      expect(new Set(answers)).toEqual(new Set([value]));
      expect(filesIn(folder)).toHaveLength(1);
      rmSync(folder, { recursive: true });
    }
  });

  it('stays within its limit, and removes only its own files that were not used lately', async () => {
    const [folder, limit] = [tempDir({ 'notes.txt': '' }), 160_000];
    const cache = open(folder, 'one', limit);
    await ask(cache, 'used', 'kept');
    for (let index = 0; index < 40; index++) {
      await ask(cache, `${index}`, 'x'.repeat(8000));
      expect(await ask(cache, 'used', 'made again')).toBe('kept');
      expect(filesIn(folder).reduce((sum, file) => sum + statSync(file).size, 0)).toBeLessThanOrEqual(limit);
    }
    for (const file of filesIn(folder)) utimesSync(file, 0, 0);
    await ask(open(folder), 'new', 1);
    await ask(cache, 'too large', 'x'.repeat(limit));
    expect(readdirSync(folder).sort()).toEqual([expect.stringMatching(/\.driftgate$/), 'notes.txt']);
  });
});

describe("a command's cache", () => {
  const setUp = () => {
    const [runtime, cacheDir] = [tempDir(), tempDir()];
    vi.stubEnv('XDG_RUNTIME_DIR', runtime);
    vi.stubEnv('DRIFTGATE_CACHE_SALT', '');
    const stderr = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
    return { saltDir: join(runtime, `driftgate-${process.getuid()}`), cacheDir, stderr };
  };

  it.each([
    ['its group can write', ({ cacheDir }) => chmodSync(cacheDir, 0o770), 'other users can write to'],
    ['another user owns', () => vi.spyOn(process, 'getuid').mockReturnValue(54_321), 'another user owns'],
    ['has its salt behind a link', ({ saltDir }) => symlinkSync(tempDir(), saltDir), 'other users can write to'],
  ])('refuses a folder that %s, and says so once', async (_, spoil, reason) => {
    const { stderr, ...folders } = setUp();
    spoil(folders);
    const cache = diskCacheIn({ cache: true, cacheDir: folders.cacheDir });
    expect([await ask(cache, 'a', 1), await ask(cache, 'a', 2)]).toEqual([1, 2]);
    expect(stderr.mock.calls).toEqual([[expect.stringContaining(`the cache is not used, because ${reason}`)]]);
    expect(filesIn(folders.cacheDir)).toEqual([]);
  });

  it('keeps one private salt outside the folder, however many runs start at once', async () => {
    const { saltDir, cacheDir } = setUp();
    const folders = [cacheDir, tempDir(), tempDir()];
    await Promise.all(folders.map((folder) => ask(diskCacheIn({ cache: true, cacheDir: folder }), 'a', 1)));
    expect(new Set(folders.flatMap((folder) => readdirSync(folder))).size).toBe(1);
    expect(filesIn(saltDir).map((file) => [statSync(file).mode & 0o777, statSync(file).size])).toEqual([[0o600, 32]]);
  });

  it('takes a salt from the environment, unless it is short', async () => {
    const { cacheDir } = setUp();
    const salt = 'a salt that has enough characters in it';
    vi.stubEnv('DRIFTGATE_CACHE_SALT', salt);
    await ask(diskCacheIn({ cache: true, cacheDir }), 'a', 1);
    expect(await ask(open(cacheDir, salt), 'a', 2)).toBe(1);
    vi.stubEnv('DRIFTGATE_CACHE_SALT', 'short');
    expect(() => diskCacheIn({ cache: true, cacheDir })).toThrow('32 or more random characters');
  });
});
