// Builds the first release from this repository's history.
import { execFile, spawnSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe } from 'vitest';
import { ROOT, tempDir } from './files.js';

const COMMIT = 'fcd71fac603559283ac8760844ad43447343a338';

const hasCommit = spawnSync('git', ['cat-file', '-e', `${COMMIT}^{tree}`], { cwd: ROOT }).status === 0;
if (!hasCommit) console.error(`\nSKIPPING the upgrade tests: this clone lacks ${COMMIT}; run git fetch --unshallow.\n`);

export const describeWithFirstRelease = describe.skipIf(!hasCommit);

let built;

/** Resolves to its folder and its executable. It runs on today's node_modules, which saves an install. */
export function buildFirstRelease() {
  built ??= (async () => {
    const run = promisify(execFile);
    const root = tempDir();
    await run('git', ['archive', `--output=${root}/source.tar`, COMMIT], { cwd: ROOT });
    await run('tar', ['xf', 'source.tar'], { cwd: root });
    symlinkSync(join(ROOT, 'node_modules'), join(root, 'node_modules'));
    await run('node_modules/.bin/tsc', ['-p', '.', '--noCheck'], { cwd: root });
    return { root, main: join(root, 'dist/cli/main.js') };
  })();
  return built;
}
