// Opens Git repositories, for hand-written sources and for apps. Those on the same URL share one clone.
import { existsSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { localPath, type SourceConfig } from '../../policy/load.js';
import { DisplayableError, tryParse } from '../../util/errors.js';
import { quote } from '../../util/text.js';
import { type Credentials, identityOf } from './access.js';
import { Checkout, type CheckoutOptions } from './checkout.js';
import { Directory } from './directory.js';
import { checkAuth, credentialsOfSource, parseRemote, type Remote, withoutGitSuffix } from './git-auth.js';
import { Clone, LocalRepository } from './git-repository.js';
import type { Http } from './http.js';
import { type GitTarget, withSubmodules } from './submodules.js';
import { type Tree, type TreeReader, UnreachableError, withContext } from './tree.js';
import { highestIn, isExactVersion } from './versions.js';

export interface GitRequest {
  url: string;
  /** A branch, a tag, a full ref or a commit. Undefined stands for the default branch. */
  ref?: string;
  /** Selects the highest tag in this range, in place of `ref`. */
  semver?: string;
  submodules?: boolean;
  credentials?: Credentials;
}

/** Excludes anything that git would read as an option or a refspec. */
const REF = /^(?![+-])[^\s\0:?*[\\]+$/;
/** A clone, or a ref in one, is removed when no app has asked for it for this long. */
const IDLE_MS = 30 * 60_000;
const SWEEP_MS = 60_000;

interface SharedClone {
  id: string;
  clone: Clone;
  /** The hand-written sources that read it, and their refs. */
  readers: Map<TreeReader, string | undefined>;
  /** When an app last asked for it. */
  usedAt: number;
}

export class Repositories {
  private readonly clones = new Map<string, SharedClone>();
  private readonly checkout: Checkout | undefined;
  private sweeper: NodeJS.Timeout | undefined;
  private isClosed = false;

  constructor(
    private readonly http: Http,
    checkout?: CheckoutOptions,
  ) {
    this.checkout = checkout && new Checkout(checkout);
  }

  /** With `submodules`, the reader's trees have the files of the submodules too. */
  open(source: SourceConfig, { submodules = false } = {}): TreeReader {
    checkRef(source.ref);
    const remote = parseRemote(source.repo);
    checkAuth(source, remote);
    const reader = remote ? this.openRemote(remote, source) : openLocal(source);
    if (!submodules && !this.checkout) return reader;
    const open = async (): Promise<Tree> => {
      const tree = (await this.checkout?.givenTreeFor(remote ?? reader.location, source.ref)) ?? (await reader.open());
      if (!submodules) return tree;
      const parent = remote ?? (reader instanceof LocalRepository ? await originOf(reader) : undefined);
      return parent
        ? this.addSubmodules(tree, { remote: parent, credentials: await credentialsOfSource(source) })
        : tree;
    };
    return { location: reader.location, open, close: () => reader.close() };
  }

  async standsIn(url: string): Promise<boolean> {
    const remote = tryParse(() => parseRemote(url));
    return Boolean(remote && (await this.checkout?.standsIn(remote)));
  }

  async tree({ url, ref, semver, submodules, credentials }: GitRequest): Promise<Tree> {
    const remote = parseRemote(url);
    // The text is not quoted, because it may be a mistyped URL with credentials in it.
    if (!remote) throw new DisplayableError('the repository must be a URL, such as https://host/path or git@host:path');
    const target = { remote, credentials };
    try {
      const wanted = semver ? `refs/tags/${await this.highestTag(target, semver)}` : ref;
      const tree = await this.treeAt(target, wanted === 'HEAD' ? undefined : wanted || undefined);
      return submodules ? await this.addSubmodules(tree, target) : tree;
    } catch (error) {
      throw withContext(remote.location, error);
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearInterval(this.sweeper);
    await Promise.all([this.checkout?.close(), ...Array.from(this.clones.keys(), (id) => this.remove(id))]);
  }

  private async treeAt(target: GitTarget, ref: string | undefined): Promise<Tree> {
    checkRef(ref);
    const checkout = (await this.checkout?.standsIn(target.remote)) ? this.checkout : undefined;
    return (await checkout?.treeFor(ref, () => this.cloneFor(target).tags())) ?? this.cloneFor(target).treeAt(ref);
  }

  private addSubmodules(tree: Tree, parent: GitTarget): Promise<Tree> {
    return withSubmodules(tree, parent, (target, commit) => this.treeAt(target, commit));
  }

  private async highestTag(target: GitTarget, range: string): Promise<string> {
    const tag = highestIn(range, (await this.cloneFor(target).tags()).filter(isExactVersion));
    if (!tag) throw new DisplayableError(`no tag is in the range ${quote(range)}`);
    return tag;
  }

  private cloneFor({ remote, credentials }: GitTarget): Clone {
    if (remote.scheme !== 'file') this.http.access.checkHost(remote.host);
    else this.http.access.checkFileUrl();
    const shared = this.share(remote, identityOf(credentials), async () => credentials);
    shared.usedAt = Date.now();
    this.sweeper ??= setInterval(() => this.sweep(), SWEEP_MS).unref();
    return shared.clone;
  }

  /** The clone is deleted when its last reader is closed, unless apps use it too. */
  private openRemote(remote: Remote, source: SourceConfig): TreeReader {
    if (remote.scheme !== 'file') this.http.access.checkHost(remote.host);
    const shared = this.share(remote, identityOfSource(source), () => credentialsOfSource(source));
    const reader: TreeReader = {
      location: remote.location,
      open: () => shared.clone.treeAt(source.ref),
      close: async () => {
        if (shared.readers.delete(reader) && isUnused(shared)) await this.remove(shared.id);
      },
    };
    shared.readers.set(reader, source.ref);
    return reader;
  }

  /** Different credentials get different clones, so that no source or app can read with another's. */
  private share(remote: Remote, identity: string, given: () => Promise<Credentials | undefined>): SharedClone {
    if (this.isClosed) throw new UnreachableError('cannot fetch: stopped');
    const id = JSON.stringify([withoutGitSuffix(remote.url), remote.authorization, identity]);
    const credentials = async (): Promise<Credentials> =>
      remote.authorization ? ((await given()) ?? {}) : this.http.access.credentialsFor(remote.url, await given());
    const shared = this.clones.get(id) ?? {
      id,
      clone: new Clone(remote, credentials, this.http),
      readers: new Map(),
      usedAt: 0,
    };
    this.clones.set(id, shared);
    return shared;
  }

  private sweep(): void {
    for (const shared of this.clones.values()) {
      const { id, clone, readers } = shared;
      // What cannot be removed only takes up space in the temporary directory.
      (isUnused(shared) ? this.remove(id) : clone.forgetRefs(Date.now() - IDLE_MS, [...readers.values()])).catch(
        () => {},
      );
    }
  }

  private async remove(id: string): Promise<void> {
    const shared = this.clones.get(id);
    this.clones.delete(id);
    await shared?.clone.close();
  }
}

function isUnused({ readers, usedAt }: SharedClone): boolean {
  return readers.size === 0 && Date.now() - usedAt > IDLE_MS;
}

function checkRef(ref: string | undefined): void {
  if (ref !== undefined && !REF.test(ref)) throw new DisplayableError(`${quote(ref)} is not a branch, tag or commit`);
}

/** A source's files are named, not read, so that it keeps its clone when they are rotated. */
function identityOfSource(source: SourceConfig): string {
  const { username, tokenFile, sshKeyFile, knownHostsFile } = source.auth ?? {};
  const files = [tokenFile, sshKeyFile, knownHostsFile].map((file) => file && localPath(source, file));
  return files.some(Boolean) ? JSON.stringify([username, files]) : '';
}

async function originOf(repository: LocalRepository): Promise<Remote | undefined> {
  const url = (await repository.originUrl()) ?? '.';
  return parseRemote(url) ?? parseRemote(`file://${resolve(repository.location, url)}`);
}

function openLocal(source: SourceConfig): TreeReader {
  const { repo, ref } = source;
  const path = localPath(source, repo);
  const info = statSync(path, { throwIfNoEntry: false });
  // Text that is neither a URL nor a path may be a mistyped URL with credentials in it, so it is not quoted.
  if (!info) {
    throw new DisplayableError(`${repo.includes('@') ? 'the repository' : path}: no such directory, and not a URL`);
  }
  if (!info.isDirectory()) {
    throw new DisplayableError(`${path} is a file; give its directory, and name the file as the path`);
  }
  if (existsSync(join(path, '.git'))) return new LocalRepository(path, join(path, '.git'), ref);
  const isBare = ['HEAD', 'objects', 'refs'].every((name) => existsSync(join(path, name)));
  if (isBare) return new LocalRepository(path, path, ref);
  if (ref) throw new DisplayableError(`${path} is not the root of a Git repository, so it has no ref ${quote(ref)}`);
  return new Directory(path, path);
}
