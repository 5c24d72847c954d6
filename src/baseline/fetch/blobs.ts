// Reads files from Git's objects. Hundreds of apps may read one repository at once, so they share each git process.

import { setImmediate } from 'node:timers/promises';
import pLimit from 'p-limit';
import { DisplayableError } from '../../util/errors.js';
import type { TreeFile } from './tree.js';

/** A reader's buffers keep the whole of git's output in memory, so a batch takes no more readers past this size. */
const MAX_BATCH_BYTES = 4 * 2 ** 20;

/** By their ids. One that Git lacks is left out. */
type Contents = Map<string, Buffer>;

interface Batch {
  ids: Set<string>;
  bytes: number;
  readers: number;
  contents: Promise<Contents>;
}

export class Blobs {
  /** The batch that has not started yet. */
  private open: Batch | undefined;
  /** Batches run one at a time, so that those who ask meanwhile share the next. */
  private readonly queue = pLimit(1);

  /** `catFile` runs `git cat-file --batch` on its input. */
  constructor(private readonly catFile: (input: string) => Promise<Buffer>) {}

  async read(files: readonly TreeFile[]): Promise<Buffer[]> {
    if (files.length === 0) return [];
    const batch = this.open && this.open.bytes < MAX_BATCH_BYTES ? this.open : this.newBatch();
    batch.readers++;
    for (const { id, size } of files) {
      if (!batch.ids.has(id)) batch.bytes += size;
      batch.ids.add(id);
    }
    const contents = await batch.contents.catch((error: unknown) => {
      if (batch.readers === 1) throw error;
      // Git gives up on all of them if one is damaged, and that may be another reader's.
      return this.load(files.map(({ id }) => id));
    });
    return files.map(({ id, size, path }) => {
      const content = contents.get(id);
      if (content?.length !== size) throw new DisplayableError('missing from Git', { file: path });
      return content;
    });
  }

  private newBatch(): Batch {
    const ids = new Set<string>();
    const contents = this.queue(async () => {
      await setImmediate();
      if (this.open?.ids === ids) this.open = undefined;
      return this.load([...ids]);
    });
    this.open = { ids, bytes: 0, readers: 0, contents };
    return this.open;
  }

  private async load(ids: readonly string[]): Promise<Contents> {
    const output = await this.catFile(ids.map((id) => `${id}\n`).join(''));
    const contents: Contents = new Map();
    let start = 0;
    for (let end = output.indexOf('\n'); end !== -1; end = output.indexOf('\n', start)) {
      const [id = '', , size] = output.toString('latin1', start, end).split(' ');
      start = end + 1;
      if (size === undefined) continue;
      contents.set(id, output.subarray(start, start + Number(size)));
      start += Number(size) + 1;
    }
    return contents;
  }
}
