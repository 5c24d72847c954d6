// All the clusters and audit logs that the page shows. It answers the routes, and says when their answers change.

import { repeat, untilStopped } from '../../util/async.js';
import type {
  Activity,
  ActivityQuery,
  Changed,
  Fleet,
  ObjectDetail,
  ObjectList,
  ObjectQuery,
  ObjectRef,
  ObjectRow,
} from '../api.js';
import { activityOf } from './activity.js';
import { AuditLogs, type LogFile } from './audit-logs.js';
import { ClusterFeed, type FeedInput } from './cluster-feed.js';
import { countsOf, coverageOf, gravestFirst } from './cluster-view.js';
import type { Invocation } from './commands.js';
import { detailOf } from './object-detail.js';
import { listObjects } from './object-list.js';

export interface ClusterInput extends FeedInput {
  invocation: Invocation;
}

type Topic = Changed['topics'][number];

export const TOPICS: readonly Topic[] = ['fleet', 'objects', 'activity'];
const ANNOUNCE_MS = 250;
/** Events leave the range of the activity as time passes. */
const ACTIVITY_MS = 60_000;

export class LiveFleet {
  readonly listeners = new Set<(changed: Changed) => void>();
  private readonly clusters: { feed: ClusterFeed; invocation: Invocation }[];
  private readonly logs: AuditLogs;
  private readonly due = new Set<Topic>();

  constructor(clusters: readonly ClusterInput[], logs: readonly LogFile[]) {
    const changed = (topics: readonly Topic[]): void => {
      for (const topic of topics) this.due.add(topic);
    };
    this.clusters = clusters.map((input) => ({
      feed: new ClusterFeed(input, (isReplaced) => changed(isReplaced ? TOPICS : ['fleet', 'objects'])),
      invocation: input.invocation,
    }));
    const contexts = clusters.map(({ name }) => name);
    this.logs = new AuditLogs(logs, contexts, () => changed(['activity', 'objects']));
  }

  /** Resolves when `signal` has fired and the sources are closed. */
  async run(signal: AbortSignal, onError: (error: unknown) => void): Promise<void> {
    void repeat(ANNOUNCE_MS, signal, () => this.announce(), onError);
    void repeat(ACTIVITY_MS, signal, () => this.due.add('activity'), onError);
    void this.logs.run(signal);
    await Promise.all([untilStopped(signal), ...this.clusters.map(({ feed }) => feed.run(signal))]);
  }

  fleet(): Fleet {
    const pictures = this.clusters.map(({ feed }) => feed.picture);
    const rows = pictures.flatMap((each) => each.rows);
    return {
      clusters: gravestFirst(pictures.map(({ view }) => view)),
      counts: countsOf(rows),
      coverage: coverageOf(rows),
    };
  }

  objects(query: ObjectQuery): ObjectList {
    const rowsOf = (feed: ClusterFeed): ObjectRow[] =>
      feed.picture.rows.map((row) => this.logs.named(row, feed.noteOn(row.id)));
    return listObjects(new Map(this.clusters.map(({ feed }) => [feed.name, rowsOf(feed)])), query);
  }

  async object({ cluster, id }: ObjectRef): Promise<ObjectDetail | undefined> {
    const found = this.clusters.find(({ feed }) => feed.name === cluster);
    return found && detailOf(found.feed, id, this.logs, found.invocation);
  }

  activity(query: ActivityQuery): Activity {
    const isKnown = (cluster: string, id: string): boolean => {
      const { basis, finding } = this.clusters.find(({ feed }) => feed.name === cluster)?.feed.noteOn(id) ?? {};
      return Boolean(basis ?? finding);
    };
    return activityOf(this.logs, query, isKnown, Date.now());
  }

  private announce(): void {
    for (const { feed } of this.clusters) feed.expireWindows();
    if (this.due.size === 0) return;
    const topics = [...this.due];
    this.due.clear();
    for (const listener of this.listeners) listener({ topics });
  }
}
