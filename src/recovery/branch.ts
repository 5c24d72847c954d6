// Commits a patch on a new branch of the user's checkout. It uses an index of its own, so the work tree, the index and
// HEAD stay as they are.

import { mkdtemp, realpath, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, relative, resolve } from 'node:path';
import { describeRevision, type Revision } from '../baseline/declared.js';
import { Git, GitError } from '../baseline/fetch/git.js';
import { parseRemote, type Remote } from '../baseline/fetch/git-auth.js';
import { COMMIT_ID } from '../baseline/fetch/git-repository.js';
import { DisplayableError, tryParse } from '../util/errors.js';
import { run } from '../util/process.js';
import { escapeRegExp, plural, quote, shellWord } from '../util/text.js';
import { pullRequestUrl } from './pull-request.js';

/** `-o json` prints it, so it is a public format. */
export interface Committed {
  name: string;
  commit: string;
  parent: string;
  /** The command that pushes the branch. Undefined if the checkout has no remote. */
  push?: string;
  /** The page that opens a pull request, if the host is known. */
  pullRequest?: string;
  notes: string[];
}

const TIMEOUT_MS = 30_000;

export class NewBranch {
  private readonly git: Git;

  private constructor(
    private readonly name: string,
    private readonly directory: string,
    private readonly gitDir: string,
    /** The directory's path in the repository, with a slash at its end. */
    private readonly prefix: string,
  ) {
    this.git = new Git(gitDir);
  }

  /** Throws if no commit could be made, so that the user learns that before editing anything. */
  static async prepare(name: string, repo: string | undefined): Promise<NewBranch> {
    const directory = repo && !parseRemote(repo) ? repo : '.';
    const args = ['-C', directory, 'rev-parse', '--absolute-git-dir', '--show-prefix'];
    const { status, stdout } = await run('git', args, { env: process.env, timeoutMs: TIMEOUT_MS });
    const [gitDir, prefix = ''] = stdout.toString().split('\n');
    if (status !== 0 || !gitDir)
      throw new DisplayableError(`--branch needs a Git checkout, and ${quote(directory)} is in none`);
    const branch = new NewBranch(name, directory, gitDir, prefix);
    await branch.check();
    return branch;
  }

  private async check(): Promise<void> {
    const { git, name } = this;
    const isName = (await git.optionalText(['check-ref-format', `refs/heads/${name}`])) !== undefined;
    if (!isName || /^(?:-|HEAD$|@$)/.test(name))
      throw new DisplayableError(`${quote(name)} is not a valid branch name`);
    if (await git.commitOf(`refs/heads/${name}`))
      throw new DisplayableError(`the branch ${quote(name)} exists already; pick another name`);
    for (const identity of ['GIT_AUTHOR_IDENT', 'GIT_COMMITTER_IDENT']) {
      if (!(await git.optionalText(['var', identity])))
        throw new DisplayableError('git does not know who you are; set user.name and user.email with `git config`');
    }
  }

  /** The patch was made against `source`, so the branch starts at its commit, wherever HEAD is. */
  async commit(patch: string, message: string, source: Revision): Promise<Committed> {
    const { git, name } = this;
    const remote = await this.remote();
    const isDirectory = !source.revision && this.isHere(source);
    const parent = await (isDirectory ? git.commitOf('HEAD') : this.commitOf(source, remote));
    if (!parent) {
      const missing = isDirectory ? 'any commit' : describeRevision(source);
      throw new DisplayableError(`this checkout does not have ${missing}; use --branch in a clone that does`);
    }
    const tree = await this.treeWith(patch, parent, isDirectory ? this.prefix : '').catch((error: unknown) => {
      if (!(error instanceof GitError)) throw error;
      const hint = isDirectory ? "; commit that file's other changes first" : '';
      throw new DisplayableError(`the patch does not apply to commit ${parent.slice(0, 7)} (${error.message})${hint}`);
    });
    const signs = (await git.optionalText(['config', '--type=bool', 'commit.gpgSign'])) === 'true';
    const made = await git.bytes(['commit-tree', ...(signs ? ['-S'] : []), '-p', parent, tree], message);
    const commit = made.toString().trim();
    // The empty old value makes this fail if the branch has appeared in the meantime.
    await git.text(['update-ref', '-m', 'driftgate', `refs/heads/${name}`, commit, '']);

    const ref = source.revision ? source.ref : await git.optionalText(['symbolic-ref', '--quiet', '--short', 'HEAD']);
    const base = ref?.replace(new RegExp(`^(?:refs/(?:heads|remotes)/)?(?:${escapeRegExp(remote?.name ?? '')}/)?`), '');
    const upstream = remote && base && (await git.commitOf(`refs/remotes/${remote.name}/${base}`));
    const where = relative('.', await realpath(this.directory)) ? `-C ${shellWord(this.directory)} ` : '';
    return {
      name,
      commit,
      parent,
      push: remote && `git ${where}push -u ${shellWord(remote.name)} ${shellWord(name)}`,
      pullRequest: remote?.address && pullRequestUrl(remote.address, name, upstream ? base : undefined),
      notes: await this.notes(source, parent, upstream ? `${remote.name}/${base}` : undefined),
    };
  }

  private isHere({ location }: Revision): boolean {
    return resolve(location) === resolve(this.directory);
  }

  /** Fetches the commit if the checkout is behind. That moves no branch. */
  private async commitOf(
    { location, revision }: Revision,
    remote: NamedRemote | undefined,
  ): Promise<string | undefined> {
    if (!revision || !COMMIT_ID.test(revision)) return undefined;
    const known = await this.git.commitOf(revision);
    if (known || !remote?.address || withoutPort(remote.address.location) !== withoutPort(location)) return known;
    const options = ['--quiet', '--no-tags', '--no-recurse-submodules', '--no-write-fetch-head'];
    await this.git.optionalText(['fetch', ...options, '--', remote.name, revision]);
    return this.git.commitOf(revision);
  }

  private async treeWith(patch: string, parent: string, prefix: string): Promise<string> {
    const folder = await mkdtemp(join(tmpdir(), 'driftgate-index-'));
    const git = new Git(this.gitDir);
    git.use({ env: { GIT_INDEX_FILE: join(folder, 'index'), GIT_WORK_TREE: folder }, config: PLAIN_INDEX });
    try {
      await git.text(['read-tree', parent]);
      await git.bytes(
        ['apply', '--cached', '--whitespace=nowarn', ...(prefix ? [`--directory=${prefix}`] : [])],
        patch,
      );
      return await git.text(['write-tree']);
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  private async remote(): Promise<NamedRemote | undefined> {
    const names = (await this.git.text(['remote'])).split('\n').filter(Boolean);
    const preferred = await this.git.optionalText(['config', 'remote.pushDefault']);
    const name = [preferred, 'origin', ...names].find((each) => each && names.includes(each));
    if (!name) return undefined;
    const url = (await this.git.optionalText(['config', `remote.${name}.url`])) ?? '';
    return { name, address: tryParse(() => parseRemote(url)) };
  }

  private async notes(source: Revision, parent: string, upstream: string | undefined): Promise<string[]> {
    const counts =
      upstream && (await this.git.text(['rev-list', '--left-right', '--count', `${parent}...${upstream}`]));
    const [ahead, behind] = (counts ?? '').split('\t').map(Number);
    const isLocal = this.isHere(source);
    const isTag = source.ref && (await this.git.commitOf(`refs/tags/${source.ref.replace(/^refs\/tags\//, '')}`));
    return [
      behind ? `the branch starts ${plural(behind, 'commit')} behind ${upstream}` : '',
      ahead && isLocal ? `the branch also has ${plural(ahead, 'commit')} that ${upstream} lacks` : '',
      isTag ? `the branch starts at the tag ${source.ref}, and a merge does not move that tag` : '',
      source.revision ? '' : 'the patch was proved against the files in the directory, and is committed on top of HEAD',
    ].filter(Boolean);
  }
}

interface NamedRemote {
  name: string;
  /** Undefined for a local path. */
  address: Remote | undefined;
}

/** These settings would make git write to the repository, or start a daemon, for an index that is thrown away. */
const PLAIN_INDEX = { 'core.splitIndex': 'false', 'core.fsmonitor': 'false', 'core.sparseCheckout': 'false' };

/** A server has different ports for HTTPS and SSH. */
function withoutPort(location: string): string {
  return location.toLowerCase().replace(/^([^/]*):\d+(?=\/)/, '$1');
}
