// Reads live objects with as few requests, and as few permissions, as possible.

import pLimit from 'p-limit';
import { isStatusError } from '../cluster/client.js';
import type { LiveObjects } from '../cluster/live-objects.js';
import { builtIn } from '../compare/schema/catalog.js';
import type { KindInfo } from '../compare/schema/kinds.js';
import { isSecret, type ObjectKey } from '../kube/key.js';
import type { JsonObject } from '../util/json.js';
import { readAhead } from '../util/read-ahead.js';
import { scanErrorOf } from './batches.js';
import type { ScanError } from './report.js';

export const PARALLEL_REQUESTS = 8;
/** With more namespaces than this, one cluster-wide list is cheaper. */
const MAX_SEPARATE_LISTS = 10;

export interface ReadRequest {
  kind: KindInfo;
  wanted: readonly ObjectKey[];
  /** If set, every object of the kind is read in this namespace. An empty string means all namespaces. */
  everyIn?: string;
  /** True to get each wanted object by name, which needs no permission to list. */
  byName: boolean;
}

/** Resolves to the errors. An error with no namespace applies to all namespaces. */
export async function readBatch(
  cluster: LiveObjects,
  request: ReadRequest,
  visit: (objects: readonly JsonObject[]) => unknown,
): Promise<ScanError[]> {
  const { kind, wanted, everyIn, byName } = request;
  const attempt = async (namespace: string, read: () => Promise<void>): Promise<ScanError[]> =>
    read().then(
      () => [],
      (error: unknown) => [scanErrorOf(kind, error, namespace)],
    );
  const list = (namespace: string): Promise<ScanError[]> =>
    attempt(namespace, async () => {
      for await (const page of readAhead(cluster.list(kind, namespace))) await visit(page);
    });
  const get = (key: ObjectKey): Promise<ScanError[]> =>
    attempt(key.namespace, async () => {
      const object = await cluster.get(kind, key);
      if (object) await visit([object]);
    });
  const each = async <T>(items: readonly T[], read: (item: T) => Promise<ScanError[]>): Promise<ScanError[]> => {
    const errors: ScanError[] = [];
    for (const item of items) errors.push(...(await read(item)));
    return errors;
  };

  if (everyIn !== undefined) return list(kind.namespaced ? everyIn : '');
  if (byName) return each(wanted, get);
  const namespaces = [...new Set(wanted.map(({ namespace }) => namespace))];
  // Secrets are read only in the namespaces where a policy names them.
  if (namespaces.length <= MAX_SEPARATE_LISTS || isSecret(kind)) return each(namespaces, list);
  const errors = await list('');
  return errors[0]?.type === 'forbidden' ? each(namespaces, list) : errors;
}

/** Lists a built-in kind on demand, at most once. A result is undefined if the cluster refused the request. */
export class ListCache {
  readonly refusals = new Map<string, ScanError>();
  private readonly lists = new Map<string, Promise<JsonObject[] | undefined>>();
  private readonly nameSets = new Map<string, Promise<Set<string> | undefined>>();
  private readonly limit = pLimit(PARALLEL_REQUESTS);

  constructor(private readonly cluster: LiveObjects) {}

  objects(kind: string, namespace: string): Promise<JsonObject[] | undefined> {
    return this.once(this.lists, kind, namespace, async (info) => {
      const objects: JsonObject[] = [];
      for await (const page of this.cluster.list(info, namespace)) objects.push(...page);
      return objects;
    });
  }

  names(kind: string, namespace: string): Promise<Set<string> | undefined> {
    return this.once(this.nameSets, kind, namespace, (info) => this.cluster.listNames(info, namespace));
  }

  /** Reads one object in another API version. Resolves to undefined if that is not served, or is refused. */
  async inVersion(key: ObjectKey, version: string): Promise<JsonObject | undefined> {
    try {
      const kind = await this.limit(() => this.cluster.describe(key, version));
      return kind && (await this.limit(() => this.cluster.get(kind, key)));
    } catch (error) {
      if (!isStatusError(error)) throw error;
      return undefined;
    }
  }

  private once<T>(
    cache: Map<string, Promise<T | undefined>>,
    kind: string,
    namespace: string,
    read: (info: KindInfo) => Promise<T>,
  ): Promise<T | undefined> {
    const id = `${kind} ${namespace}`;
    const info = builtIn(kind);
    const answer =
      cache.get(id) ??
      this.limit(read, info).catch((error: unknown) => {
        this.refusals.set(id, scanErrorOf(info, error, namespace));
        return undefined;
      });
    cache.set(id, answer);
    return answer;
  }
}
