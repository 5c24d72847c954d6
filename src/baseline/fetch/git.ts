// Runs `git` against one repository, and reads a commit's files from its objects, never from a work tree.

import { sharedAbortController } from '../../util/async.js';
import { DisplayableError } from '../../util/errors.js';
import { run } from '../../util/process.js';
import { maskUrlCredentials } from '../../util/redact.js';
import type { Revision } from '../declared.js';
import { Blobs } from './blobs.js';
import { CommitTimes } from './commit-times.js';
import type { Submodule, Tree, TreeFile } from './tree.js';

const GIT_TIMEOUT_MS = 120_000;

/** Git sets these variables inside a hook, where they would redirect these commands to the hook's repository. */
const INHERITED_LOCATION =
  /^GIT_(?:DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|COMMON_DIR|NAMESPACE|TRACE.*|CURL_VERBOSE)$/;

export class GitError extends DisplayableError {}

export interface GitSettings {
  /** This is passed in the environment, where other users of the machine cannot read it. */
  config?: Record<string, string>;
  env?: Record<string, string>;
}

export class Git {
  readonly blobs = new Blobs((input) => this.bytes(['cat-file', '--batch'], input));
  private env = environmentFor({});
  private readonly stopping = sharedAbortController();

  constructor(private readonly gitDir: string) {}

  use(settings: GitSettings): void {
    this.env = environmentFor(settings);
  }

  /** Output past `maxBytes` is cut off. */
  async bytes(args: readonly string[], input?: string, maxBytes?: number): Promise<Buffer> {
    const options = { env: this.env, timeoutMs: GIT_TIMEOUT_MS, input, maxBytes, signal: this.stopping.signal };
    const { status, timedOut, overflowed, stdout, stderr } = await run(
      'git',
      [`--git-dir=${this.gitDir}`, ...args],
      options,
    );
    if (status === 0 || overflowed) return stdout;
    throw new GitError(timedOut ? `git ${args[0]} took over ${GIT_TIMEOUT_MS / 1000} s` : summariseStderr(stderr));
  }

  async text(args: readonly string[]): Promise<string> {
    return (await this.bytes(args)).toString().trim();
  }

  /** Returns undefined if git fails. */
  async optionalText(args: readonly string[]): Promise<string | undefined> {
    try {
      return await this.text(args);
    } catch (error) {
      if (error instanceof GitError) return undefined;
      throw error;
    }
  }

  commitOf(ref: string): Promise<string | undefined> {
    return this.optionalText(['rev-parse', '--quiet', '--verify', '--end-of-options', `${ref}^{commit}`]);
  }

  stop(): void {
    this.stopping.abort();
  }
}

function environmentFor({ config = {}, env }: GitSettings): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !INHERITED_LOCATION.test(name));
  const environment: NodeJS.ProcessEnv = {
    ...Object.fromEntries(inherited),
    ...env,
    GIT_TERMINAL_PROMPT: '0',
    GIT_ALLOW_PROTOCOL: 'https:http:ssh:git:file',
    GIT_LITERAL_PATHSPECS: '1',
    LC_ALL: 'C',
  };
  let count = Number(environment.GIT_CONFIG_COUNT ?? 0);
  for (const [key, value] of Object.entries(config)) {
    environment[`GIT_CONFIG_KEY_${count}`] = key;
    environment[`GIT_CONFIG_VALUE_${count++}`] = value;
  }
  return { ...environment, GIT_CONFIG_COUNT: String(count) };
}

function summariseStderr(stderr: string): string {
  // git also prompts for a username when the server rejects the credentials that it was given.
  if (/could not read (?:Username|Password)/.test(stderr)) return 'authentication failed';
  if (/Host key verification failed/.test(stderr)) return 'host key verification failed; give a known_hosts file';
  const lines = stderr.split(/[\r\n]+/).filter((line) => line && !/^(?:warning|hint|remote):/i.test(line));
  return maskUrlCredentials(lines[0]?.replace(/^(?:fatal|error): /, '') ?? 'git failed without a message');
}

const LS_TREE_ENTRY = /^(\d+) blob (\w+) +(\d+)\t(.*)$/s;
const GITLINK_ENTRY = /^160000 commit (\w+) +-\t(.*)$/s;
const SYMLINK_MODE = '120000';

interface Listing {
  files: TreeFile[];
  badLinks: string[];
  /** The commits of submodules, by path. */
  gitlinks: Map<string, string>;
}

export async function commitTree(git: Git, at: Revision & { revision: string }): Promise<Tree> {
  const { revision } = at;
  const { files, badLinks, gitlinks } = await list(git, revision, revision, '');
  const times = new CommitTimes(git.bytes.bind(git), revision);
  let submodules: Submodule[] | undefined;
  return {
    revision: at,
    files,
    badLinks,
    read: (wanted) => git.blobs.read(wanted),
    head: ({ id }, bytes) => git.bytes(['cat-file', 'blob', id], undefined, bytes),
    changedAt: (paths) => times.changedAt(paths),
    submodules: async () => {
      const hasAny = gitlinks.size > 0 && files.some(({ path }) => path === '.gitmodules');
      submodules ??= hasAny ? await readSubmodules(git, revision, gitlinks) : [];
      return submodules;
    },
  };
}

/** Leaves out those that `git submodule update` skips. */
async function readSubmodules(git: Git, revision: string, gitlinks: Listing['gitlinks']): Promise<Submodule[]> {
  const listed = await git.text(['config', '--null', '--list', '--no-includes', `--blob=${revision}:.gitmodules`]);
  const settings = new Map(listed.split('\0').map((entry) => entry.split('\n', 2) as [string, string | undefined]));
  return [...settings].flatMap(([key, value = '']) => {
    const [section, path] = [/^(submodule\..*)\.path$/.exec(key)?.[1], value.replace(/\/$/, '')];
    const [url, commit] = [settings.get(`${section}.url`), gitlinks.get(path)];
    return url && commit && settings.get(`${section}.update`) !== 'none' ? { path, url, commit } : [];
  });
}

/** `prefix` is set inside a symlinked directory. Further directory links are not followed there, as they may loop. */
async function list(git: Git, revision: string, tree: string, prefix: string): Promise<Listing> {
  const entries = await git.bytes(['ls-tree', '-r', '-z', '--long', '--full-tree', tree]);
  const listing: Listing = { files: [], badLinks: [], gitlinks: new Map() };
  const found: (TreeFile & { isLink: boolean })[] = [];
  for (const entry of entries.toString().split('\0')) {
    const [, mode, id, size, name] = LS_TREE_ENTRY.exec(entry) ?? [];
    if (id && name) found.push({ path: prefix + name, id, size: Number(size), isLink: mode === SYMLINK_MODE });
    const [, commit, path] = GITLINK_ENTRY.exec(entry) ?? [];
    if (commit && path) listing.gitlinks.set(path, commit);
  }
  for (const { path, id, size, isLink } of found) {
    const target: LinkTarget | undefined = isLink ? await followLink(git, revision, path) : { id, size };
    if (target && !target.isDirectory) {
      listing.files.push({ path, id: target.id, size: target.size, ...((isLink || prefix) && { isLink: true }) });
      continue;
    }
    const linked = target && !prefix ? await list(git, revision, target.id, `${path}/`) : undefined;
    if (linked?.badLinks.length === 0) listing.files = listing.files.concat(linked.files);
    else listing.badLinks.push(path);
  }
  return listing;
}

interface LinkTarget {
  id: string;
  size: number;
  isDirectory?: boolean;
}

/** Git resolves the link inside the commit, so it cannot reach the machine's own files. */
async function followLink(git: Git, revision: string, path: string): Promise<LinkTarget | undefined> {
  const output = await git.bytes(['cat-file', '--batch-check', '--follow-symlinks'], `${revision}:${path}\n`);
  const [, id, type, size] = /^(\w+) (blob|tree) (\d+)\n$/.exec(output.toString()) ?? [];
  return id ? { id, size: Number(size), isDirectory: type === 'tree' } : undefined;
}
