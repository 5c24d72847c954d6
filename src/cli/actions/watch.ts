import { setMaxListeners } from 'node:events';
import { FRESH_MS, LOOK_AGAIN_MS } from '../../baseline/tracker.js';
import { repeat } from '../../cluster/repeat.js';
import { causeOf, InputError } from '../../manifest/input-error.js';
import { stringifyJson } from '../../manifest/json-text.js';
import { describeSources, describeSummary } from '../../scan/format/wording.js';
import type { LiveEvent } from '../../scan/live/events.js';
import { Monitor } from '../../scan/live/monitor.js';
import { patrol } from '../../scan/live/patrol.js';
import { Scaling } from '../../scan/live/scaling.js';
import type { Report } from '../../scan/report.js';
import { eventLines } from '../../scan/verdict/text.js';
import { EXIT, printLines, printNote, wantsColour } from '../output.js';
import { type Setting, withSetting } from '../scanning.js';
import { stopSignal } from '../signals.js';
import type { WatchFlags } from '../watch.js';
import { showVerdict, watchRun } from './watch-run.js';

const SCAN_INTERVAL_MS = 600_000;

/** `command` is absent if there was no `--`. */
export async function watch(
  targets: readonly string[],
  command: readonly string[] | undefined,
  flags: WatchFlags,
): Promise<void> {
  if (flags.show) {
    if (command || flags.save)
      throw new InputError('--show prints a saved verdict, and takes no command and no --save');
    return showVerdict(flags.show, flags);
  }
  if (command && !command[0]) throw new InputError('no command follows --');
  if (command) return watchRun(targets, command, flags);
  if (flags.save || flags.output === 'html') {
    throw new InputError(`${flags.save ? '--save' : '-o html'} is for a verdict, which needs a command after --`);
  }
  return withSetting(targets, flags, (setting) => stream(setting, flags), true);
}

async function stream({ api, tracker, policies, scope, progress }: Setting, flags: WatchFlags): Promise<void> {
  progress.clear();
  // A reader that has left, such as `head`, ends the watch as Ctrl-C does.
  const readerLeft = new AbortController();
  process.stdout.once('error', () => readerLeft.abort());
  const signal = AbortSignal.any([stopSignal(), readerLeft.signal]);
  setMaxListeners(0, signal);

  const print = (event: LiveEvent): void => {
    if (flags.output === 'json') printLines([stringifyJson({ v: 1, ...event })]);
    else process.stdout.write(`${eventLines(event, wantsColour()).join('\n')}\n`);
  };
  const scaling = new Scaling(api, print, signal);
  const monitor = new Monitor({
    api,
    scope,
    standard: () => ({ policies, baseline: tracker.current }),
    lookAgain: () => tracker.refresh(FRESH_MS, LOOK_AGAIN_MS),
    onEvent: print,
    onSighting: (sighting) => scaling.see(sighting),
  });

  let said: readonly string[] = [];
  const say = (...notes: string[]): void => {
    for (const note of notes.filter((each) => !said.includes(each))) printNote(note);
    said = notes;
  };
  let isWhole = false;
  const scanned = (report: Report): void => {
    const errors = [...new Set([...report.errors, ...monitor.unwatched].map(({ message }) => message))];
    isWhole = errors.length === 0;
    say(...errors, `${describeSummary(report)} Watching against ${describeSources(report)}.`);
  };
  const failed = (error: unknown): void => {
    isWhole = false;
    say(causeOf(error));
  };
  tracker.events = { loaded: () => {}, failed: ({ error }) => say(`keeping the last good commit: ${causeOf(error)}`) };
  try {
    // A cluster that cannot be reached at the start is an error, and not something to wait for.
    await monitor.cover();
    void repeat(flags.poll, signal, () => tracker.refresh());
    await patrol(monitor, SCAN_INTERVAL_MS, { scanned, failed }, signal);
  } finally {
    monitor.close();
  }
  process.exitCode = !isWhole ? EXIT.error : monitor.ledger.all().length > 0 ? EXIT.drift : EXIT.clean;
}
