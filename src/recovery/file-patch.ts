// Edits one file of a source, and proves the patch by loading the result.

import { isUtf8 } from 'node:buffer';
import { type Declared, type FileOrigin, isInFile, type Snapshot, type SnapshotFiles } from '../baseline/declared.js';
import { CIPHERTEXT } from '../baseline/parse/sops.js';
import { hashOf } from '../compare/hash.js';
import { keyOf, type ObjectKey, objectId } from '../kube/key.js';
import { groupBy } from '../util/collections.js';
import type { JsonObject } from '../util/json.js';
import { encodingOf } from '../util/text.js';
import { editManifest, isEditable, rootsIn } from '../yaml/edit.js';
import { lineOf } from '../yaml/lines.js';
import { filePatch } from './git-patch.js';
import { ManualEditRequired, type PatchJob, type SourcePatch, unlessBroken, type Wanted } from './patch-job.js';

export interface FileEdit {
  file: string;
  before: string;
  after: string;
  /** True if the file is there before and after, even where its text is empty. */
  isKept?: boolean;
}

/** Returns the patch only if it gives exactly the wanted manifests, and changes no other object. */
export async function patchFile(job: PatchJob, file: string, edit: (text: string) => string): Promise<SourcePatch> {
  const { snapshot } = job;
  const files = filesOf(snapshot);
  refuseIfShared(job, file);
  const edited = await editFile(files, file, edit);
  if (!isAsWanted(job, await unlessBroken(files.preview(file, Buffer.from(edited.after))))) {
    throw new ManualEditRequired(`an edit to ${file} would change more than this, or would be overridden`);
  }
  return patchOf(snapshot, edited);
}

export function filesOf({ files, source }: Snapshot): SnapshotFiles {
  if (!files) throw new ManualEditRequired(`${source.location} has no file to patch`);
  return files;
}

/** `edit` gets the text without its byte order mark. Throws if git could not patch the file, or we could misread it. */
export function editFile(files: SnapshotFiles, file: string, edit: (text: string) => string): Promise<FileEdit> {
  return editText(files, file, (text) => {
    refuseIfLoose(file, text);
    return edit(text);
  });
}

export function refuseIfLoose(file: string, text: string): void {
  if (!isEditable(text))
    throw new ManualEditRequired(`${file} is not strictly valid YAML or JSON, so a patch could be wrong`);
}

/** Like `editFile`, for text of any format. */
export async function editText(files: SnapshotFiles, file: string, edit: (text: string) => string): Promise<FileEdit> {
  if (files.isLink(file)) throw new ManualEditRequired(`${file} is a symbolic link; edit the file that it leads to`);
  const bytes = await files.bytesOf(file);
  if (encodingOf(bytes) !== 'utf-8') throw new ManualEditRequired(`${file} is UTF-16, which git cannot patch`);
  if (bytes.includes(CIPHERTEXT)) throw new ManualEditRequired(`${file} is encrypted with SOPS`);
  const before = bytes.toString();
  if (!isUtf8(bytes)) throw new ManualEditRequired(`${file} is not strictly valid UTF-8, so a patch could be wrong`);
  const bom = before.startsWith('\ufeff') ? '\ufeff' : '';
  return { file, before, after: bom + edit(before.slice(bom.length)), isKept: true };
}

export function patchOf({ source }: Snapshot, edit: FileEdit, credentials?: readonly string[]): SourcePatch {
  const { file, before, after, isKept } = edit;
  const patch = filePatch(file, before, after, credentials, isKept);
  if (!patch) throw new ManualEditRequired(`a patch to ${file} would show a credential beside the change`);
  const { location, ref, revision } = source;
  return { patch, repository: { location, ref, revision }, files: [file], notes: [] };
}

/** Returns true if `preview` has exactly the wanted manifests, and every other object as it was. */
function isAsWanted(job: PatchJob, preview: Snapshot): boolean {
  return unwantedIn(job, preview).length === 0;
}

/** Returns the objects that `preview` has otherwise than wanted, has in addition, or lacks. */
export function unwantedIn({ snapshot, changes, catalog }: PatchJob, preview: Snapshot): ObjectKey[] {
  const replaced = new Map(changes.map(({ declared, manifest }) => [declared.manifest, manifest]));
  const expected = new Set(snapshot.manifests.map(({ manifest }) => replaced.get(manifest) ?? manifest));
  const found = new Set(preview.manifests.map(({ manifest }) => manifest));
  // A manifest that was not parsed again is the same object in both sets, and needs no hash.
  const changed = [...expected, ...found].filter((each) => expected.has(each) !== found.has(each));
  return [...groupBy(changed, (each) => objectId(keyOf(each))).values()].flatMap((copies) => {
    const hashesIn = (side: ReadonlySet<JsonObject>): string =>
      copies
        .flatMap((each) => (side.has(each) ? hashOf(catalog.formOf(each)) : []))
        .sort()
        .join();
    return hashesIn(expected) === hashesIn(found) ? [] : keyOf(copies[0]);
  });
}

/** Throws if another source or app makes objects of its own from the same file. */
export function refuseIfShared(
  { baseline, snapshot: { source }, changes }: Pick<PatchJob, 'baseline' | 'snapshot' | 'changes'>,
  file: string,
): void {
  const [other] = baseline.otherReadersOf(file, source, changes[0].declared);
  if (other) throw new ManualEditRequired(`${other} deploys ${file} too, so a patch would change its objects as well`);
}

/** Edits the manifests where `text` has them, from the bottom up, so that the line numbers above stay valid. */
export function editPlain(text: string, changes: readonly Wanted[]): string {
  return changes
    .flatMap(({ declared, manifest }) => (isInFile(declared) ? { declared, manifest } : []))
    .sort((a, b) => lineOf(b.declared.origin.lines) - lineOf(a.declared.origin.lines))
    .reduce(
      (edited, { declared, manifest }) =>
        editManifest(edited, rootIndexOf(edited, declared), declared.manifest, manifest),
      text,
    );
}

/** Returns the manifest's index in `rootsIn(text)`, or -1. */
export function rootIndexOf(text: string, { key, origin }: Declared<FileOrigin>): number {
  const roots = rootsIn(text);
  const onLine = roots.filter(({ range }) => text.slice(0, range[0]).split('\n').length === lineOf(origin.lines));
  // A JSON List may be written on one line.
  const root = onLine.find(({ range }) => text.slice(range[0], range[1]).includes(`"${key.name}"`)) ?? onLine[0];
  return root ? roots.indexOf(root) : -1;
}
