// Lists the edits to a chart's values that could give one field its wanted value, the likeliest first. Pure.

import { isDeepStrictEqual } from 'node:util';
import type { Assignment } from '../../baseline/chart-values.js';
import type { Fields } from '../../compare/form.js';
import { writtenPath } from '../../compare/locate.js';
import type { KeyStep, Path } from '../../compare/path.js';
import { keyOf } from '../../kube/key.js';
import {
  isObject,
  type Json,
  type JsonObject,
  listAt,
  objectAt,
  stringAt,
  stringifyJson,
  valueAlong,
  valueAt,
} from '../../util/json.js';
import { applyEdit } from '../../util/json-patch.js';
import type { TemplateText } from './templates.js';
import { asImage, asPart, asParts, assignmentsBetween, asWhole, isEmpty, isScalar } from './transfer.js';

type Part = Json | undefined;

export interface Version {
  manifest: JsonObject;
  form: Fields;
}

/** The field, or a map or list that it is in, which a template may take from one value. */
interface Anchor {
  /** What a template calls it: its key, or the name of its variable. */
  name: string;
  before: Part;
  after: Part;
}

interface Value {
  path: string[];
  value: Part;
}

/** What each kind of evidence counts. Only the order of trials depends on these. */
const WEIGHTS = { content: 6, name: 5, near: 4, mention: 4, context: 1, strangeKey: -0.5, variant: -1.5 };
/** Other words that charts have for a field. */
const SYNONYMS = new Map([
  ['sidecar', 'container'],
  ['environment', 'env'],
  ['tag', 'image'],
]);

export function candidatesFor(
  path: Path,
  current: Version,
  wanted: Version,
  values: JsonObject,
  template: TemplateText,
): Assignment[][] {
  const { kind, name } = keyOf(current.manifest);
  const steps = path.flatMap((step) => (typeof step === 'object' ? step.key.map(([, value]) => value) : String(step)));
  const context = new Set([kind, name, ...steps, path.includes('template') ? 'pod' : ''].flatMap(wordsOf));
  const mentioned = new Set(template.mentions.map((each) => each.join('.')));
  const known = valuesIn(values, template);

  const scored = anchorsOf(path, current, wanted).flatMap((anchor) => {
    const near = template.keysNear(anchor.name);
    return [...known, ...guessesFor(anchor, known, template)].flatMap(({ path: at, value }) => {
      const key = at.at(-1) ?? '';
      const signs = WEIGHTS.name * likeness(key, anchor.name) + WEIGHTS.near * (near.get(key) ?? 0);
      const mention = Math.max(
        0,
        ...at.map((_, depth) => (mentioned.has(at.slice(0, depth + 1).join('.')) ? (depth + 1) / at.length : 0)),
      );
      const words = at.slice(template.scope.length).flatMap(wordsOf);
      const fit = words.reduce((sum, word) => sum + (context.has(word) ? WEIGHTS.context : WEIGHTS.strangeKey), 0);
      return editsOf(value, anchor, signs > 0).map(({ after, score }) => ({
        assignments: assignmentsBetween(value, after, at),
        score: score + signs + WEIGHTS.mention * mention + fit,
      }));
    });
  });
  const ranked = scored.filter(({ assignments }) => assignments.length > 0).sort((a, b) => b.score - a.score);
  return [...new Map(ranked.map(({ assignments }) => [stringifyJson(assignments), assignments])).values()];
}

/** `isLikely` is true if the value's name or place suggests the field. Otherwise its content has to. */
function editsOf(value: Part, { name, before, after }: Anchor, isLikely: boolean): { after: Part; score: number }[] {
  const ranked = (list: readonly Part[], score: number): { after: Part; score: number }[] =>
    list.map((each, index) => ({ after: each, score: score + index * WEIGHTS.variant }));
  const isShown = !isEmpty(value) && isShownIn(value, before);
  // A value that has other content can only be the right one if its template changes that, as `tpl` does.
  const mayFit =
    isShown ||
    (isLikely && (isEmpty(value) || before === undefined || typeof value === 'object' || String(value).includes('{{')));
  const whole = mayFit ? ranked(asWhole(value, before, after), isShown ? WEIGHTS.content : 0) : [];
  if (typeof before !== 'string' || typeof after !== 'string') return whole;

  if (isObject(value)) {
    const maps = name === 'image' ? asImage(value, before, after) : [asParts(value, before, after) ?? []].flat();
    return ranked(maps, WEIGHTS.content + 1);
  }
  const part = asPart(value, before, after);
  // An empty value may have a default in the template, as a tag has the chart's appVersion.
  const last = isLikely && isEmpty(value) ? /[^:=]*$/.exec(after)?.[0] : undefined;
  return [...ranked(part === undefined ? [] : [part], WEIGHTS.content - 1), ...ranked(last ? [last] : [], 0), ...whole];
}

/** Returns true if the part of a manifest has all of the value's content. */
function isShownIn(value: Part, part: Part): boolean {
  if (isScalar(value)) return isScalar(part) && String(value) === String(part);
  if (Array.isArray(value)) return value.every((item) => listAt(part).some((each) => isShownIn(item, each)));
  return (
    Object.entries(value ?? {}).every(([key, child]) => {
      const item = listAt(part).find((each) => stringAt(each, 'name') === key);
      return item !== undefined || (isEmpty(child) && !Array.isArray(part)) || isShownIn(child, valueAt(part, key));
    }) && !isEmpty(part)
  );
}

/** Each anchor has only this field's change, since another one beside it may have no value that sets it. */
function anchorsOf(path: Path, current: Version, wanted: Version): Anchor[] {
  const at = ({ manifest, form }: Version, depth: number): Part => {
    const written = writtenPath(form, path.slice(0, depth));
    return written.length === depth ? valueAlong(manifest, written) : undefined;
  };
  const anchors: Anchor[] = [];
  let after = at(wanted, path.length);
  for (let depth = path.length; depth > 0; depth--) {
    const [step = '', before, parent] = [path[depth - 1], at(current, depth), at(current, depth - 1)];
    if (typeof step === 'object') {
      const [name, index] = [step.key[0]?.[1] ?? '', writtenPath(current.form, path.slice(0, depth))[depth - 1]];
      anchors.push({ name, before: valueAt(before, 'value'), after: valueAt(after, 'value') });
      const items = listAt(parent);
      if (before === undefined || after === undefined) {
        const wantedItems = listAt(at(wanted, depth - 1));
        anchors.push(...keyAnchorsOf(step.key, before ?? after, items, wantedItems));
      }
      after = items.toSpliced(Number(index ?? items.length), 1, ...(after === undefined ? [] : [after]));
    } else if (typeof step === 'number') {
      anchors.push({ name: /[\w-]*/.exec(String(before ?? after))?.[0] ?? '', before, after });
      // One new item shifts all that follow it, so such a list changes as a whole.
      after = at(wanted, depth - 1);
    } else {
      anchors.push({ name: step, before, after });
      after = applyEdit(parent, { op: after === undefined ? 'remove' : 'add', path: [step], value: after });
    }
  }
  return anchors.filter((each) => each.name && !isDeepStrictEqual(each.before, each.after));
}

/** An item whose key changes, as a Service's port does, shows as one removed and one added in the same position. */
function keyAnchorsOf(key: KeyStep['key'], item: Part, before: readonly Part[], after: readonly Part[]): Anchor[] {
  const index = Math.max(before.indexOf(item), after.indexOf(item));
  if (before.length !== after.length) return [];
  return key.map(([name]) => ({ name, before: valueAt(before[index], name), after: valueAt(after[index], name) }));
}

/** Returns the values that the template can read, with those that it mentions and nothing sets. */
function valuesIn(values: JsonObject, { scope, mentions }: TemplateText): Value[] {
  const below = (value: Part, path: string[]): Value[] =>
    Object.entries(objectAt(value) ?? {}).flatMap(([key, child]) => [
      { path: [...path, key], value: child },
      ...below(child, [...path, key]),
    ]);
  const roots = scope.length > 0 ? [[...scope], ['global']] : [[]];
  return [
    ...roots.flatMap((root) => below(valueAlong(values, root), root)),
    ...mentions.flatMap((path) => (valueAlong(values, path) === undefined ? { path, value: undefined } : [])),
  ];
}

/** A library chart is handed whole maps, so a key that it reads may be in no template and in no values file. */
function guessesFor({ name }: Anchor, known: readonly Value[], { mentions }: TemplateText): Value[] {
  const maps = known.filter(
    ({ path, value }) =>
      isObject(value) &&
      valueAt(value, name) === undefined &&
      !isEmpty(value) &&
      mentions.some((each) => each.length <= path.length && each.every((key, depth) => key === path[depth])) &&
      valueAt(value, 'image') !== undefined,
  );
  return maps.map(({ path }) => ({ path: [...path, name], value: undefined }));
}

/** Returns 1 if the two names have the same words, less if they share some, and 0 if they share none. */
function likeness(key: string, name: string): number {
  const [own, other] = [wordsOf(key), wordsOf(name)];
  const shared = own.filter((word) => other.includes(word)).length;
  return shared === 0 ? 0 : (shared / own.length + shared / other.length) / 2;
}

function wordsOf(name: string): string[] {
  const words = name.match(/[A-Z]+(?![a-z])|[A-Z]?[a-z]+/g) ?? [];
  return words.map((word) => word.toLowerCase().replace(/s$/, '')).map((word) => SYNONYMS.get(word) ?? word);
}
