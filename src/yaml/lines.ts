// Records the line of each value in a parsed YAML document.
import type { Place } from '../util/errors.js';
import { RecentMap } from '../util/recent-map.js';

/**
 * The lines of a value and its children. A leaf is just its line number. A rendered value names the `file` that it
 * came from, and has line 0 if the line is not known.
 */
export type Lines = number | { line: number; file?: string; children: ChildLines | Packed };

/** Every map and list in Git has one of these, so it is not a Map, which takes several times the memory. */
type ChildLines = { [key: string]: Lines } | Lines[];

/** `ChildLines` as JSON text, which takes far less memory. */
type Packed = string;

/** A lookup may have to parse the packed text again, so longer text is left unpacked. */
const MAX_PACKED_LENGTH = 4096;

/** The limit is in characters. The text itself is the key, so an entry cannot go stale. */
const unpacked = new RecentMap<ChildLines>(64 * 1024);

export const NO_CHILDREN: ChildLines = [];

/** Saves memory for lines that are kept for a long time and seldom read. */
export function packLines(lines: Lines): Lines {
  if (typeof lines === 'number' || typeof lines.children === 'string') return lines;
  const children = JSON.stringify(lines.children);
  return children.length > MAX_PACKED_LENGTH ? lines : { ...lines, children };
}

/** `file` is the manifest's file. It is used unless `lines` names another. */
export function placeOf({ file, lines }: { file: string; lines: Lines }): Place {
  return { file: (typeof lines === 'object' && lines.file) || file, line: lineOf(lines) || undefined };
}

export function lineOf(lines: Lines): number {
  return typeof lines === 'number' ? lines : lines.line;
}

export function childLines(lines: Lines, step: string | number): Lines | undefined {
  if (typeof lines === 'number') return undefined;
  const children = typeof lines.children === 'string' ? unpack(lines.children) : lines.children;
  if (Array.isArray(children)) return typeof step === 'number' ? children[step] : undefined;
  return typeof step === 'string' && Object.hasOwn(children, step) ? children[step] : undefined;
}

function unpack(text: Packed): ChildLines {
  let children = unpacked.get(text);
  if (!children) {
    children = JSON.parse(text) as ChildLines;
    unpacked.set(text, children, text.length);
  }
  return children;
}

/** Returns the lines of the deepest part of `path` that exists in the file. */
export function linesAt(lines: Lines, path: readonly (string | number)[]): Lines {
  let current = lines;
  for (const step of path) {
    const child = childLines(current, step);
    if (child === undefined) break;
    current = child;
  }
  return current;
}
