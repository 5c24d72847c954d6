// A cache on disk that gives nothing away. Each entry's name and encryption key are derived from everything that went
// into its value, and from a random salt that is kept elsewhere. So reading an entry takes its inputs, and even testing
// a guess at them takes the salt. Whatever goes wrong with a file is a miss.

import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { deserialize, serialize } from 'node:v8';

const MAX_BYTES = 256 * 2 ** 20;
/** No entry is larger than this share of the limit, and no more than that is written between two prunings. */
const STEP = 1 / 16;
const MAX_IDLE_MS = 7 * 24 * 3_600_000;
/** A file takes at least one block. */
const MIN_FILE_BYTES = 4096;

const CIPHER = 'aes-256-gcm';
const [NONCE_BYTES, TAG_BYTES] = [12, 16];
/** An entry, or one that was being written. The folder may have other files, and those are never removed. */
const OWN_FILE = /^[\da-f]{48}\.driftgate(?:\.[\da-f]+)?$/;

export class DiskCache {
  private unpruned = Infinity;

  constructor(
    private readonly folder: string,
    /** Called whenever the cache is used. Resolves to undefined if it must not be. */
    private readonly salt: () => Promise<Buffer | undefined>,
    private readonly maxBytes = MAX_BYTES,
  ) {}

  /** `inputs` must stand for everything that `make` depends on. A failure of `make` is not kept. */
  async get<T>(inputs: string, make: () => Promise<T>): Promise<T> {
    const salt = await this.salt();
    if (!salt) return make();
    const derived = createHmac('sha512', salt).update(inputs).digest();
    const [key, file] = [derived.subarray(0, 32), join(this.folder, `${derived.toString('hex', 32, 56)}.driftgate`)];
    const found = await this.read(file, key).catch(() => undefined);
    if (found) return deserialize(found) as T;
    const value = await make();
    await this.write(file, key, serialize(value)).catch(() => {});
    return value;
  }

  private async read(file: string, key: Buffer): Promise<Buffer> {
    const bytes = await readFile(file);
    const decipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
    const content = Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
    // A disk that is read-only still has its entries.
    await utimes(file, new Date(), new Date()).catch(() => {});
    return content;
  }

  private async write(file: string, key: Buffer, content: Buffer): Promise<void> {
    if (content.length > this.maxBytes * STEP) return;
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, key, nonce);
    const bytes = Buffer.concat([nonce, cipher.update(content), cipher.final(), cipher.getAuthTag()]);
    // The folder may have been deleted since the last write.
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    this.unpruned += Math.max(bytes.length, MIN_FILE_BYTES);
    if (this.unpruned > this.maxBytes * STEP) await this.prune();
    const partial = `${file}.${nonce.toString('hex')}`;
    try {
      await writeFile(partial, bytes, { mode: 0o600, flag: 'wx' });
      await rename(partial, file);
    } catch (error) {
      await rm(partial, { force: true });
      throw error;
    }
  }

  /** Removes the least recently used entries, and leaves room for what is written until the next time. */
  private async prune(): Promise<void> {
    this.unpruned = 0;
    const files = (await readdir(this.folder)).flatMap((name) => (OWN_FILE.test(name) ? join(this.folder, name) : []));
    const entries = await Promise.all(
      files.map((file) =>
        stat(file).then(
          ({ size, mtimeMs }) => [{ file, size, usedAt: mtimeMs }],
          () => [],
        ),
      ),
    );
    let room = this.maxBytes * (1 - 2 * STEP);
    for (const { file, size, usedAt } of entries.flat().sort((a, b) => b.usedAt - a.usedAt)) {
      room -= Math.max(size, MIN_FILE_BYTES);
      if (room < 0 || Date.now() - usedAt > MAX_IDLE_MS) await rm(file, { force: true });
    }
  }
}
