// Stands in for the kubelet and kube-proxy: it runs the chart's own Deployment as processes, under its ServiceAccount.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll } from 'vitest';
import { freePorts } from '../../src/demo/daemon.js';
import { GateProcess } from '../../src/demo/gate-process.js';
import { startBalancer } from './balancer.js';
import { tempDir, writeFiles } from './files.js';
import { CHART } from './generated.js';

/** So that the API server finds the balancer at the Service's real address, on loopback. */
export const LOOPBACK_SERVICES = () => ({ 'service-cluster-ip-range': '127.96.0.0/16' });

class Release {
  pods = [];
  everyPod = [];
  mounts = new Map();

  constructor(cluster) {
    this.cluster = cluster;
  }

  async helm(...args) {
    const env = { ...process.env, KUBECONFIG: this.cluster.kubeconfig };
    return (await promisify(execFile)('helm', [...args, '-n', 'driftgate'], { env })).stdout;
  }

  /** The port is set because 443 needs root. */
  async deploy(command, values = {}) {
    this.port ??= (await freePorts(1))[0];
    const file = `${tempDir({ 'values.yaml': { ...values, service: { port: this.port } } })}/values.yaml`;
    const notes = await this.helm(command, 'driftgate', CHART, '-f', file);
    const { clusterIP } = (await this.cluster.get('service driftgate -n driftgate')).spec;
    let turn = 0;
    const pick = () => this.pods.length > 0 && Number(new URL(this.pods[turn++ % this.pods.length].url).port);
    this.balancer ??= await startBalancer(pick, clusterIP, this.port);

    const {
      containers: [container],
      volumes,
      serviceAccountName,
    } = (await this.cluster.get('deployment driftgate -n driftgate')).spec.template.spec;
    const mounted = (text) =>
      [...this.mounts].reduce((result, [path, directory]) => result.replaceAll(path, directory), text);
    for (const { name, mountPath } of container.volumeMounts.toReversed()) {
      const { configMap, secret } = volumes.find((volume) => volume.name === name);
      if (!configMap && !secret) continue;
      const { data = {} } = await this.cluster.get(
        `${secret ? `secret ${secret.secretName}` : `configmap ${configMap.name}`} -n driftgate`,
      );
      if (!this.mounts.has(mountPath)) this.mounts.set(mountPath, tempDir());
      writeFiles(
        this.mounts.get(mountPath),
        Object.fromEntries(Object.entries(data).map(([key, text]) => [key, mounted(secret ? atob(text) : text)])),
      );
    }
    this.args = [
      ...container.args.slice(1).map(mounted),
      '--kubeconfig',
      await this.cluster.kubeconfigOf('driftgate', serviceAccountName),
    ];
    return notes;
  }

  async startPod() {
    const pod = await GateProcess.launch(tempDir(), this.args, false);
    this.everyPod.push(pod);
    await pod.ready();
    this.pods.push(pod);
    return pod;
  }

  /** The endpoint goes a moment after the signal, as in a cluster. Resolves to the exit status. */
  stopPod(pod, signal = 'SIGTERM') {
    setTimeout(() => (this.pods = this.pods.filter((each) => each !== pod)), signal === 'SIGTERM' ? 500 : 0);
    return pod.daemon.stop(signal);
  }

  async roll() {
    for (const old of [...this.pods]) {
      await this.startPod();
      await this.stopPod(old);
    }
  }

  events(type) {
    return this.everyPod
      .flatMap((pod) => pod.auditLines(type).map((line) => JSON.parse(line)))
      .sort((a, b) => a.time.localeCompare(b.time));
  }
}

export function useRelease(cluster) {
  const release = new Release(cluster);
  afterAll(async () => {
    release.balancer?.stop();
    await Promise.all(release.everyPod.map((pod) => pod.daemon.stop()));
  });
  return release;
}

export async function metricOf(gate, name) {
  const text = await (await fetch(`${gate.healthUrl}/metrics`)).text();
  return Number(
    text
      .split('\n')
      .find((line) => line.startsWith(`${name} `))
      ?.split(' ')
      .at(-1),
  );
}
