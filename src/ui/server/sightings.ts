// Remembers what the monitor has seen happen to a cluster's objects, across lost connections.

import { bounded } from '../../audit/events.js';
import type { LiveEvent } from '../../drift/monitor/events.js';
import { keyNamed, type ObjectKey, objectId } from '../../kube/key.js';
import { describeFieldConflict, describeStatus } from '../../output/wording.js';
import { stringifyJson } from '../../util/json.js';
import type { HistoryEntry } from '../api.js';
import { Latest } from './latest.js';

const MAX_SIGHTINGS = 10_000;
export const KEPT_CHANGES = 5;

export class Sightings {
  private readonly kept = new Latest<{ time: number; id: string; entry: HistoryEntry }>(MAX_SIGHTINGS);
  /** By object id: the drift that is open. A new connection finds it again, which is no news. */
  private readonly open = new Map<string, string>();
  private count = 0;

  /** The latest first. */
  of(id: string): HistoryEntry[] {
    return [...this.kept.values()].flatMap((each) => (each.id === id ? each.entry : [])).reverse();
  }

  add(event: LiveEvent): void {
    if (event.type === 'fight') {
      const summary = event.action === 'started' ? describeFieldConflict(event) : `the fight over ${event.path} ended`;
      this.keep(objectId(keyNamed(event.resource)), { time: event.time, what: 'fight', summary, changes: [] });
    }
    if (event.type !== 'drift') return;
    const { time, action, finding, foundBy } = event;
    const id = objectId(keyNamed(finding.resource));
    if (action === 'ended') {
      this.end(id, time, 'the drift ended');
      return;
    }
    const changes = finding.changes
      .slice(0, KEPT_CHANGES)
      .map(({ path, git, live }) => ({ path, from: bounded(git), to: bounded(live) }));
    const content = stringifyJson([finding.status, changes]);
    if (action === 'started' && this.open.get(id) === content) return;
    this.open.set(id, content);
    const summary = `${foundBy === 'scan' ? 'found by a scan: ' : ''}${describeStatus(finding)}`;
    this.keep(id, { time, what: 'drift', reason: finding.cause, user: finding.user, summary, changes });
  }

  /** Call this with what the first scan of a new connection has found. */
  endAllBut(drifted: readonly ObjectKey[]): void {
    const ids = new Set(drifted.map(objectId));
    for (const id of this.open.keys()) {
      if (!ids.has(id)) this.end(id, new Date().toISOString(), 'the drift ended while the cluster was out of reach');
    }
  }

  private end(id: string, time: string, summary: string): void {
    this.open.delete(id);
    this.keep(id, { time, what: 'drift', summary, changes: [] });
  }

  private keep(id: string, entry: Omit<HistoryEntry, 'from'>): void {
    this.kept.add(String(this.count++), { time: Date.parse(entry.time), id, entry: { ...entry, from: 'monitor' } });
  }
}
