// The files of one commit, read from Git's objects and never from a work tree.
import type { Origin } from '../admission/facts.js';
import { InputError } from '../manifest/input-error.js';
import type { Git } from './git.js';
import type { Tree, TreeFile } from './tree.js';

const ENTRY = /^(\d+) blob (\w+) +(\d+)\t(.*)$/s;
const SYMLINK_MODE = '120000';

export async function commitTree(git: Git, origin: Origin & { revision: string }): Promise<Tree> {
  const listing = await git.bytes(['ls-tree', '-r', '-z', '--long', '--full-tree', origin.revision]);
  const files: TreeFile[] = [];
  const badLinks: string[] = [];
  for (const entry of listing.toString().split('\0')) {
    const [, mode, id, size, path] = ENTRY.exec(entry) ?? [];
    if (!id || !path) continue;
    const file =
      mode === SYMLINK_MODE ? await followLink(git, origin.revision, path) : { path, id, size: Number(size) };
    if (file) files.push(file);
    else badLinks.push(path);
  }
  return { origin, files, badLinks, read: (wanted) => readBlobs(git, wanted) };
}

/** Git resolves the link inside the commit, so it cannot reach the machine's own files. */
async function followLink(git: Git, revision: string, path: string): Promise<TreeFile | undefined> {
  const answer = await git.bytes(['cat-file', '--batch-check', '--follow-symlinks'], `${revision}:${path}\n`);
  const [, id, size] = /^(\w+) blob (\d+)\n$/.exec(answer.toString()) ?? [];
  return id ? { path, id, size: Number(size) } : undefined;
}

async function readBlobs(git: Git, files: readonly TreeFile[]): Promise<Buffer[]> {
  if (files.length === 0) return [];
  const output = await git.bytes(['cat-file', '--batch'], files.map(({ id }) => `${id}\n`).join(''));
  let offset = 0;
  return files.map(({ id, size, path }) => {
    const header = `${id} blob ${size}\n`;
    const start = offset + header.length;
    if (output.toString('latin1', offset, start) !== header) throw new InputError('missing from Git', { file: path });
    offset = start + size + 1;
    return output.subarray(start, start + size);
  });
}
