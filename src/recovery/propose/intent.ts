// Works out which fields a dry run set out to change. The rest of its result is drift, or is added by the cluster.

import type { Rehearsal } from '../../cluster/dry-run-relay.js';
import { containersOf } from '../../compare/containers.js';
import { type Change, diff } from '../../compare/diff.js';
import type { Fields } from '../../compare/form.js';
import { writtenPath } from '../../compare/locate.js';
import type { Path } from '../../compare/path.js';
import type { Catalog } from '../../compare/schema/catalog.js';
import { keyOf } from '../../kube/key.js';
import { managersOf, ownersOf } from '../../kube/managed-fields.js';
import { isObject, type Json, type JsonObject, objectsAt, valueAlong, valueAt } from '../../util/json.js';
import { applyEdit, pointerTo } from '../../util/json-patch.js';

export interface Intent {
  /** The live object as the command wants it. */
  object: JsonObject;
  changes: Change[];
}

export type Update = Rehearsal & { before: JsonObject; after: JsonObject };

export function intentOf(update: Update, catalog: Catalog): Intent {
  const { before, after, isScale } = update;
  const object = isScale ? scaled(update, catalog) : withAskedImages(update, catalog);
  const [from, to] = [catalog.formOf(before), catalog.formOf(object)];
  // The API server names a field's manager before it calls the mutating webhooks, so what they add has none.
  const [hadManager, hasManager] = [managedIn(before, from), managedIn(object, to)];
  const hasManagers = !isScale && managersOf(after).length > 0;
  const isInjected = ({ path, type }: Change): boolean =>
    hasManagers &&
    (type === 'added' || type === 'altered') &&
    !hasManager(path) &&
    (type === 'added' || !hadManager(path));
  return { object, changes: diff(from, to).filter((change) => !isInjected(change)) };
}

function managedIn(object: JsonObject, form: Fields): (path: Path) => boolean {
  const managers = managersOf(object);
  return (path) => {
    const written = writtenPath(form, path);
    // A field whose form differs from what is written, as in autoscaling/v1, cannot be looked up.
    return valueAlong(object, written) === undefined || ownersOf(managers, object, written).length > 0;
  };
}

function scaled({ before, after }: Update, catalog: Catalog): JsonObject {
  const path = catalog.replicasPathOf(keyOf(before)).map(String);
  // A Scale leaves a count of zero out.
  return applyEdit(before, { op: 'add', path, value: valueAt(after, 'spec', 'replicas') ?? 0 }) as JsonObject;
}

/** A webhook may point an image at a mirror or pin it, and the gate may put Git's back. Git gets what was asked for. */
function withAskedImages({ after, asked }: Update, catalog: Catalog): JsonObject {
  const form = catalog.formOf(after);
  const byName = new Map(imagesIn(asked));
  return containersOf(form).reduce((object, container) => {
    const at = writtenPath(form, container.path);
    const path = [...at, 'image'];
    const operation = objectsAt(asked).findLast((each) => each.path === pointerTo(path) && each.op !== 'test');
    const value = operation?.value ?? byName.get(valueAlong(after, [...at, 'name']));
    return typeof value === 'string' ? (applyEdit(object, { op: 'add', path, value }) as JsonObject) : object;
  }, after);
}

function imagesIn(value: Json | undefined): [name: Json | undefined, image: Json][] {
  if (Array.isArray(value)) return value.flatMap(imagesIn);
  if (!isObject(value)) return [];
  if (typeof value.name === 'string' && typeof value.image === 'string') return [[value.name, value.image]];
  return Object.entries(value).flatMap(([key, child]) => (key === 'status' ? [] : imagesIn(child)));
}
