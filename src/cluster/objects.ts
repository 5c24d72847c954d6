// Reads objects by kind.
import { type JsonObject, objectsAt, stringAt } from '../manifest/json.js';
import type { ObjectKey } from '../manifest/key.js';
import type { KindInfo } from '../manifest/kinds.js';
import type { Api, CallOptions } from './api.js';

export const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';

const PAGE_SIZE = 500;

export function groupPath(group: string, version: string): string {
  return group ? `/apis/${group}/${version}` : `/api/${version}`;
}

function collectionPath({ group, version, plural, namespaced }: KindInfo, namespace: string): string {
  const scope = namespaced && namespace ? `/namespaces/${encodeURIComponent(namespace)}` : '';
  return `${groupPath(group, version)}${scope}/${plural}`;
}

export async function getObject(
  api: Api,
  kind: KindInfo,
  { namespace, name }: ObjectKey,
  options?: CallOptions,
): Promise<JsonObject | undefined> {
  // These would name the collection or its parent.
  if (/^\.{0,2}$/.test(name)) return undefined;
  return api.get(`${collectionPath(kind, namespace)}/${encodeURIComponent(name)}`, options);
}

/** Page by page. A kind that the cluster lacks has no objects. */
export async function* listObjects(
  api: Api,
  kind: KindInfo,
  namespace: string,
  options?: CallOptions,
): AsyncGenerator<JsonObject> {
  let next = '';
  do {
    const query = `?limit=${PAGE_SIZE}${next && `&continue=${encodeURIComponent(next)}`}`;
    const page = await api.get(collectionPath(kind, namespace) + query, options);
    yield* objectsAt(page, 'items');
    next = stringAt(page, 'metadata', 'continue') ?? '';
  } while (next);
}
