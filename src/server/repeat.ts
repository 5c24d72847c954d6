import { setTimeout } from 'node:timers/promises';

/** Resolves to false at once if `signal` fires. */
export function pause(milliseconds: number, signal: AbortSignal): Promise<boolean> {
  return setTimeout(milliseconds, true, { signal }).catch(() => false);
}

/** Runs `task` after each interval, never two at a time, until `signal` fires. `task` must not reject. */
export async function repeat(intervalMs: number, signal: AbortSignal, task: () => unknown): Promise<void> {
  while (await pause(intervalMs, signal)) await task();
}
