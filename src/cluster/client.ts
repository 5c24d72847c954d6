// A raw JSON client for the API server. The client library's typed models would drop fields.
import { STATUS_CODES } from 'node:http';
import { Readable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { HttpClient, type Incoming, type RequestHeaders } from '../http/client.js';
import { retryAfterMs, retryWhileBusy } from '../http/retry-after.js';
import { unlessAborted } from '../util/async.js';
import { causeOf, DisplayableError, tryParse } from '../util/errors.js';
import { type JsonObject, objectsAt, parseJsonObject, stringAt, stringifyJson } from '../util/json.js';
import { maskUrlCredentials } from '../util/redact.js';
import { type Connection, findConnection } from './connection.js';
import type { ClusterOptions } from './kubeconfig.js';
import { type Credentials, wereSent } from './login.js';

const REQUEST_TIMEOUT_MS = 20_000;
const THROTTLE_WAIT_MS = 500;

const unzip = promisify(gunzip);

/** How the server says to go on after an error. */
interface Advice {
  retryAfterMs?: number;
  /** Replaces a continue token that has expired. */
  continueToken?: string;
}

export class ApiError extends DisplayableError {
  /** `status` is undefined if the server never answered. `fields` are those that it found invalid. */
  constructor(
    problem: string,
    readonly status?: number,
    readonly fields: readonly string[] = [],
    readonly advice: Advice = {},
  ) {
    super(problem);
  }
}

/** The objects exist and cannot be decoded, as when an etcd snapshot has them encrypted. */
export class UnreadableError extends ApiError {
  constructor(problem: string) {
    super(problem, 500);
  }
}

/** Returns true if the server rejected just this request. After any other error, other requests would fail too. */
export function isStatusError(error: unknown): error is ApiError {
  return error instanceof ApiError && error.status !== undefined && error.status !== 401;
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof ApiError && statuses.includes(error.status ?? 0);
}

export function isConflict(error: unknown): boolean {
  return hasStatus(error, 409);
}

/** `readAndWrite` runs again after a 409 Conflict. */
export async function retryOnConflict<T>(attempts: number, readAndWrite: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await readAndWrite();
    } catch (error) {
      if (!isConflict(error) || attempt === attempts) throw error;
    }
  }
}

export interface CallOptions {
  body?: object;
  accept?: string;
  contentType?: string;
  headers?: RequestHeaders;
  onWarning?: (text: string) => void;
  signal?: AbortSignal;
}

export class Api {
  private readonly client = new HttpClient();
  readonly server: string;
  /** The server URL with credentials masked. */
  readonly location: string;
  /** The namespace of the kubeconfig's context. */
  readonly namespace: string;
  /** The name of the kubeconfig's context. Undefined in a pod. */
  readonly context: string | undefined;

  constructor(private readonly connection: Connection) {
    this.server = connection.server.replace(/\/$/, '');
    this.location = maskUrlCredentials(this.server);
    this.namespace = connection.namespace || 'default';
    this.context = connection.context;
  }

  /** Returns undefined if no cluster is configured. */
  static async connect(options: ClusterOptions): Promise<Api | undefined> {
    const connection = findConnection(options);
    // A person may take minutes to log in, so that comes before any time limit. The first request reports a failure.
    await connection?.credentials?.().catch(() => {});
    return connection && new Api(connection);
  }

  static async require(options: ClusterOptions): Promise<Api> {
    const api = await Api.connect(options);
    if (!api) throw new DisplayableError('no cluster is configured: pass --kubeconfig or set KUBECONFIG');
    return api;
  }

  /** Returns undefined on 404. */
  async get(path: string, options?: CallOptions): Promise<JsonObject | undefined> {
    try {
      return await this.call('GET', path, options);
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  async call(method: string, path: string, options: CallOptions = {}): Promise<JsonObject> {
    const encoding = this.connection.disablesCompression ? 'identity' : 'gzip';
    const response = await this.openPatiently(method, path, options, encoding);
    for (const warning of warningsIn(response)) options.onWarning?.(warning);
    const text = await this.textOf(response);
    if (response.status < 200 || response.status >= 300) throw statusError(response, text);
    if (!text.trimStart().startsWith('{'))
      throw new ApiError(`${this.location} does not answer as a Kubernetes API server`);
    return parseJsonObject(text);
  }

  /** Streams the body of a watch. The first chunk is empty, and means that the watch is open. */
  async *stream(path: string, options: CallOptions): AsyncGenerator<string> {
    const response = await this.openPatiently('GET', path, options, 'identity');
    if (response.status !== 200) throw statusError(response, await this.textOf(response));
    const decoder = new StringDecoder();
    try {
      yield '';
      for await (const chunk of response.body) yield decoder.write(chunk);
    } catch (error) {
      throw this.unreachable(error);
    }
  }

  /** Resolves to the unread response, whatever its status, for a body that is not JSON. */
  getBytes(path: string, signal: AbortSignal, accept = '*/*'): Promise<Incoming> {
    return this.open('GET', path, { accept, signal }, 'identity');
  }

  /** Like `getBytes`, for another client's request. */
  forward(method: string, path: string, options: CallOptions): Promise<Incoming> {
    return this.openPatiently(method, path, options, 'identity');
  }

  close(): void {
    this.client.close();
  }

  private unreachable(error: unknown): ApiError {
    if (error instanceof ApiError) return error;
    const isLate = error instanceof Error && (error.name === 'AbortError' || error.name === 'TimeoutError');
    return new ApiError(
      `cannot reach the cluster at ${this.location}: ${isLate ? 'no answer in time' : causeOf(error)}`,
    );
  }

  private async textOf({ headers, body }: Incoming): Promise<string> {
    try {
      const bytes = Buffer.concat(await body.toArray());
      return String(headers['content-encoding'] === 'gzip' ? await unzip(bytes) : bytes);
    } catch (error) {
      throw this.unreachable(error);
    }
  }

  private openPatiently(method: string, path: string, call: CallOptions, encoding: string): Promise<Incoming> {
    const send = async (): Promise<Incoming> => {
      const response = await this.open(method, path, call, encoding);
      return response.status < 429 ? response : buffered(response);
    };
    const options = { isRead: method === 'GET', defaultMs: THROTTLE_WAIT_MS, signal: call.signal };
    return retryWhileBusy(send, options).catch((error: unknown) => {
      throw this.unreachable(error);
    });
  }

  /** After a 401, the request is sent once more if there are new credentials. */
  private async open(method: string, path: string, call: CallOptions, encoding: string): Promise<Incoming> {
    const first = await this.credentials(call);
    const url = new URL(this.server);
    const send = ({ authorization, tls }: Credentials): Promise<Incoming> =>
      this.client.request(url, {
        method,
        path: url.pathname.replace(/\/$/, '') + path,
        headers: {
          accept: call.accept ?? 'application/json',
          'accept-encoding': encoding,
          'content-type': call.contentType ?? 'application/json',
          ...this.connection.impersonation,
          ...call.headers,
          authorization,
        },
        body: Buffer.isBuffer(call.body) ? call.body : call.body && stringifyJson(call.body),
        tls,
        proxy: this.connection.proxy,
        signal: call.signal ?? AbortSignal.timeout(REQUEST_TIMEOUT_MS),
      });

    const response = await send(first);
    if (response.status !== 401) return response;
    const refusal = await buffered(response);
    const second = await this.credentials(call, first);
    return wereSent(second, first) ? refusal : send(second);
  }

  private async credentials({ signal }: CallOptions, refused?: Credentials): Promise<Credentials> {
    const obtained = this.connection.credentials?.(refused).catch((error: unknown) => {
      throw new ApiError(`cannot log in to the cluster at ${this.location}: ${causeOf(error)}`);
    });
    return obtained ? unlessAborted(obtained, signal) : {};
  }
}

/** Frees the connection of a refusal that may or may not be the last word. */
async function buffered(response: Incoming): Promise<Incoming> {
  return { ...response, body: Readable.from(await response.body.toArray()) };
}

export function warningsIn({ warnings }: Incoming): string[] {
  return warnings.map((warning) => warning.replace(/^299 - "|"$/g, ''));
}

function statusError(response: Incoming, text: string): ApiError {
  const { status } = response;
  const body = tryParse(() => parseJsonObject(text));
  const message = stringAt(body, 'message') ?? STATUS_CODES[status];
  const fields = objectsAt(body, 'details', 'causes').flatMap((cause) => stringAt(cause, 'field') ?? []);
  const advice = { retryAfterMs: retryAfterMs(response), continueToken: stringAt(body, 'metadata', 'continue') };
  return new ApiError(`the cluster answered ${status}: ${message}`, status, fields, advice);
}
