// Pulls charts and other artifacts from OCI registries.

import { isLoopback } from '../../http/proxy.js';
import { DisplayableError } from '../../util/errors.js';
import { isObject, type JsonObject, objectsAt, stringAt, stringsAt } from '../../util/json.js';
import { quote, shorten } from '../../util/text.js';
import { type Credentials, canLogIn, identityOf, isOwnHost } from './access.js';
import { type Archives, algorithmOf, digestOfBytes, MAX_DOWNLOAD_BYTES, verified } from './archive.js';
import { Cache, InFlight } from './cache.js';
import { bodyOf, describeUrl, type Http, type HttpRequest, type HttpResponse, parseHttpUrl } from './http.js';
import type { Tree } from './tree.js';
import { highestIn, isExactVersion } from './versions.js';

export interface ChartRequest {
  /** An http://, https:// or oci:// URL. */
  repository: string;
  name: string;
  /** A version or a range. Undefined stands for the latest release. */
  version?: string;
  credentials?: Credentials;
}

export interface OciRequest {
  /** oci://host/path, with no tag. */
  url: string;
  /** The first of these three that is set counts. With none, the tag is `latest`. */
  digest?: string;
  semver?: string;
  tag?: string;
  /** Selects the layer. By default it is the first. */
  mediaType?: string;
  credentials?: Credentials;
}

const OCI_URL = /^oci:\/\/([\w.:[\]-]+)((?:\/[a-z\d][\w.-]*)+)\/*$/i;
const TAG = /^\w[\w.-]{0,127}$/;
const CHART_LAYERS = ['application/vnd.cncf.helm.chart.content.v1.tar+gzip', 'application/tar+gzip'];
const MANIFEST_TYPES = [
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.v2+json',
  'application/vnd.oci.image.index.v1+json',
].join(', ');
const MAX_JSON_BYTES = 4 * 2 ** 20;
const MAX_TAG_PAGES = 200;
const MAX_CACHED_REPOSITORIES = 1000;
const DOCKER_HUB = 'registry-1.docker.io';
/** These registries are known to issue their tokens on a second host, which may have their credentials too. */
const TOKEN_SERVERS = new Map([
  [DOCKER_HUB, 'https://auth.docker.io'],
  ['registry.gitlab.com', 'https://gitlab.com'],
]);

interface Manifest {
  digest: string;
  layers: { mediaType: string; digest: string }[];
}

export class Registries {
  private readonly repositories = new Cache<OciRepository>(MAX_CACHED_REPOSITORIES);

  constructor(
    private readonly http: Http,
    private readonly archives: Archives,
  ) {}

  async artifact({ url, digest, semver, tag: given, mediaType, credentials }: OciRequest): Promise<Tree> {
    const repository = await this.open(url, credentials);
    const tag = digest ? undefined : semver ? await repository.highestTag(semver) : tagOf(given || 'latest');
    const manifest = await (tag ? repository.manifestOfTag(tag) : repository.manifest(digest ?? ''));
    const revision = { location: repository.location, ref: tag, revision: manifest.digest };
    return this.archives.tree({ ...repository.layer(manifest, mediaType ? [mediaType] : undefined), revision });
  }

  async chart({ repository: url, name, version, credentials }: ChartRequest): Promise<Tree> {
    const repository = await this.open(`${url.replace(/\/+$/, '')}/${name}`, credentials);
    const tag = version && isExactVersion(version) ? tagOf(version) : await repository.highestTag(version || '*');
    const layer = repository.layer(await repository.manifestOfTag(tag), CHART_LAYERS);
    const revision = { location: repository.location, ref: versionOf(tag) };
    return this.archives.tree({ ...layer, revision, isChart: true });
  }

  private async open(url: string, given: Credentials | undefined): Promise<OciRepository> {
    const [, host, path] = OCI_URL.exec(url) ?? [];
    if (!host || !path)
      throw new DisplayableError('an OCI URL must be oci://host/path, with no tag and no credentials');
    const credentials = await this.http.access.credentialsFor(url, given);
    const isHub = /^(?:index\.)?docker\.io$/.test(host);
    const isPlain = credentials.plainHttp || (isLoopback(parseHttpUrl(`http://${host}`)) && !credentials.ca);
    const name = isHub && path.lastIndexOf('/') === 0 ? `/library${path}` : path;
    const base = parseHttpUrl(`${isPlain ? 'http' : 'https'}://${isHub ? DOCKER_HUB : host}/v2${name}/`);
    return this.repositories.get(
      `${host}${path} ${identityOf(credentials)}`,
      async () => new OciRepository(this.http, base, host + path, credentials),
    );
  }
}

/** A tag cannot contain a plus sign, so Helm writes an underscore. */
function tagOf(version: string): string {
  const tag = version.replaceAll('+', '_');
  if (!TAG.test(tag)) throw new DisplayableError(`${quote(shorten(version, 60))} is not a valid tag`);
  return tag;
}

function versionOf(tag: string): string {
  return tag.replaceAll('_', '+');
}

/** One repository of a registry, as one set of credentials sees it. */
class OciRepository {
  private readonly manifests = new Cache<Manifest>(32);
  private readonly resolving = new InFlight<Manifest>();
  private readonly listing = new InFlight<string[]>();
  private readonly loggingIn = new InFlight<string>();
  private login: Credentials = {};

  constructor(
    private readonly http: Http,
    private readonly base: URL,
    readonly location: string,
    private readonly credentials: Credentials,
  ) {}

  async highestTag(range: string): Promise<string> {
    const tags = await this.listing.run('', () => this.listTags());
    const version = highestIn(range, tags.map(versionOf).filter(isExactVersion));
    if (!version) throw new DisplayableError(`${this.location} has no tag in the range ${quote(range)}`);
    return tagOf(version);
  }

  /** A HEAD request tells whether the tag has moved, and does not count against Docker Hub's limit on pulls. */
  manifestOfTag(tag: string): Promise<Manifest> {
    return this.resolving.run(tag, async () => {
      const { status, headers } = await this.requestManifest(tag, 'HEAD');
      const digest = headers['docker-content-digest'];
      return status === 200 && typeof digest === 'string' ? this.manifest(digest) : this.readManifest(tag);
    });
  }

  async manifest(digest: string): Promise<Manifest> {
    algorithmOf(digest);
    return this.manifests.get(digest, () => this.readManifest(digest, digest));
  }

  layer(
    { layers }: Manifest,
    mediaTypes?: readonly string[],
  ): { host: string; digest: string; download(): Promise<Buffer> } {
    const layer = layers.find(({ mediaType }) => mediaTypes?.includes(mediaType) ?? true);
    if (!layer) {
      const wanted = mediaTypes
        ? `layer of the type ${quote(mediaTypes[0] ?? '')}`
        : 'layers; it may be an image index';
      throw new DisplayableError(`${this.location} has no ${wanted}`);
    }
    const { digest } = layer;
    const download = async (): Promise<Buffer> =>
      bodyOf(await this.request(new URL(`blobs/${digest}`, this.base), { maxBytes: MAX_DOWNLOAD_BYTES }));
    return { host: this.base.host, digest, download };
  }

  private async readManifest(reference: string, digest?: string): Promise<Manifest> {
    const response = await this.requestManifest(reference, 'GET');
    if (response.status === 404) {
      throw new DisplayableError(`${this.location} has no ${digest ? 'digest' : 'tag'} ${quote(reference)}`);
    }
    if (digest) await verified(bodyOf(response), digest, this.location);
    const layers = objectsAt(jsonOf(response), 'layers').map((layer) => ({
      mediaType: stringAt(layer, 'mediaType') ?? '',
      digest: stringAt(layer, 'digest') ?? '',
    }));
    return { digest: digest ?? (await digestOfBytes(response.body)), layers };
  }

  private requestManifest(reference: string, method: 'GET' | 'HEAD'): Promise<HttpResponse> {
    const request = { method, headers: { accept: MANIFEST_TYPES }, maxBytes: MAX_JSON_BYTES };
    return this.request(new URL(`manifests/${reference}`, this.base), request);
  }

  private async listTags(): Promise<string[]> {
    const pages: string[][] = [];
    for (let url = new URL('tags/list?n=1000', this.base); pages.length < MAX_TAG_PAGES; ) {
      const response = await this.request(url, { maxBytes: MAX_JSON_BYTES });
      pages.push(stringsAt(jsonOf(response), 'tags'));
      const next = /<([^<>]+)>\s*;\s*rel="?next/.exec(String(response.headers.link))?.[1];
      if (!next) return pages.flat();
      url = parseHttpUrl(next, response.url);
    }
    throw new DisplayableError(`${this.location} has more than ${MAX_TAG_PAGES} pages of tags; name one version`);
  }

  /** Logs in when the registry asks for it, which it does again when a token has expired. */
  private async request(url: URL, request: HttpRequest): Promise<HttpResponse> {
    const { username, password, ...connection } = this.credentials;
    const send = async (): Promise<HttpResponse> => {
      const credentials = await this.http.credentialsAt(url, this.base, { ...connection, ...this.login });
      return this.http.request(url, { ...request, credentials });
    };
    const response = await send();
    // Some registries answer 403 to a token that has expired, so the next request starts without it.
    if (response.status === 403) this.login = {};
    if (response.status !== 401 || !isOwnHost(this.base, response.url)) return response;
    const challenge = response.headers['www-authenticate'] ?? '';
    this.login = /^bearer /i.test(challenge)
      ? { bearerToken: await this.loggingIn.run('', () => this.fetchToken(challenge)) }
      : { username, password };
    return send();
  }

  private async fetchToken(challenge: string): Promise<string> {
    const parameter = (name: string): string => new RegExp(`\\b${name}="([^"]*)"`, 'i').exec(challenge)?.[1] ?? '';
    const realm = parseHttpUrl(parameter('realm'), this.base);
    if (parameter('service')) realm.searchParams.set('service', parameter('service'));
    realm.searchParams.set('scope', `repository:${this.base.pathname.slice('/v2/'.length, -1)}:pull`);

    const own = TOKEN_SERVERS.get(this.base.host) === realm.origin ? realm : this.base;
    const credentials = await this.http.credentialsAt(realm, own, this.credentials);
    const response = await this.http.request(realm, { credentials, maxBytes: MAX_JSON_BYTES });
    if ([401, 403].includes(response.status) && canLogIn(this.credentials) && !canLogIn(credentials)) {
      throw new DisplayableError(
        `${this.location} logs in at another host, which is not sent its credentials; list ${realm.origin} in a --credentials file`,
      );
    }
    const answer = jsonOf(response);
    const token = stringAt(answer, 'token') || stringAt(answer, 'access_token');
    if (!token) throw new DisplayableError(`${describeUrl(realm)} gave no token`);
    return token;
  }
}

/** The parser's own error is not shown, because it quotes the text, which may contain a token. */
function jsonOf(response: HttpResponse): JsonObject {
  const text = bodyOf(response).toString();
  try {
    const value: unknown = JSON.parse(text);
    if (isObject(value)) return value;
  } catch {}
  throw new DisplayableError(`${describeUrl(response.url)} does not answer as an OCI registry`);
}
