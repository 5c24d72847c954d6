// Lists and then watches a collection. It survives a dead connection, an expired resourceVersion and a server restart.

import { MAX_WAIT_MS } from '../http/retry-after.js';
import { pause } from '../util/async.js';
import { type JsonObject, objectAt, objectsAt, parseJsonObject, stringAt } from '../util/json.js';
import { type Api, ApiError } from './client.js';
import { METADATA_ONLY, pages } from './resources.js';

export interface Watcher {
  /** Listed objects have no apiVersion or kind. If this returns a promise, the next event waits for it. */
  seen(object: JsonObject, how: 'listed' | 'changed' | 'deleted'): unknown;
  /** Called when a list ends. Any list after the first means that events may have been missed. */
  listed?(): void;
  /** Called for every failed attempt. The watch then retries. */
  failed?(error: unknown): void;
  /** Called when the server has accepted a watch request and has not ended it with an error straight away. */
  established?(): void;
}

export interface WatchOptions {
  /** Watches only the object with this name, which RBAC can allow on its own. */
  name?: string;
  /** Delivers only changes. A list then fetches no objects, only the resourceVersion to start from. */
  changesOnly?: boolean;
  /** The server is asked to end each watch sooner than this, so a longer silence means a dead connection. */
  silenceMs?: number;
}

const SILENCE_MS = 60_000;
/** A server may answer 200 and then send an error as the first event. */
const ESTABLISHED_MS = 1000;
const MIN_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 15_000;

export class Watch {
  private readonly path: string;
  private readonly silenceMs: number;
  /** The resourceVersion up to which every event has been seen. */
  private version: string | undefined;

  constructor(
    private readonly api: Api,
    collection: string,
    private readonly watcher: Watcher,
    private readonly options: WatchOptions = {},
  ) {
    const { name, silenceMs = SILENCE_MS } = options;
    this.path = `${collection}?${name ? `fieldSelector=${encodeURIComponent(`metadata.name=${name}`)}&` : ''}`;
    this.silenceMs = silenceMs;
  }

  /** `run` lists when it needs to. Call this first to catch a refusal, or to fix where the watch starts. */
  async list(): Promise<void> {
    this.version = await (this.options.changesOnly ? this.currentVersion() : this.listObjects());
    this.watcher.listed?.();
  }

  /** Resolves when `signal` fires, and never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    let backoffMs = MIN_BACKOFF_MS;
    let waitMs: number;
    do {
      let askedMs = 0;
      const startedAt = performance.now();
      try {
        if (this.version === undefined) await this.list();
        await this.follow(Math.ceil(this.silenceMs / 1500), signal);
      } catch (error) {
        if (signal.aborted) return;
        if (!isResumable(error)) this.version = undefined;
        if (error instanceof ApiError) askedMs = Math.min(error.advice.retryAfterMs ?? 0, MAX_WAIT_MS);
        this.watcher.failed?.(error);
      }
      const wasHealthy = performance.now() - startedAt > Math.min(MAX_BACKOFF_MS, this.silenceMs / 2);
      backoffMs = wasHealthy ? MIN_BACKOFF_MS : Math.min(backoffMs * 2, MAX_BACKOFF_MS);
      waitMs = Math.max(backoffMs * (0.5 + Math.random() / 2), askedMs);
    } while (await pause(waitMs, signal));
  }

  /**
   * Call this after `run` to deliver every event up to now. An open watch cannot distinguish "nothing happened" from
   * "nothing arrived", but one that the server ends has delivered everything.
   */
  async catchUp(signal: AbortSignal): Promise<void> {
    if (this.version === undefined) throw new ApiError('the watch has no resourceVersion to resume from');
    const current = Number(await this.currentVersion());
    let changes: number;
    do changes = await this.follow(1, signal);
    while (changes > 0 && !(Number(this.version) >= current));
  }

  /** Resolves to the number of changes. */
  private async follow(seconds: number, signal: AbortSignal): Promise<number> {
    const query = `watch=1&allowWatchBookmarks=true&timeoutSeconds=${seconds}&resourceVersion=${this.version}`;
    let changes = 0;
    for await (const event of this.events(this.path + query, signal)) {
      const object = objectAt(event, 'object') ?? {};
      if (event.type === 'ERROR') throw endedBy(object);
      if (event.type !== 'BOOKMARK') {
        await this.watcher.seen(object, event.type === 'DELETED' ? 'deleted' : 'changed');
        changes++;
      }
      this.version = versionOf(object);
    }
    return changes;
  }

  private async *events(path: string, signal: AbortSignal): AsyncGenerator<JsonObject> {
    const connection = new AbortController();
    const end = (): void => connection.abort();
    const silence = setTimeout(end, this.silenceMs);
    let established: NodeJS.Timeout | undefined;
    signal.addEventListener('abort', end);
    try {
      signal.throwIfAborted();
      let rest = '';
      for await (const chunk of this.api.stream(path, { signal: connection.signal })) {
        silence.refresh();
        established ??= setTimeout(() => this.watcher.established?.(), ESTABLISHED_MS);
        const lines = chunk.split('\n');
        lines[0] = rest + lines[0];
        rest = lines.pop() ?? '';
        for (const line of lines) yield parseJsonObject(line);
      }
    } finally {
      clearTimeout(silence);
      clearTimeout(established);
      signal.removeEventListener('abort', end);
      end();
    }
  }

  private async currentVersion(): Promise<string> {
    return versionOf(this.served(await this.api.get(`${this.path}limit=1`, { accept: METADATA_ONLY })));
  }

  private async listObjects(): Promise<string> {
    let version = '';
    for await (const page of pages(this.api, this.path)) {
      const listedAt = versionOf(this.served(page));
      // Pages after an expired continue token are newer, and starting from them would miss changes to earlier pages.
      version ||= listedAt;
      for (const item of objectsAt(page, 'items')) await this.watcher.seen(item, 'listed');
    }
    return version;
  }

  private served(page: JsonObject | undefined): JsonObject {
    if (!page) throw new ApiError(`the cluster does not serve ${this.path.split('?')[0]}`, 404);
    return page;
  }
}

function versionOf(object: JsonObject): string {
  return stringAt(object, 'metadata', 'resourceVersion') ?? '';
}

function endedBy(status: JsonObject): ApiError {
  const retryAfterMs = Number(objectAt(status, 'details')?.retryAfterSeconds ?? 0) * 1000;
  return new ApiError(`the watch ended: ${stringAt(status, 'message')}`, Number(status.code), [], { retryAfterMs });
}

/** A lost connection or a 429 can be resumed. After a 410 or an etcd restore, the server does not know the version. */
export function isResumable(error: unknown): boolean {
  return error instanceof ApiError && (error.status === undefined || error.status === 429);
}

/** Calls `changed` whenever the named object may have been created, changed or deleted. */
export function watchOne(
  api: Api,
  collection: string,
  name: string,
  changed: () => void,
  failed: (error: unknown) => void,
  signal: AbortSignal,
): Promise<void> {
  return new Watch(api, collection, { seen: changed, listed: changed, failed }, { name }).run(signal);
}

/** Returns a watcher that keeps `into` filled with the key and value that `pick` takes from each object. */
export function mirror<T>(
  into: Map<string, T>,
  pick: (object: JsonObject) => [key: string, value: T | undefined],
  { changed, failed, established }: { changed?: () => void } & Required<Pick<Watcher, 'failed' | 'established'>>,
): Watcher {
  let listing: [string, T | undefined][] = [];
  const put = (key: string, value: T | undefined): unknown =>
    value === undefined ? into.delete(key) : into.set(key, value);
  return {
    established,
    seen: (object, how) => {
      const [key, value] = pick(object);
      if (how === 'listed') return listing.push([key, value]);
      put(key, how === 'deleted' ? undefined : value);
      return changed?.();
    },
    listed: () => {
      into.clear();
      for (const [key, value] of listing) put(key, value);
      listing = [];
      changed?.();
    },
    failed: (error) => {
      listing = [];
      failed(error);
    },
  };
}
