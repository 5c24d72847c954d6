/** Fires on Ctrl-C, SIGTERM or a closed terminal. A second signal does not cut the clean-up short. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => controller.abort());
  return controller.signal;
}
