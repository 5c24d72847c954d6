// Helm's and Argo CD's hooks: objects that the tool creates anew at some step of an install, an upgrade or a sync.
import { type JsonObject, stringAt } from '../util/json.js';

function listed(object: JsonObject, annotation: string): string[] {
  const text = stringAt(object, 'metadata', 'annotations', annotation);
  return text ? text.split(',').map((word) => word.trim().toLowerCase()) : [];
}

/** Argo CD goes by its own annotation where there are both. */
function eventsOf(object: JsonObject): string[] {
  const ofArgoCd = listed(object, 'argocd.argoproj.io/hook');
  return ofArgoCd.length > 0 ? ofArgoCd : listed(object, 'helm.sh/hook');
}

export function isHook(object: JsonObject): boolean {
  return eventsOf(object).length > 0;
}

/** Returns true for a hook that the first install or sync runs. The others wait for a step that may never come. */
export function runsAtInstall(object: JsonObject): boolean {
  return eventsOf(object).some((event) => /^(?:pre-install|post-install|presync|sync|postsync)$/.test(event));
}

/** Returns true for a hook that cannot be found after a sync: it has no fixed name, is deleted, or is only a test. */
export function isTransientHook(object: JsonObject): boolean {
  if (!isHook(object)) return false;
  const policies = ['helm.sh', 'argocd.argoproj.io'].flatMap((tool) => listed(object, `${tool}/hook-delete-policy`));
  return (
    !stringAt(object, 'metadata', 'name') ||
    policies.some((policy) => ['hook-succeeded', 'hooksucceeded'].includes(policy)) ||
    eventsOf(object).every((event) => event === 'skip' || event.startsWith('test'))
  );
}
