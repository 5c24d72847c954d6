// Reads a source from a plain directory that is not a Git repository.
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { join, sep } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { causeOf, DisplayableError } from '../../util/errors.js';
import type { Tree, TreeFile, TreeReader } from './tree.js';

interface Walk {
  root: string;
  files: TreeFile[];
  badLinks: string[];
}

/** The kubelet swaps a mounted ConfigMap through `..data` and similar directories. Only the links to them are read. */
const IGNORED_NAMES = /^(?:\.git|node_modules|\.\..*)$/;

export class Directory implements TreeReader {
  private last: { tree: Tree; version: string } | undefined;

  constructor(
    readonly location: string,
    private readonly path: string,
  ) {}

  async open(): Promise<Tree> {
    try {
      const walk: Walk = { root: await realpath(this.path), files: [], badLinks: [] };
      await visit(walk, '', [walk.root]);
      const version = JSON.stringify(walk);
      if (this.last?.version !== version) {
        const { root, files, badLinks } = walk;
        const tree: Tree = {
          revision: { location: this.location },
          files,
          badLinks,
          read: (wanted) => readAll(root, wanted),
          head: ({ path }, bytes) =>
            buffer(createReadStream(join(root, path), { end: bytes - 1 })).catch(unreadable(path)),
          changedAt: (paths) => lastModified(root, paths),
        };
        this.last = { tree, version };
      }
      return this.last.tree;
    } catch (error) {
      throw new DisplayableError(
        `cannot read ${(error as NodeJS.ErrnoException).path ?? this.path}: ${causeOf(error)}`,
      );
    }
  }

  async close(): Promise<void> {}
}

/** `ancestors` contains the real paths of the parent directories, to detect symlink loops. */
async function visit(walk: Walk, directory: string, ancestors: readonly string[]): Promise<void> {
  const current = ancestors.at(-1) ?? walk.root;
  const entries = await readdir(current, { withFileTypes: true });
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    if (IGNORED_NAMES.test(entry.name)) continue;
    const path = directory + entry.name;
    const target = join(current, entry.name);
    const real = entry.isSymbolicLink() ? await realpath(target).catch(() => '') : target;
    if (!real.startsWith(walk.root + sep) || ancestors.includes(real)) {
      walk.badLinks.push(path);
      continue;
    }
    const info = await stat(real);
    if (info.isDirectory()) await visit(walk, `${path}/`, [...ancestors, real]);
    else if (info.isFile()) {
      const digest = async (): Promise<string> =>
        createHash('sha256')
          .update(await readFile(real))
          .digest('hex');
      const file = { path, id: `${info.ino}:${info.ctimeMs}:${info.size}`, size: info.size, digest };
      // The links of a mounted ConfigMap lead to names that are not part of the source.
      walk.files.push(real === join(walk.root, path) || real.includes(`${sep}..`) ? file : { ...file, isLink: true });
    }
  }
}

async function readAll(root: string, files: readonly TreeFile[]): Promise<Buffer[]> {
  const contents: Buffer[] = [];
  for (const { path } of files) contents.push(await readFile(join(root, path)).catch(unreadable(path)));
  return contents;
}

function unreadable(file: string): (error: unknown) => never {
  return (error) => {
    throw new DisplayableError(causeOf(error), { file });
  };
}

async function lastModified(root: string, paths: readonly string[]): Promise<number | undefined> {
  const infos = await Promise.all(paths.map((path) => stat(join(root, path)).catch(() => undefined)));
  return infos.reduce((latest, info) => Math.max(latest, info?.mtimeMs ?? 0), 0) || undefined;
}
