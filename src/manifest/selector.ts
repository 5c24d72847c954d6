// Label selectors as `kubectl -l` takes them.
import { InputError } from './input-error.js';
import { type JsonObject, stringAt } from './json.js';
import { quote } from './text.js';

export type Selector = (labels: JsonObject | undefined) => boolean;

const EXISTS = /^(!?)\s*([\w./-]+)$/;
const EQUALS = /^([\w./-]+)\s*(!=|==?)\s*([\w.-]*)$/;
const AMONG = /^([\w./-]+)\s+(notin|in)\s*\(([\w.,\s-]*)\)$/;

/** As in a LabelSelector's matchExpressions. */
export interface Requirement {
  key: string;
  operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist';
  values?: string[];
}

export function parseRequirements(text: string): Requirement[] {
  return text.split(/,(?![^(]*\))/).map((part) => parseRequirement(part.trim()));
}

export function parseSelector(text: string): Selector {
  const requirements = parseRequirements(text);
  return (labels) =>
    requirements.every(({ key, operator, values }) => {
      const value = stringAt(labels, key);
      const isFound = value !== undefined && (values?.includes(value) ?? true);
      return isFound === (operator === 'In' || operator === 'Exists');
    });
}

export function hasLabels(labels: JsonObject | undefined, wanted: JsonObject): boolean {
  return Object.entries(wanted).every(([key, value]) => stringAt(labels, key) === value);
}

function parseRequirement(text: string): Requirement {
  const [, negation, present] = EXISTS.exec(text) ?? [];
  if (present) return { key: present, operator: negation ? 'DoesNotExist' : 'Exists' };

  const [, key, operator, list = ''] = EQUALS.exec(text) ?? AMONG.exec(text) ?? [];
  if (!key)
    throw new InputError(`${quote(text)} is no label selector; write key=value, key!=value, key in (a,b), key or !key`);
  const values = list.split(',').map((value) => value.trim());
  return { key, operator: operator === '!=' || operator === 'notin' ? 'NotIn' : 'In', values };
}
