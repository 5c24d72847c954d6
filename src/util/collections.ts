// Helpers for collections.

/** Groups are in the order in which their keys first appear. `Map.groupBy` would need Node.js 21. */
export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => string): Map<string, [T, ...T[]]> {
  const groups = new Map<string, [T, ...T[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Orders by code unit, so that the result is the same in every locale. */
export function sortedBy<T>(items: readonly T[], keyOf: (item: T) => string): T[] {
  return items
    .map((item) => ({ item, key: keyOf(item) }))
    .sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
    .map(({ item }) => item);
}

/** Like `groupBy`, for items that each have many keys. */
export function indexByEach<T>(items: readonly T[], keysOf: (item: T) => Iterable<string>): Map<string, readonly T[]> {
  const index = new Map<string, T[]>();
  for (const item of items) {
    // Most keys have a single item, so they share this list, and it never grows.
    const alone = [item];
    for (const key of keysOf(item)) {
      const earlier = index.get(key);
      if (earlier && earlier.length > 1) earlier.push(item);
      else index.set(key, earlier ? [...earlier, item] : alone);
    }
  }
  return index;
}
