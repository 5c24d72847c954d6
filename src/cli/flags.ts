// Flags that several commands share, and their parsers.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { NANOS_PER_UNIT, parseQuantity } from '../kube/quantity.js';
import { MODES, type Mode, RELEASE_NAME } from '../policy/documents.js';
import type { ServiceName } from '../registration/destination.js';
import { parseDuration } from '../util/duration.js';

export interface SourceFlags {
  discover?: boolean;
  app?: string;
  helm?: boolean;
  allowHost?: string[];
  credentials?: string[];
  cache?: boolean;
  cacheDir?: string;
  repo?: string;
  ref?: string;
  path?: string[];
  defaultNamespace?: string;
  releaseName?: string;
  values?: string[];
  fetch?: boolean;
  tokenFile?: string;
  sshKeyFile?: string;
  knownHostsFile?: string;
  policy?: string[];
  mode?: Mode;
}

export function addSourceFlags(command: Command): Command {
  return addRepositoryFlags(command)
    .option('--cache-dir <dir>', 'where renderings and charts are kept (default: ~/.cache/driftgate/cache)', nonEmpty)
    .option('--no-cache', 'neither read nor write that cache');
}

/** The server takes only these, since it keeps its renderings in memory. */
export function addRepositoryFlags(command: Command): Command {
  return command
    .option('--repo <url|dir>', 'a Git repository (read at a commit), or a plain directory', nonEmpty)
    .option('--ref <ref>', "branch, tag or commit (default: the repository's HEAD)", nonEmpty)
    .option('--path <path>', 'read only this directory or file of the repository; repeatable', collect)
    .option(
      '--default-namespace <name>',
      'the namespace for manifests that have none (default: default)',
      namespaceName,
    )
    .option('--release-name <name>', "the release name for a Helm chart (default: the chart's name)", releaseName)
    .option('--values <file>', 'a Helm values file in the repository; repeatable', collect)
    .option('--fetch', "fetch the repository's chart dependencies, remote bases and submodules too")
    .option('--token-file <file>', 'a file with the token for an https:// repository', nonEmpty)
    .option('--ssh-key-file <file>', 'the private key for an SSH repository', nonEmpty)
    .option('--known-hosts-file <file>', 'the known_hosts file for an SSH repository', nonEmpty)
    .option('--policy <file|dir>', 'DriftPolicy, GitSource and Guardrail documents; repeatable', collect)
    .option('--allow-host <glob>', 'fetch repositories, charts and artifacts only from this host; repeatable', collect)
    .option('--credentials <file>', 'a file that lists credentials by URL prefix; repeatable', collect);
}

export function addDiscoveryFlags(command: Command): Command {
  return command
    .option('--discover', "find the cluster's Argo CD and Flux apps (default: if no source is given)")
    .option('--no-discover', 'use only the sources that are given');
}

/** For commands that can be limited to one app, and can include plain Helm releases. */
export function addAppFlags(command: Command): Command {
  return addDiscoveryFlags(command)
    .option('--app <[namespace/]name>', 'only the objects of this app or GitSource', nonEmpty)
    .option('--helm', 'find plain Helm releases too, which needs the right to list Secrets');
}

/** Each command adds `--context` itself, because some take several. */
export function addKubeconfigFlags(command: Command): Command {
  return command
    .option(
      '--kubeconfig <file>',
      'the kubeconfig file (default: $KUBECONFIG, ~/.kube/config, or in-cluster)',
      nonEmpty,
    )
    .option('--as <user>', 'impersonate this user or service account', nonEmpty)
    .option('--as-group <group>', 'impersonate this group too; repeatable', collect);
}

export function knativeOption(): Option {
  return new Option('--knative-namespace <name>', 'where Knative Serving is installed').argParser(namespaceName);
}

export function addClusterFlags(command: Command): Command {
  return addKubeconfigFlags(command).option('--context <name>', 'the kubeconfig context', nonEmpty);
}

export function addContextsFlags(command: Command): Command {
  return addKubeconfigFlags(command).option('--context <name>', 'a kubeconfig context; repeatable', collect);
}

export function addSelectionFlags(command: Command): Command {
  return command
    .argument('[KIND/NAME...]', 'only these objects; KIND alone selects all of that kind')
    .option('-n, --namespace <name>', 'only this namespace', namespaceName)
    .option('-l, --selector <labels>', 'only objects with these labels, in Git or in the cluster', nonEmpty);
}

export function addScanFlags(command: Command): Command {
  addClusterFlags(addAppFlags(addSourceFlags(addSelectionFlags(command).addOption(serverDryRunOption()))));
  return command.addOption(knativeOption());
}

export function serverDryRunOption(): Option {
  return new Option('--no-server-dry-run', 'never send the API server a dry run to settle a doubtful difference');
}

export function addRegistrationFlags(command: Command): Command {
  return command
    .option('--cert-dir <dir>', 'the directory of tls.crt, tls.key and ca.crt; generated if empty', nonEmpty, 'certs')
    .option(
      '--exclude-namespace <name>',
      'exclude this namespace from the webhooks, like kube-system; repeatable',
      collect,
    )
    .option('--namespace-selector <labels>', 'only namespaces with these labels, written as for kubectl -l', nonEmpty)
    .option('--no-mutation', 'omit the mutating webhooks, which disables annotations and break-glass');
}

export function branchOption(): Option {
  return new Option('--branch <name>', 'commit the patch on this new branch of the checkout').argParser(nonEmpty);
}

export function extraOption(): Option {
  return new Option('--extra', 'also report objects that have GitOps markers but are not in Git');
}

export function modeOption(): Option {
  return new Option('--mode <mode>', 'override the mode of every policy and guardrail').choices(MODES);
}

export function outputOption(...formats: string[]): Option {
  return new Option('-o, --output <format>', 'output format').choices(formats).default(formats[0]);
}

export function addExample(command: Command, ...lines: string[]): Command {
  return command.addHelpText('after', `\nExample:\n${lines.map((line) => `  ${line}`).join('\n')}`);
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, nonEmpty(value)];
}

/** Rejects an empty value, which is usually an unset shell variable. */
export function nonEmpty(value: string): string {
  if (value === '') throw new InvalidArgumentError('Expected a value.');
  return value;
}

export function namespaceName(value: string): string {
  if (!/^[a-z\d](?:[a-z\d-]{0,61}[a-z\d])?$/.test(value)) throw new InvalidArgumentError('Expected a namespace name.');
  return value;
}

function releaseName(value: string): string {
  if (!RELEASE_NAME.test(value)) throw new InvalidArgumentError('Expected a release name.');
  return value;
}

export function port(value: string): number {
  if (!/^\d{1,5}$/.test(value) || Number(value) > 65_535) throw new InvalidArgumentError('Expected 0 to 65535.');
  return Number(value);
}

export function count(value: string): number {
  if (!/^[1-9]\d{0,8}$/.test(value)) throw new InvalidArgumentError('Expected a whole number above zero.');
  return Number(value);
}

export function byteSize(value: string): number {
  const bytes = Number((parseQuantity(value) ?? 0n) / NANOS_PER_UNIT);
  if (bytes < 1024) throw new InvalidArgumentError('Expected a size of 1Ki or more, such as 100Mi.');
  return bytes;
}

export function duration(min: string, max: string): (value: string) => number {
  return (value) => {
    const milliseconds = parseDuration(value) ?? -1;
    if (milliseconds >= (parseDuration(min) ?? 0) && milliseconds <= (parseDuration(max) ?? 0)) return milliseconds;
    throw new InvalidArgumentError(`Expected a duration from ${min} to ${max}, such as 30s.`);
  };
}

export function durationOption(
  flags: string,
  description: string,
  [min, fallback, max]: [string, string, string],
): Option {
  return new Option(flags, description).argParser(duration(min, max)).default(parseDuration(fallback), fallback);
}

export function objectName(value: string): string {
  if (!/^[a-z\d](?:[a-z\d.-]{0,251}[a-z\d])?$/.test(value))
    throw new InvalidArgumentError("Expected an object's name.");
  return value;
}

export function serviceName(value: string): ServiceName {
  const [, namespace, name, number = '443'] = /^([a-z\d-]{1,63})\/([a-z\d-]{1,63})(?::(\d+))?$/.exec(value) ?? [];
  if (!namespace || !name) throw new InvalidArgumentError('Expected NAMESPACE/NAME, or NAMESPACE/NAME:PORT.');
  return { namespace, name, port: port(number) };
}

/** Applies the API server's rules for a webhook URL. */
export function webhookUrl(value: string): string {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  if (url?.protocol !== 'https:' || url.username || url.password || url.search || url.hash) {
    throw new InvalidArgumentError('Expected an https:// URL with no credentials, query or fragment.');
  }
  if (/\/(?:validate|mutate)\/?$/.test(url.pathname)) {
    throw new InvalidArgumentError('Expected the base URL; /validate and /mutate are added to it.');
  }
  return url.href.replace(/\/+$/, '');
}

/** Parses a time, or a duration before now. A time with no zone is UTC, like the audit log. */
export function pointInTime(value: string): number {
  const ago = parseDuration(value);
  if (ago !== undefined) return Date.now() - ago;
  const [, day, clock = '00:00', zone = 'Z'] =
    /^(\d{4}-\d\d-\d\d)(?:[T ]([\d:.]{5,18})(Z|[+-]\d\d:\d\d)?)?$/.exec(value) ?? [];
  const time = Date.parse(`${day}T${clock}${zone}`);
  if (!day || Number.isNaN(time) || !new Date(day).toISOString().startsWith(day)) {
    throw new InvalidArgumentError('Expected a time, such as 2026-01-05T09:00:00Z, or a duration, such as 2h.');
  }
  return time;
}

/** Accepts `20` or `20%`. */
export function percent(max: number): (value: string) => number {
  return (value) => {
    const number = /^\d{1,4}(?:\.\d{1,4})?%?$/.test(value) ? Number.parseFloat(value) : Infinity;
    if (number > max) throw new InvalidArgumentError(`Expected a percentage from 0 to ${max}.`);
    // A bare 0.2 more likely means 20% than 0.2%.
    if (number > 0 && number < 1 && !value.endsWith('%')) {
      throw new InvalidArgumentError(
        `Expected a percentage: write ${Number((number * 100).toFixed(2))}, or ${value}%.`,
      );
    }
    return number;
  };
}
