// Finds the cause of one difference from Git. If the evidence is not conclusive, the cause is `unknown`.

import type { Override } from '../baseline/apps.js';
import { controllerManifestOf } from '../baseline/controller-value.js';
import { basisOf } from '../baseline/declared.js';
import type { Change } from '../compare/diff.js';
import { LAST_APPLIED_ANNOTATION } from '../kube/annotations.js';
import { isSyncing, latestOf, type ManagerRole, timeOf } from '../kube/field-managers.js';
import { type FieldManager, ownersOf } from '../kube/managed-fields.js';
import type { DriftRecord } from '../policy/drift-record.js';
import { isOutlivedUpdate } from './authors.js';
import type { Evidence } from './evidence.js';
import { type Attribution, CAUSES, type Cause } from './report.js';

/** The API server and Git both keep whole seconds. */
const TICK_MS = 1000;

const CAUSE_BY_ROLE: Record<ManagerRole, Cause> = {
  gitops: 'pending-sync',
  pipeline: 'manual',
  person: 'manual',
  tool: 'other-tool',
};

/**
 * `drift` is all of the object's drift. `gitChangedAt` is when its files last changed, in epoch ms, or 0 if unknown.
 */
export function attribute(
  change: Change,
  drift: readonly Change[],
  evidence: Evidence,
  gitChangedAt: number,
): Attribution {
  const override = evidence.effectAt(change.path)?.override;
  // Under an override, Git's manifest has never been applied, however old its commit is.
  const attribution = byWriter(change, drift, evidence, override ? Infinity : gitChangedAt);
  const isByController =
    attribution.cause === 'pending-sync' || (attribution.manager === 'helm' && evidence.app?.release);
  return override && isByController ? byOverride(override) : attribution;
}

export function byOverride(override: Override): Attribution {
  const { user, manager, time } = override;
  return { cause: 'override', override, user, manager, time };
}

function byWriter(change: Change, drift: readonly Change[], evidence: Evidence, gitChangedAt: number): Attribution {
  const owner = evidence.ownerOf(change);
  const record = evidence.recordFor(change);
  if (record) {
    const write = evidence.recordedWriteAt(change.path, record);
    const cause = write.reason === 'foreign-manager' ? 'other-tool' : 'manual';
    const author = owner && evidence.roleOf(owner) !== 'gitops' ? owner : undefined;
    // A scale cannot update the annotation, which may be about someone else's earlier change to the count.
    if (author?.subresource === 'scale') return by(cause, author);
    if (author && isEarlierWriter(author, record)) return by(cause, author);
    return { cause, manager: author?.manager ?? write.tool, time: author?.time ?? write.time, user: write.user };
  }

  const wasApplied = evidence.wasApplied(change);
  // A client-side apply of the value that a person has already set leaves that person as the field's manager.
  const wasAdopted = owner && wasApplied && gitChangedAt > 0 && controllerManifestOf(evidence.object);
  const writer = (wasAdopted ? evidence.syncer : owner) ?? likelyWriter(evidence, wasApplied, gitChangedAt);
  const role = writer && evidence.roleOf(writer);
  if (evidence.isSealBrokenAt(change.path)) {
    // A sync during a webhook outage breaks the seal too, but does not explain a later commit's difference. A search
    // and replace in etcd also rewrites the last applied manifest, and then only the seal distinguishes the two.
    const seemsBehindGit = role && isSyncing(role) && wasApplied && isLater(gitChangedAt, timeOf(writer));
    const isBehindGit = seemsBehindGit && !evidence.wasSealedAsGit(drift);
    // An edit in etcd leaves managedFields unchanged, so a GitOps controller or pipeline is not its author.
    if (!isBehindGit) return by('bypassed-admission', role && !isSyncing(role) ? owner : undefined);
  }
  if (!writer || !role) return { cause: 'unknown' };
  if (isSyncing(role) && !writer.isApply && wasApplied === false) return { cause: 'unknown' };
  if (!evidence.isWrittenInGit(change) && isOutlivedUpdate(writer, evidence)) return by('unknown', writer);
  // An apply from before the last commit is out of date. A later apply did not come from Git.
  if (role === 'pipeline' && gitChangedAt >= timeOf(writer))
    return by(isLater(gitChangedAt, timeOf(writer)) ? 'pending-sync' : 'unknown', writer);
  return by(causeOfWriter(writer, role), writer);
}

/** Within one second, there is no telling whether Git changed before a write or after it. */
export function isLater(gitChangedAt: number, writtenAt: number): boolean {
  return gitChangedAt >= writtenAt + TICK_MS;
}

/** The first release lists earlier writes' paths under its latest user, and only their manager tells them apart. */
function isEarlierWriter(writer: FieldManager, { others, paths, tool, time }: DriftRecord): boolean {
  const isOther = tool !== undefined && writer.manager !== tool && timeOf(writer) <= Date.parse(time);
  return isOther && !others && paths.length > 1;
}

/** Returns the cause of drift that a fallback cannot list: a write that went around the gate, or a record cut short. */
export function unlistedDrift(evidence: Evidence, drift: readonly Change[]): Attribution | undefined {
  if (!evidence.isFallback) return undefined;
  const { record, writers } = evidence;
  const isRecorded = basisOf(evidence.declared) === 'recorded';
  if (evidence.isSealBroken && (isRecorded || drift.length === 0)) {
    const writer = latestOf(writers.toReversed());
    return by('bypassed-admission', writer && evidence.roleOf(writer) === 'person' ? writer : undefined);
  }
  if (!isRecorded || !record?.truncated) return undefined;
  return { cause: 'manual', manager: record.tool, time: record.time, user: record.user };
}

export function causeOfWriter({ manager }: FieldManager, role: ManagerRole): Cause {
  return manager === 'helm' ? 'other-tool' : CAUSE_BY_ROLE[role];
}

export function by(cause: Cause, writer: FieldManager | undefined): Attribution {
  return { cause, manager: writer?.manager, time: writer?.time };
}

/** Returns the most severe cause, with its latest author. */
export function overall(attributions: readonly Attribution[]): Attribution {
  const [{ cause, manager, time, user, override } = { cause: 'unknown' } as Attribution] = attributions.toSorted(
    (a, b) => CAUSES.indexOf(a.cause) - CAUSES.indexOf(b.cause) || (b.time ?? '').localeCompare(a.time ?? ''),
  );
  return { cause, manager, time, user, override };
}

/** No manager owns a removed field or a list's order, so the writer is inferred from the object's history. */
function likelyWriter(
  evidence: Evidence,
  wasApplied: boolean | undefined,
  gitChangedAt: number,
): FieldManager | undefined {
  const { writers, object, syncer } = evidence;
  if (wasApplied) {
    return latestOf(ownersOf(writers, object, ['metadata', 'annotations', LAST_APPLIED_ANNOTATION])) ?? syncer;
  }
  if (wasApplied === undefined && syncer && isLater(gitChangedAt, timeOf(syncer))) return syncer;
  const since = writers.filter((writer) => !writer.subresource && timeOf(writer) >= timeOf(syncer));
  return latestOf(since.filter((writer) => evidence.roleOf(writer) === 'person'));
}
