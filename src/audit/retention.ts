// Limits the total size of the audit logs in a directory. Replicas share one, and each new pod writes a new file, so
// the files of pods that are gone must count too.

import { open, readdir, rm, stat } from 'node:fs/promises';
import { dirname, extname, join, normalize } from 'node:path';
import { withoutRotation } from './rotated-files.js';

const START = '{"v":1,"type":"';

/** Deletes the logs beside `path` that were written longest ago, so that what is left of each chain is whole. */
export async function pruneLogs(path: string, maxBytes: number): Promise<string[]> {
  const names = await readdir(dirname(path)).catch(undefinedIfGone);
  const logs: { file: string; size: number; mtimeMs: number }[] = [];
  for (const name of (names ?? []).filter((each) => extname(withoutRotation(each)) === extname(path))) {
    const file = join(dirname(path), name);
    const info = await stat(file).catch(undefinedIfGone);
    if (info?.isFile()) logs.push({ file, size: info.size, mtimeMs: info.mtimeMs });
  }
  const sizeOf = (some: typeof logs): number => some.reduce((sum, { size }) => sum + size, 0);
  if (sizeOf(logs) <= maxBytes) return [];

  const own: typeof logs = [];
  for (const log of logs) if (await isAuditLog(log.file).catch(undefinedIfGone)) own.push(log);
  // A file's time is coarse. Of one writer's files, the rotated ones sort by name, and the open one is the newest.
  const nameOf = ({ file }: { file: string }): string => (withoutRotation(file) === file ? `${file}~` : file);
  own.sort((a, b) => a.mtimeMs - b.mtimeMs || (nameOf(a) < nameOf(b) ? -1 : 1));
  const deleted: string[] = [];
  let excess = sizeOf(own) - maxBytes;
  for (const { file, size } of own.filter((each) => each.file !== normalize(path))) {
    if (excess <= 0) break;
    await rm(file, { force: true });
    deleted.push(file);
    excess -= size;
  }
  return deleted;
}

async function isAuditLog(path: string): Promise<boolean> {
  const file = await open(path, 'r');
  const { buffer } = await file.read(Buffer.alloc(START.length), 0, START.length, 0).finally(() => file.close());
  return buffer.toString() === START;
}

/** Another replica may be pruning or rotating at the same time. */
function undefinedIfGone(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
  return undefined;
}
