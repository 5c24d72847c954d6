import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { describeInBrowser, useBrowser } from '../../support/browser.js';
import { driftgate, startDriftgate } from '../../support/cli.js';
import { eventually } from '../../support/eventually.js';
import { gitRepo, tempDir } from '../../support/files.js';
import {
  autoscaler,
  configMap,
  deployment,
  IMAGE,
  knativeService,
  marked,
  withMetadata,
} from '../../support/objects.js';

const SETTINGS = configMap('settings', { colour: 'blue', apiToken: 'load-secret' });
const OBJECTS = [deployment(), deployment('scaled'), autoscaler('scaled'), SETTINGS, knativeService()];
const REVISION = withMetadata(deployment('hello-00001'), { labels: { 'serving.knative.dev/service': 'hello' } });
/** Runs until its stdin ends. */
const LOAD = ['sh', '-c', 'echo load is on; cat', '--token', 'argument-secret'];

export function watchSuite(pair) {
  const { staging, prod } = pair;
  const paint = (cluster, colour) => cluster.patch(SETTINGS, { data: { colour } });
  let repo;
  const start = (args, context = 'prod', kubeconfig = pair.kubeconfig) =>
    startDriftgate(['watch', '--repo', repo.path, '--context', context, ...args], { KUBECONFIG: kubeconfig });

  /** Does `meanwhile` under load, and ends the load the moment that is done. */
  async function verdictOn(meanwhile, args = [], ...where) {
    const running = start(['-o', 'json', ...args, '--', ...LOAD], ...where);
    await eventually(() => expect(running.stderr).toContain('load is on'));
    await meanwhile(running);
    running.child.stdin.end();
    const status = await running.status;
    return { status, ...JSON.parse(running.stdout) };
  }

  describe('watch', () => {
    const saved = join(tempDir(), 'verdict.json');
    beforeAll(async () => {
      repo = gitRepo({ 'shop.yaml': OBJECTS });
      await Promise.all([staging, prod].map((cluster) => cluster.apply([...OBJECTS, REVISION])));
    });

    test('streams drift as it happens, follows commits, and exits by what is left', async () => {
      const running = start(['-o', 'json', '--poll', '200ms', '--extra', '-n', 'shop']);
      const untilLast = (event) =>
        eventually(() => expect(JSON.parse(running.stdout.trimEnd().split('\n').at(-1))).toMatchObject(event));
      await eventually(() => expect(running.stderr).toContain('5 in sync. Watching against'));
      await paint(prod, 'red');
      await untilLast({
        v: 1,
        type: 'drift',
        action: 'started',
        foundBy: 'watch',
        written: ['data.colour'],
        finding: { cause: 'manual' },
      });
      await paint(prod, 'blue');
      await untilLast({ action: 'ended' });
      await prod.create(marked.argocd(configMap('stray')));
      await untilLast({ action: 'started', finding: { status: 'extra' } });
      await prod.ok('delete configmap stray');
      await untilLast({ action: 'ended', finding: { status: 'extra' } });
      repo.commit({ 'new.yaml': configMap('new') });
      await untilLast({ action: 'started', foundBy: 'scan', finding: { status: 'missing', cause: 'pending-sync' } });
      running.child.kill('SIGINT');
      expect(await running.status).toBe(1);
      repo.commit({ 'new.yaml': null });
    });

    test('a sync of a commit that it has not fetched yet is no drift', async () => {
      const running = start(['--poll', '1h', 'configmap/settings'], 'staging');
      await eventually(() => expect(running.stderr).toContain('Watching against'));
      repo.commit({
        'shop.yaml': OBJECTS.map((each) =>
          each === SETTINGS ? { ...each, data: { ...each.data, colour: 'green' } } : each,
        ),
      });
      await new Promise((resolve) => setTimeout(resolve, 2000));
      await paint(staging, 'green');
      await paint(staging, 'blue');
      await eventually(() => expect(running.stdout).toContain('+ live: "blue"'));
      expect(running.stdout.match(/drifted/g)).toHaveLength(1);
      repo.commit({ 'shop.yaml': OBJECTS });
    });

    test('trusts a run through autoscaling, a new commit and drift in another cluster, and lists the autoscaling', async () => {
      const pinned = repo.git('rev-parse', 'HEAD');
      const verdict = await verdictOn(async () => {
        for (const replicas of [7, 4])
          await prod.patch(deployment('scaled'), { spec: { replicas } }, 'kube-controller-manager');
        await prod.patch(REVISION, { spec: { replicas: 0 } }, 'autoscaler');
        repo.commit({ 'new.yaml': configMap('new') });
        await paint(staging, 'red');
      });
      repo.commit({ 'new.yaml': null });
      expect(verdict).toMatchObject({
        status: 0,
        verdict: 'trusted',
        reasons: [],
        after: { sources: [{ revision: pinned }] },
      });
      expect(
        verdict.during.map(({ type, resource, from, to }) => `${type} ${resource.name} ${from} ${to}`).sort(),
      ).toEqual(['scaling hello-00001 3 0', 'scaling scaled 3 7', 'scaling scaled 7 4']);
    });

    test('drift before the run spoils it, though it is gone by the end', async () => {
      const verdict = await verdictOn(() => paint(staging, 'blue'), [], 'staging');
      expect(verdict).toMatchObject({ status: 1, reasons: ['1 object differed from Git before the run'] });
    });

    test('so does a change that is undone at once, at the very end; the verdict is saved with its snapshot', async () => {
      const flicker = async () => {
        for (const image of ['web:6.6', 'web:1.4']) {
          const containers = [{ ...deployment().spec.template.spec.containers[0], image }];
          await prod.patch(deployment(), { spec: { template: { spec: { containers } } } });
        }
      };
      const { status, ...verdict } = await verdictOn(flicker, ['--save', saved]);
      expect([status, verdict.verdict, verdict.reasons]).toEqual([1, 'drifted', ['1 object drifted during the run']]);
      expect(verdict.during).toMatchObject([
        { action: 'started', finding: { changes: [{ path: IMAGE, live: 'web:6.6' }] } },
        { action: 'ended' },
      ]);
      expect(verdict.snapshot.objects).toContainEqual(deployment());
      expect(verdict.snapshot.platform).toContainEqual({ path: 'kubernetes.apis.autoscaling', value: 'v1, v2' });
      const text = readFileSync(saved, 'utf8');
      expect(JSON.parse(text)).toEqual(verdict);
      expect(text).not.toMatch(/load-secret|argument-secret/);

      const shown = await driftgate(['watch', '--show', saved]);
      expect(shown.status).toBe(1);
      expect(shown.stdout).toMatch(
        /\+ live: "web:6.6"[\s\S]*\nVerdict: drifted\n {2}1 object drifted during the run\n$/,
      );
    });

    test.each([
      [
        ['sh', '-c', 'echo "$0"; exit 3', '$HOME; x'],
        /^\$HOME; x\n[\s\S]*Verdict: inconclusive\n {2}the command exited with 3\n$/,
      ],
      [['no-such-program'], /the command could not be started: no such file or directory\n$/],
    ])('a command that fails is status 2: %j', async (command, output) => {
      const running = start(['--', ...command]);
      expect(await running.status).toBe(2);
      expect(running.stdout).toMatch(output);
    });

    test.concurrent.each([
      [['--save', 'no/such/verdict.json', '--', 'true'], 'cannot save the verdict: no such file or directory'],
      [['-o', 'html'], '-o html is for a verdict, which needs a command after --'],
      [['--'], 'no command follows --'],
    ])('%j is refused before anything runs', async (args, message) => {
      expect(await driftgate(['watch', ...args])).toMatchObject({
        status: 2,
        stderr: expect.stringContaining(message),
      });
    });

    test('a signal ends the command, and there is still a verdict', async () => {
      const verdict = await verdictOn(
        (running) => running.child.kill('SIGTERM') && eventually(() => expect(running.stdout).not.toBe('')),
      );
      expect(verdict).toMatchObject({
        status: 2,
        command: { signal: 'SIGTERM' },
        reasons: ['the command was interrupted by SIGTERM'],
      });
    });

    test('one who may list but not watch gets no trust', async () => {
      const limited = await prod.kubeconfigFor('lister', [
        { apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list'] },
      ]);
      const verdict = await verdictOn(() => {}, ['configmap'], 'prod', pair.kubeconfigWith({ prod: limited }));
      expect(verdict).toMatchObject({
        status: 2,
        reasons: [expect.stringMatching(/^cannot watch ConfigMap in namespace shop/)],
      });
    });

    test('a gap in the watch is status 2, though both diffs are clean', async () => {
      const outage = async () => {
        await staging.plane.stopApiServer();
        staging.editInEtcd('configmaps/shop/settings', 'blue', 'pink');
        staging.editInEtcd('configmaps/shop/settings', 'pink', 'blue');
        await staging.plane.startApiServer();
      };
      const verdict = await verdictOn(outage, ['configmap'], 'staging');
      expect(verdict).toMatchObject({
        status: 2,
        verdict: 'inconclusive',
        before: { findings: [] },
        after: { findings: [] },
      });
      expect(verdict.reasons).toEqual([expect.stringMatching(/^the watch of ConfigMap in namespace shop/)]);
    });

    describeInBrowser('as a page', () => {
      const open = useBrowser();
      test('shows each phase beside Git', async () => {
        const { page, rows, troubles } = await open((await driftgate(['watch', '--show', saved, '-o', 'html'])).stdout);
        expect(await rows()).toEqual([
          ['Deployment shop/web', 'declared', 'in sync', 'drifted', 'in sync'],
          [expect.stringContaining(IMAGE), '"web:1.4"', '"web:1.4"', '"web:6.6"', '"web:1.4"'],
        ]);
        await page.getByText('The objects under test').click();
        expect([await page.locator('details[open] pre').innerText(), troubles]).toEqual([
          expect.stringContaining('image: web:1.4'),
          [],
        ]);
      });
    });
  });
}
