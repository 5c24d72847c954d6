// Listens to the server's events, and notices when they stop.
import { useEffect, useState } from 'preact/hooks';
import type { Changed } from '../ui/api.js';

export type Topic = Changed['topics'][number];

/** The server sends a sign of life every 15 s. */
const SILENCE_MS = 35_000;
const RETRY_MS = 2000;

/** Gets an event for each topic that has changed. */
export const changes = new EventTarget();

export type Connection = { state: 'connecting' | 'live' } | { state: 'lost'; since: number };

export function useConnection(): Connection {
  const [connection, setConnection] = useState<Connection>({ state: 'connecting' });
  useEffect(() => listen(setConnection), []);
  return connection;
}

function listen(report: (connection: Connection) => void): void {
  const live: Connection = { state: 'live' };
  let source: EventSource | undefined;
  let timer: number | undefined;
  let heard = Date.now();
  const after = (delay: number, action: () => void): void => {
    clearTimeout(timer);
    timer = window.setTimeout(action, delay);
  };
  // EventSource would retry by itself, but not after an HTTP error or on a connection that has gone silent.
  const lose = (): void => {
    source?.close();
    report({ state: 'lost', since: heard });
    after(RETRY_MS, connect);
  };
  const connect = (): void => {
    source?.close();
    source = new EventSource('api/events');
    source.onerror = lose;
    source.onmessage = ({ data }: MessageEvent<string>) => {
      heard = Date.now();
      report(live);
      after(SILENCE_MS, lose);
      for (const topic of (JSON.parse(data) as Changed).topics) changes.dispatchEvent(new Event(topic));
    };
    after(SILENCE_MS, lose);
  };
  // A browser makes only six connections to one server, so a hidden tab gives up its own.
  const follow = (): void => {
    source?.close();
    clearTimeout(timer);
    report({ state: 'connecting' });
    if (!document.hidden) connect();
  };
  document.addEventListener('visibilitychange', follow);
  follow();
}
