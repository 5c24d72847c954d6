import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { afterAll, describe, inject } from 'vitest';
import { tempDir } from './files.js';

export const describeInBrowser = describe.skipIf(!inject('chromium'));

/** Gives a function that opens HTML from a file, as a reader would. `troubles` has all that a page must never do. */
export function useBrowser() {
  let launching;
  afterAll(async () => (await launching)?.close());
  return async (text, options = {}) => {
    const args = ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND'];
    launching ??= chromium.launch({ executablePath: inject('chromium'), args });
    const page = await (await launching).newPage(options);
    const url = pathToFileURL(join(tempDir({ 'report.html': text }), 'report.html')).href;
    const troubles = [];
    page.on('request', (request) => request.url() === url || troubles.push(request.url()));
    page.on('console', (message) => troubles.push(message.text()));
    page.on('pageerror', (error) => troubles.push(error.message));
    page.on('dialog', (dialog) => troubles.push(dialog.message()) && dialog.dismiss());
    await page.goto(url);
    const rows = () =>
      page
        .locator('tbody:visible tr')
        .evaluateAll((all) => all.map((row) => [...row.cells].map((cell) => cell.textContent.trim())));
    return { page, troubles, rows };
  };
}
