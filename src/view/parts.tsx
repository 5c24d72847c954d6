// The small components that the HTML reports and the live page share.
import type { ComponentChildren, VNode } from 'preact';
import type { Count, Label, Tone } from './model.js';
import './visible-text.js';

/** The stylesheet gives each tone a shape as well as a colour. */
export function Badge({ text, tone }: Label): VNode {
  return <span class={`label ${tone}`}>{text}</span>;
}

/** A long path may wrap between its segments. */
export function FieldPath({ path }: { path: string }): VNode {
  return <>{path.split(/(?=[.[])/).flatMap((step) => [<wbr />, step])}</>;
}

export function Counts({ counts }: { counts: readonly Count[] }): VNode {
  return (
    <ul class="counts">
      {counts.map(([count, text, tone]) => (
        <li key={text} class={tone}>
          <b>{count.toLocaleString('en')}</b> {text}
        </li>
      ))}
    </ul>
  );
}

export type Fact = readonly [label: string, value: ComponentChildren];

/** A fact with no value is left out. */
export function Facts({ facts }: { facts: readonly Fact[] }): VNode {
  return <dl class="facts">{facts.flatMap(([name, value]) => (value ? [<dt>{name}</dt>, <dd>{value}</dd>] : []))}</dl>;
}

export function Problems({ texts, tone = 'bad' }: { texts: readonly string[]; tone?: Tone }): VNode | null {
  return texts.length > 0 ? <ul class={`problems ${tone}`}>{items(texts)}</ul> : null;
}

export function TextList({ title, texts }: { title: string; texts: readonly string[] }): VNode | null {
  if (texts.length === 0) return null;
  return (
    <section>
      <h2>{title}</h2>
      <ul>{items(texts)}</ul>
    </section>
  );
}

function items(texts: readonly string[]): VNode[] {
  return texts.map((text) => <li>{text}</li>);
}
