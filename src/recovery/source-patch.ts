// Turns wanted manifests into a patch for Git, by the way that suits their source. Each way proves its patch.

import type { Baseline } from '../baseline/baseline.js';
import { type Declared, renderingOf } from '../baseline/declared.js';
import type { Catalog } from '../compare/schema/catalog.js';
import { editPlain, patchFile } from './file-patch.js';
import { patchChart } from './helm/patch.js';
import { patchOverlay } from './overlay-patch.js';
import { type Changes, ManualEditRequired, type PatchJob, type SourcePatch } from './patch-job.js';
import { flawAddedBy } from './validity.js';

export { ManualEditRequired, type SourcePatch, type Wanted } from './patch-job.js';

/** An app may declare itself, or be declared by its own child, so the way up through apps needs an end. */
const MAX_APP_DEPTH = 5;

/** Returns undefined if the manifest is in no file. */
export function fileToEdit({ origin }: Declared): string | undefined {
  if (origin.type !== 'file') return undefined;
  return origin.rendering && !origin.rendering.isGenerated ? origin.rendering.entry : origin.file;
}

/** A HelmRelease's stored manifests are in no file, but its chart can be rendered. */
export function canPatch(baseline: Baseline, { origin, source }: Declared): boolean {
  const snapshot = baseline.snapshotNamed(source.name);
  return Boolean(origin.type === 'file' ? snapshot?.files : origin.type === 'stored' && snapshot?.app);
}

/**
 * All of `changes` must share one source and one `fileToEdit`. The source is loaded again with the patch applied, and
 * the patch is returned only if it gives exactly the wanted manifests, changes no other object, and adds no flaw.
 */
export async function patchSource(
  baseline: Baseline,
  changes: Changes,
  catalog: Catalog,
  depth = 0,
): Promise<SourcePatch> {
  const [{ declared: first }] = changes;
  const snapshot = baseline.snapshotNamed(first.source.name);
  const [rendering, file] = [renderingOf(first), fileToEdit(first)];
  if (!snapshot || !canPatch(baseline, first))
    throw new ManualEditRequired(`${first.source.location} has no file to patch`);
  if (depth > MAX_APP_DEPTH)
    throw new ManualEditRequired(`the value is passed down through over ${MAX_APP_DEPTH} apps`);
  const flaw = changes.map(({ declared, manifest }) => flawAddedBy(manifest, declared.manifest)).find(Boolean);
  if (flaw) throw new ManualEditRequired(`with the change, the manifest would not be valid: ${flaw}`);

  const patchOthers: PatchJob['patchOthers'] = (others) => patchSource(baseline, others, catalog, depth + 1);
  const job = { baseline, catalog, snapshot, changes, patchOthers };
  if (!file || rendering?.tool === 'helm') return patchChart(job);
  if (rendering || snapshot.files?.variables) return patchOverlay(job);
  return patchFile(job, file, (text) => editPlain(text, changes));
}
