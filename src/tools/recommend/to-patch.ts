// Turns recommendations into a patch for the Git repository.

import type { Declared } from '../../baseline/declared.js';
import type { DesiredState } from '../../baseline/desired-state.js';
import { SIDES } from '../../compare/containers.js';
import { writtenPath } from '../../compare/locate.js';
import { describeObject, objectId } from '../../kube/key.js';
import { amountOf, RESOURCES } from '../../kube/quantity.js';
import { FieldsNotSet } from '../../recovery/patch-job.js';
import { fileToEdit, ManualEditRequired, patchSource, type Wanted } from '../../recovery/source-patch.js';
import { groupBy } from '../../util/collections.js';
import { DisplayableError } from '../../util/errors.js';
import type { Json, JsonObject } from '../../util/json.js';
import { applyEdit, type Edit } from '../../util/json-patch.js';
import type { Advised } from './recommend.js';

/** `left` lists what the patch omits, and why. */
export async function patchFrom(
  advised: readonly Advised[],
  { baseline, catalog }: DesiredState,
): Promise<{ patch: string; left: string[]; notes: string[] }> {
  const wanted = advised.flatMap((each) => [
    ...edited(each.subject.declared, resourceEdits(each)),
    ...edited(each.subject.autoscaler, boundEdits(each)),
  ]);
  if (new Set(wanted.map(({ declared }) => declared.source.location)).size > 1) {
    throw new DisplayableError(
      'a patch is for one repository, and these workloads are in several; pick one, or pass -n',
    );
  }

  const result = { patch: '', left: [] as string[], notes: [] as string[] };
  const leave = ({ declared }: Wanted, { message }: Error): void =>
    void result.left.push(`${describeObject(declared.key)} is not in the patch: ${message}`);
  const add = async (group: [Wanted, ...Wanted[]]): Promise<void> => {
    try {
      const { patch, notes } = await patchSource(baseline, group, catalog);
      result.patch += patch;
      result.notes.push(...notes);
    } catch (error) {
      if (!(error instanceof ManualEditRequired)) throw error;
      // One workload whose resources a chart fixes does not keep the chart's others out of the patch.
      const unset = error instanceof FieldsNotSet ? groupBy(error.fields, ({ key }) => objectId(key)) : undefined;
      const [next, ...rest] = group.filter((each) => {
        const fields = unset?.get(objectId(each.declared.key));
        if (!unset || fields) leave(each, fields ? new FieldsNotSet(fields) : error);
        return unset && !fields;
      });
      if (next) await add([next, ...rest]);
    }
  };
  for (const group of groupBy(wanted, ({ declared }) => fileToEdit(declared) ?? '').values()) await add(group);
  return result;
}

function edited(declared: Declared | undefined, edits: readonly Edit[]): Wanted[] {
  if (!declared || edits.length === 0) return [];
  return [{ declared, manifest: edits.reduce<Json>(applyEdit, declared.manifest) as JsonObject }];
}

function resourceEdits({ subject, advice }: Advised): Edit[] {
  return subject.containers.flatMap(({ path }, index) =>
    RESOURCES.flatMap((resource) => {
      const { git, recommended } = advice.containers[index]?.[resource] ?? {};
      const amount = (text: string | undefined): number => amountOf(resource, text) ?? Number.NaN;
      // The API server rejects a limit below the request, so a limit with no recommendation may have to be raised.
      const raised = amount(git?.limits) < amount(recommended?.requests) ? recommended?.requests : undefined;
      const values = { requests: recommended?.requests, limits: recommended?.limits ?? raised };
      return SIDES.filter((side) => values[side] && amount(values[side]) !== amount(git?.[side])).map(
        (side): Edit => ({
          op: 'add',
          path: [...writtenPath(subject.form, path), 'resources', side, resource],
          value: values[side],
        }),
      );
    }),
  );
}

function boundEdits({ advice: { autoscaler } }: Advised): Edit[] {
  return (['minReplicas', 'maxReplicas'] as const).flatMap((field): Edit[] => {
    const value = autoscaler?.recommended?.[field];
    return value === undefined || value === autoscaler?.git[field] ? [] : [{ op: 'add', path: ['spec', field], value }];
  });
}
