// One release, from `helm install` to `helm uninstall`. Each test goes on from the one before.

import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { beforeAll, expect, test } from 'vitest';
import { APP_KINDS } from '../../src/kube/app-kinds.js';
import { expectToFitSchema } from '../support/audit-schema.js';
import { describeOnCluster, REPORT_CRDS, useCluster } from '../support/cluster.js';
import { eventually } from '../support/eventually.js';
import { gitRepo, ROOT } from '../support/files.js';
import { gitServer } from '../support/git-server.js';
import { configurationOf, KNATIVE_CRDS, revisionOf } from '../support/knative-family.js';
import {
  ARGO,
  configMap,
  deployment,
  HPA,
  KEDA,
  KNATIVE,
  marked,
  namespace,
  SEAL,
  withImage,
  withMetadata,
} from '../support/objects.js';
import { openCrdOf } from '../support/open-crd.js';
import { LOOPBACK_SERVICES, metricOf, useRelease } from '../support/release.js';
import { describeWithRenderers } from '../support/renderers.js';

const WEB = '/apis/apps/v1/namespaces/shop/deployments/web';

describeOnCluster('the chart', () =>
  describeWithRenderers('installed', () => {
    const cluster = useCluster({
      // OpenShift has this plugin on.
      flags: () => ({ ...LOOPBACK_SERVICES(), 'enable-admission-plugins': 'OwnerReferencesPermissionEnforcement' }),
    });
    const release = useRelease(cluster);
    const repo = gitRepo({ 'web.yaml': [deployment(), configMap('unmarked')] });
    const enforcing = {
      mode: 'enforce',
      policies: [{ name: 'ours', spec: { breakGlass: { groups: ['oncall'] } } }],
      sources: [{ name: 'shop', spec: { repo: repo.path } }],
    };
    const configurations = async () =>
      (await cluster.get('validatingwebhookconfigurations,mutatingwebhookconfigurations')).items;
    const guard = async () => (await cluster.get('validatingwebhookconfiguration driftgate')).webhooks[0];
    const untilFailingClosed = () =>
      eventually(async () =>
        expect(await guard()).toMatchObject({ name: 'guard.driftgate.dev', failurePolicy: 'Fail' }),
      );
    const doctor = async () => {
      const { stdout, status } = await cluster.driftgate(['doctor', '-o', 'json']);
      const { checks, writers } = JSON.parse(stdout);
      return {
        status,
        writers,
        ...Object.fromEntries(
          checks.map((check) => [
            check.name === 'writers' ? 'writersCheck' : check.name,
            `${check.status}: ${check.message}`,
          ]),
        ),
      };
    };

    async function servedSerial(pod) {
      const socket = connect({ host: '127.0.0.1', port: new URL(pod.url).port, rejectUnauthorized: false });
      await once(socket, 'secureConnect');
      const { serialNumber } = socket.getPeerCertificate();
      socket.destroy();
      return serialNumber;
    }

    beforeAll(async () => {
      // The gate must get by on what the chart grants it.
      await cluster.ok('delete clusterrolebinding all');
      const people = [ARGO, HPA, KEDA, KNATIVE, 'oncall@example.com'].map((name) => `--user=${name}`);
      await cluster.ok(['create', 'clusterrolebinding', 'others', '--clusterrole=cluster-admin', ...people]);
      await cluster.ok(['apply', '-n', 'driftgate', '-f', join(ROOT, 'deploy/kustomize/namespace.yaml')]);
      await cluster.ok('apply --server-side --field-manager=argocd-controller -f -', {
        as: ARGO,
        input: marked.argocd(deployment()),
      });
    });

    test('with no values warns; its pods pass the restricted level; those that start together agree on one CA, and one controller leads', async () => {
      expect((await doctor()).registration).toContain('failed: there is no ValidatingWebhookConfiguration');
      expect(await release.deploy('install')).toContain('in warn mode. It refuses nothing yet.');
      await Promise.all([release.startPod(), release.startPod(), release.startController(), release.startController()]);
      const { pods, controllers } = release;
      await eventually(async () => expect((await cluster.get('pods -n driftgate')).items).toHaveLength(3));

      const { data } = await cluster.get('secret driftgate-certificate -n driftgate');
      expect(atob(data['ca.crt']).match(/BEGIN/g)).toHaveLength(1);
      expect(await servedSerial(pods[0])).toBe(await servedSerial(pods[1]));
      await eventually(async () =>
        expect(
          (await cluster.kubectl('set env deployment/web BY=hand')).stderr +
            (await cluster.kubectl('set env deployment/web BY-')).stderr,
        ).toContain('driftgate admitted drift'),
      );
      const leading = async (some) => (await Promise.all(some.map((pod) => metricOf(pod, 'driftgate_leader')))).sort();
      expect([await leading(pods), await leading(controllers)]).toEqual([
        [0, 0],
        [0, 1],
      ]);
      expect(await metricOf(pods[0], 'driftgate_role_info{role="webhook"}')).toBe(1);
      await expect(servedSerial(controllers[0])).rejects.toThrow('ECONNREFUSED');
      await release.stopPod(controllers[1]);
      expect(JSON.stringify(await configurations())).not.toContain('"Fail"');
    });

    test('neither account may write a workload or read another Secret, and only the controller registers, leads and reports', async () => {
      const forbidden = [
        'update deployments',
        'patch configmaps -n driftgate',
        'list secrets',
        'get secrets/other -n driftgate',
        'create mutatingwebhookconfigurations',
        'update mutatingwebhookconfigurations/other',
        'patch clusterroles/driftgate',
        'delete clusterroles/driftgate',
      ];
      const controllers = [
        'patch mutatingwebhookconfigurations/zz-driftgate',
        'patch mutatingwebhookconfigurations/0-driftgate',
        'delete validatingwebhookconfigurations/driftgate',
        'patch clusterroles/driftgate-anchor',
        'create leases -n driftgate',
        'update leases/driftgate -n driftgate',
        'patch policyreports.wgpolicyk8s.io/driftgate',
      ];
      const [certificate, events] = ['update secrets/driftgate-certificate -n driftgate', 'create events'];
      await cluster.installCrd(REPORT_CRDS[0]);
      const requests = [...forbidden, ...controllers, certificate, events];
      expect(await release.allowed('driftgate', requests)).toEqual([certificate, events]);
      expect(await release.allowed('driftgate-controller', requests)).toEqual([...controllers, certificate]);
    });

    test('its namespace owns the anchor, which owns the webhook configurations', async () => {
      const ownersOf = ({ metadata }) => metadata.ownerReferences?.map(({ kind, name }) => `${kind}/${name}`).join();
      await eventually(async () =>
        expect([await cluster.get('clusterrole driftgate-anchor'), ...(await configurations())].map(ownersOf)).toEqual([
          'Namespace/driftgate',
          ...Array(3).fill('ClusterRole/driftgate-anchor'),
        ]),
      );
    });

    test('doctor finds it working, and names who writes by hand', async () => {
      await cluster.ok('set image deployment/web web=web:1.5');
      await cluster.ok('annotate deployment/web cloud.example.com/id=1 --field-manager=cloud');
      await cluster.ok('rollout restart deployment/web');
      expect(await doctor()).toEqual({
        status: 0,
        registration: expect.stringMatching(/^ok: at Service driftgate\/driftgate:\d+; no policy enforces/),
        probe: expect.stringMatching(/^ok: driftgate \S+ answered/),
        certificate: 'ok: the served certificate expires in 365d',
        baseline: expect.stringContaining('warning: the gate has no source'),
        coverage: expect.stringMatching(/^(?:ok|warning): \d+ owned objects?: /),
        writersCheck: expect.stringContaining('warning: no policy is known to allow 1 manager'),
        writers: [
          {
            manager: 'kubectl-set',
            objects: 1,
            lastWrite: expect.any(String),
            example: { object: 'Deployment shop/web', path: 'spec.template.spec.containers[name=web].image' },
          },
        ],
      });
      await cluster.ok('set image deployment/web web=web:1.4', { as: ARGO });
    });

    test('upgraded to enforce, it fails closed only once the API server has reached it', async () => {
      await release.deploy('upgrade', enforcing);
      await release.stopAll();
      const controller = await release.startController();
      await eventually(() =>
        expect(controller.daemon.log()).toContain('nothing fails closed until a probe comes back'),
      );
      expect(await guard()).toMatchObject({ name: 'guard.driftgate.dev', failurePolicy: 'Ignore' });
      expect(await doctor()).toMatchObject({
        status: 1,
        probe: expect.stringContaining('failed: '),
        registration: expect.stringContaining('fails open'),
      });

      await Promise.all([untilFailingClosed(), release.startPod(), release.startPod()]);
      await cluster.denied('set image deployment/web web=web:1.5');
      await cluster.apply(configMap('unmarked'), ARGO);
    });

    test('its own accounts can read every parent, child and app that a decision or a scan needs', async () => {
      const appCrds = APP_KINDS.map(({ group, kind }) => openCrdOf({ apiVersion: `${group}/v1`, kind }));
      await cluster.installCrd({ apiVersion: 'v1', kind: 'List', items: [...KNATIVE_CRDS, ...appCrds] });
      // The API server takes a second or more for the first list of a new kind, which a review has no time for.
      await cluster.ok(['get', '-A', [...KNATIVE_CRDS, ...appCrds].map(({ metadata }) => metadata.name).join()]);
      const create = async (object, as) => {
        expect(await cluster.write('POST', object, { as })).toMatchObject({ refusal: undefined });
        return cluster.read(object);
      };
      await create(namespace('fn'), ARGO);
      const spec = { template: { spec: { containers: [{ image: 'hello:1' }] } } };
      const hello = {
        apiVersion: 'serving.knative.dev/v1',
        kind: 'Service',
        metadata: { name: 'hello', namespace: 'fn' },
        spec,
      };
      const configuration = await create(configurationOf(await create(marked.argocd(hello), ARGO)), KNATIVE);
      const revision = await create(revisionOf(configuration), KNATIVE);
      const { items } = await cluster.get('pods -l app=web');
      const pod = items.find((each) => each.spec.containers[0].image === 'web:1.4').metadata.name;

      const commands = [
        `annotate revision ${revision.metadata.name} -n fn autoscaling.knative.dev/min-scale=50`,
        'delete namespace fn',
        'delete crd services.serving.knative.dev',
      ];
      // The webhooks may not cover the new kinds yet, and a dry run changes nothing meanwhile.
      await eventually(async () =>
        expect((await cluster.kubectl(`${commands[0]} --dry-run=server`)).stderr).toContain('would deny'),
      );
      for (const command of commands) await cluster.denied(command);
      await cluster.ok(['delete', 'crd', '--dry-run=server', ...KNATIVE_CRDS.map(({ metadata }) => metadata.name)]);
      expect((await cluster.kubectl(`set image pod/${pod} web=web:evil`)).stderr).toContain('"web:1.4" -> "web:evil"');
      expect(release.events('admission').flatMap(({ incomplete = [] }) => incomplete)).toEqual([]);

      const KUBECONFIG = await cluster.kubeconfigOf('driftgate', 'driftgate-controller');
      const report = await cluster.diff(repo.path, [], { env: { KUBECONFIG } });
      expect(report.findings.map(({ resource }) => resource.name)).toContain(pod);
      expect(JSON.stringify(report)).not.toMatch(/forbid|may not|cannot/i);
      for (const each of release.everyPod) expect(each.daemon.log()).not.toMatch(/forbid/i);
      await cluster.ok(`delete pod ${pod}`);
    });

    test('an edited or deleted registration is put back, and audited', async () => {
      await cluster.ok(
        'patch validatingwebhookconfiguration driftgate --type=json -p [{"op":"replace","path":"/webhooks/0/failurePolicy","value":"Ignore"}]',
      );
      await untilFailingClosed();
      await cluster.ok('delete mutatingwebhookconfiguration zz-driftgate --wait=false');
      await eventually(() =>
        expect(release.events('registration').filter(({ action }) => action === 'restored')).toMatchObject([
          { configuration: 'driftgate', found: 'edited', tool: 'kubectl-patch' },
          { configuration: 'zz-driftgate', found: 'deleted' },
        ]),
      );
      for (const pod of release.everyPod) expectToFitSchema(readFileSync(pod.auditLog, 'utf8'));
    });

    test('under steady writes, a rolling restart and a rotation of the CA fail no request', async () => {
      const outcomes = new Map();
      let isRunning = true;
      // One entry fails closed and the other open, so anything but a denial is a call that failed.
      const write = async (path, body) => {
        while (isRunning) {
          const outcome = await cluster.api
            .call('PATCH', path, { body, contentType: 'application/merge-patch+json' })
            .then(
              () => 'admitted',
              ({ message }) => (message.includes('denied the request') ? 'denied' : message),
            );
          outcomes.set(outcome, (outcomes.get(outcome) ?? 0) + 1);
          await new Promise((resolve) => setTimeout(resolve, 20));
        }
      };
      const writers = [write(WEB, { spec: { paused: true } }), write(`${WEB}/scale`, { spec: { replicas: 9 } })];
      try {
        const first = await servedSerial(release.pods[0]);
        const { data } = await cluster.get('secret driftgate-certificate -n driftgate');
        // Beside this lifetime, less than a third of the certificate's is left, so it is renewed at once.
        await release.deploy('upgrade', { ...enforcing, certificates: { lifetime: '30000h' } });
        expect((await cluster.get('secret driftgate-certificate -n driftgate')).data).toEqual(data);
        release.args['driftgate-controller'].push('--cert-overlap', '2s');
        await release.roll();
        await eventually(async () => expect(await Promise.all(release.pods.map(servedSerial))).not.toContain(first));
        expect(atob((await guard()).clientConfig.caBundle).match(/BEGIN/g)).toHaveLength(2);
        // New connections, which have to verify the new certificate.
        const [old] = release.pods;
        await release.startPod();
        expect(await release.stopPod(old)).toBe(0);
        expect(old.auditLines('stop')).toHaveLength(1);
      } finally {
        isRunning = false;
        await Promise.all(writers);
      }
      expect([...outcomes.keys()]).toEqual(['denied']);
      expect(outcomes.get('denied')).toBeGreaterThan(100);
    });

    test.each([
      ['hung', 'SIGSTOP'],
      ['killed', 'SIGKILL'],
    ])('with the gate %s, manual edits are refused and all else goes on', async (state, signal) => {
      const names = ['sync', 'hpa', 'keda', 'knative', 'oncall', 'pruned', 'final'].map((name) => `${name}-${state}`);
      const [sync, hpa, keda, knative, oncall, pruned, final] = names;
      const objects = names.map((name) =>
        marked.argocd(withMetadata(deployment(name), name === final ? { finalizers: ['example.com/wait'] } : {})),
      );
      for (const pod of release.pods) pod.daemon.signal('SIGCONT');
      await eventually(() => cluster.apply(objects, ARGO));
      for (const pod of release.pods) pod.daemon.signal(signal);

      const [refused] = await Promise.all([
        cluster.kubectl('set image deployment/web web=web:1.5'),
        cluster.apply(withImage(objects[0]), ARGO),
        cluster.ok(`scale deployment/${hpa} --replicas=1`, { as: HPA }),
        cluster.ok(`scale deployment/${keda} --replicas=0`, { as: KEDA }),
        cluster.ok(`patch deployment/${knative} -p {"spec":{"replicas":0}}`, { as: KNATIVE }),
        cluster.ok(`set image deployment/${oncall} web=hotfix:1`, { as: 'oncall@example.com', groups: ['oncall'] }),
        // It returns once the real garbage collector has removed the ReplicaSet, and then its own finalizer.
        cluster.ok(`delete deployment/${pruned} --cascade=foreground`, { as: ARGO }),
        cluster.ok(`patch deployment/${final} -p {"metadata":{"finalizers":null}}`),
        cluster.ok(`create configmap mine-${state}`).then(() => cluster.ok(`delete configmap mine-${state}`)),
      ]);
      expect(refused.stderr).toContain('failed calling webhook "guard.driftgate.dev"');
      expect((await cluster.get(`deployment ${sync}`)).spec.template.spec.containers[0].image).toBe('web:1.5');
    });

    test('with Git down, the last baseline serves; a new replica waits, then protects with none, and says so', async () => {
      const git = await gitServer(repo, 'x-access-token:canary');
      await cluster.ok('create secret generic git --from-literal=token=canary -n driftgate');
      const sources = [
        { name: 'shop', spec: { repo: git.url, auth: { tokenFile: '/etc/driftgate/credentials/token' } } },
      ];
      await release.deploy('upgrade', {
        ...enforcing,
        sources,
        credentialsSecret: 'git',
        poll: '1s',
        extraArgs: ['--startup-wait=2s'],
      });
      release.pods = [];
      const old = await release.startPod();
      git.state = 'down';
      await eventually(async () => expect(await metricOf(old, 'driftgate_baseline_age_seconds')).toBeGreaterThan(2));
      expect(await cluster.denied('set image deployment/web web=web:1.5')).toMatch(
        /Git: "web:1.4".*what it knows of Git is \d+s old/s,
      );

      git.state = 'hung';
      const fresh = await release.startPod();
      await release.stopPod(old, 'SIGKILL');
      for (const command of ['set image deployment/web web=web:1.5', 'delete configmap unmarked']) {
        expect(await eventually(() => cluster.denied(command))).toContain('driftgate has no baseline');
      }
      expect(await metricOf(fresh, 'driftgate_baseline_missing')).toBe(1);
      expect(await (await fetch(`${fresh.healthUrl}/readyz`)).text()).toBe('ok, but with no baseline\n');
      expect((await doctor()).baseline).toContain('failed: the gate has no baseline');
    });

    test('the off switch stays off until it is removed', async () => {
      const [controller] = release.controllers;
      await cluster.ok('create configmap driftgate-off -n driftgate');
      await eventually(async () => expect(await configurations()).toEqual([]));
      expect(await metricOf(controller, 'driftgate_registration_info{state="off"}')).toBe(1);
      await release.deploy('upgrade', enforcing);
      await release.stopAll();
      const [restarted] = await Promise.all([release.startController(), release.startPod()]);
      await eventually(async () =>
        expect(await metricOf(restarted, 'driftgate_registration_info{state="off"}')).toBe(1),
      );
      expect(await configurations()).toEqual([]);
      await cluster.ok('delete configmap driftgate-off -n driftgate');
      await untilFailingClosed();
    });

    test('uninstalled, it leaves no webhook configuration, and the documented command removes its annotations', async () => {
      await release.helm('uninstall', 'driftgate');
      await eventually(async () => expect(await configurations()).toEqual([]));
      await release.stopAll('SIGKILL');
      expect(await configurations()).toEqual([]);

      const sealed = () => cluster.ok('get deployments,configmaps -o yaml');
      expect(await sealed()).toContain(SEAL);
      const manual = readFileSync(join(ROOT, 'docs/guides/installing.md'), 'utf8');
      const commands = manual.match(/(?<=^kubectl )annotate --all (?:.*\\\n)*.*/gm);
      expect(commands).toHaveLength(2);
      for (const command of commands) {
        const args = command.replaceAll('\\\n', '').split(/ +/);
        await eventually(async () => expect(await cluster.plane.kubectl(args)).toMatchObject({ status: 0 }));
      }
      expect(await sealed()).not.toContain('driftgate.dev/');
    });

    test('deleting its namespace unregisters it too, even with the gate dead', async () => {
      release.balancer.stop();
      release.balancer = undefined;
      await release.deploy('install', enforcing);
      await Promise.all([release.startPod(), release.startController()]);
      await untilFailingClosed();
      await release.stopAll('SIGKILL');
      await cluster.ok('delete namespace driftgate');
      await eventually(async () => expect(await configurations()).toEqual([]));
    });
  }),
);
