// A report for a terminal.
import { describeObject } from '../../manifest/key.js';
import { printable } from '../../manifest/text.js';
import type { Report } from '../report.js';
import { changeLines, type DiffLine } from './change-lines.js';
import { describeSources, describeStatus, describeSummary, describeTolerated, describeWarning } from './wording.js';

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 } as const;
const SIGN_STYLES = { '@': 'cyan', '-': 'red', '+': 'green', ' ': 'dim' } as const;
const MAX_TOLERATED = 20;

export function formatText(report: Report, colour: boolean): string {
  const paint = (style: keyof typeof CODES, text: string): string =>
    colour ? `\u001b[${CODES[style]}m${printable(text)}\u001b[0m` : printable(text);
  const diffLine = ({ sign, text }: DiffLine): string =>
    paint(SIGN_STYLES[sign], sign === '@' ? `  ${text}` : `    ${sign} ${text}`);

  const { findings, tolerated, warnings, errors } = report;
  const unlisted = tolerated.length - MAX_TOLERATED;
  const blocks = [
    ...findings.map((finding) => [
      `${paint('bold', describeObject(finding.resource))}: ${printable(describeStatus(finding))}`,
      ...changeLines(finding).map(diffLine),
    ]),
    [
      ...tolerated.slice(0, MAX_TOLERATED).map((each) => paint('dim', `not drift: ${describeTolerated(each)}`)),
      ...(unlisted > 0 ? [paint('dim', `not drift: ${unlisted} more, listed by -o json`)] : []),
    ],
    warnings.map((warning) => paint('yellow', `warning: ${describeWarning(warning)}`)),
    errors.map(({ message }) => paint('red', `error: ${message}`)),
    [paint('bold', describeSummary(report)), paint('dim', `Compared with ${describeSources(report)}.`)],
  ];
  return `${blocks
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n'))
    .join('\n\n')}\n`;
}
