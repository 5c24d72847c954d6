// Lists, then watches from there, for good: through silence, an expired resourceVersion and a restart of the server.
import { type JsonObject, objectAt, objectsAt, stringAt } from '../manifest/json.js';
import { parseJsonObject } from '../manifest/json-text.js';
import { type Api, ApiError } from './api.js';
import { pages } from './objects.js';
import { pause } from './repeat.js';

export interface Watcher {
  /** Objects of a list come with no type of their own. */
  seen(object: JsonObject, how: 'listed' | 'changed' | 'deleted'): void;
  listed?(): void;
  failed?(error: unknown): void;
}

export interface WatchOptions {
  /** Only the object of this name, for which RBAC can grant the right alone. */
  name?: string;
  /** The server is asked to end each watch sooner than this, so a longer silence means a dead connection. */
  silenceMs?: number;
}

const SILENCE_MS = 60_000;
const MIN_BACKOFF_MS = 200;
const MAX_BACKOFF_MS = 15_000;

/** Resolves when `signal` fires, and never rejects. */
export async function watch(
  api: Api,
  collection: string,
  watcher: Watcher,
  signal: AbortSignal,
  options: WatchOptions = {},
): Promise<void> {
  const { name, silenceMs = SILENCE_MS } = options;
  const path = `${collection}?${name ? `fieldSelector=${encodeURIComponent(`metadata.name=${name}`)}&` : ''}`;
  let version: string | undefined;
  let backoffMs = MIN_BACKOFF_MS;
  do {
    const startedAt = performance.now();
    try {
      version ??= await list(api, path, watcher);
      const query = `watch=1&allowWatchBookmarks=true&timeoutSeconds=${Math.ceil(silenceMs / 1500)}&resourceVersion=${version}`;
      for await (const event of eventsOf(api, path + query, silenceMs, signal)) {
        const object = objectAt(event, 'object') ?? {};
        if (event.type === 'ERROR')
          throw new ApiError(`the watch ended: ${stringAt(object, 'message')}`, Number(object.code));
        version = stringAt(object, 'metadata', 'resourceVersion');
        if (event.type !== 'BOOKMARK') watcher.seen(object, event.type === 'DELETED' ? 'deleted' : 'changed');
      }
    } catch (error) {
      if (signal.aborted) return;
      // Only a lost connection can be resumed. After 410, or a restored etcd, the server does not know the version.
      if (!(error instanceof ApiError) || error.status !== undefined) version = undefined;
      watcher.failed?.(error);
    }
    const wasHealthy = performance.now() - startedAt > Math.min(MAX_BACKOFF_MS, silenceMs / 2);
    backoffMs = wasHealthy ? MIN_BACKOFF_MS : Math.min(backoffMs * 2, MAX_BACKOFF_MS);
  } while (await pause(backoffMs * (0.5 + Math.random() / 2), signal));
}

async function list(api: Api, path: string, watcher: Watcher): Promise<string> {
  let version = '';
  for await (const page of pages(api, path)) {
    if (!page) throw new ApiError(`the cluster does not serve ${path.split('?')[0]}`, 404);
    version = stringAt(page, 'metadata', 'resourceVersion') ?? '';
    for (const item of objectsAt(page, 'items')) watcher.seen(item, 'listed');
  }
  watcher.listed?.();
  return version;
}

async function* eventsOf(api: Api, path: string, silenceMs: number, signal: AbortSignal): AsyncGenerator<JsonObject> {
  const connection = new AbortController();
  const end = (): void => connection.abort();
  const timer = setTimeout(end, silenceMs);
  signal.addEventListener('abort', end);
  try {
    signal.throwIfAborted();
    let rest = '';
    for await (const chunk of api.stream(path, { signal: connection.signal })) {
      timer.refresh();
      const lines = chunk.split('\n');
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? '';
      for (const line of lines) yield parseJsonObject(line);
    }
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', end);
    end();
  }
}

/** Calls `changed` whenever the object of that name may have been made, changed or deleted. */
export function watchOne(
  api: Api,
  collection: string,
  name: string,
  changed: () => void,
  failed: (error: unknown) => void,
  signal: AbortSignal,
): Promise<void> {
  return watch(api, collection, { seen: changed, listed: changed, failed }, signal, { name });
}
