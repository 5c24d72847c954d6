// Lets another program prompt on the terminal without a progress line running into it or over it.

let borrowers = 0;
let clearLine: (() => void) | undefined;

/** Returns false while the terminal is lent. Otherwise `clear` is called before it next is. */
export function mayDrawLine(clear: () => void): boolean {
  clearLine = clear;
  return borrowers === 0;
}

export function lendTerminal<T>(work: () => Promise<T>): Promise<T> {
  if (borrowers++ === 0) clearLine?.();
  return work().finally(() => borrowers--);
}
