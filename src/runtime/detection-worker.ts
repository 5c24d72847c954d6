// The worker behind detection-thread.ts. It rebuilds the desired state from what the main thread sends.

import { parentPort, workerData } from 'node:worker_threads';
import { createBirpc } from 'birpc';
import type { Snapshot, SourceManifest } from '../baseline/declared.js';
import { buildDesiredState } from '../baseline/desired-state.js';
import { Api } from '../cluster/client.js';
import { Detection, type DetectionHost } from '../controller/detection.js';
import { loadConfig } from '../policy/load.js';
import { sharedAbortController } from '../util/async.js';
import { createLog } from '../util/log.js';
import { appsAfter } from './apps-transfer.js';
import type { MainCalls, SourceUpdate, WorkerCalls, WorkerData } from './detection-thread.js';

const { options, notifies } = workerData as WorkerData;
const stopping = sharedAbortController();

/** By source name: the manifests that have arrived since the last update. */
const added = new Map<string, SourceManifest[]>();
let config = loadConfig([], options.mode);
let desired = buildDesiredState({ ...config, snapshots: [] });
let detection: Detection | undefined;

function snapshotFrom({ source, defaultNamespace, errors, indexes }: SourceUpdate): Snapshot {
  const before = desired.baseline.snapshotNamed(source.name);
  if (before && !indexes) return before;
  const known = [...(before?.manifests ?? []), ...(added.get(source.name) ?? [])];
  const manifests = (indexes ?? []).flatMap((index) => known[index] ?? []);
  return { source, defaultNamespace, errors, manifests, changedAt: (paths) => main.changedAt(source.name, paths) };
}

const functions: WorkerCalls = {
  addManifests: (sourceName, manifests) => {
    const list = added.get(sourceName) ?? [];
    list.push(...manifests);
    added.set(sourceName, list);
  },
  update: ({ sources, isPartial, policyFiles, apps: sent, knative }) => {
    const apps = appsAfter(sent, desired.apps);
    if (policyFiles) config = loadConfig(policyFiles, options.mode);
    desired = buildDesiredState({ ...config, snapshots: sources.map(snapshotFrom), isPartial, apps, knative }, desired);
    added.clear();
  },
  run: async () => {
    const host: DetectionHost = {
      desired: () => desired,
      // Only the key and the source are sent, since the manifest may be large.
      recheckSource: (declared) => main.recheckSource(declared && { key: declared.key, source: declared.source }),
      isSourceCurrent: ({ key, source }) => main.isSourceCurrent({ key, source }),
      isOff: () => main.isOff(),
      signingKey: () => main.signingKey(),
      audit: (event) => void main.audit.asEvent(event),
      notify: notifies ? (notification) => void main.notify.asEvent(notification) : undefined,
    };
    const api = await Api.require(options);
    detection = new Detection(api, host, options, createLog());
    await detection.run(stopping.signal);
    // With no connection and no port left open, the thread exits.
    api.close();
    parentPort?.unref();
  },
  stop: () => stopping.abort(),
  status: () => detection?.status(),
};

const main = createBirpc<MainCalls, WorkerCalls>(functions, {
  post: (message) => parentPort?.postMessage(message),
  on: (receive) => parentPort?.on('message', receive),
  timeout: -1,
});
