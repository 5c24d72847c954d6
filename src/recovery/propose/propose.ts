// Turns dry runs into one patch for Git.

import { isInFile } from '../../baseline/declared.js';
import type { DesiredState } from '../../baseline/desired-state.js';
import type { Rehearsal } from '../../cluster/dry-run-relay.js';
import type { LiveObjects, LiveWriter } from '../../cluster/live-objects.js';
import { maskedObject } from '../../compare/mask.js';
import { neat } from '../../compare/neat.js';
import { type Inspection, Inspector } from '../../drift/inspect.js';
import { ListCache } from '../../drift/live-reader.js';
import { hasController } from '../../kube/gitops-markers.js';
import { isSecret, keyOf, type ObjectKey, objectId, type ResourceName, resourceOf } from '../../kube/key.js';
import { groupBy } from '../../util/collections.js';
import { isObject, type JsonObject, objectAt, objectsAt, stringAt, stringifyJson } from '../../util/json.js';
import { MASK } from '../../util/redact.js';
import { whyNoFile } from '../adopt.js';
import { FieldsNotSet, HAS_CREDENTIAL, joinPatches } from '../patch-job.js';
import {
  canPatch,
  fileToEdit,
  ManualEditRequired,
  patchSource,
  type SourcePatch,
  type Wanted,
} from '../source-patch.js';
import { validate } from '../validity.js';
import { type Compared, editFields, type Left, type ProposedChange, type Unset } from './fields.js';
import { intentOf, type Update } from './intent.js';
import { homeFor, patchWholeObjects, type WholeObject } from './whole-objects.js';

/** `-o json` prints it, so it is a public format. */
export interface ProposedObject {
  resource: ResourceName;
  action: 'create' | 'update' | 'delete';
  /** True if the patch changes this object. */
  isPatched: boolean;
  proposed: ProposedChange[];
  /** The changes that Git has already. */
  inGit: ProposedChange[];
  /** What the patch leaves out, and why. */
  left: Left[];
  /** Why the API server has not validated the patched manifest. */
  notValidated?: string;
}

export interface Proposal extends Partial<SourcePatch> {
  objects: ProposedObject[];
}

interface Planned {
  rehearsal: Rehearsal;
  unset: Unset;
  result: ProposedObject;
  wanted?: Wanted;
  whole?: WholeObject;
}

export class Proposer {
  private readonly inspector: Inspector;
  private readonly lists: ListCache;

  /** `sources` limits where a new object may go. */
  constructor(
    private readonly desired: DesiredState,
    private readonly cluster: LiveObjects & LiveWriter,
    private readonly sources?: ReadonlySet<string>,
  ) {
    this.inspector = new Inspector(desired);
    this.lists = new ListCache(cluster);
  }

  /** Throws if no file can take a change to this object. */
  async compared(live: JsonObject): Promise<Compared> {
    const inspection = await this.inspector.present(keyOf(live), live, this.lists, false);
    const { declared, evidence } = inspection;
    if (!declared || !evidence || evidence.isFallback || !canPatch(this.desired.baseline, declared))
      throw new ManualEditRequired(whyNotDeclared(inspection, live));
    return { ...inspection, declared, evidence };
  }

  async propose(rehearsals: readonly Rehearsal[]): Promise<Proposal> {
    const plans: Planned[] = [];
    for (const [latest] of groupBy(rehearsals.toReversed(), (each) => objectId(keyOfWrite(each))).values())
      plans.unshift(await this.plan(latest));

    let patch: SourcePatch | undefined;
    for (const group of groupBy(plans.filter(hasEdit), groupOf).values()) patch = await this.extend(patch, group);
    const isAffected = ({ action, isPatched, inGit, left }: ProposedObject): boolean =>
      action !== 'update' || isPatched || inGit.length + left.length > 0;
    return { ...patch, objects: plans.map(({ result }) => result).filter(isAffected) };
  }

  /** Adds the group's changes to `patch`, or notes why they are left out. */
  private async extend(patch: SourcePatch | undefined, group: readonly Planned[]): Promise<SourcePatch | undefined> {
    if (group.length === 0) return patch;
    try {
      const extended = joinPatches(patch, await this.patchFor(group));
      for (const { result } of group) result.isPatched = true;
      return extended;
    } catch (error) {
      const count = (): number => group.reduce((sum, { result }) => sum + result.proposed.length, 0);
      const tried = count();
      // A field that no value of a chart sets does not keep the others out of the patch.
      if (error instanceof FieldsNotSet) {
        for (const each of group)
          Object.assign(each, await this.plan(each.rehearsal, [...each.unset, ...error.fields]));
      }
      if (count() < tried) return this.extend(patch, group.filter(hasEdit));
      for (const { result } of group) leave(result, error);
      return patch;
    }
  }

  private async plan(rehearsal: Rehearsal, unset: Unset = []): Promise<Planned> {
    const { before, after } = rehearsal;
    const key = keyOfWrite(rehearsal);
    const action = before ? (after ? 'update' : 'delete') : 'create';
    const result: ProposedObject = {
      resource: resourceOf(key),
      action,
      isPatched: false,
      proposed: [],
      inGit: [],
      left: [],
    };
    const planned = { rehearsal, unset, result, wanted: undefined };
    try {
      if (!before) return { ...planned, whole: this.creation(key, rehearsal) };
      if (after) return { ...planned, wanted: await this.update({ ...rehearsal, before, after }, planned) };
      const { declared, app } = await this.compared(before);
      if (!isInFile(declared)) throw new ManualEditRequired(whyNoFile({ app }));
      return { ...planned, whole: { key, home: declared } };
    } catch (error) {
      leave(result, error);
      return planned;
    }
  }

  private async update(update: Update, { result, unset }: Planned): Promise<Wanted | undefined> {
    // An apply of a whole folder also touches objects that it does not change, and those need no file.
    if (intentOf(update, this.desired.catalog).changes.length === 0) return undefined;
    const compared = await this.compared(update.before);
    const { key, declared, evidence } = compared;
    const { manifest, ...changes } = editFields(
      compared,
      intentOf(update, evidence.catalog),
      this.desired.baseline,
      unset,
    );
    Object.assign(result, changes);
    if (!manifest) return undefined;
    const { refusal, obstacle } = await validate(this.cluster, key, manifest, update.before);
    if (refusal) throw new ManualEditRequired(`with the change, the manifest would not be valid: ${refusal}`);
    result.notValidated = obstacle;
    return { declared, manifest };
  }

  private creation(key: ObjectKey, { after = {}, asked }: Rehearsal): WholeObject {
    const { baseline, catalog } = this.desired;
    if (baseline.isInGit(key)) throw new ManualEditRequired('Git declares it already; `driftgate restore` creates it');
    if (stringAt(after, 'metadata', 'generateName')) throw new ManualEditRequired('it has no name of its own');
    // The request has nothing that the cluster adds, but kubectl sends some of its own as protobuf.
    const { apiVersion, kind } = after;
    const metadata = {
      ...objectAt(isObject(asked) ? asked : after, 'metadata'),
      namespace: key.namespace || undefined,
    };
    const manifest = neat(isObject(asked) ? { ...asked, apiVersion, kind, metadata } : after, catalog);
    if (isSecret(key) || stringifyJson(maskedObject(manifest)).includes(MASK))
      throw new ManualEditRequired(HAS_CREDENTIAL);
    return { key, manifest, home: homeFor(key, baseline, this.sources) };
  }

  private patchFor(group: readonly Planned[]): Promise<SourcePatch> {
    const { baseline, catalog } = this.desired;
    const [first, ...others] = group.flatMap(({ wanted }) => wanted ?? []);
    if (first) return patchSource(baseline, [first, ...others], catalog);
    return patchWholeObjects(baseline, group.flatMap(({ whole }) => whole ?? []) as [WholeObject], catalog);
  }
}

export function keyOfWrite({ before, after = {} }: Rehearsal): ObjectKey {
  return keyOf(before ?? after);
}

function hasEdit({ wanted, whole }: Planned): boolean {
  return Boolean(wanted ?? whole);
}

function groupOf({ wanted, whole }: Planned): string {
  return JSON.stringify(wanted ? [wanted.declared.source.name, fileToEdit(wanted.declared)] : whole?.home.source.name);
}

function leave(result: ProposedObject, error: unknown): void {
  if (!(error instanceof ManualEditRequired)) throw error;
  result.left.unshift({ reason: error.message, changes: result.proposed });
  result.proposed = [];
}

function whyNotDeclared({ declared, skipped, app }: Inspection, live: JsonObject): string {
  if (declared && skipped) return 'its app leaves it alone, so a commit would not change it';
  const maker = hasController(live) && objectsAt(live, 'metadata', 'ownerReferences').find((each) => each.controller);
  return maker
    ? `it is made from ${maker.kind} ${maker.name}, so change what Git declares above it`
    : whyNoFile({ app });
}
