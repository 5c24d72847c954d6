// The names by which a kustomization can refer to one of the objects that it builds.

import type { Declared, FileOrigin } from '../../baseline/declared.js';
import { HASHED_NAME } from '../../baseline/parse/sops.js';
import { isKustomization } from '../../baseline/render/kustomize-inputs.js';
import { keyOf } from '../../kube/key.js';
import { isObject, type Json, type JsonObject, stringAt } from '../../util/json.js';
import { rootIndexOf } from '../file-patch.js';
import { documentsIn, NO_EDITS } from './draft.js';
import { isBuiltIn } from './items.js';
import type { Workspace } from './workspace.js';

export class Subject {
  /** Its place among the manifests of its file, or -1 if it is generated or comes from a remote base. */
  readonly index: number;
  /** The manifest as its file has it. */
  readonly original: JsonObject | undefined;
  readonly isGenerated: boolean;
  /** With every prefix and suffix, but with no hash, and with its variables. */
  private readonly fullName: string;
  private readonly hasTwin: boolean;

  /** `built` is the object as Kustomize gives it, before any variables are substituted. */
  constructor(
    readonly declared: Declared<FileOrigin>,
    private readonly built: JsonObject,
    workspace: Workspace,
  ) {
    const { key, origin } = declared;
    this.isGenerated = isKustomization(origin.file);
    const text = this.isGenerated ? undefined : workspace.originalText(origin.file);
    this.index = text === undefined ? -1 : rootIndexOf(text, declared);
    const original = documentsIn({ value: text, with: () => NO_EDITS })[this.index]?.value;
    this.original = isObject(original) ? original : undefined;
    this.fullName = this.original ? keyOf(built).name : keyOf(built).name.replace(HASHED_NAME, '');
    this.hasTwin = workspace.job.snapshot.manifests.some(({ manifest }) => {
      const other = keyOf(manifest);
      return manifest !== declared.manifest && other.kind === key.kind && other.name === key.name;
    });
  }

  /** Kustomize knows an object by each name that it has had, from the one in its file to the last. */
  isNamed(name: string | undefined): boolean {
    if (!name || !this.fullName.includes(name)) return false;
    return !this.original || name.includes(keyOf(this.original).name);
  }

  /** Returns its name in the eyes of a layer, which is before the prefix and suffix of that layer and those above. */
  nameUnder(layers: readonly (Json | undefined)[]): string {
    return layers.reduce<string>((name, layer) => {
      const [prefix = '', suffix = ''] = [stringAt(layer, 'namePrefix'), stringAt(layer, 'nameSuffix')];
      const fits = name.startsWith(prefix) && name.endsWith(suffix);
      return fits ? name.slice(prefix.length, name.length - suffix.length) : name;
    }, this.fullName);
  }

  /** Returns a strategic-merge patch that changes nothing yet. */
  emptyPatch(name: string, namespace?: string): JsonObject {
    const { apiVersion, kind } = this.built;
    return { apiVersion, kind, metadata: { name, ...(namespace && { namespace }) } };
  }

  target(name: string): JsonObject {
    const { group, kind, namespace } = keyOf(this.built);
    return {
      ...(!isBuiltIn(this.built) && { group }),
      kind,
      // Kustomize reads it as a regular expression.
      name: name.replace(/[.${}]/g, '\\$&'),
      ...(this.hasTwin && namespace && { namespace }),
    };
  }
}
