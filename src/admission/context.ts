// What a decision needs besides the request. The webhook fetches it, and the decision only reads it.
import type { DesiredState } from '../baseline/desired-state.js';
import type { ObjectKey } from '../kube/key.js';
import type { JsonObject } from '../util/json.js';

/** An object that would be deleted with its Namespace or its CRD. Except for an app, its metadata is enough. */
export interface Dependent {
  key: ObjectKey;
  object: JsonObject;
  /** When a CRD is deleted, each of its objects has a Namespace and an ancestor of its own. */
  related?: Pick<Related, 'namespace' | 'ancestor'>;
}

/** Live objects other than the one in the request. Where one is missing, its manifest in Git is used. */
export interface Related {
  /** The parent of a Scale, or the target of an autoscaler. */
  workload?: JsonObject;
  /** The object that the written one may be owned through: a Knative Service, an ApplicationSet or a Pod's workload. */
  ancestor?: JsonObject;
  /** The key of a Pod's or ReplicaSet's workload, which only a lookup can find. */
  ancestorKey?: ObjectKey;
  /** The object that the written one is made from, such as a Pod's ReplicaSet. */
  parent?: JsonObject;
  /** It is read only when a break-glass window on it could matter. */
  namespace?: JsonObject;
  /** True if the source of the Application being synced could not be checked in time for a newer commit. */
  isHeadUnknown?: boolean;
  /** The objects of a Namespace or a CRD that is being deleted. */
  contents?: readonly Dependent[];
}

export interface DecisionContext extends DesiredState {
  related: Related;
  now: Date;
  /** True if the verdict gets no audit event. */
  isUnlogged?: boolean;
}
