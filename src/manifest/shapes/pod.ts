// core/v1: pod specs and templates.
import type { JsonObject } from '../json.js';
import {
  ifAbsent,
  keyedBy,
  listOf,
  omitEmpty,
  optional,
  orDefault,
  resourceList,
  type Shape,
  stringMap,
  struct,
} from '../shape.js';
import { container, resourceRequirements } from './container.js';
import { labelSelector, templateMetadata } from './meta.js';
import { volume } from './volumes.js';

const affinityTerm = { labelSelector, namespaceSelector: labelSelector };
const podAffinity = optional({
  requiredDuringSchedulingIgnoredDuringExecution: listOf(optional(affinityTerm)),
  preferredDuringSchedulingIgnoredDuringExecution: listOf(
    optional({ weight: omitEmpty, podAffinityTerm: struct(affinityTerm) }),
  ),
});
const nodeAffinity = optional({
  preferredDuringSchedulingIgnoredDuringExecution: listOf(optional({ weight: omitEmpty, preference: struct({}) })),
});

/** Init containers run one after another; the others start together. */
export function containerLists(item: Shape): Record<string, Shape> {
  return {
    containers: keyedBy(['name'], item),
    initContainers: { ...keyedBy(['name'], item), ordered: (items) => items },
  };
}

export const podFields: Record<string, Shape> = {
  ...containerLists(container),
  ephemeralContainers: keyedBy(['name'], container),
  volumes: keyedBy(['name'], volume),
  imagePullSecrets: keyedBy(['name']),
  hostAliases: keyedBy(['ip']),
  resourceClaims: keyedBy(['name']),
  schedulingGates: keyedBy(['name']),
  topologySpreadConstraints: keyedBy(
    ['topologyKey', 'whenUnsatisfiable'],
    optional({ labelSelector, maxSkew: omitEmpty }),
  ),
  affinity: optional({ nodeAffinity, podAffinity, podAntiAffinity: podAffinity }),
  nodeSelector: stringMap,
  overhead: resourceList,
  resources: optional(resourceRequirements),
  securityContext: struct({}),
  dnsPolicy: orDefault('ClusterFirst'),
  restartPolicy: orDefault('Always'),
  schedulerName: orDefault('default-scheduler'),
  terminationGracePeriodSeconds: ifAbsent(30),
  hostNetwork: omitEmpty,
  hostPID: omitEmpty,
  hostIPC: omitEmpty,
};

/** `serviceAccount` is an old alias that the server keeps equal to `serviceAccountName`. */
export function withOneServiceAccount({ serviceAccount, ...spec }: JsonObject): JsonObject {
  return { ...spec, serviceAccountName: spec.serviceAccountName || serviceAccount };
}

export const podTemplate: Shape = struct({
  metadata: templateMetadata,
  spec: struct(podFields, withOneServiceAccount),
});
