// Puts in the demo's cluster what a user's would already have: Argo CD's resources, an Application and the accounts.
import { ARGO_CD_CONTROLLER } from '../control-plane/argocd.js';
import { ARGO_CD_KINDS, application, argoCdCrd, argoCdObjects } from '../control-plane/argocd-resources.js';
import { packageFile } from '../util/files.js';
import { type JsonObject, stringifyJson } from '../util/json.js';
import { ARGO_CD_USER } from './gitops.js';
import { ON_CALL } from './sample.js';
import type { Shell } from './shell.js';

export async function setUpCluster(shell: Shell, repoURL: string): Promise<void> {
  const create = (items: JsonObject[], ...flags: string[]): Promise<string> =>
    shell.quietly(['kubectl', 'create', '-f', '-', ...flags], {
      input: stringifyJson({ apiVersion: 'v1', kind: 'List', items }),
    });
  await create(ARGO_CD_KINDS.map(argoCdCrd), '-f', packageFile('examples/knative-service-crd.yaml'));
  await shell.quietly(['kubectl', 'wait', '--for=condition=Established', 'crd', '--all']);
  await create([
    ...argoCdObjects(),
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: ARGO_CD_CONTROLLER, namespace: 'argocd' } },
    application('shop', {
      source: { repoURL, targetRevision: 'main', path: '.', directory: { recurse: true } },
      syncPolicy: { automated: { prune: true, selfHeal: true } },
    }),
  ]);
  const admins = [`--user=${ARGO_CD_USER}`, `--group=${ON_CALL.group}`];
  await shell.quietly(['kubectl', 'create', 'clusterrolebinding', 'demo', '--clusterrole=cluster-admin', ...admins]);
}
