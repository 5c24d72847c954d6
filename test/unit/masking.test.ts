import { expect, test } from 'vitest';
import { eventNotification } from '../../src/notify/messages.js';
import { diffPage } from '../../src/output/html/diff-page.js';
import { renderPage } from '../../src/output/html/render.js';
import { formatMarkdown } from '../../src/output/markdown.js';
import { formatText } from '../../src/output/text.js';
import { looksLikeCredential } from '../../src/util/credentials.js';
import { maskText } from '../../src/util/redact.js';
import { MemoryCluster, scanOf } from '../support/memory-cluster.js';
import { configMap, deployment, edited, marked, secret, withImage, withMetadata } from '../support/objects.js';
import { gateOver, judged, knowledge, mutated, review } from '../support/reviews.js';

const CANARY = 'canary-7f3a9c';

test.each([
  'DB_PASSWORD',
  'dbPass',
  'apiKey',
  'AWS_SECRET_ACCESS_KEY',
  'tls.key',
  'GITHUB_TOKEN',
  'Authorization',
  '--client-secret',
  'SENTRY_DSN',
])('%s looks like a credential', (name) => expect(looksLikeCredential(name)).toBe(true));

test.each([
  'image',
  'key',
  'secretName',
  'secretKeyRef',
  'TOKEN_FILE',
  'topologyKey',
  'ssl-passthrough',
  'author',
  'LOG_LEVEL',
])('%s does not', (name) => expect(looksLikeCredential(name)).toBe(false));

test.each([
  ['postgres://app:hunter2@db/shop', 'postgres://***@db/shop'],
  ['https://app:a/b@c@host/x', 'https://***@host/x'],
  ['host = db\npassword = two words\nport = 1', 'host = db\npassword = ***\nport = 1'],
  ['{"api_key": "abc"}', '{"api_key": ***'],
  ['token: |\n  abc\n  def\n', 'token: ***\n'],
  ['run --password abc', 'run --password ***'],
  ['-----BEGIN RSA PRIVATE KEY-----\nabc', '***'],
  ['registry.example.com:5000/web@sha256:abc', 'registry.example.com:5000/web@sha256:abc'],
])('%j is shown as %j', (text, masked) => {
  expect(maskText(text)).toBe(masked);
});

const inContainer = (fields) => (value) =>
  edited(deployment(), (_, container) => Object.assign(container, fields(value)));
const PLACES = {
  'Secret data': (value) => secret('db', { anything: value }),
  "a copy in a Secret's annotations": (value) =>
    withMetadata(secret('db', {}), { annotations: { 'example.com/original': value } }),
  'an env var': inContainer((value) => ({ env: [{ name: 'DB_PASSWORD', value }] })),
  'an env var in a container added whole': (value) =>
    edited(deployment(), ({ spec }) =>
      spec.template.spec.containers.push({ name: `c${value.length}`, env: [{ name: 'API_TOKEN', value }] }),
    ),
  'a flag': inContainer((value) => ({ args: [`--db-password=${value}`] })),
  'the argument after a flag': inContainer((value) => ({ args: ['--token', value] })),
  'a probe header': inContainer((value) => ({
    livenessProbe: { httpGet: { httpHeaders: [{ name: 'Authorization', value }] } },
  })),
  'a URL': inContainer((value) => ({ env: [{ name: 'DB', value: `mysql://root:${value}@db` }] })),
  'a ConfigMap key': (value) => configMap('c', { 'smtp.password': value }),
  'the line after its key': (value) => configMap('c', { 'app.yaml': `db:\n  password:\n    ${value}\n` }),
  'pretty-printed JSON': (value) => configMap('c', { 'app.json': `{\n "password":\n   "${value}"\n}` }),
  'a line of a file': (value) => configMap('c', { 'app.ini': `${'# filler\n'.repeat(500)}secret_key = ${value}\n` }),
};

test.each(Object.entries(PLACES))('a credential in %s reaches no message and no audit event', async (_, holding) => {
  const policies = [{ match: { kinds: ['Secret'] } }];
  const { gate, events } = gateOver(knowledge({ git: [holding(`${CANARY}-git`)], policies }));
  const [before, after] = [CANARY, `${CANARY}-changed`].map((value) => {
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(holding(value)) };
    return withMetadata(marked.flux(holding(value)), { annotations });
  });
  const responses = [
    await gate.validate(review(before, after), 1000),
    await gate.validate(review(undefined, after), 1000),
  ];

  expect(responses.map(({ allowed }) => allowed)).toEqual([false, false]);
  const output = JSON.stringify([responses, events]);
  expect(output).toContain('***');
  for (const spelling of [CANARY, btoa(CANARY).slice(0, 12)]) expect(output).not.toContain(spelling);
});

test.each(Object.entries(PLACES))('a credential in %s reaches no warning, annotation or report', async (_, holding) => {
  const [before, after] = [CANARY, `${CANARY}-changed`].map((value) => marked.flux(holding(value)));
  const policies = [{ mode: 'warn', match: { kinds: ['Secret', 'ConfigMap', 'apps/Deployment'] } }];
  const desired = knowledge({ git: [holding(CANARY)], policies });
  const { warnings } = await gateOver(desired).gate.validate(review(before, after), 1000);
  const stamped = await mutated({ policies }, before, after);
  const report = await scanOf(new MemoryCluster([after]), desired);
  const [finding] = report.findings;
  const outputs = [
    warnings,
    stamped.metadata.annotations['driftgate.dev/drift'],
    report,
    formatText(report, false),
    formatMarkdown(report),
    renderPage(diffPage(report, [], 'prod')).replaceAll('<wbr/>', ''),
    eventNotification({ type: 'drift', action: 'started', finding, written: finding.changes, foundBy: 'watch' }),
  ];
  for (const output of outputs.map((each) => JSON.stringify(each))) {
    expect(output).toMatch(/\*\*\*|hidden/);
    for (const spelling of [CANARY, btoa(CANARY).slice(0, 12)]) expect(output).not.toContain(spelling);
  }
});

test('the tag of an image is shown, whatever the image is called', async () => {
  const [before, after] = ['v1', 'v2'].map((tag) => marked.flux(withImage(deployment(), `external-secrets:${tag}`)));
  expect((await judged(review(before, after))).changes).toMatchObject([
    { from: 'external-secrets:v1', to: 'external-secrets:v2' },
  ]);
});
