// `holdSync`: inside a window, self-heal may not undo the hotfix. A sync that brings a new manifest always passes.
import type { Change } from '../../manifest/diff.js';
import { overlaps } from '../../manifest/pattern.js';
import { isReplicas } from '../../manifest/seal.js';
import { driftRecordOf, patternsOf } from '../drift-record.js';
import type { Declared, Facts } from '../facts.js';
import type { Write } from '../write.js';
import { hasFingerprint } from './fingerprints.js';
import { hasEnded } from './grant.js';
import type { Window } from './window.js';

export interface HeldSync {
  window: Window;
  /** Those that would put back a hot-fixed field. */
  changes: readonly Change[];
}

export function heldSyncIn(
  write: Write,
  changes: readonly Change[],
  declared: Declared | undefined,
  windows: readonly Window[],
  { catalog, baseline, now }: Facts,
): HeldSync | undefined {
  // With no manifest, a fix that has been committed could not be told from self-heal.
  if (!declared || !write.before) return undefined;
  const window = windows.find((each) => !hasEnded(each, now) && hasFingerprint(each.git, declared, catalog));
  if (!window) return undefined;

  const record = driftRecordOf(write.before);
  const hotfix = record?.breakGlass === undefined ? undefined : record;
  const paths = (hotfix && patternsOf(hotfix)) ?? [];
  const undoing = changes.filter(
    ({ path }) =>
      hotfix?.truncated ||
      paths.some((pattern) => overlaps(pattern, path)) ||
      // A Scale cannot be annotated, so a count set through one is in no record.
      (isReplicas(path, write.key, catalog) && !baseline.isAutoscaled(write.key)),
  );
  return undoing.length > 0 ? { window, changes: undoing } : undefined;
}
