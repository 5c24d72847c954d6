// Runs `adopt`, which prints a patch that puts an object's drift into Git.

import { liveCluster } from '../../cluster/live-objects.js';
import type { Finding } from '../../drift/report.js';
import { describeObject } from '../../kube/key.js';
import { findingLines } from '../../output/text.js';
import { describeCause, isAllGit } from '../../output/wording.js';
import { type Adoption, adopt } from '../../recovery/adopt.js';
import { NewBranch } from '../../recovery/branch.js';
import { DisplayableError } from '../../util/errors.js';
import { branchLines, changeInCommit, commitMessage } from '../branch.js';
import { type ScanFlags, withScan } from '../session.js';
import { splitTarget } from '../targets.js';
import { EXIT, printJson, printLines, printNote, printPatch } from '../terminal.js';

export interface AdoptFlags extends ScanFlags {
  branch?: string;
  output: 'text' | 'json';
}

export async function adoptObject(target: string, flags: AdoptFlags): Promise<void> {
  if (!splitTarget(target).name) throw new DisplayableError(`adopt needs a name: ${target}/NAME`);
  const branch = flags.branch === undefined ? undefined : await NewBranch.prepare(flags.branch, flags.repo);
  const { finding, state, patch, repository, files, notes, notValidated, adopted, left } = await withScan(
    [target],
    flags,
    async ({ report, drifted, inSync, desired, api }): Promise<Adoption & { finding?: Finding; state: string }> => {
      // Another file that is broken does not affect a patch to this object's.
      const isCompared = drifted.length + inSync.length > 0 && report.summary.unchecked === 0;
      const error = report.errors.find(({ file }) => !file || !isCompared);
      if (error) throw new DisplayableError(error.message);
      // An object comes before what is made from it, because a patch to it changes those too.
      const owned = drifted.filter(({ lineage }) => !lineage);
      const [only, ...others] = owned.length > 0 ? owned : drifted;
      for (const { key } of owned.length > 0 ? drifted.filter(({ lineage }) => lineage) : []) {
        printNote(`${describeObject(key)} has drifted too, and is not part of this patch`);
      }
      if (others.length > 0) {
        const names = (owned.length > 0 ? owned : drifted).map(({ key }) => describeObject(key)).join(', ');
        if (owned.length === 0) throw new DisplayableError(`several objects have drifted (${names}); name one of them`);
        throw new DisplayableError(`${target} names several objects (${names}); pass -n, or write KIND.GROUP/NAME`);
      }

      const added = only ? undefined : report.findings.find(({ status }) => status === 'extra');
      if (added) {
        const left = [{ reason: `it is not in Git, and was added ${describeCause(added)}`, changes: [] }];
        return { finding: added, state: 'is not in Git', adopted: [], left };
      }

      const adoption = only ? await adopt(only, desired.baseline, liveCluster(api)) : { adopted: [], left: [] };
      const matches = isAllGit(report) && report.warnings.every(({ type }) => type !== 'render-mismatch');
      const state = inSync.length === 0 ? 'is not enforced' : matches ? 'matches Git' : 'shows no drift';
      return { finding: only?.finding, state, ...adoption };
    },
  );
  process.exitCode = left.length > 0 ? EXIT.drift : EXIT.clean;
  const details = adopted.map(({ path, live }) => changeInCommit(path, live));
  const committed =
    finding &&
    patch &&
    repository &&
    (await branch?.commit(patch, commitMessage('Adopt the drift of', [finding.resource], details), repository));
  if (flags.output === 'json')
    return printJson({
      v: 1,
      resource: finding?.resource,
      patch,
      repository,
      files,
      notes,
      notValidated,
      adopted,
      left,
      branch: committed,
    });
  if (!finding) return printNote(`${target} ${state}, so there is nothing to adopt`);

  printPatch(patch ?? '');
  for (const note of notes ?? []) printNote(note);
  if (notValidated) printNote(`the API server has not validated the patched manifest: ${notValidated}`);
  const lines = left.flatMap(({ reason, changes }) =>
    findingLines({ ...finding, changes }, `not adopted: ${reason}`, false),
  );
  (patch ? process.stderr : process.stdout).write(lines.map((line) => `${line}\n`).join(''));
  if (committed) printLines(branchLines(committed));
}
