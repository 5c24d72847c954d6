import { type Command, Option } from 'commander';
import type { ServeOptions } from '../server/serve.js';
import {
  addClusterFlags,
  addExample,
  addRegistrationFlags,
  addSourceFlags,
  byteSize,
  count,
  interval,
  modeOption,
  nonEmpty,
  port,
  type SourceFlags,
  webhookUrl,
} from './flags.js';
import { stopSignal } from './signals.js';

export function serveCommand(program: Command): Command {
  const command = program.command('serve').description('run the admission webhook server');
  addSourceFlags(command)
    .addOption(modeOption())
    .addOption(
      new Option('--poll <duration>', 'how often to check Git and the registration')
        .argParser(interval)
        .default(30_000, '30s'),
    )
    .option('--host <address>', 'the address to listen on', nonEmpty, '0.0.0.0')
    .option('--port <port>', 'HTTPS: /validate and /mutate', port, 8443)
    .option('--metrics-port <port>', 'HTTP: /healthz, /readyz and /metrics', port, 9090)
    .option('--audit-log <file>', 'append audit events to this file (default: stdout)', nonEmpty)
    .addOption(
      new Option('--audit-max-size <size>', 'start a new audit file at this size')
        .argParser(byteSize)
        .default(100 * 2 ** 20, '100Mi'),
    )
    .option('--audit-keep <count>', 'delete all but this many rotated audit files (default: keep all)', count)
    .option('--no-events', 'write no Kubernetes Events')
    .option('--cluster-name <name>', 'recorded in every audit event')
    .option(
      '--register <url>',
      'create and maintain the webhook configurations, pointing at this base URL',
      webhookUrl,
    );
  addClusterFlags(addRegistrationFlags(command));
  addExample(
    command,
    'driftgate serve --repo https://git.example.com/shop.git --path apps --mode warn \\',
    '  --register https://gate.example.com:8443',
  );
  return command.action(async (flags: ServeOptions & SourceFlags) => {
    const signal = stopSignal();
    const [{ serve }, { configure }] = await Promise.all([import('../server/serve.js'), import('./configuration.js')]);
    await serve(flags, (files) => configure(flags, files), signal);
    // A call to a cluster that does not answer would otherwise keep the process alive.
    process.exit();
  });
}
