import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { cleanEnvironment } from '../../src/control-plane/daemon.js';
import { run } from '../../src/util/process.js';
import { ROOT, tempDir } from './files.js';

export const MAIN = join(ROOT, 'dist/cli/main.js');

/** Flags for `serve`: any free ports, on loopback. */
export const ON_LOOPBACK = ['--host', '127.0.0.1', '--port', '0', '--metrics-port', '0'];

/** As `driftgate`, for a command that is still running when the test goes on. */
export function startDriftgate(args, env) {
  const child = spawn(process.execPath, [MAIN, ...args], { env: { ...cleanEnvironment(), ...env }, cwd: tempDir() });
  onTestFinished(() => child.kill('SIGKILL'));
  const running = { child, stdout: '', stderr: '', status: once(child, 'close').then(([status]) => status) };
  for (const name of ['stdout', 'stderr']) child[name].on('data', (chunk) => (running[name] += chunk));
  return running;
}

/** Runs the built executable in an empty directory, with no cluster configured. */
export async function driftgate(args, { env, input, cwd = tempDir(), main = MAIN } = {}) {
  const environment = { ...cleanEnvironment(), KUBECONFIG: join(cwd, 'no-cluster'), ...env };
  const { status, stdout, stderr } = await run(process.execPath, [main, ...args], {
    env: environment,
    input,
    cwd,
    timeoutMs: 120_000,
  });
  return { status, stdout: stdout.toString(), stderr };
}
