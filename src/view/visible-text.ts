// Preact keeps users' text from becoming markup. This also keeps it from hiding or reordering what is around it, by
// spelling out control and bidirectional characters in every element, so that no component can forget to.
import { options } from 'preact';
import { printable } from '../util/text.js';

const TEXT_PROPS = ['children', 'title', 'aria-label', 'data-label'];

options.vnode = ({ props }) => {
  if (typeof props !== 'object') return;
  const named = props as Record<string, unknown>;
  for (const name of TEXT_PROPS) if (name in named) named[name] = visible(named[name]);
};

function visible(content: unknown): unknown {
  if (Array.isArray(content)) return content.map(visible);
  return typeof content === 'string' ? visibleText(content) : content;
}

export function visibleText(text: string): string {
  return text.replace(/[^\n\t]+/g, printable);
}
