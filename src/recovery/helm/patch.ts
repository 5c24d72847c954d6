// Patches the values behind objects that Helm renders, and proves the patch by rendering the chart with it.

import type { Assignment, Layer } from '../../baseline/chart-values.js';
import { asInCluster, describeRevision, renderingOf, type Snapshot } from '../../baseline/declared.js';
import { mergeAll } from '../../baseline/render/helm-values.js';
import { containsUnknown } from '../../compare/form.js';
import { describeObject, keyOf } from '../../kube/key.js';
import { groupBy } from '../../util/collections.js';
import { DisplayableError } from '../../util/errors.js';
import { type Json, type JsonObject, listAt, stringifyJson } from '../../util/json.js';
import { manifestOfApp } from '../app-manifest.js';
import { editFile, type FileEdit, filesOf, patchOf } from '../file-patch.js';
import {
  FieldsNotSet,
  HAS_CREDENTIAL,
  joinPatches,
  ManualEditRequired,
  type PatchJob,
  type SourcePatch,
  unlessBroken,
} from '../patch-job.js';
import { layersFor } from './choose.js';
import { describeEffects, Goal } from './goal.js';
import { findValues } from './search.js';
import { configMapsOf, doubtAbout, otherReaderOfConfigMap, otherReaderOfFile } from './sharing.js';
import { describeAssignments, editYaml, type LayerEdit, showsCredential, withLayerEdit } from './write.js';

/** This layer cannot take the edit, but a stronger one may. */
class LayerRefused extends ManualEditRequired {
  constructor(
    readonly layers: readonly Layer[],
    reason: string,
  ) {
    super(reason);
  }
}

export async function patchChart(job: PatchJob): Promise<SourcePatch> {
  const inGit = appInGit(job);
  const { app } = job.snapshot;
  // The baseline may be a stored release, and the cluster's version of the app may be behind Git's.
  const base = await (app?.render(inGit) ?? Promise.resolve(job.snapshot)).catch((error: unknown) => {
    if (!(error instanceof DisplayableError)) throw error;
    throw new ManualEditRequired(
      `its chart cannot be rendered, so its values must be edited by hand: ${error.message}`,
    );
  });
  const goal = new Goal(job.changes, job.catalog, base.defaultNamespace);
  const [{ declared }] = job.changes;
  const rendered = goal.find(base.manifests, declared.key);
  const rendering = rendered && renderingOf(rendered);
  const chart = rendering && (await filesOf(base).chartOf(rendering));
  if (!chart)
    throw new ManualEditRequired(`with the values in Git, the chart does not render ${describeObject(declared.key)}`);
  const moved = goal.movedIn(base.manifests);
  if (moved.length > 0)
    throw new FieldsNotSet(
      moved.map((field) => ({ ...field, reason: 'Git is ahead of what is deployed here, so wait for the sync' })),
    );

  const hasPostRenderers = listAt(inGit.spec, 'postRenderers').length > 0;
  const elsewhere = hasPostRenderers ? `the postRenderers of ${job.snapshot.source.name}` : undefined;
  const assignments = await unlessBroken(findValues(chart, goal, elsewhere));
  if (assignments.length === 0) throw new ManualEditRequired('the chart renders this already');
  const patch = await new ValuesPatcher(job, inGit, base, goal, await chart.layers()).patch(assignments);
  // An app's chart, its values files and its own manifest may each be in another repository.
  const where = app ? [`the patch is for ${describeRevision(patch.repository)}`] : [];
  return { ...patch, notes: [...new Set([...where, ...patch.notes])] };
}

interface AppInGit {
  spec?: Json;
  objects: JsonObject[];
}

/** Returns what Git has of the app's spec, and of the ConfigMaps that hold its values. */
function appInGit({ baseline, snapshot }: PatchJob): AppInGit {
  const resource = snapshot.app?.resource();
  if (!resource) return { objects: [] };
  const { namespace } = keyOf(resource);
  const { spec } = baseline.find(keyOf(resource))?.manifest ?? resource;
  const declared = configMapsOf({ spec }, namespace).flatMap((key) => baseline.find(key) ?? []);
  return { spec, objects: declared.map(asInCluster).filter((each) => !containsUnknown(each)) };
}

/** The patch to one place, and what the app is rendered with to prove it. */
interface Part {
  patch: SourcePatch;
  spec?: Json;
  object?: JsonObject;
  edit?: FileEdit;
}

class ValuesPatcher {
  constructor(
    private readonly job: PatchJob,
    private readonly inGit: AppInGit,
    /** The app as Git has it. */
    private readonly base: Snapshot,
    private readonly goal: Goal,
    private readonly layers: readonly Layer[],
  ) {}

  /** Each round rules out at least one layer, so the loop ends. */
  async patch(assignments: readonly Assignment[]): Promise<SourcePatch> {
    const refusals = new Map<Layer, string>();
    for (;;) {
      try {
        return await this.attempt(this.editsFor(assignments, refusals));
      } catch (error) {
        if (!(error instanceof LayerRefused)) throw error;
        for (const layer of error.layers) refusals.set(layer, error.message);
      }
    }
  }

  private editsFor(assignments: readonly Assignment[], refusals: ReadonlyMap<Layer, string>): LayerEdit[] {
    const chosen = assignments.map((assignment) => {
      const usable = layersFor(assignment, this.layers);
      const layer = usable.find((each) => each.home && !refusals.has(each));
      if (layer) return layer;
      const reasons = usable.flatMap(
        (each) => refusals.get(each) ?? (each.isDefault ? [] : `no patch can change ${each.name}`),
      );
      throw new ManualEditRequired(
        `this takes ${describeAssignments(assignments)}, but ${[...new Set(reasons)].join('; ') || 'there is no file for values'}`,
      );
    });
    const edits = this.layers.flatMap((layer, index) => {
      const own = assignments.filter((_, at) => chosen[at] === layer);
      return layer.home && own.length > 0
        ? { layer, home: layer.home, assignments: own, below: mergeAll(this.layers.slice(0, index)) }
        : [];
    });
    if (edits.some(showsCredential)) throw new ManualEditRequired(HAS_CREDENTIAL);
    return edits;
  }

  private async attempt(edits: readonly LayerEdit[]): Promise<SourcePatch> {
    const parts: Part[] = [];
    for (const group of groupBy(edits, ({ home }) => stringifyJson(home.in)).values())
      parts.push(await refusing(group, () => this.partFor(group)));
    // A stronger layer may be able to take what the weakest cannot, such as an edit that is in another repository.
    return refusing(edits.slice(0, 1), async () => {
      const patch = parts.map((part) => part.patch).reduce(joinPatches);
      const rendered = await unlessBroken(this.renderWith(parts));
      const { unmet, unwanted, following } = this.goal.judge(this.base.manifests, rendered.manifests);
      const edit = `an edit to ${edits.map(({ layer }) => layer.name).join(' and ')}`;
      if (unmet.length > 0) throw new ManualEditRequired(`${edit} would be overridden`);
      if (unwanted.length > 0) throw new ManualEditRequired(`${edit} would also change ${describeEffects(unwanted)}`);
      const note = `the chart derives ${describeEffects(following)} from these values, so that changes too`;
      return following.length > 0 ? { ...patch, notes: [...patch.notes, note] } : patch;
    });
  }

  /** All of the edits are to one file or one manifest. */
  private async partFor(edits: readonly [LayerEdit, ...LayerEdit[]]): Promise<Part> {
    const { job, base } = this;
    const [{ layer, home }] = edits;
    const edited = (document: JsonObject): JsonObject => edits.reduce(withLayerEdit, document);
    if (home.in === 'app') {
      const declared = manifestOfApp(job);
      const manifest = edited(declared.manifest);
      return { patch: await job.patchOthers([{ declared, manifest }]), spec: manifest.spec };
    }
    if ('object' in home.in) {
      const [declared, other] = [job.baseline.find(home.in.object), otherReaderOfConfigMap(job, home.in.object)];
      if (!declared) throw new ManualEditRequired(`${layer.name} is in no repository that driftgate reads`);
      if (other) throw new ManualEditRequired(`${other} takes values from ${layer.name} too`);
      const manifest = edited(declared.manifest);
      return {
        patch: await job.patchOthers([{ declared, manifest }]),
        object: asInCluster({ ...declared, manifest }),
      };
    }
    const { file } = home.in;
    const other = otherReaderOfFile(job, base.source, file);
    if (other) throw new ManualEditRequired(`${other} reads ${file} too`);
    const edit = await editFile(filesOf(base), file, (text) => editYaml(text, file, edited));
    const doubt = doubtAbout(job, layer, this.layers);
    return { patch: { ...patchOf(base, edit), notes: doubt ? [doubt] : [] }, edit };
  }

  private async renderWith(parts: readonly Part[]): Promise<Snapshot> {
    const { job, base, inGit } = this;
    const spec = parts.find((part) => part.spec)?.spec ?? inGit.spec;
    const objects = [...parts.flatMap(({ object }) => (object ? [object] : [])), ...inGit.objects];
    let rendered = (parts.some(({ edit }) => !edit) && (await job.snapshot.app?.render({ spec, objects }))) || base;
    for (const { file, after } of parts.flatMap(({ edit }) => edit ?? []))
      rendered = await filesOf(rendered).preview(file, Buffer.from(after));
    return rendered;
  }
}

function refusing<Result>(edits: readonly LayerEdit[], work: () => Promise<Result>): Promise<Result> {
  const layers = edits.map(({ layer }) => layer);
  return work().catch((error: unknown) => {
    throw error instanceof ManualEditRequired ? new LayerRefused(layers, error.message) : error;
  });
}
