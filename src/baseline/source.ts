// One configured source: its files, selected and parsed. A file is parsed again only when it has changed.
import { posix } from 'node:path';
import type { Origin } from '../admission/facts.js';
import { InputError } from '../manifest/input-error.js';
import { quote } from '../manifest/text.js';
import { decodeText } from '../manifest/yaml/decode.js';
import type { SourceConfig } from '../policy/load.js';
import { type FileContents, readManifests } from './manifests.js';
import { openReader } from './reader.js';
import { type Skipped, type Tree, type TreeFile, type TreeReader, UnreachableError } from './tree.js';

export const MAX_FILE_BYTES = 16 * 1024 * 1024;

const MANIFEST_FILE = /\.(?:ya?ml|json)$/i;

export interface Snapshot extends FileContents {
  config: SourceConfig;
  origin: Origin;
}

export class Source {
  private readonly paths: readonly string[];
  private readonly reader: TreeReader;
  private parsed = new Map<string, FileContents>();
  private last: { tree: Tree; snapshot: Promise<Snapshot> } | undefined;

  constructor(readonly config: SourceConfig) {
    try {
      this.paths = [config.path ?? []].flat().map(cleanPath);
      this.reader = openReader(config);
    } catch (error) {
      throw error instanceof InputError ? new InputError(error.problem, config.definedAt) : error;
    }
  }

  get location(): string {
    return this.reader.location;
  }

  /** Gives the same snapshot again while nothing has changed. */
  async load(): Promise<Snapshot> {
    try {
      const tree = await this.reader.open();
      if (this.last?.tree !== tree) this.last = { tree, snapshot: this.read(tree) };
      return await this.last.snapshot;
    } catch (error) {
      // A fault in a file stands until the file changes; any other deserves another try.
      if (error instanceof InputError && error.place?.line !== undefined) throw error;
      this.last = undefined;
      throw this.named(error);
    }
  }

  close(): Promise<void> {
    return this.reader.close();
  }

  private named(error: unknown): unknown {
    if (!(error instanceof InputError) || error.place) return error;
    const Kind = error instanceof UnreachableError ? UnreachableError : InputError;
    return new Kind(`${this.location}: ${error.problem}`, this.config.definedAt);
  }

  private async read(tree: Tree): Promise<Snapshot> {
    const { files, skipped } = this.select(tree);
    const cacheKey = ({ id, path }: TreeFile): string => `${id} ${path}`;
    const fresh = files.filter((file) => !this.parsed.has(cacheKey(file)));
    const contents = await tree.read(fresh);
    for (const [index, file] of fresh.entries()) {
      const text = decodeText(contents[index] ?? Buffer.alloc(0), file.path);
      this.parsed.set(cacheKey(file), await readManifests(text, file.path));
    }
    const current = new Set(files.map(cacheKey));
    this.parsed = new Map([...this.parsed].filter(([key]) => current.has(key)));

    const parts = files.flatMap((file) => this.parsed.get(cacheKey(file)) ?? []);
    return {
      config: this.config,
      origin: tree.origin,
      manifests: parts.flatMap((part) => part.manifests),
      skipped: [...skipped, ...parts.flatMap((part) => part.skipped)],
    };
  }

  private select(tree: Tree): { files: TreeFile[]; skipped: Skipped[] } {
    const roots = this.paths.length > 0 ? this.paths : [''];
    const missing = roots.find((root) => root && !tree.files.some(({ path }) => isUnder(path, root)));
    if (missing) throw new InputError(`no files under the path ${quote(missing)}`);

    const files: TreeFile[] = [];
    const skipped = tree.badLinks
      .filter((path) => roots.some((root) => isUnder(path, root)))
      .map((file) => ({ file, reason: 'a link to no file inside the source' }));
    for (const file of tree.files) {
      const holders = roots.filter((root) => isUnder(file.path, root));
      if (holders.length === 0 || !MANIFEST_FILE.test(file.path)) continue;
      if (holders.every((root) => /(?:^|\/)\./.test(file.path.slice(root.length)))) {
        skipped.push({ file: file.path, reason: 'hidden file' });
      } else if (file.size > MAX_FILE_BYTES) {
        throw new InputError(`larger than ${MAX_FILE_BYTES / 2 ** 20} MiB; split it`, { file: file.path });
      } else {
        files.push(file);
      }
    }
    return { files, skipped };
  }
}

function cleanPath(path: string): string {
  const clean = posix.normalize(path.replaceAll('\\', '/')).replace(/^\/+|\/+$/g, '');
  if (clean === '..' || clean.startsWith('../')) throw new InputError(`the path ${quote(path)} leaves the source`);
  return clean === '.' ? '' : clean;
}

function isUnder(path: string, root: string): boolean {
  return root === '' || path === root || path.startsWith(`${root}/`);
}
