// What the ways to patch a source have in common: the request, the result and the refusal.

import type { Baseline } from '../baseline/baseline.js';
import { type Declared, describeRevision, type Origin, type Revision, type Snapshot } from '../baseline/declared.js';
import { formatPath, type Path } from '../compare/path.js';
import type { Catalog } from '../compare/schema/catalog.js';
import type { ObjectKey } from '../kube/key.js';
import { DisplayableError } from '../util/errors.js';
import type { JsonObject } from '../util/json.js';

export const HAS_CREDENTIAL = 'a Secret value or a credential never goes into a patch';

export interface Wanted<From extends Origin = Origin> {
  declared: Declared<From>;
  manifest: JsonObject;
}

export type Changes = readonly [Wanted, ...Wanted[]];

export interface PatchJob {
  baseline: Baseline;
  catalog: Catalog;
  /** The source that declares all of `changes`. */
  snapshot: Snapshot;
  changes: Changes;
  /** Patches the source of other manifests, such as the app's own. */
  patchOthers(changes: Changes): Promise<SourcePatch>;
}

export interface SourcePatch {
  /** For `git apply`, at the root of `repository`. */
  patch: string;
  /** It may be another one than the object's own files are in. */
  repository: Revision;
  files: string[];
  /** What else the patch changes, or what its reader should know. */
  notes: string[];
}

/** No patch can make this change. Its message says why. */
export class ManualEditRequired extends DisplayableError {}

/** No patch can change these fields, but one without them may be possible. */
export class FieldsNotSet extends ManualEditRequired {
  constructor(readonly fields: readonly { key: ObjectKey; path: Path; reason: string }[]) {
    super(fields.map(({ path, reason }) => `${formatPath(path)}: ${reason}`).join('; '));
  }
}

/** Each patch was made without the other, so they must not meet in a file. */
export function joinPatches(earlier: SourcePatch | undefined, next: SourcePatch): SourcePatch {
  if (!earlier) return next;
  const [ours, theirs] = [earlier.repository, next.repository];
  if (ours.location !== theirs.location || ours.revision !== theirs.revision)
    throw new ManualEditRequired(`it is in ${describeRevision(theirs)}, unlike the rest; take it by itself`);
  const both = next.files.find((file) => earlier.files.includes(file));
  if (both) throw new ManualEditRequired(`another part of this patch edits ${both}; take it once that is committed`);
  return {
    ...earlier,
    patch: earlier.patch + next.patch,
    files: [...earlier.files, ...next.files],
    notes: [...new Set([...earlier.notes, ...next.notes])],
  };
}

/** An edit that breaks its source is no error of ours, but a reason to leave it to a person. */
export function unlessBroken<Result>(loading: Promise<Result>): Promise<Result> {
  return loading.catch((error: unknown) => {
    throw error instanceof DisplayableError && !(error instanceof ManualEditRequired)
      ? new ManualEditRequired(`with the change, the source would not load: ${error.message}`)
      : error;
  });
}
