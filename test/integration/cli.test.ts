import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { createProgram } from '../../src/cli/program.js';
import { issueCertificate } from '../../src/tls/issue.js';
import { driftgate, ON_LOOPBACK } from '../support/cli.js';
import { gitRepo, ROOT, tempDir, toYaml } from '../support/files.js';
import { gitServer } from '../support/git-server.js';
import { deployment, gitSource, policy, secret } from '../support/objects.js';

const SERVE = ['serve', ...ON_LOOPBACK];
const URL = ['--url', 'https://127.0.0.1:8443'];
const SHOP = ['--repo', join(ROOT, 'examples/shop')];
const recorded = (name) => join(ROOT, `examples/reviews/${name}.json`);

function expectOneLine({ status, stdout, stderr }, cause) {
  expect(stderr).toMatch(/^driftgate: [^\n]+\n$/);
  expect(stderr).toContain(cause);
  expect(stderr).not.toContain('canary');
  expect([status, stdout]).toEqual([2, '']);
}

describe('a bad start gives one clear line and exit 2', () => {
  const cwd = tempDir({
    'policy.yaml': policy({ mdoe: 'warn' }),
    'source.yaml': gitSource({ repo: 'nowhere' }),
    'broken/web.yaml': 'kind: A\nb: [\n',
    'half/tls.crt': '',
    kubeconfig: 'users:\n  - token: canary\n   b: [',
  });

  test.each([
    ['--policy policy.yaml', 'policy.yaml:6: unknown key "mdoe" in spec; did you mean "mode"?'],
    ['--policy missing.yaml', 'missing.yaml: cannot read the policy: no such file or directory'],
    ['--policy source.yaml', 'source.yaml:1: '],
    ['--repo broken', 'web.yaml:2: invalid YAML'],
    ['--repo nowhere', 'no such directory, and not a URL'],
    ['--repo broken --ref main', 'is not the root of a Git repository'],
    ['--path apps', '--path needs --repo'],
    ['--mode block', 'Allowed choices are enforce, warn, audit'],
    ['--port 99999', 'Expected 0 to 65535'],
    ['--poll 30', 'such as 30s'],
    ['--prot 1', "unknown option '--prot' (Did you mean --port?)"],
    ['--register http://127.0.0.1:1', 'Expected an https:// URL'],
    ['--register https://127.0.0.1:1', '--register needs a cluster'],
    ['--kubeconfig kubeconfig', 'kubeconfig: cannot read the kubeconfig'],
    ['--kubeconfig /dev/null', '/dev/null: has no current context'],
    ['--context nope', 'the kubeconfig has no context "nope"'],
    ['--cert-dir half', 'half/tls.crt: is not a PEM certificate'],
    ['--audit-log broken', 'broken: cannot open the audit log: is a directory'],
    ['--rep=https://bot:canary@127.0.0.1:1/a', 'unknown option'],
    ['--repo ftp://bot:canary@127.0.0.1:1/a', 'must start with https'],
    ['--repo https://127.0.0.1:1/a?token=canary', 'takes no ?query'],
    ['--repo https://bot:1/canary@127.0.0.1:1/a', 'percent-encode'],
    ['--repo https//bot:canary@127.0.0.1:1/a', 'not a URL'],
  ])('serve %s', async (flags, cause) => {
    expectOneLine(await driftgate([...SERVE, ...flags.split(' ')], { cwd }), cause);
  });

  test('a port in use', async () => {
    const server = createServer().listen(0, '127.0.0.1');
    onTestFinished(() => server.close());
    await once(server, 'listening');
    expectOneLine(
      await driftgate([...SERVE, '--metrics-port', String(server.address().port)]),
      'address already in use',
    );
  });

  test('credentials that the Git server refuses', async () => {
    const server = await gitServer(gitRepo({ 'web.yaml': deployment() }), 'bot:right');
    for (const command of [SERVE, ['check']]) {
      expectOneLine(
        await driftgate([...command, '--repo', `http://bot:canary@${server.host}/shop.git`]),
        'cannot fetch: authentication failed',
      );
    }
  });

  test.each([
    ['expired on', ['127.0.0.1'], new Date('2001-01-01'), {}],
    ['is not valid for 127.0.0.1', ['localhost'], undefined, {}],
    ['is not signed by ca.crt', ['127.0.0.1'], undefined, { swap: 'ca' }],
    ['does not match tls.crt', ['127.0.0.1'], undefined, { swap: 'key' }],
  ])('a certificate that %s', async (cause, hosts, now, { swap }) => {
    const issued = await issueCertificate(hosts, now);
    if (swap) issued[swap] = (await issueCertificate(hosts))[swap];
    const directory = tempDir({ 'tls.crt': issued.cert, 'tls.key': issued.key, 'ca.crt': issued.ca });
    expectOneLine(await driftgate(['webhooks', ...URL, '--cert-dir', directory]), cause);
  });
});

describe('the environment', () => {
  const entries = async (args, env) => {
    const { items } = JSON.parse((await driftgate(['webhooks', '-o', 'json', ...args], { env })).stdout);
    return items.flatMap(({ webhooks }) => webhooks.map(({ name }) => name.split('.')[0]));
  };

  test('supplies any flag, and the command line wins', async () => {
    const env = { DRIFTGATE_URL: URL[1], DRIFTGATE_MODE: 'warn', DRIFTGATE_NO_MUTATION: 'true' };
    expect(await entries([], env)).toEqual(['observe', 'observe-apps', 'children']);
    expect(await entries(['--mode', 'enforce'], { ...env, DRIFTGATE_NO_MUTATION: 'false' })).toEqual([
      'guard',
      'observe',
      'observe-apps',
      'children',
      'mutate',
      'mutate-subresources',
      'mutate-apps',
      'guard-receipt',
      'precheck',
      'precheck-apps',
    ]);
    expectOneLine(await driftgate(['webhooks']), 'webhooks needs --url <url>');
    expectOneLine(await driftgate(['webhooks', ...URL], { env: { DRIFTGATE_MODE: 'x' } }), 'DRIFTGATE_MODE is invalid');
  });

  test('is not misread when Kubernetes sets DRIFTGATE_PORT for a Service', async () => {
    const env = { DRIFTGATE_PORT: 'tcp://127.0.0.1:443' };
    expectOneLine(await driftgate(['serve', '--repo', 'nowhere'], { env }), 'no such directory');
  });
});

test('every command has an example in its help, made of flags that it takes', () => {
  const leavesOf = (command) => (command.commands.length > 0 ? command.commands.flatMap(leavesOf) : [command]);
  const commands = leavesOf(createProgram('driftgate'));
  expect(commands).toHaveLength(21);
  for (const command of commands) {
    let help = '';
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    const example = help.split(/\nExamples?:\n/)[1] ?? '';
    expect(example).toMatch(new RegExp(`driftgate (audit )?${command.name()}`));
    const used =
      example.match(new RegExp(`(?<=driftgate (audit )?${command.name()}\\b[^|#\\n]*? )--[a-z-]+`, 'g')) ?? [];
    expect(
      command.options.map(({ long }) => long),
      command.name(),
    ).toEqual(expect.arrayContaining(used));
  }
});

test('check reports what it read, as text and as JSON', async () => {
  const repo = gitRepo({ 'web.yaml': deployment(), 'db.yaml': secret('db', {}), 'values.yaml': 'a: 1' });
  const revision = repo.git('rev-parse', 'HEAD');
  const flags = ['check', '--repo', repo.path, '--policy', tempDir({ 'p.yaml': policy({ mode: 'warn' }) })];
  expect(await driftgate(flags)).toEqual({
    status: 0,
    stderr: '',
    stdout: `Policies, in matching order: test (warn), default (enforce)
Source ${repo.path} (main, ${revision.slice(0, 7)}): 2 objects, 1 protected
  no policy names: Secret
  skipped values.yaml: not a Kubernetes manifest
OK
`,
  });
  expect(JSON.parse((await driftgate([...flags, '-o', 'json'])).stdout)).toMatchObject({
    v: 1,
    sources: [{ revision, objects: 2, protected: 1 }],
  });
});

describe('explain', () => {
  test('names the rule, and exits 1 for a manual change', async () => {
    const { status, stdout } = await driftgate(['explain', recorded('scale'), ...SHOP]);
    expect(status).toBe(1);
    expect(stdout).toBe(`Request:  UPDATE Deployment shop/web (/scale) by admin@example.com
Decision: deny (manual-change)
Rule:     row 9: no earlier rule allows it
Policy:   default (enforce)
Owner:    Git

Deployment shop/web is declared in Git; change it in Git.
  spec.replicas: 3 -> 5 (Git: 3)
Edit apps/web.yaml:9 in ${SHOP[1]}.
Get the patch: driftgate propose --repo . -- kubectl -n shop scale deployment/web --replicas=5
`);
  });

  test('reads YAML from stdin, and prints JSON', async () => {
    const input = toYaml(JSON.parse(readFileSync(recorded('sync'), 'utf8')));
    const { status, stdout } = await driftgate(['explain', '-', '-o', 'json'], { input });
    expect([status, JSON.parse(stdout)]).toMatchObject([
      0,
      { v: 1, decision: 'allow', reason: 'gitops', rule: { row: 3 }, response: { allowed: true } },
    ]);
  });

  test('refuses what is no review', async () => {
    expectOneLine(await driftgate(['explain', '-'], { input: '{}' }), 'stdin: expected an AdmissionReview');
    expectOneLine(await driftgate(['explain', 'missing.json']), 'missing.json: no such file or directory');
  });
});

test('webhooks prints YAML, and says when it must guess at a kind', async () => {
  const policies = tempDir({ 'p.yaml': policy({ match: { kinds: ['example.com/Proxy'] } }) });
  const { stdout, stderr } = await driftgate(['webhooks', ...URL, '--policy', policies]);
  const [validating, mutating] = parseAllDocuments(stdout).map((document) => document.toJS());
  expect([validating.metadata.name, mutating.metadata.name]).toEqual(['driftgate', 'zz-driftgate']);
  expect(validating.webhooks.map(({ failurePolicy, timeoutSeconds }) => [failurePolicy, timeoutSeconds])).toEqual([
    ['Fail', 10],
    ['Ignore', 2],
    ['Ignore', 2],
    ['Ignore', 2],
  ]);
  const mutator = { failurePolicy: 'Ignore', reinvocationPolicy: 'IfNeeded', timeoutSeconds: 2 };
  expect(mutating.webhooks).toMatchObject([mutator, mutator, mutator]);
  expect(validating.webhooks[1].rules[0].resources).toContain('proxies');
  expect(stderr).toContain('assuming that its resource is "proxies"');
});

test('more policies than a webhook condition can hold are refused in one line', async () => {
  const many = Array.from({ length: 900 }, (_, n) =>
    policy({ match: { namespaces: [`team-${n}-*`] }, trust: [{ users: [`team-${n}`] }] }, `team-${n}`),
  );
  expectOneLine(
    await driftgate(['webhooks', ...URL, '--policy', tempDir({ 'p.yaml': many })]),
    '900 policies make a webhook condition longer than the API server accepts',
  );
});
