// Measures `driftgate audit list` and `verify` on a million events from two replicas.
import assert from 'node:assert';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import type { AdmissionEvent } from '../dist/audit/events.js';
import { LogFile } from '../dist/audit/log-file.js';
import { AuditWriter } from '../dist/audit/writer.js';
import type { Rig } from './cluster.js';
import { type Figure, MAIN, PRINT_PEAK_MEMORY, peakMebibytes } from './measure.js';

const EVENTS = 1_000_000;
const REPLICAS = 2;
const MAX_MEBIBYTES = 200;
const MAX_BACKLOG = 1000;
const NEWLINE = 10;

export async function auditMemory({ directory }: Rig): Promise<Figure[]> {
  const writeLogs = (name: string, eventAt: (index: number) => AdmissionEvent): Promise<string[]> =>
    Promise.all(
      Array.from({ length: REPLICAS }, (_, replica) =>
        writeLog(join(directory, `${name}-${replica}.jsonl`), replica, eventAt),
      ),
    );
  const files = await writeLogs('usual', sampleEvent);
  const bytes = (await Promise.all(files.map((file) => stat(file)))).reduce((sum, { size }) => sum + size, 0);
  const figures: Figure[] = [{ measure: 'input', value: `${EVENTS} events, ${Math.round(bytes / 2 ** 20)} MiB` }];
  const runs: [args: string[], minimumLines: number][] = [
    [['list'], EVENTS],
    [['list', '-o', 'json'], EVENTS],
    [['list', '-o', 'csv'], EVENTS],
    [['list', '--summary'], 1000],
    [['verify'], REPLICAS],
  ];
  for (const [args, minimumLines] of runs) figures.push(await measureListing(args, files, minimumLines));
  const distinct = await measureListing(['list', '--summary'], await writeLogs('distinct', distinctEvent), 1000);
  return [...figures, { ...distinct, measure: `${distinct.measure}, every user and object distinct` }];
}

/** The output is counted, and not kept. */
export async function measureListing(
  args: readonly string[],
  files: readonly string[],
  minimumLines: number,
): Promise<Figure> {
  const startedAt = performance.now();
  const child = spawn(process.execPath, [PRINT_PEAK_MEMORY, MAIN, 'audit', ...args, ...files]);
  let lines = 0;
  child.stdout.on('data', (chunk: Buffer) => {
    for (let at = chunk.indexOf(NEWLINE); at !== -1; at = chunk.indexOf(NEWLINE, at + 1)) lines++;
  });
  const [stderr, [status]] = await Promise.all([text(child.stderr), once(child, 'close')]);
  assert(status === 0 && lines >= minimumLines, `${lines} lines, exit ${status}: ${stderr}`);
  const peak = peakMebibytes(stderr);
  const value = `${peak} MiB at most, ${((performance.now() - startedAt) / 1000).toFixed(1)} s`;
  return {
    measure: `audit ${args.join(' ')}`,
    value,
    target: `under ${MAX_MEBIBYTES} MiB`,
    isMet: peak < MAX_MEBIBYTES,
  };
}

async function writeLog(path: string, replica: number, eventAt: (index: number) => AdmissionEvent): Promise<string> {
  const file = await LogFile.open(path, { maxBytes: Infinity, keep: undefined });
  const fail = (_: unknown, error: unknown): void => assert.ifError(error);
  const writer = new AuditWriter(file, undefined, { unwritten: fail, unrotated: assert.ifError });
  for (let index = replica; index < EVENTS; index += REPLICAS) {
    writer.write(eventAt(index));
    while (writer.backlog > MAX_BACKLOG) await setImmediate();
  }
  await writer.close();
  return path;
}

/** No two events share a user or an object, and every other one is a manual change that was admitted. */
function distinctEvent(index: number): AdmissionEvent {
  const event = sampleEvent(index);
  return {
    ...event,
    decision: index % 2 ? 'annotate' : 'allow',
    reason: index % 2 ? 'manual-change' : 'gitops',
    user: { username: `system:serviceaccount:preview-${index}:deployer`, groups: [] },
    resource: { ...event.resource, namespace: `preview-${index}` },
  };
}

/** 2,000 objects, each changed by a controller and by several of 70 people. */
function sampleEvent(index: number): AdmissionEvent {
  const isManual = index % 11 === 0;
  const name = `app-${index % 2000}`;
  return {
    type: 'admission',
    time: new Date(Date.UTC(2026, 0, 5) + index * 100).toISOString(),
    uid: `00000000-0000-4000-8000-${String(index).padStart(12, '0')}`,
    decision: isManual ? 'deny' : 'allow',
    reason: isManual ? 'manual-change' : 'gitops',
    mode: 'enforce',
    policy: 'default',
    dryRun: false,
    operation: 'UPDATE',
    user: { username: isManual ? `dev-${index % 70}@example.com` : 'controller', groups: ['system:authenticated'] },
    resource: { group: 'apps', kind: 'Deployment', namespace: 'shop', name },
    owner: { tool: 'argocd', name: 'shop' },
    baseline: { revision: '0'.repeat(40), file: `apps/${name}.yaml`, line: 1 },
    changes: [
      { path: 'spec.template.spec.containers[name=app].image', from: 'app:1', to: `app:${index}`, git: 'app:1' },
    ],
  };
}
