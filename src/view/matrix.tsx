// A table of objects and their fields, with one column for each version and the differences marked.
import { diffLines } from 'diff';
import type { VNode } from 'preact';
import { shorten } from '../util/text.js';
import type { FieldRow, Matrix, ObjectRow, Tone } from './model.js';
import { Badge, FieldPath } from './parts.js';

const MAX_VALUE = 20_000;
const MAX_EDITS = 500;
const MAX_QUIET_ROWS = 2000;

export function MatrixTable({ title, subject, columns, rows }: Matrix): VNode | null {
  if (rows.length === 0) return null;
  const quiet = rows.filter(({ isQuiet }) => isQuiet);
  const listed = [...rows.filter(({ isQuiet }) => !isQuiet), ...quiet.slice(0, MAX_QUIET_ROWS)];
  const unlisted = rows.length - listed.length;
  return (
    <section class="matrix">
      <h2>{title}</h2>
      <div class="frame">
        <table>
          <thead>
            <tr>
              <th scope="col" class="subject">
                {subject}
              </th>
              {columns.map((name) => (
                <th scope="col">{name}</th>
              ))}
            </tr>
          </thead>
          {listed.map((row) => (
            <ObjectRows row={row} columns={columns} />
          ))}
        </table>
      </div>
      {unlisted > 0 && <small>{unlisted} more with nothing wrong are not listed.</small>}
    </section>
  );
}

/** The space that ends each cell keeps its words apart from the next for the reports' text filter. */
function ObjectRows({ row, columns }: { row: ObjectRow; columns: string[] }): VNode {
  const { name, note, cells, fields, isQuiet } = row;
  return (
    <tbody class={isQuiet ? 'quiet' : undefined}>
      {name !== '' && (
        <tr class="object">
          <th scope="row">
            {name} {note && <small>{note} </small>}
          </th>
          {cells.map((cell, index) => (
            <td data-label={columns[index]}>
              <Badge {...cell} />{' '}
            </td>
          ))}
        </tr>
      )}
      {fields.map((field) => (
        <Field field={field} columns={columns} />
      ))}
    </tbody>
  );
}

function Field({ field, columns }: { field: FieldRow; columns: string[] }): VNode {
  const { path, note, values, isExpected } = field;
  const reference = values.find(Boolean) ?? '';
  const differing = values.find((value) => value && value !== reference) ?? reference;
  // For single-line values, only the side that differs is marked. For files, each side marks its own lines.
  const otherOf = (value: string): string =>
    value !== reference ? reference : [differing, value].every((each) => each.includes('\n')) ? differing : value;
  return (
    <tr class="field">
      <th scope="row">
        <FieldPath path={path} /> {note && <small>{note} </small>}
      </th>
      {values.map((value, index) => (
        <td data-label={columns[index]}>
          <pre>{marked(value, otherOf(value), isExpected ? 'muted' : value === reference ? 'good' : 'bad')}</pre>{' '}
        </td>
      ))}
    </tr>
  );
}

function marked(value: string, other: string, tone: Tone): (VNode | string)[] {
  const parts = diffLines(other, value, { maxEditLength: MAX_EDITS }) ?? [{ value, added: true, removed: false }];
  const kept = parts.filter(({ removed }) => !removed);
  return kept.map(({ value: text, added }) => {
    // Each chunk is shortened separately, so that a change near the end of a long file stays visible.
    const shown = shorten(text, Math.max(Math.floor(MAX_VALUE / kept.length), 200));
    return added ? <mark class={tone}>{shown}</mark> : shown;
  });
}
