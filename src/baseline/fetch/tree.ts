// One version of a source's files, from a commit, a directory or an archive.

import { randomUUID } from 'node:crypto';
import { posix } from 'node:path';
import { DisplayableError } from '../../util/errors.js';
import { decodeText } from '../../util/text.js';
import { type Document, parseDocuments } from '../../yaml/parser-thread.js';
import type { Revision } from '../declared.js';

export interface TreeFile {
  /** The path is relative to the source's root, and uses forward slashes. */
  path: string;
  /** The id changes whenever the content does. */
  id: string;
  size: number;
  /** True if the path leads through a symbolic link. The id and the size are then its target's. */
  isLink?: boolean;
  /** Resolves to a hash of the content. It is set only if the id is no such hash. */
  digest?(): Promise<string>;
}

export interface Tree {
  revision: Revision;
  files: readonly TreeFile[];
  /** Symbolic links that dangle or lead out of the source. */
  badLinks: readonly string[];
  read(files: readonly TreeFile[]): Promise<Buffer[]>;
  /** Reads about this many bytes from the start of a larger file. A tree that is in memory has no need of it. */
  head?(file: TreeFile, bytes: number): Promise<Buffer>;
  /** Resolves to when these files last changed, in epoch milliseconds. A shallow fetch knows only its one commit. */
  changedAt(paths: readonly string[]): Promise<number | undefined>;
  /** Only a commit has these. Their files are not among `files`. */
  submodules?(): Promise<Submodule[]>;
  /** Fetches the latest commits that lead to this one. Only a commit of a remote repository has it. */
  history?(): Promise<History>;
  /** Only a commit has this. */
  past?: Past;
}

/** The commits that lead to a tree's own, and their files. */
export interface Past {
  log(limit: number): Promise<Log>;
  /** `commit` must be in a log that has been read. */
  treeAt(commit: string): Promise<Tree>;
}

export interface Log {
  /** The tree's own commit comes first, and no commit comes before one of its descendants. */
  commits: Commit[];
  /** Why there are older commits that are not listed, if there are. */
  cutBy?: 'limit' | 'shallow';
}

export interface Commit {
  id: string;
  parents: string[];
  /** When it was committed, in epoch milliseconds. */
  time: number;
  author: string;
  subject: string;
  /** How it differs from its first parent. Undefined if that is not in the log. */
  changes?: FileChange[];
}

/** `before` and `after` are ids of content. One of them is undefined if the file was added or deleted. */
export interface FileChange {
  path: string;
  before?: string;
  after?: string;
  /** True for a symbolic link or a submodule. */
  isLink: boolean;
}

export interface History {
  /** No commit comes before one of its descendants. */
  commits: string[];
  /** The time of the oldest, in epoch milliseconds, or 0 if there are no older ones. */
  since: number;
}

export interface Submodule {
  path: string;
  url: string;
  commit: string;
}

export interface TreeReader {
  location: string;
  /** Returns the same tree while nothing has changed. */
  open(): Promise<Tree>;
  close(): Promise<void>;
}

/** The source could not be reached, so retrying may help. */
export class UnreachableError extends DisplayableError {}

/** Returns the error with `context` before its message, unless it already names a file. */
export function withContext(context: string, error: unknown): unknown {
  if (!(error instanceof DisplayableError) || error.place) return error;
  return new (error instanceof UnreachableError ? UnreachableError : DisplayableError)(`${context}: ${error.problem}`);
}

/** Returns a copy of the tree in which one file has new content, or is new. */
export function withContent(tree: Tree, path: string, content: Buffer): Tree {
  const [before, id] = [tree.files.find((file) => file.path === path)?.id, randomUUID()];
  const isChanged = (file: TreeFile): boolean => file.path === path || (file.isLink === true && file.id === before);
  const read = async (files: readonly TreeFile[]): Promise<Buffer[]> => {
    const others = (await tree.read(files.filter((file) => file.id !== id))).reverse();
    return files.map((file) => (file.id === id ? content : (others.pop() ?? Buffer.alloc(0))));
  };
  const files = tree.files.map((file) => (isChanged(file) ? { ...file, id, size: content.length } : file));
  if (before === undefined) files.push({ path, id, size: content.length });
  return { ...tree, files, read };
}

export function isUnder(path: string, directory: string): boolean {
  return directory === '' || path === directory || path.startsWith(`${directory}/`);
}

/** The root is the empty path. */
export function parentOf(path: string): string {
  return path.slice(0, Math.max(path.lastIndexOf('/'), 0));
}

/** Returns undefined if the result would be outside the source. */
export function resolveInside(directory: string, relative: string): string | undefined {
  const path = posix.join(directory || '.', relative).replace(/\/$/, '');
  if (relative.startsWith('/') || path === '..' || path.startsWith('../')) return undefined;
  return path === '.' ? '' : path;
}

export const MAX_FILE_BYTES = 16 * 1024 * 1024;
export const TOO_LARGE = `larger than ${MAX_FILE_BYTES / 2 ** 20} MiB; split it`;

interface FileIndex {
  byPath: Map<string, TreeFile>;
  /** All the files below each directory, in the tree's order. */
  byDirectory: Map<string, TreeFile[]>;
}

/** Each app of a repository has its own `SourceFiles`, and must not pay for the size of the whole repository. */
const indexes = new WeakMap<Tree['files'], FileIndex>();

function indexOf({ files }: Tree): FileIndex {
  const known = indexes.get(files);
  if (known) return known;
  const index: FileIndex = { byPath: new Map(), byDirectory: new Map() };
  for (const file of files) {
    index.byPath.set(file.path, file);
    for (let directory = parentOf(file.path); directory; directory = parentOf(directory))
      if (!index.byDirectory.get(directory)?.push(file)) index.byDirectory.set(directory, [file]);
  }
  indexes.set(files, index);
  return index;
}

/** Looks up a tree's files by path, reads them in batches and parses each at most once. */
export class SourceFiles {
  private readonly index: FileIndex;
  private readonly contents = new Map<TreeFile, Buffer>();
  private readonly parsed = new Map<TreeFile, Promise<Document[]>>();
  private empty: TreeFile | undefined;

  constructor(readonly tree: Tree) {
    this.index = indexOf(tree);
  }

  /** Returns the same files and one more, which is only found by its path. It is not in `tree`, to spare copying that. */
  withEmptyFile(path: string): SourceFiles {
    const files = new SourceFiles(this.tree);
    files.empty = { path, id: 'empty', size: 0 };
    files.contents.set(files.empty, Buffer.alloc(0));
    return files;
  }

  find(path: string): TreeFile | undefined {
    return path === this.empty?.path ? this.empty : this.index.byPath.get(path);
  }

  /** Returns the first of `names` that exists in `directory`. */
  findIn(directory: string, names: readonly string[]): TreeFile | undefined {
    return names.map((name) => this.find(directory ? `${directory}/${name}` : name)).find(Boolean);
  }

  under(directory: string): TreeFile[] {
    if (directory === '') return [...this.tree.files];
    return [this.find(directory) ?? [], this.index.byDirectory.get(directory) ?? []].flat();
  }

  async preload(files: readonly TreeFile[]): Promise<void> {
    const unread = files.filter((file) => !this.contents.has(file));
    const large = unread.find(({ size }) => size > MAX_FILE_BYTES);
    if (large) throw new DisplayableError(TOO_LARGE, { file: large.path });
    const read = await this.tree.read(unread);
    for (const [index, file] of unread.entries()) this.contents.set(file, read[index] ?? Buffer.alloc(0));
  }

  async bytes(file: TreeFile): Promise<Buffer> {
    await this.preload([file]);
    return this.contents.get(file) ?? Buffer.alloc(0);
  }

  /** Returns a file's content, or its start if it is over the limit. Nothing is kept, as the file may be large. */
  async head(file: TreeFile): Promise<Buffer> {
    const { tree, contents } = this;
    if (file.size > MAX_FILE_BYTES && tree.head) return tree.head(file, MAX_FILE_BYTES);
    return (contents.get(file) ?? (await tree.read([file]))[0] ?? Buffer.alloc(0)).subarray(0, MAX_FILE_BYTES);
  }

  async text(file: TreeFile): Promise<string> {
    return decodeText(await this.bytes(file), file.path);
  }

  documents(file: TreeFile): Promise<Document[]> {
    const documents = this.parsed.get(file) ?? this.text(file).then((text) => parseDocuments(text, file.path));
    this.parsed.set(file, documents);
    return documents;
  }
}
