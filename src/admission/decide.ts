// The decision, as a pure function of the request and its context. It chooses the object that the rules apply to.

import { isCrd } from '../compare/schema/catalog.js';
import { isNamespace } from '../kube/key.js';
import { MODES } from '../policy/documents.js';
import { guardingPolicyFor } from '../policy/protection.js';
import { openedGrant, windowCommandIn } from './break-glass/request.js';
import type { DecisionContext } from './context.js';
import { type Facts, factsOf } from './facts.js';
import { guardrailFactsOf } from './guardrails.js';
import { asSubmitted } from './injected.js';
import { ownershipOf } from './ownership.js';
import { podGovernanceOf, podWriteOf } from './pods.js';
import { bareVerdict, verdictOf } from './report.js';
import { requesterOf } from './requester.js';
import type { AdmissionRequest } from './review.js';
import { allow, applyRules, decisionFor } from './rules.js';
import { isDrift, type Verdict } from './verdict.js';
import { autoscalingOf, writeOf } from './write.js';

export function decide(request: AdmissionRequest, context: DecisionContext): Verdict {
  const write = writeOf(request, context);
  if (request.operation === 'CONNECT') return bareVerdict(allow('unmanaged'), write);
  const facts = factsOf(write, request, context, windowCommandIn(request, context));
  if (deletesContents(request)) return decideWithContents(facts, context);

  const subject = facts.owned
    ? asSubmitted(facts, context)
    : (autoscalerTargetOf(request, context) ?? workloadOfPod(request, context) ?? facts);
  // Guardrails apply to the object in the request, even if the other rules apply to an autoscaler's target.
  const sources = {
    write,
    through: subject.owned?.ownership.through?.key,
    opening: openedGrant(subject.windowCommand),
  };
  const judged = { ...subject, guardrails: guardrailFactsOf(sources, request.user, context, facts.owned?.shared) };
  return verdictOf(applyRules(judged), judged, context);
}

/** Mutation never denies and logs nothing, so it has no use for guardrails or for the old seal. */
export function decideDrift(request: AdmissionRequest, context: DecisionContext): Verdict {
  return decide(request, { ...context, guardrails: [], isUnlogged: true });
}

/** An autoscaler that is not owned is judged as a change to its target, if that is owned. */
function autoscalerTargetOf(request: AdmissionRequest, context: DecisionContext): Facts | undefined {
  const write = autoscalingOf(request, context);
  const facts = write && factsOf(write, request, context);
  return facts?.owned ? facts : undefined;
}

function workloadOfPod(request: AdmissionRequest, context: DecisionContext): Facts | undefined {
  const write = podWriteOf(request);
  const governance = write && podGovernanceOf(request.user, context);
  return write && governance?.ownership && factsOf(write, request, context, undefined, governance);
}

/** Returns true if the request deletes a Namespace or a CRD, and with it other objects. */
export function deletesContents({ operation, key }: AdmissionRequest): boolean {
  return operation === 'DELETE' && (isNamespace(key) || isCrd(key));
}

/** Kubernetes itself deletes the contents, so this is the last chance to protect them. */
function decideWithContents(container: Facts, context: DecisionContext): Verdict {
  const own = verdictOf(applyRules(container), container, context);
  if (own.reason !== 'unmanaged' && own.reason !== 'break-glass' && !isDrift(own)) return own;

  const contents = (context.related.contents ?? []).map(({ key, object, related }): Verdict => {
    const within = { ...context, related: related ?? { namespace: context.related.namespace } };
    const facts = factsOf({ action: 'delete', key, before: object, after: undefined }, container.request, within);
    // Only the object's metadata was read, which says nothing about its seal.
    return { ...verdictOf(applyRules(facts), facts, within), sealBroken: undefined };
  });
  const violations = [own, ...contents].filter(isDrift);
  const [strictest] = MODES.flatMap((mode) => violations.find(({ policy }) => policy?.mode === mode) ?? []);
  if (strictest) return { ...strictest, protectedCount: contents.filter(isDrift).length };
  return [own, ...contents].find(({ reason }) => reason === 'break-glass') ?? own;
}

/** Decides after `decide` has thrown. It compares nothing, so that the same error cannot happen again. */
export function decideAfterError(request: AdmissionRequest, context: DecisionContext): Verdict {
  const write = writeOf(request, context);
  const policy = guardingPolicyFor(context.policies, write.key);
  const ownership = policy && ownershipOf(write, request.user, policy, context);
  if (!policy || !ownership) return bareVerdict(allow('unmanaged'), write, policy);

  const [owner] = ownership.owners;
  const requester = requesterOf(request.user, write, policy, ownership, context);
  if (requester === 'kubernetes') return bareVerdict(allow('control-plane'), write, policy, owner);
  if (requester === 'own-gitops') return bareVerdict(allow('gitops'), write, policy, owner);
  if (requester === 'knative') return bareVerdict(allow('delegated'), write, policy, owner);
  const decision = decisionFor(policy.mode, request.dryRun) === 'deny' ? 'deny' : 'allow';
  return bareVerdict({ decision, reason: 'internal-error' }, write, policy, owner);
}
