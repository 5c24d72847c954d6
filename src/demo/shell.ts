// Runs the demo's kubectl, git and driftgate commands in the checkout of the sample, as a user would.
import { mkdir, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import type { ControlPlane, KubectlOptions } from '../control-plane/control-plane.js';
import { packageFile } from '../util/files.js';
import { run } from '../util/process.js';
import { shellWord } from '../util/text.js';
import { ownGitEnvironment } from './sample.js';
import { expectThat, say } from './stage.js';

/** `drift` is driftgate's exit status 1. */
type Outcome = 'allowed' | 'denied' | 'drift';

const TIMEOUT_MS = 120_000;

export class Shell {
  /** It has kubectl and driftgate. */
  readonly binDirectory: string;
  private readonly env: NodeJS.ProcessEnv;

  constructor(
    private readonly cluster: ControlPlane,
    directory: string,
    private readonly cwd: string,
    private readonly signal: AbortSignal,
  ) {
    this.binDirectory = join(directory, 'bin');
    this.env = {
      ...ownGitEnvironment(),
      PATH: `${this.binDirectory}${delimiter}${process.env.PATH}`,
      KUBECONFIG: cluster.kubeconfig,
      KUBECACHEDIR: join(directory, 'cache'),
      KUBERC: 'off',
    };
  }

  async create(): Promise<void> {
    const commands = {
      kubectl: [this.cluster.programs.kubectl],
      driftgate: [process.execPath, packageFile('dist/cli/main.js')],
    };
    await mkdir(this.binDirectory);
    for (const [name, words] of Object.entries(commands)) {
      const script = `#!/bin/sh\nexec ${words.map(shellWord).join(' ')} "$@"\n`;
      await writeFile(join(this.binDirectory, name), script, { mode: 0o755 });
    }
  }

  /** Prints the command and its output, and resolves to its stdout. */
  async show(expected: Outcome, command: readonly string[], options: KubectlOptions = {}): Promise<string> {
    const variables = Object.entries(options.env ?? {}).map(([name, value]) => `${name}=${shellWord(value)}`);
    say(`$ ${[...variables, ...command.map(shellWord)].join(' ')}`, 'cyan');
    const { status, stdout, stderr } = await this.run(command, options);
    if (stderr) say(stderr.trimEnd(), status === 0 ? 'yellow' : 'red');
    if (stdout) say(stdout.trimEnd());
    if (expected === 'denied') expectThat(stderr.includes('driftgate.dev" denied the request'), 'a denial');
    else expectThat(status === (expected === 'drift' ? 1 : 0), `another exit status than ${status}`);
    return stdout;
  }

  /** Resolves to its stdout. */
  async quietly(command: readonly string[], options: KubectlOptions = {}): Promise<string> {
    const { status, stdout, stderr } = await this.run(command, options);
    expectThat(status === 0, `${command.slice(0, 2).join(' ')} to work (${stderr.trim()})`);
    return stdout;
  }

  private async run(
    [program = '', ...args]: readonly string[],
    { env, input }: KubectlOptions,
  ): Promise<{ status: number | null; stdout: string; stderr: string }> {
    const { cwd, signal } = this;
    const result = await run(program, args, {
      env: { ...this.env, ...env },
      cwd,
      input,
      signal,
      timeoutMs: TIMEOUT_MS,
    });
    signal.throwIfAborted();
    return { ...result, stdout: result.stdout.toString() };
  }
}
