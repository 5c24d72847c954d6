// Turns a kubeconfig's cluster and user into TLS settings and credentials, with kubectl's order of precedence.
import type { Tls } from '../http/dispatcher.js';
import { DisplayableError, tryParse } from '../util/errors.js';
import { objectAt, stringAt } from '../util/json.js';
import { pluginOf } from './exec-plugin.js';
import { type Entry, pemIn, readSetting, type Selected } from './kubeconfig.js';
import { type CredentialSource, type Credentials, reused } from './login.js';
import { sharedLogin } from './shared-login.js';

/** Tokens, certificates and CAs are rotated in their files. */
const REREAD_MS = 10_000;

export function credentialsOf({ cluster, user }: Selected): CredentialSource {
  const read = (): Credentials => ({
    authorization: authorizationOf(user),
    tls: tlsOf(cluster, user),
    expiresAt: Date.now() + REREAD_MS,
  });
  let last = read();
  const fromFiles = reused(async () => {
    // A file may be missing or empty while it is being replaced.
    last = tryParse(read) ?? { ...last, expiresAt: 0 };
    return last;
  });

  const usesPlugin = objectAt(user.settings, 'exec') && !last.authorization && !last.tls?.cert;
  const usesProvider = objectAt(user.settings, 'auth-provider') && !last.authorization;
  if (!usesPlugin && !usesProvider) return fromFiles;
  const login = sharedLogin(usesPlugin ? { plugin: pluginOf(cluster, user) } : { provider: user });
  return async (refused) => {
    const [{ tls }, issued] = await Promise.all([fromFiles(), login(refused)]);
    return { authorization: issued.authorization, tls: { ...tls, ...issued.tls } };
  };
}

function authorizationOf(user: Entry): string | undefined {
  const token = tokenOf(user);
  if (token) return `Bearer ${token}`;
  const [username, password = ''] = [stringAt(user.settings, 'username'), stringAt(user.settings, 'password')];
  return username ? `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}` : undefined;
}

/** The file wins for as long as it can be read. */
function tokenOf(user: Entry): string | undefined {
  const [token, path] = [stringAt(user.settings, 'token')?.trim(), stringAt(user.settings, 'tokenFile')];
  if (!path) return token;
  const read = (): string => {
    const text = readSetting(user, 'tokenFile', path).trim();
    if (!text) throw new DisplayableError('its tokenFile is empty', { file: user.file });
    return text;
  };
  return token ? (tryParse(read) ?? token) : read();
}

function tlsOf(cluster: Entry, user: Entry): Tls {
  const cert = pemIn(user, 'client-certificate');
  const key = cert && pemIn(user, 'client-key');
  if (cert && !key) throw new DisplayableError('has a client-certificate without a client-key', { file: user.file });
  return {
    ca: pemIn(cluster, 'certificate-authority'),
    cert,
    key,
    insecure: cluster.settings['insecure-skip-tls-verify'] === true,
    serverName: stringAt(cluster.settings, 'tls-server-name') || undefined,
  };
}
