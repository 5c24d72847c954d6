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
  serverDryRunOption,
} from '../flags.js';
import type { AdoptFlags } from './adopt.run.js';

export function adoptCommand(program: Command): Command {
  const command = program
    .command('adopt')
    .description("print a patch that copies an object's live values into Git")
    .argument('<KIND/NAME>', 'the object to adopt')
    .option('-n, --namespace <name>', 'the namespace, if Git has this name in several', namespaceName)
    .addOption(branchOption())
    .addOption(knativeOption())
    .addOption(serverDryRunOption())
    .addOption(outputOption('text', 'json'));
  addExample(
    addClusterFlags(addAppFlags(addSourceFlags(command))),
    'driftgate adopt --repo . -n shop deployment/web | git apply',
  );
  return command.action(async (target: string, flags: AdoptFlags) =>
    (await import('./adopt.run.js')).adoptObject(target, flags),
  );
}
