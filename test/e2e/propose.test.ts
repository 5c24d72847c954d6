// `propose` with real kubectl, while the gate enforces and corrects images.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { afterEach, beforeAll, expect, test } from 'vitest';
import { rehearse } from '../../src/cluster/dry-run-relay.js';
import { describeOnCluster, programs, useCluster } from '../support/cluster.js';
import { gitRepo, tempDir, toYaml } from '../support/files.js';
import { configMap, deployment, edited, service } from '../support/objects.js';
import { describeWithRenderers } from '../support/renderers.js';

const POLICIES = `apiVersion: driftgate.dev/v1alpha1
kind: DriftPolicy
metadata: {name: shop}
spec: {mode: enforce, correct: [images]}
---
apiVersion: driftgate.dev/v1alpha1
kind: Guardrail
metadata: {name: small}
spec: {mode: enforce, capacity: {maxReplicas: 10}}
`;

describeOnCluster('driftgate propose', () => {
  const cluster = useCluster({ controllers: false });
  const objects = [deployment(), service(), configMap('c', { a: 'b' })];
  let [repo, versions] = [];
  const readVersions = async () =>
    (await Promise.all(objects.map((each) => cluster.read(each)))).map(({ metadata }) => metadata.resourceVersion);
  const propose = (line, { env, at = repo, ...options } = {}) =>
    cluster.driftgate(['propose', '--repo', at.path, ...line.split(' ')], {
      ...options,
      env: { PATH: `${dirname(programs.kubectl)}:${process.env.PATH}`, ...env },
    });
  const changedLines = (patch) => patch.match(/^[+-](?![+-]{2} ).*/gm)?.map((line) => line.replace(/ +/, ' '));

  beforeAll(async () => {
    repo = gitRepo({ 'apps/web.yaml': objects.slice(0, 2), 'apps/c.yaml': objects[2] });
    repo.git('config', 'user.name', 'test');
    repo.git('config', 'user.email', 'test@example.com');
    await cluster.apply(objects);
    const containers = [
      { name: 'web', env: [{ name: 'DRIFT', value: '1' }] },
      { name: 'debug', image: 'debug:1' },
    ];
    await cluster.ok(['patch', 'deploy/web', '-p', JSON.stringify({ spec: { template: { spec: { containers } } } })]);
    await cluster.startGate(['--repo', repo.path, '--policy', tempDir({ 'policies.yaml': POLICIES })]);
    versions = await readVersions();
  });
  afterEach(async () => expect(await readVersions()).toEqual(versions));

  test('the command in a denial becomes a commit with that change alone', async () => {
    const denial = await cluster.denied('scale deploy/web --replicas=0');
    const [, command] = /^Get the patch: driftgate propose --repo \. (.*)$/m.exec(denial);
    const { status, stdout, stderr } = await propose(`--branch fewer ${command}`);
    expect([status, stderr]).toEqual([0, '']);
    expect(stdout).toContain('on the new branch fewer');
    expect(changedLines(repo.git('diff', 'main', 'fewer'))).toEqual(['- replicas: 3', '+ replicas: 0']);
  });

  test('an image that the gate would put back is proposed, and one in a drifted container is not', async () => {
    const { status, stdout } = await propose('-o json -- kubectl set image -n shop deploy/web *=web:1.5');
    const { patch, objects: results } = JSON.parse(stdout);
    expect([status, changedLines(patch)]).toEqual([1, ['- image: web:1.4', '+ image: web:1.5']]);
    expect(results).toMatchObject([
      {
        isPatched: true,
        proposed: [{ from: 'web:1.4', to: 'web:1.5' }],
        left: [{ reason: 'it is part of an item that only the cluster has', changes: [{ from: 'debug:1' }] }],
      },
    ]);
  });

  test('an apply changes and adds objects, warns of a guardrail, and keeps credentials out', async () => {
    const input = toYaml(
      edited(objects[0], ({ spec }) => Object.assign(spec, { replicas: 11 })),
      objects[1],
      configMap('c', { a: 'c', password: 'hunter2hunter2' }),
      configMap('new', { x: 'y' }),
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 's' }, stringData: { a: 'hunter2hunter2' } },
    );
    const { status, stdout, stderr } = await propose('-n shop -- kubectl apply -f -', { input });
    const stat = execFileSync('git', ['apply', '--check', '--numstat'], { cwd: repo.path, input: stdout }).toString();
    expect([status, stat]).toEqual([1, '1\t1\tapps/web.yaml\n1\t1\tapps/c.yaml\n7\t0\tapps/new-configmap.yaml\n']);
    expect(stderr).toMatch(/Secret shop\/s: not proposed.*breaks the guardrail small: .*11/s);
    expect(stdout + stderr).not.toMatch(/hunter2|aHVudGVy/);
    expect(await cluster.ok('get configmap/new secret/s --ignore-not-found')).toBe('');
  });

  test('a delete removes documents, and a file that has no others', async () => {
    const { status } = await propose('--branch less -- kubectl -n shop delete service/web configmap/c');
    expect([status, repo.git('ls-tree', '-r', '--name-only', 'less')]).toEqual([0, 'apps/web.yaml']);
    expect(repo.git('show', 'less:apps/web.yaml')).toBe(toYaml(objects[0]).trim());
  });

  test('the relay makes a dry run of a write that does not ask for one', async () => {
    const statuses = [];
    const rehearsals = await rehearse(cluster.api, async (url) => {
      const send = async (method, path, body, base = url) => {
        const headers = { 'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json' };
        const options = { method, headers, body: JSON.stringify(body) };
        statuses.push((await fetch(`${base}/api/v1/namespaces/shop/${path}`, options)).status);
      };
      await send('PATCH', 'configmaps/c?dryRun=', { data: { a: 'z' } });
      await send('DELETE', 'configmaps/c', { propagationPolicy: 'Background' });
      await send('DELETE', 'configmaps', {});
      await send('PATCH', 'services/web/status', {});
      await send('PATCH', 'configmaps/c', {}, new URL(url).origin);
    });
    expect(statuses).toEqual([200, 200, 400, 400, 404]);
    expect(rehearsals.map(({ after }) => after?.data)).toEqual([{ a: 'z' }, undefined]);
  });

  test('an edit becomes a patch, and an invalid one opens again and is then kept', async () => {
    const editors = tempDir({
      // This one mends its mistake once it is shown the error.
      'my editor': `if grep -q 'invalid YAML' "$2"; then s='/^oops/d'; else s="$1"; fi; sed "$s" "$2" > "$2.new"; mv "$2.new" "$2"`,
    });
    const TMPDIR = tempDir();
    const edit = (script) =>
      propose('-n shop deploy/web', { env: { TMPDIR, KUBE_EDITOR: `sh '${editors}/my editor' '${script}'` } });
    const mended = await edit('s/replicas: 3/replicas: 4/;s/^spec:/oops: [\\\nspec:/');
    expect([mended.status, changedLines(mended.stdout)], mended.stderr).toEqual([
      0,
      ['- replicas: 3', '+ replicas: 4'],
    ]);
    expect(await edit('')).toMatchObject({ status: 0, stdout: '' });
    expect(readdirSync(TMPDIR).filter((name) => name.startsWith('driftgate-edit'))).toEqual([]);

    const { status, stderr } = await edit('s/replicas:/replica:/');
    const [, kept] = /kept in (.*)/.exec(stderr);
    expect([status, stderr]).toEqual([2, expect.stringContaining('unknown field "spec.replica"')]);
    expect([readFileSync(kept, 'utf8'), statSync(dirname(kept)).mode & 0o777]).toEqual([
      expect.stringContaining('replica: 3'),
      0o700,
    ]);
  });

  describeWithRenderers('in an overlay', () => {
    test('a new object is listed, and one from the base is dropped there', { tags: 'long' }, async () => {
      const at = gitRepo({
        'base/kustomization.yaml': 'resources: [all.yaml]\n',
        'base/all.yaml': objects,
        'prod/kustomization.yaml': 'resources:\n  - ../base\n',
      });
      const added = await propose('--path prod -- kubectl -n shop create configmap new --from-literal=x=y', { at });
      expect(added.stdout, added.stderr).toMatch(
        /^\+\+\+ b\/prod\/new-configmap.yaml$.*^\+ {2}- new-configmap.yaml$/ms,
      );
      const dropped = await propose('--path prod -- kubectl -n shop delete configmap c', { at });
      expect(dropped.stdout, dropped.stderr).toMatch(/^--- a\/prod\/kustomization.yaml$.*\$patch: delete/ms);
    });
  });
});
