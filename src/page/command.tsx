// A shell command with a button that copies it.
import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { visibleText } from '../view/visible-text.js';

const READY = 'Copy';
const FEEDBACK_MS = 2000;

export function Command({ description, command }: { description: string; command: string }): VNode {
  const [state, setState] = useState(READY);
  useEffect(() => {
    const timer = setTimeout(() => setState(READY), FEEDBACK_MS);
    return () => clearTimeout(timer);
  }, [state]);
  // What is copied is what is shown, so no control character reaches a terminal.
  const copy = (): Promise<void> =>
    navigator.clipboard.writeText(visibleText(command)).then(
      () => setState('Copied'),
      () => setState('Refused'),
    );
  return (
    <fieldset class="command">
      <legend>{description}</legend>
      <code>{command}</code>
      <button type="button" aria-live="polite" onClick={copy}>
        {state}
      </button>
    </fieldset>
  );
}
