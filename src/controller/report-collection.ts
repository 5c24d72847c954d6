// driftgate's reports of one kind. It watches them, to learn when their CRD is installed or removed, what a previous
// leader published, and when one is deleted.
import { isDeepStrictEqual } from 'node:util';
import { type Api, hasStatus } from '../cluster/client.js';
import { applyObject } from '../cluster/resources.js';
import { mirror, Watch } from '../cluster/watch.js';
import type { WatchHealth } from '../drift/monitor/watch-health.js';
import { keyOf } from '../kube/key.js';
import { type JsonObject, objectsAt } from '../util/json.js';
import { REPORT_NAME } from './policy-report-content.js';

interface CollectionObserver {
  health: WatchHealth;
  changed(): void;
  /** Called if the kind is installed, but RBAC does not allow it. */
  forbidden(collection: ReportCollection, error: unknown): void;
}

export class ReportCollection {
  /** Their summaries and results, by namespace. */
  readonly reports = new Map<string, JsonObject>();
  /** Undefined until the API server has said. */
  isServed: boolean | undefined;

  constructor(
    private readonly api: Api,
    readonly type: { apiVersion: string; kind: string; plural: string },
  ) {}

  /** Resolves after the first attempt to list them, and keeps running until `signal` fires. */
  follow({ health, changed, forbidden }: CollectionObserver, signal: AbortSignal): Promise<void> {
    const { apiVersion, plural } = this.type;
    return new Promise((resolve) => {
      const watcher = mirror(this.reports, (report) => [keyOf(report).namespace, contentOf(report)], {
        changed: () => {
          this.isServed = true;
          changed();
          resolve();
        },
        established: () => health.recovered(plural),
        failed: (error) => {
          resolve();
          // A 404 only means that the CRD is not installed, and then there is no change to miss.
          if (!hasStatus(error, 403, 404)) return this.isServed === false ? undefined : health.failed(plural, error);
          if (this.isServed !== false) changed();
          this.isServed = false;
          this.reports.clear();
          health.forget(plural);
          if (hasStatus(error, 403)) void this.isInstalled().then((is) => is && forbidden(this, error));
        },
      });
      void new Watch(this.api, `/apis/${apiVersion}/${plural}`, watcher, { name: REPORT_NAME }).run(signal);
    });
  }

  /** Deletes the namespace's report if `report` is undefined. */
  async write(namespace: string, report: JsonObject | undefined): Promise<void> {
    const { api, reports } = this;
    const { apiVersion, kind, plural } = this.type;
    if (!this.isServed || isDeepStrictEqual(reports.get(namespace), report && contentOf(report))) return;
    const path = `/apis/${apiVersion}${namespace && `/namespaces/${encodeURIComponent(namespace)}`}/${plural}/${REPORT_NAME}`;
    if (report) {
      const stored = await applyObject(api, path, { apiVersion, kind, ...report }, 'fieldManager=driftgate&force=true');
      reports.set(namespace, contentOf(stored));
    } else {
      await api.call('DELETE', path);
      reports.delete(namespace);
    }
  }

  /** RBAC refuses a kind whether or not it exists. If discovery fails too, the refusal is worth reporting. */
  private isInstalled(): Promise<boolean> {
    return this.api.get(`/apis/${this.type.apiVersion}`).then(
      (group) => objectsAt(group, 'resources').some(({ name }) => name === this.type.plural),
      () => true,
    );
  }
}

function contentOf({ summary, results }: JsonObject): JsonObject {
  return { summary, results };
}
