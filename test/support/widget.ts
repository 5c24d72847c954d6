const part = {
  type: 'object',
  required: ['id'],
  properties: { id: { type: 'string' }, weight: { type: 'integer', default: 1 } },
};
const spec = {
  type: 'object',
  properties: {
    colour: { type: 'string', default: 'blue' },
    note: { type: 'string' },
    size: { type: 'integer' },
    serial: { type: 'integer', format: 'int64' },
    parts: { type: 'array', 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['id'], items: part },
  },
};
const status = { type: 'object', properties: { size: { type: 'integer' } } };

export const widgetCrd = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'widgets.example.com' },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind: 'Widget', plural: 'widgets' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        subresources: { status: {}, scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' } },
        schema: { openAPIV3Schema: { type: 'object', properties: { spec, status } } },
      },
    ],
  },
};

export function widget(name = 'gear') {
  return {
    apiVersion: 'example.com/v1',
    kind: 'Widget',
    metadata: { name, namespace: 'shop' },
    spec: { note: '', size: 2, serial: 9_007_199_254_740_993n, parts: [{ id: 'a' }, { id: 'b', weight: 2 }] },
  };
}
