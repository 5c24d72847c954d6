// Measures a write through a real API server with each kind of admission. Each has a namespace, and they take turns.
import assert from 'node:assert';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import type { Api } from '../dist/cluster/client.js';
import {
  MUTATING_NAME,
  MUTATING_PATH,
  PRECHECK_NAME,
  VALIDATING_NAME,
  VALIDATING_PATH,
} from '../dist/registration/configurations.js';
import { objectsAt } from '../dist/util/json.js';
import { ADMISSION_API, DEPLOYMENT_UPDATES, type Rig, registerWebhook, selecting, setImage } from './cluster.js';
import { ARGO, asSynced, commitFleet, deploymentsIn, nameOf, sampleDeployment } from './fleet.js';
import type { Target } from './load.js';
import { type Figure, median } from './measure.js';
import { startFloor } from './rivals.js';

const OBJECTS = 20;
const WRITES = 1000;
const WARM_UP = 1000;

const SETUPS = {
  none: 'no webhook',
  policy: 'a ValidatingAdmissionPolicy',
  once: 'the do-nothing webhook, validating',
  twice: 'the do-nothing webhook, mutating and validating',
  matched: "the same, under driftgate's matchConditions",
  patched: 'the same, and patching one annotation',
  gate: 'driftgate, mutating and validating',
};

const REFERENCES = {
  once: 'the do-nothing webhook, validating',
  twice: 'the do-nothing webhook in both places',
  patched: 'the one that matches and patches',
};

export async function writesThroughApiServer(rig: Rig): Promise<Figure[]> {
  const cluster = await rig.cluster('cluster');
  const [admin, argo] = await Promise.all([rig.api(cluster), rig.api(cluster, ARGO)]);
  const namespaces = Object.keys(SETUPS) as (keyof typeof SETUPS)[];
  for (const name of namespaces) await admin.call('POST', '/api/v1/namespaces', { body: { metadata: { name } } });

  const repo = join(rig.directory, 'repo');
  await commitFleet(repo, OBJECTS, 'gate');
  const others = namespaces.flatMap((name) => (name === 'gate' ? [] : `--exclude-namespace=${name}`));
  const gate = await rig.gate(
    'gate',
    ['--repo', repo, '--kubeconfig', cluster.kubeconfig, '--no-scan', ...others],
    true,
  );
  const floor = await startFloor(rig);
  await registerWebhook(admin, 'Validating', floor, ['once', 'twice']);
  await registerWebhook(admin, 'Mutating', floor, ['twice']);
  await registerLikeGate(admin, floor, 'matched', '/validate');
  await registerLikeGate(admin, floor, 'patched', '/mutate');
  await registerPolicy(admin);
  for (const namespace of namespaces) {
    for (let index = 0; index < OBJECTS; index++) {
      const body = asSynced(sampleDeployment(index, namespace));
      await argo.call('POST', `${deploymentsIn(namespace)}?fieldManager=argocd-controller`, { body });
    }
  }
  await setTimeout(2000);
  for (const namespace of ['policy', 'gate']) {
    await assert.rejects(
      setImage(admin, `${deploymentsIn(namespace)}/${nameOf(0)}`, 'by-hand:1', 'kubectl-set'),
      /denied/,
    );
  }

  const times = new Map(namespaces.map((name) => [name, [] as number[]]));
  for (let write = 0; write < WARM_UP + WRITES; write++) {
    for (const [namespace, taken] of times) {
      const startedAt = performance.now();
      await setImage(
        argo,
        `${deploymentsIn(namespace)}/${nameOf(write % OBJECTS)}`,
        `app:${write}`,
        'argocd-controller',
      );
      if (write >= WARM_UP) taken.push(performance.now() - startedAt);
    }
  }
  assert(gate.auditLines().length > WRITES);
  const medianOf = (name: keyof typeof SETUPS): number => median(times.get(name) ?? []);
  return [
    ...namespaces.map((name) => ({
      measure: `a sync, with ${SETUPS[name]}`,
      value: `${medianOf(name).toFixed(2)} ms`,
    })),
    ...(['once', 'twice', 'patched'] as const).map((name) => ({
      measure: `driftgate, times ${REFERENCES[name]}`,
      value: (medianOf('gate') / medianOf(name)).toFixed(2),
    })),
  ];
}

/** Points the gate's webhook entries at the no-op server, to measure only the API server's share of the cost. */
async function registerLikeGate(
  api: Api,
  { url, ca }: Target,
  namespace: string,
  mutatingRoute: string,
): Promise<void> {
  for (const [path, name, route] of [
    [VALIDATING_PATH, VALIDATING_NAME, '/validate'],
    [MUTATING_PATH, PRECHECK_NAME, '/validate'],
    [MUTATING_PATH, MUTATING_NAME, mutatingRoute],
  ] as const) {
    const webhooks = objectsAt(await api.get(`${path}/${name}`), 'webhooks').map((webhook) => ({
      ...webhook,
      clientConfig: { url: url + route, caBundle: btoa(ca) },
      namespaceSelector: selecting([namespace]),
    }));
    await api.call('POST', path, { body: { metadata: { name: `${name}-${namespace}` }, webhooks } });
  }
}

async function registerPolicy(api: Api): Promise<void> {
  const expression =
    `request.userInfo.username == '${ARGO}' || object.spec == oldObject.spec || ` +
    "!('argocd.argoproj.io/tracking-id' in oldObject.metadata.?annotations.orValue({}))";
  const metadata = { name: 'bench' };
  const matchConstraints = { resourceRules: [DEPLOYMENT_UPDATES], namespaceSelector: selecting(['policy']) };
  await api.call('POST', `${ADMISSION_API}/validatingadmissionpolicies`, {
    body: { metadata, spec: { matchConstraints, validations: [{ expression }] } },
  });
  await api.call('POST', `${ADMISSION_API}/validatingadmissionpolicybindings`, {
    body: { metadata, spec: { policyName: metadata.name, validationActions: ['Deny'] } },
  });
}
