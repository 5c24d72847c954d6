// Finds the values that set the wanted fields, by rendering the chart with one guess after another.

import type { Assignment, ChartValues } from '../../baseline/chart-values.js';
import type { SourceManifest } from '../../baseline/declared.js';
import { mergeAll, overlaps, withAssignments } from '../../baseline/render/helm-values.js';
import { RenderError } from '../../baseline/render/sandbox.js';
import { formAt, isUnknown } from '../../compare/form.js';
import { type JsonObject, valueAlong } from '../../util/json.js';
import { FieldsNotSet } from '../patch-job.js';
import { candidatesFor } from './candidates.js';
import { describeEffects, type Field, type Goal } from './goal.js';
import { TemplateText } from './templates.js';
import { describeAssignments } from './write.js';

const MAX_TRIALS_PER_FIELD = 8;
const MAX_TRIALS = 48;
/** Once a value sets the field along with others, only a narrower one would do, and that ranks close to it. */
const TRIALS_AFTER_NEAR_MISS = 3;

/**
 * Throws a FieldsNotSet unless every field is set, and nothing else changes that does not merely follow. `elsewhere`
 * names what may set a field beside the chart.
 */
export async function findValues(
  chart: ChartValues<SourceManifest[]>,
  goal: Goal,
  elsewhere?: string,
): Promise<Assignment[]> {
  const [layers, templates, original] = [await chart.layers(), await chart.templates(), await chart.with([])];
  let found = {
    assignments: [] as Assignment[],
    values: mergeAll(layers),
    rendered: original,
    unmet: goal.judge(original, original).unmet,
  };
  let trialsLeft = MAX_TRIALS;

  /** Resolves to why the field has no value, or to undefined once it is set. */
  const set = async (field: Field): Promise<string | undefined> => {
    const { manifest, origin } = goal.find(found.rendered, field.key) ?? {};
    if (!manifest || origin?.type !== 'file') return 'the chart does not render this object with the values in Git';
    const [current, wanted] = [manifest, field.wanted].map((each) => ({ manifest: each, form: goal.formOf(each) }));
    if (
      !current ||
      !wanted ||
      field.path.some((_, depth) => isUnknown(formAt(current.form, field.path.slice(0, depth + 1))))
    )
      return 'the chart takes this from a Secret, or makes it anew in each rendering';
    const name = origin.template?.replace(/^[^/]*\//, '');
    const own = templates.find(({ path, scope }) =>
      name ? path === name : scope.length === 0 && `/${origin.file}`.endsWith(`/${path}`),
    );
    const candidates = candidatesFor(field.path, current, wanted, found.values, new TemplateText(own, templates));

    let nearMiss: string | undefined;
    const queue = candidates.slice(0, MAX_TRIALS_PER_FIELD);
    for (let candidate = queue.shift(); candidate; candidate = queue.shift()) {
      if (trialsLeft-- <= 0)
        return nearMiss ?? `the search for values ends after ${MAX_TRIALS} renderings; take fewer fields at a time`;
      const values = withAssignments(found.values, candidate, {});
      const assignments = joined(found.assignments, candidate, values);
      const rendered = await chart.with(assignments).catch((error: unknown) => {
        // A template may well fail on a value that was a wrong guess.
        if (!(error instanceof RenderError)) throw error;
      });
      const verdict = rendered && goal.judge(original, rendered);
      if (!verdict || verdict.unmet.some((each) => each === field || !found.unmet.includes(each))) continue;
      if (verdict.unwanted.length === 0) {
        found = { assignments, values, rendered, unmet: verdict.unmet };
        return undefined;
      }
      queue.splice(TRIALS_AFTER_NEAR_MISS);
      nearMiss ??= `this takes ${describeAssignments(candidate)}, but that also changes ${describeEffects(verdict.unwanted)}`;
    }
    const where = origin.file === origin.rendering?.entry && origin.template ? origin.template : origin.file;
    return (
      nearMiss ??
      `no value of the chart was found that sets this; see its template, ${where}${elsewhere ? `, and ${elsewhere}` : ''}`
    );
  };

  const reasons = new Map<Field, string | undefined>();
  for (const field of goal.fields) if (found.unmet.includes(field)) reasons.set(field, await set(field));
  if (found.unmet.length > 0)
    throw new FieldsNotSet(found.unmet.map((field) => ({ ...field, reason: reasons.get(field) ?? '' })));
  return found.assignments;
}

/** No assignment of the result lies inside another, so each can go to a layer of its own. */
function joined(earlier: readonly Assignment[], later: readonly Assignment[], values: JsonObject): Assignment[] {
  const paths = [...earlier, ...later].map(({ path }) => path).sort((a, b) => a.length - b.length);
  return paths
    .filter((path, index) => !paths.slice(0, index).some((other) => overlaps(other, path)))
    .map((path) => ({ path, value: valueAlong(values, path) }));
}
