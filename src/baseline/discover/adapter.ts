// What discovery needs to know about one kind of app, and what it offers in return. Each tool has one adapter.

import type { Capabilities } from '../../cluster/capabilities.js';
import type { Api } from '../../cluster/client.js';
import type { GroupKind, ObjectKey } from '../../kube/key.js';
import { DisplayableError } from '../../util/errors.js';
import type { JsonObject } from '../../util/json.js';
import type { App, Basis, Override, SyncState } from '../apps.js';
import type { Snapshot } from '../declared.js';
import type { Fetcher } from '../fetch/fetcher.js';
import type { Inputs } from '../snapshot-builder.js';

/** RBAC does not allow a lookup. */
export class ForbiddenError extends DisplayableError {}

export function unlessForbidden<T>(lookup: Promise<T>): Promise<T | undefined> {
  return lookup.catch((error: unknown) => {
    if (error instanceof ForbiddenError) return undefined;
    throw error;
  });
}

/** Reads the objects that an app refers to: in a cluster, or among the manifests of a checkout. */
export interface ObjectLookup {
  /** Resolves to undefined if there is no such object. Throws a ForbiddenError if it may not be read. */
  get(key: ObjectKey): Promise<JsonObject | undefined>;
  /** An empty namespace means all of them. `labelSelector` is written as for `kubectl -l`. */
  list(kind: GroupKind, namespace: string, labelSelector?: string): Promise<JsonObject[]>;
}

export interface AppContext {
  objects: ObjectLookup;
  fetcher: Fetcher;
  /** Undefined when apps are found in a checkout, with no cluster. */
  api: Api | undefined;
  /** Resolves to undefined if there is no cluster. */
  capabilities(): Promise<Capabilities | undefined>;
  /** True if an earlier commit or a proposed edit is being rendered, which never becomes the baseline. */
  isPast?: boolean;
}

/** The fetched inputs of an app's baseline. */
export interface AppInputs extends Inputs {
  sync: SyncState;
  /** A sync by hand of something else than these inputs. */
  override?: Override;
  /** For what only the finished snapshot shows: a loss of accuracy, or a better answer than `sync`. */
  assess?(snapshot: Snapshot): { problem?: string; sync?: SyncState };
}

export interface BasisLoader {
  basis: Exclude<Basis, 'recorded'>;
  /**
   * Fetches, but renders nothing: this runs at every poll, and whenever the app or an object that it has looked up
   * changes. Throws a DisplayableError that says what is missing, and how to supply it.
   */
  inputs(resource: JsonObject, context: AppContext): Promise<AppInputs>;
}

export interface AppAdapter {
  /** The resources of this kind are the apps. They are listed and watched, unless the adapter has `find`. */
  kind: GroupKind;
  /** Further kinds to watch, such as Flux's sources. Lookups of these are answered from memory. */
  watches?: readonly GroupKind[];
  /** For apps that are no resources of their own. It is called at every poll. */
  find?(context: AppContext): Promise<JsonObject[]>;
  /** Resolves to undefined if the app deploys to another cluster. It must be quick, since admission waits for it. */
  describe(resource: JsonObject, context: AppContext): Promise<App | undefined>;
  /** Resolves to the objects that say where the app's files come from, if those are not in its own resource. */
  sourcesOf?(resource: JsonObject, context: AppContext): Promise<JsonObject[]>;
  /** The ways to get its manifests, the preferred one first. */
  loaders: readonly BasisLoader[];
}
