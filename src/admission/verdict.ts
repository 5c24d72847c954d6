// The result of a decision: what the rules said, the object that they applied to, and the report of its changes.

import type { AppState } from '../baseline/apps.js';
import type { Declared } from '../baseline/declared.js';
import type { Sharing } from '../baseline/sharing.js';
import type { ReportedViolation } from '../guardrails/evaluate.js';
import type { Owner } from '../kube/gitops-markers.js';
import type { ObjectKey } from '../kube/key.js';
import type { Mode } from '../policy/documents.js';
import type { Policy } from '../policy/drift-policy.js';
import type { DriftRecord, EarlierValue } from '../policy/drift-record.js';
import type { Place } from '../util/errors.js';
import type { Json } from '../util/json.js';
import type { Hold } from './break-glass/hold.js';
import type { WindowChange, WindowRefusal } from './break-glass/request.js';
import type { Window } from './break-glass/window.js';
import type { Action } from './write.js';

export const DECISIONS = ['allow', 'annotate', 'deny'] as const;
export type Decision = (typeof DECISIONS)[number];

export const REASONS = [
  'guardrail',
  'unmanaged',
  'control-plane',
  'sync-held',
  'gitops',
  'no-change',
  'delegated',
  'matches-git',
  'hand-managed',
  'break-glass',
  'foreign-manager',
  'manual-change',
  'internal-error',
] as const;
export type Reason = (typeof REASONS)[number];

export type AllowReason =
  'unmanaged' | 'control-plane' | 'gitops' | 'no-change' | 'delegated' | 'matches-git' | 'hand-managed';

/** What the rules say about a write. */
export type Ruling =
  | { reason: AllowReason; decision: 'allow' }
  | { reason: 'sync-held'; decision: Decision; window: Window }
  | { reason: 'break-glass'; decision: 'allow' | 'annotate'; window: Window }
  | { reason: 'internal-error'; decision: 'allow' | 'deny' }
  | GuardrailRuling
  | DriftRuling;

export interface GuardrailRuling {
  reason: 'guardrail';
  decision: 'allow' | 'deny';
  breached: GuardrailViolations;
  /** The ruling that the write would get without guardrails. */
  otherwise: Ruling;
}

interface DriftRuling {
  reason: 'foreign-manager' | 'manual-change';
  decision: Decision;
  unusableWindow: UnusableWindow | undefined;
  /** Set if the request asks for a window and does not get one. */
  windowRefusal?: WindowRefusal;
  /** When a Namespace or a CRD is deleted, the number of objects in it that the requester may not delete. */
  protectedCount?: number;
}

/** A window that covers the object, but has ended or belongs to someone else. */
export interface UnusableWindow extends Window {
  hasEnded: boolean;
}

/** The guardrail violations that a write adds or worsens. */
export interface GuardrailViolations {
  /** The strictest come first, and the list is limited in length. */
  violations: readonly ReportedViolation[];
  omitted: number;
  /** The manifest of the object in the request. */
  declared: Declared | undefined;
  /** The policy that names the controllers and the break-glass groups. */
  policy: Policy;
}

/** The object that was judged. It may be an autoscaler's target, or an object in a Namespace that is being deleted. */
interface Subject {
  action: Action;
  key: ObjectKey;
  /** Undefined if no policy protects the kind. */
  policy?: Policy;
  owner?: Owner;
  /** The Knative Service, workload or ApplicationSet through which the object is owned. */
  through?: ObjectKey;
  /** The manifest of the object, or of the one that it is owned through. */
  declared?: Declared;
  app?: AppState;
  /** The manifest of the app's own resource, such as a HelmRelease. */
  appManifest?: Declared;
  /** Set if the file that a message would point at is shared. */
  sharing?: Sharing;
  /** True if discovery is on, and the object's marker names an app that it has not found. */
  isAppUnknown?: boolean;
  /** True if the object looks like a copy. Sealing it would make it owned for good. */
  mayBeCopy?: boolean;
  /** True for an app that nothing owns. Sealing it would make it owned too. */
  isHandManaged?: boolean;
}

export interface Report {
  /** The offending changes come first, and the list is limited in length. */
  changes: readonly ReportedChange[];
  changeCount: number;
  offendingCount: number;
  /** The ownership markers on a new object that has no manifest in Git. */
  claims?: readonly string[];
  /** The first thing that the request makes a controller do, beyond what its changes show. */
  sideEffect?: SideEffect['type'];
  /** Warnings about a write that is admitted. */
  notes?: readonly string[];
  /** True if the write ends the drift that the old object's annotation records. */
  repaired?: boolean;
  /** What is left of that record, if it does not end. */
  remainingRecord?: DriftRecord;
  /** The paths of the offending changes that put recorded fields back to their earlier values. */
  returns?: readonly string[];
  /** The values that the other offending changes replace. It is set only if the write is to be recorded. */
  earlier?: readonly EarlierValue[];
  /** Set while a window holds syncs of the object. */
  hold?: Hold;
  /** True if the write agrees with our rendering where the controller does not. */
  isRenderMismatch?: boolean;
  /** True if the old object had changed since admission last saw it. A denial does not check. */
  sealBroken?: boolean;
}

/** A change with its values masked. An undefined value means that the field is unset. */
export interface ReportedChange {
  path: string;
  from?: Json;
  to?: Json;
  git?: Json;
  /** Where to make the change in Git. */
  place?: Place;
}

/** Something that a request makes a controller do, and the field that causes it. */
export interface SideEffect {
  type: 'local-sync' | 'other-source' | 'other-revision' | 'cascading-delete' | 'new-revision';
  change: ReportedChange;
}

/** A request can open or close a window, or break a guardrail, whichever rule decides it. */
export type Verdict = Ruling & Subject & Report & { windowChange?: WindowChange; breached?: GuardrailViolations };

/** Returns true if enforce mode denies a request for this reason. */
export function isViolation({ reason }: { reason?: string }): boolean {
  return reason === 'manual-change' || reason === 'foreign-manager' || reason === 'sync-held' || reason === 'guardrail';
}

export function isDrift<T extends Ruling>(ruling: T): ruling is T & DriftRuling {
  return ruling.reason === 'manual-change' || ruling.reason === 'foreign-manager';
}

/** Returns the ruling on the write as drift, even if a guardrail took precedence over it. */
export function driftOf(ruling: Ruling): DriftRuling | undefined {
  if (ruling.reason === 'guardrail') return driftOf(ruling.otherwise);
  return isDrift(ruling) ? ruling : undefined;
}

/** Returns the window that admits the change or blocks the sync. */
export function windowOf(ruling: Ruling): Window | undefined {
  if (ruling.reason === 'guardrail') return ruling.decision === 'deny' ? undefined : windowOf(ruling.otherwise);
  return ruling.reason === 'break-glass' || ruling.reason === 'sync-held' ? ruling.window : undefined;
}

/** Returns the policy or guardrail whose mode decided. */
export function governingOf(verdict: Verdict): { name?: string; mode?: Mode } {
  const strictest = verdict.reason === 'guardrail' ? verdict.breached.violations[0] : undefined;
  return strictest ? { name: strictest.guardrail, mode: strictest.mode } : (verdict.policy ?? {});
}
