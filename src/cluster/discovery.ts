// Asks the cluster about kinds that have no built-in table.
import { kindFromCrd } from '../manifest/catalog.js';
import { objectsAt, stringAt } from '../manifest/json.js';
import type { GroupKind } from '../manifest/key.js';
import type { KindInfo } from '../manifest/kinds.js';
import { customResource } from '../manifest/shapes/custom.js';
import { type Api, ApiError } from './api.js';
import { groupPath } from './objects.js';

/** Absent if the cluster does not serve the kind. */
export async function discoverKind(api: Api, { group, kind }: GroupKind): Promise<KindInfo | undefined> {
  for (const version of await versionsOf(api, group)) {
    const resources = objectsAt(await api.get(groupPath(group, version)), 'resources');
    const names = resources.map((resource) => stringAt(resource, 'name') ?? '');
    const index = resources.findIndex((resource, at) => resource.kind === kind && !names[at]?.includes('/'));
    const plural = names[index];
    if (!plural) continue;
    return (
      (await fromCrd(api, `${plural}.${group}`)) ?? {
        group,
        kind,
        version,
        plural,
        namespaced: resources[index]?.namespaced === true,
        subresources: ['status', 'scale'].filter((subresource) => names.includes(`${plural}/${subresource}`)),
        shape: customResource(),
      }
    );
  }
  return undefined;
}

/** The server lists the preferred version first. */
async function versionsOf(api: Api, group: string): Promise<string[]> {
  if (!group) return ['v1'];
  const versions = objectsAt(await api.get(`/apis/${encodeURIComponent(group)}`), 'versions');
  return versions.flatMap((entry) => stringAt(entry, 'version') ?? []);
}

async function fromCrd(api: Api, name: string): Promise<KindInfo | undefined> {
  try {
    const crd = await api.get(`/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${name}`);
    return crd && kindFromCrd(crd);
  } catch (error) {
    // Anyone may read discovery, but not CRDs. The kind is then compared without its defaults.
    if (error instanceof ApiError && error.status === 403) return undefined;
    throw error;
  }
}
