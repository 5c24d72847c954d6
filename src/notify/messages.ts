// Chooses the events that people are notified of, and writes the messages. All values arrive already masked.

import { describeWindow } from '../admission/break-glass/messages.js';
import type { Window } from '../admission/break-glass/window.js';
import type { AdmissionRequest } from '../admission/review.js';
import type { Verdict } from '../admission/verdict.js';
import { auditedWindow } from '../audit/events.js';
import { showValues } from '../compare/mask.js';
import { auditedDrift } from '../drift/audit-events.js';
import type { DriftEvent, FieldConflictEvent } from '../drift/monitor/events.js';
import type { Finding } from '../drift/report.js';
import { describeObject, resourceOf } from '../kube/key.js';
import { baselineLabel, describeEvent, describePaths } from '../output/wording.js';
import { plural } from '../util/text.js';

export interface Notification {
  type: 'drift' | 'bypassed-admission' | 'fight' | 'break-glass-opened' | 'break-glass-ended' | 'dropped';
  /** Notifications with equal subjects are duplicates. */
  subject: unknown[];
  lines: string[];
  /** The same information in machine-readable form. */
  details: object;
}

export const DUPLICATE_WINDOW_MS = 10 * 60_000;

const SHOWN_LINES = 5;
const LISTED_OBJECTS = 50;

/** Returns undefined for a partial repair, and for a pending sync, which every commit causes for a moment. */
export function eventNotification(event: DriftEvent | FieldConflictEvent): Notification | undefined {
  if (event.action === 'ended') return undefined;
  if (event.type === 'fight') {
    const { resource, path, writers, flips } = event;
    return {
      type: 'fight',
      subject: [resource, path],
      lines: [describeEvent(event)],
      details: { resource, path, writers, flips },
    };
  }
  const { resource, status, cause, hasUnlistedChanges, through, override } = event.finding;
  // An override can begin with no write to the object, as when a suspension holds a commit back.
  const isRepair = status === 'drifted' && event.written.length === 0 && !hasUnlistedChanges && !override;
  if (cause === 'pending-sync' || isRepair) return undefined;
  const changes = event.finding.changes.filter((change) => change.cause !== 'pending-sync');
  const lines = changes.map(({ path, git, live, basis = event.finding.basis }) => {
    const [inGit, inCluster] = showValues([git, live]);
    return `${path}: ${inCluster} (${baselineLabel({ basis, through })}: ${inGit})`;
  });
  return {
    type: cause === 'bypassed-admission' ? cause : 'drift',
    subject: [resource, status, changes.map(({ path }) => path)],
    lines: [describeEvent(event), ...firstOf(lines)],
    details: { ...auditedDrift({ ...event.finding, changes }), override },
  };
}

export function windowOpenedNotification(
  request: AdmissionRequest,
  { key, windowChange }: Verdict,
): Notification | undefined {
  if (windowChange?.action !== 'opened' || request.dryRun) return undefined;
  const { grant } = windowChange;
  return {
    type: 'break-glass-opened',
    subject: [key, grant.user, Math.floor(Date.parse(grant.opened) / 1000)],
    lines: [`A break-glass window is open on ${describeObject(key)} (${describeWindow(grant)})`],
    details: { resource: resourceOf(key), breakGlass: auditedWindow({ ...grant, on: key }) },
  };
}

export function windowEndedNotification(window: Window, findings: readonly Finding[]): Notification {
  const lines = findings.map(
    ({ resource, status, changes }) => `${describeObject(resource)}: ${describePaths(changes) || status}`,
  );
  return {
    type: 'break-glass-ended',
    subject: [window.on, window.opened],
    lines: [
      `The break-glass window on ${describeObject(window.on)} (${describeWindow(window)}) has ended with drift in ${plural(findings.length, 'object')}`,
      ...firstOf(lines),
      'Run `driftgate adopt` to keep it, or `driftgate restore`.',
    ],
    details: {
      resource: resourceOf(window.on),
      breakGlass: auditedWindow(window),
      count: findings.length,
      objects: findings.slice(0, LISTED_OBJECTS).map(({ resource }) => resource),
    },
  };
}

export function droppedNotification(count: number): Notification {
  const lines = [
    `${plural(count, 'notification')} did not fit in the queue. Run \`driftgate diff\`, or see the audit log.`,
  ];
  return { type: 'dropped', subject: [Date.now()], lines, details: { count } };
}

function firstOf(lines: readonly string[]): string[] {
  const more = lines.length - SHOWN_LINES;
  return [...lines.slice(0, SHOWN_LINES), ...(more > 0 ? [`and ${more} more`] : [])].map((line) => `  ${line}`);
}
