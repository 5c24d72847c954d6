import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { readAhead } from '../../src/util/read-ahead.js';

async function* failingPages(log) {
  for (const page of [1, 2]) {
    log.push(await setImmediate(`read ${page}`));
    yield page;
  }
  throw new Error('refused');
}

test('one page is read ahead, and an error comes after the pages before it', async () => {
  const log = [];
  const visitAll = async () => {
    for await (const page of readAhead(failingPages(log))) log.push(`visited ${page}`);
  };
  await expect(visitAll()).rejects.toThrow('refused');
  expect(log).toEqual(['read 1', 'read 2', 'visited 1', 'visited 2']);
});

test('a caller that stops early never gets the error of a later page', async () => {
  const log = [];
  for await (const page of readAhead(failingPages(log))) if (page === 2) break;
  await setImmediate();
  expect(log).toEqual(['read 1', 'read 2']);
});
