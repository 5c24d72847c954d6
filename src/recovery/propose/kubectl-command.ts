// Checks a kubectl command line, and rewrites it as a server-side dry run.

import { basename } from 'node:path';
import { DisplayableError } from '../../util/errors.js';
import { quote } from '../../util/text.js';

/** Where a command points. kubectl and driftgate have these flags in common. */
export interface Destination {
  namespace?: string;
  context?: string;
  kubeconfig?: string;
}

export interface KubectlCommand extends Destination {
  program: string;
  /** Such as `scale`, or `set image`. */
  verb: string[];
  /** Everything else but the destination. */
  rest: string[];
}

/** By verb: its subcommands, with '' for none. After `create`, any other word would run a plugin. */
const VERBS = new Map<string, readonly string[] | undefined>([
  ['set', ['image', 'env', 'resources', 'selector', 'serviceaccount', 'sa', 'subject']],
  ['rollout', ['undo']],
  ['apply', ['']],
  [
    'create',
    ['', 'clusterrole', 'clusterrolebinding', 'configmap', 'cm', 'cronjob', 'cj', 'deployment', 'deploy', 'ingress']
      .concat(['ing', 'job', 'namespace', 'ns', 'poddisruptionbudget', 'pdb', 'priorityclass', 'pc', 'quota', 'role'])
      .concat(['resourcequota', 'rolebinding', 'service', 'svc', 'serviceaccount', 'sa']),
  ],
  ...['scale', 'patch', 'label', 'annotate', 'replace', 'delete', 'expose', 'autoscale'].map(
    (verb): [string, undefined] => [verb, undefined],
  ),
]);

const INSTEAD = new Map([
  ['edit', 'use `driftgate propose KIND/NAME`'],
  ['rollout restart', 'a restart changes nothing in Git, and the gate admits it'],
  ['create secret', 'a Secret never goes into a patch'],
]);

const DESTINATION = ['namespace', 'context', 'kubeconfig'] as const;
/** These take a value and may come before the verb. */
const GLOBAL_FLAGS = ['as', 'as-group', 'as-uid', 'request-timeout', 'v'];
const SHORTHANDS: Record<string, string> = { n: 'namespace', s: 'server', i: 'interactive', v: 'v', h: 'help' };
const CONNECTION =
  /^(?:server|cluster|user|username|password|token|client-.*|certificate-authority|.*tls.*|kuberc|cache-dir)$/;
const NO_DRY_RUN = /^(?:dry-run|raw|local|edit|interactive|list|help|)$/;

/** `ours` is what driftgate's own flags say. */
export function parseKubectl([program = '', ...args]: readonly string[], ours: Destination): KubectlCommand {
  if (basename(program) !== 'kubectl')
    throw new DisplayableError(`propose takes one KIND/NAME, or a kubectl command after --, not ${quote(program)}`);
  const destination: Destination = { namespace: ours.namespace, context: ours.context, kubeconfig: ours.kubeconfig };
  const [words, globals]: [string[], string[]] = [[], []];
  const queue = args.filter((arg) => arg !== '--dry-run=server');
  for (let arg = queue.shift(); arg !== undefined; arg = queue.shift()) {
    const flag = flagIn(arg);
    const shared = DESTINATION.find((name) => name === flag?.name);
    if (flag && CONNECTION.test(flag.name))
      throw new DisplayableError(`propose does not take kubectl's --${flag.name}; use --context or --kubeconfig`);
    if (flag && NO_DRY_RUN.test(flag.name))
      throw new DisplayableError(`propose runs kubectl as a server-side dry run, so it cannot take --${flag.name}`);
    if (!flag || !(shared || GLOBAL_FLAGS.includes(flag.name))) {
      words.push(arg);
      continue;
    }
    const value = flag.value ?? queue.shift();
    if (!value) throw new DisplayableError(`kubectl's --${flag.name} needs a value`);
    if (shared && (ours[shared] ?? value) !== value) {
      const both = `${quote(ours[shared] ?? '')} for driftgate and ${quote(value)} for kubectl`;
      throw new DisplayableError(`--${shared} is ${both}; give it once`);
    }
    if (shared) destination[shared] = value;
    else globals.push(`--${flag.name}=${value}`);
    if (flag.switches) words.push(`-${flag.switches}`);
  }
  const verb = verbIn(words);
  return { program, verb, rest: [...globals, ...words.slice(verb.length)], ...destination };
}

/** Reads a flag as kubectl does: `_` stands for `-`, and switches may come in front of a shorthand, as in `-Rn shop`. */
function flagIn(arg: string): { name: string; value?: string; switches?: string } | undefined {
  const [, long, value] = /^--([\w-]*)(?:=(.*))?$/s.exec(arg) ?? [];
  if (long !== undefined) return { name: long.replaceAll('_', '-'), value };
  const [, switches, letter = '', attached] = /^-([RAw]*)(\w)=?(.*)$/s.exec(arg) ?? [];
  const name = SHORTHANDS[letter];
  return name ? { name, value: attached || undefined, switches } : undefined;
}

function verbIn([verb = '', next = '']: readonly string[]): string[] {
  if (verb === '' || verb.startsWith('-'))
    throw new DisplayableError('the kubectl command must start with its verb, as in `kubectl set image ...`');
  const subcommands = VERBS.get(verb);
  const subcommand = subcommands && !next.startsWith('-') ? next : '';
  const words = [verb, subcommand].filter(Boolean);
  if (VERBS.has(verb) && (!subcommands || subcommands.includes(subcommand))) return words;
  const verbs = [...VERBS.keys()].map((each) => (each === 'rollout' ? 'rollout undo' : each)).sort();
  const instead = INSTEAD.get(words.join(' ')) ?? `it takes ${verbs.join(', ')}`;
  throw new DisplayableError(`propose does not run ${quote(`kubectl ${words.join(' ')}`)}: ${instead}`);
}

/** Our flags come first, where no flag of the user's can take one of them for its value. */
export function dryRunArguments(
  { verb, rest, namespace }: KubectlCommand,
  kubeconfig: string,
  cache: string,
): string[] {
  const ours = ['--dry-run=server', `--kubeconfig=${kubeconfig}`, `--cache-dir=${cache}`];
  return [...verb, ...ours, ...(namespace ? [`--namespace=${namespace}`] : []), ...rest];
}
