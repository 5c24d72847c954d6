// Renders a report as one self-contained HTML file. Its Content-Security-Policy blocks injected scripts.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { VNode } from 'preact';
import { renderToString } from 'preact-render-to-string';
import { packageFile } from '../../util/files.js';
import { MatrixTable } from '../../view/matrix.js';
import { Badge, Counts, Facts, Problems, TextList } from '../../view/parts.js';
import type { Page } from './page.js';
import { SCRIPT } from './script.js';

const STYLE = readFileSync(packageFile('dist/view/style.css'), 'utf8');

export function renderPage(page: Page): string {
  const source = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
  const policy = `default-src 'none'; style-src ${source(STYLE)}; script-src ${source(SCRIPT)}; base-uri 'none'; form-action 'none'`;
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
${renderToString(<title>{`${page.title}: ${page.headline.text}`}</title>)}
<style>${STYLE}</style>
</head>
<body class="report">
${renderToString(<Report {...page} />)}
<script>${SCRIPT}</script>
</body>
</html>
`;
}

function Report({ title, headline, summary, counts, facts, problems, matrices, lists, attachments = [] }: Page): VNode {
  const isAllQuiet = matrices.every(({ rows }) => rows.every(({ isQuiet }) => isQuiet));
  return (
    <>
      <header>
        <h1>{title}</h1>
        <Badge {...headline} />
        <button id="theme" type="button" hidden>
          Light or dark
        </button>
      </header>
      <main>
        <p>{summary}</p>
        <div class="overview">
          <Counts counts={counts.filter(([count], index) => count > 0 || index === 0)} />
          <Facts facts={facts} />
        </div>
        <Problems texts={problems} />
        <div class="tools" hidden>
          <input id="filter" type="search" placeholder="Filter by name, field or value" aria-label="Filter" />
          <label>
            <input id="quiet" type="checkbox" checked={isAllQuiet} /> Also show rows with nothing wrong
          </label>
          <output id="shown" />
        </div>
        {matrices.map((matrix) => (
          <MatrixTable {...matrix} />
        ))}
        {lists.map((list) => (
          <TextList title={list.title} texts={list.items} />
        ))}
        {attachments
          .filter(({ text }) => text !== '')
          .map((attachment) => (
            <details>
              <summary>{attachment.title}</summary>
              <pre>{attachment.text}</pre>
            </details>
          ))}
      </main>
    </>
  );
}
