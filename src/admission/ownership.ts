// Who owns the object being written. The old object speaks first, so that a write cannot choose its own owner.
import type { JsonObject } from '../manifest/json.js';
import { KNATIVE_SERVICE, kindId, type ObjectKey } from '../manifest/key.js';
import {
  KNATIVE_SERVICE_LABEL,
  type Marking,
  type MetadataKey,
  markingsOf,
  metadataValue,
  type Owner,
} from '../manifest/owners.js';
import type { Policy } from '../policy/policy.js';
import type { Declared, Facts } from './facts.js';
import type { Write } from './write.js';

export interface Ownership {
  /** More than one while an object moves between tools. */
  owners: readonly [Owner, ...Owner[]];
  markerKeys: readonly MetadataKey[];
  declared: Declared | undefined;
  /** For a Knative Service's Deployment: that Service, and its manifest. */
  through?: { key: ObjectKey; declared: Declared | undefined };
}

export function knativeServiceOf(key: ObjectKey, object: JsonObject | undefined): ObjectKey | undefined {
  const name = kindId(key) === 'apps/Deployment' ? metadataValue(object, KNATIVE_SERVICE_LABEL) : undefined;
  return name ? { ...KNATIVE_SERVICE, namespace: key.namespace, name } : undefined;
}

export function ownershipOf({ key, before, after }: Write, policy: Policy, facts: Facts): Ownership | undefined {
  const declared = facts.baseline.find(key);
  const marked = (object: JsonObject | undefined): Marking[] => markingsOf(object, key, policy.managedBy);
  return (
    ownedBy(marked(before ?? after), declared) ??
    ownedThroughKnative(knativeServiceOf(key, before) ?? knativeServiceOf(key, after), policy, facts) ??
    ownedBy(marked(after), declared)
  );
}

function ownedBy(markings: Marking[], declared: Declared | undefined): Ownership | undefined {
  const [first, ...others] = markings.map(({ owner }) => owner);
  if (first) return { owners: [first, ...others], markerKeys: markings.flatMap(({ keys }) => keys), declared };
  return declared && { owners: [{ tool: 'git' }], markerKeys: [], declared };
}

function ownedThroughKnative(key: ObjectKey | undefined, policy: Policy, facts: Facts): Ownership | undefined {
  if (!key) return undefined;
  const declared = facts.baseline.find(key);
  const service = facts.related.knativeService ?? declared?.manifest;
  const owners = ownedBy(markingsOf(service, key, policy.managedBy), declared)?.owners;
  return owners && { owners, markerKeys: [KNATIVE_SERVICE_LABEL], declared: undefined, through: { key, declared } };
}
