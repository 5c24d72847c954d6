// Lists the ways to make one edit, in the order in which a reviewer would like them. Only a rendering tells which work.

import { isObject, type Json, valueAlong } from '../../util/json.js';
import { applyEdit } from '../../util/json-patch.js';
import { type Draft, documentsIn, type Way } from './draft.js';
import { throughEntry, throughNewEntry } from './entries.js';
import { throughGenerator, throughNewLiteral } from './generators.js';
import { pathIn, type Step } from './items.js';
import { patchesFor, throughJsonPatch, throughMergePatch, throughPatch } from './patches.js';
import type { Subject } from './subject.js';
import type { Layer, Workspace } from './workspace.js';

export function* waysToMake(step: Step, subject: Subject, workspace: Workspace, draft: Draft): Generator<Way> {
  const [overrides, kustomizations] = [workspace.overrides(draft), workspace.kustomizations(draft, subject.declared)];
  const layers = [...overrides, ...kustomizations];
  const patchesIn = (layer: Layer): ReturnType<typeof patchesFor> => patchesFor(subject, layer, workspace, draft);

  // Whatever sets the value now comes first, in the order in which they override each other.
  for (const layer of layers) yield* throughEntry(layer, step, subject);
  for (const layer of layers) {
    for (const patch of patchesIn(layer)) yield* throughPatch(patch, step);
    yield* throughGenerator(layer, step, subject, workspace, draft);
  }
  yield* throughOwnFile(step, subject, workspace, draft);

  // Something new goes into the overlay, and into the app only if the overlay is shared or is overridden.
  for (const layer of [...kustomizations.slice(0, 1), ...overrides]) {
    const name = subject.nameUnder([...overrides, ...kustomizations.slice(0, 1)].map(({ value }) => value));
    yield* throughNewEntry(layer, step, subject, name, kustomizations[0]);
    yield* throughNewLiteral(layer, step, subject, name);
    yield* throughMergePatch(layer, patchesIn(layer), step, subject, name);
    yield* throughJsonPatch(layer, patchesIn(layer), step, subject.target(name));
  }
}

function* throughOwnFile(step: Step, subject: Subject, workspace: Workspace, draft: Draft): Generator<Way> {
  const document = documentsIn(workspace.text(draft, subject.declared.origin.file))[subject.index];
  const edited = document && withStep(document.value, step);
  if (edited) yield () => document.with(edited);
}

/** Patches may have added items to the lists that the file has, so a position is not the same in both. */
function withStep(manifest: Json, { op, path, value, before }: Step): Json | undefined {
  const position = path.at(-1);
  if (op === 'add' && typeof position === 'number') {
    const at = pathIn(manifest, before, path.slice(0, -1));
    const list = at && valueAlong(manifest, at);
    if (!at || !Array.isArray(list)) return undefined;
    const next = pathIn(manifest, before, path)?.at(-1) ?? list.length;
    return applyEdit(manifest, { op, path: [...at, next], value });
  }
  const at = pathIn(manifest, before, path);
  if (!at || !isObject(manifest) || (op === 'remove' && valueAlong(manifest, at) === undefined)) return undefined;
  return applyEdit(manifest, { op, path: at, value });
}
