// Mutation keeps the gate's own annotations true: taken from the old object, never from what was submitted.
import { DRIFT_ANNOTATION, GATE_ANNOTATIONS, SEAL_ANNOTATION } from '../manifest/annotations.js';
import { type JsonObject, objectAt } from '../manifest/json.js';
import { sealOf } from '../manifest/seal.js';
import { annotationOf, driftRecordOf, formatDriftRecord } from './drift-record.js';
import type { Facts } from './facts.js';
import type { AdmissionRequest } from './request.js';
import type { Verdict } from './verdict.js';
import { writeOf } from './write.js';

export type PatchOperation = { op: 'add'; path: string; value: string | JsonObject } | { op: 'remove'; path: string };

export function canBeStamped({ operation, subresource }: AdmissionRequest): boolean {
  return (operation === 'CREATE' || operation === 'UPDATE') && subresource !== 'scale';
}

/** The request as validation will see it if nothing is stamped. Mutation decides on this. */
export function withOldGateKeys(request: AdmissionRequest): AdmissionRequest {
  const metadata = objectAt(request.object, 'metadata');
  const annotations = { ...objectAt(metadata, 'annotations') };
  for (const key of GATE_ANNOTATIONS) annotations[key] = annotationOf(request.oldObject, key);
  return { ...request, object: { ...request.object, metadata: { ...metadata, annotations } } };
}

export function patchFor(request: AdmissionRequest, verdict: Verdict, facts: Facts): PatchOperation[] {
  const wanted = new Map(GATE_ANNOTATIONS.map((key) => [key, annotationOf(request.oldObject, key)]));
  // A dry run keeps the old keys, so that no tool's diff shows them.
  if (!request.dryRun) {
    if (verdict.decision === 'annotate') wanted.set(DRIFT_ANNOTATION, driftStamp(request, verdict, facts.now));
    else if (verdict.repaired) wanted.set(DRIFT_ANNOTATION, undefined);
    if (verdict.reason !== 'internal-error') wanted.set(SEAL_ANNOTATION, sealStamp(request, verdict, facts));
  }

  const operations = [...wanted]
    .filter(([key, value]) => value !== annotationOf(request.object, key))
    .map(([key, value]): PatchOperation => {
      const path = `/metadata/annotations/${key.replace('/', '~1')}`;
      return value === undefined ? { op: 'remove', path } : { op: 'add', path, value };
    });
  return operations.length === 0 ? [] : [...missingParents(request.object), ...operations];
}

function missingParents(object: JsonObject | undefined): PatchOperation[] {
  if (!objectAt(object, 'metadata')) return [{ op: 'add', path: '/metadata', value: { annotations: {} } }];
  return objectAt(object, 'metadata', 'annotations') ? [] : [{ op: 'add', path: '/metadata/annotations', value: {} }];
}

/** Only on an object that is owned in its own right. One that no longer is loses its seal, and with it the guard. */
function sealStamp(request: AdmissionRequest, { owner, through, action }: Verdict, facts: Facts): string | undefined {
  const { after } = writeOf(request, facts);
  return after && owner && !through && action !== 'autoscale' ? sealOf(after, request.key, facts.catalog) : undefined;
}

function driftStamp(request: AdmissionRequest, verdict: Verdict, now: Date): string {
  const earlier = verdict.repaired ? undefined : driftRecordOf(request.oldObject);
  const paths = verdict.changes.slice(0, verdict.offendingCount).map(({ path }) => path);
  return formatDriftRecord({
    v: 1,
    user: request.user.username,
    time: now.toISOString(),
    reason: verdict.reason,
    tool: request.tool,
    paths: [...paths, ...(earlier?.paths ?? [])],
    truncated: earlier?.truncated ?? (paths.length < verdict.offendingCount || undefined),
  });
}
