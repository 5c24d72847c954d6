// The flag that names the API server's audit logs.
import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { Option } from 'commander';
import { causeOf, DisplayableError } from '../util/errors.js';
import { collect } from './flags.js';

export interface ApiAuditLogFlags {
  apiAuditLog?: string[];
}

const TARGET = /^[a-z][\w.-]*(?:\/[^/]+)?$/i;
const LOG_NAME = /\.(?:log|json|jsonl|ndjson|csv|txt|gz)(?:[.-]\d+)*$|\*/i;

export function apiAuditLogOption(): Option {
  return new Option(
    '--api-audit-log <file...>',
    'say who made each change, from these audit logs of the API server; - for stdin',
  ).argParser(collect);
}

/**
 * The flag takes every word that follows it, so that a shell's wildcard works. This gives back those that are targets,
 * and refuses a log that cannot be read before the scan has taken its time.
 */
export function separateTargets(words: readonly string[]): { files: string[]; targets: string[] } {
  const isTarget = (word: string, index: number): boolean =>
    index > 0 && TARGET.test(word) && !LOG_NAME.test(word) && (!existsSync(word) || statSync(word).isDirectory());
  const files = words.filter((word, index) => !isTarget(word, index));
  for (const file of files.filter((each) => each !== '-')) requireReadableLog(file);
  return { files, targets: words.filter(isTarget) };
}

export function requireReadableLog(file: string): void {
  try {
    accessSync(file, constants.R_OK);
  } catch (error) {
    throw new DisplayableError(`cannot read the log: ${causeOf(error)}`, { file });
  }
}
