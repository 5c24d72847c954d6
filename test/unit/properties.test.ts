// What must hold for any input. `npm run fuzz` runs these, and the other files' properties, far longer.

import fc from 'fast-check';
import jsonPatch from 'fast-json-patch';
import { describe, expect, test } from 'vitest';
import { parseWithoutManagers } from '../../src/admission/review.js';
import { manifestsIn } from '../../src/baseline/parse/manifests.js';
import { diff } from '../../src/compare/diff.js';
import { childrenOf, isBranch } from '../../src/compare/form.js';
import { hashOf } from '../../src/compare/hash.js';
import { SharedForms } from '../../src/compare/normalise.js';
import { KNOWN_KINDS } from '../../src/compare/schema/kinds.js';
import { resolveRepository, splitImage } from '../../src/kube/image.js';
import { apiVersionOf } from '../../src/kube/key.js';
import { formatQuantity, parseQuantity } from '../../src/kube/quantity.js';
import { DisplayableError } from '../../src/util/errors.js';
import { indentedJsonPieces, parseJson, stringifyJson } from '../../src/util/json.js';
import { jsonString } from '../../src/util/text.js';
import { lineOf, linesAt, packLines } from '../../src/yaml/lines.js';
import { readDocuments } from '../../src/yaml/read.js';
import { toYaml } from '../support/files.js';
import { againstGit, catalog, scaled, seeded } from '../support/forms.js';
import {
  BREAK_GLASS,
  DRIFT,
  deployment,
  GRANT,
  marked,
  SEAL,
  TRACKING_ID,
  withImage,
  withMetadata,
} from '../support/objects.js';
import { gateOver, knowledge, review } from '../support/reviews.js';
import { leaves, otherKinds, withLeafChanged, workloads } from '../support/workloads.js';

const manifests = fc.oneof(workloads, otherKinds).map((each) => JSON.parse(JSON.stringify(each)));
const textOf = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 12 }).map((some) => some.join(''));
const contentLeaves = (object) =>
  leaves(object).filter(
    ([first, second]) => !/^(apiVersion|kind)$/.test(first) && !(first === 'metadata' && /^name/.test(second)),
  );
const pickLeaf = (object, pick) => contentLeaves(object)[pick % contentLeaves(object).length];

function withLeafRemoved(object, path) {
  const copy = structuredClone(object);
  const parent = path.slice(0, -1).reduce((value, key) => value[key], copy);
  if (Array.isArray(parent)) parent.splice(Number(path.at(-1)), 1);
  else delete parent[path.at(-1)];
  return copy;
}

const edits = fc.array(fc.tuple(fc.constantFrom(withLeafChanged, withLeafRemoved), fc.nat()), { maxLength: 3 });
const applying = (object, some) =>
  some.reduce((each, [edit, pick]) => (pickLeaf(each, pick) ? edit(each, pickLeaf(each, pick)) : each), object);
/** Two versions of one object, often the same but for their spelling. */
const versions = fc.tuple(manifests, edits).map(([object, some]) => [object, structuredClone(applying(object, some))]);

/** Pieces of `text` replaced by others that mean something to its parser. */
const damaged = (texts, ...pieces) =>
  fc
    .tuple(texts, fc.array(fc.tuple(fc.nat(), fc.nat(8), fc.constantFrom('', ...pieces)), { maxLength: 3 }))
    .map(([text, cuts]) =>
      cuts.reduce(
        (each, [at, length, piece]) =>
          each.slice(0, at % each.length) + piece + each.slice((at % each.length) + length),
        text,
      ),
    );

/** The result, or the message of a refusal. Any other error fails the test. */
async function orRefusal(work) {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof DisplayableError)) throw error;
    return error.message;
  }
}

describe('parsers', () => {
  test('a quantity is refused, or has one spelling that reads back as the same amount', () => {
    const texts = fc.oneof(
      textOf('0', '1', '24', '999', '.', '-', '+', 'e', 'E', 'm', 'Ki', 'Gi', 'k', 'n', ' '),
      fc.string(),
    );
    let read = 0;
    fc.assert(
      fc.property(texts, (text) => {
        const nanos = parseQuantity(text);
        // The parser takes 40 digits, and an exponent can make more.
        if (nanos === undefined || formatQuantity(nanos).length > 40) return;
        read++;
        expect(parseQuantity(formatQuantity(nanos))).toBe(nanos);
      }),
      seeded(3000),
    );
    expect(read).toBeGreaterThan(scaled(50));
  });

  test('the parts of any image join to the same text, and resolve to a registry and a path', () => {
    fc.assert(
      fc.property(fc.oneof(textOf('web', 'a.io', ':', '/', '@', '5000', 'sha256', 'É'), fc.string()), (image) => {
        const { repository, tag, digest } = splitImage(image);
        expect(repository + (tag === undefined ? '' : `:${tag}`) + (digest === undefined ? '' : `@${digest}`)).toBe(
          image,
        );
        expect(resolveRepository(repository).length).toBeGreaterThan(1);
      }),
      seeded(2000),
    );
  });

  test('a damaged manifest loads and normalises, or is refused with its file and line', () => {
    const pieces = [
      '\n',
      '- ',
      ': ',
      '&a ',
      '*a',
      '<<: ',
      '!!int ',
      '? ',
      '[',
      '{',
      '"',
      '|',
      '\t',
      '---\n',
      '{{',
      '.inf',
      '\0',
      '%',
    ];
    return fc.assert(
      fc.asyncProperty(
        damaged(
          manifests.map((each) => toYaml(each)),
          ...pieces,
        ),
        async (text) => {
          const outcome = await orRefusal(() => {
            const documents = Array.from(readDocuments(text, 'a.yaml'), (each) => ({ ...each, file: 'a.yaml' }));
            return manifestsIn(documents).manifests.map(({ manifest }) => hashOf(catalog.formOf(manifest)));
          });
          for (const each of [outcome].flat()) expect(each).toMatch(/^(a\.yaml:\d+: |v1:sha256:)/);
        },
      ),
      seeded(400),
    );
  });

  test('packed lines give the line of every value', () => {
    fc.assert(
      fc.property(manifests, (manifest) => {
        const [{ lines }] = readDocuments(
          toYaml(withMetadata(manifest, { labels: JSON.parse('{"__proto__":"a"}') })),
          'a',
        );
        const paths = [...leaves(manifest), ['metadata', 'labels', '__proto__']].map((path) =>
          path.map((step) => (/^\d+$/.test(step) ? Number(step) : step)),
        );
        const found = (some) => paths.map((path) => lineOf(linesAt(some, path)));
        expect(found(packLines(lines))).toEqual(found(lines));
        expect(new Set(found(lines)).size).toBe(paths.length);
      }),
      seeded(50),
    );
  });

  test('a string is written as JSON writes it', () => {
    fc.assert(
      fc.property(fc.oneof(fc.string({ unit: 'binary' }), textOf('a', '"', '\\', '\ud800', '\x7f', '\n')), (text) => {
        expect(jsonString(text)).toBe(JSON.stringify(text));
      }),
      seeded(1000),
    );
  });
});

describe('the canonical form', () => {
  const toJson = (form) => {
    if (!isBranch(form)) return form;
    const children = Array.from(childrenOf(form), ([step, child]) => [step, toJson(child)]);
    return form.type === 'fields' ? Object.fromEntries(children) : children.map(([, child]) => child);
  };

  test.each(KNOWN_KINDS)('exists for a bare $kind of $group', (info) => {
    expect(hashOf(catalog.formOf({ apiVersion: apiVersionOf(info), kind: info.kind }))).toMatch(/^v1:/);
  });

  test('is its own canonical form', () => {
    fc.assert(
      fc.property(manifests, (manifest) => {
        const form = catalog.formOf(manifest);
        // An autoscaler's form is that of autoscaling/v2.
        const apiVersion = manifest.apiVersion.replace('autoscaling/v1', 'autoscaling/v2');
        expect(diff(form, catalog.formOf({ ...toJson(form), apiVersion, kind: manifest.kind }))).toEqual([]);
      }),
      seeded(400),
    );
  });

  test('has an empty diff exactly when the hashes are equal', () => {
    const outcomes = new Set();
    fc.assert(
      fc.property(versions, (pair) => {
        const [a, b] = pair.map((each) => catalog.formOf(each));
        outcomes.add(hashOf(a) === hashOf(b));
        expect(diff(a, b).length === 0).toBe(hashOf(a) === hashOf(b));
      }),
      seeded(600),
    );
    expect(outcomes.size).toBe(2);
  });

  test('is the same when versions share their parts', () => {
    fc.assert(
      fc.property(manifests, versions, (other, pair) => {
        const kept = new SharedForms();
        catalog.formOf(pair[1], undefined, kept);
        for (const shared of [new SharedForms(), new SharedForms(kept)]) {
          for (const each of [other, ...pair, pair[0]]) {
            expect(hashOf(catalog.formOf(each, undefined, shared))).toBe(hashOf(catalog.formOf(each)));
          }
        }
      }),
      seeded(300),
    );
  });
});

describe('the gate', () => {
  const managedFields = [{ manager: 'a"]', fieldsV1: { 'f:spec': { 'k:{"name":"[\\"}': {} } } }];
  const web = withMetadata(marked.argocd(deployment()), { managedFields });
  const patched = (object, { patch }) =>
    patch ? jsonPatch.applyPatch(object, JSON.parse(atob(patch)), true, false).newDocument : object;
  const gateKeys = fc.dictionary(
    fc.constantFrom(DRIFT, SEAL, GRANT, BREAK_GLASS),
    fc.constantFrom('', 'x', '{"v":1}'),
    { noNullPrototype: true, maxKeys: 2 },
  );
  const withKeys = (object, annotations) =>
    Object.keys(annotations).length > 0 ? withMetadata(object, { annotations }) : object;
  const rulebooks = ['enforce', 'warn'].map((mode) =>
    knowledge({ policies: [{ mode, correct: ['images'], breakGlass: { groups: ['oncall'] } }] }),
  );
  const over = (manifest, rulebook) => gateOver({ ...rulebook, baseline: knowledge({ git: [manifest] }).baseline });

  test('decides a damaged review, or refuses it as bad input', () => {
    const known = knowledge({
      git: [deployment()],
      guardrails: [{ images: { forbidLatest: true }, capacity: { maxReplicas: 4, cpu: { max: '1' } } }],
    });
    const texts = damaged(
      fc.constant(JSON.stringify(review(web, withImage(web)))),
      '"',
      '\\',
      '[',
      ']',
      '{',
      '}',
      ',',
      ':',
      'null',
      '1e999',
      '99999999999999999',
    );
    return fc.assert(
      fc.asyncProperty(texts, fc.constantFrom('validate', 'mutate'), async (text, route) => {
        const { gate, errors } = gateOver(known);
        const outcome = await orRefusal(() => gate[route](parseWithoutManagers(text), 1000));
        expect(typeof outcome === 'string' || typeof outcome.allowed === 'boolean').toBe(true);
        expect(errors).toEqual([]);
      }),
      seeded(2000),
    );
  });

  test("leaves out of a review only the objects' managedFields", () => {
    const field = fc.constantFrom(undefined, managedFields, [], [[1]], 'text', null);
    const object = fc.record({
      spec: fc.record({ managedFields: field, 'a"managedFields': field }),
      metadata: fc.record({ managedFields: field }),
    });
    const withoutManagers = ({ request }) =>
      Object.values(request).map(({ spec, metadata }) => ({
        spec,
        metadata: { ...Object.fromEntries(Object.entries(metadata)), managedFields: undefined },
      }));
    fc.assert(
      fc.property(object, object, (a, b) => {
        const text = stringifyJson({ request: { object: a, oldObject: b } });
        expect(withoutManagers(parseWithoutManagers(text))).toEqual(withoutManagers(parseJson(text)));
      }),
      seeded(1000),
    );
    expect(
      parseWithoutManagers(JSON.stringify(review(web, web))).request.oldObject.metadata.managedFields,
    ).toBeUndefined();
  });

  test('writes patches that apply, and that a second call leaves alone', () => {
    let patches = 0;
    return fc
      .assert(
        fc.asyncProperty(
          versions,
          gateKeys,
          gateKeys,
          fc.constantFrom(...rulebooks),
          fc.constantFrom([], ['oncall']),
          fc.boolean(),
          async ([git, changed], oldKeys, newKeys, rulebook, groups, isNew) => {
            const { gate, errors } = over(git, rulebook);
            const [before, after] = [isNew ? undefined : withKeys(git, oldKeys), withKeys(changed, newKeys)];
            const response = await gate.mutate(review(before, after, { groups }), 1000);
            if (response.patch) patches++;
            const once = patched(after, response);
            const twice = patched(once, await gate.mutate(review(before, once, { groups }), 1000));
            expect(diff(catalog.formOf(once), catalog.formOf(twice))).toEqual([]);
            expect(errors).toEqual([]);
          },
        ),
        seeded(200),
      )
      .then(() => expect(patches).toBeGreaterThan(scaled(50)));
  });

  test('lets no sequence of requests by a person move an owned object further from Git', async () => {
    const steps = fc.record({
      edits,
      start: fc.constantFrom('live', 'git'),
      keys: gateKeys,
      isMutated: fc.boolean(),
      dropsMarker: fc.boolean(),
    });
    const outcomes = new Set();
    const isWithin = (path, known) =>
      known.some(
        (each) =>
          path === each ||
          [path, each].some(
            (a, index, both) => a.startsWith(both[1 - index]) && '.['.includes(a[both[1 - index].length]),
          ),
      );
    await fc.assert(
      fc.asyncProperty(
        versions.filter(([{ kind }]) => kind !== 'Secret'),
        fc.array(steps, { minLength: 1, maxLength: 6 }),
        async ([git, drifted], sequence) => {
          const { gate } = over(git, rulebooks[0]);
          const mark = (object) => (git.metadata.namespace ? marked.argocd(object) : object);
          let live = mark(drifted);
          for (const step of sequence) {
            let asked = withKeys(
              structuredClone(applying(step.start === 'git' ? mark(git) : live, step.edits)),
              step.keys,
            );
            if (step.dropsMarker) delete asked.metadata.annotations?.[TRACKING_ID];
            if (step.isMutated) asked = patched(asked, await gate.mutate(review(live, asked), 1000));
            const { allowed, auditAnnotations } = await gate.validate(review(live, asked), 1000);
            outcomes.add(auditAnnotations.reason);
            if (!allowed) continue;
            const known = againstGit(git, live).paths;
            expect(againstGit(git, asked).paths.filter((path) => !isWithin(path, known))).toEqual([]);
            expect(asked.metadata.annotations?.[TRACKING_ID]).toBe(live.metadata.annotations?.[TRACKING_ID]);
            expect(asked.metadata.annotations?.[GRANT]).toBeUndefined();
            live = asked;
          }
          expect((await gate.validate(review(live), 1000)).allowed).toBe(false);
        },
      ),
      seeded(200),
    );
    expect([...outcomes]).toEqual(expect.arrayContaining(['manual-change', 'matches-git', 'no-change']));
  });
});

test('the pieces of a report join to its indented JSON, and none holds a long list whole', () => {
  const item = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.bigInt(), fc.constant(undefined));
  const list = fc.tuple(item, fc.constantFrom(0, 1, 100, 101, 200, 250)).map(([each, size]) => Array(size).fill(each));
  fc.assert(
    fc.property(fc.dictionary(fc.string(), fc.oneof(item, list), { maxKeys: 4 }), (report) => {
      expect([...indentedJsonPieces(report)].join('')).toBe(stringifyJson(report, 2));
    }),
    seeded(200),
  );
  const pieces = [...indentedJsonPieces({ findings: Array(1000).fill('x') })];
  expect(Math.max(...pieces.map((piece) => piece.split('x').length - 1))).toBe(100);
});
