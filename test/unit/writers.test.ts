import { expect, test } from 'vitest';
import { signWrite, WRITE_ANNOTATION } from '../../src/audit/signed-write.js';
import { Writers } from '../../src/controller/writers.js';

const change = { path: 'spec.replicas', git: 3, live: 5, cause: 'manual' };
const resource = { group: 'apps', kind: 'Deployment', namespace: 'shop', name: 'web' };
const SCALED = { resource, status: 'drifted', cause: 'manual', changes: [change] };
const DELETED = { resource, status: 'missing', cause: 'unknown', changes: [] };

function note(username, { to = 5, operation = 'UPDATE', uid = 'uid', key = 'key', ageMs = 0, ...forged } = {}) {
  const time = new Date(Date.now() - ageMs).toISOString();
  const write = signWrite({ user: { username }, time, operation, changes: [{ path: change.path, to }] }, uid, key);
  return { metadata: { annotations: { [WRITE_ANNOTATION]: JSON.stringify({ ...write, ...forged }) } } };
}

const writersOf = (get, onError = expect.unreachable) => new Writers({ get }, async () => 'key', onError);

test.concurrent.each([
  ['a scale', SCALED, () => [note('ann', { to: 4 }), note('bo')], 'bo'],
  ['a delete', DELETED, () => [note('ann'), note('bo', { operation: 'DELETE' })], 'bo'],
  ['two users who asked for one value', SCALED, () => [note('ann'), note('bo')], undefined],
  ['a note that the gate did not sign', SCALED, () => [note('ann', { key: 'other' }), {}], undefined],
  ['a note whose user was edited', SCALED, () => [note('ann', { user: 'bo' })], undefined],
  ["another object's note", SCALED, () => [note('ann', { uid: 'other' })], undefined],
  ['an old note', SCALED, () => [note('ann', { ageMs: 120_000 })], undefined],
  ['a bypass', { ...SCALED, changes: [{ ...change, cause: 'bypassed-admission' }] }, () => [note('ann')], undefined],
])('the user after %s', async (_, finding, notes, user) => {
  expect((await writersOf(async () => ({ items: notes() })).named(finding, 'uid')).user).toBe(user);
});

test.concurrent('a note explains one write, and may arrive after it', async () => {
  const [first, second] = [note('ann'), note('bo')];
  const lists = [[first], [first], [first, second]];
  const writers = writersOf(async () => ({ items: lists.shift() }));
  expect([(await writers.named(SCALED, 'uid')).user, (await writers.named(SCALED, 'uid')).user]).toEqual(['ann', 'bo']);
});

test.concurrent('drift is still reported if the Events cannot be read', async () => {
  const errors = [];
  const writers = writersOf(
    () => Promise.reject('forbidden'),
    (error) => errors.push(error),
  );
  expect([await writers.named(SCALED, 'uid'), errors]).toEqual([SCALED, ['forbidden']]);
});
