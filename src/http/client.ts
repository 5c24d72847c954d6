// The HTTP client for the API server, downloads, notifications and Prometheus. It follows no redirect, and has no time
// limit but the caller's signal.
import type { Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import { sharedAbortController, unlessAborted } from '../util/async.js';
import { causeOf } from '../util/errors.js';
import { newDispatcher, type Tls } from './dispatcher.js';
import { basicAuthorizationIn, proxyFor } from './proxy.js';

export type RequestHeaders = Record<string, string | string[] | undefined>;

export interface Outgoing {
  signal: AbortSignal;
  method?: string;
  /** The path and query, to send exactly as they are in place of the URL's. */
  path?: string;
  /** Names are in lower case. */
  headers?: RequestHeaders;
  body?: Buffer | string;
  tls?: Tls;
  /** Overrides the environment's proxy and its exceptions. */
  proxy?: URL;
}

export interface Incoming {
  status: number;
  /** The values of a repeated header are joined with commas. */
  headers: Record<string, string | undefined>;
  /** The values of the Warning header. */
  warnings: string[];
  /** The caller must read it or destroy it. */
  body: Readable;
}

const CLOSED_BY_PEER = ['UND_ERR_SOCKET', 'ECONNRESET', 'EPIPE'];

export class HttpClient {
  private readonly dispatchers = new Map<string, Dispatcher>();
  private closing = sharedAbortController();

  /** Resolves when the headers have arrived, whatever the status is. Credentials in `url` are sent as Basic. */
  async request(url: URL, request: Outgoing): Promise<Incoming> {
    const { signal, method = 'GET', path = url.pathname + url.search, body, tls = {} } = request;
    const proxy = request.proxy ?? proxyFor(url);
    const authorization = request.headers?.authorization ?? basicAuthorizationIn(url);
    const headers = { 'user-agent': 'driftgate', ...request.headers, authorization };
    const dispatcher = this.dispatcherFor(tls, proxy);
    const send = async (): Promise<Incoming> =>
      incoming(await dispatcher.request({ origin: url.origin, path, method, headers, body, signal }));
    const sent = send().catch((error: NodeJS.ErrnoException) => {
      // The server may close an idle connection just as it is reused.
      if (CLOSED_BY_PEER.includes(error.code ?? '') && (method === 'GET' || method === 'HEAD')) return send();
      throw error;
    });
    // undici does not look at the signal until it has a connection.
    return unlessAborted(sent, signal).catch((error: unknown) => {
      throw proxy && !signal.aborted ? proxyError(proxy, error) : error;
    });
  }

  /** Ends every request and connection. A later request opens new ones. */
  close(): void {
    for (const dispatcher of this.dispatchers.values()) void dispatcher.destroy();
    this.dispatchers.clear();
    this.closing.abort();
    this.closing = sharedAbortController();
  }

  private dispatcherFor(tls: Tls, proxy: URL | undefined): Dispatcher {
    const id = [proxy, tls.insecure, tls.serverName, tls.cert, tls.key, tls.ca].join('\0');
    const dispatcher = this.dispatchers.get(id) ?? newDispatcher(tls, proxy, this.closing.signal);
    this.dispatchers.set(id, dispatcher);
    return dispatcher;
  }
}

function incoming({ statusCode, headers, body }: Dispatcher.ResponseData): Incoming {
  return {
    status: statusCode,
    headers: Object.fromEntries(Object.entries(headers).map(([name, values]) => [name, [values].flat().join(', ')])),
    warnings: [headers.warning ?? []].flat(),
    // Destroying a body that has not been read is an error to undici. A reader still gets its errors.
    body: body.on('error', () => {}),
  };
}

function proxyError(proxy: URL, error: unknown): Error {
  const cause = causeOf(error);
  const [, status] = /^Proxy .*\((\d+)\)/.exec(cause) ?? [];
  const hint = status === '407' ? '; check the user and password in its URL' : '';
  return new Error(
    status ? `the proxy ${proxy.host} answered ${status}${hint}` : `${cause} (through the proxy ${proxy.host})`,
  );
}
