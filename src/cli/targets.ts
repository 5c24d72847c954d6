import { InputError } from '../manifest/input-error.js';
import { quote } from '../manifest/text.js';

/** `KIND/NAME`, or a `KIND` alone. */
export function splitTarget(text: string): { kind: string; name?: string } {
  const [, kind, name] = /^([\w.-]+)(?:\/([^/]+))?$/.exec(text) ?? [];
  if (!kind) throw new InputError(`${quote(text)} is not KIND/NAME, such as deployment/web`);
  return { kind, name };
}

/** With no file, stdin. A file that is named twice is read once. */
export function filesOrStdin(files: readonly string[]): string[] {
  if (files.length === 0 && process.stdin.isTTY) throw new InputError('name a file, or pipe one in');
  return files.length > 0 ? [...new Set(files)] : ['-'];
}
