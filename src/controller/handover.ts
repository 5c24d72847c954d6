// Keeps what the next leader needs to know in an annotation. It has a Lease of its own, because the election's Lease
// is written every two seconds, and because no policy or GitOps tool takes an interest in a Lease.

import type { Api } from '../cluster/client.js';
import { applyObject } from '../cluster/resources.js';
import type { SavedField } from '../drift/monitor/conflicts.js';
import { jsonAnnotationOf } from '../policy/drift-record.js';
import { repeat } from '../util/async.js';
import { type JsonObject, listAt, objectsAt, stringifyJson, stringsAt } from '../util/json.js';
import type { ErrorLog } from '../util/log.js';
import type { SavedNotifications } from './notified.js';

export interface LeaderState extends SavedNotifications {
  fields: SavedField[];
  /** The ids of the objects that automatic restore has given up on. */
  stopped: string[];
}

export const HANDOVER_ANNOTATION = 'driftgate.dev/handover';

/** An object's annotations share 256 KiB. */
const MAX_BYTES: Record<keyof LeaderState, number> = {
  fields: 64_000,
  stopped: 16_000,
  drift: 150_000,
  recent: 16_000,
};

const SAVE_MS = 3000;
const READ_MS = 5000;
/** The last write must end before the leader gives up its Lease, and before its thread is terminated. */
const WRITE_MS = 1500;

export class Handover {
  private readonly name: string;
  private readonly path: string;
  private stored = formatState({ fields: [], stopped: [], drift: [], recent: [] });

  constructor(
    private readonly api: Api,
    lease: string,
    private readonly errorLog: ErrorLog,
  ) {
    this.name = `${lease}-handover`;
    this.path = `/apis/coordination.k8s.io/v1/namespaces/${api.namespace}/leases/${this.name}`;
  }

  /** Resolves to undefined if there is nothing that can be read. Never rejects. */
  async read(): Promise<LeaderState | undefined> {
    try {
      const state = stateIn(await this.api.get(this.path, { signal: AbortSignal.timeout(READ_MS) }));
      if (state) this.stored = formatState(state);
      return state;
    } catch (error) {
      this.errorLog.report('cannot read what the last leader knew, so notifications may be repeated', error);
      return undefined;
    }
  }

  /** Saves the state when it has changed, and once more when `term` fires. Never rejects. */
  async keep(current: () => LeaderState, term: AbortSignal): Promise<void> {
    const save = (): Promise<void> => this.save(formatState(current()));
    const failed = (error: unknown): void =>
      this.errorLog.report('cannot save what the next leader should know', error);
    await repeat(SAVE_MS, term, save, failed);
    await save().catch(failed);
  }

  private async save(text: string): Promise<void> {
    if (text === this.stored) return;
    const metadata = {
      name: this.name,
      labels: { 'app.kubernetes.io/managed-by': 'driftgate' },
      annotations: { [HANDOVER_ANNOTATION]: text },
    };
    const lease = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata };
    const options = { signal: AbortSignal.timeout(WRITE_MS) };
    await applyObject(this.api, this.path, lease, 'fieldManager=driftgate&force=true', options);
    this.stored = text;
  }
}

/** Each list keeps its first entries, as far as they fit. */
export function formatState(state: LeaderState): string {
  const bounded = Object.entries(MAX_BYTES).map(([name, limit]) => {
    const kept: unknown[] = [];
    let room = limit;
    for (const entry of state[name as keyof LeaderState]) {
      const size = Buffer.byteLength(stringifyJson(entry)) + 1;
      if (size > room) continue;
      room -= size;
      kept.push(entry);
    }
    return [name, kept];
  });
  return stringifyJson({ v: 1, ...Object.fromEntries(bounded) });
}

/** Leaves out any entry that is malformed. */
export function stateIn(lease: JsonObject | undefined): LeaderState | undefined {
  const saved = jsonAnnotationOf(lease, HANDOVER_ANNOTATION);
  if (!saved) return undefined;
  const recent = listAt(saved, 'recent').flatMap((entry): LeaderState['recent'] => {
    const [id, at] = listAt(entry);
    return typeof id === 'string' && typeof at === 'number' ? [[id, at]] : [];
  });
  const fields = objectsAt(saved, 'fields').flatMap(fieldIn);
  return { fields, stopped: stringsAt(saved, 'stopped'), drift: stringsAt(saved, 'drift'), recent };
}

function fieldIn(entry: JsonObject): SavedField[] {
  const { object, path, flips, lastAt } = entry;
  if (typeof object !== 'string' || typeof path !== 'string') return [];
  if (typeof flips !== 'number' || typeof lastAt !== 'number') return [];
  const [first, second] = stringsAt(entry, 'writers');
  const writers: SavedField['writers'] = first && second ? [first, second] : undefined;
  return [{ object, path, turns: stringsAt(entry, 'turns'), flips, lastAt, writers }];
}
