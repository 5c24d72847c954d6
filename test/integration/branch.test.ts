import { readFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join, relative } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { NewBranch } from '../../src/recovery/branch.js';
import { gitRepo, tempDir, writeFiles } from '../support/files.js';

const patchTo = (file) => `--- a/${file}\n+++ b/${file}\n@@ -1,1 +1,1 @@\n-a: 1\n+a: 2\n`;

beforeEach(() => {
  vi.stubEnv('GIT_CONFIG_GLOBAL', devNull);
  vi.stubEnv('GIT_CONFIG_NOSYSTEM', '1');
});
afterEach(() => vi.unstubAllEnvs());

function checkout(files = { 'deploy/a.yaml': 'a: 1\n', 'b.yaml': 'b: 1\n' }) {
  const repo = gitRepo(files);
  repo.git('config', 'user.name', 'test');
  repo.git('config', 'user.email', 'test@example.com');
  return repo;
}

test('the commit leaves the work tree, the index and HEAD as they are', async () => {
  const { path, git } = checkout();
  const revision = git('rev-parse', 'HEAD');
  git('remote', 'add', 'origin', 'https://ann:token@github.com/acme/shop.git');
  git('update-ref', 'refs/remotes/origin/main', revision);
  writeFiles(path, { 'b.yaml': 'b: staged\n' });
  git('add', 'b.yaml');
  writeFiles(path, { 'deploy/a.yaml': 'a: unstaged\n' });
  const state = () => ['.git/index', '.git/HEAD', 'deploy/a.yaml'].map((file) => readFileSync(join(path, file), 'hex'));
  const before = state();

  const branch = await NewBranch.prepare('fix', path);
  expect(await branch.commit(patchTo('deploy/a.yaml'), 'Fix\n', { location: path, ref: 'main', revision })).toEqual({
    name: 'fix',
    commit: git('rev-parse', 'fix'),
    parent: revision,
    push: `git -C ${path} push -u origin fix`,
    pullRequest: 'https://github.com/acme/shop/compare/main...fix?expand=1',
    notes: [],
  });
  expect(state()).toEqual(before);
  expect([git('diff', '--name-only', 'main', 'fix'), git('show', 'fix:deploy/a.yaml')]).toEqual([
    'deploy/a.yaml',
    'a: 2',
  ]);
});

test('a patch for a folder of the checkout is committed under that folder', async () => {
  const { path, git, commit } = checkout();
  const location = join(path, 'deploy');
  await (await NewBranch.prepare('fix', `${relative('.', location)}/`)).commit(patchTo('a.yaml'), 'Fix\n', {
    location,
  });
  expect(git('show', 'fix:deploy/a.yaml')).toBe('a: 2');

  commit({ 'deploy/a.yaml': 'a: 0\n' });
  const again = (await NewBranch.prepare('again', location)).commit(patchTo('a.yaml'), 'Fix\n', { location });
  await expect(again).rejects.toThrow("commit that file's other changes first");
  expect(git('branch', '--list', 'again')).toBe('');
});

test('a checkout that is behind fetches the commit, and one of another repository is refused', async () => {
  const [server, clone] = [checkout(), checkout({ other: '' })];
  const source = { location: server.path, ref: 'main', revision: server.commit({ 'b.yaml': 'b: 2\n' }) };
  const commit = async () =>
    (await NewBranch.prepare('fix', clone.path)).commit(patchTo('deploy/a.yaml'), 'Fix\n', source);
  await expect(commit()).rejects.toThrow('this checkout does not have');
  clone.git('remote', 'add', 'upstream', `file://${server.path}`);
  expect(await commit()).toMatchObject({ parent: source.revision, push: expect.stringContaining('upstream fix') });
});

test('what would stop the commit is found first', async () => {
  const { path, git } = gitRepo({ a: '' });
  git('config', 'user.useConfigOnly', 'true');
  for (const name of ['GIT_AUTHOR_EMAIL', 'GIT_COMMITTER_EMAIL']) vi.stubEnv(name, undefined);
  for (const [name, repo, message] of [
    ['main', path, 'exists already'],
    ['a..b', path, 'not a valid branch name'],
    ['-f', path, 'not a valid branch name'],
    ['fix', path, 'set user.name and user.email'],
    ['fix', tempDir(), 'needs a Git checkout'],
  ])
    await expect(NewBranch.prepare(name, repo)).rejects.toThrow(message);
});
