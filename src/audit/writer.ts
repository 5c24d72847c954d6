// Writes each event as one line, synchronously: a request is never answered before its line has left the process.
import { closeSync, mkdirSync, openSync, writeSync } from 'node:fs';
import { dirname } from 'node:path';
import { type Logger, pino } from 'pino';
import { causeOf, InputError } from '../manifest/input-error.js';
import { printable } from '../manifest/text.js';
import { type AdmissionEvent, AUDIT_VERSION, MAX_AUDITED_VALUE } from './event.js';

const STDOUT = 1;
const PIPE_WAIT_MS = 5;
const MAX_PIPE_WAITS = 100;

export class AuditWriter {
  private readonly descriptor: number;
  private readonly logger: Logger;
  /** A write failed partway, so the next must start a new line. */
  private isTorn = false;
  private isFailing = false;

  /** `onFailure` gets the line that could not be written, so that it is not lost. */
  constructor(
    file: string | undefined,
    private readonly onFailure: (line: string, error: unknown) => void,
  ) {
    this.descriptor = file === undefined || file === '-' ? STDOUT : open(file);
    this.logger = pino(
      {
        base: null,
        timestamp: false,
        // The format's version takes the place of pino's level, at the head of the line.
        formatters: { level: () => ({ v: AUDIT_VERSION }) },
        // pino cuts a value that holds a bigint to these. Values are bounded already.
        depthLimit: MAX_AUDITED_VALUE,
        edgeLimit: MAX_AUDITED_VALUE,
      },
      { write: (line: string) => this.append(`${printable(line.trimEnd())}\n`) },
    );
  }

  write(event: AdmissionEvent): void {
    this.logger.info(event);
  }

  close(): void {
    if (this.descriptor !== STDOUT) closeSync(this.descriptor);
  }

  private append(line: string): void {
    const bytes = Buffer.from(this.isTorn ? `\n${line}` : line);
    let written = 0;
    // A full pipe usually drains at once. One that has stopped must not slow every later request.
    let waits = this.isFailing ? MAX_PIPE_WAITS : 0;
    while (written < bytes.length) {
      try {
        written += writeSync(this.descriptor, bytes, written);
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code === 'EAGAIN' && waits++ < MAX_PIPE_WAITS) {
          Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, PIPE_WAIT_MS);
          continue;
        }
        this.isTorn ||= written > 0;
        this.isFailing = true;
        this.onFailure(line, error);
        return;
      }
    }
    this.isTorn = false;
    this.isFailing = false;
  }
}

function open(file: string): number {
  try {
    mkdirSync(dirname(file), { recursive: true });
    return openSync(file, 'a', 0o640);
  } catch (error) {
    throw new InputError(`cannot open the audit log: ${causeOf(error)}`, { file });
  }
}
