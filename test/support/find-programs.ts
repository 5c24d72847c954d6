import { join } from 'node:path';
import { GITOPS_BUNDLE } from '../../src/control-plane/argocd.js';
import { ensureBundle, ensurePrograms, ensureVersion, ProgramsUnavailable } from '../../src/control-plane/programs.js';
import { findProgram } from '../../src/util/process.js';

const RENDERERS = {
  name: 'kustomize-5.8.1-helm-4.2.0',
  packages: ['kustomize=5.8.1', 'kubernetes-helm=4.2.0'],
  need: 'kustomize and helm are not in PATH',
};

const OPENTOFU = {
  name: 'opentofu-1.11.5-local-2.9.0',
  packages: ['opentofu=1.11.5', 'terraform-provider-local=2.9.0'],
  need: 'OpenTofu and its local provider are not installed',
};

const ACTIONLINT = { name: 'actionlint-1.7.12', packages: ['actionlint=1.7.12'], need: 'actionlint is not in PATH' };

async function unlessUnavailable(what, find) {
  try {
    return await find();
  } catch (error) {
    if (process.env.CI || !(error instanceof ProgramsUnavailable)) throw error;
    console.error(`\nSKIPPING the tests that need ${what}: ${error.message}.\n`);
    return undefined;
  }
}

export default async function setup(project) {
  const programs = await unlessUnavailable('a control plane', async () => {
    if (process.env.TEST_KUBERNETES) return ensureVersion(process.env.TEST_KUBERNETES, console.error);
    const found = await ensurePrograms(console.error);
    if (!found.controllerManager) throw new ProgramsUnavailable('kube-controller-manager is missing');
    return found;
  });
  const rendererPath = await unlessUnavailable('the renderers', async () => {
    if (findProgram('kustomize') && findProgram('helm')) return process.env.PATH;
    return `${await ensureBundle(RENDERERS, console.error)}:${process.env.PATH}`;
  });
  for (const [name, bundle] of Object.entries({
    argocd: GITOPS_BUNDLE,
    'redis-server': GITOPS_BUNDLE,
    flux: GITOPS_BUNDLE,
    actionlint: ACTIONLINT,
  })) {
    const program = await unlessUnavailable(
      name,
      async () => findProgram(name) ?? join(await ensureBundle(bundle, console.error), name),
    );
    project.provide(name, program);
  }
  for (const name of ['prometheus', 'promtool', 'chromium', 'docker-registry']) {
    const program = await unlessUnavailable(name, async () => {
      if (!findProgram(name)) throw new ProgramsUnavailable(`${name} is not in PATH`);
      return findProgram(name);
    });
    project.provide(name, program);
  }
  // A tofu in PATH would have to download the provider.
  const tofu = await unlessUnavailable('tofu', async () => join(await ensureBundle(OPENTOFU, console.error), 'tofu'));
  project.provide('tofu', tofu);
  project.provide('programs', programs);
  project.provide('rendererPath', rendererPath);
}
