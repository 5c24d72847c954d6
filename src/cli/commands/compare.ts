import { type Command, Option } from 'commander';
import {
  addExample,
  addKubeconfigFlags,
  addSelectionFlags,
  addSourceFlags,
  collect,
  knativeOption,
  outputOption,
} from '../flags.js';
import { addSnapshotFlags } from '../snapshots.js';
import type { CompareFlags } from './compare.run.js';

export function compareCommand(program: Command): Command {
  const command = program
    .command('compare')
    .description('compare two or more clusters or etcd snapshots, or two or more paths in Git')
    .option('--context <name>', 'the kubeconfig context of a cluster; repeatable', collect);
  addKubeconfigFlags(command)
    .option('--etcd-snapshot <file>', 'an etcd snapshot, as a side like a cluster; repeatable', collect)
    .option('--map-namespace <[side:]from=to>', 'compare a namespace under another name; repeatable', collect)
    .option(
      '--expected <file|dir>',
      'ExpectedDifferences documents, which list differences to accept; repeatable',
      collect,
    )
    .addOption(
      new Option('--only <part>', 'compare only the objects, or only the platform').choices(['objects', 'platform']),
    )
    .addOption(knativeOption().default('knative-serving'))
    .addOption(outputOption('text', 'json', 'html'));
  addExample(
    addSourceFlags(addSelectionFlags(addSnapshotFlags(command))),
    'driftgate compare --context staging --context prod -n shop --expected expected.yaml',
    'driftgate compare --etcd-snapshot tuesday.db --context prod',
    'driftgate compare --repo . --path overlays/staging --path overlays/prod',
  );
  return command.action(async (targets: string[], flags: CompareFlags) =>
    (await import('./compare.run.js')).compare(targets, flags),
  );
}
