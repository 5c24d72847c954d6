// Checks downloaded tar archives against their digests, and unpacks them into trees in memory.

import { createHash, subtle } from 'node:crypto';
import { createGunzip } from 'node:zlib';
import pLimit from 'p-limit';
import type { ReadEntry } from 'tar';
import type { DiskCache } from '../../util/disk-cache.js';
import { causeOf, DisplayableError } from '../../util/errors.js';
import { quote, shorten } from '../../util/text.js';
import type { Revision } from '../declared.js';
import { Cache } from './cache.js';
import { parentOf, resolveInside, type Tree, type TreeFile } from './tree.js';

export const MAX_DOWNLOAD_BYTES = 64 * 2 ** 20;
const MAX_UNPACKED_BYTES = 128 * 2 ** 20;
const MAX_LINK_HOPS = 8;
const MAX_ENTRIES = 50_000;
/** How much is kept of archives that no app is using. */
const CACHE_BYTES = 32 * 2 ** 20;

/** The names of the algorithms in Web Crypto, which hashes off the main thread. */
const ALGORITHMS = new Map(['256', '384', '512', '1'].map((bits) => [`sha${bits}`, `SHA-${bits}`]));
const FILE_TYPES = ['File', 'OldFile', 'ContiguousFile'];

interface Archive {
  files: TreeFile[];
  badLinks: string[];
  /** Keyed by the files' ids. */
  contents: Map<string, Buffer>;
  size: number;
}

export interface ArchiveRequest {
  /** Archives are shared within a host only, so that a slow or broken host cannot hold up another. */
  host: string;
  digest: string;
  revision: Revision;
  /** A chart's archive has one folder around its files, which is dropped. */
  isChart?: boolean;
  download(): Promise<Buffer>;
}

export class Archives {
  private readonly archives = new Cache<Archive>(CACHE_BYTES, ({ size }) => size);
  private readonly trees = new WeakMap<Archive, Cache<Tree>>();
  /** Unpacking takes the most memory, and waits for no server. */
  private readonly unpacking = pLimit(2);

  constructor(private readonly diskCache?: DiskCache) {}

  async tree({ host, digest, revision, isChart = false, download }: ArchiveRequest): Promise<Tree> {
    const { location, ref } = revision;
    algorithmOf(digest);
    const archive = await this.archives.get(`${host} ${digest}`, async () => {
      const checked = async (): Promise<Buffer> => verified(await download(), digest, location);
      // Any other archive is a repository's files, which may be secrets.
      const cache = isChart ? this.diskCache : undefined;
      const bytes = await (cache ? cache.get(`chart ${host} ${digest}`, checked) : checked());
      return this.unpacking(() => unpack(bytes, location));
    });
    const trees = this.trees.get(archive) ?? new Cache<Tree>(16);
    this.trees.set(archive, trees);
    const key = JSON.stringify([location, ref, revision.revision, isChart]);
    return trees.get(key, async () => (isChart ? chartIn(treeOf(archive, revision)) : treeOf(archive, revision)));
  }
}

/** Throws unless the digest is `algorithm:hex`, with an algorithm that can be checked. */
export function algorithmOf(digest: string): string {
  const algorithm = /^([a-z\d]+):[\da-f]+$/i.exec(digest)?.[1];
  if (!algorithm) throw new DisplayableError(`${quote(shorten(digest, 80))} is not a digest of the form algorithm:hex`);
  if (ALGORITHMS.has(algorithm)) return algorithm;
  throw new DisplayableError(`cannot check a ${algorithm} digest; use one of ${[...ALGORITHMS.keys()].join(', ')}`);
}

export async function digestOfBytes(bytes: Buffer, algorithm = 'sha256'): Promise<string> {
  return `${algorithm}:${Buffer.from(await subtle.digest(ALGORITHMS.get(algorithm) ?? '', bytes)).toString('hex')}`;
}

export async function verified(bytes: Buffer, digest: string, location: string): Promise<Buffer> {
  const actual = await digestOfBytes(bytes, algorithmOf(digest));
  if (actual === digest.toLowerCase()) return bytes;
  throw new DisplayableError(`${location}: the download does not match its digest: expected ${digest}, got ${actual}`);
}

function treeOf(archive: Archive, revision: Revision): Tree {
  const contentOf = ({ id, path }: TreeFile): Buffer => {
    const content = archive.contents.get(id);
    if (!content) throw new DisplayableError('missing from the archive', { file: path });
    return content;
  };
  const { files, badLinks } = archive;
  // The times in an archive say when it was packed, if anything.
  return { revision, files, badLinks, read: async (wanted) => wanted.map(contentOf), changedAt: async () => undefined };
}

function chartIn(tree: Tree): Tree {
  const inside = (path: string): string => path.slice(path.indexOf('/') + 1);
  const files = tree.files.map((file) => ({ ...file, path: inside(file.path) }));
  if (!files.some(({ path }) => path === 'Chart.yaml')) {
    throw new DisplayableError(`${tree.revision.location}: the archive is not a chart, as it has no Chart.yaml`);
  }
  return { ...tree, files, badLinks: tree.badLinks.map(inside) };
}

async function unpack(bytes: Buffer, location: string): Promise<Archive> {
  const { Parser } = await import('tar');
  const entries = new Entries();
  const parser = new Parser({ strict: true, brotli: false, zstd: false });
  let failure: unknown;
  let hasEnded = false;
  const onEntry = (entry: ReadEntry): void => {
    try {
      if (!failure) entries.add(entry);
    } catch (error) {
      failure = error;
    }
    entry.resume();
  };
  parser.on('entry', onEntry).on('ignoredEntry', onEntry);
  parser.on('eof', () => {
    hasEnded = true;
  });
  parser.on('error', (error) => {
    failure ??= error;
  });

  try {
    let size = 0;
    // The parser could decompress too, but on the main thread and with no limit on the size.
    for await (const chunk of createGunzip({ chunkSize: 256 * 1024 }).end(bytes) as AsyncIterable<Buffer>) {
      if (size === 0 && chunk[0] === 0x1f) throw new Error('it is compressed twice');
      size += chunk.length;
      checkSize(size);
      parser.write(chunk);
      // The parser would buffer whatever follows the end marker, in quadratic time.
      if (failure || hasEnded) break;
    }
    // This reports an archive that is cut short. It would also report an empty one, which Flux can make.
    if (!hasEnded && !failure) parser.end();
    if (failure) throw failure;
    return entries.finish();
  } catch (error) {
    const problem = error instanceof DisplayableError ? error.problem : `is not a gzipped tar: ${causeOf(error)}`;
    throw new DisplayableError(`${location}: the archive ${problem}`);
  }
}

function checkSize(size: number): void {
  if (size > MAX_UNPACKED_BYTES) throw new DisplayableError(`unpacks to over ${MAX_UNPACKED_BYTES / 2 ** 20} MiB`);
}

/** Collects the entries of one archive. A later entry replaces an earlier one with the same path. */
class Entries {
  private readonly files = new Map<string, TreeFile>();
  private readonly contents = new Map<string, Buffer>();
  /** The target is undefined if it is outside the archive. */
  private readonly links = new Map<string, string | undefined>();
  private size = 0;
  private count = 0;

  add(entry: ReadEntry): void {
    const { type, size, linkpath = '' } = entry;
    const path = resolveInside('', entry.path);
    if (path === undefined) {
      throw new DisplayableError(`has an entry that leads out of its folder: ${quote(shorten(entry.path, 80))}`);
    }
    if (++this.count > MAX_ENTRIES) throw new DisplayableError(`has more than ${MAX_ENTRIES} entries`);
    this.grow(size);
    this.links.delete(path);
    if (type === 'SymbolicLink' || type === 'Link') {
      this.files.delete(path);
      this.links.set(path, resolveInside(type === 'Link' ? '' : parentOf(path), linkpath));
    }
    if (!path || !FILE_TYPES.includes(type)) return;

    const content = Buffer.alloc(size);
    const hash = createHash('sha256');
    let offset = 0;
    entry.on('data', (chunk) => {
      offset += chunk.copy(content, offset);
      hash.update(chunk);
    });
    entry.on('end', () => {
      const id = hash.digest('hex');
      this.contents.set(id, content);
      this.files.set(path, { path, id, size });
    });
  }

  /** A link is followed only to a regular file of the same archive, directly or through other links. */
  finish(): Archive {
    const files = [...this.files.values()];
    const badLinks: string[] = [];
    for (const [path, first] of this.links) {
      let target = first ?? '';
      for (let hops = 0; hops < MAX_LINK_HOPS && this.links.has(target); hops++) target = this.links.get(target) ?? '';
      const file = this.files.get(target);
      if (file) files.push({ ...file, path, isLink: true });
      else badLinks.push(path);
      this.grow(file?.size ?? 0);
    }
    files.sort((a, b) => (a.path < b.path ? -1 : 1));
    // Each entry also counts for the memory that describes it.
    return { files, badLinks, contents: this.contents, size: this.size + 512 * (this.count + 1) };
  }

  private grow(bytes: number): void {
    this.size += bytes;
    checkSize(this.size);
  }
}
