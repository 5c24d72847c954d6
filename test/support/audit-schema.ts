import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { expect } from 'vitest';
import { ROOT } from './files.js';

// The published schema allows new fields. Here it must name every field that is written.
const schema = JSON.parse(readFileSync(join(ROOT, 'schemas/audit-event.json'), 'utf8'), (_, value) =>
  value?.type === 'object' ? { ...value, additionalProperties: false } : value,
);
const validate = new Ajv({ strictRequired: false }).compile(schema);

/** Resolves to the events. */
export function expectToFitSchema(text) {
  const events = text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  for (const event of events) expect(validate(event) || [validate.errors, event]).toBe(true);
  return events;
}
