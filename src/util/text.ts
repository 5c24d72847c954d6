// Escapes, formats and decodes text. Untrusted text reaches terminals and logs, so control characters are escaped.

import { closest } from 'fastest-levenshtein';
import { DisplayableError } from './errors.js';

const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;
const ESCAPED_IN_JSON = /[^ !#-[\]-~]/;

/** Equals `JSON.stringify`, but is faster for a string that has nothing to escape. */
export function jsonString(text: string): string {
  return ESCAPED_IN_JSON.test(text) ? JSON.stringify(text) : `"${text}"`;
}

export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function quote(text: string): string {
  return printable(jsonString(text));
}

export function shorten(text: string, maxLength: number): string {
  if (text.length <= maxLength) return text;
  return `${text.slice(0, maxLength - 3).replace(/[\ud800-\udbff]$/, '')}...`;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Rounds to the largest unit that fits twice. */
export function formatAge(milliseconds: number): string {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)}h` : `${Math.round(seconds / 86_400)}d`;
}

/** Quotes one argument of a command that the user may paste into a shell. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** Drops the fractional seconds from an ISO time. */
export function toSeconds(time: string): string {
  return time.replace(/\.\d+Z$/, 'Z');
}

/** The result is valid in both JavaScript and RE2. */
export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

/** Accepts what editors and shells save: a byte-order mark, UTF-16 from PowerShell, and CRLF line endings. */
export function decodeText(bytes: Uint8Array, file: string): string {
  const encoding = encodingOf(bytes);
  try {
    return withPlainLines(new TextDecoder(encoding, { fatal: true }).decode(bytes));
  } catch {
    const lenient = looseText(bytes);
    const line = lenient.slice(0, lenient.indexOf('\ufffd')).split('\n').length;
    throw new DisplayableError(`not valid ${encoding.toUpperCase()} text; save the file as UTF-8`, { file, line });
  }
}

/** Like `decodeText`, but reads a bad byte as U+FFFD, as kubectl does. */
export function looseText(bytes: Uint8Array): string {
  return withPlainLines(new TextDecoder(encodingOf(bytes)).decode(bytes));
}

/** Files joined with `cat` keep each one's byte-order mark. */
function withPlainLines(text: string): string {
  return text.replace(/\r\n?/g, '\n').replace(/^\ufeff/gm, '');
}

export function encodingOf([first, second]: Uint8Array): string {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return 'utf-16le';
  if ((first === 0xfe && second === 0xff) || (first === 0 && second !== 0)) return 'utf-16be';
  return 'utf-8';
}

/** Returns the candidate that `word` is most likely a typo of. */
export function nearest(word: string, candidates: readonly string[]): string {
  const lower = candidates.map((candidate) => candidate.toLowerCase());
  return candidates[lower.indexOf(closest(word.slice(0, 100).toLowerCase(), lower))] ?? word;
}

/** Returns text such as `a, b and 3 more`. */
export function listFirst(items: readonly string[], count: number): string {
  return items.slice(0, count).join(', ') + (items.length > count ? ` and ${items.length - count} more` : '');
}
