// Works out the files that a branch would have after a merge, as a code host does for a pull request.

import { DisplayableError } from '../../util/errors.js';
import { listFirst, quote, shellWord } from '../../util/text.js';
import { type Git, GitError } from '../fetch/git.js';
import type { Tree } from '../fetch/tree.js';
import type { WorkingCopy } from './working-copy.js';

const SHOWN_CONFLICTS = 5;
const FULL_HISTORY = 'set `fetch-depth: 0` on GitHub or `GIT_DEPTH: 0` on GitLab';

export interface MergeRequest {
  base: string;
  /** Undefined stands for HEAD. */
  head?: string;
  workTree?: boolean;
}

export interface Merge {
  base: { ref: string; revision: string };
  /** With `workTree`, the revision is the commit that the uncommitted changes are on. */
  head: { ref: string; revision: string; workTree?: true };
  /** The `ref` of both is the base's branch, if that is known. */
  before: Tree;
  after: Tree;
}

export async function mergeOf(copy: WorkingCopy, { base, head, workTree }: MergeRequest): Promise<Merge> {
  const { git } = copy;
  const into = await requireCommit(git, base);
  const tip = await requireCommit(git, head ?? 'HEAD');
  const name = head ?? (await copy.branchOf('HEAD')) ?? 'HEAD';
  const from = workTree ? await copy.commitWorkTree() : tip;
  const merged = (await contains(git, tip, into)) ? from : await commitMerge(copy, [into, from], [base, name]);
  const branch = await copy.branchOf(base);
  const [before, after] = await Promise.all([copy.treeAt(into, branch), copy.treeAt(merged, branch)]);
  return {
    base: { ref: base, revision: into },
    head: { ref: name, revision: tip, ...(workTree && { workTree }) },
    before,
    after,
  };
}

async function requireCommit(git: Git, ref: string): Promise<string> {
  const commit = await git.commitOf(ref);
  if (commit) return commit;
  if (ref === 'HEAD') throw new DisplayableError('HEAD has no commit');
  const remedy = (await git.commitOf(`origin/${ref}`))
    ? `did you mean ${quote(`origin/${ref}`)}?`
    : `check the name, and fetch it. In CI, ${FULL_HISTORY}`;
  throw new DisplayableError(`the checkout has no branch, tag or commit ${quote(ref)}; ${remedy}`);
}

/** A shallow clone hides a commit's parents from git's walks, but the commit itself still names them. */
async function contains(git: Git, commit: string, ancestor: string): Promise<boolean> {
  const [header = ''] = (await git.text(['cat-file', 'commit', commit])).split('\n\n');
  if (header.split('\n').includes(`parent ${ancestor}`)) return true;
  return (await git.optionalText(['merge-base', '--is-ancestor', ancestor, commit])) !== undefined;
}

async function commitMerge(copy: WorkingCopy, commits: string[], [base = '', head = '']: string[]): Promise<string> {
  const { git } = copy;
  if (!(await git.optionalText(['merge-base', ...commits]))) {
    const isShallow = (await git.text(['rev-parse', '--is-shallow-repository'])) === 'true';
    throw new DisplayableError(
      isShallow
        ? `this clone is shallow, and lacks the commit where ${head} left ${base}; run \`git fetch --unshallow\`, or ${FULL_HISTORY}`
        : `${head} and ${base} have no commit in common, so they cannot be merged`,
    );
  }
  // With --stdin, a conflict is a result and not a failure.
  const output = await git
    .bytes(['merge-tree', '--stdin', '--name-only', '--no-messages'], `${commits.join(' ')}\n`)
    .catch((error: unknown) => {
      const isOld = error instanceof GitError && /^usage|unknown (?:option|rev)/.test(error.problem);
      throw isOld ? new DisplayableError('working out a merge needs git 2.39 or later') : error;
    });
  const [isClean, tree = '', ...files] = output.toString().split('\0').filter(Boolean);
  if (isClean === '1') return copy.commit(tree, commits);
  const where = files.length > 0 ? ` in ${listFirst(files, SHOWN_CONFLICTS)}` : '';
  throw new DisplayableError(
    `${head} conflicts with ${base}${where}; run \`git merge ${shellWord(base)}\` and resolve that first`,
  );
}
