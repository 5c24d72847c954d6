// Names and finds the files that an audit log has been rotated into, by driftgate or by a tool such as logrotate.
import { open, readdir, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { type Link, linkOf } from './chain.js';

/** This is far more than the longest line. */
const TAIL_BYTES = 4 * 1024 * 1024;
const OWN_SUFFIX = /\.\d{8}T\d{9}Z$/;

async function filesNamedAfter(path: string): Promise<string[]> {
  const name = basename(path);
  const names = await readdir(dirname(path));
  return names.filter((each) => each !== name && each.startsWith(name)).map((each) => join(dirname(path), each));
}

export function isOwnRotation(path: string, other: string): boolean {
  return OWN_SUFFIX.test(other) && withoutRotation(basename(other)) === basename(path);
}

/** Returns the name that a file had before driftgate rotated it. */
export function withoutRotation(name: string): string {
  return name.replace(OWN_SUFFIX, '');
}

/** Returns the files that driftgate has rotated, the oldest first. */
export async function ownRotations(path: string): Promise<string[]> {
  return (await filesNamedAfter(path)).filter((each) => isOwnRotation(path, each)).sort();
}

/** Returns the file that was rotated last, by any tool. */
export async function latestRotation(path: string): Promise<string | undefined> {
  const files = (await filesNamedAfter(path)).sort();
  const infos = await Promise.all(files.map((file) => stat(file).catch(() => undefined)));
  const times = infos.map((info) => (info?.isFile() ? info.mtimeMs : -1));
  return files[times.lastIndexOf(Math.max(0, ...times))];
}

/** The name is a time later than the newest file's, so that a fast writer or a clock set back overwrites nothing. */
export async function nextRotatedName(path: string): Promise<string> {
  const newest = (await ownRotations(path)).at(-1) ?? '';
  const last = Date.parse(newest.replace(/.*(\d{4})(\d\d)(\d\dT\d\d)(\d\d)(\d\d)(\d{3}Z)$/, '$1-$2-$3:$4:$5.$6')) || 0;
  return `${path}.${new Date(Math.max(Date.now(), last + 1)).toISOString().replace(/[-:.]/g, '')}`;
}

export interface Ending {
  last: Link | undefined;
  /** What follows the last line break. */
  unfinished: string;
}

export async function endingOf(path: string): Promise<Ending> {
  const file = await open(path, 'r');
  try {
    const { size } = await file.stat();
    const tail = Buffer.alloc(Math.min(size, TAIL_BYTES));
    const { bytesRead } = await file.read(tail, 0, tail.length, size - tail.length);
    const lines = tail.toString('utf8', 0, bytesRead).split('\n');
    return { last: linkOf(lines.findLast(linkOf) ?? ''), unfinished: lines.at(-1) ?? '' };
  } finally {
    await file.close();
  }
}
