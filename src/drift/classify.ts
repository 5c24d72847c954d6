// Decides which of an object's differences from Git are drift. An excuse needs evidence of who wrote the field.
import { withoutZeroValues } from '../admission/apps.js';
import { basisOf } from '../baseline/declared.js';
import { exemptionsOfKind, withoutExempt } from '../baseline/exemptions.js';
import { mayBeAllocated } from '../compare/allocated.js';
import { type Change, diff, touches, treeOf } from '../compare/diff.js';
import { type Fields, formAt, isBranch, isUnknown } from '../compare/form.js';
import { writtenPath } from '../compare/locate.js';
import { appKindOf } from '../kube/app-kinds.js';
import { isControlPlane } from '../kube/field-managers.js';
import { INSTANCE_LABEL, includesKey, MARKER_KEYS, markingsOf } from '../kube/gitops-markers.js';
import { type FieldManager, ownersOf } from '../kube/managed-fields.js';
import { mayAutomationSet, metadataKeyAt } from '../policy/automation-metadata.js';
import type { Policy } from '../policy/drift-policy.js';
import { isOpenCaBundle, isOpenTokenData } from '../policy/filled-fields.js';
import { type Json, valueAlong, valueAt } from '../util/json.js';
import { type Author, authorOf, isByHand, wasTakenOver } from './authors.js';
import { delegateFinder } from './delegated.js';
import { isDropped } from './dropped.js';
import type { Evidence } from './evidence.js';
import { isInjected } from './injected.js';
import type { Tolerated } from './report.js';
import { isWrittenBack } from './written-back.js';

export interface Classified {
  drift: Change[];
  tolerated: ({ change: Change } & Pick<Tolerated, 'reason' | 'confirmed'>)[];
}

/** `none` is for what any sync of the manifest leaves on an object, such as its tool's marker. That is not listed. */
type Category = Tolerated['reason'] | 'drift' | 'none';

/** A difference, and who made it. */
interface Written extends Change {
  owner: FieldManager | undefined;
  author: Author;
}

/** Kubernetes notes in these how it has bound a claim or a volume. */
const BINDING_ANNOTATION = /^(?:pv|volume|volume\.beta)\.kubernetes\.io\//;
/** These cannot be changed, so whoever applies an exported Service only repeats them. */
const ADDRESSES: readonly unknown[] = ['clusterIP', 'clusterIPs', 'ipFamilies'];

/** `enforced` removes the ignored fields from a form. */
export function classify(evidence: Evidence, policy: Policy, enforced: (form: Fields) => Fields): Classified {
  const classified: Classified = { drift: [], tolerated: [] };
  const [git, live] = [enforced(evidence.git), enforced(evidence.live)];
  const changes = diff(git, live);
  const delegateOf = delegateFinder(evidence, policy);
  for (const change of changes) {
    const category = classifyChange(change, evidence, policy, delegateOf(change));
    if (category === 'drift') classified.drift.push(change);
    else if (category !== 'none') classified.tolerated.push({ change, reason: category });
  }
  if (git === evidence.git && live === evidence.live) return classified;

  const [counted, requests] = [treeOf(changes), exemptionsOfKind(evidence.declared.key)];
  for (const change of diff(withoutExempt(evidence.git, requests), withoutExempt(evidence.live, requests))) {
    if (!touches(counted, change.path) && classifyChange(change, evidence, policy, delegateOf(change)) !== 'none')
      classified.tolerated.push({ change, reason: 'ignored' });
  }
  return classified;
}

function classifyChange(
  change: Change,
  evidence: Evidence,
  policy: Policy,
  delegate: FieldManager | undefined,
): Category {
  const { path, type } = change;
  const { declared, git, live, catalog } = evidence;
  // The gate recorded the authenticated user, which outweighs any field manager's name.
  if (evidence.recordOf(path) || basisOf(declared) === 'recorded') return 'drift';
  if (isZeroValue(change, evidence)) return 'none';
  if (isDropped(change, evidence)) return 'dropped';

  const owner = evidence.ownerOf(change);
  // Nearly every object has a marker, and it takes time to tell which of its controller's syncs wrote a field.
  const isByGitOps = owner !== undefined && evidence.roleOf(owner) === 'gitops';
  if (isByGitOps && isMarker({ ...change, owner, author: 'gitops' }, evidence, policy)) return 'none';
  const author = authorOf(change, owner, evidence, policy);
  const written = { ...change, owner, author };
  if (isMarker(written, evidence, policy)) return isByHand(author) ? 'marker' : 'none';
  if (delegate) return 'delegated';
  if (type === 'altered' && isUnknown(formAt(git, path)))
    return (isByHand(author) || hasPartByPerson(path, evidence)) && !wasTakenOver(change, evidence)
      ? 'drift'
      : 'unknown-value';
  // Injectors are often one-off Jobs that keep their library's name.
  if ((author === 'controller' || author === 'script') && isOpenCaBundle(declared.key, path, git)) return 'ca-bundle';
  if (author === 'controller' && isOpenTokenData(declared.key, path, git)) return 'token';
  if (owner && type === 'added') {
    if (mayBeAllocated(path, live, git, catalog.kind(declared.key))) return classifyAllocated(written, evidence);
    if (metadataKeyAt(path)) return classifyMetadata(written, evidence);
    // Kubernetes adopts the Pods and ReplicaSets that a workload's selector matches.
    if (path[0] === 'metadata' && path[1] === 'ownerReferences' && isControlPlane(owner)) return 'controller-metadata';
  }
  if (isWrittenBack(change, author, evidence)) return 'round-trip';
  return isInjected(change, owner, evidence) ? 'injected' : 'drift';
}

/** A list that is unknown as a whole has a manager for each item, and the tool that syncs it is only one of them. */
function hasPartByPerson(path: Change['path'], { live, object, writers, roleOf }: Evidence): boolean {
  if (!isBranch(formAt(live, path))) return false;
  return ownersOf(writers, object, writtenPath(live, path)).some((owner) => roleOf(owner) === 'person');
}

/** Returns true for a label or an annotation by which a GitOps tool marks the object. */
function isMarker({ path, type, owner, author }: Written, evidence: Evidence, policy: Policy): boolean {
  const entry = metadataKeyAt(path);
  if (!entry || type === 'removed') return false;
  // Selectors use this label, so a person who adds it changes more than who owns the object.
  if (isByHand(author) && includesKey([INSTANCE_LABEL], entry)) return false;
  const markers = markingsOf(evidence.object, evidence.declared.key, policy.managedBy).flatMap(({ keys }) => keys);
  if (type === 'added' && includesKey(markers, entry)) return true;
  // Argo CD and Helm overwrite a label of theirs that a chart sets too.
  const isByTool = author === 'gitops' || author === 'earlier-sync' || owner?.manager === 'helm';
  return isByTool && includesKey(MARKER_KEYS, entry);
}

/** A value that the cluster could have allocated, but that has a manager other than Kubernetes. */
function classifyAllocated(written: Written, evidence: Evidence): Category {
  const { path, owner, author } = written;
  if (author === 'controller') return 'allocated';
  if (isByHand(author)) return owner?.isApply && ADDRESSES.includes(path[1]) ? 'allocated' : 'drift';
  // To apply `clusterIP: ""` makes a tool the manager of whatever the server then allocates.
  const isBlankInGit = evidence.writtenInGit(path).some((value) => value !== undefined);
  if (isBlankInGit && !evidence.wasApplied(written)) return 'none';
  return author === 'gitops' && !evidence.effectAt(path) ? 'applied' : 'drift';
}

/** A label or an annotation that Git lacks, and that has a manager. No server gives these as defaults. */
function classifyMetadata({ path, owner, author }: Written, evidence: Evidence): Category {
  // An app's settings can add labels, and a hand-written source does not know of them.
  if (author === 'gitops') return evidence.isLatestApply || evidence.effectAt(path) ? 'drift' : 'applied';
  if (author !== 'controller' || !mayAutomationSet(path, evidence.git)) return 'drift';
  return owner && isControlPlane(owner) && BINDING_ANNOTATION.test(String(path[2])) ? 'none' : 'controller-metadata';
}

/**
 * Argo CD writes its own kinds back without the fields that have their zero value, and with some empty maps.
 * `flux resume` removes `suspend`.
 */
function isZeroValue({ path, type }: Change, { declared, object, git, live }: Evidence): boolean {
  const tool = appKindOf(declared.key)?.tool;
  if (tool === 'flux')
    return (
      type === 'removed' && path.join('.') === 'spec.suspend' && valueAt(declared.manifest, 'spec', 'suspend') === false
    );
  if (tool !== 'argocd' || path[0] !== 'spec' || !['added', 'removed'].includes(type)) return false;
  const [holder, written] =
    type === 'added' ? [object, writtenPath(live, path)] : [declared.manifest, writtenPath(git, path)];
  // The value is put back under its field names, since a zero has a meaning in some fields.
  const alone = written.reduceRight<Json | undefined>(
    (value, step) => (typeof step === 'string' ? { [step]: value } : value),
    valueAlong(holder, written),
  );
  return withoutZeroValues(alone) === undefined;
}
