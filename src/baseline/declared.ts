// The manifests that sources declare, and where each one comes from.

import type { Fields } from '../compare/form.js';
import { locate } from '../compare/locate.js';
import type { Path } from '../compare/path.js';
import type { ObjectKey } from '../kube/key.js';
import type { FileProblem, Place } from '../util/errors.js';
import { type Json, type JsonObject, type JsonScalar, objectAt, type RawPath } from '../util/json.js';
import { type Lines, placeOf } from '../yaml/lines.js';
import type { Basis } from './apps.js';
import type { ChartValues } from './chart-values.js';

/** One version of a repository or directory. */
export interface Revision {
  /** The repository or directory. It never contains credentials, so it is safe to show. */
  location: string;
  ref?: string;
  /** The commit. A plain directory has none. */
  revision?: string;
}

/** One version of a named source. Reports print these fields, so they are a public format. */
export interface SourceRevision extends Revision {
  name: string;
}

/** How Kustomize or Helm builds an object from a source's files. */
export interface Rendering {
  tool: 'kustomize' | 'helm';
  /** The kustomization.yaml or Chart.yaml. */
  entry: string;
  /** True if the controller makes up the kustomization. `entry` then names the app, and is no file. */
  isGenerated?: boolean;
  /** Every file that the renderer reads. */
  inputs: readonly string[];
  /** A chart's values files. Later files override earlier ones. */
  values?: readonly string[];
  shared?: readonly SharedFile[];
}

/** An input of a kustomization that lies outside its directory, or that other overlays use. */
export interface SharedFile {
  file: string;
  isOutside: boolean;
  /** The directories of a few of them. */
  overlays: string[];
}

/** The manifest is written in a file of its source, or is rendered from such files. */
export interface FileOrigin {
  type: 'file';
  file: string;
  lines: Lines;
  rendering?: Rendering;
  presence?: Presence;
  /** The values that Flux's substitution has changed. */
  substituted?: Substitution[];
  /** Helm's name for the template, if that is a subchart's. */
  template?: string;
}

/** A value's path in the manifest, and its text with the variables still in it. */
export type Substitution = [path: RawPath, text: string];

/** Null stands for a value that is kept secret. */
export type Variable = JsonScalar | HiddenVariable;
export type Variables = Readonly<Record<string, Variable>>;

/** A value that could not be read. `hiddenBy` says why, and what to do. */
interface HiddenVariable {
  hiddenBy: string;
  /** If it is set at all, it is a secret. So hiding it costs nothing, except that a default cannot be trusted. */
  isSecret?: boolean;
  /** It is known not to be set, so a default applies. */
  isUnset?: boolean;
}

/** What a chart renders only at some times, in some releases or in some clusters. Paths are into the manifest. */
export interface Presence {
  /** True if the object itself may not be rendered. */
  isOptional: boolean;
  /** The fields and list items that may be absent. */
  optional: RawPath[];
  /** The maps and lists that may have other entries too. */
  open: RawPath[];
}

/** The source has only the finished manifest, as in a Helm release, so there is no file or line to point at. */
export interface StoredOrigin {
  type: 'stored';
  /** True for a hook that this version of the release did not run, so an earlier one's may be in the cluster. */
  isIdleHook?: boolean;
}

/** The manifest is the live object with the values that the gate recorded before a manual change. */
export interface RecordedOrigin {
  type: 'recorded';
}

export type Origin = FileOrigin | StoredOrigin | RecordedOrigin;

export interface SourceManifest<From extends Origin = Origin> {
  manifest: JsonObject;
  origin: From;
}

/** One object as its source declares it. `key` is the key that the object has in the cluster. */
export interface Declared<From extends Origin = Origin> extends SourceManifest<From> {
  key: ObjectKey;
  source: SourceRevision;
}

/** Names an object and its source, without the manifest. */
export interface DeclaredRef {
  key: ObjectKey;
  source: Pick<SourceRevision, 'name'>;
}

/** A file or document that is not part of the baseline. */
export interface Skipped {
  file: string;
  line?: number;
  reason: string;
}

/** A document, file, kustomization or chart that cannot be used. The rest of its source still can. */
export interface FileError extends FileProblem {
  /** The kustomization or chart that has failed. */
  entry?: string;
  /** The objects that it stands for, with their keys as they are written. Undefined if they are not known. */
  objects?: readonly ObjectKey[];
}

/** What some files of a source have yielded. */
export interface FileContents<From extends Origin = Origin> {
  manifests: SourceManifest<From>[];
  skipped: Skipped[];
  errors: FileError[];
  warnings: FileProblem[];
}

/** Joins the parts in new lists. */
export function contentsOf<From extends Origin = FileOrigin>(
  parts: Partial<FileContents<From>> | readonly Partial<FileContents<From>>[] = [],
): FileContents<From> {
  const all = [parts].flat();
  return {
    manifests: all.flatMap((each) => each.manifests ?? []),
    skipped: all.flatMap((each) => each.skipped ?? []),
    errors: all.flatMap((each) => each.errors ?? []),
    warnings: all.flatMap((each) => each.warnings ?? []),
  };
}

/** Everything that one source declares at one revision. It never changes. */
export interface Snapshot {
  source: SourceRevision;
  /** The namespace of namespaced objects that name none. */
  defaultNamespace?: string;
  manifests: readonly SourceManifest[];
  /** Only a hand-written source has these. An app's controller applies nothing while any of its files is broken. */
  errors?: readonly FileError[];
  /** About files that were read in spite of a flaw, or that may be manifests and were not read. */
  warnings?: readonly FileProblem[];
  /** Resolves to the time at which any of these files last changed, in epoch milliseconds, if that is known. */
  changedAt(paths: readonly string[]): Promise<number | undefined>;
  /** Undefined if the source's files cannot be read from here. */
  files?: SnapshotFiles;
  /** Set for a discovered app that can be rendered, even if these manifests are its stored ones. */
  app?: SnapshotApp;
}

/** What the commands that print patches need of the app behind a source. */
export interface SnapshotApp {
  /** Returns its Application, Kustomization or HelmRelease, without any edits by hand. */
  resource(): JsonObject;
  /** Renders the app as it would be with this spec, and with these objects in place of those that it looks up. */
  render(changed?: { spec?: Json; objects?: readonly JsonObject[] }): Promise<Snapshot>;
}

/** What `check` and the commands that print patches need of a source's files. */
export interface SnapshotFiles {
  skipped: readonly Skipped[];
  /** Undefined unless Flux variables are substituted in the manifests. */
  variables: Variables | undefined;
  isLink(path: string): boolean;
  bytesOf(path: string): Promise<Buffer>;
  /** Reads many files at once, and leaves out those that are too large. */
  read(isWanted: (path: string) => boolean): Promise<Map<string, Buffer>>;
  /** Loads the source as it would be if that file had this content. */
  preview(path: string, content: Buffer): Promise<Snapshot>;
  /** Resolves to undefined unless this is the rendering of one of the source's charts. */
  chartOf(rendering: Rendering): Promise<ChartValues<SourceManifest[]> | undefined>;
}

export function isInFile(declared: Declared): declared is Declared<FileOrigin> {
  return declared.origin.type === 'file';
}

export function basisOf({ origin }: SourceManifest): Basis {
  return origin.type === 'file' ? 'rendered' : origin.type;
}

export function renderingOf({ origin }: SourceManifest): Rendering | undefined {
  return origin.type === 'file' ? origin.rendering : undefined;
}

/** Returns text such as `git.example.com/shop (main, 3f9c2ab)`. */
export function describeRevision({ location, ref, revision }: Revision): string {
  const commit = revision?.replace(/^\w+:/, '').slice(0, 7);
  const version = [ref && !revision?.startsWith(ref) ? ref : undefined, commit].filter(Boolean).join(', ');
  return version ? `${location} (${version})` : location;
}

/** Returns where the manifest starts, or undefined if it is in no file. */
export function placeOfManifest({ origin }: SourceManifest): Place | undefined {
  return origin.type === 'file' ? placeOf(origin) : undefined;
}

/** Two overlays of one base share the base's file, so a rendered object is named by its kustomization or chart. */
export function definitionOf(declared: SourceManifest): Place | undefined {
  const rendering = renderingOf(declared);
  return rendering ? { file: rendering.entry } : placeOfManifest(declared);
}

/** Returns where the manifest sets `path`, or undefined if it is in no file. `form` is its canonical form. */
export function placeOfField({ origin }: SourceManifest, form: Fields, path: Path): Place | undefined {
  return origin.type === 'file' ? locate(form, origin, path) : undefined;
}

/** Returns the manifest with the namespace that it is deployed to, which it may leave out. */
export function asInCluster({ key, manifest }: Pick<Declared, 'key' | 'manifest'>): JsonObject {
  return { ...manifest, metadata: { ...objectAt(manifest, 'metadata'), namespace: key.namespace } };
}
