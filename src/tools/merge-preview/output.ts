// Formats a merge's preview for a terminal, for a pull request's comment, and for code scanning.

import { showValues } from '../../compare/mask.js';
import { describeViolation } from '../../guardrails/evaluate.js';
import { describeObject } from '../../kube/key.js';
import { code, comment, listed, section } from '../../output/markdown.js';
import { type Alert, alertOfViolation } from '../../output/sarif.js';
import { type DiffLine, headedLines, painter, paragraphs, twoSidedLines } from '../../output/text.js';
import { describeCause } from '../../output/wording.js';
import { formatPlace } from '../../util/errors.js';
import { plural, printable } from '../../util/text.js';
import {
  type Hotfix,
  type HotfixField,
  isLost,
  type NewViolation,
  type ObjectChange,
  type Outcome,
  type Preview,
  type PreviewError,
  type Subject,
} from './report.js';

/** In a comment, one object must leave room for the others. */
const MAX_COMMENT_LINES = 120;

const OUTCOME_WORDS: Record<Outcome, string> = {
  removed: 'removed with its object',
  overwritten: 'overwritten by the merge',
  reverted: 'not in the merge, but reverted by the sync that follows it',
  untouched: 'not in the merge, and still not in Git',
  adopted: 'adopted by the merge',
};

const SIDE_WORDS: Record<PreviewError['side'], string> = {
  base: 'in the base',
  merged: 'after the merge',
  both: 'before and after the merge',
  cluster: 'in the cluster',
};

export function formatPreview(preview: Preview, colour: boolean): string {
  const paint = painter(colour);
  const { objects, hotfixes, violations, warnings, errors } = preview;
  return paragraphs([
    ...objects.map((each) =>
      headedLines(describeObject(each.resource), describeChange(each), fieldLines(each), colour),
    ),
    ...(hotfixes ?? []).map((each) => headedLines(titleOf(each), describeHotfix(each), hotfixLines(each), colour)),
    violations.map((each) => paint('red', `new violation: ${describeNewViolation(each)}`)),
    warnings.map((each) => paint('yellow', `warning: ${each}`)),
    errors.map((each) => paint('red', `error: ${describeError(each)}`)),
    [
      paint('bold', describeSummary(preview)),
      paint(
        'dim',
        describeInputs(preview, (text) => text),
      ),
    ],
  ]);
}

export function previewComment(preview: Preview): string {
  const { objects, hotfixes, violations, warnings, errors } = preview;
  const cut = (lines: DiffLine[]): DiffLine[] =>
    lines.length > MAX_COMMENT_LINES
      ? [
          ...lines.slice(0, MAX_COMMENT_LINES),
          { sign: ' ', text: `... and ${lines.length - MAX_COMMENT_LINES} more lines` },
        ]
      : lines;
  const named = (title: string, status: ObjectChange['status']): string[] =>
    listed(
      title,
      objects
        .filter((each) => each.status === status)
        .map((each) => `${describeObject(each.resource)}: ${describeChange(each)}`),
    );
  const head = `## driftgate: ${verdictOf(preview)}\n\n${describeSummary(preview)} ${describeInputs(preview, code)}\n`;
  return comment(head, [
    ...listed('Errors', errors.map(describeError)),
    ...(hotfixes ?? []).map((each) => section(titleOf(each), describeHotfix(each), cut(hotfixLines(each)))),
    ...listed('New violations', violations.map(describeNewViolation)),
    ...listed('Warnings', warnings),
    ...named('Removed', 'removed'),
    ...named('Added', 'added'),
    ...named('May change', 'may-change'),
    ...objects
      .filter(({ status }) => status === 'changed')
      .map((each) => section(describeObject(each.resource), describeChange(each), cut(fieldLines(each)))),
  ]);
}

/** A change is no alert. Only what makes the exit status 1 is. */
export function alertsOf({ hotfixes, violations }: Preview): Alert[] {
  const lost = (hotfixes ?? []).flatMap((hotfix) =>
    hotfix.changes.filter(isLost).map((field): Alert => {
      const { file, line } = field.file ? field : hotfix;
      const [live, merged] = showValues([field.live, field.merged]);
      const fate = OUTCOME_WORDS[field.outcome] + (field.outcome === 'removed' ? '' : `, to ${merged}`);
      return {
        rule: 'lostHotfix',
        level: 'error',
        resource: hotfix.resource,
        text: `${field.path} was set to ${live} ${describeCause(field)}${describeWindow(hotfix)}; ${fate}`,
        identity: [field.path],
        place: file === undefined ? undefined : { file, line },
      };
    }),
  );
  const violated = violations.map((each) => {
    const alert = alertOfViolation(each, each.file === undefined ? undefined : { file: each.file, line: each.line });
    return { ...alert, text: alert.text + describeOrigin(each) };
  });
  return [...lost, ...violated];
}

export function describeError({ side, message }: PreviewError): string {
  return `${SIDE_WORDS[side]}: ${message}`;
}

function describeOrigin({ entry, app, renderedBy }: Subject): string {
  const origin = [entry, app ?? renderedBy].filter(Boolean).join(', ');
  return origin && `; from ${origin}`;
}

function describeChange(change: ObjectChange): string {
  const { status, file } = change;
  const words = status === 'may-change' ? 'may change, in values that are encrypted or not known' : status;
  return words + describeOrigin(change) + (file && status !== 'changed' ? `; ${formatPlace(change)}` : '');
}

function describeNewViolation(violation: NewViolation): string {
  const place = violation.file ? `${formatPlace(violation)}: ` : '';
  return `${place}${describeObject(violation.resource)}: ${describeViolation(violation)}${describeOrigin(violation)}`;
}

function titleOf({ resource }: Hotfix): string {
  return `Hotfix on ${describeObject(resource)}`;
}

function describeHotfix(hotfix: Hotfix): string {
  const { outcome, window, cause } = hotfix;
  const held = outcome === 'reverted' && window ? ', unless holdSync keeps it until its window ends' : '';
  return `${OUTCOME_WORDS[outcome]}${held}; made${cause === 'unknown' ? ',' : ''} ${describeCause(hotfix)}${describeWindow(hotfix)}`;
}

function describeWindow({ window }: Hotfix): string {
  return window ? `; window of ${window.user} until ${window.until}: ${window.reason}` : '';
}

function fieldLines({ changes }: ObjectChange): DiffLine[] {
  return changes.flatMap((change) => [
    heading([change.path, formatPlace(change)]),
    ...twoSidedLines(['base', change.base], ['merged', change.merged]),
  ]);
}

function hotfixLines(hotfix: Hotfix): DiffLine[] {
  const valuesOf = ({ outcome, live, merged }: HotfixField): DiffLine[] =>
    outcome === 'adopted' || outcome === 'removed'
      ? [{ sign: outcome === 'adopted' ? ' ' : '-', text: `live: ${showValues([live])[0]}` }]
      : twoSidedLines(['live', live], ['merged', merged]);
  return hotfix.changes.flatMap((field) => [
    heading([
      field.path,
      formatPlace(field),
      field.outcome !== hotfix.outcome && OUTCOME_WORDS[field.outcome],
      describeCause(field) !== describeCause(hotfix) && describeCause(field),
    ]),
    ...valuesOf(field),
  ]);
}

function heading(parts: readonly (string | false | undefined)[]): DiffLine {
  return { sign: '@', text: printable(parts.filter(Boolean).join('  ')) };
}

function hotfixCount(count: number): string {
  return `${count} ${count === 1 ? 'hotfix' : 'hotfixes'}`;
}

function verdictOf({ objects, hotfixes, violations, errors }: Preview): string {
  if (errors.length > 0) return 'incomplete';
  const lost = hotfixes?.filter(isLost).length ?? 0;
  return [
    lost > 0 && `${hotfixCount(lost)} would be lost`,
    violations.length > 0 && plural(violations.length, 'new violation'),
    objects.length > 0 ? `${plural(objects.length, 'object')} affected` : 'no object changes',
  ]
    .filter(Boolean)
    .join(', ');
}

function describeSummary(preview: Preview): string {
  const { summary, violations, errors } = preview;
  const { added, changed, mayChange, removed, unchanged, unchecked } = summary;
  const counts = [
    `${added} added, ${changed} changed, ${removed} removed, ${unchanged} unchanged`,
    mayChange > 0 && `${mayChange} may change`,
    unchecked > 0 && `${unchecked} not compared`,
  ];
  return [
    `Objects: ${counts.filter(Boolean).join(', ')}.`,
    violations.length > 0 && `${plural(violations.length, 'new violation')} of guardrails.`,
    describeHotfixes(preview),
    errors.length > 0 && `The preview is incomplete: ${plural(errors.length, 'error')}.`,
  ]
    .filter(Boolean)
    .join(' ');
}

function describeHotfixes({ hotfixes, errors }: Preview): string | undefined {
  if (!hotfixes) return 'No cluster was read, so hotfixes were not checked.';
  const count = (outcome: Outcome): number => hotfixes.filter((each) => each.outcome === outcome).length;
  const lost = hotfixes.filter(isLost).length;
  const parts = [
    lost > 0 ? `${hotfixCount(lost)} would be lost.` : errors.length === 0 && 'No hotfix would be lost.',
    count('adopted') > 0 && `${hotfixCount(count('adopted'))} would be adopted.`,
    count('untouched') > 0 && `${hotfixCount(count('untouched'))} would stay out of Git.`,
  ];
  return parts.filter(Boolean).join(' ');
}

function describeInputs({ base, head, cluster }: Preview, mark: (text: string) => string): string {
  const version = ({ ref, revision }: Preview['base']): string =>
    mark(revision.startsWith(ref) ? revision.slice(0, 7) : `${ref} (${revision.slice(0, 7)})`);
  const source = head.workTree ? `the work tree of ${version(head)}` : version(head);
  return `Previewed merging ${source} into ${version(base)}${cluster ? `, with the cluster ${mark(cluster)}` : ''}.`;
}
