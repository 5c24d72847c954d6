// Generates Argo CD Applications: a folder for each in one Git repository, and in a cluster what Argo CD would leave
// after a sync. No Argo CD runs.
import assert from 'node:assert';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import pLimit from 'p-limit';
import type { Api } from '../dist/cluster/client.js';
import { keyOf } from '../dist/kube/key.js';
import type { JsonObject } from '../dist/util/json.js';
import { writeYaml } from '../dist/yaml/write.js';
import { asSynced, commitAll, deploymentsIn, nameOf, sampleDeployment } from './fleet.js';
import { timed } from './measure.js';

export interface AppFleet {
  apps: number;
  /** The Deployments of each app. They are those of `sampleDeployment`, numbered on through the apps. */
  objects: number;
}

const APPLICATIONS = '/apis/argoproj.io/v1alpha1/namespaces/argocd/applications';
const BRANCH = 'main';

export function appNameOf(app: number): string {
  return `team-${String(app).padStart(5, '0')}`;
}

export function folderOf(app: number): string {
  return `apps/${appNameOf(app)}`;
}

/** Commits plain manifests to `repo`, and syncs them. `edit` changes each live Deployment, to make it drift. */
export async function createApps(
  api: Api,
  repo: string,
  { apps, objects }: AppFleet,
  edit: (live: JsonObject) => JsonObject = (live) => live,
): Promise<void> {
  const indexesOf = (app: number): number[] => Array.from({ length: objects }, (_, at) => app * objects + at);
  const manifestsOf = (app: number): JsonObject[] => indexesOf(app).map((index) => sampleDeployment(index));
  const files = [...Array(apps).keys()].flatMap((app) =>
    indexesOf(app).map((index) => [`${folderOf(app)}/${nameOf(index)}.yaml`, writeYaml(sampleDeployment(index))]),
  );
  const revision = await commitFiles(repo, Object.fromEntries(files));
  await syncApps(api, { repo, revision, apps, manifestsOf }, edit);
}

/** Resolves to the commit. */
export async function commitFiles(repo: string, files: Record<string, string>): Promise<string> {
  for (const [path, text] of Object.entries(files)) {
    await mkdir(dirname(join(repo, path)), { recursive: true });
    await writeFile(join(repo, path), text);
  }
  await commitAll(repo);
  assert.equal((await timed('git', ['-C', repo, 'branch', '-M', BRANCH])).status, 0);
  return (await timed('git', ['-C', repo, 'rev-parse', 'HEAD'])).stdout.trim();
}

interface Committed {
  repo: string;
  revision: string;
  apps: number;
  /** What the app's folder renders. Only its Deployments are created. */
  manifestsOf(app: number): JsonObject[];
}

export async function syncApps(
  api: Api,
  committed: Committed,
  edit: (live: JsonObject) => JsonObject = (live) => live,
): Promise<void> {
  await installArgoCd(api);
  await pLimit(8).map(Array(committed.apps).keys(), async (app) => {
    for (const manifest of committed.manifestsOf(app).filter(({ kind }) => kind === 'Deployment')) {
      const body = edit(asSynced(manifest, true, appNameOf(app)));
      await api.call('POST', `${deploymentsIn('default')}?fieldManager=argocd-controller`, { body });
    }
    await api.call('POST', APPLICATIONS, { body: applicationOf(app, committed) });
  });
}

function applicationOf(app: number, { repo, revision, manifestsOf }: Committed): JsonObject {
  const source = { repoURL: pathToFileURL(repo).href, path: folderOf(app), targetRevision: BRANCH };
  const destination = { server: 'https://kubernetes.default.svc', namespace: 'default' };
  const resources = manifestsOf(app).map((each) => ({ ...keyOf(each), version: 'v1', status: 'Synced' }));
  const now = `${new Date().toISOString().slice(0, 19)}Z`;
  return {
    apiVersion: 'argoproj.io/v1alpha1',
    kind: 'Application',
    metadata: { name: appNameOf(app), namespace: 'argocd' },
    spec: { project: 'default', source, destination, syncPolicy: { automated: {} } },
    status: {
      controllerNamespace: 'argocd',
      health: { status: 'Healthy' },
      sync: { status: 'Synced', revision, comparedTo: { source, destination } },
      history: [{ id: 0, revision, source, deployStartedAt: now, deployedAt: now }],
      operationState: {
        phase: 'Succeeded',
        operation: { sync: { revision }, initiatedBy: { automated: true } },
        syncResult: { revision, source, resources: resources.map((each) => ({ ...each, syncPhase: 'Sync' })) },
        startedAt: now,
        finishedAt: now,
      },
      reconciledAt: now,
      resources,
    },
  };
}

/** Creates Argo CD's namespace, its settings, its default project, and its two kinds without their schemas. */
async function installArgoCd(api: Api): Promise<void> {
  await api.call('POST', '/api/v1/namespaces', { body: { metadata: { name: 'argocd' } } });
  await api.call('POST', '/api/v1/namespaces/argocd/configmaps', { body: { metadata: { name: 'argocd-cm' } } });
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  for (const kind of ['Application', 'AppProject']) {
    const plural = `${kind.toLowerCase()}s`;
    const versions = [{ name: 'v1alpha1', served: true, storage: true, schema }];
    const spec = { group: 'argoproj.io', scope: 'Namespaced', names: { kind, plural }, versions };
    const body = { metadata: { name: `${plural}.argoproj.io` }, spec };
    await api.call('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', { body });
    while (!(await api.get(`/apis/argoproj.io/v1alpha1/${plural}`))) await setTimeout(100);
  }
  const spec = { sourceRepos: ['*'], destinations: [{ server: '*', namespace: '*' }] };
  await api.call('POST', '/apis/argoproj.io/v1alpha1/namespaces/argocd/appprojects', {
    body: { apiVersion: 'argoproj.io/v1alpha1', kind: 'AppProject', metadata: { name: 'default' }, spec },
  });
}
