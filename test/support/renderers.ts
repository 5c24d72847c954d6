import { execFileSync } from 'node:child_process';
import { describe, inject } from 'vitest';
import { configMap, deployment, edited, service } from './objects.js';

const path = inject('rendererPath');
if (path) process.env.PATH = path;

export const describeWithRenderers = describe.skipIf(!path);

export function runRenderer(program, args, { cwd, env } = {}) {
  return execFileSync(program, args, { cwd, env: { ...process.env, ...env }, encoding: 'utf8', stdio: 'pipe' });
}

const unplaced = (object) => edited(object, ({ metadata }) => delete metadata.namespace);

/** A base with two overlays, which use most of what kustomize can do. */
export const OVERLAYS = {
  'base/kustomization.yaml': 'resources: [web.yaml, settings.yaml]\n',
  'base/web.yaml': [
    edited(unplaced(deployment()), (_, container) => {
      container.envFrom = [{ configMapRef: { name: 'flags' } }];
    }),
    unplaced(service()),
  ],
  'base/settings.yaml': unplaced(configMap()),
  'overlays/staging/kustomization.yaml': `namespace: staging
namePrefix: try-
resources: [../../base]
configMapGenerator:
  - {name: flags, literals: [DEBUG=yes]}
`,
  'overlays/prod/kustomization.yaml': `namespace: prod
resources: [../../base]
labels:
  - {pairs: {tier: prod}, includeSelectors: true}
images:
  - name: web
    newTag: "2.0"
replicas:
  - name: web
    count: 5
configMapGenerator:
  - name: flags
    literals:
      - DEBUG=no
    files: [motd.txt]
patches:
  - path: limits.yaml
  - target: {kind: Service}
    path: port.yaml
`,
  'overlays/prod/motd.txt': 'hello\r\n',
  'overlays/prod/limits.yaml': `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
        - name: web
          resources:
            limits: {cpu: 0.5}
`,
  'overlays/prod/port.yaml': '- op: add\n  path: /spec/ports/0/targetPort\n  value: 8080\n',
};
