// The frame of the page: navigation, the state of the connection, the theme, and the view that the address names.
import type { VNode } from 'preact';
import { useEffect, useErrorBoundary, useLayoutEffect, useState } from 'preact/hooks';
import type { Label } from '../view/model.js';
import { Badge } from '../view/parts.js';
import { ActivityView } from './activity.js';
import { type Address, fresh, go, Link, useAddress } from './address.js';
import { useAnswer } from './answer.js';
import { type Connection, useConnection } from './connection.js';
import { FleetView } from './fleet.js';
import { headlineOf } from './labels.js';
import { ObjectDialog } from './object.js';
import { ObjectsView } from './objects.js';
import { Loaded, Time } from './widgets.js';

const VIEWS = [
  [undefined, 'Fleet'],
  ['objects', 'Objects'],
  ['activity', 'Activity'],
] as const;

const CONNECTIONS: Record<Connection['state'], Label> = {
  connecting: { text: 'connecting', tone: 'muted' },
  live: { text: 'connected', tone: 'good' },
  lost: { text: 'disconnected', tone: 'bad' },
};

/** How often ages such as "5m ago" are written again. */
const TICK_MS = 5000;

export function App(): VNode {
  const address = useAddress();
  const connection = useConnection();
  const fleet = useAnswer('api/fleet', {});
  useTick();
  useSearchKey();
  const [view, viewName] = VIEWS.find(([name]) => name === address.view) ?? VIEWS[0];
  const clusters = fleet.data?.clusters ?? [];
  const isLost = connection.state === 'lost';
  const state = connection.state === 'live' && fleet.data && !fleet.error && headlineOf(fleet.data).text;
  useLayoutEffect(() => {
    document.title = [isLost ? 'Disconnected' : state, viewName, 'driftgate'].filter(Boolean).join(' · ');
    document.documentElement.dataset.theme = address.theme ?? '';
    document.body.classList.toggle('offline', isLost);
  });
  const banner = isLost && <Disconnected since={connection.since} />;
  const { object, on } = address;
  return (
    <>
      <header class="top">
        <span class="brand">driftgate</span>
        <nav aria-label="Views">
          {VIEWS.map(([name, text]) => (
            <Link key={text} to={fresh({ view: name })} isCurrent={name === view}>
              {text}
            </Link>
          ))}
        </nav>
        <span class="connection" role="status">
          <Badge {...CONNECTIONS[connection.state]} />
        </span>
        <ThemeButton address={address} />
      </header>
      <main>
        {view === 'objects' ? (
          <ObjectsView
            address={address}
            isComplete={clusters.every(({ health, problems }) => health !== 'loading' && problems.length === 0)}
          />
        ) : view === 'activity' ? (
          <ActivityView address={address} clusters={clusters.map(({ name }) => name).sort()} />
        ) : (
          <Loaded answer={fleet}>
            {(data) => <FleetView fleet={data} address={address} isLive={!isLost && !fleet.error} />}
          </Loaded>
        )}
      </main>
      {object && on ? (
        <ObjectDialog key={`${on}\n${object}`} cluster={on} id={object}>
          {banner}
        </ObjectDialog>
      ) : (
        banner
      )}
    </>
  );
}

/** A page that has stopped drawing must not go on showing its last state as if it were live. */
export function GuardedApp(): VNode {
  const [error]: [unknown, unknown] = useErrorBoundary();
  if (!error) return <App />;
  document.title = 'Stopped · driftgate';
  return (
    <main>
      <p class="notice bad" role="alert">
        <b>The page has stopped:</b> {String(error)}. <a href={location.pathname}>Load it again</a>
      </p>
    </main>
  );
}

function Disconnected({ since }: { since: number }): VNode {
  return (
    <p class="notice bad banner">
      <b>Not live.</b> <code>driftgate ui</code> last answered <Time time={since} />, and the page keeps trying. If it
      was restarted, open the address that it printed.
    </p>
  );
}

function ThemeButton({ address }: { address: Address }): VNode {
  const toggle = (): void => {
    const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
    const theme = (address.theme ?? system) === 'dark' ? 'light' : 'dark';
    go({ ...address, theme: theme === system ? undefined : theme }, 'replaceState');
  };
  return <button type="button" class="theme" aria-label="Light or dark" title="Light or dark" onClick={toggle} />;
}

function useTick(): void {
  const [, setNow] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), TICK_MS);
    return () => clearInterval(timer);
  }, []);
}

function useSearchKey(): void {
  useLayoutEffect(() => {
    const focus = (event: KeyboardEvent): void => {
      const search = document.querySelector<HTMLInputElement>('input[type=search]');
      if (event.key !== '/' || !search || event.target === search) return;
      event.preventDefault();
      search.focus();
    };
    addEventListener('keydown', focus);
    return () => removeEventListener('keydown', focus);
  }, []);
}
