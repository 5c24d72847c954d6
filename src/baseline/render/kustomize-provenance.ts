// Finds, for each value that kustomize rendered, the file and line that set it. Kustomize names only an object's
// first file, so a value is attributed to an overlay if that overlay contains exactly the rendered value.

import { splitImage } from '../../kube/image.js';
import { keyOf } from '../../kube/key.js';
import { formatPlace, type Place } from '../../util/errors.js';
import { isObject, type Json, listAt, type RawPath, stringAt, valueAlong, valueAt } from '../../util/json.js';
import { type Lines, linesAt, NO_CHILDREN, placeOf } from '../../yaml/lines.js';
import { type Document, parseDocuments } from '../../yaml/parser-thread.js';
import type { Located } from '../../yaml/read.js';
import { parentOf, resolveInside, type SourceFiles } from '../fetch/tree.js';
import { flatten } from '../parse/manifests.js';
import { type Kustomization, type KustomizationGraph, valuesAt } from './kustomize-inputs.js';

interface Patch {
  document: Document;
  /** The kind and name that the patch applies to, from its target or else from the patch itself. */
  kind: string | undefined;
  name: string | undefined;
}

/**
 * Stands for an entry that sets a value without mirroring the object's structure: an image, a replica count, a label, a
 * generator or a JSON patch operation. Returns the entry's place if it put `value` at `path`.
 */
type Setter = (path: RawPath, value: Json) => Place | undefined;

export class Provenance {
  private readonly resources = new Map<string, Document[]>();
  private readonly patches: Patch[] = [];

  private constructor(private readonly kustomizations: readonly Kustomization[]) {}

  static async of(graph: KustomizationGraph, files: SourceFiles): Promise<Provenance> {
    const provenance = new Provenance(graph.kustomizations);
    await files.preload([...graph.inputs.keys()]);
    for (const [file, role] of graph.inputs) {
      if (role === 'resource') provenance.resources.set(file.path, (await files.documents(file)).flatMap(flatten));
    }
    for (const kustomization of graph.kustomizations) {
      // Later patches override earlier ones, so they are searched first.
      provenance.patches.push(...(await patchesIn(kustomization, files)).reverse());
    }
    return provenance;
  }

  /** `shown` gives the name under which a file is reported. */
  trace(object: Json, originFile: string, shown: (file: string) => string): Document {
    const { kind, name } = keyOf(isObject(object) ? object : {});
    // Overlays add prefixes and suffixes, so the longest name inside the final one is the original.
    const [base] = (this.resources.get(originFile) ?? [])
      .filter(({ value }) => stringAt(value, 'kind') === kind && name.includes(nameOf(value)))
      .sort((a, b) => nameOf(b.value).length - nameOf(a.value).length);
    const matchesName = (written: string): boolean => name.includes(written) && written.includes(nameOf(base?.value));
    const patches = this.patches
      .filter(
        (patch) => (patch.kind ?? kind) === kind && (!patch.name || /[*|]/.test(patch.name) || matchesName(patch.name)),
      )
      .map(({ document }) => document);
    const setters = [
      ...this.kustomizations.flatMap((kustomization) => settersIn(kustomization, kind, matchesName)),
      ...patches.flatMap(operationSetters),
    ];
    const merged = patches.filter(({ value }) => isObject(value));
    const objectPlace = base
      ? placeOf(base)
      : (setters.map((setter) => setter(['kind'], kind)).find(Boolean) ?? { file: originFile });
    const lines = linesOf(object, [], merged, base, { setters, shown, rewriter: base && this.rewriter() }, objectPlace);
    return { value: object, file: shown(objectPlace.file), lines };
  }

  /** Returns what most likely set a value that no file of the object has. */
  private rewriter(): Place | undefined {
    const [root] = this.kustomizations;
    const places = this.kustomizations.flatMap((each) =>
      ['transformers', 'replacements'].flatMap((field) => (each.value[field] ? placeIn(each, field) : [])),
    );
    return places[0] ?? (root && { file: root.file });
  }
}

function nameOf(object: Json | undefined): string {
  return stringAt(object, 'metadata', 'name') ?? '';
}

async function patchesIn(kustomization: Kustomization, files: SourceFiles): Promise<Patch[]> {
  const patches: Patch[] = [];
  const entries = ['patchesStrategicMerge', 'patches', 'patchesJson6902'].flatMap((field) =>
    valuesAt(kustomization, field),
  );
  for (const { value: entry, lines } of entries) {
    const path = typeof entry === 'string' ? entry : (stringAt(entry, 'path') ?? '');
    const file = files.find(resolveInside(parentOf(kustomization.file), path) ?? '');
    const place = placeOf({ file: kustomization.file, lines: linesAt(lines, ['patch']) });
    const documents = file
      ? await files.documents(file)
      : (await parseDocuments(stringAt(entry, 'patch') ?? path, `${formatPlace(place)}, in the patch`)).map(
          ({ value }) => ({ value, file: place.file, lines: place.line ?? 0 }),
        );
    for (const document of documents) {
      const target = valueAt(entry, 'target');
      const name = target ? stringAt(target, 'name') : nameOf(document.value);
      patches.push({ document, kind: stringAt(target ?? document.value, 'kind'), name });
    }
  }
  return patches;
}

function linesOf(
  value: Json,
  path: RawPath,
  patches: readonly Document[],
  base: Document | undefined,
  tracing: { setters: readonly Setter[]; shown(file: string): string; rewriter: Place | undefined },
  inherited: Place,
): Lines {
  const isLeaf = typeof value !== 'object' || value === null;
  const set = isLeaf ? tracing.setters.map((setter) => setter(path, value)).find(Boolean) : undefined;
  const writer = isLeaf ? (patches.find((patch) => patch.value === value) ?? base) : (base ?? patches[0]);
  // Kustomize adds prefixes and hashes to names, but a name is still changed where it is written.
  const isName = /name$/i.test(String(path.at(-1))) && String(value).includes(String(writer?.value));
  const isRewritten = isLeaf && writer?.value !== value && !isName;
  const place = set ?? (isRewritten ? tracing.rewriter : undefined) ?? (writer ? placeOf(writer) : inherited);
  if (isLeaf) return { file: tracing.shown(place.file), line: place.line ?? 0, children: NO_CHILDREN };

  const children = new Map<string | number, Lines>();
  for (const [step, child] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    if (child === undefined) continue;
    const below = patches.flatMap((patch) => descend(patch, step, child) ?? []);
    children.set(step, linesOf(child, [...path, step], below, base && descend(base, step, child), tracing, place));
  }
  return {
    file: tracing.shown(place.file),
    line: place.line ?? 0,
    children: Array.isArray(value) ? [...children.values()] : Object.fromEntries(children),
  };
}

/** Returns the part of a source document that `child` came from. Items are paired by name, where they have one. */
function descend({ value, file, lines }: Document, step: string | number, child: Json): Document | undefined {
  const name = stringAt(child, 'name');
  const items = Array.isArray(value) ? value : [];
  const at = typeof step === 'number' && name ? items.findIndex((item) => stringAt(item, 'name') === name) : step;
  const found = typeof at === 'number' ? items[at] : valueAt(value, at);
  return found === undefined ? undefined : { value: found, file, lines: linesAt(lines, [at]) };
}

const GENERATORS = new Map([
  ['ConfigMap', 'configMapGenerator'],
  ['Secret', 'secretGenerator'],
]);

/** `matchesName` returns true if a name in the kustomization refers to the rendered object. */
function settersIn(kustomization: Document, kind: string, matchesName: (name: string) => boolean): Setter[] {
  const { file } = kustomization;
  const named = (field: string | undefined): Located[] =>
    field ? valuesAt(kustomization, field).filter(({ value }) => matchesName(stringAt(value, 'name') ?? '')) : [];
  return [
    ...valuesAt(kustomization, 'images').map((entry) => imageSetter({ ...entry, file })),
    ...named('replicas').map((entry) => replicasSetter({ ...entry, file })),
    ...named(GENERATORS.get(kind)).map((entry) => generatorSetter({ ...entry, file })),
    ...['commonLabels', 'labels.pairs']
      .flatMap((field) => valuesAt(kustomization, field))
      .map((entry) => metadataSetter({ ...entry, file }, ['labels', 'matchLabels', 'selector'])),
    ...valuesAt(kustomization, 'commonAnnotations').map((entry) => metadataSetter({ ...entry, file }, ['annotations'])),
  ];
}

function operationSetters({ value: operations, file, lines }: Document): Setter[] {
  const setters = listAt(operations).map((operation, index): Setter => {
    const pointer = (stringAt(operation, 'path') ?? '').split('/').slice(1);
    const steps = pointer.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
    return (path, value) => {
      const isBelow = steps.every((step, depth) => step === String(path[depth]) || step === '-');
      const isSame = isBelow && valueAlong(valueAt(operation, 'value'), path.slice(steps.length)) === value;
      return isSame ? placeOf({ file, lines: linesAt(lines, [index, 'value']) }) : undefined;
    };
  });
  return setters.reverse();
}

function placeIn({ file, lines }: Document, ...path: RawPath): Place {
  return placeOf({ file, lines: linesAt(lines, path) });
}

function imageSetter(entry: Document): Setter {
  const [name, newName, newTag, digest] = ['name', 'newName', 'newTag', 'digest'].map((key) =>
    stringAt(entry.value, key),
  );
  return (path, value) => {
    if (path.at(-1) !== 'image' || typeof value !== 'string') return undefined;
    const { repository, tag, digest: pinned } = splitImage(value);
    const matches = repository === (newName ?? name) && (newTag ?? tag) === tag && (digest ?? pinned) === pinned;
    return matches ? placeIn(entry, digest ? 'digest' : newTag ? 'newTag' : 'newName') : undefined;
  };
}

function replicasSetter(entry: Document): Setter {
  return (path, value) =>
    path.join('.') === 'spec.replicas' && valueAt(entry.value, 'count') === value ? placeIn(entry, 'count') : undefined;
}

function metadataSetter(entry: Document, maps: readonly unknown[]): Setter {
  return (path, value) => {
    const key = String(path.at(-1));
    return maps.includes(path.at(-2)) && valueAt(entry.value, key) === value ? placeIn(entry, key) : undefined;
  };
}

function generatorSetter(entry: Document): Setter {
  const indexOf = (field: string, key: string): number =>
    listAt(entry.value, field).findIndex((item) => String(item).split('=', 1)[0]?.split('/').at(-1) === key);
  return ([root, key]) => {
    if (root === 'kind') return placeIn(entry);
    if ((root !== 'data' && root !== 'binaryData') || typeof key !== 'string') return undefined;
    const literal = indexOf('literals', key);
    if (literal !== -1) return placeIn(entry, 'literals', literal);
    const written = listAt(entry.value, 'files')[indexOf('files', key)];
    const file = written && resolveInside(parentOf(entry.file), String(written).replace(/^.*=/, ''));
    return file ? { file } : undefined;
  };
}
