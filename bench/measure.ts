import { run } from '../dist/baseline/run.js';
import { cleanEnvironment } from '../dist/demo/daemon.js';
import { packageFile } from '../dist/policy/package-files.js';

export interface Figure {
  measure: string;
  value: string;
  target?: string;
  isMet?: boolean;
}

/** `directory` is its own, and is removed afterwards. */
export type Benchmark = (directory: string) => Promise<Figure[]>;

export interface Timed {
  seconds: number;
  status: number | null;
  stdout: string;
  stderr: string;
}

export const MAIN = packageFile('dist/cli/main.js');

const TIMEOUT_MS = 900_000;

/** The whole process, its start included. */
export async function timed(program: string, args: readonly string[], env: NodeJS.ProcessEnv = {}): Promise<Timed> {
  const startedAt = performance.now();
  const result = await run(program, args, { env: { ...cleanEnvironment(), ...env }, timeoutMs: TIMEOUT_MS });
  return { ...result, stdout: result.stdout.toString(), seconds: (performance.now() - startedAt) / 1000 };
}

export function percentile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length * share)] ?? Number.NaN;
}

/** A flag for Node.js, whose output `peakMebibytes` reads. */
export const PRINT_PEAK_MEMORY =
  '--import=data:text/javascript,process.on("exit",()=>console.error("maxRSS",process.resourceUsage().maxRSS))';

export function peakMebibytes(stderr: string): number {
  return Math.round(Number(/maxRSS (\d+)/.exec(stderr)?.[1]) / 1024);
}
