// Finds the cluster as kubectl does, and says how to reach it and as whom.
import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { join } from 'node:path';
import type { RequestHeaders } from '../http/client.js';
import { parseProxy } from '../http/proxy.js';
import { DisplayableError } from '../util/errors.js';
import { type JsonObject, objectAt, stringAt, stringsAt } from '../util/json.js';
import { quote } from '../util/text.js';
import { credentialsOf } from './credentials.js';
import { type ClusterOptions, readContext, SERVICE_ACCOUNT_DIR, type Selected } from './kubeconfig.js';
import type { CredentialSource } from './login.js';

export interface Connection {
  server: string;
  context?: string;
  /** The namespace of the context, or of the pod. */
  namespace?: string;
  proxy?: URL;
  disablesCompression?: boolean;
  impersonation?: RequestHeaders;
  credentials?: CredentialSource;
}

/** Returns undefined if no cluster is configured. */
export function findConnection(
  options: ClusterOptions,
  accountDirectory = SERVICE_ACCOUNT_DIR,
): Connection | undefined {
  const selected = readContext(options.kubeconfig, options.context) ?? podContext(accountDirectory);
  if (!selected) return undefined;
  const { name, namespace, cluster, user } = selected;
  const server = serverOf(selected);
  const proxy = stringAt(cluster.settings, 'proxy-url');
  return {
    server,
    context: name,
    namespace,
    proxy: proxy ? parseProxy(proxy, "the kubeconfig's proxy-url") : undefined,
    disablesCompression: cluster.settings['disable-compression'] === true,
    impersonation: impersonationOf(user.settings, options),
    // Like kubectl, send no credentials in the clear.
    credentials: server.startsWith('https:') ? credentialsOf(selected) : undefined,
  };
}

function podContext(directory: string): Selected | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '443' } = process.env;
  const file = join(directory, 'token');
  if (!host || !existsSync(file)) return undefined;
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return {
    namespace: readFileSync(join(directory, 'namespace'), 'utf8').trim(),
    cluster: { name: '', file, settings: { server, 'certificate-authority': 'ca.crt' } },
    user: { name: '', file, settings: { tokenFile: 'token' } },
  };
}

function serverOf({ cluster: { name, file, settings } }: Selected): string {
  const text = stringAt(settings, 'server') ?? '';
  const server = (text.includes('://') ? text : `http://${text}`).replace(/^\w+/, (scheme) => scheme.toLowerCase());
  if (/^https?:/.test(server) && URL.canParse(server)) return server.replace(/[?#].*/, '');
  throw new DisplayableError(`the cluster ${quote(name)} has no valid server URL`, { file });
}

/** As in kubectl, each flag replaces only its own setting. */
function impersonationOf(user: JsonObject, { as, asGroup }: ClusterOptions): RequestHeaders {
  const extra = objectAt(user, 'as-user-extra') ?? {};
  const settings: [string, string[]][] = [
    ['user', [as ?? stringAt(user, 'as') ?? ''].filter(Boolean)],
    ['uid', [stringAt(user, 'as-uid') ?? ''].filter(Boolean)],
    ['group', asGroup ?? stringsAt(user, 'as-groups')],
    ...Object.keys(extra).map((key): [string, string[]] => [`extra-${headerName(key)}`, stringsAt(extra, key)]),
  ];
  const given = settings.filter(([, values]) => values.length > 0);
  if (given.length > 0 && given[0]?.[0] !== 'user') {
    throw new DisplayableError(
      asGroup ? '--as-group needs --as' : 'the kubeconfig has as-groups, as-uid or as-user-extra without as',
    );
  }
  // Headers are written as Latin-1, and the API server reads them as UTF-8.
  const bytesOf = (value: string): string => Buffer.from(value).toString('latin1');
  return Object.fromEntries(given.map(([name, values]) => [`impersonate-${name}`, values.map(bytesOf)]));
}

function headerName(key: string): string {
  return encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29').toLowerCase();
}
