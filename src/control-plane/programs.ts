// Finds the control plane's programs, and installs them from conda-forge if they are not on this machine.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { DisplayableError } from '../util/errors.js';
import { findProgram, killGroup, pathDirectories } from '../util/process.js';

export interface Servers {
  etcd: string;
  apiServer: string;
}

export interface Programs extends Servers {
  kubectl: string;
  /** Kubebuilder's assets do not include it. */
  controllerManager: string | undefined;
}

const VERSION = '1.34.3';

export async function ensurePrograms(note: (text: string) => void, signal?: AbortSignal): Promise<Programs> {
  const present = programsIn(ownDirectories());
  if (present?.controllerManager) return present;
  try {
    return await ensureVersion(VERSION, note, signal);
  } catch (error) {
    if (present && error instanceof ProgramsUnavailable) return present;
    throw error;
  }
}

/** Resolves to conda-forge's build of this version of Kubernetes, whatever is in PATH. */
export async function ensureVersion(
  version: string,
  note: (text: string) => void,
  signal?: AbortSignal,
): Promise<Programs> {
  const bundle = {
    name: `kubernetes-${version}`,
    packages: [`kubernetes-server=${version}`, `kubernetes-client=${version}`, 'etcd=3.4.16'],
    need: 'etcd, kube-apiserver and kubectl are not in KUBEBUILDER_ASSETS or PATH',
  };
  const directory = await ensureBundle(bundle, note, signal);
  const programs = programsIn([directory]);
  if (!programs) throw new ProgramsUnavailable(`${dirname(directory)} is incomplete; delete it and try again`);
  return programs;
}

/** Each is looked for on its own, so that a user can supply just a kube-apiserver of another version. */
export async function ensureServers(note: (text: string) => void): Promise<Servers> {
  const [etcd, apiServer] = ['etcd', 'kube-apiserver'].map((name) => findProgram(name, ownDirectories()));
  if (etcd && apiServer) return { etcd, apiServer };
  const installed = await ensurePrograms(note);
  return { etcd: etcd ?? installed.etcd, apiServer: apiServer ?? installed.apiServer };
}

function ownDirectories(): string[] {
  const assets = process.env.KUBEBUILDER_ASSETS;
  return [...(assets ? [assets] : []), ...pathDirectories()];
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

export class ProgramsUnavailable extends DisplayableError {}

/** A set of pinned conda-forge packages. */
interface Bundle {
  /** The name of the cache directory. It must change with the versions. */
  name: string;
  packages: readonly string[];
  /** Says what is missing, for the error when there is no installer. */
  need: string;
}

const INSTALLERS = ['micromamba', 'mamba', 'conda'];

/** Installs a bundle into the cache if needed, and returns its bin directory. */
export async function ensureBundle(
  bundle: Bundle,
  note: (text: string) => void,
  signal?: AbortSignal,
): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'driftgate');
  const prefix = join(cache, bundle.name);
  if (existsSync(prefix)) return join(prefix, 'bin');

  const [installer] = INSTALLERS.flatMap((name) => findProgram(name) ?? []);
  if (!installer) {
    throw new ProgramsUnavailable(`${bundle.need}, and there is no micromamba, mamba or conda to install them`);
  }
  note(`Installing ${bundle.packages.join(', ')} from conda-forge into ${prefix} (once)`);
  await mkdir(cache, { recursive: true });
  // Install elsewhere and rename, so that an interrupted or concurrent install never looks complete.
  const staging = await mkdtemp(join(cache, 'installing-'));
  try {
    await install(installer, join(staging, 'env'), bundle.packages, signal);
    if (!existsSync(prefix)) await rename(join(staging, 'env'), prefix);
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
  return join(prefix, 'bin');
}

async function install(
  installer: string,
  prefix: string,
  packages: readonly string[],
  signal?: AbortSignal,
): Promise<void> {
  const args = ['create', '--yes', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge', ...packages];
  const child = spawn(installer, args, { stdio: ['ignore', 2, 2], detached: true });
  const stop = (): void => killGroup(child.pid, 'SIGKILL');
  signal?.addEventListener('abort', stop);
  const [status] = await once(child, 'exit');
  signal?.removeEventListener('abort', stop);
  signal?.throwIfAborted();
  if (status !== 0) throw new ProgramsUnavailable(`${installer} could not install ${packages.join(', ')}`);
}
