// Raw JSON to and from the API server. The client library supplies credentials only: its typed models drop fields.
import http from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import type { KubeConfig } from '@kubernetes/client-node';
import { causeOf, InputError } from '../manifest/input-error.js';
import { type JsonObject, stringAt } from '../manifest/json.js';
import { parseJsonObject, stringifyJson } from '../manifest/json-text.js';
import { type ClusterOptions, loadKubeConfig } from './kubeconfig.js';

const REQUEST_TIMEOUT_MS = 20_000;

export class ApiError extends InputError {
  /** `status` is absent if the server never answered. */
  constructor(
    problem: string,
    readonly status?: number,
  ) {
    super(problem);
  }
}

export interface CallOptions {
  body?: object;
  accept?: string;
  signal?: AbortSignal;
}

export class Api {
  private readonly agent = new https.Agent({ keepAlive: true });

  private constructor(
    private readonly config: KubeConfig,
    readonly server: string,
  ) {}

  /** Absent if no cluster is configured. */
  static async connect(options: ClusterOptions): Promise<Api | undefined> {
    const config = await loadKubeConfig(options);
    const cluster = config?.getCurrentCluster();
    if (!config || !cluster) return undefined;
    // The library refuses plain HTTP, as `kubectl proxy` serves it, without this.
    if (cluster.server.startsWith('http:')) Object.assign(cluster, { skipTLSVerify: true });
    return new Api(config, cluster.server.replace(/\/$/, ''));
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
    const { status, text } = await this.exchange(method, path, options).catch((error: unknown) => {
      const cause = error instanceof Error && error.name === 'AbortError' ? 'no answer in time' : causeOf(error);
      throw new ApiError(`cannot reach the cluster at ${this.server}: ${cause}`);
    });
    if (status >= 200 && status < 300) return parseJsonObject(text);
    const message = text.startsWith('{') ? stringAt(parseJsonObject(text), 'message') : undefined;
    throw new ApiError(`the cluster answered ${status}: ${message ?? http.STATUS_CODES[status]}`, status);
  }

  close(): void {
    this.agent.destroy();
  }

  private async exchange(method: string, path: string, call: CallOptions): Promise<{ status: number; text: string }> {
    const options: https.RequestOptions = {
      method,
      headers: {
        accept: call.accept ?? 'application/json',
        'content-type': 'application/json',
        'user-agent': 'driftgate',
      },
      signal: call.signal ?? AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    };
    await this.config.applyToHTTPSOptions(options);
    const isTls = this.server.startsWith('https:');
    if (isTls && !this.config.getCurrentCluster()?.proxyUrl) options.agent = this.agent;

    return new Promise((resolve, reject) => {
      const request = (isTls ? https : http).request(this.server + path, options, (response) => {
        buffer(response).then((body) => resolve({ status: response.statusCode ?? 0, text: body.toString() }), reject);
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
