// Appends to the audit log, rotates it, and follows its path when another tool rotates it. No call blocks the event
// loop. The caller makes one call at a time.
import { close, constants, fdatasync, fstat, open, type Stats, write } from 'node:fs';
import { mkdir, open as openHandle, rename, rm, stat, writeFile } from 'node:fs/promises';
import { constants as os } from 'node:os';
import { dirname } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { causeOf, DisplayableError } from '../util/errors.js';
import { type Link, linkOf } from './chain.js';
import { endingOf, isOwnRotation, latestRotation, nextRotatedName, ownRotations } from './rotated-files.js';

export interface FileOptions {
  maxBytes: number;
  /** How many rotated files to keep. Undefined keeps them all. */
  keep: number | undefined;
  /** If true, a line counts as written only once it is on the disk. */
  sync?: boolean;
}

/** What another program has done to the file. */
export type Interference = 'moved' | 'deleted' | 'truncated';

// Stdout has no FileHandle, so everything here works on descriptors.
const fd = {
  open: promisify(open),
  stat: promisify(fstat),
  write: promisify(write),
  sync: promisify(fdatasync),
  close: promisify(close),
};

const STDOUT = 1;
const FILE_MODE = 0o640;
/** A write that blocked on a full pipe could not be given up, and would keep the process from exiting. */
const APPEND = constants.O_WRONLY | constants.O_APPEND | constants.O_CREAT | constants.O_NONBLOCK;
/** These are numbers, because Node.js has no name for an exceeded quota. */
const FULL_DISK = [-os.errno.ENOSPC, -os.errno.EDQUOT];
const PIPE_WAIT_MS = 5;
/** How much of the latest lines is kept, in characters, to make up for what a copy-and-truncate loses. */
const RECENT_LENGTH = 2 * 1024 * 1024;

export class LogFile {
  /** The last link that an earlier run left. */
  last: Link | undefined;
  /** The length of an unfinished last line that an earlier run left. */
  tornBytes = 0;
  isFailing = false;
  private descriptor = STDOUT;
  /** Undefined for stdout, a pipe or a device, which are neither read back nor rotated. */
  private path: string | undefined;
  private opened: Stats | undefined;
  private size = 0;
  private rotateAt: number;
  /** A write stopped partway, so the next must start a new line. */
  private isTorn = false;
  private isClosed = false;
  private isWriting = false;
  private readonly recent: string[] = [];
  private recentLength = 0;

  private constructor(private readonly options: FileOptions) {
    this.rotateAt = options.maxBytes;
  }

  static async open(file: string | undefined, options: FileOptions): Promise<LogFile> {
    const log = new LogFile(options);
    try {
      if (file !== undefined && file !== '-') await log.resume(file);
      return log;
    } catch (error) {
      // A full disk must not keep the gate from starting. Each write tries to open the file again.
      if (FULL_DISK.includes((error as NodeJS.ErrnoException).errno ?? 0)) {
        log.path = file;
        return log;
      }
      throw new DisplayableError(`cannot open the audit log: ${causeOf(error)}`, { file: file ?? '-' });
    }
  }

  get isEmpty(): boolean {
    return this.path !== undefined && this.size === 0;
  }

  /** The number of bytes after which the file is rotated. */
  get room(): number {
    return this.path ? this.rotateAt - this.size : Infinity;
  }

  /** Makes sure that the next line goes to the file that has the path now. */
  async follow(alwaysReopen: boolean): Promise<Interference | undefined> {
    const { path, opened, size } = this;
    if (!path) return undefined;
    if (!opened) return this.reopen(path).then(() => undefined);
    const now = await stat(path).catch(() => undefined);
    if (!now || now.ino !== opened.ino || now.dev !== opened.dev) {
      const { nlink } = await fd.stat(this.descriptor).catch(() => ({ nlink: 0 }));
      await this.reopen(path);
      return nlink === 0 ? 'deleted' : 'moved';
    }
    const isTruncated = now.size < size;
    // If this fails, `audit verify` still shows the gap.
    if (isTruncated) await this.saveUncopied(path, now.size).catch(() => {});
    if (isTruncated || alwaysReopen) await this.reopen(path);
    return isTruncated ? 'truncated' : undefined;
  }

  /** If this throws, writing goes on in the full file, and the next try is a tenth of its size later. */
  async rotateIfFull(): Promise<void> {
    const { path, options } = this;
    if (!path || this.size < this.rotateAt) return;
    this.rotateAt = this.size + options.maxBytes / 10;
    await rename(path, await nextRotatedName(path));
    await this.reopen(path);
    if (options.keep) for (const old of (await ownRotations(path)).slice(0, -options.keep)) await rm(old);
  }

  /** Takes each line off the list once it is written, so after an error the list holds those that were not. */
  async append(lines: string[]): Promise<void> {
    const lead = this.isTorn ? '\n' : '';
    const bytes = Buffer.from(`${lead}${lines.join('\n')}\n`);
    let [written, lineStart] = [0, lead.length];
    this.isFailing = true;
    while (written < bytes.length && !this.isClosed) {
      const count = await this.writeSome(bytes.subarray(written));
      if (count === 0) continue;
      written += count;
      this.size += count;
      let whole = 0;
      for (const line of lines) {
        const end = lineStart + Buffer.byteLength(line);
        if (end > written) break;
        lineStart = end + 1;
        whole++;
      }
      this.remember(lines.splice(0, whole));
      this.isTorn = written !== lineStart;
    }
    if (this.path && this.options.sync) await fd.sync(this.descriptor);
    this.isFailing = false;
  }

  /** Gives up on a write that has not finished. */
  close(): void {
    this.isClosed = true;
    if (this.descriptor !== STDOUT && !this.isWriting) close(this.descriptor, () => {});
  }

  private async writeSome(bytes: Buffer): Promise<number> {
    this.isWriting = true;
    try {
      return (await fd.write(this.descriptor, bytes)).bytesWritten;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error;
      return setTimeout(PIPE_WAIT_MS, 0);
    } finally {
      this.isWriting = false;
    }
  }

  private async resume(file: string): Promise<void> {
    await mkdir(dirname(file), { recursive: true });
    // Only a blocking open waits for a named pipe's reader.
    const first = await fd.open(file, 'a', FILE_MODE);
    const isRegular = (await fd.stat(first)).isFile() && !file.startsWith('/dev/');
    this.descriptor = await fd.open(file, APPEND, FILE_MODE).finally(() => fd.close(first));
    if (!isRegular) return;

    this.path = file;
    await this.reopen(file);
    const { last, unfinished } = await endingOf(file);
    this.tornBytes = linkOf(unfinished) ? 0 : Buffer.byteLength(unfinished);
    // Another tool's file may be compressed, or belong to another replica, so a new chain starts after one.
    const rotated = last ? undefined : await latestRotation(file);
    this.last = rotated && isOwnRotation(file, rotated) ? (await endingOf(rotated)).last : last;
  }

  private async reopen(path: string): Promise<void> {
    await mkdir(dirname(path), { recursive: true });
    const previous = this.descriptor;
    this.descriptor = await fd.open(path, APPEND, FILE_MODE);
    if (previous !== STDOUT) close(previous, () => {});
    this.opened = await fd.stat(this.descriptor);
    this.size = this.opened.size;
    this.rotateAt = this.options.maxBytes;
    this.isTorn = this.size > 0 && (await endingOf(path)).unfinished !== '';
    if (!this.options.sync) return;
    // A new file survives a power cut only once its directory is on the disk too.
    const directory = await openHandle(dirname(path), 'r');
    await directory.sync().finally(() => directory.close());
  }

  private remember(lines: readonly string[]): void {
    if (!this.path) return;
    for (const line of lines) {
      this.recent.push(line);
      this.recentLength += line.length;
    }
    if (this.recentLength < RECENT_LENGTH) return;
    const dropped = this.recent.splice(0, Math.floor(this.recent.length / 2));
    for (const { length } of dropped) this.recentLength -= length;
  }

  /** logrotate's `copytruncate` loses the lines written between its two steps. They get a rotated file of their own. */
  private async saveUncopied(path: string, bytesSince: number): Promise<void> {
    const copy = await latestRotation(path);
    const copied = copy && (await endingOf(copy)).last;
    const at = copied ? this.recent.findLastIndex((line) => line.endsWith(`"hash":"${copied.hash}"}`)) : -1;
    if (at === -1) return;
    const later = Buffer.from(this.recent.slice(at + 1).reduce((text, line) => `${text}${line}\n`, ''));
    if (later.length <= bytesSince) return;
    const lost = later.subarray(0, later.length - bytesSince);
    await writeFile(await nextRotatedName(path), lost, { mode: FILE_MODE, flag: 'wx' });
  }
}
