import { chmodSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, it, onTestFinished, vi } from 'vitest';
import { Directory } from '../../src/baseline/fetch/directory.js';
import { SourceFiles } from '../../src/baseline/fetch/tree.js';
import { helmUnit } from '../../src/baseline/render/helm.js';
import { RendererPool } from '../../src/baseline/render/pool.js';
import { Tracker } from '../../src/baseline/tracker.js';
import { DiskCache } from '../../src/util/disk-cache.js';
import { findProgram } from '../../src/util/process.js';
import { chartFiles, configMapTemplate } from '../support/charts.js';
import { driftgate } from '../support/cli.js';
import { gitRepo, tempDir, writeFiles } from '../support/files.js';
import { configMap } from '../support/objects.js';
import { describeWithRenderers } from '../support/renderers.js';
import { configOf } from '../support/sources.js';

const overlay = (name) => ({
  [`${name}/kustomization.yaml`]: `namespace: ${name}
resources: [../base]
secretGenerator: [{name: login, literals: [password=hunter2]}]
`,
});
const FILES = {
  'base/kustomization.yaml': 'resources: [settings.yaml]\n',
  'base/settings.yaml': configMap(),
  ...overlay('east'),
  ...overlay('west'),
  ...chartFiles(
    'shop',
    { 'a.yaml': configMapTemplate('shop', { size: '.Values.size', id: 'randAlphaNum 9', at: 'now' }) },
    { values: 'size: 1\n' },
  ),
};

/** Puts scripts before the real programs. `rendered` returns what they have rendered since it was last called. */
function spyOnRenderers() {
  const bin = tempDir({ runs: '', version: '' });
  for (const name of ['helm', 'kustomize']) {
    const script = `#!/bin/sh\necho "$@" >> ${bin}/runs\n[ "$1" = version ] && cat ${bin}/version\nexec ${findProgram(name)} "$@"\n`;
    writeFileSync(join(bin, name), script, { mode: 0o755 });
  }
  vi.stubEnv('PATH', `${bin}:${inject('rendererPath')}`);
  onTestFinished(() => vi.unstubAllEnvs());
  const rendered = () => {
    const runs = readFileSync(join(bin, 'runs'), 'utf8');
    writeFiles(bin, { runs: '' });
    return [...new Set(runs.match(/(?<=^template |\/source\/)\w+/gm))].sort();
  };
  return { bin, rendered };
}

async function openTracker(repo, diskCache) {
  const sources = ['east', 'west', 'shop'].map((path) => ({ repo, path }));
  const tracker = await Tracker.open(configOf(sources), { diskCache });
  onTestFinished(() => tracker.close());
  return async () => {
    await tracker.refresh();
    expect(tracker.errors).toEqual([]);
    return tracker.current.baseline;
  };
}

const cacheIn = (folder) => new DiskCache(folder, async () => Buffer.from('salt'));

describeWithRenderers('renderings are reused', () => {
  it('a commit renders only what it changes, in a server and in a later run', async () => {
    const { rendered } = spyOnRenderers();
    const [repo, cache] = [gitRepo(FILES), cacheIn(tempDir())];
    const poll = await openTracker(repo.path);
    for (const [files, expected] of [
      [{}, ['east', 'shop', 'west']],
      [{ 'README.md': 'unrelated', 'east/unused.yaml': configMap() }, []],
      [{ 'base/settings.yaml': configMap('other') }, ['east', 'west']],
      [{ 'shop/values.yaml': 'size: 2\n' }, ['shop']],
      [{ 'shop/templates/b.yaml': configMap('added') }, ['shop']],
      [{ 'east/kustomization.yaml': FILES['east/kustomization.yaml'].replace('hunter2', 'hunter3') }, ['east']],
      [overlay('north'), []],
    ]) {
      repo.commit(files);
      const inServer = await poll();
      expect(rendered()).toEqual(expected);
      const inRun = await (await openTracker(repo.path, cache))();
      expect(rendered()).toEqual(expected);
      expect(inRun.all()).toEqual(inServer.all());
    }
    const all = (await poll()).all();
    expect(all[0].origin.rendering.shared[0].overlays).toEqual(['north', 'west']);
    expect(all.find(({ key }) => key.name === 'shop').manifest.data).toEqual({ size: '2', id: NaN, at: NaN });
  });

  it('an edit to a plain directory, or another version behind the same shim, renders again', async () => {
    const { bin, rendered } = spyOnRenderers();
    const [repo, cache] = [tempDir(FILES), cacheIn(tempDir())];
    const run = async () => (await openTracker(repo, cache))().then(rendered);
    expect([await run(), await run()]).toEqual([['east', 'shop', 'west'], []]);
    writeFiles(repo, { 'west/kustomization.yaml': 'namespace: west\nresources: [../base]\n' });
    expect(await run()).toEqual(['west']);
    writeFiles(bin, { version: 'later' });
    expect(await run()).toEqual(['east', 'shop', 'west']);
  });

  it('nothing is written of a chart that has values from a Secret', async () => {
    const [folder, repo] = [tempDir(), tempDir(chartFiles('shop', { 'a.yaml': configMap() }))];
    const files = new SourceFiles(await new Directory(repo, repo).open());
    for (const isSecret of [true, false]) {
      const unit = await helmUnit(files.find('shop/Chart.yaml'), files, { decoys: { values: [], isSecret } });
      await new RendererPool({ diskCache: cacheIn(folder) }).render(unit, undefined, new AbortController().signal);
      expect(readdirSync(folder)).toHaveLength(isSecret ? 0 : 1);
    }
  });

  it('a command uses the cache unless it is told not to, or others can write to it', async () => {
    const { rendered } = spyOnRenderers();
    const [repo, home] = [gitRepo(FILES), tempDir()];
    const folder = join(home, 'driftgate/cache');
    const env = { DRIFTGATE_NO_CACHE: '', XDG_CACHE_HOME: home, XDG_RUNTIME_DIR: tempDir() };
    const check = async (...flags) => ({
      ...(await driftgate(['check', '--repo', repo.path, '--path', 'east', '-o', 'json', ...flags], { env })),
      rendered: rendered(),
    });
    const first = await check();
    expect(first).toMatchObject({ status: 0, stderr: '', rendered: ['east'] });
    expect(await check()).toEqual({ ...first, rendered: [] });
    expect(await check('--no-cache')).toEqual(first);
    const entries = readdirSync(folder).map((name) => readFileSync(join(folder, name), 'latin1'));
    expect(entries).toEqual([expect.not.stringMatching(/hunter2|aHVudGVyMg|login/)]);
    chmodSync(folder, 0o777);
    const stderr = `driftgate: the cache is not used, because other users can write to ${folder}\n`;
    expect(await check()).toEqual({ ...first, stderr });
  });
});
