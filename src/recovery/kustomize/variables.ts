// Changes a value that Flux fills in from a variable, without ever writing the variable's value in its place.

import { isDeepStrictEqual } from 'node:util';
import type { FileOrigin } from '../../baseline/declared.js';
import { expand } from '../../baseline/parse/envsubst.js';
import { ANY_VARIABLE, type Variables } from '../../baseline/parse/flux-substitute.js';
import { diff } from '../../compare/diff.js';
import type { Catalog } from '../../compare/schema/catalog.js';
import { describeObject, keyOf } from '../../kube/key.js';
import { type Json, type JsonObject, mapStrings, objectsAt, stringAt, valueAlong, valueAt } from '../../util/json.js';
import { applyEdit } from '../../util/json-patch.js';
import { FieldsNotSet, ManualEditRequired, type Wanted } from '../patch-job.js';
import { type Draft, fieldOf, type Way, withManifest, withNote } from './draft.js';
import { pathIn } from './items.js';
import type { Workspace } from './workspace.js';

/** A change as Kustomize has to make it, which is before substitution. */
export interface Unsubstituted {
  before: JsonObject;
  after: JsonObject;
  /** The variables that need new values. */
  assigned: Map<string, string>;
}

/** Matches an escaped dollar sign, or an expression with at most one other inside it. */
const EXPRESSION = /(\$\$|\$\{(?:[^{}]|\{[^{}]*\})*\})/;
const PLAIN_VARIABLE = /^\$\{(\w+)(?:(?::[-=]|=)[^{}]*)?\}$/;

export function unsubstituted(
  { declared, manifest }: Wanted<FileOrigin>,
  variables: Variables | undefined,
  catalog: Catalog,
): Unsubstituted {
  const assigned = new Map<string, string>();
  if (!variables) return { before: declared.manifest, after: manifest, assigned };
  let [before, after] = [declared.manifest, manifest].map((each) => mapStrings(each, escaped)) as [Json, Json];
  for (const [path, template] of declared.origin.substituted ?? []) {
    const [old, at] = [valueAlong(declared.manifest, path), pathIn(manifest, declared.manifest, path)];
    if (old === undefined) continue;
    before = applyEdit(before, { op: 'replace', path, value: template });
    const wanted = at && valueAlong(manifest, at);
    if (!at || wanted === undefined) continue;
    try {
      const value = isDeepStrictEqual(old, wanted) ? template : templateFor(wanted, template, variables, assigned);
      after = applyEdit(after, { op: 'replace', path: at, value });
    } catch (error) {
      if (!(error instanceof ManualEditRequired)) throw error;
      const changed = applyEdit(declared.manifest, { op: 'replace', path, value: wanted }) as JsonObject;
      const [field] = diff(catalog.formOf(declared.manifest), catalog.formOf(changed));
      throw field ? new FieldsNotSet([{ key: declared.key, path: field.path, reason: error.message }]) : error;
    }
  }
  return { before: before as JsonObject, after: after as JsonObject, assigned };
}

function escaped(text: string): string {
  return /\$[${]/.test(text) ? text.replaceAll('$', '$$$$') : text;
}

/** The change must lie within one variable, which is then assigned, or within the text between two of them. */
function templateFor(wanted: Json, template: string, variables: Variables, assigned: Map<string, string>): Json {
  const parts = template.split(EXPRESSION);
  const expressions = parts.filter((part, index) => index % 2 === 1 && part !== '$$');
  if (expressions.length === 0) return mapStrings(wanted, escaped);
  const filled = parts.map((part) => expand(part, { file: '' }, (name) => knownValue(name, variables)));
  const unknown = parts[filled.indexOf(undefined)];
  if (unknown) throw new ManualEditRequired(`it has ${nameIn(unknown)}, whose value is in a Secret or is not known`);

  const text = typeof wanted === 'object' ? '' : String(wanted);
  const fits = parts.flatMap((part, index) => {
    const [start, end] = [filled.slice(0, index).join(''), filled.slice(index + 1).join('')];
    const isAround = text.startsWith(start) && text.slice(start.length).endsWith(end) && typeof wanted !== 'object';
    const name = index % 2 === 1 ? PLAIN_VARIABLE.exec(part)?.[1] : undefined;
    return isAround ? { index, name, value: text.slice(start.length, text.length - end.length) } : [];
  });
  // Flux takes the line breaks out of a variable.
  const variable = fits.find(({ name, value }) => name && !value.includes('\n'));
  if (variable?.name) {
    assigned.set(variable.name, variable.value);
    return template;
  }
  const literal = fits.find(({ index }) => index % 2 === 0);
  if (literal) return parts.with(literal.index, escaped(literal.value)).join('');
  const names = [...new Set(expressions.map(nameIn))].join(' and ');
  throw new ManualEditRequired(`it is made with ${names}, and a patch would have to replace that by plain text`);
}

function nameIn(expression: string): string {
  return `\${${/\w+/.exec(expression)?.[0]}}`;
}

function knownValue(name: string, variables: Variables): string | undefined {
  const value = variables[Object.hasOwn(variables, name) ? name : ANY_VARIABLE];
  if (typeof value === 'object') return value?.isUnset ? '' : undefined;
  return String(value ?? '').replaceAll('\n', '');
}

/** `postBuild.substitute` overrides the ConfigMaps, so it also serves where other apps share one. */
export function* waysToAssign(name: string, value: string, workspace: Workspace, draft: Draft): Generator<Way> {
  const { app, job } = workspace;
  const spec = workspace.spec(draft);
  if (!app || !spec)
    throw new ManualEditRequired(`it comes from \${${name}}, which the source ${job.snapshot.source.name} sets`);
  const inline = fieldOf(spec, 'postBuild', 'substitute', name);
  if (inline.value !== undefined) return yield () => inline.with(value);

  const { namespace } = keyOf(app);
  const declared = objectsAt(spec.value, 'postBuild', 'substituteFrom')
    .filter(({ kind }) => kind === 'ConfigMap')
    .map((each) => job.baseline.find({ group: '', kind: 'ConfigMap', namespace, name: stringAt(each, 'name') ?? '' }))
    .findLast((each) => valueAt(each?.manifest, 'data', name) !== undefined);
  if (declared) {
    const manifest = draft.manifests.get(declared) ?? declared.manifest;
    const edited = applyEdit(manifest, { op: 'replace', path: ['data', name], value }) as JsonObject;
    yield () => withManifest(draft, declared, edited);
  }
  const note = `\${${name}} gets a value of its own in ${describeObject(keyOf(app))}, which overrides ${
    declared ? describeObject(declared.key) : 'any other'
  }`;
  yield () => withNote(inline.with(value), note);
}
