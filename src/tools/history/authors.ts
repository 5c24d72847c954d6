// Says who made a revision, from what the cluster itself has kept. Each kind of evidence is listed by its name.

import { hasSameSources, revisionsOf } from '../../baseline/discover/argocd/status.js';
import { formAt } from '../../compare/form.js';
import { writtenPath } from '../../compare/locate.js';
import { overlaps } from '../../compare/pattern.js';
import { creatorOf } from '../../drift/children/knative.js';
import type { Inspection } from '../../drift/inspect.js';
import { ChildWriters } from '../../kube/child-writers.js';
import { isScriptManager, latestOf, rolesOf } from '../../kube/field-managers.js';
import { type FieldManager, managersOf, ownersOf } from '../../kube/managed-fields.js';
import { annotationOf, driftRecordOf, patternsOf, writeOfPath } from '../../policy/drift-record.js';
import { type JsonObject, objectsAt, stringAt } from '../../util/json.js';
import { maskText } from '../../util/redact.js';
import { shorten } from '../../util/text.js';
import { agreeAt, type Comparison, isPerson, type Matcher } from './match.js';
import type { Author } from './report.js';
import type { Rollout } from './rollouts.js';

const MAX_NOTE = 200;
/** Argo CD writes its history when a sync has ended, which may be after hooks and waves. */
const MAX_SYNC_MS = 10 * 60_000;

export interface Witnesses {
  inspection: Inspection & { object: JsonObject };
  matcher: Matcher;
  /** The live resource of the workload's app. */
  application: JsonObject | undefined;
}

/** `comparison` has what differs from Git, and is undefined if there is nothing to compare with. */
export function authorsOf(
  rollout: Rollout,
  isLatest: boolean,
  comparison: Comparison | undefined,
  witnesses: Witnesses,
): Author[] {
  const { inspection, matcher, application } = witnesses;
  const user = creatorOf(rollout.object);
  // Where a person created the Service too, people are the ones who apply Git.
  const isManual = isPerson(matcher.policy, user) && !isPerson(matcher.policy, creatorOf(inspection.object));
  const creator: Author[] = user ? [{ evidence: 'knative-creator', user, isManual: isManual || undefined }] : [];
  if (comparison?.changes.length === 0) return creator;

  const cause = annotationOf(rollout.object, 'kubernetes.io/change-cause');
  return [
    ...creator,
    ...(comparison ? [...recorded(rollout, comparison, witnesses), ...managers(rollout, comparison, witnesses)] : []),
    ...(isLatest ? overrides(inspection) : []),
    ...(application ? syncs(rollout, application) : []),
    ...(cause ? [{ evidence: 'change-cause' as const, note: noteOf(cause) }] : []),
  ];
}

export function noteOf(text: string): string {
  return shorten(maskText(text), MAX_NOTE);
}

/** A controller copies its workload's annotations to a revision, where they outlast the next sync. */
function recorded({ object }: Rollout, { changes, live }: Comparison, { inspection, matcher }: Witnesses): Author[] {
  const stillLive = changes.filter(({ path }) => agreeAt(live, matcher.current, path));
  const candidates = [
    { record: driftRecordOf(object), explains: changes },
    { record: driftRecordOf(inspection.object), explains: stillLive },
  ];
  for (const { record, explains } of candidates) {
    const patterns = (record && patternsOf(record)) ?? [];
    const index = patterns.findIndex((pattern) => explains.some(({ path }) => overlaps(pattern, path)));
    if (!record || index < 0) continue;
    const { user, tool, time, reason } = writeOfPath(record, record.paths[index]);
    const note = record.breakGlass && noteOf(`break-glass: ${record.breakGlass}`);
    return [{ evidence: 'drift-record', user, tool, time, note, isManual: reason !== 'foreign-manager' || undefined }];
  }
  return [];
}

/** The workload's managers speak only for the values that it still has. A revision's own show an edit to itself. */
function managers({ object }: Rollout, { changes, live }: Comparison, { inspection, matcher }: Witnesses): Author[] {
  const { object: workload, evidence } = inspection;
  const [writers, own] = [managersOf(workload).filter(({ subresource }) => !subresource), new ChildWriters(object)];
  const roleOf = evidence?.roleOf ?? rolesOf(writers, false);
  const found = new Map<FieldManager, string | undefined>();
  for (const { path } of changes.filter((change) => formAt(live, change.path) !== undefined)) {
    const written = writtenPath(live, path);
    const editor = latestOf(own.editorsOf(object.kind === 'Revision' ? written.slice(2) : written));
    const isStillLive = agreeAt(live, matcher.current, path);
    const owner = isStillLive ? latestOf(ownersOf(writers, workload, writtenPath(matcher.current, path))) : undefined;
    if (editor) found.set(editor, `edited the ${object.kind} itself`);
    else if (owner) found.set(owner, undefined);
  }
  return Array.from(found, ([writer, note]) => ({
    evidence: 'managed-fields',
    tool: writer.manager,
    time: writer.time,
    note,
    isManual: roleOf(writer) === 'person' || isScriptManager(writer.manager) || undefined,
  }));
}

function overrides({ finding }: Inspection): Author[] {
  const override = finding?.changes.find(
    ({ path, override }) => override && path.startsWith('spec.template.'),
  )?.override;
  if (!override) return [];
  const { user, manager: tool, time, of, type } = override;
  return [{ evidence: 'override', user, tool, time, note: `${type} of ${of}`, isManual: true }];
}

/** Returns the sync that ended first after the revision was made, which may have had settings that are gone. */
function syncs({ createdAt }: Rollout, application: JsonObject): Author[] {
  const sync = objectsAt(application, 'status', 'history').find((each) => {
    const [start, end] = ['deployStartedAt', 'deployedAt'].map((field) => Date.parse(stringAt(each, field) ?? ''));
    return (start || (end ?? 0) - MAX_SYNC_MS) <= createdAt && createdAt <= (end ?? 0) + 1000;
  });
  if (!sync) return [];
  const commits = revisionsOf(sync).map((revision) => revision.replace(/^([\da-f]{7})[\da-f]{33}$/, '$1'));
  const settings = hasSameSources(application, sync) ? '' : ", with other settings than the Application's today";
  const [user, time] = [stringAt(sync, 'initiatedBy', 'username'), stringAt(sync, 'deployedAt')];
  return [{ evidence: 'argocd-sync', user, time, note: noteOf(`${commits.join(', ')}${settings}`), isByTime: true }];
}
