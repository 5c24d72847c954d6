// The apps that GitOps controllers deploy, as plain data, and how an object finds its app.
import { isDeepStrictEqual } from 'node:util';
import {
  HELM_RELEASE_LABELS,
  HELM_RELEASE_NAME,
  HELM_RELEASE_NAMESPACE,
  KUSTOMIZATION_LABELS,
  type MetadataKey,
  metadataValue,
  TRACKING_ID,
} from '../kube/gitops-markers.js';
import { describeObject, type ObjectKey, objectId } from '../kube/key.js';
import { indexByEach } from '../util/collections.js';
import type { JsonObject } from '../util/json.js';

/** What an object is compared against, the best first. */
export const BASES = ['rendered', 'stored', 'recorded'] as const;
export type Basis = (typeof BASES)[number];

/** Fields that an app's controller does not enforce, such as Argo CD's `ignoreDifferences`. */
export interface IgnoreRule {
  /** Each of the first four is a regular expression that must match the whole value. One that is unset matches all. */
  target: {
    group?: string;
    kind?: string;
    namespace?: string;
    name?: string;
    labelSelector?: string;
    annotationSelector?: string;
  };
  /** The empty pointer stands for the whole object. */
  jsonPointers?: readonly string[];
  jqPathExpressions?: readonly string[];
  /** Whatever these field managers own is ignored. */
  managers?: readonly string[];
}

/** An Argo CD Application, a Flux Kustomization or HelmRelease, or a plain Helm release, as its controller sees it. */
export interface App {
  tool: 'argocd' | 'flux' | 'helm';
  /** The resource that defines it. A plain Helm release has none, and gets the kind `Release`. */
  key: ObjectKey;
  /** The revision that the controller wants to apply. */
  revision?: string;
  /** The revision that the controller last applied in full. */
  appliedRevision?: string;
  /** The revision of the sync that is running, or being retried. Only Argo CD says so in time. */
  syncingRevision?: string;
  /** True if the controller found the objects as it wants them, and so has not applied its current inputs. */
  isSyncedWithoutApply?: boolean;
  /** True while the app's own resource is being deleted. */
  isDeleting?: boolean;
  /** True if the controller has been told to leave the app alone. */
  isSuspended?: boolean;
  /** A sync by hand of something else than the app's source, if its status alone shows one. */
  syncOverride?: Override;
  /** The ids of the objects that the controller manages. Undefined if it keeps no inventory. */
  inventory?: readonly string[];
  /** The username that the controller impersonates to write this app's objects. */
  serviceAccount?: string;
  /** A HelmRelease's Helm release, once it has been installed. */
  release?: { name: string; namespace: string };
  /** The values by which objects' markers name this app. See `markersOf`. */
  markers: readonly string[];
  ignore: readonly IgnoreRule[];
}

/** How a person has made an app deploy something else than Git says. Reports print it, so it is a public format. */
export interface Override {
  /** The app, or the source or ApplicationSet behind it, such as `Application argocd/shop`. */
  of: string;
  type: 'edit' | 'suspension' | 'local-sync' | 'revision' | 'rollback' | 'deletion';
  /** The fields that an edit or a suspension has changed. */
  paths?: string[];
  /** The revision that was synced in place of the app's own. */
  revision?: string;
  /** The user in the drift annotation, or the Argo CD user who started the sync. */
  user?: string;
  manager?: string;
  time?: string;
}

/** An override, and what it does to one app's objects. */
export interface OverrideEffect {
  override: Override;
  /**
   * By object id: the manifests that differ from Git's under the override, with null for those that it drops.
   * Undefined if they are not known, so that any difference which the controller wrote may follow from it.
   */
  manifests?: ReadonlyMap<string, JsonObject | null>;
}

/** `applied`: the controller's latest apply had the same inputs as our baseline. `behind`: it had older ones. */
export type SyncState = 'applied' | 'behind' | 'unknown';

/** An app, with what driftgate has been able to load of it. */
export interface AppState extends App {
  /** The name of its source in the baseline. See `appId`. */
  id: string;
  /** False until the first attempt to load it has ended. */
  isLoaded: boolean;
  /** The basis of its manifests in the baseline. Undefined if it has none, so that each object falls back by itself. */
  basis?: Exclude<Basis, 'recorded'>;
  sync: SyncState;
  /** Set only if a better basis could be had, and says how. */
  problem?: string;
  /** Undefined if there are none. The app's manifests are Git's all the same. */
  overrides?: readonly OverrideEffect[];
}

/** Returns text such as `Application argocd/shop`. No GitSource can have such a name. */
export function appId(key: ObjectKey): string {
  return describeObject(key);
}

/** Returns the apps that an object's labels and annotations name, in the form of `App.markers`. */
export function markersOf(object: JsonObject | undefined): string[] {
  const valuesOf = (...keys: MetadataKey[]): (string | undefined)[] => keys.map((key) => metadataValue(object, key));
  const candidates = {
    argocd: [metadataValue(object, TRACKING_ID)?.split(':', 1)[0]],
    helmrelease: valuesOf(HELM_RELEASE_LABELS.namespace, HELM_RELEASE_LABELS.name),
    kustomization: valuesOf(KUSTOMIZATION_LABELS.namespace, KUSTOMIZATION_LABELS.name),
    helm: valuesOf(HELM_RELEASE_NAMESPACE, HELM_RELEASE_NAME),
  };
  return Object.entries(candidates).flatMap(([type, parts]) =>
    parts.every(Boolean) ? `${type}:${parts.join('/')}` : [],
  );
}

export class Apps {
  private readonly byId: ReadonlyMap<string, AppState>;
  private readonly byMarker: ReadonlyMap<string, readonly AppState[]>;
  /** The ids of the apps whose inventory lists each object. */
  private readonly byObject: ReadonlyMap<string, readonly string[]>;

  constructor(
    readonly all: readonly AppState[] = [],
    /** Undefined if discovery is off. Otherwise, why some apps may be missing from the list. */
    readonly discoveryProblems?: readonly string[],
    previous?: Apps,
  ) {
    this.byId = new Map(all.map((app) => [app.id, app]));
    this.byMarker = indexByEach(all, ({ markers }) => markers);
    // An app's status changes all the time and its inventory seldom, and this index has an entry for every object.
    this.byObject =
      previous && haveSameInventories(all, previous.all)
        ? previous.byObject
        : indexByEach(
            all.map(({ id }) => id),
            (id) => this.byId.get(id)?.inventory ?? [],
          );
  }

  get isDiscovering(): boolean {
    return this.discoveryProblems !== undefined;
  }

  named(id: string | undefined): AppState | undefined {
    return id === undefined ? undefined : this.byId.get(id);
  }

  /** Returns the apps whose inventory lists the object. More than one is a conflict. */
  listing(key: ObjectKey): readonly AppState[] {
    return this.byObject.get(objectId(key))?.flatMap((id) => this.byId.get(id) ?? []) ?? [];
  }

  /** Returns the app that the object's marker names. Markers can be copied, so this alone proves no ownership. */
  markedOn(object: JsonObject | undefined): AppState | undefined {
    return this.allMarkedOn(object)[0];
  }

  /** An object may have the markers of several tools, and two Argo CDs may each have an app of the same name. */
  allMarkedOn(object: JsonObject | undefined): AppState[] {
    return this.all.length > 0 ? markersOf(object).flatMap((marker) => this.byMarker.get(marker) ?? []) : [];
  }
}

function haveSameInventories(apps: readonly AppState[], others: readonly AppState[]): boolean {
  const isSame = ({ id, inventory }: AppState, at: number): boolean =>
    id === others[at]?.id && isDeepStrictEqual(inventory, others[at].inventory);
  return apps.length === others.length && apps.every(isSame);
}
