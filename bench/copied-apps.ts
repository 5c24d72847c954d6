// Makes a large fleet of Argo CD Applications in seconds. One app goes through the API server, and what that stores is
// copied in etcd under the other apps' names, which all have the same length.
import assert from 'node:assert';
import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import type { Api } from '../dist/cluster/client.js';
import type { ControlPlane } from '../dist/control-plane/control-plane.js';
import { cleanEnvironment } from '../dist/control-plane/daemon.js';
import { type JsonObject, objectsAt, stringAt } from '../dist/util/json.js';
import { run } from '../dist/util/process.js';
import { writeYaml } from '../dist/yaml/write.js';
import { appNameOf, folderOf, syncApps } from './apps.js';
import { type Rig, setImage } from './cluster.js';
import { deploymentsIn, nameOf, sampleDeployment } from './fleet.js';

export const OBJECTS_PER_APP = 20;

const DEPLOYMENTS = '/registry/deployments/default/';
const APPLICATIONS = '/registry/argoproj.io/applications/argocd/';
const UID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/g;
/** etcd takes at most 128 writes in one transaction. */
const WRITES_AT_ONCE = 120;

export class CopiedApps {
  readonly objects: number;

  private constructor(
    readonly cluster: ControlPlane,
    private readonly api: Api,
    readonly apps: number,
  ) {
    this.objects = apps * OBJECTS_PER_APP;
  }

  /** Every app is in sync with its folder in one Git repository. */
  static async create(rig: Rig, apps: number): Promise<CopiedApps> {
    const repo = `${rig.directory}/repo`;
    const [cluster, revision] = await Promise.all([rig.cluster('cluster'), commitApps(repo, apps)]);
    const fleet = new CopiedApps(cluster, await rig.api(cluster), apps);
    const manifestsOf = (): JsonObject[] => Array.from({ length: OBJECTS_PER_APP }, (_, at) => sampleDeployment(at));
    await syncApps(fleet.api, { repo, revision, apps: 1, manifestsOf });
    await fleet.copy(APPLICATIONS, 1);
    await fleet.copy(DEPLOYMENTS, OBJECTS_PER_APP);
    return fleet;
  }

  /** Gives every Deployment another image, as `kubectl set image` does. */
  async changeAllByHand(): Promise<void> {
    for (let index = 0; index < OBJECTS_PER_APP; index++)
      await setImage(this.api, `${deploymentsIn('default')}/${nameOf(index)}`, 'changed:1', 'kubectl-set');
    await this.copy(DEPLOYMENTS, OBJECTS_PER_APP);
  }

  /** Copies the first `count` keys under the prefix, and waits until the API server's cache has the Deployments. */
  private async copy(prefix: string, count: number): Promise<void> {
    const range = await this.etcd('range', { key: btoa(prefix), range_end: btoa(`${prefix}~`), limit: count });
    const stored = objectsAt(range, 'kvs').map((each) => [each.key, each.value].map((part) => atob(String(part))));
    assert.equal(stored.length, count);
    const writes: JsonObject[] = [];
    let revision: string | undefined;
    for (let app = 1; app < this.apps; app++) {
      for (const parts of stored) {
        const [key, value] = parts.map((part) => Buffer.from(renamed(part, app), 'latin1').toString('base64'));
        writes.push({ requestPut: { key, value } });
      }
      if (writes.length + count > WRITES_AT_ONCE || app === this.apps - 1)
        revision = stringAt(await this.etcd('txn', { success: writes.splice(0) }), 'header', 'revision');
    }
    const last = `${deploymentsIn('default')}/${nameOf(this.objects - 1)}?resourceVersion=0`;
    while (prefix === DEPLOYMENTS && stringAt(await this.api.get(last), 'metadata', 'resourceVersion') !== revision)
      await setTimeout(200);
  }

  private async etcd(method: string, body: object): Promise<JsonObject> {
    const url = `${this.cluster.etcdUrl}/v3/kv/${method}`;
    const response = await fetch(url, { method: 'POST', body: JSON.stringify(body) });
    assert(response.ok, `etcd answered ${response.status}`);
    return (await response.json()) as JsonObject;
  }
}

/** Turns a text about the first app into one about another. */
function renamed(text: string, app: number): string {
  return text
    .replace(/app-(\d{5})/g, (_, index: string) => nameOf(app * OBJECTS_PER_APP + Number(index)))
    .replaceAll(appNameOf(0), appNameOf(app))
    .replace(UID, () => randomUUID());
}

/** Resolves to the commit. It writes no work tree, which would take most of the time. */
async function commitApps(repo: string, apps: number): Promise<string> {
  const git = async (args: string[], input?: string): Promise<string> => {
    const { status, stdout, stderr } = await run('git', args, { env: cleanEnvironment(), input, timeoutMs: 300_000 });
    assert.equal(status, 0, stderr);
    return stdout.toString().trim();
  };
  const template = writeYaml(sampleDeployment(0));
  const files = Array.from({ length: apps * OBJECTS_PER_APP }, (_, index) => {
    const path = `${folderOf(Math.floor(index / OBJECTS_PER_APP))}/${nameOf(index)}.yaml`;
    return `M 644 inline ${path}\ndata ${template.length}\n${template.replaceAll(nameOf(0), nameOf(index))}\n`;
  });
  const commit = 'commit refs/heads/main\ncommitter bench <bench@example.com> now\ndata 0\n';
  await git(['init', '--bare', '--initial-branch=main', repo]);
  await git(['-C', repo, 'fast-import', '--date-format=now'], commit + files.join(''));
  return git(['-C', repo, 'rev-parse', 'main']);
}
