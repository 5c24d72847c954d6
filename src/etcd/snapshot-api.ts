// A snapshot behind the API client's interface, so that discovery, scans and comparisons read it as they do a cluster.
// Every object comes from the file, and nothing is ever written, watched or proxied.
import { Api, ApiError, type CallOptions, UnreadableError } from '../cluster/client.js';
import type { SnapshotOrigin } from '../drift/report.js';
import type { Incoming } from '../http/client.js';
import { apiVersionOf, splitApiVersion } from '../kube/key.js';
import { groupBy } from '../util/collections.js';
import type { JsonObject } from '../util/json.js';
import type { Kinds, Served } from './kinds.js';
import { listReadable, pagesOf, unreadableError } from './lists.js';
import type { Objects } from './objects.js';
import { Unreadable } from './values.js';

const ROUTE = /^\/(?:api|apis\/([^/]+))\/([^/]+)(?:(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?)?$/;

type Pages = Iterator<JsonObject[]> | AsyncIterator<JsonObject[]>;

export class SnapshotApi extends Api {
  override readonly location: string;
  /** What the reader of a report has to know about this snapshot. */
  readonly warnings = new Set<string>();
  /** The lists that have more pages, by their `continue` token. */
  private readonly lists = new Map<string, Pages>();
  private tokens = 0;

  constructor(
    readonly origin: SnapshotOrigin,
    private readonly objects: Objects,
    private readonly kinds: Kinds,
  ) {
    super({ server: 'etcd-snapshot:', credentials: async () => refuse() });
    this.location = origin.file;
  }

  override async call(method: string, path: string, options: CallOptions = {}): Promise<JsonObject> {
    if (method !== 'GET') refuse();
    const [route = '', query] = path.split('?');
    const answer = await this.answer(route, new URLSearchParams(query), options);
    if (!answer) throw new ApiError(`the snapshot has no ${route}`, 404);
    return answer;
  }

  override stream(): AsyncGenerator<string> {
    return refuse();
  }

  override async getBytes(): Promise<Incoming> {
    return refuse();
  }

  private async answer(
    route: string,
    query: URLSearchParams,
    { accept }: CallOptions,
  ): Promise<JsonObject | undefined> {
    const { decoder } = this.objects;
    if (route.startsWith('/openapi/')) return decoder.describe(route);
    if (route === '/version') {
      return { ...(await decoder.describe(route)), gitVersion: this.origin.kubernetes ?? this.origin.decodedBy };
    }
    if (route === '/api') return this.coreVersions();
    if (route === '/apis') return { groups: groupsIn(this.kinds.apiVersions()) };
    const [, only] = /^\/apis\/([^/]+)$/.exec(route) ?? [];
    if (only) return { versions: this.kinds.versionsOf(decodeURIComponent(only)).map((version) => ({ version })) };

    const parts = ROUTE.exec(route)?.map((part) => part && decodeURIComponent(part)) ?? [];
    const [, group = '', version = '', namespace = '', plural, name] = parts;
    const served = await this.kinds.in(apiVersionOf({ group, version }));
    if (!plural) return served && { resources: served.flatMap(resourcesOf) };
    const kind = served?.find((each) => each.plural === plural);
    if (!kind) return undefined;
    if (kind.problem) throw new UnreadableError(kind.problem.reason);
    if (name) return this.object(kind, namespace, name);
    return this.page(kind, namespace, query, accept?.includes('as=Table') === true);
  }

  /** This is asked for only to tell a chart what the cluster is. */
  private coreVersions(): JsonObject {
    if (!this.origin.kubernetes) {
      this.warnings.add(
        `no Node tells the snapshot's version of Kubernetes, so any chart is rendered for ${this.origin.decodedBy}`,
      );
    }
    return { versions: ['v1'] };
  }

  private async object(kind: Served, namespace: string, name: string): Promise<JsonObject | undefined> {
    const stored = this.objects.store.find(kind.folder, namespace, name);
    const [read] = stored ? await this.objects.read(kind, [stored]) : [];
    if (read?.object instanceof Unreadable) throw unreadableError(read.stored, read.object);
    return read?.object;
  }

  private async page(kind: Served, namespace: string, query: URLSearchParams, isTable: boolean): Promise<JsonObject> {
    const token = query.get('continue') ?? String(++this.tokens);
    const pages =
      this.lists.get(token) ??
      (isTable ? this.rows(kind, namespace) : listReadable(this.objects, kind, namespace, query));
    this.lists.delete(token);
    const { done, value } = await pages.next();
    if (!done) this.lists.set(token, pages);
    const metadata = { resourceVersion: String(this.origin.revision), continue: done ? '' : token };
    return { metadata, [isTable ? 'rows' : 'items']: done ? [] : value };
  }

  /** Names are in the keys, so they are known even if the values are encrypted. */
  private *rows(kind: Served, namespace: string): Generator<JsonObject[]> {
    for (const page of pagesOf(this.objects.store.list(kind.folder, namespace)))
      yield page.map(({ name }) => ({ cells: [name] }));
  }
}

function refuse(): never {
  throw new ApiError('a snapshot has only objects to read', 405);
}

function groupsIn(apiVersions: readonly string[]): JsonObject[] {
  const named = apiVersions.map(splitApiVersion).filter(({ group }) => group);
  return Array.from(
    groupBy(named, ({ group }) => group),
    ([name, all]) => ({ name, versions: all.map(({ version }) => ({ version })) }),
  );
}

function resourcesOf({
  plural,
  kind,
  namespaced,
  shortNames,
  subresources,
  storageVersionHash = '',
}: Served): JsonObject[] {
  return [
    { name: plural, kind, namespaced, shortNames, storageVersionHash },
    ...subresources.map((each) => ({ name: `${plural}/${each}`, kind, namespaced })),
  ];
}
