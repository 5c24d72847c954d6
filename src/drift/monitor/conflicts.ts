// Detects field-manager conflicts: two writers that keep undoing each other's changes to one field.
import { type ObjectKey, objectId, parseObjectId, resourceOf } from '../../kube/key.js';
import type { FieldConflict } from './events.js';

/** A conflict takes five alternating writes, so one or two corrections do not count. */
const MIN_FLIPS = 5;
/** This is longer than Flux's usual reconcile interval of ten minutes. */
export const QUIET_MS = 15 * 60_000;

const MAX_FIELDS = 50;

interface FieldHistory {
  /** The latest writers in order. Consecutive writes by one writer count once. */
  turns: string[];
  flips: number;
  lastAt: number;
  conflict?: FieldConflict;
}

/** A field's history, as one leader leaves it for the next. */
export interface SavedField extends Omit<FieldHistory, 'conflict'> {
  /** The object's id. */
  object: string;
  path: string;
  /** Set once the conflict has started. */
  writers?: [string, string];
}

export class FieldConflicts {
  /** Keyed by object id, and then by path. */
  private readonly histories = new Map<string, Map<string, FieldHistory>>();

  /** Returns the conflict if this write starts one. */
  flip(key: ObjectKey, path: string, writer: string, now: number): FieldConflict | undefined {
    const fields = this.histories.get(objectId(key)) ?? new Map<string, FieldHistory>();
    const history = fields.get(path) ?? { turns: [], flips: 0, lastAt: now };
    if (!fields.has(path) && fields.size >= MAX_FIELDS) return undefined;
    this.histories.set(objectId(key), fields.set(path, history));
    if (history.turns.at(-1) === writer) return undefined;
    Object.assign(history, { turns: [...history.turns, writer].slice(-2 * MIN_FLIPS), lastAt: now });
    history.flips++;
    if (history.conflict || history.flips < MIN_FLIPS) return undefined;

    const turnsOf = (name: string): number => history.turns.filter((each) => each === name).length;
    const [first, second] = [...new Set(history.turns)].sort((a, b) => turnsOf(b) - turnsOf(a));
    if (!first || !second || turnsOf(first) + turnsOf(second) < MIN_FLIPS || turnsOf(second) < 2) return undefined;
    history.conflict = { resource: resourceOf(key), path, writers: [first, second], flips: history.flips };
    return history.conflict;
  }

  on(key: ObjectKey): FieldConflict | undefined {
    return [...(this.histories.get(objectId(key))?.values() ?? [])].find(({ conflict }) => conflict)?.conflict;
  }

  all(): FieldConflict[] {
    return [...this.histories.values()].flatMap((fields) =>
      [...fields.values()].flatMap(({ conflict }) => conflict ?? []),
    );
  }

  /** Returns the fields that have had more than one writer, with the conflicts first. */
  saved(): SavedField[] {
    return [...this.histories]
      .flatMap(([object, fields]) =>
        Array.from(fields, ([path, { conflict, ...rest }]) => ({ object, path, ...rest, writers: conflict?.writers })),
      )
      .filter(({ flips }) => flips > 1)
      .sort((a, b) => Number(!a.writers) - Number(!b.writers) || b.flips - a.flips);
  }

  resume(saved: readonly SavedField[], now: number): void {
    for (const { object, path, turns, flips, lastAt, writers } of saved) {
      const conflict = writers && { resource: resourceOf(parseObjectId(object)), path, writers, flips };
      // The earlier leader's clock may have been ahead.
      const history = { turns, flips, lastAt: Math.min(lastAt, now), conflict };
      this.histories.set(object, (this.histories.get(object) ?? new Map<string, FieldHistory>()).set(path, history));
    }
  }

  /** Forgets the fields that have been quiet, and returns the conflicts that this ends. */
  expire(now: number): FieldConflict[] {
    const ended: FieldConflict[] = [];
    for (const [id, fields] of this.histories) {
      for (const [path, { conflict, flips, lastAt }] of fields) {
        if (now - lastAt < QUIET_MS) continue;
        fields.delete(path);
        if (conflict) ended.push({ ...conflict, flips });
      }
      if (fields.size === 0) this.histories.delete(id);
    }
    return ended;
  }
}
