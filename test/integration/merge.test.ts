// The files that a merge would leave, in the kinds of checkout that developers and CI jobs have.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { mergeOf } from '../../src/baseline/past/merge.js';
import { uncommittedFiles, WorkingCopy } from '../../src/baseline/past/working-copy.js';
import { gitRepo, tempDir, writeFiles } from '../support/files.js';

/** The base gains a commit after the branch has left it. */
function diverged(onMain = { b: '2' }) {
  const repo = gitRepo({ a: '1', b: '1', '.gitignore': 'ignored\n' });
  repo.git('switch', '-c', 'topic');
  repo.commit({ a: '2' });
  repo.git('switch', 'main');
  repo.commit(onMain);
  repo.git('switch', 'topic');
  return repo;
}

function cloneOf(repo, ...flags) {
  const path = join(tempDir(), 'a: "clone"');
  repo.git('clone', ...flags, `file://${repo.path}`, path);
  return path;
}

async function merged(path, request = {}) {
  const copy = await WorkingCopy.open(path);
  try {
    const { before, after } = await mergeOf(copy, { base: 'main', ...request });
    const describe = async (tree) => {
      const files = tree.files.filter((file) => file.path !== '.gitignore');
      return (await tree.read(files)).map((bytes, index) => files[index].path + bytes).join(' ');
    };
    return `${await describe(before)} -> ${await describe(after)} on ${after.revision.ref}`;
  } finally {
    await copy.close();
  }
}

test('what the base has gained is kept, also from a linked work tree and with a named head', async () => {
  const repo = diverged();
  const linked = join(tempDir(), 'linked');
  repo.git('worktree', 'add', '--detach', linked, 'main');
  expect(await merged(repo.path)).toBe('a1 b2 -> a2 b2 on main');
  expect(await merged(linked, { head: 'topic' })).toBe('a1 b2 -> a2 b2 on main');
  expect(await merged(linked, { base: 'topic', head: 'main~' })).toBe('a2 b1 -> a2 b1 on topic');
});

test('the work tree has untracked files and no ignored ones, and the checkout is not written to', async () => {
  const repo = diverged();
  writeFiles(repo.path, { a: null, 'new file': '3', ignored: '4' });
  const state = () => [
    readdirSync(join(repo.path, '.git'), { recursive: true }).sort(),
    repo.git('ls-files', '--stage'),
  ];
  const before = state();
  expect(await merged(repo.path, { workTree: true })).toBe('a1 b2 -> b2 new file3 on main');
  expect(await merged(repo.path)).toBe('a1 b2 -> a2 b2 on main');
  expect(await uncommittedFiles(repo.path)).toEqual(['a', 'new file']);
  expect(state()).toEqual(before);
});

test('a conflict names its files, until the work tree resolves it', async () => {
  const repo = diverged({ a: '3' });
  await expect(merged(repo.path)).rejects.toThrow('topic conflicts with main in a; run `git merge main`');
  expect(() => repo.git('merge', 'main')).toThrow();
  await expect(merged(repo.path, { workTree: true })).rejects.toThrow('the work tree has unresolved conflicts');
  writeFiles(repo.path, { a: '4' });
  repo.git('add', 'a');
  expect(await merged(repo.path, { workTree: true })).toBe('a3 b1 -> a4 b1 on main');
});

test('a shallow clone works on a merge commit, and otherwise says how to deepen it', async () => {
  const repo = diverged();
  repo.git('switch', '-c', 'pull', 'main');
  repo.git('merge', '--no-edit', 'topic');
  const clone = cloneOf(repo, '--depth=1', '--no-single-branch');
  repo.git('-C', clone, 'switch', '--detach');
  expect(await merged(clone, { base: 'origin/main' })).toBe('a1 b2 -> a2 b2 on main');
  await expect(merged(clone, { base: 'origin/main', head: 'origin/topic' })).rejects.toThrow(
    /shallow.*--unshallow.*fetch-depth: 0/,
  );
  await expect(merged(clone)).rejects.toThrow('no branch, tag or commit "main"; did you mean "origin/main"?');
  await expect(merged(clone, { base: '--help' })).rejects.toThrow('no branch, tag or commit "--help"; check the name');
});

test('a merge commit that the base has outrun is merged again, and unrelated branches are refused', async () => {
  const repo = diverged();
  repo.git('merge', '--no-edit', 'main');
  repo.git('switch', 'main');
  repo.commit({ b: '3' });
  repo.git('switch', '--detach', 'topic');
  expect(await merged(repo.path)).toBe('a1 b3 -> a2 b3 on main');
  repo.git('switch', '--orphan', 'other');
  repo.commit({ c: '1' });
  await expect(merged(repo.path)).rejects.toThrow('other and main have no commit in common');
});
