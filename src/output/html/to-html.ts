// Loads Preact only when a command prints HTML.
import type { Page } from './page.js';

export async function toHtml(page: Page): Promise<string> {
  const { renderPage } = await import('./render.js');
  return renderPage(page);
}
