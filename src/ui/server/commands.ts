// Writes the commands that adopt or restore an object, for the user to paste into a shell.

import type { Finding } from '../../drift/report.js';
import type { GroupKind } from '../../kube/key.js';
import { shellWord } from '../../util/text.js';
import type { ObjectDetail } from '../api.js';

/** What makes another command read the same cluster and sources. It has no credentials. */
export interface Invocation {
  /** The variables to set, by name. */
  environment: Record<string, string>;
  flags: readonly string[];
}

/** `kinds` are those in Git. A bare `service` would select a Knative Service of the same name too. */
export function commandsFor(
  finding: Finding | undefined,
  { environment, flags }: Invocation,
  kinds: readonly GroupKind[],
): ObjectDetail['commands'] {
  if (!finding?.basis || finding.cause === 'pending-sync' || finding.status === 'extra') return [];
  const { group, kind, namespace, name } = finding.resource;
  const hasNamesake = kinds.some((each) => each.kind === kind && each.group !== group);
  const target = `${kind.toLowerCase()}${group ? `.${group}` : hasNamesake ? '.v1.' : ''}/${name}`;
  const commandOf = (action: string): string =>
    [
      ...Object.entries(environment).map(([variable, value]) => `${variable}=${shellWord(value)}`),
      ...['driftgate', action, ...flags, ...(namespace ? ['-n', namespace] : []), target].map(shellWord),
    ].join(' ');
  const commands: ObjectDetail['commands'] = [];
  if (finding.changes.length > 0 && finding.basis === 'rendered') {
    const description = 'Keep the change: print the patch that puts it in Git';
    commands.push({ action: 'adopt', description, command: commandOf('adopt') });
  }
  if (!finding.advice && (finding.changes.length > 0 || finding.status === 'missing')) {
    const description = 'Undo the change: show the plan, and ask before writing to the cluster';
    commands.push({ action: 'restore', description, command: commandOf('restore') });
  }
  return commands;
}
