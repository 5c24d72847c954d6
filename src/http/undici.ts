// Loads the parts of undici that send a request. Its index also loads fetch, WebSocket, caches and mocks, which would
// triple the time that every command and thread spends on it.
import { createRequire } from 'node:module';
import { setFlagsFromString } from 'node:v8';
import type { Agent, buildConnector, ProxyAgent } from 'undici';

interface Undici {
  Agent: typeof Agent;
  ProxyAgent: typeof ProxyAgent;
  buildConnector: typeof buildConnector;
}

let loaded: Undici | undefined;

export function undici(): Undici {
  if (loaded) return loaded;
  // The HTTP parser is WebAssembly. Optimising it takes V8 about 150 ms and 35 MiB, and parsing is not where time goes.
  setFlagsFromString('--no-wasm-dynamic-tiering --no-wasm-tier-up');
  const require = createRequire(import.meta.url);
  // The index adds these methods in the same way.
  Object.assign(require('undici/lib/dispatcher/dispatcher.js').prototype, {
    request: require('undici/lib/api/api-request.js'),
    connect: require('undici/lib/api/api-connect.js'),
  });
  loaded = {
    Agent: require('undici/lib/dispatcher/agent.js'),
    ProxyAgent: require('undici/lib/dispatcher/proxy-agent.js'),
    buildConnector: require('undici/lib/core/connect.js'),
  };
  return loaded;
}
