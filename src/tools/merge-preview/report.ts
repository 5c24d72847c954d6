// What a merge would do. `diff --base -o json` prints it, so it is a public format: add fields, but never change them.

import type { Merge } from '../../baseline/past/merge.js';
import type { Attribution, FoundViolation, OpenWindow } from '../../drift/report.js';
import type { ResourceName } from '../../kube/key.js';
import type { Place } from '../../util/errors.js';
import type { Json } from '../../util/json.js';

/** The file and the line are in the repository: after the merge, or in the base for what the merge removes. */
export interface Subject extends Partial<Place> {
  resource: ResourceName;
  /** The entry point of its cluster. Set only if the repository has several. */
  entry?: string;
  app?: string;
  /** The kustomization or chart. */
  renderedBy?: string;
}

/** Values are masked. An undefined value means that the field is not set. */
export interface FieldChange extends Partial<Place> {
  path: string;
  base?: Json;
  merged?: Json;
}

export interface ObjectChange extends Subject {
  /** `may-change`: its file changes, and so may its values that cannot be known, such as encrypted ones. */
  status: 'added' | 'changed' | 'may-change' | 'removed';
  changes: FieldChange[];
}

export type NewViolation = FoundViolation & Subject;

/** The gravest comes first. docs/guides/pull-requests.md explains each. */
export const OUTCOMES = ['removed', 'overwritten', 'reverted', 'untouched', 'adopted'] as const;
export type Outcome = (typeof OUTCOMES)[number];

export interface HotfixField extends FieldChange, Attribution {
  outcome: Outcome;
  live?: Json;
}

export interface Hotfix extends Subject, Attribution {
  /** That of its gravest field. */
  outcome: Outcome;
  /** The open break-glass window on the object or on its Namespace. */
  window?: OpenWindow;
  changes: HotfixField[];
}

export interface PreviewError {
  /** `both` is for an error that the base has too. */
  side: 'base' | 'merged' | 'both' | 'cluster';
  message: string;
}

export interface Preview extends Pick<Merge, 'base' | 'head'> {
  v: 1;
  /** The cluster that was read, or null. */
  cluster: string | null;
  summary: Record<'added' | 'changed' | 'mayChange' | 'removed' | 'unchanged' | 'unchecked', number>;
  objects: ObjectChange[];
  violations: NewViolation[];
  /** Null if no cluster was read. */
  hotfixes: Hotfix[] | null;
  warnings: string[];
  errors: PreviewError[];
}

export function isLost({ outcome }: { outcome: Outcome }): boolean {
  return outcome !== 'untouched' && outcome !== 'adopted';
}
