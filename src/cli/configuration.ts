// From the source flags to a configuration.
import { BaselineTracker } from '../baseline/tracker.js';
import { Catalog } from '../manifest/catalog.js';
import { InputError } from '../manifest/input-error.js';
import { type PolicyFile, readPolicyFiles } from '../policy/files.js';
import { type Configuration, loadConfiguration, type SourceConfig } from '../policy/load.js';
import type { Knowledge } from '../server/related.js';
import type { SourceFlags } from './flags.js';
import { closingOnSignal } from './signals.js';

export function configure(flags: SourceFlags, files: readonly PolicyFile[]): Configuration {
  const given = sourceIn(flags);
  const { policies, sources } = loadConfiguration(files, flags.mode);
  return { policies, sources: given ? [given, ...sources] : sources };
}

function sourceIn(flags: SourceFlags): SourceConfig | undefined {
  const { repo, ref, path, defaultNamespace, releaseName, values, tokenFile, sshKeyFile, knownHostsFile } = flags;
  const auth = { tokenFile, sshKeyFile, knownHostsFile };
  if (repo) {
    const helm = releaseName || values ? { releaseName, valueFiles: values } : undefined;
    return { name: '--repo', repo, ref, path, defaultNamespace, helm, auth };
  }
  const [stray] =
    Object.entries({ ref, path, defaultNamespace, releaseName, values, ...auth }).find(([, value]) => value) ?? [];
  if (stray) throw new InputError(`--${stray.replace(/[A-Z]/g, '-$&').toLowerCase()} needs --repo`);
  return undefined;
}

/** Reads the policies and the sources once. */
export async function readKnowledge(flags: SourceFlags): Promise<Knowledge> {
  const { policies, sources } = configure(flags, await readPolicyFiles(flags.policy ?? []));
  const baseline = await withSources(sources, async ({ current, errors: [error] }) => {
    if (error) throw error;
    return current;
  });
  return { policies, baseline, catalog: new Catalog(baseline.kinds) };
}

/** Loads each source once, and keeps it open for `work`. A source that fails is among the tracker's failures. */
export async function withSources<T>(
  sources: readonly SourceConfig[],
  work: (tracker: BaselineTracker) => Promise<T>,
  workAnswersSignals = false,
): Promise<T> {
  const tracker = await BaselineTracker.open(sources);
  try {
    await closingOnSignal(tracker, () => tracker.refresh());
    return await (workAnswersSignals ? work(tracker) : closingOnSignal(tracker, () => work(tracker)));
  } finally {
    await tracker.close();
  }
}
