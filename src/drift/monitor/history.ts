// Carries causes over from an object's previous inspection. The object's own evidence does not last: the next write
// seals it again, and the next commit makes Git look newer.
import type { Declared } from '../../baseline/declared.js';
import { type Form, formAt } from '../../compare/form.js';
import { hashOf } from '../../compare/hash.js';
import type { Path } from '../../compare/path.js';
import { sealedForm } from '../../compare/seal.js';
import { latestOf, timeOf } from '../../kube/field-managers.js';
import { overall } from '../cause.js';
import type { Evidence } from '../evidence.js';
import { type Inspection, mayAwaitSync } from '../inspect.js';
import type { Attribution, Finding, FoundChange } from '../report.js';

/** Hashes that distinguish values which look the same when masked. They never leave the process. */
interface FieldState {
  path: Path;
  git: string;
  live: string;
  attribution: Attribution;
}

export interface History {
  /** These are keyed by the path of each change. */
  fields: ReadonlyMap<string, FieldState>;
  /** The hash of the object's content, if it has changed in fields that are not known. */
  unlisted?: string;
  /** The time of the object's latest write. */
  writtenAt: number;
  /** The field manager of a write that is known to be coming. */
  nextWriter?: string;
}

export interface Flip {
  path: string;
  writer: string;
}

const UNKNOWN_WRITER = 'an unknown writer';

function hashAt(form: Form | undefined, path: Path): string {
  const value = formAt(form, path);
  return value === undefined ? '' : hashOf(value);
}

/** `former` is the manifest that the object was last compared with. */
export function withHistory(
  inspection: Inspection,
  history: History | undefined,
  former: Declared | undefined,
): { finding: Finding | undefined; history: History; flips: Flip[] } {
  const { declared, finding, evidence, changes } = inspection;
  const fields = new Map<string, FieldState>();
  if (!evidence) return { finding, history: { fields, writtenAt: 0 }, flips: [] };

  const mayBePending = mayAwaitSync(inspection);
  const hasNewManifest = mayBePending && finding && former && former.manifest !== declared?.manifest;
  const formerGit = hasNewManifest ? evidence.catalog.formOf(former.manifest) : undefined;
  const flips: Flip[] = [];
  const found = (finding?.changes ?? []).map((change, index): FoundChange => {
    const path = changes[index]?.path ?? [];
    const [git = '', live = ''] = [evidence.git, evidence.live].map((form) => hashAt(form, path));
    const earlier = history?.fields.get(change.path);
    let attribution = overall([change]);
    if (earlier?.live === live) {
      if (stillHolds(earlier.attribution, change, mayBePending)) attribution = earlier.attribution;
    } else if (formerGit && !earlier && !change.override && hashAt(formerGit, path) === live)
      attribution = overall([{ cause: 'pending-sync' }]);
    else flips.push({ path: change.path, writer: nameOf(change) });
    fields.set(change.path, { path, git, live, attribution });
    return { ...change, ...attribution };
  });
  for (const [text, { path, live }] of history?.fields ?? []) {
    const isReverted = history && !fields.has(text) && hashAt(evidence.live, path) !== live;
    if (isReverted) flips.push({ path: text, writer: reverterOf(path, evidence, history) });
  }
  return {
    finding: finding && {
      ...finding,
      ...overall(finding.hasUnlistedChanges ? [...found, finding] : found),
      changes: found,
    },
    history: {
      fields,
      unlisted:
        finding?.hasUnlistedChanges && hashOf(sealedForm(evidence.object, inspection.key, evidence.catalog) ?? null),
      writtenAt: timeOf(latestOf(evidence.writers)),
    },
    flips,
  };
}

/** An override begins and ends with its app, and with no write to the object. */
function stillHolds({ cause, user }: Attribution, now: Attribution, mayBePending: boolean): boolean {
  // A scale names no user, but the first sync that holds it does.
  if (now.user && !user && now.cause === cause) return false;
  if (cause === 'pending-sync') return mayBePending && !now.override;
  return cause !== 'override' && (cause !== 'unknown' || !now.override);
}

export function isSame({ fields: before, unlisted }: History, { fields: after, unlisted: now }: History): boolean {
  const isKnown = ([path, { git, live }]: [string, FieldState]): boolean =>
    before.get(path)?.git === git && before.get(path)?.live === live;
  return unlisted === now && before.size === after.size && [...after].every(isKnown);
}

function nameOf({ manager = UNKNOWN_WRITER, user }: Attribution): string {
  return user ? `${manager} (${user})` : manager;
}

/**
 * A removed field has no manager. If the manager that applies Git has written since, assume that it removed the field.
 */
function reverterOf(path: Path, evidence: Evidence, { nextWriter, writtenAt }: History): string {
  const { syncer, live } = evidence;
  const owner = formAt(live, path) === undefined ? undefined : evidence.ownerOf({ path, type: 'altered' });
  return owner?.manager ?? nextWriter ?? (syncer && timeOf(syncer) >= writtenAt ? syncer.manager : UNKNOWN_WRITER);
}
