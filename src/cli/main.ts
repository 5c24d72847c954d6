#!/usr/bin/env node
import { maskUrlCredentials } from '../manifest/credentials.js';
import { InputError } from '../manifest/input-error.js';
import { printable } from '../manifest/text.js';
import { EXIT } from './output.js';
import { runProgram } from './program.js';

function fail(error: unknown): void {
  const text =
    error instanceof InputError
      ? printable(error.message)
      : `internal error: ${error instanceof Error ? error.stack : String(error)}`;
  process.stderr.write(`driftgate: ${maskUrlCredentials(text)}\n`);
  process.exitCode = EXIT.error;
}

// Node.js would exit with 1, which here means "drift".
process.on('uncaughtException', (error) => {
  fail(error);
  process.exit();
});
// A reader such as `head` may leave early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

await runProgram(process.argv).catch(fail);
