// What the shared components show, as plain text.

export type Tone = 'good' | 'bad' | 'warn' | 'info' | 'muted';

export interface Label {
  text: string;
  tone: Tone;
}

export type Count = [count: number, label: string, tone: Tone];

export interface FieldRow {
  path: string;
  note?: string;
  /** One value per column. It is empty if there is nothing to compare. */
  values: string[];
  isExpected?: boolean;
}

export interface ObjectRow {
  name: string;
  note?: string;
  /** One label per column. */
  cells: Label[];
  fields: FieldRow[];
  /** True if nothing is unexpected. Such rows are hidden by default. */
  isQuiet?: boolean;
}

export interface Matrix {
  title: string;
  /** The heading of the first column. */
  subject: string;
  columns: string[];
  rows: ObjectRow[];
}
