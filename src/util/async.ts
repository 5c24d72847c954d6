// Timers and background loops that end when an AbortSignal fires.
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

/** A background loop passes whatever its task throws to this, and carries on. */
export type OnError = (error: unknown) => void;

const RETRY_MS = 5000;

/** Returns a controller that any number of tasks may listen to. Node.js would warn of a leak after ten. */
export function sharedAbortController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** Resolves to true after the delay, or to false as soon as `signal` fires. */
export function pause(milliseconds: number, signal: AbortSignal | undefined): Promise<boolean> {
  return sleep(milliseconds, true, { signal }).catch(() => false);
}

/** Resolves when `signal` fires. */
export function untilStopped(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) =>
    signal.aborted ? resolve() : signal.addEventListener('abort', () => resolve(), { once: true }),
  );
}

/** Rejects as soon as `signal` fires. The work itself is not cancelled. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const stop = (): void => reject(signal.reason);
    if (signal.aborted) stop();
    signal.addEventListener('abort', stop);
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', stop));
  });
}

/** Waits for `work`, but no longer than this. The work itself is not cancelled. */
export async function within(milliseconds: number, work: Promise<void>): Promise<void> {
  if (milliseconds === Infinity) return work;
  let timer: NodeJS.Timeout | undefined;
  const timeUp = new Promise((resolve) => {
    timer = setTimeout(resolve, Math.max(milliseconds, 0));
  });
  await Promise.race([work, timeUp]).finally(() => clearTimeout(timer));
}

/** Runs `task` after each interval, never two at a time, until `signal` fires. */
export async function repeat(
  intervalMs: number,
  signal: AbortSignal,
  task: () => unknown,
  onError: OnError,
): Promise<void> {
  while (await pause(intervalMs, signal)) {
    try {
      await task();
    } catch (error) {
      onError(error);
    }
  }
}

/** A reconcile loop. It never runs twice at once, and all requests that arrive during a run share the next run. */
export class ReconcileLoop {
  private isDue = false;
  private wake: (() => void) | undefined;

  /** Asks for a run. */
  readonly trigger = (): void => {
    this.isDue = true;
    this.wake?.();
  };

  /** `task` resolves to the delay after which it runs again unasked. Runs are at least `gapMs` apart. */
  async run(gapMs: number, signal: AbortSignal, task: () => Promise<number>, onError: OnError): Promise<void> {
    signal.addEventListener('abort', this.trigger, { once: true });
    while (!signal.aborted) {
      this.isDue = false;
      let nextMs = RETRY_MS;
      try {
        nextMs = await task();
      } catch (error) {
        onError(error);
      }
      const timer = setTimeout(this.trigger, nextMs);
      await pause(gapMs, signal);
      if (!this.isDue && !signal.aborted) {
        await new Promise<void>((resolve) => {
          this.wake = resolve;
        });
      }
      clearTimeout(timer);
    }
  }
}
