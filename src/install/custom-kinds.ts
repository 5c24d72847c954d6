import type { Api } from '../cluster/api.js';
import { discoverKind } from '../cluster/discovery.js';
import { BUILT_IN } from '../manifest/catalog.js';
import { type GroupKind, parseKindId } from '../manifest/key.js';
import type { KindInfo } from '../manifest/kinds.js';
import { type Policy, protectedKinds } from '../policy/policy.js';

/** The protected kinds that `catalog` cannot describe. */
export function unknownKinds(policies: readonly Policy[], catalog = BUILT_IN): GroupKind[] {
  return protectedKinds(policies)
    .map(parseKindId)
    .filter((kind) => !catalog.kind(kind));
}

/** The protected kinds that have no built-in table, as the cluster describes them. */
export async function discoverCustomKinds(api: Api, policies: readonly Policy[]): Promise<KindInfo[]> {
  const found = await Promise.all(unknownKinds(policies).map((kind) => discoverKind(api, kind)));
  return found.flatMap((kind) => kind ?? []);
}
