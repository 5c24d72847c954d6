// Counts how many ordinary edits to a chart's Deployments become a patch to its values, and checks each with Helm.
import assert from 'node:assert';
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { cp, mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Declared } from '../dist/baseline/declared.js';
import { Tracker } from '../dist/baseline/tracker.js';
import { splitImage } from '../dist/kube/image.js';
import { loadConfig } from '../dist/policy/load.js';
import { ManualEditRequired, patchSource } from '../dist/recovery/source-patch.js';
import { packageFile } from '../dist/util/files.js';
import { type Json, type JsonObject, listAt, type RawPath, stringAt, valueAlong } from '../dist/util/json.js';
import { applyEdit } from '../dist/util/json-patch.js';
import { readDocuments } from '../dist/yaml/read.js';
import type { Rig } from './cluster.js';
import { type Figure, median } from './measure.js';

const CONTAINER = ['spec', 'template', 'spec', 'containers', 0];
const PODINFO = packageFile('../shared/data/estates/podinfo/charts/podinfo');

/** Each returns a path and its new value, given the Deployment's first container. */
const EDITS: Record<string, (container: Json | undefined) => [RawPath, Json]> = {
  tag: (container) => [[...CONTAINER, 'image'], `${splitImage(stringAt(container, 'image') ?? '').repository}:9.10`],
  image: () => [[...CONTAINER, 'image'], 'mirror.example.com:5000/team/app:2.0'],
  replicas: () => [['spec', 'replicas'], 7],
  request: () => [[...CONTAINER, 'resources', 'requests', 'cpu'], '150m'],
  limit: () => [[...CONTAINER, 'resources', 'limits', 'memory'], '3Gi'],
  env: (container) => [
    [...CONTAINER, 'env'],
    [...listAt(container, 'env'), { name: 'FEATURE', value: 'on' }],
  ],
  annotation: () => [['spec', 'template', 'metadata', 'annotations', 'example.com/team'], 'shop'],
  nodeSelector: () => [['spec', 'template', 'spec', 'nodeSelector', 'pool'], 'large'],
};

export async function editsToValues({ directory }: Rig): Promise<Figure[]> {
  execFileSync('helm', ['create', 'created'], { cwd: directory });
  const charts = [
    { name: 'helm create', from: join(directory, 'created'), values: '' },
    { name: 'driftgate', from: packageFile('deploy/helm/driftgate'), values: 'image: {repository: driftgate}\n' },
    ...(existsSync(PODINFO) ? [{ name: 'podinfo', from: PODINFO, values: 'redis: {enabled: true}\n' }] : []),
  ];
  const figures: Figure[] = [];
  for (const { name, from, values } of charts) {
    const repo = join(directory, 'repos', name);
    await mkdir(repo, { recursive: true });
    await cp(from, join(repo, 'chart'), { recursive: true });
    await writeFile(join(repo, 'prod.yaml'), values);
    figures.push({ measure: name, ...(await tryEdits(repo, values)) });
  }
  return figures;
}

async function tryEdits(repo: string, values: string): Promise<Omit<Figure, 'measure'>> {
  const helm = { releaseName: 'prod', valueFiles: ['prod.yaml'] };
  const tracker = await Tracker.open({ ...loadConfig([]), sources: [{ name: 'shop', repo, path: 'chart', helm }] });
  await tracker.refresh();
  const { baseline, catalog } = tracker.current;
  assert.deepEqual(tracker.errors, []);
  const [times, refusals]: [number[], string[]] = [[], []];
  for (const declared of baseline.all().filter(({ key }) => key.kind === 'Deployment')) {
    for (const [name, edit] of Object.entries(EDITS)) {
      const [path, value] = edit(valueAlong(declared.manifest, CONTAINER));
      const manifest = applyEdit(declared.manifest, { op: 'replace', path, value }) as JsonObject;
      const startedAt = performance.now();
      const result = await patchSource(baseline, [{ declared, manifest }], catalog).catch((error: unknown) => {
        if (!(error instanceof ManualEditRequired)) throw error;
        refusals.push(`${declared.key.name}, ${name}: ${error.message}`);
      });
      times.push(performance.now() - startedAt);
      if (!result) continue;
      execFileSync('git', ['apply'], { cwd: repo, input: result.patch });
      const sorted = (each: Json | undefined): unknown => (Array.isArray(each) ? new Set(each) : each);
      assert.deepEqual(sorted(valueAlong(renderedByHelm(repo, declared), path)), sorted(value));
      await writeFile(join(repo, 'prod.yaml'), values);
    }
  }
  await tracker.close();
  const seconds = [median(times), Math.max(...times)].map((each) => (each / 1000).toFixed(1));
  const count = `${times.length - refusals.length} of ${times.length}`;
  return { value: `${count} patched; median ${seconds[0]} s, slowest ${seconds[1]} s`, details: refusals };
}

function renderedByHelm(repo: string, { key }: Declared): Json | undefined {
  const output = execFileSync('helm', ['template', 'prod', 'chart', '-f', 'prod.yaml'], {
    cwd: repo,
    encoding: 'utf8',
  });
  return Array.from(readDocuments(output, 'output'), ({ value }) => value).find(
    (each) => stringAt(each, 'kind') === key.kind && stringAt(each, 'metadata', 'name') === key.name,
  );
}
