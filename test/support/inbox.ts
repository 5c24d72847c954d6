import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { afterAll } from 'vitest';

const servers = [];
afterAll(() => {
  for (const server of servers) server.close().closeAllConnections();
});

/** A webhook on loopback. `answers` holds the next replies, each a status and headers; after those it accepts all. */
export async function startInbox() {
  const inbox = { requests: [], accepted: [], answers: [] };
  const server = createServer(async (request, response) => {
    const body = JSON.parse(await text(request));
    inbox.requests.push({ url: request.url, headers: request.headers, body, at: performance.now() });
    const [status, headers] = (await inbox.answers.shift()) ?? [200];
    if (status === 200) inbox.accepted.push(body);
    response.writeHead(status, headers).end();
  });
  servers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(inbox, { url: `http://127.0.0.1:${server.address().port}/hook/s3cr3t-path` });
}
