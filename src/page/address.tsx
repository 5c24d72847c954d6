// The page's whole state is the query of its address, so a view can be bookmarked, and back and forward work.
import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { ObjectQuery, ObjectRef } from '../ui/api.js';

/** `object` is the id of the open object, and `on` is its cluster. */
type Key = Exclude<keyof ObjectQuery, 'limit'> | 'view' | 'team' | 'range' | 'object' | 'on' | 'theme' | 'apps';
export type Address = Partial<Record<Key, string>>;

export function currentAddress(): Address {
  return Object.fromEntries([...new URLSearchParams(location.search)].filter(([, value]) => value));
}

export function useAddress(): Address {
  const [, setSearch] = useState(location.search);
  useEffect(() => {
    const update = (): void => setSearch(location.search);
    addEventListener('popstate', update);
    return () => removeEventListener('popstate', update);
  }, []);
  return currentAddress();
}

/** Leaves out what is empty. */
export function queryOf(values: object): string {
  const entries = Object.entries(values).flatMap(([key, value]) => (value ? [[key, String(value)]] : []));
  return entries.length > 0 ? `?${new URLSearchParams(entries)}` : '';
}

function hrefOf(address: Address): string {
  return location.pathname + queryOf(address);
}

export function go(address: Address, how: 'pushState' | 'replaceState' = 'pushState'): void {
  const isOtherView = address.view !== currentAddress().view;
  if (hrefOf(address) === location.pathname + location.search) return;
  history[how](null, '', hrefOf(address));
  dispatchEvent(new PopStateEvent('popstate'));
  if (isOtherView) scrollTo(0, 0);
}

/** The current view with other filters, from its first page. */
export function filtered(changes: Address): Address {
  return { ...currentAddress(), offset: undefined, ...changes };
}

/** A view with no filters but these. */
export function fresh(address: Address): Address {
  return { ...address, theme: currentAddress().theme };
}

export function opened({ cluster, id }: ObjectRef): Address {
  return { ...currentAddress(), object: id, on: cluster };
}

interface LinkProps {
  to: Address;
  children: ComponentChildren;
  class?: string;
  isCurrent?: boolean;
  isDisabled?: boolean;
}

export function Link({ to, children, class: name, isCurrent, isDisabled }: LinkProps): VNode {
  const follow = (event: MouseEvent): void => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(to);
  };
  return (
    <a
      href={hrefOf(to)}
      class={name}
      aria-current={isCurrent ? 'true' : undefined}
      aria-disabled={isDisabled || undefined}
      onClick={follow}
    >
      {children}
    </a>
  );
}
