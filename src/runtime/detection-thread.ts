// Runs drift detection on a worker thread. Sources are still fetched and rendered once, on the main thread, which
// sends the worker a copy of each manifest that has changed. detection-worker.ts is the other end.

import { Worker } from 'node:worker_threads';
import { type BirpcReturn, createBirpc } from 'birpc';
import pLimit from 'p-limit';
import type { Snapshot, SourceManifest } from '../baseline/declared.js';
import type { DesiredState } from '../baseline/desired-state.js';
import type { KnativeConfig } from '../compare/knative/config.js';
import type { DetectionHost, DetectionStatus } from '../controller/detection.js';
import type { PolicyFile } from '../policy/load.js';
import { repeat, untilStopped, within } from '../util/async.js';
import { packageFile } from '../util/files.js';
import { type AppsUpdate, appsUpdate } from './apps-transfer.js';
import type { ServeOptions } from './options.js';
import type { Replica } from './replica.js';

export interface WorkerData {
  options: ServeOptions;
  notifies: boolean;
}

export interface SourceUpdate extends Pick<Snapshot, 'source' | 'defaultNamespace' | 'errors'> {
  /**
   * Each manifest's index in the worker's copy of this source, to which `addManifests` has appended the new ones.
   * Undefined if the source has not changed.
   */
  indexes?: number[];
}

export interface StateUpdate {
  sources: SourceUpdate[];
  isPartial: boolean;
  /** Undefined if they have not changed. */
  policyFiles: PolicyFile[] | undefined;
  apps: AppsUpdate | undefined;
  knative: KnativeConfig;
}

export interface WorkerCalls {
  addManifests(sourceName: string, manifests: SourceManifest[]): void;

  update(update: StateUpdate): void;
  run(): Promise<void>;
  stop(): void;
  status(): DetectionStatus | undefined;
}

export interface MainCalls extends Required<Omit<DetectionHost, 'desired'>> {
  changedAt(sourceName: string, paths: readonly string[]): Promise<number | undefined>;
}

const SYNC_MS = 100;
const STOP_MS = 2000;
/** Copying a message blocks the sender, so a large source is sent in several. */
const MANIFESTS_PER_MESSAGE = 100;

export class DetectionThread {
  private readonly worker: Worker;
  private readonly exited: Promise<void>;
  private readonly calls: BirpcReturn<WorkerCalls, MainCalls>;
  private readonly oneAtATime = pLimit(1);
  private lastSent: { desired: DesiredState; policyFiles: PolicyFile[] } | undefined;

  constructor(
    private readonly host: DetectionHost,
    private readonly replica: Pick<Replica, 'options' | 'policyFilesOf'>,
  ) {
    const workerData: WorkerData = { options: replica.options, notifies: host.notify !== undefined };
    const worker = new Worker(packageFile('dist/runtime/detection-worker.js'), { workerData, execArgv: [] });
    // The worker acts on the result of a check at once, so it must have the new commit by then.
    const thenSync = <T>(check: Promise<T>): Promise<T> => check.finally(() => this.sync());
    const functions: MainCalls = {
      recheckSource: (declared) => thenSync(host.recheckSource(declared)),
      isSourceCurrent: (declared) => thenSync(host.isSourceCurrent(declared)),
      isOff: host.isOff,
      signingKey: host.signingKey,
      audit: host.audit,
      notify: (notification) => host.notify?.(notification),
      changedAt: async (name, paths) => host.desired().baseline.snapshotNamed(name)?.changedAt(paths),
    };
    this.worker = worker;
    this.calls = createBirpc<WorkerCalls, MainCalls>(functions, {
      post: (message) => worker.postMessage(message),
      on: (receive) => worker.on('message', receive),
      timeout: -1,
    });
    worker.on('error', (error) => this.calls.$close(error));
    this.exited = new Promise<void>((resolve) => worker.once('exit', () => resolve())).then(() => this.calls.$close());
  }

  /** Resolves when `term` fires, and rejects if the thread crashes. */
  async run(term: AbortSignal): Promise<void> {
    const ended = new AbortController();
    try {
      await this.sync();

      const onError = (error: unknown): void => this.calls.$close(error as Error);
      void repeat(SYNC_MS, ended.signal, () => this.sync(), onError);
      await Promise.race([this.calls.run(), untilStopped(term)]);
      // The thread ends by itself, so that a restore in flight is audited. Terminating it is the last resort.
      ended.abort();
      void this.calls.stop.asEvent();
      await within(STOP_MS, this.exited);
    } finally {
      ended.abort();
      await this.worker.terminate();
    }
  }

  status(): Promise<DetectionStatus | undefined> {
    return this.calls.status();
  }

  /** Sends whatever has changed since the last call. */
  private sync(): Promise<void> {
    return this.oneAtATime(async () => {
      const desired = this.host.desired();
      const policyFiles = this.replica.policyFilesOf(desired);
      const sent = this.lastSent;
      const [{ apps }, sentApps] = [desired, sent?.desired.apps];
      const { knative } = desired.catalog;
      const isSameState = desired.baseline === sent?.desired.baseline && knative === sent.desired.catalog.knative;
      if (isSameState && apps === sentApps && policyFiles === sent.policyFiles) return;

      const sources: SourceUpdate[] = [];
      for (const snapshot of desired.baseline.snapshots) {
        const { source, defaultNamespace, errors } = snapshot;
        const before = sent?.desired.baseline.snapshotNamed(source.name);
        const indexes = snapshot === before ? undefined : await this.sendManifests(snapshot, before);
        sources.push({ source, defaultNamespace, errors, indexes });
      }
      await this.calls.update({
        sources,
        isPartial: desired.baseline.isPartial,
        policyFiles: policyFiles === sent?.policyFiles ? undefined : policyFiles,
        apps: appsUpdate(apps, sentApps),
        knative,
      });
      this.lastSent = { desired, policyFiles };
    });
  }

  private async sendManifests({ source, manifests }: Snapshot, before: Snapshot | undefined): Promise<number[]> {
    const known = new Map(before?.manifests.map((manifest, index) => [manifest, index]));
    const added: SourceManifest[] = [];
    const indexes = manifests.map((manifest) => known.get(manifest) ?? known.size + added.push(manifest) - 1);
    for (let start = 0; start < added.length; start += MANIFESTS_PER_MESSAGE) {
      await this.calls.addManifests(source.name, added.slice(start, start + MANIFESTS_PER_MESSAGE));
    }
    return indexes;
  }
}
