// Writes a webhook configuration to the cluster, and sets up the owners that remove it on uninstall.
import { type Api, retryOnConflict } from '../cluster/client.js';
import { applyObject } from '../cluster/resources.js';
import { latestOf } from '../kube/field-managers.js';
import { managersOf } from '../kube/managed-fields.js';
import { DisplayableError } from '../util/errors.js';
import { type JsonObject, objectAt, objectsAt, stringAt } from '../util/json.js';
import { isEdited } from './configurations.js';

interface ReconcileResult {
  found: 'nothing' | 'outdated' | 'edited' | 'unwanted';
  /** The field manager that edited the configuration, if known. */
  manager?: string;
}

export const FIELD_MANAGER = 'driftgate';

const ATTEMPTS = 3;
/** The API server compiles new conditions, which takes seconds of CPU with many policies. */
const WRITE_MS = 60_000;

/** Makes the configuration equal `wanted`, or deletes it if that is undefined. Returns undefined if nothing changed. */
export function reconcileConfiguration(
  api: Api,
  path: string,
  wanted: JsonObject | undefined,
): Promise<ReconcileResult | undefined> {
  return retryOnConflict(ATTEMPTS, () => write(api, path, wanted));
}

/** Uses PUT and not apply, so that fields added by hand are removed. A PUT that changes nothing is not stored. */
async function write(api: Api, path: string, wanted: JsonObject | undefined): Promise<ReconcileResult | undefined> {
  const current = await api.get(path);
  const signal = AbortSignal.timeout(WRITE_MS);
  if (!current || !wanted) {
    if (wanted) await applyObject(api, path, wanted, `fieldManager=${FIELD_MANAGER}`, { signal });
    if (current) await api.call('DELETE', path);
    return current === wanted ? undefined : { found: wanted ? 'nothing' : 'unwanted' };
  }
  const merged = (map: string): JsonObject => ({
    ...objectAt(current, 'metadata', map),
    ...objectAt(wanted, 'metadata', map),
  });
  const metadata = {
    ...objectAt(current, 'metadata'),
    ...objectAt(wanted, 'metadata'),
    labels: merged('labels'),
    annotations: merged('annotations'),
  };
  const stored = await api.call('PUT', `${path}?fieldManager=${FIELD_MANAGER}`, {
    body: { ...wanted, metadata },
    signal,
  });
  if (stringAt(stored, 'metadata', 'resourceVersion') === stringAt(current, 'metadata', 'resourceVersion'))
    return undefined;
  if (!isEdited(current)) return { found: 'outdated' };
  return {
    found: 'edited',
    manager: latestOf(managersOf(current).filter(({ manager }) => manager !== FIELD_MANAGER))?.manager,
  };
}

export const CLUSTER_ROLES = '/apis/rbac.authorization.k8s.io/v1/clusterroles';
export const CLUSTER_ROLE: JsonObject = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole' };

/**
 * The anchor is an empty ClusterRole from the chart. An object with two owners survives the loss of either, so ownership
 * is a chain: the Namespace owns the anchor, which owns the webhook configurations.
 */
export async function findAnchor(api: Api, name: string): Promise<JsonObject> {
  const anchor = await api.get(`${CLUSTER_ROLES}/${name}`);
  if (anchor) return anchor;
  throw new DisplayableError(`ClusterRole ${name} not found; assuming that driftgate is being uninstalled`);
}

export function referenceTo(owner: JsonObject): JsonObject {
  const [name, uid] = ['name', 'uid'].map((field) => stringAt(owner, 'metadata', field));
  return { apiVersion: owner.apiVersion, kind: owner.kind, name, uid };
}

export async function tieToNamespace(api: Api, anchor: JsonObject): Promise<void> {
  const owner = referenceTo(await api.call('GET', `/api/v1/namespaces/${api.namespace}`));
  if (objectsAt(anchor, 'metadata', 'ownerReferences').some(({ uid }) => uid === owner.uid)) return;
  const { name, uid } = referenceTo(anchor);
  const tied = { ...CLUSTER_ROLE, metadata: { name, uid, ownerReferences: [owner] } };
  await applyObject(api, `${CLUSTER_ROLES}/${name}`, tied, `fieldManager=${FIELD_MANAGER}`);
}
