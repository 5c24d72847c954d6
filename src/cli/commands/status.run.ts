// Runs `status`, which scans each context once, and prints the apps and the coverage in place of the findings.

import { liveCluster } from '../../cluster/live-objects.js';
import type { Report, ScanError } from '../../drift/report.js';
import { policyKindProblems } from '../../drift/unserved-kinds.js';
import { formatStatusReport } from '../../output/status.js';
import { DisplayableError } from '../../util/errors.js';
import { maskUrlCredentials } from '../../util/redact.js';
import { printable } from '../../util/text.js';
import { type ScanFlags, withScan } from '../session.js';
import { EXIT, printErrors, printJson } from '../terminal.js';

export interface StatusFlags extends Omit<ScanFlags, 'context'> {
  context?: string[];
  output: 'text' | 'json';
}

interface Status {
  /** A context that could not be scanned has only its errors. */
  json: Partial<Pick<Report, 'apps' | 'coverage' | 'windows'>> & { warnings?: readonly string[]; errors: ScanError[] };
  text: string;
  exitCode: number;
}

export async function status(flags: StatusFlags): Promise<void> {
  const { context: contexts = [], output } = flags;
  if (contexts.length > 1) return statusOfSeveral([...new Set(contexts)], flags);
  const { json, text, exitCode } = await statusOf({ ...flags, context: contexts[0] });
  if (output === 'json') printJson({ v: 1, ...json });
  else process.stdout.write(text);
  printErrors(
    json.errors.map(({ message }) => message),
    output,
  );
  process.exitCode = exitCode;
}

async function statusOfSeveral(contexts: readonly string[], flags: StatusFlags): Promise<void> {
  const all = await Promise.all(
    contexts.map(async (context) => ({ context, ...(await statusOf({ ...flags, context }).catch(failure)) })),
  );
  if (flags.output === 'json') printJson({ v: 1, clusters: all.map(({ context, json }) => ({ context, ...json })) });
  else process.stdout.write(all.map(({ context, text }) => `Context ${printable(context)}\n\n${text}`).join('\n'));
  printErrors(
    all.flatMap(({ context, json }) => json.errors.map(({ message }) => `${context}: ${message}`)),
    flags.output,
  );
  process.exitCode = Math.max(...all.map(({ exitCode }) => exitCode));
}

async function statusOf(flags: ScanFlags): Promise<Status> {
  const { report, kinds } = await withScan(
    [],
    { ...flags, needsOnlyReport: true },
    async ({ api, desired, report }) => ({
      report,
      kinds: await policyKindProblems(liveCluster(api), desired),
    }),
  );
  const { apps, coverage, windows, findings } = report;
  const [errors, { warnings }] = [[...report.errors, ...kinds.errors], kinds];
  return {
    json: { apps, coverage, windows, warnings, errors },
    text: formatStatusReport({ ...report, errors }, warnings),
    exitCode: errors.length > 0 ? EXIT.error : findings.length > 0 ? EXIT.drift : EXIT.clean,
  };
}

function failure(error: unknown): Status {
  if (!(error instanceof DisplayableError)) throw error;
  const message = maskUrlCredentials(error.message);
  return {
    json: { errors: [{ type: 'cluster', message }] },
    text: `error: ${printable(message)}\n`,
    exitCode: EXIT.error,
  };
}
