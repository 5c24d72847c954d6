// The fleet at a glance: one verdict, then clusters, objects, windows and apps, each with the gravest first.
import type { VNode } from 'preact';
import type { Fleet, ObjectState } from '../ui/api.js';
import type { Label, Tone } from '../view/model.js';
import { Badge } from '../view/parts.js';
import { type Address, fresh, Link } from './address.js';
import { useAnswer } from './answer.js';
import { Apps } from './apps.js';
import { Clusters } from './clusters.js';
import { counted, coveredShare, headlineOf, isWorthCounting, number, STATES, sum } from './labels.js';
import { ObjectTable } from './objects.js';
import { Loaded, Section } from './widgets.js';
import { Windows } from './windows.js';

const FINDINGS: ObjectState[] = ['missing', 'drifted', 'extra', 'unchecked', 'pending'];
const SHOWN_FINDINGS = 8;

export function FleetView({ fleet, address, isLive }: { fleet: Fleet; address: Address; isLive: boolean }): VNode {
  const { clusters, counts } = fleet;
  const { text, tone } = headlineOf(fleet);
  const windows = clusters.flatMap(({ name, windows }) => windows.map((each) => ({ ...each, cluster: name })));
  const showsCluster = clusters.length > 1;
  return (
    <>
      <h1 class="verdict" aria-live="polite">
        {isLive ? <Badge text={text} tone={tone} /> : <Badge text={`Last known: ${text}`} tone="warn" />}
      </h1>
      <Tiles {...fleet} windows={windows.length} />
      <Clusters clusters={clusters} />
      {FINDINGS.some((state) => counts[state] > 0) && <Findings showsCluster={showsCluster} />}
      <Windows windows={windows} showsCluster={showsCluster} />
      <Apps clusters={clusters} address={address} />
    </>
  );
}

function Tiles({ clusters, counts, coverage, windows }: Fleet & { windows: number }): VNode {
  // What a silent cluster last said is not known to hold.
  const stale = sum(clusters.map((cluster) => (cluster.staleSince ? cluster.counts['in-sync'] : 0)));
  // Before any cluster is read, a zero would say that nothing was found.
  const shown = (count: number): string => (clusters.some(({ scannedAt }) => scannedAt) ? number(count) : '–');
  const tile = (state: ObjectState, count: number, { text, tone }: Label): VNode => (
    <li key={text} class={toneOf(count, tone)}>
      <Link to={fresh({ view: 'objects', state })}>
        <b>{shown(count)}</b> {text}
      </Link>
    </li>
  );
  return (
    <ul class="counts tiles" aria-label="Totals">
      {FINDINGS.map((state) => isWorthCounting(state, counts) && tile(state, counts[state], STATES[state]))}
      {stale > 0 && tile('in-sync', stale, { text: 'were in sync', tone: 'warn' })}
      {tile('in-sync', counts['in-sync'] - stale, STATES['in-sync'])}
      <li class={toneOf(windows, 'info')}>
        <b>{shown(windows)}</b> open {windows === 1 ? 'window' : 'windows'}
      </li>
      <li class={coverage.none > 0 ? 'warn' : toneOf(coverage.owned, 'good')}>
        <b>{coveredShare(coverage)}</b> with a baseline
      </li>
    </ul>
  );
}

/** A count of zero draws no attention. */
function toneOf(count: number, tone: Tone): Tone {
  return count > 0 ? tone : 'muted';
}

function Findings({ showsCluster }: { showsCluster: boolean }): VNode {
  const state = FINDINGS.join(',');
  const answer = useAnswer('api/objects', { state, limit: SHOWN_FINDINGS });
  const total = answer.data?.total ?? 0;
  const all = total > SHOWN_FINDINGS && (
    <Link to={fresh({ view: 'objects', state })}>All {counted(total, 'object')}</Link>
  );
  return (
    <Section title="Needs attention" aside={all}>
      <Loaded answer={answer}>{({ rows }) => <ObjectTable rows={rows} showsCluster={showsCluster} />}</Loaded>
    </Section>
  );
}
