import type { Command } from 'commander';
import { addExample, addSourceFlags, outputOption, type SourceFlags } from './flags.js';

export interface CheckFlags extends SourceFlags {
  output: 'text' | 'json';
}

export function checkCommand(program: Command): Command {
  const command = program.command('check').description('validate policies and sources, with no cluster');
  addSourceFlags(command).addOption(outputOption('text', 'json'));
  addExample(command, 'driftgate check --repo . --path apps --policy policies/');
  return command.action(async (flags: CheckFlags) => (await import('./actions/check.js')).check(flags));
}
