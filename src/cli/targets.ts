import { InputError } from '../manifest/input-error.js';
import { quote } from '../manifest/text.js';

/** `KIND/NAME`, or a `KIND` alone. */
export function splitTarget(text: string): { kind: string; name?: string } {
  const [, kind, name] = /^([\w.-]+)(?:\/([^/]+))?$/.exec(text) ?? [];
  if (!kind) throw new InputError(`${quote(text)} is not KIND/NAME, such as deployment/web`);
  return { kind, name };
}
