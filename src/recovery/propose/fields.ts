// Puts the fields that a dry run changes into the object's manifest, and leaves its other differences from Git out.

import type { Baseline } from '../../baseline/baseline.js';
import { type Change, diff, subtreeAt, touches, treeOf } from '../../compare/diff.js';
import { type Fields, formAt, isBranch, sizeOf } from '../../compare/form.js';
import { maskedValue } from '../../compare/mask.js';
import { formatPath, type Path } from '../../compare/path.js';
import { isReplicas } from '../../compare/seal.js';
import type { Evidence } from '../../drift/evidence.js';
import type { Inspection } from '../../drift/inspect.js';
import { objectId } from '../../kube/key.js';
import { groupBy } from '../../util/collections.js';
import { type Json, type JsonObject, stringifyJson } from '../../util/json.js';
import { MASK } from '../../util/redact.js';
import { INSEPARABLE, manifestWith, reasonIn } from '../adopt.js';
import { type FieldsNotSet, HAS_CREDENTIAL } from '../patch-job.js';
import type { Intent } from './intent.js';

/** Values are masked. `from` is the live value. */
export interface ProposedChange {
  path: string;
  from?: Json;
  to?: Json;
}

export interface Left {
  reason: string;
  changes: ProposedChange[];
}

export interface FieldEdit {
  /** Undefined if no change can go into it. */
  manifest?: JsonObject;
  proposed: ProposedChange[];
  /** The changes that give a field the value that Git has already. */
  inGit: ProposedChange[];
  left: Left[];
}

/** The fields that an earlier attempt has found no patch for. */
export type Unset = FieldsNotSet['fields'];

export type Compared = Inspection & Required<Pick<Inspection, 'declared'>> & { evidence: Evidence };

export function editFields(
  compared: Compared,
  { object, changes }: Intent,
  baseline: Baseline,
  unset: Unset,
): FieldEdit {
  const { key, declared, evidence, app, unsure = [] } = compared;
  const { catalog } = evidence;
  const [git, live, wanted] = [
    catalog.formOf(declared.manifest),
    catalog.formOf(evidence.object),
    catalog.formOf(object),
  ];
  const shown = (change: Change): ProposedChange => {
    const valueIn = (form: Fields): Json | undefined => maskedValue(key, form, change, git);
    return { path: formatPath(change.path), from: valueIn(live), to: valueIn(wanted) };
  };
  const missing = treeOf(diff(git, wanted));
  const doubtful = treeOf([...diff(git, evidence.git), ...unsure]);
  const drift = diff(git, live);
  const foreignItems = treeOf(drift.filter(({ path, type }) => type === 'added' && typeof path.at(-1) !== 'string'));
  const ownUnset = unset.filter((each) => objectId(each.key) === objectId(key));

  const reasonToLeave = (change: Change): string | undefined => {
    const { path } = change;
    if (stringifyJson([shown(change), maskedValue(key, git, change)]).includes(MASK)) return HAS_CREDENTIAL;
    const known = reasonIn(ownUnset, change);
    if (known) return known;
    if (touches(doubtful, path))
      return `${app?.id} may take this value from somewhere else than the files that we render`;
    if (isReplicas(path, key, catalog) && baseline.isAutoscaled(key))
      return 'an autoscaler in Git sets the count, so change its minimum or maximum';
    if (path.some((_, depth) => subtreeAt(foreignItems, path.slice(0, depth))?.differs))
      return 'it is part of an item that only the cluster has';
    // An index means another item in Git if the list's length differs there.
    const index = path.findIndex((step) => typeof step === 'number');
    const list = path.slice(0, index);
    const isShifted = index !== -1 && lengthAt(git, list) !== lengthAt(live, list);
    return isShifted ? 'this list has drifted, so adopt or restore it first' : undefined;
  };

  const needed = changes.filter(({ path }) => touches(missing, path));
  const inGit = changes.filter(({ path }) => !touches(missing, path)).map(shown);
  const byReason = groupBy(needed, (change) => reasonToLeave(change) ?? '');
  const taken = byReason.get('') ?? [];
  const left = [...byReason].flatMap(([reason, each]) => (reason ? { reason, changes: each.map(shown) } : []));
  if (taken.length === 0) return { proposed: [], inGit, left };
  const manifest = manifestWith(declared.manifest, taken, { object, catalog });
  if (manifest) return { manifest, proposed: taken.map(shown), inGit, left };
  return { proposed: [], inGit, left: [{ reason: INSEPARABLE, changes: taken.map(shown) }, ...left] };
}

function lengthAt(form: Fields, path: Path): number {
  const list = formAt(form, path);
  return isBranch(list) ? sizeOf(list) : 0;
}
