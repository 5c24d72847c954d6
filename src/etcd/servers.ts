// Starts the etcd and the kube-apiserver that decode a snapshot. Secrets pass through them, so they listen on loopback
// only, and take only a client certificate that is made for this one run.
import { generateKeyPairSync } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { Api } from '../cluster/client.js';
import { freePorts } from '../control-plane/daemon.js';
import type { Servers } from '../control-plane/programs.js';
import { issuePeerCertificate } from '../tls/issue.js';
import type { Workspace } from './workspace.js';

export interface Clients {
  /** etcd's JSON gateway. */
  etcd: Api;
  api: Api;
}

export const MAX_OPERATIONS = 500;

/** These would call the address in a webhook configuration while that is in etcd to be decoded. */
const WEBHOOK_PLUGINS = 'MutatingAdmissionWebhook,ValidatingAdmissionWebhook';

/** They replace any servers that the workspace already has. */
export async function startServers(
  programs: Servers,
  workspace: Workspace,
  onProgress: (text: string) => void,
): Promise<Clients> {
  await workspace.stopServers();
  rmSync(workspace.file('etcd'), { recursive: true, force: true });
  const [tls, ports] = await Promise.all([issuePeerCertificate('127.0.0.1'), freePorts(3)]);
  const [etcdUrl = '', peerUrl = '', apiUrl = ''] = ports.map((port) => `https://127.0.0.1:${port}`);
  const write = (name: string, text: string | Buffer): string => {
    writeFileSync(workspace.file(name), text, { mode: 0o600 });
    return workspace.file(name);
  };
  const [ca, cert, key] = [write('ca.crt', tls.ca), write('tls.crt', tls.cert), write('tls.key', tls.key)];
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'prime256v1' });
  const accounts = write('accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }));
  const clientOf = (server: string): Api => new Api({ server, credentials: async () => ({ tls }) });
  const [etcd, api] = [clientOf(etcdUrl), clientOf(apiUrl)];

  await workspace
    .launch('etcd', programs.etcd, {
      'data-dir': workspace.file('etcd'),
      'unsafe-no-fsync': 'true',
      'listen-client-urls': etcdUrl,
      'advertise-client-urls': etcdUrl,
      'listen-peer-urls': peerUrl,
      'initial-advertise-peer-urls': peerUrl,
      'initial-cluster': `default=${peerUrl}`,
      'client-cert-auth': 'true',
      'trusted-ca-file': ca,
      'cert-file': cert,
      'key-file': key,
      'peer-client-cert-auth': 'true',
      'peer-trusted-ca-file': ca,
      'peer-cert-file': cert,
      'peer-key-file': key,
      'heartbeat-interval': '10',
      'election-timeout': '100',
      'max-txn-ops': String(MAX_OPERATIONS),
      'max-request-bytes': String(64 * 2 ** 20),
    })
    .waitUntil('its start', async () => (await etcd.call('GET', '/health')).health === 'true');

  await workspace
    .launch('kube-apiserver', programs.apiServer, {
      'etcd-servers': etcdUrl,
      'etcd-cafile': ca,
      'etcd-certfile': cert,
      'etcd-keyfile': key,
      'etcd-compaction-interval': '2s',
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'secure-port': new URL(apiUrl).port,
      'tls-cert-file': cert,
      'tls-private-key-file': key,
      'client-ca-file': ca,
      'anonymous-auth': 'false',
      // The roles that pass through it must grant nothing, and the certificate is the only way in.
      'authorization-mode': 'AlwaysAllow',
      'service-account-key-file': accounts,
      'service-account-signing-key-file': accounts,
      'service-account-issuer': 'https://kubernetes.default.svc',
      'service-cluster-ip-range': '10.96.0.0/16',
      'endpoint-reconciler-type': 'none',
      'disable-admission-plugins': WEBHOOK_PLUGINS,
      'egress-selector-config-file': write('egress.json', JSON.stringify(noEgress(workspace.file('no-proxy')))),
      'enable-priority-and-fairness': 'false',
      // The snapshot's cluster may have had any of them turned on.
      'runtime-config': 'api/all=true',
      'watch-cache': 'false',
      profiling: 'false',
    })
    .waitUntil('its start', async () => {
      onProgress('Starting a kube-apiserver to decode the snapshot ...');
      const response = await api.getBytes('/readyz', AbortSignal.timeout(5000));
      response.body.destroy();
      return response.status === 200;
    });
  return { etcd, api };
}

/** Sends every call but those to etcd through a proxy that does not exist. */
function noEgress(udsName: string): object {
  const connection = { proxyProtocol: 'HTTPConnect', transport: { uds: { udsName } } };
  return {
    apiVersion: 'apiserver.k8s.io/v1beta1',
    kind: 'EgressSelectorConfiguration',
    egressSelections: ['cluster', 'controlplane'].map((name) => ({ name, connection })),
  };
}
