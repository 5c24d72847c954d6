import { constants } from 'node:os';

export const STOP_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Fires on Ctrl-C, SIGTERM or a closed terminal. A second signal does not cut the clean-up short. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of STOP_SIGNALS) process.on(name, () => controller.abort());
  return controller.signal;
}

/** Ctrl-C does not reach git or a renderer, which run in groups of their own. Closing their source ends them. */
export async function closingOnSignal<T>(source: { close(): Promise<void> }, work: () => Promise<T>): Promise<T> {
  let closing: Promise<void> | undefined;
  const stop = (name: NodeJS.Signals): void => {
    closing ??= source.close().finally(() => process.exit(128 + constants.signals[name]));
  };
  for (const name of STOP_SIGNALS) process.on(name, stop);
  try {
    return await work();
  } finally {
    await closing;
    for (const name of STOP_SIGNALS) process.off(name, stop);
  }
}
