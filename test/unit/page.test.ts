import { h } from 'preact';
import { renderToString } from 'preact-render-to-string';
import { expect, test } from 'vitest';
import { coveredShare, headlineOf, stateLabel } from '../../src/page/labels.js';
import { folded } from '../../src/page/side-by-side.js';
import { Badge } from '../../src/view/parts.js';

const NONE = { missing: 0, drifted: 0, extra: 0, unchecked: 0, pending: 0, 'in-sync': 0, skipped: 0 };

test.each([
  [['in-sync'], { 'in-sync': 10_000 }, 'good', '10,000 objects in sync, no drift'],
  [['in-sync'], { skipped: 1 }, 'muted', 'No object to compare'],
  [['pending'], { 'in-sync': 1, pending: 1 }, 'info', '1 object waiting for a sync'],
  [['loading', 'in-sync'], { 'in-sync': 1 }, 'muted', '1 cluster loading'],
  [['incomplete', 'in-sync'], { 'in-sync': 1 }, 'warn', '1 cluster incomplete'],
  [['unreachable', 'unreachable'], { 'in-sync': 1 }, 'bad', '2 clusters unreachable'],
  [['drifted', 'loading'], { missing: 1, drifted: 1, extra: 1 }, 'bad', 'Drift in 3 objects, 1 cluster loading'],
])('the headline of clusters that are %j, with %j', (healths, counts, tone, text) => {
  const clusters = healths.map((health) => ({ health }));
  expect(headlineOf({ clusters, counts: { ...NONE, ...counts } })).toEqual({ text, tone });
});

test('an object that is no longer watched is not called in sync', () => {
  expect(stateLabel({ state: 'in-sync', isStale: true })).toEqual({ text: 'was in sync', tone: 'warn' });
});

test.each([
  [10_000, 0, '100%'],
  [10_000, 1, '99%'],
  [0, 0, '–'],
])('%i objects, %i with no baseline, are covered %s', (owned, none, share) => {
  expect(coveredShare({ owned, none })).toBe(share);
});

test.each([
  ['a short object is whole', 30, [], 30, []],
  ['a long one with no drift shows its start', 100, [], 30, [70]],
  ['drift has four lines on each side', 100, [0, 50], 14, [41, 45]],
  ['near lines of drift share a run', 100, [50, 58], 17, [46, 37]],
  ['there is a limit', 5000, [...Array(5000).keys()], 1000, [4000]],
])('side by side, %s', (_, length, drift, shown, hidden) => {
  const marks = new Set(drift);
  const rows = folded(Array.from({ length }, (_, index) => ({ isDrift: marks.has(index) })));
  expect([rows.length - hidden.length, rows.filter(Number.isInteger)]).toEqual([shown, hidden]);
});

test('control and bidirectional characters are spelled out in any element', () => {
  const text = 'a\u202e<b>\u001b\n\t';
  expect(renderToString(h('p', { title: '\u2066' }, [[text]], h(Badge, { text, tone: 'bad' })))).toBe(
    '<p title="\\u2066">a\\u202e&lt;b>\\u001b\n\t<span class="label bad">a\\u202e&lt;b>\\u001b\n\t</span></p>',
  );
});
