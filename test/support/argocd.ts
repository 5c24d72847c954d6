// A real Argo CD on a control plane of its own: its repo server, application controller and Redis, and on request
// its API server and ApplicationSet controller.
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, inject, vi } from 'vitest';
import { ARGO_CD_CONTROLLER, ArgoCdProcesses } from '../../src/control-plane/argocd.js';
import { ARGO_CD_KINDS, argoCdConfigMap, argoCdCrd, argoCdObjects } from '../../src/control-plane/argocd-resources.js';
import { freePorts } from '../../src/control-plane/daemon.js';
import { programs, TestCluster } from './cluster.js';
import { hasSharedData, SHARED_DATA, tempDir } from './files.js';
import { configMap, secret } from './objects.js';

export { application, appProject, IN_CLUSTER } from '../../src/control-plane/argocd-resources.js';

export const describeWithArgoCd = describe.skipIf(
  !programs || !inject('argocd') || !inject('redis-server') || !inject('rendererPath'),
);

const SERVER = 'argocd-server';
const SET_CONTROLLER = 'argocd-applicationset-controller';
const REFRESH = 'argocd.argoproj.io/refresh';
const PATIENCE = { timeout: 90_000, interval: 200 };

/** The tests push their OCI artifacts with `flux` and `helm`. */
const OCI_LAYERS = [
  'application/vnd.cncf.flux.content.v1.tar+gzip',
  'application/vnd.cncf.helm.chart.content.v1.tar+gzip',
];

/** `type` is `repository`, `repo-creds` or `cluster`. */
export function argoSecret(name, type, data) {
  const object = secret(name, data, 'argocd');
  return { ...object, metadata: { ...object.metadata, labels: { 'argocd.argoproj.io/secret-type': type } } };
}

function crdOf(kind) {
  return hasSharedData ? join(SHARED_DATA, `crds/argocd-${kind.toLowerCase()}.yaml`) : argoCdCrd(kind);
}

export class ArgoCd {
  cluster = new TestCluster();
  caFile = join(tempDir(), 'ca.crt');

  async start({ controllers = false, settings = {} }) {
    const { cluster } = this;
    await cluster.start({ controllers, flags: () => ({}) });
    await Promise.all(ARGO_CD_KINDS.map((kind) => cluster.installCrd(crdOf(kind))));
    for (const object of argoCdObjects(settings)) await cluster.create(object);
    this.processes = new ArgoCdProcesses({
      programs: { argocd: inject('argocd'), redis: inject('redis-server') },
      directory: tempDir(),
      kubeconfig: await this.newAccount(ARGO_CD_CONTROLLER),
      env: {
        PATH: inject('rendererPath'),
        SSL_CERT_FILE: this.caFile,
        ARGOCD_REPO_SERVER_OCI_LAYER_MEDIA_TYPES: OCI_LAYERS.join(),
      },
    });
    await this.processes.start();
  }

  /** Starts argocd-server, which `cli` talks to. Its one user is `admin`. */
  async startServer() {
    const [port, metrics] = await freePorts(2);
    await this.cluster.create(argoCdConfigMap('argocd-rbac-cm', {}));
    const listening = [
      '--address=127.0.0.1',
      `--port=${port}`,
      '--metrics-address=127.0.0.1',
      `--metrics-port=${metrics}`,
    ];
    const args = [...this.processes.backends, ...listening, '--insecure'];
    await this.processes.launch(SERVER, port, args, await this.newAccount(SERVER));

    const { data } = await this.cluster.read(secret('argocd-initial-admin-secret', {}, 'argocd'));
    const body = JSON.stringify({ username: 'admin', password: atob(data.password) });
    const headers = { 'content-type': 'application/json' };
    const token = await vi.waitFor(async () => {
      const response = await fetch(`http://127.0.0.1:${port}/api/v1/session`, { method: 'POST', headers, body });
      expect(response.status).toBe(200);
      return (await response.json()).token;
    }, PATIENCE);
    this.session = { ARGOCD_SERVER: `127.0.0.1:${port}`, ARGOCD_AUTH_TOKEN: token };
  }

  async startApplicationSets() {
    const [metrics, probe, webhook] = await freePorts(3);
    const args = [
      ...[
        `--metrics-addr=127.0.0.1:${metrics}`,
        `--probe-addr=127.0.0.1:${probe}`,
        `--webhook-addr=127.0.0.1:${webhook}`,
      ],
      ...['--namespace=argocd', this.processes.backends[0].replace('--', '--argocd-'), '--repo-server-plaintext'],
    ];
    await this.processes.launch(SET_CONTROLLER, probe, args, await this.newAccount(SET_CONTROLLER));
  }

  /** Runs the real `argocd` against argocd-server. Resolves to its exit status and all that it printed. */
  cli(command) {
    const env = { PATH: inject('rendererPath'), HOME: tempDir(), ...this.session };
    return new Promise((resolve) => {
      execFile(inject('argocd'), [...command.split(' '), '--plaintext'], { env }, (error, stdout, stderr) =>
        resolve({ status: error ? error.code : 0, output: stdout + stderr }),
      );
    });
  }

  /** Resolves to the kubeconfig of a new service account. */
  async newAccount(name) {
    await this.cluster.ok(`create serviceaccount ${name} -n argocd`);
    return this.cluster.kubeconfigOf('argocd', name);
  }

  async stop() {
    await this.processes?.stop();
    await this.cluster.stop();
  }

  /** Trusts a CA for loopback. In a pod, the ConfigMap would be mounted. */
  trust(ca) {
    writeFileSync(this.caFile, ca);
    return this.cluster.create(argoCdConfigMap('argocd-tls-certs-cm', { '127.0.0.1': ca }));
  }

  /** Changes argocd-cm. Nothing shows when the controller's watch has seen a change, so it is restarted. */
  async configure(data) {
    await this.processes.stopController();
    await this.cluster.patch(configMap('argocd-cm', {}, 'argocd'), { data });
    await this.processes.startController();
  }

  /** Creates the apps, and resolves to them once each is Synced. */
  async deploy(...apps) {
    await Promise.all(apps.map((app) => this.cluster.create(app)));
    const synced = [];
    for (const app of apps) synced.push(await this.untilSynced(app));
    return synced;
  }

  /** Resolves to the app once `check` stops throwing for its status. */
  until(app, check) {
    return vi.waitFor(async () => checked(await this.cluster.read(app), check), PATIENCE);
  }

  /**
   * Asks for refreshes until `check` stops throwing for the app's status. One refresh proves nothing: a comparison that
   * was already running may remove the request, and a later one may answer from the cache and overwrite the result.
   */
  refreshUntil(app, check, type = 'normal') {
    return vi.waitFor(async () => checked(await this.refresh(app, type), check), PATIENCE);
  }

  /** With `revision`, that must be the one that it has applied. */
  async untilSynced(app, revision) {
    const isSynced = ({ sync, operationState, history, conditions = [] }, { operation }) => {
      expect(conditions.filter(({ type }) => type.endsWith('Error'))).toEqual([]);
      expect([sync.status, operationState?.phase, operation]).toEqual(['Synced', 'Succeeded', undefined]);
      if (revision) expect(history.at(-1).revision).toBe(revision);
    };
    // The comparison after a sync may come before Argo CD's watches have seen its writes.
    const current = await this.until(app, ({ sync }, { operation }) => {
      expect([sync.status, operation]).toEqual([expect.any(String), undefined]);
    });
    try {
      return checked(current, isSynced);
    } catch {
      return this.refreshUntil(app, isSynced);
    }
  }

  /** Asks for a comparison, and resolves to the app once the request is gone. For its result, use `refreshUntil`. */
  async refresh(app, type = 'normal') {
    await this.cluster.patch(app, { metadata: { annotations: { [REFRESH]: type } } });
    return this.until(app, (_, { metadata }) => expect(metadata.annotations?.[REFRESH]).toBeUndefined());
  }

  /**
   * Starts a sync, as `argocd app sync` would. Resolves to the app once that very sync has ended, well or not. The
   * comparison that follows it may not have.
   */
  async sync(app, options = {}) {
    const sync = { syncOptions: app.spec.syncPolicy?.syncOptions, ...options };
    const info = [{ name: 'request', value: randomUUID() }];
    await vi.waitFor(async () => {
      const { metadata, operation } = await this.cluster.read(app);
      expect(operation).toBeUndefined();
      const { resourceVersion } = metadata;
      await this.cluster.patch(app, {
        metadata: { resourceVersion },
        operation: { initiatedBy: { username: 'test' }, info, sync },
      });
    }, PATIENCE);
    return this.until(app, ({ operationState }, { operation }) => {
      expect([operation, operationState.operation.info]).toEqual([undefined, info]);
      expect(operationState.finishedAt).toBeDefined();
    });
  }
}

/** Returns the app if `check` passes. A failure includes what Argo CD says of the app. */
function checked(app, check) {
  try {
    check(app.status, app);
  } catch (error) {
    const said = JSON.stringify([app.status?.conditions, app.status?.operationState?.message]);
    throw new Error(`${app.metadata.name}: ${error.message}\nArgo CD says: ${said}`);
  }
  return app;
}

/** `settings` is the data of argocd-cm. Kubernetes' own controllers run only if `controllers` is true. */
export function useArgoCd(options = {}) {
  const argo = new ArgoCd();
  beforeAll(() => argo.start(options));
  afterAll(() => argo.stop());
  return argo;
}
