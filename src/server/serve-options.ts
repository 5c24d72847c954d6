import type { ClusterOptions } from '../cluster/connection.js';
import type { ServiceName } from '../install/destination.js';
import { InputError } from '../manifest/input-error.js';
import type { AuditOptions } from './audit-trail.js';
import type { SyncOptions } from './cluster-sync.js';
import type { DetectionOptions } from './detection/detection.js';
import type { NotifierOptions } from './notify/notifier.js';
import type { ReceiverOptions } from './notify/receiver.js';
import type { TlsOptions } from './tls.js';

/** Durations are in milliseconds. */
export interface ServeOptions
  extends AuditOptions,
    ClusterOptions,
    DetectionOptions,
    NotifierOptions,
    ReceiverOptions,
    SyncOptions,
    TlsOptions {
  policy?: string[];
  port: number;
  metricsPort: number;
  events: boolean;
  poll: number;
  register?: string;
  registerService?: ServiceName;
  clientName?: string;
  lease?: string;
  startupWait: number;
  onBadSource: 'exit' | 'wait';
  drain: number;
}

export function checkOptions(options: ServeOptions, hasCluster: boolean): void {
  const { register, registerService, lease, certSecret, clientName, clientCa } = options;
  if (register && registerService) throw new InputError('give either --register or --register-service');
  if (clientName && !clientCa) throw new InputError('--client-name needs --client-ca');
  const needy = { register, 'register-service': registerService, lease, 'cert-secret': certSecret };
  const [flag] = Object.entries(needy).find(([, value]) => value) ?? [];
  if (flag && !hasCluster) throw new InputError(`--${flag} needs a cluster: pass --kubeconfig or set KUBECONFIG`);
}
