// The kinds that driftgate knows without asking a cluster.
import { type GroupKind, parseKindId, splitApiVersion } from './key.js';
import { type Pattern, parsePattern } from './pattern.js';
import type { Shape } from './shape.js';
import { daemonSet, deployment, statefulSet } from './shapes/apps.js';
import { horizontalPodAutoscaler } from './shapes/autoscaling.js';
import { cronJob } from './shapes/batch.js';
import { configMap, namespace, resourceQuota, secret, service } from './shapes/core.js';
import { customResource } from './shapes/custom.js';
import { knativeService } from './shapes/knative.js';
import { resource } from './shapes/meta.js';
import { ingress, networkPolicy } from './shapes/networking.js';
import { podDisruptionBudget } from './shapes/policy.js';
import { role, roleBinding } from './shapes/rbac.js';

export interface KindInfo extends GroupKind {
  version: string;
  plural: string;
  namespaced: boolean;
  /** Those through which content can change. */
  subresources: readonly string[];
  shape: Shape;
  /** The shapes of a custom resource's other versions. */
  versions?: ReadonlyMap<string, Shape>;
  /** Values that the server or a controller picks when they are not written. */
  allocated?: readonly Pattern[];
  /** The field behind `/scale`, where it is not `spec.replicas`. */
  replicasPath?: readonly string[];
}

interface Row {
  shape?: Shape;
  cluster?: true;
  subresources?: string[];
  allocated?: string[];
}

const STATUS = ['status'];
const SCALABLE = ['status', 'scale'];
const plain = resource({});

function kind(apiVersion: string, name: string, plural: string, row: Row = {}): KindInfo {
  return {
    ...splitApiVersion(apiVersion),
    kind: name,
    plural,
    namespaced: !row.cluster,
    subresources: row.subresources ?? [],
    shape: row.shape ?? plain,
    allocated: row.allocated?.map(parsePattern),
  };
}

const RBAC = 'rbac.authorization.k8s.io/v1';
const NETWORKING = 'networking.k8s.io/v1';
const ADMISSION = 'admissionregistration.k8s.io/v1';

export const KNOWN_KINDS: readonly KindInfo[] = [
  kind('apps/v1', 'Deployment', 'deployments', { shape: deployment, subresources: SCALABLE }),
  kind('apps/v1', 'StatefulSet', 'statefulsets', { shape: statefulSet, subresources: SCALABLE }),
  kind('apps/v1', 'DaemonSet', 'daemonsets', { shape: daemonSet, subresources: STATUS }),
  kind('apps/v1', 'ReplicaSet', 'replicasets', { subresources: SCALABLE }),
  kind('batch/v1', 'CronJob', 'cronjobs', { shape: cronJob, subresources: STATUS }),
  kind('batch/v1', 'Job', 'jobs', { subresources: STATUS }),
  kind('v1', 'Service', 'services', {
    shape: service,
    subresources: STATUS,
    allocated: [
      'spec.clusterIP',
      'spec.clusterIPs',
      'spec.ipFamilies',
      'spec.healthCheckNodePort',
      'spec.ports[*].nodePort',
    ],
  }),
  kind('v1', 'ConfigMap', 'configmaps', { shape: configMap }),
  kind('v1', 'Secret', 'secrets', { shape: secret }),
  kind('v1', 'Namespace', 'namespaces', { shape: namespace, cluster: true, subresources: ['status', 'finalize'] }),
  kind('v1', 'ResourceQuota', 'resourcequotas', { shape: resourceQuota, subresources: STATUS }),
  kind('v1', 'LimitRange', 'limitranges'),
  kind('v1', 'ServiceAccount', 'serviceaccounts'),
  kind('v1', 'Pod', 'pods', { subresources: STATUS }),
  kind('v1', 'PersistentVolumeClaim', 'persistentvolumeclaims', { subresources: STATUS }),
  kind('v1', 'PersistentVolume', 'persistentvolumes', { cluster: true, subresources: STATUS }),
  kind('autoscaling/v2', 'HorizontalPodAutoscaler', 'horizontalpodautoscalers', {
    shape: horizontalPodAutoscaler,
    subresources: STATUS,
  }),
  kind('policy/v1', 'PodDisruptionBudget', 'poddisruptionbudgets', {
    shape: podDisruptionBudget,
    subresources: STATUS,
  }),
  kind(NETWORKING, 'Ingress', 'ingresses', { shape: ingress, subresources: STATUS }),
  kind(NETWORKING, 'IngressClass', 'ingressclasses', { cluster: true }),
  kind(NETWORKING, 'NetworkPolicy', 'networkpolicies', { shape: networkPolicy }),
  kind(RBAC, 'Role', 'roles', { shape: role }),
  kind(RBAC, 'RoleBinding', 'rolebindings', { shape: roleBinding }),
  kind(RBAC, 'ClusterRole', 'clusterroles', { shape: role, cluster: true, allocated: ['rules'] }),
  kind(RBAC, 'ClusterRoleBinding', 'clusterrolebindings', { shape: roleBinding, cluster: true }),
  kind('storage.k8s.io/v1', 'StorageClass', 'storageclasses', { cluster: true }),
  kind('scheduling.k8s.io/v1', 'PriorityClass', 'priorityclasses', { cluster: true }),
  kind('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'customresourcedefinitions', { cluster: true }),
  kind(ADMISSION, 'ValidatingWebhookConfiguration', 'validatingwebhookconfigurations', { cluster: true }),
  kind(ADMISSION, 'MutatingWebhookConfiguration', 'mutatingwebhookconfigurations', { cluster: true }),
  kind('serving.knative.dev/v1', 'Service', 'services', { shape: knativeService, subresources: STATUS }),
];

/** For a kind that neither Git nor the cluster describes; the plural follows the rule that kubectl falls back on. */
export function guessKind(id: string): KindInfo {
  const { group, kind: name } = parseKindId(id);
  const plural = `${name
    .toLowerCase()
    .replace(/([^aeiou])y$/, '$1ie')
    .replace(/(s|x|ch|sh)$/, '$1e')}s`;
  return { group, kind: name, version: '*', plural, namespaced: true, subresources: SCALABLE, shape: customResource() };
}
