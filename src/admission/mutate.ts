// Builds the patch that keeps a hotfix, and that sets driftgate's own annotations. Those start from the old object,
// never from what was submitted.

import { formatPath } from '../compare/path.js';
import { sealOf } from '../compare/seal.js';
import {
  BREAK_GLASS_ANNOTATION,
  DRIFT_ANNOTATION,
  GATE_ANNOTATIONS,
  GRANT_ANNOTATION,
  HOLD_ANNOTATION,
  SEAL_ANNOTATION,
} from '../kube/annotations.js';
import { isNamespace } from '../kube/key.js';
import { isController } from '../policy/drift-policy.js';
import { annotationOf, driftRecordOf, formatDriftRecord, recordedName, writesBefore } from '../policy/drift-record.js';
import { grantOf, hasEnded } from '../policy/grant.js';
import { holdRecordOf, recordOfHeldWrite } from '../policy/hold-record.js';
import { type Json, type JsonObject, objectAt } from '../util/json.js';
import { type Edit, editsBetween, pointerTo } from '../util/json-patch.js';
import { withHotfixKept } from './break-glass/keep.js';
import { refusalLine } from './break-glass/messages.js';
import { asksToClose, grantAfter, refusalOf } from './break-glass/request.js';
import type { Window } from './break-glass/window.js';
import type { DecisionContext } from './context.js';
import { decideDrift } from './decide.js';
import type { AdmissionRequest } from './review.js';
import { type Stamps, withinRoom } from './stamp-room.js';
import { type Verdict, windowOf } from './verdict.js';
import { writeOf } from './write.js';

export type PatchOperation = { op: 'add' | 'replace'; path: string; value: Json } | { op: 'remove'; path: string };

export function canBeStamped({ operation, subresource }: AdmissionRequest): boolean {
  return (operation === 'CREATE' || operation === 'UPDATE') && subresource !== 'scale';
}

/** Returns the request as mutation will leave it: with the old annotations, and a grant in place of the command. */
export function asValidationSeesIt(request: AdmissionRequest, context: DecisionContext): AdmissionRequest {
  const { oldObject, object = {} } = request;
  const stamps = oldStamps(request);
  stamps.set(GRANT_ANNOTATION, grantAfter(request, context));
  stamps.set(BREAK_GLASS_ANNOTATION, undefined);
  // The API server calls mutation again if another webhook has changed its result, and the fields are then kept already.
  if (recordOfHeldWrite(oldObject, object)) stamps.set(HOLD_ANNOTATION, annotationOf(object, HOLD_ANNOTATION));
  return { ...request, object: withStamps(object, stamps) };
}

function oldStamps({ oldObject }: AdmissionRequest): Stamps {
  return new Map(GATE_ANNOTATIONS.map((key) => [key, annotationOf(oldObject, key)]));
}

function withStamps(object: JsonObject, stamps: Stamps): JsonObject {
  const metadata = objectAt(object, 'metadata');
  const annotations = { ...objectAt(metadata, 'annotations'), ...Object.fromEntries(stamps) };
  return { ...object, metadata: { ...metadata, annotations } };
}

/** A Namespace that is not owned can still contain owned objects. */
function canHaveWindow({ owner, key, action }: Verdict): boolean {
  return isNamespace(key) || (owner !== undefined && action !== 'autoscale');
}

/** Mutation cannot deny, so it leaves a refused break-glass command in place for validation to find. */
function leavesCommand(request: AdmissionRequest, verdict: Verdict, { policies }: DecisionContext): boolean {
  const { policy } = verdict;
  const isGuarded = policy?.mode === 'enforce' && canHaveWindow(verdict) && !isController(policy, request.user);
  return isGuarded && verdict.reason !== 'gitops' && refusalOf(request, policies) !== undefined;
}

/** Warns when a request to open or close a window is dropped without a denial, or a hotfix cannot be held. */
export function mutationWarnings(request: AdmissionRequest, verdict: Verdict, context: DecisionContext): string[] {
  const { key, object, dryRun, tool } = request;
  if (!dryRun && (verdict.windowChange?.action === 'opened' || verdict.reason === 'break-glass')) {
    return roomWarnings(request, verdict, context);
  }
  if (dryRun || verdict.windowChange || verdict.decision === 'deny' || leavesCommand(request, verdict, context))
    return [];
  if (annotationOf(object, BREAK_GLASS_ANNOTATION) !== undefined) {
    const otherwise = canHaveWindow(verdict) ? 'the annotation was a left-over; annotate again' : 'it is not owned';
    return [refusalLine(key, (canHaveWindow(verdict) && refusalOf(request, context.policies)) || otherwise)];
  }
  const isKept = tool === 'kubectl-annotate' && asksToClose(request, context) && grantStamp(request, verdict, context);
  return isKept ? ['The break-glass window stays open: only a member of its group can close it.'] : [];
}

function roomWarnings(request: AdmissionRequest, verdict: Verdict, context: DecisionContext): string[] {
  const { key, object = {}, oldObject } = request;
  const wanted = stampsFor(request, verdict, context);
  const fitted = withinRoom(wanted, object, oldObject, key);
  const isLeftOut = (name: string): boolean => wanted.get(name) !== undefined && fitted.get(name) === undefined;
  if (isLeftOut(GRANT_ANNOTATION)) {
    const advice = key.namespace ? '; open a window on its Namespace' : '';
    return verdict.windowChange
      ? [refusalLine(key, `it has no room for another annotation${advice}`)]
      : [`The break-glass window has closed, because the object has no room for its annotation${advice}.`];
  }
  return isLeftOut(HOLD_ANNOTATION) ? ['The object has no room to list this hotfix, so a sync may undo it.'] : [];
}

export function patchFor(request: AdmissionRequest, verdict: Verdict, context: DecisionContext): PatchOperation[] {
  const kept = withHotfixKept(request, verdict, context);
  if (!kept) return stampsPatch(request, stampsFor(request, verdict, context));

  // The stamps describe the object as it will be stored, so the write is judged again without what was taken out.
  const held = { ...request, object: withStamps(kept, new Map([[HOLD_ANNOTATION, verdict.hold?.annotation]])) };
  const stamps = stampsFor(held, decideDrift(asValidationSeesIt(held, context), context), context);
  return [...patchOf(editsBetween(request.object, kept)), ...stampsPatch({ ...request, object: kept }, stamps)];
}

export function patchOf(edits: readonly Edit[]): PatchOperation[] {
  return edits.map(({ op, path, value = null }) =>
    op === 'remove' ? { op, path: pointerTo(path) } : { op, path: pointerTo(path), value },
  );
}

function stampsFor(request: AdmissionRequest, verdict: Verdict, context: DecisionContext): Stamps {
  const stamps = oldStamps(request);
  if (!leavesCommand(request, verdict, context)) stamps.set(BREAK_GLASS_ANNOTATION, undefined);
  // A dry run keeps the old annotations, so that no tool's diff shows them.
  if (request.dryRun) return needsApplyByFlux(request, verdict) ? stamps.set(DRIFT_ANNOTATION, undefined) : stamps;

  const { reason, decision, action, repaired, remainingRecord, hold } = verdict;
  if (hold?.sync?.isKept) stamps.set(DRIFT_ANNOTATION, heldDriftStamp(request, verdict, hold.sync.window, context));
  else if (decision === 'annotate') stamps.set(DRIFT_ANNOTATION, driftStamp(request, verdict, context.now));
  else if (repaired) stamps.set(DRIFT_ANNOTATION, undefined);
  else if (reason === 'gitops' && action === 'update' && remainingRecord) {
    stamps.set(DRIFT_ANNOTATION, formatDriftRecord(remainingRecord));
  }
  if (reason !== 'internal-error') {
    stamps.set(SEAL_ANNOTATION, sealStamp(request, verdict, context));
    // A sync that undoes the hotfix after all must not pass for one that was held.
    if (!hold?.sync || hold.sync.isKept) {
      stamps.set(HOLD_ANNOTATION, action === 'autoscale' ? undefined : hold?.annotation);
    }
  }
  return stamps.set(GRANT_ANNOTATION, grantStamp(request, verdict, context));
}

/** Flux applies only what its dry run shows to differ, so a hotfix that Git has taken over would keep its record. */
function needsApplyByFlux({ tool, oldObject }: AdmissionRequest, { reason, repaired }: Verdict): boolean {
  const isHotfix = driftRecordOf(oldObject)?.breakGlass !== undefined;
  return tool === 'kustomize-controller' && reason === 'gitops' && repaired === true && isHotfix;
}

function stampsPatch({ key, object = {}, oldObject }: AdmissionRequest, stamps: Stamps): PatchOperation[] {
  const hasStamps = [...stamps.values()].some((value) => value !== undefined);
  const operations = [...(hasStamps ? withinRoom(stamps, object, oldObject, key) : stamps)]
    .filter(([name, value]) => value !== annotationOf(object, name))
    .map(([name, value]): PatchOperation => {
      const path = pointerTo(['metadata', 'annotations', name]);
      return value === undefined ? { op: 'remove', path } : { op: 'add', path, value };
    });
  return operations.length === 0 ? [] : [...missingParents(object), ...operations];
}

function missingParents(object: JsonObject | undefined): PatchOperation[] {
  if (!objectAt(object, 'metadata')) return [{ op: 'add', path: '/metadata', value: { annotations: {} } }];
  return objectAt(object, 'metadata', 'annotations') ? [] : [{ op: 'add', path: '/metadata/annotations', value: {} }];
}

/** Only directly owned objects are sealed. One that is no longer owned loses its seal, and the protection it gives. */
function sealStamp(
  request: AdmissionRequest,
  { owner, through, action, mayBeCopy, isHandManaged }: Verdict,
  context: DecisionContext,
): string | undefined {
  const { after } = writeOf(request, context);
  return after && owner && !through && !mayBeCopy && !isHandManaged && action !== 'autoscale'
    ? sealOf(after, request.key, context.catalog)
    : undefined;
}

/** An expired grant is removed by the next write. */
function grantStamp(
  { oldObject }: AdmissionRequest,
  { windowChange }: Verdict,
  { now }: DecisionContext,
): string | undefined {
  if (windowChange) return windowChange.action === 'opened' ? JSON.stringify(windowChange.grant) : undefined;
  const grant = grantOf(oldObject);
  return grant && hasEnded(grant, now) ? undefined : annotationOf(oldObject, GRANT_ANNOTATION);
}

function driftStamp(request: AdmissionRequest, verdict: Verdict, now: Date): string | undefined {
  // The verdict on an autoscaler is about its target, which has a record of its own.
  const old = verdict.action === 'autoscale' ? driftRecordOf(request.oldObject) : verdict.remainingRecord;
  const listed = verdict.changes.slice(0, verdict.offendingCount).map(({ path }) => path);
  const paths = listed.filter((path) => !verdict.returns?.includes(path));
  if (verdict.repaired && verdict.returns?.length === verdict.offendingCount && listed.length > 0) return undefined;
  return formatDriftRecord({
    v: 1,
    user: request.user.username,
    time: now.toISOString(),
    reason: verdict.reason,
    breakGlass: windowOf(verdict)?.reason ?? old?.breakGlass,
    tool: request.tool,
    paths: [...paths, ...(old?.paths ?? [])],
    truncated: old?.truncated ?? (listed.length < verdict.offendingCount || undefined),
    earlier: [...(old?.earlier ?? []), ...(verdict.earlier ?? [])],
    others: writesBefore(old, paths),
  });
}

/** A held sync makes the controller the manager of a count that was set through /scale, so the record must name it. */
function heldDriftStamp(
  { key, object }: AdmissionRequest,
  { remainingRecord: old, changes, offendingCount }: Verdict,
  window: Window,
  { catalog, now }: DecisionContext,
): string | undefined {
  const path = formatPath(catalog.replicasPathOf(key));
  const count = changes.slice(0, offendingCount).find((change) => change.path === path);
  if (!count || count.to === count.git || old?.paths.includes(path)) return old && formatDriftRecord(old);
  const value = holdRecordOf(object)?.replicas;
  const scale = { user: recordedName(window.user), time: now.toISOString(), reason: 'break-glass', paths: [path] };
  return formatDriftRecord({
    ...(old ? { ...old, others: [scale, ...(old.others ?? [])] } : { v: 1, ...scale }),
    breakGlass: old?.breakGlass ?? window.reason,
    paths: [path, ...(old?.paths ?? [])],
    earlier: [...(old?.earlier ?? []), value === undefined ? { path, hidden: true } : { path, value }],
  });
}
