// A scan credits each field to the write that changed it, and says that Git is ahead only if it is known to be.
import { describe, expect, test } from 'vitest';
import { buildDesiredState } from '../../src/baseline/desired-state.js';
import { clientApplied, serverApplied, withData } from '../support/applied.js';
import { MemoryCluster, scanOf } from '../support/memory-cluster.js';
import { configMap, DRIFT, marked, withMetadata } from '../support/objects.js';
import { judged, knowledge, mutated, NOW, review } from '../support/reviews.js';

const git = marked.argocd(configMap('settings', { a: '0', b: '0', c: '0' }));
const world = { git: [git], mode: 'warn' };
const recordOf = ({ metadata }) => JSON.parse(metadata.annotations[DRIFT]);
const withRecord = (object, record) => withMetadata(object, { annotations: { [DRIFT]: JSON.stringify(record) } });

async function editedBy(...edits) {
  let live = serverApplied(git);
  for (const [user, data] of edits) live = await mutated(world, live, withData(live, data), { user });
  return live;
}

async function usersOf(live) {
  const { findings } = await scanOf(new MemoryCluster([live]), knowledge(world));
  return findings[0].changes.map(({ path, user }) => `${path} ${user}`);
}

describe('the drift annotation', () => {
  test('credits each field to the last user who changed it', async () => {
    const live = await editedBy(['ann', { a: '1', b: '1' }], ['bo', { b: '2' }], ['cy', { c: null }]);
    expect(await usersOf(live)).toEqual(['data.a ann', 'data.b bo', 'data.c cy']);
    expect(recordOf(live)).toMatchObject({ v: 1, user: 'cy', paths: ['data.c', 'data.b', 'data.a'] });
  });

  test('forgets a user whose fields have all been changed again', async () => {
    expect(recordOf(await editedBy(['ann', { a: '1' }], ['bo', { a: '2' }]))).not.toHaveProperty('others');
  });

  test("of the first release names nobody for another manager's earlier field", async () => {
    const live = withData(withData(serverApplied(git), { a: '1' }, 'kubectl-patch'), { b: '1' }, 'kubectl-edit');
    const time = '2026-01-05T11:00:00.500Z';
    const record = {
      v: 1,
      user: 'bo',
      time,
      reason: 'manual-change',
      tool: 'kubectl-edit',
      paths: ['data.b', 'data.a'],
    };
    expect(await usersOf(withRecord(live, record))).toEqual(['data.a undefined', 'data.b bo']);
  });

  test.each([
    ['ann', false],
    ['somebody else', true],
  ])('that credits %s with an earlier field, when mutation was skipped, is tampering: %s', async (user, expected) => {
    const before = await editedBy(['ann', { a: '1' }]);
    const after = await mutated(world, before, withData(before, { b: '1' }), { user: 'bo' });
    const others = [{ user, time: NOW.toISOString(), reason: 'manual-change', paths: ['data.a'] }];
    const { changes } = await judged(
      review(before, withRecord(after, { ...recordOf(after), others }), { user: 'bo' }),
      world,
    );
    expect(changes.some(({ path }) => path.includes(DRIFT))).toBe(expected);
  });
});

test.each([
  [-1000, ['missing unknown', 'drifted manual']],
  [0, ['missing unknown', 'drifted unknown']],
  [999, ['missing unknown', 'drifted unknown']],
  [1000, ['missing pending-sync', 'drifted pending-sync']],
])('a file that changed %i ms after the second of the last apply gives %j', async (offset, expected) => {
  const desired = knowledge({ git: [configMap('deleted'), configMap('edited')] });
  const changedAt = async () => Date.parse('2026-01-05T10:00:00Z') + offset;
  const snapshots = desired.baseline.snapshots.map((snapshot) => ({ ...snapshot, changedAt }));
  const live = clientApplied(configMap('edited', { colour: 'red' }), 'kubectl-client-side-apply');
  const { findings } = await scanOf(new MemoryCluster([live]), buildDesiredState({ ...desired, snapshots }));
  expect(findings.map(({ status, cause }) => `${status} ${cause}`)).toEqual(expected);
});
