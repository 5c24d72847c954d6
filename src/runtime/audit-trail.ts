// What the server writes to the audit log, and when.
import { type AuditEvent, baselineEvent, policySummary } from '../audit/events.js';
import { LogFile } from '../audit/log-file.js';
import { pruneLogs } from '../audit/retention.js';
import { AuditWriter } from '../audit/writer.js';
import type { Snapshot } from '../baseline/declared.js';
import type { Config, PolicyFile } from '../policy/load.js';
import { repeat } from '../util/async.js';
import { causeOf, DisplayableError } from '../util/errors.js';
import { packageVersion } from '../util/files.js';
import { ErrorLog, type Log, writeToStderr } from '../util/log.js';

export interface AuditOptions {
  auditLog?: string;
  auditMaxSize: number;
  auditKeep?: number;
  auditMaxTotal?: number;
  auditSync?: boolean;
  clusterName?: string;
}

/** How long the shutdown waits for a slow disk. */
const CLOSE_MS = 3000;
const PRUNE_MS = 10_000;

export class AuditTrail {
  /** Called for each event that the log did not take. It is lost if stderr did not take it either. */
  onUnwritten: ((isLost: boolean) => void) | undefined;
  private readonly closing = new AbortController();
  private readonly writer: AuditWriter;
  private readonly recorded = new WeakSet<Snapshot>();

  private constructor(
    file: LogFile,
    /** Held back until there is something else to write, so that a start that fails leaves nothing. */
    private start: AuditEvent | undefined,
    cluster: string | undefined,
    log: Log,
  ) {
    const faults = new ErrorLog(log);
    this.writer = new AuditWriter(file, cluster, {
      unwritten: (lines, error) => {
        faults.report('cannot write the audit log; events follow on stderr', new DisplayableError(causeOf(error)));
        for (const line of lines) {
          const isLost = !writeToStderr(`${line}\n`);
          this.onUnwritten?.(isLost);
        }
      },
      unrotated: (error) => faults.report('cannot rotate the audit log', new DisplayableError(causeOf(error))),
      reopened: (found) => log[found === 'deleted' ? 'warn' : 'info']({ found }, 'audit log reopened'),
    });
  }

  static async open(
    options: AuditOptions,
    config: Config,
    files: readonly PolicyFile[],
    log: Log,
  ): Promise<AuditTrail> {
    const { auditLog, auditMaxSize: maxBytes, auditKeep: keep, auditSync: sync, auditMaxTotal, clusterName } = options;
    const file = await LogFile.open(auditLog, { maxBytes, keep, sync });
    const tornBytes = file.tornBytes || undefined;
    const start: AuditEvent = { type: 'start', version: packageVersion(), tornBytes, ...policySummary(config, files) };
    const trail = new AuditTrail(file, start, clusterName, log);
    if (auditLog && auditMaxTotal) void trail.keepWithin(auditLog, auditMaxTotal, log);
    return trail;
  }

  get backlog(): number {
    return this.writer.backlog;
  }

  started(): void {
    if (this.start) this.writer.write(this.start);
    this.start = undefined;
  }

  policyChanged(config: Config, files: readonly PolicyFile[]): void {
    this.write({ type: 'policy', ...policySummary(config, files) });
  }

  baselineLoaded(snapshot: Snapshot): void {
    if (!this.recorded.has(snapshot)) this.write(baselineEvent(snapshot));
    this.recorded.add(snapshot);
  }

  write(event: AuditEvent): void {
    // Background work may finish after the stop.
    if (this.closing.signal.aborted) return;
    this.started();
    this.writer.write(event);
  }

  /** Resolves when every event so far is written, unless the disk is slow. */
  written(limitMs?: number): Promise<void> {
    return this.writer.written(limitMs);
  }

  reopen(): void {
    if (!this.start && !this.closing.signal.aborted) this.writer.reopen();
  }

  close(): Promise<void> {
    if (!this.start) this.writer.write({ type: 'stop' });
    this.closing.abort();
    return this.writer.close(CLOSE_MS);
  }

  private async keepWithin(path: string, maxBytes: number, log: Log): Promise<void> {
    const faults = new ErrorLog(log);
    const failed = (error: unknown): void =>
      faults.report('cannot delete old audit logs', new DisplayableError(causeOf(error)));
    const prune = async (): Promise<void> => {
      for (const file of await pruneLogs(path, maxBytes)) log.info({ file }, 'old audit log deleted');
    };
    await prune().catch(failed);
    await repeat(PRUNE_MS, this.closing.signal, prune, failed);
  }
}
