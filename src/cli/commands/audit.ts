import { type Command, InvalidArgumentError } from 'commander';
import { DECISIONS, REASONS } from '../../admission/verdict.js';
import { CAUSES } from '../../drift/report.js';
import { addExample, collect, outputOption, pointInTime } from '../flags.js';
import type { AuditListFlags, AuditVerifyFlags } from './audit.run.js';

const TYPES =
  'admission late refused correction break-glass drift fight restore registration baseline policy start stop rotate api'.split(
    ' ',
  );
const REFUSAL_CAUSES = ['size', 'overload', 'bad-request', 'internal-error'];
const REASONS_AND_CAUSES = [...new Set([...REASONS, ...CAUSES, ...REFUSAL_CAUSES, 'failed-open'])];
const FILES = 'audit log files, plain or gzipped; - or none for stdin';

export function auditCommand(program: Command): Command {
  const audit = program.command('audit').description('query and verify audit logs');

  const list = audit
    .command('list')
    .description('print the events of one or more logs, merged by time')
    .argument('[FILE...]', "the gate's audit logs and the API server's, plain or gzipped; - or none for stdin")
    .option('--type <list>', `only these event types: ${TYPES.join(', ')}`, listOf(TYPES))
    .option('--user <name>', 'only this user; * is a wildcard; repeatable', collect)
    .option('-n, --namespace <name>', 'only this namespace; * is a wildcard; repeatable', collect)
    .option(
      '--object <kind/name>',
      'only this object, such as deploy/web, and what is made from it; * is a wildcard; repeatable',
      collect,
    )
    .option('--skip-empty-syncs', "leave out controllers' dry runs, and their updates that changed no protected field")
    .option('--decision <list>', `only these decisions: ${DECISIONS.join(', ')}`, listOf(DECISIONS))
    .option('--reason <list>', `only these reasons: ${REASONS_AND_CAUSES.join(', ')}`, listOf(REASONS_AND_CAUSES))
    .option('--since <time>', 'only events since this time (2026-01-05T09:00:00Z) or this long ago (2h)', pointInTime)
    .option('--until <time>', 'only events before this time, written as for --since', pointInTime)
    .option('--summary', 'count the decisions, and print the policy that would admit the automation that was denied')
    .addOption(outputOption('text', 'json', 'csv', 'yaml'));
  addExample(
    list,
    'driftgate audit list audit.jsonl* --object deploy/web -n shop --since 7d --skip-empty-syncs',
    'driftgate audit list audit.jsonl* --summary --since 7d',
    'driftgate audit list audit.jsonl kube-apiserver-audit.log -n shop',
  );
  list.action(async (files: string[], flags: AuditListFlags) =>
    (await import('./audit.run.js')).listAudit(files, flags),
  );

  const verify = audit
    .command('verify')
    .description('verify the hash chains in logs, and print the last hash of each')
    .argument('[FILE...]', FILES)
    .option('--head <hash>', 'a hash from an earlier run that the log must still contain; repeatable', collect)
    .option('--partial', 'accept a log whose beginning is missing, as from `kubectl logs`')
    .addOption(outputOption('text', 'json'));
  addExample(verify, 'driftgate audit verify audit.jsonl*');
  verify.action(async (files: string[], flags: AuditVerifyFlags) =>
    (await import('./audit.run.js')).verifyAudit(files, flags),
  );
  return audit;
}

function listOf(choices: readonly string[]): (value: string, earlier?: string[]) => string[] {
  return (value, earlier = []) => {
    const chosen = value.split(',');
    if (!chosen.every((each) => choices.includes(each)))
      throw new InvalidArgumentError(`Expected ${choices.join(', ')}.`);
    return [...earlier, ...chosen];
  };
}
