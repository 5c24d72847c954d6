// The page's words and tones for the server's states.
import type { Coverage } from '../drift/report.js';
import type { Counts, Fleet, Health, ObjectRow, ObjectState, Tally } from '../ui/api.js';
import type { Label } from '../view/model.js';

/** The gravest first. */
export const STATES: Record<ObjectState, Label> = {
  missing: { text: 'missing', tone: 'bad' },
  drifted: { text: 'drifted', tone: 'bad' },
  extra: { text: 'extra', tone: 'bad' },
  unchecked: { text: 'not checked', tone: 'warn' },
  pending: { text: 'sync pending', tone: 'info' },
  'in-sync': { text: 'in sync', tone: 'good' },
  skipped: { text: 'skipped', tone: 'muted' },
};
export const STATE_NAMES = Object.keys(STATES) as ObjectState[];

/** The gravest first. */
export const HEALTHS: Record<Health, Label> = {
  unreachable: { text: 'unreachable', tone: 'bad' },
  drifted: STATES.drifted,
  incomplete: { text: 'incomplete', tone: 'warn' },
  loading: { text: 'loading', tone: 'muted' },
  pending: STATES.pending,
  'in-sync': STATES['in-sync'],
};

export const TALLIES: Record<keyof Tally, Label> = {
  denied: { text: 'denied', tone: 'bad' },
  wouldBlock: { text: 'would be denied', tone: 'warn' },
  breakGlass: { text: 'break-glass', tone: 'info' },
};
export const TALLY_NAMES = Object.keys(TALLIES) as (keyof Tally)[];

export function stateLabel({ state, isStale }: ObjectRow): Label {
  return isStale ? { text: `was ${STATES[state].text}`, tone: 'warn' } : STATES[state];
}

export function number(count: number): string {
  return count.toLocaleString('en');
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function driftOf({ missing, drifted, extra }: Counts): number {
  return missing + drifted + extra;
}

/** Extra objects are looked for only with `--extra`, so a count of zero would claim too much. */
export function isWorthCounting(state: ObjectState, counts: Counts): boolean {
  return state !== 'extra' || counts.extra > 0;
}

export function describeCounts(counts: Counts): string {
  const present = STATE_NAMES.filter((state) => counts[state] > 0);
  return present.map((state) => `${number(counts[state])} ${STATES[state].text}`).join(', ');
}

/** It rounds down, so that 100% means all. */
export function coveredShare({ owned, none }: Coverage): string {
  return owned === 0 ? '–' : `${Math.floor(((owned - none) * 100) / owned)}%`;
}

/** One line for the whole fleet. It says "in sync" only if every cluster is. */
export function headlineOf({ clusters, counts }: Pick<Fleet, 'clusters' | 'counts'>): Label {
  const having = (health: Health): number => clusters.filter((cluster) => cluster.health === health).length;
  const drift = driftOf(counts);
  const candidates: [count: number, Label][] = [
    [drift, { text: `Drift in ${counted(drift, 'object')}`, tone: 'bad' }],
    ...(['unreachable', 'incomplete', 'loading'] as const).map((health): [number, Label] => [
      having(health),
      { ...HEALTHS[health], text: `${counted(having(health), 'cluster')} ${HEALTHS[health].text}` },
    ]),
  ];
  const found = candidates.filter(([count]) => count > 0).map(([, label]) => label);
  if (found[0]) return { text: found.map(({ text }) => text).join(', '), tone: found[0].tone };
  if (counts.pending > 0) return { text: `${counted(counts.pending, 'object')} waiting for a sync`, tone: 'info' };
  if (counts['in-sync'] === 0) return { text: 'No object to compare', tone: 'muted' };
  return { text: `${counted(counts['in-sync'], 'object')} in sync, no drift`, tone: 'good' };
}
