// Sorts what Git holds into one batch for each kind and version, and asks the cluster how it serves each.
import type { Declared } from '../admission/facts.js';
import type { BaselineIndex } from '../baseline/baseline-index.js';
import { type Api, isRefusal } from '../cluster/api.js';
import { discoverKind } from '../cluster/discovery.js';
import { stringAt } from '../manifest/json.js';
import { type GroupKind, isSecret, kindId, parseKindId, splitApiVersion } from '../manifest/key.js';
import type { KindInfo } from '../manifest/kinds.js';
import { type Policy, protectedKinds } from '../policy/policy.js';
import type { ScanError } from './report.js';
import { type Scope, selectsKey } from './scope.js';

export interface Batch {
  kind: GroupKind;
  /** The one that Git uses. Absent for a kind that is only searched for extra objects. */
  version?: string;
  declared: Declared[];
  /** Absent if the cluster does not serve it, or would not say. */
  served?: KindInfo;
  error?: ScanError;
  /** A kind that Git holds in two versions is searched once. */
  seeksExtra: boolean;
}

export async function planBatches(
  api: Api,
  baseline: BaselineIndex,
  policies: readonly Policy[],
  scope: Scope,
): Promise<Batch[]> {
  const batches = new Map<string, Batch>();
  const kinds = new Set<string>();
  const add = (kind: GroupKind, version?: string): Batch => {
    const id = `${kindId(kind)} ${version}`;
    const isWanted =
      scope.targets.length === 0 ||
      scope.targets.some((target) => target.kinds.some((each) => kindId(each) === kindId(kind)));
    const isReadable = !isSecret(kind) || protectedKinds(policies).includes('Secret');
    const seeksExtra = scope.extra && isWanted && isReadable && !kinds.has(kindId(kind));
    const batch = batches.get(id) ?? {
      kind: { group: kind.group, kind: kind.kind },
      version,
      declared: [],
      seeksExtra,
    };
    batches.set(id, batch);
    kinds.add(kindId(kind));
    return batch;
  };
  for (const declared of baseline.all()) {
    add(declared.key, splitApiVersion(stringAt(declared.manifest, 'apiVersion') ?? '').version).declared.push(declared);
  }
  for (const id of protectedKinds(policies)) if (!kinds.has(id)) add(parseKindId(id));

  // Until the cluster has answered, any kind may turn out to have no namespace.
  const mayBeSelected = ({ key }: Declared): boolean =>
    selectsKey(scope, key) || selectsKey(scope, { ...key, namespace: '' });
  const needed = [...batches.values()].filter((batch) => batch.seeksExtra || batch.declared.some(mayBeSelected));
  return Promise.all(needed.map((batch) => described(api, batch, scope)));
}

export function refusalOf(kind: GroupKind, error: unknown, namespace?: string): ScanError {
  if (!isRefusal(error)) throw error;
  const what = `${kindId(kind)}${namespace ? ` in namespace ${namespace}` : ''}`;
  const isForbidden = error.status === 403;
  const message = isForbidden ? `RBAC forbids reading ${what}` : `cannot read ${what}: ${error.message}`;
  return { type: isForbidden ? 'forbidden' : 'api', kind: kindId(kind), namespace: namespace || undefined, message };
}

async function described(api: Api, batch: Batch, scope: Scope): Promise<Batch> {
  let served: KindInfo | undefined;
  let error: ScanError | undefined;
  try {
    served = await discoverKind(api, batch.kind, batch.version);
  } catch (cause) {
    error = refusalOf(batch.kind, cause);
  }
  const declared = batch.declared
    .map((each) => (served?.namespaced === false ? { ...each, key: { ...each.key, namespace: '' } } : each))
    .filter(({ key }) => selectsKey(scope, key));
  return { ...batch, served, error, declared };
}
