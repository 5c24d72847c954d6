// Edits a manifest in its file's text, so that comments, order, quoting and layout stay as they are.
import {
  isCollection,
  isMap,
  isPair,
  isScalar,
  isSeq,
  type Pair,
  type ParsedNode,
  parseAllDocuments,
  type Scalar,
  type YAMLMap,
  type YAMLSeq,
} from 'yaml';
import { type Json, type RawPath, stringifyJson, valueAlong } from '../util/json.js';
import { applyEdit, type Edit, editsBetween } from '../util/json-patch.js';
import { printable } from '../util/text.js';
import { PARSE_OPTIONS, readEach, resolvePlainScalar } from './read.js';
import { writeStyled, writeYaml } from './write.js';

type Collection = YAMLMap.Parsed | YAMLSeq.Parsed;
type Entry = Pair<ParsedNode, ParsedNode | null> | ParsedNode;

/** Returns false for text that only kubectl's looser rules can read, or in which one key hides another. */
export function isEditable(text: string): boolean {
  const isValid = Array.from(parseAllDocuments(text, PARSE_OPTIONS)).every(({ errors }) => errors.length === 0);
  return isValid && Array.from(readEach(text, '')).every((each) => 'value' in each && !each.repeatedKey);
}

/** `index` is into `rootsIn(text)`. Editing an anchor changes its aliases, so the caller must check the result. */
export function editManifest(text: string, index: number, before: Json, after: Json): string {
  return editRoot(text, (edited) => rootsIn(edited)[index], before, after);
}

/** Edits a text that is one list, such as a JSON patch. */
export function editList(text: string, before: Json, after: Json): string {
  const listIn = (edited: string): ParsedNode | undefined =>
    Array.from(parseAllDocuments(edited, PARSE_OPTIONS), ({ contents }) => contents).find(isCollection) ?? undefined;
  return editRoot(text, listIn, before, after);
}

function editRoot(text: string, rootIn: (text: string) => ParsedNode | undefined, before: Json, after: Json): string {
  let [edited, value] = [text, before];
  for (const edit of editsBetween(before, after)) {
    value = applyEdit(value, edit);
    const root = rootIn(edited);
    if (isCollection(root)) edited = new Editor(edited, root, value).apply(edit);
  }
  return edited;
}

class Editor {
  /** `result` is the manifest once the edit is made. */
  constructor(
    private readonly text: string,
    private readonly root: Collection,
    private readonly result: Json,
  ) {}

  apply({ op, path }: Edit): string {
    let parent = this.root;
    for (const [depth, step] of path.slice(0, -1).entries()) {
      const child = nodeOf(entryAt(parent, step));
      // An alias or a merged key is expanded in place, so that its anchor is unchanged.
      if (!isCollection(child) || child.items.length === 0) return this.set(parent, path.slice(0, depth + 1));
      parent = child;
    }
    const entry = entryAt(parent, path.at(-1) ?? '');
    if (op === 'replace') return this.set(parent, path);
    if (op === 'add') return isMap(parent) ? this.set(parent, path) : this.insert(parent, path, entry);
    const hasMerge = isMap(parent) && entryAt(parent, '<<') !== undefined;
    if (entry && parent.items.length > 1 && !hasMerge) return this.remove(parent, entry);
    return path.length > 1 ? this.apply({ op: 'replace', path: path.slice(0, -1) }) : this.text;
  }

  private set(parent: Collection, path: RawPath): string {
    const { text } = this;
    const entry = entryAt(parent, path.at(-1) ?? '');
    if (!entry) return this.insert(parent, path, undefined);
    const [node, value] = [nodeOf(entry), valueAlong(this.result, path) ?? null];
    const isOneLine = typeof value === 'string' ? !value.includes('\n') : typeof value !== 'object';
    if (isOneLine && isScalar(node) && node.source !== '' && !node.type?.startsWith('BLOCK')) {
      const keepsQuotes = typeof value === 'string' && printable(value) === value && node.type !== 'PLAIN';
      const quoted =
        node.type === 'QUOTE_SINGLE' ? `'${String(value).replaceAll("'", "''")}'` : JSON.stringify(String(value));
      return this.splice(node.range[0], node.range[1], keepsQuotes ? quoted : this.inline(value, parent));
    }
    const relined = typeof value === 'string' && isScalar(node) ? this.reline(node, value) : undefined;
    if (relined !== undefined) return relined;
    const [start, end] = [startOf(text, parent, entry), endOf(text, entry)];
    const written = this.render(parent, path, start);
    // A trailing comment is dropped, because it would become part of a block scalar.
    return this.splice(start, written.includes('\n') && !parent.flow ? lineEnd(text, end) : end, written);
  }

  /** Replaces the lines of a literal block, and keeps its header and indentation. Undefined if those do not suit. */
  private reline({ type, source, range: [start, end] }: Scalar.Parsed, value: string): string | undefined {
    const [header, indent] = /^\|[+-]?(?:[ \t][^\n]*)?\r?\n(?=( +)\S)/.exec(this.text.slice(start, end)) ?? [];
    const [body, oldBody] = [value.trimEnd(), source.trimEnd()];
    const hasSameEnds = /^\S/.test(body) && value.slice(body.length) === source.slice(oldBody.length);
    const line = body.replace(/[\n\t]/g, '');
    if (type !== 'BLOCK_LITERAL' || !header || !hasSameEnds || printable(line) !== line) return undefined;
    const last = this.text.slice(0, end).trimEnd().length;
    return this.splice(start + header.length, last, body.replace(/^(?=.)/gm, indent ?? ''));
  }

  /** Inserts before `next`, or at the end if that is undefined. */
  private insert(parent: Collection, path: RawPath, next: Entry | undefined): string {
    const { text } = this;
    const entries: Entry[] = parent.items;
    const previous = entries[(next ? entries.indexOf(next) : entries.length) - 1];
    const start = startOf(text, parent, previous ?? next ?? parent);
    const indent = text.slice(lineStart(text, start), start);
    const isOnOwnLine = !parent.flow || indent.trim() === '';
    const separator = `${parent.flow ? ',' : ''}${isOnOwnLine ? `\n${indent.replace(/\S/g, ' ')}` : ' '}`;
    const written = this.render(parent, path, start);
    if (!previous) return this.splice(start, start, written + separator);
    const end = parent.flow ? endOf(text, previous) : lineEnd(text, endOf(text, previous));
    return this.splice(end, end, separator + written);
  }

  private remove(parent: Collection, entry: Entry): string {
    const { text } = this;
    const entries: Entry[] = parent.items;
    const [previous, next] = [entries[entries.indexOf(entry) - 1], entries[entries.indexOf(entry) + 1]];
    const start = startOf(text, parent, entry);
    if (!parent.flow && text.slice(lineStart(text, start), start).trim() === '') {
      const end = text.indexOf('\n', endOf(text, entry));
      return this.splice(lineStart(text, start), end === -1 ? text.length : end + 1, '');
    }
    if (next) return this.splice(start, startOf(text, parent, next), '');
    return this.splice(previous ? endOf(text, previous) : start, endOf(text, entry), '');
  }

  /** Returns the text of the entry at `path`, indented to start at `offset`. */
  private render(parent: Collection, path: RawPath, offset: number): string {
    const [key, value] = [String(path.at(-1)), valueAlong(this.result, path) ?? null];
    if (parent.flow) return `${isMap(parent) ? `${this.inline(key, parent)}: ` : ''}${this.inline(value, parent)}`;
    const indentsLists = !/^( *)[^\s#-][^\n]*:\r?\n\1- /m.test(this.text);
    const block = writeStyled(isMap(parent) ? Object.fromEntries([[key, value]]) : [value], indentsLists);
    return block.replace(/\n$/, '').replace(/\n(?=[^\n])/g, `\n${' '.repeat(columnOf(this.text, offset))}`);
  }

  private inline(value: Json, parent: Collection): string {
    const [first] = this.root.items;
    const isJson = this.root.flow && (!isPair(first) || this.text[first.key.range[0]] === '"');
    const plain = typeof value === 'object' || isJson ? '' : writeYaml(value).trimEnd();
    const isSafe = plain !== '' && !plain.includes('\n') && !(parent.flow && /[,[\]{}]/.test(plain));
    return isSafe ? plain : printable(stringifyJson(value));
  }

  private splice(start: number, end: number, replacement: string): string {
    const { text } = this;
    return (
      text.slice(0, start) +
      (text.includes('\r\n') ? replacement.replaceAll('\n', '\r\n') : replacement) +
      text.slice(end)
    );
  }
}

/** Returns the root node of each manifest. A List contributes its items. */
export function rootsIn(text: string): ParsedNode[] {
  const itemsOf = (node: ParsedNode | null): ParsedNode[] => {
    const items = isMap(node) && String(node.get('kind')).endsWith('List') ? nodeOf(entryAt(node, 'items')) : undefined;
    return isSeq(items) ? items.items.flatMap(itemsOf) : isMap(node) ? [node] : [];
  };
  return Array.from(parseAllDocuments(text, PARSE_OPTIONS)).flatMap(({ contents }) => itemsOf(contents));
}

export function entryAt(node: Collection, step: string | number): Entry | undefined {
  if (isSeq(node)) return node.items[Number(step)];
  return node.items.find(
    ({ key }) => isScalar(key) && String(key.type === 'PLAIN' ? resolvePlainScalar(key.source) : key.source) === step,
  );
}

export function nodeOf(entry: Entry | undefined): ParsedNode | undefined {
  return (isPair(entry) ? entry.value : entry) ?? undefined;
}

/** Returns the offset of the entry's key, or of a list item's dash. */
function startOf(text: string, parent: Collection, entry: Entry): number {
  if (isPair(entry)) return entry.key.range[0];
  const [start] = entry.range;
  if (parent.flow) return start;
  const column = columnOf(text, parent.range[0]);
  let at = lineStart(text, start) + column;
  while (at > parent.range[0] && (at >= start || text[at] !== '-')) at = lineStart(text, at - column - 1) + column;
  return at;
}

/** Returns the offset at which the entry ends, not counting trailing comments. */
export function endOf(text: string, entry: Entry): number {
  if (isPair(entry)) return endOf(text, entry.value ?? entry.key);
  const last = isCollection(entry) && !entry.flow ? (entry.items.at(-1) as Entry | undefined) : undefined;
  return last ? endOf(text, last) : text.slice(0, entry.range[1]).trimEnd().length;
}

function lineStart(text: string, offset: number): number {
  return offset <= 0 ? 0 : text.lastIndexOf('\n', offset - 1) + 1;
}

/** Returns the offset just before the line break. */
function lineEnd(text: string, offset: number): number {
  return offset + text.slice(offset).search(/\r?\n|$/);
}

export function columnOf(text: string, offset: number): number {
  return offset - lineStart(text, offset);
}
