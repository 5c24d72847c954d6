// The server's life: check everything, listen, load the baseline, register, and keep all of it current.
import type { AddressInfo } from 'node:net';
import type { FastifyInstance } from 'fastify';
import { Api } from '../cluster/api.js';
import type { ClusterOptions } from '../cluster/connection.js';
import { ensureCertificates } from '../install/certificate-dir.js';
import { hostOf, type RegistrationOptions, registrationFor } from '../install/registration.js';
import { causeOf, InputError } from '../manifest/input-error.js';
import { type PolicyFile, readPolicyFiles } from '../policy/files.js';
import type { Configuration } from '../policy/load.js';
import { admissionServer } from './admission-routes.js';
import { type AuditOptions, AuditTrail } from './audit-trail.js';
import { ClusterSync } from './cluster-sync.js';
import { Gate } from './gate.js';
import { healthServer } from './health-routes.js';
import { KubeEvents } from './kube-events.js';
import { createLog, describeError } from './log.js';
import { Metrics } from './metrics.js';
import { PolicyWatcher } from './policy-watcher.js';
import { repeat } from './repeat.js';
import { GateState } from './state.js';

export interface ServeOptions extends AuditOptions, ClusterOptions, RegistrationOptions {
  policy?: string[];
  host: string;
  port: number;
  metricsPort: number;
  events: boolean;
  poll: number;
  register?: string;
}

const POLICY_CHECK_MS = 500;
const FIRST_LOAD_RETRY_MS = 3000;

type Cleanup = () => unknown;

/** Resolves once `signal` has fired and all is closed. Nothing is logged until the start can no longer fail. */
export async function serve(
  options: ServeOptions,
  configure: (files: PolicyFile[]) => Configuration,
  signal: AbortSignal,
): Promise<void> {
  const cleanups: Cleanup[] = [];
  try {
    await run(options, configure, signal, (cleanup) => cleanups.push(cleanup));
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}

async function run(
  options: ServeOptions,
  configure: (files: PolicyFile[]) => Configuration,
  signal: AbortSignal,
  defer: (cleanup: Cleanup) => void,
): Promise<void> {
  const log = createLog();
  const policyPaths = options.policy ?? [];
  const policyFiles = await readPolicyFiles(policyPaths);
  const state = await GateState.open(configure(policyFiles), log);
  defer(() => state.tracker.close());

  const api = await Api.connect(options);
  defer(() => api?.close());
  if (options.register && !api) throw new InputError('--register needs a cluster: pass --kubeconfig or set KUBECONFIG');
  const hosts = [...(options.register ? [hostOf(options.register)] : []), options.host];
  const certificates = await ensureCertificates(
    options.certDir,
    hosts.filter((host) => !['0.0.0.0', '::'].includes(host)),
  );
  const registration = options.register ? registrationFor(options.register, certificates, options) : undefined;

  const metrics = new Metrics(() => state.tracker);
  const audit = new AuditTrail(options, state.knowledge().policies, policyFiles, metrics, log);
  defer(() => audit.close());
  state.observer = {
    loaded: (snapshot) => audit.baselineLoaded(snapshot),
    failed: ({ name }) => metrics.gitErrors.inc({ source: name }),
  };
  defer(() => {
    state.observer = undefined;
  });
  const events = api && options.events ? new KubeEvents(api, metrics, log) : undefined;
  const gate = new Gate({
    knowledge: () => state.knowledge(),
    refresh: (maxAgeMs, patienceMs) => state.tracker.refresh(maxAgeMs, patienceMs),
    staleFor: () => state.tracker.staleFor,
    api,
    clusterName: options.clusterName,
    record: (decided) => {
      audit.decided(decided);
      metrics.decisions.inc({ decision: decided.verdict.decision, reason: decided.verdict.reason });
      events?.post(decided);
    },
    onError: (error, uid) => log.error({ uid, cause: describeError(error) }, 'internal error'),
  });

  let unready: string | undefined = 'the baseline is not loaded yet';
  const health = healthServer(() => (signal.aborted ? 'shutting down' : unready), metrics.registry);
  const admission = admissionServer(gate, certificates, metrics, log);
  defer(() => health.close());
  defer(() => admission.close());
  const port = await listen(admission, options.host, options.port);
  const metricsPort = await listen(health, options.host, options.metricsPort);

  await state.loadFirstBaseline(Math.min(options.poll, FIRST_LOAD_RETRY_MS), signal);
  if (signal.aborted) return;
  unready = 'the webhooks are not registered yet';
  const cluster = api && new ClusterSync(api, state, registration, log);
  await cluster?.sync();
  audit.started();
  state.announceBaseline();
  unready = undefined;
  log.info({ host: options.host, port, metricsPort, cluster: api?.server }, 'ready');

  const reload = async (files: PolicyFile[]): Promise<void> => {
    await state.reconfigure(configure(files));
    if (!signal.aborted) audit.policyChanged(state.knowledge().policies, files);
    await cluster?.resync();
  };
  const watcher = new PolicyWatcher(policyPaths, policyFiles, reload, log);
  // Not awaited: neither a slow source nor a slow cluster may hold up the next poll or the shutdown.
  void repeat(POLICY_CHECK_MS, signal, () => watcher.check());
  void repeat(options.poll, signal, () => cluster?.resync());
  await repeat(options.poll, signal, () => void state.tracker.refresh());
  log.info(registration ? 'stopping; the webhook configurations stay registered' : 'stopping');
}

async function listen(server: FastifyInstance, host: string, port: number): Promise<number> {
  try {
    await server.listen({ host, port });
    return (server.server.address() as AddressInfo).port;
  } catch (error) {
    throw new InputError(`cannot listen on ${host}:${port}: ${causeOf(error)}`);
  }
}
