// Label selectors as `kubectl -l` takes them.
import { InputError } from './input-error.js';
import { type JsonObject, stringAt } from './json.js';
import { quote } from './text.js';

export type Selector = (labels: JsonObject | undefined) => boolean;

const EXISTS = /^(!?)\s*([\w./-]+)$/;
const EQUALS = /^([\w./-]+)\s*(!=|==?)\s*([\w.-]*)$/;
const AMONG = /^([\w./-]+)\s+(notin|in)\s*\(([\w.,\s-]*)\)$/;

export function parseSelector(text: string): Selector {
  const requirements = text.split(/,(?![^(]*\))/).map((part) => parseRequirement(part.trim()));
  return (labels) => requirements.every((requirement) => requirement(labels));
}

export function hasLabels(labels: JsonObject | undefined, wanted: JsonObject): boolean {
  return Object.entries(wanted).every(([key, value]) => stringAt(labels, key) === value);
}

function parseRequirement(text: string): Selector {
  const [, negation, present] = EXISTS.exec(text) ?? [];
  if (present) return (labels) => (stringAt(labels, present) === undefined) === (negation === '!');

  const [, key, operator, list = ''] = EQUALS.exec(text) ?? AMONG.exec(text) ?? [];
  if (!key)
    throw new InputError(`${quote(text)} is no label selector; write key=value, key!=value, key in (a,b), key or !key`);
  const values: (string | undefined)[] = list.split(',').map((value) => value.trim());
  const isNegated = operator === '!=' || operator === 'notin';
  return (labels) => values.includes(stringAt(labels, key)) !== isNegated;
}
