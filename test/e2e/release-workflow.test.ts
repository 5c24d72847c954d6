// The steps of the release workflow that need neither GitHub nor Docker, each run as the runner would.
import { spawnSync } from 'node:child_process';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { parse } from 'yaml';
import { ROOT, tempDir, writeFiles } from '../support/files.js';
import { describeWithRenderers, runRenderer } from '../support/renderers.js';

const CHART = 'deploy/helm/driftgate';
const read = (directory, file) => readFileSync(join(directory, file), 'utf8');
const { version } = JSON.parse(read(ROOT, 'package.json'));
const { jobs } = parse(read(ROOT, '.github/workflows/release.yaml'));

function checkout(edited, edit) {
  const directory = tempDir();
  for (const path of ['package.json', CHART]) cpSync(join(ROOT, path), join(directory, path), { recursive: true });
  return writeFiles(directory, edited ? { [edited]: edit(read(directory, edited)) } : {});
}

function runStep(name, cwd, env) {
  const { run } = Object.values(jobs)
    .flatMap(({ steps }) => steps)
    .find((step) => step.name === name);
  return spawnSync('bash', ['-eo', 'pipefail', '-c', run], {
    cwd,
    env: { PATH: inject('rendererPath'), HOME: cwd, GITHUB_REF_NAME: `v${version}`, ...env },
    encoding: 'utf8',
  });
}

describeWithRenderers('the release workflow', () => {
  test("accepts the tag of today's version", () => {
    expect(runStep('Check the tag', checkout())).toMatchObject({ status: 0, stdout: '' });
  });

  test.each([
    ["package.json's version", 'package.json', /(?<="version": ")[^"]+/],
    ["Chart.yaml's version", `${CHART}/Chart.yaml`, /(?<=^version: ).*/m],
    ["Chart.yaml's appVersion", `${CHART}/Chart.yaml`, /(?<=^appVersion: ).*/m],
  ])('refuses a tag that is not %s', (what, file, pattern) => {
    const directory = checkout(file, (text) => text.replace(pattern, '99.0.0'));
    expect(runStep('Check the tag', directory)).toMatchObject({
      status: 1,
      stdout: `::error::${what} is 99.0.0, but the tag is v${version}\n`,
    });
  });

  test('packages a chart whose pods run the published image', () => {
    const directory = checkout();
    const names = { REGISTRY: 'ghcr.io', GITHUB_REPOSITORY: 'Example/DriftGate', GITHUB_ENV: join(directory, 'env') };
    runStep('Name the image', directory, names);
    const [, IMAGE] = /^IMAGE=(.*)/.exec(read(directory, 'env'));
    expect(runStep('Package the chart', directory, { IMAGE })).toMatchObject({ status: 0 });
    const rendered = runRenderer('helm', ['template', join(directory, `driftgate-${version}.tgz`)]);
    expect(rendered.match(/(?<=image: ).*/g)).toEqual(Array(2).fill(`"ghcr.io/example/driftgate:${version}"`));
  });

  test('stops if the chart would keep another image', () => {
    const directory = checkout(`${CHART}/values.yaml`, (text) =>
      text.replace('repository: driftgate', 'repository: a'),
    );
    expect(runStep('Package the chart', directory, { IMAGE: 'ghcr.io/example/driftgate' }).status).toBe(1);
  });
});
