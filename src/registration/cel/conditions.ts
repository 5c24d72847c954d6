// The matchConditions that split the traffic between the entry that fails closed and the one that fails open.

import type { Apps } from '../../baseline/apps.js';
import type { KindInfo } from '../../compare/schema/kinds.js';
import { reachesPods } from '../../policy/delegation.js';
import { deployersOf, type Policy } from '../../policy/drift-policy.js';
import { SERVICE_ACCOUNT_PREFIX, type Subjects } from '../../policy/identity.js';
import type { Config } from '../../policy/load.js';
import { appPoliciesOf } from '../../policy/protection.js';
import { DisplayableError } from '../../util/errors.js';
import { all, any, isAmong, literal, matchesGlobs, not, SUBRESOURCE, USERNAME } from './builder.js';
import { isWriteToChild } from './children.js';
import { isIntegrationsWrite } from './integrations.js';
import {
  CHANGES_OPERATION,
  changesApp,
  changesMetadata,
  hasController,
  inheritsMarkers,
  isAnyOf,
  isManagedBy,
  isMarked,
  isRealChange,
  PolicyMatching,
  SYNCS_LOCAL_FILES,
} from './predicates.js';
import { isTenant, isTenantsOwn } from './tenants.js';

/** The API server's limit is 100,000; the observe entry wraps the expression once more. */
const MAX_EXPRESSION_LENGTH = 99_990;

export interface WebhookInputs extends Pick<Config, 'policies' | 'guardrails'> {
  apps?: Apps;
}

export interface Split {
  /** True if the request should be sent to the gate. */
  inScope: string;
  /** True if the request must be denied when the gate is down. It is `false` if no policy enforces. */
  guarded: string;
}

interface Conditions extends Split {
  /** What `inScope` comes to for a write that is not to a subresource. It is often `true`. */
  wholeInScope: string;
  /** The same two for Applications and Flux's resources. */
  apps: Split;
  /** True for a write to a child or a CRD that `inScope` does not cover. */
  children: string;
  /** True if a guardrail could deny a request that `inScope` does not cover. */
  guardrailsOnly: string;
  /** False for a write that needs no receipt: a controller's, a dry run, or automation's work on its own objects. */
  prechecked: string;
}

/** `policies` ends with the default. `kinds` describes every kind that they name, apart from the `appKinds`. */
export function conditionsFor(
  { policies, guardrails, apps }: WebhookInputs,
  kinds: readonly KindInfo[],
  appKinds: readonly KindInfo[],
): Conditions {
  const fallback = fallbackOf(policies);
  const isAutomation = all(
    any(
      `${USERNAME}.startsWith(${literal(SERVICE_ACCOUNT_PREFIX)})`,
      matchesGlobs(
        USERNAME,
        Array.from(fallback.otherAutomation, (name) => [name]),
      ),
    ),
    not(isAmong(policies.map(({ people }) => people))),
  );
  const isUnguarded = any(isTenantsOwn(apps?.all ?? []), all(isAutomation, inheritsMarkers()));
  const matching = new PolicyMatching(policies, fallback, kinds);
  const wholeInScope = matching.isProtectedHere();
  const isSentAsProtected = all(isAnyOf(kinds), wholeInScope);
  const appPolicies = appPoliciesOf(policies);
  const appMatching = new PolicyMatching(appPolicies, fallbackOf(appPolicies), appKinds);

  // An Application has no status subresource, so Argo CD updates the object itself, every few seconds.
  const isRoutineAppWrite = all(
    isAutomation,
    not(changesApp('false')),
    any(isAmong([fallback.controllers.argocd]), not(CHANGES_OPERATION)),
  );
  const isRoutineStatus = any(
    isAmong([fallback.controllers.kubernetes]),
    matching.outcome((policy) =>
      isAmong([without([policy.controllers.kubernetes], [fallback.controllers.kubernetes])]),
    ),
    all(isAutomation, not(changesMetadata(isAutomation))),
  );
  const conditions = {
    wholeInScope,
    inScope: all(wholeInScope, any(`${SUBRESOURCE} in ['', 'scale']`, not(isRoutineStatus))),
    guarded: exceptIntegrations(
      all(
        `${SUBRESOURCE} != 'scale'`,
        isAnyOf(kinds),
        isEnforcedOn(policies, matching, isUnguarded),
        isRealChange(isAutomation),
      ),
      fallback,
      kinds,
    ),
    children: all(
      isWriteToChild(policies, {
        exempt: [everywhere(policies, controllersOf)],
        knative: [fallback.controllers.knative, fallback.controllers.kubernetes],
      }),
      any(`${SUBRESOURCE} == 'ephemeralcontainers'`, not(isSentAsProtected)),
    ),
    prechecked: all(
      '!request.?dryRun.orValue(false)',
      not(isAmong([everywhere(policies, ({ controllers, trust }) => [...Object.values(controllers), trust])])),
      any(
        not(isAutomation),
        all('oldObject == null', not(hasController('object'))),
        isMarked(isManagedBy([...new Set(policies.flatMap(({ managedBy }) => managedBy))]), 'false'),
      ),
    ),
    // Controllers create nearly all Pods and ReplicaSets, and must never wait for the gate.
    guardrailsOnly: all(
      not(isAmong([fallback.controllers.kubernetes])),
      not(
        all(
          isAutomation,
          hasController('object'),
          not(any(isAmong(policies.flatMap(deployersOf)), isTenant(apps?.all ?? []))),
        ),
      ),
      guardrails.some(({ namespaces }) => !namespaces)
        ? 'true'
        : matchesGlobs(
            "request.?namespace.orValue('')",
            guardrails.flatMap(({ namespaces = [] }) => namespaces),
          ),
      any(`${SUBRESOURCE} in ['resize', 'ephemeralcontainers']`, not(isSentAsProtected)),
    ),
  };
  const forApps = {
    inScope: all(
      not(isRoutineAppWrite),
      appMatching.outcome(({ isOff }) => String(!isOff)),
    ),
    guarded: exceptIntegrations(
      all(isEnforcedOn(appPolicies, appMatching, isUnguarded), any(changesApp(isAutomation), SYNCS_LOCAL_FILES)),
      fallback,
      appKinds,
    ),
  };
  if ([...Object.values(conditions), ...Object.values(forApps)].some(({ length }) => length > MAX_EXPRESSION_LENGTH)) {
    throw new DisplayableError(
      `${policies.length - 1} policies make a webhook condition longer than the API server accepts; ` +
        'merge some, with wildcards for namespaces and groups for users',
    );
  }
  return { ...conditions, apps: forApps };
}

/** Where many policies or tenants leave no room for the integrations' paths, their accounts are exempt altogether. */
function exceptIntegrations(guarded: string, { delegations }: Policy, kinds: readonly KindInfo[]): string {
  const builtIn = delegations.filter(({ isBuiltIn }) => isBuiltIn);
  const exact = all(guarded, not(isIntegrationsWrite(builtIn, kinds)));
  if (exact.length <= MAX_EXPRESSION_LENGTH) return exact;
  return all(guarded, not(isAmong(builtIn.map(({ subjects }) => subjects))));
}

function fallbackOf<P extends Policy>(policies: readonly P[]): P {
  const fallback = policies.at(-1);
  if (!fallback) throw new Error('the default policy is missing');
  return fallback;
}

/** True if the object is marked as owned, its policy enforces, and an outage may block the requester. */
function isEnforcedOn(policies: readonly Policy[], matching: PolicyMatching, isUnguarded: string): string {
  const common = [everywhere(policies, exempt)];
  return all(
    '!request.?dryRun.orValue(false)',
    not(isAmong(common)),
    matching.outcome((policy) =>
      policy.mode === 'enforce' ? not(isAmong([without(exempt(policy), common)])) : 'false',
    ),
    isMarked(
      matching.outcome((policy) => isManagedBy(policy.managedBy)),
      isUnguarded,
    ),
  );
}

/** Returns the subjects that an outage of the gate must never block. */
function exempt({ controllers, trust, delegations, breakGlass }: Policy): Subjects[] {
  const delegates = delegations.flatMap(({ subjects, isBuiltIn }) => (isBuiltIn ? [] : [subjects]));
  return [...Object.values(controllers), trust, ...delegates, breakGlass];
}

/** A delegation can name people too, so only its service accounts count as controllers. */
function controllersOf({ controllers, trust, delegations }: Policy): Subjects[] {
  const accounts = delegations
    .filter(reachesPods)
    .flatMap(({ subjects }) => subjects.users.filter(([start]) => start?.startsWith(SERVICE_ACCOUNT_PREFIX)));
  return [...Object.values(controllers), trust, { users: accounts, groups: [] }];
}

/** Returns the subjects that every policy has. A policy can opt out of some that the default policy has. */
function everywhere(policies: readonly Policy[], subjectsOf: (policy: Policy) => Subjects[]): Subjects {
  const usual = subjectsOf(fallbackOf(policies));
  return without(
    usual,
    policies.map((policy) => without(usual, subjectsOf(policy))),
  );
}

/** Removes the subjects that are checked elsewhere, to keep the expression short. */
function without(subjects: readonly Subjects[], common: readonly Subjects[]): Subjects {
  const rest = (field: keyof Subjects): Subjects['users'] => {
    const known = new Set(common.flatMap((each) => each[field].map((glob) => JSON.stringify(glob))));
    return subjects.flatMap((each) => each[field]).filter((glob) => !known.has(JSON.stringify(glob)));
  };
  return { users: rest('users'), groups: rest('groups') };
}
