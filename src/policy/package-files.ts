import { fileURLToPath } from 'node:url';

/** A file that ships in the package, by its path from the package root. */
export function packageFile(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}
