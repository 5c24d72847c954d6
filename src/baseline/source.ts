// One hand-written source: a GitSource, or the flags of a command.

import { basename } from 'node:path/posix';
import { isDeepStrictEqual } from 'node:util';
import type { Capabilities } from '../cluster/capabilities.js';
import type { SourceConfig } from '../policy/load.js';
import { sharedAbortController } from '../util/async.js';
import { parseDuration } from '../util/duration.js';
import { DisplayableError } from '../util/errors.js';
import { objectAt, stringifyJson } from '../util/json.js';
import { quote } from '../util/text.js';
import { withLastKnown, withoutRepeats } from './broken-files.js';
import type { Skipped, Snapshot } from './declared.js';
import { placeOptions } from './discover/argocd/helm-homes.js';
import { chartSettings } from './discover/argocd/helm-options.js';
import { kustomizationEdit } from './discover/argocd/kustomize-options.js';
import { overrideFilesIn, withOverrides } from './discover/argocd/options.js';
import { sourceIgnoreOf } from './discover/flux/sourceignore.js';
import type { Fetcher } from './fetch/fetcher.js';
import {
  isUnder,
  parentOf,
  resolveInside,
  SourceFiles,
  type Tree,
  type TreeFile,
  type TreeReader,
  UnreachableError,
} from './fetch/tree.js';
import { type ChartSettings, helmUnit } from './render/helm.js';
import { kustomizeUnit } from './render/kustomize.js';
import { isChart, MANIFEST_FILE, planSource } from './render/plan.js';
import type { RendererPool } from './render/pool.js';
import { RenderError, type RenderUnit } from './render/sandbox.js';
import { type BuildPlan, SnapshotBuilder } from './snapshot-builder.js';

const OVERRIDE_FILE = /(?:^|\/)\.argocd-source(?:-([^/]+))?\.yaml$/;

/** What the tracker needs of a hand-written source or a discovered app. */
export interface Loader {
  name: string;
  location: string;
  /** Returns the same snapshot while nothing has changed. */
  load(): Promise<Snapshot>;
  close(): Promise<void>;
}

/** What all sources share. */
export interface SourceContext {
  fetcher: Fetcher;
  renderer: RendererPool;
  /** Resolves to undefined if there is no cluster. */
  capabilities(): Promise<Capabilities | undefined>;
  /** True if files and overlays may declare the same object, because no one cluster is compared with them. */
  keepsAlternatives?: boolean;
}

export class Source implements Loader {
  readonly name: string;
  private readonly paths: readonly string[];
  private readonly reader: TreeReader;
  private readonly builder: SnapshotBuilder;
  private readonly stopping = sharedAbortController();
  private last: { built: Snapshot; snapshot: Snapshot } | undefined;

  constructor(
    readonly config: SourceConfig,
    private readonly context: SourceContext,
  ) {
    this.name = config.name;
    this.builder = new SnapshotBuilder(config.name, context.renderer, this.stopping.signal);
    try {
      this.paths = [config.path?.length ? config.path : ''].flat().map(cleanPath);
      this.reader = context.fetcher.repositories.open(config, { submodules: config.fetch });
    } catch (error) {
      throw error instanceof DisplayableError ? new DisplayableError(error.problem, config.definedAt) : error;
    }
  }

  get location(): string {
    return this.reader.location;
  }

  async load(): Promise<Snapshot> {
    try {
      const built = await this.build(await this.open());
      if (!this.last || !isSame(built, this.last.built))
        this.last = { built, snapshot: withLastKnown(built, this.last?.snapshot) };
      return this.last.snapshot;
    } catch (error) {
      throw this.withLocation(error);
    }
  }

  open(): Promise<Tree> {
    return this.reader.open();
  }

  /** Renders any version of the source's files. Unlike `load`, it keeps nothing of a broken file's last version. */
  async build(files: Tree): Promise<Snapshot> {
    const capabilities = this.needsCapabilities(files) ? await this.context.capabilities() : undefined;
    return this.builder.build({
      revision: files.revision,
      tree: files,
      version: stringifyJson(capabilities ?? null),
      defaultNamespace: this.config.defaultNamespace,
      plan: (tree = files) => this.plan(tree, capabilities),
    });
  }

  async close(): Promise<void> {
    this.stopping.abort();
    await this.reader.close();
    await this.builder.settled();
  }

  private needsCapabilities({ files }: Tree): boolean {
    const { renderer = 'helm', helm } = this.config;
    if (renderer !== 'helm' || (helm?.kubeVersion && helm.apiVersions)) return false;
    return files.some((file) => isChart(file) && this.contains(file));
  }

  private async plan(tree: Tree, capabilities: Capabilities | undefined): Promise<BuildPlan> {
    const { config, paths } = this;
    const { files, ignored } = await withoutSourceIgnored(tree, paths);
    const { plain, units, skipped, warnings, failures } = await planSource(files, paths, config, (entry) =>
      this.unitOf(entry, files, capabilities),
    );
    const timeoutMs = parseDuration(config.renderTimeout ?? '');
    return {
      plain: [{ files, list: plain }],
      units: units.map((unit) => ({ ...unit, timeoutMs })),
      skipped: [
        ...skipped.filter(({ file }) => !OVERRIDE_FILE.test(file)),
        ...ignored,
        ...this.unusedOverrides(files, units),
      ],
      warnings,
      failures,
      variables: config.substitute,
      salvage: (contents) => withoutRepeats(contents, config.defaultNamespace, this.context.keepsAlternatives),
    };
  }

  /** Argo CD applies the override files beside a chart or kustomization. The source's name stands for the app's. */
  private async unitOf(
    entry: TreeFile,
    files: SourceFiles,
    capabilities: Capabilities | undefined,
  ): Promise<RenderUnit> {
    const directory = parentOf(entry.path);
    const overrides = await withOverrides({}, files, directory, this.name);
    const options = objectAt(overrides, isChart(entry) ? 'helm' : 'kustomize');
    const used = overrideFilesIn(files, directory, this.name).map(({ path }) => path);
    const fetcher = this.config.fetch ? this.context.fetcher : undefined;
    if (!isChart(entry)) {
      const edit = options && kustomizationEdit(options, files, directory);
      const unit = await kustomizeUnit(entry, files, { fetcher, edit, editedIn: used.at(-1) });
      return { ...unit, rendering: { ...unit.rendering, inputs: [...unit.rendering.inputs, ...used] } };
    }

    const own = { ...this.ownSettings(entry, files, capabilities), fetcher };
    const settings = options ? chartSettings(options, { files, directory }, own) : own;
    const hasOnlyTheseApis = capabilities !== undefined && settings.apiVersions === capabilities.apiVersions;
    const unit = await helmUnit(entry, files, { ...settings, hasOnlyTheseApis }, (layers) =>
      placeOptions(layers, { files, directory, appName: this.name }),
    );
    return { ...unit, rendering: { ...unit.rendering, values: [...(unit.rendering.values ?? []), ...used] } };
  }

  private unusedOverrides(files: SourceFiles, units: readonly RenderUnit[]): Skipped[] {
    const used = new Set(
      units.flatMap(({ rendering }) => overrideFilesIn(files, parentOf(rendering.entry), this.name)),
    );
    return files.tree.files
      .filter((file) => OVERRIDE_FILE.test(file.path) && !used.has(file) && this.contains(file))
      .map(({ path }) => {
        const app = OVERRIDE_FILE.exec(path)?.[1] ?? this.name;
        const needs =
          app === this.name ? 'beside a chart or kustomization that is rendered' : `to a GitSource named ${app}`;
        return { file: path, reason: `these Argo CD overrides apply only ${needs}, or with --discover` };
      });
  }

  private contains({ path }: TreeFile): boolean {
    return this.paths.some((root) => isUnder(path, root));
  }

  private ownSettings(entry: TreeFile, files: SourceFiles, capabilities: Capabilities | undefined): ChartSettings {
    const { name, helm = {}, defaultNamespace } = this.config;
    return {
      releaseName: helm.releaseName,
      namespace: defaultNamespace,
      values: [
        ...(helm.valueFiles ?? []).map((path) => ({ files, file: findValueFile(path, entry, files) })),
        ...(helm.values ? [{ name: `GitSource ${name}`, text: stringifyJson(helm.values) }] : []),
      ],
      kubeVersion: helm.kubeVersion ?? capabilities?.kubeVersion,
      apiVersions: helm.apiVersions ?? capabilities?.apiVersions,
      mayBeRelease: true,
    };
  }

  private withLocation(error: unknown): unknown {
    if (!(error instanceof DisplayableError) || error instanceof RenderError || error.place) return error;
    const ErrorClass = error instanceof UnreachableError ? UnreachableError : DisplayableError;
    return new ErrorClass(`${this.location}: ${error.problem}`, this.config.definedAt);
  }
}

/** A source with a passing error, such as a timeout, is built again at each poll, often with the same result. */
function isSame(a: Snapshot, b: Snapshot): boolean {
  if (a === b || !a.errors?.length) return a === b;
  const hasSameManifests =
    a.manifests.length === b.manifests.length && a.manifests.every((each, index) => each === b.manifests[index]);
  return hasSameManifests && isDeepStrictEqual([a.source, a.errors, a.warnings], [b.source, b.errors, b.warnings]);
}

export function cleanPath(path: string): string {
  const clean = resolveInside('', path.replaceAll('\\', '/').replace(/^\/+/, ''));
  if (clean === undefined) throw new DisplayableError(`the path ${quote(path)} leaves the source`);
  return clean;
}

/** Flux never applies what a .sourceignore lists. Without such a file, nothing says that Flux reads this source. */
async function withoutSourceIgnored(
  tree: Tree,
  roots: readonly string[],
): Promise<{ files: SourceFiles; ignored: Skipped[] }> {
  const all = new SourceFiles(tree);
  if (!tree.files.some(({ path }) => basename(path) === '.sourceignore')) return { files: all, ignored: [] };
  const isIgnored = await sourceIgnoreOf(all);
  const files = new SourceFiles({ ...tree, files: tree.files.filter(({ path }) => !isIgnored(path)) });
  const emptied = roots.find((root) => files.under(root).length === 0 && all.under(root).length > 0);
  if (emptied !== undefined) throw new DisplayableError(`.sourceignore excludes all of ${quote(emptied || '.')}`);
  const ignored = tree.files
    .filter(({ path }) => !files.find(path) && MANIFEST_FILE.test(path) && roots.some((root) => isUnder(path, root)))
    .map(({ path }) => ({ file: path, reason: 'excluded by .sourceignore' }));
  return { files, ignored };
}

/** Looks in the chart's directory, as in Argo CD, and then in the source's root, as in Flux. */
function findValueFile(path: string, entry: TreeFile, files: SourceFiles): TreeFile {
  const candidates = [resolveInside(parentOf(entry.path), path), resolveInside('', path.replace(/^\//, ''))];
  const [file] = candidates.flatMap((candidate) => files.find(candidate ?? '') ?? []);
  if (!file) throw new RenderError(`the value file ${quote(path)} is not in the source`, { file: entry.path });
  return file;
}
