// The edits that have been tried so far, and the means to add one at any depth: to a value in a patch in a file.

import type { Declared } from '../../baseline/declared.js';
import { tryParse } from '../../util/errors.js';
import { type Json, type JsonObject, type RawPath, valueAlong } from '../../util/json.js';
import { applyEdit } from '../../util/json-patch.js';
import { editList, editManifest, rootsIn } from '../../yaml/edit.js';
import { DocumentConverter, readEach } from '../../yaml/read.js';

export interface Draft {
  /** The new text of files of the object's own source, without a byte order mark. */
  texts: ReadonlyMap<string, string>;
  /** New manifests for the app and for the ConfigMaps of its variables, which other sources declare. */
  manifests: ReadonlyMap<Declared, JsonObject>;
  notes: readonly string[];
}

export const NO_EDITS: Draft = { texts: new Map(), manifests: new Map(), notes: [] };

/** One way to make a change. It throws a ManualEditRequired if what it would edit must be left alone. */
export type Way = () => Draft;

/** A value in Git, as one draft has it. */
export interface Part<Value extends Json | undefined = Json | undefined> {
  value: Value;
  /** Returns that draft with another value here. Undefined removes a field. */
  with(value: Json | undefined): Draft;
}

export function withManifest(draft: Draft, declared: Declared, manifest: JsonObject): Draft {
  return { ...draft, manifests: new Map(draft.manifests).set(declared, manifest) };
}

export function withNote(draft: Draft, note: string): Draft {
  return { ...draft, notes: [...draft.notes, note] };
}

/** Removing the last item of a list removes the list too. */
export function fieldOf(parent: Part, ...path: RawPath): Part {
  const write = (value: Json | undefined): Draft => {
    const list = valueAlong(parent.value, path.slice(0, -1));
    const isLastItem = value === undefined && Array.isArray(list) && list.length === 1 && path.length > 1;
    const at = isLastItem ? path.slice(0, -1) : path;
    return parent.with(applyEdit(parent.value, { op: value === undefined ? 'remove' : 'replace', path: at, value }));
  };
  return { value: valueAlong(parent.value, path), with: write };
}

export function itemsOf(parent: Part, ...path: RawPath): Part[] {
  const list = valueAlong(parent.value, path);
  return Array.isArray(list) ? list.map((_, index) => fieldOf(parent, ...path, index)) : [];
}

export function withItem(list: Part, item: Json): Draft {
  return list.with([...(Array.isArray(list.value) ? list.value : []), item]);
}

/** Returns the maps that a text holds, or its one list. Text that cannot be read holds nothing. */
export function documentsIn(text: Part | undefined): Part<Json>[] {
  const source = text?.value;
  if (!text || typeof source !== 'string') return [];
  const read = (): Part<Json>[] => {
    const [first] = readEach(source, '');
    if (first && 'value' in first && Array.isArray(first.value))
      return [{ value: first.value, with: (value) => text.with(editList(source, first.value, value ?? [])) }];
    return rootsIn(source).map((root, index) => {
      const { value } = new DocumentConverter('', () => 0).convert(root);
      return { value, with: (edited) => text.with(editManifest(source, index, value, edited ?? {})) };
    });
  };
  return tryParse(read) ?? [];
}
