import { expect, test } from 'vitest';
import { sarifOf } from '../../src/output/sarif.js';
import { sarifRun, validateSarif } from '../support/sarif.js';

const resource = { group: 'apps', kind: 'Deployment', namespace: 'shop', name: 'web' };
const alert = (fields) => ({
  rule: 'drift',
  level: 'error',
  resource,
  text: 'x',
  identity: [],
  place: { file: 'a.yaml' },
  ...fields,
});
const logOf = (alerts, errors = []) => sarifOf(alerts, { errors, warnings: [] }, '1.0.0');
const notesOf = ({ invocations }) => invocations[0].toolExecutionNotifications.map(({ message }) => message.text);
const fingerprintsOf = (alerts) =>
  sarifRun(logOf(alerts)).results.map((each) => each.partialFingerprints.primaryLocationLineHash);

test('the schema refuses a log that is wrong', () => {
  expect(validateSarif(logOf([alert({ level: 'fatal' })]))).toBe(false);
});

test('an alert in no file, and an error, are notifications', () => {
  const run = sarifRun(logOf([alert({ place: undefined })], ['broken']));
  expect([run.results, run.invocations[0].executionSuccessful]).toEqual([[], false]);
  expect(notesOf(run)).toEqual(['broken', 'in no file: Deployment shop/web: x']);
});

test('past the limit, the gravest results stay', () => {
  const run = sarifRun(logOf([...Array(5001).fill(alert({ level: 'note' })), alert()]));
  expect([run.results.length, run.results[0].level]).toEqual([5000, 'error']);
  expect(notesOf(run)).toEqual(['2 more results do not fit; -o json lists them all']);
});

test('a fingerprint survives a move of its line, and no two results share one', () => {
  expect(fingerprintsOf([alert({ place: { file: 'a.yaml', line: 9 } })])).toEqual(fingerprintsOf([alert()]));
  expect(new Set(fingerprintsOf([alert(), alert(), alert({ identity: ['other'] })])).size).toBe(3);
});

test('a value makes no link and no placeholder', () => {
  const [{ message }] = sarifRun(logOf([alert({ text: String.raw`[a](1) \[b\](2) {0}` })])).results;
  expect(message.text).toBe(String.raw`Deployment shop/web: \[a\](1) \\\[b\\\](2) {{0}}`);
});
