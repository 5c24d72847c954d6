// The program that runs inside Argo CD's network namespace. It lives as long as its channel to the demo does.
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer, type Server } from 'node:net';
import { type ArgoCdOptions, ArgoCdProcesses } from '../control-plane/argocd.js';
import { causeOf } from '../util/errors.js';

export interface StartRequest extends ArgoCdOptions {
  apiPort: number;
}

/** `listening` comes with the server on the API server's port. */
export type Report = { type: 'listening' } | { type: 'ready' } | { type: 'failed'; cause: string };

function report(message: Report, server?: Server): Promise<unknown> {
  return new Promise((resolve) => process.send?.(message, server, resolve));
}

async function start(argo: ArgoCdProcesses, apiPort: number): Promise<void> {
  const server = createServer().listen(apiPort, '127.0.0.1');
  await once(server, 'listening');
  await report({ type: 'listening' }, server);
  server.close();
  await argo.start();
}

process.once('message', ({ apiPort, ...options }: StartRequest) => {
  const argo = new ArgoCdProcesses(options);
  process.once('disconnect', async () => {
    await argo.stop();
    // The repo server takes every permission off its clones, so only this namespace's root can remove them.
    rmSync(options.directory, { recursive: true, force: true, maxRetries: 3 });
    process.exit();
  });
  start(argo, apiPort).then(
    () => report({ type: 'ready' }),
    (error: unknown) => report({ type: 'failed', cause: causeOf(error) }),
  );
});
