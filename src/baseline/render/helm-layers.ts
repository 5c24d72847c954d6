// Lays out a chart's values as layers, and gives the settings to try other values with.

import { isObject, type Json, type JsonObject, objectAt, stringifyJson, valueAlong } from '../../util/json.js';
import { looseText } from '../../util/text.js';
import { parseDocuments } from '../../yaml/parser-thread.js';
import type { Assignment, ChartTemplate, Layer } from '../chart-values.js';
import type { Chart } from './helm-chart.js';
import type { ChartParameter, ChartSettings, ValuesLayer } from './helm-settings.js';
import {
  mergeAll,
  overlaps,
  parsePath,
  typedValue,
  withAssignments,
  withoutEscapes,
  withValueAt,
} from './helm-values.js';
import { REMOTE_DIRECTORY } from './kustomize-remote.js';

export const PARAMETERS = 'helm.parameters';

/** Lets whoever supplies a chart's values say where they are written. Only files have a home at first. */
export type PlaceLayers = (layers: Layer[]) => Promise<Layer[]>;

export function withoutHome({ home, ...layer }: Layer): Layer {
  return layer;
}

export async function layersOf(chart: Chart, { values = [], parameters = [] }: ChartSettings): Promise<Layer[]> {
  const given = await Promise.all(values.map(layerOf));
  const own = chart.files.get('values.yaml');
  // Argo CD's `valueFiles` often starts with the chart's own.
  const isOwn = (each: ValuesLayer | undefined): boolean =>
    each !== undefined && 'file' in each && each.file === own?.file;
  return [
    ...(await defaultsOf(chart)),
    ...given.map((layer, index) => (isOwn(values[index]) ? { ...layer, isDefault: true } : layer)),
    ...(parameters.length > 0 ? [{ name: PARAMETERS, values: valuesSetBy(parameters, mergeAll(given)) }] : []),
  ];
}

/** Those of the subcharts come first. */
async function defaultsOf(chart: Chart): Promise<Layer[]> {
  const nested = subchartsOf(chart).map(async ([key, subchart]) => {
    const { global, ...values } = mergeAll(await defaultsOf(subchart));
    return { values: { [key]: values, ...(global && { global }) } };
  });
  const own = chart.files.get('values.yaml');
  return [
    { name: 'the subcharts', values: mergeAll(await Promise.all(nested)), isDefault: true },
    ...(own ? [{ ...(await layerOf(own)), isDefault: true }] : []),
  ];
}

/** Returns each subchart with the key of its values. One that has several aliases is there several times. */
function subchartsOf({ subcharts, aliases }: Chart): [string, Chart][] {
  return subcharts.flatMap((subchart) => {
    const keys = [...aliases].flatMap(([alias, name]) => (name === subchart.name ? alias || name : []));
    return (keys.length > 0 ? keys : [subchart.name]).map((key): [string, Chart] => [key, subchart]);
  });
}

async function layerOf(layer: ValuesLayer): Promise<Layer> {
  if ('text' in layer) return { name: layer.name, values: valuesIn(await parseDocuments(layer.text, layer.name)) };
  const { path: file } = layer.file;
  const home = file.startsWith(REMOTE_DIRECTORY) ? undefined : ({ in: { file }, path: [], format: 'map' } as const);
  return { name: file, values: valuesIn(await layer.files.documents(layer.file)), home };
}

function valuesIn(documents: readonly { value: Json }[]): JsonObject {
  return mergeAll(documents.flatMap(({ value }) => (isObject(value) ? { values: value } : [])));
}

/** A parameter such as `env[0].value` changes the list that the files give, so the layer has all of that list. */
function valuesSetBy(parameters: readonly ChartParameter[], below: JsonObject): JsonObject {
  let values: Json = {};
  for (const parameter of parameters) {
    if (parameter.type === 'set-file') continue;
    const path = parsePath(parameter.name);
    const list = path.slice(
      0,
      Math.max(
        path.findIndex((step) => typeof step === 'number'),
        0,
      ),
    );
    if (list.length > 0 && !valueAlong(values, list)) values = withValueAt(values, list, valueAlong(below, list) ?? []);
    const read = (text: string): Json => (parameter.type === 'set' ? typedValue : String)(withoutEscapes(text));
    const items = /^\{(.*)\}$/s.exec(parameter.value)?.[1]?.split(/(?<!\\),/);
    values = withValueAt(values, path, items ? items.map(read) : read(parameter.value));
  }
  return objectAt(values) ?? {};
}

export async function settingsWith(
  chart: Chart,
  settings: ChartSettings,
  assignments: readonly Assignment[],
): Promise<ChartSettings> {
  if (assignments.length === 0) return settings;
  const { values = [], parameters = [], decoys } = settings;
  const defaults = mergeAll(await defaultsOf(chart));
  const edited = async (layers: readonly ValuesLayer[]): Promise<ValuesLayer[]> => {
    const merged = mergeAll(await Promise.all(layers.map(layerOf)));
    return [{ name: 'the changed values', text: stringifyJson(withAssignments(merged, assignments, defaults)) }];
  };
  return {
    ...settings,
    values: await edited(values),
    decoys: decoys && { ...decoys, values: await edited(decoys.values) },
    parameters: parameters.filter(({ name }) => !assignments.some(({ path }) => overlaps(path, parsePath(name)))),
  };
}

export async function templatesOf(chart: Chart, scope: string[] = []): Promise<ChartTemplate[]> {
  const prefix = scope.map((key) => `charts/${key}/`).join('');
  const templates: ChartTemplate[] = [];
  for (const [path, { files, file }] of chart.files) {
    if (path.startsWith('templates/'))
      templates.push({ scope, path: prefix + path, text: looseText(await files.bytes(file)) });
  }
  for (const [key, subchart] of subchartsOf(chart)) templates.push(...(await templatesOf(subchart, [...scope, key])));
  return templates;
}
