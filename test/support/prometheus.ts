import { execFileSync } from 'node:child_process';
import { describe, inject } from 'vitest';

export const describeWithPrometheus = describe.skipIf(!inject('promtool'));

export function promtool(args, cwd) {
  return execFileSync(inject('promtool'), args, { cwd, encoding: 'utf8', stdio: 'pipe' });
}
