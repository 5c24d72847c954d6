// Argo CD's globs. Unlike those of a shell, their wildcards match slashes too.

import { createRequire } from 'node:module';
import { DisplayableError } from '../../../util/errors.js';
import { RecentMap } from '../../../util/recent-map.js';
import { escapeRegExp, quote } from '../../../util/text.js';

/** Every app of a project asks about the same few globs. */
const recent = new RecentMap<{ matches(text: string): boolean }>(200);

/** Returns an RE2 pattern. A glob has `*`, `?`, `[a-z]`, `[!a-z]`, `{a,b}` and backslash escapes. */
export function patternOfGlob(glob: string): string {
  let depth = 0;
  return glob.replace(/\\(.)|\[(!?)([^\]]+)\]|\*+|./gs, (token, escaped?: string, not?: string, set?: string) => {
    if (set) return `[${not && '^'}${set.replace(/[[^]/g, '\\$&')}]`;
    if (token.startsWith('*')) return '.*';
    if (token === '?') return '.';
    if (token === '{' && ++depth) return '(?:';
    if (token === '}' && depth > 0 && depth--) return ')';
    return token === ',' && depth > 0 ? '|' : escapeRegExp(escaped ?? token);
  });
}

/** The glob comes from the cluster, so it runs in RE2, where no pattern can stall the process. */
export function globMatcher(glob: string): (text: string) => boolean {
  if (!/[*?[{\\]/.test(glob)) return (text) => text === glob;
  const { RE2JS, RE2JSException } = createRequire(import.meta.url)('re2js') as typeof import('re2js');
  try {
    const compiled = recent.get(glob) ?? RE2JS.compile(patternOfGlob(glob));
    recent.set(glob, compiled);
    return (text) => compiled.matches(text);
  } catch (error) {
    throw error instanceof RE2JSException ? new DisplayableError(`${quote(glob)} is not a valid glob`) : error;
  }
}
