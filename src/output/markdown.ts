// Formats a report as a pull request comment. User input goes in code spans, where mentions, links and tags are inert.

import type { Report } from '../drift/report.js';
import { describeObject } from '../kube/key.js';
import { printable } from '../util/text.js';
import { describeAddress, describeResourceStatus, describeToleratedResources } from './infrastructure.js';
import { describeSnapshotFile } from './snapshot.js';
import { attributeLines, changeLines, type DiffLine } from './text.js';
import {
  describeFindingCounts,
  describeFoundViolation,
  describeNoDrift,
  describeSources,
  describeStatus,
  describeSummary,
  describeWarning,
  summariseTolerated,
} from './wording.js';

/** GitHub refuses a comment over 65,536 characters. */
const MAX_LENGTH = 60_000;
const MAX_TOLERATED = 50;

export function formatMarkdown(report: Report): string {
  const { findings, violations = [], tolerated, warnings, errors, infrastructure } = report;
  const verdict = errors.length > 0 ? 'incomplete' : (describeFindingCounts(report) ?? describeNoDrift(report));
  const parts = [
    ...listed(
      'Errors',
      errors.map(({ message }) => message),
    ),
    ...findings.map((each) => section(describeObject(each.resource), describeStatus(each), changeLines(each))),
    ...(infrastructure?.findings ?? []).map((each) =>
      section(describeAddress(each), describeResourceStatus(each), attributeLines(each)),
    ),
    ...listed('Violations', violations.map(describeFoundViolation)),
    ...listed('Warnings', warnings.map(describeWarning)),
    ...listed('Not drift', [
      ...summariseTolerated(tolerated, MAX_TOLERATED),
      ...describeToleratedResources(infrastructure, MAX_TOLERATED),
    ]),
  ];

  const subject = report.snapshot ? `${code(describeSnapshotFile(report.snapshot))} ` : '';
  const head = `## driftgate: ${verdict}\n\n${describeSummary(report)} Compared ${subject}with ${code(describeSources(report))}.\n`;
  return comment(head, parts);
}

/** Adds as many of the parts as fit in a comment. */
export function comment(head: string, parts: readonly string[]): string {
  let text = head;
  for (const [index, part] of parts.entries()) {
    if (text.length + part.length > MAX_LENGTH) {
      return `${text}\n${parts.length - index} more do not fit in a comment; \`-o json\` lists them all.\n`;
    }
    text += part;
  }
  return text;
}

/** Returns a part for each item. The first has the title too. */
export function listed(title: string, items: readonly string[]): string[] {
  return items.map((item, index) => `${index === 0 ? `\n### ${title}\n\n` : ''}- ${code(item)}\n`);
}

export function section(name: string, status: string, lines: readonly DiffLine[]): string {
  const heading = `\n### ${code(name)}\n\n${code(status)}\n`;
  const body = lines.map(({ sign, text }) => (sign === '@' ? `@@ ${text} @@\n` : `${sign} ${text}\n`)).join('');
  const fence = backticksFor(body, 3);
  return body ? `${heading}\n${fence}diff\n${body}${fence}\n` : heading;
}

export function code(text: string): string {
  const ticks = backticksFor(text, 1);
  const padding = text.includes('`') ? ' ' : '';
  return ticks + padding + printable(text) + padding + ticks;
}

/** Returns a delimiter longer than any run of backticks in the text. */
function backticksFor(text: string, minimum: number): string {
  return '`'.repeat((text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), minimum));
}
