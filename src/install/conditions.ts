// The matchConditions that split the traffic between the entry that fails closed and the one that fails open.
import { isNamespace, kindId } from '../manifest/key.js';
import type { KindInfo } from '../manifest/kinds.js';
import type { Policy } from '../policy/policy.js';
import { SERVICE_ACCOUNT_PREFIX, type Subjects } from '../policy/subjects.js';
import { all, any, firstOf, GROUP, isAmong, list, literal, matchesGlobs, not, SUBRESOURCE, USERNAME } from './cel.js';
import { changesMetadata, isRealChange } from './cel-change.js';
import { isManagedBy, isMarked } from './cel-marked.js';

export interface Conditions {
  /** Does the gate want to see this request at all? */
  inScope: string;
  /** Must it be refused when the gate is down? `false` if no policy enforces. */
  guarded: string;
}

/** `policies` ends with the default; `kinds` describes every kind that they name. */
export function conditionsFor(policies: readonly Policy[], kinds: readonly KindInfo[]): Conditions {
  const fallback = policies.at(-1);
  if (!fallback) throw new Error('the default policy is missing');
  const isAutomation = all(
    `${USERNAME}.startsWith(${literal(SERVICE_ACCOUNT_PREFIX)})`,
    not(isAmong(policies.map(({ people }) => people))),
  );
  // Within scope some policy always matches, so the last needs no condition of its own.
  const byPolicy = (outcome: (policy: Policy) => string): string =>
    firstOf(policies.map((policy) => [matches(policy, kinds), outcome(policy)]));

  const isRoutineStatus = any(
    isAmong([fallback.controllers.kubernetes]),
    byPolicy((policy) => isAmong([beyond([policy.controllers.kubernetes], [fallback.controllers.kubernetes])])),
    all(isAutomation, not(changesMetadata(isAutomation))),
  );
  return {
    inScope: all(
      isProtectedHere(policies, fallback, kinds),
      any(`${SUBRESOURCE} in ['', 'scale']`, not(isRoutineStatus)),
    ),
    guarded: all(
      '!request.?dryRun.orValue(false)',
      `${SUBRESOURCE} != 'scale'`,
      not(isAmong(exempt(fallback))),
      isAnyOf(kinds),
      byPolicy((policy) =>
        policy.mode === 'enforce' ? not(isAmong([beyond(exempt(policy), exempt(fallback))])) : 'false',
      ),
      isMarked(byPolicy((policy) => isManagedBy(policy.managedBy))),
      isRealChange(isAutomation),
    ),
  };
}

/** Those whom an outage must never stop. */
function exempt({ controllers, trust, delegations, breakGlass }: Policy): Subjects[] {
  return [...Object.values(controllers), trust, ...delegations.map(({ subjects }) => subjects), breakGlass];
}

/** Every policy includes the default's subjects; saying those once keeps the expression short. */
function beyond(subjects: readonly Subjects[], common: readonly Subjects[]): Subjects {
  const rest = (field: keyof Subjects): Subjects['users'] => {
    const known = new Set(common.flatMap((each) => each[field].map((glob) => JSON.stringify(glob))));
    return subjects.flatMap((each) => each[field]).filter((glob) => !known.has(JSON.stringify(glob)));
  };
  return { users: rest('users'), groups: rest('groups') };
}

/** By resource and not by kind, since a Scale's own kind says nothing of its parent. */
function isAnyOf(kinds: readonly KindInfo[]): string {
  if (kinds.length === 0) return 'false';
  return `${GROUP} + '/' + request.resource.resource in ${list(kinds.map(({ group, plural }) => `${group}/${plural}`))}`;
}

function matches({ kinds: named, namespaces }: Policy, kinds: readonly KindInfo[]): string {
  const own = kinds.filter((kind) => named.has(kindId(kind)));
  const isOwnKind = own.length === kinds.length ? 'true' : isAnyOf(own);
  if (!namespaces) return isOwnKind;
  const namespace = "request.?namespace.orValue('')";
  const place = own.some(isNamespace)
    ? `(request.kind.kind == 'Namespace' ? (object == null ? oldObject : object).metadata.?name.orValue('') : ${namespace})`
    : namespace;
  return all(isOwnKind, `[${place}].exists(n, n != '' && ${matchesGlobs('n', namespaces)})`);
}

/** A kind outside the default is sent only from the namespaces of the policies that name it: Secrets, above all. */
function isProtectedHere(policies: readonly Policy[], fallback: Policy, kinds: readonly KindInfo[]): string {
  const extra = kinds.filter((kind) => !fallback.kinds.has(kindId(kind)));
  const naming = policies.filter((policy) => extra.some((kind) => policy.kinds.has(kindId(kind))));
  return any(not(isAnyOf(extra)), ...naming.map((policy) => matches(policy, kinds)));
}
