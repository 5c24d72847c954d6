import { createHash } from 'node:crypto';
import { type Form, isBranch } from './form.js';

/** Hashes are stored in logs and annotations: a change to `serialise`, or to a kind's shape, needs a new version. */
export const HASH_PREFIX = 'v1:sha256:';

export function hashOf(form: Form): string {
  return hashOfText(serialise(form));
}

export function hashOfText(text: string): string {
  return HASH_PREFIX + createHash('sha256').update(text).digest('hex');
}

function serialise(form: Form): string {
  if (!isBranch(form)) return typeof form === 'string' ? JSON.stringify(form) : String(form);
  if (form.type === 'sequence') return `[${form.items.map(serialise).join(',')}]`;
  if (form.type === 'fields') return `{${sorted([...form.entries])}}`;
  const items = Array.from(form.items, ([id, item]) => [id, item.form] as const);
  return `<${sorted(items)}|${JSON.stringify(form.order.length > 1 ? form.order : [])}>`;
}

function sorted(entries: (readonly [string, Form])[]): string {
  return entries
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, form]) => `${JSON.stringify(key)}:${serialise(form)}`)
    .join(',');
}
