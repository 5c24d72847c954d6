// The open break-glass windows.
import type { VNode } from 'preact';
import { describeObject } from '../kube/key.js';
import type { WindowView } from '../ui/api.js';
import { Table } from './table.js';
import { ObjectLink, Section, Time } from './widgets.js';

type Row = WindowView & { cluster: string };

export function Windows({ windows, showsCluster }: { windows: readonly Row[]; showsCluster: boolean }): VNode | null {
  if (windows.length === 0) return null;
  return (
    <Section title="Open break-glass windows">
      <Table<Row>
        label="Open break-glass windows"
        rows={windows}
        keyOf={({ cluster, resource }) => `${cluster}\n${describeObject(resource)}`}
        columns={[
          { title: 'Ends', kind: 'state', cell: ({ until }) => <Time time={until} /> },
          { title: 'Object', kind: 'main', cell: (row) => <ObjectLink {...row} /> },
          showsCluster && { title: 'Cluster', kind: 'short', cell: ({ cluster }) => cluster },
          { title: 'Reason', cell: ({ reason }) => reason },
          { title: 'User', kind: 'wide', cell: ({ user }) => user },
        ]}
      />
    </Section>
  );
}
