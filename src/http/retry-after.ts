// Waits as long as a busy server asks, within limits.
import { pause } from '../util/async.js';
import type { Incoming } from './client.js';

type Answer = Pick<Incoming, 'status' | 'headers'>;

const MAX_RETRIES = 10;
export const MAX_WAIT_MS = 60_000;

interface RetryOptions {
  /** A 429 means that nothing was done. After a 5xx, only a read is safe to repeat. */
  isRead: boolean;
  /** The wait after a 429 that names none. Without this, such an answer is final. */
  defaultMs?: number;
  signal?: AbortSignal;
}

/** The header is a number of seconds, or a date. */
export function retryAfterMs({ headers }: Pick<Answer, 'headers'>): number | undefined {
  const value = headers['retry-after']?.trim() ?? '';
  if (/^\d+(?:\.\d+)?$/.test(value)) return Number(value) * 1000;
  const date = /^[A-Z]/.test(value) ? Date.parse(value) : Number.NaN;
  return Number.isNaN(date) ? undefined : Math.max(date - Date.now(), 0);
}

/** Resolves to the last answer if the waits would add up to more than the limit, or if `signal` fires during one. */
export async function retryWhileBusy<T extends Answer>(
  send: () => Promise<T>,
  { isRead, defaultMs, signal }: RetryOptions,
): Promise<T> {
  let totalMs = 0;
  for (let retries = 0; ; retries++) {
    const answer = await send();
    const isThrottled = answer.status === 429;
    if (!isThrottled && !(isRead && answer.status >= 500)) return answer;
    const waitMs = retryAfterMs(answer) ?? (isThrottled ? defaultMs : undefined) ?? Infinity;
    totalMs += waitMs;
    // Requests that were turned away together should not all come back together.
    const jitter = 1 + Math.random() / 10;
    if (retries === MAX_RETRIES || totalMs > MAX_WAIT_MS || !(await pause(waitMs * jitter, signal))) return answer;
  }
}
