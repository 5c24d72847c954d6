import { join } from 'node:path';
import { expect, test } from 'vitest';
import { driftgate } from '../support/cli.js';
import { gitRepo, tempDir } from '../support/files.js';
import { configMap, deployment, gitSource } from '../support/objects.js';
import { describeWithRenderers, OVERLAYS } from '../support/renderers.js';

const HEAD = 'apiVersion: driftgate.dev/v1alpha1\nkind: ExpectedDifferences\nspec:\n  objects:\n';
const pathsOf = (repo, ...paths) => ['compare', '--repo', repo, ...paths.flatMap((path) => ['--path', path])];

describeWithRenderers('compare, with no cluster', () => {
  test('pairs two overlays across their namespaces and generated names', async () => {
    const staging = 'overlays/staging/kustomization.yaml';
    const repo = gitRepo({ ...OVERLAYS, [staging]: OVERLAYS[staging].replace('namePrefix: try-\n', '') }).path;
    const expected = join(
      tempDir({ e: `${HEAD}    - paths: ["*.labels", spec.selector, spec.template.metadata]\n` }),
      'e',
    );
    const { status, stdout } = await driftgate([
      ...pathsOf(repo, 'overlays/staging', 'overlays/prod'),
      '--expected',
      expected,
    ]);
    expect(status).toBe(1);
    expect(
      stdout
        .split('\n')
        .slice(0, 10)
        .map((line) => line.trim().split(/ {2,}/)),
    ).toEqual([
      ['OBJECT', 'overlays/staging', 'overlays/prod'],
      ['ConfigMap prod/flags'],
      ['data.DEBUG', '"yes"', '"no"'],
      ['data["motd.txt"]', '(unset)', '"hello\\r\\n"'],
      ['Deployment prod/web'],
      ['spec.replicas', '3', '5'],
      ['spec.template.spec.containers[name=web].image', '"web:1.4"', '"web:2.0"'],
      ['spec.template.spec.containers[name=web].resources.limits.cpu', '(unset)', '"500m"'],
      ['Service prod/web'],
      ['spec.ports[port=80,protocol=TCP].targetPort', '80', '8080'],
    ]);
    expect(stdout).toContain('staging as prod');
  });

  const repo = tempDir({
    'a/x.yaml': [deployment(), configMap()],
    'b/x.yaml': [configMap(), deployment()],
    'both/x.yaml': [configMap(), configMap('settings', {}, 'other')],
    'broken/x.yaml': 'a: [',
  });

  test('takes GitSources as sides, names one that does not load, and compares the rest', async () => {
    const sources = ['a', 'broken', 'b'].map((path) => gitSource({ repo, path }, path));
    const { status, stdout } = await driftgate(['compare', '--policy', tempDir({ 's.yaml': sources }), '-o', 'json']);
    expect([status, JSON.parse(stdout)]).toMatchObject([
      2,
      { summary: { same: 2 }, errors: [{ side: 'broken', type: 'source' }] },
    ]);
  });

  test.concurrent.each([
    [['a', 'b'], ['deployments/web'], 0, ''],
    [['a'], [], 2, 'compare needs two or more'],
    [['a', 'a'], [], 2, '"a" is given twice'],
    [['a', 'b'], ['deployment/wob'], 2, 'no side has "deployment/wob"'],
    [['a', 'b'], ['--map-namespace', 'c:x=y'], 2, 'names none of the sides: a, b'],
    [['a', 'both'], ['--map-namespace', 'other=shop'], 2, 'both has both other and shop'],
    [['a', 'both'], ['--map-namespace', 'both:other=shop'], 1, ''],
  ])('the paths %j with %j exit with %i', async (paths, args, status, message) => {
    expect(await driftgate([...pathsOf(repo, ...paths), ...args])).toMatchObject({
      status,
      stderr: expect.stringContaining(message),
    });
  });

  test.concurrent.each([
    ['    - path: [a]\n', 'e:5: unknown key "path" in spec.objects[0]; did you mean "paths"?'],
    ['    - reason: all\n', 'e:5: this would expect every difference'],
    ['    - names: [a]\n      paths: ["a["]\n', 'e:6: bad path "a["'],
    ['    - kinds: [Deployment]\n', 'did you mean "apps/Deployment"?'],
  ])('refuses the expectation %j', async (entry, message) => {
    const result = await driftgate([...pathsOf(repo, 'a', 'b'), '--expected', 'e'], {
      cwd: tempDir({ e: HEAD + entry }),
    });
    expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  });
});
