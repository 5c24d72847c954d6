// Turns a command's cluster and source flags back into words, for a command that the user will run in another shell.

import { existsSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { parseRemote } from '../baseline/fetch/git-auth.js';
import type { Invocation } from '../ui/server/commands.js';
import type { ScanFlags } from './session.js';

/** That shell may be in another directory, and have another KUBECONFIG. */
export function invocationOf(flags: ScanFlags, kubeconfigs = process.env.KUBECONFIG): Invocation {
  const absolute = (files: string | string[] = []): string[] => [files].flat().map((file) => resolve(file));
  const { repo } = flags;
  const values: Record<string, string | string[] | boolean | undefined> = {
    kubeconfig: absolute(flags.kubeconfig),
    context: flags.context,
    as: flags.as,
    'as-group': flags.asGroup,
    discover: flags.discover,
    'no-discover': flags.discover === false,
    helm: flags.helm,
    // The parsed URL has no credentials.
    repo: repo && (existsSync(repo) ? resolve(repo) : (parseRemote(repo)?.url ?? repo)),
    ref: flags.ref,
    path: flags.path,
    'default-namespace': flags.defaultNamespace,
    'release-name': flags.releaseName,
    values: flags.values,
    fetch: flags.fetch,
    // A user may have passed the credential itself as the path.
    'token-file': absolute(flags.tokenFile).filter(existsSync),
    'ssh-key-file': absolute(flags.sshKeyFile).filter(existsSync),
    'known-hosts-file': absolute(flags.knownHostsFile),
    policy: absolute(flags.policy),
    'allow-host': flags.allowHost,
    credentials: absolute(flags.credentials).filter(existsSync),
    'knative-namespace': flags.knativeNamespace,
  };
  const listed = flags.kubeconfig ? [] : absolute(kubeconfigs?.split(delimiter).filter(Boolean));
  return {
    environment: listed.length > 0 ? { KUBECONFIG: listed.join(delimiter) } : {},
    flags: Object.entries(values).flatMap(([name, value]) =>
      value === true ? `--${name}` : [value || []].flat().flatMap((each) => [`--${name}`, each]),
    ),
  };
}
