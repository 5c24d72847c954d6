// What a review or the API server skips for speed must change no answer.
import { describe, expect, test } from 'vitest';
import { sharedFormsFor } from '../../src/admission/manifest-forms.js';
import { formAt } from '../../src/compare/form.js';
import { hashOf } from '../../src/compare/hash.js';
import { Catalog, kindFromCrd } from '../../src/compare/schema/catalog.js';
import { keyOf } from '../../src/kube/key.js';
import { configurationsFor } from '../../src/registration/configurations.js';
import { linesAt, packLines } from '../../src/yaml/lines.js';
import { ARGO, deployment, marked, SEAL, withImage, withMetadata } from '../support/objects.js';
import { gateOver, judged, knowledge, review } from '../support/reviews.js';

const web = deployment();
const live = marked.argocd(web);

describe("a manifest's form", () => {
  const widget = { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'a' }, spec: {} };
  const defaulting = (size) => {
    const spec = { type: 'object', properties: { size: { type: 'integer', default: size } } };
    const schema = { openAPIV3Schema: { type: 'object', properties: { spec } } };
    const versions = [{ name: 'v1', served: true, storage: true, schema }];
    const crd = { spec: { group: 'example.com', names: { kind: 'Widget', plural: 'widgets' }, versions } };
    return new Catalog({ inGit: [kindFromCrd(crd)] });
  };
  const formIn = (catalog, manifest) =>
    catalog.formOf(manifest, undefined, sharedFormsFor({ key: keyOf(manifest), manifest }, catalog));

  test('is kept until others have taken its place, unless it is large', () => {
    const catalog = defaulting(1);
    const holding = (length) => ({ ...widget, spec: { text: 'x'.repeat(length) } });
    const [small, large] = [holding(10), holding(20_000)];
    const first = formIn(catalog, small);
    expect(formIn(catalog, small)).toBe(first);
    expect(formIn(catalog, large)).not.toBe(formIn(catalog, large));
    for (let count = 0; count < 30; count++) formIn(catalog, holding(10_000));
    expect(formIn(catalog, small)).not.toBe(first);
  });

  test('follows a new schema', () => {
    expect([1, 2, 1].map((size) => formAt(formIn(defaulting(size), widget), ['spec', 'size']))).toEqual([1, 2, 1]);
  });

  test('follows a new commit, and keeps nothing of an earlier request', async () => {
    const [earlier, later] = [web, withImage(web, 'web:2.0')].map((manifest) => knowledge({ git: [manifest] }));
    const outcomes = [];
    for (const known of [earlier, earlier, later, earlier]) {
      outcomes.push((await judged(review(live, withImage(live, 'web:2.0')), known)).outcome);
    }
    expect(outcomes).toEqual(['deny manual-change', 'deny manual-change', 'allow matches-git', 'deny manual-change']);
  });
});

test('packed lines follow a file whose lines have moved', () => {
  const lineOfKind = (line) => linesAt(packLines({ line: 1, children: { kind: line } }), ['kind']);
  expect([2, 2, 3, 2].map(lineOfKind)).toEqual([2, 2, 3, 2]);
});

test.each([
  ['a denial', 'enforce', {}, undefined],
  ['a dry run of one', 'enforce', { dryRun: true }, 'broken'],
  ['admitted drift', 'warn', {}, 'broken'],
  ['a sync', 'enforce', { user: ARGO }, 'broken'],
])('the old seal in the event of %s (%s, %o) is %s', async (_, mode, options, seal) => {
  const old = withMetadata(live, { annotations: { ...live.metadata.annotations, [SEAL]: hashOf(null) } });
  const { gate, events } = gateOver(knowledge({ git: [web], mode }));
  await gate.validate(review(old, withImage(old, 'web:2.0'), options), 1000);
  expect(events.map((event) => event.seal)).toEqual([seal]);
});

describe('mutation', () => {
  const where = { destination: 'https://gate', caBundle: '', excludedNamespaces: [], namespaceLabels: [] };
  const entriesFor = (world) => {
    const known = knowledge(world);
    const { validating, mutating } = configurationsFor(known, known.catalog, { ...where, mutation: true });
    return Object.fromEntries(
      [...validating.webhooks, ...mutating.webhooks].map(({ name, rules, matchConditions }) => [
        name.split('.')[0],
        {
          matchConditions,
          resources: rules.flatMap((rule) => rule.resources.map((each) => `${rule.apiGroups}/${each}`)),
        },
      ]),
    );
  };

  test('has one entry for each resource that is observed, apart from scales', () => {
    const { observe, mutate, 'mutate-subresources': rest } = entriesFor({});
    const unscaled = observe.resources.filter((each) => !each.endsWith('/scale'));
    expect([...mutate.resources, ...rest.resources].sort()).toEqual(unscaled.sort());
    expect(rest.resources).toContain('apps/deployments/status');
    expect(rest.matchConditions).toEqual(observe.matchConditions.filter(({ name }) => name === 'in-scope'));
  });

  test('of a whole object has a condition only where a policy adds a kind for some namespaces', () => {
    expect(entriesFor({}).mutate.matchConditions).toBeUndefined();
    const { mutate } = entriesFor({ policies: [{ match: { kinds: ['Secret'], namespaces: ['vault'] } }] });
    expect(mutate.matchConditions).toEqual([{ name: 'in-scope', expression: expect.stringContaining("'vault'") }]);
  });
});
