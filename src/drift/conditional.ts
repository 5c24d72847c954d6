// Excuses what a chart renders only at times, and what is left of a hook's earlier run. A person's write never is.
import type { AppState } from '../baseline/apps.js';
import type { Declared, Presence } from '../baseline/declared.js';
import type { Change } from '../compare/diff.js';
import { formAt } from '../compare/form.js';
import { writtenPath } from '../compare/locate.js';
import { isSyncing } from '../kube/field-managers.js';
import { isHook, runsAtInstall } from '../kube/hooks.js';
import type { FieldManager } from '../kube/managed-fields.js';
import { type RawPath, stringAt } from '../util/json.js';
import type { Classified } from './classify.js';
import type { Evidence } from './evidence.js';

/** These create a hook when its step comes, and leave it alone otherwise. To any other tool it is an ordinary object. */
const RUNS_HOOKS = /^(?:helm|helm-controller|argocd-.*)$/;

/** Returns true if nothing says that the object was ever made. `isListed` is true if its app's inventory has it. */
export function mayBeAbsent({ manifest, origin }: Declared, app: AppState | undefined, isListed: boolean): boolean {
  if (origin.type === 'stored') return origin.isIdleHook === true;
  if (origin.type !== 'file' || isListed) return false;
  if (origin.presence?.isOptional) return true;
  // An app may skip its hooks, and Argo CD starts no sync for a new one.
  return isHook(manifest) && (app ? app.key.kind !== 'Kustomization' : !runsAtInstall(manifest));
}

/** `changedAt` resolves to the time at which the object's files last changed, or 0 if that is not known. */
export async function withoutConditional(
  classified: Classified,
  evidence: Evidence,
  changedAt: () => Promise<number>,
): Promise<Classified> {
  const { origin, manifest } = evidence.declared;
  const presence = origin.type === 'file' ? origin.presence : undefined;
  const mayBeIdle = origin.type === 'file' ? isHook(manifest) : origin.type === 'stored' && origin.isIdleHook;
  if (classified.drift.length === 0 || !(presence || mayBeIdle)) return classified;

  // An app's values are not all in files.
  const time = mayBeIdle && !evidence.app ? await changedAt() : 0;
  const isCurrent = time > 0 && time < Date.parse(stringAt(evidence.object, 'metadata', 'creationTimestamp') ?? '');
  const runsHooks = ({ manager }: FieldManager): boolean => RUNS_HOOKS.test(manager);
  const result: Classified = { drift: [], tolerated: [...classified.tolerated] };
  for (const change of classified.drift) {
    const owner = evidence.ownerOf(change);
    const isFromSync = !owner || owner.manager === 'helm' || isSyncing(evidence.roleOf(owner));
    // Nobody owns a field that is gone, so only a later change to the chart explains that.
    const isFromEarlierRun = owner ? runsHooks(owner) : !isCurrent && evidence.writers.some(runsHooks);
    if (wasChangedSince(change, owner, evidence)) result.drift.push(change);
    else if (presence && isFromSync && isUndecided(change, presence, evidence))
      result.tolerated.push({ change, reason: 'unknown-value' });
    else if (mayBeIdle && isFromEarlierRun) result.tolerated.push({ change, reason: 'idle-hook' });
    else result.drift.push(change);
  }
  return result;
}

/** Returns true if the gate, the seal or the last applied manifest shows that the field is not as a sync left it. */
function wasChangedSince(change: Change, owner: FieldManager | undefined, evidence: Evidence): boolean {
  if (evidence.recordOf(change.path) || evidence.isSealBrokenAt(change.path)) return true;
  return !owner && evidence.wasApplied(change) === false;
}

/** Returns true if the chart's values do not decide whether the field is there. */
function isUndecided({ path, type }: Change, { optional, open }: Presence, { git }: Evidence): boolean {
  const written = writtenPath(git, path);
  const aliases = written[0] === 'data' ? [written, ['stringData', ...written.slice(1)]] : [written];
  const isWithin = (outer: RawPath): boolean =>
    aliases.some((alias) => outer.every((step, depth) => step === alias[depth]));
  if (type === 'added')
    return open.some(
      (map) => isWithin(map) && (map.length === 0 || formAt(git, path.slice(0, map.length + 1)) === undefined),
    );
  // The empty path stands for every field.
  return type === 'removed' && optional.some((field) => isWithin(field) && [0, written.length].includes(field.length));
}
