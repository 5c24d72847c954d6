// Finds who else builds on a file. Another cluster's overlays and apps are in no baseline, so this reads the repository.

import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { SnapshotFiles } from '../../baseline/declared.js';
import { sourcesOf } from '../../baseline/discover/argocd/status.js';
import { isUnder, parentOf, resolveInside } from '../../baseline/fetch/tree.js';
import { isKustomization, referencesIn } from '../../baseline/render/kustomize-inputs.js';
import { keyOf, kindId } from '../../kube/key.js';
import { isObject, type Json, type JsonObject, objectAt, stringAt } from '../../util/json.js';
import { looseText } from '../../util/text.js';
import { readEach } from '../../yaml/read.js';

const AGGREGATE_FIELDS = ['apiVersion', 'kind', 'resources'];

export class FileUsers {
  /** For each file or directory, the kustomizations that name it. */
  private readonly namedBy = new Map<string, string[]>();
  /** The kustomizations that only collect others. */
  private readonly aggregates = new Set<string>();
  /** The directory that each app of the same repository deploys, and where that app is declared. */
  private readonly apps: { directory: string; name: string; file: string; isTwin: boolean }[] = [];

  /** `app` is the resource of the app whose files these are. A hand-written source has none. */
  static async of(files: SnapshotFiles, app: JsonObject | undefined): Promise<FileUsers> {
    const users = new FileUsers();
    const kind = app && keyOf(app).kind;
    const contents = await files.read((path) => isKustomization(path) || (kind !== undefined && /\.ya?ml$/.test(path)));
    for (const [file, bytes] of contents) {
      if (isKustomization(file)) users.addKustomization(file, documentsOf(looseText(bytes))[0]);
      if (!app || !bytes.includes(keyOf(app).group)) continue;
      // Each cluster has a copy of Flux's CRDs, which would take most of the time.
      const texts = looseText(bytes).split(/^---/m);
      for (const text of texts.filter((each) => !/^kind: CustomResourceDefinition/m.test(each)))
        for (const other of documentsOf(text)) users.addApp(file, other, app);
    }
    return users;
  }

  private addKustomization(file: string, kustomization: JsonObject = {}): void {
    if (Object.keys(kustomization).every((field) => AGGREGATE_FIELDS.includes(field))) this.aggregates.add(file);
    for (const { text } of referencesIn({ file, value: kustomization, lines: 0 }, 'kustomization')) {
      const path = resolveInside(parentOf(file), text);
      if (path !== undefined && !this.namedBy.get(path)?.push(file)) this.namedBy.set(path, [file]);
    }
  }

  private addApp(file: string, other: JsonObject, app: JsonObject): void {
    if (kindId(keyOf(other)) !== kindId(keyOf(app))) return;
    const ours = placesOf(app);
    for (const { repository, directory } of placesOf(other)) {
      if (!ours.some((each) => isDeepStrictEqual(each.repository, repository))) continue;
      // A path in an artifact is not one in the repository, but the same path there is the same build.
      const isTwin = ours.every((each) => each.directory === directory);
      this.apps.push({ directory, file, isTwin, name: `${keyOf(other).kind} ${keyOf(other).name}` });
    }
  }

  /** Returns the kustomizations that include the file, directly or through others, and the file itself. */
  above(file: string): Set<string> {
    const found = new Set([file]);
    for (const each of found) {
      const names = isKustomization(each) ? [each, parentOf(each)] : [each];
      for (const user of names.flatMap((name) => this.namedBy.get(name) ?? [])) found.add(user);
    }
    return found;
  }

  /**
   * Names an overlay or an app that would change with the file. `inputs` are all the files of our own build, and
   * `appFile` is where this repository declares our own app.
   */
  otherUserOf(file: string, inputs: readonly string[], appFile: string | undefined): string | undefined {
    const above = [...this.above(file)];
    const collectsUs = (each: string): boolean => this.aggregates.has(each) && isUnder(inputs[0] ?? '', parentOf(each));
    const overlay = above.find((each) => !inputs.includes(each) && !collectsUs(each));
    if (overlay) return overlay;
    const deploying = this.apps.filter(
      ({ directory, isTwin }) => isTwin || above.some((each) => parentOf(each) === directory),
    );
    const own = deploying.find((each) => each.file === appFile) ?? (deploying.length === 1 ? deploying[0] : undefined);
    const other = deploying.find((each) => each !== own);
    return other && `${other.name} in ${other.file}`;
  }
}

function documentsOf(text: string): JsonObject[] {
  return Array.from(readEach(text, ''), (each) => ('value' in each ? each.value : null)).filter(isObject);
}

function placesOf({ spec }: JsonObject): { repository: unknown[]; directory: string }[] {
  const directoryOf = (source: Json | undefined): string => posix.resolve('/', stringAt(source, 'path') ?? '').slice(1);
  const reference = objectAt(spec, 'sourceRef');
  if (reference) return [{ repository: [reference.kind, reference.name], directory: directoryOf(spec) }];
  return sourcesOf(spec).flatMap((source) => {
    const url = stringAt(source, 'repoURL')?.replace(/(?:\.git)?\/?$/, '');
    const ref = stringAt(source, 'targetRevision')?.replace(/^(?:HEAD|main|master)$/, '') ?? '';
    return source.path === undefined ? [] : { repository: [url, ref], directory: directoryOf(source) };
  });
}
