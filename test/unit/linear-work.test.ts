// Ten times the input may cost about ten times the work. The work is counted, never timed.
import { expect, test } from 'vitest';
import { diff } from '../../src/compare/diff.js';
import { maskedExcerpt, maskedValue, showValues } from '../../src/compare/mask.js';
import { neat } from '../../src/compare/neat.js';
import { BUILT_IN, Catalog } from '../../src/compare/schema/catalog.js';
import { keyOf } from '../../src/kube/key.js';
import { configMap, deployment, edited, withContainer } from '../support/objects.js';
import { knowledge } from '../support/reviews.js';

const listOf = (length, item) => Array.from({ length }, (_, index) => item(index));
const growthOf = (work) => work(1000) / work(100);

test("masking every change to a list reads Git's list a few times", () => {
  const reads = (length) => {
    const [git, live] = ['a', 'b'].map((word) =>
      BUILT_IN.formOf(withContainer(deployment(), { args: listOf(length, (index) => word + index) })),
    );
    const changes = diff(git, live);
    const args = changes[0].path
      .slice(0, -1)
      .reduce((form, step) => form.entries?.get(step) ?? form.items.get(step.id).form, git);
    let count = 0;
    args.items = new Proxy(args.items, { get: (items, key) => ++count && items[key] });
    for (const change of changes) maskedValue(keyOf(deployment()), live, change, git);
    return count;
  };
  expect(growthOf(reads)).toBeLessThan(11);
});

test('neat removes the defaults of many containers without normalising all of them for each', () => {
  const normalised = (length) => {
    const containers = listOf(length, (index) => ({ name: `c${index}`, image: 'web:1' }));
    const withAll = (list) =>
      edited(deployment(), ({ spec }) => Object.assign(spec.template.spec, { containers: list }));
    let count = 0;
    const catalog = new Catalog();
    catalog.formOf = (object) => {
      count += object.spec?.template?.spec?.containers?.length ?? 0;
      return BUILT_IN.formOf(object);
    };
    const result = neat(withAll(containers.map((each) => ({ ...each, imagePullPolicy: 'IfNotPresent' }))), catalog);
    expect(result.spec.template.spec.containers).toEqual(containers);
    return count;
  };
  expect(growthOf(normalised)).toBeLessThan(11);
});

test('neat keeps every key of a large map, in order', () => {
  const data = Object.fromEntries(listOf(100, (index) => [`key-${index}`, index % 2 ? 'x' : '']));
  expect(Object.entries(neat(configMap('c', data), BUILT_IN).data)).toEqual(Object.entries(data));
});

test('a review masks the end of a text that is full of suspicious names, and a report reads it all', () => {
  const text = `${'max_tokens: 1\n'.repeat(5000)}host: db`;
  const object = configMap('c', { text });
  const side = [keyOf(object), BUILT_IN.formOf(object), { path: ['data', 'text'], type: 'altered' }];
  expect(maskedValue(...side)).toBe(text);
  expect(maskedExcerpt(...side)).toMatch(/^(max_tokens: 1\n){100,200}max_\*\*\*$/);
});

test('a difference deep in a large value is still the part that is shown', () => {
  const shown = showValues(['old', 'new'].map((word) => `${'x'.repeat(50_000)}${word}${'y'.repeat(50_000)}`));
  expect(shown).toEqual(['old', 'new'].map((word) => `...${'x'.repeat(20)}${word}${'y'.repeat(71)}...`));
});

test('finding who else reads the file of each object does not ask every app each time', () => {
  const reads = (length) => {
    const apps = listOf(length, (index) => ({
      name: `app-${index}`,
      git: [configMap(`c${index}`)],
      file: `${index >> 2}`,
    }));
    const { baseline } = knowledge({ apps });
    let count = 0;
    for (const snapshot of baseline.snapshots)
      snapshot.source = new Proxy(snapshot.source, { get: (source, key) => ++count && source[key] });
    const others = baseline.all().map((each) => baseline.otherReadersOf(each.origin.file, each.source, each));
    expect(others[5]).toEqual([4, 6, 7].map((index) => `Application argocd/app-${index}`));
    return count;
  };
  expect(growthOf(reads)).toBeLessThan(11);
});
