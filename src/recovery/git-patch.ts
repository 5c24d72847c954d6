// Formats a change to one file for `git apply`. No line with a credential appears in it, not even as context.
import { type StructuredPatchHunk, structuredPatch } from 'diff';
import { isCollection, LineCounter, type ParsedNode } from 'yaml';
import { maskedObject } from '../compare/mask.js';
import { tryParse } from '../util/errors.js';
import { isObject, type Json, objectsAt, valueAlong } from '../util/json.js';
import { maskText } from '../util/redact.js';
import { printable } from '../util/text.js';
import { endOf, entryAt, nodeOf, rootsIn } from '../yaml/edit.js';
import { DocumentConverter } from '../yaml/read.js';

const CONTEXT = 3;
const NO_FILE = '/dev/null';

/**
 * Returns undefined if the change cannot be shown without a credential. An empty text stands for no file,
 * unless `isKept`.
 * `credentials` are those that the file itself does not show to be any.
 */
export function filePatch(
  file: string,
  before: string,
  after: string,
  credentials: readonly string[] = [],
  isKept = false,
): string | undefined {
  const hasCredential = (line: string): boolean => credentials.some((each) => line.includes(each));
  const hidden = credentialLines(before);
  for (const [index, line] of before.split('\n').entries()) if (hasCredential(line)) hidden.add(index + 1);
  for (const context of [CONTEXT, 1]) {
    const hunks = structuredPatch(file, file, before, after, '', '', { context }).hunks.map((hunk) =>
      withoutHiddenLead(hunk, hidden),
    );
    if (hunks.some((hunk) => showsAny(hunk, hidden) || hunk.lines.some(hasCredential))) continue;
    const body = hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
      `@@ -${before ? oldStart : 0},${oldLines} +${after ? newStart : 0},${newLines} @@`,
      ...lines,
    ]);
    const [from, to] = [before || isKept ? nameIn('a', file) : NO_FILE, after || isKept ? nameIn('b', file) : NO_FILE];
    return [`--- ${from}`, `+++ ${to}`, ...body, ''].join('\n');
  }
  return undefined;
}

/** Writes a name as git does: quoted if necessary, and followed by a tab if it contains a space. */
function nameIn(side: string, file: string): string {
  const name = `${side}/${file}`;
  if (printable(name) === name && !/["\\]/.test(name)) return name.includes(' ') ? `${name}\t` : name;
  return `"${Array.from(Buffer.from(name), (byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('')}"`;
}

/** git needs context below a change, but none above it. */
function withoutHiddenLead(hunk: StructuredPatchHunk, hidden: ReadonlySet<number>): StructuredPatchHunk {
  const lead = hunk.lines.slice(
    0,
    hunk.lines.findIndex((line) => line[0] !== ' '),
  );
  const cut = lead.findLastIndex((_, index) => hidden.has(hunk.oldStart + index)) + 1;
  const { oldStart, oldLines, newStart, newLines, lines } = hunk;
  return {
    oldStart: oldStart + cut,
    oldLines: oldLines - cut,
    newStart: newStart + cut,
    newLines: newLines - cut,
    lines: lines.slice(cut),
  };
}

function showsAny({ oldStart, oldLines }: StructuredPatchHunk, hidden: ReadonlySet<number>): boolean {
  return [...hidden].some((line) => line >= oldStart && line < oldStart + oldLines);
}

function credentialLines(text: string): Set<number> {
  const counter = new LineCounter();
  counter.addNewLine(0);
  for (const { index } of text.matchAll(/\n/g)) counter.addNewLine(index + 1);
  const lines = new Set<number>();
  const hide = (node: ParsedNode | undefined): void => {
    if (!node) return;
    const last = counter.linePos(endOf(text, node)).line;
    for (let line = counter.linePos(node.range[0]).line; line <= last; line++) lines.add(line);
  };
  const visit = (node: ParsedNode | undefined, value: Json | undefined, masked: Json | undefined): void => {
    if (typeof value !== 'object' && value !== masked) hide(node);
    for (const [key, child] of typeof value === 'object' ? Object.entries(value ?? {}) : []) {
      const step = Array.isArray(value) ? Number(key) : key;
      const shown = valueAlong(masked, [step]);
      if (child !== shown) visit(isCollection(node) ? nodeOf(entryAt(node, step)) : undefined, child, shown);
    }
  };
  const converter = new DocumentConverter('', () => 0);
  for (const root of rootsIn(text)) {
    // A generator's file may be in any format.
    const value = tryParse(() => converter.convert(root).value);
    if (!isObject(value)) continue;
    visit(root, value, maskedObject(value));
    const secretGenerator = objectsAt(value, 'secretGenerator').map((each) => ({ ...each, literals: undefined }));
    if (secretGenerator.length > 0) visit(root, value, { ...value, secretGenerator });
  }
  // A run of comments is read as one text, because a value may be on the line after its name.
  const comments = text.split('\n').map((line) => /#(.*)/.exec(line)?.[1]);
  for (let start = 0, end = 0; start < comments.length; start = end + 1) {
    for (end = start; comments[end] !== undefined; ) end++;
    const run = comments.slice(start, end).join('\n');
    if (maskText(run) !== run) for (let line = start; line < end; line++) lines.add(line + 1);
  }
  // The credential's name may be in front of the comment, as in `password: "" # was ...`.
  for (const [index, line] of text.split('\n').entries()) {
    if (line.includes('#') && maskText(line) !== line) lines.add(index + 1);
  }
  return lines;
}
