import { expect, test } from 'vitest';
import { gravestFirst } from '../../src/drift/gravity.js';
import { formatStatusReport } from '../../src/output/status.js';
import { describeSources } from '../../src/output/wording.js';

test('findings are ordered by severity, then status, then cause, then name', () => {
  const expected = [
    ['bypassed-admission', 'drifted', 'z'],
    ['manual', 'drifted', 'a'],
    ['manual', 'drifted', 'b'],
    ['override', 'drifted', 'a'],
    ['manual', 'extra', 'a'],
    ['unknown', 'missing', 'a'],
    ['other-tool', 'drifted', 'a'],
    ['pending-sync', 'missing', 'a'],
    ['pending-sync', 'drifted', 'a'],
  ].map(([cause, status, name]) => ({ cause, status, resource: { group: '', kind: 'Service', name } }));
  expect(gravestFirst(expected.toReversed())).toEqual(expected);
});

test('status lists the app with the gravest finding first, and healthy apps last', () => {
  const app = (name, drifted, problem) => ({
    tool: 'argocd',
    kind: 'Application',
    namespace: 'cd',
    name,
    drifted,
    problem,
  });
  const finding = (name, cause) => ({ app: `Application cd/${name}`, cause, status: 'drifted', resource: { name } });
  const text = formatStatusReport({
    apps: [app('well', 0), app('broken', 0, 'why'), app('behind', 9), app('edited', 2)],
    findings: [finding('behind', 'pending-sync'), finding('edited', 'manual'), finding('edited', 'pending-sync')],
    coverage: {},
    windows: [],
    errors: [],
  });
  expect(text.match(/(?<=^argocd +Application cd\/)\w+/gm)).toEqual(['edited', 'behind', 'broken', 'well']);
});

const source = (name, location = 'repo') => ({ name, location, ref: 'main', revision: 'abcdef012' });

test.each([
  [[source('--repo')], 'repo (main, abcdef0)'],
  [[source('a'), source('b', 'other'), source('c')], 'a, c from repo (main, abcdef0); b from other (main, abcdef0)'],
  [[...'abcde'].map((name) => source(name)), 'a, b, c and 2 more from repo (main, abcdef0)'],
  [
    [...'abcdefg'].map((name) => source(name, `${name}.git`)),
    expect.stringMatching(/^a from a\.git .*; e from e\.git [^;]*; 2 more sources$/),
  ],
])('a report names each repository once (%#)', (sources, text) => {
  expect(describeSources({ sources })).toEqual(text);
});
