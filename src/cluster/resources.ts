// Builds API paths, and gets, lists and applies objects.

import type { KindInfo } from '../compare/schema/kinds.js';
import { apiVersionOf, type ObjectKey } from '../kube/key.js';
import { type JsonObject, listAt, objectsAt, stringAt } from '../util/json.js';
import { type Api, ApiError, type CallOptions } from './client.js';

export const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';

const TABLE = 'application/json;as=Table;g=meta.k8s.io;v=v1';
const PAGE_SIZE = 500;

export function groupPath(group: string, version: string): string {
  // Both values come from manifests, so they must not be able to reach another route.
  const [safeGroup, safeVersion] = [group, version].map((part) => encodeURIComponent(part).replace(/^\./, '_'));
  return group ? `/apis/${safeGroup}/${safeVersion}` : `/api/${safeVersion}`;
}

export function collectionPath({ group, version, plural, namespaced }: KindInfo, namespace: string): string {
  const scope = namespaced && namespace ? `/namespaces/${encodeURIComponent(namespace)}` : '';
  return `${groupPath(group, version)}${scope}/${plural}`;
}

export async function getObject(
  api: Api,
  kind: KindInfo,
  { namespace, name }: ObjectKey,
  options?: CallOptions,
): Promise<JsonObject | undefined> {
  // An empty name, "." or ".." would address the collection or its parent.
  if (/^\.{0,2}$/.test(name)) return undefined;
  return api.get(`${collectionPath(kind, namespace)}/${encodeURIComponent(name)}`, options);
}

/** Server-side apply also creates the object. Unlike a POST, RBAC can allow it for a single name. */
export function applyObject(
  api: Api,
  path: string,
  object: JsonObject,
  query: string,
  options?: CallOptions,
): Promise<JsonObject> {
  return api.call('PATCH', `${path}?${query}`, {
    ...options,
    body: object,
    contentType: 'application/apply-patch+yaml',
  });
}

export interface ListOptions extends CallOptions {
  pageSize?: number;
}

/** A kind that the cluster does not serve has no objects. */
export async function* listPages(
  api: Api,
  kind: KindInfo,
  namespace: string,
  options?: ListOptions,
): AsyncGenerator<JsonObject[]> {
  // List items have no apiVersion or kind of their own.
  const type = { apiVersion: apiVersionOf(kind), kind: kind.kind };
  for await (const page of pages(api, `${collectionPath(kind, namespace)}?`, options)) {
    yield objectsAt(page, 'items').map((item) => Object.assign(item, type));
  }
}

export async function* listObjects(
  api: Api,
  kind: KindInfo,
  namespace: string,
  options?: ListOptions,
): AsyncGenerator<JsonObject> {
  for await (const page of listPages(api, kind, namespace, options)) yield* page;
}

export async function listAll(
  api: Api,
  kind: KindInfo,
  namespace: string,
  options?: ListOptions,
): Promise<JsonObject[]> {
  const objects: JsonObject[] = [];
  for await (const page of listPages(api, kind, namespace, options)) objects.push(...page);
  return objects;
}

/** Asks for a table with no objects in it, so that not even a Secret's annotations leave the cluster. */
export async function listNames(api: Api, kind: KindInfo, namespace: string): Promise<Set<string>> {
  const names = new Set<string>();
  for await (const page of pages(api, `${collectionPath(kind, namespace)}?includeObject=None&`, { accept: TABLE })) {
    // The table marks a default StorageClass with " (default)".
    for (const row of objectsAt(page, 'rows')) names.add(String(listAt(row, 'cells')[0]).replace(/ .*/, ''));
  }
  return names;
}

/**
 * A list outlives its snapshot when etcd compacts. The server then offers a token that goes on from the same key in
 * the newest state, so every object that exists throughout still comes exactly once.
 */
export async function* pages(api: Api, path: string, options?: ListOptions): AsyncGenerator<JsonObject | undefined> {
  const limit = options?.pageSize ?? PAGE_SIZE;
  const pageAt = (token: string): Promise<JsonObject | undefined> =>
    api.get(`${path}limit=${limit}${token && `&continue=${encodeURIComponent(token)}`}`, options);
  let next = '';
  do {
    const page = await pageAt(next).catch((error: unknown) => {
      if (error instanceof ApiError && error.advice.continueToken) return pageAt(error.advice.continueToken);
      throw error;
    });
    yield page;
    next = stringAt(page, 'metadata', 'continue') ?? '';
  } while (next);
}
