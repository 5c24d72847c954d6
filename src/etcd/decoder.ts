// Decodes the values of built-in kinds, which takes their schemas: it puts a page of them into a throwaway etcd, lists
// them through a real kube-apiserver, and deletes them again.
import { buffer } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { hasStatus } from '../cluster/client.js';
import { groupPath } from '../cluster/resources.js';
import { splitApiVersion } from '../kube/key.js';
import { groupBy } from '../util/collections.js';
import { DisplayableError } from '../util/errors.js';
import { type JsonObject, objectsAt, stringAt } from '../util/json.js';
import { quote } from '../util/text.js';
import { bytesAt, lostField, parseEnvelope, parseMessage } from './protobuf.js';
import type { Clients } from './servers.js';
import { Unreadable } from './values.js';

export interface BuiltInResource {
  group: string;
  version: string;
  plural: string;
  namespaced: boolean;
  folder: string;
}

/** A value while it is in etcd. */
interface Item {
  value: Buffer;
  name: string;
}

/** The items of one call, and the revision at which they were put. */
interface Page {
  resource: BuiltInResource;
  id: string;
  revision: string;
}

const PROTOBUF = 'application/vnd.kubernetes.protobuf';
const REQUEST_TIMEOUT_MS = 60_000;
/** etcd keeps its last 5,000 writes in memory whatever it is told, so only a new one gives that memory back. */
const BYTES_PER_START = 96 * 2 ** 20;
/** In every kind with a spec and a status, this is the status, which is never compared. */
const STATUS_FIELD = 3;
const ADVICE = "put a kube-apiserver of the cluster's version on PATH";

export class Decoder {
  private readonly inTurn = pLimit(1);
  private pages = 0;
  private bytesSinceStart = 0;

  private constructor(
    private readonly start: () => Promise<Clients>,
    private servers: Clients,
    /** Such as "v1.34.3". */
    readonly version: string,
  ) {}

  static async open(start: () => Promise<Clients>): Promise<Decoder> {
    const servers = await start();
    return new Decoder(start, servers, String((await servers.api.call('GET', '/version')).gitVersion));
  }

  close(): void {
    this.servers.etcd.close();
    this.servers.api.close();
  }

  /** Asks the server about itself, as for its kinds. Its objects are not the snapshot's. */
  describe(path: string): Promise<JsonObject | undefined> {
    return this.inTurn(() => this.servers.api.get(path));
  }

  /** Says that the server does not know `what`, and what to do about it. */
  unknown(what: string): Unreadable {
    return new Unreadable(`kube-apiserver ${this.version} does not know ${what}; ${ADVICE}`);
  }

  /** Resolves to one result for each value. */
  async decode(resource: BuiltInResource, values: readonly Buffer[]): Promise<(JsonObject | Unreadable)[]> {
    if (values.length === 0) return [];
    return this.inTurn(async () => {
      if (this.bytesSinceStart > BYTES_PER_START) {
        this.close();
        this.servers = await this.start();
        this.bytesSinceStart = 0;
      }
      for (const { length } of values) this.bytesSinceStart += length;
      return this.decodePage(resource, values);
    });
  }

  /** The keys are made up, so they replace none of the server's own objects, and its controllers cannot find them. */
  private async decodePage(resource: BuiltInResource, values: readonly Buffer[]): Promise<(JsonObject | Unreadable)[]> {
    const { etcd } = this.servers;
    const id = `page-${this.pages++}`;
    const start = `/registry/${resource.folder}/${resource.namespaced ? `${id}/` : ''}${id}`;
    const items = values.map((value, index) => ({ value, name: `-${String(index).padStart(4, '0')}` }));
    const success = items.map(({ name, value }) => ({
      request_put: { key: btoa(start + name), value: value.toString('base64') },
    }));
    const revision = stringAt(await etcd.call('POST', '/v3/kv/txn', { body: { success } }), 'header', 'revision');
    const page = { resource, id, revision: revision ?? '' };
    const results = (await this.readAll(page, items)) ?? (await this.readEach(page, items));
    await etcd.call('POST', '/v3/kv/deleterange', {
      body: { key: btoa(`${start}-`), range_end: btoa(`${start}.`) },
    });
    return results;
  }

  /** Resolves to undefined if the list fails, which it does for a single bad value. */
  private async readAll(page: Page, items: readonly Item[]): Promise<(JsonObject | Unreadable)[] | undefined> {
    const list = await this.json(pathOf(page));
    const listed = objectsAt(list, 'items');
    // A list of a cluster-scoped kind has the server's own objects too.
    const isOurs = listed.map((each) => stringAt(each, 'metadata', 'resourceVersion') === page.revision);
    const objects = listed.filter((_, index) => isOurs[index]);
    if (objects.length !== items.length) return undefined;

    const returned = new Map<Item, Buffer | undefined>();
    for (const [version, alike] of groupBy(items, storedVersionOf)) {
      const body = version ? await this.protobuf(pathOf(page, version)) : undefined;
      const encoded = ((body && parseMessage(body))?.get(2) ?? []).filter(
        (each): each is Buffer => typeof each !== 'bigint' && resourceVersionOf(each) === page.revision,
      );
      if (body && encoded.length !== items.length) return undefined;
      for (const item of alike) returned.set(item, encoded[items.indexOf(item)]);
    }
    return items.map((item, index) => this.checked(item, objects[index], returned.get(item)));
  }

  private async readEach(page: Page, items: readonly Item[]): Promise<(JsonObject | Unreadable)[]> {
    const results: (JsonObject | Unreadable)[] = [];
    for (const item of items) {
      const [version, name] = [storedVersionOf(item), `/${page.id}${item.name}`];
      const object = await this.json(pathOf(page) + name);
      const returned = object && version ? await this.protobuf(pathOf(page, version) + name) : undefined;
      results.push(this.checked(item, object, returned));
    }
    return results;
  }

  /** `returned` is the object as the server encodes it again. It has none for a version that it no longer serves. */
  private checked({ value }: Item, object: JsonObject | undefined, returned?: Buffer): JsonObject | Unreadable {
    const stored = parseEnvelope(value);
    if (!object) {
      const type = stored ? ` as ${quote(`${stored.apiVersion} ${stored.kind}`)}` : '';
      return new Unreadable(`kube-apiserver ${this.version} cannot decode it${type}; if it is intact, ${ADVICE}`);
    }
    const lost =
      stored && returned && lostField(stored.object, returned, object.spec && object.status ? STATUS_FIELD : 0);
    return lost ? this.unknown(`its protobuf field ${lost.join('.')}`) : object;
  }

  private json(path: string): Promise<JsonObject | undefined> {
    return this.servers.api.get(path, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) }).catch((error: unknown) => {
      if (!hasStatus(error, 400, 500)) throw error;
      return undefined;
    });
  }

  /** Resolves to undefined if the version is not served. */
  private async protobuf(path: string): Promise<Buffer | undefined> {
    const response = await this.servers.api.getBytes(path, AbortSignal.timeout(REQUEST_TIMEOUT_MS), PROTOBUF);
    const body = await buffer(response.body);
    if (response.status === 404) return undefined;
    const envelope = response.status === 200 ? parseEnvelope(body) : undefined;
    if (!envelope) throw new DisplayableError(`the decoding kube-apiserver answered ${response.status}`);
    return envelope.object;
  }
}

function pathOf({ resource, id }: Page, apiVersion?: string): string {
  const { group, version } = apiVersion ? splitApiVersion(apiVersion) : resource;
  return `${groupPath(group, version)}${resource.namespaced ? `/namespaces/${id}` : ''}/${resource.plural}`;
}

/** Empty for a value that is not protobuf. */
function storedVersionOf({ value }: Item): string {
  return parseEnvelope(value)?.apiVersion ?? '';
}

function resourceVersionOf(object: Buffer): string | undefined {
  const metadata = bytesAt(parseMessage(object), 1);
  return bytesAt(metadata && parseMessage(metadata), 6)?.toString();
}
