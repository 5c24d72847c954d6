import type { Command } from 'commander';
import type { ClusterOptions } from '../cluster/connection.js';
import {
  addClusterFlags,
  addExample,
  addSourceFlags,
  namespaceName,
  nonEmpty,
  outputOption,
  type SourceFlags,
} from './flags.js';

export interface DiffFlags extends SourceFlags, ClusterOptions {
  namespace?: string;
  selector?: string;
  extra?: boolean;
  output: 'text' | 'json' | 'markdown';
}

export function diffCommand(program: Command): Command {
  const command = program
    .command('diff')
    .description('compare Git with the cluster, and name the cause of each difference')
    .argument('[KIND/NAME...]', 'only these objects; a KIND alone means all of its kind')
    .option('-n, --namespace <name>', 'only this namespace', namespaceName)
    .option('-l, --selector <labels>', 'only objects with these labels, in Git or in the cluster', nonEmpty)
    .option('--extra', 'also report objects that are marked as owned, and are not in Git')
    .addOption(outputOption('text', 'json', 'markdown'));
  addClusterFlags(addSourceFlags(command));
  addExample(command, 'driftgate diff --repo . --path overlays/prod -n shop deployment/web');
  return command.action(async (targets: string[], flags: DiffFlags) =>
    (await import('./actions/diff.js')).diff(targets, flags),
  );
}
