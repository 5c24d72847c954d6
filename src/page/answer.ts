// Keeps the answer of one of the server's routes up to date.
import { useEffect, useState } from 'preact/hooks';
import type { Failure, Routes } from '../ui/api.js';
import { queryOf } from './address.js';
import { changes, type Topic } from './connection.js';

const TOPICS = {
  'api/fleet': 'fleet',
  'api/objects': 'objects',
  'api/object': 'objects',
  'api/activity': 'activity',
} as const satisfies Partial<Record<keyof Routes, Topic>>;

/** A busy cluster changes all the time, and each read of an object is a request to its API server. */
const PAUSE_MS = 500;
const RETRY_MS = 5000;
const TIMEOUT_MS = 60_000;

export interface Answer<T> {
  /** It stays until the next arrives, so that nothing flickers. Beside an error, it is the last good answer. */
  data?: T;
  error?: string;
  /** True until there is an answer to the current query. */
  isLoading: boolean;
}

/** The values come from the address, so it is the server that checks them. */
type Query<R extends keyof Routes> = Partial<Record<keyof Routes[R]['query'], string | number>>;

export function useAnswer<R extends keyof typeof TOPICS>(route: R, query: Query<R>): Answer<Routes[R]['answer']> {
  const url = route + queryOf(query);
  const [last, setLast] = useState<{ url?: string; data?: Routes[R]['answer']; error?: string }>({});
  useEffect(() => {
    const stop = new AbortController();
    const follow = async (): Promise<void> => {
      while (!stop.signal.aborted) {
        const round = new AbortController();
        const signal = AbortSignal.any([stop.signal, round.signal]);
        // Listening starts before the request, so that a change during it is not missed.
        const changed = new Promise((resolve) => changes.addEventListener(TOPICS[route], resolve, { signal }));
        const { data, error } = await get<Routes[R]['answer']>(url, stop.signal);
        if (stop.signal.aborted) return;
        setLast((old) => ({ url, error, data: data ?? (old.url === url ? old.data : undefined) }));
        await Promise.all([sleep(PAUSE_MS), error ? Promise.race([changed, sleep(RETRY_MS)]) : changed]);
        round.abort();
      }
    };
    void follow();
    return () => stop.abort();
  }, [route, url]);
  return { data: last.data, error: last.url === url ? last.error : undefined, isLoading: last.url !== url };
}

async function get<T>(url: string, stop: AbortSignal): Promise<{ data?: T; error?: string }> {
  try {
    const response = await fetch(url, { signal: AbortSignal.any([stop, AbortSignal.timeout(TIMEOUT_MS)]) });
    const body: unknown = await response.json();
    return response.ok ? { data: body as T } : { error: (body as Failure).error };
  } catch {
    return { error: 'driftgate ui does not answer' };
  }
}

function sleep(milliseconds: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
