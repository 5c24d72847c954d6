// Raw JSON to and from the API server. The client library supplies credentials only: its typed models drop fields.
import http from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { causeOf, InputError } from '../manifest/input-error.js';
import { type JsonObject, stringAt } from '../manifest/json.js';
import { parseJsonObject, stringifyJson } from '../manifest/json-text.js';
import { type ClusterOptions, findConnection } from './connection.js';
import type { Connection } from './plain-connection.js';

const REQUEST_TIMEOUT_MS = 20_000;
const BUSY_ATTEMPTS = 5;
const BUSY_WAIT_MS = 500;

const unzip = promisify(gunzip);

interface Answer {
  status: number;
  text: string;
}

export class ApiError extends InputError {
  /** `status` is absent if the server never answered. */
  constructor(
    problem: string,
    readonly status?: number,
  ) {
    super(problem);
  }
}

/** Did the server refuse this one request? Anything else means that no request will do better. */
export function isRefusal(error: unknown): error is ApiError {
  return error instanceof ApiError && error.status !== undefined && error.status !== 401;
}

export interface CallOptions {
  body?: object;
  accept?: string;
  signal?: AbortSignal;
}

export class Api {
  private readonly agent = new https.Agent({ keepAlive: true });
  readonly server: string;
  /** That of the kubeconfig's context. */
  readonly namespace: string;

  constructor(private readonly connection: Connection) {
    this.server = connection.server.replace(/\/$/, '');
    this.namespace = connection.namespace || 'default';
  }

  /** Absent if no cluster is configured. */
  static async connect(options: ClusterOptions): Promise<Api | undefined> {
    const connection = await findConnection(options);
    return connection && new Api(connection);
  }

  static async require(options: ClusterOptions): Promise<Api> {
    const api = await Api.connect(options);
    if (!api) throw new InputError('no cluster is configured: pass --kubeconfig or set KUBECONFIG');
    return api;
  }

  /** Absent on 404. */
  async get(path: string, options?: CallOptions): Promise<JsonObject | undefined> {
    try {
      return await this.call('GET', path, options);
    } catch (error) {
      if (error instanceof ApiError && error.status === 404) return undefined;
      throw error;
    }
  }

  async call(method: string, path: string, options: CallOptions = {}): Promise<JsonObject> {
    const { status, text } = await this.patiently(method, path, options).catch((error: unknown) => {
      const cause = error instanceof Error && error.name === 'AbortError' ? 'no answer in time' : causeOf(error);
      throw new ApiError(`cannot reach the cluster at ${this.server}: ${cause}`);
    });
    if (status >= 200 && status < 300) {
      if (!text.trimStart().startsWith('{'))
        throw new ApiError(`${this.server} does not answer as a Kubernetes API server`);
      return parseJsonObject(text);
    }
    const message = text.startsWith('{') ? stringAt(parseJsonObject(text), 'message') : undefined;
    throw new ApiError(`the cluster answered ${status}: ${message ?? http.STATUS_CODES[status]}`, status);
  }

  close(): void {
    this.agent.destroy();
  }

  /** A busy server answers 429, and has then done nothing. */
  private async patiently(method: string, path: string, call: CallOptions): Promise<Answer> {
    for (let attempt = 1; ; attempt++) {
      const answer = await this.exchange(method, path, call);
      if (answer.status !== 429 || attempt === BUSY_ATTEMPTS) return answer;
      await setTimeout(BUSY_WAIT_MS * attempt, undefined, { signal: call.signal });
    }
  }

  private async exchange(method: string, path: string, call: CallOptions): Promise<Answer> {
    const options: https.RequestOptions = {
      method,
      headers: {
        accept: call.accept ?? 'application/json',
        'accept-encoding': 'gzip',
        'content-type': 'application/json',
        'user-agent': 'driftgate',
      },
      signal: call.signal ?? AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    };
    await this.connection.authorise(options);
    const isTls = this.server.startsWith('https:');
    if (isTls && !this.connection.isProxied) options.agent = this.agent;

    return new Promise((resolve, reject) => {
      const request = (isTls ? https : http).request(this.server + path, options, (response) => {
        buffer(response)
          .then((body) => (response.headers['content-encoding'] === 'gzip' ? unzip(body) : body))
          .then((body) => resolve({ status: response.statusCode ?? 0, text: body.toString() }), reject);
      });
      request.on('error', (error: NodeJS.ErrnoException) => {
        // The server may close an idle connection just as it is reused.
        const isStaleSocket = request.reusedSocket && error.code === 'ECONNRESET' && method === 'GET';
        if (isStaleSocket) resolve(this.exchange(method, path, call));
        else reject(error);
      });
      request.end(call.body && stringifyJson(call.body));
    });
  }
}
