// `driftgate diff --base` shows what merging a branch would do.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, inject, test } from 'vitest';
import { parse } from 'yaml';
import { chartFiles } from '../support/charts.js';
import { driftgate } from '../support/cli.js';
import { describeOnCluster, useCluster } from '../support/cluster.js';
import { gitRepo, ROOT, tempDir, writeFiles } from '../support/files.js';
import { fluxSource, kustomization } from '../support/flux-objects.js';
import {
  configMap,
  deployment,
  GRANT,
  guardrail,
  IMAGE,
  namespace,
  secret,
  withImage,
  withMetadata,
  withSpec,
} from '../support/objects.js';
import { openCrdOf } from '../support/open-crd.js';
import { helmRepository } from '../support/registry.js';
import { describeWithRenderers } from '../support/renderers.js';
import { sarifPlaces } from '../support/sarif.js';

const ORIGIN = 'https://git.example.com/fleet.git';
const policies = tempDir({ 'g.yaml': guardrail({ images: { forbidLatest: true } }) });

function branched(base, change) {
  const repo = gitRepo(base);
  repo.git('remote', 'add', 'origin', ORIGIN);
  repo.git('switch', '-c', 'topic');
  repo.commit(change);
  return repo;
}

const diff = (repo, flags, env) =>
  driftgate(['diff', '--base', 'main', '--allow-host', '127.0.0.1', '--policy', policies, ...flags], {
    cwd: repo.path,
    env,
  });

async function preview(repo, flags = [], env = {}) {
  const { status, stdout, stderr } = await diff(repo, ['-o', 'json', ...flags], env);
  expect(stdout, stderr).not.toBe('');
  const report = JSON.parse(stdout);
  const lines = report.objects.map(({ entry, status, resource, changes }) =>
    [entry, status, `${resource.kind}/${resource.name}`, ...changes.map(({ base, merged }) => `${base}>${merged}`)]
      .filter(Boolean)
      .join(' '),
  );
  return { ...report, status, lines };
}

const application = (name, source = {}) => ({
  apiVersion: 'argoproj.io/v1alpha1',
  kind: 'Application',
  metadata: { name, namespace: 'shop' },
  spec: {
    project: 'default',
    source: { repoURL: ORIGIN, targetRevision: 'main', path: name, ...source },
    destination: { server: 'https://kubernetes.default.svc', namespace: 'shop' },
  },
});

async function publishedChart() {
  const chart = (version, image) =>
    tempDir(chartFiles('cart', { 'a.yaml': withImage(deployment('cart'), image) }, { version }));
  const charts = await helmRepository(
    [chart('1.0.0', 'cart:1'), chart('2.0.0', 'cart:latest')].map((each) => join(each, 'cart')),
  );
  const release = (version) => ({
    apiVersion: 'helm.toolkit.fluxcd.io/v2',
    kind: 'HelmRelease',
    metadata: { name: 'cart', namespace: 'flux-system' },
    spec: { chart: { spec: { chart: 'cart', version, sourceRef: { kind: 'HelmRepository', name: 'charts' } } } },
  });
  const source = fluxSource('HelmRepository', { url: charts.url }, undefined, 'charts');
  return { release, source };
}

describeWithRenderers('diff --base with no cluster', () => {
  test('shows each overlay of a shared base, new violations only, and no secret', async () => {
    const old = withImage(deployment('old'), 'old:latest');
    const repo = branched(
      {
        'base/kustomization.yaml': { resources: ['web.yaml'] },
        'base/web.yaml': deployment(),
        'dev/kustomization.yaml': { resources: ['../base'] },
        'prod/kustomization.yaml': { resources: ['../base'], images: [{ name: 'web', newTag: '1.0' }] },
        'plain.yaml': [old, configMap('gone'), secret('db', { url: 'canary-1' })],
      },
      {
        'base/web.yaml': withImage(deployment(), 'web:latest'),
        'plain.yaml': [withSpec(old, { replicas: 4 }), configMap('new'), secret('db', { url: 'canary-2' })],
      },
    );
    writeFiles(repo.path, { 'draft.yaml': configMap('draft') });
    const [text, sarif] = await Promise.all([diff(repo, []), diff(repo, ['-o', 'sarif'])]);

    expect([text.status, sarif.status]).toEqual([1, 1]);
    expect(text.stdout.replace(/\(\w{7}\)/g, '(COMMIT)')).toMatchInlineSnapshot(`
      "ConfigMap shop/gone: removed; plain.yaml:23

      ConfigMap shop/new: added; plain.yaml:23

      Deployment shop/old: changed
        spec.replicas  plain.yaml:7
          - base:   3
          + merged: 4

      Deployment shop/web: changed; from dev/kustomization.yaml
        spec.template.spec.containers[name=web].image  base/web.yaml:18
          - base:   "web:1.4"
          + merged: "web:latest"
        spec.template.spec.containers[name=web].imagePullPolicy  base/web.yaml:17
          - base:   "IfNotPresent"
          + merged: "Always"

      Secret shop/db: changed
        data.url  plain.yaml:37
          - base:   "***"
          + merged: "***" (differs where it is masked)

      new violation: base/web.yaml:18: Deployment shop/web: spec.template.spec.containers[name=web].image: "web:latest" must have a tag other than latest (test: forbidLatest); from dev/kustomization.yaml

      warning: uncommitted changes to 1 file were not read (draft.yaml); pass --work-tree to read them

      Objects: 1 added, 3 changed, 1 removed, 1 unchanged. 1 new violation of guardrails. No cluster was read, so hotfixes were not checked.
      Previewed merging topic (COMMIT) into main (COMMIT).
      "
    `);
    expect(sarifPlaces(sarif.stdout)).toEqual(['forbidLatest base/web.yaml:18']);
  });

  test("reads the work tree on request, and keeps a comment short and its users' text inert", async () => {
    const many = (value) => Array.from({ length: 300 }, (_, at) => configMap(`c${at}`, { text: value.repeat(9) }));
    const encrypted = (text) => ({
      ...secret('db', { url: `ENC[AES256_GCM,data:${text},type:str]` }),
      sops: { mac: 'x' },
    });
    const repo = branched({ 'all.yaml': many('plain text '), 'db.yaml': encrypted('a') }, {});
    writeFiles(repo.path, {
      'all.yaml': many('``` @all <img> '),
      'db.yaml': encrypted('b'),
      'web.yaml': withImage(deployment(), 'web'),
    });
    const check = (...flags) =>
      driftgate(['check', '--repo', repo.path, '--policy', policies, '-o', 'markdown', ...flags]);
    const [{ stdout }, committed, uncommitted] = await Promise.all([
      diff(repo, ['--work-tree', '-o', 'markdown']),
      check(),
      check('--work-tree'),
    ]);

    expect(stdout).toMatch(
      /^## driftgate: 1 new violation, 302 objects affected\n.*No cluster was read.*the work tree of `topic/s,
    );
    expect(stdout).toContain('- `Secret shop/db: may change');
    expect(stdout).toMatch(/\d+ more do not fit in a comment/);
    expect(stdout.length).toBeLessThan(65_536);
    expect(stdout.replace(/^````diff\n.*?^````$/gms, '')).not.toMatch(/@all|<img>/);
    expect([committed.status, uncommitted.status]).toEqual([0, 1]);
    expect(committed.stdout).toContain('uncommitted changes to 3 files were not read (all.yaml, db.yaml, web.yaml)');
    expect(uncommitted.stdout).toMatch(/^## driftgate: FAILED: 1 violation\n.*- `web.yaml:18: Deployment shop\/web/s);
  });

  test('follows each cluster to a new version of a chart, and points at the HelmRelease', async () => {
    const { release, source } = await publishedChart();
    const [apps, extra] = [kustomization({ path: 'apps' }), kustomization({ path: 'extra' }, 'extra')];
    const repo = branched(
      {
        'eu/all.yaml': [apps, extra],
        'us/all.yaml': apps,
        'apps/cart.yaml': [release('1.0.0'), source],
        'extra/a.yaml': configMap(),
      },
      { 'eu/all.yaml': apps, 'us/all.yaml': [apps, extra], 'apps/cart.yaml': [release('2.0.0'), source] },
    );
    const [{ lines, status }, checked] = await Promise.all([
      preview(repo),
      driftgate(['check', '--repo', repo.path, '--discover', '--path', 'eu', '--policy', policies, '-o', 'sarif']),
    ]);
    const upgrade = [
      'changed HelmRelease/cart 1.0.0>2.0.0',
      'changed Deployment/cart cart:1>cart:latest IfNotPresent>Always',
    ];
    const moved = (status) => [`${status} Kustomization/extra`, `${status} ConfigMap/settings`];
    expect(lines.sort()).toEqual(
      [
        ...[...upgrade, ...moved('removed')].map((each) => `eu ${each}`),
        ...[...upgrade, ...moved('added')].map((each) => `us ${each}`),
      ].sort(),
    );
    expect(status).toBe(1);
    expect(sarifPlaces(checked.stdout)).toEqual(['forbidLatest apps/cart.yaml:1']);
  });

  test('points at the Application for a value that it overrides', async () => {
    const app = (tag) => application('web', { kustomize: { images: [`web=web:${tag}`] } });
    const files = { 'web/kustomization.yaml': { resources: ['web.yaml'] }, 'web/web.yaml': deployment() };
    const { objects } = await preview(branched({ ...files, 'app.yaml': app(2) }, { 'app.yaml': app(3) }));
    const { changes } = objects.find(({ resource }) => resource.kind === 'Deployment');
    expect(changes).toMatchObject([{ merged: 'web:3', file: 'app.yaml', line: 1 }]);
  });

  test("an app that fails is an error, and neither its objects nor its children's are removed or added", async () => {
    const repo = branched(
      { 'root.yaml': application('apps'), 'apps/web.yaml': application('web'), 'web/a.yaml': deployment() },
      { 'apps/broken.yaml': 'apiVersion: v1\nkind: Service\nmetadata: [' },
    );
    const broken = await preview(repo, ['--repo', '.', '--discover']);
    repo.git('branch', '--force', 'main');
    repo.commit({ 'apps/broken.yaml': null });
    const mended = await preview(repo);
    repo.git('branch', '--force', 'main');
    repo.commit({ 'root.yaml': 'apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: [' });
    const rootless = await preview(repo);
    expect(rootless).toMatchObject({ status: 2, summary: { removed: 0 }, errors: [{ side: 'merged' }] });
    for (const [report, side] of [
      [broken, 'merged'],
      [mended, 'base'],
    ]) {
      expect(report).toMatchObject({ status: 2, lines: [], summary: { unchecked: 2 }, hotfixes: null });
      expect(report.errors).toEqual([
        { side, message: expect.stringContaining('Application shop/apps: apps/broken.yaml') },
      ]);
    }
  });
});

describeOnCluster('diff --base with a cluster', () => {
  const cluster = useCluster({ controllers: false });
  const sync = (...objects) =>
    Promise.all(
      objects.map((object) =>
        cluster.write('PATCH', object, {
          query: 'fieldManager=argocd-controller',
          contentType: 'application/apply-patch+yaml',
        }),
      ),
    );
  const live = (repo, ...flags) => preview(repo, ['--live', ...flags], { KUBECONFIG: cluster.kubeconfig });
  const outcomes = ({ hotfixes }) =>
    hotfixes.map(
      ({ resource, changes }) =>
        `${resource.name}: ${changes.map(({ outcome, live }) => `${live} ${outcome}`).join(', ')}`,
    );

  test('says what becomes of each hotfix, and blames nobody for the merge itself', async () => {
    const maps = (entries) => Object.entries(entries).map(([name, a]) => configMap(name, { a }));
    const base = maps({ adopted: 'git', overwritten: 'git', removed: 'git', untouched: 'git', clean: 'git' });
    const repo = branched(
      { 'all.yaml': base, 'web.yaml': deployment() },
      {
        'all.yaml': maps({ adopted: 'fix', overwritten: 'new', untouched: 'git', clean: 'new', made: 'new' }),
        'web.yaml': withSpec(deployment(), { replicas: 4 }),
      },
    );
    await sync(...base, deployment());
    await cluster.create(configMap('made', { a: 'fix' }), '?fieldManager=kubectl-create');
    for (const each of base.slice(0, -1)) await cluster.patch(each, { data: { a: 'fix' } });
    const window = { user: 'oncall@example.com', reason: 'INC-1', until: '2999-01-01T00:00:00Z' };
    const annotations = { [GRANT]: JSON.stringify({ v: 1, opened: '2020-01-01T00:00:00Z', ...window }) };
    await cluster.patch(deployment(), withMetadata(withImage(deployment(), 'web:fix'), { annotations }));

    const env = { KUBECONFIG: cluster.kubeconfig };
    const [report, sarif, drift] = await Promise.all([
      live(repo, '--repo', '.'),
      diff(repo, ['--live', '--repo', '.', '-o', 'sarif', 'deployment/web'], env),
      cluster.driftgate(['diff', '--repo', repo.path, '--ref', 'main', '-o', 'sarif', 'deployment/web']),
    ]);
    expect(outcomes(report)).toEqual([
      'removed: fix removed',
      'made: fix overwritten',
      'overwritten: fix overwritten',
      'web: web:fix reverted',
      'untouched: fix untouched',
      'adopted: fix adopted',
    ]);
    expect(report).toMatchObject({ status: 1, errors: [], warnings: [] });
    expect(report.hotfixes[3]).toMatchObject({
      cause: 'manual',
      manager: 'kubectl-patch',
      window,
      changes: [{ path: IMAGE }],
    });
    expect(sarifPlaces(sarif.stdout)).toEqual(['lostHotfix web.yaml:18']);
    expect(sarifPlaces(drift.stdout)).toEqual(['drift web.yaml:18']);
  });

  test("renders the cluster's own apps, with those that the merge adds, changes and removes", async () => {
    const chart = chartFiles('chart', {
      'a.yaml': [configMap('valued', { a: '{{ .Values.a }}' }), configMap('beside')],
    });
    const valued = (a) => application('chart', { helm: { valuesObject: { a } } });
    const pinned = application('pinned', { targetRevision: 'v1' });
    const repo = branched(
      {
        ...chart,
        'apps/all.yaml': [valued('one'), application('old')],
        'old/a.yaml': configMap('old'),
        'pinned/a.yaml': configMap('pinned'),
      },
      {
        'apps/all.yaml': [valued('two'), application('new')],
        'old/a.yaml': null,
        'new/a.yaml': configMap('new'),
        'pinned/a.yaml': configMap('pinned', {}),
      },
    );
    repo.git('tag', 'v1', 'main');
    await cluster.installCrd(openCrdOf(pinned));
    await sync(application('apps'), valued('one'), application('old'), pinned);
    await sync(configMap('valued', { a: 'one' }), configMap('beside'), configMap('old'), configMap('pinned'));
    await cluster.patch(configMap('beside'), { data: { colour: 'red', extra: 'more' } });

    const report = await live(repo);
    expect(report.errors).toEqual([]);
    expect(report.lines.sort()).toEqual([
      'added Application/new',
      'added ConfigMap/new',
      'changed Application/chart one>two',
      'changed ConfigMap/valued one>two',
      'removed Application/old',
      'removed ConfigMap/old',
    ]);
    expect(outcomes(report)).toEqual(['beside: red reverted, more untouched']);
  });

  test("follows one of Flux's apps to a new chart, whose image overwrites a hotfix", { tags: 'long' }, async () => {
    const { release, source } = await publishedChart();
    const repo = branched(
      { 'flux/cart.yaml': [release('1.0.0'), source] },
      { 'flux/cart.yaml': [release('2.0.0'), source] },
    );
    const git = fluxSource('GitRepository', { url: ORIGIN, ref: { branch: 'main' } });
    const resources = [git, source, kustomization({ path: 'flux' }), release('1.0.0')];
    await Promise.all([
      cluster.create(namespace('flux-system')),
      ...resources.map((each) => cluster.installCrd(openCrdOf(each))),
    ]);
    await cluster.apply(resources);
    const labels = { 'helm.toolkit.fluxcd.io/name': 'cart', 'helm.toolkit.fluxcd.io/namespace': 'flux-system' };
    await sync(withMetadata(withImage(deployment('cart'), 'cart:1'), { labels }));
    await cluster.patch(deployment('cart'), { spec: withImage(deployment('cart'), 'cart:fix').spec });

    const report = await live(repo, '--app', 'cart');
    expect(report).toMatchObject({ status: 1, errors: [], violations: [{ file: 'flux/cart.yaml', line: 1 }] });
    expect(report.lines).toEqual(['changed Deployment/cart cart:1>cart:latest IfNotPresent>Always']);
    expect(outcomes(report)).toEqual(['cart: cart:fix overwritten']);
  });
});

describe('the CI examples', () => {
  const [github, gitlab] = ['github-actions', 'gitlab-ci'].map((name) => join(ROOT, `examples/ci/${name}.yaml`));
  const stepNamed = (name) =>
    parse(readFileSync(github, 'utf8')).jobs.preview.steps.find((step) => step.name === name).run;

  test.skipIf(!inject('actionlint'))('every GitHub workflow passes actionlint', () => {
    const directory = join(ROOT, '.github/workflows');
    const own = existsSync(directory) ? readdirSync(directory).filter((name) => /\.ya?ml$/.test(name)) : [];
    const lint = (...files) => spawnSync(inject('actionlint'), files, { encoding: 'utf8' });
    expect(lint(github, ...own.map((name) => join(directory, name)))).toMatchObject({ status: 0, stdout: '' });
    const misspelt = tempDir({ 'a.yaml': readFileSync(github, 'utf8').replace('steps.preview.', 'steps.review.') });
    expect(lint(join(misspelt, 'a.yaml')).stdout).toContain('"review" is not defined');
  });

  test('their scripts install driftgate from its Git URL, and preview a merge', { tags: 'long' }, () => {
    const repo = branched({ 'a.yaml': configMap() }, { 'a.yaml': configMap('other') });
    const [temporary, clone] = [tempDir(), tempDir()];
    repo.git('clone', repo.path, clone);
    const env = {
      ...process.env,
      PATH: `${temporary}/bin:${process.env.PATH}`,
      npm_config_prefix: temporary,
      GATE_URL: `file://${ROOT}`,
      GATE_COMMIT: repo.git('-C', ROOT, 'rev-parse', 'HEAD'),
      RUNNER_TEMP: temporary,
      GITHUB_BASE_REF: 'main',
      GITHUB_STEP_SUMMARY: join(temporary, 'summary'),
      GITHUB_OUTPUT: join(temporary, 'output'),
      CI_MERGE_REQUEST_TARGET_BRANCH_NAME: 'main',
    };
    const { script } = parse(readFileSync(gitlab, 'utf8')).driftgate;
    for (const text of [stepNamed('Install driftgate'), stepNamed('Preview the merge'), script.join('\n')])
      execFileSync('bash', ['-ec', text], { cwd: clone, env, stdio: 'pipe' });
    for (const file of [env.GITHUB_STEP_SUMMARY, join(clone, 'driftgate.md')])
      expect(readFileSync(file, 'utf8')).toContain('1 added, 0 changed, 1 removed');
    expect(readFileSync(env.GITHUB_OUTPUT, 'utf8')).toBe('status=0\n');
    expect(sarifPlaces(readFileSync(join(temporary, 'preview.sarif'), 'utf8'))).toEqual([]);
  });
});
