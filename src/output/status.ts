// The text of `driftgate status`.

import { describeWindow } from '../admission/break-glass/messages.js';
import { BASES, type Override } from '../baseline/apps.js';
import { describeOverride } from '../baseline/overrides.js';
import { gravestFirst, gravityRank } from '../drift/gravity.js';
import type { AppSummary, Coverage, Finding, Report } from '../drift/report.js';
import { describeObject } from '../kube/key.js';
import { Table } from '../util/table.js';
import { plural, printable } from '../util/text.js';
import { shortRevision } from '../view/words.js';

export function formatStatusReport(
  { apps: unordered, findings, coverage, windows, errors }: Report,
  warnings: readonly string[] = [],
): string {
  const apps = gravestAppsFirst(unordered, findings);
  const rows = apps.map((app) => [
    app.tool,
    describeApp(app),
    app.basis,
    shortRevision(app.revision),
    shortRevision(app.appliedRevision),
    app.objects,
    app.drifted,
  ]);
  const table = new Table().format([['TOOL', 'APP', 'BASIS', 'REVISION', 'APPLIED', 'OBJECTS', 'DRIFTED'], ...rows]);
  const sections = [
    [describeCoverage(coverage)],
    apps.flatMap((app) => (app.problem ? `${describeApp(app)}: ${app.problem}` : [])),
    [...new Set(apps.flatMap(({ overrides = [] }) => overrides.map(describeOverridden)))],
    windows.map((window) => `Break-glass window on ${describeObject(window.resource)} (${describeWindow(window)})`),
    warnings.map((message) => `warning: ${message}`),
    errors.map(({ message }) => `error: ${message}`),
  ];
  const paragraphs = sections.map((lines) => lines.map((line) => `${printable(line)}\n`).join(''));
  return [apps.length > 0 ? table : 'No app was found.\n', ...paragraphs].filter(Boolean).join('\n');
}

/** Apps with drift come first, by their gravest finding, and then those with a problem. */
function gravestAppsFirst(apps: readonly AppSummary[], findings: readonly Finding[]): AppSummary[] {
  const ranks = new Map(
    gravestFirst(findings)
      .reverse()
      .map((finding) => [finding.app, gravityRank(finding)]),
  );
  // A finding does not name a hand-written source, so those are told apart only by how much has drifted.
  const rankOf = (app: AppSummary): number => ranks.get(app.kind && describeApp(app)) ?? Number.MAX_SAFE_INTEGER;
  return apps.toSorted(
    (a, b) =>
      Number(b.drifted > 0) - Number(a.drifted > 0) ||
      (a.drifted > 0 ? rankOf(a) - rankOf(b) || b.drifted - a.drifted : 0) ||
      Number(b.problem !== undefined) - Number(a.problem !== undefined),
  );
}

/** Returns text such as `140 owned objects: 96 rendered, 40 stored, 3 recorded, 1 with no baseline`. */
export function describeCoverage(coverage: Coverage): string {
  const counts = BASES.map((basis) => `${coverage[basis]} ${basis}`);
  return `${plural(coverage.owned, 'owned object')}: ${counts.join(', ')}, ${coverage.none} with no baseline`;
}

export function describeApp({ kind, namespace, name }: AppSummary): string {
  return kind ? describeObject({ group: '', kind, namespace, name }) : name;
}

function describeOverridden(override: Override): string {
  const who = [override.user, override.manager, override.time].filter(Boolean).join(', ');
  return `Override: ${describeOverride(override)}${who && ` (${who})`}`;
}
