// Stands in for the kubelet and kube-proxy: it runs the chart's Deployments as processes, each under its account.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, expect } from 'vitest';
import { freePorts } from '../../src/control-plane/daemon.js';
import { GateProcess } from '../../src/demo/gate-process.js';
import { startBalancer } from './balancer.js';
import { tempDir, writeFiles } from './files.js';
import { CHART } from './generated.js';

/** So that the API server finds the balancer at the Service's real address, on loopback. */
export const LOOPBACK_SERVICES = () => ({ 'service-cluster-ip-range': '127.96.0.0/16' });

class Release {
  /** The pods behind the webhook's Service. */
  pods = [];
  controllers = [];
  everyPod = [];
  mounts = new Map();
  /** By Deployment. */
  args = {};

  constructor(cluster) {
    this.cluster = cluster;
  }

  async helm(...args) {
    const env = { ...process.env, KUBECONFIG: this.cluster.kubeconfig };
    return (await promisify(execFile)('helm', [...args, '-n', 'driftgate'], { env })).stdout;
  }

  /** The port is set because 443 needs root. */
  async deploy(command, values = {}, { chart = CHART, flags = [] } = {}) {
    this.port ??= (await freePorts(1))[0];
    const file = `${tempDir({ 'values.yaml': { ...values, service: { port: this.port } } })}/values.yaml`;
    const notes = await this.helm(command, 'driftgate', chart, '-f', file, ...flags);
    await this.refresh();
    return notes;
  }

  /** Updates the mounted files, and the arguments of the pods that start from now on. */
  async refresh() {
    const { clusterIP } = (await this.cluster.get('service driftgate -n driftgate')).spec;
    let turn = 0;
    const pick = () => this.pods.length > 0 && Number(new URL(this.pods[turn++ % this.pods.length].url).port);
    this.balancer ??= await startBalancer(pick, clusterIP, this.port);

    this.args = {};
    for (const { metadata, spec } of (await this.cluster.get('deployments -n driftgate')).items)
      this.args[metadata.name] = await this.prepare(spec.template.spec);
  }

  async prepare({ containers: [container], volumes, serviceAccountName }) {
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
    const kubeconfig = await this.cluster.kubeconfigOf('driftgate', serviceAccountName);
    return [...container.args.slice(1).map(mounted), '--kubeconfig', kubeconfig];
  }

  async launch(deployment, main) {
    const pod = await GateProcess.launch(tempDir(), this.args[deployment], false, main);
    this.everyPod.push(pod);
    await pod.ready();
    return pod;
  }

  async startPod(main) {
    const pod = await this.launch('driftgate', main);
    this.pods.push(pod);
    return pod;
  }

  async startController() {
    const pod = await this.launch('driftgate-controller');
    this.controllers.push(pod);
    return pod;
  }

  /** The endpoint goes a moment after the signal, as in a cluster. Resolves to the exit status. */
  stopPod(pod, signal = 'SIGTERM') {
    this.controllers = this.controllers.filter((each) => each !== pod);
    setTimeout(() => (this.pods = this.pods.filter((each) => each !== pod)), signal === 'SIGTERM' ? 500 : 0);
    return pod.daemon.stop(signal);
  }

  stopAll(signal) {
    return Promise.all([...this.pods, ...this.controllers].map((pod) => this.stopPod(pod, signal)));
  }

  /** Replaces the pods of both Deployments, one at a time in each. */
  async roll() {
    const replace = async (pods, start) => {
      for (const old of [...pods]) {
        await start();
        await this.stopPod(old);
      }
    };
    await Promise.all([
      replace(this.pods, () => this.startPod()),
      replace(this.controllers, () => this.startController()),
    ]);
  }

  /** Resolves to those of the `kubectl auth can-i` requests that the account may make. */
  async allowed(account, requests) {
    const as = `system:serviceaccount:driftgate:${account}`;
    const answers = await Promise.all(requests.map((each) => this.cluster.kubectl(`auth can-i ${each}`, { as })));
    for (const { stdout, stderr } of answers) expect(stdout, stderr).toMatch(/^(yes|no)\b/);
    return requests.filter((_, index) => answers[index].status === 0);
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
