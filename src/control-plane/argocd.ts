// Runs a real Argo CD as local processes: Redis, the repo server and the application controller.
import { once } from 'node:events';
import { mkdir, mkdtemp, symlink } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { findProgram } from '../util/process.js';
import { cleanEnvironment, Daemon, freePorts } from './daemon.js';
import { requireLoopbackOnly } from './network-namespace.js';
import { ensureBundle } from './programs.js';

export const GITOPS_BUNDLE = {
  name: 'argocd-3.4.3-redis-8.8.0-flux-2.8.8',
  packages: ['argocd-cli=3.4.3', 'redis-server=8.8.0', 'flux=2.8.8'],
  need: 'argocd, redis-server or flux is not in PATH',
};

export const ARGO_CD_CONTROLLER = 'argocd-application-controller';

export interface ArgoCdPrograms {
  argocd: string;
  redis: string;
}

export interface ArgoCdOptions {
  programs: ArgoCdPrograms;
  /** All that it writes goes under this directory. */
  directory: string;
  /** The controller's kubeconfig. Its namespace is Argo CD's own. */
  kubeconfig: string;
  env?: Record<string, string>;
}

export async function ensureArgoCd(note: (text: string) => void, signal?: AbortSignal): Promise<ArgoCdPrograms> {
  const find = async (name: string): Promise<string> =>
    findProgram(name) ?? join(await ensureBundle(GITOPS_BUNDLE, note, signal), name);
  return { argocd: await find('argocd'), redis: await find('redis-server') };
}

export class ArgoCdProcesses {
  /** The flags that lead a component to the repo server and to Redis. */
  backends: string[] = [];
  private controller: Daemon | undefined;
  private readonly daemons: Daemon[] = [];

  constructor(private readonly options: ArgoCdOptions) {}

  /** Call `stop` even if this fails. */
  async start(): Promise<void> {
    const [redis = 0, repoServer = 0, metrics] = await freePorts(3);
    const cache = `--redis=127.0.0.1:${redis}`;
    this.backends = [`--repo-server=127.0.0.1:${repoServer}`, '--repo-server-plaintext', cache];
    await this.launch('redis-server', redis, ['--bind', '127.0.0.1', '--port', `${redis}`, '--save', '']);
    await this.launch('argocd-repo-server', repoServer, [
      ...['--address=127.0.0.1', `--port=${repoServer}`, '--disable-tls', cache],
      ...['--metrics-address=127.0.0.1', `--metrics-port=${metrics}`],
    ]);
    await this.startController();
  }

  async startController(): Promise<void> {
    const [metrics = 0] = await freePorts(1);
    const args = [...this.backends, `--metrics-port=${metrics}`, '--application-namespaces=*'];
    this.controller = await this.launch(ARGO_CD_CONTROLLER, metrics, args);
  }

  async stopController(): Promise<void> {
    await this.controller?.stop();
  }

  async stop(): Promise<void> {
    await Promise.all(this.daemons.map((daemon) => daemon.stop()));
  }

  /** Resolves once it listens on `port`. One program is every component, and the name that it runs under selects one. */
  async launch(name: string, port: number, args: string[], kubeconfig = this.options.kubeconfig): Promise<Daemon> {
    // The controller binds its metrics to every address, and has no flag against that.
    requireLoopbackOnly();
    const { programs, directory, env } = this.options;
    await mkdir(directory, { recursive: true });
    const home = await mkdtemp(join(directory, `${name}-`));
    const program = join(home, name);
    await symlink(name === 'redis-server' ? programs.redis : programs.argocd, program);
    const daemon = new Daemon(program, args, join(home, 'log'), {
      ...cleanEnvironment(),
      HOME: home,
      TMPDIR: home,
      KUBECONFIG: kubeconfig,
      ARGOCD_BINARY_NAME: name,
      ARGOCD_FAKE_IN_CLUSTER: 'true',
      ARGOCD_GPG_ENABLED: 'false',
      // The path of a socket has room for only 107 bytes.
      ARGOCD_ASK_PASS_SOCK: join(directory, 'askpass'),
      ARGOCD_PLUGINSOCKFILEPATH: home,
      ARGOCD_SYNC_WAVE_DELAY: '0',
      ...env,
    });
    this.daemons.push(daemon);
    await daemon.waitUntil('its start', async () => {
      const socket = connect(port, '127.0.0.1');
      await once(socket, 'connect').finally(() => socket.destroy());
      return true;
    });
    return daemon;
  }
}
