// Writes the line of a denial that names `driftgate propose`, as a command that is ready to paste where that can be.

import { isInFile, renderingOf } from '../baseline/declared.js';
import { BUILT_IN } from '../compare/schema/catalog.js';
import { isKnativeService, isSecret } from '../kube/key.js';
import { isAutomation } from '../policy/drift-policy.js';
import { stringAt, stringifyJson } from '../util/json.js';
import { MASK } from '../util/redact.js';
import { shellWord } from '../util/text.js';
import { kindWord } from './break-glass/messages.js';
import type { AdmissionRequest } from './review.js';
import type { ReportedChange, Verdict } from './verdict.js';

/** A warning is cut at 256 characters, and a command that is cut must not be pasted. */
const MAX_COMMAND = 220;
const IMAGE_PATH =
  /^spec\.(?:template|jobTemplate\.spec\.template)\.spec\.(?:initC|c)ontainers\[name=([\w-]+)\]\.image$/;

/** Returns no line where `propose` could not give a patch. */
export function proposeLines(request: AdmissionRequest, verdict: Verdict): string[] {
  const offending = verdict.changes.slice(0, verdict.offendingCount);
  if (!canHelp(request, verdict, offending)) return [];
  const { key, action } = verdict;
  const propose = ['driftgate propose', ...sourceFlags(verdict)].join(' ');
  const [scope, target] = [key.namespace ? `-n ${key.namespace} ` : '', shellWord(`${kindWord(key)}/${key.name}`)];
  const verb = action === 'delete' ? `delete ${target}` : verbFor(request, target, offending);
  const command = verb && `${propose} -- kubectl ${scope}${verb}`;
  if (command && command.length <= MAX_COMMAND) return [`Get the patch: ${command}`];
  const isRepeatable = action === 'autoscale' || /^kubectl(?!-edit|-driftgate)/.test(request.tool ?? '');
  return [`Get the patch: ${propose} ${isRepeatable ? '-- <your kubectl command>' : scope + target}`];
}

function canHelp({ user, key: written }: AdmissionRequest, verdict: Verdict, offending: ReportedChange[]): boolean {
  const { key, policy, owner, declared, app, action, through, sideEffect, isHandManaged } = verdict;
  if (!policy || isAutomation(policy, user) || isSecret(key) || through || sideEffect || isHandManaged) return false;
  // The developer may be able to read a repository that the gate cannot.
  const hasFiles = declared
    ? isInFile(declared) || app?.tool === 'flux'
    : ['argocd', 'flux'].includes(owner?.tool ?? '');
  if (!hasFiles || action === 'create') return false;
  const isFromChart = app?.key.kind === 'HelmRelease' || (declared && renderingOf(declared)?.tool === 'helm');
  if (action === 'delete') return written.kind === key.kind && !isFromChart;
  if (action === 'autoscale') return !isFromChart;
  return offending.some(({ path, to, git }) => {
    const isInGit = declared && stringifyJson([to]) === stringifyJson([git]);
    return !isInGit && !path.includes('driftgate.dev/') && !stringifyJson([to, git]).includes(MASK);
  });
}

/** An app is discovered, but a hand-written source has to be named. */
function sourceFlags({ declared, app }: Verdict): string[] {
  if (app || !declared || !isInFile(declared)) return [];
  const { rendering } = declared.origin;
  const directory = rendering?.entry.replace(/\/?[^/]*$/, '');
  const values = (rendering?.values ?? []).filter(
    (file) => rendering?.inputs.includes(file) && file !== `${directory ? `${directory}/` : ''}values.yaml`,
  );
  const hasNamespace = !declared.key.namespace || stringAt(declared.manifest, 'metadata', 'namespace');
  return [
    '--repo .',
    ...(directory ? [`--path ${shellWord(directory)}`] : []),
    ...values.map((file) => `--values ${shellWord(file)}`),
    ...(hasNamespace ? [] : [`--default-namespace ${declared.key.namespace}`]),
  ];
}

/** The request does not have the command line, but these two commands follow from the change. */
function verbFor(
  { key, subresource }: AdmissionRequest,
  target: string,
  changes: ReportedChange[],
): string | undefined {
  if (subresource === 'scale') return `scale ${target} --replicas=${Number(changes[0]?.to ?? 0)}`;
  const images = changes.flatMap(({ path, to }) => {
    const container = IMAGE_PATH.exec(path)?.[1];
    return container && typeof to === 'string' ? shellWord(`${container}=${to}`) : [];
  });
  const canSet = images.length === changes.length && BUILT_IN.kind(key) && !isKnativeService(key);
  return canSet ? `set image ${target} ${images.join(' ')}` : undefined;
}
