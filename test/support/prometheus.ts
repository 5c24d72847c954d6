import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { describe, inject } from 'vitest';

export const prometheusDirectory = inject('prometheusDirectory');
export const describeWithPrometheus = describe.skipIf(!prometheusDirectory);

export function promtool(args, cwd) {
  return execFileSync(join(prometheusDirectory, 'promtool'), args, { cwd, encoding: 'utf8', stdio: 'pipe' });
}
