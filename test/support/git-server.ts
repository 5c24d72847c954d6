import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { basename, dirname } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** Serves a repository on loopback through the real `git http-backend`. Set `state` to 'down' or 'hung'. */
export async function gitServer(repo, credentials) {
  const handle = { state: 'up', fetches: 0 };
  const server = createServer(async (request, response) => {
    if (handle.state === 'hung') return;
    if (handle.state === 'down') return response.writeHead(503).end();
    if (credentials && request.headers.authorization !== `Basic ${btoa(credentials)}`) {
      return response.writeHead(401, { 'www-authenticate': 'Basic realm="git"' }).end();
    }
    const [path, query = ''] = request.url.split('?');
    if (path.endsWith('/info/refs')) handle.fetches++;
    const backend = spawn('git', ['http-backend'], {
      env: {
        PATH: process.env.PATH,
        GIT_PROJECT_ROOT: dirname(repo.path),
        GIT_HTTP_EXPORT_ALL: '1',
        GIT_PROTOCOL: request.headers['git-protocol'] ?? '',
        PATH_INFO: path.replace('/shop.git', `/${basename(repo.path)}`),
        QUERY_STRING: query,
        REQUEST_METHOD: request.method,
        CONTENT_TYPE: request.headers['content-type'] ?? '',
        HTTP_CONTENT_ENCODING: request.headers['content-encoding'] ?? '',
      },
    });
    request.pipe(backend.stdin).on('error', () => {});
    const output = await buffer(backend.stdout);
    const split = output.indexOf('\r\n\r\n');
    const headers = Object.fromEntries(
      output
        .toString('latin1', 0, split)
        .split('\r\n')
        .map((line) => line.split(': ')),
    );
    return response.writeHead(Number.parseInt(headers.Status ?? '200', 10), headers).end(output.subarray(split + 4));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  handle.host = `127.0.0.1:${server.address().port}`;
  handle.url = `http://${handle.host}/shop.git`;
  return handle;
}
