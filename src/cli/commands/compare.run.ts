// `driftgate compare`: reads the clusters, snapshots or Git paths that the flags name, and prints how they differ.
import type { DesiredState } from '../../baseline/desired-state.js';
import { HASHED_NAME } from '../../baseline/parse/sops.js';
import { Api } from '../../cluster/client.js';
import type { ClusterOptions } from '../../cluster/kubeconfig.js';
import { BUILT_IN } from '../../compare/schema/catalog.js';
import { isTarget, type Scope, selectsKey, selectsLabels } from '../../drift/scope.js';
import type { SnapshotApi } from '../../etcd/snapshot-api.js';
import { type GroupKind, kindId, namespaceOf, type ObjectKey, objectId } from '../../kube/key.js';
import { parseSelector } from '../../kube/selector.js';
import { toHtml } from '../../output/html/to-html.js';
import { protectedKinds } from '../../policy/drift-policy.js';
import { type Config, readPolicyFiles } from '../../policy/load.js';
import { compareSides } from '../../tools/cluster-compare/compare.js';
import { Expectations } from '../../tools/cluster-compare/expectations.js';
import { comparisonPage, describeSideError, formatComparison } from '../../tools/cluster-compare/output.js';
import { isMachineMade, isSystemNamespace, readObjects, type Wanted } from '../../tools/cluster-compare/read.js';
import {
  aligned,
  gitSide,
  impliedMappings,
  type KeyedObject,
  type Mapping,
  NamespaceMap,
  parseMappings,
  type Side,
  unreadSide,
} from '../../tools/cluster-compare/side.js';
import { readPlatform } from '../../tools/platform/probes.js';
import { DisplayableError } from '../../util/errors.js';
import { quote } from '../../util/text.js';
import type { SourceFlags } from '../flags.js';
import { configure, fetchOptionsIn, usableState, withTracker } from '../session.js';
import { checkSnapshotFlags, type SnapshotFlags, withSnapshots } from '../snapshots.js';
import { kindsNamed, splitTarget } from '../targets.js';
import { EXIT, Progress, printErrors, printJson, wantsColour } from '../terminal.js';

export interface CompareFlags extends SourceFlags, SnapshotFlags, Omit<ClusterOptions, 'context'> {
  context?: string[];
  etcdSnapshot?: string[];
  namespace?: string;
  selector?: string;
  mapNamespace?: string[];
  expected?: string[];
  only?: 'objects' | 'platform';
  knativeNamespace: string;
  output: 'text' | 'json' | 'html';
}

export async function compare(names: readonly string[], flags: CompareFlags): Promise<void> {
  const written = names.map(splitTarget);
  const selector = flags.selector === undefined ? undefined : parseSelector(flags.selector);
  const expectations = new Expectations(await readPolicyFiles(flags.expected ?? [], 'the expected differences'));
  const configuration = configure(flags, await readPolicyFiles(flags.policy ?? []));
  checkSnapshotFlags(flags);
  const read = flags.context || flags.etcdSnapshot ? clusterSides : gitSides;
  const { sides, mappings, named, isDefault } = await read(
    written.map(({ kind }) => kind),
    flags,
    configuration,
  );

  const targets = written.map(({ name }, index) => ({ kinds: named[index] ?? [], name }));
  const scope: Scope = {
    namespace: flags.namespace && sharedName(flags.namespace, mappings),
    selector,
    targets,
    extra: false,
  };
  const found = new Set<number>();
  const selects = (item: KeyedObject): boolean => {
    const isNamed = targets.some((target) => target.name && isTarget(target, item.key));
    if (!selectsKey(scope, item.key) || !selectsLabels(scope, item.object) || !(isNamed || isDefault(item)))
      return false;
    for (const [index, target] of targets.entries()) if (isTarget(target, item.key)) found.add(index);
    return true;
  };
  const hasObjects = flags.only !== 'platform';
  const compared = compareSides({
    ...configuration,
    sides,
    mappings,
    expectations,
    selects: hasObjects ? selects : undefined,
  });
  const { comparison } = compared;
  const { objects, different, platform, errors } = comparison.summary;
  // A comparison of nothing must not be reported as "no difference".
  if (hasObjects && errors === 0) {
    const unfound = names.find((_, index) => !found.has(index));
    if (unfound) throw new DisplayableError(`no side has ${quote(unfound)}`);
    if (objects === 0) throw new DisplayableError('no side has an object that is selected');
  }

  if (flags.output === 'json') printJson(comparison);
  else
    process.stdout.write(
      flags.output === 'html' ? await toHtml(comparisonPage(compared)) : formatComparison(comparison, wantsColour()),
    );
  printErrors(comparison.errors.map(describeSideError), flags.output);
  process.exitCode = errors > 0 ? EXIT.error : different + platform > 0 ? EXIT.drift : EXIT.clean;
}

interface Sides {
  sides: Side[];
  mappings: Mapping[];
  /** The kinds that each KIND argument resolves to. */
  named: GroupKind[][];
  /** Whether the object is compared without being named on the command line. */
  isDefault(item: KeyedObject): boolean;
}

async function gitSides(kindWords: readonly string[], flags: CompareFlags, config: Config): Promise<Sides> {
  const { sources } = config;
  const [first] = sources;
  const configs = flags.repo && first ? (flags.path ?? []).map((path) => ({ ...first, name: path, path })) : sources;
  if (configs.length < 2) {
    throw new DisplayableError(
      'compare needs two or more of --context, of --path with --repo, or of GitSources under --policy',
    );
  }
  if (flags.only === 'platform')
    throw new DisplayableError('only clusters have a platform; give two or more of --context');
  const given = parseMappings(flags.mapNamespace ?? [], distinct(configs.map(({ name }) => name)));
  const sides = await Promise.all(
    configs.map((source) =>
      readEverySource({ ...config, sources: [source] }, flags).then(
        (desired) => gitSide(source.name, desired),
        (error: unknown) => unreadSide(source.name, 'source', error),
      ),
    ),
  );
  const keys = sides.flatMap(({ objects }) => objects.map(({ key }) => key));
  return {
    sides,
    mappings: given.length > 0 ? given : impliedMappings(sides),
    named: kindWords.map((word) => kindsNamed(word, keys)),
    isDefault: () => true,
  };
}

async function clusterSides(kindWords: readonly string[], flags: CompareFlags, config: Config): Promise<Sides> {
  const { policies, sources } = config;
  const { etcdSnapshot: files = [], context: contexts = [] } = flags;
  const names = distinct([...files, ...contexts]);
  if (names.length < 2) {
    const sides = files.length > 0 ? '--etcd-snapshot and --context' : '--context';
    throw new DisplayableError(`compare needs two or more of ${sides}; \`driftgate diff\` compares one with Git`);
  }
  const mappings = parseMappings(flags.mapNamespace ?? [], names);
  const desired = sources.length > 0 ? await readEverySource(config, flags) : undefined;
  const baseline = desired?.baseline;
  const inGit = desired && declaredKeys(desired, mappings);
  const namespace = flags.namespace && sharedName(flags.namespace, mappings);
  const namespaces = namespace
    ? [namespace]
    : inGit && [...new Set([...inGit.values()].flatMap((key) => namespaceOf(key) || []))];
  const wanted: Wanted = { policies, baseline, kindWords, namespaces };

  const read = await withSnapshots(files, flags, (snapshots) => {
    let done = 0;
    // The line would overwrite a login plugin's prompt, so it waits until every cluster has answered.
    const connecting = new Set(names);
    const readOne = async (name: string, index: number): ReturnType<typeof readCluster> => {
      const onAnswer = (): void => void connecting.delete(name);
      const side = await readCluster(name, snapshots[index], flags, wanted, new NamespaceMap(mappings, name), onAnswer);
      onAnswer();
      done++;
      return side;
    };
    return new Progress().during(
      () => (connecting.size > 0 ? undefined : `Reading ${done} of ${names.length} clusters ...`),
      () => Promise.all(names.map(readOne)),
    );
  });
  // Quotas are compared as part of the platform.
  const kinds = protectedKinds(policies).filter((id) => id !== 'ResourceQuota' || flags.only === 'objects');
  const isDefault = ({ key, object }: KeyedObject): boolean =>
    inGit
      ? inGit.has(objectId(key)) ||
        (!namespaceOf(key) && baseline?.find(key) !== undefined) ||
        inGit.has(objectId({ ...key, name: key.name.replace(HASHED_NAME, '') }))
      : (kindWords.length > 0 || kinds.includes(kindId(key))) &&
        !isMachineMade(key, object) &&
        (namespace !== undefined || !isSystemNamespace(namespaceOf(key)));
  return {
    sides: read.map(({ side }) => side),
    mappings,
    named: kindWords.map((_, index) => read.flatMap(({ named }) => named[index] ?? [])),
    isDefault,
  };
}

/** Accepts a mapped namespace under either of its names. */
function sharedName(namespace: string, mappings: readonly Mapping[]): string {
  return mappings.find(({ from }) => from === namespace)?.to ?? namespace;
}

function declaredKeys(desired: DesiredState, mappings: readonly Mapping[]): Map<string, ObjectKey> {
  const map = new NamespaceMap(
    mappings.map(({ from, to }) => ({ from, to })),
    '',
  );
  const keys = Array.from(aligned(gitSide('Git', desired), map).objects.values(), ({ key }) => key);
  return new Map(keys.map((key) => [objectId(key), key]));
}

async function readCluster(
  name: string,
  snapshot: SnapshotApi | undefined,
  flags: CompareFlags,
  wanted: Wanted,
  map: NamespaceMap,
  onAnswer: () => void,
): Promise<{ side: Side; named: GroupKind[][] }> {
  let api: Api | undefined;
  try {
    api = snapshot ?? (await Api.require({ ...flags, context: name }));
    await api.call('GET', '/version');
    onAnswer();
    const warnings = [...(snapshot?.warnings ?? [])];
    const probe = {
      api,
      knativeNamespace: flags.knativeNamespace,
      namespaces: wanted.namespaces?.flatMap((each) => map.own(each)),
      sharedName: (own: string) => (wanted.namespaces || !isSystemNamespace(own) ? map.shared(own) : undefined),
      isBrief: false,
      isSnapshot: snapshot !== undefined,
      warn: (message: string) => warnings.push(message),
    };
    const [read, facts] = await Promise.all([
      flags.only === 'platform' ? undefined : readObjects(api, wanted, map),
      flags.only === 'objects' ? undefined : readPlatform(probe),
    ]);
    const side: Side = {
      summary: { name, ...(snapshot ? { snapshot: snapshot.origin } : { location: api.location }), compared: true },
      isCluster: true,
      catalog: read?.catalog ?? BUILT_IN,
      objects: read?.objects ?? [],
      platform: facts?.platform,
      errors: [...(read?.errors ?? []), ...(facts?.errors ?? [])],
      warnings,
    };
    return { side, named: read?.named ?? [] };
  } catch (error) {
    return { side: unreadSide(name, 'unreachable', error, api?.location), named: [] };
  } finally {
    api?.close();
  }
}

function readEverySource(config: Config, flags: CompareFlags): Promise<DesiredState> {
  return withTracker(config, fetchOptionsIn(flags), async (tracker) => usableState(tracker, 'every source'));
}

function distinct(names: readonly string[]): readonly string[] {
  const twice = names.find((name, index) => names.indexOf(name) !== index);
  if (twice !== undefined) throw new DisplayableError(`${quote(twice)} is given twice`);
  return names;
}
