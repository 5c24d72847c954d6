// Renders a chart with `helm template`.
import { isDeepStrictEqual } from 'node:util';
import { isHook, isTransientHook } from '../../kube/hooks.js';
import { keyOf, objectId } from '../../kube/key.js';
import { RELEASE_NAME } from '../../policy/documents.js';
import { DisplayableError } from '../../util/errors.js';
import { isObject, type Json } from '../../util/json.js';
import { findProgram } from '../../util/process.js';
import { decodeText, looseText, quote } from '../../util/text.js';
import { type Document, parseDocuments } from '../../yaml/parser-thread.js';
import type { SourceFiles, TreeFile } from '../fetch/tree.js';
import { flatten } from '../parse/manifests.js';
import { type Chart, type FileRef, filesIn, findTemplate, rangeCheck, readChart } from './helm-chart.js';
import { layersOf, type PlaceLayers, settingsWith, templatesOf } from './helm-layers.js';
import { type Probe, probesFor, TRIPPED } from './helm-probes.js';
import type { ChartParameter, ChartSettings, ValuesLayer } from './helm-settings.js';
import { type Influence, withOnlyTheseApis } from './helm-templates.js';
import { stableDocuments, unknownDocument } from './helm-unknown.js';
import { RenderError, type RenderResult, type RenderUnit, type Sandbox, summariseRenderError } from './sandbox.js';

export type { ChartParameter, ChartSettings, ValuesLayer } from './helm-settings.js';

/** The end of the note on a chart that depends on its release or its cluster. */
export const NOT_COMPARED = 'so the values that follow from that are not compared';
const ROOT = 'chart';
/** Each template that fails under a probe takes one more rendering to find. */
const MAX_MUTED_TEMPLATES = 20;
const OTHER_RELEASE_NAME = 'unnamed';
const INFLUENCES: Record<Influence, string> = {
  time: 'the time',
  chance: 'chance',
  release: 'the state of its release',
  cluster: 'objects in the cluster',
  capabilities: "the cluster's version and APIs",
};
const TEMPLATE_MENTION = /\(?"?([^\s"(]+\/templates\/[^\s:")]+)(?::(\d+))?(?::\d+)?"?\)?/g;
/** Helm reads these as YAML. Everything else may be checksummed, so it is copied byte for byte. */
const YAML_FILES = /(?:^|\/)(?:Chart|values)\.yaml$/;

interface Job {
  chart: Chart;
  entry: TreeFile;
  /** The files of the source, as opposed to those of a dependency or another tree. */
  source: SourceFiles;
  settings: ChartSettings;
  /** True if values and files other than templates may be rendered too. */
  hasTpl?: boolean;
}

interface Rendered extends Document {
  /** Helm's name for the template. */
  template?: string;
}

export async function helmUnit(
  entry: TreeFile,
  files: SourceFiles,
  settings: ChartSettings,
  place: PlaceLayers = async (layers) => layers,
): Promise<RenderUnit> {
  const chart = await readChart(entry, files, settings.fetcher);
  const job = { chart, entry, source: files, settings };
  return {
    ...unitOf(job),
    chart: {
      layers: async () => place(await layersOf(chart, settings)),
      templates: () => templatesOf(chart),
      with: async (assignments) => unitOf({ ...job, settings: await settingsWith(chart, settings, assignments) }),
    },
  };
}

function unitOf(job: Job): RenderUnit {
  const { entry, source: files, settings } = job;
  const { fetcher, values = [], parameters = [], ...flags } = settings;
  const args = argumentsFor(job);
  const refs = [...filesIn(job.chart), ...[...values, ...parameters].filter((each) => 'file' in each)];
  const describe = (each: ValuesLayer | ChartParameter): unknown => ('file' in each ? each.file.id : each);
  return {
    inputs: [...new Set(refs.map(({ file }) => file))],
    settings: [flags, args, [...values, ...parameters].map(describe)],
    rendering: {
      tool: 'helm',
      entry: entry.path,
      inputs: [...new Set(refs.flatMap((ref) => (ref.files === files ? ref.file.path : [])))],
      values: [job.chart.files.get('values.yaml') ?? [], values].flat().map(nameOf),
    },
    hasSecretValues: settings.decoys?.isSecret,
    isCurrent: fetcher && rangeCheck(job.chart, fetcher),
    render: async (sandbox) => {
      if (!findProgram('helm'))
        throw new DisplayableError('needs helm, which is not on the PATH', { file: entry.path });
      for (const tree of new Set(refs.map((ref) => ref.files)))
        await tree.preload(refs.flatMap((ref) => (ref.files === tree ? ref.file : [])));
      return render(job, sandbox).catch((error: unknown) => {
        const isAboutInput = error instanceof RenderError || (error instanceof DisplayableError && error.place?.line);
        if (!isAboutInput || !settings.decoys?.isSecret) throw error;
        const problem = 'cannot be rendered; the reason is not shown, since it may quote a value from a Secret';
        throw new RenderError(problem, { file: entry.path });
      });
    },
  };
}

/** Further renderings reveal the values that are random or secret, or depend on the time, the release or the cluster. */
async function render(given: Job, sandbox: Sandbox): Promise<Document[]> {
  const { texts, hasTpl } = await templateTexts(given);
  const job = { ...given, hasTpl };
  const { entry, settings } = job;
  const first = await run(job, sandbox);
  if (first.stderr !== undefined) throw errorOf(job, first.stderr);
  const documents = await documentsIn(first.output, job, sandbox);
  const hidden = { ...job, settings: { ...settings, values: settings.decoys?.values ?? settings.values } };
  const { tripwire, others, influences } = probesFor(texts, influencesOn(settings));

  const second = await run(hidden, sandbox, tripwire);
  if (second.stderr !== undefined && settings.decoys && !TRIPPED.test(second.stderr))
    throw errorOf(hidden, second.stderr);
  const renderings = [documents];
  if (second.stderr === undefined) {
    if (!first.output.equals(second.output)) renderings.push(await documentsIn(second.output, job, sandbox));
  } else {
    for (const probe of others(looseText(first.output)))
      renderings.push(await probed(hidden, probe, documents, sandbox));
    const reason = `it may depend on ${influences.map((each) => INFLUENCES[each]).join(', ') || INFLUENCES.release}, ${NOT_COMPARED}`;
    if (renderings.some((each) => !isDeepStrictEqual(comparedIn(each), comparedIn(documents))))
      sandbox.skipped.push({ file: entry.path, reason });
  }

  // A release name that was not given is a guess. If no object is named after it, nothing would show a wrong one.
  if (!settings.releaseName && texts.some((text) => text.includes('.Release.Name'))) {
    const renamed = await run({ ...job, settings: { ...settings, releaseName: OTHER_RELEASE_NAME } }, sandbox);
    const other = renamed.stderr === undefined ? await documentsIn(renamed.output, job, sandbox) : [];
    if (isDeepStrictEqual(other.map(idOf), documents.map(idOf))) renderings.push(other);
  }
  if (renderings.length === 1) return documents;

  // What only the probes have is made from decoys too.
  const real = new Set(documents.map(idOf));
  const stable = stableDocuments(renderings).filter((each) => !settings.decoys || real.has(idOf(each)));
  const kept = new Set(stable.map(idOf));
  for (const { file } of documents.filter((each) => !kept.has(idOf(each))))
    sandbox.skipped.push({ file, reason: 'the name of its object is not known' });
  return stable;
}

function idOf({ value }: Document): string {
  return isObject(value) ? objectId(keyOf(value)) : '';
}

/** Many charts give their test Pods random names, which leaves nothing unknown that is compared. */
function comparedIn(documents: readonly Document[]): Json[] {
  return documents.map(({ value }) => value).filter((each) => !isObject(each) || !isTransientHook(each));
}

function influencesOn({ mayBeRelease, kubeVersion, apiVersions }: ChartSettings): Influence[] {
  return [
    ...(['time', 'chance'] as const),
    ...(mayBeRelease ? (['release', 'cluster'] as const) : []),
    ...(kubeVersion || apiVersions ? [] : (['capabilities'] as const)),
  ];
}

/** A template that fails under the probe is muted, and nothing is known of the objects that it has in `real`. */
async function probed(job: Job, probe: Probe, real: readonly Rendered[], sandbox: Sandbox): Promise<Rendered[]> {
  const { chart, entry } = job;
  const muted = new Set<FileRef>();
  for (;;) {
    const result = await run(job, sandbox, probe, muted);
    if (result.stderr === undefined) {
      const lost = real.filter(({ template = '' }) => findTemplate(chart, template).some((each) => muted.has(each)));
      const documents = await documentsIn(result.output, job, sandbox);
      return [...documents, ...lost.map(unknownDocument)];
    }
    // A template that merely includes the failing one, as for a checksum, loses only the values that come from it.
    const names = Array.from(result.stderr.matchAll(TEMPLATE_MENTION), ([, name = '']) => name);
    const failing = findTemplate(chart, names.findLast((name) => !/\/_[^/]*$/.test(name)) ?? '');
    if (failing.every((each) => muted.has(each)) || muted.size >= MAX_MUTED_TEMPLATES)
      throw new RenderError('too much of it depends on the time, its release or the cluster', { file: entry.path });
    for (const each of failing) muted.add(each);
  }
}

/** Returns the text of the templates, and of the values and other files, which have actions only by way of `tpl`. */
async function templateTexts({ chart, settings }: Job): Promise<{ texts: string[]; hasTpl: boolean }> {
  const { values = [], parameters = [] } = settings;
  const textOf = async (each: ValuesLayer | ChartParameter): Promise<string> =>
    'file' in each ? looseText(await each.files.bytes(each.file)) : 'text' in each ? each.text : each.value;
  const all = filesIn(chart);
  const templates = await Promise.all(all.filter(isTemplate).map(textOf));
  const others = await Promise.all([...values, ...parameters, ...all.filter((each) => !isTemplate(each))].map(textOf));
  const hasTpl = templates.some((text) => /\btpl\b/.test(text));
  return { texts: [...templates, ...others.map((text) => (hasTpl ? text : text.replaceAll('{{', '')))], hasTpl };
}

function isTemplate({ file }: FileRef): boolean {
  return /(?:^|\/)templates\//.test(file.path);
}

async function run(job: Job, sandbox: Sandbox, probe?: Probe, muted?: ReadonlySet<FileRef>): Promise<RenderResult> {
  await sandbox.remove(ROOT);
  await writeInputs(job, sandbox, probe, muted);
  return sandbox.run('helm', [...argumentsFor(job, probe), ...(probe?.flags ?? [])]);
}

function nameOf(layer: ValuesLayer): string {
  return 'file' in layer ? layer.file.path : layer.name;
}

function argumentsFor({ chart, entry, settings }: Job, probe?: Probe): string[] {
  const { namespace = 'default', values = [], parameters = [], kubeVersion, apiVersions = [] } = settings;
  const releaseName = settings.releaseName ?? (RELEASE_NAME.test(chart.name) ? chart.name : 'release');
  const place = { file: entry.path };
  if (!RELEASE_NAME.test(releaseName))
    throw new RenderError(`${quote(releaseName)} is not a valid release name`, place);
  return [
    'template',
    releaseName,
    `./${ROOT}`,
    `--namespace=${namespace}`,
    ...(settings.skipCrds ? [] : ['--include-crds']),
    // A schema can refer to any file or URL, and changes nothing in the output.
    '--skip-schema-validation',
    ...(kubeVersion ? [`--kube-version=${kubeVersion}`] : []),
    ...apiVersions.map((version) => `--api-versions=${version}`),
    // The files are renamed, because Helm splits this flag at commas and fetches anything that looks like a URL.
    ...values.map((_, index) => `--values=values-${index}.yaml`),
    ...parameters.map((each, index) => {
      if (each.type !== 'set-file') return `--${each.type}=${each.name}=${probe?.edit(each.value) ?? each.value}`;
      // Such a name could make Helm read a file of its own choosing.
      if (/[=,]/.test(each.name)) throw new RenderError(`${quote(each.name)} is not a valid parameter name`, place);
      return `--set-file=${each.name}=parameter-${index}`;
    }),
  ];
}

/** The templates in `muted` render nothing. */
async function writeInputs(
  { chart, settings, hasTpl }: Job,
  sandbox: Sandbox,
  probe?: Probe,
  muted?: ReadonlySet<FileRef>,
): Promise<void> {
  const { values = [], parameters = [], apiVersions = [], hasOnlyTheseApis } = settings;
  const edit = (text: string, isRendered = hasTpl): string => {
    if (!isRendered) return text;
    const probed = probe?.edit(text) ?? text;
    return hasOnlyTheseApis ? withOnlyTheseApis(probed, apiVersions) : probed;
  };
  // Latin-1 keeps every byte as it is.
  const edited = (bytes: Buffer, isRendered?: boolean): Buffer =>
    Buffer.from(edit(bytes.toString('latin1'), isRendered), 'latin1');
  const writeFile = async (directory: string, path: string, ref: FileRef): Promise<void> => {
    const { files, file } = ref;
    const target = `${directory}/${path}`;
    if (YAML_FILES.test(path)) return sandbox.write(target, edit(await files.text(file)));
    const content = edited(await files.bytes(file), hasTpl || isTemplate(ref));
    if (!muted?.has(ref)) return sandbox.write(target, content);
    // Helm reads the definitions in a file that starts with an underscore, but does not render it.
    await sandbox.write(target.replace(/[^/]*$/, '_$&'), content);
    return sandbox.write(target, '# muted');
  };
  const writeChart = async ({ files, subcharts }: Chart, directory: string): Promise<void> => {
    for (const [path, ref] of files) await writeFile(directory, path, ref);
    for (const [index, subchart] of subcharts.entries()) {
      await writeChart(subchart, `${directory}/charts/${index}`);
      // The top chart's .helmignore applies to a subchart's directory, but not to what is inside an archive.
      if (subchart.isPackaged && directory === ROOT && files.has('.helmignore'))
        await sandbox.archive(`${directory}/charts/${index}`);
    }
  };

  await writeChart(chart, ROOT);
  if (probe?.helpers) await sandbox.write(`${ROOT}/templates/_driftgate.tpl`, probe.helpers);
  for (const [index, layer] of values.entries()) {
    const text = 'file' in layer ? await layer.files.text(layer.file) : layer.text;
    await sandbox.write(`values-${index}.yaml`, edit(text));
  }
  for (const [index, each] of parameters.entries()) {
    if ('file' in each) await sandbox.write(`parameter-${index}`, edited(await each.files.bytes(each.file)));
  }
}

function errorOf(job: Job, stderr: string): RenderError {
  const mentions = [...stderr.matchAll(TEMPLATE_MENTION)];
  const [, name, line] = mentions.find((match) => match[2]) ?? mentions[0] ?? [];
  const layer = job.settings.values?.[Number(/values-(\d+)\.yaml/.exec(stderr)?.[1])];
  const file = name ? templateFile(job, name) : layer ? nameOf(layer) : job.entry.path;
  const problem = `helm: ${summariseRenderError(stderr.replace(TEMPLATE_MENTION, 'the template'))}`;
  return new RenderError(problem, { file, line: (file !== job.entry.path && Number(line)) || undefined });
}

/** Helm names the template above each document. Output lines do not map to template lines, so none are recorded. */
async function documentsIn(output: Buffer, job: Job, sandbox: Sandbox): Promise<Rendered[]> {
  const documents: Rendered[] = [];
  for (const part of decodeText(output, job.entry.path).split(/^---\n(?=# Source: )/m)) {
    const template = /^# Source: (.*)/.exec(part)?.[1] ?? '';
    const file = templateFile(job, template);
    for (const { value, repeatedKey } of await parseDocuments(part, `the output of ${file}`))
      documents.push({
        value,
        file,
        lines: 0,
        template,
        repeatedKey: repeatedKey && { file, problem: repeatedKey.problem },
      });
  }
  const flat = documents.flatMap((document) => flatten(document).map((item) => ({ ...document, ...item })));
  const { postRenderer } = job.settings;
  if (!postRenderer) return flat;
  // Only some versions of Helm pass hooks to a post-renderer.
  const hooks = new Set(flat.filter(({ value }) => isObject(value) && isHook(value)));
  return [
    ...(await postRenderer.run(
      flat.filter((each) => !hooks.has(each)),
      sandbox,
    )),
    ...hooks,
  ];
}

/** Maps Helm's name for a template to its file in the source, or else to the chart. */
function templateFile({ chart, entry, source }: Job, template: string): string {
  return (findTemplate(chart, template).find(({ files }) => files === source)?.file ?? entry).path;
}
