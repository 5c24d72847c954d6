// Patches objects that Kustomize builds, or that have Flux's variables. Each edit takes the first way that a rendering
// proves. The first ways of all edits are tried together, so that the usual case takes one rendering.

import { type FileOrigin, isInFile } from '../baseline/declared.js';
import { substitute, type Variables } from '../baseline/parse/flux-substitute.js';
import { HASHED_NAME } from '../baseline/parse/sops.js';
import { diff } from '../compare/diff.js';
import type { Path } from '../compare/path.js';
import { keyOf, type ObjectKey } from '../kube/key.js';
import { causeOf } from '../util/errors.js';
import { type JsonObject, mapStrings, stringifyJson } from '../util/json.js';
import { filesOf } from './file-patch.js';
import { type Draft, NO_EDITS, type Way } from './kustomize/draft.js';
import { type Step, stepsBetween } from './kustomize/items.js';
import { Subject } from './kustomize/subject.js';
import { Ineffective, patchFrom, prove, Scattered } from './kustomize/trial.js';
import { unsubstituted, waysToAssign } from './kustomize/variables.js';
import { waysToMake } from './kustomize/ways.js';
import { Workspace } from './kustomize/workspace.js';
import {
  type Changes,
  FieldsNotSet,
  ManualEditRequired,
  type PatchJob,
  type SourcePatch,
  type Wanted,
} from './patch-job.js';

const MAX_REASONS = 2;

/** One edit to one object, or one variable's new value. */
interface Task {
  ways(draft: Draft): Iterable<Way>;
  /** Returns the manifests once this task and all before it are done. */
  result(): Changes;
  /** Returns the fields that it changes. */
  fields(): { key: ObjectKey; path: Path }[];
}

interface Proven {
  draft: Draft;
  notes: string[];
}

export async function patchOverlay(job: PatchJob): Promise<SourcePatch> {
  const wanted = job.changes.flatMap(({ declared, manifest }) => (isInFile(declared) ? { declared, manifest } : []));
  const workspace = await Workspace.open(job, (wanted[0] as Wanted<FileOrigin>).declared.origin);
  const attempt = async (within: Workspace): Promise<SourcePatch> => {
    const { draft, notes } = await settle(job, NO_EDITS, tasksOf(wanted, within));
    return patchFrom(job, draft, notes);
  };
  // A patch is for one repository. If the app is in another than the overlay, the app may take all of the change.
  return attempt(workspace).catch((error: unknown) => {
    if (!(error instanceof Scattered)) throw error;
    return attempt(workspace.appOnly()).catch((other: unknown) => {
      throw other instanceof ManualEditRequired ? error : other;
    });
  });
}

function tasksOf(wanted: readonly Wanted<FileOrigin>[], workspace: Workspace): Task[] {
  const { job } = workspace;
  let { variables } = filesOf(job.snapshot);
  const changes = wanted.map((each) => ({ declared: each.declared, ...unsubstituted(each, variables, job.catalog) }));
  let built = changes.map(({ before }) => before);
  const tasks: Task[] = [];
  const add = (ways: Task['ways']): void => {
    const [objects, values, previous] = [built, variables, tasks.at(-1)];
    const soFar = (): Wanted[] =>
      changes.map(({ declared }, index) => ({ declared, manifest: filledIn(objects[index] ?? {}, values) }));
    const task: Task = {
      ways,
      result: () => (task === tasks.at(-1) ? job.changes : (soFar() as [Wanted])),
      fields: () => fieldsChangedIn(task.result(), previous?.result(), job),
    };
    tasks.push(task);
  };

  for (const [name, value] of new Map(changes.flatMap(({ assigned }) => [...assigned]))) {
    variables = { ...variables, [name]: value };
    add((draft) => waysToAssign(name, value, workspace, draft));
  }
  const hashed = new Set(job.snapshot.manifests.map(({ manifest }) => keyOf(manifest).name));
  for (const [index, { declared, before, after }] of changes.entries()) {
    const subject = new Subject(declared, before, workspace);
    for (const step of stepsBetween(before, after)) {
      built = built.with(index, step.after);
      add((draft) => waysToMake(withoutHashes(step, hashed), subject, workspace, draft));
    }
  }
  return tasks;
}

function fieldsChangedIn(
  after: Changes,
  before: Changes | undefined,
  { catalog }: PatchJob,
): ReturnType<Task['fields']> {
  return after.flatMap(({ declared, manifest }, index) =>
    diff(catalog.formOf(before?.[index]?.manifest ?? declared.manifest), catalog.formOf(manifest)).map(({ path }) => ({
      key: declared.key,
      path,
    })),
  );
}

function filledIn(built: JsonObject, variables: Variables | undefined): JsonObject {
  const [filled] = variables ? substitute({ value: built, file: '', lines: 0 }, variables, []) : [];
  return (filled?.value ?? built) as JsonObject;
}

/** A reference to a generated object is written without the hash, so that it follows the object's next change. */
function withoutHashes(step: Step, names: ReadonlySet<string>): Step {
  if (step.value === undefined) return step;
  return { ...step, value: mapStrings(step.value, (text) => (names.has(text) ? text.replace(HASHED_NAME, '') : text)) };
}

/** Halves the tasks until it has found those whose first way fails. */
async function settle(job: PatchJob, start: Draft, tasks: readonly Task[]): Promise<Proven> {
  const [first, ...rest] = tasks;
  if (!first) throw new ManualEditRequired('its files already give this');
  const proven = async (draft: Draft): Promise<Proven> => ({
    draft,
    notes: await prove({ ...job, changes: (rest.at(-1) ?? first).result() }, draft),
  });
  if (rest.length === 0) {
    return firstToWork(first.ways(start), proven).catch((error: unknown) => {
      const fields = error instanceof ManualEditRequired ? first.fields() : [];
      throw fields.length > 0 ? new FieldsNotSet(fields.map((each) => ({ ...each, reason: causeOf(error) }))) : error;
    });
  }
  try {
    let draft = start;
    for (const task of tasks) draft = await firstToWork(task.ways(draft), async (next) => next);
    return await proven(draft);
  } catch (error) {
    if (!(error instanceof ManualEditRequired)) throw error;
  }
  const half = Math.floor(tasks.length / 2);
  return settle(job, (await settle(job, start, tasks.slice(0, half))).draft, tasks.slice(half));
}

async function firstToWork<Result>(ways: Iterable<Way>, use: (draft: Draft) => Promise<Result>): Promise<Result> {
  const refusals: ManualEditRequired[] = [];
  const tried = new Set<string>();
  for (const way of ways) {
    try {
      const draft = way();
      const id = stringifyJson([[...draft.texts], [...draft.manifests.values()]]);
      if (tried.has(id)) continue;
      tried.add(id);
      return await use(draft);
    } catch (error) {
      if (!(error instanceof ManualEditRequired)) throw error;
      refusals.push(error);
    }
  }
  // The first ways edit what really sets the value, so their reasons say the most.
  const telling = refusals.filter((each) => !(each instanceof Ineffective));
  const reasons = new Set((telling.length > 0 ? telling : refusals.slice(0, 1)).map(({ message }) => message));
  throw new ManualEditRequired([...reasons].slice(0, MAX_REASONS).join('; ') || 'none of its files can set this');
}
