// Works out what the rules ask about one write: who owns the object, who is writing, and what changes.

import type { AppState } from '../baseline/apps.js';
import { isUnmanaged } from '../baseline/controller-value.js';
import type { Declared } from '../baseline/declared.js';
import { type Exemptions, exemptionsOf, exemptionsOfKind } from '../baseline/exemptions.js';
import { isLeftBehind, isMarkerOf, rightfulClaimOn } from '../baseline/owners.js';
import type { Change } from '../compare/diff.js';
import type { SharedForms } from '../compare/normalise.js';
import type { Catalog } from '../compare/schema/catalog.js';
import { isNamespace } from '../kube/key.js';
import { metadataKeyAt } from '../policy/automation-metadata.js';
import { isAutomation, type Policy } from '../policy/drift-policy.js';
import { hasEnded } from '../policy/grant.js';
import { includesUser, type User } from '../policy/identity.js';
import { guardingPolicyFor, noStricterThan } from '../policy/protection.js';
import { handManaged, onlySuspends, withoutRoundTrip } from './apps.js';
import { asMeant } from './as-meant.js';
import { type Hold, holdOver } from './break-glass/hold.js';
import { openedGrant, type WindowCommand } from './break-glass/request.js';
import { isUsableBy, type Window, windowsOver } from './break-glass/window.js';
import {
  changesAgainstController,
  changesIn,
  derivedVersionOf,
  unauthorisedChanges,
  type Versions,
  versionsOf,
  without,
  withoutExemptions,
} from './changes.js';
import type { DecisionContext } from './context.js';
import type { GuardrailFacts } from './guardrails.js';
import { deletesUnroutedRevision } from './knative.js';
import { sharedFormsFor } from './manifest-forms.js';
import { type Governance, type Ownership, ownershipOf } from './ownership.js';
import { type RecordedDrift, recordedDriftAfter } from './recorded-drift.js';
import { type Requester, requesterOf } from './requester.js';
import type { AdmissionRequest } from './review.js';
import { sideEffectsOf } from './side-effects.js';
import { tamperingIn } from './tampering.js';
import type { SideEffect, UnusableWindow } from './verdict.js';
import type { Write } from './write.js';

export interface Facts {
  request: AdmissionRequest;
  write: Write;
  /** Undefined if no policy protects the kind. */
  policy: Policy | undefined;
  /** Undefined if the object is not owned. */
  owned?: OwnedFacts;
  /** Set if the request adds or worsens a guardrail violation. */
  guardrails?: GuardrailFacts;
  /** What the request does to the object's window, if the object can have one. */
  windowCommand?: WindowCommand;
}

interface OwnedFacts {
  ownership: Ownership;
  app: AppState | undefined;
  requester: Requester;
  /** These still contain the fields that the policy ignores. */
  versions: Versions;
  shared: SharedForms;
  /** The changes to protected fields. */
  changes: readonly Change[];
  /** The changes that are not delegated to the requester. */
  undelegated: readonly Change[];
  /** The undelegated changes that are not allowed as a return to Git's value either. */
  offending: readonly Change[];
  /** True if the write agrees with our rendering where the controller, from the same inputs, does not. */
  isRenderMismatch: boolean;
  /** True if the write deletes a left-behind object, one that Git says not to create, or a Revision with no traffic. */
  isUnwanted: boolean;
  sideEffects: readonly SideEffect[];
  /** The names of driftgate's annotations that the request forges or removes. */
  tampering: readonly string[];
  recorded: RecordedDrift;
  ownWindow: Window | undefined;
  unusableWindow: UnusableWindow | undefined;
  hold: Hold | undefined;
}

export function factsOf(
  write: Write,
  request: AdmissionRequest,
  context: DecisionContext,
  command?: WindowCommand,
  { policy, ownership } = governanceOf(write, request.user, context),
): Facts {
  if (!policy || !ownership) {
    // A Namespace that is not owned can still contain owned objects, so it can have a window.
    return { request, write, policy, windowCommand: isNamespace(write.key) ? command : undefined };
  }

  const { user } = request;
  const { catalog, now } = context;
  const { declared, through } = ownership;
  const requester = requesterOf(user, write, policy, ownership, context);
  // Every other kind of requester may write the whole object, so its changes need no checking.
  const isRestricted = requester === 'other' || requester === 'other-gitops';
  const app = appOf(write, ownership, context);
  const exemptions =
    isRestricted && !through
      ? exemptionsFor(write, declared, app, isAutomation(policy, user), catalog)
      : exemptionsOfKind(write.key);
  const shared = sharedFormsFor(declared, catalog);
  const derived = isRestricted && through ? derivedVersionOf(write, context, shared) : undefined;
  const isPerson = requester === 'other' && !isAutomation(policy, user);
  const reading = { declared, isAutomation: isAutomation(policy, user), catalog, shared };
  const meant = isRestricted ? asMeant(write, reading) : write;
  const versions = {
    ...versionsOf(withoutRoundTrip(meant, declared), declared, context, shared, isPerson),
    ...derived,
  };
  const compared = withoutExemptions(without(versions, policy.ignore), exemptions);
  const changes = changesIn(compared);
  const isSync = requester === 'own-gitops';
  const sideEffects = isRestricted ? sideEffectsOf(write, declared, context) : [];

  const windows = windowsOver({ write, through: through?.key, opening: openedGrant(command) }, policy, context);
  const ownWindow = windows.find((window) => isUsableBy(window, user, policy, now));
  const other = ownWindow ? undefined : windows[0];

  const { undelegated, offending, isMismatched } = isRestricted
    ? sortChanges(changes, compared, { write, user, policy, ownership, app }, context)
    : NOTHING_OFFENDS;
  const isDelete = isRestricted && write.action === 'delete' && !through;
  // A parent does not determine every field, so it can show that drift has ended only when a write returns to it.
  const isReturn = undelegated.length > 0 && offending.length === 0;
  const againstRecord = derived && !isReturn ? { ...compared, git: undefined } : compared;
  const recorded = recordedDriftAfter(write, againstRecord, changes, isSync, catalog);
  // On-call must be able to stop a bad sync at once, so a suspension needs no window.
  const isOnCallSuspension =
    changes.length > 0 &&
    sideEffects.length === 0 &&
    includesUser(policy.breakGlass, user) &&
    onlySuspends(write, compared);
  const inForce = isOnCallSuspension ? noStricterThan('warn', policy) : policy;
  const mayStamp = inForce.mode === 'warn' || ownWindow !== undefined;
  const owned: OwnedFacts = {
    ownership,
    app,
    requester,
    versions,
    shared,
    changes,
    undelegated,
    offending,
    isRenderMismatch: isMismatched || (isRestricted && !write.before && isSurplus(declared, exemptions, context)),
    isUnwanted:
      (isDelete && (exemptions.mayBeMissing || isLeftBehind(context, write.key, write.before))) ||
      (through !== undefined && deletesUnroutedRevision(write, through.declared, context)),
    sideEffects,
    tampering: isRestricted ? tamperingIn({ write, user, catalog, shared, recorded, mayStamp }) : [],
    recorded,
    ownWindow,
    unusableWindow: other && { ...other, hasEnded: hasEnded(other, now) },
    hold: holdOver({ request, write, policy, declared, app, isSync, changes, windows, ownWindow }, context),
  };
  return { request, write, policy: inForce, owned, windowCommand: command };
}

interface SortedChanges extends Pick<OwnedFacts, 'undelegated' | 'offending'> {
  /** True if a change that returns to our rendering offends, because the controller applied another value. */
  isMismatched: boolean;
}

const NOTHING_OFFENDS: SortedChanges = { undelegated: [], offending: [], isMismatched: false };

function sortChanges(
  changes: readonly Change[],
  compared: Versions,
  {
    write,
    user,
    policy,
    ownership,
    app,
  }: Pick<OwnedFacts, 'ownership' | 'app'> & { write: Write; user: User; policy: Policy },
  context: DecisionContext,
): SortedChanges {
  const { declared, markerKeys } = ownership;
  const target = { key: write.key, manifest: declared?.manifest ?? write.before };
  const unauthorised = unauthorisedChanges(changes, compared, { target, policy, user, markerKeys });
  const { undelegated } = unauthorised;
  // An object that is recreated from Git needs its tool's markers, which Git does not have.
  const isMarker = ({ path }: Change): boolean => {
    const entry = metadataKeyAt(path);
    return entry !== undefined && app !== undefined && isMarkerOf(app, write.key, write.after, entry);
  };
  const offending =
    write.action === 'create' && declared && policy.allowGitValues
      ? unauthorised.offending.filter((change) => !isMarker(change))
      : unauthorised.offending;
  const mismatched =
    declared && write.before && offending.length < undelegated.length
      ? changesAgainstController(difference(undelegated, offending), declared, write.before, context)
      : [];
  return { undelegated, offending: [...mismatched, ...offending], isMismatched: mismatched.length > 0 };
}

function governanceOf(write: Write, user: User, context: DecisionContext): Governance {
  const policy = guardingPolicyFor(context.policies, write.key);
  return { policy, ownership: policy && (ownershipOf(write, user, policy, context) ?? handManaged(write.key)) };
}

/** The app that supplies the manifest comes first, so that a manifest is judged by its own app's rules. */
function appOf(
  { key, before, after }: Write,
  { declared, through }: Ownership,
  context: DecisionContext,
): AppState | undefined {
  const { apps, related } = context;
  if (apps.all.length === 0) return undefined;
  const [subject, live] = through ? [through, related.ancestor] : [{ key, declared }, before ?? after];
  return apps.named(subject.declared?.source.name) ?? rightfulClaimOn(context, subject.key, live).app;
}

function exemptionsFor(
  { key, before, after }: Write,
  declared: Declared | undefined,
  app: AppState | undefined,
  isAutomation: boolean,
  catalog: Catalog,
): Exemptions {
  const exemptions = exemptionsOf(declared ?? { key }, app, catalog, before, { object: after, isAutomation });
  // A tool that creates an object once, and then leaves it alone, still decides what it starts as.
  return !before && exemptions.isExempt && !exemptions.mayBeMissing ? exemptionsOfKind(key) : exemptions;
}

/** Returns true if we render an object that the controller, from the same inputs, does not. */
function isSurplus(declared: Declared | undefined, { mayBeMissing }: Exemptions, context: DecisionContext): boolean {
  return declared !== undefined && !mayBeMissing && isUnmanaged(context, declared);
}

function difference(all: readonly Change[], some: readonly Change[]): Change[] {
  const excluded = new Set(some);
  return all.filter((change) => !excluded.has(change));
}
