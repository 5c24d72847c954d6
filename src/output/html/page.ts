// The content of an HTML report.
import { type Json, stringifyJson } from '../../util/json.js';
import type { Count, Label, Matrix } from '../../view/model.js';

export type { FieldRow, Label, ObjectRow } from '../../view/model.js';

/** The content of a page as plain text, which `renderPage` escapes. */
export interface Page {
  title: string;
  headline: Label;
  summary: string;
  /** Zero counts are omitted, except the first. */
  counts: Count[];
  facts: [label: string, value: string][];
  /** Errors and reasons, shown at the top. */
  problems: string[];
  matrices: Matrix[];
  lists: { title: string; items: string[] }[];
  /** Sections that start collapsed. */
  attachments?: { title: string; text: string }[];
}

/** Formats a value. Multi-line strings keep their lines, so that two versions can be read side by side. */
export function displayed(value: Json | undefined): string {
  if (value === undefined) return '(unset)';
  return typeof value === 'string' && value.includes('\n') ? value : stringifyJson(value, 2);
}

/** Formats a value that is known to differ from `other`. */
export function displayedBeside(value: Json | undefined, other: Json | undefined): string {
  return displayed(value) + (displayed(value) === displayed(other) ? '\n(differs where it is masked)' : '');
}

/** Any error makes the result "incomplete", whatever was found. */
export function headlineFor(errors: number, found: string | undefined, whenClean: string): Label {
  if (errors > 0) return { text: 'incomplete', tone: 'warn' };
  return found ? { text: found, tone: 'bad' } : { text: whenClean, tone: 'good' };
}
