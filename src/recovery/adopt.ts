// Turns an object's drift into a patch for its file or its overlay in Git.

import { appId, type Override } from '../baseline/apps.js';
import type { Baseline } from '../baseline/baseline.js';
import { isInFile } from '../baseline/declared.js';
import type { LiveObjects, LiveWriter } from '../cluster/live-objects.js';
import { type Change, diff, touches, treeOf } from '../compare/diff.js';
import { formAt } from '../compare/form.js';
import { graft, sideEffectsOf } from '../compare/graft.js';
import { neat } from '../compare/neat.js';
import type { Evidence } from '../drift/evidence.js';
import type { Drifted } from '../drift/inspect.js';
import type { FoundChange } from '../drift/report.js';
import { type JsonObject, stringifyJson, valueAt } from '../util/json.js';
import { MASK } from '../util/redact.js';
import { ownerManifestWith, whyNotInOwner } from './adopt-child.js';
import { FieldsNotSet, HAS_CREDENTIAL } from './patch-job.js';
import { canPatch, ManualEditRequired, patchSource, type SourcePatch } from './source-patch.js';
import { validate } from './validity.js';

const UNNAMED =
  'Git does not name this item, so the cluster may just have given it a name that driftgate did not expect';
const MAY_BE_DEFAULT = "Knative's defaults are not known, and this may be one of them";
export const INSEPARABLE = 'these fields cannot be changed without changing others';

export interface Adoption extends Partial<SourcePatch> {
  /** Why the API server has not validated the patched manifest. */
  notValidated?: string;
  adopted: FoundChange[];
  /** What the patch leaves out, and why. */
  left: { reason: string; changes: FoundChange[] }[];
}

/** `unset` has the fields that an earlier attempt has found no patch for. */
export async function adopt(
  drifted: Drifted,
  baseline: Baseline,
  cluster: LiveObjects & LiveWriter,
  unset: FieldsNotSet['fields'] = [],
): Promise<Adoption> {
  const { finding, evidence, changes, app, lineage, unsure = [] } = drifted;
  // A child's drift goes into the manifest of the object that it is made from.
  const declared = lineage?.owner.declared ?? drifted.declared;
  const hasNoFile = !isInFile(declared) && (evidence?.isFallback || (app && !canPatch(baseline, declared)));
  if (finding.advice || hasNoFile) {
    return { adopted: [], left: [{ reason: finding.advice ?? whyNoFile(drifted), changes: finding.changes }] };
  }
  if (!evidence)
    return {
      adopted: [],
      left: [{ reason: 'it is missing from the cluster, so remove it from Git by hand', changes: [] }],
    };
  const doubtful = new Set<Change | undefined>(unsure);
  const notInOwner = changes.map((change) => lineage && whyNotInOwner(drifted, lineage, change));
  const ownReasons = finding.changes.map((found, index) => {
    if (found.override?.type === 'edit') return whyNotAnEdit(found.override, baseline);
    const change = changes[index];
    if (change && evidence.mayBeKnativeDefault(change)) return MAY_BE_DEFAULT;
    return found.basis || doubtful.has(change)
      ? `${app?.id} may take this value from somewhere else than the files that we render`
      : (reasonToLeave(found) ?? notInOwner[index] ?? reasonIn(unset, change));
  });
  const wanted = changes.filter((_, index) => !ownReasons[index]);
  const reasons = changes.map(
    (change, index) => ownReasons[index] ?? (mayBeRenamed(change, wanted, evidence) ? UNNAMED : undefined),
  );
  const left = [...new Set(reasons)].flatMap((reason) =>
    reason ? { reason, changes: finding.changes.filter((_, index) => reasons[index] === reason) } : [],
  );
  const adopted = finding.changes.filter((_, index) => !reasons[index]);
  if (adopted.length === 0) return { adopted, left };

  const taken = changes.filter((_, index) => !reasons[index]);
  try {
    const manifest = lineage
      ? ownerManifestWith(drifted, lineage, taken)
      : manifestWith(declared.manifest, taken, evidence);
    if (!manifest) throw new ManualEditRequired(INSEPARABLE);
    const proven = await patchSource(baseline, [{ declared, manifest }], (lineage?.owner.evidence ?? evidence).catalog);
    const { refusal, obstacle } = await validate(cluster, declared.key, manifest, (lineage?.owner ?? drifted).object);
    if (refusal) throw new ManualEditRequired(`with the change, the manifest would not be valid: ${refusal}`);
    return { ...proven, notValidated: obstacle, adopted, left };
  } catch (error) {
    // A child's paths are not those of the manifest.
    if (error instanceof FieldsNotSet && !lineage && taken.some((change) => reasonIn(error.fields, change)))
      return adopt(drifted, baseline, cluster, [...unset, ...error.fields]);
    if (error instanceof ManualEditRequired)
      return { adopted: [], left: [{ reason: error.message, changes: adopted }, ...left] };
    throw error;
  }
}

export function reasonIn(unset: FieldsNotSet['fields'], change: Change | undefined): string | undefined {
  return change && unset.find(({ path }) => touches(treeOf([change]), path))?.reason;
}

export function manifestWith(
  manifest: JsonObject,
  changes: readonly Change[],
  { object, catalog }: Pick<Evidence, 'object' | 'catalog'>,
): JsonObject | undefined {
  const sideEffects = sideEffectsOf(manifest, object, changes, catalog);
  return graft(manifest, { object, tidy: neat(object, catalog), sideEffects }, changes, catalog);
}

/**
 * An item whose key is a default, such as a Knative container with no name, seems removed where the cluster has another
 * default. Its removal is then half of a replacement, and is taken only together with every item that was added.
 */
function mayBeRenamed({ path, type }: Change, taken: readonly Change[], evidence: Evidence): boolean {
  const step = path.at(-1);
  if (type !== 'removed' || typeof step !== 'object') return false;
  const [item] = evidence.writtenInGit(path);
  if (step.key.some(([field]) => valueAt(item, field))) return false;
  const [list, adopted] = [path.slice(0, -1), treeOf(taken)];
  return diff(formAt(evidence.git, list), formAt(evidence.live, list)).some(
    (each) => each.type === 'added' && each.path.length <= 1 && !touches(adopted, [...list, ...each.path]),
  );
}

/** A generated Application has no manifest to adopt the edit into. */
function whyNotAnEdit({ of }: Override, baseline: Baseline): string {
  const isDeclared = baseline.all().some(({ key }) => appId(key) === of);
  return `it follows from an edit to ${of}; ${isDeclared ? 'adopt that instead' : 'make that edit in Git by hand'}`;
}

export function whyNoFile({ app }: Pick<Drifted, 'app'>): string {
  if (!app) return 'no source or discovered app declares it, so there is no file to patch; pass --repo';
  if (app.basis === 'stored')
    return `it comes from the Helm release of ${app.id}, so its values must be edited by hand`;
  if (app.basis) return `the files of ${app.id} do not declare it, so there is no file to patch`;
  return `the files of ${app.id} are not available, so there is none to patch${app.problem ? `: ${app.problem}` : ''}`;
}

function reasonToLeave({ git, live, cause, override }: FoundChange): string | undefined {
  if (stringifyJson([git, live]).includes(MASK)) return HAS_CREDENTIAL;
  const isBehind = cause === 'pending-sync' || override?.type === 'suspension' || override?.type === 'deletion';
  return isBehind ? 'Git is ahead here, and adopting would undo that commit' : undefined;
}
