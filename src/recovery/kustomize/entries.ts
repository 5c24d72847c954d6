// Makes a change through the entries that a layer has for it: images, replica counts, and common labels or annotations.

import { splitImage } from '../../kube/image.js';
import { keyOf } from '../../kube/key.js';
import { isObject, type Json, type JsonObject, listAt, mapValues, stringAt, valueAlong } from '../../util/json.js';
import { ManualEditRequired } from '../patch-job.js';
import { fieldOf, itemsOf, type Part, type Way, withItem } from './draft.js';
import type { Step } from './items.js';
import type { Subject } from './subject.js';
import type { Layer } from './workspace.js';

const SCALED_KINDS = ['Deployment', 'StatefulSet', 'ReplicaSet', 'ReplicationController'];

/** Yields the ways to change an entry that already sets the field. */
export function* throughEntry(layer: Layer, step: Step, subject: Subject): Generator<Way> {
  const image = imageChangeIn(step);
  if (image) {
    for (const entry of itemsOf(layer, 'images').filter(({ value }) => resultOf(value) === image.old))
      yield () => entry.with(imageEntry(layer, entry.value, image));
  }
  if (isReplicas(step)) {
    for (const entry of itemsOf(layer, 'replicas').filter(({ value }) => subject.isNamed(stringAt(value, 'name'))))
      yield () => (step.op === 'remove' ? entry.with(undefined) : fieldOf(entry, 'count').with(step.value));
  }
  const [map, key = ''] = step.path.slice(-2);
  for (const pairs of commonPairs(layer, map)) {
    const pair = fieldOf(pairs, key);
    if (pair.value !== undefined) yield () => pair.with(step.value);
  }
}

/**
 * Yields the way to add an entry for the field, unless the layer has one. `name` is the object's in that layer. An app's
 * image takes the place of that in the `overlay` if it has the same name.
 */
export function* throughNewEntry(
  layer: Layer,
  step: Step,
  subject: Subject,
  name: string,
  overlay?: Layer,
): Generator<Way> {
  if (!throughEntry(layer, step, subject).next().done) return;
  const image = imageChangeIn(step);
  if (image) {
    const renaming = listAt(overlay?.value, 'images').find((entry) => resultOf(entry) === image.old);
    const old = stringAt(renaming, 'name') ?? image.old;
    yield () => withItem(fieldOf(layer, 'images'), imageEntry(layer, undefined, { ...image, old }));
  }
  const isScaled = SCALED_KINDS.includes(keyOf(step.before).kind) && layer.dialect !== 'flux';
  if (isScaled && isReplicas(step) && typeof step.value === 'number')
    yield () => withItem(fieldOf(layer, 'replicas'), { name, count: step.value });
}

function isReplicas({ path }: Step): boolean {
  return path.length === 2 && path[0] === 'spec' && path[1] === 'replicas';
}

function commonPairs(layer: Layer, map: string | number | undefined): Part[] {
  if (map !== 'labels' && map !== 'annotations') return [];
  if (layer.dialect === 'flux') return [fieldOf(layer, 'commonMetadata', map)];
  if (map === 'annotations') return [fieldOf(layer, 'commonAnnotations')];
  return [fieldOf(layer, 'commonLabels'), ...itemsOf(layer, 'labels').map((each) => fieldOf(each, 'pairs'))];
}

interface ImageChange {
  /** The repository that the container has had. */
  old: string;
  wanted: string;
}

function imageChangeIn({ path, value, before }: Step): ImageChange | undefined {
  const old = valueAlong(before, path);
  const isImage = path.at(-1) === 'image' && /^(?:initC|c)ontainers$/.test(String(path.at(-3)));
  if (!isImage || typeof value !== 'string' || typeof old !== 'string') return undefined;
  return { old: splitImage(old).repository, wanted: value };
}

/** Returns the repository that an entry leaves its images with. Argo CD writes an entry as `[name=]image`. */
function resultOf(entry: Json | undefined): string | undefined {
  if (typeof entry === 'string') return splitImage(entry.slice(entry.indexOf('=') + 1)).repository;
  return stringAt(entry, 'newName') ?? stringAt(entry, 'name');
}

function imageEntry({ dialect }: Layer, entry: Json | undefined, { old, wanted }: ImageChange): Json {
  const { repository, tag, digest } = splitImage(wanted);
  if (dialect === 'argocd') {
    const variable = /\$\{?(ARGOCD_\w+)/.exec(String(entry))?.[1];
    if (variable) throw new ManualEditRequired(`Argo CD sets this image from $${variable}`);
    const name = typeof entry === 'string' && entry.includes('=') ? entry.split('=', 1)[0] : undefined;
    return name || repository !== old ? `${name ?? old}=${wanted}` : wanted;
  }
  const fields: JsonObject = isObject(entry) ? entry : { name: old };
  const newName = repository === fields.name && !fields.newName ? undefined : repository;
  return mapValues({ ...fields, newName, newTag: tag, digest }, (each) => each);
}
