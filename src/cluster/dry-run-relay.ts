// Stands between kubectl and the API server, makes every write a dry run, and records what each would have done.
// kubectl's own output will not do: for a scale, an undo or a delete it does not show the result.

import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { causeOf, DisplayableError, tryParse } from '../util/errors.js';
import { type Json, type JsonObject, parseJson, parseJsonObject, stringAt } from '../util/json.js';
import { type Api, warningsIn } from './client.js';

/** What one write would do to one object. */
export interface Rehearsal {
  /** Undefined if the write creates the object. */
  before?: JsonObject;
  /** Undefined if the write deletes it. */
  after?: JsonObject;
  /** True if `after` is a Scale, and not the object. */
  isScale?: boolean;
  /** The request's body, if that is JSON. */
  asked?: Json;
  warnings: string[];
}

const WRITES = ['POST', 'PUT', 'PATCH', 'DELETE'];
const RESOURCE_PATH =
  /^(?<collection>\/(?:api|apis\/[^/]+)\/[^/]+(?:\/namespaces\/[^/]+(?=\/(?!status$|finalize$)))?\/[^/]+)(?<name>\/[^/]+)?(?<subresource>\/.*)?$/;
/** The API server ignores the query of a delete that has a body, so the body must ask for the dry run too. */
const DELETE_OPTIONS = Buffer.from('{"apiVersion":"v1","kind":"DeleteOptions","dryRun":["All"]}');
const READ_ATTEMPTS = 3;

/** `work` gets the relay's URL, which has the user's rights and so must be kept private. */
export async function rehearse(api: Api, work: (url: string) => Promise<void>): Promise<Rehearsal[]> {
  const secret = `/${randomUUID()}`;
  const rehearsals: Rehearsal[] = [];
  const server = createServer((request, response) => {
    if (!request.url?.startsWith(`${secret}/`)) return refuse(response, 404, 'not found');
    relay(api, request, new URL(`http://relay${request.url.slice(secret.length)}`), rehearsals).then(
      ({ status, type, body }) => response.writeHead(status, { 'content-type': type }).end(body),
      (error: unknown) => refuse(response, 400, causeOf(error)),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  try {
    await work(`http://127.0.0.1:${(server.address() as AddressInfo).port}${secret}`);
    return rehearsals;
  } finally {
    server.close();
    server.closeAllConnections();
  }
}

interface Answer {
  status: number;
  type: string;
  body: Buffer;
  warnings: string[];
}

async function relay(api: Api, request: IncomingMessage, url: URL, rehearsals: Rehearsal[]): Promise<Answer> {
  const { method = '', headers, headersDistinct } = request;
  const identity = Object.fromEntries(Object.entries(headersDistinct).filter(([name]) => /^impersonate-/.test(name)));
  const send = async (options: { accept?: string; contentType?: string; body?: Buffer }): Promise<Answer> => {
    const response = await api.forward(method, url.pathname + url.search, { ...options, headers: identity });
    return {
      status: response.status,
      type: response.headers['content-type'] ?? 'application/json',
      body: await buffer(response.body),
      warnings: warningsIn(response),
    };
  };
  if (method === 'GET') return send({ accept: headers.accept });

  const { collection, name = '', subresource } = RESOURCE_PATH.exec(url.pathname)?.groups ?? {};
  if (!WRITES.includes(method) || !collection || (method === 'POST') !== (name === ''))
    throw new DisplayableError(`propose does not send ${method} ${url.pathname}`);
  if (subresource && subresource !== '/scale')
    throw new DisplayableError(`a manifest cannot express a write to ${subresource}`);
  url.searchParams.set('dryRun', 'All');
  const isDelete = method === 'DELETE';
  const body = isDelete ? DELETE_OPTIONS : await buffer(request);

  for (let attempt = 1; ; attempt++) {
    const before = name ? await api.get(collection + name, { headers: identity }) : undefined;
    const answer = await send({ body, contentType: isDelete ? undefined : headers['content-type'] });
    if (answer.status >= 300) return answer;
    const after = isDelete ? undefined : parseJsonObject(answer.body.toString());
    // A dry run keeps the resourceVersion, so another one means that somebody's write would pass for part of this one.
    if (!before || !after || versionOf(before) === versionOf(after)) {
      const asked = tryParse(() => parseJson(body.toString()));
      if (before ?? after)
        rehearsals.push({ before, after, isScale: subresource !== undefined, asked, warnings: answer.warnings });
      return answer;
    }
    if (attempt === READ_ATTEMPTS) throw new DisplayableError('the object keeps changing; try again');
  }
}

function versionOf(object: JsonObject): string | undefined {
  return stringAt(object, 'metadata', 'resourceVersion');
}

function refuse(response: ServerResponse, code: number, message: string): void {
  const status = { apiVersion: 'v1', kind: 'Status', status: 'Failure', reason: 'BadRequest', code, message };
  response.writeHead(code, { 'content-type': 'application/json' }).end(JSON.stringify(status));
}
