// Filters, sorts and pages the objects of all clusters.

import { gravityRank } from '../../drift/gravity.js';
import { sortedBy } from '../../util/collections.js';
import type { ObjectList, ObjectQuery, ObjectRow, ObjectSort } from '../api.js';
import { countsOf, STATES } from './cluster-view.js';

export const MAX_LIMIT = 500;
const DEFAULT_LIMIT = 100;
/** Text that sorts after any name, for the rows that have no value. */
const LAST = '\uffff';
const END_OF_TIME = 9e15;

const SORT_KEYS: Record<ObjectSort, (row: ObjectRow) => string> = {
  gravity,
  name: ({ resource }) => resource.name,
  kind: ({ resource }) => resource.kind,
  namespace: ({ resource }) => resource.namespace ?? LAST,
  cluster: ({ cluster }) => cluster,
  app: ({ app }) => app ?? LAST,
  changed: ({ changedAt }) => String(END_OF_TIME - (Date.parse(changedAt ?? '') || 0)),
};
export const SORTS = Object.keys(SORT_KEYS);

/** Drift comes first, in the order of the reports. */
function gravity({ state, cause, violations }: ObjectRow): string {
  const isDrift = state === 'missing' || state === 'drifted' || state === 'extra';
  const rank = isDrift && cause ? String(gravityRank({ cause, status: state })).padStart(4, '0') : '9999';
  return `${rank}${STATES.indexOf(state)}${violations > 0 ? 0 : 1}`;
}

export function listObjects(byCluster: ReadonlyMap<string, readonly ObjectRow[]>, query: ObjectQuery): ObjectList {
  const { cluster, app, namespace, kind, cause, sort = 'gravity', limit = DEFAULT_LIMIT } = query;
  const all = cluster ? (byCluster.get(cluster) ?? []) : [...byCluster.values()].flat();
  const words = query.q?.toLowerCase().split(/\s+/).filter(Boolean) ?? [];
  const found = all.filter(
    (row) =>
      (!app || row.app === app) &&
      (!namespace || row.resource.namespace === namespace) &&
      (!kind || row.resource.kind === kind) &&
      (!cause || row.cause === cause) &&
      hasWords(row, words),
  );
  const states = query.state?.split(',');
  const rows = sortedBy(
    states ? found.filter(({ state }) => states.includes(state)) : found,
    (row) =>
      `${SORT_KEYS[sort](row)}\0${row.cluster}\0${row.resource.namespace ?? ''}\0${row.resource.name}\0${row.id}`,
  );
  if (query.order === 'desc') rows.reverse();
  const lastPage = Math.max(0, Math.ceil(rows.length / limit) - 1) * limit;
  const offset = (query.offset ?? 0) < rows.length ? (query.offset ?? 0) : lastPage;
  const valuesOf = (pick: (row: ObjectRow) => string | undefined): string[] =>
    [...new Set(all.map(pick))].filter((value) => value !== undefined).sort();
  return {
    rows: rows.slice(offset, offset + limit),
    total: rows.length,
    offset,
    counts: countsOf(found),
    choices: {
      clusters: [...byCluster.keys()].sort(),
      apps: valuesOf((row) => row.app),
      namespaces: valuesOf(({ resource }) => resource.namespace),
      kinds: valuesOf(({ resource }) => resource.kind),
    },
  };
}

function hasWords({ resource, app = '', cluster, user = '' }: ObjectRow, words: readonly string[]): boolean {
  if (words.length === 0) return true;
  const text = `${resource.kind} ${resource.namespace ?? ''}/${resource.name} ${app} ${cluster} ${user}`.toLowerCase();
  return words.every((word) => text.includes(word));
}
