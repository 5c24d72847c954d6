// Reads a log from its start, and goes on as it grows, is rotated or is emptied, as `tail -F` does.

import { type FileHandle, open, stat } from 'node:fs/promises';
import { TextDecoder } from 'node:util';
import { pause } from '../util/async.js';
import { causeOf } from '../util/errors.js';
import { encodingOf } from '../util/text.js';
import { textOf } from './reader.js';
import { ownRotations } from './rotated-files.js';

export interface FollowObserver {
  /** Called whenever all that there is has been read. `problem` says why the log cannot be read now. */
  caughtUp(problem?: string): void;
}

const CHUNK_BYTES = 256 * 1024;
/** A file that was emptied and has grown again is told by its start. */
const HEAD_BYTES = 256;

/** Yields text until `signal` fires. What was rotated may come twice. A gzipped file and stdin are read once. */
export async function* followText(
  path: string,
  { caughtUp }: FollowObserver,
  pollMs: number,
  signal: AbortSignal,
): AsyncGenerator<string> {
  if (path === '-') {
    // A pipe may never end.
    caughtUp();
    yield* textOf(path);
    return;
  }
  let tail: Tail | undefined;
  let lastRotation = '';
  try {
    do {
      try {
        const isReplaced = !(await tail?.isAt(path));
        if (tail) yield* tail.read();
        if (isReplaced) {
          const drained = tail;
          tail = await Tail.open(path);
          // The log may have been rotated several times since the last look.
          const missed = await rotationsAfter(lastRotation, path, drained).finally(() => drained?.close());
          lastRotation = missed.last;
          for (const rotated of missed.unread) {
            yield '\n';
            yield* textOf(rotated);
          }
          yield '\n';
          yield* tail.read();
        }
        caughtUp();
      } catch (error) {
        caughtUp(causeOf(error));
      }
    } while (await pause(pollMs, signal));
  } finally {
    await tail?.close();
  }
}

async function rotationsAfter(
  last: string,
  path: string,
  drained: Tail | undefined,
): Promise<{ last: string; unread: string[] }> {
  const newer = (await ownRotations(path)).filter((each) => each > last);
  const unread: string[] = [];
  for (const each of newer) if (!(await drained?.isAt(each))) unread.push(each);
  return { last: newer.at(-1) ?? last, unread };
}

class Tail {
  private offset = 0;
  private head = Buffer.alloc(0);
  private decoder: TextDecoder | undefined;
  private mayLackLineBreak = false;
  private failure: unknown;

  private constructor(
    private readonly path: string,
    private readonly file: FileHandle,
  ) {}

  static async open(path: string): Promise<Tail> {
    return new Tail(path, await open(path, 'r'));
  }

  async isAt(path: string): Promise<boolean> {
    const [own, named] = await Promise.all([this.file.stat(), stat(path).catch(() => undefined)]);
    return own.ino === named?.ino && own.dev === named.dev;
  }

  async *read(): AsyncGenerator<string> {
    const [{ size }, head] = await Promise.all([this.file.stat(), this.bytesAt(0, HEAD_BYTES)]);
    if (size < this.offset || !head.subarray(0, this.head.length).equals(this.head)) {
      [this.offset, this.decoder] = [0, undefined];
      yield '\n';
    }
    this.head = head;
    if (head[0] === 0x1f && head[1] === 0x8b) {
      yield* this.readGzipped(size);
      return;
    }
    // An editor may leave the last line without its end. A writer would have finished it since the last look.
    if (this.offset === size && this.mayLackLineBreak) yield '\n';
    this.mayLackLineBreak = false;
    while (this.offset < size) {
      const bytes = await this.bytesAt(this.offset, Math.min(CHUNK_BYTES, size - this.offset));
      if (bytes.length === 0) return;
      this.offset += bytes.length;
      this.decoder ??= new TextDecoder(encodingOf(head));
      const text = this.decoder.decode(bytes, { stream: true });
      this.mayLackLineBreak = text.endsWith('}');
      yield text;
    }
  }

  /** A file that is cut short goes on failing, without being read again. */
  private async *readGzipped(size: number): AsyncGenerator<string> {
    try {
      if (this.offset < size) {
        [this.offset, this.failure] = [size, undefined];
        yield* textOf(this.path);
        yield '\n';
      }
    } catch (error) {
      this.failure = error;
    }
    if (this.failure) throw this.failure;
  }

  close(): Promise<void> {
    return this.file.close();
  }

  private async bytesAt(position: number, length: number): Promise<Buffer<ArrayBuffer>> {
    const { buffer, bytesRead } = await this.file.read(Buffer.alloc(length), 0, length, position);
    return buffer.subarray(0, bytesRead);
  }
}
