// Starts a control plane and the servers for one benchmark.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Api } from '../dist/cluster/client.js';
import { ControlPlane } from '../dist/control-plane/control-plane.js';
import type { Daemon } from '../dist/control-plane/daemon.js';
import { ensurePrograms } from '../dist/control-plane/programs.js';
import { GateProcess } from '../dist/demo/gate-process.js';
import type { JsonObject } from '../dist/util/json.js';

/** Everything that it starts is stopped when the benchmark ends. */
export class Rig {
  private readonly running: { stop(): unknown }[] = [];

  constructor(readonly directory: string) {}

  keep<T extends { stop(): unknown }>(server: T): T {
    this.running.push(server);
    return server;
  }

  /** Controllers are off by default, so that the cluster is idle during measurements. */
  async cluster(name: string, hasControllers = false, flags: Record<string, string> = {}): Promise<ControlPlane> {
    const programs = await ensurePrograms(console.error);
    const controllerManager = hasControllers ? programs.controllerManager : undefined;
    const cluster = this.keep(new ControlPlane({ ...programs, controllerManager }, join(this.directory, name), flags));
    await cluster.start();
    return cluster;
  }

  /** Acts as the cluster admin, or as another user with admin rights. */
  async api({ kubeconfig }: ControlPlane, as?: string): Promise<Api> {
    const api = await Api.require({ kubeconfig, ...(as && { as, asGroup: ['system:masters'] }) });
    this.running.push({ stop: () => api.close() });
    return api;
  }

  async gate(name: string, args: readonly string[], registers = false): Promise<GateProcess> {
    const gate = await GateProcess.launch(join(this.directory, name), args, registers);
    this.keep(gate.daemon);
    await gate.ready();
    return gate;
  }

  async stop(): Promise<void> {
    await Promise.all(this.running.splice(0).map((each) => each.stop()));
  }
}

export async function metricOf(gate: GateProcess, series: string): Promise<number> {
  const lines = (await (await fetch(`${gate.healthUrl}/metrics`)).text()).split('\n');
  return Number(lines.find((line) => line.startsWith(`${series} `))?.slice(series.length) ?? 0);
}

/** A minimal webhook configuration, for updates of Deployments in these namespaces. */
export async function registerWebhook(
  api: Api,
  type: 'Validating' | 'Mutating',
  { url, ca }: { url: string; ca: string },
  namespaces: readonly string[],
): Promise<void> {
  const webhook = {
    name: 'bench.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { url: `${url}/validate`, caBundle: btoa(ca) },
    rules: [DEPLOYMENT_UPDATES],
    namespaceSelector: selecting(namespaces),
  };
  await api.call('POST', `${ADMISSION_API}/${type.toLowerCase()}webhookconfigurations`, {
    body: { metadata: { name: 'bench' }, webhooks: [webhook] },
  });
}

export const ADMISSION_API = '/apis/admissionregistration.k8s.io/v1';
export const DEPLOYMENT_UPDATES = {
  apiGroups: ['apps'],
  apiVersions: ['v1'],
  operations: ['UPDATE'],
  resources: ['deployments'],
};

export function selecting(namespaces: readonly string[]): JsonObject {
  return { matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values: [...namespaces] }] };
}

export function setImage(api: Api, path: string, image: string, manager: string): Promise<JsonObject> {
  return api.call('PATCH', `${path}?fieldManager=${manager}`, {
    body: { spec: { template: { spec: { containers: [{ name: 'app', image }] } } } },
    contentType: 'application/strategic-merge-patch+json',
  });
}

/** Returns a server's resident memory: VmRSS is the present figure, and VmHWM the peak. */
export function mebibytesOf({ daemon }: { daemon: Daemon }, field: 'VmRSS' | 'VmHWM'): number {
  const status = readFileSync(`/proc/${daemon.pid}/status`, 'utf8');
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1]) / 1024;
}
