// A user's checkout, in which commits can be made without writing to it. New objects go to a temporary directory.

import { existsSync } from 'node:fs';
import { cp, mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { DisplayableError } from '../../util/errors.js';
import type { Revision } from '../declared.js';
import { commitTree, Git } from '../fetch/git.js';
import type { Tree } from '../fetch/tree.js';

/** Git makes no commit without an identity, and a CI job has none. */
const AUTHOR = Object.fromEntries(
  ['AUTHOR', 'COMMITTER'].flatMap((role) => [
    [`GIT_${role}_NAME`, 'driftgate'],
    [`GIT_${role}_EMAIL`, 'driftgate@invalid'],
  ]),
);

/** Returns the root of the checkout that holds the directory, if one does. */
export function checkoutAround(directory: string): string | undefined {
  const path = resolve(directory);
  if (existsSync(join(path, '.git'))) return path;
  return dirname(path) === path ? undefined : checkoutAround(dirname(path));
}

/** Resolves to the files that differ from HEAD, with the untracked ones and without the ignored ones. */
export async function uncommittedFiles(root: string): Promise<string[]> {
  const git = new Git(join(root, '.git'));
  git.use({ env: { GIT_WORK_TREE: root, GIT_OPTIONAL_LOCKS: '0' }, config: { 'core.fsmonitor': 'false' } });
  // A checkout whose status cannot be read, as one with only a `.git`, is still read at its commit.
  const status = await git.optionalText(['status', '--porcelain=v2', '-z', '--no-renames', '--untracked-files=all']);
  return (status ?? '')
    .split('\0')
    .flatMap((entry) => /^(?:\?|1(?: \S+){7}|u(?: \S+){9}) (.*)$/s.exec(entry)?.[1] ?? []);
}

export class WorkingCopy {
  private constructor(
    readonly root: string,
    readonly git: Git,
    private readonly scratch: string,
    private readonly index: string,
  ) {}

  static async open(root: string): Promise<WorkingCopy> {
    const git = new Git(join(root, '.git'));
    const [objects = '', index = ''] = (await git.text(['rev-parse', '--git-path', 'objects', '--git-path', 'index']))
      .split('\n')
      .map((path) => resolve(path));
    const scratch = await mkdtemp(join(tmpdir(), 'driftgate-merge-'));
    await mkdir(join(scratch, 'objects'));
    git.use({
      env: {
        ...AUTHOR,
        GIT_WORK_TREE: root,
        GIT_INDEX_FILE: join(scratch, 'index'),
        GIT_OBJECT_DIRECTORY: join(scratch, 'objects'),
        // The quotes let the path contain a colon.
        GIT_ALTERNATE_OBJECT_DIRECTORIES: `"${objects.replace(/["\\]/g, '\\$&')}"`,
      },
      config: { 'core.fsmonitor': 'false', 'core.splitIndex': 'false', 'core.safecrlf': 'false' },
    });
    return new WorkingCopy(root, git, scratch, index);
  }

  /** Resolves to the commit that `git add --all` and `git commit` would make. */
  async commitWorkTree(): Promise<string> {
    // The user's index knows the files that are tracked though ignored, and those outside a sparse checkout.
    if (existsSync(this.index)) await cp(this.index, join(this.scratch, 'index'), { preserveTimestamps: true });
    const unmerged = await this.git.text(['ls-files', '--unmerged']);
    if (unmerged) throw new DisplayableError('the work tree has unresolved conflicts; `git status` lists them');
    await this.git.text(['add', '--all']);
    const parents = await Promise.all(['HEAD', 'MERGE_HEAD'].map((ref) => this.git.commitOf(ref)));
    return this.commit(await this.git.text(['write-tree']), parents);
  }

  commit(tree: string, parents: readonly (string | undefined)[]): Promise<string> {
    const flags = parents.flatMap((parent) => (parent ? ['-p', parent] : []));
    return this.git.text(['commit-tree', '--no-gpg-sign', ...flags, '-m', 'driftgate', tree]);
  }

  /** Resolves to the branch that a local or remote-tracking ref names, and to undefined for a tag or a commit. */
  async branchOf(ref: string): Promise<string | undefined> {
    const name = await this.git.optionalText([
      'rev-parse',
      '--verify',
      '--symbolic-full-name',
      '--end-of-options',
      ref,
    ]);
    return /^refs\/(?:heads|remotes\/[^/]+)\/(.+)$/.exec(name ?? '')?.[1];
  }

  treeAt(revision: string, ref: Revision['ref']): Promise<Tree> {
    return commitTree(this.git, { location: this.root, ref, revision });
  }

  async close(): Promise<void> {
    this.git.stop();
    await rm(this.scratch, { recursive: true, force: true, maxRetries: 3 });
  }
}
