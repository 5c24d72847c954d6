// Keeps a report in each namespace that has drift or violations, in the first of the reports' APIs that is served.
import { isDeepStrictEqual } from 'node:util';
import { rightfulClaimOn } from '../baseline/owners.js';
import { type Api, hasStatus } from '../cluster/client.js';
import type { Monitor } from '../drift/monitor/monitor.js';
import type { OpenFinding } from '../drift/monitor/store.js';
import { mayRead } from '../drift/scope.js';
import { policyOrDefault } from '../policy/drift-policy.js';
import { ReconcileLoop, within } from '../util/async.js';
import { type JsonObject, objectsAt, stringAt } from '../util/json.js';
import type { ErrorLog } from '../util/log.js';
import {
  GUARDRAIL_CATEGORY,
  REPORT_APIS,
  reportsFor,
  resultFor,
  resultId,
  subjectOf,
  violationResults,
} from './policy-report-content.js';
import { ReportCollection } from './report-collection.js';

const MIN_GAP_MS = 500;
const RETRY_MS = 5000;
const RECHECK_MS = 30_000;
const FIRST_LIST_MS = 3000;

type Pair = [namespaced: ReportCollection, clusterWide: ReportCollection];

export class PolicyReports {
  readonly loop = new ReconcileLoop();
  /** One pair for each API, in order of preference. */
  private readonly pairs: Pair[];
  /** Namespaces that rejected a report, such as missing or terminating ones, and when to try them again. */
  private readonly rejected = new Map<string, number>();

  constructor(
    api: Api,
    private readonly monitor: Monitor,
    private readonly errorLog: ErrorLog,
  ) {
    this.pairs = REPORT_APIS.map(({ apiVersion, namespaced, clusterWide }) => [
      new ReportCollection(api, { apiVersion, ...namespaced }),
      new ReportCollection(api, { apiVersion, ...clusterWide }),
    ]);
  }

  /** Resolves once the existing reports have been read, and keeps running until `signal` fires. */
  async start(signal: AbortSignal): Promise<void> {
    const observer = {
      changed: this.loop.trigger,
      health: this.monitor.health,
      forbidden: (collection: ReportCollection, error: unknown): void => {
        if (this.chosen?.includes(collection) !== false)
          this.errorLog.report(`cannot publish ${collection.type.plural}`, error);
      },
    };
    const firstLists = this.collections.map((collection) => collection.follow(observer, signal));
    await within(FIRST_LIST_MS, Promise.all(firstLists).then());
    void this.loop.run(
      MIN_GAP_MS,
      signal,
      () => this.publish(signal),
      (error) => this.errorLog.report('cannot publish PolicyReports', error),
    );
  }

  /** Returns true if a report already contains this exact finding. */
  hasPublished(open: OpenFinding): boolean {
    const result = this.resultOf(open);
    // The previous leader may have known the user from an Event, which a scan does not read.
    const asKnown = (published: JsonObject): JsonObject => {
      const user = !open.finding.user && stringAt(published, 'properties', 'user');
      return user ? this.resultOf({ ...open, finding: { ...open.finding, user } }) : result;
    };
    const reports = this.collections.flatMap(({ reports }) => [reports.get(open.key.namespace), reports.get('')]);
    return reports.some((report) => objectsAt(report, 'results').some((each) => isSameResult(each, asKnown(each))));
  }

  private get collections(): ReportCollection[] {
    return this.pairs.flat();
  }

  /** An API that has not answered yet may be served, so no later one is chosen over it. */
  private get chosen(): Pair | undefined {
    return this.pairs.find((pair) => pair.some(({ isServed }) => isServed !== false));
  }

  private async publish(signal: AbortSignal): Promise<number> {
    const { chosen } = this;
    if (!chosen?.some(({ isServed }) => isServed)) return RECHECK_MS;
    const [namespaced, clusterWide] = chosen;
    for (const [namespace, retryAt] of this.rejected) if (performance.now() > retryAt) this.rejected.delete(namespace);
    const wanted = reportsFor(this.results(), (namespace) => !!namespaced.isServed && !this.rejected.has(namespace));
    const writes = [...new Set([...wanted.keys(), ...namespaced.reports.keys(), ''])].map((namespace) => ({
      collection: namespace ? namespaced : clusterWide,
      namespace,
      report: wanted.get(namespace),
    }));
    // These were written before the chosen API was installed.
    const deletions = this.collections
      .filter((collection) => !chosen.includes(collection))
      .flatMap((collection) =>
        Array.from(collection.reports.keys(), (namespace) => ({ collection, namespace, report: undefined })),
      );
    let nextMs = RECHECK_MS;
    for (const { collection, namespace, report } of [...writes, ...deletions]) {
      if (signal.aborted) break;
      try {
        await collection.write(namespace, report);
      } catch (error) {
        if (namespace && report && hasStatus(error, 403, 404)) {
          this.rejected.set(namespace, performance.now() + RECHECK_MS);
          this.loop.trigger();
        }
        if (!hasStatus(error, 404)) this.errorLog.report('cannot write a PolicyReport', error);
        nextMs = RETRY_MS;
      }
    }
    return nextMs;
  }

  private results(): JsonObject[] {
    const reports = this.collections.flatMap((collection) => [...collection.reports.values()]);
    const published = new Map(
      reports.flatMap((report) => objectsAt(report, 'results')).map((each) => [resultId(each), each]),
    );
    const dated = (result: JsonObject, changedAt: number): JsonObject => {
      const earlier = published.get(resultId(result));
      published.delete(resultId(result));
      const timestamp = { seconds: Math.floor(changedAt / 1000), nanos: 0 };
      return earlier && isSameResult(earlier, result) ? earlier : { ...result, timestamp };
    };
    const { store, violations: violating } = this.monitor;
    const current = [
      ...store.all().map((each) => dated(this.resultOf(each), each.changedAt)),
      ...violating.all().flatMap((each) => violationResults(each).map((result) => dated(result, each.changedAt))),
    ];
    return [...current, ...[...published.values()].filter((each) => this.awaitsScan(each))];
  }

  /** Keep the previous leader's result until the object is scanned again. */
  private awaitsScan(result: JsonObject): boolean {
    if (result.category === GUARDRAIL_CATEGORY || stringAt(result, 'properties', 'through'))
      return !this.monitor.hasScanned;
    const key = subjectOf(result);
    const desired = this.monitor.desired();
    const { baseline, policies, apps } = desired;
    const isLoading = rightfulClaimOn(desired, key, undefined).app?.isLoaded === false;
    const mayFallBack = apps.isDiscovering && (!this.monitor.hasScanned || isLoading);
    const mayBeInGit = baseline.isPartial || mayFallBack || baseline.find(key) !== undefined;
    return mayBeInGit && mayRead(policies, key) && !this.monitor.store.lastComparedWith(key);
  }

  private resultOf(open: OpenFinding): JsonObject {
    const { key } = open;
    const { name } = policyOrDefault(this.monitor.desired().policies, key);
    return resultFor(open, name, this.monitor.store.conflicts.on(key));
  }
}

function isSameResult(published: JsonObject, result: JsonObject): boolean {
  const { timestamp, ...rest } = published;
  return isDeepStrictEqual(rest, result);
}
