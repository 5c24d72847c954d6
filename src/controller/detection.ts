// Continuous detection on the leader. It runs a monitor, and sends its findings to the audit log, notifications,
// PolicyReports and automatic restore.

import type { DetectionEvent } from '../audit/events.js';
import type { DeclaredRef } from '../baseline/declared.js';
import type { DesiredState } from '../baseline/desired-state.js';
import type { Api } from '../cluster/client.js';
import { liveCluster } from '../cluster/live-objects.js';
import { detectionEvent } from '../drift/audit-events.js';
import { sweptKinds } from '../drift/batches.js';
import { Doubts } from '../drift/doubts.js';
import type { DriftEvent, FieldConflictEvent, LiveEvent } from '../drift/monitor/events.js';
import { Monitor } from '../drift/monitor/monitor.js';
import { scheduleScans } from '../drift/monitor/schedule.js';
import type { Coverage, Report, ScanError } from '../drift/report.js';
import { EVERYTHING } from '../drift/scope.js';
import { describeObject, keyNamed } from '../kube/key.js';
import { eventNotification, type Notification, windowEndedNotification } from '../notify/messages.js';
import { describeWarning } from '../output/wording.js';
import { protectedKinds } from '../policy/drift-policy.js';
import { repeat } from '../util/async.js';
import { DisplayableError } from '../util/errors.js';
import { ErrorLog, type Log } from '../util/log.js';
import { AutoRestore, type RestoreEvent } from './auto-restore.js';
import { Windows } from './break-glass-watch.js';
import { Handover, type LeaderState } from './handover.js';
import { Notified } from './notified.js';
import { PolicyReports } from './policy-reports.js';
import { Writers } from './writers.js';

export interface DetectionOptions {
  scan: boolean;
  scanInterval: number;
  reports: boolean;
  serverDryRun: boolean;
  events: boolean;
  /** The name of the leader's Lease. Without one, nothing is handed over to the next leader. */
  lease?: string;
}

/** What detection needs from the process that runs it. Arguments and results are plain data, so they can cross threads. */
export interface DetectionHost {
  desired(): DesiredState;
  /** Checks the object's source again, unless it was checked a moment ago. */
  recheckSource(declared: DeclaredRef | undefined): Promise<void>;
  /** Checks the object's source now, and resolves to false if it cannot be read. */
  isSourceCurrent(declared: DeclaredRef): Promise<boolean>;
  /** Resolves to true if an admin has set the off switch. */
  isOff(): Promise<boolean>;
  /** Resolves to the key with which the webhook signs its notes on who made a write. */
  signingKey(): Promise<string>;
  audit(event: DetectionEvent): void;
  /** Undefined if no receiver is configured. */
  notify?: (notification: Notification | undefined) => void;
}

/** The values behind the detection metrics. */
export interface DetectionStatus {
  drifted: { namespace: string; cause: string }[];
  violations: { guardrail: string; rule: string }[];
  fights: number;
  errors: number;
  /** Undefined until a full scan has ended. */
  coverage: Coverage | undefined;
  lastScan: { endedAt: number; seconds: number; unchecked: number } | undefined;
}

const ROUND_MS = 500;
/** While a fleet loads, every app has a problem. */
const MAX_LOGGED_PROBLEMS = 20;

/** One instance runs for one term as leader. */
export class Detection {
  private readonly cluster: ReturnType<typeof liveCluster>;
  private readonly monitor: Monitor;
  private readonly reports: PolicyReports | undefined;
  private readonly windows = new Windows();
  private readonly notified = new Notified();
  private readonly handover: Handover | undefined;
  private readonly errorLog: ErrorLog;
  private last:
    | { report: Pick<Report, 'summary' | 'errors' | 'coverage'>; endedAt: number; seconds: number }
    | undefined;
  private isFailing = false;
  /** The warnings about Knative Services that have been logged. */
  private doubts: readonly string[] = [];

  constructor(
    api: Api,
    private readonly host: DetectionHost,
    private readonly options: DetectionOptions,
    private readonly log: Log,
  ) {
    this.errorLog = new ErrorLog(log);
    this.cluster = liveCluster(api);
    const writers = new Writers(api, host.signingKey, (error) =>
      this.errorLog.report('cannot read the Events that say who made a change', error),
    );
    this.monitor = new Monitor({
      cluster: this.cluster,
      scope: EVERYTHING,
      doubts: options.serverDryRun ? new Doubts(this.cluster) : undefined,
      desired: host.desired,
      recheckSource: host.recheckSource,
      nameUsers: options.events ? writers.named.bind(writers) : undefined,
      onEvent: (event) => this.onEvent(event),
      onInspection: (inspection) => this.notified.inspected(inspection, host.desired().baseline.isPartial),
      onWatchHealth: (cause, isFailing) => (isFailing ? log.error({ cause }, 'a watch is failing') : log.info(cause)),
    });
    this.reports = options.reports ? new PolicyReports(api, this.monitor, this.errorLog) : undefined;
    this.monitor.violations.onChange = this.reports?.loop.trigger;
    this.handover = options.lease ? new Handover(api, options.lease, this.errorLog) : undefined;
  }

  status(): DetectionStatus {
    const { store, violations: violating } = this.monitor;
    return {
      drifted: store.all().map(({ key, finding }) => ({ namespace: key.namespace, cause: finding.cause })),
      violations: violating
        .all()
        .flatMap(({ violations }) => violations.map(({ guardrail, rule }) => ({ guardrail, rule }))),
      fights: store.conflicts.all().length,
      errors: this.errors().length + Number(this.isFailing),
      coverage: this.last?.report.coverage,
      lastScan: this.last && {
        endedAt: this.last.endedAt,
        seconds: this.last.seconds,
        unchecked: this.last.report.summary.unchecked,
      },
    };
  }

  /** Resolves when `term` fires. */
  async run(term: AbortSignal): Promise<void> {
    const { isOff, isSourceCurrent } = this.host;
    const autoRestore = new AutoRestore({
      cluster: this.cluster,
      monitor: this.monitor,
      windows: this.windows,
      isOff,
      isSourceCurrent,
      // Otherwise a window that has just ended would seem to have left no drift.
      beforeWrite: () => this.checkWindows(term),
      record: (event) => this.restored(event),
    });
    await Promise.all([this.reports?.start(term), this.takeOver(autoRestore)]);
    const handingOver = this.handover?.keep(() => this.stateToHandOver(autoRestore), term);
    const everyRound = (failure: string, task: () => unknown): Promise<void> =>
      repeat(ROUND_MS, term, task, (error) => this.errorLog.report(failure, error));
    void everyRound('cannot check break-glass windows', () => this.checkWindows(term));
    const restores = everyRound('cannot restore', () => this.restoresAny && autoRestore.round(term));
    const failed = (error: unknown): void => {
      this.isFailing = true;
      this.errorLog.report('cannot scan for drift', error);
    };
    const observer = { scanned: this.scanned.bind(this), failed };
    await scheduleScans(this.monitor, this.options.scanInterval, observer, term);
    await Promise.all([restores, handingOver]);
  }

  private async takeOver({ stopped }: AutoRestore): Promise<void> {
    const state = await this.handover?.read();
    if (!state) return;
    this.monitor.store.conflicts.resume(state.fields, Date.now());
    this.notified.resume(state, Date.now());
    for (const id of state.stopped) stopped.add(id);
  }

  private stateToHandOver({ stopped }: AutoRestore): LeaderState {
    const { store } = this.monitor;
    const notified = this.notified.saved(this.host.notify ? store.all() : [], Date.now());
    return { fields: store.conflicts.saved(), stopped: [...stopped], ...notified };
  }

  private onEvent(event: LiveEvent): void {
    const { host, log } = this;
    if (event.type === 'gap') log.warn({ cause: event.message }, 'changes may have been missed; scanning again');
    if (event.type !== 'drift' && event.type !== 'fight') return;
    host.audit(detectionEvent(event));
    if (host.notify) this.notify(event);
    this.reports?.loop.trigger();
  }

  private notify(event: DriftEvent | FieldConflictEvent): void {
    const open = event.type === 'drift' && this.monitor.store.find(keyNamed(event.finding.resource));
    if (event.type === 'drift' && open) {
      this.windows.note(open, new Date());
      // A leader that handed nothing over has notified people of what it put in the reports.
      if (this.notified.wasKnown(open) ?? (event.foundBy === 'scan' && this.reports?.hasPublished(open))) return;
    }
    if (event.type === 'drift' && !open) this.notified.forget(keyNamed(event.finding.resource));
    const notification = eventNotification(event);
    if (notification && (!this.handover || this.notified.take(notification, Date.now())))
      this.host.notify?.(notification);
  }

  private get restoresAny(): boolean {
    return this.host.desired().policies.some(({ autoRestore }) => autoRestore.causes.length > 0);
  }

  private scanned({ summary, errors, coverage, warnings }: Report, seconds: number): void {
    const { log } = this;
    const hasChanged =
      JSON.stringify([summary, errors]) !== JSON.stringify([this.last?.report.summary, this.last?.report.errors]);
    this.last = { report: { summary, errors, coverage }, endedAt: Date.now(), seconds };
    this.isFailing = false;
    const unchecked = [...errors, ...warnings.filter(({ type }) => type === 'not-checked')];
    const skipped = unchecked.length > 0 ? firstMessagesOf(unchecked) : undefined;
    if (hasChanged && summary.objects > 0) log.info({ ...summary, skipped, seconds: Math.round(seconds) }, 'scanned');
    const doubts = warnings
      .filter(({ type }) => type === 'not-ready' || type === 'pinned-revision')
      .map(describeWarning);
    for (const message of doubts.filter((each) => !this.doubts.includes(each))) log.warn(message);
    this.doubts = doubts;
    const problems = firstMessagesOf(this.errors());
    if (problems.length > 0) this.errorLog.report('the scan is incomplete', new DisplayableError(problems.join('; ')));
    this.reports?.loop.trigger();
  }

  /** The chart lets the gate read only the protected and guarded kinds, so a 403 for another kind is not an error. */
  private errors(): ScanError[] {
    const { policies, guardrails } = this.host.desired();
    const kinds = [...protectedKinds(policies), ...sweptKinds(guardrails)];
    const all = [...(this.last?.report.errors ?? []), ...this.monitor.watchErrors];
    return [...new Map(all.map((error) => [error.message, error])).values()].filter(
      ({ type, kind = '' }) => type !== 'forbidden' || kinds.includes(kind),
    );
  }

  private checkWindows(term: AbortSignal): void {
    const { notify } = this.host;
    const { policies } = this.host.desired();
    const isNeeded = notify || this.restoresAny;
    if (isNeeded && policies.some(({ breakGlass }) => breakGlass.groups.length > 0))
      this.windows.watchNamespaces(this.cluster, this.monitor.health, term);
    if (!notify) return;
    for (const ended of this.windows.ended(this.monitor.store.all(), new Date())) {
      notify(windowEndedNotification(ended.window, ended.findings));
    }
  }

  private restored(event: RestoreEvent): void {
    const { host, log } = this;
    host.audit(event);
    const fields = { object: describeObject(event.resource), cause: event.error };
    if (event.action === 'restored')
      log.info(fields, event.basis === 'rendered' ? 'restored from Git' : `restored to the ${event.basis} values`);
    else log.warn(fields, 'not restored');
  }
}

function firstMessagesOf(problems: readonly { message: string }[]): string[] {
  const first = problems.slice(0, MAX_LOGGED_PROBLEMS).map(({ message }) => message);
  return problems.length > first.length ? [...first, `and ${problems.length - first.length} more`] : first;
}
