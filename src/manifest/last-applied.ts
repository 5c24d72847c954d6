import { LAST_APPLIED_ANNOTATION } from './annotations.js';
import { unlessDamaged } from './input-error.js';
import { type JsonObject, stringAt } from './json.js';
import { parseJsonObject } from './json-text.js';

/** The manifest that a client-side apply last sent. Absent also if the annotation is damaged. */
export function lastAppliedOf(object: JsonObject): JsonObject | undefined {
  const text = stringAt(object, 'metadata', 'annotations', LAST_APPLIED_ANNOTATION);
  return text ? unlessDamaged(() => parseJsonObject(text)) : undefined;
}
