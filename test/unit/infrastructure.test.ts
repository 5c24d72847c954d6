import { readFileSync, truncateSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { withInfrastructure } from '../../src/drift/infrastructure.js';
import { check, checkAgain } from '../../src/infrastructure/check.js';
import { MAX_BYTES } from '../../src/infrastructure/saved-output.js';
import { diffPage } from '../../src/output/html/diff-page.js';
import { renderPage } from '../../src/output/html/render.js';
import { formatMarkdown } from '../../src/output/markdown.js';
import { formatText } from '../../src/output/text.js';
import { stringifyJson } from '../../src/util/json.js';
import { hasSharedData, SHARED_DATA, tempDir } from '../support/files.js';
import { entry, jsonLines, plan, refresh, stackStep, step, urn } from '../support/plans.js';

const OPTIONS = { timeoutMs: 1000, signal: new AbortController().signal };
const SECRET = 'xq7-Zebra-91';

function read(tool, content) {
  const file = typeof content === 'string' || Buffer.isBuffer(content) ? content : stringifyJson(content);
  return check({ tool, location: join(tempDir({ file }), 'file') }, OPTIONS);
}

const terraform = (content) => read('terraform', content);
const pulumi = (content) => read('pulumi', content);
const driftIn = (before, after, change) => plan({ drift: [entry('a.b', 'update', before, after, change)] });
const changesOf = ({ findings }) => findings.flatMap(({ changes }) => changes.map((c) => [c.path, c.before, c.after]));
const listed = ({ findings }) =>
  findings.map(({ address, status, action, changes }) =>
    [address.split('::').at(-1), action ?? status, ...changes.map(({ path }) => path)].join(' '),
  );

function outputsOf(checked) {
  const report = withInfrastructure(undefined, [checked]);
  const html = renderPage(diffPage(report, [], 'none'));
  return { text: formatText(report, false), json: stringifyJson(report), markdown: formatMarkdown(report), html };
}

describe('attributes', () => {
  const [ssh, web, dns] = [22, 443, 53].map((port) => ({ port, cidrs: ['10.0.0.0/8'] }));
  test.each([
    ['a value', { size: 'm5', zone: 'a' }, { size: 't3', zone: 'a' }, [['size', 'm5', 't3']]],
    ['a tag with dots', { tags: { 'a.b': 'c' } }, { tags: { 'a.b': 'd' } }, [['tags["a.b"]', 'c', 'd']]],
    ['an empty tag', { tags: { a: 'b' } }, { tags: { a: 'b', c: '' } }, [['tags.c', undefined, '']]],
    ['false against null', { on: null }, { on: false }, [['on', undefined, false]]],
    ['a rule put first', { rules: [web, dns] }, { rules: [ssh, web, dns] }, [['rules[0]', undefined, ssh]]],
    ['a rule removed', { rules: [ssh, web, dns] }, { rules: [ssh, dns] }, [['rules[1]', web, undefined]]],
    [
      'a rule removed, and a later one edited',
      { rules: [ssh, web, dns] },
      { rules: [web, { ...dns, cidrs: ['0.0.0.0/0'] }] },
      [
        ['rules[0]', ssh, undefined],
        ['rules[1].cidrs[0]', '10.0.0.0/8', '0.0.0.0/0'],
      ],
    ],
    ['a large integer', { id: 2n ** 60n }, { id: 2n ** 60n + 1n }, [['id', 2n ** 60n, 2n ** 60n + 1n]]],
    ['noise beside a change', { a: null, b: 1 }, { a: [], b: 2 }, [['b', 1, 2]]],
    ['a key of Object', JSON.parse('{"t":{"__proto__":"a"}}'), { t: {} }, [['t.__proto__', 'a', undefined]]],
  ])('%s', async (_, before, after, expected) => {
    expect(changesOf(await terraform(driftIn(before, after)))).toEqual(expected);
  });

  test('lists that are too different to line up are compared by position', async () => {
    const [before, after] = [0, 1000].map((from) => ({ list: Array.from({ length: 300 }, (_, at) => from + at) }));
    const changes = changesOf(await terraform(driftIn(before, after)));
    expect([changes.length, changes.at(-1)]).toEqual([300, ['list[299]', 299, 1299]]);
  });

  test('a move, a new mark and null against empty are listed and are no drift', async () => {
    const drift = [
      { ...entry('a.new', 'no-op', { a: 1 }, { a: 1 }), previous_address: 'a.old' },
      entry('a.marked', 'update', { a: 'b' }, { a: 'b' }, { after_sensitive: { a: true } }),
      entry('a.noisy', 'update', { a: null, b: [{ c: null }], d: '' }, { a: {}, b: [{ c: [] }], d: null }),
    ];
    const { findings, tolerated, source } = await terraform(plan({ drift }));
    expect(findings).toEqual([]);
    expect(tolerated.map(({ reason }) => reason)).toEqual(['same-values', 'moved', 'same-values']);
    expect(source).toMatchObject({ complete: true, coversPending: false, summary: { resources: 4, inSync: 4 } });
  });
});

describe('drift against changes that are not yet applied', () => {
  const [recorded, live] = [1, 2].map((size) => ({ size, zone: 'a', id: 'x' }));
  const drifted = entry('a.b', 'update', recorded, live);
  const gone = entry('a.b', 'delete', recorded, null);
  const made = (after) => entry('a.b', 'create', null, after, { after_unknown: { id: true } });
  const updated = (after) => entry('a.b', 'update', live, { ...recorded, ...after });
  test.each([
    ['code alone', [], updated({ size: 2, zone: 'b' }), ['a.b update zone']],
    ['a new resource', [], made({}), ['a.b create']],
    ['a replacement', [], entry('a.b', ['delete', 'create'], recorded, live), ['a.b replace size']],
    ['an action of a later release', [], entry('a.b', 'renew', recorded, live), ['a.b update size']],
    ['a data source', [], { ...entry('data.a.b', 'read', null, {}), mode: 'data' }, []],
    ['undoing drift', [drifted], updated({}), ['a.b drifted size']],
    ['undoing drift, and more', [drifted], updated({ zone: 'b' }), ['a.b drifted size', 'a.b update zone']],
    ['ignored drift, and more', [drifted], updated({ size: 2, zone: 'b' }), ['a.b drifted size', 'a.b update zone']],
    ['a third value', [drifted], updated({ size: 3 }), ['a.b drifted size', 'a.b update size']],
    ['making again what is gone', [gone], made({ size: 1 }), ['a.b missing']],
    ['making it differently', [gone], made({ size: 4 }), ['a.b missing', 'a.b create size']],
  ])('%s', async (_, drift, change, expected) => {
    const checked = await terraform(plan({ drift, changes: [change] }));
    expect([listed(checked), checked.errors]).toEqual([expected, []]);
  });

  test('an unknown value is no removal', async () => {
    const change = entry('a.b', 'update', recorded, { size: 1, zone: 'a' }, { after_unknown: { id: true } });
    const { findings } = await terraform(plan({ changes: [change] }));
    expect(findings).toMatchObject([{ status: 'pending', changes: [], knownAfterApply: ['id'] }]);
  });
});

describe('sensitive values', () => {
  const both = (marks) => ({ before_sensitive: marks, after_sensitive: marks });
  const base64 = (text) => Buffer.from(text).toString('base64');
  const withVariable = (document, name = 'v', sensitive = true) => ({
    ...document,
    variables: { [name]: { value: SECRET } },
    configuration: { root_module: { variables: { [name]: { sensitive } } } },
  });
  const envelope = (content) => ({
    '4dabf18193072939515e22adb298388d': '1b47061264138c4ac30d75fd1eb44270',
    ...content,
  });
  const updateOf = (before, after, rest) => refresh(step('update', 'vm', before, after, rest));
  const keyed = { [SECRET]: 'a' };

  test.each([
    ['a mark', driftIn({ a: 'old' }, { a: SECRET }, both({ a: true })), ['a']],
    ['a mark before only', driftIn({ a: 'old' }, { a: SECRET }, { before_sensitive: { a: true } }), ['a']],
    ['a mark after only', driftIn({ a: SECRET }, { a: 'new' }, { after_sensitive: { a: true } }), ['a']],
    ['a mark in a new block', driftIn({ a: [] }, { a: [{ b: SECRET }] }, both({ a: [{ b: true }] })), ['a[0]']],
    ['a mark on everything', driftIn({ a: 'old', b: 1 }, { a: SECRET, b: 1 }, both(true)), ['a']],
    ['the keys of a map', driftIn({ a: { b: 'c' } }, { a: keyed }, both({ a: true })), ['a']],
    ['a copy of a map', driftIn({ a: keyed, b: null }, { a: keyed, b: keyed }, both({ a: true })), ['b']],
    ['a copy in a text', driftIn({ a: SECRET }, { a: SECRET, b: `run ${SECRET}` }, both({ a: true })), ['b']],
    ['a copy of a variable', withVariable(driftIn({ a: 'old' }, { a: SECRET })), ['a']],
    ['a copy in base64', withVariable(driftIn({ a: 'old' }, { a: base64(SECRET) })), ['a']],
    ['a copy as a key', withVariable(driftIn({ a: {} }, { a: keyed, b: [keyed] })), ['a["\\*\\*\\*"]', 'b[0]']],
    ['an unmarked password', driftIn({ admin_password: 'old' }, { admin_password: SECRET }), ['admin_password']],
    ['a copy of an unmarked password', withVariable(driftIn({}, { a: SECRET }), 'db_password', false), ['a']],
    ['an unmarked URL', driftIn({}, { a: `postgres://app:${SECRET}@db/shop` }), ['a']],
    ['an unmarked variable', driftIn({ env: [] }, { env: [{ name: 'API_TOKEN', value: SECRET }] }), ['env[0]']],
    ['an unmarked script', driftIn({}, { user_data: base64(`export PASSWORD=${SECRET}`) }), ['user_data']],
    ['an envelope', updateOf({ a: 'old' }, { a: envelope({ plaintext: JSON.stringify(keyed) }) }), ['a']],
    ['ciphertext', updateOf({ a: 'old' }, { a: envelope({ ciphertext: SECRET }) }), ['a']],
    ['a secret before only', updateOf({ a: '[secret]' }, { a: SECRET }), ['a']],
    [
      'a path into a withheld value',
      updateOf({ a: '[secret]', b: 1 }, { a: '[secret]', b: 2 }, { detailedDiff: { [`a["${SECRET}"]`]: {}, b: {} } }),
      ['b', 'a'],
    ],
  ])('%s', async (_, document, paths) => {
    const checked = await read(document.steps ? 'pulumi' : 'terraform', document);
    expect(changesOf(checked).map(([path]) => path)).toEqual(paths);
    for (const output of Object.values(outputsOf(checked))) {
      for (const trace of [SECRET, base64(SECRET), base64('export PASSWO').slice(0, 16), 'concealed']) {
        expect(output).not.toContain(trace);
      }
      expect(output).toContain('***');
    }
  });

  test('an unchanged secret is no drift, and hides nothing beside it', async () => {
    const document = driftIn({ a: { b: SECRET, c: 'old' } }, { a: { b: SECRET, c: 'new' } }, both({ a: { b: true } }));
    expect(changesOf(await terraform(document))).toEqual([['a.c', 'old', 'new']]);
  });

  const failure = (summary) => ({ '@level': 'error', diagnostic: { summary, detail: SECRET, snippet: SECRET } });
  const diagnosed = (message) => ({ ...refresh(), diagnostics: [{ severity: 'error', message }] });
  test.each([
    ['terraform', jsonLines([failure(`reading a.b: refused ${SECRET}`)]), 'the plan failed: reading a.b'],
    ['terraform', jsonLines([failure(`Bad value "${SECRET}"`)]), 'the plan failed: Bad value ***'],
    ['terraform', jsonLines([failure(`login: no ${SECRET}`), withVariable(plan())]), 'the plan failed: login: no ***'],
    ['pulumi', diagnosed(`error: login with password=${SECRET}\n${SECRET}`), 'the run failed: login with password=***'],
  ])("%s's own errors", async (tool, content, message) => {
    const { errors, source } = await read(tool, content);
    expect(errors).toEqual([`${source.location}: ${message}`]);
  });
});

const logged = (type, rest) => ({ '@level': 'info', type, ...rest });
const about = (addr, action) => ({ resource: { addr }, action });
const LOG = [
  logged('version'),
  ...['a.b', 'a.c', 'a.d'].map((addr) => logged('refresh_complete', { hook: about(addr) })),
  logged('resource_drift', { change: about('a.b', 'update') }),
  logged('planned_change', { change: about('a.b', 'update') }),
  logged('planned_change', { change: about('a.c', 'replace') }),
  logged('change_summary', { changes: { operation: 'plan' } }),
];

describe('files as they are saved', () => {
  const document = driftIn({ name: 'é {' }, { name: 'ü "}' });
  const [line, pretty] = [JSON.stringify(document), JSON.stringify(document, null, 2)];
  test.each([
    ['UTF-16 and CRLF', Buffer.from(`\ufeff${pretty.replaceAll('\n', '\r\n')}`, 'utf16le')],
    ['a byte-order mark', `\ufeff${line}\r\n`],
    ["GitHub's wrapper", `[command]/bin/terraform-bin show -json p\n${line}\n::debug::stdout: ${line}\n`],
    ['timestamps', `Run\n${pretty}\nDone`.replace(/^/gm, '2026-01-05T09:00:00.1234567Z ')],
    ['a prefix and colour', `\u001b[32m09:00:00.000 STDOUT\u001b[0m tofu: ${line}\n{done}\n`],
    ['the log before the plan', jsonLines([...LOG, document])],
  ])('%s', async (_, content) => {
    const checked = await terraform(content);
    expect([changesOf(checked), checked.errors]).toEqual([[['name', 'é {', 'ü "}']], []]);
  });

  test('`plan -json` gives resources, and says that it has no attributes', async () => {
    const checked = await terraform(jsonLines(LOG));
    expect([listed(checked), checked.errors]).toEqual([['a.b drifted', 'a.c replace'], []]);
    expect(checked.source.summary).toMatchObject({ resources: 3, inSync: 2 });
    expect(checked.warnings).toEqual([expect.stringContaining('lists no attributes')]);
  });

  const targeted = { '@level': 'warn', diagnostic: { summary: 'Resource targeting is in effect' } };
  const unchanged = step('refresh', 'vm', {}, {});
  test.each([
    ['terraform', 'is empty', '\n'],
    ['terraform', 'holds no JSON object', 'No changes. Your infrastructure matches the configuration.'],
    ['terraform', 'is a binary plan', 'PK\x03\x04\x14\x00'],
    ['terraform', 'is compressed', gzipSync(line)],
    ['terraform', 'not valid UTF-8', Buffer.from(line, 'latin1')],
    ['terraform', 'line 2 is cut short', `Run\n${line.slice(0, -1)}`],
    ['terraform', 'line 1 is not valid', line.replace(',', ',,')],
    ['terraform', 'is a state', { version: 4, lineage: 'a', resources: [] }],
    ['terraform', 'is a state', { format_version: '1.0', values: {} }],
    ['terraform', 'is an encrypted plan', { lineage: 'a', encrypted_data: '' }],
    ['terraform', 'of another kind', {}],
    ['terraform', 'which --pulumi reads', refresh()],
    ['terraform', 'format version "2.0"', { format_version: '2.0' }],
    ['terraform', 'does not list drift', plan({ format_version: '0.1' })],
    ['terraform', 'marked as errored', plan({ errored: true })],
    ['terraform', 'is incomplete', plan({ complete: false })],
    ['terraform', 'is incomplete', plan({ resource_changes: [entry('a.b', 'no-op', {}, {})] })],
    ['terraform', 'destroys everything', plan({ others: [], changes: [entry('a.b', 'delete', {}, null)] })],
    ['terraform', 'not a list of changes', plan({ drift: [{ address: 'a.b' }] })],
    ['terraform', 'no resource was checked', plan({ others: [] })],
    ['terraform', 'the output of 2 runs', jsonLines([plan(), plan()])],
    ['terraform', 'summary is missing', jsonLines(LOG.slice(0, 4))],
    ['terraform', 'is incomplete', jsonLines([...LOG, targeted])],
    [
      'terraform',
      'log of an apply',
      jsonLines([...LOG, logged('change_summary', { changes: { operation: 'apply' } })]),
    ],
    ['pulumi', 'which --terraform reads', plan()],
    ['pulumi', 'is a state', { version: 3, deployment: {} }],
    ['pulumi', 'summary is missing', { steps: [unchanged] }],
    ['pulumi', 'no resource was checked', refresh()],
    ['pulumi', 'has no refresh', { steps: [stackStep('same'), step('update', 'vm', {}, {})], changeSummary: {} }],
    ['pulumi', 'counts 1 changed resource that', { ...refresh(unchanged), changeSummary: { update: 1 } }],
    ['pulumi', 'no op or no urn', { steps: [{}] }],
  ])('%s: %s', async (tool, message, content) => {
    const checked = await read(tool, content);
    expect(checked.errors).toContainEqual(expect.stringContaining(message));
    expect(checked.source).toMatchObject({ complete: false, summary: { inSync: 0 } });
    expect(outputsOf(checked).markdown).toMatch(/^## driftgate: incomplete/);
  });

  test('a file past the limit is refused', async () => {
    const location = join(tempDir({ file: line }), 'file');
    truncateSync(location, MAX_BYTES + 1);
    const { errors } = await check({ tool: 'terraform', location }, OPTIONS);
    expect(errors).toEqual([`${location}: is larger than the limit of 128 MiB`]);
  });

  test('a file covers the end of a run only if it was written again', async () => {
    const earlier = await terraform(plan());
    expect((await checkAgain(earlier, OPTIONS)).errors).toEqual([expect.stringContaining('was not written again')]);
    utimesSync(earlier.source.location, 1, 1);
    expect(await checkAgain(earlier, OPTIONS)).toMatchObject({ errors: [], source: { summary: { inSync: 1 } } });
    expect(await checkAgain(await terraform(document), OPTIONS)).toMatchObject({
      errors: [],
      source: { complete: false },
    });
  });
});

describe('Pulumi', () => {
  const [small, large] = [{ size: 1 }, { size: 2 }];

  test('a refresh step is no drift by itself', async () => {
    const checked = await pulumi(
      refresh(step('refresh', 'a', small, small), step('update', 'b', small, large), step('delete', 'c', small)),
    );
    expect([listed(checked), checked.errors]).toEqual([['b drifted size', 'c missing'], []]);
    expect(checked.source.summary).toMatchObject({ resources: 3, inSync: 1, pending: 0 });
  });

  test('an update whose values are not shown is still drift', async () => {
    const { findings } = await pulumi(refresh(step('update', 'a', small, small)));
    expect(findings).toMatchObject([{ status: 'drifted', hasUnlistedChanges: true }]);
  });

  test('a preview with a refresh has both drift and changes in the code', async () => {
    const checked = await pulumi(
      refresh(
        step('refresh', 'a', small, small),
        step('update', 'b', small, large),
        stackStep('same'),
        step('update', 'a', small, large),
        step('update', 'b', large, small),
        step('create', 'c', undefined, small),
      ),
    );
    expect([listed(checked), checked.errors]).toEqual([['a update size', 'b drifted size', 'c create'], []]);
    expect(checked.warnings).toHaveLength(1);
  });

  test('the three steps of a replacement are one change to one resource', async () => {
    const steps = ['create-replacement', 'replace', 'delete-replaced'].map((op) => step(op, 'a', small, large));
    for (const { oldState } of steps.slice(1)) oldState.delete = true;
    const checked = await pulumi(refresh(step('refresh', 'a', small, small), stackStep('same'), ...steps));
    expect(listed(checked)).toEqual(['a replace size']);
    expect(checked.source.summary).toMatchObject({ resources: 1, inSync: 1, pending: 1 });
  });

  describe.skipIf(!hasSharedData).each(['refresh-all-0-0-preview', 'refresh-all-0-0'])('the real %s', (name) => {
    const text = () => readFileSync(join(SHARED_DATA, `pulumi/${name}.jsonl`), 'utf8');

    test("has the findings that Pulumi's summary counts", async () => {
      const checked = await pulumi(text());
      expect(listed(checked).sort()).toEqual(['resA drifted baz oof', 'resC missing', 'resC missing']);
      expect(checked).toMatchObject({ errors: [], tolerated: [{ reason: 'outputs' }] });
      expect(checked.source.summary).toMatchObject({ resources: 6, inSync: 3, drifted: 1, missing: 2 });
    });

    test('is an error if it is cut before its summary ends, has lost a result, or has failed', async () => {
      const cuts = Array.from({ length: 20 }, (_, at) => text().slice(0, (text().indexOf('"result"') * (at + 1)) / 20));
      const lost = text().replace(/.*resOutputsEvent.*\n/, '');
      for (const content of [...cuts, lost, text().replace('succeeded', 'failed')]) {
        expect((await pulumi(content)).source).toMatchObject({ complete: false, summary: { inSync: 0 } });
      }
    });
  });
});

describe('reports', () => {
  test('addresses and values stay text', async () => {
    const address = urn('<img src=x> `@all` \u001b[2J\n# title');
    const document = refresh({ ...step('update', 'a', { a: '```' }, { a: '</pre><b>' }), urn: address });
    const { text, markdown, html, json } = outputsOf(await pulumi(document));
    const shown = urn('<img src=x> `@all` \\u001b[2J\\u000a# title');
    expect(text).toContain(`${shown}: drifted from the state`);
    expect(markdown).toContain(`### \`\` ${shown} \`\`\n`);
    expect(markdown).toContain('````diff\n@@ a @@\n- state: "```"\n+ live:  "</pre><b>"\n````');
    expect(html).toContain('&lt;img src=x>');
    expect(html).not.toMatch(/<img|<b>(?!\d)/);
    expect(JSON.parse(json)).toMatchObject({ findings: [], infrastructure: { findings: [{ address }] } });
  });

  test('a clean report says that it has not checked the cluster', async () => {
    const { json, ...pages } = outputsOf(await terraform(plan()));
    for (const page of Object.values(pages)) expect(page).toContain('The cluster was not checked');
    expect(pages.markdown).toMatch(/^## driftgate: no drift in the infrastructure\n/);
    expect(JSON.parse(json).infrastructure.cluster).toBe('not-requested');
  });
});
