// Runs `driftgate ui` as a child process.
import { cleanEnvironment, Daemon } from '../control-plane/daemon.js';
import { packageFile } from '../util/files.js';

export class PageProcess {
  readonly daemon: Daemon;

  constructor(logFile: string, args: readonly string[]) {
    const command = [packageFile('dist/cli/main.js'), 'ui', ...args];
    this.daemon = new Daemon(process.execPath, command, logFile, cleanEnvironment());
  }

  /** Resolves to the address that it prints. */
  async address(signal?: AbortSignal): Promise<string> {
    const printed = (): string => /^(http:\S+)\n/m.exec(this.daemon.log())?.[1] ?? '';
    await this.daemon.waitUntil('the page', async () => printed() !== '', signal);
    return printed();
  }
}
