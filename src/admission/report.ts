// Adds to a ruling what messages, audit events and patches need: the masked changes, their places in Git, and counts.

import { markersOf } from '../baseline/apps.js';
import { type Declared, placeOfField, placeOfManifest } from '../baseline/declared.js';
import { sharingOf } from '../baseline/sharing.js';
import type { Change } from '../compare/diff.js';
import type { Fields } from '../compare/form.js';
import { maskedExcerpt } from '../compare/mask.js';
import { formatPath } from '../compare/path.js';
import { sealStateOf } from '../compare/seal.js';
import { metadataValue, type Owner } from '../kube/gitops-markers.js';
import { isNamespace, type ObjectKey } from '../kube/key.js';
import type { Policy } from '../policy/drift-policy.js';
import { annotationOf } from '../policy/drift-record.js';
import { earlierValuesOf } from '../policy/earlier-values.js';
import type { Place } from '../util/errors.js';
import type { JsonObject } from '../util/json.js';
import { maskText } from '../util/redact.js';
import { changesIn, MAX_REPORTED_CHANGES, type Versions, versionsOf } from './changes.js';
import type { DecisionContext } from './context.js';
import type { Facts } from './facts.js';
import { knativeRestartsIn } from './knative.js';
import type { Ownership } from './ownership.js';
import { syncDetailsOf } from './side-effects.js';
import { driftOf, isViolation, type Report, type ReportedChange, type Ruling, type Verdict } from './verdict.js';
import type { Write } from './write.js';

const WHOLE_SPEC: Change = { path: ['spec'], type: 'added' };

const RESTART_NOTE =
  'driftgate: this restart uses up a Revision number. Look up the names before you pin traffic to one in Git.';

export function verdictOf(ruling: Ruling, facts: Facts, context: DecisionContext): Verdict {
  const { write, policy, owned, windowCommand, guardrails } = facts;
  const { owners, through, declared, mayBeCopy, isHandManaged } = owned?.ownership ?? {};
  const app = owned?.app;
  const verdict: Verdict = {
    action: write.action,
    key: write.key,
    policy,
    owner: owners?.[0],
    through: through?.key,
    declared: through ? through.declared : declared,
    app,
    appManifest: app && context.baseline.find(app.key),
    // Helm's marker names no app of a controller. Fleet's objects have it too.
    isAppUnknown:
      !app && context.apps.isDiscovering && markersOf(write.before).some((each) => !each.startsWith('helm:')),
    mayBeCopy,
    isHandManaged,
    windowChange: windowCommand?.action === 'refused' || ruling.decision === 'deny' ? undefined : windowCommand,
    breached: guardrails?.breached,
    ...reportOf(ruling, facts, context),
    ...ruling,
  };
  if (verdict.declared && isViolation(verdict))
    verdict.sharing = sharingOf(verdict.declared, placeToEdit(verdict)?.file, context.baseline, app?.id);
  return verdict;
}

/** Returns the place in Git that a message points at. */
export function placeToEdit({ reason, breached, changes, declared }: Verdict): Place | undefined {
  if (reason !== 'guardrail') return changes[0]?.place ?? (declared && placeOfManifest(declared));
  const { file, line } = breached?.violations[0] ?? {};
  return file ? { file, line } : undefined;
}

/** Returns a verdict on a write that was not compared. */
export function bareVerdict(ruling: Ruling, { action, key }: Write, policy?: Policy, owner?: Owner): Verdict {
  return { action, key, policy, owner, changes: [], changeCount: 0, offendingCount: 0, ...ruling };
}

function reportOf(ruling: Ruling, { request, write, owned }: Facts, context: DecisionContext): Report {
  const refusal = driftOf(ruling)?.windowRefusal;
  const refused = refusal ? [annotationChange(refusal.annotation, request.oldObject, request.object)] : [];
  if (!owned) {
    const hasLabels = isNamespace(write.key) && write.action !== 'delete';
    const labels = hasLabels ? labelReport(write, context) : { changes: [], changeCount: 0 };
    return {
      changes: [...refused, ...labels.changes],
      changeCount: refused.length + labels.changeCount,
      offendingCount: refused.length,
    };
  }

  const { ownership, versions, tampering, sideEffects, recorded, shared } = owned;
  // A new app has no manifest to be compared with, so its whole spec is logged.
  const changes = ownership.isHandManaged && !write.before ? [WHOLE_SPEC] : owned.changes;
  const unseen = [
    ...refused,
    ...tampering.map((name) => annotationChange(name, write.before, write.after)),
    ...sideEffects.map(({ change }) => change),
  ];
  const offending = owned.hold?.sync?.changes ?? (ownership.isHandManaged ? [] : owned.offending);
  const restarts = ruling.reason === 'no-change' ? knativeRestartsIn(write) : [];
  const details = syncDetailsOf(write).filter(({ path }) => !unseen.some((each) => each.path === path));
  const hints = [...restarts, ...details];
  const listed = offending.slice(0, MAX_REPORTED_CHANGES);
  const returns = listed.filter(recorded.isReturn);
  // An admitted write replaces the seal, so its event is the last chance to report it. After a denial, scans still can.
  const checksSeal = ruling.decision !== 'deny' && !context.isUnlogged;
  return {
    changes: [...unseen, ...reportChanges(write.key, versions, ownership.declared, [offending, changes]), ...hints],
    changeCount: unseen.length + changes.length + hints.length,
    offendingCount: unseen.length + offending.length,
    sideEffect: sideEffects[0]?.type,
    notes: restarts.length > 0 ? [RESTART_NOTE] : undefined,
    claims: write.action === 'create' && !ownership.declared ? claimedKeys(write, ownership) : undefined,
    repaired: recorded.repaired,
    remainingRecord: recorded.remaining,
    returns: returns.map(({ path }) => formatPath(path)),
    earlier:
      ruling.decision === 'annotate' && write.action === 'update' && write.before
        ? earlierValuesOf(
            listed.filter((each) => !returns.includes(each)),
            write.key,
            context.catalog.formOf(write.before, write.key, shared),
            recorded.remaining,
            ownership.declared && context.catalog.formOf(ownership.declared.manifest, write.key, shared),
          )
        : undefined,
    hold: owned.hold,
    isRenderMismatch: owned.isRenderMismatch,
    sealBroken:
      checksSeal &&
      sealStateOf(write.before, write.key, context.catalog, shared, ownership.declared?.manifest) === 'broken',
  };
}

/** A label can exclude a Namespace from the webhooks, so label changes are logged even if it is not owned. */
function labelReport(write: Write, context: DecisionContext): Pick<Report, 'changes' | 'changeCount'> {
  const versions = versionsOf(write, undefined, context);
  const labels = changesIn(versions).filter(({ path }) => path[1] === 'labels');
  const changes = reportChanges(write.key, versions, undefined, [labels]);
  return { changes, changeCount: labels.length };
}

function annotationChange(name: string, before: JsonObject | undefined, after: JsonObject | undefined): ReportedChange {
  const [from, to] = [annotationOf(before, name), annotationOf(after, name)];
  return {
    path: formatPath(['metadata', 'annotations', name]),
    from: from && maskText(from, 100),
    to: to && maskText(to, 100),
  };
}

function claimedKeys({ after }: Write, { markerKeys }: Ownership): string[] | undefined {
  const present = markerKeys.filter((key) => metadataValue(after, key) !== undefined);
  return present.length > 0 ? [...new Set(present.map(({ key }) => key))] : undefined;
}

/** `versions` must include ignored fields, because one of them may be the flag that marks a value as secret. */
function reportChanges(
  key: ObjectKey,
  versions: Versions,
  declared: Declared | undefined,
  lists: readonly (readonly Change[])[],
): ReportedChange[] {
  const reported = new Map<string, ReportedChange>();
  for (const change of new Set(lists.flatMap((changes) => changes.slice(0, MAX_REPORTED_CHANGES)))) {
    const path = formatPath(change.path);
    if (reported.has(path) || reported.size === MAX_REPORTED_CHANGES) continue;
    const valueIn = (form: Fields | undefined) => maskedExcerpt(key, form, change, versions.git);
    reported.set(path, {
      path,
      from: valueIn(versions.before),
      to: valueIn(versions.after),
      git: maskedExcerpt(key, versions.git, change),
      place: declared && versions.git && placeOfField(declared, versions.git, change.path),
    });
  }
  return [...reported.values()];
}
