/** Where a value and its children stand in their file. A leaf is just its line. */
export type Lines = number | { line: number; children: ReadonlyMap<string | number, Lines> };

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
