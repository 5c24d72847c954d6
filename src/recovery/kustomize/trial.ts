// Renders a draft, judges the result, and turns a draft that has passed into a patch.

import { asInCluster, type Declared, definitionOf, describeRevision, type Snapshot } from '../../baseline/declared.js';
import { HASHED_NAME } from '../../baseline/parse/sops.js';
import { maskedObject } from '../../compare/mask.js';
import { describeObject, keyOf, type ObjectKey, objectId } from '../../kube/key.js';
import { groupBy } from '../../util/collections.js';
import { isObject, type Json, type JsonObject, mapStrings, objectsAt, valueAlong } from '../../util/json.js';
import { editsBetween } from '../../util/json-patch.js';
import { listFirst } from '../../util/text.js';
import { editText, filesOf, patchOf, unwantedIn } from '../file-patch.js';
import { type Changes, ManualEditRequired, type PatchJob, type SourcePatch, unlessBroken } from '../patch-job.js';
import type { Draft } from './draft.js';

const MAX_NAMED = 3;
/** A shorter value would be found in lines that have nothing to do with it. */
const MIN_CREDENTIAL_LENGTH = 4;

/** The edit has not had the wanted effect, which says less than any other refusal. */
export class Ineffective extends ManualEditRequired {}

/** A draft cannot be one patch, because its parts are for several repositories or would be for the same file. */
export class Scattered extends ManualEditRequired {}

/** Resolves to notes on the result, if it is exactly `job.changes`. Otherwise it throws, and says why. */
export async function prove(job: PatchJob, draft: Draft): Promise<string[]> {
  const places = placesOf(draft);
  // This comes first, because it refuses files that we could misread.
  await filePatchesOf(job, draft);
  const { preview, notes } = withOldNames(job, await unlessBroken(render(job.snapshot, draft)));
  const ours = new Set(job.changes.map(({ declared }) => objectId(keyOf(declared.manifest))));
  const unwanted = unwantedIn(job, preview);
  const others = unwanted.filter((key) => !ours.has(objectId(key)));
  if (others.length > 0)
    throw new ManualEditRequired(`an edit to ${places} would change more than this: ${namesOf(others)}`);
  if (unwanted.length > 0 || places === '')
    throw new Ineffective(`an edit to ${places || 'its files'} would change more than this, or would be overridden`);
  await refuseIfVariablesAreShared(job, draft);
  return notes;
}

function placesOf({ texts, manifests }: Draft): string {
  return [...texts.keys(), ...Array.from(manifests.keys(), ({ key }) => describeObject(key))].join(' and ');
}

function namesOf(keys: readonly ObjectKey[]): string {
  return listFirst(keys.map(describeObject), MAX_NAMED);
}

async function render(snapshot: Snapshot, draft: Draft): Promise<Snapshot> {
  const spec = [...draft.manifests].find(([{ key }]) => key.kind !== 'ConfigMap')?.[1].spec;
  const hasOverrides = snapshot.app && draft.manifests.size > 0;
  let preview = (hasOverrides && (await snapshot.app?.render({ spec, objects: configMapsIn(draft) }))) || snapshot;
  for (const [file, text] of draft.texts) {
    const { after } = await editText(filesOf(snapshot), file, () => text);
    preview = await filesOf(preview).preview(file, Buffer.from(after));
  }
  return preview;
}

function configMapsIn({ manifests }: Draft): JsonObject[] {
  return [...manifests]
    .filter(([{ key }]) => key.kind === 'ConfigMap')
    .map(([{ key }, manifest]) => asInCluster({ key, manifest }));
}

/** A generated name follows the content, and the references follow the name. Neither is a change of its own. */
function withOldNames({ snapshot, changes }: PatchJob, preview: Snapshot): { preview: Snapshot; notes: string[] } {
  const stemOf = (key: ObjectKey): string => objectId({ ...key, name: key.name.replace(HASHED_NAME, '-') });
  const oldNames = new Map<string, string>();
  const notes: string[] = [];
  for (const old of changes.map(({ declared }) => keyOf(declared.manifest))) {
    if (!HASHED_NAME.test(old.name)) continue;
    const key = preview.manifests.map(({ manifest }) => keyOf(manifest)).find((each) => stemOf(each) === stemOf(old));
    if (!key || key.name === old.name) continue;
    oldNames.set(key.name, old.name);
    const users = snapshot.manifests
      .map(({ manifest }) => manifest)
      .filter((each) => keyOf(each).name !== old.name && stringsIn(each).includes(old.name));
    const following = users.length > 0 ? `, and changes the reference in ${namesOf(users.map(keyOf))}` : '';
    notes.push(`Kustomize names it by its content, so it renames it to ${key.name}${following}`);
  }
  if (oldNames.size === 0) return { preview, notes };
  const manifests = preview.manifests.map(({ manifest, origin }) => ({
    manifest: mapStrings(manifest, (text) => oldNames.get(text) ?? text) as JsonObject,
    origin,
  }));
  return { preview: { ...preview, manifests }, notes };
}

function stringsIn(value: Json | undefined): string[] {
  if (typeof value === 'string') return [value];
  return isObject(value) || Array.isArray(value) ? Object.values(value).flatMap(stringsIn) : [];
}

/** Every other app that takes its variables from an edited ConfigMap must render as before. */
async function refuseIfVariablesAreShared(job: PatchJob, draft: Draft): Promise<void> {
  const objects = configMapsIn(draft);
  for (const key of objects.map(keyOf)) {
    for (const snapshot of job.baseline.snapshots) {
      const { app, source } = snapshot;
      if (snapshot === job.snapshot || !source.name.startsWith(`Kustomization ${key.namespace}/`)) continue;
      const references = objectsAt(app?.resource(), 'spec', 'postBuild', 'substituteFrom');
      if (app && !references.some(({ name }) => name === key.name)) continue;
      const changed = app && unwantedIn({ ...job, snapshot }, await unlessBroken(app.render({ objects })));
      if (changed?.length === 0) continue;
      const effect = changed
        ? `would change ${namesOf(changed)} too`
        : `may change ${source.name}, which is not loaded`;
      throw new ManualEditRequired(`an edit to ${describeObject(key)} ${effect}`);
    }
  }
}

async function filePatchesOf({ snapshot, changes }: PatchJob, draft: Draft): Promise<SourcePatch[]> {
  const credentials = changes.flatMap(({ declared }) => credentialsIn(declared));
  const edits = await Promise.all(
    Array.from(draft.texts, ([file, text]) => editText(filesOf(snapshot), file, () => text)),
  );
  return edits.filter(({ before, after }) => before !== after).map((edit) => patchOf(snapshot, edit, credentials));
}

/** A JSON patch or a generator's file has values without their names, so only the object shows which are secret. */
function credentialsIn({ manifest }: Declared): string[] {
  return editsBetween(manifest, maskedObject(manifest)).flatMap(({ path, value }) => {
    const shown = new Set(String(value).split('\n'));
    return stringsIn(valueAlong(manifest, path))
      .flatMap((text) => text.split('\n'))
      .flatMap((line) => (shown.has(line) || line.trim().length < MIN_CREDENTIAL_LENGTH ? [] : line.trim()));
  });
}

/** The sources that declare the app and its ConfigMaps prove their own part of the patch. */
export async function patchFrom(job: PatchJob, draft: Draft, notes: readonly string[]): Promise<SourcePatch> {
  const parts = await filePatchesOf(job, draft);
  const manifests = Array.from(draft.manifests, ([declared, manifest]) => ({ declared, manifest }));
  for (const group of groupBy(
    manifests,
    ({ declared }) => `${declared.source.name} ${definitionOf(declared)?.file}`,
  ).values())
    parts.push(await job.patchOthers(group as Changes));

  const [first] = parts;
  if (!first) throw new Ineffective('no edit to its files has this effect');
  const files = parts.flatMap((part) => part.files);
  const repositories = new Set(parts.map(({ repository }) => `${repository.location} ${repository.revision}`));
  if (repositories.size > 1 || new Set(files).size < files.length)
    throw new Scattered(`it takes separate patches to ${files.join(' and ')}; make one change at a time`);
  const where = manifests.length > 0 ? [`the patch is for ${describeRevision(first.repository)}`] : [];
  return {
    patch: parts.map(({ patch }) => patch).join(''),
    repository: first.repository,
    files,
    notes: [...new Set([...draft.notes, ...notes, ...parts.flatMap((part) => part.notes), ...where])],
  };
}
