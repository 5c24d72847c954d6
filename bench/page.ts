// Measures the page of `driftgate ui` in Chromium, at 1,000 and 10,000 objects.
import assert from 'node:assert';
import { join } from 'node:path';
import { chromium, type Page } from 'playwright-core';
import { PageProcess } from '../dist/demo/page-process.js';
import { findProgram } from '../dist/util/process.js';
import type { Rig } from './cluster.js';
import { commitFleet, createFleet, nameOf } from './fleet.js';
import { atMost, type Figure, median } from './measure.js';

const SIZES = [1000, 10_000];
const ROUNDS = 9;
const MAX_WAIT_MS = 600_000;

interface Measures {
  /** From the request for the list to its rows. */
  load: number;
  /** From typing a name to its one row. */
  search: number;
  /** The CPU time of the page's main thread for the search, and for clearing it. */
  cpu: number;
}

export async function pageBySize(rig: Rig): Promise<Figure[]> {
  const executablePath = findProgram('chromium');
  assert(executablePath, 'chromium is not on PATH');
  const cluster = await rig.cluster('cluster');
  const api = await rig.api(cluster);
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu'] });
  const all: Measures[] = [];
  try {
    for (const [index, size] of SIZES.entries()) {
      const repo = join(rig.directory, `${size}`);
      await Promise.all([commitFleet(repo, size), createFleet(api, SIZES[index - 1] ?? 0, size)]);
      const server = new PageProcess(`${repo}.log`, ['--repo', repo, '--kubeconfig', cluster.kubeconfig]);
      rig.keep(server.daemon);
      all.push(await measurePage(await browser.newPage(), await server.address(), size));
      await server.daemon.stop('SIGTERM');
    }
  } finally {
    await browser.close();
  }
  const [small, large] = all;
  assert(small && large);
  return [
    ...all.map(({ load, search, cpu }, index) => ({
      measure: `${SIZES[index]} Deployments, in ms`,
      value: `load ${load.toFixed(0)}, search ${search.toFixed(0)}, the page's CPU ${cpu.toFixed(0)}`,
    })),
    atMost("the page's CPU time with ten times the objects", large.cpu / small.cpu, 1.5),
  ];
}

async function measurePage(page: Page, url: string, size: number): Promise<Measures> {
  await page.goto(url);
  await page.getByText(`${size.toLocaleString('en')} objects in sync`).waitFor({ timeout: MAX_WAIT_MS });
  const devtools = await page.context().newCDPSession(page);
  await devtools.send('Performance.enable', { timeDomain: 'threadTicks' });
  const cpuMs = async (): Promise<number> => {
    const { metrics } = await devtools.send('Performance.getMetrics');
    return 1000 * (metrics.find(({ name }) => name === 'ThreadTime')?.value ?? Number.NaN);
  };
  const timeUntil = async (action: () => Promise<unknown>, rows: number): Promise<number> => {
    const startedAt = performance.now();
    await action();
    await page.evaluate(`new Promise((resolve) => {
      const check = () => document.querySelectorAll('tbody tr').length === ${rows} && resolve();
      new MutationObserver(check).observe(document.body, { childList: true, subtree: true });
      check();
    })`);
    return performance.now() - startedAt;
  };
  const rounds: Measures[] = [];
  while (rounds.length < ROUNDS) {
    const load = await timeUntil(() => page.goto(`${url}?view=objects`), 50);
    await page.keyboard.press('/');
    // The count starts again with each load.
    const before = await cpuMs();
    const search = await timeUntil(() => page.keyboard.insertText(nameOf(rounds.length)), 1);
    await timeUntil(() => page.keyboard.press('Escape'), 50);
    const cpu = (await cpuMs()) - before;
    assert(cpu > 0);
    rounds.push({ load, search, cpu });
  }
  await page.close();
  const medianOf = (name: keyof Measures): number => median(rounds.map((round) => round[name]));
  return { load: medianOf('load'), search: medianOf('search'), cpu: medianOf('cpu') };
}
