// Runs kubectl as a dry run. Its kubeconfig leads only to the relay, so it has no credentials to write with.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Api } from '../../cluster/client.js';
import { type Rehearsal, rehearse } from '../../cluster/dry-run-relay.js';
import { causeOf, DisplayableError } from '../../util/errors.js';
import { PrivateFolder } from '../../util/private-folder.js';
import { withoutValues } from '../refusal.js';
import { dryRunArguments, type KubectlCommand } from './kubectl-command.js';

/** Throws if kubectl fails for any object, because a patch for the others would be half of the change. */
export function rehearseKubectl(api: Api, command: KubectlCommand): Promise<Rehearsal[]> {
  return rehearse(api, async (server) => {
    const folder = new PrivateFolder('propose', () => {});
    try {
      const kubeconfig = join(folder.path, 'kubeconfig');
      await writeFile(kubeconfig, kubeconfigFor(server, api.namespace), { mode: 0o600 });
      const child = spawn(command.program, dryRunArguments(command, kubeconfig, folder.path), {
        // A kuberc file could add flags that have not been checked.
        env: { ...process.env, KUBECONFIG: kubeconfig, KUBERC: 'off' },
        stdio: ['inherit', 'ignore', 'pipe'],
      });
      const [[status], stderr] = await Promise.all([once(child, 'close'), text(child.stderr)]).catch(
        (error: unknown) => {
          throw new DisplayableError(`cannot run ${command.program}: ${causeOf(error)}`);
        },
      );
      if (status !== 0) throw new DisplayableError(`kubectl: ${failureIn(stderr.replaceAll(server, api.location))}`);
    } finally {
      folder.remove();
    }
  });
}

function kubeconfigFor(server: string, namespace: string): string {
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'relay', cluster: { server } }],
    contexts: [{ name: 'relay', context: { cluster: 'relay', namespace } }],
    'current-context': 'relay',
  });
}

/** A failed apply prints the whole patch before the cause, and a log line may have a request's body. */
function failureIn(stderr: string): string {
  const lines = stderr
    .replace(/error when applying patch:\n.*?\nfor: /gs, '')
    .split('\n')
    .filter((line) => line.trim() && !/^(?:Warning:|[IWE]\d{4} |\s)/.test(line));
  const message = lines.join(' ').replace(/^error: /, '');
  return withoutValues(message, /\bsecrets?\b/i.test(message)) || 'it failed without a message';
}
