// Schedules a monitor's scans: at the start, at an interval, after a gap, and on each new commit, app or policy.

import { isDeepStrictEqual } from 'node:util';
import type { DesiredState } from '../../baseline/desired-state.js';
import { objectId } from '../../kube/key.js';
import { ReconcileLoop, repeat, untilStopped } from '../../util/async.js';
import type { Report } from '../report.js';
import { isSameDesiredState, type Monitor } from './monitor.js';

export interface ScanObserver {
  /** Called after each full scan. */
  scanned(report: Report, seconds: number): void;
  failed(error: unknown): void;
}

const CHECK_MS = 250;
const RETRY_MS = 5000;
/** Watches are checked this often, because a kind may be installed or permitted later. */
const COVER_MS = 30_000;
const MIN_SCAN_GAP_MS = 1000;
/** Planning goes through every object. Without this pause, a fleet that keeps changing would leave no time to load it. */
const PLAN_PAUSE_MS_PER_OBJECT = 0.05;

/** Resolves when `signal` fires, and never rejects. */
export async function scheduleScans(
  monitor: Monitor,
  intervalMs: number,
  observer: ScanObserver,
  signal: AbortSignal,
): Promise<void> {
  const [covering, scanning] = [new ReconcileLoop(), new ReconcileLoop()];
  const orRetry = (work: () => Promise<number>) => (): Promise<number> =>
    work().catch((error: unknown) => {
      if (!signal.aborted) observer.failed(error);
      return Math.min(RETRY_MS, intervalMs);
    });
  const scanAll = async (): Promise<number> => {
    const startedAt = performance.now();
    const report = await monitor.scan({ signal, skipWarnings: true });
    if (!signal.aborted) observer.scanned(report, (performance.now() - startedAt) / 1000);
    return intervalMs;
  };

  let covered: DesiredState | undefined;
  let isScanning = false;
  const cover = async (): Promise<number> => {
    const desired = monitor.desired();
    const isNew = !isSameDesiredState(desired, covered);
    // If this attempt fails, the next one asks for a full scan, which clears the reported failure.
    covered = undefined;
    if (isNew) monitor.forgetRemoved();
    const hasNewWatch = await monitor.cover();
    // A full scan is slow, so the objects that the commit changed are scanned first.
    if (isNew && monitor.hasScanned) await monitor.scan({ signal, skipWarnings: true, ids: touchedByCommit(monitor) });
    covered = desired;
    if (!isScanning) void scanning.run(MIN_SCAN_GAP_MS, signal, orRetry(scanAll), observer.failed);
    else if (isNew || hasNewWatch) scanning.trigger();
    isScanning = true;
    return Math.min(COVER_MS, intervalMs);
  };

  let noticed = monitor.desired();
  let pausedUntil = 0;
  monitor.onWatchRestart = scanning.trigger;
  void covering.run(0, signal, orRetry(cover), observer.failed);
  void repeat(
    CHECK_MS,
    signal,
    () => {
      monitor.expireConflicts();
      if (performance.now() < pausedUntil || isSameDesiredState(monitor.desired(), noticed)) return;
      noticed = monitor.desired();
      pausedUntil = performance.now() + PLAN_PAUSE_MS_PER_OBJECT * objectsIn(noticed);
      covering.trigger();
    },
    observer.failed,
  );
  await untilStopped(signal);
  monitor.close();
}

/** An app that has not loaded yet has objects only in its inventory. */
function objectsIn({ baseline, apps }: DesiredState): number {
  const listed = apps.all.reduce((sum, { inventory = [] }) => sum + inventory.length, 0);
  return Math.max(baseline.size, listed);
}

function touchedByCommit(monitor: Monitor): Set<string> {
  // Manifests are compared by value, because a renderer creates all of its objects again.
  const touched = monitor
    .desired()
    .baseline.all()
    .filter(({ key, manifest }) => !isDeepStrictEqual(monitor.store.lastComparedWith(key)?.manifest, manifest));
  return new Set(touched.map(({ key }) => objectId(key)));
}
