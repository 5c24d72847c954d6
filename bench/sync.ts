// Argo CD may run only where there is nothing but loopback, so `sync-main.ts` measures in a network namespace.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { ensureArgoCd } from '../dist/control-plane/argocd.js';
import { unshareArguments, whyNoNamespace } from '../dist/control-plane/network-namespace.js';
import { ensurePrograms } from '../dist/control-plane/programs.js';
import type { Rig } from './cluster.js';
import type { Figure } from './measure.js';

export async function syncsByArgoCd({ directory }: Rig): Promise<Figure[]> {
  const cause = await whyNoNamespace();
  if (cause) throw new Error(`this benchmark needs a network namespace: ${cause}`);
  // Nothing can be downloaded from inside the namespace.
  await ensurePrograms(console.error);
  await ensureArgoCd(console.error);
  const command = [process.execPath, fileURLToPath(new URL('sync-main.js', import.meta.url)), directory];
  const output = execFileSync('unshare', unshareArguments(command), { stdio: ['ignore', 'pipe', 'inherit'] });
  return JSON.parse(output.toString()) as Figure[];
}
