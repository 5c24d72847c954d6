// `driftgate audit list` and `driftgate audit verify`.
import { fstatSync } from 'node:fs';
import { FAILED_OPEN } from '../../audit/api/event.js';
import { newApiReading } from '../../audit/api/reader.js';
import { Authors } from '../../audit/authors.js';
import { listEvents } from '../../audit/listing.js';
import { Namesakes, parseObjectPattern } from '../../audit/objects.js';
import { Proposal } from '../../audit/proposal.js';
import { csvRowOf, type Filter, objectsIn, type Row, rowOf, selects } from '../../audit/query.js';
import type { LoggedEvent } from '../../audit/reader.js';
import { OTHER_USERS, Summary, type SummaryRow } from '../../audit/summary.js';
import { verify } from '../../audit/verify.js';
import { loadConfig } from '../../policy/load.js';
import { DisplayableError, formatPlace } from '../../util/errors.js';
import { parseGlob } from '../../util/glob.js';
import { formatCsv, Table } from '../../util/table.js';
import { plural, printable } from '../../util/text.js';
import { writeYaml } from '../../yaml/write.js';
import { limitHeapGrowth } from '../heap.js';
import { filesOrStdin } from '../targets.js';
import { EXIT, Progress, printJson, printLines, printNote, printStream } from '../terminal.js';

export interface AuditListFlags {
  type?: string[];
  user?: string[];
  namespace?: string[];
  object?: string[];
  skipEmptySyncs?: boolean;
  decision?: string[];
  reason?: string[];
  since?: number;
  until?: number;
  summary?: boolean;
  output: 'text' | 'json' | 'csv' | 'yaml';
}

export interface AuditVerifyFlags {
  partial?: boolean;
  head?: string[];
  output: 'text' | 'json';
}

const COLUMNS: (keyof Row)[] = ['time', 'decision', 'reason', 'user', 'operation', 'object', 'detail'];
const CSV_COLUMNS = [...COLUMNS, 'changes'] as const;
const SUMMARY_COLUMNS: Exclude<keyof SummaryRow, 'folded'>[] = ['count', 'blocked', 'user', 'object', 'reason', 'last'];

export async function listAudit(files: readonly string[], flags: AuditListFlags): Promise<void> {
  if (flags.output === 'yaml' && !flags.summary)
    throw new DisplayableError('-o yaml prints a policy, and needs --summary');
  const filter: Filter = {
    types: flags.type,
    users: flags.user?.map(parseGlob),
    namespaces: flags.namespace?.map(parseGlob),
    objects: flags.object?.map(parseObjectPattern),
    skipsEmptySyncs: flags.skipEmptySyncs,
    decisions: flags.decision,
    reasons: flags.reason,
    since: flags.since,
    until: flags.until,
  };
  limitHeapGrowth();
  const reading = newApiReading();
  const authors = new Authors();
  const namesakes = filter.objects && new Namesakes(filter.objects);
  async function* selected(): AsyncGenerator<LoggedEvent[]> {
    for await (const batch of listEvents(filesOrStdin(files), reading, printNote)) {
      if (namesakes) for (const key of batch.flatMap(({ fields }) => objectsIn(fields))) namesakes.add(key);
      yield batch.map((event) => authors.named(event)).filter((event) => selects(filter, event));
    }
    // Passing the wrong file must not look like an empty log.
    if (reading.events === 0) throw new DisplayableError('found no audit events');
  }

  // A program at the end of a pipe may be printing to the same terminal.
  const isPiped = !flags.summary && !process.stdout.isTTY && !fstatSync(process.stdout.fd).isFile();
  await new Progress().during(
    () => (reading.events > 0 && !isPiped ? `Reading ${plural(reading.events, 'event')} ...` : undefined),
    () => (flags.summary ? printSummary(selected(), flags.output) : printStream(formatted(selected(), flags.output))),
  );
  if (namesakes?.hint) printNote(namesakes.hint);
  const { count, first } = reading.unreadable;
  if (count > 0) printNote(`skipped ${plural(count, 'unreadable event')}, the first at ${first}`);
}

async function* formatted(
  batches: AsyncIterable<LoggedEvent[]>,
  output: AuditListFlags['output'],
): AsyncGenerator<string> {
  const table = new Table();
  let header: (readonly string[])[] = [output === 'csv' ? CSV_COLUMNS : COLUMNS.map((name) => name.toUpperCase())];
  for await (const events of batches) {
    if (events.length === 0) continue;
    if (output === 'json') {
      yield events.map(({ text }) => `${printable(text.replace(/[\t\r]/g, ' '))}\n`).join('');
      continue;
    }
    const cells =
      output === 'csv'
        ? events.map(csvRowOf).map((row) => CSV_COLUMNS.map((name) => row[name]))
        : events.map(rowOf).map((row) => COLUMNS.map((name) => row[name]));
    const rows = [...header, ...cells];
    header = [];
    yield output === 'csv' ? formatCsv(rows) : table.format(rows);
  }
  if (output === 'csv') yield formatCsv(header);
  else if (output === 'text' && header.length > 0) printNote('no event matches');
}

async function printSummary(batches: AsyncIterable<LoggedEvent[]>, output: AuditListFlags['output']): Promise<void> {
  const summary = new Summary();
  const proposal = new Proposal(loadConfig([]).policies);
  for await (const events of batches) {
    for (const event of events) {
      summary.add(event);
      proposal.add(event);
    }
  }
  const [policy, { uncovered }] = [proposal.document(), proposal];
  const caveat = `${plural(uncovered, 'request')} by automation may need more than a delegation. List them with --reason manual-change,foreign-manager.`;
  if (output === 'yaml') {
    if (uncovered > 0) printNote(caveat);
    return policy ? printStream([writeYaml(policy)]) : printNote('no delegation would admit a request that was denied');
  }
  const [rows, unreviewed] = [summary.sorted(), summary.unreviewed || undefined];
  const unenforced = rows.reduce((sum, row) => sum + row.unenforced, summary.unattributed);
  const folded = rows.reduce((sum, row) => sum + (row.folded ? row.count : 0), 0) || undefined;
  if (output === 'json') return printJson({ v: 1, summary: rows, unenforced, unreviewed, folded, policy, uncovered });
  const folding =
    folded &&
    `There are too many users and objects for a row each, so the rows for other objects hold ${plural(folded, 'request')}. Narrow the query to see those apart.`;

  // The column comes last and only when it is needed, so that scripts that read the others by position keep working.
  const columns = unenforced > 0 ? [...SUMMARY_COLUMNS, 'unenforced' as const] : SUMMARY_COLUMNS;
  const cells = rows.map((row) => columns.map((name) => row[name]));
  if (output === 'csv' && folding) printNote(folding);
  if (output === 'csv') return printStream([formatCsv([columns, ...cells])]);
  const blocked = rows.filter((row) => row.blocked > 0);
  const requests = plural(
    blocked.reduce((sum, row) => sum + row.blocked, 0),
    'request',
  );
  const names = new Set(blocked.map(({ user }) => user));
  const users = `${names.delete(OTHER_USERS) ? 'at least ' : ''}${plural(names.size || 1, 'user')}`;
  const hasFailedOpen = rows.some(({ reason }) => reason === FAILED_OPEN);
  const selection = `--type late,refused${hasFailedOpen ? `, and with --reason ${FAILED_OPEN}` : ''}`;
  return printStream([
    new Table().format([columns.map((name) => name.toUpperCase()), ...cells]),
    blocked.length > 0
      ? `\nEnforcing blocks ${requests} here, from ${users}.\n`
      : '\nEnforcing blocks none of these.\n',
    folding ? `${folding}\n` : '',
    unenforced > 0
      ? `${plural(unenforced, 'request')} got a late answer or none, and may have been admitted. List them with ${selection}.\n`
      : '',
    unreviewed
      ? `The API server's log has ${plural(unreviewed, 'more write')}, which the gate did not review. List them without --summary.\n`
      : '',
    uncovered > 0 ? `${caveat}\n` : '',
    policy
      ? `\nThis would admit the automation among them. Review it, and add it to --policy (-o yaml prints only this):\n\n---\n${writeYaml(policy)}`
      : '',
  ]);
}

export async function verifyAudit(files: readonly string[], flags: AuditVerifyFlags): Promise<void> {
  const result = await verify(filesOrStdin(files), { partial: flags.partial ?? false, heads: flags.head ?? [] });
  const { events, chains, torn, fault, missingHeads } = result;
  if (events === 0 && missingHeads.length === 0) throw new DisplayableError('found no audit events');
  const isIntact = !fault && missingHeads.length === 0;
  process.exitCode = isIntact ? EXIT.clean : EXIT.drift;
  if (flags.output === 'json') return printJson({ v: 1, intact: isIntact, ...result });

  printLines([
    ...(fault ? [`${formatPlace(fault)}: ${fault.type}: ${fault.message}`] : []),
    ...missingHeads.map((head) => `${head} is in no chain: the log was cut short or rewritten`),
    ...torn.map((place) => `${formatPlace(place)}: an unfinished line, as a crash leaves one`),
    ...chains.map(
      ({ instance, firstSeq, lastSeq, head }) => `${instance}: events ${firstSeq} to ${lastSeq}, head ${head}`,
    ),
    `${isIntact ? 'OK' : 'FAILED'}: ${plural(events, 'event')} in ${plural(chains.length, 'chain')}`,
  ]);
}
