import { ensurePrograms, ProgramsUnavailable } from '../../src/demo/programs.js';

export default async function setup(project) {
  try {
    const programs = await ensurePrograms(console.error);
    if (!programs.controllerManager) throw new ProgramsUnavailable('kube-controller-manager is missing');
    project.provide('programs', programs);
  } catch (error) {
    if (process.env.CI || !(error instanceof ProgramsUnavailable)) throw error;
    console.error(`\nSKIPPING the tests that need a control plane: ${error.message}.\n`);
  }
}
