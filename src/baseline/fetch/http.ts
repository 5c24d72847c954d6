// Downloads over HTTP, within limits of size and time. Every hop of a redirect is checked against the allowed hosts,
// and gets only its own host's credentials.

import { STATUS_CODES } from 'node:http';
import { rootCertificates } from 'node:tls';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import pLimit, { type LimitFunction } from 'p-limit';
import { HttpClient, type Incoming } from '../../http/client.js';
import { retryWhileBusy } from '../../http/retry-after.js';
import { sharedAbortController } from '../../util/async.js';
import { causeOf, DisplayableError } from '../../util/errors.js';
import { type Access, authorizationOf, type Credentials, isOwnHost } from './access.js';
import { UnreachableError } from './tree.js';

export interface HttpLimits {
  /** How long a server may send nothing. */
  idleMs: number;
  totalMs: number;
}

const LIMITS: HttpLimits = { idleMs: 20_000, totalMs: 120_000 };
const REQUESTS_PER_HOST = 6;
const MAX_REDIRECTS = 5;
const REDIRECTS = [301, 302, 303, 307, 308];

export interface HttpRequest {
  maxBytes: number;
  method?: 'GET' | 'HEAD';
  headers?: Record<string, string>;
  /** These are for the URL's own host. */
  credentials?: Credentials;
  /** The header to send to that host if the credentials make none. */
  authorization?: string;
  /** Sends the request some other way, such as through the API server. */
  via?(signal: AbortSignal): Promise<Incoming>;
}

export interface HttpResponse {
  /** The URL that answered, after any redirects. */
  url: URL;
  status: number;
  headers: Incoming['headers'];
  /** Empty unless the status is 200. */
  body: Buffer;
}

interface Host {
  limit: LimitFunction;
  /** How many requests have got no answer in time. */
  timeouts: number;
}

export class Http {
  private readonly hosts = new Map<string, Host>();
  private readonly running = new Set<AbortController>();
  private readonly client = new HttpClient();
  private readonly closing = sharedAbortController();

  constructor(
    readonly access: Access,
    private readonly limits = LIMITS,
  ) {}

  /** Resolves whatever the status is. */
  async request(first: URL, request: HttpRequest): Promise<HttpResponse> {
    let url = first;
    for (let hop = 0; hop <= MAX_REDIRECTS; hop++) {
      this.access.checkHost(url.host);
      const credentials = await this.credentialsAt(url, first, request.credentials);
      const authorization = isOwnHost(first, url) ? request.authorization : undefined;
      const response = await this.queue(url, { ...request, credentials, authorization });
      const { location } = response.headers;
      if (!REDIRECTS.includes(response.status) || !location || request.via) return response;
      const next = parseHttpUrl(location, url);
      if (url.protocol === 'https:' && next.protocol === 'http:') {
        throw new DisplayableError(`${describeUrl(url)} redirects from HTTPS to plain HTTP`);
      }
      url = next;
    }
    throw new DisplayableError(`${describeUrl(first)} redirects more than ${MAX_REDIRECTS} times`);
  }

  /** Returns `credentials` if `url` is on the host that they are for. Another host shares only the CA. */
  async credentialsAt(url: URL, own: URL, credentials: Credentials = {}): Promise<Credentials> {
    return isOwnHost(own, url) ? credentials : this.access.credentialsFor(url.href, { ca: credentials.ca });
  }

  close(): void {
    this.closing.abort();
    for (const each of this.running) each.abort('stopped');
    this.client.close();
  }

  private async queue(url: URL, request: HttpRequest): Promise<HttpResponse> {
    const host = this.hosts.get(url.host) ?? { limit: pLimit(REQUESTS_PER_HOST), timeouts: 0 };
    this.hosts.set(url.host, host);
    const { timeouts } = host;
    const { signal } = this.closing;
    const send = async (): Promise<HttpResponse> => {
      if (signal.aborted) throw unreachable(url, 'stopped');
      // Otherwise every request in the queue of a dead host would wait out its own timeout.
      if (host.timeouts > timeouts) throw unreachable(url, 'the host does not answer');
      return this.exchange(url, request, host);
    };
    return retryWhileBusy(() => host.limit(send), { isRead: true, signal });
  }

  private async exchange(url: URL, request: HttpRequest, host: Host): Promise<HttpResponse> {
    const { idleMs, totalMs } = this.limits;
    const stopping = new AbortController();
    const { signal } = stopping;
    let response: Incoming | undefined;
    const total = setTimeout(() => stopping.abort(`it took over ${totalMs / 1000} s`), totalMs);
    const idle = setTimeout(() => {
      if (!response) host.timeouts++;
      stopping.abort(`no answer for ${idleMs / 1000} s`);
    }, idleMs);
    this.running.add(stopping);
    try {
      response = await (request.via?.(signal) ?? this.send(url, request, signal));
      const { status, headers } = response;
      const hasBody = status === 200 && request.method !== 'HEAD' && request.maxBytes > 0;
      const body = hasBody ? await readBody(url, response, request.maxBytes, () => idle.refresh()) : Buffer.alloc(0);
      return { url, status, headers, body };
    } catch (error) {
      if (error instanceof DisplayableError) throw error;
      throw unreachable(url, signal.aborted ? String(signal.reason) : causeOf(error) || 'connection failed');
    } finally {
      response?.body.destroy();
      clearTimeout(total);
      clearTimeout(idle);
      this.running.delete(stopping);
    }
  }

  private send(url: URL, request: HttpRequest, signal: AbortSignal): Promise<Incoming> {
    const { method, credentials = {} } = request;
    const { ca, cert, key, insecure } = credentials;
    const headers = { ...request.headers, authorization: authorizationOf(credentials) ?? request.authorization };
    const tls = { ca: ca ? [...rootCertificates, ca] : undefined, ...(cert && { cert, key }), insecure };
    return this.client.request(url, { method, headers, tls, signal });
  }
}

async function readBody(url: URL, response: Incoming, maxBytes: number, onData: () => void): Promise<Buffer> {
  const tooLarge = (): Error => new DisplayableError(`${describeUrl(url)} is larger than ${maxBytes / 2 ** 20} MiB`);
  if (Number(response.headers['content-length']) > maxBytes) throw tooLarge();
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response.body as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > maxBytes) throw tooLarge();
    chunks.push(chunk);
    onData();
  }
  return Buffer.concat(chunks);
}

/** Returns the body of a 200 response, and throws for any other. */
export function bodyOf({ url, status, body }: HttpResponse): Buffer {
  if (status === 200) return body;
  const problem = `${describeUrl(url)} answered ${status} ${STATUS_CODES[status] ?? ''}`.trim();
  if (status >= 500 || status === 408 || status === 429) throw new UnreachableError(problem);
  const needsLogin = status === 401 || status === 403;
  throw new DisplayableError(
    needsLogin ? `${problem}; check its credentials, or give some with --credentials` : problem,
  );
}

/** For a request that accepts the gzip encoding. */
export async function decodedBodyOf(response: HttpResponse, maxBytes: number): Promise<Buffer> {
  const body = bodyOf(response);
  if (response.headers['content-encoding'] !== 'gzip') return body;
  return promisify(gunzip)(body, { maxOutputLength: maxBytes }).catch(() => {
    throw new DisplayableError(`${describeUrl(response.url)} is damaged, or larger than ${maxBytes / 2 ** 20} MiB`);
  });
}

/** Drops any credentials from the URL. Invalid text is not quoted, because it may contain some. */
export function parseHttpUrl(text: string, base?: URL): URL {
  const url = URL.canParse(text, base?.href) ? new URL(text, base) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) {
    const problem = 'a URL that is not a valid http:// or https:// one';
    throw new DisplayableError(base ? `${describeUrl(base)} refers to ${problem}` : `cannot fetch from ${problem}`);
  }
  return Object.assign(url, { username: '', password: '' });
}

/** Leaves out the query, which is a credential in a signed URL. */
export function describeUrl({ host, pathname }: URL): string {
  return host + pathname.replace(/\/$/, '');
}

/** Returns undefined unless the host is the DNS name of a Kubernetes Service. */
export function serviceOf({ hostname }: URL): { name: string; namespace: string } | undefined {
  const [, name, namespace] = /^([a-z\d-]+)\.([a-z\d-]+)\.svc(?:\.|$)/.exec(hostname) ?? [];
  return name && namespace ? { name, namespace } : undefined;
}

function unreachable(url: URL, cause: string): UnreachableError {
  return new UnreachableError(`cannot fetch ${describeUrl(url)}: ${cause}`);
}
