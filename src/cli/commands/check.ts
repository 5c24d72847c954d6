import type { Command } from 'commander';
import { addExample, addSourceFlags, outputOption } from '../flags.js';
import type { CheckFlags } from './check.run.js';

export function checkCommand(program: Command): Command {
  const command = program
    .command('check')
    .description('validate policies, and check manifests against guardrails, offline');
  addSourceFlags(command)
    .option('--discover', 'follow the Argo CD and Flux apps in --repo, starting from --path or from each cluster')
    .option('--work-tree', 'read the uncommitted and untracked files of --repo too')
    .addOption(outputOption('text', 'json', 'markdown', 'sarif'));
  addExample(
    command,
    'driftgate check --repo . --path apps --policy policies/',
    'driftgate check --repo . --discover --path clusters/production',
  );
  return command.action(async (flags: CheckFlags) => (await import('./check.run.js')).check(flags));
}
