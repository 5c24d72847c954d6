// Bundles the command with its threads, and the live page. It runs after tsc, whose modules stay importable.
import { readdirSync, readFileSync } from 'node:fs';
import { defineConfig } from 'rolldown';

/** Each replaces the module that tsc wrote. Loading hundreds of modules one by one would be most of a short run. */
const ENTRIES = ['cli/main', 'yaml/parser-worker', 'runtime/detection-worker', 'runtime/review-worker'];
/** Nearly every command loads these. Other libraries load from node_modules, where they can be updated. */
const BUNDLED_LIBRARIES = ['commander', 'ignore', 'p-limit', 'picomatch', 'semver', 'yaml', 'yocto-queue'];

const STYLESHEETS = {
  'view/style.css': ['src/view/style.css'],
  'ui/assets/app.css': ['src/view/style.css', 'src/page/page.css'],
};

/** A plugin that writes each file as the concatenation of its parts. */
function concatenating(files) {
  return {
    name: 'concatenate',
    generateBundle() {
      for (const [fileName, parts] of Object.entries(files))
        this.emitFile({ type: 'asset', fileName, source: parts.map((part) => readFileSync(part, 'utf8')).join('\n') });
    },
  };
}

function licenceOf(library) {
  const folder = `node_modules/${library}`;
  return `${folder}/${readdirSync(folder).find((name) => /^licen[cs]e/i.test(name))}`;
}

export default defineConfig([
  {
    input: Object.fromEntries(ENTRIES.map((name) => [name, `src/${name}.ts`])),
    platform: 'node',
    // The paths in tsconfig.json lead to declarations, which cannot run.
    tsconfig: false,
    transform: { target: 'node20', jsx: { runtime: 'automatic', importSource: 'preact' } },
    external: (id) => /^[\w@]/.test(id) && !id.startsWith('src/') && !BUNDLED_LIBRARIES.includes(id.split('/')[0]),
    // `packageFile` needs every chunk to be two folders deep.
    output: { dir: 'dist', chunkFileNames: 'bundle/[name].js', comments: false },
    plugins: [concatenating({ 'bundle/LICENSES.txt': BUNDLED_LIBRARIES.map(licenceOf) })],
  },
  {
    input: 'src/page/main.tsx',
    tsconfig: 'src/page/tsconfig.json',
    output: { dir: 'dist', entryFileNames: 'ui/assets/app.js', minify: true },
    plugins: [concatenating(STYLESHEETS)],
  },
]);
