// A child process that runs until it is stopped, with its output in a file.
import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { basename } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { DisplayableError } from '../util/errors.js';

const START_TIMEOUT_MS = 90_000;
const POLL_MS = 100;

const running = new Set<ChildProcess>();
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

export class Daemon {
  private readonly child: ChildProcess;
  private readonly ended: Promise<unknown>;

  constructor(
    private readonly program: string,
    args: readonly string[],
    private readonly logFile: string,
    env: NodeJS.ProcessEnv,
  ) {
    const log = openSync(logFile, 'a');
    this.child = spawn(program, args, { stdio: ['ignore', log, log], env });
    closeSync(log);
    running.add(this.child);
    this.ended = new Promise((resolve) => this.child.once('exit', resolve).once('error', resolve)).then(() =>
      running.delete(this.child),
    );
  }

  get pid(): number | undefined {
    return this.child.pid;
  }

  log(): string {
    return readFileSync(this.logFile, 'utf8');
  }

  /** Polls until `check` holds. A rejection counts as "not yet". */
  async waitUntil(what: string, check: () => Promise<boolean>, signal?: AbortSignal): Promise<void> {
    const giveUpAt = performance.now() + START_TIMEOUT_MS;
    while (!(await check().catch(() => false))) {
      signal?.throwIfAborted();
      const hasExited = !running.has(this.child);
      if (hasExited || performance.now() > giveUpAt) {
        const lastWords = this.log().trimEnd().split('\n').at(-1);
        const outcome = hasExited ? 'exited' : 'timed out';
        throw new DisplayableError(`${basename(this.program)} ${outcome} while waiting for ${what}: ${lastWords}`);
      }
      await setTimeout(POLL_MS);
    }
  }

  signal(name: NodeJS.Signals): void {
    this.child.kill(name);
  }

  /** Resolves to the exit status. */
  async stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<number | null> {
    this.signal(signal);
    await this.ended;
    return this.child.exitCode;
  }
}

/** Starts a server of the control plane, whose settings are all flags. */
export function startServer(program: string, flags: Record<string, string>, logFile: string): Daemon {
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
  // etcd 3.4 refuses to start on Arm unless told.
  const env = { ...cleanEnvironment(), ...(process.arch === 'arm64' && { ETCD_UNSUPPORTED_ARCH: 'arm64' }) };
  return new Daemon(program, args, logFile, env);
}

/** All are held open together, so that they differ. */
export async function freePorts(count: number): Promise<number[]> {
  const servers = Array.from({ length: count }, () => createServer());
  await Promise.all(servers.map((server) => new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve))));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => new Promise((resolve) => server.close(resolve))));
  return ports;
}

/** The user's own settings must not reach a throwaway cluster, nor send its loopback traffic to a proxy. */
export function cleanEnvironment(): NodeJS.ProcessEnv {
  const foreign = /^(?:DRIFTGATE_|ETCD_|KUBE|GIT_|(?:https?|all)_proxy$)/i;
  const kept = Object.entries(process.env).filter(([name]) => !foreign.test(name));
  // Demos, tests and benchmarks must neither read nor fill the user's cache.
  return { ...Object.fromEntries(kept), DRIFTGATE_NO_CACHE: 'true' };
}
