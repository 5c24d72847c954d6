// `driftgate check`: validates policies and manifests without a cluster.
import { existsSync } from 'node:fs';
import { anchorIn } from '../../baseline/anchor.js';
import type { AppState } from '../../baseline/apps.js';
import { conflictError } from '../../baseline/baseline.js';
import {
  type Declared,
  describeRevision,
  renderingOf,
  type Skipped,
  type Snapshot,
  type SourceRevision,
} from '../../baseline/declared.js';
import { filesReadBy } from '../../baseline/declared-files.js';
import type { DesiredState } from '../../baseline/desired-state.js';
import type { Followed } from '../../baseline/discover/checkout.js';
import { AppRepository, type Keep } from '../../baseline/discover/repository.js';
import type { FetchOptions } from '../../baseline/fetch/fetcher.js';
import { misspeltManifests } from '../../baseline/misspelt-kinds.js';
import { WorkingCopy } from '../../baseline/past/working-copy.js';
import { Tracker } from '../../baseline/tracker.js';
import { withResource } from '../../drift/findings.js';
import type { FoundViolation } from '../../drift/report.js';
import { violationsInGit } from '../../guardrails/evaluate.js';
import { kindId, type ObjectKey, objectId } from '../../kube/key.js';
import { isNeverSent, type KindName } from '../../kube/kind-names.js';
import { code, comment, listed } from '../../output/markdown.js';
import { type Alert, alertOfViolation, sarifOf } from '../../output/sarif.js';
import { describeFoundViolation } from '../../output/wording.js';
import { policyFor } from '../../policy/drift-policy.js';
import { type Config, nameAndMode } from '../../policy/load.js';
import { namedKindProblems } from '../../policy/named-kinds.js';
import { describeWarning, policyWarnings } from '../../policy/warnings.js';
import { DisplayableError, describeProblem, type FileProblem, formatPlace } from '../../util/errors.js';
import { packageVersion } from '../../util/files.js';
import { stringifyJson } from '../../util/json.js';
import { maskUrlCredentials } from '../../util/redact.js';
import { plural } from '../../util/text.js';
import { checkoutOf, keeping, requireCheckout, uncommittedWarning, type WorkTreeFlags } from '../checkout.js';
import { Loading } from '../loading.js';
import { fetchOptionsIn, readConfig } from '../session.js';
import { EXIT, printErrors, printJson, printLines } from '../terminal.js';

export interface CheckFlags extends WorkTreeFlags {
  output: 'text' | 'json' | 'markdown' | 'sarif';
}

interface Contents {
  objects: number;
  protected: number;
  /** Kinds in the source that no policy protects. */
  unprotectedKinds: string[];
  /** Those of them that no policy could protect. */
  scanOnlyKinds: string[];
  /** Protected kinds of which only a cluster can tell whether they exist. */
  unconfirmedKinds: string[];
  /** The kustomizations and charts that were rendered. */
  rendered: string[];
  skipped: readonly Skipped[];
  warnings: readonly FileProblem[];
}

interface AppReport extends Contents, Pick<AppState, 'tool' | 'problem'>, Partial<Omit<SourceRevision, 'name'>> {
  kind: string;
  namespace: string;
  name: string;
  basis: NonNullable<AppState['basis']> | 'none';
}

/** What was found for one cluster, or for the sources that were given. */
interface Checked {
  /** The paths that discovery began at. Undefined if it is off. */
  entry?: string;
  sources: (SourceRevision & Contents)[];
  apps: AppReport[];
  violations: { violation: FoundViolation; alert: Alert }[];
  errors: string[];
  customKinds: KindName[];
  /** Every file that was read. */
  files: string[];
}

export async function check(flags: CheckFlags): Promise<void> {
  const config = await readConfig({ ...flags, discover: false });
  const { results, unreached } = await keeping(async (keep) => {
    const loading = new Loading();
    const { onProgress } = loading;
    const options = { ...fetchOptionsIn(flags), checkout: await workTreeOf(flags, keep), onProgress };
    if (flags.discover) return loading.during(() => checkRepository(config, flags, options, keep));
    const tracker = keep(await Tracker.open(config, options));
    await loading.during(() => tracker.refresh());
    return { results: [resultOf(tracker)], unreached: [] };
  });
  const uncommitted = await uncommittedWarning(
    checkoutOf(flags),
    flags,
    new Set(results.flatMap(({ files }) => files)),
  );

  const [policies, guardrails] = [config.policies.map(nameAndMode), config.guardrails.map(nameAndMode)];
  const kinds = namedKindProblems(
    config,
    results.flatMap(({ customKinds }) => customKinds),
  );
  const warnings = [...policyWarnings(config.policies), ...kinds.warnings];
  const sources = results.flatMap(({ entry, sources }) => sources.map((source) => ({ ...source, entry })));
  const apps = results.flatMap(({ entry, apps }) => apps.map((app) => ({ ...app, entry })));
  const flaws = new Set([...sources, ...apps].flatMap((each) => each.warnings.map(describeProblem)));
  const warningTexts = [...warnings.map(describeWarning), ...flaws, ...(uncommitted ? [uncommitted] : [])];
  const warningLines = warningTexts.map((text) => `Warning: ${text}`);
  // Clusters that share a base share its violations.
  const found = [
    ...new Map(
      results.flatMap((each) => each.violations).map((each) => [stringifyJson(each.violation), each]),
    ).values(),
  ];
  const violations = found.map(({ violation }) => violation);
  const errors = results
    .flatMap(({ entry, errors }) => errors.map((error) => (results.length > 1 ? `${entry}: ${error}` : error)))
    .concat(kinds.errors.map(describeWarning))
    .map(maskUrlCredentials);
  process.exitCode = errors.length > 0 ? EXIT.error : violations.length > 0 ? EXIT.drift : EXIT.clean;

  const names = (documents: typeof policies): string =>
    documents.map(({ name, mode }) => `${name} (${mode})`).join(', ');
  const failures = [
    ...(violations.length > 0 ? [plural(violations.length, 'violation')] : []),
    ...(errors.length > 0 ? [plural(errors.length, 'error')] : []),
  ];
  const passed = warningLines.length > 0 ? `OK, but with ${plural(warningLines.length, 'warning')}` : 'OK';
  const verdict = failures.length > 0 ? `FAILED: ${failures.join(', ')}` : passed;
  // A report on nothing would only hide the errors.
  if (sources.length === 0 && errors.length > 0) return printErrors(errors, 'none');
  if (flags.output === 'json')
    printJson({ v: 1, policies, guardrails, sources, apps, unreached, violations, warnings, errors, uncommitted });
  else if (flags.output === 'sarif') {
    printJson(
      sarifOf(
        found.map(({ alert }) => alert),
        { errors, warnings: warningTexts },
        packageVersion(),
      ),
    );
  } else if (flags.output === 'markdown') {
    const checked = [...new Set(sources.map(describeRevision))].join(', ') || 'only the policies';
    const parts = [
      ...listed('Errors', errors),
      ...listed('Violations', violations.map(describeFoundViolation)),
      ...listed('Warnings', warningTexts),
      ...listed("Not checked, since no cluster's apps lead to it", unreached),
    ];
    process.stdout.write(comment(`## driftgate: ${verdict}\n\nChecked ${code(checked)}.\n`, parts));
  } else {
    printLines([
      `Policies, in matching order: ${names(policies)}`,
      ...(guardrails.length > 0 ? [`Guardrails: ${names(guardrails)}`] : []),
      ...(sources.length > 0 ? results.flatMap(resultLines) : ['No source: only the policies were checked.']),
      ...unreached.map((file) => `Not checked, since no cluster's apps lead to it: ${file}`),
      ...violations.map(describeFoundViolation),
      ...warningLines,
      ...errors.map((error) => `Error: ${error}`),
      verdict,
    ]);
  }
  // A code host shows only the results of a SARIF file.
  if (flags.output === 'sarif') printErrors(warningLines, flags.output);
  printErrors(errors, flags.output);
}

/** A plain directory is always read as it is. */
async function workTreeOf(flags: CheckFlags, keep: Keep): Promise<FetchOptions['checkout']> {
  if (!flags.workTree || (flags.repo && !checkoutOf(flags) && existsSync(flags.repo))) return undefined;
  const copy = keep(await WorkingCopy.open(requireCheckout(flags, '--work-tree')));
  const tree = await copy.treeAt(await copy.commitWorkTree(), await copy.branchOf('HEAD'));
  // The commit is gone when the command ends, so it is not shown.
  return { path: copy.root, tree: { ...tree, revision: { ...tree.revision, revision: undefined } } };
}

async function checkRepository(
  config: Config,
  flags: CheckFlags,
  options: FetchOptions,
  keep: Keep,
): Promise<{ results: Checked[]; unreached: string[] }> {
  const [given, ...others] = config.sources;
  if (!flags.repo || !given) throw new DisplayableError('--discover needs --repo here, since check reads no cluster');
  const repository = new AppRepository(given, options, keep);
  const { clusters, appFiles } = flags.path ? { clusters: [flags.path], appFiles: [] } : await repository.entryPoints();
  const results: Checked[] = [];
  // With no app in a plain file, a chart may still render some.
  for (const path of clusters.length > 0 ? clusters : [['']]) {
    const followed = await repository.follow(path, { ...config, sources: results.length === 0 ? others : [] });
    const result = resultOf(followed.tracker, followed, followed.tracker.sourceNamed(given.name)?.location);
    if (result.apps.length === 0 && result.errors.length === 0)
      result.errors.push('found no Application, Kustomization or HelmRelease; name their directory with --path');
    results.push({ ...result, entry: followed.entry });
  }
  const read = new Set(results.flatMap((each) => each.files));
  return { results, unreached: appFiles.filter((file) => !read.has(file)) };
}

/** `location` is that of the repository in which the apps were found. */
function resultOf({ current: desired, errors }: Tracker, followed?: Followed, location?: string): Checked {
  const unexpected = errors.find((error) => !(error instanceof DisplayableError));
  if (unexpected) throw unexpected;
  const { baseline, apps, catalog } = desired;
  const sources = baseline.snapshots
    .filter(({ source }) => !apps.named(source.name))
    .map((snapshot) => ({ ...snapshot.source, ...contentsOf(snapshot, desired) }));
  const isHere = ({ source }: Declared): boolean => !followed?.elsewhere.has(source.name);
  const conflicts = baseline.conflicts.filter(
    ({ used, ignored }) => apps.named(ignored.source.name) && isHere(used) && isHere(ignored),
  );

  return {
    sources,
    apps: apps.all.map((app) => reportOnApp(app, desired)),
    violations: violationsOf(desired, location),
    errors: [
      ...errors.map((error) => (error as DisplayableError).message),
      ...sources.flatMap((source) =>
        source.objects > 0 || baseline.snapshotNamed(source.name)?.errors?.length
          ? []
          : `the source ${source.location} contains no manifests`,
      ),
      ...baseline.snapshots.flatMap(({ source, manifests }) =>
        Array.from(misspeltManifests(manifests, catalog).values(), ({ message }) =>
          apps.named(source.name) ? `${source.name}: ${message}` : message,
        ),
      ),
      ...apps.all.flatMap(({ id, basis, problem }) => (basis ? [] : `${id} has no baseline: ${problem}`)),
      ...conflicts.map((conflict) => conflictError(conflict, apps).message),
      ...(followed?.problems ?? []),
    ],
    customKinds: catalog.describedKinds(),
    files: baseline.snapshots.flatMap(filesReadBy),
  };
}

/** Where an app and a source both declare an object, the app's has the patches and variables that a cluster gets. */
function violationsOf(desired: DesiredState, location: string | undefined): Checked['violations'] {
  const { baseline, apps, guardrails, catalog } = desired;
  const anchor = anchorIn(desired, location);
  const ofApps = apps.all.flatMap(({ id }) => baseline.objectsOf(id));
  const ids = new Set(ofApps.map(({ key }) => objectId(key)));
  return [...baseline.all().filter(({ key }) => !ids.has(objectId(key))), ...ofApps].flatMap((declared) =>
    withResource(declared.key, violationsInGit(declared, guardrails, catalog)).map((violation) => ({
      violation,
      alert: alertOfViolation(violation, anchor(declared, violation)),
    })),
  );
}

function reportOnApp({ id, tool, key, basis, problem }: AppState, desired: DesiredState): AppReport {
  const snapshot = basis && desired.baseline.snapshotNamed(id);
  const { kind, namespace, name } = key;
  return {
    ...snapshot?.source,
    tool,
    kind,
    namespace,
    name,
    basis: basis ?? 'none',
    problem,
    ...contentsOf(snapshot, desired),
  };
}

function contentsOf(snapshot: Snapshot | undefined, { baseline, policies, catalog }: DesiredState): Contents {
  const objects = snapshot ? baseline.objectsOf(snapshot.source.name) : [];
  const misspelt = misspeltManifests(objects, catalog);
  const keys = objects.flatMap((each) => (misspelt.has(each) ? [] : each.key));
  const isProtected = (key: ObjectKey): boolean => !isNeverSent(key) && policyFor(policies, key) !== undefined;
  const kindsOf = (test: (key: ObjectKey) => boolean): string[] => [...new Set(keys.filter(test).map(kindId))].sort();
  return {
    objects: objects.length,
    protected: keys.filter(isProtected).length,
    unprotectedKinds: kindsOf((key) => !isProtected(key)),
    scanOnlyKinds: kindsOf(isNeverSent),
    unconfirmedKinds: kindsOf((key) => isProtected(key) && !catalog.kind(key)),
    rendered: [...new Set(snapshot?.manifests.flatMap((each) => renderingOf(each)?.entry ?? []))],
    skipped: snapshot?.files?.skipped ?? [],
    warnings: snapshot?.warnings ?? [],
  };
}

function resultLines({ entry, sources, apps }: Checked): string[] {
  const counts = (contents: Contents): string =>
    `${plural(contents.objects, 'object')}, ${contents.protected} protected`;
  const kindLines = (lead: string, ids: string[]): string[] => (ids.length > 0 ? [`  ${lead}: ${ids.join(', ')}`] : []);
  const skippedLines = ({ skipped }: Contents): string[] =>
    skipped.map((each) => `  skipped ${formatPlace(each)}: ${each.reason}`);
  return [
    ...(entry === undefined ? [] : [`Starting from ${entry}:`]),
    ...sources.flatMap((source) => [
      `Source ${describeRevision(source)}: ${counts(source)}`,
      ...kindLines(
        'no policy names',
        source.unprotectedKinds.filter((id) => !source.scanOnlyKinds.includes(id)),
      ),
      ...kindLines('no webhook sees, so only scans cover', source.scanOnlyKinds),
      ...kindLines('protected only if the cluster serves', source.unconfirmedKinds),
      ...source.rendered.map((file) => `  rendered ${file}`),
      ...skippedLines(source),
    ]),
    ...apps.flatMap(({ location, ...app }) => [
      `${app.kind} ${app.namespace}/${app.name}: ${location ? `${app.basis} from ${describeRevision({ ...app, location })}, ${counts(app)}` : 'no baseline'}`,
      ...(location && app.problem && !app.skipped.some(({ reason }) => reason === app.problem)
        ? [`  ${app.problem}`]
        : []),
      ...skippedLines(app),
    ]),
  ];
}
