import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { CommitTimes } from '../../src/baseline/fetch/commit-times.js';
import { Git } from '../../src/baseline/fetch/git.js';
import { gitRepo } from '../support/files.js';

const day = (number) => Date.UTC(2026, 0, number);

function history() {
  onTestFinished(() => void vi.unstubAllEnvs());
  const repo = gitRepo();
  const on = (number, change) => {
    vi.stubEnv('GIT_COMMITTER_DATE', new Date(day(number)).toISOString());
    change();
  };
  on(1, () => repo.commit({ first: '1', old: 'moved', 'apps/web': '1', 'apps/db': '1', 'größe "1"': '1' }));
  repo.git('checkout', '-b', 'side');
  on(2, () => repo.commit({ merged: '1' }));
  repo.git('checkout', '-');
  on(3, () => repo.commit({ 'apps/web': '2' }));
  on(4, () => repo.git('merge', '--no-ff', '--message=Merge', 'side'));
  repo.git('mv', 'old', 'new');
  on(9, () => repo.git('commit', '--message=Move'));
  on(6, () => repo.git('commit', '--allow-empty', '--message=Nothing'));
  on(7, () => repo.commit({ skewed: '1' }));
  repo.git('config', 'log.showRoot', 'false');
  const git = new Git(join(repo.path, '.git'));
  return vi.fn((...args) => git.bytes(...args));
}

const CASES = [
  [['first'], day(1)],
  [['größe "1"'], day(1)],
  [['apps/db'], day(1)],
  [['apps'], day(3)],
  [['apps/db', 'apps/web', 'absent'], day(3)],
  [['merged'], day(4)],
  [['old'], day(9)],
  [['new', 'skewed'], day(7)],
];

const askAll = (timesFor) => Promise.all(CASES.map(([paths]) => timesFor().changedAt(paths)));
const EXPECTED = CASES.map(([, time]) => time);

test('many questions share one log, and get the answers that they would get alone', async () => {
  const git = history();
  expect(await askAll(() => new CommitTimes(git, 'HEAD'))).toEqual(EXPECTED);
  const times = new CommitTimes(git, 'HEAD');
  await askAll(() => times);
  git.mockClear();
  expect(await askAll(() => times)).toEqual(EXPECTED);
  expect(git).not.toHaveBeenCalled();
  expect(await times.changedAt(['absent'])).toBeUndefined();
});

test.each([
  ['is cut off', (git, args) => git(args).then((log) => log.subarray(0, log.indexOf('merged') + 3))],
  ['fails', () => Promise.reject(new Error('missing object'))],
])('a log that %s changes no answer', async (_, log) => {
  const git = history();
  const times = new CommitTimes((args, input) => (args[0] === 'log' ? log(git, args) : git(args, input)), 'HEAD');
  await askAll(() => times);
  expect(await askAll(() => times)).toEqual(EXPECTED);
});
