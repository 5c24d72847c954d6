// Keeps the canonical forms of the manifests that were judged last. One write is reviewed up to three times, and a
// denied one is often tried again.

import type { Declared } from '../baseline/declared.js';
import { SharedForms } from '../compare/normalise.js';
import type { Catalog } from '../compare/schema/catalog.js';
import { type JsonObject, stringifyJson } from '../util/json.js';
import { RecentMap } from '../util/recent-map.js';

/**
 * Both are in characters of JSON. With more room, the forms of a long run of different objects outlive V8's young
 * generation, which costs more time and memory than the cache saves.
 */
const MAX_KEPT = 64 * 1024;
const MAX_MANIFEST = 16 * 1024;

/** An entry cannot go stale: a commit makes new manifests, and a form is used only under the schema that made it. */
const recent = new RecentMap<SharedForms, JsonObject>(MAX_KEPT);

/** Returns the forms for one decision to share, starting with those of the object's manifest. */
export function sharedFormsFor(declared: Declared | undefined, catalog: Catalog): SharedForms {
  if (!declared) return new SharedForms();
  const { key, manifest } = declared;
  let forms = recent.get(manifest);
  if (!forms) {
    forms = new SharedForms();
    catalog.formOf(manifest, key, forms);
    const { length } = stringifyJson(manifest);
    if (length <= MAX_MANIFEST) recent.set(manifest, forms, length);
  }
  return new SharedForms(forms);
}
