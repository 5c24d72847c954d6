// A map of limited size, which forgets its oldest entries.

/** Entries are dropped half at a time, because taking the first entry from a Map again and again is slow. */
export class RecentMap<Value, Key = string> {
  private newer = new Map<Key, Value>();
  private older = new Map<Key, Value>();
  private weight = 0;

  constructor(private readonly maxWeight: number) {}

  get isEmpty(): boolean {
    return this.newer.size + this.older.size === 0;
  }

  get(key: Key): Value | undefined {
    return this.newer.get(key) ?? this.older.get(key);
  }

  set(key: Key, value: Value, weight = 1): void {
    if (this.weight + weight > this.maxWeight / 2) [this.older, this.newer, this.weight] = [this.newer, new Map(), 0];
    this.newer.set(key, value);
    this.weight += weight;
  }

  delete(key: Key): void {
    this.newer.delete(key);
    this.older.delete(key);
  }
}
