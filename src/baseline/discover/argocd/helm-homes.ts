// Says where an Argo CD source's inline values and parameters are written: in the Application or in an override file.

import { type RawPath, valueAt } from '../../../util/json.js';
import type { Layer, ValuesHome } from '../../chart-values.js';
import type { SourceFiles } from '../../fetch/tree.js';
import { PARAMETERS } from '../../render/helm-layers.js';
import { REMOTE_DIRECTORY } from '../../render/kustomize-remote.js';
import { overrideFilesIn } from './options.js';

const FORMATS = new Map<string, ValuesHome['format']>([
  ['helm.values', 'text'],
  ['helm.valuesObject', 'map'],
  [PARAMETERS, 'parameters'],
]);

interface Options {
  files: SourceFiles;
  /** The chart's directory. */
  directory: string;
  appName: string;
  /** `path` leads to the source's `helm` options. A hand-written source has no app. */
  app?: { id: string; path: RawPath };
}

/** An Application with no inline values gets an empty layer, since it could be given some. */
export async function placeOptions(layers: readonly Layer[], options: Options): Promise<Layer[]> {
  const hasInline = layers.some(({ name }) => name !== PARAMETERS && FORMATS.has(name));
  const at = layers.at(-1)?.name === PARAMETERS ? layers.length - 1 : layers.length;
  const all = hasInline || !options.app ? layers : layers.toSpliced(at, 0, { name: 'helm.valuesObject', values: {} });
  return Promise.all(all.map((layer) => placed(layer, options)));
}

async function placed(layer: Layer, { files, directory, appName, app }: Options): Promise<Layer> {
  const format = FORMATS.get(layer.name);
  if (!format) return layer;
  const option = layer.name.slice('helm.'.length);
  for (const file of overrideFilesIn(files, directory, appName).reverse()) {
    if (!valueAt((await files.documents(file))[0]?.value, 'helm', option)) continue;
    const home = { in: { file: file.path }, path: ['helm', option], format };
    return { ...layer, name: file.path, home: file.path.startsWith(REMOTE_DIRECTORY) ? undefined : home };
  }
  return app ? { ...layer, name: app.id, home: { in: 'app', path: [...app.path, option], format } } : layer;
}
