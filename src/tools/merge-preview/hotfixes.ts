// Says what a merge does to each change that was made in the cluster. The drift is against the base, so the merge's
// own changes are never part of it. It does no I/O.

import { type Declared, renderingOf } from '../../baseline/declared.js';
import { type Change, type ChangeTree, diff, subtreeAt, touches, treeOf } from '../../compare/diff.js';
import { maskedValue } from '../../compare/mask.js';
import { overall } from '../../drift/cause.js';
import type { Evidence } from '../../drift/evidence.js';
import type { Drifted } from '../../drift/inspect.js';
import type { FoundChange, OpenWindow } from '../../drift/report.js';
import { isGitOpsManager } from '../../kube/field-managers.js';
import { keyNamed, namespaceKey, objectId } from '../../kube/key.js';
import { type Comparer, knownChanges } from './changes.js';
import type { Pair } from './pairs.js';
import { type Hotfix, type HotfixField, OUTCOMES, type Outcome } from './report.js';
import type { Side } from './side.js';

/** Names what a controller applies in one go: an app, or a hand-written source's kustomization, chart or object. */
export function syncUnitOf(declared: Declared, side: Side | undefined): string {
  const { name } = declared.source;
  return side?.desired.apps.named(name) ? name : `${name} ${renderingOf(declared)?.entry ?? objectId(declared.key)}`;
}

export interface HotfixContext {
  comparer: Comparer;
  windows: readonly OpenWindow[];
  /** True if the merge changes the object, or anything that is applied together with it. */
  isSynced: boolean;
}

/** `pair` is that of the owned object, even if the drift is in a child of it. */
export function hotfixOf(drifted: Drifted, pair: Pair, context: HotfixContext): Hotfix | undefined {
  const { evidence, finding, key, lineage } = drifted;
  if (!evidence) return undefined;
  const judge = lineage ? childJudge(pair, evidence) : fieldJudge(pair, evidence, context);
  const changes = drifted.changes.flatMap((change, index): HotfixField[] => {
    const found = finding.changes[index];
    if (!found || !isHotfix(change, found, pair)) return [];
    const { path, git, live, manager, time, user, override } = found;
    // The merge is newer than any write, but no sync of it can be pending yet.
    const cause = found.cause === 'pending-sync' ? 'manual' : found.cause;
    const base = pair.before ? git : undefined;
    return [{ path, base, live, ...judge(change, found), cause, manager, time, user, override }];
  });
  const outcome = OUTCOMES.find((each) => changes.some((change) => change.outcome === each));
  if (!outcome) return undefined;
  const ids = [key, pair.key, namespaceKey(key.namespace)].map(objectId);
  const window = ids
    .map((id) => context.windows.find((each) => objectId(keyNamed(each.resource)) === id))
    .find(Boolean);
  const attribution = overall(changes.filter((each) => each.outcome === outcome));
  return { ...context.comparer.subjectOf(pair), resource: finding.resource, outcome, ...attribution, window, changes };
}

/** An object that the merge adds is compared with the merge, so only a value that somebody else has set counts. */
function isHotfix({ type }: Change, { cause, manager }: FoundChange, { before }: Pair): boolean {
  return before ? cause !== 'pending-sync' : type === 'altered' && manager !== undefined && !isGitOpsManager(manager);
}

type Judge = (change: Change, found: FoundChange) => Pick<HotfixField, 'outcome' | 'merged' | 'file' | 'line'>;

function fieldJudge(pair: Pair, evidence: Evidence, { comparer, isSynced }: HotfixContext): Judge {
  const { key, before, after } = pair;
  const { catalog, live } = evidence;
  const base = before && catalog.formOf(before.manifest);
  if (!after) return ({ path }) => ({ outcome: 'removed', ...comparer.placeOf(pair, base ?? evidence.git, path) });
  const merged = catalog.formOf(after.manifest);
  const [edited, remaining] = [base && treeOf(knownChanges(base, merged)), treeOf(diff(merged, live))];

  const outcomeOf = (change: Change, { cause }: FoundChange): Outcome => {
    const isEdited = !edited || reaches(edited, change);
    if (isEdited && !reaches(remaining, change)) return 'adopted';
    // An override is in the app's own resource, and wins over Git for as long as it is there.
    if (cause === 'override') return 'untouched';
    if (isEdited) return 'overwritten';
    return isSynced && evidence.isWrittenInGit(change) ? 'reverted' : 'untouched';
  };
  return (change, found) => ({
    outcome: outcomeOf(change, found),
    merged: maskedValue(key, merged, change, base),
    ...comparer.placeOf(pair, merged, change.path),
  });
}

/** A new template replaces a workload's ReplicaSets and Pods, and whatever was changed in them. */
function childJudge({ before, after }: Pair, { catalog }: Evidence): Judge {
  const [from, to] = [before, after].map((each) => each && catalog.formOf(each.manifest));
  const isRolled = from && to && touches(treeOf(knownChanges(from, to)), ['spec', 'template']);
  return () => ({ outcome: !to || isRolled ? 'removed' : 'untouched' });
}

/** The order of a list is apart from its items. */
function reaches(tree: ChangeTree, { path, type }: Change): boolean {
  const node = type === 'reordered' ? subtreeAt(tree, path) : undefined;
  return node ? node.reordered || node.differs : touches(tree, path);
}
