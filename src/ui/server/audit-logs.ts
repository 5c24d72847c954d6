// Follows the audit logs, keeps their latest events, and says which cluster each is of.

import { apiEventOf } from '../../audit/api/event.js';
import { newApiReading, writesIn } from '../../audit/api/reader.js';
import { followText } from '../../audit/follow.js';
import { LatestWrites } from '../../audit/latest-writes.js';
import { displayName, eventTextIn, type LoggedEvent, linesOf, parseEvent } from '../../audit/reader.js';
import { hashOfText } from '../../compare/hash.js';
import { auditedDrift } from '../../drift/audit-events.js';
import { causeOf } from '../../util/errors.js';
import { type JsonObject, parseJson, stringAt } from '../../util/json.js';
import { plural, quote, shorten } from '../../util/text.js';
import type { HistoryEntry, LogView, ObjectRow } from '../api.js';
import { type AuditRecord, recordOf } from './audit-record.js';
import type { Note } from './cluster-view.js';
import { Latest } from './latest.js';

export interface LogFile {
  path: string;
  of: 'gate' | 'api-server';
  /** The context that the user has given it for. */
  context?: string;
}

const POLL_MS = 500;
const MAX_COUNTED = 50_000;
const MAX_OTHERS = 20_000;
const MAX_ORIGINS = 100;
const MAX_NAME = 200;

export class AuditLogs {
  readonly views: LogView[];
  /** Syncs are many, and must not push the denials out. */
  private readonly counted: Latest<AuditRecord>;
  private readonly others = new Latest<AuditRecord>(MAX_OTHERS);
  private readonly writes = new LatestWrites();
  /** The origins that events have had, each with the kind of log that had it first. */
  private readonly origins = new Map<string, LogFile['of']>();

  constructor(
    private readonly files: readonly LogFile[],
    private readonly contexts: readonly string[],
    private readonly onChange: () => void,
    capacity = MAX_COUNTED,
  ) {
    this.counted = new Latest(capacity);
    this.views = files.map(({ path }) => ({ file: displayName(path), events: 0, isLoading: true }));
  }

  /** Resolves when `signal` fires, or when every log has ended. Never rejects. */
  async run(signal: AbortSignal, pollMs = POLL_MS): Promise<void> {
    const follow = async (file: LogFile, view: LogView): Promise<void> => {
      let flaw: string | undefined;
      const caughtUp = (problem = flaw): void => {
        if (!view.isLoading && problem === view.problem) return;
        Object.assign(view, { isLoading: false, problem });
        this.onChange();
      };
      const chunks = followText(file.path, { caughtUp }, pollMs, signal);
      const flaws = file.of === 'gate' ? this.readGate(file, view, chunks) : this.readApiServer(file, view, chunks);
      try {
        for await (flaw of flaws);
        // Only a pipe ends, as `kubectl logs -f` does when its pod is replaced.
        caughtUp(flaw ?? 'has ended, so later events are not shown');
      } catch (error) {
        caughtUp(causeOf(error));
      }
    };
    await Promise.all(this.files.map((file, index) => this.views[index] && follow(file, this.views[index])));
  }

  /** Returns the context that an origin stands for. With one context, a log of one cluster needs no name in common. */
  clusterOf(origin: string): string | undefined {
    if (this.contexts.includes(origin)) return origin;
    if (this.contexts.length > 1) return undefined;
    // A cloud's log and the gate's may each have their own name for the cluster.
    for (const [other, of] of origin === '' ? [] : this.origins) {
      if (other !== '' && other !== origin && of === this.origins.get(origin)) return undefined;
    }
    return this.contexts[0];
  }

  covers(cluster: string): boolean {
    if (this.files.some(({ context }) => context === cluster)) return true;
    if (this.files.length > 0 && this.contexts.length === 1 && this.origins.size === 0) return true;
    return [...this.origins.keys()].some((origin) => this.clusterOf(origin) === cluster);
  }

  /** The denials, the uses of break-glass, and what enforcing would block. */
  get tallied(): Iterable<AuditRecord> {
    return this.counted.values();
  }

  /** Says what the counts since this time leave out. */
  notes(since: number): string[] {
    const { floor } = this.counted;
    const strangers = [...this.origins.keys()].filter((origin) => !this.clusterOf(origin));
    const uncovered = this.files.length > 0 ? this.contexts.filter((each) => !this.covers(each)) : [];
    return [
      ...strangers.map(
        (origin) =>
          `The events of ${origin ? `the cluster ${quote(origin)}` : 'a cluster with no name'} are left out, because no context has that name. Give their log as --audit-log CONTEXT=FILE.`,
      ),
      ...(uncovered.length > 0 ? [`No log has events of ${uncovered.map(quote).join(', ')}.`] : []),
      ...(this.files.length > 0 && !this.hasGateLog
        ? ["Only the gate's log has decisions. Give it with --audit-log."]
        : []),
      ...(floor >= since ? [`Only the events after ${new Date(floor).toISOString()} are kept and counted.`] : []),
    ];
  }

  /** A scale, a delete and a change in `audit` mode leave no annotation, but the gate's log has their user. */
  named(row: ObjectRow, note: Note | undefined): ObjectRow {
    if (row.user || !note?.finding) return row;
    const drift = auditedDrift(note.finding) as unknown as JsonObject;
    const seenAt = Date.parse(note.finding.time ?? '') || note.watchedAt;
    const [write] = [...this.origins.keys()]
      .filter((origin) => this.clusterOf(origin) === row.cluster)
      .flatMap((origin) => this.writes.behind({ ...drift, cluster: origin }, seenAt) ?? [])
      .sort((a, b) => b.time - a.time);
    return write
      ? { ...row, user: write.user, changedAt: new Date(write.time).toISOString(), isUndated: undefined }
      : row;
  }

  historyOf(cluster: string, id: string): HistoryEntry[] {
    return [...this.counted.values(), ...this.others.values()]
      .filter((record) => (record.id === id || record.target === id) && this.clusterOf(record.origin) === cluster)
      .reverse()
      .map(({ time, what, reason, user, summary, changes }) => ({
        time: new Date(time).toISOString(),
        from: 'audit-log',
        what,
        reason: reason || undefined,
        user: user || undefined,
        summary,
        changes: parseJson(changes) as HistoryEntry['changes'],
      }));
  }

  private get hasGateLog(): boolean {
    return this.files.some(({ of }) => of === 'gate');
  }

  /** Yields what is wrong with the log, after each batch. */
  private async *readGate(
    file: LogFile,
    view: LogView,
    chunks: AsyncIterable<string>,
  ): AsyncGenerator<string | undefined> {
    let [unreadable, hasText] = [0, false];
    for await (const lines of linesOf(file.path, chunks)) {
      for (const line of lines) {
        hasText ||= line.trim() !== '';
        const text = eventTextIn(line);
        const event = text === undefined ? undefined : parseEvent(text);
        if (event) view.events++;
        else if (text !== undefined) unreadable++;
        if (event) this.take(event, file);
      }
      if (unreadable > 0) yield `skipped ${plural(unreadable, 'unreadable event')}`;
      else yield hasText && view.events === 0 ? "holds no event of the gate's audit log" : undefined;
    }
  }

  /** Only the writes that people made, or that the gate missed, are kept. The gate's own log has those that it saw. */
  private async *readApiServer(
    file: LogFile,
    view: LogView,
    chunks: AsyncIterable<string>,
  ): AsyncGenerator<string | undefined> {
    const reading = newApiReading();
    for await (const writes of writesIn(view.file, chunks, reading)) {
      view.events = reading.events;
      for (const write of writes) {
        const isByPerson = !write.user.startsWith('system:') || write.user === 'system:admin' || write.realUser;
        if (!(isByPerson || write.failedOpen) || (write.gate && this.hasGateLog)) continue;
        const fields = apiEventOf(write) as unknown as JsonObject;
        this.take({ text: write.auditId, time: Math.floor(write.time), fields }, file);
      }
      const { count } = reading.unreadable;
      if (count > 0) yield `skipped ${plural(count, 'unreadable event')}`;
      else yield reading.events === 0 ? "holds no event of an API server's audit log" : undefined;
    }
  }

  private take(event: LoggedEvent, { context, of }: LogFile): void {
    const origin = context ?? shorten(stringAt(event.fields, 'cluster') ?? '', MAX_NAME);
    const isNewOrigin = !this.origins.has(origin) && this.origins.size < MAX_ORIGINS;
    if (isNewOrigin) this.origins.set(origin, of);
    if (of === 'gate') this.writes.add({ ...event.fields, cluster: origin }, event.time);
    const record = recordOf(event, origin);
    // Files that overlap, and rotations, repeat events.
    const id = record && `${origin} ${stringAt(event.fields, 'hash') ?? hashOfText(event.text)}`;
    const isNew = record && id && (record.kind ? this.counted : this.others).add(id, record);
    if (isNew || isNewOrigin) this.onChange();
  }
}
