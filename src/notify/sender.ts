// Sends notifications one at a time from a bounded queue, so that a slow or unreachable receiver blocks nothing else.

import { setTimeout as sleep } from 'node:timers/promises';
import { hashOfText } from '../compare/hash.js';
import { HttpClient, type Incoming } from '../http/client.js';
import { retryAfterMs } from '../http/retry-after.js';
import { pause } from '../util/async.js';
import { causeOf, DisplayableError } from '../util/errors.js';
import { readCredentialFile } from '../util/files.js';
import { stringifyJson } from '../util/json.js';
import { RateLimit } from '../util/rate-limit.js';
import { printable, shorten } from '../util/text.js';
import { DUPLICATE_WINDOW_MS, droppedNotification, type Notification } from './messages.js';

export interface NotifierOptions {
  notifyFormat: 'json' | 'slack';
  clusterName?: string;
}

interface NotifierObserver {
  counted(result: 'sent' | 'failed' | 'dropped' | 'duplicate'): void;
  failed(error: unknown): void;
}

export const MAX_QUEUED = 100;
export const ATTEMPTS = 8;
const MAX_BACKOFF = 60;
const MAX_LINE = 500;

interface Queued {
  isUrgent: boolean;
  body: string;
}

export class Notifier {
  private readonly queue: Queued[] = [];
  private readonly recent = new RateLimit(1, DUPLICATE_WINDOW_MS);
  /** Slack accepts one message per second, with short bursts. */
  private readonly pace: RateLimit;
  private readonly closing = new AbortController();
  private sending: Promise<void> | undefined;
  private dropped = 0;

  /** `intervalMs` is the time between messages, and the first retry delay. */
  constructor(
    private readonly receiver: Receiver,
    private readonly options: NotifierOptions,
    private readonly observer: NotifierObserver,
    private readonly intervalMs = 1000,
  ) {
    this.pace = new RateLimit(5, intervalMs);
  }

  /** Queues a notification without waiting for it to be sent. */
  post(notification: Notification | undefined): void {
    if (!notification) return;
    if (this.recent.take(this.idOf(notification))) this.enqueue(notification);
    else this.observer.counted('duplicate');
  }

  /** Resolves when every queued notification has been sent or has failed. */
  async flush(): Promise<void> {
    await this.sending;
  }

  close(): void {
    this.closing.abort();
  }

  private enqueue(notification: Notification): void {
    // A flood of ordinary drift must not delay or displace a break-glass or bypass notification.
    const isUrgent = notification.type !== 'drift';
    const behind = isUrgent ? this.queue.findLastIndex((each) => each.isUrgent) : this.queue.length;
    this.queue.splice(behind + 1, 0, { isUrgent, body: this.bodyOf(notification) });
    if (this.queue.length > MAX_QUEUED) {
      this.queue.pop();
      this.dropped++;
      this.observer.counted('dropped');
    }
    this.sending ??= this.drain();
  }

  private async drain(): Promise<void> {
    do {
      while (!this.pace.take()) await sleep(this.intervalMs / 10);
      await this.deliver(this.queue.shift()?.body ?? this.takeDroppedNotice());
    } while ((this.queue.length > 0 || this.dropped > 0) && !this.closing.signal.aborted);
    this.sending = undefined;
  }

  private takeDroppedNotice(): string {
    const body = this.bodyOf(droppedNotification(this.dropped));
    this.dropped = 0;
    return body;
  }

  private async deliver(body: string): Promise<void> {
    const { signal } = this.closing;
    for (let attempt = 1; ; attempt++) {
      try {
        await this.receiver.send(body, signal);
        return this.observer.counted('sent');
      } catch (error) {
        this.observer.failed(error);
        const retryAfterMs = error instanceof DeliveryError ? error.retryAfterMs : 0;
        const backoffMs = this.intervalMs * 2 ** (attempt - 1) * (1 + Math.random() / 4);
        const waitMs = Math.min(Math.max(retryAfterMs ?? 0, backoffMs), MAX_BACKOFF * this.intervalMs);
        if (retryAfterMs === undefined || attempt === ATTEMPTS || !(await pause(waitMs, signal))) {
          return this.observer.counted('failed');
        }
      }
    }
  }

  private idOf({ type, subject }: Notification): string {
    return hashOfText(stringifyJson([this.options.clusterName, type, subject])).slice(-32);
  }

  private bodyOf(notification: Notification): string {
    const { notifyFormat, clusterName: cluster } = this.options;
    const { type, lines, details } = notification;
    const text = `${cluster ? `[${cluster}] ` : ''}${lines.map((line) => shorten(printable(line), MAX_LINE)).join('\n')}`;
    if (notifyFormat === 'json') {
      const time = new Date().toISOString();
      return stringifyJson({ v: 1, id: this.idOf(notification), type, time, cluster, text, ...details });
    }
    // Escaping angle brackets disables Slack mentions and links, and `mrkdwn: false` disables the other markup.
    const escaped = text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
    return JSON.stringify({ text: escaped, mrkdwn: false, unfurl_links: false, unfurl_media: false });
  }
}

export interface ReceiverOptions {
  notifyUrl?: string;
  notifyUrlFile?: string;
}

const TIMEOUT_MS = 10_000;

class DeliveryError extends DisplayableError {
  /** `retryAfterMs` is undefined if a retry would not help. */
  constructor(
    problem: string,
    readonly retryAfterMs?: number,
  ) {
    super(problem);
  }
}

/** The notification endpoint. Its URL is a credential, so errors name only the host. */
export class Receiver {
  private readonly client = new HttpClient();

  private constructor(private readonly options: ReceiverOptions) {}

  /** Returns undefined if no URL is configured. */
  static async open(options: ReceiverOptions): Promise<Receiver | undefined> {
    const { notifyUrl, notifyUrlFile } = options;
    if (notifyUrl && notifyUrlFile) throw new DisplayableError('give either --notify-url or --notify-url-file');
    if (!notifyUrl && !notifyUrlFile) return undefined;
    const receiver = new Receiver(options);
    await receiver.url();
    return receiver;
  }

  async send(body: string, signal: AbortSignal): Promise<void> {
    const url = await this.url();
    const headers = { 'content-type': 'application/json' };
    const attempt = new AbortController();
    const end = (): void => attempt.abort();
    const timer = setTimeout(end, TIMEOUT_MS);
    signal.addEventListener('abort', end);
    let response: Incoming;
    try {
      // Following a redirect would send the message to a host that the admin did not configure.
      response = await this.client.request(url, { method: 'POST', headers, body, signal: attempt.signal });
      response.body.destroy();
    } catch (error) {
      const cause = attempt.signal.aborted ? 'no answer in time' : causeOf(error);
      throw new DeliveryError(`cannot reach ${url.host}: ${cause}`, 0);
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', end);
    }
    const { status } = response;
    if (status >= 200 && status < 300) return;
    const isRetryable = status >= 500 || status === 429 || status === 408;
    throw new DeliveryError(`${url.host} answered ${status}`, isRetryable ? (retryAfterMs(response) ?? 0) : undefined);
  }

  /** The file is read each time, so that it can be rotated. */
  private async url(): Promise<URL> {
    const { notifyUrl = '', notifyUrlFile: file } = this.options;
    const text = file ? await readCredentialFile(file, 'the notification URL file') : notifyUrl;
    const url = URL.canParse(text) && !/\s/.test(text) ? new URL(text) : undefined;
    if (url?.protocol === 'https:' || url?.protocol === 'http:') return url;
    throw new DisplayableError('the notification URL must be one http:// or https:// URL', file ? { file } : undefined);
  }
}
