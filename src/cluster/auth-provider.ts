// Gets a token from a kubeconfig's `auth-provider`, through the client library: oidc, gcp or azure.
import { readFileSync, writeFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import { KubeConfig } from '@kubernetes/client-node';
import { isMap, isSeq, parseDocument } from 'yaml';
import { HttpClient, type Outgoing } from '../http/client.js';
import { causeOf, DisplayableError, tryParse } from '../util/errors.js';
import { type JsonObject, objectAt, parseJsonObject, stringAt } from '../util/json.js';
import { quote } from '../util/text.js';
import { type Entry, pemIn, readUser } from './kubeconfig.js';
import type { Credentials } from './login.js';

const TIMEOUT_MS = 20_000;
/** A token must not expire on its way to the server. */
const MARGIN_MS = 10_000;

export async function providerCredentials(known: Entry): Promise<Credentials> {
  // kubectl may have refreshed the tokens since, and a refresh token may be good only once.
  const user = readUser(known) ?? known;
  const name = stringAt(user.settings, 'auth-provider', 'name') ?? '';
  const config = { ...objectAt(user.settings, 'auth-provider', 'config') };
  if (name === 'oidc' && expiryOf(config) <= Date.now()) Object.assign(config, await refresh(user, config));

  const library = new KubeConfig();
  library.loadFromClusterAndUser(
    { name: 'cluster', server: 'https://cluster', skipTLSVerify: false },
    { name: 'user', authProvider: { name, config } },
  );
  const request: RequestOptions = {};
  // The library's errors may quote the output of the provider's command.
  await library.applyToHTTPSOptions(request).catch(() => {});
  const authorization = stringAt({ ...request.headers } as JsonObject, 'Authorization');
  if (!authorization) throw new DisplayableError(`the auth-provider ${quote(name)} gave no token; log in again`);
  return { authorization, expiresAt: expiryOf(config) || undefined };
}

/** Returns 0 if there is no token, or it does not say. */
function expiryOf(config: JsonObject): number {
  const claims = Buffer.from(stringAt(config, 'id-token')?.split('.')[1] ?? '', 'base64url').toString();
  const expiry = Number(tryParse(() => parseJsonObject(claims))?.exp) * 1000 || Date.parse(String(config.expiry));
  return expiry ? expiry - MARGIN_MS : 0;
}

/** The library's own refresh has no client secret, CA or proxy, and loses the next refresh token. */
async function refresh(user: Entry, config: JsonObject): Promise<Record<string, string>> {
  const [issuer = '', id = '', secret, token] = ['idp-issuer-url', 'client-id', 'client-secret', 'refresh-token'].map(
    (key) => stringAt(config, key),
  );
  if (!token) throw new DisplayableError('the id-token has expired, and there is no refresh-token; log in again');
  const tls = { ca: pemIn(user, 'idp-certificate-authority', config) };
  const discovery = await askIssuer(`${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`, { tls });
  const basic = secret && `Basic ${btoa(`${encodeURIComponent(id)}:${encodeURIComponent(secret)}`)}`;
  const answer = await askIssuer(stringAt(discovery, 'token_endpoint') ?? '', {
    tls,
    method: 'POST',
    headers: { 'content-type': 'application/x-www-form-urlencoded', authorization: basic || undefined },
    body: String(new URLSearchParams({ grant_type: 'refresh_token', refresh_token: token, client_id: id })),
  });
  const idToken = stringAt(answer, 'id_token');
  if (!idToken) throw new DisplayableError('the OIDC issuer gave no id_token; log in again');
  const tokens = { 'id-token': idToken, 'refresh-token': stringAt(answer, 'refresh_token') || token };
  save(user, tokens);
  return tokens;
}

async function askIssuer(url: string, request: Omit<Outgoing, 'signal'>): Promise<JsonObject> {
  const client = new HttpClient();
  try {
    const { status, body } = await client.request(new URL(url), {
      ...request,
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const answer = await text(body);
    if (status !== 200) throw new Error(`it answered ${status}; log in again`);
    return tryParse(() => parseJsonObject(answer)) ?? {};
  } catch (error) {
    throw new DisplayableError(`cannot refresh the id-token at the OIDC issuer: ${causeOf(error)}`);
  } finally {
    client.close();
  }
}

/** kubectl saves them too, and would otherwise be left with a refresh token that has been used up. */
function save({ file, name }: Entry, tokens: Record<string, string>): void {
  try {
    const document = parseDocument(readFileSync(file, 'utf8'), { uniqueKeys: false });
    const users = document.get('users');
    const entry = isSeq(users) && users.items.filter(isMap).find((each) => each.get('name') === name);
    if (!entry) return;
    for (const [key, value] of Object.entries(tokens)) entry.setIn(['user', 'auth-provider', 'config', key], value);
    const isJson = isMap(document.contents) && document.contents.flow;
    writeFileSync(file, isJson ? `${JSON.stringify(document, null, 2)}\n` : document.toString({ lineWidth: 0 }));
  } catch (error) {
    throw new DisplayableError(`cannot save the refreshed tokens: ${causeOf(error)}`, { file });
  }
}
