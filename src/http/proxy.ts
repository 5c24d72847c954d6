// Chooses the proxy for a URL from HTTPS_PROXY, HTTP_PROXY and NO_PROXY, by the rules of Go and so of kubectl.
import { BlockList, isIP } from 'node:net';
import { unescape as percentDecoded } from 'node:querystring';
import { DisplayableError } from '../util/errors.js';

const PROTOCOLS = ['http:', 'https:', 'socks5:', 'socks5h:'];

/** Returns undefined for a direct connection. */
export function proxyFor(url: URL, env: NodeJS.ProcessEnv = process.env): URL | undefined {
  const name = url.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const proxy = (env[name] || env[name.toLowerCase()])?.trim();
  if (!proxy || isLoopback(url) || isInOwnCluster(url, env)) return undefined;
  const exceptions = (env.NO_PROXY || env.no_proxy || '').toLowerCase().split(',');
  if (exceptions.some((each) => covers(each.trim(), hostOf(url), portOf(url)))) return undefined;
  return parseProxy(proxy.includes('://') ? proxy : `http://${proxy}`, name);
}

/** Invalid text is not quoted, because it may contain a password. */
export function parseProxy(text: string, setting: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  // An unescaped "/", "?" or "#" in a password would make the start of it pass for the host.
  if (url?.hostname && PROTOCOLS.includes(url.protocol) && !(url.pathname + url.search + url.hash).includes('@'))
    return url;
  throw new DisplayableError(`${setting} is not a valid http://, https:// or socks5:// URL`);
}

export function isLoopback({ hostname }: URL): boolean {
  return /^(?:localhost|127(?:\.\d+){3}|\[::1\])$/.test(hostname);
}

/** Without the brackets of an IPv6 address. */
export function hostOf({ hostname }: URL): string {
  return hostname.replace(/^\[|\]$/g, '');
}

export function portOf({ port, protocol }: URL): number {
  return Number(port) || ({ 'http:': 80, 'https:': 443 }[protocol] ?? 1080);
}

/** Returns the header for the URL's user and password, if it has any. */
export function basicAuthorizationIn({ username, password }: URL): string | undefined {
  if (!username && !password) return undefined;
  return `Basic ${Buffer.from(percentDecoded(`${username}:${password}`)).toString('base64')}`;
}

/** Go has no such rule, and so a pod that is given a proxy loses its API server unless NO_PROXY names it. */
function isInOwnCluster(url: URL, { KUBERNETES_SERVICE_HOST: apiServer }: NodeJS.ProcessEnv): boolean {
  if (!apiServer) return false;
  return hostOf(url) === apiServer || /^kubernetes\.default$|^(?:[a-z\d-]+\.){2,3}svc(?:\.|$)/.test(url.hostname);
}

function covers(exception: string, host: string, port: number): boolean {
  if (exception === '*') return true;
  const [, network, bits] = /^(.+)\/(\d{1,3})$/.exec(exception) ?? [];
  if (network) return isInNetwork(host, network, Number(bits));
  const [, name = exception, onlyPort] =
    /^\[(.+)\](?::(\d+))?$/.exec(exception) ?? /^([^:]+):(\d+)$/.exec(exception) ?? [];
  if (!name || (onlyPort && Number(onlyPort) !== port)) return false;
  if (isIP(host)) return isInNetwork(host, name, isIP(name) === 4 ? 32 : 128);
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function isInNetwork(host: string, network: string, bits: number): boolean {
  const version = isIP(host);
  if (version === 0 || version !== isIP(network) || bits > (version === 4 ? 32 : 128)) return false;
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const list = new BlockList();
  list.addSubnet(network, bits, family);
  return list.check(host, family);
}
