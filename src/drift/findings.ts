// Builds what a report says about one object, with its values masked.

import type { AppState, Basis } from '../baseline/apps.js';
import { basisOf, type Declared, placeOfField, placeOfManifest, renderingOf } from '../baseline/declared.js';
import { effectThatAdds, effectThatDrops } from '../baseline/overrides.js';
import { type Change, diff, touches, treeOf } from '../compare/diff.js';
import type { Fields } from '../compare/form.js';
import { maskedValue, showValues } from '../compare/mask.js';
import { formatPath } from '../compare/path.js';
import type { ReportedViolation } from '../guardrails/evaluate.js';
import { isGitOpsManager, rolesOf, timeOf } from '../kube/field-managers.js';
import { includesKey, MARKER_KEYS, markingsOf, type Owner } from '../kube/gitops-markers.js';
import { type ObjectKey, objectId, resourceOf } from '../kube/key.js';
import { managersOf } from '../kube/managed-fields.js';
import { metadataKeyAt } from '../policy/automation-metadata.js';
import type { Policy } from '../policy/drift-policy.js';
import type { JsonObject } from '../util/json.js';
import { by, byOverride, causeOfWriter, overall } from './cause.js';
import type { Classified } from './classify.js';
import type { Evidence } from './evidence.js';
import type { Attribution, Finding, FindingSource, FoundChange, FoundViolation, Tolerated, Warning } from './report.js';

const SHOWN_MISMATCHES = 3;
/** Such values are secret, may be, or are long and say nothing. */
const UNSHOWN: readonly Tolerated['reason'][] = ['unknown-value', 'idle-hook', 'token', 'ignored', 'ca-bundle'];

/** `unlisted` is the cause of further drift, whose fields are not known. */
export function driftedFinding(
  { declared, evidence, changes: drift }: { declared: Declared; evidence: Evidence; changes: readonly Change[] },
  policy: Policy,
  unlisted: Attribution | undefined,
  attribute: (change: Change) => Attribution,
): Finding {
  const { git, live, object, app, catalog } = evidence;
  const ours = evidence.declared.manifest === declared.manifest ? git : catalog.formOf(declared.manifest);
  const corrected = treeOf(diff(ours, git));
  const changes = drift.map(
    (change): FoundChange => ({
      path: formatPath(change.path),
      git: maskedValue(declared.key, git, change, git === ours ? undefined : ours),
      live: maskedValue(declared.key, live, change, declared.origin.type === 'recorded' ? undefined : ours),
      ...attribute(change),
      ...(touches(corrected, change.path) ? { basis: 'stored' } : placeOfField(declared, ours, change.path)),
    }),
  );
  return {
    resource: resourceOf(declared.key),
    status: 'drifted',
    ...overall(unlisted ? [...changes, unlisted] : changes),
    owner: markingsOf(object, declared.key, policy.managedBy)[0]?.owner,
    app: app?.id,
    basis: basisOf(declared),
    source: sourceOf(declared),
    changes,
    hasUnlistedChanges: unlisted && true,
  };
}

export function missingFinding(
  { declared, app, basis }: { declared: Declared; app: AppState | undefined; basis: Basis | 'none' },
  isPending: boolean,
): Finding {
  const override = effectThatDrops(app, declared.key)?.override;
  const attribution: Attribution = override ? byOverride(override) : { cause: isPending ? 'pending-sync' : 'unknown' };
  const known = basis === 'none' ? {} : { basis, source: sourceOf(declared) };
  return { resource: resourceOf(declared.key), status: 'missing', ...attribution, app: app?.id, ...known, changes: [] };
}

export function mismatchWarning(key: ObjectKey, message: string): Warning {
  return { type: 'render-mismatch', resource: resourceOf(key), message };
}

/** Lists the fields at which `evidence` has the controller's value in place of ours. */
export function mismatchWarnings(
  { key, manifest, source }: Declared,
  evidence: Evidence,
  enforced: (form: Fields) => Fields,
): Warning[] {
  if (evidence.declared.manifest === manifest) return [];
  const [ours, applied] = [evidence.catalog.formOf(manifest), evidence.git].map(enforced);
  const changes = diff(ours, applied).filter(({ path }) => !includesKey(MARKER_KEYS, metadataKeyAt(path)));
  const fields = changes.slice(0, SHOWN_MISMATCHES).map((change) => {
    const [theirs, own] = showValues([applied, ours].map((form) => maskedValue(key, form, change, ours)));
    return `${formatPath(change.path)} is ${theirs}, not ${own}`;
  });
  if (changes.length > SHOWN_MISMATCHES) fields.push(`and ${changes.length - SHOWN_MISMATCHES} more`);
  const message = `${source.name} applied other values than we render, and its values stand: ${fields.join('; ')}`;
  return changes.length > 0 ? [mismatchWarning(key, message)] : [];
}

/** The cause is whoever created the object. If that is a GitOps controller, it has not pruned the object yet. */
export function extraFinding(key: ObjectKey, object: JsonObject, owner: Owner): Finding {
  const writers = managersOf(object).filter(({ subresource }) => !subresource);
  const roleOf = rolesOf(writers, false);
  const creator =
    writers.find((writer) => roleOf(writer) === 'gitops') ?? writers.toSorted((a, b) => timeOf(a) - timeOf(b))[0];
  const attribution = by(creator ? causeOfWriter(creator, roleOf(creator)) : 'unknown', creator);
  return { resource: resourceOf(key), status: 'extra', ...attribution, owner, changes: [] };
}

/** Returns a finding for an object that the app deploys, and that Git's version of the app does not have. */
export function addedByOverride(key: ObjectKey, object: JsonObject, app: AppState | undefined): Finding | undefined {
  const effect = effectThatAdds(app, key);
  if (!app || !effect) return undefined;
  const { override, manifests } = effect;
  // What was left behind before the override is none of its doing.
  const isWrittenSince = managersOf(object).some(
    (each) => isGitOpsManager(each.manager) && timeOf(each) >= Date.parse(override.time ?? ''),
  );
  if (!manifests && !isWrittenSince && !app.inventory?.includes(objectId(key))) return undefined;
  const owner = app.tool === 'helm' ? undefined : { tool: app.tool, name: app.key.name };
  return { resource: resourceOf(key), status: 'extra', ...byOverride(override), owner, app: app.id, changes: [] };
}

export function toleratedIn(evidence: Evidence, { tolerated }: Classified): Tolerated[] {
  const { key } = evidence.declared;
  const earlier = evidence.defaults.earlier.map((change): Classified['tolerated'][number] => ({
    change,
    reason: 'injected',
  }));
  return [...tolerated, ...earlier].map(({ change, reason, confirmed }) => ({
    resource: resourceOf(key),
    path: formatPath(change.path),
    reason,
    live: UNSHOWN.includes(reason) ? undefined : maskedValue(key, evidence.live, change, evidence.git),
    // The manager of an injected value did not ask for it.
    manager: reason === 'injected' ? undefined : evidence.ownerOf(change)?.manager,
    confirmed,
  }));
}

export function withResource(key: ObjectKey, violations: readonly ReportedViolation[]): FoundViolation[] {
  return violations.map((each) => ({ resource: resourceOf(key), ...each }));
}

export function sourceOf(declared: Declared): FindingSource {
  const { location, revision } = declared.source;
  return { location, revision, ...placeOfManifest(declared), renderedBy: renderingOf(declared)?.entry };
}
