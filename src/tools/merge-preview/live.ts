// Scans the cluster for the hotfixes in the apps and sources that a merge changes.

import type { DesiredState } from '../../baseline/desired-state.js';
import type { LiveObjects } from '../../cluster/live-objects.js';
import type { Doubts } from '../../drift/doubts.js';
import { type Drifted, isDrifted } from '../../drift/inspect.js';
import type { Report } from '../../drift/report.js';
import { scan } from '../../drift/scan.js';
import { mayRead, type Scope } from '../../drift/scope.js';
import { describeObject, objectId } from '../../kube/key.js';
import { plural } from '../../util/text.js';
import type { Comparer } from './changes.js';
import { hotfixOf, syncUnitOf } from './hotfixes.js';
import type { Pair } from './pairs.js';
import type { Hotfix } from './report.js';
import type { Sides } from './side.js';

export interface Live {
  /** The context, or else the server. */
  name: string;
  cluster: LiveObjects;
  /** What the cluster should have before the merge. */
  desired: DesiredState;
  doubts: Doubts | undefined;
}

export interface Compared {
  sides: Sides;
  comparer: Comparer;
  /** The selected objects. */
  pairs: readonly Pair[];
  /** All that the merge changes, selected or not. */
  changed: readonly Pair[];
}

export interface LiveResult {
  hotfixes: Hotfix[];
  warnings: string[];
  errors: string[];
}

export async function findHotfixes(live: Live, { sides, comparer, pairs, changed }: Compared): Promise<LiveResult> {
  const unitsOf = ({ before, after }: Pair): string[] => [
    ...(before ? [syncUnitOf(before, sides.before)] : []),
    ...(after ? [syncUnitOf(after, sides.after)] : []),
  ];
  const synced = new Set(changed.flatMap(unitsOf));
  const sources = new Set(
    changed.flatMap(({ before, after }) => [before, after].flatMap((each) => each?.source.name ?? [])),
  );
  const byId = new Map(pairs.map((pair) => [objectId(pair.key), pair]));
  const added = new Set([...byId].flatMap(([id, { before }]) => (before ? [] : id)));
  // With these, a scan reads no more of the cluster than the selected objects' kinds, or their one namespace.
  const [namespace, ...others] = new Set(pairs.map(({ key }) => key.namespace));
  const scope: Scope = {
    targets: [],
    extra: false,
    sources,
    namespace: others.length > 0 ? undefined : namespace || undefined,
  };

  const ofBase = await scanOf(live, live.desired, scope);
  // What the merge adds may have been made by hand already.
  const ofAdded =
    sides.after && added.size > 0 ? await scanOf(live, sides.after.desired, { ...scope, ids: added }) : undefined;
  const found = [ofBase, ofAdded].flatMap((result) =>
    (result?.drifted ?? []).flatMap((drifted) => {
      const pair = byId.get(objectId(drifted.lineage?.owner.key ?? drifted.key));
      return pair && Boolean(pair.before) === (result === ofBase) ? { drifted, pair } : [];
    }),
  );
  const windows = [...ofBase.report.windows, ...(ofAdded?.report.windows ?? [])];
  const hotfixes = found.flatMap(({ drifted, pair }) => {
    const isSynced = unitsOf(pair).some((unit) => synced.has(unit));
    return hotfixOf(drifted, pair, { comparer, windows, isSynced }) ?? [];
  });

  const missing = found.filter(
    ({ drifted, pair }) => drifted.finding.status === 'missing' && pair.before && pair.after,
  );
  const unread = changed.filter(({ key }) => byId.has(objectId(key)) && !mayRead(live.desired.policies, key));
  const warnings = [
    ...counted(
      missing.map(({ pair }) => pair),
      'of the base not in this cluster, which a sync would create',
    ),
    ...counted(unread, 'not checked for hotfixes, since no policy names Secrets'),
  ];
  const errors = [
    ...(live.desired.apps.discoveryProblems ?? []).map((problem) => `discovery is incomplete: ${problem}`),
    ...ofBase.report.errors.map(({ message }) => message),
    // The merge may also add the CRD that such an object needs.
    ...(ofAdded?.report.errors ?? []).flatMap(({ type, message }) => (type === 'not-served' ? [] : message)),
  ];
  return { hotfixes, warnings, errors: [...new Set(errors)] };
}

async function scanOf(
  { cluster, doubts }: Live,
  desired: DesiredState,
  scope: Scope,
): Promise<{ report: Report; drifted: Drifted[] }> {
  const drifted: Drifted[] = [];
  const report = await scan({
    cluster,
    doubts,
    desired: { ...desired, guardrails: [] },
    scope,
    sourceErrors: [],
    onInspection: (each) => isDrifted(each) && drifted.push(each),
  });
  return { report, drifted };
}

function counted(pairs: readonly Pair[], words: string): string[] {
  const names = pairs.map(({ key }) => describeObject(key)).sort();
  const listed = names.slice(0, 3).join(', ') + (names.length > 3 ? ', ...' : '');
  return names.length > 0 ? [`${plural(names.length, 'object')} ${words}: ${listed}`] : [];
}
