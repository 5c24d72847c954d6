// Makes a change through a layer's patches: in one that it has, or in a new one.

import { isDeepStrictEqual } from 'node:util';
import { resolveInside } from '../../baseline/fetch/tree.js';
import { keyOf } from '../../kube/key.js';
import { isObject, type Json, type JsonObject, objectAt, stringAt, valueAt } from '../../util/json.js';
import { readEach } from '../../yaml/read.js';
import { writeYaml } from '../../yaml/write.js';
import { type Draft, documentsIn, fieldOf, itemsOf, type Part, type Way, withItem } from './draft.js';
import type { Step } from './items.js';
import { isIdle, mentions, withMerged, withoutField } from './merge-patch.js';
import { withOperation, withOperationChanged } from './operations.js';
import type { Subject } from './subject.js';
import type { Layer, Workspace } from './workspace.js';

export interface Patch extends Part<Json> {
  /** False if it selects objects by a pattern or a label, and so is not the place for one object's new field. */
  isExact: boolean;
}

/** Returns the layer's patches that may apply to the object, the one that is applied last first. */
export function patchesFor(subject: Subject, layer: Layer, workspace: Workspace, draft: Draft): Patch[] {
  const entries = ['patchesStrategicMerge', 'patches', 'patchesJson6902'].flatMap((field) => itemsOf(layer, field));
  const patches = entries.flatMap((entry) => {
    const path = typeof entry.value === 'string' ? entry.value : stringAt(entry.value, 'path');
    const file = path === undefined ? undefined : workspace.text(draft, resolveInside(layer.directory, path));
    const inline = isObject(entry.value) ? fieldOf(entry, 'patch') : entry;
    const documents = documentsIn(
      file ?? { value: inline.value, with: (text) => inline.with(safeToTrim(String(text))) },
    );
    return documents.flatMap((document): Patch[] => {
      const match = matchOf(subject, objectAt(entry.value, 'target'), document.value);
      const write = (value: Json | undefined): Draft => {
        const isEmpty = Array.isArray(value) ? value.length === 0 : isObject(value) && isIdle(value);
        // Kustomize rejects an empty JSON patch, so its entry goes even if that leaves a file unused.
        const isRemoved = isEmpty && documents.length === 1 && (!file || Array.isArray(value));
        return isRemoved ? entry.with(undefined) : document.with(value);
      };
      return match ? [{ value: document.value, with: write, isExact: match === 'exact' }] : [];
    });
  });
  return patches.reverse();
}

function matchOf(subject: Subject, target: JsonObject | undefined, patch: Json): 'exact' | 'maybe' | undefined {
  const { kind, name } = target ?? { kind: valueAt(patch, 'kind'), name: valueAt(patch, 'metadata', 'name') };
  const isPattern = (text: Json | undefined): boolean => !text || /[*+?|[(^]/.test(String(text));
  const isKind = kind === subject.declared.key.kind;
  const isName = subject.isNamed(String(name).replaceAll('\\', ''));
  if (isKind && isName) return 'exact';
  return (isKind || isPattern(kind)) && (isName || isPattern(name)) ? 'maybe' : undefined;
}

/** Yields the ways to change a patch that already sets the field. */
export function* throughPatch(patch: Patch, step: Step): Generator<Way> {
  const { value } = patch;
  if (Array.isArray(value)) {
    for (const operations of withOperationChanged(value, step)) yield () => patch.with(operations);
  } else if (isObject(value) && mentions(value, step)) {
    // The base may already be as wanted, once the patch no longer adds or deletes the field.
    const dropped = step.op === 'replace' ? undefined : withoutField(value, step);
    if (dropped) yield () => patch.with(dropped);
    yield* merging(value, step, patch.with);
  }
}

/** `name` is the object's in the layer. */
export function* throughMergePatch(
  layer: Layer,
  patches: readonly Patch[],
  step: Step,
  subject: Subject,
  name: string,
): Generator<Way> {
  const own = patches.find(({ value, isExact }) => isExact && isObject(value));
  if (isObject(own?.value)) yield* merging(own.value, step, own.with);
  const adding = (target?: JsonObject) => (patch: Json) => withPatch(layer, patch, target);
  // With no target, a patch finds its object by the name and namespace in the object's file, whatever overlays do.
  const written = subject.original && keyOf(subject.original);
  if (written) yield* merging(subject.emptyPatch(written.name, written.namespace), step, adding());
  yield* merging(subject.emptyPatch(name), step, adding(subject.target(name)));
}

export function* throughJsonPatch(
  layer: Layer,
  patches: readonly Patch[],
  step: Step,
  target: JsonObject,
): Generator<Way> {
  const own = patches.find(({ value, isExact }) => isExact && Array.isArray(value));
  const operations = own?.value;
  if (own && Array.isArray(operations)) yield () => own.with(withOperation(operations, step));
  yield () => withPatch(layer, withOperation([], step), target);
}

function* merging(patch: JsonObject, step: Step, write: (patch: JsonObject) => Draft): Generator<Way> {
  for (const keepsOrder of [false, true]) {
    const merged = withMerged(patch, step, keepsOrder);
    if (merged) yield () => write(merged);
  }
}

function withPatch(layer: Layer, patch: Json, target: JsonObject | undefined): Draft {
  return withItem(fieldOf(layer, 'patches'), { ...(target && { target }), patch: safeToTrim(writeYaml(patch)) });
}

/** Kustomize trims an inline patch, which takes the last line break off a block of text at its end. */
function safeToTrim(patch: string): string {
  const valuesIn = (text: string): unknown[] => Array.from(readEach(text, ''), (each) => 'value' in each && each.value);
  // Only in a block does a comment become part of the value.
  const endsInBlock = !isDeepStrictEqual(valuesIn(patch), valuesIn(`${patch.trimEnd()} # x\n`));
  return endsInBlock && patch.endsWith('\n') ? `${patch}# This line keeps the line break above it.\n` : patch;
}
