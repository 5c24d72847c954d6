// Turns one source's fetched inputs into a snapshot. Only files that have changed are parsed or rendered again.

import { setImmediate } from 'node:timers/promises';
import pLimit from 'p-limit';
import { hashOfText } from '../compare/hash.js';
import { DisplayableError, type FileProblem } from '../util/errors.js';
import { stringifyJson } from '../util/json.js';
import type { ChartValues } from './chart-values.js';
import {
  contentsOf,
  type FileContents,
  type Rendering,
  type Revision,
  renderingOf,
  type Skipped,
  type Snapshot,
  type SnapshotApp,
  type SourceManifest,
} from './declared.js';
import { MAX_FILE_BYTES, type SourceFiles, type Tree, type TreeFile, withContent } from './fetch/tree.js';
import type { Variables } from './parse/flux-substitute.js';
import { readManifestFile } from './parse/manifest-file.js';
import { digestOf, type RendererPool } from './render/pool.js';
import { type Failure, failureOf, RenderError, type RenderUnit } from './render/sandbox.js';

/** Manifests that are read as they are written. */
export interface PlainFiles {
  files: SourceFiles;
  list: readonly TreeFile[];
  /** For a tool that does not read files quite as kubectl does. */
  read?: typeof readManifestFile;
}

/** What a snapshot is made of. */
export interface BuildPlan {
  plain?: readonly PlainFiles[];
  units?: readonly RenderUnit[];
  /** Manifests that need no further work, as those of a stored release. */
  manifests?: SourceManifest[];
  skipped?: Skipped[];
  warnings?: FileProblem[];
  /** The units that could not even be planned. */
  failures?: readonly Failure[];
  /** Flux variables to substitute in the plain files and in the renderings. */
  variables?: Variables;
  /** Makes the final list from the manifests of each plain file and unit, for a tool with rules about their order. */
  combine?(manifestsOf: (part: TreeFile | RenderUnit) => readonly SourceManifest[]): SourceManifest[];
  /** If set, a broken file fails only itself, and this has the last word on the contents. */
  salvage?(contents: FileContents): FileContents;
}

/** The result of the fetch stage. */
export interface Inputs {
  revision: Revision;
  /** The files that denials point into, and that `adopt` patches. */
  tree?: Tree;
  /** Stands for everything beside `tree` that the result depends on. While both are the same, nothing is built. */
  version: string;
  defaultNamespace?: string;
  /** `tree` is the tree above, or a copy of it with one file changed. */
  plan(tree: Tree | undefined): Promise<BuildPlan>;
}

/** Only so many files are parsed at a time, because handling all of the parser's replies at once would block the event loop. */
const PARSE_BATCH_SIZE = 50;
/** Larger files are read one at a time, so that they are not all in memory together. */
const MAX_BATCHED_BYTES = 256 * 1024;
/** All sources share this limit, or hundreds of apps would have every file's text in memory at once. */
const parsing = pLimit(PARSE_BATCH_SIZE);

export class SnapshotBuilder {
  /** Parse and render results, keyed by the versions of their inputs. */
  private parsed = new Map<string, FileContents | Failure>();
  private last: { inputs: Inputs; snapshot: Promise<Snapshot> } | undefined;
  /** The `isCurrent` of the last build's units. */
  private checks: (() => Promise<boolean>)[] = [];

  constructor(
    private readonly name: string,
    private readonly renderer: RendererPool,
    private readonly signal: AbortSignal,
    private readonly app?: SnapshotApp,
  ) {}

  /** Returns the same snapshot while the inputs are the same. */
  async build(inputs: Inputs): Promise<Snapshot> {
    const isSame = this.last?.inputs.tree === inputs.tree && this.last?.inputs.version === inputs.version;
    const isCurrent = isSame && (await Promise.all(this.checks.map((check) => check()))).every(Boolean);
    if (!this.last || !isCurrent) this.last = { inputs, snapshot: this.read(inputs, inputs.tree) };
    try {
      return await this.last.snapshot;
    } catch (error) {
      if (!isLasting(error)) this.last = undefined;
      throw error;
    }
  }

  /** Resolves once aborted renderers have removed their temporary directories. */
  async settled(): Promise<void> {
    await this.last?.snapshot.catch(() => {});
  }

  private async read(inputs: Inputs, tree: Tree | undefined): Promise<Snapshot> {
    // A webhook loads its baseline between reviews, and with 10,000 files each of these steps takes a while.
    await setImmediate();
    const plan = await inputs.plan(tree);
    const { plain = [], units = [], variables, combine, salvage } = plan;
    await setImmediate();
    const suffix = variables ? hashOfText(stringifyJson(variables)) : '';
    const versionOf = (part: TreeFile | RenderUnit): string =>
      'render' in part ? versionOfUnit(part, variables) : `${part.id} ${part.path}${suffix}`;
    const isDue = (part: TreeFile | RenderUnit): boolean => {
      const known = this.parsed.get(versionOf(part));
      return !known || isRetried(known);
    };
    const load = async (part: TreeFile | RenderUnit, work: () => Promise<FileContents>): Promise<void> => {
      const path = 'render' in part ? part.rendering.entry : part.path;
      this.parsed.set(versionOf(part), await work().catch((error: unknown) => failureOf(path, error)));
    };
    const outcomes = await Promise.allSettled([
      ...plain.map(({ files, list, read = readManifestFile }) =>
        inBatches(files, list.filter(isDue), (file) =>
          load(file, async () => read(await files.head(file), file, variables)),
        ),
      ),
      ...units
        .filter(isDue)
        .map((unit) => load(unit, () => this.renderer.render(unit, variables, this.signal, tree !== inputs.tree))),
    ]);
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;

    const versions = [...plain.flatMap(({ list }) => list), ...units].map(versionOf);
    const parsed = new Map(versions.map((each) => [each, this.parsed.get(each) ?? contentsOf()]));
    const results = [...(plan.failures ?? []), ...parsed.values()];
    // A preview evicts nothing from the cache.
    if (tree === inputs.tree) {
      this.parsed = parsed;
      this.checks = results.some(isRetried) ? [async () => false] : units.flatMap(({ isCurrent }) => isCurrent ?? []);
    }
    const found = contentsOf([plan, ...results.map((each) => ('error' in each ? asContents(each) : each))]);
    const isUsable = salvage && (found.manifests.length > 0 || found.errors.some(({ objects }) => objects));
    if (!isUsable) throwFirst(results);

    const manifestsOf = (part: TreeFile | RenderUnit): readonly SourceManifest[] => {
      const result = parsed.get(versionOf(part));
      return result && 'manifests' in result ? result.manifests : [];
    };
    await setImmediate();
    const contents = combine ? { ...found, manifests: combine(manifestsOf) } : found;
    return setImmediate(this.snapshotOf(inputs, tree, salvage?.(contents) ?? contents, variables));
  }

  /** This is separate from `read` so that the snapshot's closures do not keep every file's bytes in memory. */
  private snapshotOf(
    inputs: Inputs,
    tree: Tree | undefined,
    { skipped, ...contents }: FileContents,
    variables: Variables | undefined,
  ): Snapshot {
    return {
      source: { name: this.name, ...inputs.revision },
      defaultNamespace: inputs.defaultNamespace,
      ...contents,
      changedAt: tree?.changedAt ?? (async () => undefined),
      ...(this.app && { app: this.app }),
      files: tree && {
        skipped,
        variables,
        read: async (isWanted) => {
          const wanted = tree.files.filter(({ path, size }) => size <= MAX_FILE_BYTES && isWanted(path));
          return new Map((await tree.read(wanted)).map((bytes, index) => [wanted[index]?.path ?? '', bytes]));
        },
        isLink: (path) => tree.files.some((file) => file.path === path && file.isLink),
        bytesOf: async (path) => Buffer.concat(await tree.read(tree.files.filter((file) => file.path === path))),
        preview: (path, content) => this.read(inputs, withContent(tree, path, content)),
        chartOf: (rendering) => this.chartOf(inputs, tree, rendering),
      },
    };
  }

  private async chartOf(
    inputs: Inputs,
    tree: Tree,
    rendering: Rendering,
  ): Promise<ChartValues<SourceManifest[]> | undefined> {
    const { units = [], variables } = await inputs.plan(tree);
    // An app may install one chart twice, so the entry alone does not tell the units apart.
    const { chart, timeoutMs } =
      units.find((unit) => {
        const known = this.parsed.get(versionOfUnit(unit, variables));
        return known && 'manifests' in known && known.manifests.some((each) => renderingOf(each) === rendering);
      }) ?? {};
    return (
      chart && {
        ...chart,
        with: async (assignments) => {
          const unit = { ...(await chart.with(assignments)), timeoutMs };
          const contents = await this.renderer.render(unit, variables, this.signal, true);
          throwFirst([contents]);
          return contents.manifests;
        },
      }
    );
  }
}

function versionOfUnit(unit: RenderUnit, variables: Variables | undefined): string {
  return hashOfText(stringifyJson([digestOf(unit, variables), unit.rendering.shared]));
}

async function inBatches(
  files: SourceFiles,
  list: readonly TreeFile[],
  read: (file: TreeFile) => Promise<void>,
): Promise<void> {
  const small = list.filter(({ size }) => size <= MAX_BATCHED_BYTES);
  // An error that names one file comes up again when that file is read.
  await files.preload(small).catch((error: unknown) => {
    if (!(error instanceof DisplayableError && error.place)) throw error;
  });
  // A source queues only a batch, so a large one does not hold up the others.
  const queue = small.values();
  const readOn = async (): Promise<void> => {
    for (const file of queue) await parsing(read, file);
  };
  await Promise.all(small.slice(0, PARSE_BATCH_SIZE).map(readOn));
  for (const file of list) if (file.size > MAX_BATCHED_BYTES) await read(file);
}

/** Such an error stays until a file changes. Any other, such as a timeout, is retried on the next build. */
function isLasting(error: unknown): boolean {
  return error instanceof RenderError || (error instanceof DisplayableError && error.place?.line !== undefined);
}

function isRetried(result: FileContents | Failure): boolean {
  return 'error' in result && !isLasting(result.error);
}

function asContents({ path, error }: Failure): FileContents {
  return contentsOf({ errors: [{ file: path, ...error.place, problem: error.problem, entry: path }] });
}

function throwFirst(results: readonly (FileContents | Failure)[]): void {
  for (const result of results) {
    if ('error' in result) throw result.error;
    const [error] = result.errors;
    if (error) throw new RenderError(error.problem, { file: error.file, line: error.line });
  }
}
