// Identifies objects. A key includes the API group, because a Knative Service and its core Service differ only in that.
import { type JsonObject, stringAt } from '../util/json.js';

export interface GroupKind {
  /** Empty for the core group. */
  group: string;
  kind: string;
}

export interface ObjectKey extends GroupKind {
  /** Empty for a cluster-scoped object. */
  namespace: string;
  name: string;
}

/** A key as logs and reports write it. */
export interface ResourceName extends GroupKind {
  namespace?: string;
  name: string;
}

export const KNATIVE_SERVICE: GroupKind = { group: 'serving.knative.dev', kind: 'Service' };

export function splitApiVersion(apiVersion: string): { group: string; version: string } {
  const slash = apiVersion.indexOf('/');
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}

export function apiVersionOf({ group, version }: { group: string; version: string }): string {
  return group ? `${group}/${version}` : version;
}

export function keyOf(object: JsonObject): ObjectKey {
  return {
    group: splitApiVersion(stringAt(object, 'apiVersion') ?? '').group,
    kind: stringAt(object, 'kind') ?? '',
    namespace: stringAt(object, 'metadata', 'namespace') ?? '',
    name: stringAt(object, 'metadata', 'name') ?? '',
  };
}

/** Returns the kind as policies write it, such as `apps/Deployment` or `Secret`. */
export function kindId({ group, kind }: GroupKind): string {
  return group ? `${group}/${kind}` : kind;
}

export function parseKindId(id: string): GroupKind {
  const { group, version: kind } = splitApiVersion(id);
  return { group, kind };
}

export function namespaceKey(name: string): ObjectKey {
  return { group: '', kind: 'Namespace', namespace: '', name };
}

export function resourceOf({ group, kind, namespace, name }: ObjectKey): ResourceName {
  return { group, kind, namespace: namespace || undefined, name };
}

export function keyNamed({ namespace = '', ...rest }: ResourceName): ObjectKey {
  return { ...rest, namespace };
}

export function objectId(key: ObjectKey): string {
  return `${key.group}/${key.kind}/${key.namespace}/${key.name}`;
}

export function parseObjectId(id: string): ObjectKey {
  const [group = '', kind = '', namespace = '', ...name] = id.split('/');
  return { group, kind, namespace, name: name.join('/') };
}

export function isKnativeService({ group, kind }: GroupKind): boolean {
  return group === KNATIVE_SERVICE.group && kind === KNATIVE_SERVICE.kind;
}

export function isSecret({ group, kind }: GroupKind): boolean {
  return !group && kind === 'Secret';
}

export function isNamespace({ group, kind }: GroupKind): boolean {
  return !group && kind === 'Namespace';
}

/** A Namespace counts as being in itself. */
export function namespaceOf(key: ObjectKey): string {
  return isNamespace(key) ? key.name : key.namespace;
}

/** Returns text such as `Deployment shop/web`. */
export function describeObject(key: ResourceName): string {
  const kind = kindId(key) === kindId(KNATIVE_SERVICE) ? 'Knative Service' : key.kind;
  return `${kind} ${key.namespace ? `${key.namespace}/` : ''}${key.name}`;
}
