// Runs the renderers for all sources. Sources with the same inputs share one rendering.

import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import type { DiskCache } from '../../util/disk-cache.js';
import { stringifyJson } from '../../util/json.js';
import type { FileContents, FileOrigin, Rendering } from '../declared.js';
import type { Variables } from '../parse/flux-substitute.js';
import { manifestsIn } from '../parse/manifests.js';
import { type RenderUnit, Sandbox } from './sandbox.js';
import { type RenderOutput, SavedRenderings } from './saved.js';

const RENDER_TIMEOUT_MS = 60_000;
/** This is more than most pods have cores, so that a few endless renderings do not block every other app. */
const MAX_RENDERERS = 6;

export interface PoolOptions {
  /** Keeps renderings for later runs. */
  diskCache?: DiskCache;
  /** A source counts once it has loaded, and a rendering once it has ended. */
  onProgress?(counted: 'sources' | 'renderings', done: number, total: number): void;
}

export class RendererPool {
  private readonly limit = pLimit(MAX_RENDERERS);
  /** By the digest of the inputs. A rendering is kept only for as long as some source holds on to it. */
  private readonly finished = new Map<string, WeakRef<FileContents<FileOrigin>>>();
  private readonly collected = new FinalizationRegistry<string>((digest) => {
    if (!this.finished.get(digest)?.deref()) this.finished.delete(digest);
  });
  private readonly saved: SavedRenderings | undefined;
  private readonly counts = { done: 0, total: 0 };

  constructor(private readonly options: PoolOptions = {}) {
    this.saved = options.diskCache && new SavedRenderings(options.diskCache);
  }

  /** A trial is of an edit that is in no source, so no later run would ask for it. */
  async render(
    unit: RenderUnit,
    variables: Variables | undefined,
    signal: AbortSignal,
    isTrial = false,
  ): Promise<FileContents> {
    const digest = digestOf(unit, variables);
    const known = this.finished.get(digest)?.deref();
    const contents = known
      ? withRendering(known, unit.rendering)
      : contentsFrom(await this.outputOf(unit, signal, isTrial), unit, variables);
    this.finished.set(digest, new WeakRef(contents));
    if (contents !== known) this.collected.register(contents, digest);
    return contents;
  }

  private async outputOf(unit: RenderUnit, signal: AbortSignal, isTrial: boolean): Promise<RenderOutput> {
    const { rendering, timeoutMs = RENDER_TIMEOUT_MS } = unit;
    const limits = { timeoutMs, signal };
    const run = (): Promise<RenderOutput> =>
      Sandbox.within(rendering.entry, limits, async (sandbox) => ({
        documents: await unit.render(sandbox),
        skipped: sandbox.skipped,
      }));
    const { saved, counts } = this;
    counts.total++;
    this.options.onProgress?.('renderings', counts.done, counts.total);
    try {
      return await this.limit(() => (saved && !isTrial ? saved.outputOf(unit, digestOf(unit), limits, run) : run()));
    } finally {
      this.options.onProgress?.('renderings', ++counts.done, counts.total);
    }
  }
}

function contentsFrom(
  { documents, skipped }: RenderOutput,
  { rendering, finish }: RenderUnit,
  variables: Variables | undefined,
): FileContents<FileOrigin> {
  const found = manifestsIn(documents, variables);
  found.skipped.push(...skipped);
  const contents = finish?.(found) ?? found;
  for (const { origin } of contents.manifests) origin.rendering = rendering;
  for (const error of contents.errors) error.entry = rendering.entry;
  return contents;
}

/** A new overlay changes who else uses a base, which is no reason to render the other overlays again. */
function withRendering(contents: FileContents<FileOrigin>, rendering: Rendering): FileContents<FileOrigin> {
  if (isDeepStrictEqual(contents.manifests[0]?.origin.rendering?.shared, rendering.shared)) return contents;
  const manifests = contents.manifests.map(({ manifest, origin }) => ({ manifest, origin: { ...origin, rendering } }));
  return { ...contents, manifests };
}

/** Two units with the same digest give the same manifests. */
export function digestOf({ rendering, inputs, settings }: RenderUnit, variables?: Variables): string {
  const files = inputs.map(({ id, path }) => [id, path]);
  return createHash('sha256')
    .update(stringifyJson([{ ...rendering, shared: undefined }, files, settings, variables]))
    .digest('base64');
}
