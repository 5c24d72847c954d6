// Writes the two sides of an inspection as aligned YAML. It marks what the comparison found, and compares nothing anew.

import { diffArrays } from 'diff';
import { basisOf } from '../../baseline/declared.js';
import { type ChangeTree, diff, subtreeAt, touches, treeOf } from '../../compare/diff.js';
import { childrenOf, type Fields, type Form, isBranch, sizeOf } from '../../compare/form.js';
import { maskedValue } from '../../compare/mask.js';
import { formatPath, type Path, type Step, stepId } from '../../compare/path.js';
import type { Catalog } from '../../compare/schema/catalog.js';
import type { Inspection } from '../../drift/inspect.js';
import { LAST_APPLIED_ANNOTATION } from '../../kube/annotations.js';
import type { ObjectKey } from '../../kube/key.js';
import { isObject, type Json, valueAt } from '../../util/json.js';
import { MASK } from '../../util/redact.js';
import { writeYaml } from '../../yaml/write.js';
import type { LinePair, ObjectDetail } from '../api.js';

const MAX_LINES = 5000;
/** Texts that are further apart than this are put side by side as they are. */
const MAX_EDITS = 500;

/** A form tells list items apart, and its masked value is what is shown. */
interface Node {
  form: Form;
  masked: Json;
}

type Pair = [git: Node | undefined, live: Node | undefined];

interface Rules {
  drift: ChangeTree;
  isShown(path: Path): boolean;
  /** True if the live value may be a secret, whatever it looks like. */
  isHidden(path: Path): boolean;
}

/**
 * Only Git's manifest says which values come from a Secret. So a value that does not differ is shown only if Git has it,
 * and nothing is shown of the live object that `diff` would not print.
 */
export function sideBySide(inspection: Inspection, catalog: Catalog): Pick<ObjectDetail, 'lines' | 'problem'> {
  const { key, declared, evidence, object, changes, tolerated = [], lineage, basis } = inspection;
  const isGit = declared !== undefined && basisOf(declared) === 'rendered' && !lineage;
  if (!evidence || !declared) {
    if (object) return { lines: [], problem: 'It was not compared with a manifest, so its content is not shown.' };
    if (!isGit || basis === 'none') return { lines: [], problem: 'It is not in the cluster, and Git has no manifest.' };
    const git = nodeOf(key, catalog.formOf(declared.manifest), undefined);
    const drift = treeOf(inspection.finding ? [{ path: [], type: 'removed' }] : []);
    return limited(linesOf([git, undefined], [], { drift, isShown: () => true, isHidden: () => false }));
  }

  const ours = evidence.catalog.formOf(declared.manifest);
  const git = nodeOf(key, evidence.git, evidence.declared.manifest === declared.manifest ? undefined : ours);
  const live = nodeOf(key, evidence.live, basisOf(declared) === 'recorded' ? undefined : ours);
  const listed = new Map(tolerated.map((each) => [each.path, each.live]));
  const drift = treeOf(changes);
  const others = diff(evidence.git, evidence.live).filter(({ path }) => !touches(drift, path));
  const hidden = treeOf(others.filter(({ path }) => listed.get(formatPath(path)) === undefined));
  const shown = treeOf([...changes, ...others.filter(({ path }) => listed.has(formatPath(path)))]);
  const isWritten = (path: Path): boolean => evidence.writtenInGit(path).some((value) => value !== undefined);
  const lines = linesOf([git, live], [], {
    drift,
    isShown: (path) => touches(shown, path) || isKeyOfItem(path) || (isGit && isWritten(path)),
    isHidden: (path) => subtreeAt(hidden, path)?.differs === true,
  });
  return limited(lines, isGit ? undefined : 'Only the fields that differ are shown, because the baseline is not Git.');
}

function limited(lines: LinePair[], problem?: string): Pick<ObjectDetail, 'lines' | 'problem'> {
  if (lines.length <= MAX_LINES) return { lines, problem };
  return {
    lines: lines.slice(0, MAX_LINES),
    problem: `Only the first ${MAX_LINES} of ${lines.length} lines are shown.`,
  };
}

function nodeOf(key: ObjectKey, form: Fields, git: Fields | undefined): Node {
  return { form, masked: maskedValue(key, form, { path: [], type: 'altered' }, git) ?? null };
}

/** Returns true for a field that names its list item, as a container's name does. */
function isKeyOfItem(path: Path): boolean {
  const [item, field] = [path.at(-2), path.at(-1)];
  return typeof item === 'object' && item.key.some(([name]) => name === field);
}

/** Returns the lines of the value at `path`, with its key or its dash. */
function linesOf(pair: Pair, path: Path, rules: Rules): LinePair[] {
  const step = path.at(-1);
  const node = subtreeAt(rules.drift, path);
  const isBelowDrift = touches(rules.drift, path) && (!node || node.differs);
  const isWhole = step === LAST_APPLIED_ANNOTATION || rules.isHidden(path);
  const forms = pair.flatMap((each) => (each ? [each.form] : []));
  const filled = forms.filter(isBranch).find((branch) => sizeOf(branch) > 0);
  if (isWhole || !forms.every((form) => isBranch(form) && form.type === filled?.type)) {
    const [git = [], live = []] = pair.map((each, side) => {
      const isMasked = step === LAST_APPLIED_ANNOTATION || (isWhole && side === 1);
      return each && yamlOf(step, isMasked ? MASK : each.masked);
    });
    return aligned(git, live, isBelowDrift);
  }

  const inner = childPairs(pair, node?.reordered === true).flatMap(([child, children]) =>
    rules.isShown([...path, child]) || node?.reordered ? linesOf(children, [...path, child], rules) : [],
  );
  if (step === undefined || inner.length === 0) return inner;
  if (typeof step !== 'string') return indented(inner, '- ');
  const title = (yamlOf(step, 0).at(0) ?? '').replace(/ 0$/, '');
  const isDrift = isBelowDrift || node?.reordered || undefined;
  return [{ git: pair[0] && title, live: pair[1] && title, isDrift }, ...indented(inner, '  ')];
}

/** Pairs the children by their keys. The items of a reordered list keep the order of their own side. */
function childPairs([git, live]: Pair, isReordered: boolean): [Step, Pair][] {
  const pairs = new Map<string, [Step, Pair]>();
  for (const [side, parent] of [git, live].entries()) {
    if (!parent || !isBranch(parent.form)) continue;
    const { masked } = parent;
    let index = 0;
    for (const [step, form] of childrenOf(parent.form)) {
      const value = isObject(masked) ? valueAt(masked, String(step)) : Array.isArray(masked) ? masked[index] : MASK;
      const known = pairs.get(stepId(step));
      const isInPlace = !isReordered || (typeof known?.[0] === 'object' && known[0].index === index);
      const id = isInPlace || side === 0 ? stepId(step) : `live ${stepId(step)}`;
      const entry = pairs.get(id) ?? [step, [undefined, undefined]];
      entry[1][side] = { form, masked: value ?? null };
      pairs.set(id, entry);
      index++;
    }
  }
  return [...pairs.values()];
}

function yamlOf(step: Step | undefined, value: Json): string[] {
  const wrapped = step === undefined ? value : typeof step === 'string' ? { [step]: value } : [value];
  return writeYaml(wrapped).replace(/\n$/, '').split('\n');
}

/** `lead` goes before the first line of each side. */
function indented(lines: readonly LinePair[], lead: string): LinePair[] {
  const [firstGit, firstLive] = (['git', 'live'] as const).map((side) =>
    lines.findIndex((line) => line[side] !== undefined),
  );
  const shift = (text: string | undefined, isFirst: boolean): string | undefined =>
    text === undefined ? undefined : (isFirst ? lead : '  ') + text;
  return lines.map(({ git, live, isDrift }, index) => ({
    git: shift(git, index === firstGit),
    live: shift(live, index === firstLive),
    isDrift,
  }));
}

/** Within a text of several lines, only those that differ are marked, unless masks hide where it differs. */
function aligned(git: string[], live: string[], isDrift: boolean): LinePair[] {
  const beside = (left: string[], right: string[], isMarked: boolean): LinePair[] =>
    Array.from({ length: Math.max(left.length, right.length) }, (_, index) => ({
      git: left[index],
      live: right[index],
      isDrift: isMarked || undefined,
    }));
  const parts = diffArrays(git, live, { maxEditLength: MAX_EDITS });
  if (!parts?.some(({ added, removed }) => added || removed)) return beside(git, live, isDrift);
  return parts.flatMap(({ value, added, removed }, index) => {
    if (!added && !removed) return beside(value, value, false);
    if (added) return parts[index - 1]?.removed ? [] : beside([], value, isDrift);
    const next = parts[index + 1];
    return beside(value, next?.added ? next.value : [], isDrift);
  });
}
