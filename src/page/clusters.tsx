// One card for each cluster.
import type { VNode } from 'preact';
import type { Coverage } from '../drift/report.js';
import type { ClusterView, Counts } from '../ui/api.js';
import { Badge, Facts, Problems } from '../view/parts.js';
import { fresh, Link } from './address.js';
import { counted, describeCounts, HEALTHS, number, STATE_NAMES, STATES } from './labels.js';
import { useSteadyFocus } from './table.js';
import { Section, Time } from './widgets.js';

const SHOWN_PROBLEMS = 2;

export function Clusters({ clusters }: { clusters: readonly ClusterView[] }): VNode {
  useSteadyFocus();
  return (
    <Section title="Clusters">
      <ul class="cards" aria-label="Clusters">
        {clusters.map((cluster) => (
          <Cluster key={cluster.name} {...cluster} />
        ))}
      </ul>
    </Section>
  );
}

function Cluster(cluster: ClusterView): VNode {
  const { name, health, staleSince, scannedAt, problems, counts, coverage, skippedSecrets } = cluster;
  const { tone } = HEALTHS[health];
  const problemTone = health === 'unreachable' ? 'bad' : 'warn';
  const objects = describeCounts(counts);
  return (
    <li class={`card cluster ${tone}`}>
      <div class="heading">
        <h3>
          <Link to={fresh({ view: 'objects', cluster: name })}>{name}</Link>
        </h3>
        <Badge {...HEALTHS[health]} />
      </div>
      <StateBar counts={counts} isStale={staleSince !== undefined} />
      {health === 'loading' && <p class="aside">Reading the apps and comparing their objects…</p>}
      <Facts
        facts={[
          ['Last answer', staleSince && <Time time={staleSince} />],
          [staleSince ? 'Last known' : 'Objects', objects || (scannedAt && 'none that an app or a source owns')],
          ['Baselines', describeBases(coverage)],
          ['Left out', skippedSecrets > 0 && counted(skippedSecrets, 'Secret')],
          ['Full scan', !staleSince && scannedAt && <Time time={scannedAt} />],
        ]}
      />
      <Problems texts={problems.slice(0, SHOWN_PROBLEMS)} tone={problemTone} />
      {problems.length > SHOWN_PROBLEMS && (
        <details>
          <summary>{counted(problems.length - SHOWN_PROBLEMS, 'more problem')}</summary>
          <Problems texts={problems.slice(SHOWN_PROBLEMS)} tone={problemTone} />
        </details>
      )}
    </li>
  );
}

export function describeBases({ rendered, stored, recorded, none }: Coverage): string {
  const bases = Object.entries({ rendered, stored, recorded, 'with none': none }).filter(([, count]) => count > 0);
  return bases.map(([basis, count]) => `${number(count)} ${basis}`).join(', ');
}

/** The same counts stand beside it in words. A single object stays visible among thousands. */
function StateBar({ counts, isStale }: { counts: Counts; isStale: boolean }): VNode {
  return (
    <div class="bar" aria-hidden="true">
      {STATE_NAMES.filter((state) => counts[state] > 0).map((state) => (
        <span key={state} class={isStale ? 'muted' : STATES[state].tone} style={{ flexGrow: counts[state] }} />
      ))}
    </div>
  );
}
