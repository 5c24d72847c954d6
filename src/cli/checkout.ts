// The user's checkout, for the commands that can read its work tree.

import { existsSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import type { Keep } from '../baseline/discover/repository.js';
import { isUnder } from '../baseline/fetch/tree.js';
import { checkoutAround, uncommittedFiles } from '../baseline/past/working-copy.js';
import { cleanPath } from '../baseline/source.js';
import { DisplayableError } from '../util/errors.js';
import { plural } from '../util/text.js';
import type { SourceFlags } from './flags.js';
import { closingOnSignal } from './signals.js';

const SHOWN_FILES = 3;

export interface WorkTreeFlags extends SourceFlags {
  workTree?: boolean;
}

/** Closes all that `work` keeps when it ends or a signal stops it. */
export async function keeping<T>(work: (keep: Keep) => Promise<T>): Promise<T> {
  const kept: { close(): Promise<void> }[] = [];
  const close = async (): Promise<void> => void (await Promise.all(kept.splice(0).map((each) => each.close())));
  const keep: Keep = (opened) => {
    kept.push(opened);
    return opened;
  };
  try {
    return await closingOnSignal({ close }, () => work(keep));
  } finally {
    await close();
  }
}

/** Returns `--repo` as an absolute path if it is the root of a checkout. */
export function checkoutOf({ repo }: SourceFlags): string | undefined {
  return repo && existsSync(join(repo, '.git')) ? resolve(repo) : undefined;
}

/** Without `--repo`, it is the checkout around the current directory. */
export function requireCheckout(flags: WorkTreeFlags, flag: string): string {
  const { repo, ref, workTree } = flags;
  if (workTree && ref) throw new DisplayableError('--work-tree is on top of HEAD, so it cannot be used with --ref');
  const root = repo ? checkoutOf(flags) : checkoutAround('.');
  if (root) return root;
  const around = repo && existsSync(repo) ? checkoutAround(repo) : undefined;
  const remedy =
    repo && around
      ? `use --repo ${relative('.', around) || '.'} --path ${relative(around, repo)}`
      : 'name one with --repo';
  throw new DisplayableError(`${flag} needs the root of a local Git checkout; ${remedy}`);
}

/** Resolves to a warning if a file that was read, or that may be a manifest, differs from the commit that was read. */
export async function uncommittedWarning(
  root: string | undefined,
  { ref, workTree, path = [''], discover, policy = [] }: WorkTreeFlags,
  read: ReadonlySet<string>,
): Promise<string | undefined> {
  if (!root || workTree || (ref && ref !== 'HEAD')) return undefined;
  const roots = discover ? [''] : path.map(cleanPath);
  // Policies are read from the disk.
  const policies = policy.map((each) => relative(root, each)).filter(Boolean);
  const mayBeManifest = (file: string): boolean =>
    /\.ya?ml$/.test(file) && roots.some((each) => isUnder(file, each)) && !policies.some((each) => isUnder(file, each));
  const files = (await uncommittedFiles(root)).filter((file) => read.has(file) || mayBeManifest(file));
  if (files.length === 0) return undefined;
  const listed = files.slice(0, SHOWN_FILES).join(', ') + (files.length > SHOWN_FILES ? ', ...' : '');
  return `uncommitted changes to ${plural(files.length, 'file')} were not read (${listed}); pass --work-tree to read them`;
}
