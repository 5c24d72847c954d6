// The demo, and the package as users install it: outside the checkout.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { findProgram } from '../../src/util/process.js';
import { driftgate, MAIN, ON_LOOPBACK } from '../support/cli.js';
import { describeOnCluster } from '../support/cluster.js';
import { assets, DENIAL, expectTheStory, keptDemo, start } from '../support/demo.js';
import { eventually } from '../support/eventually.js';
import { gitRepo, ROOT, tempDir } from '../support/files.js';

function pathWithOnly(...names) {
  const bin = tempDir();
  for (const name of names) symlinkSync(findProgram(name), join(bin, name));
  return bin;
}

test('with no control plane and no installer, the demo says so and sends recorded reviews', async () => {
  const temporary = tempDir();
  const { status, stdout } = await driftgate(['demo'], {
    env: { PATH: pathWithOnly('git'), XDG_CACHE_HOME: tempDir(), TMPDIR: temporary },
  });
  expect(stdout).toMatch(/^No real cluster: .* no micromamba, mamba or conda/);
  expect(stdout).toContain(`denied (403): ${DENIAL}`);
  expect(stdout).toContain('add /metadata/annotations/driftgate.dev~1drift {"v":1,"user":"admin@example.com"');
  expect([status, readdirSync(temporary)]).toEqual([0, []]);
});

describeOnCluster('the demo', () => {
  test('with no network namespace, says so and has a stand-in for Argo CD', { tags: 'long' }, async () => {
    const demo = await keptDemo(pathWithOnly('git', 'sed'));
    expect(demo.stdout).toMatch(/^No real Argo CD: .* network namespace.*\nkubectl stands in/);
    await demo.expectCleanEnd();
  });

  test('cleans up when it is stopped while the cluster starts', async () => {
    const temporary = tempDir();
    const demo = start(process.execPath, [MAIN, 'demo'], { ...assets(), TMPDIR: temporary });
    await eventually(() =>
      expect(existsSync(join(temporary, readdirSync(temporary)[0], 'cluster/kube-apiserver.log'))).toBe(true),
    );
    demo.child.kill('SIGTERM');
    expect([await demo.closed, demo.isAnyAlive(), readdirSync(temporary)]).toEqual([0, false, []]);
  });

  let packed;
  describe.each(['a checkout', 'a Git URL'])('installed globally from %s', { tags: 'long' }, (origin) => {
    const npm = (cwd, ...args) => execFileSync('npm', args, { cwd, encoding: 'utf8', stdio: 'pipe' });

    /** From a copy, because packing builds, and other tests are running what has been built. */
    function pack() {
      const copy = gitRepo();
      const left = /^\/(node_modules|dist|\.git|certs)$/;
      cpSync(ROOT, copy.path, { recursive: true, filter: (path) => !left.test(path.slice(ROOT.length)) });
      const commit = copy.commit();
      const packIn = (cwd, ...what) => join(cwd, npm(cwd, 'pack', '--silent', ...what).trim());
      if (origin === 'a Git URL') return packIn(tempDir(), `git+file://${copy.path}#${commit}`);
      symlinkSync(join(ROOT, 'node_modules'), join(copy.path, 'node_modules'));
      return packIn(copy.path);
    }

    test('serves, and holds all that the demo needs', async () => {
      const prefix = tempDir();
      npm(prefix, 'install', '--global', '--prefix', prefix, pack());
      const [executable, installed] = ['bin/driftgate', 'lib/node_modules/driftgate'].map((path) => join(prefix, path));

      const flags = [...ON_LOOPBACK, '--policy', join(installed, 'policies/examples')];
      const server = start(executable, ['serve', ...flags], { KUBECONFIG: join(prefix, 'none') });
      await eventually(() => expect(server.output.stderr).toContain('"msg":"ready"'));
      const [, port] = /"metricsPort":(\d+)/.exec(server.output.stderr);
      expect((await fetch(`http://127.0.0.1:${port}/readyz`)).status).toBe(200);
      server.interrupt();
      expect(await server.closed).toBe(0);

      // One run of the demo speaks for both if their files are the same.
      const files = readdirSync(installed, { recursive: true }).sort();
      if (packed) return expect(files).toEqual(packed);
      packed = files;
      const demo = start(executable, ['demo'], assets());
      expect(await demo.closed, demo.output.stderr).toBe(0);
      expectTheStory(demo.output.stdout);
    });
  });
});
