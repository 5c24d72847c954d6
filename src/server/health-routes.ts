// The plain HTTP side: probes and metrics.
import Fastify, { type FastifyInstance } from 'fastify';
import type { Registry } from 'prom-client';

/** `whyUnready` gives nothing once the gate is ready. */
export function healthServer(whyUnready: () => string | undefined, registry: Registry): FastifyInstance {
  const server = Fastify({ forceCloseConnections: true });
  server.get('/healthz', async () => 'ok\n');
  server.get('/readyz', async (_request, reply) => {
    const reason = whyUnready();
    return reason ? reply.code(503).send(`${reason}\n`) : 'ok\n';
  });
  server.get('/metrics', async (_request, reply) => reply.type(registry.contentType).send(await registry.metrics()));
  return server;
}
