// Formats a report for a terminal.

import { structuredPatch } from 'diff';
import { describeSharing, type Sharing } from '../baseline/sharing.js';
import { showValues } from '../compare/mask.js';
import type { Finding, FoundChange, Report } from '../drift/report.js';
import type { InfrastructureFinding } from '../infrastructure/report.js';
import { describeObject } from '../kube/key.js';
import { formatPlace } from '../util/errors.js';
import { type Json, stringifyJson } from '../util/json.js';
import { Table } from '../util/table.js';
import { plural, printable, shorten } from '../util/text.js';
import { describeAddress, describeResourceStatus, describeToleratedResources, sidesOf } from './infrastructure.js';
import { describeSnapshotFile } from './snapshot.js';
import {
  baselineLabel,
  describeCause,
  describeFoundViolation,
  describeSources,
  describeStatus,
  describeSummary,
  describeWarning,
  summariseTolerated,
} from './wording.js';

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 } as const;
const SIGN_STYLES = { '@': 'cyan', '-': 'red', '+': 'green', ' ': 'dim' } as const;
const MAX_WIDTH = 400;
const MAX_LINES = 40;
const MAX_EDITS = 1000;
const MAX_TOLERATED = 20;

export function painter(colour: boolean): (style: keyof typeof CODES, text: string) => string {
  return (style, text) => (colour ? `\u001b[${CODES[style]}m${printable(text)}\u001b[0m` : printable(text));
}

/** Formats a heading, followed by the finding's changes. */
export function findingLines(finding: Finding, status: string, colour: boolean): string[] {
  return headedLines(describeObject(finding.resource), status, changeLines(finding), colour);
}

export function resourceLines(finding: InfrastructureFinding, colour: boolean): string[] {
  return headedLines(describeAddress(finding), describeResourceStatus(finding), attributeLines(finding), colour);
}

export function headedLines(name: string, status: string, lines: readonly DiffLine[], colour: boolean): string[] {
  const paint = painter(colour);
  return [
    `${paint('bold', name)}: ${printable(status)}`,
    ...lines.map(({ sign, text }) => paint(SIGN_STYLES[sign], sign === '@' ? `  ${text}` : `    ${sign} ${text}`)),
  ];
}

export function formatText(report: Report, colour: boolean): string {
  const paint = painter(colour);
  const { findings, violations = [], tolerated, warnings, errors, infrastructure } = report;
  const subject = report.snapshot ? `${describeSnapshotFile(report.snapshot)} ` : '';
  return paragraphs([
    ...findings.map((finding) => findingLines(finding, describeStatus(finding), colour)),
    ...(infrastructure?.findings ?? []).map((finding) => resourceLines(finding, colour)),
    violations.map((each) => paint('red', `violation: ${describeFoundViolation(each)}`)),
    [...summariseTolerated(tolerated, MAX_TOLERATED), ...describeToleratedResources(infrastructure, MAX_TOLERATED)].map(
      (line) => paint('dim', `not drift: ${line}`),
    ),
    warnings.map((warning) => paint('yellow', `warning: ${describeWarning(warning)}`)),
    errors.map(({ message }) => paint('red', `error: ${message}`)),
    [paint('bold', describeSummary(report)), paint('dim', `Compared ${subject}with ${describeSources(report)}.`)],
  ]);
}

/** Returns the lines of a table, or none if it has no rows. */
export function tableLines(head: string[], rows: string[][], maxColumn?: number): string[] {
  if (rows.length === 0) return [];
  const text = new Table(maxColumn).format([head, ...rows]);
  return text.trimEnd().split('\n');
}

export function paragraphs(blocks: readonly (readonly string[])[]): string {
  return `${blocks
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n'))
    .join('\n\n')}\n`;
}

export interface DiffLine {
  sign: '@' | '-' | '+' | ' ';
  text: string;
}

/** Formats a finding's changes as diff lines, in which "-" is the baseline and "+" is the cluster. */
export function changeLines(finding: Finding): DiffLine[] {
  return finding.changes
    .flatMap((change): DiffLine[] => {
      const cause = describeCause(change);
      const heading = [
        change.path,
        ...(change.file ? [formatPlace(change)] : []),
        ...(change.shared ? [sharedNote(change.shared)] : []),
        ...(cause === describeCause(finding) ? [] : [cause]),
      ];
      return [
        { sign: '@', text: heading.join('  ') },
        ...(textLines(change) ?? valueLines(change, baselineLabel({ ...finding, ...change }))),
      ];
    })
    .map(({ sign, text }) => ({ sign, text: printable(text) }));
}

function sharedNote(sharing: Sharing): string {
  return `(${describeSharing(sharing)}${sharing.overlay ? `; override it in ${sharing.overlay}` : ''})`;
}

/** Like `changeLines`, where "-" is the tool's state. */
export function attributeLines(finding: InfrastructureFinding): DiffLine[] {
  const { changes, knownAfterApply } = finding;
  const lines = changes.flatMap(({ path, before: git, after: live }): DiffLine[] => [
    { sign: '@', text: path },
    ...(textLines({ git, live }) ?? valueLines({ git, live }, ...sidesOf(finding))),
  ]);
  if (knownAfterApply) lines.push({ sign: '@', text: `known after apply: ${knownAfterApply.join(', ')}` });
  return lines.map(({ sign, text }) => ({ sign, text: printable(text) }));
}

/** Formats two labelled values as diff lines, in which "-" is the first. */
export function twoSidedLines([first, git]: LabelledValue, [second, live]: LabelledValue): DiffLine[] {
  const lines = textLines({ git, live }) ?? valueLines({ git, live }, first, second);
  return lines.map(({ sign, text }) => ({ sign, text: printable(text) }));
}

type LabelledValue = [label: string, value: Json | undefined];
type Values = Pick<FoundChange, 'git' | 'live'>;

function valueLines({ git, live }: Values, baseline: string, other = 'live'): DiffLine[] {
  const labels = [`${baseline.toLowerCase()}:`, `${other}:`];
  const [label, liveLabel] = labels.map((each) => each.padEnd(Math.max(...labels.map(({ length }) => length))));
  const whole = [git, live].map((value: Json | undefined) => (value === undefined ? '(unset)' : stringifyJson(value)));
  const isTooLong = whole.some((text) => text.length > MAX_WIDTH);
  const [inGit, inCluster] = isTooLong ? showValues([git, live]) : whole;
  return [
    { sign: '-', text: `${label} ${inGit}` },
    { sign: '+', text: `${liveLabel} ${inCluster}${whole[0] === whole[1] ? ' (differs where it is masked)' : ''}` },
  ];
}

/** Diffs two multi-line strings line by line. Returns undefined for other values, or if the diff is too large. */
function textLines({ git, live }: Values): DiffLine[] | undefined {
  if (typeof git !== 'string' || typeof live !== 'string' || !`${git}${live}`.includes('\n')) return undefined;
  if (git.trimEnd() === live.trimEnd()) return undefined;
  const patch = structuredPatch('', '', git, live, '', '', { context: 2, maxEditLength: MAX_EDITS });
  const lines = patch?.hunks.flatMap((hunk, index) => [
    ...(index > 0 ? [' ...'] : []),
    ...hunk.lines.filter((line) => line[0] !== '\\'),
  ]);
  if (!lines) return undefined;
  const shown = lines.slice(0, MAX_LINES).map((line): DiffLine => {
    const sign = line[0] === '-' || line[0] === '+' ? line[0] : ' ';
    return { sign, text: shorten(line.slice(1).replaceAll('\t', '  '), MAX_WIDTH) };
  });
  const hidden = lines.length - shown.length;
  return hidden > 0 ? [...shown, { sign: ' ', text: `... and ${plural(hidden, 'more line')}` }] : shown;
}
