// Limits the share of time that goes into a synchronous task which many callers ask for.

/** The pause after a run is this many times as long as the run. */
const PAUSE_PER_RUN = 20;
const MAX_PAUSE_MS = 500;

export class Paced {
  private due: { done: Promise<void>; start(): void } | undefined;
  private pausedUntil = 0;

  constructor(private readonly task: () => void) {}

  /** Resolves after the next run. All who ask during a pause share it. */
  next(): Promise<void> {
    if (this.due) return this.due.done;
    let start = (): void => {};
    const pause = new Promise<void>((resolve) => {
      start = resolve;
    });
    const waitMs = this.pausedUntil - performance.now();
    const timer = waitMs > 0 ? setTimeout(start, waitMs) : void start();
    const done = pause.then(() => {
      clearTimeout(timer);
      this.due = undefined;
      const startedAt = performance.now();
      this.task();
      const endedAt = performance.now();
      this.pausedUntil = endedAt + Math.min((endedAt - startedAt) * PAUSE_PER_RUN, MAX_PAUSE_MS);
    });
    this.due = { done, start };
    return done;
  }

  /** Ends the pause, for when no more callers are expected. */
  hurry(): void {
    this.pausedUntil = 0;
    this.due?.start();
  }
}
