// What the audit logs say: denials and break-glass over time, by team and namespace, and whom enforcing would block.
import type { VNode } from 'preact';
import type { Activity, ActivityEntry, ActivityRange, BlockedUser, NamedTally } from '../ui/api.js';
import { Badge, Problems } from '../view/parts.js';
import { type Address, filtered, fresh, Link } from './address.js';
import { useAnswer } from './answer.js';
import { Charts, tallyColumns } from './chart.js';
import { counted, number, sum, TALLIES } from './labels.js';
import { Table } from './table.js';
import { Choice, Empty, Loaded, ObjectLink, Section, Time } from './widgets.js';

const RANGES: Record<ActivityRange, string> = { '1h': '1 hour', '24h': '24 hours', '7d': '7 days', '30d': '30 days' };

export function ActivityView({ address, clusters }: { address: Address; clusters: string[] }): VNode {
  const { cluster, namespace, team, range = '7d' } = address;
  const answer = useAnswer('api/activity', { cluster, namespace, team, range });
  const namesOf = (tallies: NamedTally[] = []): string[] => tallies.map(({ name }) => name).sort();
  const title = (
    <div class="heading">
      <h1>Activity</h1>
      {(cluster || namespace || team || answer.error) && (
        <Link to={fresh({ view: 'activity' })}>Clear the filters</Link>
      )}
    </div>
  );
  if (answer.data?.logs.length === 0) {
    return (
      <>
        {title}
        <Empty title="No audit log was given">
          Denials and break-glass are in the gate's audit log. Start <code>driftgate ui</code> with{' '}
          <code>--audit-log FILE</code> to see them here.
        </Empty>
      </>
    );
  }
  return (
    <>
      {title}
      <search class="tools">
        {clusters.length > 1 && <Choice label="Cluster" name="cluster" options={clusters} />}
        <Choice label="Team" name="team" options={namesOf(answer.data?.teams)} />
        <Choice label="Namespace" name="namespace" options={namesOf(answer.data?.namespaces)} />
        <nav class="chips" aria-label="Period">
          {Object.entries(RANGES).map(([value, text]) => (
            <Link key={value} to={filtered({ range: value })} isCurrent={value === range}>
              {text}
            </Link>
          ))}
        </nav>
      </search>
      <Loaded answer={answer}>
        {(activity) => <Results activity={activity} showsCluster={clusters.length > 1} />}
      </Loaded>
    </>
  );
}

function Results({ activity, showsCluster }: { activity: Activity; showsCluster: boolean }): VNode {
  const { logs, notes, teams, namespaces, wouldBlock, recent } = activity;
  const problems = logs.flatMap(({ file, problem }) =>
    problem ? (problem.includes(file) ? problem : `${file}: ${problem}`) : [],
  );
  const reading = logs.flatMap(({ file, isLoading, problem }) =>
    isLoading && !problem ? `Still reading ${file}…` : [],
  );
  const isWhole = problems.length + reading.length === 0;
  return (
    <>
      <Problems texts={problems} />
      <Problems texts={reading} tone="muted" />
      <Charts {...activity} />
      {recent.length === 0 ? (
        <Empty
          title={
            isWhole ? 'No denial or break-glass was logged in this period' : 'Nothing has been read for this period'
          }
        />
      ) : (
        <>
          <Section title="Whom enforcing would block">
            {wouldBlock.length > 0 ? (
              <Blocked users={wouldBlock} />
            ) : (
              <Empty title={isWhole ? 'Nobody in this period' : 'Nobody in what has been read'} />
            )}
          </Section>
          <div class="columns">
            <Tallies by="team" title="Team" tallies={teams} />
            <Tallies by="namespace" title="Namespace" tallies={namespaces} />
          </div>
          <Latest entries={recent} showsCluster={showsCluster} />
        </>
      )}
      <p class="aside">
        From {counted(sum(logs.map(({ events }) => events)), 'event')} in {counted(logs.length, 'audit log')}.{' '}
        {notes.join(' ')}
      </p>
    </>
  );
}

function Blocked({ users }: { users: BlockedUser[] }): VNode {
  return (
    <Table<BlockedUser>
      label="Whom enforcing would block"
      rows={users}
      keyOf={({ user, team }) => `${user}\n${team}`}
      columns={[
        { title: 'User', kind: 'main', cell: ({ user, team }) => [<b>{user}</b>, <small>{team}</small>] },
        { title: 'Requests', kind: 'number', cell: ({ count }) => number(count) },
        { title: 'Objects', cell: ({ objects }) => objects.join(', ') },
        { title: 'Reasons', kind: 'wide', cell: ({ reasons }) => reasons.join(', ') },
        { title: 'Last', kind: 'time', cell: ({ last }) => <Time time={last} /> },
      ]}
    />
  );
}

function Tallies({ by, title, tallies }: { by: 'team' | 'namespace'; title: string; tallies: NamedTally[] }): VNode {
  return (
    <Section title={`By ${by}`}>
      <Table<NamedTally>
        label={`By ${by}`}
        rows={tallies}
        keyOf={({ name }) => name}
        columns={[
          { title, kind: 'main', cell: ({ name }) => <Link to={filtered({ [by]: name })}>{name}</Link> },
          ...tallyColumns(),
        ]}
      />
    </Section>
  );
}

function Latest({ entries, showsCluster }: { entries: ActivityEntry[]; showsCluster: boolean }): VNode {
  // Entries have no id, and a row that a new entry pushes down must keep its focus.
  const keys = entries.map((entry) => JSON.stringify(entry));
  return (
    <Section title="Latest">
      <Table<ActivityEntry>
        label="Latest"
        rows={entries}
        keyOf={(_, index) => `${keys[index]} ${keys.lastIndexOf(keys[index] ?? '') - index}`}
        columns={[
          { title: 'Event', kind: 'state', cell: ({ kind }) => <Badge {...TALLIES[kind]} /> },
          {
            title: 'Object',
            kind: 'main',
            cell: (entry) => [<ObjectLink {...entry} />, <small>{entry.summary}</small>],
          },
          showsCluster && { title: 'Cluster', kind: 'short', cell: ({ cluster }) => cluster },
          {
            title: 'User',
            kind: 'wide',
            cell: ({ user, team }) => (
              <div>
                {user} <small>{team}</small>
              </div>
            ),
          },
          { title: 'When', kind: 'time', cell: ({ time }) => <Time time={time} /> },
        ]}
      />
    </Section>
  );
}
