// One of each built-in kind that no policy protects by default, written with as few fields as will do.
import { widgetCrd } from './widget.js';

const object = (apiVersion, kind, body, name = 'sample') => ({ apiVersion, kind, metadata: { name }, ...body });
const pod = { containers: [{ name: 'web', image: 'web:1.4', resources: { limits: { cpu: 0.5 } } }] };
const labels = { app: 'sample' };
const ADMISSION = 'admissionregistration.k8s.io/v1';
// It matches no request, so the Service that it names is never called.
const rules = [{ apiGroups: ['none.example.com'], apiVersions: ['v1'], operations: ['CREATE'], resources: ['nones'] }];
const webhooks = [
  {
    name: 'a.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { service: { name: 'none', namespace: 'shop' } },
    rules,
  },
];

export const UNPROTECTED_KINDS = [
  object('v1', 'ServiceAccount', {}),
  object('v1', 'Pod', { spec: pod }),
  object('batch/v1', 'Job', { spec: { template: { spec: { ...pod, restartPolicy: 'Never' } } } }),
  object('apps/v1', 'ReplicaSet', {
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
  }),
  object('v1', 'PersistentVolumeClaim', {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1024Mi' } } },
  }),
  object('v1', 'PersistentVolume', {
    spec: { accessModes: ['ReadWriteOnce'], capacity: { storage: '1.5Gi' }, hostPath: { path: '/data' } },
  }),
  object('v1', 'Endpoints', { subsets: [{ addresses: [{ ip: '192.0.2.1' }], ports: [{ port: 80 }] }] }),
  object('discovery.k8s.io/v1', 'EndpointSlice', {
    addressType: 'IPv4',
    endpoints: [{ addresses: ['192.0.2.1'] }],
    ports: [{ port: 80 }],
  }),
  object('storage.k8s.io/v1', 'StorageClass', { provisioner: 'example.com/disk' }),
  object('storage.k8s.io/v1', 'CSIDriver', { spec: {} }),
  object('scheduling.k8s.io/v1', 'PriorityClass', { value: 0, globalDefault: false }),
  object('node.k8s.io/v1', 'RuntimeClass', { handler: 'runc', overhead: { podFixed: { cpu: 0.25 } } }),
  object('networking.k8s.io/v1', 'IngressClass', {
    spec: { controller: 'example.com/ingress', parameters: { kind: 'Settings', name: 's' } },
  }),
  object(ADMISSION, 'ValidatingWebhookConfiguration', { webhooks }),
  object(ADMISSION, 'MutatingWebhookConfiguration', { webhooks }),
  object(ADMISSION, 'ValidatingAdmissionPolicy', {
    spec: { matchConstraints: { resourceRules: rules }, validations: [{ expression: 'true' }] },
  }),
  object(ADMISSION, 'ValidatingAdmissionPolicyBinding', {
    spec: { policyName: 'sample', validationActions: ['Warn'] },
  }),
  object(
    'apiregistration.k8s.io/v1',
    'APIService',
    { spec: { group: 'none.example.com', version: 'v1', groupPriorityMinimum: 100, versionPriority: 100 } },
    'v1.none.example.com',
  ),
  widgetCrd,
  // Last, or it would give its defaults to the Pod.
  object('v1', 'LimitRange', { spec: { limits: [{ type: 'Container', max: { cpu: 2 }, min: { memory: '0.5Mi' } }] } }),
];
