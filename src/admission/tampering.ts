// Mutation restores the gate's own annotations, but it may have been skipped. Validation therefore looks again.
import { DRIFT_ANNOTATION, GATE_ANNOTATIONS } from '../manifest/annotations.js';
import { maskText } from '../manifest/credentials.js';
import { formatPath } from '../manifest/path.js';
import type { Policy } from '../policy/policy.js';
import type { User } from '../policy/subjects.js';
import { annotationOf, driftRecordOf, recordedName } from './drift-record.js';
import type { ReportedChange } from './verdict.js';
import type { Write } from './write.js';

export function tamperingIn(write: Write, policy: Policy, user: User, repaired: boolean): ReportedChange[] {
  const { before, after } = write;
  if (!after) return [];
  return GATE_ANNOTATIONS.flatMap((key) => {
    const [from, to] = [annotationOf(before, key), annotationOf(after, key)];
    if (from === to) return [];
    // A missing stamp is never held against a write, unless its removal hides drift that is still there.
    if (to === undefined && (key !== DRIFT_ANNOTATION || repaired)) return [];
    const isOwnStamp = policy.mode === 'warn' && driftRecordOf(after)?.user === recordedName(user.username);
    if (key === DRIFT_ANNOTATION && isOwnStamp) return [];
    return [
      { path: formatPath(['metadata', 'annotations', key]), from: from && maskText(from), to: to && maskText(to) },
    ];
  });
}
