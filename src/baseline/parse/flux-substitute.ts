// Flux's post-build variable substitution. Flux substitutes in each object's YAML text. This substitutes in each
// value, which has the same result and keeps line numbers.

import { stringify } from 'yaml';
import { isUnknown, UNKNOWN_VALUE } from '../../compare/form.js';
import { type Place, tryParse } from '../../util/errors.js';
import { isObject, type Json, type JsonObject, type RawPath, setOwn, stringAt, valueAt } from '../../util/json.js';
import { type Lines, linesAt, placeOf } from '../../yaml/lines.js';
import type { Document } from '../../yaml/parser-thread.js';
import { readDocuments } from '../../yaml/read.js';
import type { Skipped, Substitution, Variables } from '../declared.js';
import { expand } from './envsubst.js';
import { collapseUnpairableLists } from './sops.js';

export type { Variable, Variables } from '../declared.js';

/** The entry for every variable that has none of its own. */
export const ANY_VARIABLE = '*';

const SUBSTITUTE_KEY = 'kustomize.toolkit.fluxcd.io/substitute';

export function isHiddenVariableNote({ reason }: Skipped): boolean {
  return /^the variable \S+ is not known: /.test(reason);
}

export interface Substituted extends Document {
  substituted?: Substitution[];
}

/** Adds to `notes` each variable that is unset or hidden. Returns no document if its name or a key is not known. */
export function substitute(document: Document, variables: Variables, notes: Skipped[]): Substituted[] {
  const { value: object, file } = document;
  const isDisabled = ['labels', 'annotations'].some(
    (map) => stringAt(object, 'metadata', map, SUBSTITUTE_KEY) === 'disabled',
  );
  if (isDisabled || !stringAt(object, 'kind')) return [document];

  const fill = (text: string, place: Place): string | undefined =>
    expand(text, place, (name, hasDefault) => {
      const value = variables[Object.hasOwn(variables, name) ? name : ANY_VARIABLE];
      if (value === null) return undefined;
      if (typeof value === 'object') {
        if (value.isUnset && hasDefault) return '';
        if (!value.isSecret || hasDefault)
          notes.push({ ...place, reason: `the variable ${name} is not known: ${value.hiddenBy}` });
        return undefined;
      }
      if (value === undefined && !hasDefault) {
        notes.push({ ...place, reason: `the variable ${name} has no value, so it is empty, as in Flux` });
      }
      return String(value ?? '').replaceAll('\n', '');
    });

  let hasUnknownKey = false;
  const substituted: Substitution[] = [];
  const visit = (value: Json, lines: Lines, path: RawPath): Json => {
    if (Array.isArray(value)) return value.map((item, at) => visit(item, linesAt(lines, [at]), [...path, at]));
    if (isObject(value)) {
      const copy: JsonObject = {};
      for (const [key, item] of Object.entries(value)) {
        if (item === undefined) continue;
        const at = linesAt(lines, [key]);
        const filledKey = key.includes('$') ? fill(key, placeOf({ file, lines: at })) : key;
        hasUnknownKey ||= filledKey === undefined;
        setOwn(copy, filledKey ?? key, visit(item, at, [...path, filledKey ?? key]));
      }
      return copy;
    }
    if (typeof value !== 'string' || !value.includes('$')) return value;
    const filled = fill(value, placeOf({ file, lines }));
    if (filled !== value) substituted.push([path, value]);
    if (filled === undefined) return UNKNOWN_VALUE;
    return filled !== value && needsNoQuotes(value) ? parseUnquoted(filled) : filled;
  };
  const value = visit(object, document.lines, []);
  const identity = [['kind'], ['apiVersion'], ['metadata', 'name'], ['metadata', 'namespace']];
  if (!hasUnknownKey && !identity.some((path) => isUnknown(valueAt(value, ...path))))
    return [{ ...document, value: collapseUnpairableLists(value), ...(substituted.length > 0 && { substituted }) }];
  notes.push({ ...placeOf(document), reason: 'its name, or one of its keys, has a variable that is not known' });
  return [];
}

/** Flux drops unneeded quotes before it substitutes, so the result is parsed as YAML and may become a number. */
function needsNoQuotes(text: string): boolean {
  return stringify(text, { version: '1.1', lineWidth: 0 }) === `${text}\n` && !text.includes('\n');
}

function parseUnquoted(text: string): Json {
  const parsed = tryParse(() => {
    const [document] = readDocuments(`value: ${text}`, '');
    return valueAt(document?.value, 'value') ?? null;
  });
  return parsed === undefined ? text : parsed;
}
