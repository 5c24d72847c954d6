// The decision: a pure function of the request and the facts.
import { isNamespace } from '../manifest/key.js';
import { MODES } from '../policy/documents.js';
import { policyFor } from '../policy/policy.js';
import type { Facts } from './facts.js';
import { decisionFor, judge, unmanaged } from './judge.js';
import { ownershipOf } from './ownership.js';
import type { AdmissionRequest } from './request.js';
import { freeHand } from './requester.js';
import { isViolation, type Verdict } from './verdict.js';
import { autoscalingOf, writeOf } from './write.js';

export function decide(request: AdmissionRequest, facts: Facts): Verdict {
  const write = writeOf(request, facts);
  if (request.operation === 'CONNECT') return unmanaged(write);
  const own = judge(write, request, facts);

  if (deletesNamespace(request)) return judgeHeld(own, request, facts);
  const autoscaling = own.reason === 'unmanaged' ? autoscalingOf(request, facts) : undefined;
  const onTarget = autoscaling && judge(autoscaling, request, facts);
  return onTarget && onTarget.reason !== 'unmanaged' ? onTarget : own;
}

export function deletesNamespace({ operation, key }: AdmissionRequest): boolean {
  return operation === 'DELETE' && isNamespace(key);
}

/** A controller empties a deleted Namespace, so this is the last point at which its contents can be defended. */
function judgeHeld(own: Verdict, request: AdmissionRequest, facts: Facts): Verdict {
  if (own.reason !== 'unmanaged' && !isViolation(own)) return own;
  const held = (facts.related.held ?? []).map(({ key, object }) =>
    judge({ action: 'delete', key, before: object, after: undefined }, request, facts),
  );
  const violations = [own, ...held].filter(isViolation);
  const [strictest] = MODES.flatMap((mode) => violations.find(({ policy }) => policy?.mode === mode) ?? []);
  return strictest ? { ...strictest, heldCount: held.filter(isViolation).length } : own;
}

/** For when `decide` itself failed. It compares nothing, so that the same fault cannot strike again. */
export function decideAfterError(request: AdmissionRequest, facts: Facts): Verdict {
  const write = writeOf(request, facts);
  const policy = policyFor(facts.policies, write.key);
  const ownership = policy && ownershipOf(write, policy, facts);
  if (!policy || !ownership) return unmanaged(write, policy);

  const owned = { ...unmanaged(write, policy), owner: ownership.owners[0] };
  const reason = freeHand(policy, request.user, ownership);
  if (reason) return { ...owned, reason };
  const decision = decisionFor(policy.mode, request.dryRun) === 'deny' ? 'deny' : 'allow';
  return { ...owned, decision, reason: 'internal-error' };
}
