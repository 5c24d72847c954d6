// The manual against the product: its YAML examples, its links, and its lists of metrics and commands.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { Access } from '../../src/baseline/fetch/access.js';
import { createProgram } from '../../src/cli/program.js';
import { loadConfig } from '../../src/policy/load.js';
import { Metrics } from '../../src/runtime/metrics.js';
import { Expectations } from '../../src/tools/cluster-compare/expectations.js';
import { ROOT, tempDir } from '../support/files.js';
import { CHART } from '../support/generated.js';
import { describeWithRenderers, runRenderer } from '../support/renderers.js';

const read = (file) => readFileSync(join(ROOT, file), 'utf8');
const manual = readdirSync(join(ROOT, 'docs'), { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);
const listedInReadme = [...manual, 'CONTRIBUTING.md', 'bench/README.md'];
const pages = ['README.md', 'certs/README.md', ...listedInReadme];
const examples = pages.flatMap((file) =>
  Array.from(read(file).matchAll(/^( *)```ya?ml\n(.*?)^\1```/gms), ([, indent, text]) => ({
    file,
    text: text.replace(new RegExp(`^${indent}`, 'gm'), ''),
  })),
);
const isDocument = ({ text }) => text.startsWith('apiVersion:');
const isCredentials = ({ text }) => text.startsWith('- url:');

test('every YAML block is found', () => {
  expect(examples).toHaveLength(
    pages
      .map(read)
      .join()
      .match(/```ya?ml/g).length,
  );
});

test.each(examples.filter(isDocument))('a document in $file loads', (example) => {
  if (example.text.includes('kind: ExpectedDifferences')) {
    expect(new Expectations([example]).unused('objects')).not.toEqual([]);
    return;
  }
  expect(loadConfig([example])).not.toEqual(loadConfig([]));
});

test.each(examples.filter(isCredentials))('the credentials in $file load', async ({ text }) => {
  const files = Array.from(text.matchAll(/File: (.*)/g), ([, name]) => [name, `content of ${name}`]);
  const directory = tempDir({ 'list.yaml': text, ...Object.fromEntries(files) });
  const access = new Access([], [join(directory, 'list.yaml')]);
  for (const [, url, file] of text.matchAll(/url: (.*)\n(?:.*\n)*?.*File: (.*)/g)) {
    expect(JSON.stringify(await access.credentialsFor(`${url}/app`))).toContain(`content of ${file}`);
  }
});

describeWithRenderers("any other block is the chart's values", () => {
  test.each(examples.filter((each) => !isDocument(each) && !isCredentials(each)))(
    'those in $file render, and their policies load',
    ({ text }) => {
      const rendered = runRenderer('helm', ['template', CHART, '-f', join(tempDir({ values: text }), 'values')]);
      const { data } = parseAllDocuments(rendered)
        .map((each) => each.toJS())
        .find((each) => each?.kind === 'ConfigMap');
      const { policies, sources } = loadConfig(Object.entries(data ?? {}).map(([file, text]) => ({ file, text })));
      expect(policies.length - 1 + sources.length).toBe(text.match(/^ +- name: .*\n +spec:/gm)?.length ?? 0);
    },
  );
});

test.each(pages)('the links in %s lead somewhere', (page) => {
  const anchorsOf = (file) =>
    Array.from(read(file).matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = Array.from(read(page).matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)).filter(([, path, anchor]) => {
    const file = path ? join(dirname(page), path) : page;
    return !existsSync(join(ROOT, file)) || (anchor && !anchorsOf(file).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});

test('every page, command and metric is listed', () => {
  const missing = (file, names) => names.filter((name) => !read(file).includes(name));
  const metrics = new Metrics({}).registry.getMetricsAsArray().map(({ name }) => name);
  expect(missing('README.md', listedInReadme)).toEqual([]);
  expect(
    missing(
      'docs/reference/commands.md',
      createProgram('').commands.map((each) => `| \`${each.name()}`),
    ),
  ).toEqual([]);
  expect(missing('docs/reference/server.md', metrics)).toEqual([]);
});
