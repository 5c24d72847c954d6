import type { Place } from '../input-error.js';

/**
 * Where a value and its children stand in their file. A leaf is just its line. A rendered value names the `file`
 * that it came from, and has the line 0 if that is not known.
 */
export type Lines = number | { line: number; file?: string; children: ReadonlyMap<string | number, Lines> };

/** `file` is the manifest's own. */
export function placeOf({ file, lines }: { file: string; lines: Lines }): Place {
  return { file: (typeof lines === 'object' && lines.file) || file, line: lineOf(lines) || undefined };
}

export function lineOf(lines: Lines): number {
  return typeof lines === 'number' ? lines : lines.line;
}

/** The deepest part of `path` that is written in the file. */
export function linesAt(lines: Lines, path: readonly (string | number)[]): Lines {
  let current = lines;
  for (const step of path) {
    const child = typeof current === 'number' ? undefined : current.children.get(step);
    if (child === undefined) break;
    current = child;
  }
  return current;
}
