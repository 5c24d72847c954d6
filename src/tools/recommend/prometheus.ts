// A client for Prometheus range queries. It splits long ranges to stay within the server's limits.
import { HttpClient, type Incoming } from '../../http/client.js';
import { retryWhileBusy } from '../../http/retry-after.js';
import { causeOf, DisplayableError, tryParse } from '../../util/errors.js';
import { type JsonObject, listAt, objectAt, objectsAt, parseJsonObject, stringAt, stringsAt } from '../../util/json.js';
import { MASK, maskText } from '../../util/redact.js';
import { shorten } from '../../util/text.js';

interface PrometheusOptions {
  url: URL;
  token: string | undefined;
  ca: string | undefined;
  timeoutMs: number;
}

/** Times are in whole seconds, and both ends are inclusive. */
export interface Range {
  start: number;
  end: number;
  step: number;
}

export interface Series {
  labels: JsonObject;
  points: [time: number, value: number][];
}

/** Prometheus rejects more than 11,000 points, and keeps all of a query's samples in memory. */
const MAX_POINTS = 2000;
const MAX_ANSWER_BYTES = 128 * 2 ** 20;
const TOO_MANY_SAMPLES = /too many samples|maximum resolution|exceeded .*limit/i;

class TooLarge extends DisplayableError {}

export class Prometheus {
  /** The URL without credentials, safe to show. */
  readonly location: string;
  /** Warnings from Prometheus, such as for a partial response. */
  readonly warnings = new Set<string>();
  private readonly endpoint: URL;
  private readonly client = new HttpClient();

  constructor(private readonly options: PrometheusOptions) {
    const base = options.url.pathname.replace(/\/+$/, '');
    this.location = options.url.origin + base;
    this.endpoint = Object.assign(new URL(options.url), { pathname: `${base}/api/v1/query_range` });
  }

  /** One series may be yielded in several parts. */
  async *range(query: string, range: Range): AsyncGenerator<Series> {
    let points = MAX_POINTS;
    for (let start = range.start; start <= range.end; ) {
      const end = Math.min(start + (points - 1) * range.step, range.end);
      try {
        yield* await this.query(query, { ...range, start, end });
        start = end + range.step;
      } catch (error) {
        if (!(error instanceof TooLarge) || end === start) throw error;
        points = Math.ceil((end - start) / range.step / 2);
      }
    }
  }

  private async query(query: string, { start, end, step }: Range): Promise<Series[]> {
    const timeout = this.options.timeoutMs / 1000;
    const form = Object.entries({ query, start, end, step, timeout }).map(([name, value]) => [name, String(value)]);
    const body = String(new URLSearchParams(Object.fromEntries(form)));
    const { status, text } = await retryWhileBusy(() => this.post(body), { isRead: true });
    const answer = tryParse(() => parseJsonObject(text));
    if (status !== 200 || answer?.status !== 'success') throw this.errorFor(status, answer);
    if (stringAt(answer, 'data', 'resultType') !== 'matrix') throw this.errorFor(status, undefined);
    for (const warning of stringsAt(answer, 'warnings')) this.warnings.add(this.masked(warning));
    return objectsAt(answer, 'data', 'result').map((series) => ({
      labels: objectAt(series, 'metric') ?? {},
      points: listAt(series, 'values').map((point) => [Number(listAt(point)[0]), Number(listAt(point)[1])]),
    }));
  }

  private errorFor(status: number, answer: JsonObject | undefined): DisplayableError {
    const lead = `Prometheus at ${this.location} answered ${status}`;
    const cause = stringAt(answer, 'error');
    if (status === 401 || status === 403) return new DisplayableError(`${lead}; check --prometheus-token-file`);
    if (status >= 300 && status < 400)
      return new DisplayableError(`${lead}, a redirect; give the URL that it leads to`);
    if (answer?.errorType === 'timeout') return this.timedOut();
    if (cause)
      return new (TOO_MANY_SAMPLES.test(cause) ? TooLarge : DisplayableError)(`${lead}: ${this.masked(cause)}`);
    const isWrongUrl = status === 200 || status === 404 || status === 405;
    return new DisplayableError(
      isWrongUrl ? `${lead}, but not with an API response; give the base URL, without /api/v1` : lead,
    );
  }

  private timedOut(): DisplayableError {
    const seconds = this.options.timeoutMs / 1000;
    return new DisplayableError(
      `Prometheus at ${this.location} gave no answer in ${seconds} s; raise --timeout or --step`,
    );
  }

  /** Removes the token, because a proxy's error may quote the request. */
  private masked(text: string): string {
    const { token } = this.options;
    return shorten(maskText(token ? text.replaceAll(token, MASK) : text), 300);
  }

  private async post(body: string): Promise<Incoming & { text: string }> {
    const { token, ca, timeoutMs } = this.options;
    const headers = {
      'content-type': 'application/x-www-form-urlencoded',
      ...(token && { authorization: `Bearer ${token}` }),
    };
    const signal = AbortSignal.timeout(timeoutMs);
    try {
      const response = await this.client.request(this.endpoint, { method: 'POST', headers, body, tls: { ca }, signal });
      const chunks: Buffer[] = [];
      let size = 0;
      for await (const chunk of response.body as AsyncIterable<Buffer>) {
        size += chunk.length;
        if (size > MAX_ANSWER_BYTES) throw new TooLarge(`Prometheus at ${this.location} sends too much`);
        chunks.push(chunk);
      }
      return { ...response, text: Buffer.concat(chunks).toString() };
    } catch (error) {
      if (error instanceof DisplayableError) throw error;
      if (signal.aborted) throw this.timedOut();
      const cause = causeOf(error);
      const hint = /self.signed|unable to (?:verify|get)/.test(cause) ? '; give its CA with --prometheus-ca-file' : '';
      throw new DisplayableError(`cannot reach Prometheus at ${this.location}: ${cause}${hint}`);
    }
  }
}
