// Measures what unchanged charts and overlays cost: in a second `diff`, and in a server after a commit.
import assert from 'node:assert';
import { randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { Tracker } from '../dist/baseline/tracker.js';
import { discoverApps } from '../dist/cli/session.js';
import type { Api } from '../dist/cluster/client.js';
import { loadConfig } from '../dist/policy/load.js';
import type { JsonObject } from '../dist/util/json.js';
import { findProgram } from '../dist/util/process.js';
import { writeYaml } from '../dist/yaml/write.js';
import { appNameOf, commitFiles, folderOf, syncApps } from './apps.js';
import type { Rig } from './cluster.js';
import { sampleDeployment } from './fleet.js';
import { describeRuns, diffInSync, secondsOf } from './many-apps.js';
import { atMost, type Figure, type Timed } from './measure.js';

/** Of this many apps in a row, half are overlays that share a base, and half are charts. */
const GROUP = 20;
const [OVERLAY, CHART] = [0, 1];

export async function secondDiff(rig: Rig, apps: number, rounds: number): Promise<Figure[]> {
  const cluster = await rig.cluster('cluster');
  await createRenderedApps(await rig.api(cluster), join(rig.directory, 'repo'), apps);
  const env = { KUBECONFIG: cluster.kubeconfig, XDG_RUNTIME_DIR: rig.directory, DRIFTGATE_NO_CACHE: 'false' };
  const first: Timed[] = [];
  const second: Timed[] = [];
  for (let round = 0; round < rounds; round++) {
    const flags = ['--cache-dir', join(rig.directory, `cache-${round}`)];
    for (const runs of [first, second]) runs.push(await diffInSync(flags, env, apps));
  }
  const folder = join(rig.directory, 'cache-0');
  const files = await Promise.all((await readdir(folder)).map((name) => stat(join(folder, name))));
  const kibibytes = Math.round(files.reduce((sum, { size }) => sum + size, 0) / 1024);
  return [
    { measure: `the first diff of ${apps / 2} charts and ${apps / 2} overlays`, value: describeRuns(first) },
    { measure: 'the second', value: describeRuns(second) },
    { measure: 'the cache', value: `${files.length} entries, ${kibibytes} KiB` },
    atMost('the second, times the first', secondsOf(second) / secondsOf(first), 0.33),
  ];
}

/** The Applications keep the status of the first commit, as they do until Argo CD has seen the next. */
export async function oneCommit(rig: Rig, apps: number): Promise<Figure[]> {
  const api = await rig.api(await rig.cluster('cluster'));
  const repo = join(rig.directory, 'repo');
  await createRenderedApps(api, repo, apps);
  const commits: [what: string, files: Record<string, string>, changed: number[]][] = [
    ['an unrelated file', { 'README.md': 'The fleet.\n' }, []],
    ['a values file', { [`${folderOf(CHART)}/values.yaml`]: 'replicas: 3\n' }, [CHART]],
    ["a new file in a chart's folder", { [`${folderOf(CHART)}/templates/NOTES.txt`]: 'Hello.\n' }, [CHART]],
    ['a new overlay, which is not deployed', { 'apps/new/kustomization.yaml': 'components: [../../bases/0]\n' }, []],
    ['a shared base', baseOf(0, 3), Array.from({ length: GROUP / 2 }, (_, at) => 2 * at + OVERLAY)],
  ];

  const { PATH } = process.env;
  const log = join(rig.directory, 'runs');
  process.env.PATH = [await loggingRenderers(join(rig.directory, 'bin'), log), PATH].join(delimiter);
  const tracker = await Tracker.open(loadConfig([]), { api: async () => api });
  const refresh = async (measure: string, changed: readonly number[]): Promise<Figure> => {
    await writeFile(log, '');
    const startedAt = performance.now();
    await tracker.refresh();
    const seconds = (performance.now() - startedAt) / 1000;
    assert.equal(tracker.current.apps.all.filter(({ basis }) => basis === 'rendered').length, apps);
    const runs = (await readFile(log, 'utf8')).match(/team-\d+/g) ?? [];
    const rendered = [...new Set(runs)].sort();
    return {
      measure,
      value: `${rendered.length} apps rendered in ${runs.length} runs of helm and kustomize, ${seconds.toFixed(2)} s`,
      target: `the ${changed.length} whose inputs changed`,
      isMet: rendered.join() === changed.map(appNameOf).join(),
    };
  };
  try {
    await discoverApps(api, tracker, {});
    const figures = [await refresh('the first load', [...Array(apps).keys()])];
    for (const [what, files, changed] of commits) {
      await commitFiles(repo, files);
      figures.push(await refresh(what, changed));
    }
    return [...figures, await refresh('a poll with no commit', [])];
  } finally {
    process.env.PATH = PATH;
    await tracker.close();
  }
}

/** Resolves to a folder of scripts that log their arguments, and then run the real programs. */
async function loggingRenderers(folder: string, log: string): Promise<string> {
  await mkdir(folder);
  for (const name of ['helm', 'kustomize']) {
    const script = `#!/bin/sh\necho "$@" >> '${log}'\nexec '${findProgram(name)}' "$@"\n`;
    await writeFile(join(folder, name), script, { mode: 0o755 });
  }
  return folder;
}

/** Each app renders a Deployment and a Secret. */
async function createRenderedApps(api: Api, repo: string, apps: number): Promise<void> {
  assert(findProgram('helm') && findProgram('kustomize'), 'this benchmark needs helm and kustomize on the PATH');
  const secretOf = (app: number): JsonObject => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: appNameOf(app), namespace: 'default' },
    stringData: { password: randomUUID() },
  });
  const filesOf = (app: number): Record<string, string> => {
    const [folder, deployment] = [folderOf(app), writeYaml(sampleDeployment(app))];
    const group = Math.floor(app / GROUP);
    if (app % 2 === OVERLAY) {
      return {
        ...baseOf(group, 2),
        [`${folder}/kustomization.yaml`]: `resources: [app.yaml, secret.yaml]\ncomponents: [../../bases/${group}]\n`,
        [`${folder}/app.yaml`]: deployment.replace('replicas: 2', 'replicas: 1'),
        [`${folder}/secret.yaml`]: writeYaml(secretOf(app)),
      };
    }
    return {
      [`${folder}/Chart.yaml`]: 'apiVersion: v2\nname: app\nversion: 1.0.0\n',
      [`${folder}/values.yaml`]: 'replicas: 2\n',
      [`${folder}/templates/app.yaml`]: deployment.replace('replicas: 2', 'replicas: {{ .Values.replicas }}'),
      [`${folder}/templates/secret.yaml`]: writeYaml(secretOf(app)),
    };
  };
  const files = [...Array(apps).keys()].flatMap((app) => Object.entries(filesOf(app)));
  const revision = await commitFiles(repo, Object.fromEntries(files));
  await syncApps(api, { repo, revision, apps, manifestsOf: (app) => [sampleDeployment(app), secretOf(app)] });
}

function baseOf(group: number, replicas: number): Record<string, string> {
  const patch = `[{"op": "replace", "path": "/spec/replicas", "value": ${replicas}}]`;
  const patches = [{ target: { kind: 'Deployment' }, patch }];
  const component = { apiVersion: 'kustomize.config.k8s.io/v1alpha1', kind: 'Component', patches };
  return { [`bases/${group}/kustomization.yaml`]: writeYaml(component) };
}
