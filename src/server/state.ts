// What the gate knows now: the policies, the baseline and the cluster's custom kinds. Each is swapped whole.
import { isDeepStrictEqual } from 'node:util';
import { describeOrigin } from '../admission/message.js';
import type { Snapshot } from '../baseline/source.js';
import { BaselineTracker } from '../baseline/tracker.js';
import { UnreachableError } from '../baseline/tree.js';
import { Catalog } from '../manifest/catalog.js';
import type { KindInfo } from '../manifest/kinds.js';
import { formatAge } from '../manifest/text.js';
import type { Configuration, SourceConfig } from '../policy/load.js';
import { FaultLog, type Log } from './log.js';
import type { Knowledge } from './related.js';
import { pause } from './repeat.js';

export interface BaselineObserver {
  loaded(snapshot: Snapshot): void;
  failed(source: SourceConfig): void;
}

export class GateState {
  observer: BaselineObserver | undefined;
  private discovered: readonly KindInfo[] = [];
  private cached: Knowledge | undefined;
  private readonly faults: FaultLog;

  private constructor(
    private configuration: Configuration,
    public tracker: BaselineTracker,
    private readonly log: Log,
  ) {
    this.faults = new FaultLog(log);
  }

  static async open(configuration: Configuration, log: Log): Promise<GateState> {
    return new GateState(configuration, await BaselineTracker.open(configuration.sources), log);
  }

  knowledge(): Knowledge {
    const { policies } = this.configuration;
    const baseline = this.tracker.current;
    if (this.cached?.baseline !== baseline || this.cached.policies !== policies) {
      this.cached = { policies, baseline, catalog: new Catalog([...baseline.kinds, ...this.discovered]) };
    }
    return this.cached;
  }

  setDiscovered(kinds: readonly KindInfo[]): void {
    if (kinds.length === 0 && this.discovered.length === 0) return;
    this.discovered = kinds;
    this.cached = undefined;
  }

  /** Waits for a Git server that is down. Any other fault is the admin's to fix, and is thrown. */
  async loadFirstBaseline(retryMs: number, signal: AbortSignal): Promise<void> {
    const stopped = new Promise((resolve) => signal.addEventListener('abort', resolve, { once: true }));
    do {
      await Promise.race([this.tracker.refresh(), stopped]);
      const { errors, isLoaded } = this.tracker;
      const fatal = errors.find((error) => !(error instanceof UnreachableError));
      if (fatal) throw fatal;
      if (isLoaded) return;
      for (const { config, error } of this.tracker.failures) {
        this.observer?.failed(config);
        this.faults.report('not ready: waiting for the source', error);
      }
    } while (await pause(retryMs, signal));
  }

  /** Logs the present baseline, and from here on every change and failure. */
  announceBaseline(): void {
    const loaded = (snapshot: Snapshot): void => {
      const { origin, manifests } = snapshot;
      this.observer?.loaded(snapshot);
      this.faults.clear();
      const fields = { source: describeOrigin(origin), revision: origin.revision, objects: manifests.length };
      this.log[manifests.length > 0 ? 'info' : 'warn'](fields, 'baseline loaded');
    };
    this.tracker.current.snapshots.forEach(loaded);
    this.tracker.events = {
      loaded,
      failed: ({ config, location, error }, age) => {
        this.observer?.failed(config);
        this.faults.report(`keeping the last good baseline of ${location}`, error, { age: formatAge(age ?? 0) });
      },
    };
  }

  /** All or nothing: if its sources differ and do not load, the old configuration stays and this throws. */
  async reconfigure(configuration: Configuration): Promise<void> {
    if (isDeepStrictEqual(configuration.sources.map(essence), this.configuration.sources.map(essence))) {
      this.configuration = configuration;
      return;
    }
    const tracker = await BaselineTracker.open(configuration.sources);
    await tracker.refresh();
    if (!tracker.isLoaded) {
      await tracker.close();
      throw tracker.errors[0];
    }
    const previous = this.tracker;
    this.tracker = tracker;
    this.configuration = configuration;
    this.announceBaseline();
    await previous.close();
  }
}

/** A source that has only moved within its file is the same source. */
function essence(source: SourceConfig): object {
  return { ...source, definedAt: source.definedAt?.file };
}
