// Deployments of an everyday size, one to a file in a Git repository.
import assert from 'node:assert';
import { mkdir, writeFile } from 'node:fs/promises';
import { devNull } from 'node:os';
import { join } from 'node:path';
import type { JsonObject } from '../dist/manifest/json.js';
import { writeYaml } from '../dist/manifest/yaml/write.js';
import { timed } from './measure.js';

export function sampleDeployment(index: number): JsonObject {
  const name = `app-${index}`;
  const labels = { app: name };
  const container = {
    name: 'app',
    image: `registry.example.com/${name}:1.${index % 10}`,
    args: ['serve', '--port=8080'],
    ports: [{ containerPort: 8080 }],
    env: ['LOG_LEVEL', 'REGION', 'UPSTREAM'].map((variable) => ({ name: variable, value: `${name}-value` })),
    resources: { requests: { cpu: '100m', memory: '128Mi' }, limits: { memory: '256Mi' } },
    readinessProbe: { httpGet: { path: '/readyz', port: 8080 } },
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, namespace: 'default', labels },
    spec: {
      replicas: 2,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [container] } },
    },
  };
}

/** Resolves to the directory of the manifests. */
export async function commitFleet(repo: string, count: number): Promise<string> {
  const apps = join(repo, 'apps');
  await mkdir(apps, { recursive: true });
  for (let index = 0; index < count; index++) {
    await writeFile(join(apps, `app-${index}.yaml`), writeYaml(sampleDeployment(index)));
  }
  const settings = ['-C', repo, '-c', 'user.name=bench', '-c', 'user.email=bench@example.com'];
  for (const args of [['init'], ['add', '.'], ['commit', '--message=Add the fleet']]) {
    const { status, stderr } = await timed('git', [...settings, ...args], { GIT_CONFIG_GLOBAL: devNull });
    assert.equal(status, 0, stderr);
  }
  return apps;
}
