import { expect, test } from 'vitest';
import { diff } from '../../src/compare/diff.js';
import { candidatesFor } from '../../src/recovery/helm/candidates.js';
import { layersFor } from '../../src/recovery/helm/choose.js';
import { otherReaderOfFile } from '../../src/recovery/helm/sharing.js';
import { TemplateText } from '../../src/recovery/helm/templates.js';
import { describeAssignments, editYaml, withLayerEdit } from '../../src/recovery/helm/write.js';
import { catalog } from '../support/forms.js';
import { DIGEST, deployment, withContainer } from '../support/objects.js';
import { knowledge } from '../support/reviews.js';

/** Returns the likeliest assignments for a change to a container, by their paths. */
function firstGuess(values, before, after, text = '') {
  const [current, wanted] = [before, after].map((fields) => {
    const manifest = withContainer(deployment(), { imagePullPolicy: 'Always', ...fields });
    return { manifest, form: catalog.formOf(manifest) };
  });
  const own = { scope: [], path: 'templates/web.yaml', text };
  const [{ path }] = diff(current.form, wanted.form);
  const [first = []] = candidatesFor(path, current, wanted, values, new TemplateText(own, [own]));
  return Object.fromEntries(first.map(({ path, value }) => [path.join('.'), value]));
}

test.each([
  ['a whole reference', { image: 'web:1' }, 'web:1', 'web:2', { image: 'web:2' }],
  [
    'a tag that is a number',
    { image: { repository: 'web', tag: 1.9 } },
    'web:1.9',
    'web:1.10',
    { 'image.tag': '1.10' },
  ],
  ['a tag beside its image', { image: 'web', imageTag: '' }, 'web:1', 'web:2', { imageTag: '2' }],
  [
    'a registry with a port',
    { image: { registry: 'docker.io', repository: 'shop/web', tag: '1' } },
    'docker.io/shop/web:1',
    'mirror:5000/web:1',
    { 'image.registry': 'mirror:5000', 'image.repository': 'web' },
  ],
  [
    'a digest',
    { controller: { image: { image: 'shop/web', tag: '1', digest: DIGEST } } },
    `example.com/shop/web:1@${DIGEST}`,
    'example.com/shop/web:2',
    { 'controller.image.tag': '2', 'controller.image.digest': '' },
  ],
  [
    'a digest with no key',
    { image: { name: 'web', tag: '1' } },
    'web:1',
    `web:1@${DIGEST}`,
    { 'image.tag': `1@${DIGEST}` },
  ],
])('an image goes into %s', (_, values, before, after, expected) => {
  expect(firstGuess(values, { image: before }, { image: after })).toEqual(expected);
});

const env = (variables) => ({ env: Object.entries(variables).map(([name, value]) => ({ name, value })) });

test.each([
  ['a map', { env: { A: '1' } }, { A: '1' }, { A: '1', B: '2' }, { 'env.B': '2' }],
  ['an empty map', { extraEnvVars: {} }, { A: '1' }, { A: '1', B: '2' }, { 'extraEnvVars.B': '2' }],
  [
    'a list, without what the template adds',
    { envs: [] },
    { A: '1' },
    { A: '1', B: '2' },
    { envs: env({ B: '2' }).env },
  ],
  ['a map that loses it', { env: { A: '1', B: '2' } }, { A: '1', B: '2' }, { A: '1' }, { 'env.B': undefined }],
  ['a switch', { other: true, debug: true }, { DEBUG: 'true' }, { DEBUG: 'false' }, { debug: false }],
  ['a number', { limit: 5, workers: 5 }, { WORKERS: '5' }, { WORKERS: '6' }, { workers: 6 }],
  ['a value that is empty so far', { ui: { message: '' } }, {}, { UI_MESSAGE: 'hi' }, { 'ui.message': 'hi' }],
  [
    'several parts',
    { db: { host: 'a', port: 1 } },
    { URL: 'pg://a:1/x' },
    { URL: 'pg://b:2/x' },
    { 'db.host': 'b', 'db.port': 2 },
  ],
])('a variable goes into %s', (_, values, before, after, expected) => {
  expect(firstGuess(values, env(before), env(after))).toStrictEqual(expected);
});

test('of equal values, the one that the template includes comes first', () => {
  const text = '{{ include "pod" . }}{{ define "pod" }}resources: {{ toYaml .Values.back.resources }}{{ end }}';
  const values = { front: { resources: {} }, back: { resources: {} } };
  const resources = { limits: { cpu: '1' } };
  expect(firstGuess(values, {}, { resources }, text)).toEqual({ 'back.resources.limits.cpu': '1' });
});

const file = (name, values) => ({ name, values, home: { in: { file: name }, path: [], format: 'map' } });
const inApp = (name, values, format = 'map') => ({ name, values, home: { in: 'app', path: ['spec'], format } });

test.each([
  ['the layer that wins', { image: { tag: 1 } }, { other: 1 }, ['a', 'b', 'inline', 'parameters']],
  [
    'a layer that has its neighbours',
    { image: { name: 1 } },
    { other: 1 },
    ['a', 'b', 'chart', 'inline', 'parameters'],
  ],
  ['the last file', { other: 1 }, {}, ['b', 'a', 'chart', 'inline', 'parameters']],
  ['a layer that takes its whole map out', {}, { image: null }, ['b', 'inline', 'parameters']],
])('a value goes first to %s', (_, a, b, expected) => {
  const layers = [
    { ...file('chart', { image: { tag: 0 } }), isDefault: true },
    ...[file('a', a), file('b', b), inApp('inline', {}), inApp('parameters', { other: 2 }, 'parameters')],
  ];
  expect(layersFor({ path: ['image', 'tag'], value: 2 }, layers).map(({ name }) => name)).toEqual(expected);
});

test.each([
  ['a default is taken out by a null', 'map', { a: 1 }, { a: 1 }, undefined, { a: 0 }, { a: null }],
  ['any other value is just removed', 'map', { a: 1, b: 1 }, { a: 1, b: 1 }, undefined, {}, { b: 1 }],
  ['a targetPath keeps a string a string', { at: ['a'] }, 'v1', { a: 'v1' }, '2', {}, '"2"'],
  [
    'a parameter escapes its name and its dollars',
    'parameters',
    [{ name: 'a[0]', value: 'x' }],
    { a: ['x'] },
    ['x', { 'b.c': '$HOME' }],
    {},
    [
      { name: 'a[0]', value: 'x' },
      { name: 'a[1].b\\.c', value: '$$HOME' },
    ],
  ],
])('%s', (_, format, spec, values, value, below, expected) => {
  const layer = inApp('app', values, format);
  const edit = { layer, home: layer.home, assignments: [{ path: ['a'], value }], below };
  expect(withLayerEdit({ spec }, edit).spec).toEqual(expected);
});

test.each([
  ['', 'a: 1\n'],
  ['---\n# None.\n', '---\n# None.\na: 1\n'],
  ['# None.\r\n{}\r\n', '# None.\r\na: 1\r\n'],
  ['{"b": 2}', '{"b": 2, "a": 1}'],
])('a value is added to %j', (text, expected) => {
  expect(editYaml(text, 'values.yaml', (values) => ({ ...values, a: 1 }))).toBe(expected);
});

test('a message shows no credential and no list', () => {
  const values = { tag: '2', password: 'hunter2', env: ['x'] };
  const assignments = Object.entries(values).map(([key, value]) => ({ path: [key], value }));
  expect(describeAssignments(assignments)).toBe('the values tag: "2", password, env');
});

test.each([
  ['envs/common.yaml', 'Application argocd/far'],
  ['charts/web/values.yaml', 'Application argocd/far'],
  ['charts/web/prod.yaml', undefined],
])('an Application for another cluster is found as a reader of %s', (path, expected) => {
  const repoURL = 'https://git.example.com/shop.git';
  const sources = [
    { repoURL, path: 'charts/web', helm: { valueFiles: ['$values/envs/common.yaml'] } },
    { repoURL, ref: 'values' },
  ];
  const metadata = { name: 'far', namespace: 'argocd' };
  const { baseline } = knowledge({
    git: [deployment(), { apiVersion: 'argoproj.io/v1alpha1', kind: 'Application', metadata, spec: { sources } }],
  });
  const job = { baseline, changes: [{ declared: baseline.all()[0] }] };
  expect(otherReaderOfFile(job, { location: 'git.example.com/shop' }, path)).toBe(expected);
});
