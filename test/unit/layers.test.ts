// The rules of docs/concepts/architecture.md about imports. Imports of types and lazy imports count too.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/files.js';

const LAYERS = [
  ...['page', 'cli', 'demo', 'ui', 'etcd', 'control-plane', 'runtime', 'webhook', 'controller', 'notify', 'tls'],
  ...['registration', 'tools', 'output', 'view', 'recovery', 'drift', 'infrastructure', 'audit', 'admission'],
  ...['guardrails', 'baseline', 'cluster', 'policy', 'compare', 'kube', 'yaml', 'http', 'util'],
];
const SRC = join(ROOT, 'src');

const files = readdirSync(SRC, { recursive: true }).filter((file) => /\.tsx?$/.test(file));
const sourceOf = new Map(files.map((file) => [file.replace(/\.tsx?$/, '.js'), file]));
/** By file: the source files and the packages that it imports. */
const imports = new Map(
  files.map((file) => {
    const text = readFileSync(join(SRC, file), 'utf8');
    const statements = Array.from(text.matchAll(/^import (type )?[^;]*?'([^']+)';|import\('([^']+)'\)/gm));
    const resolve = (name) => (name.startsWith('.') ? sourceOf.get(join(dirname(file), name)) : name);
    return [
      file,
      statements.map(([, type, name, lazy]) => ({
        to: resolve(name ?? lazy),
        isType: Boolean(type),
        isLazy: Boolean(lazy),
      })),
    ];
  }),
);
const edges = [...imports].flatMap(([from, list]) => list.map(({ to }) => ({ from, to })));
const layerOf = (file) => file.split('/')[0];

test('imports point down the list of layers', () => {
  const internal = edges.filter(({ to }) => imports.has(to));
  expect(internal.length).toBeGreaterThan(1000);
  expect([...new Set(files.map(layerOf))].sort()).toEqual(LAYERS.toSorted());
  expect(internal.filter(({ from, to }) => LAYERS.indexOf(layerOf(to)) < LAYERS.indexOf(layerOf(from)))).toEqual([]);
});

test('no file imports itself through others', () => {
  const cleared = new Set();
  const circles = [];
  const visit = (file, path) => {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(' -> '));
    if (path.includes(file) || cleared.has(file)) return;
    for (const { to } of imports.get(file) ?? []) visit(to, [...path, file]);
    cleared.add(file);
  };
  for (const file of files) visit(file, []);
  expect(circles).toEqual([]);
});

test('only commands import the tools, and only watch-run and cluster-compare import another tool', () => {
  const toolOf = (file) => (layerOf(file) === 'tools' ? file.split('/')[1] : undefined);
  const crossings = edges
    .filter(({ from, to }) => toolOf(to) && toolOf(to) !== toolOf(from) && layerOf(from) !== 'cli')
    .map(({ from, to }) => `${toolOf(from) ?? from} -> ${toolOf(to)}`);
  expect([...new Set(crossings)].sort()).toEqual(['cluster-compare -> platform', 'watch-run -> platform']);
});

test('the decision and the comparison load nothing that does I/O', () => {
  const loaded = new Set(
    files.filter((file) => ['admission', 'guardrails', 'compare', 'kube'].includes(layerOf(file))),
  );
  for (const file of loaded) for (const { to, isType } of imports.get(file) ?? []) if (!isType) loaded.add(to);
  const packages = [...loaded].filter((name) => !imports.has(name));
  // node:module loads re2js, and only if a guardrail has a tag pattern.
  expect(packages.sort()).toEqual(['fastest-levenshtein', 'node:crypto', 'node:module', 'node:util', 're2js']);
});

test('only the cluster layer imports the Kubernetes client', () => {
  const importers = edges.filter(({ to }) => to.startsWith('@kubernetes/')).map(({ from }) => layerOf(from));
  expect([...new Set(importers)]).toEqual(['cluster']);
  expect(packagesOf(['cluster/client.ts'])).not.toContain('@kubernetes/client-node');
});

/** The packages that load with these files, before any lazy import. */
function packagesOf(roots) {
  const loaded = new Set(roots);
  for (const file of loaded)
    for (const { to, isType, isLazy } of imports.get(file) ?? []) if (!isType && !isLazy) loaded.add(to);
  return [...loaded].filter((name) => !imports.has(name)).sort();
}

test('no command loads Preact until it prints HTML', () => {
  expect(packagesOf(['output/html/render.tsx'])).toContain('preact');
  expect(packagesOf(files.filter((file) => layerOf(file) === 'cli'))).not.toContain('preact');
});

test('the page loads nothing of Node.js', () => {
  expect(packagesOf(['page/main.tsx']).filter((name) => name.startsWith('node:'))).toEqual([]);
});
