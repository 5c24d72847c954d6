// The fetch stage. Everything that a source needs from the network comes through here, so that renderers stay offline.
// Each method resolves to the very same Tree while the content is the same, and callers share a download in flight.
// It throws an UnreachableError if trying again may help, and otherwise a DisplayableError.

import type { Api } from '../../cluster/client.js';
import type { DiskCache } from '../../util/disk-cache.js';
import { DisplayableError } from '../../util/errors.js';
import type { Revision } from '../declared.js';
import { Access } from './access.js';
import { Archives } from './archive.js';
import { Cache } from './cache.js';
import type { CheckoutOptions } from './checkout.js';
import { downloadArtifact } from './flux-artifact.js';
import { HelmRepositories } from './helm-repository.js';
import { bodyOf, Http, parseHttpUrl } from './http.js';
import { type ChartRequest, type OciRequest, Registries } from './oci.js';
import { type GitRequest, Repositories } from './repositories.js';
import { MAX_FILE_BYTES, type Tree, UnreachableError } from './tree.js';

export type { Credentials } from './access.js';
export type { ChartRequest, GitRequest, OciRequest };

export interface FetchOptions {
  /** If set, nothing is fetched from any other host. Each is a glob. */
  allowHost?: readonly string[];
  /** Files that list credentials by URL prefix. They are used where a caller passes none. */
  credentials?: readonly string[];
  /** A local checkout that is read in place of the repositories that are its remotes, at `ref` or else at HEAD. */
  checkout?: CheckoutOptions;
  /** The apps come from an etcd snapshot. They fetch only from the hosts in `allowHost`, and never a Flux artifact. */
  hasSnapshotApps?: boolean;
  /** Keeps the archives of charts for later runs. Clones are never kept, because they may contain secrets. */
  diskCache?: DiskCache;
}

export interface ArtifactRequest {
  /** A gzipped tar, as in a Flux source's `status.artifact`. */
  url: string;
  /** `algorithm:hex`. */
  digest: string;
  /** What the tree is to be called in messages. */
  revision: Revision;
}

/** An artifact was not handed over, which says nothing against its content. */
export class RefusedError extends DisplayableError {}

const FILE_CACHE_BYTES = 64 * 2 ** 20;
/** Such URLs nearly always name a release, so they are not downloaded again at every poll. */
const FILE_FRESH_MS = 5 * 60_000;

export class Fetcher {
  readonly repositories: Repositories;
  /** The fetcher for discovered apps. Only a snapshot's have one of their own. */
  readonly forApps: Fetcher;
  private readonly http: Http;
  private readonly archives: Archives;
  private readonly helmRepositories: HelmRepositories;
  private readonly registries: Registries;
  private readonly files = new Cache<Buffer>(FILE_CACHE_BYTES, ({ length }) => length);

  /** `api` is used to reach a Service's URL from outside the cluster. */
  constructor(
    readonly options: FetchOptions = {},
    readonly api?: () => Promise<Api | undefined>,
    private readonly isForSnapshot = false,
  ) {
    this.forApps = options.hasSnapshotApps && !isForSnapshot ? new Fetcher(options, undefined, true) : this;
    this.http = new Http(new Access(options.allowHost, options.credentials, isForSnapshot));
    // A chart from the cache would get past the check of its host.
    this.archives = new Archives(this.http.access.isNarrowed ? undefined : options.diskCache);
    this.repositories = new Repositories(this.http, options.checkout);
    this.registries = new Registries(this.http, this.archives);
    this.helmRepositories = new HelmRepositories(this.http, this.archives, this.registries);
  }

  /** Resolves to true if the local checkout stands in for this repository. */
  standsIn(url: string): Promise<boolean> {
    return this.repositories.standsIn(url);
  }

  /** The tree's revision is the commit. */
  git(request: GitRequest): Promise<Tree> {
    return this.repositories.tree(request);
  }

  async artifact({ url: text, digest, revision }: ArtifactRequest): Promise<Tree> {
    if (this.isForSnapshot) throw new RefusedError("Flux's artifacts are never fetched for a snapshot");
    const url = parseHttpUrl(text);
    const download = (): Promise<Buffer> =>
      downloadArtifact(this.http, url, this.api).catch((error: unknown) => {
        const isRefused = error instanceof DisplayableError && !(error instanceof UnreachableError);
        throw isRefused ? new RefusedError(error.problem) : error;
      });
    return this.archives.tree({ host: url.host, digest, revision, download });
  }

  /** Downloads one file that a kustomization names by its URL. */
  file(text: string): Promise<Buffer> {
    const url = parseHttpUrl(text);
    return this.files.get(`${Math.floor(Date.now() / FILE_FRESH_MS)} ${url}`, async () => {
      const credentials = await this.http.access.credentialsFor(url.href);
      return bodyOf(await this.http.request(url, { maxBytes: MAX_FILE_BYTES, credentials }));
    });
  }

  /** The tree has Chart.yaml at its root, and its `ref` is the chart's version. */
  chart(request: ChartRequest): Promise<Tree> {
    return (request.repository.startsWith('oci://') ? this.registries : this.helmRepositories).chart(request);
  }

  /** The tree's `ref` is the tag, and its revision is the manifest's digest. */
  oci(request: OciRequest): Promise<Tree> {
    return this.registries.artifact(request);
  }

  async close(): Promise<void> {
    this.http.close();
    await Promise.all([this.repositories.close(), this.forApps !== this && this.forApps.close()]);
  }
}
