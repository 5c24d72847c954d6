import { type Command, Option } from 'commander';
import type { ServeOptions } from '../../runtime/options.js';
import {
  addClusterFlags,
  addDiscoveryFlags,
  addExample,
  addRegistrationFlags,
  addRepositoryFlags,
  byteSize,
  collect,
  count,
  durationOption,
  knativeOption,
  modeOption,
  nonEmpty,
  objectName,
  port,
  type SourceFlags,
  serverDryRunOption,
  serviceName,
  webhookUrl,
} from '../flags.js';
import { stopSignal } from '../signals.js';

export function serveCommand(program: Command): Command {
  const command = program.command('serve').description('run the admission webhook server');
  addDiscoveryFlags(addRepositoryFlags(command.optionsGroup('Git and policies:')))
    .optionsGroup('Server:')
    .addOption(
      new Option('--role <role>', 'webhook answers reviews; controller scans, restores and registers; all does both')
        .choices(['webhook', 'controller', 'all'])
        .default('all'),
    )
    .addOption(modeOption())
    .addOption(
      durationOption('--poll <duration>', 'how often to check Git and the webhook configurations', [
        '100ms',
        '30s',
        '24h',
      ]),
    )
    .addOption(
      durationOption('--startup-wait <duration>', 'how long to wait for Git before serving without it', [
        '1s',
        '30s',
        '24h',
      ]),
    )
    .addOption(
      new Option('--on-bad-source <action>', 'what to do at startup if a source is reachable but invalid')
        .choices(['exit', 'wait'])
        .default('exit'),
    )
    .addOption(
      durationOption('--drain <duration>', 'how long to keep serving, while not ready, after SIGTERM', [
        '0s',
        '0s',
        '10m',
      ]),
    )
    .option('--host <address>', 'the address to listen on', nonEmpty, '0.0.0.0')
    .option('--port <port>', 'the HTTPS port for admission reviews', port, 8443)
    .option('--metrics-port <port>', 'the HTTP port for /healthz, /readyz and /metrics', port, 9090)
    .option('--lease <name>', "the Lease for leader election, in driftgate's namespace", objectName)
    .optionsGroup('Audit log and Events:')
    .option('--audit-log <file>', 'append audit events to this file (default: stdout)', nonEmpty)
    .addOption(
      new Option('--audit-max-size <size>', 'rotate the audit log at this size')
        .argParser(byteSize)
        .default(100 * 2 ** 20, '100Mi'),
    )
    .option('--audit-keep <count>', 'delete all but this many rotated audit files (default: keep all)', count)
    .option(
      '--audit-max-total <size>',
      "delete the oldest audit files in the log's directory, other replicas' too, beyond this size",
      byteSize,
    )
    .option('--audit-sync', 'sync the audit file to disk before each reply')
    .option('--no-events', 'do not write Kubernetes Events')
    .optionsGroup('Drift scans:')
    .option('--no-scan', 'do not scan the cluster for drift')
    .addOption(durationOption('--scan-interval <duration>', 'the interval between full scans', ['1s', '10m', '24h']))
    .addOption(serverDryRunOption())
    .option('--no-reports', 'do not write PolicyReports')
    .optionsGroup('Notifications:')
    .option('--notify-url <url>', 'send notifications to this webhook', nonEmpty)
    .option('--notify-url-file <file>', 'read the notification URL from this file', nonEmpty)
    .addOption(
      new Option('--notify-format <format>', 'the notification format').choices(['json', 'slack']).default('json'),
    )
    .option('--cluster-name <name>', 'the name to record in every audit event and notification')
    .optionsGroup('Registration and certificates:')
    .option('--register <url>', 'create and maintain the webhook configurations, pointing at this base URL', webhookUrl)
    .option('--register-service <namespace/name[:port]>', 'like --register, but pointing at this Service', serviceName)
    .option(
      '--anchor <name>',
      'an empty ClusterRole to own the webhook configurations, so that deleting it removes them',
      objectName,
    )
    .option('--no-anchor-to-namespace', "do not make driftgate's namespace the owner of that ClusterRole")
    .option(
      '--cert-secret <name>',
      "share and renew the certificate in this Secret, in driftgate's namespace",
      objectName,
    )
    .addOption(
      durationOption('--cert-lifetime <duration>', 'the lifetime of a certificate in --cert-secret', [
        '10s',
        '365d',
        '3650d',
      ]),
    )
    .addOption(
      durationOption('--cert-overlap <duration>', 'how long a new CA is registered before it is used', [
        '1s',
        '10m',
        '24h',
      ]),
    )
    .option('--cert-host <name>', 'an extra host name for generated certificates; repeatable', collect)
    .option('--client-ca <file>', 'require a client certificate signed by this CA', nonEmpty)
    .option('--client-name <name>', 'with --client-ca, also require this common name', nonEmpty);
  addClusterFlags(addRegistrationFlags(command).optionsGroup('Cluster:')).addOption(knativeOption());
  addExample(
    command,
    'driftgate serve --repo https://git.example.com/shop.git --path apps --mode warn \\',
    '  --register https://gate.example.com:8443',
  );
  return command.action(async (flags: ServeOptions & SourceFlags) => {
    const signal = stopSignal(['SIGINT', 'SIGTERM']);
    // SIGHUP reopens the audit log. Until that is open, the signal must not end the process either.
    process.on('SIGHUP', () => {});
    (await import('../heap.js')).limitHeapGrowth();
    const [{ serve }, { configure, fetchOptionsIn, isDiscovering }] = await Promise.all([
      import('../../runtime/serve.js'),
      import('../session.js'),
    ]);
    await serve(
      { ...flags, ...fetchOptionsIn(flags) },
      { configure: (files) => configure(flags, files), isDiscovering: (config) => isDiscovering(flags, config) },
      signal,
    );
    // A pending call to an unresponsive cluster would otherwise keep the process alive.
    process.exit();
  });
}
