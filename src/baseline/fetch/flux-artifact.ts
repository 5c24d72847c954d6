// Downloads a Flux source's artifact from source-controller: directly, or from outside the cluster through the API
// server's proxy for Services.

import type { Api } from '../../cluster/client.js';
import { hostOf } from '../../http/proxy.js';
import { DisplayableError } from '../../util/errors.js';
import { MAX_DOWNLOAD_BYTES } from './archive.js';
import { bodyOf, describeUrl, type Http, serviceOf } from './http.js';
import { UnreachableError } from './tree.js';

/** With no escapes, the path cannot lead to another part of the API. */
const PLAIN_PATH = /^[\w./+:@=~-]+$/;

export async function downloadArtifact(
  http: Http,
  url: URL,
  connect?: () => Promise<Api | undefined>,
): Promise<Buffer> {
  const service = serviceOf(url);
  const request = { maxBytes: MAX_DOWNLOAD_BYTES };
  if (!service)
    return bodyOf(await http.request(url, { ...request, credentials: await http.access.credentialsFor(url.href) }));

  const { name, namespace } = service;
  const api = await connect?.();
  const isDirect = !api || isOwnCluster(api);
  try {
    if (isDirect) return bodyOf(await http.request(url, request));
    if (!PLAIN_PATH.test(url.pathname)) throw new DisplayableError(`${describeUrl(url)} is not the URL of an artifact`);
    const target = url.protocol === 'https:' ? `https:${name}:${url.port || 443}` : `${name}:${url.port || 80}`;
    const path = `/api/v1/namespaces/${namespace}/services/${target}/proxy${url.pathname}`;
    const response = await http.request(url, { ...request, via: (signal) => api.getBytes(path, signal) });
    if (response.status !== 403) return bodyOf(response);
    throw new DisplayableError(
      `reading Flux's artifacts needs the right to get services/proxy in the namespace ${namespace}`,
    );
  } catch (error) {
    if (!(error instanceof UnreachableError)) throw error;
    const client = isDirect ? 'this pod' : 'the API server';
    throw new UnreachableError(
      `${error.problem}; a NetworkPolicy in ${namespace} may keep ${client} from reaching ${name}`,
    );
  }
}

/** A pod that has a kubeconfig for another cluster, such as a CI job, cannot reach that cluster's Services. */
function isOwnCluster({ server }: Api): boolean {
  const own = process.env.KUBERNETES_SERVICE_HOST;
  const host = hostOf(new URL(server));
  return Boolean(own) && (host === own || /^kubernetes\.default(?:\.|$)/.test(host));
}
