// The webhook configurations, derived from the policy.
import { SCALED_OBJECT } from '../manifest/autoscaler.js';
import type { Catalog } from '../manifest/catalog.js';
import type { JsonObject } from '../manifest/json.js';
import { kindId, parseKindId } from '../manifest/key.js';
import { guessKind, type KindInfo } from '../manifest/kinds.js';
import { type Policy, protectedKinds } from '../policy/policy.js';
import { not } from './cel.js';
import { conditionsFor } from './conditions.js';

export const VALIDATING_NAME = 'driftgate';
/** Mutating configurations run in name order, and the gate must see what the others have done. */
export const MUTATING_NAME = 'zz-driftgate';

const GUARD_TIMEOUT_SECONDS = 10;
const OPEN_TIMEOUT_SECONDS = 2;

export interface Registration {
  /** The base URL, without a trailing slash. */
  url: string;
  caBundle: string;
  excludedNamespaces: readonly string[];
  mutation: boolean;
}

export interface Configurations {
  validating: JsonObject;
  mutating: JsonObject | undefined;
}

export function configurationsFor(
  policies: readonly Policy[],
  catalog: Catalog,
  registration: Registration,
): Configurations {
  const describe = (id: string): KindInfo => catalog.kind(parseKindId(id)) ?? guessKind(id);
  const kinds = protectedKinds(policies).map(describe);
  const { inScope, guarded } = conditionsFor(policies, kinds);
  // A hand-made ScaledObject scales an owned workload just as a hand-made HPA does.
  const isKedaNamed = kinds.some((kind) => kindId(kind) === kindId(SCALED_OBJECT));
  const watched = isKedaNamed ? kinds : [...kinds, { ...describe(kindId(SCALED_OBJECT)), subresources: [] }];
  const unscaled = (all: KindInfo[]): KindInfo[] =>
    all.map((kind) => ({ ...kind, subresources: kind.subresources.filter((name) => name !== 'scale') }));

  const entry = (name: string, route: string, conditions: Record<string, string>): JsonObject => ({
    name: `${name}.driftgate.dev`,
    admissionReviewVersions: ['v1'],
    sideEffects: 'NoneOnDryRun',
    matchPolicy: 'Equivalent',
    failurePolicy: name === 'guard' ? 'Fail' : 'Ignore',
    timeoutSeconds: name === 'guard' ? GUARD_TIMEOUT_SECONDS : OPEN_TIMEOUT_SECONDS,
    clientConfig: { url: registration.url + route, caBundle: Buffer.from(registration.caBundle).toString('base64') },
    namespaceSelector: {
      matchExpressions: [
        { key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: [...registration.excludedNamespaces] },
      ],
    },
    matchConditions: Object.entries({ 'in-scope': inScope, ...conditions })
      .filter(([, expression]) => expression !== 'true')
      .map(([name, expression]) => ({ name, expression })),
  });

  const writes = ['CREATE', 'UPDATE', 'DELETE'];
  const guard = { ...entry('guard', '/validate', { guarded }), rules: rulesFor(unscaled(kinds), writes) };
  const observe = { ...entry('observe', '/validate', { unguarded: not(guarded) }), rules: rulesFor(watched, writes) };
  const mutate = {
    ...entry('mutate', '/mutate', {}),
    reinvocationPolicy: 'IfNeeded',
    rules: rulesFor(unscaled(watched), ['CREATE', 'UPDATE']),
  };
  return {
    validating: configuration('Validating', VALIDATING_NAME, guarded === 'false' ? [observe] : [guard, observe]),
    mutating: registration.mutation ? configuration('Mutating', MUTATING_NAME, [mutate]) : undefined,
  };
}

function configuration(type: string, name: string, webhooks: JsonObject[]): JsonObject {
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: `${type}WebhookConfiguration`,
    metadata: {
      name,
      labels: { 'app.kubernetes.io/name': 'driftgate' },
      // Otherwise AKS rewrites the namespace selectors.
      annotations: { 'admissions.enforcer/disabled': 'true' },
    },
    webhooks,
  };
}

function rulesFor(kinds: readonly KindInfo[], operations: readonly string[]): JsonObject[] {
  const rules = new Map<string, { group: string; version: string; resources: string[] }>();
  for (const { group, plural, subresources, ...kind } of kinds) {
    // Autoscaling's two versions differ in shape; naming one makes the API server convert the other.
    const version = group === 'autoscaling' ? kind.version : '*';
    const rule = rules.get(group) ?? { group, version, resources: [] };
    rule.resources.push(plural, ...subresources.map((subresource) => `${plural}/${subresource}`));
    rules.set(group, rule);
  }
  return Array.from(rules.values(), ({ group, version, resources }) => ({
    apiGroups: [group],
    apiVersions: [version],
    operations: [...operations],
    resources,
  }));
}
