import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { afterAll, describe, inject, onTestFinished } from 'vitest';
import { tempDir } from './files.js';

export const describeInBrowser = describe.skipIf(!inject('chromium'));

/**
 * Gives a function that opens a URL on loopback, or HTML from a file, as a reader would. `troubles` has all that a page
 * must never do.
 */
export function useBrowser() {
  let launching;
  afterAll(async () => (await launching)?.close());
  return async (content, options = {}) => {
    const args = ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'];
    launching ??= chromium.launch({ executablePath: inject('chromium'), args });
    const page = await (await launching).newPage(options);
    onTestFinished(() => page.close());
    const url =
      content instanceof URL ? content : pathToFileURL(join(tempDir({ 'report.html': content }), 'report.html'));
    const own = url.href.replace(/\?.*/, '');
    const troubles = [];
    page.on('request', (request) => request.url().startsWith(own) || troubles.push(request.url()));
    page.on('console', (message) => troubles.push(message.text()));
    page.on('pageerror', (error) => troubles.push(error.message));
    page.on('dialog', (dialog) => troubles.push(dialog.message()) && dialog.dismiss());
    await page.goto(url.href);
    const rows = () =>
      page
        .locator('tbody:visible tr')
        .evaluateAll((all) => all.map((row) => [...row.cells].map((cell) => cell.textContent.trim())));
    return { page, troubles, rows };
  };
}

/** Runs in the page. Gives the lowest contrast of any visible text with its background, as WCAG defines it. */
export function lowestContrast() {
  const luminance = (colour) => {
    const channels = colour.match(/[\d.]+/g).map((value) => value / 255);
    const [r, g, b] = channels.map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const behind = (element) => {
    const { backgroundColor } = getComputedStyle(element);
    return backgroundColor.startsWith('rgba') ? behind(element.parentElement) : backgroundColor;
  };
  const hasText = ({ childNodes }) => [...childNodes].some((node) => node.data?.trim());
  const ratios = [...document.body.querySelectorAll('*')]
    .filter((element) => element.checkVisibility() && hasText(element))
    .map((element) => [getComputedStyle(element).color, behind(element)].map((colour) => luminance(colour) + 0.05))
    .map((pair) => Math.max(...pair) / Math.min(...pair));
  return ratios.length > 0 ? Math.min(...ratios) : 0;
}
