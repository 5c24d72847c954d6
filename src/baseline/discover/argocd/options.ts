// The options of one Argo CD source: the override files that are merged into them, and the variables that they may use.

import { DisplayableError } from '../../../util/errors.js';
import { isObject, type Json, type JsonObject, listAt, mapValues, valueAt } from '../../../util/json.js';
import type { SourceFiles, TreeFile } from '../../fetch/tree.js';

/** Argo CD's build environment. A hand-written source knows few of its variables, or none. */
export type BuildEnvironment = Partial<Record<(typeof BUILD_VARIABLES)[number], string>>;

const BUILD_VARIABLES = [
  'ARGOCD_APP_NAME',
  'ARGOCD_APP_NAMESPACE',
  'ARGOCD_APP_PROJECT_NAME',
  'ARGOCD_APP_REVISION',
  'ARGOCD_APP_REVISION_SHORT',
  'ARGOCD_APP_REVISION_SHORT_8',
  'ARGOCD_APP_SOURCE_PATH',
  'ARGOCD_APP_SOURCE_REPO_URL',
  'ARGOCD_APP_SOURCE_TARGET_REVISION',
] as const;

/** Go's `os.Expand` also takes one digit or shell symbol as a name, and drops a `${` that is never closed. */
const VARIABLE = /\$(?:\{([^}]*)\}|([*#$@!?\d-]|\w+)|\{)/g;

/** As in Argo CD, `$$` is a dollar sign, and a name that is no build variable stands for nothing. */
export function expand(text: string, environment: BuildEnvironment): string {
  return text.replace(VARIABLE, (_, braced?: string, bare?: string) => {
    const name = braced ?? bare;
    const known = BUILD_VARIABLES.find((each) => each === name);
    if (!known) return name === '$' ? '$' : '';
    const value = environment[known];
    if (value !== undefined) return value;
    throw new DisplayableError(`the options use $${known}, which only the Application can supply; use --discover`);
  });
}

/**
 * Merges `.argocd-source.yaml` in `directory` into the source, and then the file for `appName`. That is the name by
 * which Argo CD tracks the app, so `NAMESPACE_NAME` outside its own namespace.
 */
export async function withOverrides(
  source: JsonObject,
  files: SourceFiles,
  directory: string,
  appName?: string,
): Promise<JsonObject> {
  let merged = source;
  for (const file of overrideFilesIn(files, directory, appName)) {
    const overrides = (await files.documents(file))[0]?.value ?? {};
    if (!isObject(overrides)) throw new DisplayableError('the overrides must be a map', { file: file.path });
    merged = overlay(merged, overrides);
  }
  const { repoURL, path, chart, targetRevision } = source;
  return { ...merged, repoURL, path, chart, targetRevision };
}

/** The later file overrides the earlier one. */
export function overrideFilesIn(files: SourceFiles, directory: string, appName?: string): TreeFile[] {
  const names = ['.argocd-source.yaml', ...(appName ? [`.argocd-source-${appName}.yaml`] : [])];
  return names.flatMap((name) => files.findIn(directory, [name]) ?? []);
}

/**
 * Argo CD decodes the overrides onto the options that it has. So null removes nothing, and an item of a list keeps the
 * fields of the item that it replaces, such as a parameter's `forceString`.
 */
function overlay(target: Json | undefined, overrides: JsonObject): JsonObject {
  const changed = mapValues(overrides, (value, key) => {
    if (isObject(value)) return (key === 'valuesObject' ? mergePatch : overlay)(valueAt(target, key), value);
    if (!Array.isArray(value)) return value ?? undefined;
    return value.map((item, index) => (isObject(item) ? overlay(listAt(target, key)[index], item) : item));
  });
  return { ...(isObject(target) ? target : {}), ...changed };
}

/** This is a JSON merge patch, so a list is replaced whole, and null removes a field. */
export function mergePatch(target: Json | undefined, patch: JsonObject): JsonObject {
  const patched = mapValues(patch, (value, key) => (isObject(value) ? mergePatch(valueAt(target, key), value) : value));
  return mapValues({ ...(isObject(target) ? target : {}), ...patched }, (value, key) =>
    valueAt(patch, key) === null ? undefined : value,
  );
}

/** Throws on an option that a later Argo CD has added, since ignoring it could give a wrong baseline. */
export function checkOptions(tool: string, options: JsonObject, known: readonly string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name) && !isUnset(options[name]));
  if (unknown) throw new DisplayableError(`driftgate cannot reproduce Argo CD's option ${tool}.${unknown}`);
}

/** Argo CD makes no difference between an empty option and a missing one. */
export function isUnset(value: Json | undefined): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return isObject(value) ? Object.values(value).every(isUnset) : !value;
}
