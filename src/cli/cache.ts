// Finds the folder of the cache on disk and its salt, and checks that both are this user's alone.

import { randomBytes, randomUUID } from 'node:crypto';
import { link, lstat, mkdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { homedir, tmpdir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { DiskCache } from '../util/disk-cache.js';
import { DisplayableError } from '../util/errors.js';
import type { SourceFlags } from './flags.js';
import { printNote } from './terminal.js';

const SALT_BYTES = 32;

/** By folder, so that a command with several trackers checks it once. */
const caches = new Map<string, DiskCache>();

/** Touches no file until something is rendered or downloaded. */
export function diskCacheIn({ cache, cacheDir }: SourceFlags): DiskCache | undefined {
  if (!cache) return undefined;
  const given = process.env.DRIFTGATE_CACHE_SALT;
  if (given && given.length < SALT_BYTES)
    throw new DisplayableError(`DRIFTGATE_CACHE_SALT needs ${SALT_BYTES} or more random characters`);
  const folder = resolve(cacheDir ?? join(xdg('XDG_CACHE_HOME') ?? join(homedir(), '.cache'), 'driftgate', 'cache'));

  let salt: Promise<Buffer | undefined> | undefined;
  const open = async (): Promise<Buffer> => {
    await makePrivate(folder, stat);
    return given ? Buffer.from(given) : sessionSalt();
  };
  const found = caches.get(folder) ?? new DiskCache(folder, () => (salt ??= open().catch(withoutCache)));
  caches.set(folder, found);
  return found;
}

/** The specification says to ignore a relative path. */
function xdg(variable: string): string | undefined {
  const path = process.env[variable];
  return path && isAbsolute(path) ? path : undefined;
}

/** A disk that is read-only or full is no news, but a folder that is open to others is. */
function withoutCache(error: unknown): undefined {
  if (error instanceof DisplayableError) printNote(`the cache is not used, because ${error.message}`);
  return undefined;
}

/** The runtime folder is in memory and the temporary one is not backed up, so no copy of the cache has the salt. */
async function sessionSalt(): Promise<Buffer> {
  const folder = join(xdg('XDG_RUNTIME_DIR') ?? tmpdir(), `driftgate-${process.getuid?.()}`);
  // Anybody could have put a link of this name in the temporary folder.
  await makePrivate(folder, lstat);
  const file = join(folder, 'cache-salt');
  const known = await readFile(file).catch(() => undefined);
  if (known?.length === SALT_BYTES) return known;
  if (known) await rm(file, { force: true });

  const salt = randomBytes(SALT_BYTES);
  const partial = `${file}.${randomUUID()}`;
  try {
    await writeFile(partial, salt, { mode: 0o600 });
    // Of several runs that start at once, the first to link its file decides.
    return await link(partial, file).then(
      () => salt,
      () => readFile(file),
    );
  } finally {
    await rm(partial, { force: true });
  }
}

async function makePrivate(folder: string, inspect: typeof stat): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const info = await inspect(folder);
  if (info.uid !== process.getuid?.()) throw new DisplayableError(`another user owns ${folder}`);
  if (!info.isDirectory() || info.mode & 0o022) throw new DisplayableError(`other users can write to ${folder}`);
}
