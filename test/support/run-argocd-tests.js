// Runs the tests of the project `argocd` in a new network namespace that has only loopback. Argo CD's controller binds
// its metrics to every address, and has no flag against that. Arguments are passed on to vitest.
import { spawnSync } from 'node:child_process';
import { createVitest } from 'vitest/node';

const vitest = await createVitest('test', { watch: false, config: false });
const { unshareArguments, whyNoNamespace } = await vitest.import('./src/control-plane/network-namespace.ts');

const cause = await whyNoNamespace();
if (cause) {
  const outcome = process.env.CI ? 'CANNOT RUN' : 'SKIPPING';
  console.error(`\n${outcome} the tests that need Argo CD: they need \`unshare -rn\` and \`ip\` (${cause}).\n`);
  process.exit(process.env.CI ? 1 : 0);
}

// Nothing can be downloaded from inside the namespace, so missing programs are installed first.
const { default: findPrograms } = await vitest.import('./test/support/find-programs.ts');
await findPrograms({ provide() {} });
await vitest.close();

const command = [
  process.execPath,
  'node_modules/vitest/vitest.mjs',
  'run',
  '--project',
  'argocd',
  ...process.argv.slice(2),
];
process.exit(spawnSync('unshare', unshareArguments(command), { stdio: 'inherit' }).status ?? 1);
