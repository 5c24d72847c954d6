// Builds the audit events. Their fields are a public format, which schemas/audit-event.json describes, so fields may
// be added but never changed.
import type { Window } from '../admission/break-glass/window.js';
import type { AdmissionRequest, Operation } from '../admission/review.js';
import {
  type Decision,
  governingOf,
  isDrift,
  type Reason,
  type ReportedChange,
  type Verdict,
  windowOf,
} from '../admission/verdict.js';
import type { Basis } from '../baseline/apps.js';
import { basisOf, type Declared, placeOfManifest, type Snapshot } from '../baseline/declared.js';
import { hashOfText } from '../compare/hash.js';
import type { Catalog } from '../compare/schema/catalog.js';
import type { ReportedViolation } from '../guardrails/evaluate.js';
import type { Owner } from '../kube/gitops-markers.js';
import { isSecret, objectId, type ResourceName, resourceOf } from '../kube/key.js';
import { type FieldManager, managersOf } from '../kube/managed-fields.js';
import type { Mode } from '../policy/documents.js';
import { includesUser, type User } from '../policy/identity.js';
import { type Config, nameAndMode, type PolicyFile } from '../policy/load.js';
import { type Json, type JsonObject, stringifyJson } from '../util/json.js';
import { maskText } from '../util/redact.js';
import { shorten } from '../util/text.js';
import type { Interference } from './log-file.js';

export const AUDIT_VERSION = 1;
export const MAX_AUDITED_VALUE = 1024;

export interface AdmissionEvent {
  type: 'admission';
  time: string;
  uid: string;
  decision: Decision;
  reason: Reason;
  cluster?: string;
  mode?: Mode;
  policy?: string;
  dryRun: boolean;
  operation: Operation;
  tool?: string;
  user: User;
  resource: ResourceName & { subresource?: string };
  /** The object that was judged, where it is not `resource`. */
  target?: ResourceName;
  /** The owned object that a controller makes this one from. */
  through?: ResourceName;
  owner?: Owner;
  /** The discovered app, such as `Application argocd/shop`. */
  app?: string;
  /** What an owned object is compared against. */
  basis?: Basis;
  baseline?: { revision?: string; file?: string; line?: number; hash?: string };
  changes: Omit<ReportedChange, 'place'>[];
  changesOmitted?: number;
  /** For a manual change, how many of the changes make it one. They come first. */
  offending?: number;
  /** For a manual change, the field manager that it is stored under, if the request named none. */
  manager?: string;
  /** For a manual change, true if the policy lists the user under `people`. */
  person?: true;
  /** The fields of a hotfix that mutation kept out of a sync. */
  kept?: string[];
  /** The violations that the request adds or worsens. */
  violations?: readonly ReportedViolation[];
  violationsOmitted?: number;
  /** The window that admits the change, or that blocks the sync. */
  breakGlass?: AuditedWindow;
  /** The old object had changed since admission last saw it. */
  seal?: 'broken';
  /** Lookups that failed, so that the decision rests on Git alone. */
  incomplete?: readonly string[];
}

interface AuditedWindow {
  holder: string;
  reason: string;
  until: string;
  /** The object that carries the grant. */
  on: ResourceName;
}

interface EventContext {
  cluster: string | undefined;
  catalog: Catalog;
  now: Date;
  incomplete: readonly string[];
}

export function admissionEvent(request: AdmissionRequest, verdict: Verdict, context: EventContext): AdmissionEvent {
  const omitted = verdict.changeCount - verdict.changes.length;
  const governing = governingOf(verdict);
  const window = windowOf(verdict);
  const isCompared = verdict.owner !== undefined && verdict.reason !== 'internal-error';
  return {
    type: 'admission',
    time: context.now.toISOString(),
    uid: request.uid,
    decision: verdict.decision,
    reason: verdict.reason,
    cluster: context.cluster,
    mode: governing.mode,
    policy: governing.name,
    dryRun: request.dryRun,
    operation: request.operation,
    tool: request.tool,
    user: request.user,
    resource: Object.assign(resourceOf(request.key), { subresource: request.subresource }),
    target: objectId(verdict.key) === objectId(request.key) ? undefined : resourceOf(verdict.key),
    through: verdict.through && resourceOf(verdict.through),
    owner: verdict.owner,
    app: verdict.app?.id,
    basis: verdict.declared ? basisOf(verdict.declared) : isCompared ? 'recorded' : undefined,
    baseline: verdict.declared && baselineOf(verdict.declared, context.catalog),
    changes: verdict.changes.map(({ path, from, to, git }) => ({
      path: shorten(path, MAX_AUDITED_VALUE),
      from: bounded(from),
      to: bounded(to),
      git: bounded(git),
    })),
    changesOmitted: omitted > 0 ? omitted : undefined,
    ...(isDrift(verdict) && manualDetailsOf(request, verdict)),
    kept: keptPathsOf(verdict),
    violations: verdict.breached?.violations,
    violationsOmitted: verdict.breached?.omitted || undefined,
    breakGlass: window && auditedWindow(window),
    seal: verdict.sealBroken ? 'broken' : undefined,
    incomplete: context.incomplete.length > 0 ? context.incomplete : undefined,
  };
}

/** `audit list --summary` needs these to say which delegation would admit the request. */
function manualDetailsOf(
  { tool, user, object, oldObject }: AdmissionRequest,
  { policy, offendingCount }: Verdict,
): Pick<AdmissionEvent, 'offending' | 'manager' | 'person'> {
  const stamp = ({ manager, time }: FieldManager): string => `${time} ${manager}`;
  const writersOf = (each: JsonObject | undefined): FieldManager[] => (each && !tool ? managersOf(each) : []);
  const earlier = new Set(writersOf(oldObject).map(stamp));
  const manager = writersOf(object).find((each) => !earlier.has(stamp(each)))?.manager;
  return {
    offending: offendingCount,
    manager: manager && shorten(manager, MAX_AUDITED_VALUE),
    person: (policy && includesUser(policy.people, user)) || undefined,
  };
}

function keptPathsOf(verdict: Verdict): string[] | undefined {
  const { changes, offendingCount } = verdict;
  const decision: Decision = verdict.decision;
  if (verdict.reason !== 'sync-held' || decision !== 'annotate') return undefined;
  return changes.slice(0, offendingCount).map(({ path }) => shorten(path, MAX_AUDITED_VALUE));
}

export function auditedWindow({ user, reason, until, on }: Window): AuditedWindow {
  return { holder: user, reason, until, on: resourceOf(on) };
}

/** Returns true if the policy's `audit.omit` leaves this event out. An event that needs review is always kept. */
export function isOmitted(
  { decision, reason, dryRun, seal, incomplete, changes }: AdmissionEvent,
  { policy, windowChange, breached }: Verdict,
): boolean {
  if (!policy || decision !== 'allow' || seal || incomplete || windowChange || breached) return false;
  // These are changes to a Namespace's labels, which may exclude it from the webhooks.
  if (reason === 'unmanaged' && changes.length > 0) return false;
  const isControllersDryRun = dryRun && (reason === 'gitops' || reason === 'control-plane');
  return policy.unaudited.some((each) => each === reason || (each === 'controller-dry-runs' && isControllersDryRun));
}

function baselineOf(declared: Declared, catalog: Catalog): AdmissionEvent['baseline'] {
  const { key, manifest, source } = declared;
  const place = placeOfManifest(declared);
  return {
    revision: source.revision,
    file: place?.file,
    line: place?.line,
    // The hash of a Secret would let a reader of the log test guesses at it.
    hash: isSecret(key) ? undefined : catalog.declaredHashOf(manifest),
  };
}

/** A value too long to keep becomes text, cut and ending in `...`. */
export function bounded(value: Json | undefined): Json | undefined {
  if (typeof value === 'string') return shorten(value, MAX_AUDITED_VALUE);
  if (typeof value !== 'object') return value;
  const text = stringifyJson(value);
  return text.length > MAX_AUDITED_VALUE ? shorten(text, MAX_AUDITED_VALUE) : value;
}

interface PolicySummary {
  policies: { name: string; mode: Mode }[];
  guardrails?: { name: string; mode: Mode }[];
  policyFiles: { file: string; hash: string }[];
}

export interface WindowEvent {
  type: 'break-glass';
  action: 'opened' | 'closed';
  /** The uid of the request, which also has an admission event. */
  uid: string;
  user: User;
  resource: ResourceName;
  breakGlass: AuditedWindow;
}

/** In each change, `to` is what was asked for, and `git` is what mutation put in its place. */
export interface CorrectionEvent extends Omit<AdmissionEvent, 'type' | 'decision'> {
  type: 'correction';
}

/** Who asked for what. */
export type Requested = Pick<AdmissionEvent, 'uid' | 'operation' | 'user' | 'resource'>;

/** The API server had stopped waiting, so the webhook's failure policy decided, and the write may have been stored. */
export interface LateEvent extends Partial<Omit<AdmissionEvent, 'type' | 'decision'>> {
  type: 'late';
  route: string;
  /** The decision that came too late. Mutation has none. */
  answer?: Decision;
  elapsedMs: number;
  timeoutMs: number;
}

/** A review got no decision, so the webhook's failure policy decided. */
export interface RefusedEvent extends Partial<Requested> {
  type: 'refused';
  cause?: 'size' | 'overload' | 'bad-request' | 'internal-error';
  route?: string;
  error?: string;
  bytes?: number;
  /** The number of refusals that the rate limit left out. An event that has this has no other field. */
  refusalsOmitted?: number;
}

export interface RegistrationEvent {
  type: 'registration';
  action: 'created' | 'updated' | 'restored' | 'removed';
  configuration: string;
  /** For a restored configuration, what had been done to it. */
  found?: string;
  tool?: string;
  failsClosed: boolean;
}

/** A finding, bounded in size. */
export interface AuditedDrift {
  resource: ResourceName;
  /** The owned object that a controller makes this one from. */
  through?: ResourceName;
  status: string;
  cause: string;
  /** The field manager. */
  tool?: string;
  /** The user whom the gate recorded for the write. */
  author?: string;
  owner?: Owner;
  app?: string;
  basis?: Basis;
  baseline?: AdmissionEvent['baseline'];
  changes: { path: string; git?: Json; live?: Json }[];
  changesOmitted?: number;
}

export type DetectionEvent =
  | ({ type: 'drift'; action: 'started' | 'changed' | 'ended'; foundBy: string } & AuditedDrift)
  | ({ type: 'restore'; action: 'restored' | 'failed' | 'stopped'; error?: string } & AuditedDrift)
  | {
      type: 'fight';
      action: 'started' | 'ended';
      resource: ResourceName;
      path: string;
      writers: string[];
      flips: number;
    };

/** The writer adds the time and the cluster. */
export type OtherEvent =
  | WindowEvent
  | CorrectionEvent
  | LateEvent
  | RefusedEvent
  | RegistrationEvent
  | DetectionEvent
  | ({ type: 'start'; version: string; tornBytes?: number } & PolicySummary)
  | ({ type: 'policy' } & PolicySummary)
  | { type: 'baseline'; source: string; location: string; ref?: string; revision?: string; objects: number }
  | { type: 'rotate'; found?: Interference }
  | { type: 'stop' };

export type AuditEvent = AdmissionEvent | OtherEvent;

export function policySummary({ policies, guardrails }: Config, files: readonly PolicyFile[]): PolicySummary {
  return {
    policies: policies.map(nameAndMode),
    guardrails: guardrails.length > 0 ? guardrails.map(nameAndMode) : undefined,
    // A GitSource's URL may contain a password, which a hash would let a reader guess at.
    policyFiles: files.map(({ file, text }) => ({ file, hash: hashOfText(maskText(text)) })),
  };
}

export function baselineEvent({ source: { name, ...revision }, manifests }: Snapshot): OtherEvent {
  return { type: 'baseline', source: name, ...revision, objects: manifests.length };
}

export function windowEvent(
  { uid, user, resource, dryRun }: AdmissionEvent,
  { key, windowChange }: Verdict,
): WindowEvent | undefined {
  if (!windowChange || dryRun) return undefined;
  const breakGlass = auditedWindow({ ...windowChange.grant, on: key });
  return { type: 'break-glass', action: windowChange.action, uid, user, resource, breakGlass };
}

/** `denial` is the event that the request would have had as it was sent. */
export function correctionEvent({ decision, ...denial }: AdmissionEvent): CorrectionEvent {
  return { ...denial, type: 'correction' };
}
