// The two-way difference between canonical forms. Apart from nulls and the order of sets, it is empty exactly when
// their hashes are equal.
import {
  type Branch,
  childOf,
  eachChild,
  type Form,
  formAt,
  isBranch,
  isUnknown,
  type KeyedList,
  sizeOf,
} from './form.js';
import { serialise } from './hash.js';
import { type Path, type Step, stepId } from './path.js';

export interface Change {
  path: Path;
  /** `reordered` applies to the keyed list at `path`. Its items report their own changes. */
  type: 'added' | 'removed' | 'altered' | 'reordered';
}

export function diff(from: Form | undefined, to: Form | undefined): Change[] {
  const changes: Change[] = [];
  const path: Step[] = [];

  const visit = (step: Step, before: Form | undefined, after: Form | undefined): void => {
    if (before === after) return;
    path.push(step);
    compare(before, after);
    path.pop();
  };

  const compare = (before: Form | undefined, after: Form | undefined): void => {
    if (!canDescend(before, after, path.at(-1))) {
      const type = before === undefined ? 'added' : after === undefined ? 'removed' : 'altered';
      changes.push({ path: [...path], type });
      return;
    }
    if (isSameSet(before, after)) return;
    if (isBranch(after)) {
      eachChild(after, (step, child) => {
        const earlier = storedAs(before, step, child);
        visit(step, earlier, child === null ? storedAs(after, step, earlier) : child);
      });
    }
    if (!isBranch(before)) return;
    eachChild(before, (step, child) => {
      if (childOf(after, step) === undefined) visit(step, child, storedAs(after, step, child));
    });
    if (before.type === 'keyed' && isBranch(after) && after.type === 'keyed' && isReordered(before, after)) {
      changes.push({ path: [...path], type: 'reordered' });
    }
  };

  if (from !== to) compare(from, to);
  return changes;
}

/** For two versions of one manifest. A value that is unknown in both is no difference between them. */
export function knownDiff(from: Form | undefined, to: Form | undefined): Change[] {
  return diff(from, to).filter(({ path }) => !isUnknown(formAt(from, path)) || !isUnknown(formAt(to, path)));
}

/** Returns the child at `step`. If it was written as null, and may have been stored as `other`, returns that instead. */
function storedAs(parent: Form | undefined, step: Step, other: Form | undefined): Form | undefined {
  const child = childOf(parent, step);
  if (child != null || !isBranch(parent)) return child;
  if (parent.type === 'sequence') return child === null && parent.isNullEmpty && other === '' ? other : child;
  const zero = parent.type === 'fields' && typeof step === 'string' ? parent.nulls?.get(step) : undefined;
  return zero === other || (isBranch(zero) && isBranch(other) && other.type === 'fields') ? zero : child;
}

function isSameSet(before: Form | undefined, after: Form | undefined): boolean {
  if (!isBranch(before) || !isBranch(after) || before.type !== 'sequence' || after.type !== 'sequence') return false;
  if (!before.unordered || !after.unordered || before.items.length !== after.items.length) return false;
  const [first, second] = [before, after].map(({ items }) => items.map(serialise).sort().join());
  return first === second;
}

function canDescend(before: Form | undefined, after: Form | undefined, step: Step | undefined): boolean {
  if (isBranch(before) && isBranch(after)) return before.type === after.type;
  if (before !== undefined && after !== undefined) return false;
  const present = before ?? after;
  return typeof step === 'string' && isBranch(present) && isReportedByChild(present);
}

/** The first label or env var is reported by name, like any later one. */
function isReportedByChild(branch: Branch): boolean {
  return sizeOf(branch) > 0 && (branch.type !== 'fields' || branch.implied);
}

function isReordered(before: KeyedList, after: KeyedList): boolean {
  if (before.order.length < 2 || after.order.every((id, index) => id === before.order[index])) return false;
  const shared = (list: KeyedList, other: KeyedList): string[] => {
    const ids = new Set(other.order);
    return list.order.filter((id) => ids.has(id));
  };
  const expected = shared(before, after);
  return shared(after, before).some((id, index) => id !== expected[index]);
}

/** Indexes changes by path, so that looking up one path does not scan all of them. */
export interface ChangeTree {
  /** Keyed by `stepId`. Undefined in a leaf, to save memory. */
  children: Map<string, ChangeTree> | undefined;
  differs: boolean;
  differsBelow: boolean;
  reordered: boolean;
}

export function treeOf(changes: readonly Change[]): ChangeTree {
  const newNode = (): ChangeTree => ({ children: undefined, differs: false, differsBelow: false, reordered: false });
  const root = newNode();
  for (const { path, type } of changes) {
    let node = root;
    for (const step of path) {
      const id = stepId(step);
      node.children ??= new Map();
      let child = node.children.get(id);
      if (!child) {
        child = newNode();
        node.children.set(id, child);
      }
      node.differsBelow ||= type !== 'reordered';
      node = child;
    }
    if (type === 'reordered') node.reordered = true;
    else node.differs = true;
  }
  return root;
}

/** Returns true if there is a change at, above or below `path`. A reordering does not touch the list's items. */
export function touches(root: ChangeTree, path: Path): boolean {
  let node: ChangeTree | undefined = root;
  for (const step of path) {
    if (node.differs) return true;
    node = node.children?.get(stepId(step));
    if (!node) return false;
  }
  return node.differs || node.differsBelow || node.reordered;
}

export function subtreeAt(root: ChangeTree, path: Path): ChangeTree | undefined {
  return path.reduce<ChangeTree | undefined>((node, step) => node?.children?.get(stepId(step)), root);
}
