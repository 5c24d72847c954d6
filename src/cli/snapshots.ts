// The flags for reading etcd snapshots, and the lifetime of the snapshots that a command opens.
import { type Command, Option } from 'commander';
import type { SnapshotApi } from '../etcd/snapshot-api.js';
import { DisplayableError } from '../util/errors.js';
import { collect, nonEmpty } from './flags.js';
import { exitOnSignal } from './signals.js';
import { Progress, printNote } from './terminal.js';

export interface SnapshotFlags {
  etcdSnapshot?: string | string[];
  encryptionConfig?: string[];
  etcdPrefix?: string;
}

export function etcdSnapshotOption(): Option {
  return new Option('--etcd-snapshot <file>', 'read this etcd snapshot in place of a cluster')
    .argParser(nonEmpty)
    .conflicts(['context', 'kubeconfig', 'as', 'asGroup']);
}

/** Each command adds `--etcd-snapshot` itself, because only `compare` takes several. */
export function addSnapshotFlags(command: Command): Command {
  return command
    .option(
      '--encryption-config <file>',
      "the API server's EncryptionConfiguration, to decrypt a snapshot; repeatable",
      collect,
    )
    .option('--etcd-prefix <path>', "the API server's --etcd-prefix, if a snapshot holds several clusters", nonEmpty);
}

export function checkSnapshotFlags({ etcdSnapshot, encryptionConfig, etcdPrefix }: SnapshotFlags): void {
  const stray = (encryptionConfig && '--encryption-config') || (etcdPrefix && '--etcd-prefix');
  if (stray && !etcdSnapshot) throw new DisplayableError(`${stray} needs --etcd-snapshot`);
}

/** Keeps the files open for `work`. With no files, nothing is loaded or started. */
export async function withSnapshots<T>(
  files: readonly string[],
  flags: SnapshotFlags,
  work: (snapshots: SnapshotApi[]) => Promise<T>,
): Promise<T> {
  if (files.length === 0) return work([]);
  const { SnapshotReader } = await import('../etcd/reader.js');
  const progress = new Progress();
  const reader = new SnapshotReader({ ...flags, note: printNote, onProgress: (text) => progress.show(text) });
  exitOnSignal();
  try {
    return await work(await reader.open(files));
  } finally {
    progress.clear();
    reader.close();
  }
}
