import type { Command } from 'commander';
import {
  addAppFlags,
  addContextsFlags,
  addExample,
  addSourceFlags,
  knativeOption,
  namespaceName,
  outputOption,
  serverDryRunOption,
} from '../flags.js';
import type { StatusFlags } from './status.run.js';

export function statusCommand(program: Command): Command {
  const command = program
    .command('status')
    .description('list the apps, what their objects are compared against, and the open break-glass windows')
    .option('-n, --namespace <name>', 'count only the objects in this namespace', namespaceName)
    .addOption(knativeOption())
    .addOption(serverDryRunOption())
    .addOption(outputOption('text', 'json'));
  addContextsFlags(addAppFlags(addSourceFlags(command)));
  addExample(command, 'driftgate status', 'driftgate status --context prod --context staging');
  return command.action(async (flags: StatusFlags) => (await import('./status.run.js')).status(flags));
}
