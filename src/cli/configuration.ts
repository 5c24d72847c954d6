// From the source flags to a configuration.
import { loadBaseline } from '../baseline/tracker.js';
import { Catalog } from '../manifest/catalog.js';
import { InputError } from '../manifest/input-error.js';
import { type PolicyFile, readPolicyFiles } from '../policy/files.js';
import { type Configuration, loadConfiguration } from '../policy/load.js';
import type { Knowledge } from '../server/related.js';
import type { SourceFlags } from './flags.js';

export function configure(flags: SourceFlags, files: readonly PolicyFile[]): Configuration {
  const { repo, ref, path, defaultNamespace, mode } = flags;
  if (!repo && (ref || path || defaultNamespace))
    throw new InputError('--ref, --path and --default-namespace need --repo');
  const { policies, sources } = loadConfiguration(files, mode);
  return { policies, sources: repo ? [{ name: '--repo', repo, ref, path, defaultNamespace }, ...sources] : sources };
}

/** Reads the policies and the sources once. */
export async function readKnowledge(flags: SourceFlags): Promise<Knowledge> {
  const { policies, sources } = configure(flags, await readPolicyFiles(flags.policy ?? []));
  const baseline = await loadBaseline(sources);
  return { policies, baseline, catalog: new Catalog(baseline.kinds) };
}
