// An object's baseline and live YAML beside each other, with the lines of drift marked.
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { LinePair } from '../ui/api.js';
import { counted } from './labels.js';
import { Section } from './widgets.js';

/** How many lines are shown around a line of drift. */
const CONTEXT = 4;
/** An object that is no longer than this is never folded. */
const SHORT = 30;
const MAX_SHOWN = 1000;

/** A run of hidden lines is replaced by its length. */
export function folded(lines: readonly LinePair[]): (LinePair | number)[] {
  if (lines.length <= SHORT) return [...lines];
  const hasDrift = lines.some(({ isDrift }) => isDrift);
  const isWanted = (index: number): boolean =>
    hasDrift
      ? lines.slice(Math.max(index - CONTEXT, 0), index + CONTEXT + 1).some(({ isDrift }) => isDrift)
      : index < SHORT;
  const rows: (LinePair | number)[] = [];
  for (const [index, line] of lines.entries()) {
    const last = rows.at(-1);
    if (rows.length < MAX_SHOWN && isWanted(index)) rows.push(line);
    else if (typeof last === 'number') rows[rows.length - 1] = last + 1;
    else rows.push(1);
  }
  return rows;
}

export function SideBySide({ lines, baseline }: { lines: readonly LinePair[]; baseline: string }): VNode {
  const [isWhole, setWhole] = useState(false);
  const brief = folded(lines);
  const toggle = brief.some((row) => typeof row === 'number') && (
    <label>
      <input type="checkbox" checked={isWhole} onChange={() => setWhole(!isWhole)} /> Show all{' '}
      {counted(lines.length, 'line')}
    </label>
  );
  return (
    <Section title="Side by side" aside={toggle}>
      <div class="frame">
        <table class="sides" aria-label="Side by side">
          <thead>
            <tr>
              <th scope="col">{baseline}</th>
              <th scope="col">Live</th>
            </tr>
          </thead>
          <tbody>
            {(isWhole ? lines : brief).map((row) =>
              typeof row === 'number' ? (
                <tr class="fold">
                  <td colSpan={2}>{counted(row, 'line')} not shown</td>
                </tr>
              ) : (
                <Line {...row} />
              ),
            )}
          </tbody>
        </table>
      </div>
    </Section>
  );
}

function Line({ git, live, isDrift }: LinePair): VNode {
  const side = (text: string | undefined, Mark: 'del' | 'ins', tone: string): VNode =>
    text === undefined ? (
      <td class="absent" />
    ) : isDrift ? (
      <td class={tone}>
        <Mark>{text}</Mark>
      </td>
    ) : (
      <td>{text}</td>
    );
  return (
    <tr class={isDrift ? 'drift' : git === live ? 'same' : 'tolerated'}>
      {side(git, 'del', 'good')}
      {side(live, 'ins', 'bad')}
    </tr>
  );
}
