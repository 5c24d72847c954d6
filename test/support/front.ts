import { once } from 'node:events';
import { createServer } from 'node:http';
import { request as send } from 'node:https';
import { join } from 'node:path';
import { findConnection } from '../../src/cluster/connection.js';
import { tempDir } from './files.js';

/**
 * A proxy on loopback that gives one control plane several contexts. Each acts as the user of its name, and can be made
 * to be `down` or to `hang`. It notes every request.
 */
export async function startFront(kubeconfig, names) {
  const connection = findConnection({ kubeconfig });
  const { authorization, tls } = await connection.credentials();
  const [modes, requests, open] = [{}, [], new Set()];
  const server = createServer((request, response) => {
    const [, name, path] = /^\/([^/]+)(.*)$/.exec(request.url);
    const call = { name, path, response };
    requests.push(`${request.method} ${path}`);
    open.add(call);
    response.on('close', () => open.delete(call));
    if (modes[name] === 'down') response.destroy();
    if (modes[name]) return;
    const headers = { accept: request.headers.accept ?? '*/*', authorization, 'impersonate-user': name };
    const options = { method: request.method, headers, ca: tls.ca };
    const upstream = send(connection.server + path, options, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on('data', (chunk) => modes[name] || response.write(chunk)).on('end', () => modes[name] || response.end());
    });
    response.on('close', () => upstream.destroy());
    request.pipe(upstream.on('error', () => response.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}`;
  const config = {
    clusters: names.map((name) => ({ name, cluster: { server: `${url}/${name}` } })),
    contexts: names.map((name) => ({ name, context: { cluster: name } })),
  };
  const cut = (name, part = '') => {
    for (const call of open) if (call.name === name && call.path.includes(part)) call.response.destroy();
  };
  return {
    requests,
    cut,
    kubeconfig: join(tempDir({ config: JSON.stringify(config) }), 'config'),
    set(name, mode) {
      modes[name] = mode;
      if (mode !== 'hang') cut(name);
    },
    stop: () => server.close().closeAllConnections(),
  };
}
