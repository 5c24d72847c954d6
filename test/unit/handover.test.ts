import { describe, expect, test } from 'vitest';
import { formatState, HANDOVER_ANNOTATION, stateIn } from '../../src/controller/handover.js';
import { Notified } from '../../src/controller/notified.js';
import { FieldConflicts, QUIET_MS } from '../../src/drift/monitor/conflicts.js';
import { DUPLICATE_WINDOW_MS } from '../../src/notify/messages.js';

const NOTHING = { fields: [], stopped: [], drift: [], recent: [] };
const keyOf = (name = 'a') => ({ group: '', kind: 'ConfigMap', namespace: 'shop', name });
const read = (text) => stateIn({ metadata: { annotations: { [HANDOVER_ANNOTATION]: text } } });
const handedOver = (state) => read(formatState({ ...NOTHING, ...state }));
const openOf = (values, { name = 'a', uid = 'u', ...rest } = {}) => {
  const changes = Object.entries(values).map(([path, live]) => ({ path, live, cause: 'manual', ...rest }));
  return { key: keyOf(name), uid, finding: { status: 'drifted', cause: 'manual', changes, ...rest } };
};
const successorOf = (notified, open, now = 0) => {
  const next = new Notified();
  next.resume(handedOver(notified.saved(open, now)), now);
  return next;
};

describe('a new leader', () => {
  test.each([
    ['the same drift', openOf({ x: 'red', y: 1 }), true],
    ['the same, with a cause that a scan cannot tell', openOf({ x: 'red', y: 1 }, { cause: 'unknown' }), true],
    ['a part of it', openOf({ y: 1 }), true],
    ['another value', openOf({ x: 'green', y: 1 }), false],
    ['another field', openOf({ x: 'red', z: 1 }), false],
    ['a new object of that name', openOf({ x: 'red' }, { uid: 'other' }), false],
    ['its deletion', openOf({}, { status: 'missing' }), false],
    ['another object', openOf({ x: 'red' }, { name: 'b' }), undefined],
  ])('knows whether people were told of %s', (_, open, expected) => {
    expect(successorOf(new Notified(), [openOf({ x: 'red', y: 1 })]).wasKnown(open)).toBe(expected);
  });

  test('takes nobody to have been told of a pending sync', () => {
    const next = successorOf(new Notified(), [openOf({ x: 'red' }, { cause: 'pending-sync' })]);
    expect(next.wasKnown(openOf({ x: 'red' }))).toBeUndefined();
  });

  test('passes on what it has not looked at yet, and forgets what has ended', () => {
    const open = openOf({ x: 'red' });
    const second = successorOf(new Notified(), [open]);
    second.inspected({ key: open.key }, true);
    second.inspected({ key: open.key, app: { isLoaded: false } }, false);
    expect(successorOf(second, []).wasKnown(open)).toBe(true);
    second.inspected({ key: open.key }, false);
    expect(successorOf(second, []).wasKnown(open)).toBeUndefined();
  });

  test('holds back a duplicate for the rest of its window', () => {
    const [first, notification] = [new Notified(), { type: 'drift', subject: ['a'] }];
    first.take(notification, 0);
    const second = successorOf(first, [], 1000);
    expect([DUPLICATE_WINDOW_MS - 1, DUPLICATE_WINDOW_MS].map((now) => second.take(notification, now))).toEqual([
      false,
      true,
    ]);
  });

  test.each([
    ['ABAB', 1],
    ['ABABA', 0],
  ])('goes on counting after the turns %s, and starts %i fights', (turns, started) => {
    const [first, second] = [new FieldConflicts(), new FieldConflicts()];
    for (const writer of turns) first.flip(keyOf(), 'x', writer, 0);
    second.resume(handedOver({ fields: first.saved() }).fields, 0);
    expect(second.flip(keyOf(), 'x', turns.at(-2), 1) ? 1 : 0).toBe(started);
    expect(second.expire(1 + QUIET_MS)).toMatchObject([{ resource: keyOf(), path: 'x', flips: turns.length + 1 }]);
  });
});

describe('the state', () => {
  test('holds no value, and fits an annotation however much has drifted', () => {
    const [notified, conflicts] = [new Notified(), new FieldConflicts()];
    const open = Array.from({ length: 10_000 }, (_, index) => openOf({ x: 'canary' }, { name: `é${index}` }));
    for (const { key } of open) {
      notified.take({ type: 'drift', subject: [key] }, 0);
      for (const writer of key.name === 'é9999' ? 'ABABA' : 'AB') conflicts.flip(key, 'x', writer, 0);
    }
    const text = formatState({
      ...notified.saved(open, 0),
      fields: conflicts.saved(),
      stopped: open.map(({ key }) => key.name),
    });
    expect(Buffer.byteLength(text)).toBeLessThan(250 * 1024);
    expect(text).not.toContain('canary');
    expect(read(text).drift.length).toBeGreaterThan(6000);
    expect(read(text).fields[0].writers).toEqual(['A', 'B']);
  });

  test.each([
    [undefined, undefined],
    ['{', undefined],
    ['{"v":2,"drift":["a"]}', undefined],
    ['{"v":1,"fields":[1,{"object":2}],"recent":[3,["a"]],"drift":{},"stopped":[null]}', NOTHING],
  ])('%s is read as %j', (text, expected) => {
    expect(read(text)).toEqual(expected);
  });
});
