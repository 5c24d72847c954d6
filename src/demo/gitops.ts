// What syncs the demo's shop: a real Argo CD, or kubectl under its account where that cannot run.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { Fetcher } from '../baseline/fetch/fetcher.js';
import { RendererPool } from '../baseline/render/pool.js';
import { Source } from '../baseline/source.js';
import { ARGO_CD_CONTROLLER, type ArgoCdPrograms } from '../control-plane/argocd.js';
import { keyOf, type ObjectKey } from '../kube/key.js';
import { type JsonObject, objectAt, stringifyJson } from '../util/json.js';
import { IsolatedArgoCd } from './isolated-argocd.js';
import type { Shell } from './shell.js';
import { expectThat, say } from './stage.js';

export const ARGO_CD_USER = `system:serviceaccount:argocd:${ARGO_CD_CONTROLLER}`;

const APP = ['-n', 'argocd', 'application/shop'];
const SYNC_TIMEOUT_MS = 90_000;
const POLL_MS = 300;

export interface GitOps {
  /** Call `stop` even if this fails. */
  start(): Promise<void>;
  /** Resolves once the cluster has the last commit that was pushed. */
  sync(): Promise<void>;
  /** Has it try to put Git's values back. It may do so after this resolves. */
  heal(): Promise<void>;
  stop(): Promise<void>;
}

export class RealArgoCd implements GitOps {
  private processes: IsolatedArgoCd | undefined;

  constructor(
    private readonly programs: ArgoCdPrograms,
    private readonly shell: Shell,
    private readonly directory: string,
    private readonly signal: AbortSignal,
  ) {}

  async start(): Promise<void> {
    const { programs, shell, directory } = this;
    const config = JSON.parse(await shell.quietly(['kubectl', 'config', 'view', '--raw', '-o', 'json'])) as Kubeconfig;
    const request = ['create', 'token', ARGO_CD_CONTROLLER, '-n', 'argocd', '--duration=8760h'];
    config.users[0].user = { token: (await shell.quietly(['kubectl', ...request])).trim() };
    config.contexts[0].context.namespace = 'argocd';
    const kubeconfig = join(directory, 'argocd.kubeconfig');
    await writeFile(kubeconfig, JSON.stringify(config), { mode: 0o600 });

    const apiPort = Number(new URL(config.clusters[0].cluster.server).port);
    // By default it would take up to three minutes to see a push.
    const env = { ARGOCD_RECONCILIATION_TIMEOUT: '10s', ARGOCD_RECONCILIATION_JITTER: '0s' };
    this.processes = new IsolatedArgoCd();
    await this.processes.start(
      { programs, directory: join(directory, 'argocd'), kubeconfig, env, apiPort },
      this.signal,
    );
  }

  async sync(): Promise<void> {
    const { shell } = this;
    const commit = (await shell.quietly(['git', 'rev-parse', 'origin/main'])).trim();
    const state = '{.status.sync.status} {.status.operationState.phase} {.status.operationState.syncResult.revision}';
    const giveUpAt = performance.now() + SYNC_TIMEOUT_MS;
    await shell.quietly(['kubectl', 'annotate', ...APP, '--overwrite', 'argocd.argoproj.io/refresh=normal']);
    while (
      (await shell.quietly(['kubectl', 'get', ...APP, '-o', `jsonpath=${state}`])) !== `Synced Succeeded ${commit}`
    ) {
      expectThat(performance.now() < giveUpAt, 'Argo CD to sync the shop');
      await setTimeout(POLL_MS);
    }
    say(`(Argo CD has synced ${commit.slice(0, 7)}.)`);
  }

  async heal(): Promise<void> {
    say('(Argo CD sees the change, and syncs to undo it.)');
  }

  async stop(): Promise<void> {
    await this.processes?.stop();
  }
}

interface Kubeconfig {
  clusters: [{ cluster: { server: string } }];
  users: [{ user: { token: string } }];
  contexts: [{ context: { namespace?: string } }];
}

export class StandIn implements GitOps {
  constructor(
    private readonly shell: Shell,
    private readonly repositoryUrl: string,
  ) {}

  async start(): Promise<void> {}

  async sync(): Promise<void> {
    const apply = ['kubectl', 'apply', `--as=${ARGO_CD_USER}`, '--field-manager=argocd-controller', '-f', '-'];
    await this.shell.show('allowed', apply, { input: await renderForSync(this.repositoryUrl) });
  }

  heal(): Promise<void> {
    return this.sync();
  }

  async stop(): Promise<void> {}
}

function withTrackingId(manifest: JsonObject, { group, kind, namespace, name }: ObjectKey): JsonObject {
  const annotations = {
    ...objectAt(manifest, 'metadata', 'annotations'),
    'argocd.argoproj.io/tracking-id': `shop:${group}/${kind}:${namespace || 'shop'}/${name}`,
  };
  return { ...manifest, metadata: { ...objectAt(manifest, 'metadata'), annotations } };
}

/** Returns the last commit as a List for `kubectl apply`, with Argo CD's tracking id on each object. */
async function renderForSync(repo: string): Promise<string> {
  const source = new Source(
    { name: 'shop', repo },
    { fetcher: new Fetcher(), renderer: new RendererPool(), capabilities: async () => undefined },
  );
  const { manifests } = await source.load().finally(() => source.close());
  const items = manifests
    .map(({ manifest }) => withTrackingId(manifest, keyOf(manifest)))
    .sort((a, b) => keyOf(a).namespace.length - keyOf(b).namespace.length);
  return stringifyJson({ apiVersion: 'v1', kind: 'List', items });
}
