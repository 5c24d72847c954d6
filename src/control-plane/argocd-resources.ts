// The objects that Argo CD needs in its cluster before it starts.
import { randomUUID } from 'node:crypto';
import type { JsonObject } from '../util/json.js';

export const ARGO_CD_KINDS = ['Application', 'ApplicationSet', 'AppProject'] as const;
export const IN_CLUSTER = 'https://kubernetes.default.svc';

const apiVersion = 'argoproj.io/v1alpha1';
const SHORT_NAMES = { Application: 'app', ApplicationSet: 'appset', AppProject: 'appproj' };
const labels = { 'app.kubernetes.io/part-of': 'argocd' };

/** It has no schema, because the program `argocd` comes without its CRDs. */
export function argoCdCrd(kind: (typeof ARGO_CD_KINDS)[number]): JsonObject {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const subresources: JsonObject = kind === 'ApplicationSet' ? { subresources: { status: {} } } : {};
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.argoproj.io` },
    spec: {
      group: 'argoproj.io',
      scope: 'Namespaced',
      names: { kind, plural, shortNames: [SHORT_NAMES[kind]] },
      versions: [{ name: 'v1alpha1', served: true, storage: true, schema, ...subresources }],
    },
  };
}

/** Returns its namespace, its settings and the default project. `settings` is the data of argocd-cm. */
export function argoCdObjects(settings: Record<string, string> = {}): JsonObject[] {
  return [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'argocd' } },
    argoCdConfigMap('argocd-cm', settings),
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'argocd-secret', namespace: 'argocd', labels },
      stringData: { 'server.secretkey': randomUUID() },
    },
    appProject('default'),
  ];
}

export function argoCdConfigMap(name: string, data: Record<string, string>): JsonObject {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace: 'argocd', labels }, data };
}

/** It allows everything that `spec` does not narrow. */
export function appProject(name: string, spec: JsonObject = {}): JsonObject {
  const everything = {
    sourceRepos: ['*'],
    sourceNamespaces: ['*'],
    destinations: [{ server: '*', namespace: '*' }],
    clusterResourceWhitelist: [{ group: '*', kind: '*' }],
  };
  return { apiVersion, kind: 'AppProject', metadata: { name, namespace: 'argocd' }, spec: { ...everything, ...spec } };
}

/** It deploys to a namespace with its own name, and syncs by itself but heals nothing. */
export function application(name: string, spec: JsonObject, ownNamespace = 'argocd'): JsonObject {
  return {
    apiVersion,
    kind: 'Application',
    metadata: { name, namespace: ownNamespace },
    spec: {
      project: 'default',
      destination: { server: IN_CLUSTER, namespace: name },
      syncPolicy: { automated: {}, syncOptions: ['CreateNamespace=true'] },
      ...spec,
    },
  };
}
