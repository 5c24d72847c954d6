// `npm run bench [NAME...]`. Each target is a ratio within one run, or a memory limit. Missing one exits with 1.

import { mkdtemp, rm } from 'node:fs/promises';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { admissionBesideRivals } from './admission.js';
import { apiAuditMemory } from './api-audit.js';
import { auditMemory } from './audit.js';
import { decisionsBySize, reloadOfOneFile } from './baseline.js';
import { Rig } from './cluster.js';
import { diffAgainstKubectl, diffBySize } from './diff.js';
import { exactness } from './exactness.js';
import { listOfFixtures } from './fixtures.js';
import { historyByDepth } from './history.js';
import { largeReviews } from './large.js';
import { longLists } from './lists.js';
import { appsAgainstOneSource } from './many-apps.js';
import type { Figure } from './measure.js';
import { memoryOfRoles, soak, tenfold } from './memory.js';
import { pageBySize } from './page.js';
import { plansBySize } from './plan.js';
import { oneCommit, secondDiff } from './renderings.js';
import { admissionDuringScan } from './scan.js';
import { snapshotsBySize } from './snapshot.js';
import { startUp } from './start.js';
import { syncsByArgoCd } from './sync.js';
import { uiBySize } from './ui.js';
import { editsToValues } from './values.js';
import { writesThroughApiServer } from './write.js';

const BENCHMARKS = new Map<string, (rig: Rig) => Promise<Figure[]>>([
  ['exactness', exactness],
  ['admission', admissionBesideRivals],
  ['sync', syncsByArgoCd],
  ['write', writesThroughApiServer],
  ['size', decisionsBySize],
  ['reload', reloadOfOneFile],
  ['fixtures', listOfFixtures],
  ['memory', memoryOfRoles],
  ['soak', soak],
  ['tenfold-webhook', (rig) => tenfold(rig, 'webhook')],
  ['tenfold-controller', (rig) => tenfold(rig, 'controller')],
  ['tenfold-diff', (rig) => tenfold(rig, 'drifted')],
  ['scan', admissionDuringScan],
  ['diff', diffAgainstKubectl],
  ['diff-size', diffBySize],
  ['apps', (rig) => appsAgainstOneSource(rig, 200)],
  ['apps-size', (rig) => appsAgainstOneSource(rig, 2000)],
  ['cache', (rig) => secondDiff(rig, 50, 3)],
  ['cache-size', (rig) => secondDiff(rig, 500, 1)],
  ['commit', (rig) => oneCommit(rig, 500)],
  ['lists', longLists],
  ['large', largeReviews],
  ['audit', auditMemory],
  ['api-audit', apiAuditMemory],
  ['snapshot', snapshotsBySize],
  ['plan', plansBySize],
  ['history', historyByDepth],
  ['values', editsToValues],
  ['ui', uiBySize],
  ['page', pageBySize],
  ['start', startUp],
]);

const names = process.argv.length > 2 ? process.argv.slice(2) : [...BENCHMARKS.keys()];
console.log(`${availableParallelism()} cores of ${cpus()[0]?.model}, Node.js ${process.version}`);
for (const name of names) {
  const benchmark = BENCHMARKS.get(name);
  if (!benchmark) throw new Error(`no benchmark "${name}"; there are: ${[...BENCHMARKS.keys()].join(', ')}`);
  console.log(`\n${name}`);
  const directory = await mkdtemp(join(tmpdir(), 'driftgate-bench-'));
  const rig = new Rig(directory);
  try {
    for (const { measure, value, target, isMet, details = [] } of await benchmark(rig)) {
      console.log(`  ${measure}: ${value}${target ? ` (target: ${target}; ${isMet ? 'met' : 'MISSED'})` : ''}`);
      for (const line of details) console.log(`    ${line}`);
      if (target && !isMet) process.exitCode = 1;
    }
  } finally {
    await rig.stop();
    await rm(directory, { recursive: true, force: true, maxRetries: 3 });
  }
}
