// Runs `propose`, which prints the patch that makes in Git what a kubectl command or an edit would make in the cluster.

import { resolveKind } from '../../cluster/discovery.js';
import type { Rehearsal } from '../../cluster/dry-run-relay.js';
import { liveCluster } from '../../cluster/live-objects.js';
import { showValues } from '../../compare/mask.js';
import { planScan } from '../../drift/batches.js';
import { describeObject, isSecret, type ObjectKey } from '../../kube/key.js';
import { NewBranch } from '../../recovery/branch.js';
import { ObjectEditor } from '../../recovery/propose/editor.js';
import type { ProposedChange } from '../../recovery/propose/fields.js';
import { parseKubectl } from '../../recovery/propose/kubectl-command.js';
import { keyOfWrite, type Proposal, type ProposedObject, Proposer } from '../../recovery/propose/propose.js';
import { rehearseKubectl } from '../../recovery/propose/run-kubectl.js';
import { ManualEditRequired } from '../../recovery/source-patch.js';
import { causeOf, DisplayableError } from '../../util/errors.js';
import { printable } from '../../util/text.js';
import { branchLines, changeInCommit, commitMessage } from '../branch.js';
import { type ScanFlags, type Session, withSession } from '../session.js';
import { splitTarget } from '../targets.js';
import { EXIT, printJson, printLines, printNote, printPatch } from '../terminal.js';

export interface ProposeFlags extends ScanFlags {
  branch?: string;
  output: 'text' | 'json';
}

const VERBS = { create: 'Add', update: 'Change', delete: 'Remove' };

export async function proposeChange(args: readonly string[], flags: ProposeFlags): Promise<void> {
  const [target, ...others] = args;
  if (target === undefined) throw new DisplayableError('propose needs KIND/NAME, or a kubectl command after --');
  const command = others.length > 0 || !target.includes('/') ? parseKubectl(args, flags) : undefined;
  const branch = flags.branch === undefined ? undefined : await NewBranch.prepare(flags.branch, flags.repo);
  const { namespace, context, kubeconfig } = command ?? flags;

  await withSession([], { ...flags, namespace, context, kubeconfig }, async (session) => {
    const finish = async (rehearsals: readonly Rehearsal[]): Promise<boolean> => {
      const proposal = await session.progress.during(
        () => 'Looking for the patch ...',
        async () => (await proposerFor(session, rehearsals.map(keyOfWrite))).propose(rehearsals),
      );
      const notes = [...(proposal.notes ?? []), ...guardrailNotes(rehearsals), ...sourceNotes(session, proposal)];
      await report({ ...proposal, notes }, branch, flags.output);
      return process.exitCode === EXIT.clean;
    };
    if (command) return void (await finish(await rehearseKubectl(session.api, command)));

    const editor = await editorFor(target, session);
    try {
      if (await finish(await editor.edit())) await editor.discard();
    } finally {
      if (editor.draft) printNote(`your edit is kept in ${editor.draft}`);
    }
  });
}

async function proposerFor({ api, desired, scope }: Session, keys: readonly ObjectKey[]): Promise<Proposer> {
  const cluster = liveCluster(api);
  const targets = keys.map((key) => ({ kinds: [key], name: key.name }));
  const planned = keys.length > 0 ? await planScan(cluster, desired, { targets, extra: false }) : { desired };
  return new Proposer(planned.desired, cluster, scope.sources);
}

/** Throws before anything is typed if no patch could come of it. */
async function editorFor(target: string, session: Session): Promise<ObjectEditor> {
  const { api, scope } = session;
  const { kind: word, name = '' } = splitTarget(target);
  const [groupKind] = await resolveKind(api, word);
  if (isSecret(groupKind)) throw new DisplayableError('a Secret never goes into a patch, so propose does not open one');
  const kind = await liveCluster(api).describe(groupKind);
  const key = { ...groupKind, namespace: kind?.namespaced ? (scope.namespace ?? api.namespace) : '', name };
  const live = kind && (await liveCluster(api).get(kind, key));
  if (!kind || !live) throw new DisplayableError(`the cluster has no ${describeObject(key)}`);
  await (await proposerFor(session, [key])).compared(live).catch((error: unknown) => {
    if (!(error instanceof ManualEditRequired)) throw error;
    throw new DisplayableError([`${describeObject(key)}: ${error.message}`, ...failedSources(session)].join('; '));
  });
  return new ObjectEditor(api, kind, live);
}

/** The gate admits a dry run with a warning. That of a guardrail holds for the sync of the commit too. */
function guardrailNotes(rehearsals: readonly Rehearsal[]): string[] {
  return rehearsals.flatMap(({ warnings }) =>
    Array.from(
      warnings.join('\n').matchAll(/^driftgate [\w ]+: (.* breaks the guardrail.*)\.((?:\n .*)*)/gm),
      ([, headline, lines = '']) => `${headline}: ${lines.trim().replace(/\n */g, '; ').replaceAll('\\"', '"')}`,
    ),
  );
}

/** A source that has failed may be why an object has no file. */
function sourceNotes(session: Session, { objects }: Proposal): string[] {
  return objects.some(({ left }) => left.length > 0) ? failedSources(session) : [];
}

function failedSources({ tracker, desired }: Session): string[] {
  return tracker
    .statuses()
    .flatMap(({ name, error }) =>
      error && !desired.apps.named(name) ? `${name} did not load: ${causeOf(error)}` : [],
    );
}

async function report(proposal: Proposal, branch: NewBranch | undefined, output: string): Promise<void> {
  const { patch, repository, objects, notes = [] } = proposal;
  process.exitCode = objects.some(({ left }) => left.length > 0) ? EXIT.drift : EXIT.clean;
  // The patch comes first, so that it is not lost if the commit fails.
  if (output === 'text') {
    printPatch(patch ?? '');
    process.stderr.write(
      objects
        .flatMap(remarksOn)
        .map((line) => `${printable(line)}\n`)
        .join(''),
    );
    for (const note of notes) printNote(note);
    if (objects.length === 0)
      printNote(
        'this changes nothing in the cluster, so there is no patch; `driftgate adopt` keeps a change that is live',
      );
  }
  const committed = patch && repository && (await branch?.commit(patch, messageFor(objects), repository));
  if (output === 'json') printJson({ v: 1, ...proposal, branch: committed });
  else if (committed) printLines(branchLines(committed));
}

function remarksOn({ resource, inGit, left, notValidated }: ProposedObject): string[] {
  const remark = (text: string, changes: readonly ProposedChange[]): string[] => [
    `${describeObject(resource)}: ${text}`,
    ...changes.map((change) => `  ${describeChange(change)}`),
  ];
  return [
    ...(inGit.length > 0 ? remark('Git has this already', inGit) : []),
    ...left.flatMap(({ reason, changes }) => remark(`not proposed: ${reason}`, changes)),
    ...(notValidated ? remark(`the API server has not validated the patched manifest: ${notValidated}`, []) : []),
  ];
}

function describeChange({ path, from, to }: ProposedChange): string {
  return `${path}: ${showValues([from, to]).join(' -> ')}`;
}

function messageFor(objects: readonly ProposedObject[]): string {
  const patched = objects.filter(({ isPatched }) => isPatched);
  const [action = 'update', ...others] = new Set(patched.map((each) => each.action));
  const details = patched.flatMap(({ resource, action, proposed }) => [
    ...(patched.length > 1 ? [`${VERBS[action]} ${describeObject(resource)}`] : []),
    ...proposed.map(({ path, to }) => changeInCommit(path, to)),
  ]);
  return commitMessage(
    VERBS[others.length > 0 ? 'update' : action],
    patched.map(({ resource }) => resource),
    details,
  );
}
