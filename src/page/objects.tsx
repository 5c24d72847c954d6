// The list of objects. The server filters, sorts and pages it, so its cost here does not grow with the fleet.
import type { VNode } from 'preact';
import type { ObjectList, ObjectRow } from '../ui/api.js';
import { Badge, FieldPath } from '../view/parts.js';
import { CAUSE_WORDS } from '../view/words.js';
import { type Address, filtered, fresh, Link } from './address.js';
import { useAnswer } from './answer.js';
import { counted, isWorthCounting, number, STATE_NAMES, STATES, stateLabel, sum } from './labels.js';
import { Table } from './table.js';
import { Choice, Empty, Loaded, ObjectLink, Search, Time } from './widgets.js';

const PAGE_SIZE = 50;

export function ObjectsView({ address, isComplete }: { address: Address; isComplete: boolean }): VNode {
  const { cluster, app, namespace, kind, state, cause, q, sort, order, offset } = address;
  const filters = { cluster, app, namespace, kind, state, cause, q };
  const answer = useAnswer('api/objects', { ...filters, sort, order, offset, limit: PAGE_SIZE });
  const choices = answer.data?.choices;
  const isFiltered = Object.values(filters).some(Boolean);
  return (
    <>
      <div class="heading">
        <h1>Objects</h1>
        {(isFiltered || answer.error) && <Link to={fresh({ view: 'objects' })}>Clear the filters</Link>}
      </div>
      <search class="tools">
        <Search label="Search" hint="Name, app or user" />
        <Choice label="Cluster" name="cluster" options={choices?.clusters ?? []} />
        <Choice label="App" name="app" options={choices?.apps ?? []} />
        <Choice label="Namespace" name="namespace" options={choices?.namespaces ?? []} />
        <Choice label="Kind" name="kind" options={choices?.kinds ?? []} />
        <Choice label="Cause" name="cause" options={Object.entries(CAUSE_WORDS)} />
      </search>
      <Loaded answer={answer}>
        {(list) => (
          <>
            <div class="heading">
              <StateFilter counts={list.counts} chosen={state?.split(',') ?? []} />
              <Pager {...list} />
            </div>
            {list.total > 0 ? (
              <ObjectTable rows={list.rows} showsCluster={list.choices.clusters.length > 1} isFull />
            ) : (
              <Empty title={isFiltered ? 'No object matches these filters' : 'No owned object has been found'} />
            )}
            {!isComplete && (
              <p class="aside">
                Some cluster is still loading or is not fully checked, so objects may be left out.{' '}
                <Link to={fresh({})}>The fleet</Link> says why.
              </p>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}

function StateFilter({ counts, chosen }: { counts: ObjectList['counts']; chosen: string[] }): VNode {
  return (
    <nav class="chips" aria-label="State">
      <Link to={filtered({ state: undefined })} isCurrent={chosen.length === 0}>
        all <b>{number(sum(Object.values(counts)))}</b>
      </Link>
      {STATE_NAMES.filter((state) => isWorthCounting(state, counts) || chosen.includes(state)).map((state) => (
        <Link key={state} to={filtered({ state })} isCurrent={chosen.includes(state)}>
          {STATES[state].text} <b>{number(counts[state])}</b>
        </Link>
      ))}
    </nav>
  );
}

/** Both links stay in place on the first and last page, so the focus is not lost there. */
function Pager({ offset, total, rows }: ObjectList): VNode {
  const step = (to: number, text: string): VNode => {
    const isPossible = to >= 0 && to < total && to !== offset;
    const target = isPossible ? to : offset;
    return (
      <Link to={filtered({ offset: target ? String(target) : undefined })} isDisabled={!isPossible}>
        {text}
      </Link>
    );
  };
  if (total <= rows.length) return <span class="aside">{counted(total, 'object')}</span>;
  return (
    <nav class="chips" aria-label="Pages">
      <span class="aside">
        {number(offset + 1)}–{number(offset + rows.length)} of {number(total)}
      </span>
      {step(Math.max(offset - PAGE_SIZE, 0), 'Previous')}
      {step(offset + PAGE_SIZE, 'Next')}
    </nav>
  );
}

interface ObjectTableProps {
  rows: readonly ObjectRow[];
  showsCluster: boolean;
  /** The full table can be sorted, and has a column for the app. */
  isFull?: boolean;
}

export function ObjectTable({ rows, showsCluster, isFull = false }: ObjectTableProps): VNode {
  return (
    <Table<ObjectRow>
      label="Objects"
      rows={rows}
      keyOf={({ cluster, id }) => `${cluster}\n${id}`}
      isSortable={isFull}
      columns={[
        { title: 'State', kind: 'state', sort: 'gravity', cell: (row) => <Badge {...stateLabel(row)} /> },
        { title: 'Object', kind: 'main', sort: 'name', cell: (row) => <ObjectName {...row} /> },
        showsCluster && { title: 'Cluster', kind: 'short', sort: 'cluster', cell: (row) => row.cluster },
        isFull && {
          title: 'App',
          kind: 'wide',
          sort: 'app',
          cell: ({ app }) => app && <span class="aside">{app}</span>,
        },
        { title: 'Cause', kind: 'wide', cell: causeOf },
        {
          title: 'Since',
          kind: 'time',
          sort: 'changed',
          cell: sinceOf,
        },
      ]}
    />
  );
}

function ObjectName(row: ObjectRow): VNode {
  const { paths, changes, violations, hasWindow } = row;
  return (
    <>
      <ObjectLink {...row} /> {hasWindow && <Badge text="window open" tone="info" />}{' '}
      {violations > 0 && <Badge text={counted(violations, 'violation')} tone="warn" />}
      {changes > 0 && (
        <small>
          <FieldPath path={paths[0] ?? ''} />
          {changes > 1 && ` and ${number(changes - 1)} more`}
        </small>
      )}
    </>
  );
}

function causeOf({ cause, user, manager }: ObjectRow): VNode | undefined {
  if (!cause) return undefined;
  return (
    <div>
      {CAUSE_WORDS[cause]} <small>{[user, manager].filter(Boolean).join(', ')}</small>
    </div>
  );
}

export function sinceOf({ changedAt, isUndated }: ObjectRow): VNode | undefined {
  if (!changedAt) return undefined;
  return (
    <div>
      <Time time={changedAt} /> {isUndated && <small>or earlier</small>}
    </div>
  );
}
