// Reads which values a template mentions, and where. It parses nothing, so its answers only say what to try first.

import type { ChartTemplate } from '../../baseline/chart-values.js';
import { escapeRegExp } from '../../util/text.js';

const MENTION = /\.Values((?:\.\w+)+)/g;
const DEFINITION = /\{\{-?\s*define\s+"([^"]+)"/;
const INCLUSION = /\b(?:include|template)\s+"([^"]+)"/g;
/** A field's value is seldom further from its key, even with an `if` and a `with` between them. */
const NEAR_LINES = 3;

/** A template, with the named templates that it includes. */
export class TemplateText {
  /** The paths that it mentions, from the top chart's values. */
  readonly mentions: string[][];
  readonly scope: readonly string[];
  private readonly lines: string[];

  constructor(own: ChartTemplate | undefined, all: readonly ChartTemplate[]) {
    this.scope = own?.scope ?? [];
    const definitions = new Map<string, string>();
    // A chart's definition overrides its subchart's.
    for (const { text } of all.toReversed()) {
      const parts = text.split(DEFINITION);
      for (let at = 1; at < parts.length; at += 2) definitions.set(parts[at] ?? '', parts[at + 1] ?? '');
    }
    const texts = new Set([own?.text ?? '']);
    for (const text of texts)
      for (const [, name = ''] of text.matchAll(INCLUSION)) texts.add(definitions.get(name) ?? '');
    const text = [...texts].join('\n'.repeat(NEAR_LINES + 1));
    this.lines = text.split('\n');
    this.mentions = Array.from(new Set(Array.from(text.matchAll(MENTION), ([, path = '']) => path.slice(1))), (path) =>
      path.startsWith('global.') ? path.split('.') : [...this.scope, ...path.split('.')],
    );
  }

  /** Returns, for each key of a value that is used near the word, how near: from 1 for the same line down to above 0. */
  keysNear(word: string): Map<string, number> {
    const pattern = new RegExp(`(?<![\\w.])${escapeRegExp(word)}(?!\\w)`);
    const nearness = new Map<string, number>();
    for (const [at, line] of this.lines.entries()) {
      if (!pattern.test(line)) continue;
      for (let offset = -NEAR_LINES; offset <= NEAR_LINES; offset++) {
        for (const [, key = ''] of this.lines[at + offset]?.matchAll(/\.(\w+)(?![\w.])/g) ?? [])
          nearness.set(key, Math.max(nearness.get(key) ?? 0, 1 - Math.abs(offset) / (NEAR_LINES + 1)));
      }
    }
    return nearness;
  }
}
