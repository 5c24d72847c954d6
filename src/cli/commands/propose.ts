import type { Command } from 'commander';
import {
  addAppFlags,
  addClusterFlags,
  addExample,
  addSourceFlags,
  branchOption,
  knativeOption,
  namespaceName,
  outputOption,
} from '../flags.js';
import type { ProposeFlags } from './propose.run.js';

export function proposeCommand(program: Command): Command {
  const command = program
    .command('propose')
    .description('print the Git patch for a kubectl command or an edit, and write nothing to the cluster')
    .usage('[options] KIND/NAME | -- kubectl ...')
    .argument('[change...]', 'an object to open in $EDITOR, or a kubectl command to run as a dry run')
    .option('-n, --namespace <name>', "the namespace (default: the context's)", namespaceName)
    .addOption(branchOption())
    .addOption(knativeOption())
    .addOption(outputOption('text', 'json'));
  addExample(
    addClusterFlags(addAppFlags(addSourceFlags(command))),
    'driftgate propose -- kubectl -n shop set image deployment/web web=web:1.5',
    'driftgate propose --branch more-memory -n shop deployment/web',
  );
  return command.action(async (change: string[], flags: ProposeFlags) =>
    (await import('./propose.run.js')).proposeChange(change, flags),
  );
}
