// Keeps renderings in the cache on disk, under everything that they depend on.

import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import type { DiskCache } from '../../util/disk-cache.js';
import { packageFile } from '../../util/files.js';
import { findProgram } from '../../util/process.js';
import type { Document } from '../../yaml/parser-thread.js';
import type { Skipped } from '../declared.js';
import { type Limits, type RenderUnit, Sandbox } from './sandbox.js';

/** What a unit renders, before any variable is substituted. Values of time or chance are already unknown in it. */
export interface RenderOutput {
  documents: Document[];
  skipped: Skipped[];
}

const VERSION_ARGUMENTS = { helm: ['version'], kustomize: ['version'], kubectl: ['version', '--client'] };
type Program = keyof typeof VERSION_ARGUMENTS;

/** A command that runs for long asks again after this, because a program may have been replaced meanwhile. */
const RECHECK_MS = 10_000;

export class SavedRenderings {
  private readonly programs = new Map<Program, { askedAt: number; identity: Promise<unknown> }>();
  private build: string | undefined;

  constructor(private readonly cache: DiskCache) {}

  /** `digest` stands for the unit's files and settings. */
  async outputOf(
    unit: RenderUnit,
    digest: string,
    limits: Limits,
    render: () => Promise<RenderOutput>,
  ): Promise<RenderOutput> {
    // What keeps the inputs from being named will show in the rendering too, if it matters.
    const inputs = unit.hasSecretValues ? undefined : await this.inputsOf(unit, digest, limits).catch(() => undefined);
    return inputs ? this.cache.get(inputs, render) : render();
  }

  private async inputsOf({ rendering, inputs }: RenderUnit, digest: string, limits: Limits): Promise<string> {
    // A chart may have a post-renderer, which is a kustomization.
    const programs: Program[] = [findProgram('kustomize') ? 'kustomize' : 'kubectl'];
    if (rendering.tool === 'helm') programs.push('helm');
    const identities = await Promise.all(programs.map((program) => this.identityOf(program, limits)));
    const contents: (string | undefined)[] = [];
    for (const file of inputs) contents.push(await file.digest?.());
    this.build ??= digestOfBuild();
    return JSON.stringify(['rendering', this.build, identities, digest, contents]);
  }

  private identityOf(program: Program, limits: Limits): Promise<unknown> {
    const known = this.programs.get(program);
    if (known && performance.now() - known.askedAt < RECHECK_MS) return known.identity;
    const identity = identify(program, limits);
    this.programs.set(program, { askedAt: performance.now(), identity });
    return identity;
  }
}

/** The file alone is not enough, because a version manager's shim stays the same when its program changes. */
async function identify(program: Program, limits: Limits): Promise<unknown> {
  const path = findProgram(program);
  if (!path) return undefined;
  const result = await Sandbox.within(program, limits, (sandbox) => sandbox.run(program, VERSION_ARGUMENTS[program]));
  if (result.stderr !== undefined) throw new Error(`${program} does not tell its version`);
  const { size, mtimeMs } = statSync(path);
  return [program, size, mtimeMs, result.output.toString()];
}

/** Two builds may have the same version, so this reads the code itself. */
function digestOfBuild(): string {
  const { version: parser } = createRequire(import.meta.url)('yaml/package.json') as { version: string };
  const hash = createHash('sha256').update(`${process.version} ${parser}`);
  const dist = packageFile('dist');
  for (const name of readdirSync(dist, { recursive: true, encoding: 'utf8' }).sort())
    if (name.endsWith('.js')) hash.update(readFileSync(join(dist, name)));
  return hash.digest('hex');
}
