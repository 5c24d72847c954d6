// Says how the merge changes each object, and which guardrails it newly violates. It does no I/O.

import { isDeepStrictEqual } from 'node:util';
import { type Anchor, anchorIn } from '../../baseline/anchor.js';
import { type Declared, placeOfField, renderingOf } from '../../baseline/declared.js';
import { type Change, diff } from '../../compare/diff.js';
import { containsUnknown, type Fields, formAt } from '../../compare/form.js';
import { serialise } from '../../compare/hash.js';
import { maskedValue } from '../../compare/mask.js';
import { formatPath, type Path } from '../../compare/path.js';
import type { Catalog } from '../../compare/schema/catalog.js';
import { newOrWorse, reported, type Violation, violationsIn } from '../../guardrails/evaluate.js';
import { resourceOf } from '../../kube/key.js';
import { guardrailsFor } from '../../policy/guardrail.js';
import type { Place } from '../../util/errors.js';
import type { Pair } from './pairs.js';
import type { FieldChange, NewViolation, ObjectChange, Subject } from './report.js';
import type { Side, Sides } from './side.js';

export class Comparer {
  private readonly anchors: Record<'before' | 'after', Anchor | undefined>;

  constructor(
    private readonly sides: Sides,
    private readonly catalog: Catalog,
    checkout: string,
    private readonly changedFiles: ReadonlySet<string>,
  ) {
    const anchorOf = (side: Side | undefined): Anchor | undefined => side && anchorIn(side.desired, checkout);
    this.anchors = { before: anchorOf(sides.before), after: anchorOf(sides.after) };
  }

  /** Returns undefined if the object stays as it is. */
  changeOf(pair: Pair): ObjectChange | undefined {
    const { key, before, after } = pair;
    if (!before || !after) return { ...this.subjectOf(pair), status: after ? 'added' : 'removed', changes: [] };
    const changes = isDeepStrictEqual(before.manifest, after.manifest) ? [] : this.fieldChanges(pair, before, after);
    if (changes.length > 0) return { ...this.subjectOf(pair), status: 'changed', changes };
    if (!containsUnknown(after.manifest)) return undefined;
    const subject = this.subjectOf({ key, after });
    return this.changedFiles.has(subject.file ?? '') ? { ...subject, status: 'may-change', changes } : undefined;
  }

  newViolations(pair: Pair): NewViolation[] {
    const { key, before, after } = pair;
    const guardrails = this.sides.after?.desired.guardrails ?? [];
    const violationsOf = (declared: Declared | undefined): Violation[] => {
      const matching = declared ? guardrailsFor(guardrails, key, declared.manifest) : [];
      if (!declared || matching.length === 0) return [];
      return violationsIn(key, this.catalog.formOf(declared.manifest), matching, this.catalog);
    };
    const found = violationsOf(after);
    if (!after || found.length === 0) return [];
    const form = this.catalog.formOf(after.manifest);
    return newOrWorse(violationsOf(before), found).map((each) => ({
      ...this.subjectOf(pair),
      ...reported(each, this.placeOf(pair, form, each.path)),
    }));
  }

  subjectOf({ key, before, after }: Pair): Subject {
    const [name, declared] = after ? (['after', after] as const) : (['before', before] as const);
    return {
      resource: resourceOf(key),
      entry: this.sides.entry,
      app: this.sides[name]?.desired.apps.named(declared?.source.name)?.id,
      renderedBy: declared && renderingOf(declared)?.entry,
      ...this.anchors[name]?.(declared),
    };
  }

  /** `form` is that of the object after the merge, or before it if it is removed. */
  placeOf({ before, after }: Pair, form: Fields, path: Path): Place | undefined {
    const declared = after ?? before;
    return declared && this.anchors[after ? 'after' : 'before']?.(declared, placeOfField(declared, form, path));
  }

  private fieldChanges(pair: Pair, before: Declared, after: Declared): FieldChange[] {
    const [from, to] = [this.catalog.formOf(before.manifest), this.catalog.formOf(after.manifest)];
    const changes = knownChanges(from, to).map((change) => ({
      path: formatPath(change.path),
      base: maskedValue(pair.key, from, change, to),
      merged: maskedValue(pair.key, to, change, from),
      ...this.placeOf(pair, to, change.path),
    }));
    // A form leaves out the API version, in which the cluster does not differ from Git, but one commit may from another.
    const [base, merged] = [before.manifest.apiVersion, after.manifest.apiVersion];
    const version = { path: 'apiVersion', base, merged, ...this.placeOf(pair, to, ['apiVersion']) };
    return base === merged ? changes : [version, ...changes];
  }
}

/** An unknown value equals nothing, but one that is unknown on both sides is no sign of a change. */
export function knownChanges(from: Fields, to: Fields): Change[] {
  return diff(from, to).filter(({ path }) => serialise(formAt(from, path)) !== serialise(formAt(to, path)));
}
