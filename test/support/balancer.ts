import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** Passes each TCP connection on loopback to the port that `pick` gives. While `isSilent`, data is dropped. */
export async function startBalancer(pick, host = '127.0.0.1', port = 0) {
  const sockets = new Set();
  const balancer = { isSilent: false };
  const server = createServer((client) => {
    const target = pick();
    if (!target) return client.destroy();
    const backend = connect(target, '127.0.0.1');
    for (const [from, to] of [
      [client, backend],
      [backend, client],
    ]) {
      sockets.add(from.setNoDelay());
      from.on('data', (chunk) => (from.isLost ||= balancer.isSilent) || to.write(chunk));
      from.on('error', () => {}).on('close', () => sockets.delete(from) && (from.isLost || to.end()));
    }
  });
  await once(server.listen(port, host), 'listening');
  return Object.assign(balancer, {
    port: server.address().port,
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  });
}
