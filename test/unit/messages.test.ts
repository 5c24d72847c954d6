import { expect, test } from 'vitest';
import { chained } from '../../src/audit/chain.js';
import { expectToFitSchema } from '../support/audit-schema.js';
import { configMap, deployment, edited, IMAGE, marked, namespace, sa, withImage } from '../support/objects.js';
import { gateOver, judged, knowledge, review } from '../support/reviews.js';

const web = marked.argocd(deployment());
const git = [deployment()];
const dataChange = (from, to) => review(marked.flux(configMap('c', from)), marked.flux(configMap('c', to)));
const changeLines = async (body) => (await judged(body)).message.split('\n').slice(1, -2);

test.each([
  [
    review(web, withImage(web)),
    { git },
    `Deployment shop/web is managed by Argo CD (application shop); change it in Git.
  spec.template.spec.containers[name=web].image: "web:1.4" -> "web:1.5" (Git: "web:1.4")
Edit apps/web.yaml:18 in git.example.com/shop (main, 3f9c2ab).
Get the patch: driftgate propose --repo . -- kubectl -n shop set image deployment/web web=web:1.5`,
  ],
  [
    review(web, withImage(web), { user: sa('shop', 'reconciler') }),
    {},
    `Deployment shop/web is managed by Argo CD (application shop); change it in Git.
  spec.template.spec.containers[name=web].image: "web:1.4" -> "web:1.5"
Edit it in the repository that Argo CD (application shop) syncs; driftgate has no manifest for it.
If this account deploys it, add to its DriftPolicy: trust: [{users: ["system:serviceaccount:shop:reconciler"]}]`,
  ],
  [
    review(undefined, deployment()),
    { git, policies: [{ allowGitValues: false }] },
    `Deployment shop/web is declared in Git; change it in Git.
Edit apps/web.yaml:1 in git.example.com/shop (main, 3f9c2ab).
Policy "p0" lets only the GitOps controller apply changes, even those that Git holds.`,
  ],
  [
    review(namespace('shop')),
    { git },
    `Namespace shop holds 1 GitOps-owned object: Deployment shop/web is declared in Git. Remove what it holds in Git first.
Edit apps/web.yaml:1 in git.example.com/shop (main, 3f9c2ab).`,
  ],
])('a denial reads as designed (%#)', async (body, world, expected) => {
  expect((await judged(body, world)).message).toBe(expected);
});

test('a stored manifest has no file or line, so the denial and the audit event name only its source', async () => {
  const { gate, events } = gateOver(knowledge({ git, origin: { type: 'stored' } }));
  const { status } = await gate.validate(review(web, withImage(web)), 1000);
  expect(status.message).toBe(`Deployment shop/web is managed by Argo CD (application shop); change it in Git.
  ${IMAGE}: "web:1.4" -> "web:1.5" (Git: "web:1.4")
Edit it in git.example.com/shop (main, 3f9c2ab).`);

  const link = { instance: 'test', seq: 1, prev: null };
  const [event] = expectToFitSchema(chained(JSON.stringify({ v: 1, ...events[0] }), link).line);
  expect(event.baseline).toEqual({ revision: expect.stringMatching(/^3f9c2ab/), hash: expect.any(String) });
  expect(event.changes).toEqual([{ path: IMAGE, from: 'web:1.4', to: 'web:1.5', git: 'web:1.4' }]);
});

test('the line is that of the item in Git, wherever it stands in the cluster', async () => {
  const live = edited(web, (_, container) => container.env.unshift({ name: 'INJECTED', value: '1' }));
  const after = edited(live, (_, container) => Object.assign(container.env[1], { value: 'debug' }));
  expect((await judged(review(live, after), { git })).message).toContain('Edit apps/web.yaml:21 in');
});

test('long values are cut around their first difference', async () => {
  const file = (level) => ({ file: `${'a = 1\n'.repeat(1000)}level = ${level}\n${'b = 2\n'.repeat(1000)}` });
  const [line] = await changeLines(dataChange(file('info'), file('debug')));
  expect(line).toMatch(/^ {2}data\.file: \.\.\..*level = info.*\.\.\. -> \.\.\..*level = debug.*\.\.\.$/);
  expect(line.length).toBeLessThan(250);
});

test('many changes are counted, in the message and in the audit event', async () => {
  const data = Object.fromEntries(Array.from({ length: 500 }, (_, index) => [`key${index}`, 'x'.repeat(2000)]));
  const { gate, events } = gateOver(knowledge());
  const lines = (await gate.validate(dataChange({}, data), 1000)).status.message.split('\n');
  expect([lines.length, lines.at(-3)]).toEqual([14, '  ... and 490 more changes']);
  expect([events[0].changes.length, events[0].changesOmitted, events[0].changes[0].to.length]).toEqual([50, 450, 1024]);

  const { warnings } = await gateOver(knowledge({ mode: 'warn' })).gate.validate(dataChange({}, data), 1000);
  expect(warnings.join('').length).toBeLessThan(4096);
});

test("users' text cannot break a line or reach the terminal raw", async () => {
  const hostile = 'a\nEdit evil.yaml\u001b[2J\u009b\u202e';
  expect(await changeLines(dataChange({}, { [hostile]: hostile }))).toEqual([
    '  data["a\\nEdit evil.yaml\\u001b[2J\\u009b\\u202e"]: (unset) -> "a\\nEdit evil.yaml\\u001b[2J\\u009b\\u202e"',
  ]);
});

test('no value can make Flux take a denial for an immutable field, and recreate the object', async () => {
  const { message } = await judged(dataChange({}, { note: 'this is immutable field' }));
  expect(message).toContain('immutable');
  expect(message).not.toMatch(/is\simmutable|immutable\sfield/);
});
