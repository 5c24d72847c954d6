// One odd file affects only itself. The right values for what kubectl accepts are from kubectl 1.34.
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { planApplication } from '../../src/baseline/discover/argocd/plan.js';
import { derivedTree } from '../../src/baseline/fetch/derived-tree.js';
import { MAX_FILE_BYTES, SourceFiles } from '../../src/baseline/fetch/tree.js';
import { readManifestFile } from '../../src/baseline/parse/manifest-file.js';
import { SnapshotBuilder } from '../../src/baseline/snapshot-builder.js';
import { EVERYTHING } from '../../src/drift/scope.js';
import { keyOf } from '../../src/kube/key.js';
import { patchSource } from '../../src/recovery/source-patch.js';
import { describeProblem } from '../../src/util/errors.js';
import { gitRepo, tempDir, writeFiles } from '../support/files.js';
import { MemoryCluster, scanOf } from '../support/memory-cluster.js';
import { configMap, marked } from '../support/objects.js';
import { judged, review } from '../support/reviews.js';
import { track } from '../support/sources.js';

const yaml = (name, data = '{a: b}') =>
  `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n  namespace: shop\ndata: ${data}\n`;
const json = (name) => JSON.stringify(configMap(name, { a: 'b' }));
const BROKEN = '{a: b';

function summaryOf({ current: { baseline }, errors }) {
  const [{ warnings, files }] = baseline.snapshots;
  return {
    data: Object.fromEntries(baseline.all().map(({ key, manifest }) => [key.name, manifest.data])),
    errors: errors.map(({ message }) => message),
    warnings: warnings.map(describeProblem),
    skipped: files.skipped.map(({ file }) => file),
  };
}
const read = async (files) => summaryOf(await track({ repo: tempDir(files), defaultNamespace: 'shop' }));

test.each([
  ['a repeated key', yaml('c', '{a: "1", a: "2"}'), { a: '2' }, 'f.yaml:6: duplicate key "a"'],
  ['a repeated map', `${yaml('c')}data: {c: d}`, { c: 'd' }, 'f.yaml:7: duplicate key "data"'],
  ['Latin-1', Buffer.from(yaml('c', '{a: caf\xe9}'), 'latin1'), { a: 'caf\ufffd' }, 'f.yaml:6: not valid UTF-8'],
  ['an equal copy', `${yaml('c')}---\n${yaml('c')}`, { a: 'b' }, 'f.yaml:8: ConfigMap shop/c is also defined'],
  ['a quoted string that goes on to the left', yaml('c', '\n  a: "x\ny"\n  b: \'p\n\n  q\''), { a: 'x y', b: 'p\nq' }],
  ['a flow map that goes on to the left', yaml('c', '{\na: "}",\nb: it\'s\n}'), { a: '}', b: "it's" }],
  ['a comment with no space', yaml('c', '\n  a: "x"# note'), { a: 'x' }],
  ['an escaped single quote', yaml('c', '\n  a: "it\\\'s"\n  b: |\n    "\\\'\n    ['), { a: "it's", b: '"\\\'\n[\n' }],
  ['a block header under its key', yaml('c', '\n  a:\n  |\n    x'), { a: 'x\n' }],
])('%s is read as kubectl reads it', async (_, content, data, warning = undefined) => {
  const warnings = warning ? [expect.stringContaining(warning)] : [];
  expect(await read({ 'f.yaml': content })).toEqual({ data: { c: data }, errors: [], warnings, skipped: [] });
});

test.each([
  [json('a') + json('b'), 1],
  [`${json('a')}\nnull\n${json('b')}`, 3],
  [`${json('a')}\n${yaml('b')}`, 2],
  [`${json('a')}\n---\n${json('b')}`, 3],
])('JSON may be followed by more (%#)', async (content, line) => {
  const { baseline } = (await track({ repo: tempDir({ 'f.json': content }) })).current;
  expect(baseline.all().map(({ key, origin }) => [key.name, origin.lines.line])).toEqual([
    ['a', 1],
    ['b', line],
  ]);
});

test('a file that is no manifest is skipped unparsed, whatever it holds, and a large manifest is not', async () => {
  // Each of these would be an error if it were parsed.
  const nested = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "*"}, "x": *nowhere}`;
  const large = `{a: ${'x'.repeat(200_000)}}`;
  const others = {
    'fixtures.json': `[${`${nested},\n`.repeat(3000)}{}]`,
    'fixtures.yaml': `kind: fixtures\ncases:\n${`- ${nested}\n`.repeat(3000)}`,
    'huge.yaml': `cases:\n- ${nested}\n`.padEnd(MAX_FILE_BYTES + 1),
    'image.json': Buffer.from([0x89, 0x50, 0xff, 0, 0xd8]),
    'notes.yaml': Buffer.from('kind: caf\xe9\n', 'latin1'),
    'wrapped.json': `{"cases": [${`${nested},`.repeat(3000)}{}]}`,
  };
  const manifests = {
    'a.yaml': `# note\n---\n${yaml('a', large).replace(/^/gm, '  ')}`,
    'b.json': JSON.stringify({ data: { a: 'x'.repeat(200_000) }, ...configMap('b'), data2: 1 }),
    'c.yaml': `apiVersion: v1\nitems:\n- ${yaml('c', large).replaceAll('\n', '\n  ')}\nkind: List\n`,
  };
  for (const repo of [tempDir({ ...others, ...manifests }), gitRepo({ ...others, ...manifests }).path]) {
    const { data, errors, skipped } = summaryOf(await track({ repo }));
    expect([Object.keys(data), errors, skipped]).toEqual([['a', 'b', 'c'], [], Object.keys(others)]);
  }
});

test.each(['// The menu', '```json'])('a JSON manifest below %s is an error, and is not skipped', async (line) => {
  const content = `${line}\n${JSON.stringify(configMap('c'), null, 2)}`;
  expect(await read({ 'f.json': content, 'ok.yaml': yaml('ok') })).toMatchObject({
    errors: [expect.stringMatching(/^f.json:\d+: invalid YAML/)],
    skipped: [],
  });
});

test.each([
  ['little-endian', (bytes) => bytes],
  ['big-endian', (bytes) => bytes.swap16()],
])('%s UTF-16 is read, even in a file that is too large to be parsed on sight', async (_, inOrder) => {
  const a = 'é'.repeat(100_000);
  const content = inOrder(Buffer.from(`\ufeff${yaml('c', `{a: ${a}}`)}`, 'utf16le'));
  expect(await read({ 'f.yaml': content })).toEqual({ data: { c: { a } }, errors: [], warnings: [], skipped: [] });
});

test('a file that is no manifest is read once, however often the others change', async () => {
  const builder = new SnapshotBuilder('shop');
  const seen = [];
  const readFile = (bytes, file) => {
    seen.push(file.path);
    return readManifestFile(bytes, file);
  };
  for (const a of ['one', 'two']) {
    const entries = Object.entries({ 'fixtures.yaml': '- kind: Pod', 'ok.yaml': yaml('ok', `{a: ${a}}`) });
    const tree = derivedTree(
      { location: 'shop' },
      entries.map(([path, text]) => [path, Buffer.from(text)]),
    );
    const plan = async () => ({ plain: [{ files: new SourceFiles(tree), list: tree.files, read: readFile }] });
    const { files } = await builder.build({ revision: tree.revision, tree, version: '', plan });
    expect(files.skipped).toMatchObject([{ file: 'fixtures.yaml' }]);
  }
  expect(seen).toEqual(['fixtures.yaml', 'ok.yaml', 'ok.yaml']);
});

describe('a broken file', () => {
  const files = {
    'bad.yaml': `${yaml('before')}---\n${yaml('bad', BROKEN)}---\n${yaml('after')}`,
    'ok.yaml': yaml('ok'),
  };
  const [bad, changed] = [configMap('bad', { a: 'b' }), configMap('bad', { a: 'c' })];

  test('is an error of its own, and its object is protected, but neither in sync nor extra', async () => {
    const { current } = await track({ repo: tempDir(files) });
    const live = [
      marked.argocd(bad),
      ...['before', 'after'].map((name) => configMap(name, { a: 'b' })),
      configMap('ok'),
    ];
    const report = await scanOf(new MemoryCluster(live), current, { scope: { ...EVERYTHING, extra: true } });
    expect(report.summary).toMatchObject({ objects: 4, inSync: 2, drifted: 1, unchecked: 1, extra: 0 });
    expect(report.errors).toMatchObject([{ type: 'source', source: 's0', file: 'bad.yaml', line: 14 }]);
    for (const after of [changed, undefined])
      expect((await judged(review(bad, after), current)).reason).toMatch(/^manual-/);
  });

  test('whose objects cannot be made out leaves nothing to be called extra', async () => {
    const { current } = await track({ repo: tempDir({ ...files, 'bad.yaml': yaml('{{ name }}') }) });
    const report = await scanOf(new MemoryCluster([marked.argocd(bad)]), current, {
      scope: { ...EVERYTHING, extra: true },
    });
    expect(report.summary).toMatchObject({ extra: 0, errors: 1 });
  });

  test.each([
    ['is garbled', { 'bad.yaml': 'kind: [' }],
    ['is renamed too', { 'bad.yaml': null, 'new.yaml': yaml('bad', BROKEN) }],
  ])('that %s keeps what it last declared, while the rest follows Git', async (_, commit) => {
    const repo = tempDir({ 'bad.yaml': bad, 'ok.yaml': yaml('ok'), 'gone.yaml': yaml('gone') });
    const tracker = await track({ repo });
    for (const a of ['one', 'two']) {
      writeFiles(repo, { ...(a === 'one' && { ...commit, 'gone.yaml': null }), 'ok.yaml': yaml('ok', `{a: ${a}}`) });
      await tracker.refresh();
      expect(summaryOf(tracker)).toMatchObject({ errors: [expect.stringContaining('invalid YAML')] });
      expect(summaryOf(tracker).data).toEqual({ bad: { a: 'b' }, ok: { a } });
    }
    const { baseline } = tracker.current;
    const ages = [bad, configMap('ok')].map((each) => tracker.staleFor(baseline.find(keyOf(each))));
    expect([...ages, baseline.isPartial]).toEqual([expect.any(Number), undefined, false]);
    await tracker.refresh();
    expect(tracker.current.baseline).toBe(baseline);
  });
});

describe('a patch', () => {
  async function patch(repo, path) {
    const { baseline, catalog } = (await track({ repo, path })).current;
    const declared = baseline.find(keyOf(configMap('c')));
    const manifest = { ...declared.manifest, data: { a: 'new' } };
    return (await patchSource(baseline, [{ declared, manifest }], catalog)).patch;
  }

  test.each(['directory', 'repository'])('goes to the file that a link leads to, in a %s', async (type) => {
    const files = { 'z.yaml': yaml('c'), 'other.yaml': yaml('other', BROKEN) };
    const repo = type === 'repository' ? gitRepo(files) : { path: tempDir(files), commit() {} };
    symlinkSync('z.yaml', join(repo.path, 'link.yaml'));
    repo.commit();
    expect(await patch(repo.path)).toContain('+++ b/z.yaml');
    await expect(patch(repo.path, 'link.yaml')).rejects.toThrow('is a symbolic link');
  });

  test.each([
    [yaml('c', '{a: b, a: c}')],
    [json('c') + json('d')],
    [Buffer.from(`# caf\xe9\n${yaml('c')}`, 'latin1')],
    [`${yaml('c')}---\n${yaml('d', BROKEN)}`],
    [`${yaml('c')}---\n${yaml('c')}`],
  ])('is refused for an odd file (%#)', async (content) => {
    await expect(patch(tempDir({ 'f.yaml': content }))).rejects.toThrow(/not strictly valid|would change more/);
  });
});

describe('an Application reads files as Argo CD does', () => {
  function build(files) {
    const entries = Object.entries({ 'ok.yaml': yaml('ok'), ...files }).map(([path, text]) => [
      path,
      Buffer.from(text),
    ]);
    const tree = derivedTree({ location: 'shop' }, entries);
    const context = { application: { metadata: { name: 'shop' } }, settings: {} };
    const plan = () => planApplication([{ source: { path: '.' }, tree, revision: 'a' }], context);
    return new SnapshotBuilder('shop').build({ revision: tree.revision, tree, version: '', plan });
  }

  test('it ignores what does not look like a manifest', async () => {
    const files = { 'a.yaml': 'kind: [', 'b.yaml': `# +argocd:skip-file-rendering\n${yaml('b', BROKEN)}` };
    expect((await build(files)).manifests).toHaveLength(1);
  });

  test.each([
    [{ 'a.yaml': yaml('a', BROKEN) }, 'a.yaml:6: invalid YAML'],
    [{ 'a.json': json('a') + json('b') }, 'a.json: Argo CD allows only one object'],
  ])('it fails as a whole on a broken manifest (%#)', async (files, message) => {
    await expect(build(files)).rejects.toThrow(message);
  });
});
