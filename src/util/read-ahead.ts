// Overlaps the wait for an iterator's next item with the work on the current one.
import { setImmediate } from 'node:timers/promises';

/** Asks for each item as soon as the one before it has arrived. An error comes in its item's turn. */
export async function* readAhead<T>(items: AsyncIterable<T>): AsyncGenerator<T> {
  const iterator = items[Symbol.asyncIterator]();
  try {
    let current = await iterator.next();
    while (!current.done) {
      const next = iterator.next();
      // The caller may stop before it gets to this item.
      next.catch(() => {});
      // A request leaves only when the event loop turns, and the caller's work may never let it.
      await setImmediate();
      yield current.value;
      current = await next;
    }
  } finally {
    // A caller that stops early should not wait for an item that it does not want.
    iterator.return?.().catch(() => {});
  }
}
