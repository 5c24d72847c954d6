// Builds the HTML page for `driftgate diff`.

import { coversCluster } from '../../drift/infrastructure.js';
import type { Finding, FoundChange, Report } from '../../drift/report.js';
import { orderOf } from '../../drift/report-builder.js';
import { describeObject, type ResourceName } from '../../kube/key.js';
import { sortedBy } from '../../util/collections.js';
import { formatPlace } from '../../util/errors.js';
import { describeToleratedResources } from '../infrastructure.js';
import { describeSnapshotFile } from '../snapshot.js';
import {
  describeCause,
  describeFindingCounts,
  describeFoundViolation,
  describeNoDrift,
  describeSources,
  describeStatus,
  describeSummary,
  describeTolerated,
  describeWarning,
  isAllGit,
  isFromGit,
} from '../wording.js';
import { infrastructureCounts, infrastructureFacts, infrastructureMatrices } from './infrastructure.js';
import { displayed, displayedBeside, headlineFor, type Label, type ObjectRow, type Page } from './page.js';

export const IN_SYNC: Label = { text: 'in sync', tone: 'good' };

export function baselineTitle(report: Report): string {
  return isAllGit(report) ? 'Git' : 'Baseline';
}

export function gitLabel(finding?: Finding): Label {
  const state = finding?.through ? 'parent' : finding && !isFromGit(finding) ? finding.basis : undefined;
  return { text: finding?.status === 'extra' ? 'absent' : (state ?? 'declared'), tone: 'muted' };
}

export function findingLabel({ status, cause }: Finding): Label {
  return cause === 'pending-sync' ? { text: `${status}, sync pending`, tone: 'warn' } : { text: status, tone: 'bad' };
}

export function displayedLive({ git, live }: FoundChange): string {
  return displayedBeside(live, git);
}

/** Says what was compared. */
export function sourceFacts(report: Report, cluster: string): Page['facts'] {
  const { infrastructure, ...scanned } = report;
  const git: Page['facts'] = coversCluster(report) ? [[baselineTitle(report), describeSources(scanned)]] : [];
  return [
    ...git,
    report.snapshot ? ['Snapshot', describeSnapshotFile(report.snapshot)] : ['Cluster', cluster],
    ...infrastructureFacts(infrastructure),
  ];
}

export function diffPage(report: Report, inSync: readonly ResourceName[], cluster: string): Page {
  const { summary, findings, errors, infrastructure } = report;
  const baseline = baselineTitle(report);
  const rowOf = (finding: Finding): ObjectRow => ({
    name: describeObject(finding.resource),
    note: finding.hasUnlistedChanges || finding.through ? describeStatus(finding) : describeCause(finding),
    cells: [gitLabel(finding), findingLabel(finding)],
    fields: finding.changes.map((change) => ({
      path: change.path,
      note: [formatPlace(change), describeCause(change)]
        .filter((text) => text && text !== describeCause(finding))
        .join(', '),
      values: [displayed(change.git), displayedLive(change)],
    })),
  });
  const quiet = sortedBy(inSync, orderOf).map(
    (each): ObjectRow => ({ name: describeObject(each), cells: [gitLabel(), IN_SYNC], fields: [], isQuiet: true }),
  );
  const counts: Page['counts'] = [
    [summary.inSync, 'in sync', 'good'],
    [summary.drifted, 'drifted', 'bad'],
    [summary.missing, 'missing', 'bad'],
    [summary.extra, 'extra', 'bad'],
    [summary.violations ?? 0, 'violations', 'bad'],
    [summary.unchecked, 'not checked', 'warn'],
  ];
  return {
    title: 'driftgate diff',
    headline: headlineFor(errors.length, describeFindingCounts(report), describeNoDrift(report)),
    summary: describeSummary(report),
    counts: [...(coversCluster(report) ? counts : []), ...infrastructureCounts(infrastructure)],
    facts: [...sourceFacts(report, cluster), ['Made', new Date().toISOString()]],
    problems: errors.map(({ message }) => message),
    matrices: [
      {
        title: 'Objects',
        subject: 'Object and field',
        columns: [baseline, cluster],
        rows: [...findings.map(rowOf), ...quiet],
      },
      ...infrastructureMatrices([['Live', infrastructure]]),
    ],
    lists: [
      { title: 'Violations', items: (report.violations ?? []).map(describeFoundViolation) },
      { title: 'Warnings', items: report.warnings.map(describeWarning) },
      {
        title: 'Not drift',
        items: [...report.tolerated.map(describeTolerated), ...describeToleratedResources(infrastructure)],
      },
    ],
  };
}
