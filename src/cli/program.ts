// The command tree. Each command imports what it needs only when it runs, so that `--help` is quick.

import { basename } from 'node:path';
import { Command, CommanderError, InvalidArgumentError, type Option } from 'commander';
import { DisplayableError } from '../util/errors.js';
import { packageVersion } from '../util/files.js';
import { adoptCommand } from './commands/adopt.js';
import { auditCommand } from './commands/audit.js';
import { capacityCommand } from './commands/capacity.js';
import { checkCommand } from './commands/check.js';
import { compareCommand } from './commands/compare.js';
import { demoCommand } from './commands/demo.js';
import { diffCommand } from './commands/diff.js';
import { doctorCommand } from './commands/doctor.js';
import { explainCommand } from './commands/explain.js';
import { historyCommand } from './commands/history.js';
import { integrationsCommand } from './commands/integrations.js';
import { neatCommand } from './commands/neat.js';
import { proposeCommand } from './commands/propose.js';
import { recommendCommand } from './commands/recommend.js';
import { restoreCommand } from './commands/restore.js';
import { serveCommand } from './commands/serve.js';
import { statusCommand } from './commands/status.js';
import { uiCommand } from './commands/ui.js';
import { watchCommand } from './commands/watch.js';
import { webhooksCommand } from './commands/webhooks.js';
import { collect } from './flags.js';
import { EXIT } from './terminal.js';

const COMMANDS = [
  serveCommand,
  demoCommand,
  webhooksCommand,
  checkCommand,
  explainCommand,
  doctorCommand,
  integrationsCommand,
  statusCommand,
  uiCommand,
  diffCommand,
  historyCommand,
  compareCommand,
  watchCommand,
  neatCommand,
  restoreCommand,
  adoptCommand,
  proposeCommand,
  auditCommand,
  recommendCommand,
  capacityCommand,
];

export function createProgram(name: string): Command {
  const program = new Command(name)
    .description('Keeps a Kubernetes cluster equal to Git.')
    .version(packageVersion())
    .addHelpText(
      'after',
      '\nEvery flag can also be set as the environment variable DRIFTGATE_<FLAG>.\nExit status: 0 clean, 1 drift or a violation, 2 error.',
    )
    .configureOutput({ outputError: () => {} })
    .exitOverride();
  for (const add of COMMANDS) bindEnvironment(add(program));
  return program;
}

export async function runProgram(argv: readonly string[]): Promise<void> {
  const program = createProgram(basename(argv[1] ?? '') === 'kubectl-driftgate' ? 'kubectl driftgate' : 'driftgate');
  try {
    await program.parseAsync(argv);
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode === 0) return;
    if (error.code !== 'commander.help')
      throw new DisplayableError(error.message.replace(/^error: /, '').replace('\n', ' '));
    process.exitCode = EXIT.error;
  }
}

/** Kubernetes sets DRIFTGATE_PORT to such a value in every pod of a namespace with a Service named driftgate. */
const SERVICE_LINK = /^tcp:\/\//;

/** Makes every flag also read DRIFTGATE_<FLAG>. The command line takes precedence. */
function bindEnvironment(command: Command): void {
  command.commands.forEach(bindEnvironment);
  command.hook('preAction', () => {
    for (const option of command.options) {
      const variable = `DRIFTGATE_${option.name().toUpperCase().replaceAll('-', '_')}`;
      const text = process.env[variable];
      if (!text || SERVICE_LINK.test(text) || command.getOptionValueSource(option.attributeName()) === 'cli') continue;
      try {
        command.setOptionValueWithSource(option.attributeName(), parseVariable(option, text), 'env');
      } catch (error) {
        throw error instanceof InvalidArgumentError
          ? new DisplayableError(`${variable} is invalid. ${error.message}`)
          : error;
      }
    }
  });
}

function parseVariable(option: Option, text: string): unknown {
  if (!option.required) {
    if (!/^(?:true|false|1|0)$/i.test(text)) throw new InvalidArgumentError('Expected true or false.');
    return /^(?:true|1)$/i.test(text) !== option.negate;
  }
  if (option.parseArg === collect) return text.split(',').filter(Boolean);
  return option.parseArg ? option.parseArg<unknown>(text, undefined) : text;
}
