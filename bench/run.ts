// `npm run bench [NAME...]`. A target is a ratio from one run, or a bound on memory; a miss is exit 1.
import { mkdtemp, rm } from 'node:fs/promises';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { auditMemory } from './audit.js';
import { diffAgainstKubectl } from './diff.js';
import type { Benchmark } from './measure.js';
import { admissionDuringScan } from './scan.js';

const BENCHMARKS = new Map<string, Benchmark>([
  ['diff', diffAgainstKubectl],
  ['scan', admissionDuringScan],
  ['audit', auditMemory],
]);

const names = process.argv.length > 2 ? process.argv.slice(2) : [...BENCHMARKS.keys()];
console.log(`${availableParallelism()} cores of ${cpus()[0]?.model}, Node.js ${process.version}`);
for (const name of names) {
  const benchmark = BENCHMARKS.get(name);
  if (!benchmark) throw new Error(`no benchmark "${name}"; there are: ${[...BENCHMARKS.keys()].join(', ')}`);
  console.log(`\n${name}`);
  const directory = await mkdtemp(join(tmpdir(), 'driftgate-bench-'));
  try {
    for (const { measure, value, target, isMet } of await benchmark(directory)) {
      console.log(`  ${measure}: ${value}${target ? ` (target: ${target}; ${isMet ? 'met' : 'MISSED'})` : ''}`);
      if (target && !isMet) process.exitCode = 1;
    }
  } finally {
    await rm(directory, { recursive: true, force: true, maxRetries: 3 });
  }
}
