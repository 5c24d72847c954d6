// The apps of all clusters in one list, the gravest first.
import type { VNode } from 'preact';
import type { AppView, ClusterView } from '../ui/api.js';
import { Badge } from '../view/parts.js';
import { shortRevision } from '../view/words.js';
import { type Address, filtered, fresh, Link } from './address.js';
import { describeBases } from './clusters.js';
import { counted, describeCounts, driftOf, HEALTHS } from './labels.js';
import { Table } from './table.js';
import { Choice, Empty, Search, Section } from './widgets.js';

type Row = AppView & { cluster: string };

const SHOWN_APPS = 25;
const GRAVITY = Object.keys(HEALTHS);

export function Apps({ clusters, address }: { clusters: readonly ClusterView[]; address: Address }): VNode {
  const all = clusters.flatMap(({ name, apps }) => apps.map((app): Row => ({ ...app, cluster: name })));
  const words = (address.q ?? '').toLowerCase().split(/\s+/);
  const rows = all
    .filter(({ cluster }) => !address.cluster || cluster === address.cluster)
    .filter(({ id, cluster }) => words.every((word) => `${id} ${cluster}`.toLowerCase().includes(word)))
    .sort((a, b) => GRAVITY.indexOf(a.health) - GRAVITY.indexOf(b.health) || driftOf(b.counts) - driftOf(a.counts));
  const showsCluster = clusters.length > 1;
  const tools = (
    <search class="tools inline">
      <Search label="Find an app" hint="Find an app" />
      {showsCluster && (
        <Choice label="Cluster" name="cluster" unset="All clusters" options={clusters.map(({ name }) => name).sort()} />
      )}
    </search>
  );
  return (
    <Section title="Apps" aside={all.length > 0 && tools}>
      {rows.length > 0 ? (
        <AppTable rows={address.apps ? rows : rows.slice(0, SHOWN_APPS)} showsCluster={showsCluster} />
      ) : all.length > 0 ? (
        <Empty title="No app matches these filters" />
      ) : clusters.some(({ scannedAt }) => scannedAt) ? (
        <Empty title="No app was found">
          driftgate finds the apps of Argo CD and Flux by itself. For another tool, name a repository with{' '}
          <code>--repo</code>.
        </Empty>
      ) : (
        <Empty title="No cluster has been read yet" />
      )}
      {rows.length > SHOWN_APPS && (
        <p>
          <Link to={filtered({ apps: address.apps ? undefined : 'all' })}>
            {address.apps ? `Show only the first ${SHOWN_APPS}` : `Show all ${counted(rows.length, 'app')}`}
          </Link>
        </p>
      )}
    </Section>
  );
}

function AppTable({ rows, showsCluster }: { rows: readonly Row[]; showsCluster: boolean }): VNode {
  return (
    <Table<Row>
      label="Apps"
      rows={rows}
      keyOf={({ cluster, id }) => `${cluster}\n${id}`}
      columns={[
        { title: 'State', kind: 'state', cell: ({ health }) => <Badge {...HEALTHS[health]} /> },
        { title: 'App', kind: 'main', cell: (app) => <AppName {...app} /> },
        showsCluster && { title: 'Cluster', kind: 'short', cell: ({ cluster }) => cluster },
        { title: 'Objects', kind: 'wide', cell: ({ counts }) => describeCounts(counts) || 'none' },
        { title: 'Baselines', kind: 'short', cell: ({ coverage }) => describeBases(coverage) },
        { title: 'Revision', kind: 'short', cell: revisionOf },
      ]}
    />
  );
}

function AppName({ id, cluster, windows, overrides = [], problem }: Row): VNode {
  return (
    <>
      <Link to={fresh({ view: 'objects', cluster, app: id })}>{id}</Link>{' '}
      {windows > 0 && <Badge text={`${counted(windows, 'window')} open`} tone="info" />}{' '}
      {overrides.length > 0 && <Badge text={counted(overrides.length, 'override')} tone="warn" />}
      {problem && <small>{problem}</small>}
    </>
  );
}

function revisionOf({ revision, appliedRevision }: Row): VNode | undefined {
  const [wanted, applied] = [shortRevision(revision), shortRevision(appliedRevision)];
  if (!wanted && !applied) return undefined;
  return (
    <div>
      <code>{wanted}</code>
      {applied && !(wanted && applied.endsWith(wanted)) && <small>applied: {applied}</small>}
    </div>
  );
}
