// A local checkout that stands in for the repositories that are its remotes.

import { join, resolve } from 'node:path';
import { tryParse } from '../../util/errors.js';
import { InFlight } from './cache.js';
import { Git } from './git.js';
import { parseRemote, type Remote, withoutGitSuffix } from './git-auth.js';
import { COMMIT_ID, LocalRepository } from './git-repository.js';
import type { Tree } from './tree.js';

/** These are taken for branches without asking the server, even in a CI checkout that has no branches at all. */
const BRANCH = /^(?:refs\/heads\/.*|main|master|develop|trunk)$/;

export interface CheckoutOptions {
  path: string;
  ref?: string;
  /** Read in place of a commit, but only for the main line and the tree's own branch. Other branches are fetched. */
  tree?: Tree;
}

export class Checkout {
  private readonly git: Git;
  private readonly readers = new Map<string | undefined, LocalRepository>();
  private readonly reading = new InFlight<Tree | undefined>();
  private remotes: Promise<Remote[]> | undefined;

  private readonly path: string;

  constructor(private readonly options: CheckoutOptions) {
    this.path = options.path;
    this.git = new Git(join(options.path, '.git'));
  }

  /** Resolves to the tree that was given, if it stands in for this ref of a remote or of a local directory. */
  async givenTreeFor(repository: Remote | string, ref: string | undefined): Promise<Tree | undefined> {
    const isSame = typeof repository === 'string' ? repository === this.path : await this.standsIn(repository);
    return isSame ? this.givenTree(ref) : undefined;
  }

  async standsIn(remote: Remote): Promise<boolean> {
    this.remotes ??= this.readRemotes();
    return (await this.remotes).some((each) => isSameRepository(each, remote));
  }

  /** Resolves to undefined for a tag or commit that the checkout does not have. `remoteTags` asks the server. */
  treeFor(ref: string | undefined, remoteTags: () => Promise<string[]>): Promise<Tree | undefined> {
    return this.reading.run(ref ?? '', async () => {
      if (!ref || BRANCH.test(ref)) return this.readBranch(ref);
      const isPinned = ref.startsWith('refs/') || COMMIT_ID.test(ref);
      if (await this.git.commitOf(isPinned ? ref : `refs/tags/${ref}`)) return this.read(ref);
      if (isPinned) return undefined;
      const isKnown = await this.git.text(['for-each-ref', `refs/heads/${ref}`, `refs/remotes/*/${ref}`]);
      return isKnown || !(await remoteTags()).includes(ref) ? this.readBranch(ref) : undefined;
    });
  }

  async close(): Promise<void> {
    this.git.stop();
    await Promise.all(Array.from(this.readers.values(), (reader) => reader.close()));
  }

  private async readBranch(ref: string | undefined): Promise<Tree | undefined> {
    return this.options.tree ? this.givenTree(ref) : this.read(this.options.ref);
  }

  private givenTree(ref = 'HEAD'): Tree | undefined {
    const { tree } = this.options;
    return ['HEAD', 'main', 'master', tree?.revision.ref].includes(ref.replace(/^refs\/heads\//, ''))
      ? tree
      : undefined;
  }

  private read(ref: string | undefined): Promise<Tree> {
    const reader = this.readers.get(ref) ?? new LocalRepository(this.path, join(this.path, '.git'), ref);
    this.readers.set(ref, reader);
    return reader.open();
  }

  /** The configuration has the URLs as they are written, and `git remote` has them after any `insteadOf`. */
  private async readRemotes(): Promise<Remote[]> {
    const written = await this.git.optionalText(['config', '--get-regexp', String.raw`^remote\..*\.url$`]);
    const lines = `${written ?? ''}\n${await this.git.text(['remote', '--verbose'])}`;
    return Array.from(lines.matchAll(/^\S+\s(.+?)(?: \((?:fetch|push)\).*)?$/gm)).flatMap(
      ([, url = '']) => tryParse(() => parseRemote(url) ?? parseRemote(`file://${resolve(this.path, url)}`)) ?? [],
    );
  }
}

/** A server has different ports for HTTPS and SSH, so ports are compared only within one scheme. */
function isSameRepository(a: Remote, b: Remote): boolean {
  const nameOf = ({ location }: Remote): string => {
    const name = withoutGitSuffix(location.toLowerCase());
    return name.replace(a.scheme === b.scheme ? /^([^/]*):(?:22|80|443)(?=\/)/ : /^([^/]*):\d+(?=\/)/, '$1');
  };
  return nameOf(a) === nameOf(b);
}
