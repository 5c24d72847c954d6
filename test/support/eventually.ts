import { vi } from 'vitest';

/** Repeats `attempt` until it stops throwing. */
export const eventually = (attempt) => vi.waitFor(attempt, { timeout: 45_000, interval: 150 });
