import { describe, expect, test } from 'vitest';
import { parseRemote } from '../../src/baseline/fetch/git-auth.js';
import { formatPath } from '../../src/compare/path.js';
import { BUILT_IN } from '../../src/compare/schema/catalog.js';
import { intentOf } from '../../src/recovery/propose/intent.js';
import { dryRunArguments, parseKubectl } from '../../src/recovery/propose/kubectl-command.js';
import { pullRequestUrl } from '../../src/recovery/pull-request.js';
import { configMap, deployment, edited, IMAGE, marked, sa, withImage } from '../support/objects.js';
import { judged, review } from '../support/reviews.js';

const parse = (line, ours = {}) => parseKubectl(line.split(' '), ours);

describe('a kubectl command', () => {
  const OURS = '--dry-run=server --kubeconfig=K --cache-dir=C';
  test.each([
    ['kubectl -n shop set image deploy/web a=b', `set image ${OURS} --namespace=shop deploy/web a=b`],
    ['kubectl set -nshop --context=x env deploy/web A-', `set env ${OURS} --namespace=shop deploy/web A-`],
    ['/bin/kubectl --as ann apply -Rn=shop -f . --dry-run=server', `apply ${OURS} --namespace=shop --as=ann -R -f .`],
    ['kubectl label cm c a=b --kubeconfig real --field-manager', `label ${OURS} cm c a=b --field-manager`],
  ])('%s becomes a dry run through the relay', (line, expected) => {
    expect(dryRunArguments(parse(line), 'K', 'C').join(' ')).toBe(expected);
  });

  test.each([
    ['helm upgrade web', 'not "helm"'],
    ['kubectl', 'must start with its verb'],
    ['kubectl -f x apply', 'must start with its verb'],
    ['kubectl exec web', 'does not run "kubectl exec"'],
    ['kubectl cp a b', 'does not run'],
    ['kubectl my-plugin', 'does not run'],
    ['kubectl constructor', 'does not run'],
    ['kubectl create my-plugin', 'does not run'],
    ['kubectl create token web', 'does not run'],
    ['kubectl create secret generic s', 'never goes into a patch'],
    ['kubectl edit deploy/web', 'driftgate propose KIND/NAME'],
    ['kubectl rollout restart deploy/web', 'changes nothing in Git'],
    ['kubectl apply edit-last-applied deploy/web', 'does not run'],
    ['kubectl scale deploy/web --dry-run=none', 'cannot take --dry-run'],
    ['kubectl scale deploy/web --dry_run=none', 'cannot take --dry-run'],
    ['kubectl scale deploy/web --dry-run', 'cannot take --dry-run'],
    ['kubectl delete -- deploy/web', 'cannot take --'],
    ['kubectl delete --raw /api/v1/namespaces/shop', 'cannot take --raw'],
    ['kubectl create -f x --edit', 'cannot take --edit'],
    ['kubectl apply -Rs localhost:1 -f .', "kubectl's --server"],
    ['kubectl apply --user other -f .', "kubectl's --user"],
    ['kubectl delete cm c -n', 'needs a value'],
  ])('%s is refused', (line, message) => {
    expect(() => parse(line)).toThrow(message);
  });

  test.each(['namespace', 'context', 'kubeconfig'])('its --%s counts for both, and must agree with ours', (flag) => {
    expect(parse(`kubectl delete cm c --${flag} a`)[flag]).toBe('a');
    expect(parse('kubectl delete cm c', { [flag]: 'a' })[flag]).toBe('a');
    expect(() => parse(`kubectl delete cm c --${flag} a`, { [flag]: 'b' })).toThrow('"b" for driftgate and "a" for');
  });
});

test('what a webhook adds to a dry run, or makes of its image, is no part of the change', () => {
  const before = deployment();
  const containers = { 'k:{"name":"web"}': { 'f:image': {} } };
  const fieldsV1 = { 'f:spec': { 'f:template': { 'f:spec': { 'f:containers': containers } } } };
  const after = edited(before, ({ metadata, spec }, container) => {
    metadata.managedFields = [{ manager: 'kubectl-set', operation: 'Update', apiVersion: 'apps/v1', fieldsV1 }];
    metadata.annotations = { 'mesh.example.com/injected': 'yes' };
    container.image = 'mirror.example.com/web:1.5';
    spec.template.spec.containers.push({ name: 'proxy', image: 'proxy:1' });
  });
  for (const asked of [
    withImage(before),
    [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'web:1.5' }],
  ]) {
    const { object, changes } = intentOf({ before, after, asked, warnings: [] }, BUILT_IN);
    expect(changes.map(({ path }) => formatPath(path))).toEqual([IMAGE]);
    expect(object.spec.template.spec.containers[0].image).toBe('web:1.5');
  }
});

test.each([
  ['https://ann:token@github.com/acme/shop.git', 'https://github.com/acme/shop/compare/main...fix/a%231?expand=1'],
  ['git@github.com-work:acme/shop', 'https://github.com/acme/shop/compare/main...fix/a%231?expand=1'],
  [
    'ssh://git@gitlab.example.com:2222/a/b/shop.git',
    'https://gitlab.example.com/a/b/shop/-/merge_requests/new?merge_request%5Bsource_branch%5D=fix%2Fa%231&merge_request%5Btarget_branch%5D=main',
  ],
  ['https://git.example.com/shop', undefined],
  ['file:///srv/github.com/shop', undefined],
])('the pull request for %s', (url, expected) => {
  expect(pullRequestUrl(parseRemote(url), 'fix/a#1', 'main')).toBe(expected);
});

describe('a denial names propose', () => {
  const web = marked.argocd(deployment());
  const withEnv = edited(web, (_, container) => container.env.push({ name: 'A', value: 'b' }));
  const by = (fieldManager, body) => ({ ...body, request: { ...body.request, options: { fieldManager } } });
  const lineOf = async (body, world) => /^Get the patch: (.*)$/m.exec((await judged(body, world)).message)?.[1];

  test.each([
    [review(web, withImage(web)), '-- kubectl -n shop set image deployment/web web=web:1.5'],
    [review(web, withImage(web, "a'; b")), `-- kubectl -n shop set image deployment/web 'web=a'\\''; b'`],
    [review(web), '-- kubectl -n shop delete deployment/web'],
    [by('kubectl-set', review(web, withEnv)), '-- <your kubectl command>'],
    [by('kubectl-edit', review(web, withEnv)), '-n shop deployment/web'],
    [by('k9s', review(web, withImage(web, 'x'.repeat(200)))), '-n shop deployment/web'],
  ])('with the command that fits (%#)', async (body, expected) => {
    expect(await lineOf(body)).toBe(`driftgate propose ${expected}`);
    expect(await lineOf(body, { git: [deployment()] })).toBe(`driftgate propose --repo . ${expected}`);
  });

  test.each([
    [review(web, withImage(web), { user: sa('shop', 'reconciler') }), {}],
    [review(web, withImage(web)), { git: [deployment()], origin: { type: 'stored' } }],
    [review(withImage(web), web), { git: [deployment()], policies: [{ allowGitValues: false }] }],
    [review(marked.flux(configMap('c', {})), marked.flux(configMap('c', { password: 'hunter2hunter2' }))), {}],
  ])('only where it can help (%#)', async (body, world) => {
    expect((await judged(body, world)).message).toMatch(/^(?!.*propose).*change it in Git/s);
  });
});
