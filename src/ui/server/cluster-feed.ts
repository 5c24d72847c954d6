// Follows one cluster for as long as the page is served, and connects again whenever that fails.

import type { Api } from '../../cluster/client.js';
import type { LiveEvent } from '../../drift/monitor/events.js';
import { pause, sharedAbortController, untilStopped } from '../../util/async.js';
import { causeOf } from '../../util/errors.js';
import { ClusterState, type Followed, type FollowOptions } from './cluster-state.js';
import { type ClusterPicture, type Link, type Note, pictureOf } from './cluster-view.js';
import { Sightings } from './sightings.js';

export interface FeedInput extends FollowOptions {
  name: string;
  /** It reads the kubeconfig again, which may have new credentials. */
  connect(): Promise<Api>;
  /** Loads the sources, and keeps them open until `work` ends. `signal` ends the loading early. */
  withSources(api: Api, signal: AbortSignal, work: (followed: Followed) => Promise<void>): Promise<void>;
}

/** A watch on a dead connection is silent for a minute, so the cluster is asked this often whether it is there. */
const PROBE_EVERY_MS = 2000;
const PROBE_LATE_MS = 5000;
const MIN_RETRY_MS = 1000;
const MAX_RETRY_MS = 15_000;

export class ClusterFeed {
  readonly name: string;
  readonly sightings = new Sightings();
  /** The state of the present connection. */
  private current: ClusterState | undefined;
  /** The latest state that has been scanned in full. It outlasts its connection. */
  private shown: ClusterState | undefined;
  /** When `shown` was last known to be current. */
  private confirmedAt: string | undefined;
  private outage: string | undefined;
  private cached: ClusterPicture | undefined;

  constructor(
    private readonly input: FeedInput,
    /** `isReplaced` is true when a new connection's objects take the place of the old. */
    private readonly onChange: (isReplaced: boolean) => void,
  ) {
    this.name = input.name;
  }

  get picture(): ClusterPicture {
    this.cached ??= pictureOf(this.link, this.shown?.observed, new Date());
    return this.cached;
  }

  noteOn(id: string): Note | undefined {
    return this.shown?.notes.get(id);
  }

  /** Undefined while the cluster is not being followed. */
  get live(): ClusterState | undefined {
    return this.link.health ? undefined : this.shown;
  }

  /** Call this often. A window ends with no write to the cluster. */
  expireWindows(): void {
    if (Date.parse(this.cached?.view.windows[0]?.until ?? '') <= Date.now()) this.changed();
  }

  /** Resolves when `signal` fires, and never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    let retryMs = MIN_RETRY_MS;
    do {
      const before = this.shown;
      await this.follow(signal);
      retryMs = this.shown === before ? Math.min(retryMs * 2, MAX_RETRY_MS) : MIN_RETRY_MS;
    } while (await pause(retryMs, signal));
  }

  private get link(): Link {
    const { name, shown, current } = this;
    const isCurrent = shown !== undefined && shown === current;
    const problem = this.outage ?? (isCurrent ? undefined : current?.failure);
    const health = problem ? 'unreachable' : isCurrent ? undefined : 'loading';
    return { name, health, problem, scannedAt: shown?.scannedAt, staleSince: health && this.confirmedAt };
  }

  private async follow(stop: AbortSignal): Promise<void> {
    const ended = sharedAbortController();
    const { signal } = ended;
    const end = (): void => ended.abort();
    const fail = (error: unknown): void => {
      if (!signal.aborted) this.setOutage(causeOf(error));
      end();
    };
    stop.addEventListener('abort', end);
    let api: Api | undefined;
    try {
      api = await this.input.connect();
      await Promise.race([this.probe(api, signal), untilStopped(signal)]);
      signal.throwIfAborted();
      this.keepProbing(api, signal).catch(fail);
      await this.input.withSources(api, signal, (followed) => this.observe(followed, signal));
    } catch (error) {
      fail(error);
    } finally {
      stop.removeEventListener('abort', end);
      end();
      api?.close();
      this.current = undefined;
    }
  }

  private observe(followed: Followed, signal: AbortSignal): Promise<void> {
    const state: ClusterState = new ClusterState(followed, {
      changed: () => (state === this.shown || state.failure) && this.changed(),
      event: (event: LiveEvent) => this.sightings.add(event),
      scanned: () => {
        const isReplaced = state !== this.shown;
        if (isReplaced) this.sightings.endAllBut(state.monitor.store.all().map(({ key }) => key));
        this.shown = state;
        this.confirmedAt = state.scannedAt;
        this.changed(isReplaced);
      },
    });
    this.current = state;
    // Until now, the last attempt's failure may have been about to repeat.
    this.setOutage(undefined);
    return state.run(this.input, signal);
  }

  private async keepProbing(api: Api, signal: AbortSignal): Promise<void> {
    while (await pause(PROBE_EVERY_MS, signal)) await this.probe(api, signal);
  }

  /** A late answer marks the data, and only a failure ends the connection. Every user who can log in may read `/api`. */
  private async probe(api: Api, signal: AbortSignal): Promise<void> {
    const problem = `the cluster at ${api.location} has not answered for ${PROBE_LATE_MS / 1000} s`;
    const timer = setTimeout(() => signal.aborted || this.setOutage(this.outage ?? problem), PROBE_LATE_MS);
    await api.call('GET', '/api').finally(() => clearTimeout(timer));
    if (signal.aborted) return;
    if (this.outage === problem) this.setOutage(undefined);
    if (this.live) this.confirmedAt = new Date().toISOString();
  }

  private setOutage(problem: string | undefined): void {
    if (problem === this.outage) return;
    this.outage = problem;
    this.changed();
  }

  private changed(isReplaced = false): void {
    this.cached = undefined;
    this.onChange(isReplaced);
  }
}
