// Writes assignments into one layer of values, in the format that its home has. Pure.

import { isDeepStrictEqual } from 'node:util';
import type { Assignment, Layer, ValuesHome } from '../../baseline/chart-values.js';
import { overlaps, parsePath, typedValue, withAssignments, withValueAt } from '../../baseline/render/helm-values.js';
import { maskedObject } from '../../compare/mask.js';
import { formatPath } from '../../compare/path.js';
import {
  isObject,
  type Json,
  type JsonObject,
  objectAt,
  objectsAt,
  type RawPath,
  stringAt,
  stringifyJson,
  valueAlong,
} from '../../util/json.js';
import { editsBetween } from '../../util/json-patch.js';
import { printable, shorten } from '../../util/text.js';
import { editManifest, isEditable, rootsIn } from '../../yaml/edit.js';
import { DocumentConverter } from '../../yaml/read.js';
import { writeYaml } from '../../yaml/write.js';
import { ManualEditRequired } from '../patch-job.js';
import { isScalar } from './transfer.js';

const MAX_SHOWN_VALUE = 80;

export interface LayerEdit {
  layer: Layer;
  home: ValuesHome;
  assignments: readonly Assignment[];
  /** The values of all the weaker layers. */
  below: JsonObject;
}

/** A list is copied whole from a weaker layer, and a field with a harmless name may come from a value such as `password`. */
export function showsCredential({ layer, assignments, below }: Omit<LayerEdit, 'home'>): boolean {
  const after = withAssignments(layer.values, assignments, below);
  const masked = maskedObject(after);
  return editsBetween(layer.values, after).some(
    ({ op, path, value }) =>
      op !== 'remove' && value !== null && !isDeepStrictEqual(valueAlong(masked, path) ?? value, value),
  );
}

/** A list may have items from other layers, so it is only named, as a credential is. */
export function describeAssignments(assignments: readonly Assignment[]): string {
  const parts = assignments.map(({ path, value }) => {
    const alone = { layer: { name: '', values: {} }, assignments: [{ path, value }], below: {} };
    const isShown = isScalar(value) && !showsCredential(alone);
    return formatPath(path) + (isShown ? `: ${shorten(printable(stringifyJson(value)), MAX_SHOWN_VALUE)}` : '');
  });
  return `the ${parts.length > 1 ? 'values' : 'value'} ${parts.join(', ')}`;
}

/** `document` is the manifest, or the content of the file, that the layer is in. */
export function withLayerEdit(document: JsonObject, edit: LayerEdit): JsonObject {
  const { layer, home, assignments, below } = edit;
  const { path, format } = home;
  const written = valueAlong(document, path);
  const edited = (values: JsonObject): JsonObject => withAssignments(values, assignments, below);
  const put = (value: Json): JsonObject => withValueAt(document, path, value) as JsonObject;
  if (format === 'map') return put(edited(objectAt(written) ?? {}));
  if (format === 'text') return put(editYaml(typeof written === 'string' ? written : '', layer.name, edited));
  if (format === 'parameters') return put(withParameters(objectsAt(written), layer.values, edited(layer.values)));
  const value = valueAlong(edited(layer.values), format.at);
  if (!isScalar(value)) throw new ManualEditRequired(`${layer.name} holds just one value`);
  return put(typeof value === 'string' && typedValue(value) !== value ? `"${value}"` : String(value));
}

/** Edits a map in YAML text, which may also be empty or have only comments. */
export function editYaml(text: string, name: string, edit: (values: JsonObject) => JsonObject): string {
  const [root, other] = rootsIn(text);
  if (other || !isEditable(text))
    throw new ManualEditRequired(`${name} is not one strictly valid YAML document, so a patch could be wrong`);
  const before = objectAt(new DocumentConverter(name, () => 0).convert(root ?? null).value) ?? {};
  const after = edit(before);
  if (root && Object.keys(before).length > 0) return editManifest(text, 0, before, after);
  const rest = root ? text.slice(0, root.range[0]) + text.slice(root.range[1]).replace(/^\s*\n/, '') : text;
  const added = `${/[^\n]$/.test(rest) ? '\n' : ''}${writeYaml(after)}`;
  return rest + (text.includes('\r\n') ? added.replaceAll('\n', '\r\n') : added);
}

function withParameters(parameters: JsonObject[], before: JsonObject, after: JsonObject): JsonObject[] {
  const pathOf = (parameter: JsonObject): RawPath => parsePath(stringAt(parameter, 'name') ?? '');
  let result = parameters;
  for (const { op, path, value = null } of editsBetween(before, after)) {
    const leaves = op === 'remove' ? [] : leavesOf(value, path);
    const isSet = (parameter: JsonObject): boolean => leaves.some(([at]) => isDeepStrictEqual(at, pathOf(parameter)));
    result = result.filter((parameter) => isSet(parameter) || !overlaps(pathOf(parameter), path));
    for (const [at, leaf] of leaves) {
      const index = result.findLastIndex((parameter) => isDeepStrictEqual(at, pathOf(parameter)));
      const parameter = {
        ...(result[index] ?? { name: parameterName(at) }),
        // Argo CD expands variables here.
        value: String(leaf).replaceAll('$', '$$$$'),
        ...(typeof leaf === 'string' && typedValue(leaf) !== leaf && { forceString: true }),
      };
      result = index === -1 ? [...result, parameter] : result.with(index, parameter);
    }
  }
  return result;
}

function leavesOf(value: Json, path: RawPath): [RawPath, Json][] {
  if (Array.isArray(value)) return value.flatMap((item, index) => leavesOf(item, [...path, index]));
  return isObject(value)
    ? Object.entries(value).flatMap(([key, child]) => leavesOf(child ?? null, [...path, key]))
    : [[path, value]];
}

function parameterName(path: RawPath): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step.replace(/[.[,=\\]/g, '\\$&')}`));
  return steps.join('').slice(1);
}
