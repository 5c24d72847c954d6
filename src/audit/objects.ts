// Selects audit events by the object that they are about. There is no cluster to ask, so kinds are known by name.

import { guessKind } from '../compare/schema/kinds.js';
import { describeObject, type GroupKind, KNATIVE_SERVICE, kindId, type ObjectKey, parseKindId } from '../kube/key.js';
import { DisplayableError } from '../util/errors.js';
import { type Glob, matchesGlob, parseGlob } from '../util/glob.js';
import { quote } from '../util/text.js';

export interface ObjectPattern {
  /** A kind's name or its plural, in lower case. */
  word: string;
  /** An API group or its start, perhaps after a version. It is empty for the core group, and undefined for any. */
  group?: string;
  namespace?: Glob;
  name: Glob;
}

/** What kubectl calls the kinds of Kubernetes, Knative, Argo CD and Flux. */
const ALIASES = new Map(
  Object.entries({
    ConfigMap: 'cm',
    Endpoints: 'ep',
    LimitRange: 'limits',
    Namespace: 'ns',
    Node: 'no',
    PersistentVolume: 'pv',
    PersistentVolumeClaim: 'pvc',
    Pod: 'po',
    ReplicationController: 'rc',
    ResourceQuota: 'quota',
    Service: 'svc service services',
    ServiceAccount: 'sa',
    'apps/DaemonSet': 'ds',
    'apps/Deployment': 'deploy',
    'apps/ReplicaSet': 'rs',
    'apps/StatefulSet': 'sts',
    'apiextensions.k8s.io/CustomResourceDefinition': 'crd crds',
    'autoscaling/HorizontalPodAutoscaler': 'hpa',
    'batch/CronJob': 'cj',
    'networking.k8s.io/Ingress': 'ing',
    'networking.k8s.io/NetworkPolicy': 'netpol',
    'policy/PodDisruptionBudget': 'pdb',
    'scheduling.k8s.io/PriorityClass': 'pc',
    'storage.k8s.io/StorageClass': 'sc',
    'serving.knative.dev/Configuration': 'config cfg',
    'serving.knative.dev/Revision': 'rev',
    'serving.knative.dev/Route': 'rt',
    'serving.knative.dev/Service': 'ksvc kservice',
    'argoproj.io/Application': 'app apps',
    'argoproj.io/ApplicationSet': 'appset appsets',
    'argoproj.io/AppProject': 'appproj appprojs',
    'helm.toolkit.fluxcd.io/HelmRelease': 'hr',
    'kustomize.toolkit.fluxcd.io/Kustomization': 'ks',
    'source.toolkit.fluxcd.io/GitRepository': 'gitrepo',
    'source.toolkit.fluxcd.io/HelmChart': 'hc',
    'source.toolkit.fluxcd.io/HelmRepository': 'helmrepo',
    'source.toolkit.fluxcd.io/OCIRepository': 'ocirepo',
  }).flatMap(([id, words]) => words.split(' ').map((word) => [word, parseKindId(id)] as const)),
);

const VERSION = /^v\d+(?:(?:alpha|beta)\d+)?(?:\.|$)/;

/** Reads what kubectl takes (`deploy/web`), a policy's kind (`apps/Deployment/web`), and what `audit list` prints. */
export function parseObjectPattern(text: string): ObjectPattern {
  const spelt = text
    .trim()
    .replace(/^Knative Service\b/i, kindId(KNATIVE_SERVICE))
    .replace(/^([a-z\d.-]+)\/([A-Z]\w*)(?=[/\s])/, '$2.$1');
  const [, word, suffix, namespace, name = '*'] =
    /^([a-z\d]+)(?:\.([a-z\d.-]*))?(?:(?:\/|\s+)(?:([^/\s]+)\/)?([^/]+))?$/i.exec(spelt) ?? [];
  if (!word) throw new DisplayableError(`${quote(text)} is not KIND/NAME, such as deployment/web`);
  const group = suffix
    ?.toLowerCase()
    .replace(VERSION, '')
    .replace(/^core$/, '');
  const alias = ALIASES.get(word.toLowerCase());
  return {
    word: (alias?.kind ?? word).toLowerCase(),
    group: group ?? alias?.group,
    namespace: namespace === undefined ? undefined : parseGlob(namespace),
    name: parseGlob(name),
  };
}

export function matchesObject(pattern: ObjectPattern, key: ObjectKey): boolean {
  const { name, namespace } = pattern;
  return matchesGlob(name, key.name) && (!namespace || matchesGlob(namespace, key.namespace)) && isKind(pattern, key);
}

function isKind({ word, group }: ObjectPattern, key: GroupKind): boolean {
  if (group !== undefined && !`${key.group}.`.startsWith(`${group}.`)) return false;
  const kind = key.kind.toLowerCase();
  // The API server's log may give only a custom kind's plural.
  return kind === word || guessKind(kind).plural === word || guessKind(word).plural === kind;
}

const MAX_NAMESAKES = 3;

/** Finds out why a filter by object selects nothing: the kind may be misspelt, or have a short name that is not known. */
export class Namesakes {
  private isFound = false;
  private readonly others = new Set<string>();

  constructor(private readonly patterns: readonly ObjectPattern[]) {}

  add(key: ObjectKey): void {
    if (this.isFound) return;
    this.isFound = this.patterns.some((pattern) => matchesObject(pattern, key));
    if (this.others.size < MAX_NAMESAKES && this.patterns.some(({ name }) => matchesGlob(name, key.name)))
      this.others.add(describeObject(key));
  }

  get hint(): string | undefined {
    if (this.isFound || this.others.size === 0) return undefined;
    return `no event is about that object, but some are about ${[...this.others].join(', ')}`;
  }
}
