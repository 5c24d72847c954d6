// The flags of `serve`. Both roles take the same flags, and each ignores those that only the other needs.

import type { FetchOptions } from '../baseline/fetch/fetcher.js';
import type { KnativeOptions } from '../cluster/knative-config.js';
import type { ClusterOptions } from '../cluster/kubeconfig.js';
import type { DetectionOptions } from '../controller/detection.js';
import type { NotifierOptions, ReceiverOptions } from '../notify/sender.js';
import type { Mode } from '../policy/documents.js';
import type { RegistrationOptions } from '../registration/configurations.js';
import type { Destination, ServiceName } from '../registration/destination.js';
import type { TlsOptions } from '../tls/reloader.js';
import { DisplayableError } from '../util/errors.js';
import type { AuditOptions } from './audit-trail.js';
import type { StartupOptions } from './sources.js';
export type Role = 'webhook' | 'controller' | 'all';

/** Durations are in milliseconds. */
export interface ServeOptions
  extends AuditOptions,
    ClusterOptions,
    DetectionOptions,
    FetchOptions,
    KnativeOptions,
    NotifierOptions,
    ReceiverOptions,
    RegistrationOptions,
    StartupOptions,
    TlsOptions {
  role: Role;
  discover?: boolean;
  policy?: string[];
  mode?: Mode;
  port: number;
  metricsPort: number;
  events: boolean;
  register?: string;
  registerService?: ServiceName;
  anchor?: string;
  anchorToNamespace: boolean;
  clientName?: string;
  lease?: string;
  drain: number;
}

export function checkOptions(options: ServeOptions, hasCluster: boolean): void {
  const { role, register, registerService, lease, certSecret, clientName, clientCa } = options;
  if (register && registerService) throw new DisplayableError('give either --register or --register-service');
  if (clientName && !clientCa) throw new DisplayableError('--client-name needs --client-ca');
  if (options.auditMaxTotal && /^(?:-$|\/dev\/|\/proc\/)/.test(options.auditLog ?? '-'))
    throw new DisplayableError('--audit-max-total needs --audit-log with a file');

  const needCluster = {
    'role controller': role === 'controller',
    discover: options.discover,
    register,
    'register-service': registerService,
    lease,
    'cert-secret': certSecret,
  };
  const [flag] = Object.entries(needCluster).find(([, value]) => value) ?? [];
  if (flag && !hasCluster) throw new DisplayableError(`--${flag} needs a cluster: pass --kubeconfig or set KUBECONFIG`);
}

/** Returns the address at which the API server calls the webhook, or undefined if an admin registers it by hand. */
export function destinationOf({ register, registerService }: ServeOptions): Destination | undefined {
  return register ?? registerService;
}
