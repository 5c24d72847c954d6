// Changes a generated ConfigMap's data in the literal, the file or the env file that it comes from.

import { posix } from 'node:path';
import { resolveInside } from '../../baseline/fetch/tree.js';
import { stringAt, valueAt } from '../../util/json.js';
import { escapeRegExp } from '../../util/text.js';
import { type Draft, fieldOf, itemsOf, type Part, type Way, withItem } from './draft.js';
import type { Step } from './items.js';
import type { Subject } from './subject.js';
import type { Layer, Workspace } from './workspace.js';

/** Yields the ways to change the place where one of the layer's generators has the key. */
export function* throughGenerator(
  layer: Layer,
  step: Step,
  subject: Subject,
  workspace: Workspace,
  draft: Draft,
): Generator<Way> {
  const key = keyIn(step);
  if (key === undefined) return;
  const value = step.op === 'remove' ? undefined : String(step.value);
  const fileAt = (path: string): Part<string> | undefined =>
    workspace.text(draft, resolveInside(layer.directory, path), 'any');
  for (const generator of generatorsOf(subject, layer)) {
    for (const literal of itemsOf(generator, 'literals').filter((each) => String(each.value).startsWith(`${key}=`))) {
      const mark = /^[^=]*=(["']).*\1$/s.exec(String(literal.value))?.[1];
      yield () => literal.with(value === undefined ? undefined : literalOf(key, value, mark));
    }
    for (const entry of itemsOf(generator, 'files')) {
      const [, name, path = ''] = /^(?:([^=]*)=)?(.*)$/s.exec(String(entry.value)) ?? [];
      const file = (name ?? posix.basename(path)) === key ? fileAt(path) : undefined;
      if (file) yield () => (value === undefined ? entry.with(undefined) : file.with(value.replace(/^\ufeff/, '')));
    }
    const line = new RegExp(`^([ \\t]*${escapeRegExp(key)}=).*(\\r?\\n)?`, 'gm');
    for (const file of itemsOf(generator, 'envs').flatMap((entry) => fileAt(String(entry.value)) ?? [])) {
      const text = file.value.replace(line, (_, start, end = '') => (value === undefined ? '' : start + value + end));
      if (text !== file.value) yield () => file.with(text);
    }
  }
}

/** Yields the way to add a literal, if necessary in a generator that merges into the base's. */
export function* throughNewLiteral(layer: Layer, step: Step, subject: Subject, name: string): Generator<Way> {
  const key = keyIn(step);
  if (key === undefined || step.op === 'remove' || layer.dialect !== 'kustomize') return;
  const literal = literalOf(key, String(step.value));
  const generators = generatorsOf(subject, layer);
  for (const generator of generators) yield () => withItem(fieldOf(generator, 'literals'), literal);
  if (subject.isGenerated && generators.length === 0)
    yield () => withItem(fieldOf(layer, 'configMapGenerator'), { name, behavior: 'merge', literals: [literal] });
}

function keyIn({ path, before }: Step): string | undefined {
  const isData = valueAt(before, 'kind') === 'ConfigMap' && path.length === 2 && path[0] === 'data';
  return isData ? String(path[1]) : undefined;
}

function generatorsOf(subject: Subject, layer: Layer): Part[] {
  return itemsOf(layer, 'configMapGenerator').filter(({ value }) => subject.isNamed(stringAt(value, 'name')));
}

/** Kustomize takes one pair of quotes off a value, so a value that has its own needs another. */
function literalOf(key: string, value: string, mark = /^(["']).*\1$/s.test(value) ? '"' : ''): string {
  return `${key}=${mark}${value}${mark}`;
}
