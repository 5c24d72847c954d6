// Runs `restore`, which shows the plan, asks for confirmation, and writes it.
import type { Api } from '../../cluster/client.js';
import { liveCluster } from '../../cluster/live-objects.js';
import { isTarget } from '../../drift/scope.js';
import { describeObject, type ObjectKey } from '../../kube/key.js';
import { findingLines } from '../../output/text.js';
import { describeCause, describeStatus, isFromGit } from '../../output/wording.js';
import {
  hasWork,
  inWritingOrder,
  isNeededBy,
  isPrerequisite,
  planRestore,
  type Restoration,
  refusingHidden,
} from '../../recovery/restore.js';
import { restore, Unrestorable } from '../../recovery/write.js';
import { DisplayableError } from '../../util/errors.js';
import { plural, printable } from '../../util/text.js';
import { type ScanFlags, type Scanned, withScan } from '../session.js';
import { confirm, EXIT, printJson, printLines, printNote, wantsColour } from '../terminal.js';

export interface RestoreFlags extends ScanFlags {
  yes?: boolean;
  dryRun?: boolean;
  output: 'text' | 'json';
}

interface Outcome {
  /** `planned` means a dry run or a declined prompt, and `kept` that every difference is delegated. */
  result: 'restored' | 'created' | 'planned' | 'kept' | 'refused' | 'failed';
  error?: string;
  /** The paths that the cluster did not take. */
  remaining?: readonly string[];
}

export function restoreObjects(names: readonly string[], flags: RestoreFlags): Promise<void> {
  return withScan(names, flags, (scanned) => planAndWrite(scanned, flags));
}

async function planAndWrite({ report, drifted, api, desired, scope }: Scanned, flags: RestoreFlags): Promise<void> {
  const isText = flags.output === 'text';
  const isNamed = (key: ObjectKey): boolean => scope.targets.some((target) => target.name && isTarget(target, key));
  const planned = drifted.map((each) => planRestore(each, desired, new Date(), isNamed(each.key)));
  const plans = inWritingOrder(refusingHidden(planned));
  const count = plans.filter(hasWork).length;
  const mustAsk = count > 0 && !flags.yes && !flags.dryRun;
  for (const { message } of report.errors) printNote(message);
  for (const each of report.findings.filter(({ status }) => status === 'extra')) {
    printNote(
      `${describeObject(each.resource)} stays, since restore deletes nothing: it was added ${describeCause(each)}`,
    );
  }
  if (isText || mustAsk)
    (isText ? process.stdout : process.stderr).write(plans.map((plan) => describePlan(plan, isText)).join(''));
  const isGit = plans
    .filter(hasWork)
    .every(({ finding, shown }) => isFromGit(finding) && !finding.through && shown.every(isFromGit));
  const isDeclined =
    mustAsk &&
    !(await confirm(
      `Put ${isGit ? "Git's" : 'these'} values back in ${plural(count, 'object')} at ${api.context ? `${api.context} (${api.location})` : api.location}?`,
    ));

  const outcomes: Outcome[] = [];
  const prerequisites = plans.filter((plan) => hasWork(plan) && !plan.evidence && isPrerequisite(plan));
  for (const plan of plans) {
    const name = describeObject(plan.declared.key);
    // A dry run creates no Namespace or CRD, so the server cannot check a new object that needs one.
    const awaited = flags.dryRun && hasWork(plan) && prerequisites.find((each) => isNeededBy(plan, each));
    if (awaited) printNote(`${name} was not checked, because it needs ${describeObject(awaited.declared.key)} first`);
    const outcome = await applyPlan(
      api,
      plan,
      isDeclined || awaited ? 'plan-only' : flags.dryRun ? 'dry-run' : 'write',
    );
    outcomes.push(outcome);
    if (outcome.result === 'failed')
      for (const line of `${name} ${flags.dryRun ? 'would not be' : 'was not'} restored: ${outcome.error}`.split('\n'))
        printNote(line);
    else if (isText && ['restored', 'created'].includes(outcome.result)) printLines([`${name} ${outcome.result}`]);
  }

  const has = (result: Outcome['result']): boolean => outcomes.some((each) => each.result === result);
  const isIncomplete = report.errors.length > 0 || has('failed') || has('refused');
  process.exitCode = isIncomplete ? EXIT.error : has('planned') ? EXIT.drift : EXIT.clean;
  if (!isText) {
    const objects = plans.map(({ finding, shown, kept }, index) => ({
      resource: finding.resource,
      ...outcomes[index],
      changes: shown,
      kept,
    }));
    printJson({ v: 1, objects, errors: report.errors });
  } else if (has('planned')) {
    printLines([`Nothing was written${flags.dryRun ? ': this was a dry run' : ''}.`]);
  } else if (count === 0 && !isIncomplete) {
    printLines([`Nothing to restore among ${plural(report.summary.objects, 'object')}.`]);
  }
}

async function applyPlan(api: Api, plan: Restoration, mode: 'write' | 'dry-run' | 'plan-only'): Promise<Outcome> {
  if (plan.refusal) return { result: 'refused', error: plan.refusal };
  if (!hasWork(plan)) return { result: 'kept' };
  try {
    if (mode !== 'plan-only') await restore(liveCluster(api), plan, mode === 'dry-run');
  } catch (error) {
    if (error instanceof Unrestorable) return { result: 'failed', error: error.message, remaining: error.remaining };
    if (error instanceof DisplayableError) return { result: 'failed', error: error.message };
    throw error;
  }
  return { result: mode !== 'write' ? 'planned' : plan.evidence ? 'restored' : 'created' };
}

function describePlan(plan: Restoration, isForStdout: boolean): string {
  const { finding, evidence, shown, kept, refusal, window } = plan;
  const action = !evidence
    ? 'to be created'
    : hasWork(plan)
      ? `to be restored; ${describeStatus(finding)}`
      : 'left as it is';
  return [
    ...findingLines(
      { ...finding, changes: shown },
      refusal ? `cannot be restored: ${refusal}` : action,
      isForStdout && wantsColour(),
    ),
    ...kept.map((path) => printable(`  ${path} stays: a policy delegates it`)),
    ...(window ? [printable(`  A break-glass window is open on it (${window}).`)] : []),
    '\n',
  ].join('\n');
}
