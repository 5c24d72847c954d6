// Detects forged or removed drift, seal and hold annotations. Mutation restores them, but it may have been skipped.
// The grant is checked in break-glass/request.ts.

import { diff } from '../compare/diff.js';
import type { SharedForms } from '../compare/normalise.js';
import type { Catalog } from '../compare/schema/catalog.js';
import { sealedForm, sealOf } from '../compare/seal.js';
import { DRIFT_ANNOTATION, HOLD_ANNOTATION, SEAL_ANNOTATION } from '../kube/annotations.js';
import {
  annotationOf,
  type DriftRecord,
  driftRecordOf,
  isOverlong,
  recordedName,
  writeOfPath,
} from '../policy/drift-record.js';
import { areGenuine } from '../policy/earlier-values.js';
import type { User } from '../policy/identity.js';
import type { RecordedDrift } from './recorded-drift.js';
import { isCutForRoom } from './stamp-room.js';
import type { Write } from './write.js';

interface TamperingInput {
  write: Write;
  user: User;
  catalog: Catalog;
  shared: SharedForms;
  recorded: RecordedDrift;
  /** True if mutation would record a change by this user as drift. */
  mayStamp: boolean;
}

/** Returns the names of the annotations that the write tampers with. */
export function tamperingIn({ write, user, catalog, shared, recorded, mayStamp }: TamperingInput): string[] {
  const { before, after } = write;
  if (!after) return [];
  // Content may change after mutation has sealed it, so a wrong seal counts only where the content stays the same.
  const isForgedSeal = (seal: string): boolean => {
    if (!before) return false;
    const [from, to] = [before, after].map((each) => sealedForm(each, write.key, catalog, shared));
    return diff(from, to).length === 0 && seal !== sealOf(after, write.key, catalog, shared);
  };
  return [DRIFT_ANNOTATION, SEAL_ANNOTATION, HOLD_ANNOTATION].filter((key) => {
    const [from, to] = [annotationOf(before, key), annotationOf(after, key)];
    if (from === to) return false;
    if (key === DRIFT_ANNOTATION && from !== undefined && isCutForRoom(from, to, after, write.key)) return false;
    // Removing an annotation is tampering only if it hides drift that is still there.
    if (to === undefined) return key === DRIFT_ANNOTATION && !recorded.repaired;
    if (key === SEAL_ANNOTATION) return isForgedSeal(to);
    if (key === HOLD_ANNOTATION) return !mayStamp;
    const record = driftRecordOf(after);
    if (!mayStamp || isOverlong(after) || record?.user !== recordedName(user.username)) return true;
    if (!keepsAuthors(record, driftRecordOf(before))) return true;
    const form = before && catalog.formOf(before, write.key, shared);
    return !areGenuine(record.earlier ?? [], write.key, form, recorded.remaining);
  });
}

/** Returns true if the record credits nobody else with a path that the old one did not credit them with. */
function keepsAuthors({ others = [] }: DriftRecord, old: DriftRecord | undefined): boolean {
  return others.every(({ user, paths }) =>
    paths.every((path) => old?.paths.includes(path) && writeOfPath(old, path).user === user),
  );
}
