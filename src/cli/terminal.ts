// Terminal output, prompts and exit statuses.
import { createInterface } from 'node:readline';
import { DisplayableError } from '../util/errors.js';
import { indentedJsonPieces, stringifyJson } from '../util/json.js';
import { mayDrawLine } from '../util/lent-terminal.js';
import { printable } from '../util/text.js';

/** The exit statuses match those of `kubectl diff`. */
export const EXIT = { clean: 0, drift: 1, error: 2 } as const;

export function printLines(lines: readonly string[]): void {
  clearLine();
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

export function printJson(value: unknown): void {
  process.stdout.write(`${printableJson(stringifyJson(value, 2))}\n`);
}

/** Prints the same as `printJson`, for a report whose text would take more memory than its data. */
export function printLongJson(report: object): Promise<void> {
  return printStream(
    (function* () {
      for (const piece of indentedJsonPieces(report)) yield printableJson(piece);
      yield '\n';
    })(),
  );
}

function printableJson(text: string): string {
  return text.replace(/[^ -~\n]+/g, printable);
}

/** Escapes control characters only on a terminal, because `git apply` needs the context lines unchanged. */
export function printPatch(patch: string): void {
  process.stdout.write(process.stdout.isTTY ? patch.replace(/[^\n\t]+/g, printable) : patch);
}

/** Respects backpressure, and stops when the reader closes the pipe. */
export async function printStream(chunks: AsyncIterable<string> | Iterable<string>): Promise<void> {
  for await (const chunk of chunks) {
    if (process.stdout.isTTY) clearLine();
    const error = await new Promise((resolve) => process.stdout.write(chunk, resolve));
    if (error) return;
  }
}

export function printNote(text: string): void {
  clearLine();
  process.stderr.write(`driftgate: ${printable(text)}\n`);
}

/** Repeats errors on stderr, so that the reason for exit status 2 is visible when stdout is redirected. */
export function printErrors(messages: readonly string[], output: string): void {
  if (output !== 'text' || !process.stdout.isTTY) for (const message of messages) printNote(message);
}

export function wantsColour(): boolean {
  return process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
}

const MIN_INTERVAL_MS = 80;
const CLEAR_LINE = '\r\u001b[K';

/** The terminal has one progress line, whoever draws it. */
let line: { text: string; drawnAt: number } | undefined;

function drawLine(text: string): void {
  if (!mayDrawLine(clearLine)) return;
  if (!line) process.on('exit', clearLine).prependOnceListener('SIGINT', clearOnInterrupt);
  line = { text, drawnAt: performance.now() };
  // A line that wraps could not be cleared.
  process.stderr.write(CLEAR_LINE + text.slice(0, (process.stderr.columns || Infinity) - 1));
}

function clearLine(): void {
  if (!line) return;
  line = undefined;
  process.stderr.write(CLEAR_LINE);
  process.off('exit', clearLine).off('SIGINT', clearOnInterrupt);
}

/** If nothing else handles Ctrl-C, it still ends the process. */
function clearOnInterrupt(): void {
  clearLine();
  if (process.listenerCount('SIGINT') === 0) process.kill(process.pid, 'SIGINT');
}

/** A progress line on stderr that overwrites itself. It is shown only on a terminal. */
export class Progress {
  private readonly isShown = process.stderr.isTTY && process.env.TERM !== 'dumb';

  show(text: string): void {
    if (this.isShown && (!line || performance.now() - line.drawnAt >= MIN_INTERVAL_MS)) drawLine(text);
  }

  readonly compared = (done: number, total: number): void => this.show(`Comparing ${done} of ${total} ...`);

  /** Keeps the line current while `work` runs. Nothing is shown for quick work, or while there is no text. */
  async during<T>(textOf: () => string | undefined, work: () => Promise<T>): Promise<T> {
    if (!this.isShown) return work();
    const timer = setInterval(() => {
      const text = textOf();
      if (text && text !== line?.text) drawLine(text);
    }, 2 * MIN_INTERVAL_MS);
    try {
      return await work();
    } finally {
      clearInterval(timer);
      clearLine();
    }
  }

  clear(): void {
    clearLine();
  }
}

/** Any answer other than "y" or "yes" means no. */
export async function confirm(question: string): Promise<boolean> {
  process.stderr.write(`${question} [y/N] `);
  const lines = createInterface({ input: process.stdin, terminal: false });
  try {
    for await (const line of lines) return /^y(?:es)?$/i.test(line.trim());
  } finally {
    lines.close();
    process.stdin.destroy();
  }
  process.stderr.write('\n');
  throw new DisplayableError('there was no answer, so nothing was written; pass --yes to go on without asking');
}
