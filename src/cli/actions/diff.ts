import type { BaselineIndex } from '../../baseline/baseline-index.js';
import type { BaselineTracker, SourceFailure } from '../../baseline/tracker.js';
import { Api } from '../../cluster/api.js';
import { resolveKind } from '../../cluster/discovery.js';
import { InputError } from '../../manifest/input-error.js';
import { isSecret } from '../../manifest/key.js';
import { parseSelector } from '../../manifest/selector.js';
import { quote } from '../../manifest/text.js';
import { readPolicyFiles } from '../../policy/files.js';
import { type Policy, policyFor } from '../../policy/policy.js';
import { formatMarkdown } from '../../scan/format/markdown.js';
import { formatText } from '../../scan/format/text.js';
import type { Report, ScanError } from '../../scan/report.js';
import { scan } from '../../scan/scan.js';
import { isTarget, type Scope, selectsKey, type Target } from '../../scan/scope.js';
import { configure, withSources } from '../configuration.js';
import type { DiffFlags } from '../diff.js';
import { EXIT, printJson, printNote, wantsColour } from '../output.js';
import { Progress } from '../progress.js';
import { splitTarget } from '../targets.js';

export async function diff(names: readonly string[], flags: DiffFlags): Promise<void> {
  const progress = new Progress();
  const report = await compare(names, flags, progress).finally(() => progress.clear());

  if (flags.output === 'json') printJson(report);
  else process.stdout.write(flags.output === 'markdown' ? formatMarkdown(report) : formatText(report, wantsColour()));
  // The reason for exit 2 must be seen even when stdout goes to a file.
  if (flags.output !== 'text' || !process.stdout.isTTY) for (const { message } of report.errors) printNote(message);
  if (report.summary.objects === 0 && flags.namespace && !flags.defaultNamespace) {
    printNote('-n only filters; manifests that name no namespace are in "default" unless --default-namespace is given');
  }
  process.exitCode = report.errors.length > 0 ? EXIT.error : report.findings.length > 0 ? EXIT.drift : EXIT.clean;
}

async function compare(names: readonly string[], flags: DiffFlags, progress: Progress): Promise<Report> {
  const selector = flags.selector === undefined ? undefined : parseSelector(flags.selector);
  const written = names.map(splitTarget);
  const { policies, sources } = configure(flags, await readPolicyFiles(flags.policy ?? []));
  if (sources.length === 0) throw new InputError('diff needs a source: --repo, or a GitSource under --policy');

  progress.show('Reading Git ...');
  return withSources(sources, async (tracker) => {
    const baseline = usableBaseline(tracker);
    const sourceErrors = tracker.failures.map(sourceError);
    const api = await Api.require(flags);
    try {
      const targets = await Promise.all(written.map(({ kind, name }) => targetOf(api, baseline, kind, name)));
      const scope: Scope = { namespace: flags.namespace, selector, targets, extra: flags.extra ?? false };
      if (sourceErrors.length === 0 && !scope.extra) checkTargets(names, scope, baseline, policies);
      const onProgress = (done: number, total: number): void => progress.show(`Comparing ${done} of ${total} ...`);
      return await scan({ api, policies, baseline, sourceErrors, scope, onProgress });
    } finally {
      api.close();
    }
  });
}

/** Having compared nothing must never read as "in sync". */
function usableBaseline({ current, errors }: BaselineTracker): BaselineIndex {
  const unexpected = errors.find((error) => !(error instanceof InputError));
  if (unexpected || (current.size === 0 && errors.length > 0)) throw unexpected ?? errors[0];
  if (current.size === 0) throw new InputError('the source holds no manifests; `driftgate check` lists what it skips');
  return current;
}

function sourceError({ config, error }: SourceFailure): ScanError {
  const cause = error instanceof Error ? error.message : String(error);
  return { type: 'source', source: config.name, message: `the source ${config.name} was not compared: ${cause}` };
}

/** Git may hold a kind that the cluster lacks. */
async function targetOf(api: Api, baseline: BaselineIndex, kind: string, name?: string): Promise<Target> {
  const inGit = baseline.all().flatMap(({ key }) => (key.kind.toLowerCase() === kind.toLowerCase() ? key : []));
  const kinds = [...new Map(inGit.map((key) => [key.group, key])).values()];
  return { kinds: kinds.length > 0 ? kinds : await resolveKind(api, kind), name };
}

function checkTargets(
  names: readonly string[],
  scope: Scope,
  baseline: BaselineIndex,
  policies: readonly Policy[],
): void {
  for (const [index, target] of scope.targets.entries()) {
    const found = baseline.all().filter(({ key }) => isTarget(target, key) && selectsKey(scope, key));
    const where = scope.namespace ? ` in namespace ${scope.namespace}` : '';
    if (found.length === 0) throw new InputError(`Git holds no ${quote(names[index] ?? '')}${where}`);
    if (found.every(({ key }) => isSecret(key) && !policyFor(policies, key))) {
      throw new InputError('Secrets are compared only where a DriftPolicy names the kind Secret');
    }
  }
}
