// Finds every file that a kustomization needs, before kustomize runs. Kustomize can fetch URLs and read outside
// the source, so each reference is checked to be a file or directory inside it, or is fetched into it.
import { posix } from 'node:path';
import { DisplayableError, type Place } from '../../util/errors.js';
import { isObject, type Json, type JsonObject, mapValues, stringAt } from '../../util/json.js';
import { quote, shorten } from '../../util/text.js';
import { linesAt, placeOf } from '../../yaml/lines.js';
import { type Document, parseDocuments } from '../../yaml/parser-thread.js';
import type { Located } from '../../yaml/read.js';
import { derivedTree, filesOf } from '../fetch/derived-tree.js';
import type { Fetcher } from '../fetch/fetcher.js';
import { isUnder, parentOf, resolveInside, SourceFiles, type TreeFile, UnreachableError } from '../fetch/tree.js';
import { fetchRemote, isRemote, type Remote } from './kustomize-remote.js';
import { RenderError } from './sandbox.js';

export const KUSTOMIZATION_FILES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];

export interface Kustomization extends Document {
  value: JsonObject;
}

type Edit = (written: Kustomization) => Kustomization;

const MAX_REMOTES = 50;

type Role = 'resource' | 'patch' | 'patch-or-text' | 'plugin' | 'settings' | 'data';

interface Reference {
  text: string;
  role: Role;
  place: Place;
  /** A transformer's configuration is passed on as it is written, so it cannot be pointed at a fetched copy. */
  isInPlugin: boolean;
}

export class KustomizationGraph {
  /** An overlay comes before its bases. */
  readonly kustomizations: Kustomization[] = [];
  readonly inputs = new Map<TreeFile, Role | 'kustomization'>();
  /** True if a file is read from outside its kustomization's own directory. */
  readsOutsideRoot = false;
  hasPluginConfigs = false;
  /** By the reference as it is written. */
  readonly remotes = new Map<string, Remote>();
  private readonly visited = new Set<string>();

  private constructor(
    /** These come to include the files of the remotes. */
    public files: SourceFiles,
    private readonly fetcher: Fetcher | undefined,
  ) {}

  /** `edit` is applied to the entry, before its references are followed. */
  static async from(entry: TreeFile, files: SourceFiles, edit: Edit, fetcher?: Fetcher): Promise<KustomizationGraph> {
    const graph = new KustomizationGraph(files, fetcher);
    await graph.visit(entry, undefined, edit);
    return graph;
  }

  /** `pluginRoot` is set if the resources configure transformers. Their paths are relative to it. */
  private async visit(file: TreeFile, pluginRoot?: string, edit: Edit = (same) => same): Promise<void> {
    const id = JSON.stringify([file.path, pluginRoot]);
    if (this.visited.has(id)) return;
    this.visited.add(id);

    const [written = { value: {}, lines: 1 }] = await this.files.documents(file);
    const place = placeOf({ file: file.path, lines: written.lines });
    if (!isObject(written.value)) throw new RenderError('a kustomization must be a map', place);
    const kustomization = edit({ file: file.path, value: written.value, lines: written.lines });
    const { value } = kustomization;
    if (hasField(value, 'helmCharts') || hasField(value, 'helmChartInflationGenerator')) {
      throw new RenderError('helmCharts would run a plugin; make the chart a source of its own', place);
    }
    if (
      pluginRoot !== undefined &&
      Object.keys(value).some((key) => !/^(?:apiVersion|kind|metadata|resources)$/.test(key))
    ) {
      throw new RenderError('a kustomization that supplies transformers may only list resources', place);
    }
    if (!this.inputs.has(file)) this.kustomizations.push(kustomization);
    this.inputs.set(file, 'kustomization');
    for (const reference of referencesIn(kustomization, 'kustomization')) {
      await this.follow(reference, parentOf(file.path), pluginRoot);
    }
    kustomization.value = this.withLocalPaths(value, parentOf(file.path));
  }

  private withLocalPaths(kustomization: JsonObject, directory: string): JsonObject {
    const localPath = (text: string): string => {
      const remote = this.remotes.get(text);
      return remote ? posix.relative(`/${directory}`, `/${remote.mount}/${remote.path}`) : text;
    };
    const fields = Object.values(PATH_FIELDS.kustomization).flat();
    const rewrite = (value: Json, field: string): Json => {
      if (Array.isArray(value)) return value.map((item) => rewrite(item, field));
      if (isObject(value)) return mapValues(value, (item, key) => rewrite(item, field ? `${field}.${key}` : key));
      if (typeof value !== 'string' || !fields.some((each) => isSameField(field, each))) return value;
      const start = field.toLowerCase().endsWith('files') ? value.indexOf('=') + 1 : 0;
      return value.slice(0, start) + localPath(value.slice(start));
    };
    return this.remotes.size > 0 ? (rewrite(kustomization, '') as JsonObject) : kustomization;
  }

  private async follow(reference: Reference, directory: string, inherited?: string): Promise<void> {
    const { text, role, place } = reference;
    const pluginRoot = role === 'plugin' ? directory : inherited;
    // Kustomize treats text that it cannot parse as a path, so text with a `..` segment is checked as a path.
    const isInline = /\n|^\s*\{|: /.test(text) && !/\/\.\.(?:\/|$)/.test(text);
    if (isInline && role === 'plugin')
      return this.visitPluginConfigs(await parseDocuments(text, place.file), directory, place);
    if (isInline && role === 'patch-or-text') {
      if ((await parseDocuments(text, place.file)).some(({ value }) => stringAt(value, 'kind'))) return;
    }

    const path = isRemote(text) ? await this.mount(text, reference) : this.resolve(text, directory, place);
    const file = this.files.find(path);
    if (!file) {
      const nested =
        role === 'resource' || role === 'plugin' ? this.files.findIn(path, KUSTOMIZATION_FILES) : undefined;
      if (!nested) throw new RenderError(`${quoteReference(text)} is not a file or kustomization in the source`, place);
      return this.visit(nested, pluginRoot);
    }
    // A generator's input is copied byte for byte, even if the file has another role too.
    if (this.inputs.get(file) !== 'data') this.inputs.set(file, role);
    if (!isUnder(path, directory)) this.readsOutsideRoot = true;
    if (pluginRoot !== undefined)
      await this.visitPluginConfigs(await this.files.documents(file), pluginRoot, { file: path });
  }

  private async visitPluginConfigs(configs: readonly Document[], root: string, place: Place): Promise<void> {
    this.hasPluginConfigs = true;
    for (const config of configs) {
      if (!isBuiltIn(config.value)) throw new RenderError('this would run a plugin, and driftgate runs none', place);
      for (const reference of referencesIn(config, 'plugin')) await this.follow(reference, root);
    }
  }

  /** Adds a remote's files to the source's, and resolves to the path that the reference then has. */
  private async mount(text: string, { role, place, isInPlugin }: Reference): Promise<string> {
    if (!this.fetcher || isInPlugin)
      throw new RenderError('remote bases and files are not fetched; copy this one into the repository', place);
    if (this.remotes.size >= MAX_REMOTES) throw new RenderError(`more than ${MAX_REMOTES} remote bases`, place);
    const remote =
      this.remotes.get(text) ??
      (await fetchRemote(text, role === 'resource' || role === 'plugin', this.fetcher).catch((error: unknown) => {
        if (!(error instanceof DisplayableError)) throw error;
        // With no line, the failure is not cached as an error in the file.
        throw new (error instanceof UnreachableError ? UnreachableError : DisplayableError)(error.message, {
          file: place.file,
        });
      }));
    if (![...this.remotes.values()].some(({ mount }) => mount === remote.mount)) {
      const { tree } = this.files;
      this.files = new SourceFiles(
        derivedTree(tree.revision, [...filesOf(tree), ...filesOf(remote.tree, remote.mount)]),
      );
    }
    this.remotes.set(text, remote);
    return this.resolve(remote.path, remote.mount, place);
  }

  private resolve(text: string, directory: string, place: Place): string {
    const path = resolveInside(directory, text);
    // A remote base can read nothing outside its own repository.
    const root = [...this.remotes.values()].find(({ mount }) => isUnder(directory, mount))?.mount ?? '';
    if (path !== undefined && isUnder(path, root)) return path;
    throw new RenderError(
      `${quoteReference(text)} lies outside the source; give the repository's root as the repo, and this directory as the path`,
      place,
    );
  }
}

function isBuiltIn(config: Json): boolean {
  return stringAt(config, 'apiVersion') === 'builtin' && !stringAt(config, 'kind')?.startsWith('Helm');
}

function quoteReference(text: string): string {
  return quote(shorten(text.split(/[\n=]/, 1)[0] ?? '', 100));
}

const GENERATOR_FIELDS = ['files', 'envs', 'env'];

/** The fields in which kustomize takes a path. */
const PATH_FIELDS: Record<'kustomization' | 'plugin', Partial<Record<Role, string[]>>> = {
  kustomization: {
    resource: ['components', 'resources', 'bases'],
    patch: ['patches.path', 'patchesJson6902.path'],
    'patch-or-text': ['patchesStrategicMerge'],
    plugin: ['generators', 'transformers', 'validators'],
    settings: ['crds', 'configurations', 'openapi.path', 'replacements.path'],
    data: ['configMapGenerator', 'secretGenerator'].flatMap((list) =>
      GENERATOR_FIELDS.map((name) => `${list}.${name}`),
    ),
  },
  plugin: {
    patch: ['path'],
    'patch-or-text': ['paths'],
    settings: ['replacements.path', 'targetFilePath'],
    data: GENERATOR_FIELDS,
  },
};

export function referencesIn(document: Document, type: keyof typeof PATH_FIELDS): Reference[] {
  return (Object.entries(PATH_FIELDS[type]) as [Role, string[]][]).flatMap(([role, fields]) =>
    fields.flatMap((field) =>
      valuesAt(document, field).flatMap(({ value, lines }) => {
        if (typeof value !== 'string' || value === '') return [];
        // A generator's file may be written as key=path.
        const text = field.endsWith('files') ? value.slice(value.indexOf('=') + 1) : value;
        return [{ text, role, place: placeOf({ file: document.file, lines }), isInPlugin: type === 'plugin' }];
      }),
    ),
  );
}

/** Returns the values at a dotted path, visiting every item of each list on the way. */
export function valuesAt(located: Located, field: string): Located[] {
  return field.split('.').reduce((found, name) => found.flatMap((each) => children(each, name)), [located]);
}

function hasField(object: JsonObject, name: string): boolean {
  return valuesAt({ value: object, lines: 0 }, name).some(({ value }) => value !== null);
}

/** Field names are matched case-insensitively, as Go's JSON decoder does. */
function isSameField(written: string, name: string): boolean {
  return written.normalize('NFKC').toLowerCase() === name.toLowerCase();
}

function children({ value, lines }: Located, name: string): Located[] {
  if (!isObject(value)) return [];
  return Object.entries(value)
    .filter(([key]) => isSameField(key, name))
    .flatMap(([key, child = null]) =>
      Array.isArray(child)
        ? child.map((item, index) => ({ value: item, lines: linesAt(lines, [key, index]) }))
        : [{ value: child, lines: linesAt(lines, [key]) }],
    );
}

export function isKustomization(path: string): boolean {
  return KUSTOMIZATION_FILES.includes(posix.basename(path));
}
