// Lets the webhook tell the controller who made a write that leaves no annotation, such as a scale or a delete. The
// note travels on a Kubernetes Event, which many accounts may create and read, so it is signed and holds no value.

import { createHmac } from 'node:crypto';
import { tryParse } from '../util/errors.js';
import { type Json, type JsonObject, parseJsonObject, stringAt, stringifyJson, stringsAt } from '../util/json.js';
import { type AdmissionEvent, bounded } from './events.js';

export const WRITE_ANNOTATION = 'driftgate.dev/write';

export interface SignedWrite {
  user: string;
  time: string;
  /** There is one for each field that was written, or one for a deletion. */
  signatures: string[];
}

/** A field and its masked value. */
export interface Effect {
  path: string;
  value?: Json;
}

export const DELETION: Effect = { path: '' };

const MAX_FIELDS = 20;
const SIGNATURE_LENGTH = 22;

/** `uid` is that of the object, and `key` is the private key that all replicas share. */
export function signWrite(event: AdmissionEvent, uid: string, key: string): SignedWrite {
  const author = { user: event.user.username, time: event.time };
  const effects =
    event.operation === 'DELETE'
      ? [DELETION]
      : event.changes.slice(0, MAX_FIELDS).map(({ path, to }) => ({ path, value: to }));
  return { ...author, signatures: effects.map((effect) => signatureOf(author, effect, uid, key)) };
}

export function signedWriteIn(kubeEvent: JsonObject): SignedWrite | undefined {
  const text = stringAt(kubeEvent, 'metadata', 'annotations', WRITE_ANNOTATION);
  const note = text ? tryParse(() => parseJsonObject(text)) : undefined;
  const [user, time] = [stringAt(note, 'user'), stringAt(note, 'time')];
  return user && time ? { user, time, signatures: stringsAt(note, 'signatures') } : undefined;
}

export function hasEffect(write: SignedWrite, effect: Effect, uid: string, key: string): boolean {
  return write.signatures.includes(signatureOf(write, effect, uid, key));
}

function signatureOf(
  { user, time }: Pick<SignedWrite, 'user' | 'time'>,
  { path, value }: Effect,
  uid: string,
  key: string,
): string {
  const text = stringifyJson({ uid, user, time, path, value: bounded(value) });
  return createHmac('sha256', `write ${key}`).update(text).digest('base64url').slice(0, SIGNATURE_LENGTH);
}
