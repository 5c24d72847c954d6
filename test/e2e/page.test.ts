// The page of `driftgate ui` in Chromium, with a real control plane, a real gate's log and a context that is down.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { freePorts } from '../../src/control-plane/daemon.js';
import { PageProcess } from '../../src/demo/page-process.js';
import { describeInBrowser, lowestContrast, useBrowser } from '../support/browser.js';
import { describeOnCluster, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { gitRepo, tempDir } from '../support/files.js';
import {
  ARGO,
  BREAK_GLASS,
  configMap,
  deployment,
  IMAGE,
  marked,
  policy,
  secret,
  withContainer,
} from '../support/objects.js';

const CANARY = 'canary-7f3a9c';
const HOSTILE = '<img src=x onerror=alert(1)>\u202egnp\u0007';
const SPELLED = '<img src=x onerror=alert(1)>\\u202egnp\\u0007';
const WEB = withContainer(deployment(), { env: [{ name: 'DB_PASSWORD', value: `${CANARY}-env` }] });
const LONG = configMap('long'.repeat(50), { motd: 'hello' });
const SETTINGS = Array.from({ length: 50 }, (_, index) => configMap(`settings-${index}`));
const TOKEN = secret('token', { token: `${CANARY}-git` });
const OBJECTS = [WEB, LONG, TOKEN, ...SETTINGS];

const objectAt = (id) => `?view=objects&object=${id}&on=prod`;
const VIEWS = {
  '': 'Needs attention',
  '?view=objects': 'Deployment shop/web',
  '?view=activity': 'Whom enforcing would block',
  [objectAt('apps/Deployment/shop/web')]: 'Side by side',
  [objectAt(`/ConfigMap/shop/${LONG.metadata.name}`)]: 'Side by side',
  [objectAt('/Secret/shop/token')]: 'What differs',
};

const rowsOf = (page, name) =>
  page
    .getByRole('table', { name, exact: true })
    .locator('tbody tr')
    .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent.trim())));
const focusOf = (page) => page.evaluate(() => document.activeElement.textContent);

describeOnCluster('the page', () => {
  describeInBrowser('in Chromium', () => {
    const cluster = useCluster({ controllers: false });
    const browse = useBrowser();
    let ui;
    let url;
    const open = (query = '', options = {}) => browse(new URL(query, url), options);

    const sync = (object) =>
      cluster.write('POST', marked.argocd(object), { as: ARGO, query: 'fieldManager=argocd-controller' });

    beforeAll(async () => {
      const repo = gitRepo({ 'web.yaml': WEB, 'rest.yaml': [LONG, TOKEN, ...SETTINGS] }).path;
      const kinds = ['apps/Deployment', 'ConfigMap', 'Secret'];
      const rules = policy({ mode: 'warn', match: { kinds }, breakGlass: { groups: ['oncall'] } });
      const sources = ['--repo', repo, '--policy', tempDir({ 'policy.yaml': rules })];
      await Promise.all(OBJECTS.map(sync));
      const gate = await cluster.startGate(sources);
      const dev = { as: 'dev@example.com', groups: ['storefront'] };
      await cluster.ok('set image deployment/web web=web:1.5', dev);
      await cluster.write('PATCH', TOKEN, { ...dev, body: { stringData: { token: `${CANARY}-live` } } });
      await cluster.write('PATCH', LONG, { as: '<b>ops</b>', groups: ['<i>'], body: { data: { motd: HOSTILE } } });
      const body = { metadata: { annotations: { [BREAK_GLASS]: 'the shop is <down>' } } };
      await cluster.write('PATCH', SETTINGS[0], { as: 'oncall@example.com', groups: ['oncall'], body });

      const { clusters, users } = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
      const [closed] = await freePorts(1);
      const config = {
        clusters: [
          { ...clusters[0], name: 'prod' },
          { name: HOSTILE, cluster: { ...clusters[0].cluster, server: `https://127.0.0.1:${closed}` } },
        ],
        users,
        contexts: ['prod', HOSTILE].map((name) => ({ name, context: { cluster: name, user: users[0].name } })),
      };
      const home = tempDir({ config: JSON.stringify(config) });
      const contexts = ['--kubeconfig', join(home, 'config'), '--context', 'prod', '--context', HOSTILE];
      ui = new PageProcess(join(home, 'log'), [...sources, ...contexts, '--audit-log', `prod=${gate.auditLog}`]);
      url = await ui.address();
      await eventually(async () => {
        const fleet = await (await fetch(`${url}api/fleet`)).json();
        expect(fleet.clusters.map(({ health }) => health)).toEqual(['unreachable', 'drifted']);
      });
    });
    afterAll(() => ui?.daemon.stop());

    test('shows a working cluster beside an unreachable one, and follows kubectl without moving the focus', async () => {
      const { page, troubles } = await open('', { viewport: { width: 1280, height: 500 } });
      const verdict = (text) => page.getByRole('heading', { name: `${text}, 1 cluster unreachable` }).waitFor();
      await verdict('Drift in 3 objects');
      expect(await page.getByRole('list', { name: 'Clusters' }).locator('> li').allTextContents()).toEqual([
        expect.stringMatching(/unreachable.*connection refused/),
        expect.stringMatching(/^proddrifted.*3 drifted, 50 in sync.*53 rendered/),
      ]);
      expect(await rowsOf(page, 'Open break-glass windows')).toEqual([
        [
          expect.stringMatching(/^in \d+m$/),
          'ConfigMap shop/settings-0',
          'prod',
          'the shop is <down>',
          'oncall@example.com',
        ],
      ]);

      const link = page.getByRole('link', { name: 'Deployment shop/web' });
      await link.focus();
      await cluster.ok('delete configmap settings-7');
      await verdict('Drift in 4 objects');
      await eventually(async () => {
        const rows = (await rowsOf(page, 'Objects')).map((row) => row.slice(0, 2));
        expect(rows).toContainEqual(['missing', 'ConfigMap shop/settings-7']);
      });
      expect(await page.title()).toBe('Drift in 4 objects, 1 cluster unreachable · Fleet · driftgate');
      await sync(SETTINGS[7]);
      await verdict('Drift in 3 objects');
      expect([await focusOf(page), await page.evaluate(() => scrollY > 0), troubles]).toEqual([
        'Deployment shop/web',
        true,
        [],
      ]);
    });

    test('keeps filters and pages in the address, through a reload, back and forward', async () => {
      const { page } = await open('?view=objects');
      const shows = (query, count) =>
        eventually(async () => {
          expect([new URL(page.url()).search, (await rowsOf(page, 'Objects')).length]).toEqual([
            `?view=objects${query}`,
            count,
          ]);
        });
      await shows('', 50);
      await page.getByRole('link', { name: 'Next' }).click();
      await shows('&offset=50', 3);
      await page.getByLabel('Kind').selectOption('ConfigMap');
      await page.getByLabel('Search').pressSequentially('gs-4');
      await shows('&kind=ConfigMap&q=gs-4', 11);
      await page.reload();
      await shows('&kind=ConfigMap&q=gs-4', 11);
      await page.goBack();
      await shows('&kind=ConfigMap', 50);
      await page.goForward();
      await shows('&kind=ConfigMap&q=gs-4', 11);
      expect(await page.getByLabel('Search').inputValue()).toBe('gs-4');
      await page.getByRole('link', { name: 'drifted 0' }).click();
      await page.getByText('No object matches these filters').waitFor();
    });

    test('finds, opens and closes an object by keyboard alone, and copies its command', async () => {
      const { page } = await open('', { permissions: ['clipboard-read', 'clipboard-write'] });
      const tabTo = async (text) => {
        for (let presses = 0; presses < 40 && (await focusOf(page)) !== text; presses++)
          await page.keyboard.press('Tab');
        expect(await focusOf(page)).toBe(text);
        await page.keyboard.press('Enter');
      };
      await page.getByText('Needs attention').waitFor();
      await tabTo('Objects');
      await page.getByRole('heading', { name: 'Objects' }).waitFor();
      await page.keyboard.type('/web');
      await eventually(async () => expect(await rowsOf(page, 'Objects')).toHaveLength(1));
      await tabTo('Deployment shop/web');

      const dialog = page.getByRole('dialog', { name: 'Deployment shop/web' });
      await dialog.getByText('Side by side').waitFor();
      expect((await dialog.locator('del, ins').allTextContents()).map((line) => line.trim())).toEqual([
        'image: web:1.4',
        'image: web:1.5',
      ]);
      expect(await dialog.locator('.field').textContent()).toMatch(/image web\.yaml:\d+ "web:1.4" "web:1.5"/);
      expect(await dialog.locator('.facts').last().textContent()).toContain('Causeby handUserdev@example.com');
      expect(await rowsOf(page, 'History')).toContainEqual([
        'annotate',
        expect.stringContaining(IMAGE),
        'dev@example.com',
        expect.any(String),
      ]);
      await tabTo('Copy');
      await dialog.getByText('Copied').waitFor();
      expect(await page.evaluate(() => navigator.clipboard.readText())).toMatch(/driftgate adopt .*\/web$/);

      await page.keyboard.press('Escape');
      await eventually(async () => {
        expect([new URL(page.url()).search, await focusOf(page)]).toEqual([
          '?view=objects&q=web',
          'Deployment shop/web',
        ]);
      });
      await page.goBack();
      await dialog.waitFor();
    });

    test('counts activity by team, in a chart that has a text form', async () => {
      const { page } = await open('?view=activity');
      await page.getByText('By team').waitFor();
      expect(await rowsOf(page, 'By team')).toEqual(
        expect.arrayContaining([
          ['<i>', '0', '1', '0'],
          ['oncall', '0', '0', '1'],
          ['storefront', '0', '2', '0'],
        ]),
      );
      await page.getByRole('link', { name: 'storefront' }).click();
      await page.getByRole('img', { name: /^would be denied over time: 2 in all/ }).waitFor();
      expect((await rowsOf(page, 'Whom enforcing would block')).map((row) => row.slice(0, 2))).toEqual([
        ['dev@example.comstorefront', '2'],
      ]);
    });

    test('every view fits 360 px, is legible in light and dark, shows text as text, and gets no secret', async () => {
      const { page, troubles } = await open('', { viewport: { width: 360, height: 700 } });
      const bodies = [];
      await page.route(/api\/(?!events)/, async (route) => {
        const response = await route.fetch();
        bodies.push(await response.text());
        await route.fulfill({ response });
      });
      const texts = [];
      for (const [query, landmark] of Object.entries(VIEWS)) {
        await page.goto(url + query);
        await page.getByText(landmark, { exact: true }).first().waitFor();
        const boxes = page.locator('html, dialog, .frame, .card');
        expect(
          await boxes.evaluateAll((all) => all.filter((box) => box.scrollWidth > box.clientWidth).length),
          query,
        ).toBe(0);
        for (const colorScheme of ['light', 'dark']) {
          await page.emulateMedia({ colorScheme });
          expect(await page.evaluate(lowestContrast), `${query} ${colorScheme}`).toBeGreaterThan(4.5);
        }
        expect(await page.locator('img').count()).toBe(0);
        texts.push(await page.locator('body').textContent());
      }
      await page.unrouteAll({ behavior: 'wait' });
      expect(texts.join()).toContain(SPELLED);
      expect(texts.join()).toContain('<b>ops</b>');
      expect(texts.join()).not.toMatch(/[^\P{Cc}\n\t]|\p{Bidi_Control}/u);
      expect(bodies.join()).toMatch(/DB_PASSWORD.*"kind":"Secret"/s);
      for (const spelling of [CANARY, btoa(CANARY).slice(0, 12)]) expect(bodies.join()).not.toContain(spelling);
      expect(troubles).toEqual([]);
    });

    test('says what is wrong with an address', async () => {
      const { page } = await open('?view=objects&state=purple');
      expect(await page.getByRole('alert').textContent()).toMatch(/could not be loaded.*state/);
      await page.goto(url + objectAt('/ConfigMap/shop/none'));
      expect(await page.getByRole('alert').textContent()).toMatch(/could not be loaded.*no such object/);
    });

    test('says when it is cut off, and catches up by itself', async () => {
      const sockets = [];
      let isCut = false;
      const tunnel = createServer((socket) => {
        if (isCut) return void socket.destroy();
        const upstream = connect(Number(new URL(url).port), '127.0.0.1');
        sockets.push(...[socket, upstream].map((each) => each.on('error', () => {})));
        socket.pipe(upstream).pipe(socket);
      });
      await once(tunnel.listen(0, '127.0.0.1'), 'listening');
      onTestFinished(() => void tunnel.close());
      const { page } = await browse(Object.assign(new URL(url), { port: tunnel.address().port }));
      await page.getByText('Needs attention').waitFor();
      await page.getByRole('status').getByText('connected', { exact: true }).waitFor();

      isCut = true;
      for (const socket of sockets) socket.destroy();
      await page.getByRole('heading', { name: 'Last known: Drift in 3 objects' }).waitFor();
      expect([await page.getByRole('status').textContent(), await page.title()]).toEqual([
        'disconnected',
        'Disconnected · Fleet · driftgate',
      ]);
      await cluster.patch(SETTINGS[1], { data: { colour: 'red' } });
      isCut = false;
      await page.getByRole('heading', { name: /^Drift in 4 objects/ }).waitFor();
      expect(await page.getByRole('status').textContent()).toBe('connected');
    });
  });
});
