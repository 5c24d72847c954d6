// The small parts that the page's views have in common.
import type { ComponentChildren, VNode } from 'preact';
import { describeObject, type ResourceName } from '../kube/key.js';
import { formatAge } from '../util/text.js';
import { type Address, currentAddress, filtered, go, Link, opened } from './address.js';
import type { Answer } from './answer.js';

export function Time({ time }: { time: string | number }): VNode {
  const date = new Date(time);
  // A time in an annotation or a log is whatever somebody wrote there.
  if (Number.isNaN(date.getTime())) return <span>{time}</span>;
  const ahead = date.getTime() - Date.now();
  const age = formatAge(Math.abs(ahead));
  return (
    <time dateTime={date.toISOString()} title={date.toLocaleString()}>
      {Math.abs(ahead) < 5000 ? 'just now' : ahead > 0 ? `in ${age}` : `${age} ago`}
    </time>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <b>{title}</b>
      {children && <p>{children}</p>}
    </div>
  );
}

/** Shows an answer, or else that it is on its way or has failed. */
export function Loaded<T>({ answer, children }: { answer: Answer<T>; children(data: T): ComponentChildren }): VNode {
  const { data, error, isLoading } = answer;
  return (
    <div aria-busy={isLoading}>
      {error && (
        <p class={`notice bad ${data ? 'outdated' : ''}`} role="alert">
          <b>{data ? 'This could not be updated:' : 'This could not be loaded:'}</b> {error}
        </p>
      )}
      {data ? children(data) : !error && <Empty title="Loading…" />}
    </div>
  );
}

interface ChoiceProps {
  label: string;
  name: keyof Address;
  /** Each is a value, or a value and its text. */
  options: readonly (string | readonly [value: string, text: string])[];
  /** The text for no choice. */
  unset?: string;
}

export function Choice({ label, name, options, unset = 'All' }: ChoiceProps): VNode {
  const chosen = currentAddress()[name] ?? '';
  const pairs = options.map((option) => (typeof option === 'string' ? [option, option] : option));
  // A filter that is in force stays visible, even if nothing has its value any more.
  if (chosen && !pairs.some(([value]) => value === chosen)) pairs.unshift([chosen, chosen]);
  return (
    <label class="control">
      <span>{label}</span>
      <select
        aria-label={label}
        value={chosen}
        onChange={({ currentTarget }) => go(filtered({ [name]: currentTarget.value }))}
      >
        <option value="">{unset}</option>
        {pairs.map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

export function Search({ label, hint }: { label: string; hint: string }): VNode {
  const { q = '' } = currentAddress();
  // Only the first letter makes a step in the browser's history.
  const search = (text: string): void => go(filtered({ q: text }), q ? 'replaceState' : 'pushState');
  return (
    <label class="control search">
      <span>{label}</span>
      <input
        type="search"
        value={q}
        placeholder={hint}
        aria-keyshortcuts="/"
        onInput={({ currentTarget }) => search(currentTarget.value)}
      />
    </label>
  );
}

export function Section({ title, aside, children }: SectionProps): VNode {
  return (
    <section>
      <div class="heading">
        <h2>{title}</h2>
        {aside}
      </div>
      {children}
    </section>
  );
}

interface SectionProps {
  title: string;
  aside?: ComponentChildren;
  children: ComponentChildren;
}

/** An object that the server does not know has no id, and gets no link. */
export function ObjectLink({ resource, cluster, id }: { resource: ResourceName; cluster: string; id?: string }): VNode {
  const name = describeObject(resource);
  return id ? <Link to={opened({ cluster, id })}>{name}</Link> : <span>{name}</span>;
}
