// Runs programs in a network namespace that has only loopback, where no other machine can reach what they listen on.
import { existsSync, readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { DisplayableError } from '../util/errors.js';
import { findProgram, run } from '../util/process.js';

/** Where their modules are loaded, the kernel puts these in every network namespace. They are down. */
const FALLBACK_TUNNEL = /^(?:tunl|sit|gre|gretap|erspan|ip_vti|ip6_vti|ip6tnl|ip6gre)0$/;

/** Returns the arguments with which `unshare` runs a command in a new namespace. That takes no privileges. */
export function unshareArguments(command: readonly string[]): string[] {
  const script = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"';
  return ['--map-root-user', '--net', 'sh', '-c', script, 'sh', ...command];
}

/** Resolves to the reason why this machine cannot make such a namespace, or to undefined if it can. */
export async function whyNoNamespace(): Promise<string | undefined> {
  if (process.platform !== 'linux') return 'only Linux has network namespaces';
  if (!findProgram('unshare')) return 'unshare is not in PATH';
  const { status, stderr } = await run('unshare', unshareArguments(['true']), { env: process.env, timeoutMs: 30_000 });
  return status === 0 ? undefined : stderr.trim() || 'unshare failed';
}

export function requireLoopbackOnly(): void {
  const table = existsSync('/proc/net/dev') ? readFileSync('/proc/net/dev', 'utf8') : '';
  const devices = Array.from(table.matchAll(/^\s*(\S+):/gm), ([, name = '']) => name);
  const inUse = [devices.filter((name) => !FALLBACK_TUNNEL.test(name)), Object.keys(networkInterfaces())];
  if (inUse.some((names) => names.join() !== 'lo')) {
    throw new DisplayableError(
      'Argo CD runs only in a network namespace with nothing but loopback, as under `npm run test:argocd`',
    );
  }
}
