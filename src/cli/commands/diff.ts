import { type Command, Option } from 'commander';
import { DisplayableError } from '../../util/errors.js';
import { apiAuditLogOption, separateTargets } from '../api-audit-logs.js';
import { addExample, addScanFlags, extraOption, nonEmpty, outputOption } from '../flags.js';
import { addInfrastructureFlags, asksForCluster } from '../infrastructure-flags.js';
import { addSnapshotFlags, etcdSnapshotOption } from '../snapshots.js';
import type { DiffFlags } from './diff.run.js';
import type { DiffBaseFlags } from './diff-base.run.js';

/** A merge has no bearing on what these add to a scan. */
const NOT_WITH_BASE = ['extra', 'helm', 'etcdSnapshot', 'apiAuditLog', 'terraform', 'pulumi'];

export function diffCommand(program: Command): Command {
  const command = program
    .command('diff')
    .description('compare Git with the cluster, and show the cause of each difference')
    .addOption(
      new Option('--base <ref>', 'show what merging HEAD or --ref into this branch would do')
        .argParser(nonEmpty)
        .conflicts(NOT_WITH_BASE),
    )
    .option('--live', 'with --base, read the cluster for hotfixes; --context, --kubeconfig and --as imply it')
    .option('--work-tree', 'with --base, merge the uncommitted and untracked files too')
    .addOption(extraOption())
    .addOption(etcdSnapshotOption())
    .addOption(apiAuditLogOption())
    .addOption(outputOption('text', 'json', 'markdown', 'html', 'sarif'));
  addInfrastructureFlags(addSnapshotFlags(addScanFlags(command)));
  addExample(
    command,
    'driftgate diff',
    'driftgate diff --repo . --path overlays/prod -n shop deployment/web',
    'driftgate diff --base origin/main --live -o markdown',
    'driftgate diff --api-audit-log /var/log/kubernetes/audit*.log',
    'driftgate diff --discover --terraform infra/prod',
  );
  return command.action(async (named: string[], flags: DiffFlags & Partial<DiffBaseFlags>) => {
    const { base, workTree, output } = flags;
    if (base !== undefined) {
      if (output === 'html') throw new DisplayableError('--base prints text, json, markdown or sarif');
      return (await import('./diff-base.run.js')).diffBase(named, { ...flags, base });
    }
    if (workTree) throw new DisplayableError('--work-tree needs --base; `--base HEAD` shows what is not committed');
    const { files, targets } = separateTargets(flags.apiAuditLog ?? []);
    const { diff } = await import('./diff.run.js');
    return diff([...named, ...targets], { ...flags, apiAuditLog: files }, asksForCluster(command, named));
  });
}
