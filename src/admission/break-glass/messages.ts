// Messages about break-glass windows, with commands that are ready to paste.

import { BUILT_IN } from '../../compare/schema/catalog.js';
import { BREAK_GLASS_ANNOTATION, GRANT_ANNOTATION } from '../../kube/annotations.js';
import { describeObject, KNATIVE_SERVICE, kindId, namespaceKey, type ObjectKey } from '../../kube/key.js';
import { describeGroups } from '../../policy/grant.js';
import { formatAge, quote, shellWord, shorten, toSeconds } from '../../util/text.js';
import { driftOf, type UnusableWindow, type Verdict } from '../verdict.js';
import type { WindowChange } from './request.js';
import type { Window } from './window.js';

const SHOWN_REASON = 80;

export function describeWindow({ user, reason, until }: Pick<Window, 'user' | 'reason' | 'until'>): string {
  return `${user}, ${quote(shorten(reason, SHOWN_REASON))}, until ${toSeconds(until)}`;
}

/** Returns the last lines of a denial. `isNamespaceWide` means that only a window on the Namespace would help. */
export function emergencyLines(verdict: Verdict, isNamespaceWide: boolean): string[] {
  const { policy, key } = verdict;
  const window = driftOf(verdict)?.unusableWindow;
  const groups = policy && describeGroups([policy]);
  if (!groups || (isNamespaceWide && !key.namespace)) return [];
  const command = annotate(isNamespaceWide ? namespaceKey(key.namespace) : key, `${BREAK_GLASS_ANNOTATION}="<reason>"`);
  const emergency = `Emergency (${groups}): ${command}`;
  if (!window) return [emergency];
  return [whyUnusable(window), emergency];
}

function whyUnusable(window: UnusableWindow): string {
  const subject = `The break-glass window of ${window.user}`;
  if (window.aheadMs !== undefined) {
    return `${subject} opens ${formatAge(window.aheadMs)} from now: the clocks of driftgate's replicas differ (clock skew).`;
  }
  if (!window.hasEnded) return `A break-glass window is open for its holder alone (${describeWindow(window)}).`;
  const ended = `${subject} ended at ${toSeconds(window.until)}.`;
  return window.hasJustEnded
    ? `${ended} If that time has not come yet, this replica's clock is ahead (clock skew).`
    : ended;
}

export function heldSyncLines(key: ObjectKey, window: Window): [headline: string, advice: string] {
  return [
    `${describeObject(key)} has a hotfix under break-glass (${describeWindow(window)}); this sync would undo it.`,
    `driftgate can keep a hotfix only in an update that its mutating webhook sees, and not through a forced replace. The sync passes when the window ends. To end it now: ${closeCommand(window.on)}`,
  ];
}

/** For a sync that is admitted, with or without the changes that undo the hotfix. */
export function admittedSyncLines({ key, decision, changes, offendingCount }: Verdict, window: Window): string[] {
  const paths = changes
    .slice(0, offendingCount)
    .map(({ path }) => path)
    .join(', ');
  const hotfix = `the hotfix on ${describeObject(key)} (${describeWindow(window)})`;
  return decision === 'annotate'
    ? [`driftgate kept ${hotfix}.`, `These fields keep their live values: ${paths}`]
    : [`This sync undoes ${hotfix}.`, `In enforce mode, and outside a dry run, driftgate keeps: ${paths}`];
}

export function admittedLines({ key, decision }: Verdict, window: Window): string[] {
  const admitted = `driftgate admitted this under break-glass (${describeWindow(window)}).`;
  // A window may have been needed for a guardrail alone.
  if (decision !== 'annotate') return [admitted];
  return [
    admitted,
    `${describeObject(key)} now differs from Git: afterwards run \`driftgate adopt\` to keep this, or \`driftgate restore\`.`,
  ];
}

export function windowChangeLines(key: ObjectKey, { action, grant }: WindowChange): string[] {
  if (action === 'closed') return [`driftgate closed the break-glass window on ${describeObject(key)}.`];
  return [
    `driftgate opened a break-glass window on ${describeObject(key)} (${describeWindow(grant)}).`,
    ...(grant.git !== undefined ? [] : ['It does not hold syncs: self-heal may undo your changes.']),
    `To close it: ${closeCommand(key)}`,
  ];
}

export function refusalLine(key: ObjectKey, problem: string): string {
  return `No break-glass window was opened on ${describeObject(key)}: ${problem}.`;
}

function closeCommand(key: ObjectKey): string {
  return annotate(key, `${GRANT_ANNOTATION}-`);
}

/** Returns the kind as kubectl takes it. */
export function kindWord(key: ObjectKey): string {
  if (kindId(key) === kindId(KNATIVE_SERVICE)) return 'ksvc';
  return `${key.kind.toLowerCase()}${BUILT_IN.kind(key) ? '' : `.${key.group}`}`;
}

function annotate(key: ObjectKey, argument: string): string {
  return `kubectl ${key.namespace ? `-n ${key.namespace} ` : ''}annotate ${kindWord(key)} ${shellWord(key.name)} ${argument}`;
}
