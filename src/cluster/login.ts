// Keeps credentials until they expire or are refused, so that any number of requests share one login.
import type { Tls } from '../http/dispatcher.js';

export interface Credentials {
  authorization?: string;
  tls?: Tls;
  /** In milliseconds since the epoch. Without it, they last until they are refused. */
  expiresAt?: number;
}

/** `refused` is what the server has just answered with a 401. */
export type CredentialSource = (refused?: Credentials) => Promise<Credentials>;

/** Otherwise each of a command's requests would prompt again after a login that was cancelled. */
const FAILURE_MS = 5000;

/** Returns true if all of `credentials` was in `sent`, which may have had a certificate from elsewhere too. */
export function wereSent({ authorization, tls }: Credentials, sent: Credentials | undefined): boolean {
  return sent !== undefined && authorization === sent.authorization && (!tls?.cert || tls.cert === sent.tls?.cert);
}

export function reused(obtain: CredentialSource): CredentialSource {
  let latest: Promise<Credentials> | undefined;
  let held: Credentials | undefined;
  let expiresAt = 0;
  return (refused) => {
    if (latest && Date.now() < expiresAt && !(held && wereSent(held, refused))) return latest;
    [held, expiresAt] = [undefined, Infinity];
    latest = obtain(refused);
    latest.then(
      (credentials) => {
        [held, expiresAt] = [credentials, credentials.expiresAt ?? Infinity];
      },
      () => {
        expiresAt = Date.now() + FAILURE_MS;
      },
    );
    return latest;
  };
}
