// Decides which layer of values each assignment goes into. Pure.

import type { Assignment, Layer } from '../../baseline/chart-values.js';
import { isObject, type Json, valueAt } from '../../util/json.js';
import { isEmpty, isScalar } from './transfer.js';

/**
 * Returns the layers in which the assignment would take effect, the best first. That is the one that wins now, unless it
 * is a chart's default: other releases may have those, so they come after the values that the app already has.
 */
export function layersFor(assignment: Assignment, layers: readonly Layer[]): Layer[] {
  const { path, value } = assignment;
  const winner = layers.findLastIndex(({ values }) => depthIn(values, path) === path.length);
  const rankOf = (layer: Layer): number => {
    const depth = depthIn(layer.values, path);
    const format = layer.home?.format;
    if (layer.isDefault) return -1;
    if (depth === path.length) return Infinity;
    if (format === 'parameters') return depth > 0 && isScalar(value) ? depth : -3;
    if (isEmpty(layer.values) && layer.home?.in === 'app') return -2;
    return depth;
  };
  return layers
    .slice(Math.max(winner, 0))
    .filter(({ home, values }) => typeof home?.format !== 'object' || depthIn(values, path) === path.length)
    .reverse()
    .map((layer) => ({ layer, rank: rankOf(layer) }))
    .sort((a, b) => b.rank - a.rank)
    .map(({ layer }) => layer);
}

/** Returns how much of the path the values have. Anything but a map on the way decides all that is below it. */
function depthIn(values: Json | undefined, [key, ...rest]: readonly string[]): number {
  const child = key === undefined ? undefined : valueAt(values, key);
  if (child === undefined) return 0;
  return 1 + (isObject(child) ? depthIn(child, rest) : rest.length);
}
