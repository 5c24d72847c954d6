// Makes the pool of connections for one set of TLS settings: direct, through an HTTP proxy or through a SOCKS proxy.
import { isIP, type Socket } from 'node:net';
import { unescape as percentDecoded } from 'node:querystring';
import { type ConnectionOptions, checkServerIdentity, createSecureContext } from 'node:tls';
import type { buildConnector, Dispatcher } from 'undici';
import { basicAuthorizationIn, hostOf, portOf } from './proxy.js';
import { undici } from './undici.js';

export interface Tls {
  /** These replace the usual roots. */
  ca?: string | string[];
  cert?: string;
  key?: string;
  insecure?: boolean;
  /** The name that the server's certificate must have, if that is not the URL's. */
  serverName?: string;
}

const CONNECT_TIMEOUT_MS = 30_000;
/** Each caller has time limits of its own. Load balancers commonly drop a connection that is idle for a minute. */
const POOL = { headersTimeout: 0, bodyTimeout: 0, keepAliveTimeout: 50_000 };

/** `signal` closes the sockets that are still connecting to the server, which destroying the dispatcher does not. */
export function newDispatcher(tls: Tls, proxy: URL | undefined, signal: AbortSignal): Dispatcher {
  const { Agent, ProxyAgent, buildConnector } = undici();
  const socket = { timeout: CONNECT_TIMEOUT_MS, rejectUnauthorized: tls.insecure ? false : undefined };
  const toServer = withoutUndefined({ ...socket, ...tlsOptions(tls) });
  if (proxy?.protocol.startsWith('http')) {
    return new ProxyAgent({
      ...POOL,
      uri: proxy.origin,
      token: basicAuthorizationIn(proxy),
      requestTls: toServer,
      proxyTls: withoutUndefined({ ...socket, ca: tls.ca }),
      // Proxies commonly allow CONNECT only for HTTPS.
      proxyTunnel: false,
    });
  }
  // undici's types leave out that this returns the socket.
  const connect = buildConnector(toServer) as (...args: Parameters<buildConnector.connector>) => Socket;
  // undici would put the URL's host before the name in the settings.
  const named: buildConnector.connector = (target, done) =>
    closedBy(signal, connect({ ...target, servername: undefined }, done));
  return new Agent({ ...POOL, connect: proxy ? throughSocks(proxy, named, signal) : named });
}

/** A socket's own `signal` option would leave a listener behind for every connection. */
function closedBy(signal: AbortSignal, socket: Socket): Socket {
  const close = (): void => void socket.on('error', () => {}).destroy(signal.reason);
  if (signal.aborted) close();
  signal.addEventListener('abort', close);
  return socket.once('close', () => signal.removeEventListener('abort', close));
}

/** Node.js takes an option that is undefined to override its default. */
function withoutUndefined(options: object): buildConnector.BuildOptions {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
}

function tlsOptions({ ca, cert, key, serverName }: Tls): ConnectionOptions {
  // As in Go, a trusted certificate need not be a root.
  const context = { ca, cert, key, allowPartialTrustChain: ca !== undefined };
  return {
    secureContext: ca || cert ? createSecureContext(context) : undefined,
    // TLS does not allow an address to be sent as the server's name.
    servername: serverName && !isIP(serverName) ? serverName : undefined,
    checkServerIdentity: serverName ? (_, certificate) => checkServerIdentity(serverName, certificate) : undefined,
  };
}

/** undici's own SOCKS client is experimental, and says so on stderr. */
function throughSocks(proxy: URL, secure: buildConnector.connector, signal: AbortSignal): buildConnector.connector {
  const tunnelTo = async (url: URL): Promise<Socket> => {
    const { SocksClient } = await import('socks');
    const [userId, password] = [percentDecoded(proxy.username), percentDecoded(proxy.password)];
    const { socket } = await SocksClient.createConnection({
      command: 'connect',
      proxy: { type: 5, host: hostOf(proxy), port: portOf(proxy), userId, password },
      destination: { host: hostOf(url), port: portOf(url) },
      timeout: CONNECT_TIMEOUT_MS,
    }).catch((error: Error) => {
      // The library's error carries its options, with the password.
      throw new Error(error.message);
    });
    return closedBy(signal, socket);
  };
  return (target, done) => {
    tunnelTo(new URL(`${target.protocol}//${target.host}`)).then(
      (httpSocket) => (target.protocol === 'https:' ? secure({ ...target, httpSocket }, done) : done(null, httpSocket)),
      (error: Error) => done(error, null),
    );
  };
}
