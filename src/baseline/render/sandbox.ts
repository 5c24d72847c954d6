// Runs a renderer in a temporary directory that contains only its inputs, as regular files, so no symlink leads out.
import { mkdir, mkdtemp, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { DisplayableError } from '../../util/errors.js';
import { run } from '../../util/process.js';
import { maskText } from '../../util/redact.js';
import { shorten } from '../../util/text.js';
import type { Document } from '../../yaml/parser-thread.js';
import type { ChartValues } from '../chart-values.js';
import type { FileContents, FileOrigin, Rendering, Skipped } from '../declared.js';
import type { TreeFile } from '../fetch/tree.js';

const MAX_RENDERED_BYTES = 64 * 1024 * 1024;

/** Nothing can listen on port 0, so using it as the proxy makes network requests fail. */
const NO_NETWORK = 'http://127.0.0.1:0';

export interface Limits {
  timeoutMs: number;
  signal: AbortSignal;
}

export type RenderResult = { output: Buffer; stderr?: undefined } | { stderr: string };

export class Sandbox {
  /** What the rendering had to leave out. */
  readonly skipped: Skipped[] = [];

  private constructor(
    readonly directory: string,
    private readonly entry: string,
    private readonly limits: Limits,
  ) {}

  /** `entry` is the file that errors are reported against. */
  static async within<T>(entry: string, limits: Limits, work: (sandbox: Sandbox) => Promise<T>): Promise<T> {
    const directory = await realpath(await mkdtemp(join(tmpdir(), 'driftgate-render-')));
    try {
      return await work(new Sandbox(directory, entry, limits));
    } finally {
      await rm(directory, { recursive: true, force: true, maxRetries: 3 });
    }
  }

  async write(path: string, content: string | Buffer): Promise<void> {
    // A Git tree can contain such a name, though `git checkout` refuses it.
    if (path.split('/').includes('..')) throw new RenderError('a file name leads out of the source', { file: path });
    const target = join(this.directory, path);
    await mkdir(dirname(target), { recursive: true });
    await writeFile(target, content);
  }

  remove(path: string): Promise<void> {
    return rm(join(this.directory, path), { recursive: true, force: true });
  }

  /** Replaces a directory with a .tgz of it. */
  async archive(path: string): Promise<void> {
    const target = join(this.directory, path);
    const { create } = await import('tar');
    await create({ file: `${target}.tgz`, cwd: dirname(target), gzip: { level: 1 } }, [basename(target)]);
    await this.remove(path);
  }

  async run(program: string, args: readonly string[]): Promise<RenderResult> {
    const { timeoutMs, signal } = this.limits;
    const options = { cwd: this.directory, env: this.environment(), maxBytes: MAX_RENDERED_BYTES, lowPriority: true };
    const { status, timedOut, overflowed, stdout, stderr } = await run(program, args, {
      ...options,
      timeoutMs,
      signal,
    });
    const place = { file: this.entry };
    if (overflowed) throw new RenderError(`renders more than ${MAX_RENDERED_BYTES / 2 ** 20} MiB`, place);
    if (timedOut) throw new DisplayableError(`rendering took over ${timeoutMs / 1000} s; see renderTimeout`, place);
    if (status === null) throw new DisplayableError('the renderer was killed; it may have run out of memory', place);
    return status === 0 ? { output: stdout } : { stderr: stderr.replaceAll(`${this.directory}/`, '') };
  }

  /** The renderer gets none of this process's credentials, and no cluster, plugins or network. */
  private environment(): NodeJS.ProcessEnv {
    const missingPath = join(this.directory, 'nothing');
    const homes = [
      'KUBECONFIG',
      'KUSTOMIZE_PLUGIN_HOME',
      'HELM_PLUGINS',
      'HELM_CONFIG_HOME',
      'HELM_CACHE_HOME',
      'HELM_DATA_HOME',
    ];
    return {
      // Version managers' shims need these two.
      PATH: process.env.PATH,
      HOME: process.env.HOME,
      ...Object.fromEntries(homes.map((name) => [name, missingPath])),
      KUBERC: 'off',
      // A chart's dates must not depend on where driftgate runs.
      TZ: 'UTC',
      TMPDIR: this.directory,
      HTTP_PROXY: NO_NETWORK,
      HTTPS_PROXY: NO_NETWORK,
      GIT_ALLOW_PROTOCOL: 'none',
    };
  }
}

/** A kustomization or a chart: files that are rendered together. */
export interface RenderUnit {
  rendering: Rendering;
  /** The result depends on nothing else in the source. */
  inputs: readonly TreeFile[];
  /** Everything beside the files that the result depends on, such as values and flags. */
  settings?: unknown;
  /** True if it is rendered with values from a Secret, so that nothing of it may be written to the cache on disk. */
  hasSecretValues?: boolean;
  timeoutMs?: number;
  render(sandbox: Sandbox): Promise<Document[]>;
  /** Changes the manifests after variables have been substituted. `settings` must cover what it does. */
  finish?(contents: FileContents<FileOrigin>): FileContents<FileOrigin>;
  /** Set if something was fetched for this unit that can change while its source does not, such as a remote base. */
  isCurrent?(): Promise<boolean>;
  chart?: ChartValues<RenderUnit>;
}

/** The renderer rejected its input, and will do so again until the source changes. */
export class RenderError extends DisplayableError {}

/** A plain file, kustomization or chart that has yielded nothing. */
export interface Failure {
  path: string;
  error: DisplayableError;
}

/** Rethrows an error that was not expected. */
export function failureOf(path: string, error: unknown): Failure {
  if (error instanceof DisplayableError) return { path, error };
  throw error;
}

const MAX_ERROR_LENGTH = 400;

/** Returns a renderer's error as one line, cut where it starts to quote the input, which may be a Secret. */
export function summariseRenderError(stderr: string): string {
  const error = /^error: (.*?)(?:\n\n|$(?!\n))/ims.exec(stderr)?.[1] ?? stderr;
  const line = error
    .replace(/\s+/g, ' ')
    .replace(/\.?\[no(?:Ns|Grp|Ver)\]/g, '')
    .replace(/(?<=interface) \{\}/g, '')
    .replace(/(?:map|&)?[[{`].*/, '...');
  return shorten(maskText(line.trim()), MAX_ERROR_LENGTH) || 'no message';
}
