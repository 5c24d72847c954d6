// Adds objects to a source or removes them from it, and proves the patch by loading the result.

import { posix } from 'node:path';
import { type Baseline, keyInCluster } from '../../baseline/baseline.js';
import { type Declared, type FileOrigin, isInFile, type Snapshot } from '../../baseline/declared.js';
import { parentOf, resolveInside } from '../../baseline/fetch/tree.js';
import { describeSharing, sharingOf } from '../../baseline/sharing.js';
import { diff } from '../../compare/diff.js';
import { hashOf } from '../../compare/hash.js';
import type { Catalog } from '../../compare/schema/catalog.js';
import { keyOf, type ObjectKey, objectId } from '../../kube/key.js';
import { groupBy } from '../../util/collections.js';
import { isObject, type Json, type JsonObject, listAt } from '../../util/json.js';
import { editManifest, rootsIn } from '../../yaml/edit.js';
import { lineOf } from '../../yaml/lines.js';
import { DocumentConverter } from '../../yaml/read.js';
import { writeYaml } from '../../yaml/write.js';
import { editFile, type FileEdit, filesOf, patchOf, refuseIfShared } from '../file-patch.js';
import { ManualEditRequired, type SourcePatch, unlessBroken } from '../patch-job.js';

/** `home` is the object itself if it is removed, and otherwise the one that it is put next to. */
export interface WholeObject {
  key: ObjectKey;
  home: Declared<FileOrigin>;
  /** Undefined if the object is removed. */
  manifest?: JsonObject;
}

/** Finds the one overlay or source that deploys to the new object's namespace. `sources` limits the choice. */
export function homeFor(key: ObjectKey, baseline: Baseline, sources?: ReadonlySet<string>): Declared<FileOrigin> {
  const usable = baseline
    .all()
    .filter(isInFile)
    .filter(({ origin, source }) => origin.rendering?.tool !== 'helm' && (sources?.has(source.name) ?? true));
  const near = usable.filter((each) => each.key.namespace === key.namespace);
  const homes = groupBy(
    near.length > 0 || !sources ? near : usable,
    ({ source, origin }) => origin.rendering?.entry ?? source.name,
  );
  const [only, ...others] = homes.values();
  if (!only) throw new ManualEditRequired('no overlay or folder deploys to its namespace; pick an app with --app');
  if (others.length > 0)
    throw new ManualEditRequired(`it could go into ${[...homes.keys()].join(', ')}; pick one with --app or --path`);
  const folders = [...groupBy(only, ({ origin }) => parentOf(origin.file)).values()];
  return folders.reduce((largest, each) => (each.length > largest.length ? each : largest))[0];
}

/** All of `objects` must have their homes in one source. */
export async function patchWholeObjects(
  baseline: Baseline,
  objects: readonly [WholeObject, ...WholeObject[]],
  catalog: Catalog,
): Promise<SourcePatch> {
  const { source } = objects[0].home;
  const snapshot = baseline.snapshotNamed(source.name);
  if (!snapshot) throw new ManualEditRequired(`${source.location} has no file to patch`);
  const draft = new Draft(snapshot, baseline);
  // Documents are removed from the bottom up, so that the line numbers above stay valid.
  for (const each of objects.toSorted((a, b) => lineOf(b.home.origin.lines) - lineOf(a.home.origin.lines)))
    await (each.manifest ? add(draft, each.key, each.manifest, each.home) : remove(draft, each.home));

  const edits = [...draft.edits.values()];
  if (!hasOnly(objects, snapshot, await draft.load(), catalog)) {
    const files = edits.map(({ file }) => file).join(', ');
    throw new ManualEditRequired(`an edit to ${files} would change more than this, or would be overridden`);
  }
  return {
    patch: edits.map((edit) => patchOf(snapshot, edit).patch).join(''),
    repository: { location: source.location, ref: source.ref, revision: source.revision },
    files: edits.map(({ file }) => file),
    notes: [
      ...(objects.some(({ manifest }) => !manifest) ? ['a removed object is deleted only if its app prunes'] : []),
      ...edits.flatMap(({ file }) => {
        const sharing = sharingOf(objects[0].home, file, baseline, undefined);
        return sharing ? `${file} is ${describeSharing(sharing)}` : [];
      }),
    ],
  };
}

/** The files of a source, with the edits that have been made so far. An empty text stands for no file. */
class Draft {
  readonly edits = new Map<string, FileEdit>();

  constructor(
    private readonly snapshot: Snapshot,
    private readonly baseline: Baseline,
  ) {}

  /** Resolves to the new text. `home` is an object that the edit is for. */
  async edit(file: string, home: Declared, change: (text: string) => string): Promise<string> {
    const { snapshot, baseline } = this;
    refuseIfShared({ baseline, snapshot, changes: [{ declared: home, manifest: home.manifest }] }, file);
    const { before, after: text } = this.edits.get(file) ?? (await editFile(filesOf(snapshot), file, (same) => same));
    const bom = text.startsWith('\ufeff') ? '\ufeff' : '';
    const changed = change(text.slice(bom.length));
    this.edits.set(file, { file, before, after: changed && bom + changed });
    return changed;
  }

  /** An emptied file comes last, so that no kustomization names it by then. */
  async load(): Promise<Snapshot> {
    let preview = this.snapshot;
    for (const { file, after } of [...this.edits.values()].sort((a, b) => Number(!a.after) - Number(!b.after)))
      preview = await unlessBroken(filesOf(preview).preview(file, Buffer.from(after)));
    return preview;
  }
}

function overlayOf({ origin: { rendering } }: Declared<FileOrigin>): string | undefined {
  return rendering && !rendering.isGenerated ? rendering.entry : undefined;
}

async function add(draft: Draft, key: ObjectKey, manifest: JsonObject, home: Declared<FileOrigin>): Promise<void> {
  const overlay = overlayOf(home);
  const name = `${key.name}-${key.kind}.yaml`.toLowerCase().replace(/[^\w.-]/g, '-');
  const file = posix.join(parentOf(overlay ?? home.origin.file), name);
  await draft.edit(file, home, (text) => {
    if (text) throw new ManualEditRequired(`${file} exists already`);
    return writeYaml(manifest);
  });
  if (overlay) await draft.edit(overlay, home, (text) => withList(text, 'resources', (list) => [...list, name]));
}

async function remove(draft: Draft, declared: Declared<FileOrigin>): Promise<void> {
  const { key, manifest, origin } = declared;
  if (origin.rendering?.tool === 'helm')
    throw new ManualEditRequired('it comes from a Helm chart, so turn it off in the values, or remove its template');
  const overlay = overlayOf(declared);
  const isOwnFile = !overlay || (parentOf(origin.file) === parentOf(overlay) && origin.file !== overlay);
  if (isOwnFile) {
    const rest = await draft.edit(origin.file, declared, (text) => withoutDocument(text, lineOf(origin.lines)));
    if (rest || !overlay) return;
    const isOther = (entry: Json): boolean => resolveInside(parentOf(overlay), String(entry)) !== origin.file;
    await draft.edit(overlay, declared, (text) => withList(text, 'resources', (list) => list.filter(isOther)));
    return;
  }
  // A base may be shared, so the overlay drops the object.
  await draft.edit(overlay, declared, (text) =>
    withList(text, 'patches', (list, { namePrefix = '', nameSuffix = '' }) => {
      const name = key.name.slice(String(namePrefix).length, key.name.length - String(nameSuffix).length);
      const patch = { $patch: 'delete', apiVersion: manifest.apiVersion, kind: key.kind, metadata: { name } };
      // Kustomize reads a target's name as a regular expression.
      return [...list, { target: { kind: key.kind, name: name.replaceAll('.', '\\.') }, patch: writeYaml(patch) }];
    }),
  );
}

function withList(text: string, field: string, change: (list: Json[], kustomization: JsonObject) => Json[]): string {
  const { value } = new DocumentConverter('', () => 0).convert(rootsIn(text)[0] ?? null);
  return isObject(value)
    ? editManifest(text, 0, value, { ...value, [field]: change(listAt(value, field), value) })
    : text;
}

/** Removes the document around `line`, with its comments and one separator. */
function withoutDocument(text: string, line: number): string {
  const lines = text.split(/(?<=\n)/);
  const isSeparator = (each: string): boolean => /^---(?:\s|$)/.test(each);
  const start = lines.findLastIndex((each, index) => index < line && isSeparator(each));
  const next = lines.findIndex((each, index) => index >= line && isSeparator(each));
  const below = next === -1 ? [] : lines.slice(start === -1 ? next + 1 : next);
  const rest = [...lines.slice(0, Math.max(start, 0)), ...below].join('');
  return rootsIn(rest).length > 0 ? rest : '';
}

/** An overlay may add to a new object, as it adds its labels to any other. It must not rename or change it. */
function hasOnly(objects: readonly WholeObject[], before: Snapshot, after: Snapshot, catalog: Catalog): boolean {
  const byId = ({ manifests, defaultNamespace }: Snapshot): Map<string, JsonObject> =>
    new Map(
      manifests.map(({ manifest }) => [objectId(keyInCluster(keyOf(manifest), defaultNamespace, catalog)), manifest]),
    );
  const [expected, found] = [byId(before), byId(after)];
  for (const { key, manifest } of objects) {
    const loaded = found.get(objectId(key));
    if (!manifest) expected.delete(objectId(key));
    else if (!loaded || diff(catalog.formOf(manifest), catalog.formOf(loaded)).some(({ type }) => type !== 'added'))
      return false;
    else found.delete(objectId(key));
  }
  const isSame = (a: JsonObject, b: JsonObject | undefined): boolean =>
    a === b || (b !== undefined && hashOf(catalog.formOf(a)) === hashOf(catalog.formOf(b)));
  return expected.size === found.size && [...expected].every(([id, manifest]) => isSame(manifest, found.get(id)));
}
