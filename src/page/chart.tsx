// Counts over time. Each series has a chart of its own on one scale, so none is told from another by colour.
import type { VNode } from 'preact';
import type { Activity, Tally } from '../ui/api.js';
import { Badge } from '../view/parts.js';
import { number, TALLIES, TALLY_NAMES } from './labels.js';
import { Table } from './table.js';

type Bucket = Activity['buckets'][number];

export function Charts({ buckets, totals, bucketSeconds }: Activity): VNode {
  const top = Math.max(1, ...buckets.flatMap((bucket) => TALLY_NAMES.map((name) => bucket[name])));
  const busy = buckets.filter((bucket) => TALLY_NAMES.some((name) => bucket[name] > 0));
  return (
    <>
      <div class="cards charts">
        {TALLY_NAMES.map((name) => (
          <Chart key={name} name={name} buckets={buckets} total={totals[name]} top={top} step={stepOf(bucketSeconds)} />
        ))}
      </div>
      {busy.length > 0 && (
        <details>
          <summary>The charts as a table</summary>
          <Table<Bucket>
            label="Counts over time"
            rows={busy}
            keyOf={({ time }) => time}
            columns={[{ title: 'From', kind: 'main', cell: ({ time }) => shortTime(time) }, ...tallyColumns()]}
          />
        </details>
      )}
    </>
  );
}

export function tallyColumns(): { title: string; kind: 'number'; cell(tally: Tally): string }[] {
  return TALLY_NAMES.map((name) => ({
    title: TALLIES[name].text.replace(/^./, (first) => first.toUpperCase()),
    kind: 'number',
    cell: (tally) => number(tally[name]),
  }));
}

interface ChartProps {
  name: keyof Tally;
  buckets: readonly Bucket[];
  total: number;
  top: number;
  step: string;
}

function Chart({ name, buckets, total, top, step }: ChartProps): VNode {
  const { text, tone } = TALLIES[name];
  const peak = buckets.toSorted((a, b) => b[name] - a[name])[0];
  const most = peak?.[name] ? `, at most ${number(peak[name])} per ${step}, from ${shortTime(peak.time)}` : '';
  return (
    <figure class={`card chart ${tone}`}>
      <figcaption>
        <b>{number(total)}</b> <Badge text={text} tone={tone} />
      </figcaption>
      <small class="scale">{number(top)}</small>
      <div class="plot" role="img" aria-label={`${text} over time: ${number(total)} in all${most}`}>
        {buckets.map((bucket) => (
          <div key={bucket.time} title={`${shortTime(bucket.time)}: ${number(bucket[name])}`}>
            {bucket[name] > 0 && <span style={{ height: `${(bucket[name] * 100) / top}%` }} />}
          </div>
        ))}
      </div>
      <div class="axis">
        <small>{buckets[0] && shortTime(buckets[0].time)}</small>
        <small>per {step}</small>
        <small>now</small>
      </div>
    </figure>
  );
}

function stepOf(seconds: number): string {
  const [size, unit] = seconds >= 86_400 ? [86_400, 'day'] : seconds >= 3600 ? [3600, 'hour'] : [60, 'minute'];
  return seconds === size ? unit : `${seconds / size} ${unit}s`;
}

const SHORT_TIME = new Intl.DateTimeFormat(undefined, {
  month: 'short',
  day: 'numeric',
  hour: 'numeric',
  minute: 'numeric',
});

function shortTime(time: string): string {
  return SHORT_TIME.format(new Date(time));
}
