// One version of a source's files, whether they lie in a commit or in a directory.
import type { Origin } from '../admission/facts.js';
import { InputError } from '../manifest/input-error.js';

export interface TreeFile {
  /** From the source's root, with forward slashes. */
  path: string;
  /** Changes whenever the content does. */
  id: string;
  size: number;
}

export interface Skipped {
  file: string;
  line?: number;
  reason: string;
}

export interface Tree {
  origin: Origin;
  files: readonly TreeFile[];
  /** Symbolic links that dangle or lead out of the source. */
  badLinks: readonly string[];
  read(files: readonly TreeFile[]): Promise<Buffer[]>;
}

export interface TreeReader {
  location: string;
  /** Gives the same object again while nothing has changed. */
  open(): Promise<Tree>;
  close(): Promise<void>;
}

/** The source may be fine, but could not be reached: trying again may help. */
export class UnreachableError extends InputError {}
