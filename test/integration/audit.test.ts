import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { chained, linkOf } from '../../src/audit/chain.js';
import { LogFile } from '../../src/audit/log-file.js';
import { pruneLogs } from '../../src/audit/retention.js';
import { verify } from '../../src/audit/verify.js';
import { AuditWriter } from '../../src/audit/writer.js';
import { driftgate } from '../support/cli.js';
import { tempDir, writeFiles } from '../support/files.js';
import { seeded } from '../support/forms.js';

const event = (second, fields = {}) => ({
  type: 'admission',
  time: `2026-01-05T09:00:${String(second).padStart(2, '0')}.000Z`,
  decision: 'deny',
  reason: 'manual-change',
  dryRun: false,
  operation: 'UPDATE',
  user: { username: 'dev@example.com', groups: [] },
  resource: { group: 'apps', kind: 'Deployment', namespace: 'shop', name: 'web' },
  changes: [{ path: 'spec.replicas' }],
  ...fields,
});
const events = (count) => Array.from({ length: count }, (_, second) => event(second));

/** One run of a writer. */
async function write(path, some, rotation = { maxBytes: Infinity }) {
  const file = await LogFile.open(path, rotation);
  const fail = (...args) => expect.unreachable(String(args));
  const writer = new AuditWriter(file, undefined, { unwritten: fail, unrotated: fail });
  for (const each of some) writer.write(each);
  await writer.close();
  return readFileSync(path, 'utf8').trimEnd().split('\n');
}
const linesFor = (some) => write(join(tempDir(), 'audit.jsonl'), some);
const filesIn = (directory) => readdirSync(directory).map((name) => join(directory, name));
const check = (paths, options) => verify(paths, { partial: false, heads: [], ...options });
const scratch = tempDir();
const checkLines = (lines, options) => check(filesIn(writeFiles(scratch, { log: `${lines.join('\n')}\n` })), options);

describe('the chain', async () => {
  const lines = await linesFor(events(8));

  test('runs through restarts and rotation, and its files verify in any order', async () => {
    const directory = tempDir();
    for (let run = 0; run < 3; run++) await write(join(directory, 'audit.jsonl'), events(10), { maxBytes: 2048 });
    const files = filesIn(directory);
    expect(files.length).toBeGreaterThan(5);
    const { fault, chains, events: count } = await check(files.toReversed());
    expect([fault, chains.length, count]).toEqual([undefined, 1, 30 + files.length - 1]);
    expect((await check(files.toSpliced(3, 1))).fault).toMatchObject({ type: 'dropped', file: files[4], line: 1 });
  });

  test('keeps as many rotated files as asked, and what is left verifies', async () => {
    const directory = tempDir();
    await write(join(directory, 'audit.jsonl'), events(30), { maxBytes: 1024, keep: 2 });
    expect(filesIn(directory)).toHaveLength(3);
    expect((await check(filesIn(directory))).fault).toBeUndefined();
  });

  test('a directory of many pods stays within its size, loses nothing else, and verifies', async () => {
    const others = { 'notes.jsonl': '{"a":1}\n'.repeat(2000), 'copy.txt': lines.join('\n') };
    const directory = tempDir(others);
    for (const pod of ['gone', 'old', 'new'])
      await write(join(directory, `${pod}.jsonl`), events(20), { maxBytes: 2048 });
    await Promise.all(['old', 'new'].map((pod) => pruneLogs(join(directory, `${pod}.jsonl`), 16_000)));
    const logs = filesIn(directory).filter((file) => !/notes|copy/.test(file));
    const size = logs.reduce((sum, file) => sum + statSync(file).size, 0);
    expect([size <= 16_000, size > 13_000, filesIn(directory).length - logs.length]).toEqual([true, true, 2]);
    expect(logs.join()).not.toContain('gone.jsonl');
    expect(await check(logs)).toMatchObject({ fault: undefined, chains: { length: 2 } });
  });

  test('goes on past a torn last line', async () => {
    const path = join(tempDir({ log: `${lines[0]}\n${lines[1].slice(0, 100)}` }), 'log');
    await write(path, events(1));
    expect(await check([path])).toMatchObject({ fault: undefined, torn: [{ line: 2 }], chains: [{ lastSeq: 2 }] });
  });

  test('names the line in which any one character was changed', async () => {
    await fc.assert(
      fc.asyncProperty(
        fc.nat(6),
        fc.nat(lines[0].length - 1),
        fc.constantFrom('x', '7', '"', ' '),
        async (row, at, char) => {
          fc.pre(lines[row][at] !== char);
          const { fault } = await checkLines(
            lines.with(row, lines[row].slice(0, at) + char + lines[row].slice(at + 1)),
          );
          expect(fault).toMatchObject({ line: row + 1 });
        },
      ),
      seeded(400),
    );
  });

  const rehashed = (line) =>
    chained(`${line.replace('deny', 'allow').replace(/,"instance".*/, '')}}`, linkOf(line)).line;

  test.each([
    ['edited', 8, lines.with(7, lines[7].replace('deny', 'allow'))],
    ['edited', 4, lines.with(3, rehashed(lines[3]))],
    ['dropped', 4, lines.toSpliced(3, 2)],
    ['dropped', 1, lines.slice(1)],
    ['reordered', 4, lines.with(3, lines[4]).with(4, lines[3])],
    ['reordered', 2, [lines[0], lines[7], ...lines.slice(1, 7)]],
    ['repeated', 5, lines.toSpliced(4, 0, lines[1])],
    ['unchained', 3, lines.toSpliced(2, 0, JSON.stringify({ v: 1, ...event(1) }))],
  ])('names the first line that was %s (%#)', async (type, line, changed) => {
    expect((await checkLines(changed)).fault).toMatchObject({ type, line });
  });

  test('shows a cut tail or a full rewrite only against a head that was kept', async () => {
    const heads = [linkOf(lines[6]).hash];
    expect((await checkLines(lines, { heads })).missingHeads).toEqual([]);
    for (const changed of [lines.slice(0, 5), await linesFor(events(8))]) {
      expect(await checkLines(changed, { heads })).toMatchObject({ fault: undefined, missingHeads: heads });
    }
  });

  test('lines that went to stderr fill their gap', async () => {
    const directory = tempDir({
      log: lines.toSpliced(3, 2).join('\n'),
      stderr: ['{"level":"error"}', ...lines.slice(3, 5)].join('\n'),
    });
    expect((await check(filesIn(directory))).fault).toBeUndefined();
  });

  test('`audit verify` prints the head, or the line and exit 1', async () => {
    const { instance, hash } = linkOf(lines[7]);
    const chain = (first) => `${instance}: events ${first} to 8, head ${hash}\n`;
    expect(await driftgate(['audit', 'verify'], { input: lines.join('\r\n') })).toEqual({
      status: 0,
      stdout: `${chain(1)}OK: 8 events in 1 chain\n`,
      stderr: '',
    });
    expect(await driftgate(['audit', 'verify', '-'], { input: lines.toSpliced(2, 1).join('\n') })).toMatchObject({
      status: 1,
      stdout: `stdin:3: dropped: event 3 of ${instance} is missing above this line\n${chain(1)}FAILED: 7 events in 1 chain\n`,
    });
    expect((await driftgate(['audit', 'verify', '--partial'], { input: lines.slice(3).join('\n') })).stdout).toContain(
      `${chain(4)}OK`,
    );
  });
});

describe('audit list', async () => {
  const user = (username) => ({ username, groups: [] });
  const first = await linesFor([
    event(1),
    event(3, { decision: 'allow', reason: 'gitops', user: user('argo') }),
    event(5, { decision: 'allow', resource: { group: '', kind: 'Namespace', name: 'prod' } }),
  ]);
  const second = await linesFor([event(2, { decision: 'allow' }), event(4, { decision: 'allow', dryRun: true })]);
  const cwd = tempDir({ a: first.join('\n'), 'b.gz': gzipSync(second.join('\n')) });
  const list = (args, options) => driftgate(['audit', 'list', ...args], { cwd, ...options });
  const secondsIn = ({ stdout }) =>
    stdout
      .split('\n')
      .filter(Boolean)
      .map((line) => new Date(JSON.parse(line).time).getUTCSeconds());

  test.each([
    [[], [1, 2, 3, 4, 5]],
    [['--user', 'ar*'], [3]],
    [['--namespace', 'prod'], [5]],
    [['--decision', 'deny,annotate'], [1]],
    [
      ['--reason', 'manual-change', '--decision', 'allow'],
      [2, 4, 5],
    ],
    [
      ['--since', '2026-01-05T10:00:02+01:00', '--until', '2026-01-05 09:00:04'],
      [2, 3],
    ],
    [['--since', '1s'], []],
  ])('merges plain and gzipped files by time, and %j selects %j', async (args, seconds) => {
    expect(secondsIn(await list(['a', 'b.gz', '-o', 'json', ...args]))).toEqual(seconds);
  });

  test('reads `kubectl logs` from stdin, and a PowerShell redirect', async () => {
    const logs = ['starting', '{"level":"info"}', ...first, '{"v":1,"ty']
      .map((line) => `[pod/gate/gate] 2026-01-05T09:00:00Z ${line}\r\n`)
      .join('');
    const piped = await list(['-o', 'json'], { input: logs });
    expect([piped.stdout, piped.stderr]).toEqual([
      `${first.join('\n')}\n`,
      'driftgate: skipped 1 unreadable event, the first at stdin:6\n',
    ]);
    expect(
      secondsIn(await list([join(tempDir({ log: Buffer.from(`\ufeff${logs}`, 'utf16le') }), 'log'), '-o', 'json'])),
    ).toEqual([1, 3, 5]);
  });

  test('reads an event whose keys were sorted', async () => {
    const input = JSON.stringify(Object.fromEntries(Object.entries(JSON.parse(first[0])).sort()));
    expect(secondsIn(await list(['-o', 'json'], { input }))).toEqual([1]);
  });

  test('prints a table', async () => {
    expect((await list(['a', '--until', '2026-01-05T09:00:04Z'])).stdout).toBe(
      `TIME                      DECISION  REASON         USER             OPERATION  OBJECT               DETAIL
2026-01-05T09:00:01.000Z  deny      manual-change  dev@example.com  UPDATE     Deployment shop/web  spec.replicas
2026-01-05T09:00:03.000Z  allow     gitops         argo             UPDATE     Deployment shop/web  spec.replicas
`,
    );
  });

  test('selects an object, leaves out empty syncs, and prints values as text', async () => {
    const changes = [{ path: '=a', from: '\u001b[2J', to: 'b;=1' }];
    const sync = { decision: 'allow', reason: 'gitops', changes: [] };
    const other = { resource: { group: '', kind: 'Service', namespace: 'shop', name: 'web' } };
    const input = (await linesFor([event(1, { changes }), event(2, sync), event(3, other)])).join('\n');
    const args = ['--object', 'deploy/web', '-n', 'shop', '--skip-empty-syncs', '-o', 'csv'];
    expect((await list(args, { input })).stdout.split('\n')).toEqual([
      'time,decision,reason,user,operation,object,detail,changes',
      `2026-01-05T09:00:01.000Z,deny,manual-change,dev@example.com,UPDATE,Deployment shop/web,'=a,"'=a: ""\\u001b[2J"" -> ""b;'=1"""`,
      '',
    ]);
  });

  test('--summary says who enforcing would block, dry runs aside', async () => {
    const { summary } = JSON.parse((await list(['a', 'b.gz', '--summary', '-o', 'json'])).stdout);
    expect(summary.map((row) => `${row.user} ${row.object} ${row.reason} ${row.blocked}/${row.count}`)).toEqual([
      'dev@example.com Deployment shop/web manual-change 2/3',
      'dev@example.com Namespace prod manual-change 1/1',
      'argo Deployment shop/web gitops 0/1',
    ]);
    expect((await list(['a', 'b.gz', '--summary'])).stdout).toMatch(
      /Enforcing blocks 3 requests here, from 1 user.\n$/,
    );
  });

  test("users' text stays text in a table and in a spreadsheet", async () => {
    const names = ['=1+1', ' +1', '-1', '@a', 'a;=1', 'a,"b"', 'a\n\u001b[2J\u009b'];
    const input = (await linesFor(names.map((name) => event(1, { user: user(name) })))).join('\n');
    const cells = (await list(['-o', 'csv'], { input })).stdout
      .split('\n')
      .slice(1, -1)
      .map((line) => /change,(.*),UPDATE/.exec(line)[1]);
    expect(cells).toEqual(["'=1+1", "' +1", "'-1", "'@a", `"a;'=1"`, '"a,""b"""', 'a\\u000a\\u001b[2J\\u009b']);
    for (const args of [[], ['--summary']]) expect((await list(args, { input })).stdout).toMatch(/^[\n -~]+$/);
  });

  test.each([
    [['none'], 'none: cannot read the log: no such file or directory'],
    [
      [join(tempDir({ cut: gzipSync(first.join('\n')).subarray(0, 60) }), 'cut')],
      'cannot read the log: unexpected end of file',
    ],
    [['-'], 'found no audit events'],
    [['a', '--since', '2026-02-30'], 'Expected a time'],
    [['a', '--decision', 'denied'], 'Expected allow, annotate, deny.'],
  ])('bad input is exit 2 and its cause (%#)', async (args, message) => {
    expect(await list(args, { input: 'hello' })).toEqual({
      status: 2,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  });
});
