// Finds the control plane's programs, and installs them from conda-forge if they are not on this machine.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { killGroup } from '../baseline/run.js';
import { InputError } from '../manifest/input-error.js';

export interface Programs {
  etcd: string;
  apiServer: string;
  kubectl: string;
  /** Kubebuilder's assets come without it. */
  controllerManager: string | undefined;
}

export class ProgramsUnavailable extends InputError {}

const KUBERNETES_VERSION = '1.34.3';
const PACKAGES = [`kubernetes-server=${KUBERNETES_VERSION}`, `kubernetes-client=${KUBERNETES_VERSION}`, 'etcd=3.4.16'];
const INSTALLERS = ['micromamba', 'mamba', 'conda'];

export function findProgram(name: string, directories = pathDirectories()): string | undefined {
  return directories.map((directory) => resolve(directory, name)).find(isExecutable);
}

export async function ensurePrograms(note: (text: string) => void, signal?: AbortSignal): Promise<Programs> {
  const assets = process.env.KUBEBUILDER_ASSETS;
  const present = programsIn([...(assets ? [assets] : []), ...pathDirectories()]);
  if (present?.controllerManager) return present;

  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'driftgate');
  const prefix = join(cache, `kubernetes-${KUBERNETES_VERSION}`);
  const cached = (): Programs | undefined => programsIn([join(prefix, 'bin')]);
  try {
    if (!cached()) await install(cache, prefix, note, signal);
  } catch (error) {
    if (present && error instanceof ProgramsUnavailable) return present;
    throw error;
  }
  const programs = cached();
  if (!programs) throw new ProgramsUnavailable(`${prefix} is incomplete; delete it and try again`);
  return programs;
}

async function install(
  cache: string,
  prefix: string,
  note: (text: string) => void,
  signal?: AbortSignal,
): Promise<void> {
  const [installer] = INSTALLERS.flatMap((name) => findProgram(name) ?? []);
  if (!installer) {
    throw new ProgramsUnavailable(
      'etcd, kube-apiserver and kubectl are not in KUBEBUILDER_ASSETS or PATH, ' +
        'and there is no micromamba, mamba or conda to install them',
    );
  }
  note(`Installing ${PACKAGES.join(', ')} from conda-forge into ${prefix} (once; about 700 MB on disk)`);
  await mkdir(cache, { recursive: true });
  // Renamed when complete, so that an interrupted or concurrent install never passes for a finished one.
  const staging = await mkdtemp(join(cache, 'installing-'));
  try {
    const args = [
      'create',
      '--yes',
      '--prefix',
      join(staging, 'env'),
      '--override-channels',
      '--channel',
      'conda-forge',
    ];
    const child = spawn(installer, [...args, ...PACKAGES], { stdio: ['ignore', 2, 2], detached: true });
    const stop = (): void => killGroup(child.pid, 'SIGKILL');
    signal?.addEventListener('abort', stop);
    const [status] = await once(child, 'exit');
    signal?.removeEventListener('abort', stop);
    signal?.throwIfAborted();
    if (status !== 0) throw new ProgramsUnavailable(`${installer} could not install the control plane`);
    if (!existsSync(prefix)) await rename(join(staging, 'env'), prefix);
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

function programsIn(directories: string[]): Programs | undefined {
  const [etcd, apiServer, kubectl, controllerManager] = [
    'etcd',
    'kube-apiserver',
    'kubectl',
    'kube-controller-manager',
  ].map((name) => findProgram(name, directories));
  return etcd && apiServer && kubectl ? { etcd, apiServer, kubectl, controllerManager } : undefined;
}

function pathDirectories(): string[] {
  return (process.env.PATH ?? '').split(delimiter).filter(Boolean);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
