// Runs `watch`, which streams drift events, or gives a verdict on a command.

import { setMaxListeners } from 'node:events';
import { constants } from 'node:fs';
import { access, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { FRESH_MS, RECHECK_WAIT_MS } from '../../baseline/tracker.js';
import { KnativeConfigWatch } from '../../cluster/knative-config.js';
import { liveCluster } from '../../cluster/live-objects.js';
import { KNATIVE_NAMESPACE, type KnativeConfig } from '../../compare/knative/config.js';
import { withInfrastructure } from '../../drift/infrastructure.js';
import type { LiveEvent } from '../../drift/monitor/events.js';
import { Monitor } from '../../drift/monitor/monitor.js';
import { Scaling } from '../../drift/monitor/scaling.js';
import { scheduleScans } from '../../drift/monitor/schedule.js';
import type { Report } from '../../drift/report.js';
import { toHtml } from '../../output/html/to-html.js';
import { describeEvent, describeSources, describeSummary } from '../../output/wording.js';
import { eventLines, formatRunResult, runResultPage } from '../../tools/watch-run/output.js';
import {
  judgeRun,
  observe,
  parseRunResult,
  type Run,
  type RunResult,
  runUnobserved,
} from '../../tools/watch-run/run.js';
import { repeat } from '../../util/async.js';
import { causeOf, DisplayableError } from '../../util/errors.js';
import { packageVersion } from '../../util/files.js';
import { stringifyJson } from '../../util/json.js';
import { decodeText } from '../../util/text.js';
import { ForegroundCommand } from '../foreground.js';
import { checkInfrastructure, checkInfrastructureAgain } from '../infrastructure.js';
import { hasInfrastructure, type InfrastructureFlags } from '../infrastructure-flags.js';
import { type ScanFlags, type Session, withSession } from '../session.js';
import { stopSignal } from '../signals.js';
import { EXIT, printErrors, printJson, printLines, printNote, wantsColour } from '../terminal.js';

export interface WatchFlags extends ScanFlags, InfrastructureFlags {
  poll: number;
  save?: string;
  show?: string;
  output: 'text' | 'json' | 'html';
}

const SCAN_INTERVAL_MS = 600_000;

/** `command` is undefined if there was no `--`. */
export async function watch(
  targets: readonly string[],
  command: readonly string[] | undefined,
  flags: WatchFlags,
  wantsCluster: boolean,
): Promise<void> {
  if (flags.show) {
    if (command || flags.save)
      throw new DisplayableError('--show prints a saved verdict, and takes no command and no --save');
    return showVerdict(flags.show, flags);
  }
  if (command && !command[0]) throw new DisplayableError('no command follows --');
  if (command) return watchRun(targets, command, flags, wantsCluster);
  if (hasInfrastructure(flags)) {
    throw new DisplayableError('--terraform and --pulumi cannot be streamed; give a command after --, or use diff');
  }
  if (flags.save || flags.output === 'html') {
    throw new DisplayableError(`${flags.save ? '--save' : '-o html'} is for a verdict, which needs a command after --`);
  }
  return withSession(targets, flags, (session) => stream(session, flags), true);
}

async function stream({ api, tracker, discovery, doubts, scope, progress }: Session, flags: WatchFlags): Promise<void> {
  progress.clear();
  // When a reader such as `head` closes the pipe, the watch ends as it does on Ctrl-C.
  const pipeClosed = new AbortController();
  process.stdout.once('error', () => pipeClosed.abort());
  const signal = AbortSignal.any([stopSignal(), pipeClosed.signal]);
  setMaxListeners(0, signal);

  const print = (event: LiveEvent): void => {
    if (flags.output === 'json') printLines([stringifyJson({ v: 1, ...event })]);
    else process.stdout.write(`${eventLines(event, wantsColour()).join('\n')}\n`);
  };
  const cluster = liveCluster(api);
  const monitor = new Monitor({
    cluster,
    scope,
    doubts,
    watchesPods: true,
    desired: () => tracker.current,
    recheckSource: (declared) => tracker.refreshFor(declared, FRESH_MS, RECHECK_WAIT_MS),
    onEvent: print,
    onWatchHealth: (message) => printNote(message),
    onInspection: (inspection) => scaling.see(inspection),
  });
  const scaling = new Scaling(cluster, monitor.health, print, signal);

  let lastNotes: readonly string[] = [];
  const printNewNotes = (...notes: string[]): void => {
    for (const note of notes.filter((each) => !lastNotes.includes(each))) printNote(note);
    lastNotes = notes;
  };
  let isScanComplete = false;
  const scanned = (report: Report): void => {
    const errors = [...new Set([...report.errors, ...monitor.watchErrors].map(({ message }) => message))];
    isScanComplete = report.errors.length === 0;
    printNewNotes(...errors, `${describeSummary(report)} Watching against ${describeSources(report)}.`);
  };
  const failed = (error: unknown): void => {
    isScanComplete = false;
    printNewNotes(causeOf(error));
  };
  tracker.events = {
    loaded: () => {},
    unhealthy: ({ error, conflicts }) =>
      printNewNotes(...(error ? [`keeping the last good commit: ${causeOf(error)}`] : conflicts.map(causeOf))),
  };
  try {
    // If the cluster cannot be reached at the start, fail instead of retrying.
    await monitor.cover();
    const changed = (config: KnativeConfig | undefined): void => tracker.setKnativeConfig(config);
    const knative = new KnativeConfigWatch(
      cluster,
      flags,
      { changed, failed: (error) => printNewNotes(causeOf(error)) },
      signal,
    );
    await knative.refresh();
    void repeat(flags.poll, signal, () => knative.refresh(), failed);
    discovery?.watch(flags.poll, signal, failed);
    void repeat(flags.poll, signal, () => tracker.refresh(), failed);
    await scheduleScans(monitor, SCAN_INTERVAL_MS, { scanned, failed }, signal);
  } finally {
    monitor.close();
  }
  process.exitCode =
    !isScanComplete || monitor.watchErrors.length > 0
      ? EXIT.error
      : monitor.store.all().length > 0
        ? EXIT.drift
        : EXIT.clean;
}

const STATUSES = { trusted: EXIT.clean, drifted: EXIT.drift, inconclusive: EXIT.error } as const;

async function watchRun(
  targets: readonly string[],
  args: readonly string[],
  flags: WatchFlags,
  wantsCluster: boolean,
): Promise<void> {
  if (flags.save) await checkWritable(flags.save);
  const observed = (): Promise<Run> =>
    withSession(targets, flags, (session) => observeCommand(session, args, flags), true);
  const run = await (hasInfrastructure(flags)
    ? betweenChecks(args, flags, wantsCluster ? observed : undefined)
    : observed());
  const verdict: RunResult = { v: 1, version: packageVersion(), ...judgeRun(run), ...run };
  await print(verdict, flags);
  if (flags.save) await save(verdict, flags.save);
}

/** Checks the infrastructure before and after the run. `observed` is undefined if no cluster is watched. */
async function betweenChecks(args: readonly string[], flags: WatchFlags, observed?: () => Promise<Run>): Promise<Run> {
  const before = await checkInfrastructure(flags);
  // These come before the command starts, so that a long test is not wasted.
  for (const { source, errors, fileVersion } of before) {
    for (const message of errors) printNote(message);
    if (fileVersion && errors.length === 0)
      printNote(`${source.location}: the command must write it again for the run to be trusted`);
  }
  const run = await (observed?.() ?? runUnobserved(() => foreground(args, flags).run()));
  const after = await checkInfrastructureAgain(before, flags, run.command.error !== undefined);
  const failure = observed && !run.after ? 'it could not be read after the run' : undefined;
  return {
    ...run,
    before: withInfrastructure(run.before, before),
    after: withInfrastructure(run.after, after, failure),
  };
}

function foreground(args: readonly string[], { output }: WatchFlags): ForegroundCommand {
  return new ForegroundCommand(args, output === 'text' ? 'stdout' : 'stderr');
}

async function showVerdict(file: string, flags: WatchFlags): Promise<void> {
  const verdict = await readFile(file)
    .then((bytes) => parseRunResult(decodeText(bytes, file)))
    .catch((error: unknown) => {
      throw error instanceof DisplayableError && error.place ? error : new DisplayableError(causeOf(error), { file });
    });
  await print(verdict, flags);
}

/** The source is never read again, which pins the commit. */
function observeCommand({ progress, ...session }: Session, args: readonly string[], flags: WatchFlags): Promise<Run> {
  const isText = flags.output === 'text';
  const command = foreground(args, flags);
  return observe({
    ...session,
    snapshot: flags.save || !isText ? { knativeNamespace: flags.knativeNamespace ?? KNATIVE_NAMESPACE } : undefined,
    run: (before) => {
      progress.clear();
      printNote(`${describeSummary(before)} Pinned to ${describeSources(before)}.`);
      return command.run();
    },
    onEvent: (event) => printNote(describeEvent(event)),
    onWatchHealth: (message) => printNote(message),
    onProgress: progress.compared,
  });
}

async function print(verdict: RunResult, { output }: WatchFlags): Promise<void> {
  if (output === 'json') printJson(verdict);
  else
    process.stdout.write(
      output === 'html' ? await toHtml(runResultPage(verdict)) : formatRunResult(verdict, wantsColour()),
    );
  printErrors(verdict.verdict === 'inconclusive' ? verdict.reasons : [], output);
  process.exitCode = STATUSES[verdict.verdict];
}

/** Checks before the command runs, so that a long test is not wasted. */
async function checkWritable(file: string): Promise<void> {
  const existing = await stat(file).catch(() => undefined);
  if (existing && !existing.isFile())
    throw new DisplayableError('cannot save the verdict: not a regular file', { file });
  await access(dirname(file), constants.W_OK).catch((error: unknown) => {
    throw new DisplayableError(`cannot save the verdict: ${causeOf(error)}`, { file });
  });
}

/** Writes atomically, so that a full disk does not destroy an existing verdict. */
async function save(verdict: RunResult, file: string): Promise<void> {
  const draft = `${file}.${process.pid}.tmp`;
  try {
    await writeFile(draft, `${stringifyJson(verdict, 2)}\n`);
    await rename(draft, file);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    throw new DisplayableError(`cannot save the verdict: ${causeOf(error)}`, { file });
  }
}
