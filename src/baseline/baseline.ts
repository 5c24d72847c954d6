// The objects of all sources, by key. A baseline never changes, so replacing it is atomic.
import type { Catalog } from '../compare/schema/catalog.js';
import { describeObject, keyOf, kindId, type ObjectKey, objectId } from '../kube/key.js';
import { scaleTargetOf } from '../kube/workloads.js';
import { indexByEach } from '../util/collections.js';
import { DisplayableError, formatPlace } from '../util/errors.js';
import type { JsonObject } from '../util/json.js';
import type { Apps } from './apps.js';
import { type Declared, type DeclaredRef, definitionOf, type Revision, type Snapshot } from './declared.js';
import { filesReadBy } from './declared-files.js';

/** Two manifests that declare the same object. The one that comes first in the configuration is used. */
export interface Conflict {
  used: Declared;
  ignored: Declared;
}

/** Where one manifest belongs in the cluster. */
interface Placement {
  key: ObjectKey;
  id: string;
  /** Undefined if the catalog lacks the kind. */
  namespaced: boolean | undefined;
  /** The id of the workload that it scales, if it is an autoscaler. */
  scaleTarget: string | undefined;
}

/** Returns the key that an object has in the cluster, given the one that is written in its manifest. */
export function keyInCluster(key: ObjectKey, defaultNamespace: string | undefined, catalog: Catalog): ObjectKey {
  // The API server drops `metadata.namespace` from a cluster-scoped object.
  const isClusterScoped = catalog.kind(key)?.namespaced === false;
  return { ...key, namespace: isClusterScoped ? '' : key.namespace || defaultNamespace || 'default' };
}

function placementOf(manifest: JsonObject, { defaultNamespace }: Snapshot, catalog: Catalog): Placement {
  const key = keyInCluster(keyOf(manifest), defaultNamespace, catalog);
  const namespaced = catalog.kind(key)?.namespaced;
  const target = scaleTargetOf(manifest, key.namespace);
  return { key, id: objectId(key), namespaced, scaleTarget: target && objectId(target) };
}

/** One source's objects, with their keys worked out. */
class SourceIndex {
  readonly objects: [id: string, declared: Declared][] = [];
  /** The objects whose kind has an unknown scope, each under the id that it has if the kind is cluster-scoped. */
  readonly ifClusterScoped: [id: string, declared: Declared][] = [];
  /** The ids of the workloads that this source's autoscalers target. */
  readonly autoscaled: string[] = [];
  /** The objects of its broken files. */
  readonly broken: DeclaredRef[];
  /** One placement of each kind, which shows the scope that the kind had then. */
  private readonly kinds = new Map<string, Placement>();
  private readonly placements = new Map<JsonObject, Placement>();

  /** A commit changes few manifests, so the placements of the others are taken from `previous`. */
  constructor(
    readonly snapshot: Snapshot,
    catalog: Catalog,
    previous: SourceIndex | undefined,
  ) {
    const { source, defaultNamespace, manifests } = snapshot;
    this.broken = (snapshot.errors ?? [])
      .flatMap(({ objects = [] }) => objects)
      .map((key) => ({ key: keyInCluster(key, defaultNamespace, catalog), source }));
    const known = previous?.snapshot.defaultNamespace === defaultNamespace ? previous?.placements : undefined;
    for (const { manifest, origin } of manifests) {
      const placement = known?.get(manifest) ?? placementOf(manifest, snapshot, catalog);
      const { key, id, namespaced, scaleTarget } = placement;
      this.placements.set(manifest, placement);
      this.kinds.set(kindId(key), placement);

      const declared = { key, manifest, origin, source };
      this.objects.push([id, declared]);
      if (scaleTarget) this.autoscaled.push(scaleTarget);
      if (namespaced === undefined) {
        const clusterKey = { ...key, namespace: '' };
        this.ifClusterScoped.push([objectId(clusterKey), { ...declared, key: clusterKey }]);
      }
    }
  }

  isValidUnder(catalog: Catalog): boolean {
    return [...this.kinds.values()].every(({ key, namespaced }) => catalog.kind(key)?.namespaced === namespaced);
  }
}

export class Baseline {
  readonly snapshots: readonly Snapshot[];
  readonly conflicts: Conflict[] = [];
  private readonly objects = new Map<string, Declared>();
  private readonly ifClusterScoped: ReadonlyMap<string, Declared>;
  private readonly autoscaled: ReadonlySet<string>;
  private readonly broken: ReadonlyMap<string, DeclaredRef>;
  /** The sources that read each path, in whichever repository. It is made when first needed. */
  private readers: Map<string, readonly Snapshot[]> | undefined;

  private constructor(
    private readonly indexes: ReadonlyMap<string, SourceIndex>,
    /** True while a source has never loaded, or has a broken file with unknown objects, so any object may be in Git. */
    readonly isPartial: boolean,
    isApp: (sourceName: string) => boolean,
  ) {
    const all = [...indexes.values()];
    this.snapshots = all.map(({ snapshot }) => snapshot);
    for (const { objects } of all) {
      for (const [id, declared] of objects) {
        const used = this.objects.get(id);
        // A hand-written source overrides a discovered app, and that is no conflict.
        if (!used) this.objects.set(id, declared);
        else if (isApp(used.source.name) || !isApp(declared.source.name))
          this.conflicts.push({ used, ignored: declared });
      }
    }
    this.ifClusterScoped = new Map(all.flatMap((each) => each.ifClusterScoped).reverse());
    this.autoscaled = new Set(all.flatMap((each) => each.autoscaled));
    this.broken = new Map(all.flatMap((each) => each.broken).map((ref) => [objectId(ref.key), ref]));
  }

  /** Indexes only the sources that differ from `previous`, and returns `previous` itself if none does. */
  static of(
    snapshots: readonly Snapshot[],
    isPartial: boolean,
    catalog: Catalog,
    apps: Apps,
    previous?: Baseline,
  ): Baseline {
    const indexes = snapshots.map((snapshot) => {
      const known = previous?.indexes.get(snapshot.source.name);
      const valid = known?.isValidUnder(catalog) ? known : undefined;
      return valid?.snapshot === snapshot ? valid : new SourceIndex(snapshot, catalog, valid);
    });
    const before = [...(previous?.indexes.values() ?? [])];
    const isSame = before.length === indexes.length && indexes.every((index, at) => index === before[at]);
    if (isSame && previous?.isPartial === isPartial) return previous;
    return new Baseline(
      new Map(indexes.map((index) => [index.snapshot.source.name, index])),
      isPartial,
      (name) => apps.named(name) !== undefined,
    );
  }

  get size(): number {
    return this.objects.size;
  }

  all(): Declared[] {
    return [...this.objects.values()];
  }

  /** A live object with no namespace proves that its kind is cluster-scoped, even if the catalog lacks that kind. */
  find(key: ObjectKey): Declared | undefined {
    const id = objectId(key);
    return this.objects.get(id) ?? this.ifClusterScoped.get(id);
  }

  /** Returns true if the object's file is broken. It then has its last known manifest, or none. */
  isInBrokenFile(key: ObjectKey): boolean {
    const { broken } = this;
    if (broken.size === 0) return false;
    // A kind that the catalog lacks may be cluster-scoped.
    return broken.has(objectId(key)) || (!key.namespace && broken.has(objectId({ ...key, namespace: 'default' })));
  }

  /** Returns true if a source declares the object, even if its manifest cannot be read. */
  isInGit(key: ObjectKey): boolean {
    return this.find(key) !== undefined || this.isInBrokenFile(key);
  }

  /** Returns the objects of broken files that have no manifest. */
  unread(): DeclaredRef[] {
    return [...this.broken.values()].filter(({ key }) => !this.find(key));
  }

  /** Returns every object that this source declares, including those that it loses to another source. */
  objectsOf(sourceName: string): Declared[] {
    return this.indexes.get(sourceName)?.objects.map(([, declared]) => declared) ?? [];
  }

  snapshotNamed(sourceName: string): Snapshot | undefined {
    return this.indexes.get(sourceName)?.snapshot;
  }

  revisionOf(sourceName: string): string | undefined {
    return this.snapshotNamed(sourceName)?.source.revision;
  }

  /** Returns every manifest that declares the object, the one that `find` returns first. */
  findAll(key: ObjectKey): Declared[] {
    const used = this.find(key);
    return used ? [used, ...this.conflicts.flatMap((each) => (each.used === used ? each.ignored : []))] : [];
  }

  /** Returns the sources that make objects from a file of this repository, apart from those that declare this object. */
  otherReadersOf(file: string, { location, ref, revision }: Revision, { key, source }: Declared): string[] {
    const isHere = (other: Revision): boolean =>
      other.location === location && (other.ref === ref || other.revision === revision);
    this.readers ??= indexByEach(this.snapshots, (snapshot) => new Set(filesReadBy(snapshot)));
    const readers = this.readers.get(file)?.map((snapshot) => snapshot.source) ?? [];
    const others = readers.flatMap((each) => (each.name !== source.name && isHere(each) ? each.name : []));
    if (others.length === 0) return others;
    const declaring = this.findAll(key).map((each) => each.source.name);
    return others.filter((name) => !declaring.includes(name));
  }

  conflictOver(key: ObjectKey): Conflict | undefined {
    return this.conflicts.find(({ used }) => objectId(used.key) === objectId(key));
  }

  /** Returns true if an autoscaler in Git targets this workload. */
  isAutoscaled(key: ObjectKey): boolean {
    return [key.kind, key.kind.toLowerCase()].some((kind) => this.autoscaled.has(objectId({ ...key, kind })));
  }
}

export function conflictError({ used, ignored }: Conflict, apps: Apps): DisplayableError {
  if (apps.named(used.source.name) && used.source !== ignored.source) {
    const claimants = `${used.source.name} and ${ignored.source.name}`;
    return new DisplayableError(`${describeObject(ignored.key)} is claimed by both ${claimants}`);
  }
  const place = definitionOf(used);
  const at = place ? ` at ${formatPlace(place)}` : '';
  const elsewhere = used.source === ignored.source ? '' : ` in ${used.source.location}`;
  return new DisplayableError(
    `${describeObject(ignored.key)} is also defined${at}${elsewhere}; if these are alternatives, pick one with --path`,
    definitionOf(ignored),
  );
}
