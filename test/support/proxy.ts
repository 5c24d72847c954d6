// Proxies on loopback. Whatever host a client names, they connect to its port on 127.0.0.1, and note the name.
import { once } from 'node:events';
import { createServer, request as send } from 'node:http';
import { connect, createServer as createTcpServer } from 'node:net';
import { onTestFinished } from 'vitest';

async function listen(server, scheme, targets) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const host = `127.0.0.1:${server.address().port}`;
  return { targets, host, url: (login) => `${scheme}://${login ? `${login}@` : ''}${host}` };
}

function join(socket, port, reply) {
  const upstream = connect(port, '127.0.0.1', () => socket.write(reply, () => socket.pipe(upstream).pipe(socket)));
  upstream.on('error', () => socket.destroy());
  socket.on('close', () => upstream.destroy());
}

/** `login` is the `user:password` that it demands. */
export function startHttpProxy(login) {
  const targets = [];
  const admits = ({ headers }) => !login || headers['proxy-authorization'] === `Basic ${btoa(login)}`;
  const server = createServer((request, response) => {
    if (!admits(request)) return response.writeHead(407).end();
    const { host, port, pathname, search } = new URL(request.url);
    const { 'proxy-authorization': _, ...headers } = request.headers;
    targets.push(`${request.method} ${host}`);
    const options = { host: '127.0.0.1', port, path: pathname + search, method: request.method, headers };
    const upstream = send(options, (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)));
    request.pipe(upstream.on('error', () => response.writeHead(502).end()));
  });
  server.on('connect', (request, socket) => {
    if (!admits(request)) return socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    targets.push(`CONNECT ${request.url}`);
    join(socket, Number(request.url.split(':').at(-1)), 'HTTP/1.1 200 OK\r\n\r\n');
  });
  return listen(server, 'http', targets);
}

/** Speaks SOCKS5 with a user and password, as in RFC 1928 and RFC 1929. */
export function startSocksProxy(login) {
  const targets = [];
  const server = createTcpServer((socket) => {
    const next = () => new Promise((resolve) => socket.once('data', resolve));
    (async () => {
      await next();
      socket.write(Buffer.from([5, 2]));
      const given = await next();
      const [user, password] = [given.subarray(2, 2 + given[1]), given.subarray(3 + given[1])];
      if (`${user}:${password}` !== login) return socket.end(Buffer.from([1, 1]));
      socket.write(Buffer.from([1, 0]));
      const target = await next();
      const port = target.readUInt16BE(target.length - 2);
      targets.push(`${target[3] === 3 ? target.subarray(5, -2) : target.subarray(4, -2).join('.')}:${port}`);
      join(socket.pause(), port, Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    })();
  });
  return listen(server, 'socks5', targets);
}
