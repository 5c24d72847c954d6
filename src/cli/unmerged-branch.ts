// Tells a branch's own changes from drift, for a plain `diff` in a checkout that is ahead of its default branch.

import { join } from 'node:path';
import { Git } from '../baseline/fetch/git.js';
import { overall } from '../drift/cause.js';
import type { Finding, Report } from '../drift/report.js';
import { keyNamed, objectId } from '../kube/key.js';

export interface Unmerged {
  /** The default branch, as the user would type it. */
  base: string;
  /** The commit at which HEAD left it. */
  forkPoint: string;
}

const USUAL_BRANCHES = ['origin/main', 'origin/master', 'main', 'master'];

/** Resolves to undefined if the default branch has all of HEAD, or is not known. */
export async function unmergedIn(root: string): Promise<Unmerged | undefined> {
  const git = new Git(join(root, '.git'));
  const remote = await git.optionalText(['symbolic-ref', '--quiet', '--short', 'refs/remotes/origin/HEAD']);
  for (const base of remote ? [remote] : USUAL_BRANCHES) {
    const forkPoint = await git.optionalText(['merge-base', '--end-of-options', base, 'HEAD']);
    if (forkPoint) return forkPoint === (await git.commitOf('HEAD')) ? undefined : { base, forkPoint };
  }
  return undefined;
}

/**
 * A broken seal covers a whole object, so it takes the blame for every difference. A difference that `atForkPoint`
 * lacks comes from the branch. Its cause is unknown, because the cluster may be deployed from that branch.
 */
export function withoutFalseBypasses(report: Report, atForkPoint: Report): void {
  if (atForkPoint.errors.length > 0) return;
  const idOf = ({ resource }: Finding): string => objectId(keyNamed(resource));
  const earlier = new Map(atForkPoint.findings.map((finding) => [idOf(finding), finding]));
  for (const finding of report.findings.filter(isBypass)) {
    const before = earlier.get(idOf(finding));
    if (finding.hasUnlistedChanges || before?.hasUnlistedChanges) continue;
    const drifted = new Set(before?.changes.map(({ path }) => path));
    for (const change of finding.changes) {
      // A change that has a manager was made by hand, whichever commit it is compared with.
      if (isBypass(change) && !change.manager && !drifted.has(change.path)) change.cause = 'unknown';
    }
    Object.assign(finding, overall(finding.changes));
  }
}

export function isBypass({ cause }: Pick<Finding, 'cause'>): boolean {
  return cause === 'bypassed-admission';
}
