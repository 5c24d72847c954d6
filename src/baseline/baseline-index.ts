// Every object in every source, by key. It is built whole and never changed, so a swap is atomic.
import type { Baseline, Declared } from '../admission/facts.js';
import { scaleTargetOf } from '../manifest/autoscaler.js';
import { Catalog, isCrd, kindFromCrd } from '../manifest/catalog.js';
import { formatPlace, InputError, type Place } from '../manifest/input-error.js';
import { describeObject, keyOf, type ObjectKey, objectId } from '../manifest/key.js';
import type { KindInfo } from '../manifest/kinds.js';
import { placeOf } from '../manifest/yaml/lines.js';
import type { Snapshot } from './source.js';

export class BaselineIndex implements Baseline {
  /** The custom kinds whose CRDs are in Git. */
  readonly kinds: readonly KindInfo[];
  private readonly objects = new Map<string, Declared>();
  /** Manifests with no namespace whose kind may yet turn out to be cluster-scoped. */
  private readonly perhapsClusterScoped = new Map<string, Declared>();
  private readonly autoscaled = new Set<string>();

  constructor(
    readonly snapshots: readonly Snapshot[] = [],
    readonly isPartial = false,
  ) {
    this.kinds = snapshots
      .flatMap(({ manifests }) => manifests)
      .flatMap(({ manifest }) => (isCrd(keyOf(manifest)) ? (kindFromCrd(manifest) ?? []) : []));
    const catalog = new Catalog(this.kinds);

    for (const { manifests, origin, config } of snapshots) {
      for (const found of manifests) {
        const written = keyOf(found.manifest);
        const namespaced = catalog.kind(written)?.namespaced;
        const namespace = namespaced === false ? '' : written.namespace || config.defaultNamespace || 'default';
        const declared = { ...found, key: { ...written, namespace }, origin };
        this.add(declared);
        if (namespaced === undefined && !written.namespace) this.perhapsClusterScoped.set(objectId(written), declared);
      }
    }
  }

  get size(): number {
    return this.objects.size;
  }

  all(): Declared[] {
    return [...this.objects.values()];
  }

  find(key: ObjectKey): Declared | undefined {
    const id = objectId(key);
    return this.objects.get(id) ?? this.perhapsClusterScoped.get(id);
  }

  snapshotOf({ origin }: Declared): Snapshot | undefined {
    return this.snapshots.find((snapshot) => snapshot.origin === origin);
  }

  isAutoscaled(key: ObjectKey): boolean {
    return this.autoscaled.has(objectId(key));
  }

  private add(declared: Declared): void {
    const earlier = this.objects.get(objectId(declared.key));
    if (earlier) {
      const elsewhere = earlier.origin === declared.origin ? '' : ` in ${earlier.origin.location}`;
      throw new InputError(
        `${describeObject(declared.key)} is also defined at ${formatPlace(definitionOf(earlier))}${elsewhere}; ` +
          'if these are alternatives, pick one with --path',
        definitionOf(declared),
      );
    }
    this.objects.set(objectId(declared.key), declared);
    const target = scaleTargetOf(declared.manifest, declared.key.namespace);
    if (target) this.autoscaled.add(objectId(target));
  }
}

/** Two overlays of one base share the base's file, so a rendered object goes by what renders it. */
function definitionOf(declared: Declared): Place {
  return declared.rendering ? { file: declared.rendering.entry } : placeOf(declared);
}
