// Tracks what people have been notified of, so that a new leader does not repeat it. It keeps only digests, and those
// are of masked values.

import { hash } from 'node:crypto';
import type { Inspection } from '../drift/inspect.js';
import type { OpenFinding } from '../drift/monitor/store.js';
import { type ObjectKey, objectId } from '../kube/key.js';
import { DUPLICATE_WINDOW_MS, type Notification } from '../notify/messages.js';
import { stringifyJson } from '../util/json.js';

export interface SavedNotifications {
  /** For each drifted object, its digest and then those of its changes, separated by spaces. */
  drift: string[];
  /** The digest of each recent notification's subject, and when it was sent, in epoch milliseconds. */
  recent: [string, number][];
}

/** An object with more changes than this has one digest for all of them. */
const MAX_CHANGES = 10;
/** By then, an object that has not been inspected has left Git or the policies. */
const INHERITED_MS = 60 * 60_000;

export class Notified {
  /** By object, what an earlier leader knew of drift that this one has not yet seen for itself. */
  private readonly inherited = new Map<string, string[]>();
  private inheritedAt = 0;
  private readonly recent = new Map<string, { at: number; isInherited: boolean }>();
  private readonly lines = new WeakMap<OpenFinding, string>();

  resume({ drift, recent }: SavedNotifications, now: number): void {
    for (const [object = '', ...changes] of drift.map((line) => line.split(' '))) {
      this.inherited.set(object, [...new Set([...(this.inherited.get(object) ?? []), ...changes])]);
    }
    // The earlier leader's clock may have been ahead.
    for (const [subject, at] of recent) this.recent.set(subject, { at: Math.min(at, now), isInherited: true });
    this.inheritedAt = now;
  }

  /** Returns undefined if no earlier leader has left anything about this object. */
  wasKnown(open: OpenFinding): boolean | undefined {
    const known = this.inherited.get(objectDigest(open.key));
    return known && changeDigests(open).every((each) => known.includes(each));
  }

  /** Notes the notification as sent. Returns false if an earlier leader sent the same one a short time ago. */
  take({ type, subject }: Notification, now: number): boolean {
    const id = digestOf([type, subject]);
    const last = this.recent.get(id);
    if (last && now - last.at < DUPLICATE_WINDOW_MS) return !last.isInherited;
    this.recent.delete(id);
    this.recent.set(id, { at: now, isInherited: false });
    return true;
  }

  /** While sources are loading, an object may be compared with a basis that shows less than it has drifted. */
  inspected({ key, app, skipped }: Inspection, isLoading: boolean): void {
    if (!isLoading && app?.isLoaded !== false && skipped !== 'loading' && skipped !== 'no-basis') this.forget(key);
  }

  forget(key: ObjectKey): void {
    if (this.inherited.size > 0) this.inherited.delete(objectDigest(key));
  }

  /** Drops what has expired, and returns the rest with the latest notifications first. */
  saved(open: readonly OpenFinding[], now: number): SavedNotifications {
    if (now - this.inheritedAt > INHERITED_MS) this.inherited.clear();
    for (const [id, { at }] of this.recent) if (now - at >= DUPLICATE_WINDOW_MS) this.recent.delete(id);
    const own = open.filter(({ finding }) => finding.cause !== 'pending-sync').map((each) => this.lineOf(each));
    const inherited = Array.from(this.inherited, ([object, changes]) => [object, ...changes].join(' '));
    return {
      drift: [...new Set([...own, ...inherited])].sort(),
      recent: Array.from(this.recent, ([id, { at }]): [string, number] => [id, at]).sort((a, b) => b[1] - a[1]),
    };
  }

  private lineOf(open: OpenFinding): string {
    const line = this.lines.get(open) ?? [objectDigest(open.key), ...changeDigests(open)].join(' ');
    this.lines.set(open, line);
    return line;
  }
}

function objectDigest(key: ObjectKey): string {
  return digestOf(objectId(key));
}

/** Users and most causes are left out, because a scan knows less of them than the watch that saw the write. */
function changeDigests({ finding, uid }: OpenFinding): string[] {
  const changes = finding.changes
    .filter(({ cause }) => cause !== 'pending-sync')
    .map(({ path, live, cause }) => [path, live, cause === 'override']);
  const whole = finding.status !== 'drifted' || finding.hasUnlistedChanges ? [finding.status] : [];
  return [...whole, ...(changes.length > MAX_CHANGES ? [changes] : changes)].map((each) => digestOf([uid, each]));
}

function digestOf(value: unknown): string {
  return hash('sha256', stringifyJson(value), 'base64url').slice(0, 10);
}
