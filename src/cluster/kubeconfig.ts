// Finds the cluster as kubectl does. The client library is slow to import, so that waits until there is one.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import { causeOf, InputError } from '../manifest/input-error.js';
import { quote } from '../manifest/text.js';

export interface ClusterOptions {
  kubeconfig?: string;
  context?: string;
}

export const SERVICE_ACCOUNT_DIR = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Absent if no cluster is configured. */
export async function loadKubeConfig({ kubeconfig, context }: ClusterOptions): Promise<KubeConfig | undefined> {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const candidates = listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')];
  const files = kubeconfig ? [kubeconfig] : candidates.filter((file) => existsSync(file));
  const isInPod = Boolean(process.env.KUBERNETES_SERVICE_HOST) && existsSync(join(SERVICE_ACCOUNT_DIR, 'token'));
  if (files.length === 0 && !isInPod && !context) return undefined;

  const library = await import('@kubernetes/client-node');
  const config = new library.KubeConfig();
  if (files.length === 0 && isInPod) config.loadFromCluster();
  for (const file of files) merge(config, readFile(new library.KubeConfig(), file));

  const name = context ?? config.currentContext;
  if (!name && !kubeconfig) return undefined;
  if (!name) throw new InputError('has no current context; pass --context', { file: kubeconfig ?? '' });
  if (!config.getContextObject(name)) throw new InputError(`the kubeconfig has no context ${quote(name)}`);
  config.setCurrentContext(name);
  if (!config.getCurrentCluster()) throw new InputError(`the context ${quote(name)} names no known cluster`);
  return config;
}

function readFile(config: KubeConfig, file: string): KubeConfig {
  try {
    config.loadFromFile(file, { onInvalidEntry: 'filter' });
    return config;
  } catch (error) {
    // Past its first line, a YAML error quotes the file, tokens included.
    throw new InputError(`cannot read the kubeconfig: ${causeOf(error).split('\n', 1)[0]}`, { file });
  }
}

/** The library looks entries up front to back, so the first file to define a name wins, as in kubectl. */
function merge(into: KubeConfig, from: KubeConfig): void {
  into.clusters.push(...from.clusters);
  into.users.push(...from.users);
  into.contexts.push(...from.contexts);
  into.currentContext ||= from.currentContext;
}
