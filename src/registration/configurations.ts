// Builds the webhook configurations from the policies, the guardrails and the apps' service accounts.

import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { SERVICE_ACCOUNT_DIR } from '../cluster/kubeconfig.js';
import { hashOf } from '../compare/hash.js';
import { BUILT_IN, type Catalog } from '../compare/schema/catalog.js';
import { guessKind, type KindInfo } from '../compare/schema/kinds.js';
import { RECEIPT_PREFIX } from '../kube/annotations.js';
import { APP_KINDS, appKindOf } from '../kube/app-kinds.js';
import { type GroupKind, kindId, parseKindId } from '../kube/key.js';
import { isNeverSent } from '../kube/kind-names.js';
import { KNATIVE_CHILDREN, POD, REPLICA_SET } from '../kube/parents.js';
import { parseRequirements, type Requirement } from '../kube/selector.js';
import { SCALED_OBJECT } from '../kube/workloads.js';
import { protectedKinds } from '../policy/drift-policy.js';
import { guardedKinds } from '../policy/guardrail.js';
import { type JsonObject, objectsAt, stringAt } from '../util/json.js';
import { all, any, list, literal, not, SUBRESOURCE } from './cel/builder.js';
import { conditionsFor, type WebhookInputs } from './cel/conditions.js';
import { isAnyOf } from './cel/predicates.js';
import { clientConfigFor, type Destination } from './destination.js';

export const VALIDATING_NAME = 'driftgate';
/** Mutating configurations run in name order, and the gate must see what the others have done. */
export const MUTATING_NAME = 'zz-driftgate';
/** The precheck must see a write before the others have touched it. */
export const PRECHECK_NAME = '0-driftgate';

export const VALIDATING_PATH = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
export const MUTATING_PATH = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';

const HASH_ANNOTATION = 'driftgate.dev/registered';
const GUARD_TIMEOUT_SECONDS = 10;
const OPEN_TIMEOUT_SECONDS = 2;
const HAS_RECEIPT = `object.?metadata.?selfLink.orValue('').startsWith(${literal(RECEIPT_PREFIX)})`;

/** The flags that `serve` and `webhooks` share. */
export interface RegistrationOptions {
  certDir: string;
  excludeNamespace?: string[];
  namespaceSelector?: string;
  mutation: boolean;
}

interface Registration {
  destination: Destination;
  caBundle: string;
  excludedNamespaces: readonly string[];
  /** The labels that a namespace needs for its requests to be sent to the gate. */
  namespaceLabels: readonly Requirement[];
  mutation: boolean;
  /** True until a probe shows that the API server reaches the gate. Until then, every webhook fails open. */
  isUnproven?: boolean;
}

export interface Configurations {
  validating: JsonObject;
  mutating: JsonObject | undefined;
  precheck: JsonObject | undefined;
}

export function configurationsFor(config: WebhookInputs, catalog: Catalog, registration: Registration): Configurations {
  const describe = (id: string): KindInfo => catalog.kind(parseKindId(id)) ?? guessKind(id);
  const kinds = protectedKinds(config.policies)
    .map(describe)
    .filter((kind) => !appKindOf(kind) && !isNeverSent(kind));
  // A write to a custom resource's status cannot change its metadata.
  const bare = (kind: GroupKind): KindInfo => ({ ...describe(kindId(kind)), subresources: [] });
  const appKinds = APP_KINDS.map(bare);
  const { inScope, wholeInScope, guarded, apps, children, guardrailsOnly, prechecked } = conditionsFor(
    config,
    kinds,
    appKinds,
  );
  // A hand-made ScaledObject scales an owned workload just as a hand-made HPA does.
  const isKedaNamed = kinds.some((kind) => kindId(kind) === kindId(SCALED_OBJECT));
  const watched = isKedaNamed ? kinds : [...kinds, bare(SCALED_OBJECT)];
  const unscaled = (all: KindInfo[]): KindInfo[] =>
    all.map((kind) => ({ ...kind, subresources: kind.subresources.filter((name) => name !== 'scale') }));

  const excluded = {
    key: 'kubernetes.io/metadata.name',
    operator: 'NotIn',
    values: [...registration.excludedNamespaces],
  };
  const entry = (
    name: string,
    route: string,
    conditions: Record<string, string>,
    labels = registration.namespaceLabels,
  ): JsonObject => ({
    name: `${name}.driftgate.dev`,
    admissionReviewVersions: ['v1'],
    sideEffects: 'NoneOnDryRun',
    matchPolicy: 'Equivalent',
    failurePolicy: conditions.guarded && !registration.isUnproven ? 'Fail' : 'Ignore',
    timeoutSeconds: conditions.guarded ? GUARD_TIMEOUT_SECONDS : OPEN_TIMEOUT_SECONDS,
    clientConfig: {
      ...clientConfigFor(registration.destination, route),
      caBundle: Buffer.from(registration.caBundle).toString('base64'),
    },
    namespaceSelector: { matchExpressions: [excluded, ...labels.map((each) => ({ ...each }))] },
    ...matchConditionsOf({ 'in-scope': inScope, ...conditions }),
  });

  const writes = ['CREATE', 'UPDATE', 'DELETE'];
  const unguarded = not(guarded);
  const guards = [{ ...entry('guard', '/validate', { guarded }), rules: rulesFor(unscaled(kinds), writes) }];
  const observers = [{ ...entry('observe', '/validate', { unguarded }), rules: rulesFor(watched, writes) }];
  if (registration.namespaceLabels.length > 0) {
    // The selector is matched against a Namespace's new labels, so the update that opts it out would not be sent.
    const leaves = leavesSelection(registration.namespaceLabels);
    const rules = rulesFor([describe('Namespace')], ['UPDATE']);
    guards.push({ ...entry('guard-opt-out', '/validate', { leaves, guarded }, []), rules });
    observers.push({ ...entry('observe-opt-out', '/validate', { leaves, unguarded }, []), rules });
  }
  if (guarded === 'false') guards.length = 0;

  const appScope = { 'in-scope': apps.inScope };
  const appRules = rulesFor(appKinds, writes);
  if (apps.guarded !== 'false') {
    guards.push({ ...entry('guard-apps', '/validate', { ...appScope, guarded: apps.guarded }), rules: appRules });
  }
  observers.push({
    ...entry('observe-apps', '/validate', { ...appScope, unguarded: not(apps.guarded) }),
    rules: appRules,
  });

  // Only a lookup shows whether a child is owned, so these always fail open.
  const pod = { ...bare(POD), subresources: ['ephemeralcontainers'] };
  const childRules = [
    ...rulesFor([pod, bare(REPLICA_SET)], ['UPDATE']),
    ...rulesFor(KNATIVE_CHILDREN.map(bare), writes),
    ...rulesFor([describe('apiextensions.k8s.io/CustomResourceDefinition')], ['DELETE']),
  ];
  observers.push({ ...entry('children', '/validate', { 'in-scope': children }), rules: childRules });

  const isAlwaysSent = (id: string): boolean =>
    config.policies.at(-1)?.kinds.has(id) || (id === kindId(SCALED_OBJECT) && !isKedaNamed);
  const added = guardedKinds(config.guardrails).filter((id) => !isAlwaysSent(id));
  if (added.length > 0) {
    const rules = rulesFor(added.map(describe).map(withGuardedSubresources), ['CREATE', 'UPDATE']);
    // A request that two entries match would be logged twice.
    const isChildWrite = any(
      all(
        "request.operation == 'UPDATE'",
        `${SUBRESOURCE} in ['', 'ephemeralcontainers']`,
        isAnyOf([pod, bare(REPLICA_SET)]),
      ),
      isAnyOf(KNATIVE_CHILDREN.map(bare)),
    );
    const conditions = {
      'in-scope': guardrailsOnly,
      'not-a-child': not(all(isChildWrite, children)),
      'not-an-app': not(all(isAnyOf(appKinds), apps.inScope)),
    };
    observers.push({ ...entry('guardrails', '/validate', conditions), rules });
  }
  const upserts = ['CREATE', 'UPDATE'];
  const whole = (all: KindInfo[]): JsonObject[] => rulesFor(all, upserts, ({ plural }) => [plural]);
  const wholeScope = { 'in-scope': wholeInScope };
  // For each entry that has any condition, the API server converts both objects, and does so again after a patch. That
  // costs far more than the condition itself, so the writes that need none have an entry of their own.
  const mutators = [
    { ...entry('mutate', '/mutate', wholeScope), rules: whole(watched) },
    { ...entry('mutate-subresources', '/mutate', {}), rules: rulesFor(unscaled(watched), upserts, subresourcesOf) },
    { ...entry('mutate-apps', '/mutate', appScope), rules: whole(appKinds) },
  ].map((each) => ({ ...each, reinvocationPolicy: 'IfNeeded' }));
  // The other two can be skipped, which would let a receipt that the requester has supplied reach validation.
  const bringsReceipt = { ...wholeScope, [guards.length > 0 ? 'guarded' : 'unguarded']: HAS_RECEIPT };
  const prechecks = [
    { ...entry('guard-receipt', '/precheck', bringsReceipt, []), rules: whole([...kinds, ...appKinds]) },
    { ...entry('precheck', '/precheck', { ...wholeScope, prechecked }), rules: whole(kinds) },
    { ...entry('precheck-apps', '/precheck', { ...appScope, prechecked }), rules: whole(appKinds) },
  ];
  return {
    validating: configuration('Validating', VALIDATING_NAME, [...guards, ...observers]),
    mutating: registration.mutation ? configuration('Mutating', MUTATING_NAME, mutators) : undefined,
    precheck: registration.mutation ? configuration('Mutating', PRECHECK_NAME, prechecks) : undefined,
  };
}

/** The API server stores no empty list, and would take one for a change each time that it is written. */
function matchConditionsOf(conditions: Record<string, string>): JsonObject {
  const matchConditions = Object.entries(conditions)
    .filter(([, expression]) => expression !== 'true')
    .map(([name, expression]) => ({ name, expression }));
  return matchConditions.length > 0 ? { matchConditions } : {};
}

export function guardIn(validating: JsonObject | undefined): JsonObject | undefined {
  return objectsAt(validating, 'webhooks').find(({ name }) => /^guard[.-]/.test(String(name)));
}

/** Returns a webhook's CA bundle as PEM. */
export function caBundleIn(webhook: JsonObject | undefined): string {
  return Buffer.from(stringAt(webhook, 'clientConfig', 'caBundle') ?? '', 'base64').toString();
}

function hashOfWebhooks({ apiVersion, kind, webhooks }: JsonObject): string {
  return hashOf(BUILT_IN.hashedFormOf({ apiVersion, kind, webhooks }));
}

/** True if the webhooks have changed since driftgate wrote them. */
export function isEdited(configuration: JsonObject): boolean {
  return stringAt(configuration, 'metadata', 'annotations', HASH_ANNOTATION) !== hashOfWebhooks(configuration);
}

/** Keeps only the subresources through which a guardrail can be broken. */
function withGuardedSubresources(kind: KindInfo): KindInfo {
  const subresources =
    kindId(kind) === 'Pod' ? ['resize', 'ephemeralcontainers'] : kind.subresources.filter((name) => name === 'scale');
  return { ...kind, subresources };
}

function leavesSelection(requirements: readonly Requirement[]): string {
  const selects = (object: string): string =>
    all(
      ...requirements.map(({ key, operator, values }) => {
        const label = `${object}.metadata.?labels[?${literal(key)}]`;
        const isFound = all(`${label}.hasValue()`, values ? `${label}.value() in ${list(values)}` : 'true');
        return operator === 'In' || operator === 'Exists' ? isFound : not(isFound);
      }),
    );
  return all(selects('oldObject'), not(selects('object')));
}

function configuration(type: string, name: string, webhooks: JsonObject[]): JsonObject {
  const header = { apiVersion: 'admissionregistration.k8s.io/v1', kind: `${type}WebhookConfiguration` };
  const annotations = {
    [HASH_ANNOTATION]: hashOfWebhooks({ ...header, webhooks }),
    // Otherwise AKS rewrites the namespace selectors.
    'admissions.enforcer/disabled': 'true',
  };
  return { ...header, metadata: { name, labels: { 'app.kubernetes.io/name': 'driftgate' }, annotations }, webhooks };
}

function subresourcesOf({ plural, subresources }: KindInfo): string[] {
  return subresources.map((subresource) => `${plural}/${subresource}`);
}

function rulesFor(
  kinds: readonly KindInfo[],
  operations: readonly string[],
  resourcesOf = (kind: KindInfo): string[] => [kind.plural, ...subresourcesOf(kind)],
): JsonObject[] {
  const rules = new Map<string, { group: string; version: string; resources: string[] }>();
  for (const kind of kinds.filter((each) => resourcesOf(each).length > 0)) {
    const { group } = kind;
    // Autoscaling's two versions differ in shape; naming one makes the API server convert the other.
    const version = group === 'autoscaling' ? kind.version : '*';
    const rule = rules.get(group) ?? { group, version, resources: [] };
    rule.resources.push(...resourcesOf(kind));
    rules.set(group, rule);
  }
  return Array.from(rules.values(), ({ group, version, resources }) => ({
    apiGroups: [group],
    apiVersions: [version],
    operations: [...operations],
    resources,
  }));
}

export function registrationFor(
  destination: Destination,
  options: RegistrationOptions,
): Omit<Registration, 'caBundle'> {
  // Exclude the gate's own namespace, so that it can never block its own repair.
  const ownNamespaceFile = join(SERVICE_ACCOUNT_DIR, 'namespace');
  const own = [
    ...(existsSync(ownNamespaceFile) ? [readFileSync(ownNamespaceFile, 'utf8').trim()] : []),
    ...(typeof destination === 'string' ? [] : [destination.namespace]),
  ];
  return {
    destination,
    excludedNamespaces: [...new Set(['kube-system', ...own, ...(options.excludeNamespace ?? [])])],
    namespaceLabels: options.namespaceSelector ? parseRequirements(options.namespaceSelector) : [],
    mutation: options.mutation,
  };
}
