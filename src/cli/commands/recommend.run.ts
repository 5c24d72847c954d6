// `driftgate recommend`: turns the flags into Prometheus queries, and prints the recommendations.
import type { Baseline } from '../../baseline/baseline.js';
import type { Catalog } from '../../compare/schema/catalog.js';
import { isTarget } from '../../drift/scope.js';
import { RESOURCES } from '../../kube/quantity.js';
import { parseSelector } from '../../kube/selector.js';
import { readCaFile } from '../../tls/directory.js';
import type { SizingOptions } from '../../tools/recommend/advice.js';
import type { HistoryQuery } from '../../tools/recommend/history.js';
import { Prometheus, type Range } from '../../tools/recommend/prometheus.js';
import { notesOn, recommend } from '../../tools/recommend/recommend.js';
import { type Subject, subjectsIn } from '../../tools/recommend/subjects.js';
import { formatAdvice } from '../../tools/recommend/text.js';
import { guardrailsFrom } from '../../tools/recommend/to-guardrails.js';
import { patchFrom } from '../../tools/recommend/to-patch.js';
import { DisplayableError } from '../../util/errors.js';
import { readCredentialFile } from '../../util/files.js';
import { formatAge, quote, toSeconds } from '../../util/text.js';
import { writeYaml } from '../../yaml/write.js';
import type { SourceFlags } from '../flags.js';
import { fetchOptionsIn, readConfigWithSource, usableState, withTracker } from '../session.js';
import { kindsNamed, splitTarget } from '../targets.js';
import { EXIT, Progress, printJson, printNote, printPatch } from '../terminal.js';

/** Durations are in milliseconds. */
export interface RecommendFlags extends SourceFlags {
  namespace?: string;
  selector?: string;
  prometheus?: string;
  prometheusTokenFile?: string;
  prometheusCaFile?: string;
  seriesLabel?: string[];
  timeout: number;
  window: number;
  until?: number;
  step: number;
  minHistory?: number;
  cpuRequestPercentile: number;
  cpuLimitPercentile: number;
  memoryRequestPercentile: number;
  memoryLimitPercentile: number;
  cpuLimit: boolean;
  tierLabel: string;
  /** The empty tier name is the default. Later entries override earlier ones. */
  headroom: [tier: string, percent: number][];
  output: 'text' | 'json' | 'guardrail' | 'patch';
}

const DAY_MS = 86_400_000;

export async function printRecommendations(names: readonly string[], flags: RecommendFlags): Promise<void> {
  const query = await historyQueryFrom(flags);
  const sizing = sizingFrom(flags, query.range);
  await withTracker(await readConfigWithSource(flags), fetchOptionsIn(flags), async (tracker) => {
    const desired = usableState(tracker, 'every source');
    const { baseline, catalog } = desired;
    const subjects = selected(names, flags, baseline, catalog);
    const progress = new Progress();
    const advised = await recommend(subjects, query, sizing, catalog, (done) =>
      progress.show(`Reading the history of ${done} of ${subjects.length} ...`),
    ).finally(() => progress.clear());

    const advices = advised.map(({ advice }) => advice);
    const { prometheus, range } = query;
    const warnings = Array.from(prometheus.warnings, (warning) => `Prometheus warns: ${warning}`);
    const [from, until] = [range.start - range.step, range.end].map((time) =>
      toSeconds(new Date(time * 1000).toISOString()),
    );
    for (const warning of warnings) printNote(warning);
    if (flags.output === 'json') {
      const { percentiles, stepSeconds } = sizing;
      return printJson({
        v: 1,
        prometheus: prometheus.location,
        from,
        until,
        stepSeconds,
        percentiles,
        workloads: advices,
        warnings,
      });
    }
    if (flags.output === 'text') {
      const basis = `From ${formatAge(flags.window)} of history up to ${until}, at ${prometheus.location}.`;
      return void process.stdout.write(formatAdvice(advices, sizing, basis));
    }

    for (const note of advices.flatMap(notesOn)) printNote(note);
    const guardrails = advices.flatMap(guardrailsFrom);
    if (guardrails.length === 0)
      throw new DisplayableError('no workload has enough history; see --window and --min-history');
    if (flags.output === 'guardrail') return void process.stdout.write(guardrails.map(writeYaml).join('---\n'));

    const { patch, left, notes } = await patchFrom(advised, desired);
    printPatch(patch);
    for (const note of notes) printNote(note);
    for (const note of patch || left.length > 0 ? left : ['Git already has the recommended values']) printNote(note);
    process.exitCode = left.length > 0 ? EXIT.drift : EXIT.clean;
  });
}

function selected(names: readonly string[], flags: RecommendFlags, baseline: Baseline, catalog: Catalog): Subject[] {
  const keys = baseline.all().map(({ key }) => key);
  const targets = names.map(splitTarget).map(({ kind, name }) => ({ kinds: kindsNamed(kind, keys), name }));
  const selector = flags.selector === undefined ? undefined : parseSelector(flags.selector);
  const subjects = subjectsIn(baseline, catalog, { namespace: flags.namespace, selector, targets, extra: false });
  const unfound = targets.findIndex((target) => !subjects.some(({ declared }) => isTarget(target, declared.key)));
  if (unfound !== -1) throw new DisplayableError(`no selected workload in Git matches ${quote(names[unfound] ?? '')}`);
  if (subjects.length === 0) throw new DisplayableError('no workload in Git matches the selection');
  return subjects;
}

async function historyQueryFrom(flags: RecommendFlags): Promise<HistoryQuery> {
  const { prometheus: text = '', prometheusTokenFile, prometheusCaFile, timeout, window, until = Date.now() } = flags;
  // Errors never quote the URL, because it may contain a password.
  const url = /^https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (!url) throw new DisplayableError('recommend needs --prometheus, with an http:// or https:// URL');
  const token = prometheusTokenFile && (await readCredentialFile(prometheusTokenFile, 'the token file'));
  if (token && /[^!-~]/.test(token))
    throw new DisplayableError('must contain only the token, on one line', { file: prometheusTokenFile ?? '' });
  const ca = prometheusCaFile && (await readCaFile(prometheusCaFile));

  const labels = (flags.seriesLabel ?? []).map((written): [string, string] => {
    const [, name, value = ''] = /^([A-Za-z_]\w*)=(.*)$/s.exec(written) ?? [];
    if (!name) throw new DisplayableError(`--series-label takes NAME=VALUE, not ${quote(written)}`);
    return [name, value];
  });
  const [step = 1, end = 0] = [flags.step, until].map((milliseconds) => Math.floor(milliseconds / 1000));
  const steps = Math.floor(window / 1000 / step);
  if (steps < 1) throw new DisplayableError('--step is longer than --window');
  const range = { start: end - (steps - 1) * step, end, step };
  return { prometheus: new Prometheus({ url, token, ca, timeoutMs: timeout }), range, labels };
}

function sizingFrom(flags: RecommendFlags, { step }: Range): SizingOptions {
  const percentiles: SizingOptions['percentiles'] = {
    cpu: { requests: flags.cpuRequestPercentile, limits: flags.cpuLimit ? flags.cpuLimitPercentile : undefined },
    memory: { requests: flags.memoryRequestPercentile, limits: flags.memoryLimitPercentile },
  };
  const inverted = RESOURCES.find((each) => percentiles[each].requests > (percentiles[each].limits ?? 100));
  if (inverted) throw new DisplayableError(`--${inverted}-request-percentile is above --${inverted}-limit-percentile`);
  const { window, minHistory = Math.min(DAY_MS, window / 2) } = flags;
  if (minHistory > window) throw new DisplayableError('--min-history is longer than --window');
  return {
    percentiles,
    tierLabel: flags.tierLabel,
    headroom: new Map(flags.headroom),
    stepSeconds: step,
    minHistorySeconds: minHistory / 1000,
  };
}
