import { join } from 'node:path';
import { run } from '../../src/baseline/run.js';
import { cleanEnvironment } from '../../src/demo/daemon.js';
import { ROOT, tempDir } from './files.js';

export const MAIN = join(ROOT, 'dist/cli/main.js');

/** Flags for `serve`: any free ports, on loopback. */
export const ON_LOOPBACK = ['--host', '127.0.0.1', '--port', '0', '--metrics-port', '0'];

/** Runs the built executable in an empty directory, with no cluster configured. */
export async function driftgate(args, { env, input, cwd = tempDir() } = {}) {
  const environment = { ...cleanEnvironment(), KUBECONFIG: join(cwd, 'no-cluster'), ...env };
  const { status, stdout, stderr } = await run(process.execPath, [MAIN, ...args], {
    env: environment,
    input,
    cwd,
    timeoutMs: 120_000,
  });
  return { status, stdout: stdout.toString(), stderr };
}
