import { childOf, type Fields, type Form, isBranch } from './form.js';
import type { Path } from './path.js';
import { type Lines, lineOf, linesAt } from './yaml/lines.js';

/** The line of `path` in a manifest, or of its nearest ancestor that is written there. */
export function locate(declared: Fields, lines: Lines, path: Path): number {
  const written: (string | number)[] = [];
  let form: Form | undefined = declared;
  for (const step of path) {
    // A keyed item may stand at another index in Git than in the cluster.
    const items = isBranch(form) && form.type === 'keyed' ? form.items : undefined;
    const position = typeof step === 'object' ? items?.get(step.id)?.step.index : step;
    if (position === undefined) break;
    written.push(position);
    form = childOf(form, step);
  }
  if (written[0] === 'data') {
    const plain = linesAt(lines, ['stringData', ...written.slice(1)]);
    if (plain !== linesAt(lines, ['stringData']) || linesAt(lines, ['data']) === lines) return lineOf(plain);
  }
  return lineOf(linesAt(lines, written));
}
