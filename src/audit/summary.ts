// Counts validated requests by user, object and reason, in bounded memory. When there is no room for another row, a
// request is counted in a coarser one. A row is made by its first request or never, so every count is exact.

import { isViolation } from '../admission/verdict.js';
import { describeObject } from '../kube/key.js';
import { type JsonObject, stringAt } from '../util/json.js';
import { RecentMap } from '../util/recent-map.js';
import { FAILED_OPEN } from './api/event.js';
import { isMutation, keyIn, reasonOf } from './query.js';
import type { LoggedEvent } from './reader.js';

export interface SummaryRow {
  user: string;
  object: string;
  reason: string;
  count: number;
  /** How many of them `enforce` mode denies. */
  blocked: number;
  last: string;
  /** How many of them were answered late or refused, so that the write may have been admitted. */
  unenforced: number;
  /** Set if the row stands for several objects, users or reasons that have no row of their own. */
  folded?: true;
}

type Subject = Pick<SummaryRow, 'user' | 'object' | 'reason' | 'folded'>;

const OTHER_OBJECTS = '(other objects)';
export const OTHER_USERS = '(other users)';
const OTHER_REASONS = '(other reasons)';

const MAX_ROWS = 20_000;
/** A row with more text than this takes the room of several. */
const ROW_CHARACTERS = 250;
/** A late event follows its admission event within moments. */
const RECENT_REQUESTS = 20_000;
const MAX_UID = 100;
const ROUTINE_REASONS = new Set(['unmanaged', 'control-plane', 'gitops', 'no-change', 'delegated', 'matches-git']);

function emptyRow({ user, object, reason, folded }: Subject): SummaryRow {
  return { user, object, reason, count: 0, blocked: 0, last: '', unenforced: 0, folded };
}

/** Rows of one coarseness. */
class Rows {
  readonly byId = new Map<string, SummaryRow>();

  constructor(private room: number) {}

  /** Returns undefined if the row is new, and there is no room for it. */
  rowFor(subject: Subject): SummaryRow | undefined {
    const id = JSON.stringify([subject.user, subject.object, subject.reason]);
    const [known, size] = [this.byId.get(id), Math.ceil(id.length / ROW_CHARACTERS)];
    if (known || size > this.room) return known;
    const row = emptyRow(subject);
    this.room -= size;
    this.byId.set(id, row);
    return row;
  }
}

export class Summary {
  /** Refusals that name no request, and so are in no row. */
  unattributed = 0;
  /** The writes in the API server's log that the gate was not asked about. They are in no row. */
  unreviewed = 0;
  /** Routine writes have rows of their own, so that they never crowd out a denial. */
  private readonly routine: [Rows, Rows];
  private readonly notable: [Rows, Rows];
  private readonly byReason = new Rows(100);
  private readonly rest = emptyRow({ user: OTHER_USERS, object: OTHER_OBJECTS, reason: OTHER_REASONS, folded: true });
  private readonly answered = new RecentMap<{ row: SummaryRow; isBlocked: boolean }>(RECENT_REQUESTS);

  constructor(maxRows = MAX_ROWS) {
    this.routine = [new Rows(maxRows), new Rows(maxRows / 4)];
    this.notable = [new Rows(maxRows), new Rows(maxRows / 4)];
  }

  add({ fields, time }: LoggedEvent): void {
    const isApi = fields.type === 'api';
    if (isApi && fields.reason === undefined) {
      this.unreviewed++;
      return;
    }
    const isUnanswered = isApi
      ? fields.reason === FAILED_OPEN
      : (fields.type === 'late' || fields.type === 'refused') && !isMutation(fields.route);
    if (fields.type !== 'admission' && !isApi && !isUnanswered) return;
    const isUnenforced = isUnanswered && fields.stored !== false;
    if (isUnenforced && !keyIn(fields, 'resource')) {
      this.unattributed += Number(fields.refusalsOmitted) || 1;
      return;
    }
    const uid = stringAt(fields, 'uid');
    if (fields.type === 'late' && uid) this.retract(uid);
    const row = this.rowFor(fields);
    // A sync that a hotfix was kept out of is admitted in every mode.
    const keptHotfix = fields.reason === 'sync-held' && fields.decision === 'annotate';
    const isBlockable = isViolation({ reason: reasonOf(fields) }) && fields.dryRun !== true && !keptHotfix;
    const isBlocked = !isUnanswered && (fields.decision === 'deny' || isBlockable);
    row.count++;
    row.blocked += Number(isBlocked);
    row.unenforced += Number(isUnenforced);
    const last = new Date(time).toISOString();
    if (last > row.last) row.last = last;
    if (fields.type === 'admission' && uid && uid.length <= MAX_UID) this.answered.set(uid, { row, isBlocked });
  }

  /** The rows that may have got past the gate come first, and then those that enforce mode would block. */
  sorted(): SummaryRow[] {
    return [...this.notable, ...this.routine, this.byReason]
      .flatMap(({ byId }) => [...byId.values()])
      .concat(this.rest)
      .filter(({ count }) => count > 0)
      .sort((a, b) => b.unenforced - a.unenforced || b.blocked - a.blocked || b.count - a.count);
  }

  /** A late event overrides the admission event of the same request. */
  private retract(uid: string): void {
    const earlier = this.answered.get(uid);
    if (!earlier) return;
    this.answered.delete(uid);
    earlier.row.count--;
    earlier.row.blocked -= Number(earlier.isBlocked);
  }

  private rowFor(fields: JsonObject): SummaryRow {
    const key = keyIn(fields, 'resource');
    const [user = '', reason = ''] = [stringAt(fields, 'user', 'username'), reasonOf(fields)];
    const [exact, byUser] = ROUTINE_REASONS.has(reason) ? this.routine : this.notable;
    return (
      exact.rowFor({ user, object: key ? describeObject(key) : '', reason }) ??
      byUser.rowFor({ user, object: OTHER_OBJECTS, reason, folded: true }) ??
      this.byReason.rowFor({ user: OTHER_USERS, object: OTHER_OBJECTS, reason, folded: true }) ??
      this.rest
    );
  }
}
