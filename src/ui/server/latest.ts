// Keeps the latest of any number of records, which may arrive in any order and more than once.

/** Trimming sorts, so it waits until there are this many times too many. */
const SLACK = 1.1;

export class Latest<T extends { time: number }> {
  /** Records up to this time have been dropped. */
  floor = -Infinity;
  private readonly records = new Map<string, T>();

  constructor(private readonly capacity: number) {}

  values(): Iterable<T> {
    return this.records.values();
  }

  /** Returns false if the record is known already, or is too old to keep. */
  add(id: string, record: T): boolean {
    if (record.time <= this.floor || this.records.has(id)) return false;
    this.records.set(id, record);
    if (this.records.size > this.capacity * SLACK) this.trim();
    return true;
  }

  private trim(): void {
    const times = Float64Array.from(this.records.values(), ({ time }) => time).sort();
    this.floor = times[times.length - this.capacity - 1] ?? this.floor;
    for (const [id, { time }] of this.records) if (time <= this.floor) this.records.delete(id);
  }
}
