// Mutation restores the gate's own annotations, but it may have been skipped. Validation therefore looks again.
import { DRIFT_ANNOTATION, GATE_ANNOTATIONS, SEAL_ANNOTATION } from '../manifest/annotations.js';
import type { Catalog } from '../manifest/catalog.js';
import { maskText } from '../manifest/credentials.js';
import { formatPath } from '../manifest/path.js';
import { sealOf } from '../manifest/seal.js';
import type { Policy } from '../policy/policy.js';
import type { User } from '../policy/subjects.js';
import { annotationOf, driftRecordOf, recordedName } from './drift-record.js';
import type { ReportedChange } from './verdict.js';
import type { Write } from './write.js';

export interface TamperingInput {
  write: Write;
  policy: Policy;
  user: User;
  catalog: Catalog;
  repaired: boolean;
}

export function tamperingIn({ write, policy, user, catalog, repaired }: TamperingInput): ReportedChange[] {
  const { before, after } = write;
  if (!after) return [];
  // Content may change after mutation has sealed it, so a wrong seal counts only where the content stays the same.
  const isForgedSeal = (seal: string): boolean => {
    const actual = sealOf(after, write.key, catalog);
    return seal !== actual && before !== undefined && sealOf(before, write.key, catalog) === actual;
  };
  return GATE_ANNOTATIONS.flatMap((key) => {
    const [from, to] = [annotationOf(before, key), annotationOf(after, key)];
    if (from === to) return [];
    // A missing stamp is never held against a write, unless its removal hides drift that is still there.
    if (to === undefined && (key !== DRIFT_ANNOTATION || repaired)) return [];
    if (key === SEAL_ANNOTATION && to !== undefined && !isForgedSeal(to)) return [];
    const isOwnStamp = policy.mode === 'warn' && driftRecordOf(after)?.user === recordedName(user.username);
    if (key === DRIFT_ANNOTATION && isOwnStamp) return [];
    return [
      { path: formatPath(['metadata', 'annotations', key]), from: from && maskText(from), to: to && maskText(to) },
    ];
  });
}
