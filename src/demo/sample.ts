// The demo's sample shop: a Git repository made from examples/shop, a checkout of it, and a policy file.

import { cp, writeFile } from 'node:fs/promises';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { cleanEnvironment } from '../control-plane/daemon.js';
import type { Mode } from '../policy/documents.js';
import { DisplayableError } from '../util/errors.js';
import { packageFile } from '../util/files.js';
import { run } from '../util/process.js';

export const ON_CALL = { user: 'oncall@example.com', group: 'oncall' };

/** It ignores the user's hooks and signing settings. */
export function ownGitEnvironment(): NodeJS.ProcessEnv {
  return { ...cleanEnvironment(), GIT_CONFIG_GLOBAL: devNull, GIT_CONFIG_NOSYSTEM: '1' };
}

export class Sample {
  readonly checkout: string;
  /** The checkout's `origin`, which is what gets synced. */
  readonly url: string;
  readonly policyFile: string;

  constructor(directory: string) {
    this.checkout = join(directory, 'shop');
    this.url = pathToFileURL(`${this.checkout}.git`).href;
    this.policyFile = join(directory, 'policy.yaml');
  }

  async create(): Promise<void> {
    await cp(packageFile('examples/shop'), this.checkout, { recursive: true });
    await this.git('init', '--quiet', '--initial-branch=main');
    await this.git('config', 'user.name', 'driftgate demo');
    await this.git('config', 'user.email', 'demo@example.com');
    await this.git('add', '.');
    await this.git('commit', '--quiet', '--message=Add the shop');
    await this.git('init', '--quiet', '--initial-branch=main', '--bare', `${this.checkout}.git`);
    await this.git('remote', 'add', 'origin', this.url);
    await this.git('push', '--quiet', '--set-upstream', 'origin', 'main');
    await this.setMode('enforce');
  }

  setMode(mode: Mode): Promise<void> {
    const lines = [
      'apiVersion: driftgate.dev/v1alpha1',
      'kind: DriftPolicy',
      'metadata: {name: demo}',
      'spec:',
      `  mode: ${mode} # enforce, warn or audit`,
      `  breakGlass: {groups: [${ON_CALL.group}], holdSync: true}`,
    ];
    return writeFile(this.policyFile, `${lines.join('\n')}\n`);
  }

  private async git(...args: string[]): Promise<void> {
    const { status, stderr } = await run('git', args, {
      env: ownGitEnvironment(),
      cwd: this.checkout,
      timeoutMs: 30_000,
    });
    if (status !== 0) throw new DisplayableError(`git ${args[0]} failed: ${stderr.trim()}`);
  }
}
