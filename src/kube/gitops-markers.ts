// How GitOps tools mark what they own. The decision and the webhooks' CEL conditions both read this table.
import { type JsonObject, objectAt, objectsAt, stringAt } from '../util/json.js';
import type { ObjectKey } from './key.js';

export const GITOPS_TOOLS = ['argocd', 'flux', 'config-sync', 'fleet'] as const;
export type GitOpsTool = (typeof GITOPS_TOOLS)[number];

export interface Owner {
  /** `gitops` means a managed-by label that names no tool. `git` means unmarked, but in the baseline. */
  tool: GitOpsTool | 'gitops' | 'git';
  name?: string;
}

export interface MetadataKey {
  in: 'labels' | 'annotations';
  key: string;
}

export interface Mark extends MetadataKey {
  equals?: string;
  /** The value names the object that it belongs to, in this tool's format. */
  identifies?: 'argocd' | 'config-sync';
}

interface Marker {
  tool: GitOpsTool;
  /** The kind of the resource that deploys such objects. */
  appKind: string;
  /** The object must have all of these. */
  marks: readonly Mark[];
  /** The other labels and annotations that the tool adds. */
  companions: readonly MetadataKey[];
  nameOf: (object: JsonObject) => string | undefined;
}

/** An owner, and the labels and annotations that identify it. */
export interface Marking {
  owner: Owner;
  keys: readonly MetadataKey[];
}

const label = (key: string): MetadataKey => ({ in: 'labels', key });
const annotation = (key: string): MetadataKey => ({ in: 'annotations', key });

export const MANAGED_BY_LABEL: MetadataKey = label('app.kubernetes.io/managed-by');
export const KNATIVE_SERVICE_LABEL: MetadataKey = label('serving.knative.dev/service');

export const TRACKING_ID: MetadataKey = annotation('argocd.argoproj.io/tracking-id');
export const INSTALLATION_ID: MetadataKey = annotation('argocd.argoproj.io/installation-id');
export const INSTANCE_LABEL: MetadataKey = label('app.kubernetes.io/instance');
export const HELM_RELEASE_NAME: MetadataKey = annotation('meta.helm.sh/release-name');
export const HELM_RELEASE_NAMESPACE: MetadataKey = annotation('meta.helm.sh/release-namespace');
export const HELM_KEYS: MetadataKey[] = [MANAGED_BY_LABEL, HELM_RELEASE_NAME, HELM_RELEASE_NAMESPACE];
const SYNC_MANAGER = annotation('configsync.gke.io/manager');

type NameLabels = Record<'name' | 'namespace', MetadataKey>;

/** Returns the labels by which a Flux controller names the resource of this API group that deployed an object. */
export function fluxLabelsOf(group: string): NameLabels {
  return { name: label(`${group}/name`), namespace: label(`${group}/namespace`) };
}

export const KUSTOMIZATION_LABELS: NameLabels = fluxLabelsOf('kustomize.toolkit.fluxcd.io');
export const HELM_RELEASE_LABELS: NameLabels = fluxLabelsOf('helm.toolkit.fluxcd.io');

function fluxMarker(appKind: string, { name, namespace }: NameLabels, companions: MetadataKey[]): Marker {
  return {
    tool: 'flux',
    appKind,
    marks: [name],
    companions: [namespace, ...companions],
    nameOf: (object) => metadataValue(object, name),
  };
}

export const MARKERS: readonly Marker[] = [
  {
    tool: 'argocd',
    appKind: 'Application',
    marks: [{ ...TRACKING_ID, identifies: 'argocd' }],
    companions: [INSTANCE_LABEL, INSTALLATION_ID],
    nameOf: (object) => metadataValue(object, TRACKING_ID)?.split(':', 1)[0],
  },
  fluxMarker('Kustomization', KUSTOMIZATION_LABELS, []),
  fluxMarker('HelmRelease', HELM_RELEASE_LABELS, HELM_KEYS),
  fluxMarker('ResourceSet', fluxLabelsOf('resourceset.fluxcd.controlplane.io'), []),
  {
    tool: 'config-sync',
    appKind: 'RootSync',
    marks: [
      { ...annotation('configmanagement.gke.io/managed'), equals: 'enabled' },
      { ...annotation('configsync.gke.io/resource-id'), identifies: 'config-sync' },
    ],
    companions: [
      MANAGED_BY_LABEL,
      SYNC_MANAGER,
      label('applyset.kubernetes.io/part-of'),
      label('configsync.gke.io/declared-version'),
      annotation('configsync.gke.io/git-context'),
      annotation('configsync.gke.io/declared-fields'),
      annotation('configmanagement.gke.io/token'),
      annotation('configmanagement.gke.io/source-path'),
      annotation('config.k8s.io/owning-inventory'),
    ],
    nameOf: (object) => metadataValue(object, SYNC_MANAGER),
  },
  {
    tool: 'fleet',
    appKind: 'Bundle',
    // Other Rancher controllers set the id too; only Fleet also makes a Helm release.
    marks: [annotation('objectset.rio.cattle.io/id'), HELM_RELEASE_NAME],
    companions: [label('objectset.rio.cattle.io/hash'), ...HELM_KEYS],
    nameOf: (object) => metadataValue(object, HELM_RELEASE_NAME),
  },
];

/** Every key that some GitOps tool, or Helm, adds to what it applies. */
export const MARKER_KEYS: readonly MetadataKey[] = MARKERS.flatMap(({ marks, companions }) => [
  ...marks,
  ...companions,
]);

/** A label or annotation that tells one tool to leave an object alone. */
interface OptOut {
  appKind: string;
  key: string;
  /** In lower case. */
  value: string;
  /** True if the tool does not create the object either. */
  isNeverCreated: boolean;
}

/** Fleet has none: its exceptions are in fleet.yaml. */
const OPT_OUTS: readonly OptOut[] = [
  { appKind: 'Kustomization', key: 'kustomize.toolkit.fluxcd.io/ssa', value: 'ifnotpresent', isNeverCreated: false },
  { appKind: 'Kustomization', key: 'kustomize.toolkit.fluxcd.io/ssa', value: 'ignore', isNeverCreated: true },
  { appKind: 'Kustomization', key: 'kustomize.toolkit.fluxcd.io/reconcile', value: 'disabled', isNeverCreated: true },
  { appKind: 'HelmRelease', key: 'helm.toolkit.fluxcd.io/driftDetection', value: 'disabled', isNeverCreated: true },
  { appKind: 'Application', key: 'argocd.argoproj.io/hook', value: 'skip', isNeverCreated: true },
  { appKind: 'RootSync', key: 'client.lifecycle.config.k8s.io/mutation', value: 'ignore', isNeverCreated: false },
  { appKind: 'RootSync', key: 'configmanagement.gke.io/managed', value: 'disabled', isNeverCreated: true },
];

export function optOutsIn(manifest: JsonObject): OptOut[] {
  const [labels, annotations] = [
    objectAt(manifest, 'metadata', 'labels'),
    objectAt(manifest, 'metadata', 'annotations'),
  ];
  const says = (map: JsonObject | undefined, { key, value }: OptOut): boolean =>
    map?.[key] !== undefined && String(map[key]).toLowerCase() === value;
  // Only Flux reads them from labels too.
  return OPT_OUTS.filter((each) => says(annotations, each) || (says(labels, each) && each.key.includes('fluxcd')));
}

/** Returns the kinds of the apps whose markers the object has. */
export function appKindsOn(object: JsonObject | undefined, key: ObjectKey): string[] {
  return MARKERS.filter(({ marks }) => object && marks.every((mark) => hasMark(object, key, mark))).map(
    ({ appKind }) => appKind,
  );
}

export function includesKey(keys: readonly MetadataKey[], entry: MetadataKey | undefined): boolean {
  return keys.some((key) => key.in === entry?.in && key.key === entry.key);
}

export function metadataValue(object: JsonObject | undefined, { in: map, key }: MetadataKey): string | undefined {
  return stringAt(object, 'metadata', map, key);
}

/** `managedBy` lists the values of the managed-by label that mean ownership. */
export function markingsOf(object: JsonObject | undefined, key: ObjectKey, managedBy: readonly string[]): Marking[] {
  // Controllers copy their parent's metadata to the objects that they create.
  if (!object || hasController(object)) return [];
  const markings = MARKERS.filter(({ marks }) => marks.every((mark) => hasMark(object, key, mark))).map(
    ({ tool, marks, companions, nameOf }): Marking => ({
      owner: { tool, name: nameOf(object) },
      keys: [...marks, ...companions],
    }),
  );
  const manager = metadataValue(object, MANAGED_BY_LABEL);
  if (manager !== undefined && managedBy.includes(manager)) {
    const tool = markings[0]?.owner.tool ?? GITOPS_TOOLS.find((known) => known === manager) ?? 'gitops';
    markings.push({ owner: { tool }, keys: [MANAGED_BY_LABEL] });
  }
  return markings;
}

export function hasController(object: JsonObject): boolean {
  return objectsAt(object, 'metadata', 'ownerReferences').some((reference) => reference.controller === true);
}

function hasMark(object: JsonObject, key: ObjectKey, mark: Mark): boolean {
  const value = metadataValue(object, mark);
  if (!value) return false;
  if (mark.identifies === 'argocd') {
    const kind = `:${key.group}/${key.kind}:`;
    // The id of a cluster-scoped object contains the application's destination namespace.
    if (!key.namespace) return value.includes(kind) && value.endsWith(`/${key.name}`);
    return value.endsWith(`${kind}${key.namespace}/${key.name}`);
  }
  if (mark.identifies === 'config-sync') {
    return value === `${key.group}_${key.kind.toLowerCase()}_${key.namespace ? `${key.namespace}_` : ''}${key.name}`;
  }
  return mark.equals === undefined || value === mark.equals;
}
