// Runs Argo CD in a network namespace of its own, from which it can reach the API server and nothing else.
// A socket stays in the namespace that it was made in. So the child listens on the API server's port in there, and
// hands that socket to this process, which relays each connection to the real port.
import { type ChildProcess, spawn } from 'node:child_process';
import { connect, type Server, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { unshareArguments } from '../control-plane/network-namespace.js';
import { untilStopped } from '../util/async.js';
import { DisplayableError } from '../util/errors.js';
import { packageFile } from '../util/files.js';
import type { Report, StartRequest } from './argocd-main.js';

export class IsolatedArgoCd {
  private readonly child: ChildProcess;
  private readonly ended: Promise<unknown>;
  private relay: Server | undefined;

  constructor() {
    const command = [process.execPath, packageFile('dist/demo/argocd-main.js')];
    // In its own process group, Ctrl-C does not end it before it has stopped its servers.
    this.child = spawn('unshare', unshareArguments(command), { stdio: ['ignore', 2, 2, 'ipc'], detached: true });
    this.ended = new Promise((resolve) => this.child.once('exit', resolve).on('error', resolve));
  }

  /** Call `stop` even if this fails. */
  async start(request: StartRequest, signal: AbortSignal): Promise<void> {
    const ready = new Promise<void>((resolve, reject) => {
      const fail = (cause: string): void => reject(new DisplayableError(`Argo CD did not start: ${cause}`));
      void this.ended.then(() => fail('its process ended'));
      this.child.on('message', (report: Report, server: Server) => {
        if (report.type === 'listening')
          this.relay = server.on('connection', (socket) => forward(socket, request.apiPort));
        else if (report.type === 'failed') fail(report.cause);
        else resolve();
      });
    });
    this.child.send(request);
    await Promise.race([ready, untilStopped(signal)]);
    signal.throwIfAborted();
  }

  async stop(): Promise<void> {
    if (this.child.connected) this.child.disconnect();
    await this.ended;
    this.relay?.close();
  }
}

function forward(socket: Socket, port: number): void {
  // Argo CD reconnects after a failure, and reports it in its own log.
  pipeline(socket.setNoDelay(), connect({ port, host: '127.0.0.1', noDelay: true }), socket, () => {});
}
