// A cluster that holds just what Git says shows nothing, whatever has applied it and whatever controllers have added.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { describeOnCluster, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { hasSharedData, SHARED_DATA, tempDir } from '../support/files.js';
import { gitSource } from '../support/objects.js';
import { describeWithRenderers, OVERLAYS, runRenderer } from '../support/renderers.js';
import { UNPROTECTED_KINDS } from '../support/unprotected-kinds.js';

describeOnCluster.each(['client', 'server'])('applied %s-side', (side) => {
  const cluster = useCluster();
  const apply = (...args) => cluster.ok(['apply', `--server-side=${side === 'server'}`, ...args]);
  const untilPodsIn = (namespace) =>
    eventually(async () => expect(await cluster.ok(`get pods -n ${namespace}`)).not.toBe(''));

  function expectClean(report, objects) {
    expect(report).toMatchObject({ findings: [], tolerated: [], errors: [], summary: { inSync: objects }, status: 0 });
  }

  test.skipIf(!hasSharedData)('public manifests', async () => {
    const repo = join(SHARED_DATA, 'manifests');
    const files = readdirSync(repo, { recursive: true }).filter((name) => /(?<!kustomization)\.yaml$/.test(name));
    const sources = [];
    let objects = 0;
    for (const [index, path] of files.entries()) {
      const defaultNamespace = `public-${index}`;
      await cluster.ok(`create namespace ${defaultNamespace}`);
      // Some name the namespace "default", and one object may be in two of them.
      const file = join(repo, path);
      const named = await cluster.kubectl(['apply', '--dry-run=client', '-n', defaultNamespace, '-f', file]);
      const namespace = named.status === 0 ? defaultNamespace : 'default';
      const count = (await apply('-n', namespace, '-f', file)).trim().split('\n').length;
      if (namespace === 'default') {
        expectClean(await cluster.diff(repo, ['--path', path]), count);
        await cluster.ok(['delete', '-n', namespace, '-f', file]);
      } else {
        sources.push(gitSource({ repo, path, defaultNamespace }, defaultNamespace));
        objects += count;
      }
    }
    await untilPodsIn(`public-${files.findIndex((name) => name.startsWith('microservices'))}`);
    const { stdout, status } = await cluster.driftgate([
      'diff',
      '--policy',
      tempDir({ 'all.yaml': sources }),
      '-o',
      'json',
    ]);
    expectClean({ ...JSON.parse(stdout), status }, objects);
    expect(objects).toBeGreaterThan(40);
  });

  describeWithRenderers('rendered', () => {
    test('a base with two overlays', async () => {
      const repo = tempDir(OVERLAYS);
      for (const name of ['staging', 'prod']) {
        await cluster.ok(`create namespace ${name}`);
        await apply('-n', name, '-k', join(repo, 'overlays', name));
      }
      await untilPodsIn('prod');
      const report = await cluster.diff(repo);
      expectClean(report, 8);
      expect(report.warnings).toEqual([]);
    });

    test('the chart that `helm create` makes, by kubectl and by helm', async () => {
      const repo = tempDir();
      runRenderer('helm', ['create', 'web'], { cwd: repo });
      const rendered = tempDir({
        'all.yaml': runRenderer('helm', ['template', 'web', 'web', '--no-hooks'], { cwd: repo }),
      });
      await apply('-f', rendered);
      await untilPodsIn('shop');
      expectClean(await cluster.diff(repo, ['--default-namespace', 'shop']), 3);

      const install = [
        'install',
        'eu',
        'web',
        '-n',
        'helm',
        '--create-namespace',
        `--server-side=${side === 'server'}`,
      ];
      runRenderer('helm', install, { cwd: repo, env: { KUBECONFIG: cluster.kubeconfig } });
      await untilPodsIn('helm');
      expectClean(await cluster.diff(repo, ['--default-namespace', 'helm', '--release-name', 'eu']), 3);
    });
  });

  describe('kinds that no policy protects', () => {
    test('are compared too', async () => {
      const repo = tempDir({ 'all.yaml': UNPROTECTED_KINDS });
      await cluster.ok('create namespace other');
      await eventually(() => cluster.ok('get serviceaccount default -n other'));
      await apply('-n', 'other', '-f', repo);
      await eventually(async () => expect((await cluster.get('pvc sample -n other')).status.phase).toBe('Bound'));
      expectClean(await cluster.diff(repo, ['--default-namespace', 'other']), UNPROTECTED_KINDS.length);
    });
  });
});
