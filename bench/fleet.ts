// Generates typical Deployments, one per file in a Git repository, and creates them in a cluster.
import assert from 'node:assert';
import { mkdir, writeFile } from 'node:fs/promises';
import { devNull } from 'node:os';
import { join } from 'node:path';
import pLimit from 'p-limit';
import type { Api } from '../dist/cluster/client.js';
import { type JsonObject, objectAt } from '../dist/util/json.js';
import { writeYaml } from '../dist/yaml/write.js';
import { timed } from './measure.js';

export const ARGO = 'system:serviceaccount:argocd:argocd-application-controller';

/** All names have the same length. */
export function nameOf(index: number): string {
  return `app-${String(index).padStart(5, '0')}`;
}

export function deploymentsIn(namespace: string): string {
  return `/apis/apps/v1/namespaces/${namespace}/deployments`;
}

export function sampleDeployment(index: number, namespace = 'default'): JsonObject {
  const name = nameOf(index);
  const labels = { app: name };
  const variables = ['LOG_LEVEL', 'REGION', 'UPSTREAM', 'QUEUE', 'CACHE_URL', 'TRACING'];
  const container = {
    name: 'app',
    image: `registry.example.com/${name}:1.0`,
    args: ['serve', '--port=8080'],
    ports: [{ containerPort: 8080 }],
    env: variables.map((variable) => ({ name: variable, value: `${name}-value` })),
    resources: { requests: { cpu: '100m', memory: '128Mi' }, limits: { memory: '256Mi' } },
    readinessProbe: { httpGet: { path: '/readyz', port: 8080 } },
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, namespace, labels },
    spec: {
      replicas: 2,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [container] } },
    },
  };
}

/** Adds Argo CD's marker and the annotation of a client-side apply. */
export function asSynced(manifest: JsonObject, isMarked = true, app = 'shop'): JsonObject {
  const metadata = objectAt(manifest, 'metadata') ?? {};
  const marker = isMarked
    ? { 'argocd.argoproj.io/tracking-id': `${app}:apps/Deployment:${metadata.namespace}/${metadata.name}` }
    : {};
  const applied = JSON.stringify({ ...manifest, metadata: { ...metadata, annotations: marker } });
  const annotations = { ...marker, 'kubectl.kubernetes.io/last-applied-configuration': applied };
  return { ...manifest, metadata: { ...metadata, annotations } };
}

export async function createFleet(api: Api, from: number, to: number): Promise<void> {
  await pLimit(8).map(Array(to - from).keys(), async (index) => {
    const body = asSynced(sampleDeployment(from + index));
    await api.call('POST', `${deploymentsIn('default')}?fieldManager=argocd-controller`, { body });
  });
}

/** Resolves to the directory of the manifests. */
export async function commitFleet(repo: string, count: number, namespace?: string): Promise<string> {
  const apps = join(repo, 'apps');
  await mkdir(apps, { recursive: true });
  for (let index = 0; index < count; index++) {
    await writeFile(join(apps, `${nameOf(index)}.yaml`), writeYaml(sampleDeployment(index, namespace)));
  }
  await commitAll(repo);
  return apps;
}

export async function commitAll(repo: string): Promise<void> {
  const settings = ['-c', 'user.name=bench', '-c', 'user.email=bench@example.com', '-c', 'gc.auto=0'];
  for (const args of [['init'], ['add', '.'], ['commit', '--quiet', '--message=Change the fleet']]) {
    const { status, stderr } = await timed('git', ['-C', repo, ...settings, ...args], { GIT_CONFIG_GLOBAL: devNull });
    assert.equal(status, 0, stderr);
  }
}
