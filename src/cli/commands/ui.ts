import type { Command } from 'commander';
import {
  addAppFlags,
  addContextsFlags,
  addExample,
  addSourceFlags,
  collect,
  durationOption,
  extraOption,
  knativeOption,
  namespaceName,
  port,
} from '../flags.js';
import type { UiFlags } from './ui.run.js';

export function uiCommand(program: Command): Command {
  const command = program
    .command('ui')
    .description('serve a live, read-only page of the fleet on 127.0.0.1')
    .option('--port <number>', 'the port (default: any free one)', port)
    .option('--audit-log <[context=]file...>', 'follow these audit logs of the gate; - for stdin', collect)
    .option(
      '--api-audit-log <[context=]file...>',
      "add people's writes from these logs of the API server to the history",
      collect,
    )
    .option('-n, --namespace <name>', 'only this namespace', namespaceName)
    .addOption(extraOption())
    .addOption(durationOption('--poll <duration>', 'how often to check Git', ['100ms', '30s', '24h']))
    .addOption(knativeOption());
  addExample(
    addContextsFlags(addAppFlags(addSourceFlags(command))),
    'driftgate ui',
    'driftgate ui --context prod --context staging --audit-log prod=audit.jsonl',
  );
  return command.action(async (flags: UiFlags) => (await import('./ui.run.js')).serveUi(flags));
}
