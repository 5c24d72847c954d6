// Trades a little time in garbage collection for less memory, in the commands that hold a fleet or read a long log.
import { setFlagsFromString } from 'node:v8';

/** By default V8 lets the heap grow to four times the live data, and fills that with garbage. */
export function limitHeapGrowth(): void {
  setFlagsFromString('--heap-growing-percent=20');
}
