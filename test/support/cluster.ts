import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, inject } from 'vitest';
import { Api } from '../../src/cluster/client.js';
import { findConnection } from '../../src/cluster/connection.js';
import { groupPath } from '../../src/cluster/resources.js';
import { guessKind } from '../../src/compare/schema/kinds.js';
import { ControlPlane } from '../../src/control-plane/control-plane.js';
import { GateProcess } from '../../src/demo/gate-process.js';
import { keyOf, splitApiVersion } from '../../src/kube/key.js';
import { parseJson, stringifyJson } from '../../src/util/json.js';
import { driftgate } from './cli.js';
import { eventually } from './eventually.js';
import { hasSharedData, ROOT, SHARED_DATA, tempDir } from './files.js';
import { catalog } from './forms.js';
import { openCrdOf } from './open-crd.js';
import { LeasedPlane } from './plane-lease.js';

export const programs = inject('programs');
export const describeOnCluster = describe.skipIf(!programs);

const MINIMAL_KNATIVE_CRD = join(ROOT, 'examples/knative-service-crd.yaml');
const KNATIVE_CRD = hasSharedData ? join(SHARED_DATA, 'crds/knative-service.yaml') : MINIMAL_KNATIVE_CRD;

export const REPORT_CRDS = hasSharedData
  ? ['policyreports', 'clusterpolicyreports'].map((name) => join(SHARED_DATA, `crds/wgpolicyk8s.io_${name}.yaml`))
  : [join(ROOT, 'test/support/policy-report-crds.yaml')];

const openReportCrd = (kind, scope) => {
  const crd = openCrdOf({ apiVersion: 'openreports.io/v1alpha1', kind });
  return { ...crd, spec: { ...crd.spec, scope } };
};
export const OPENREPORTS_CRDS = hasSharedData
  ? ['reports', 'clusterreports'].map((name) => join(SHARED_DATA, `crds/openreports.io_${name}.yaml`))
  : [openReportCrd('Report', 'Namespaced'), openReportCrd('ClusterReport', 'Cluster')];

const words = (command) => (typeof command === 'string' ? command.split(' ') : command);

export function collectionOf(object) {
  const key = keyOf(object);
  const { plural } = catalog.kind(key) ?? guessKind(key.kind);
  const scope = key.namespace ? `/namespaces/${key.namespace}` : '';
  return `${groupPath(key.group, splitApiVersion(object.apiVersion).version)}${scope}/${plural}`;
}

export class TestCluster {
  gates = [];
  impersonating = new Map();

  async start({ controllers = true, flags, poolPort = inject('poolPort') }) {
    this.plane = flags
      ? new ControlPlane(
          controllers ? programs : { ...programs, controllerManager: undefined },
          tempDir(),
          await flags(),
        )
      : new LeasedPlane(programs, poolPort, controllers);
    await this.plane.start();
    this.kubeconfig = this.plane.kubeconfig;
    this.api = await Api.connect({ kubeconfig: this.kubeconfig });
    await this.ok('create namespace shop');
    // What is under test is the gate, so RBAC lets every impersonated identity through.
    await this.ok('create clusterrolebinding all --clusterrole=cluster-admin --group=system:authenticated');
    await this.installCrd(KNATIVE_CRD);
  }

  async stop() {
    for (const api of [this.api, ...this.impersonating.values()]) api?.close();
    // The gates go first, or they could write into the next lease.
    await Promise.all(this.gates.map((gate) => gate.daemon.stop()));
    await this.plane?.stop();
  }

  async installCrd(fileOrObject) {
    const isFile = typeof fileOrObject === 'string';
    const name = await this.ok(['create', '-o', 'name', '-f', isFile ? fileOrObject : '-'], {
      input: isFile ? undefined : fileOrObject,
    });
    await eventually(() => this.ok(['wait', '--for=condition=Established', ...name.trim().split('\n')]));
  }

  /** In namespace shop, as a cluster admin unless `as` says otherwise. `input` may be an object. */
  kubectl(command, { as, groups = [], input, env } = {}) {
    const identity = [...(as ? [`--as=${as}`] : []), ...groups.map((group) => `--as-group=${group}`)];
    const text = typeof input === 'object' ? stringifyJson(input) : input;
    const args = words(command);
    const scope = args.includes('-n') || input ? [] : ['-n', 'shop'];
    return this.plane.kubectl([...args, ...scope, ...identity], { input: text, env });
  }

  async ok(command, options) {
    const { status, stdout, stderr } = await this.kubectl(command, options);
    expect(status, `kubectl ${words(command).join(' ')}\n${stderr}`).toBe(0);
    return stdout;
  }

  /** Resolves to what kubectl printed. */
  async denied(command, options) {
    const { status, stderr } = await this.kubectl(command, options);
    expect(stderr).toContain('.driftgate.dev" denied the request');
    expect(status).not.toBe(0);
    return stderr;
  }

  apply(objects, as) {
    return this.ok('apply -f -', { as, input: { apiVersion: 'v1', kind: 'List', items: [objects].flat() } });
  }

  async get(what) {
    return parseJson(await this.ok(`get ${what} -o json`));
  }

  create(object, query = '') {
    return this.api.call('POST', collectionOf(object) + query, { body: object });
  }

  /** Straight to the API server, for where a kubectl would be too slow. */
  patch(object, patch, manager = 'kubectl-patch') {
    const path = `${collectionOf(object)}/${object.metadata.name}?fieldManager=${manager}`;
    return this.api.call('PATCH', path, { body: patch, contentType: 'application/merge-patch+json' });
  }

  /** A quick stand-in for kubectl, as anyone. Resolves to the refusal, if there is one, and the warnings. */
  async write(method, object, { as, groups = [], body = object, subresource, query = '', contentType: type } = {}) {
    const options = { kubeconfig: this.kubeconfig, ...(as && { as, asGroup: [...groups, 'system:masters'] }) };
    const id = JSON.stringify([as, groups]);
    const api = this.impersonating.get(id) ?? new Api(findConnection(options));
    this.impersonating.set(id, api);

    const warnings = [];
    const path = [collectionOf(object), method !== 'POST' && object.metadata.name, subresource]
      .filter(Boolean)
      .join('/');
    const contentType = type ?? (method === 'PATCH' ? 'application/merge-patch+json' : undefined);
    const refusal = await api
      .call(method, `${path}?${query}`, { body, contentType, onWarning: (text) => warnings.push(text) })
      .then(
        () => undefined,
        ({ message }) => message.replace(/^.* denied the request: /, ''),
      );
    return { refusal, warnings };
  }

  read(object) {
    return this.api.get(`${collectionOf(object)}/${object.metadata.name}`);
  }

  /** The API server starts an update from its cache, and goes through admission again if that was behind. */
  untilCached(object) {
    return eventually(async () => {
      const cached = await this.api.get(`${collectionOf(object)}/${object.metadata.name}?resourceVersion=0`);
      expect(cached?.metadata.resourceVersion).toBe((await this.read(object)).metadata.resourceVersion);
    });
  }

  driftgate(args, { env, ...options } = {}) {
    return driftgate(args, { ...options, env: { KUBECONFIG: this.kubeconfig, ...env } });
  }

  /** Resolves to the JSON report, with the exit status beside it. */
  async diff(repo, args = [], options = {}) {
    const { status, stdout, stderr } = await this.driftgate(['diff', '--repo', repo, '-o', 'json', ...args], options);
    expect(stdout, stderr).not.toBe('');
    return { ...parseJson(stdout), status };
  }

  /** A kubeconfig for a new service account, which is outside the group that may do everything. */
  async kubeconfigFor(name, rules, namespace) {
    await this.kubectl('delete clusterrolebinding all --ignore-not-found');
    await this.ok(`create serviceaccount ${name}`);
    const [apiVersion, scope] = ['rbac.authorization.k8s.io/v1', namespace ? '' : 'Cluster'];
    const metadata = { name, namespace };
    const subjects = [{ kind: 'ServiceAccount', name, namespace: 'shop' }];
    await this.apply([
      { apiVersion, kind: `${scope}Role`, metadata, rules },
      {
        apiVersion,
        kind: `${scope}RoleBinding`,
        metadata,
        subjects,
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: `${scope}Role`, name },
      },
    ]);
    return this.kubeconfigOf('shop', name);
  }

  async kubeconfigOf(namespace, serviceAccount) {
    const config = JSON.parse(readFileSync(this.kubeconfig, 'utf8'));
    config.users[0].user.token = (await this.ok(`create token ${serviceAccount} -n ${namespace}`)).trim();
    config.contexts[0].context.namespace = namespace;
    return join(tempDir({ config: JSON.stringify(config) }), 'config');
  }

  /** Swaps text of the same length in a stored object, so that its protobuf stays valid. */
  editInEtcd(path, from, to) {
    const etcdctl = (args, input) =>
      execFileSync(join(dirname(programs.etcd), 'etcdctl'), [`--endpoints=${this.plane.etcdUrl}`, ...args], { input });
    const [{ value }] = JSON.parse(etcdctl(['get', `/registry/${path}`, '-w', 'json'])).kvs;
    expect([atob(value).includes(from), to.length]).toEqual([true, from.length]);
    etcdctl(['put', `/registry/${path}`], Buffer.from(atob(value).replaceAll(from, to), 'latin1'));
  }

  /** Resolves once the API server calls it. */
  async startGate(args, kubeconfig = this.kubeconfig) {
    const gate = await GateProcess.launch(tempDir(), ['--kubeconfig', kubeconfig, ...args], true);
    this.gates.push(gate);
    await gate.ready();
    await this.untilCalled(gate);
    return gate;
  }

  untilCalled(gate) {
    return eventually(async () => {
      await this.kubectl('create configmap probe --dry-run=server');
      expect(gate.auditLines()).not.toEqual([]);
    });
  }
}

/**
 * A clean control plane that only the enclosing suite uses while it runs. It comes from the pool, unless the API server
 * needs `flags`. Only a plane with `flags` can restart its API server.
 */
export function useCluster(options = {}) {
  const cluster = new TestCluster();
  beforeAll(() => cluster.start(options));
  afterAll(() => cluster.stop());
  return cluster;
}

/** The last audit event for the object called `name`; by default from the cluster admin. */
export function lastEvent(gate, name, username = 'admin@example.com') {
  return gate.auditEvents().findLast((event) => event.resource.name === name && event.user.username === username);
}

/** Each change of a report as one line: object, path, cause and manager. */
export function changesIn({ findings }) {
  return findings.flatMap(({ resource, status, cause, changes }) =>
    status === 'drifted'
      ? changes.map((each) => [resource.name, each.path, each.cause, each.manager].filter(Boolean).join(' '))
      : `${resource.name} ${status} ${cause}`,
  );
}
