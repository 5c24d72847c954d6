// Writes the denial that a developer reads in kubectl: the owner, each field, and where in Git to make the change.

import type { AppState } from '../baseline/apps.js';
import { type Declared, describeRevision, placeOfManifest, type Rendering, renderingOf } from '../baseline/declared.js';
import { describeSharing } from '../baseline/sharing.js';
import { showValues } from '../compare/mask.js';
import { describeGuardrails, describeViolation } from '../guardrails/evaluate.js';
import { ARGOCD_SERVER_SUFFIX, appKindOf } from '../kube/app-kinds.js';
import { RESTORE_MANAGER } from '../kube/field-managers.js';
import type { MetadataKey, Owner } from '../kube/gitops-markers.js';
import { describeObject, kindId } from '../kube/key.js';
import { isKnativeChild, isPodOrReplicaSet, KNATIVE_REVISION } from '../kube/parents.js';
import type { Mode } from '../policy/documents.js';
import { isAutomation } from '../policy/drift-policy.js';
import { formatPlace, type Place } from '../util/errors.js';
import { objectAt, objectsAt, stringAt } from '../util/json.js';
import { formatAge, plural, printable, quote, shorten } from '../util/text.js';
import { emergencyLines, heldSyncLines, refusalLine } from './break-glass/messages.js';
import { deletesContents } from './decide.js';
import { lostMarkers } from './keep-markers.js';
import { proposeLines } from './propose-line.js';
import { placeToEdit } from './report.js';
import type { AdmissionRequest } from './review.js';
import { driftOf, type GuardrailRuling, type ReportedChange, type SideEffect, type Verdict } from './verdict.js';

const MAX_SHOWN_CHANGES = 10;
const MAX_LINE = 700;
const MAX_PROBLEM = 200;

const TOOLS: Record<Owner['tool'], { title: string; unit?: string }> = {
  argocd: { title: 'Argo CD', unit: 'application' },
  flux: { title: 'Flux' },
  'config-sync': { title: 'Config Sync', unit: 'manager' },
  fleet: { title: 'Fleet', unit: 'release' },
  gitops: { title: 'GitOps' },
  git: { title: 'Git' },
};

const COMMIT_IT = 'Commit the change, or revert the commit, and then ask for an ordinary sync.';

const SIDE_EFFECTS: Record<SideEffect['type'], { what: string; instead: string }> = {
  'local-sync': { what: 'would be synced from local files, and not from Git', instead: COMMIT_IT },
  'other-source': { what: 'would be synced from other sources or settings than its spec has', instead: COMMIT_IT },
  'other-revision': { what: 'would be synced to another revision than its spec names', instead: COMMIT_IT },
  'cascading-delete': {
    what: 'would take everything that it deploys with it, because of this setting',
    instead: 'Remove those objects in Git first. To keep them, change that setting, and then delete it.',
  },
  'new-revision': {
    what: 'pins its traffic to Revisions by name, and this restart would use up the next name',
    instead: 'To restart it, delete its Pods.',
  },
};

/** `staleFor` is the age of the baseline in milliseconds, given only while Git cannot be read. */
export function explainVerdict(request: AdmissionRequest, verdict: Verdict, staleFor?: number): string[] {
  const lines = linesFor(request, verdict);
  if (verdict.reason === 'guardrail') return lines.map(sanitize);
  if (staleFor === Infinity) {
    lines.push('driftgate has no baseline: Git, or a file in it, has been unreadable since it started.');
  } else if (staleFor !== undefined) {
    lines.push(`driftgate cannot load the latest commit; what it knows of Git is ${formatAge(staleFor)} old.`);
  }
  return lines.map(sanitize);
}

export function sanitize(line: string): string {
  return withoutFluxTriggers(printable(shorten(line, MAX_LINE)));
}

function linesFor(request: AdmissionRequest, verdict: Verdict): string[] {
  const { reason, key } = verdict;
  if (reason === 'internal-error') return internalError(request, verdict);
  if (reason === 'guardrail') return guardrailDenial(request, verdict);
  const refusal = driftOf(verdict)?.windowRefusal;
  if (refusal)
    return [refusalLine(key, refusal.problem), ...(isKnativeChild(key) ? windowLines(request, verdict) : [])];
  if (reason === 'sync-held') {
    const [first, last] = heldSyncLines(key, verdict.window);
    return [first, ...changeLines(verdict), last];
  }
  return [
    headline(request, verdict),
    ...changeLines(verdict),
    ...wayOut(request, verdict),
    ...(reason === 'manual-change' ? proposeLines(request, verdict) : []),
    ...markerNotes(request, verdict),
    ...baselineNotes(request, verdict),
    ...advice(request, verdict),
    ...(reason === 'manual-change' ? windowLines(request, verdict) : []),
  ];
}

/** Only what the gate mutates can have a window, so a Pod's or a Revision's goes on the object that it is made from. */
function windowLines(request: AdmissionRequest, verdict: Verdict): string[] {
  const { key, through, action } = verdict;
  if (through && (isPodOrReplicaSet(key) || isKnativeChild(key))) {
    return emergencyLines({ ...verdict, key: through }, deletesContents(request));
  }
  const lines = emergencyLines(verdict, action === 'create' || deletesContents(request));
  const isRelayed = lines.length > 0 && appKindOf(key) && request.user.username.endsWith(ARGOCD_SERVER_SUFFIX);
  return isRelayed
    ? [...lines, "Then use kubectl or `argocd --core`: Argo CD's server writes under its own account, not yours."]
    : lines;
}

/** Describes the violations of guardrails in these modes, if there are any. */
export function guardrailLines({ key }: AdmissionRequest, { breached }: Verdict, ...modes: Mode[]): string[] {
  const violations = breached?.violations.filter(({ mode }) => modes.includes(mode)) ?? [];
  if (!breached || violations.length === 0) return [];
  const isCut = breached.omitted > 0 && violations.at(-1) === breached.violations.at(-1);
  return [
    `${describeObject(key)} breaks the ${describeGuardrails(violations)}.`,
    ...violations.map((each) => `  ${describeViolation(each)}`),
    ...(isCut ? [`  ... and ${plural(breached.omitted, 'more violation')}`] : []),
  ];
}

function guardrailDenial(request: AdmissionRequest, verdict: Verdict & GuardrailRuling): string[] {
  const { breached, owner, action, offendingCount } = verdict;
  const [first] = breached.violations;
  if (!first) return [];
  const { declared, policy } = breached;
  const mayBreakGlass = first.mode === 'enforce' && !isAutomation(policy, request.user);
  const isNamespaceWide = !owner || action === 'create' || action === 'autoscale';
  return [
    ...guardrailLines(request, verdict, first.mode),
    ...(offendingCount > 0 && !driftOf(verdict)?.windowRefusal ? [`Besides, ${headline(request, verdict)}`] : []),
    ...(declared && first.file ? editLines(declared, verdict) : []),
    ...(mayBreakGlass ? emergencyLines({ ...verdict, policy, key: request.key }, isNamespaceWide) : []),
  ];
}

/** `verdict` is the verdict on the request before it was corrected. */
export function correctionLines(verdict: Verdict, isDryRun = false): string[] {
  return [
    `driftgate ${isDryRun ? 'would put' : 'put'} Git's image back: ${describeObject(verdict.key)} ${managedBy(verdict)}; change it in Git.`,
    ...verdict.changes.slice(0, Math.min(verdict.offendingCount, MAX_SHOWN_CHANGES)).map(({ path, to, git }) => {
      const [asked, kept] = showValues([to, git]);
      return `  ${path}: ${kept}, not ${asked}`;
    }),
    ...whereToChange(verdict),
  ];
}

export function keptMarkersLine(keys: readonly MetadataKey[], { key }: Verdict): string {
  const names = keys.map((each) => each.key).join(', ');
  return `driftgate kept ${names} on ${describeObject(key)}: the tool that deploys it tracks it that way.`;
}

/** Mutation keeps a marker that a whole manifest lacks, so a denial means that it was aimed at, or mutation is off. */
function markerNotes(request: AdmissionRequest, verdict: Verdict): string[] {
  const names = lostMarkers(request, verdict).map(({ key }) => key);
  if (names.length === 0) return [];
  return [
    `${ownerOf(verdict)} tracks it by ${names.join(', ')}, which Git's file lacks and nobody may remove by hand.`,
    "To apply that file while driftgate's mutating webhook is off, add the live values to your copy, or ask for a sync.",
  ];
}

export function describeOwner({ tool, name }: Owner): string {
  const { title, unit } = TOOLS[tool];
  return name ? `${title} (${unit ? `${unit} ` : ''}${shorten(name, 100)})` : title;
}

/** Names the other files that determine the rendered value at `place`. */
function describeRendering(rendering: Rendering | undefined, place: string): string {
  if (rendering?.values?.length) return ` or its values (${rendering.values.join(', ')})`;
  return rendering?.tool === 'kustomize' && !place.startsWith(rendering.entry) ? ` (through ${rendering.entry})` : '';
}

function ownerOf({ owner }: Verdict): string {
  return describeOwner(owner ?? { tool: 'git' });
}

function managedBy(verdict: Verdict): string {
  return verdict.owner?.tool === 'git' ? 'is declared in Git' : `is managed by ${ownerOf(verdict)}`;
}

function headline(request: AdmissionRequest, verdict: Verdict): string {
  const { action, through } = verdict;
  const protectedCount = driftOf(verdict)?.protectedCount;
  const object = describeObject(verdict.key);
  const managed = managedBy(verdict);
  if (protectedCount && kindId(verdict.key) !== kindId(request.key)) {
    const example = verdict.isHandManaged ? 'would delete what it deploys' : managed;
    const contents = `${plural(protectedCount, 'GitOps-owned object')}: ${object} ${example}`;
    return `${describeObject(request.key)} holds ${contents}. Remove what it holds in Git first.`;
  }
  const sideEffect = sideEffectOf(verdict);
  if (sideEffect) return `${object} ${sideEffect.what}.`;
  if (through) {
    return `${object} belongs to ${describeObject(through)}, which ${managed}; change that ${through.kind} in Git.`;
  }
  if (verdict.claims) return `${object} would be marked as managed by ${ownerOf(verdict)}; create it in Git.`;
  if (action === 'delete') return `${object} ${managed}; delete it in Git.`;
  if (action === 'autoscale') return `${object} ${managed}; add or change its autoscaler in Git.`;
  return `${object} ${managed}; change it in Git.`;
}

function wayOut(request: AdmissionRequest, verdict: Verdict): string[] {
  const instead = !deletesContents(request) && sideEffectOf(verdict)?.instead;
  if (!instead) return whereToChange(verdict);
  return instead === COMMIT_IT ? [...specLines(verdict), instead] : [instead];
}

/** Names the owner and the file of an Application whose sync would depart from its spec. */
function specLines(verdict: Verdict): string[] {
  const { declared, isHandManaged } = verdict;
  if (isHandManaged) return [];
  const place = declared && placeOfManifest(declared);
  const where = place ? `; its spec is at ${formatPlace(place)} in ${describeRevision(declared.source)}` : '';
  return [`It ${managedBy(verdict)}${where}.`];
}

/** Deleting an owned app is refused whether or not it cascades, so it gets the usual words. */
function sideEffectOf({ sideEffect, isHandManaged }: Verdict): (typeof SIDE_EFFECTS)[SideEffect['type']] | undefined {
  return sideEffect && (sideEffect !== 'cascading-delete' || isHandManaged) ? SIDE_EFFECTS[sideEffect] : undefined;
}

function changeLines(verdict: Verdict): string[] {
  const shown = verdict.changes.slice(0, Math.min(verdict.offendingCount, MAX_SHOWN_CHANGES));
  const lines = shown.map((change) => `  ${shorten(change.path, 300)}: ${transition(change, verdict)}`);
  const hidden = verdict.offendingCount - shown.length;
  return hidden > 0 ? [...lines, `  ... and ${plural(hidden, 'more change')}`] : lines;
}

function transition(change: ReportedChange, { action, declared, through }: Verdict): string {
  const [from, to, git] = showValues([change.from, change.to, change.git]);
  if (action === 'delete') return `${from}`;
  const inGit = declared && !through && 'git' in change ? ` (Git: ${git === '(unset)' ? 'unset' : git})` : '';
  return action === 'create' ? `${to}${inGit}` : `${from} -> ${to}${inGit}`;
}

function whereToChange(verdict: Verdict): string[] {
  return verdict.declared ? editLines(verdict.declared, verdict) : [whereWithoutManifest(verdict)];
}

function whereWithoutManifest(verdict: Verdict): string {
  const { claims, app } = verdict;
  if (claims) return `Or, to create it by hand, leave out ${claims.join(', ')}.`;
  if (app?.key.kind === 'HelmRelease') return editAppLine(app, verdict.appManifest);
  if (verdict.owner?.tool === 'git') return 'Edit it in Git.';
  return `Edit it in the repository that ${ownerOf(verdict)} syncs; driftgate has no manifest for it.`;
}

function editLines(declared: Declared, verdict: Verdict): string[] {
  const { app, appManifest, sharing } = verdict;
  const at = placeToEdit(verdict);
  if (app?.id === declared.source.name && isSetByApp(app, appManifest, declared, at))
    return [editAppLine(app, appManifest)];
  const source = describeRevision(declared.source);
  if (!at) return [`Edit it in ${source}.`];
  const place = formatPlace(at);
  const editFile = `Edit ${place}${describeRendering(renderingOf(declared), place)} in ${source}.`;
  if (!sharing) return [editFile];
  const shared = `${place} is ${describeSharing(sharing)}${sharing.with.length > 0 ? ': an edit there applies to all of them' : ''}.`;
  if (!sharing.overlay) return [editFile, shared];
  return [
    app?.id === sharing.overlay ? editAppLine(app, appManifest) : `Edit ${sharing.overlay} in ${source}.`,
    shared,
  ];
}

/** Returns true if the place to change the value is the app's own resource, and not a file that the app deploys. */
function isSetByApp(
  app: AppState,
  appManifest: Declared | undefined,
  declared: Declared,
  at: Place | undefined,
): boolean {
  // A value that the app overrides has the app's name for a file.
  if (app.key.kind === 'HelmRelease' || at?.file === app.id) return true;
  if (app.tool !== 'argocd' || renderingOf(declared)?.tool !== 'helm') return false;
  const spec = objectAt(appManifest?.manifest, 'spec');
  if (spec) return [spec.source, ...objectsAt(spec, 'sources')].some((source) => stringAt(source, 'chart'));
  // A chart from a chart repository has a version or a digest where one from Git has a commit.
  return !/^[\da-f]{40,64}$/.test(declared.source.revision ?? '');
}

function editAppLine({ id }: AppState, manifest: Declared | undefined): string {
  const place = manifest && placeOfManifest(manifest);
  if (!place) return `Edit ${id}, which deploys it.`;
  return `Edit ${id} at ${formatPlace(place)} in ${describeRevision(manifest.source)}.`;
}

/** Explains a denial that is due to what driftgate knows, or does not know, of the object's app. */
function baselineNotes({ tool }: AdmissionRequest, verdict: Verdict): string[] {
  const { app, declared, action, returns } = verdict;
  const lines: string[] = [];
  if (app?.problem && !app.basis && !declared)
    lines.push(`${app.id} has no baseline: ${shorten(app.problem, MAX_PROBLEM)}`);
  if (verdict.isRenderMismatch) {
    lines.push(
      "driftgate's rendering of Git differs here from what the controller applied, so the controller's stands.",
    );
  }
  if (!declared && action === 'update' && (returns?.length || tool === RESTORE_MANAGER)) {
    lines.push(
      'The values to restore come from an annotation, not from Git, so this needs a break-glass window or a trusted account.',
    );
  }
  if (action === 'delete' && verdict.isAppUnknown && !declared) {
    lines.push(
      'Its app is not in this cluster. It may have been deleted, but it may also deploy from another cluster.',
    );
  }
  return lines;
}

function advice({ user }: AdmissionRequest, { policy, reason, action, declared, key }: Verdict): string[] {
  if (!policy) return [];
  const lines: string[] = [];
  if (action === 'delete' && kindId(key) === kindId(KNATIVE_REVISION)) {
    lines.push('Only a Revision that nothing routes to, and that Git does not pin, may be deleted by hand.');
  }
  if (!policy.allowGitValues && declared && action !== 'delete') {
    lines.push(`Policy "${policy.name}" lets only the GitOps controller apply changes, even those that Git holds.`);
  }
  if (reason === 'foreign-manager') {
    lines.push('This request comes from another GitOps tool; let one tool own the object.');
  }
  if (isAutomation(policy, user)) {
    lines.push(`If this account deploys it, add to its DriftPolicy: trust: [{users: [${quote(user.username)}]}]`);
  }
  return lines;
}

function internalError(request: AdmissionRequest, verdict: Verdict): string[] {
  return [
    `driftgate hit an internal error and could not check this change to ${describeObject(verdict.key)}, ` +
      `which is managed by ${ownerOf(verdict)}.`,
    `Make the change in Git, and tell the cluster's admins: the gate's log has the cause under uid ${request.uid}.`,
  ];
}

/** With `force` on, Flux deletes and recreates an object whose error contains these words, even inside a value. */
function withoutFluxTriggers(line: string): string {
  if (!line.includes('immutable')) return line;
  return line.replace(/(?<=is)\s(?=immutable)|(?<=immutable)\s(?=field)/g, '\\u0020');
}
