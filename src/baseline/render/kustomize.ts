// Renders a kustomization with `kustomize build`.
import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { DisplayableError } from '../../util/errors.js';
import {
  isObject,
  type Json,
  type JsonObject,
  listAt,
  mapValues,
  objectAt,
  stringAt,
  stringifyJson,
  stringsAt,
} from '../../util/json.js';
import { findProgram } from '../../util/process.js';
import { type Lines, lineOf, linesAt, NO_CHILDREN } from '../../yaml/lines.js';
import { type Document, parseDocuments } from '../../yaml/parser-thread.js';
import { readDocuments } from '../../yaml/read.js';
import { derivedTree } from '../fetch/derived-tree.js';
import type { Fetcher } from '../fetch/fetcher.js';
import { parentOf, resolveInside, SourceFiles, type TreeFile } from '../fetch/tree.js';
import { type Kustomization, KustomizationGraph } from './kustomize-inputs.js';
import { Provenance } from './kustomize-provenance.js';
import { freshnessCheck } from './kustomize-remote.js';
import { sharedFiles } from './kustomize-users.js';
import { RenderError, type RenderUnit, type Sandbox, summariseRenderError } from './sandbox.js';

const ORIGIN_OPTION = 'originAnnotations';
const ORIGIN = 'config.kubernetes.io/origin';
const ROOT = 'source';

export interface KustomizeOptions {
  /** Returns the root kustomization as the controller changes it. It must not modify its argument. */
  edit?(kustomization: JsonObject): JsonObject;
  /** What the edit's values are attributed to, such as the app's name. By default it is the kustomization's file. */
  editedIn?: string;
  /** Without one, a remote base is an error. */
  fetcher?: Fetcher;
  /** Gives the path under which a file is reported, if its repository has it elsewhere than `files` does. */
  shownPath?(path: string): string;
}

/** An `entry` that is text names a directory with no kustomization file. `edit` then fills in an empty one. */
export async function kustomizeUnit(
  entry: TreeFile | string,
  files: SourceFiles,
  options: KustomizeOptions = {},
): Promise<RenderUnit> {
  const { edit, editedIn, fetcher, shownPath = (path) => path } = options;
  const isGenerated = typeof entry === 'string';
  const root = isGenerated ? posix.join(entry, 'kustomization.yaml') : entry.path;
  const all = isGenerated ? files.withEmptyFile(root) : files;
  const shown = (path: string): string =>
    isGenerated && path === root ? (editedIn ?? `${shownPath(entry) || '.'}/`) : shownPath(path);
  const withShownPlace = (error: unknown): never => {
    if (!(error instanceof DisplayableError) || !error.place) throw error;
    const ErrorClass = error.constructor as typeof DisplayableError;
    const line = isGenerated && error.place.file === root ? undefined : error.place.line;
    throw new ErrorClass(error.problem, { file: shown(error.place.file), line });
  };

  const editRoot = (written: Kustomization): Kustomization =>
    edit ? withValue(written, edit(written.value), editedIn ?? root) : written;
  const graph = await KustomizationGraph.from(all.find(root) as TreeFile, all, editRoot, fetcher).catch(withShownPlace);
  const inputs = [...graph.inputs.keys()];
  const paths = inputs.map(({ path }) => path).filter((path) => !isGenerated || path !== root);
  const shared = await sharedFiles(parentOf(root), paths, files, shownPath);
  return {
    inputs,
    settings: edit && [graph.kustomizations[0]?.value, editedIn],
    rendering: {
      tool: 'kustomize',
      entry: shown(root),
      inputs: paths.map(shown),
      ...(isGenerated && { isGenerated }),
      ...(shared.length > 0 && { shared }),
    },
    isCurrent: fetcher && graph.remotes.size > 0 ? freshnessCheck(graph.remotes, fetcher) : undefined,
    render: (sandbox) => render(root, graph, sandbox, shown).catch(withShownPlace),
  };
}

/** Builds a kustomization whose files exist only in memory, as a post-renderer does. `texts` is keyed by path. */
export async function kustomizeInMemory(
  kustomization: JsonObject,
  texts: Readonly<Record<string, string>>,
  name: string,
  sandbox: Sandbox,
): Promise<Document[]> {
  const entries = Object.entries(texts).map(([path, text]) => [path, Buffer.from(text)] as const);
  const files = new SourceFiles(derivedTree({ location: name }, entries));
  return (await kustomizeUnit('', files, { edit: () => kustomization, editedIn: name })).render(sandbox);
}

/** Fields and list items that the edit has left alone keep their lines. The others are attributed to `editedIn`. */
function withValue(written: Kustomization, value: JsonObject, editedIn: string): Kustomization {
  const edited: Lines = { file: editedIn, line: 0, children: NO_CHILDREN };
  const linesOfField = ([key, field]: [string, Json | undefined]): [string, Lines] => {
    if (isDeepStrictEqual(field, written.value[key])) return [key, linesAt(written.lines, [key])];
    const children = listAt(field).map((item) => {
      const index = listAt(written.value, key).findIndex((each) => isDeepStrictEqual(each, item));
      return index === -1 ? edited : linesAt(written.lines, [key, index]);
    });
    return [key, { ...edited, children }];
  };
  const children = Object.fromEntries(Object.entries(value).map(linesOfField));
  return { file: written.file, value, lines: { line: lineOf(written.lines), children } };
}

async function render(
  entry: string,
  graph: KustomizationGraph,
  sandbox: Sandbox,
  shown: (path: string) => string,
): Promise<Document[]> {
  const asked = stringsAt(graph.kustomizations[0]?.value, 'buildMetadata');
  if (graph.remotes.size > 0 && asked.some((option) => option.endsWith('Annotations')))
    throw new RenderError('the buildMetadata annotations of a remote base cannot be reproduced', { file: entry });
  // The inputs are parsed before kustomize runs, so that an error has a file and a line.
  const provenance = await Provenance.of(graph, graph.files);
  await writeInputs(graph, graph.files, sandbox);

  const [program, command] = programFor(entry);
  // Flux lets a kustomization read any file of its repository. Every reference has already been checked.
  const restrictor = graph.readsOutsideRoot && !graph.hasPluginConfigs ? 'None' : 'RootOnly';
  const args = [command, `--load-restrictor=LoadRestrictions${restrictor}`, `./${ROOT}/${parentOf(entry)}`];
  const result = await sandbox.run(program, args);
  if (result.stderr !== undefined) {
    throw new RenderError(`kustomize: ${summariseRenderError(withoutPreamble(result.stderr))}`, { file: entry });
  }

  const output = await parseDocuments(result.output.toString(), `the output of ${entry}`);
  return output.map(({ value }) =>
    provenance.trace(asked.includes(ORIGIN_OPTION) ? value : withoutOrigin(value), originOf(value, entry), shown),
  );
}

/** kubectl has kustomize built in. */
function programFor(entry: string): [program: string, command: string] {
  if (findProgram('kustomize')) return ['kustomize', 'build'];
  if (findProgram('kubectl')) return ['kubectl', 'kustomize'];
  throw new DisplayableError('needs kustomize or kubectl, and neither is on the PATH', { file: entry });
}

async function writeInputs(graph: KustomizationGraph, files: SourceFiles, sandbox: Sandbox): Promise<void> {
  for (const [file, role] of graph.inputs) {
    if (role === 'kustomization') continue;
    await sandbox.write(`${ROOT}/${file.path}`, role === 'data' ? await files.bytes(file) : await files.text(file));
  }
  // Kustomizations are written from the checked values, so that no difference between YAML parsers can hide a reference.
  for (const [index, { file, value }] of graph.kustomizations.entries()) {
    const buildMetadata = [...new Set([...stringsAt(value, 'buildMetadata'), ORIGIN_OPTION])];
    await sandbox.write(`${ROOT}/${file}`, stringifyJson(index === 0 ? { ...value, buildMetadata } : value));
  }
}

/** Each level of bases adds its own "accumulating resources" in front of the cause. */
function withoutPreamble(stderr: string): string {
  return stderr
    .replace(/^(error: ).*(?:recursed accumulation of path '[^']*': |accumulating resources: )/im, '$1')
    .replaceAll(`'${ROOT}/`, "'");
}

/** Returns the file that contains the object, or the kustomization that generates it. */
function originOf(object: Json, entry: string): string {
  const [origin] = readDocuments(stringAt(object, 'metadata', 'annotations', ORIGIN) ?? '', entry);
  const path = stringAt(origin?.value, 'path') ?? stringAt(origin?.value, 'configuredIn');
  return (path && resolveInside(parentOf(entry), path)) || entry;
}

function withoutOrigin(object: Json): Json {
  if (!isObject(object)) return object;
  const original = objectAt(object, 'metadata', 'annotations') ?? {};
  const annotations = mapValues(original, (value, key) => (key === ORIGIN ? undefined : value));
  const metadata = {
    ...objectAt(object, 'metadata'),
    annotations: Object.keys(annotations).length > 0 ? annotations : undefined,
  };
  return { ...object, metadata };
}
