// Decides which requests the page's server answers. Other sites and other users can reach loopback too.

import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';

export const SECURITY_HEADERS = {
  'content-security-policy': [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
  ].join('; '),
  'cache-control': 'no-store',
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  // The address has the token.
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
};

/** Any port will do, because an SSH tunnel may have another. */
const LOOPBACK_HOST = /^(?:127\.0\.0\.1|localhost|\[::1\])(?::\d{1,5})?$/i;

export interface Refusal {
  status: number;
  error: string;
}

/** The token is in the path, because a cookie would be sent to every other port of this host too. */
export function refusalOf(
  { method, url = '', headers }: Pick<IncomingMessage, 'method' | 'url' | 'headers'>,
  token: string,
): Refusal | undefined {
  const { host = '', origin, 'sec-fetch-site': site = 'none', 'sec-fetch-dest': destination } = headers;
  if (!LOOPBACK_HOST.test(host)) return { status: 403, error: 'the Host header must be 127.0.0.1 or localhost' };
  // A link from another site may open the page, which that site cannot read.
  const isOwn = site === 'none' || site === 'same-origin' || destination === 'document';
  if (!isOwn || (origin !== undefined && origin !== `http://${host}`)) {
    return { status: 403, error: 'requests from other sites are refused' };
  }
  if (!timingSafeEqual(digestOf(url.split(/[/?]/, 2)[1] ?? ''), digestOf(token))) {
    return { status: 403, error: 'open the address that `driftgate ui` printed; it is new at each start' };
  }
  return method === 'GET' ? undefined : { status: 405, error: 'the page is read-only' };
}

function digestOf(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}
