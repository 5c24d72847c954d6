// Serves the page and its routes on loopback.

import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { ServerResponse } from 'node:http';
import Fastify, { type FastifyError, type FastifyInstance, type FastifySchema } from 'fastify';
import { CAUSES } from '../../drift/report.js';
import { causeOf, DisplayableError } from '../../util/errors.js';
import { packageFile } from '../../util/files.js';
import { stringifyJson } from '../../util/json.js';
import type { ActivityQuery, Changed, ObjectQuery, ObjectRef } from '../api.js';
import { RANGES } from './activity.js';
import { STATES } from './cluster-view.js';
import { type LiveFleet, TOPICS } from './fleet.js';
import { refusalOf, SECURITY_HEADERS } from './guard.js';
import { MAX_LIMIT, SORTS } from './object-list.js';

const HOST = '127.0.0.1';
const SIGN_OF_LIFE_MS = 15_000;
const ASSETS = { 'app.js': 'text/javascript', 'app.css': 'text/css' };

const DOCUMENT = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>driftgate</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="assets/app.css">
<script type="module" src="assets/app.js"></script>
</head>
<body><div id="app"></div><noscript>This page needs JavaScript.</noscript></body>
</html>
`;

const TEXT = { type: 'string', maxLength: 1000 };
const STATE = `(?:${STATES.join('|')})`;

function queryOf(properties: Record<string, object>, required: string[] = []): { schema: FastifySchema } {
  return { schema: { querystring: { type: 'object', properties, required } } };
}

const OBJECTS_QUERY = queryOf({
  ...{ cluster: TEXT, app: TEXT, namespace: TEXT, kind: TEXT, q: TEXT },
  state: { ...TEXT, pattern: `^${STATE}(?:,${STATE})*$` },
  cause: { enum: CAUSES },
  sort: { enum: SORTS },
  order: { enum: ['asc', 'desc'] },
  offset: { type: 'integer', minimum: 0 },
  limit: { type: 'integer', minimum: 1, maximum: MAX_LIMIT },
});
const OBJECT_QUERY = queryOf({ cluster: TEXT, id: TEXT }, ['cluster', 'id']);
const ACTIVITY_QUERY = queryOf({ cluster: TEXT, namespace: TEXT, team: TEXT, range: { enum: RANGES } });

export interface PageServer {
  /** It has the token that every request needs. */
  url: string;
  close(): Promise<void>;
}

/** Port 0 is any free one. */
export async function servePage(
  fleet: LiveFleet,
  port: number,
  onError: (error: unknown) => void,
): Promise<PageServer> {
  const token = randomBytes(18).toString('base64url');
  const server = Fastify({
    forceCloseConnections: true,
    routerOptions: {
      querystringParser: (text) => Object.fromEntries([...new URLSearchParams(text)].filter(([, value]) => value)),
    },
  });
  server.addHook('onRequest', async (request, reply) => {
    reply.headers(SECURITY_HEADERS);
    const refusal = refusalOf(request.raw, token);
    if (refusal?.status === 405) reply.header('allow', 'GET');
    return refusal && reply.code(refusal.status).send({ error: refusal.error });
  });
  // A value may be an int64.
  server.setReplySerializer((payload) => stringifyJson(payload));
  server.setNotFoundHandler((_request, reply) => reply.code(404).send({ error: 'there is no such route' }));
  server.setErrorHandler<FastifyError>((error, _request, reply) => {
    if (error.validation) return reply.code(400).send({ error: error.message });
    onError(error);
    return reply.code(500).send({ error: 'internal error; the terminal of `driftgate ui` has the cause' });
  });
  addRoutes(server, `/${token}`, fleet);

  const address = await server.listen({ host: HOST, port }).catch((error: unknown) => {
    throw new DisplayableError(`cannot listen on ${HOST}:${port}: ${causeOf(error)}; choose another --port`);
  });
  return { url: `${address}/${token}/`, close: () => server.close() };
}

function addRoutes(server: FastifyInstance, root: string, fleet: LiveFleet): void {
  server.get(root, (_request, reply) => reply.redirect(`${root}/`));
  server.get(`${root}/`, (_request, reply) => reply.type('text/html; charset=utf-8').send(DOCUMENT));
  for (const [name, type] of Object.entries(ASSETS)) {
    server.get(`${root}/assets/${name}`, async (_request, reply) => {
      const bytes = await readFile(packageFile(`dist/ui/assets/${name}`));
      return reply.type(`${type}; charset=utf-8`).send(bytes);
    });
  }
  server.get(`${root}/api/fleet`, async () => fleet.fleet());
  server.get<{ Querystring: ObjectQuery }>(`${root}/api/objects`, OBJECTS_QUERY, async ({ query }) =>
    fleet.objects(query),
  );
  server.get<{ Querystring: ObjectRef }>(`${root}/api/object`, OBJECT_QUERY, async ({ query }, reply) => {
    return (await fleet.object(query)) ?? reply.code(404).send({ error: 'no such object is known' });
  });
  server.get<{ Querystring: ActivityQuery }>(`${root}/api/activity`, ACTIVITY_QUERY, async ({ query }) =>
    fleet.activity(query),
  );
  server.get(`${root}/api/events`, (_request, reply) => streamEvents(reply.hijack().raw, fleet));
}

function streamEvents(response: ServerResponse, { listeners }: LiveFleet): void {
  const send = (changed: Changed): void => {
    // A browser that has stopped reading connects again when it wakes, and then fetches everything.
    if (response.writableNeedDrain) response.destroy();
    else response.write(`data: ${JSON.stringify(changed)}\n\n`);
  };
  const timer = setInterval(() => send({ topics: [] }), SIGN_OF_LIFE_MS);
  listeners.add(send);
  response.on('close', () => {
    clearInterval(timer);
    listeners.delete(send);
  });
  response.writeHead(200, { ...SECURITY_HEADERS, 'content-type': 'text/event-stream' });
  send({ topics: [...TOPICS] });
}
