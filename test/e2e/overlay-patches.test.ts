// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Flux's variables are written this way.
// Patches to overlays and to apps' overrides, with the real kustomize and git. Apps are read from a checkout.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { adaptersFor } from '../../src/baseline/discover/adapters.js';
import { CheckoutFetcher, followApps } from '../../src/baseline/discover/checkout.js';
import { hashOf } from '../../src/compare/hash.js';
import { patchSource } from '../../src/recovery/source-patch.js';
import { tempDir, toYaml } from '../support/files.js';
import { kustomization } from '../support/flux-objects.js';
import { seeded } from '../support/forms.js';
import { configMap, DIGEST, deployment, edited, knativeService, secret, service } from '../support/objects.js';
import { describeWithRenderers } from '../support/renderers.js';
import { track } from '../support/sources.js';

const URL = 'https://git.invalid/shop';
const CANARY = 'canary-4f1d9Xq';
const OVERLAY = 'prod/kustomization.yaml';
const HEAD = '# Production.\nresources: [../base]\n';

const podOf = (object) => object.spec.template.spec;
const image = (value) => (_, container) => (container.image = value);
const scale = (count) => (object) => (object.spec.replicas = count);
const unset = (name) => (_, container) => (container.env = container.env.filter((each) => each.name !== name));
const env = (name, value) => (_, container) => {
  container.env ??= [];
  const known = container.env.find((each) => each.name === name);
  if (known) known.value = value;
  else container.env.push({ name, value });
};
const annotate = (value) => (object) => (object.metadata.annotations = { ...object.metadata.annotations, team: value });
const all =
  (...edits) =>
  (...args) =>
    edits.map((edit) => edit(...args));
const data = (fields) => (object) => (object.data = JSON.parse(JSON.stringify({ ...object.data, ...fields })));
const merge = (spec, name = 'web') => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name, namespace: 'shop' },
  spec,
});
const inPod = (...containers) => merge({ template: { spec: { containers } } });

function repository(files, objects = [deployment()]) {
  const base = { 'base/kustomization.yaml': 'resources: [all.yaml]\n', 'base/all.yaml': objects };
  const path = tempDir({ ...base, [OVERLAY]: HEAD, ...files });
  const read = (file = OVERLAY) => readFileSync(join(path, file), 'utf8');
  const hasApps = 'apps/app.yaml' in files;

  async function load() {
    const config = { name: 'shop', repo: path, path: hasApps ? 'apps' : 'prod' };
    const tracker = await track(config);
    const fetcher = new CheckoutFetcher(config, {});
    onTestFinished(() => fetcher.close());
    if (hasApps) expect((await followApps(tracker, fetcher, adaptersFor({}))).problems).toEqual([]);
    expect([...tracker.errors, ...tracker.current.apps.all.flatMap(({ problem }) => problem ?? [])]).toEqual([]);
    return tracker.current;
  }
  let state;
  const find = (name) => state.baseline.all().find(({ key }) => new RegExp(name).test(`${key.kind}/${key.name}`));

  /** Applies the patch with git, and checks that a fresh load has the wanted object. */
  async function change(edit, name = 'Deployment/.*web') {
    state ??= await load();
    const { baseline, catalog } = state;
    const declared = find(name);
    const manifest = edited(declared.manifest, edit);
    const result = await patchSource(baseline, [{ declared, manifest }], catalog);
    execFileSync('git', ['apply', '--whitespace=nowarn'], { cwd: path, input: result.patch });
    state = await load();
    const rendered = find(name).manifest;
    const renamed = edited(manifest, ({ metadata }) => (metadata.name = rendered.metadata.name));
    expect(hashOf(catalog.formOf(rendered)), result.patch).toBe(hashOf(catalog.formOf(renamed)));
    return { ...result, rendered };
  }
  const patches = (layer = parse(read())) => (layer.patches ?? []).map(({ patch }) => parse(patch));
  return { read, change, patches, app: () => parseAllDocuments(read('apps/app.yaml'))[0].toJS().spec };
}

describeWithRenderers('a patch to an overlay', () => {
  test('uses images, replicas and one merge patch, and then updates them', async () => {
    const head = `${HEAD}namespace: prod   # ours\nnamePrefix: eu-\n`;
    const repo = repository({ [OVERLAY]: `\ufeff${head.replaceAll('\n', '\r\n')}` });
    await repo.change(all(image('web:1.5'), scale(4), env('DEBUG', '1')));
    await repo.change(all(image(`mirror:5000/web@${DIGEST}`), scale(0), env('DEBUG', 'no'), unset('LOG_LEVEL')));
    const expected = `${head}replicas:
  - name: web
    count: 0
images:
  - name: web
    newName: mirror:5000/web
    digest: ${DIGEST}
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
        namespace: shop
      spec:
        template:
          spec:
            containers:
              - name: web
                env:
                  - name: DEBUG
                    value: "no"
                  - name: LOG_LEVEL
                    $patch: delete
`;
    expect(parse(repo.read())).toEqual(parse(expected));
    expect(repo.read().startsWith(`\ufeff${head.replaceAll('\n', '\r\n')}`)).toBe(true);
    expect(repo.read()).not.toMatch(/[^\r]\n/);
    await repo.change(all(unset('DEBUG'), env('LOG_LEVEL', 'info')));
    expect(repo.patches()).toEqual([]);
  });

  test('patches one of the workloads that share an image, and keeps the order of its containers', async () => {
    const web = edited(deployment(), (object) => podOf(object).containers.unshift({ name: 'proxy', image: 'proxy:1' }));
    const repo = repository({}, [web, deployment('worker')]);
    const { rendered } = await repo.change((object) => (podOf(object).containers[1].image = 'web:1.5'));
    expect(repo.patches()).toEqual([inPod({ name: 'proxy' }, { name: 'web', image: 'web:1.5' })]);
    expect(podOf(rendered).containers.map(({ name }) => name)).toEqual(['proxy', 'web']);
  });

  test.each([
    ['images: [{name: web, newTag: "2"}]', image('web:3')],
    ['commonAnnotations: {team: a}', annotate('b')],
  ])('names the other objects that %s sets', async (entry, edit) => {
    const repo = repository({ [OVERLAY]: HEAD + entry }, [deployment(), deployment('worker')]);
    await expect(repo.change(edit)).rejects.toThrow('would change more than this: Deployment shop/');
  });

  test("keeps a base's fields removed when others take their place", async () => {
    const repo = repository({}, [edited(deployment(), ({ metadata }) => (metadata.annotations = { old: 'a' }))]);
    await repo.change(({ metadata }, container) => delete metadata.annotations && delete container.env);
    await repo.change(all(annotate('b'), env('A', 'two\nlines\n')));
    expect(repo.patches()).toMatchObject([{ metadata: { annotations: { old: null, team: 'b' } } }]);
  });

  test("edits the overlay's own patch file and its own manifests", async () => {
    const limits = `# Sized in May.\n${toYaml(inPod({ name: 'web', resources: { limits: { cpu: '1' } } }))}`;
    const repo = repository({
      [OVERLAY]: 'resources: [../base, own.yaml]\npatchesStrategicMerge: [limits.yaml]\n',
      'prod/limits.yaml': limits,
      'prod/own.yaml': service(),
    });
    await repo.change((_, container) => (container.resources.limits.cpu = '2'));
    expect(repo.read('prod/limits.yaml')).toBe(limits.replace('"1"', '"2"'));
    const port = await repo.change(({ spec }) => (spec.ports[0].port = 81), 'Service/');
    expect(port.files).toEqual(['prod/own.yaml']);
  });

  test('updates a JSON patch that an earlier release wrote', async () => {
    const at = '/spec/template/spec/containers/0';
    const text = `${HEAD}patches:
  - target: {group: apps, kind: Deployment, name: web}
    patch: |
      - op: test
        path: ${at}/name
        value: web
      - op: replace
        path: ${at}/image
        value: web:1.5   # the hotfix
      - op: add
        path: ${at}/env/1
        value:
          name: DEBUG
          value: "1"
`;
    const repo = repository({ [OVERLAY]: text });
    await repo.change(all(image('web:1.6'), env('DEBUG', '2')));
    expect(repo.read()).toBe(text.replace('1.5', '1.6').replace('"1"', '"2"'));
    await repo.change(unset('DEBUG'));
    expect(repo.patches()[0].map(({ op }) => op)).toEqual(['test', 'replace']);
  });

  test('never copies a list of a custom resource, and tells it from a Service of its name', async () => {
    const hello = edited(knativeService(), (_, container) => (container.env = [{ name: 'A', value: '1' }]));
    const repo = repository({}, [hello, service('hello')]);
    await repo.change(all(image('hello:3'), env('A', '2'), env('B', '1')), 'Service/hello');
    await repo.change(all(env('A', '3'), unset('B')), 'Service/hello');
    expect(parse(repo.read())).toMatchObject({
      images: [{ name: 'hello', newTag: '3' }],
      patches: [{ target: { group: 'serving.knative.dev', kind: 'Service', name: 'hello' } }],
    });
    expect(repo.patches()[0].at(-1)).toEqual({
      op: 'replace',
      path: '/spec/template/spec/containers/0/env/0/value',
      value: '3',
    });
  });

  test("edits a generator's literals and files, and merges into that of a base", async () => {
    const web = edited(deployment(), (_, container) => (container.envFrom = [{ configMapRef: { name: 'flags' } }]));
    const repo = repository(
      {
        'base/kustomization.yaml': 'resources: [all.yaml]\nconfigMapGenerator: [{name: shared, literals: [A=1]}]\n',
        [OVERLAY]: `${HEAD}namespace: shop\nconfigMapGenerator:\n- name: flags\n  literals:\n  - A="1"\n  files: [motd.txt]\n  envs: [.env]\n`,
        'prod/motd.txt': '* hello: *there\r\n',
        'prod/.env': '# Ours.\r\nB=1\r\nC=1\r\n',
      },
      [web],
    );
    const { notes } = await repo.change(data({ A: '2', B: '2', 'motd.txt': 'bye\r\n', D: 'x y' }), 'ConfigMap/flags');
    expect(notes).toEqual([expect.stringContaining('changes the reference in Deployment shop/web')]);
    expect(['prod/motd.txt', 'prod/.env'].map(repo.read)).toEqual(['bye\r\n', '# Ours.\r\nB=2\r\nC=1\r\n']);
    await repo.change(data({ A: '2' }), 'ConfigMap/shared');
    expect(parse(repo.read()).configMapGenerator).toMatchObject([
      { literals: ['A="2"', 'D=x y'] },
      { name: 'shared', behavior: 'merge', literals: ['A=2'] },
    ]);
  });

  test('is refused for an overlay that another one builds on', async () => {
    const repo = repository({ 'prod-eu/kustomization.yaml': 'resources: [../prod]\n' });
    await expect(repo.change(scale(1))).rejects.toThrow(`prod-eu/kustomization.yaml uses ${OVERLAY} too`);
  });

  test('shows no credential that only the rendered object reveals', async () => {
    const web = edited(deployment(), (_, container) => {
      container.env.push({ name: 'DB_PASSWORD', value: 'none' });
      container.args = [`--token=${CANARY}`, '--port=80'];
    });
    const at = '/spec/template/spec/containers/0/env';
    const repo = repository(
      {
        [OVERLAY]: `${HEAD}patches: [{path: p.yaml, target: {name: web}}]\nsecretGenerator:\n- name: db\n  literals:\n  - url=${CANARY}2\n`,
        'prod/p.yaml': `- {op: replace, path: ${at}/1/value, value: ${CANARY}}\n- {op: replace, path: ${at}/0/value, value: a}\n`,
      },
      [web],
    );
    const edit = all(scale(1), env('LOG_LEVEL', 'b'), (_, container) => (container.args[1] = '--port=81'));
    expect((await repo.change(edit)).patch).not.toContain(CANARY);
  });
});

describeWithRenderers("a patch to an app's overrides", () => {
  const application = (kustomize, name = 'shop') => ({
    apiVersion: 'argoproj.io/v1alpha1',
    kind: 'Application',
    metadata: { name, namespace: 'argocd' },
    spec: {
      project: 'default',
      destination: { server: 'https://kubernetes.default.svc', namespace: 'shop' },
      source: { repoURL: URL, path: 'prod', ...(kustomize && { kustomize }) },
    },
  });
  const flux = (spec, name) => kustomization({ path: './prod', ...spec }, name);

  test("edits an Application's image, replicas and patch, and puts the rest in the overlay", async () => {
    const patches = [{ patch: toYaml(inPod({ name: 'web', env: [{ name: 'LOG_LEVEL', value: 'warn' }] })) }];
    const options = { images: ['web=mirror/web:2'], replicas: [{ name: 'web', count: 2 }], patches };
    const repo = repository({ 'apps/app.yaml': application(options) });
    const { files } = await repo.change(all(image('mirror/web:3'), scale(5), env('LOG_LEVEL', 'debug'), annotate('a')));
    const { kustomize } = repo.app().source;
    expect(kustomize).toMatchObject({ images: ['web=mirror/web:3'], replicas: [{ name: 'web', count: 5 }] });
    expect(repo.patches(kustomize)).toEqual([inPod({ name: 'web', env: [{ name: 'LOG_LEVEL', value: 'debug' }] })]);
    expect(files).toEqual([OVERLAY, 'apps/app.yaml']);
  });

  test('edits an override file, which wins over the Application', async () => {
    const file = 'prod/.argocd-source-shop.yaml';
    const repo = repository({
      'apps/app.yaml': application({ images: ['web:2'] }),
      [file]: 'kustomize:\n  images:\n  - web:3  # by the updater\n',
    });
    expect((await repo.change(image('web:4'))).files).toEqual([file]);
    expect(repo.read(file)).toBe('kustomize:\n  images:\n  - web:4  # by the updater\n');
  });

  test('goes to the Flux Kustomization if another cluster deploys the same directory', async () => {
    const repo = repository({ 'apps/app.yaml': flux(), 'staging/app.yaml': flux() });
    await repo.change(all(image('web:2'), scale(5)));
    await repo.change(all(image('web:3'), scale(6)));
    expect([repo.read(), repo.app().images, repo.patches(repo.app())]).toEqual([
      HEAD,
      [{ name: 'web', newTag: '3' }],
      [merge({ replicas: 6 })],
    ]);
  });

  test('gives an Application an image in place of that in an overlay that it shares', async () => {
    const repo = repository({
      'apps/app.yaml': application(),
      'staging/app.yaml': application(undefined, 'staging'),
      [OVERLAY]: `${HEAD}images: [{name: web, newName: mirror/web}]\n`,
    });
    await repo.change(image('mirror/web:2'));
    expect(repo.app().source.kustomize).toEqual({ images: ['web=mirror/web:2'] });
  });

  test("edits Flux's commonMetadata", async () => {
    const repo = repository({ 'apps/app.yaml': flux({ commonMetadata: { annotations: { team: 'a' } } }) });
    await repo.change(annotate('b'));
    expect(repo.app().commonMetadata).toEqual({ annotations: { team: 'b' } });
  });

  describe('with variables', () => {
    const web = edited(deployment(), (object, container) => {
      object.spec.replicas = '${replicas:=2}';
      container.image = '${registry}/web:1.4';
      container.env = Object.entries({ ZONE: 'in-${zone}', KEY: '${key}', BOTH: '${zone}/${registry}' }).map(
        ([name, value]) => ({ name, value }),
      );
    });
    const substituteFrom = [
      { kind: 'ConfigMap', name: 'vars' },
      { kind: 'Secret', name: 'keys' },
    ];
    const filesWith = (...more) => ({
      'apps/app.yaml': [flux({ postBuild: { substitute: { registry: 'r1' }, substituteFrom } }), ...more],
      'apps/vars.yaml': configMap('vars', { zone: 'a' }, 'flux-system'),
      'apps/keys.yaml': secret('keys', { key: CANARY }, 'flux-system'),
    });
    const zone = all(env('ZONE', 'in-b'), env('BOTH', 'b/r1'));

    test('edits each where it is set, and keeps it in the text around it', async () => {
      const repo = repository(filesWith(), [web]);
      await repo.change(all(zone, scale(7), image('r1/web:1.5'), env('SHELL', '${HOME}')));
      expect(parse(repo.read('apps/vars.yaml')).data).toEqual({ zone: 'b' });
      expect(repo.app().postBuild.substitute).toEqual({ registry: 'r1', replicas: '7' });
      expect(repo.patches()).toEqual([
        inPod({ name: 'web', image: '${registry}/web:1.5', env: [{ name: 'SHELL', value: '$${HOME}' }] }),
      ]);
    });

    test('leaves a ConfigMap alone if another app would change with it', async () => {
      const other = flux({ path: './other', postBuild: { substituteFrom } }, 'other');
      const repo = repository({ ...filesWith(other), 'other/c.yaml': configMap('c', { zone: '${zone}' }) }, [web]);
      expect(await repo.change(zone)).toMatchObject({
        files: ['apps/app.yaml'],
        notes: [
          expect.stringContaining('overrides ConfigMap flux-system/vars'),
          expect.stringContaining('the patch is for '),
        ],
      });
    });

    test('refuses to replace one by plain text, or to touch a Secret', async () => {
      const repo = repository(filesWith(), [web]);
      await expect(repo.change(image('other/app:1'))).rejects.toThrow('it is made with ${registry}');
      await expect(repo.change(env('KEY', 'x'))).rejects.toThrow('${key}, whose value is in a Secret');
      await expect(repo.change(env('ZONE', 'in-b'))).rejects.toThrow('would change more than this');
    });
  });
});

describeWithRenderers('any series of edits', () => {
  const values = fc.constantFrom('1', 'no', 'a b', '$(A)', 'x: y\nz\n');
  const names = fc.constantFrom('LOG_LEVEL', 'A', 'B');
  const anEdit = fc.oneof(
    fc.constantFrom('web:2', 'r:5000/web:1.10', `web:2@${DIGEST}`, 'web').map((value) => ['image', value]),
    fc.nat(3).map((count) => ['scale', count]),
    fc.tuple(fc.constant('env'), names, values),
    fc.tuple(fc.constant('unset'), names),
    fc.tuple(fc.constant('annotate'), values),
  );
  const EDITS = { image, scale, env, unset, annotate };

  test('is rendered as wanted, and leaves at most one entry of each sort', {
    tags: 'long',
    timeout: 600_000,
  }, async () => {
    const property = fc.asyncProperty(
      fc.constantFrom('', 'namePrefix: a-\nnamespace: b\n'),
      fc.constantFrom([deployment()], [deployment(), deployment('worker')]),
      fc.array(fc.array(anEdit, { minLength: 1, maxLength: 3 }), { minLength: 2, maxLength: 4 }),
      async (settings, objects, rounds) => {
        const repo = repository({ [OVERLAY]: HEAD + settings }, objects);
        for (const [round, edits] of rounds.entries()) {
          const mark = (object) => (object.spec.minReadySeconds = round + 1);
          await repo.change(all(mark, ...edits.map(([name, ...args]) => EDITS[name](...args))));
          const { images = [], replicas = [], patches } = parse(repo.read());
          expect(Math.max(images.length, replicas.length, patches.length), repo.read()).toBe(1);
        }
      },
    );
    await fc.assert(property, { ...seeded(15), endOnFailure: true });
  });
});
