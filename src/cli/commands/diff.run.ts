// Runs `diff`, which scans once, and prints the report.
import { statSync } from 'node:fs';
import type { DesiredState } from '../../baseline/desired-state.js';
import { gravestFirst } from '../../drift/gravity.js';
import { coversCluster, NO_CLUSTER, withInfrastructure } from '../../drift/infrastructure.js';
import type { Report } from '../../drift/report.js';
import type { ResourceName } from '../../kube/key.js';
import { diffPage } from '../../output/html/diff-page.js';
import { toHtml } from '../../output/html/to-html.js';
import { formatMarkdown } from '../../output/markdown.js';
import { sarifOfReport } from '../../output/sarif.js';
import { formatText } from '../../output/text.js';
import { describeFindingCounts } from '../../output/wording.js';
import { DisplayableError } from '../../util/errors.js';
import { packageVersion } from '../../util/files.js';
import { maskUrlCredentials } from '../../util/redact.js';
import type { ApiAuditLogFlags } from '../api-audit-logs.js';
import { checkoutOf } from '../checkout.js';
import { limitHeapGrowth } from '../heap.js';
import { checkInfrastructure } from '../infrastructure.js';
import { hasInfrastructure, type InfrastructureFlags } from '../infrastructure-flags.js';
import { scanOnce } from '../scan-once.js';
import type { ScanFlags, Scanned } from '../session.js';
import type { SnapshotFlags } from '../snapshots.js';
import { EXIT, printErrors, printJson, printLongJson, printNote, wantsColour } from '../terminal.js';
import { isBypass, unmergedIn, withoutFalseBypasses } from '../unmerged-branch.js';

export interface DiffFlags extends ScanFlags, ApiAuditLogFlags, InfrastructureFlags, SnapshotFlags {
  output: 'text' | 'json' | 'markdown' | 'html' | 'sarif';
}

interface Compared {
  report: Report;
  inSync: ResourceName[];
  cluster: string;
  /** Undefined if no cluster was read. */
  desired?: DesiredState;
}

export async function diff(names: readonly string[], flags: DiffFlags, wantsCluster: boolean): Promise<void> {
  const { report, inSync, cluster, desired } = await (hasInfrastructure(flags)
    ? compareAll(names, flags, wantsCluster)
    : compareCluster(names, flags));

  // JSON keeps the order of the objects' names, which scripts may rely on.
  const shown = { ...report, findings: gravestFirst(report.findings) };
  if (flags.output === 'json') await printLongJson(report);
  else if (flags.output === 'sarif') printJson(sarifOfReport(report, desired, checkoutOf(flags), packageVersion()));
  else if (flags.output === 'html') process.stdout.write(await toHtml(diffPage(shown, inSync, cluster)));
  else process.stdout.write(flags.output === 'markdown' ? formatMarkdown(shown) : formatText(shown, wantsColour()));
  printErrors(
    report.errors.map(({ message }) => message),
    flags.output,
  );
  if (coversCluster(report) && report.summary.objects === 0 && flags.namespace && !flags.defaultNamespace) {
    printNote('-n only filters; manifests that name no namespace are in "default" unless --default-namespace is given');
  }
  process.exitCode = report.errors.length > 0 ? EXIT.error : describeFindingCounts(report) ? EXIT.drift : EXIT.clean;
}

async function compareCluster(names: readonly string[], flags: DiffFlags): Promise<Compared> {
  limitHeapGrowth();
  const scanned = await scanOnce(names, {
    ...flags,
    seeksViolations: true,
    needsOnlyReport: !flags.apiAuditLog?.length,
  });
  const { report, inSync, api } = scanned;
  if (report.findings.length > 0) await allowForBranch(names, flags, report);
  if (flags.apiAuditLog?.length) await addAuthors(flags.apiAuditLog, scanned);
  return { report, inSync, desired: scanned.desired, cluster: api.context ?? api.location };
}

async function allowForBranch(names: readonly string[], flags: DiffFlags, report: Report): Promise<void> {
  const root = flags.ref ? undefined : checkoutOf(flags);
  const unmerged = root && (await unmergedIn(root));
  if (!unmerged) return;
  const { base, forkPoint } = unmerged;
  printNote(
    `HEAD has commits that ${base} lacks, and their changes count as differences here; \`driftgate diff --base ${base}\` shows what merging them would do`,
  );
  if (!report.findings.some(isBypass)) return;
  try {
    withoutFalseBypasses(report, (await scanOnce(names, { ...flags, ref: forkPoint })).report);
  } catch (error) {
    // The branch may have added the very path or object that was asked for.
    if (!(error instanceof DisplayableError)) throw error;
  }
}

async function addAuthors(files: readonly string[], { report, drifted, desired, progress }: Scanned): Promise<void> {
  const { attributeFromLogs } = await import('../../drift/api-audit/attribute.js');
  const origin = report.snapshot;
  const snapshot = origin && { revision: origin.revision, savedAt: statSync(origin.file).mtimeMs };
  const onProgress = (events: number): void => progress.show(`Reading the audit log: ${events} events ...`);
  await attributeFromLogs(files, { report, drifted, catalog: desired.catalog, snapshot, onProgress }).finally(() =>
    progress.clear(),
  );
}

/** A cluster that cannot be read is one more error in the report, so the infrastructure's findings are not lost. */
async function compareAll(names: readonly string[], flags: DiffFlags, wantsCluster: boolean): Promise<Compared> {
  let scanned: Compared | undefined;
  let failure: string | undefined;
  try {
    if (wantsCluster) scanned = await compareCluster(names, flags);
  } catch (error) {
    if (!(error instanceof DisplayableError)) throw error;
    failure = maskUrlCredentials(error.message);
  }
  const report = withInfrastructure(scanned?.report, await checkInfrastructure(flags), failure);
  return { inSync: [], cluster: NO_CLUSTER, ...scanned, report };
}
