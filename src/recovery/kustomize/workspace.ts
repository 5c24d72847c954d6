// What a patch for a Kustomize build may read and edit: the overlay's files, and the app's overrides.

import { posix } from 'node:path';
import type { Declared, FileOrigin } from '../../baseline/declared.js';
import { instanceNameOf } from '../../baseline/discover/argocd/status.js';
import { isUnder, parentOf } from '../../baseline/fetch/tree.js';
import { isKustomization } from '../../baseline/render/kustomize-inputs.js';
import { keyOf } from '../../kube/key.js';
import { type Json, type JsonObject, objectsAt, stringAt } from '../../util/json.js';
import { encodingOf } from '../../util/text.js';
import { manifestOfApp } from '../app-manifest.js';
import { filesOf, refuseIfLoose, refuseIfShared } from '../file-patch.js';
import { ManualEditRequired, type PatchJob } from '../patch-job.js';
import { type Draft, documentsIn, fieldOf, type Part, withManifest } from './draft.js';
import { FileUsers } from './users.js';

/** A kustomization, or the settings with which a controller changes one. */
export interface Layer extends Part {
  dialect: 'kustomize' | 'argocd' | 'flux';
  /** What the paths of its patches are relative to. */
  directory: string;
}

export class Workspace {
  /** The app's resource. A hand-written source has none. */
  readonly app: JsonObject | undefined;
  /** The overlay's directory. What lies outside it is a base, and is never edited. */
  private readonly root: string;
  private readonly inputs: readonly string[];

  private constructor(
    readonly job: PatchJob,
    private readonly origin: FileOrigin,
    private readonly originals: ReadonlyMap<string, Buffer>,
    private readonly users: FileUsers,
    /** True if no file of the object's own source may be edited. */
    private readonly isAppOnly = false,
  ) {
    const { rendering, file } = origin;
    this.app = job.snapshot.app?.resource();
    this.inputs = rendering?.inputs ?? [file];
    this.root = rendering && !rendering.isGenerated ? parentOf(rendering.entry) : '';
  }

  static async open(job: PatchJob, origin: FileOrigin): Promise<Workspace> {
    const files = filesOf(job.snapshot);
    const inputs = new Set(origin.rendering?.inputs ?? [origin.file]);
    const [originals, users] = await Promise.all([
      files.read((path) => inputs.has(path) || posix.basename(path).startsWith('.argocd-source')),
      FileUsers.of(files, job.snapshot.app?.resource()),
    ]);
    return new Workspace(job, origin, originals, users);
  }

  appOnly(): Workspace {
    return new Workspace(this.job, this.origin, this.originals, this.users, true);
  }

  /** Returns undefined for a file that the source does not have, such as one of a remote base. */
  originalText(file: string): string | undefined {
    const bytes = this.originals.get(file);
    // This keeps the line endings as they are, and drops a byte order mark.
    return bytes && new TextDecoder(encodingOf(bytes)).decode(bytes);
  }

  /** Returns undefined for a file that is not the overlay's own. Only a generator's file may be other than YAML. */
  text(draft: Draft, file: string | undefined, format: 'yaml' | 'any' = 'yaml'): Part<string> | undefined {
    if (file === undefined || this.isAppOnly || !isUnder(file, this.root)) return undefined;
    const value = draft.texts.get(file) ?? this.originalText(file);
    const write = (text: Json | undefined): Draft => {
      this.refuseIfShared(file);
      if (format === 'yaml') refuseIfLoose(file, value ?? '');
      if (!text || !value) throw new ManualEditRequired(`${file} would be empty before or after the patch`);
      return { ...draft, texts: new Map(draft.texts).set(file, String(text)) };
    };
    return value === undefined ? undefined : { value, with: write };
  }

  private refuseIfShared(file: string): void {
    refuseIfShared(this.job, file);
    const declared = this.app && this.job.baseline.find(keyOf(this.app));
    const appFile = declared?.origin.type === 'file' ? declared.origin.file : undefined;
    // An override file with an app's name is for that app alone.
    const isOwn = posix.basename(file).startsWith('.argocd-source-');
    const other = isOwn ? undefined : this.users.otherUserOf(file, [...this.inputs, file], appFile);
    if (other) throw new ManualEditRequired(`${other} uses ${file} too, so a patch would change its objects as well`);
  }

  /** Returns the app's spec. If Git has no manifest of the app, it can be read, and an edit says why it is not made. */
  spec(draft: Draft): Part | undefined {
    if (!this.app) return undefined;
    const declared = this.job.baseline.find(keyOf(this.app));
    const manifest = declared ? (draft.manifests.get(declared) ?? declared.manifest) : this.app;
    return {
      value: manifest.spec,
      with: (spec) => withManifest(draft, manifestOfApp(this.job), { ...manifest, spec }),
    };
  }

  /** Returns the controller's settings, the one that wins first. */
  overrides(draft: Draft): Layer[] {
    const { app, root: directory, origin } = this;
    const spec = this.spec(draft);
    if (!origin.rendering) return [];
    if (spec && app && keyOf(app).kind === 'Kustomization') return [{ ...spec, dialect: 'flux', directory }];

    const files = [`-${app ? instanceNameOf(app) : this.job.snapshot.source.name}`, ''].flatMap((suffix) =>
      documentsIn(this.text(draft, posix.join(directory, `.argocd-source${suffix}.yaml`))),
    );
    return [...files, ...(spec ? this.sourcesIn(spec) : [])].map((source) => ({
      ...fieldOf(source, 'kustomize'),
      dialect: 'argocd',
      directory,
    }));
  }

  /** The files of a second repository are kept below a directory of ours, so only the end of the path is compared. */
  private sourcesIn(spec: Part): Part[] {
    const sources = objectsAt(spec.value, 'sources').map((_, index) => fieldOf(spec, 'sources', index));
    if (sources.length === 0) return [fieldOf(spec, 'source')].filter(({ value }) => value);
    return sources.filter(({ value }) => {
      const path = stringAt(value, 'path');
      return path !== undefined && `/${this.root}`.endsWith(posix.resolve('/', path));
    });
  }

  /** Returns the overlay's own kustomizations that build the object, the outermost first. */
  kustomizations(draft: Draft, { origin }: Declared<FileOrigin>): Layer[] {
    const above = this.users.above(origin.file).add(origin.rendering?.entry ?? '');
    return this.inputs
      .filter((file) => isKustomization(file) && above.has(file))
      .flatMap((file) =>
        documentsIn(this.text(draft, file))
          .slice(0, 1)
          .map((part): Layer => ({ ...part, dialect: 'kustomize', directory: parentOf(file) })),
      );
  }
}
