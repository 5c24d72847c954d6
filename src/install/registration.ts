// What `serve --register` and `webhooks` share: from their flags to a Registration.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { SERVICE_ACCOUNT_DIR } from '../cluster/plain-connection.js';
import { type Certificates, caBundleFor } from './certificate-dir.js';
import type { Registration } from './configurations.js';

export interface RegistrationOptions {
  certDir: string;
  excludeNamespace?: string[];
  mutation: boolean;
}

export function hostOf(url: string): string {
  return new URL(url).hostname.replace(/^\[|\]$/g, '');
}

export function registrationFor(url: string, certificates: Certificates, options: RegistrationOptions): Registration {
  // The gate must never stand in the way of its own repair.
  const ownNamespaceFile = join(SERVICE_ACCOUNT_DIR, 'namespace');
  const own = existsSync(ownNamespaceFile) ? [readFileSync(ownNamespaceFile, 'utf8').trim()] : [];
  return {
    url,
    caBundle: caBundleFor(certificates, hostOf(url), options.certDir),
    excludedNamespaces: [...new Set(['kube-system', ...own, ...(options.excludeNamespace ?? [])])],
    mutation: options.mutation,
  };
}
