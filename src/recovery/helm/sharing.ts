// Finds the other apps that read a layer of values, and that a patch to it would therefore change too.

import { posix } from 'node:path';
import { appId } from '../../baseline/apps.js';
import type { Layer } from '../../baseline/chart-values.js';
import type { Revision } from '../../baseline/declared.js';
import { sourcesOf } from '../../baseline/discover/argocd/status.js';
import { parseRemote } from '../../baseline/fetch/git-auth.js';
import { keyOf, kindId, type ObjectKey, objectId } from '../../kube/key.js';
import { tryParse } from '../../util/errors.js';
import { type JsonObject, objectsAt, stringAt, stringsAt } from '../../util/json.js';
import type { PatchJob } from '../patch-job.js';

/** Other charts of the same source are not looked at, since the proof renders those. */
export function otherReaderOfFile(
  { baseline, changes }: PatchJob,
  repository: Revision,
  file: string,
): string | undefined {
  const [{ declared: object }] = changes;
  const [rendered] = baseline.otherReadersOf(file, repository, object);
  if (rendered) return rendered;
  // An Application that deploys to another cluster is not rendered, but its manifest may be in Git.
  const declared = baseline.all().flatMap(({ key, manifest }) => {
    const isUnseen = kindId(key) === 'argoproj.io/Application' && !baseline.snapshotNamed(appId(key))?.files;
    return isUnseen && valuesFilesOf(manifest, repository.location).includes(file) ? appId(key) : [];
  });
  return declared.find((name) => name !== object.source.name);
}

/** Returns those that are in the repository at `location`. */
function valuesFilesOf({ spec }: JsonObject, location: string): string[] {
  const sources = sourcesOf(spec);
  const isHere = (source: JsonObject): boolean =>
    tryParse(() => parseRemote(String(source.repoURL)))?.location === location;
  return sources.flatMap((source) =>
    ['values.yaml', ...stringsAt(source, 'helm', 'valueFiles')].flatMap((text) => {
      const lender = sources.find(({ ref }) => text.startsWith(`$${ref}/`));
      const path = lender ? text.slice(text.indexOf('/')) : text;
      return isHere(lender ?? source) ? posix.resolve('/', stringAt(source, 'path') ?? '', path).slice(1) : [];
    }),
  );
}

export function otherReaderOfConfigMap({ baseline, snapshot }: PatchJob, configMap: ObjectKey): string | undefined {
  return baseline
    .all()
    .filter(({ key, manifest }) => configMapsOf(manifest, key.namespace).map(objectId).includes(objectId(configMap)))
    .map(({ key }) => appId(key))
    .find((name) => name !== snapshot.source.name);
}

export function configMapsOf(release: JsonObject, namespace: string): ObjectKey[] {
  const references = objectsAt(release, 'spec', 'valuesFrom').filter(({ kind }) => kind === 'ConfigMap');
  return references.map(({ name }) => ({ group: '', kind: 'ConfigMap', namespace, name: String(name) }));
}

/** Most apps in other clusters are out of sight, so this says why a file looks shared, if it does. */
export function doubtAbout({ snapshot }: PatchJob, layer: Layer, layers: readonly Layer[]): string | undefined {
  if (layer.isDefault)
    return `${layer.name} has the chart's defaults, so this reaches any other release of the chart too`;
  const later = layers.slice(layers.indexOf(layer) + 1).find(({ home }) => home?.path.length === 0);
  if (later) return `${layer.name} comes before ${later.name}, so check that no other environment reads it`;
  const resource = snapshot.app?.resource() ?? {};
  const owner = objectsAt(resource, 'metadata', 'ownerReferences').find(({ kind }) => kind === 'ApplicationSet');
  return (
    owner &&
    `ApplicationSet ${owner.name} generates ${appId(keyOf(resource))}, so check that none of its apps in other clusters reads ${layer.name}`
  );
}
