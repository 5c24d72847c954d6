// What the server of `driftgate ui` and its page say to each other. It holds types only, so the browser can import it.
//
// The page is served at `/<token>/`, and every route is relative to that, as in `fetch('api/fleet')`. The document has
// `<div id="app">`, and loads `assets/app.css` and the module `assets/app.js`. Its policy allows no inline script or
// style. Times are ISO 8601 in UTC. Every value is masked already, and every text may be a user's.
import type { AppSummary, Cause, Coverage, Finding, FoundViolation, OpenWindow, Tolerated } from '../drift/report.js';
import type { ResourceName } from '../kube/key.js';
import type { Json } from '../util/json.js';

/** Every route answers GET only. In a query, an empty value is the same as none. */
export interface Routes {
  /** The clusters with their apps and windows. */
  'api/fleet': { query: Record<string, never>; answer: Fleet };
  /** One page of the owned objects of all clusters. */
  'api/objects': { query: ObjectQuery; answer: ObjectList };
  /** One object, read from its cluster now. The status is 404 if nothing is known of it. */
  'api/object': { query: ObjectRef; answer: ObjectDetail };
  /** What the audit logs say. */
  'api/activity': { query: ActivityQuery; answer: Activity };
  /** Server-sent events with no name, whose data is a `Changed`. The first has every topic, so a reconnection misses nothing. */
  'api/events': { query: Record<string, never>; answer: Changed };
}

/** The body of an answer whose status is not 200. */
export interface Failure {
  error: string;
}

/** Says what to fetch again. At most four come in a second, and one with no topic comes every 15 s as a sign of life. */
export interface Changed {
  /** `objects` covers both the list and a single object. */
  topics: ('fleet' | 'objects' | 'activity')[];
}

/**
 * The gravest first. `unchecked` could not be compared. `pending` differs only because Git is ahead. `skipped` has
 * opted out, has finished, or is conditional.
 */
export type ObjectState = 'missing' | 'drifted' | 'extra' | 'unchecked' | 'pending' | 'in-sync' | 'skipped';

export type Counts = Record<ObjectState, number>;

/** The gravest first. Only what was wholly checked, and is being watched now, is `in-sync`. */
export type Health = 'unreachable' | 'drifted' | 'incomplete' | 'loading' | 'pending' | 'in-sync';

export interface Fleet {
  /** The gravest first. */
  clusters: ClusterView[];
  /** The sums over all clusters, stale ones included. */
  counts: Counts;
  coverage: Coverage;
}

export interface ClusterView {
  /** The kubeconfig context. */
  name: string;
  /** `unreachable` covers any cluster that cannot be read at all, and `problems` says why. It is tried again. */
  health: Health;
  /** Set if the cluster's data is only what was last known. It is the time of the last answer. */
  staleSince?: string;
  /** The end of the last full scan. */
  scannedAt?: string;
  /** What keeps the cluster, or a part of it, from being checked. */
  problems: string[];
  counts: Counts;
  coverage: Coverage;
  /** The Secrets that are not compared, because no policy names the kind. They are in no other count. */
  skippedSecrets: number;
  /** The gravest first. */
  apps: AppView[];
  /** The one that ends soonest comes first. */
  windows: WindowView[];
}

export interface AppView extends AppSummary {
  /** The value for `ObjectQuery.app`, such as `Application argocd/shop`. It also serves as a title. */
  id: string;
  health: Health;
  counts: Counts;
  coverage: Coverage;
  /** How many open windows cover any of its objects. */
  windows: number;
}

export interface WindowView extends OpenWindow {
  /** The id of the object that carries the window. Undefined if that is not owned, as a Namespace may not be. */
  id?: string;
}

export interface ObjectRef {
  cluster: string;
  /** Such as `apps/Deployment/shop/web`. */
  id: string;
}

export type ObjectSort = 'gravity' | 'name' | 'kind' | 'namespace' | 'cluster' | 'app' | 'changed';

export interface ObjectQuery {
  cluster?: string;
  app?: string;
  namespace?: string;
  kind?: string;
  /** One `ObjectState`, or several with commas between them. */
  state?: string;
  cause?: Cause;
  /** Words that must all occur in the object's kind, namespace, name, app, cluster or user, in any case. */
  q?: string;
  /** The default is `gravity`. `changed` puts the latest first. */
  sort?: ObjectSort;
  /** `desc` reverses the sort. */
  order?: 'asc' | 'desc';
  offset?: number;
  /** The default is 100, and the most is 500. */
  limit?: number;
}

export interface ObjectRow extends ObjectRef {
  resource: ResourceName;
  state: ObjectState;
  /** The id of its app or source. */
  app?: string;
  basis?: AppSummary['basis'];
  cause?: Cause;
  user?: string;
  manager?: string;
  /** When the drift was written or, if that is not known, found. */
  changedAt?: string;
  /** Set if `changedAt` is only when the drift was found. */
  isUndated?: true;
  /** The first three fields that differ. */
  paths: string[];
  /** How many fields differ. */
  changes: number;
  violations: number;
  /** Set if an open window covers the object. */
  hasWindow?: true;
  /** Set if the state is only the last that was known, because the cluster or this kind cannot be watched. */
  isStale?: true;
}

export interface ObjectList {
  rows: ObjectRow[];
  /** How many objects match. */
  total: number;
  /** An offset past the end is moved back to the last page. */
  offset: number;
  /** The objects that match every filter but `state`. */
  counts: Counts;
  /** The values that the filters can take in the chosen cluster, or in all, sorted. */
  choices: Record<'clusters' | 'apps' | 'namespaces' | 'kinds', string[]>;
}

export interface ObjectDetail {
  row: ObjectRow;
  /** One line, such as `drifted, by hand (alice, kubectl-edit, 2026-01-05T09:00:00Z)`. */
  summary: string;
  /** Has each field that differs, with both values, its cause, user, file and line. */
  finding?: Finding;
  /** Where the manifest is, whether or not the object has drifted. */
  source?: Finding['source'];
  /** What the left side is: `Git`, `applied`, `before` or `parent`. */
  baselineLabel: string;
  /** Both sides as YAML, aligned. */
  lines: LinePair[];
  /** Why there are no lines, or why they are not the whole object. */
  problem?: string;
  tolerated: Tolerated[];
  violations: FoundViolation[];
  /** The windows on the object and on its Namespace. */
  windows: OpenWindow[];
  /** The latest first. */
  history: HistoryEntry[];
  /** False if no audit log was given, so that the history has only what was seen since the page's server started. */
  hasAuditLog: boolean;
  /** Quoted for a POSIX shell. It is empty if there is nothing to adopt or restore. */
  commands: { action: 'adopt' | 'restore'; description: string; command: string }[];
}

/** A side is undefined where only the other has a line. Only a line of drift is ever marked. */
export interface LinePair {
  git?: string;
  live?: string;
  isDrift?: true;
}

export interface HistoryEntry {
  time: string;
  from: 'audit-log' | 'monitor';
  /** A decision, such as `deny`, or else the event's type, such as `drift` or `break-glass`. */
  what: string;
  /** The decision's reason, or the drift's cause. */
  reason?: string;
  user?: string;
  /** One line, such as `UPDATE, spec.replicas`. */
  summary: string;
  changes: { path: string; from?: Json; to?: Json }[];
}

export type ActivityRange = '1h' | '24h' | '7d' | '30d';

export interface ActivityQuery {
  cluster?: string;
  namespace?: string;
  team?: string;
  /** How far back to look. The default is `7d`. */
  range?: ActivityRange;
}

/** Dry runs are not counted. */
export interface Tally {
  denied: number;
  /** Requests that were admitted, and that `enforce` mode would deny. */
  wouldBlock: number;
  /** Windows that were opened, and changes that a window admitted. */
  breakGlass: number;
}

export interface NamedTally extends Tally {
  name: string;
}

export interface Activity {
  /** Empty if no audit log was given. Nothing is then known, which is not the same as no denials. */
  logs: LogView[];
  /** What the counts leave out, in sentences. */
  notes: string[];
  totals: Tally;
  /** The whole range in equal steps, the earliest first. `time` is the start of a step. */
  buckets: (Tally & { time: string })[];
  bucketSeconds: number;
  /** A team is a user's first group that does not start with `system:`, or else `(no team)`. The busiest 50. */
  teams: NamedTally[];
  /** Objects outside any namespace are under `(cluster)`. The busiest 50. */
  namespaces: NamedTally[];
  /** Whom enforcing would block. The busiest 50. */
  wouldBlock: BlockedUser[];
  /** The latest 50 of the events that are counted, the latest first. */
  recent: ActivityEntry[];
}

export interface LogView {
  file: string;
  /** The events read so far. */
  events: number;
  /** True until the file has been read to its end once. */
  isLoading: boolean;
  problem?: string;
}

export interface BlockedUser {
  user: string;
  team: string;
  count: number;
  last: string;
  reasons: string[];
  /** Up to five, such as `Deployment shop/web`. */
  objects: string[];
}

export interface ActivityEntry {
  time: string;
  kind: keyof Tally;
  cluster: string;
  user: string;
  team: string;
  resource: ResourceName;
  /** Set if `api/object` knows the object. */
  id?: string;
  reason: string;
  summary: string;
}
