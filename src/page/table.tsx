// The page's lists. On a narrow screen, the stylesheet turns each row into a card.
import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect } from 'preact/hooks';
import type { ObjectSort } from '../ui/api.js';
import { currentAddress, filtered, Link } from './address.js';

export interface Column<Row> {
  title: string;
  /** `main` names the row. The others set a width, and a column with none shares the rest with `main`. */
  kind?: 'main' | 'state' | 'number' | 'time' | 'short' | 'wide';
  sort?: ObjectSort;
  cell(row: Row): ComponentChildren;
}

interface TableProps<Row> {
  label: string;
  columns: readonly (Column<Row> | false)[];
  rows: readonly Row[];
  keyOf(row: Row, index: number): string | number;
  isSortable?: boolean;
}

export function Table<Row>({ label, columns, rows, keyOf, isSortable }: TableProps<Row>): VNode {
  useSteadyFocus();
  const shown = columns.filter((column) => column !== false);
  return (
    <div class="frame">
      <table class="list" aria-label={label}>
        <thead>
          <tr>
            {shown.map(({ title, kind, sort }) => (
              <Heading key={title} title={title} kind={kind} sort={isSortable ? sort : undefined} />
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={keyOf(row, index)}>
              {shown.map(({ title, kind, cell }) => (
                <td key={title} class={kind} data-label={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function Heading({ title, kind, sort }: Omit<Column<never>, 'cell'>): VNode {
  const { sort: current = 'gravity', order } = currentAddress();
  const direction = sort === current ? (order === 'desc' ? 'descending' : 'ascending') : undefined;
  const reversed = direction === 'ascending' ? 'desc' : undefined;
  return (
    <th scope="col" class={kind} aria-sort={direction}>
      {sort ? <Link to={filtered({ sort, order: reversed })}>{title}</Link> : title}
    </th>
  );
}

/** A browser drops the focus from an element that moves, as a row does when it becomes graver. */
export function useSteadyFocus(): void {
  const focused = document.activeElement;
  useLayoutEffect(() => {
    if (document.activeElement === document.body && focused instanceof HTMLElement && focused.isConnected)
      focused.focus({ preventScroll: true });
  });
}
