// Puts together what a merge would do to each cluster.

import { isAppNamed } from '../../baseline/discover/discovery.js';
import type { Merge } from '../../baseline/past/merge.js';
import { orderOf } from '../../drift/report-builder.js';
import { type Scope, selectsKey, selectsLabels } from '../../drift/scope.js';
import { describeObject, objectId } from '../../kube/key.js';
import { groupBy, sortedBy } from '../../util/collections.js';
import { DisplayableError } from '../../util/errors.js';
import { maskUrlCredentials } from '../../util/redact.js';
import { quote } from '../../util/text.js';
import { Comparer } from './changes.js';
import { findHotfixes, type Live } from './live.js';
import { isShared, type Pair, pairObjects } from './pairs.js';
import { type ObjectChange, OUTCOMES, type Preview, type PreviewError, type Subject } from './report.js';
import type { Side, Sides } from './side.js';

export interface PreviewInput {
  merge: Merge;
  clusters: readonly Sides[];
  scope: Scope;
  /** Selects one app or source. */
  app?: string;
  /** With it there is just one cluster. */
  live?: Live;
}

export async function previewMerge({ merge, clusters, scope, app, live }: PreviewInput): Promise<Preview> {
  const summary = { added: 0, changed: 0, mayChange: 0, removed: 0, unchanged: 0, unchecked: 0 };
  const preview: Preview = {
    ...{ v: 1, base: merge.base, head: merge.head, cluster: live?.name ?? null, summary },
    ...{ objects: [], violations: [], hotfixes: null, warnings: [], errors: [] },
  };
  const sources = app === undefined ? undefined : sourcesNamed(app, clusters);
  const isSelected = ({ key, before, after }: Pair): boolean =>
    selectsKey(scope, key) &&
    selectsLabels(scope, before?.manifest, after?.manifest) &&
    (!sources || [before, after].some((each) => each && sources.has(each.source.name)));
  const changedFiles = changedFilesOf(merge);

  for (const sides of clusters) {
    const { pairs: all, unchecked, catalog } = pairObjects(sides, live?.desired.catalog);
    const comparer = new Comparer(sides, catalog, merge.before.revision.location, changedFiles);
    const changes = new Map(all.map((pair) => [pair, comparer.changeOf(pair)]));
    const pairs = all.filter(isSelected);
    for (const pair of pairs) {
      const change = changes.get(pair);
      summary[countOf(change)]++;
      if (change) preview.objects.push(change);
      if (change) preview.violations.push(...comparer.newViolations(pair));
    }
    summary.unchecked += unchecked.filter(isSelected).length;
    const inEntry = (text: string): string => maskUrlCredentials(sides.entry ? `${sides.entry}: ${text}` : text);
    preview.errors.push(...errorsOf(sides, sources).map((each) => ({ ...each, message: inEntry(each.message) })));
    preview.warnings.push(...newClaims(pairs, sides).map(inEntry));
    if (!live) continue;

    const changed = all.filter((pair) => changes.get(pair));
    const { hotfixes, warnings, errors } = await findHotfixes(live, { sides, comparer, pairs, changed });
    preview.hotfixes = inOrder(hotfixes).sort((a, b) => OUTCOMES.indexOf(a.outcome) - OUTCOMES.indexOf(b.outcome));
    preview.warnings.push(...warnings);
    preview.errors.push(...errors.map((message): PreviewError => ({ side: 'cluster', message })));
  }
  if (changedFiles.size === 0) preview.warnings.push(`merging ${merge.head.ref} changes no file of ${merge.base.ref}`);
  return { ...preview, objects: inOrder(preview.objects), violations: inOrder(preview.violations) };
}

function countOf(change: ObjectChange | undefined): keyof Preview['summary'] {
  return change?.status === 'may-change' ? 'mayChange' : (change?.status ?? 'unchanged');
}

function inOrder<T extends Subject>(subjects: readonly T[]): T[] {
  return sortedBy(subjects, ({ entry, resource, app, renderedBy, file }) =>
    [entry, orderOf(resource), app, renderedBy, file].join('\0'),
  );
}

function changedFilesOf({ before, after }: Merge): Set<string> {
  const versions = groupBy([...before.files, ...after.files], ({ path }) => path);
  return new Set([...versions].flatMap(([path, [first, second]]) => (first.id === second?.id ? [] : path)));
}

function sourcesNamed(name: string, clusters: readonly Sides[]): Set<string> {
  const sides = clusters.flatMap(({ before, after }) => [before ?? [], after ?? []].flat());
  const names = sides.flatMap(({ desired: { apps, baseline }, failures }) => [
    ...(baseline.snapshotNamed(name) || failures.some(({ of }) => of === name) ? [name] : []),
    ...apps.all.flatMap((app) => (isAppNamed(app, name) ? app.id : [])),
  ]);
  if (names.length === 0) throw new DisplayableError(`no app is named ${quote(name)}, before the merge or after it`);
  return new Set(names);
}

/** What fails alike on both sides hides nothing of the selected apps, unless it is one of them. */
function errorsOf({ before, after }: Sides, selected: ReadonlySet<string> | undefined): PreviewError[] {
  const only = (side: Side | undefined, other: Side | undefined, name: PreviewError['side']): PreviewError[] =>
    (side?.failures ?? []).flatMap((each) => (isShared(each, other) ? [] : { side: name, message: each.message }));
  const shared = (after?.failures ?? []).filter(
    (each) => isShared(each, before) && (selected?.has(each.of ?? '') ?? true),
  );
  return [
    ...only(after, before, 'merged'),
    ...only(before, after, 'base'),
    ...shared.map(({ message }): PreviewError => ({ side: 'both', message })),
  ];
}

/** Two apps that deploy the same object to one cluster fight over it. */
function newClaims(pairs: readonly Pair[], { after: side }: Sides): string[] {
  const appOf = ({ after }: Pair): string | undefined =>
    after && !side?.elsewhere?.has(after.source.name) ? side?.desired.apps.named(after.source.name)?.id : undefined;
  return [...groupBy(pairs.filter(appOf), ({ key }) => objectId(key)).values()]
    .filter((claims) => claims.length > 1 && claims.some(({ before }) => !before))
    .map((claims) => `${describeObject(claims[0].key)} would be claimed by ${claims.map(appOf).join(' and ')}`);
}
