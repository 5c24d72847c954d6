// Formats a comparison as text or as an HTML page, with one column per side.

import { describeRevision } from '../../baseline/declared.js';
import { showValues } from '../../compare/mask.js';
import { describeObject } from '../../kube/key.js';
import {
  displayed,
  type FieldRow,
  headlineFor,
  type Label,
  type ObjectRow,
  type Page,
} from '../../output/html/page.js';
import { describeSnapshot } from '../../output/snapshot.js';
import { painter, paragraphs, tableLines } from '../../output/text.js';
import { plural } from '../../util/text.js';
import type { Compared } from './compare.js';
import type { Comparison, FieldDifference, ObjectDifference, SideError, SideSummary } from './types.js';

const MAX_COLUMN = 80;

export function formatComparison(comparison: Comparison, colour: boolean): string {
  const paint = painter(colour);
  const sides = comparison.sides.flatMap(({ name, compared }) => (compared ? name : []));
  const rowsOf = (fields: readonly FieldDifference[], indent: string): string[][] =>
    fields
      .filter(({ expected }) => !expected)
      .map((field) => [
        indent + field.path,
        ...sideTexts(field, sides, showValues(sides.map((side) => field.values[side]))),
      ]);
  const table = (title: string, rows: string[][]): string[] =>
    tableLines([title, ...sides], rows, MAX_COLUMN).map((line, index) => (index === 0 ? paint('bold', line) : line));
  const objects = gravestFirst(comparison.objects)
    .filter(({ expected }) => !expected)
    .flatMap(({ resource, presence, fields }) => {
      const states = sides.map((side) => presence[side] ?? '');
      return [
        [describeObject(resource), ...(states.every((state) => state === 'present') ? [] : states)],
        ...rowsOf(fields, '  '),
      ];
    });
  return paragraphs([
    table('OBJECT', objects),
    table('PLATFORM', rowsOf(comparison.platform, '')),
    comparison.warnings.map((warning) => paint('yellow', `warning: ${warning}`)),
    comparison.errors.map((error) => paint('red', `error: ${describeSideError(error)}`)),
    [
      paint('bold', describeComparison(comparison)),
      ...comparison.sides.map((side) => paint('dim', `${side.name}: ${describeSide(side)}`)),
    ],
  ]);
}

/** An object that a side lacks comes before one that differs, and expected differences come last. */
function gravestFirst(objects: readonly ObjectDifference[]): ObjectDifference[] {
  const rankOf = ({ expected, presence, reason }: ObjectDifference): number =>
    expected ? 2 : !reason && Object.values(presence).includes('absent') ? 0 : 1;
  return objects.toSorted((a, b) => rankOf(a) - rankOf(b));
}

function describeComparison({ summary, platform }: Comparison): string {
  const { objects, same, different, expected, unchecked, errors } = summary;
  const counts: [number, string][] = [
    [different, 'different'],
    [expected, 'different as expected'],
    [unchecked, 'not compared'],
  ];
  const states = [`${same} the same`, ...counts.flatMap(([count, words]) => (count > 0 ? `${count} ${words}` : []))];
  const asExpected = platform.length - summary.platform;
  const sentences = [
    objects > 0 && `${plural(objects, 'object')}: ${states.join(', ')}.`,
    platform.length > 0 &&
      `The platform differs in ${plural(platform.length, 'fact')}${asExpected > 0 ? `, ${asExpected} as expected` : ''}.`,
    errors > 0 && `The comparison is incomplete: ${plural(errors, 'error')}.`,
  ];
  return sentences.filter(Boolean).join(' ') || 'No difference.';
}

function describeSide({ location, snapshot, compared, mapped = {}, ...origin }: SideSummary): string {
  const renamed = Object.entries(mapped).map(([own, shared]) => `${own} as ${shared}`);
  return [
    location && describeRevision({ location, ...origin }),
    snapshot && describeSnapshot(snapshot),
    ...renamed,
    !compared && 'not compared',
  ]
    .filter(Boolean)
    .join(', ');
}

export function describeSideError({ side, message }: SideError): string {
  return `${side}: ${message}`;
}

/** Returns one text per side, empty if it was not compared. Different values that look the same get a number. */
function sideTexts({ groups }: FieldDifference, sides: readonly string[], texts: readonly string[]): string[] {
  const groupOf = sides.map((side) => groups.findIndex((group) => group.includes(side)));
  return texts.map((text, index) => {
    const group = groupOf[index] ?? -1;
    const hasTwin = texts.some((other, at) => other === text && groupOf[at] !== group && groupOf[at] !== -1);
    return group === -1 ? '' : hasTwin ? `${text} (value ${group + 1})` : text;
  });
}

const SAME: Label = { text: 'same', tone: 'good' };

export function comparisonPage({ comparison, same }: Compared): Page {
  const { summary, errors } = comparison;
  const sides = comparison.sides.flatMap(({ name, compared }) => (compared ? name : []));
  const fieldRow = (field: FieldDifference): FieldRow => ({
    path: field.path,
    note: field.expected ? asExpected(field.reason) : undefined,
    values: sideTexts(
      field,
      sides,
      sides.map((side) => displayed(field.values[side])),
    ),
    isExpected: field.expected,
  });
  const objectRow = (object: ObjectDifference): ObjectRow => ({
    name: describeObject(object.resource),
    note: object.reason && asExpected(object.reason),
    cells: sides.map((side) => cellOf(object, side, sides)),
    fields: object.fields.map(fieldRow),
    isQuiet: object.expected,
  });
  const sameRows = same.map(
    (each): ObjectRow => ({ name: describeObject(each), cells: sides.map(() => SAME), fields: [], isQuiet: true }),
  );
  const factRows = comparison.platform.map(
    (fact): ObjectRow => ({ name: '', cells: [], fields: [fieldRow(fact)], isQuiet: fact.expected }),
  );
  const differences = summary.different + summary.platform;
  return {
    title: 'driftgate compare',
    headline: headlineFor(
      errors.length,
      differences > 0 ? plural(differences, 'difference') : undefined,
      'no unexpected difference',
    ),
    summary: describeComparison(comparison),
    counts: [
      [summary.same, 'the same', 'good'],
      [summary.different, 'different', 'bad'],
      [summary.expected, 'as expected', 'muted'],
      [summary.platform, 'in the platform', 'bad'],
      [summary.unchecked, 'not compared', 'warn'],
    ],
    facts: [
      ...comparison.sides.map((side): [string, string] => [side.name, describeSide(side)]),
      ['Made', new Date().toISOString()],
    ],
    problems: errors.map(describeSideError),
    matrices: [
      {
        title: 'Objects',
        subject: 'Object and field',
        columns: sides,
        rows: [...gravestFirst(comparison.objects).map(objectRow), ...sameRows],
      },
      { title: 'Platform', subject: 'Fact', columns: sides, rows: factRows },
    ],
    lists: [{ title: 'Warnings', items: comparison.warnings }],
  };
}

function asExpected(reason: string | undefined): string {
  return reason ? `expected: ${reason}` : 'expected';
}

/** Each side is compared with the first side that has the object. */
function cellOf({ presence, fields, expected }: ObjectDifference, side: string, sides: readonly string[]): Label {
  if (presence[side] === 'unknown') return { text: 'not read', tone: 'warn' };
  if (presence[side] === 'absent') return { text: 'absent', tone: expected ? 'muted' : 'bad' };
  const first = sides.find((each) => presence[each] === 'present') ?? side;
  if (side === first) return { text: 'present', tone: 'muted' };
  const differing = fields.filter(
    ({ groups }) => !groups.some((group) => group.includes(side) && group.includes(first)),
  );
  if (differing.length === 0) return SAME;
  return differing.every((each) => each.expected)
    ? { text: 'as expected', tone: 'muted' }
    : { text: 'differs', tone: 'bad' };
}
