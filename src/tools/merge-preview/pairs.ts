// Matches each object before the merge with the same object after it. It does no I/O.

import { keyInCluster } from '../../baseline/baseline.js';
import { type Declared, definitionOf } from '../../baseline/declared.js';
import { customKindsIn } from '../../baseline/desired-state.js';
import { Catalog } from '../../compare/schema/catalog.js';
import { keyOf, type ObjectKey, objectId } from '../../kube/key.js';
import { groupBy } from '../../util/collections.js';
import type { Failure, Side, Sides } from './side.js';

export interface Pair {
  key: ObjectKey;
  before?: Declared;
  after?: Declared;
}

export interface Paired {
  pairs: Pair[];
  /** These seem to come or go, but may only be missing from a side that failed to render. */
  unchecked: Pair[];
  /** One for both sides, so that a CRD in the merge does not make its objects look different. */
  catalog: Catalog;
}

export function pairObjects({ before, after }: Sides, served?: Catalog): Paired {
  const snapshots = [before, after].flatMap((side) => side?.desired.baseline.snapshots ?? []);
  const catalog = new Catalog({
    inGit: snapshots.flatMap(customKindsIn),
    served: served?.describedKinds(),
  }).withKnative((after ?? before)?.desired.catalog.knative);
  const keyed = (side: Side | undefined, name: 'before' | 'after'): Pair[] =>
    (side?.objects ?? []).map((declared) => {
      const { defaultNamespace } = side?.desired.baseline.snapshotNamed(declared.source.name) ?? {};
      return { key: keyInCluster(keyOf(declared.manifest), defaultNamespace, catalog), [name]: declared };
    });
  const isElsewhere = ({ source }: Declared): boolean =>
    [before, after].some((side) => side?.elsewhere?.has(source.name));
  const groups = groupBy([...keyed(before, 'before'), ...keyed(after, 'after')], ({ key }) => objectId(key));

  // An app that fails takes its children with it, and an object may have moved into it, so any object may be its.
  const [hidesBefore, hidesAfter] = [failsAlone(before, after), failsAlone(after, before)];
  const isUnchecked = (pair: Pair): boolean => {
    if (!pair.before || !pair.after) return pair.before ? hidesAfter : hidesBefore;
    const [from, to] = [pair.before.source.name, pair.after.source.name];
    return from !== to && (hasFailed(after, from) || hasFailed(before, to));
  };
  const all = [...groups.values()].flatMap((group) => pairDeclarations(group, isElsewhere));
  return { pairs: all.filter((pair) => !isUnchecked(pair)), unchecked: all.filter(isUnchecked), catalog };
}

/** Overlays and apps may each have a version of one object. One that only moves between them is still the same. */
function pairDeclarations(group: readonly Pair[], isElsewhere: (declared: Declared) => boolean): Pair[] {
  const steps = [
    (each: Declared): string => `${each.source.name} ${definitionOf(each)?.file}`,
    (each: Declared): string => each.source.name,
    (each: Declared): string => (isElsewhere(each) ? each.source.name : ''),
  ];
  const pairs: Pair[] = [];
  let rest = group;
  for (const originOf of steps) {
    const alike = groupBy(rest, ({ before, after }) => originOf((before ?? after) as Declared));
    rest = [...alike.values()].flatMap((same) => {
      const [first, second] = same;
      if (same.length !== 2 || !first.before || !second?.after) return same;
      pairs.push({ ...first, ...second });
      return [];
    });
  }
  return [...pairs, ...rest];
}

export function isShared(failure: Failure, other: Side | undefined): boolean {
  return other?.failures.some(({ message }) => message === failure.message) ?? false;
}

function failsAlone(side: Side | undefined, other: Side | undefined): boolean {
  return side?.failures.some((failure) => !isShared(failure, other)) ?? false;
}

function hasFailed(side: Side | undefined, name: string): boolean {
  return side?.failures.some(({ of }) => of === name) ?? false;
}
