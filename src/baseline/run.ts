// Runs a program with an argument array, never through a shell, and within a time limit.
import { spawn } from 'node:child_process';
import { causeOf, InputError } from '../manifest/input-error.js';

export interface RunOptions {
  env: NodeJS.ProcessEnv;
  timeoutMs: number;
  cwd?: string;
  input?: string;
  signal?: AbortSignal;
}

export interface RunResult {
  /** Null if the program was ended by a signal. */
  status: number | null;
  timedOut: boolean;
  stdout: Buffer;
  stderr: string;
}

const MAX_STDERR = 64 * 1024;

export function run(program: string, args: readonly string[], options: RunOptions): Promise<RunResult> {
  const { env, cwd, input, timeoutMs, signal } = options;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    // A group of its own, so that the helpers it starts end with it, and none can prompt on the terminal.
    const child = spawn(program, args, { env, cwd, detached: true });
    const stdout: Buffer[] = [];
    let stderr = '';
    let timedOut = false;

    const kill = (): void => killGroup(child.pid, 'SIGKILL');
    const timer = setTimeout(() => {
      timedOut = true;
      kill();
    }, timeoutMs);
    signal?.addEventListener('abort', kill);

    child.stdout.on('data', (chunk: Buffer) => stdout.push(chunk));
    child.stderr.setEncoding('utf8').on('data', (chunk: string) => {
      if (stderr.length < MAX_STDERR) stderr += chunk;
    });
    // A program may exit before it has read its input; its status tells the story.
    child.stdin.on('error', () => {}).end(input);
    child.on('error', (error) => reject(new InputError(`cannot run ${program}: ${causeOf(error)}`)));
    child.on('close', (status) => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', kill);
      resolve({ status, timedOut, stdout: Buffer.concat(stdout), stderr });
    });
  });
}

export function killGroup(pid: number | undefined, signal: NodeJS.Signals): void {
  try {
    if (pid !== undefined) process.kill(-pid, signal);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
  }
}
