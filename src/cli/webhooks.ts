import type { Command } from 'commander';
import type { ClusterOptions } from '../cluster/connection.js';
import type { RegistrationOptions } from '../install/registration.js';
import {
  addClusterFlags,
  addExample,
  addRegistrationFlags,
  addSourceFlags,
  modeOption,
  outputOption,
  type SourceFlags,
  webhookUrl,
} from './flags.js';

export interface WebhooksFlags extends SourceFlags, ClusterOptions, RegistrationOptions {
  url: string;
  output: 'text' | 'yaml' | 'json';
}

export function webhooksCommand(program: Command): Command {
  const command = program
    .command('webhooks')
    .description('print the webhook configurations, to register them by hand')
    .requiredOption('--url <url>', 'the base URL at which the API server reaches the gate', webhookUrl)
    .addOption(modeOption())
    .addOption(outputOption('text', 'yaml', 'json'));
  addClusterFlags(addRegistrationFlags(addSourceFlags(command)));
  addExample(
    command,
    'driftgate webhooks --url https://gate.example.com:8443 --policy policy.yaml | kubectl apply -f -',
  );
  return command.action(async (flags: WebhooksFlags) => (await import('./actions/webhooks.js')).printWebhooks(flags));
}
