// Runs the demo in a temporary directory, and always cleans up afterwards.

import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ArgoCdPrograms, ensureArgoCd } from '../control-plane/argocd.js';
import { ControlPlane } from '../control-plane/control-plane.js';
import { whyNoNamespace } from '../control-plane/network-namespace.js';
import { ensurePrograms, type Programs, ProgramsUnavailable } from '../control-plane/programs.js';
import { untilStopped } from '../util/async.js';
import { packageFile } from '../util/files.js';
import { shellWord } from '../util/text.js';
import { setUpCluster } from './cluster-setup.js';
import { ClusterStory } from './cluster-story.js';
import { GateProcess } from './gate-process.js';
import { type GitOps, RealArgoCd, StandIn } from './gitops.js';
import { PageProcess } from './page-process.js';
import { runRecordedStory } from './recorded-story.js';
import { ON_CALL, Sample } from './sample.js';
import { Shell } from './shell.js';
import { heading, progress, say } from './stage.js';

export async function runDemo(keep: boolean, signal: AbortSignal): Promise<void> {
  const directory = await mkdtemp(join(tmpdir(), 'driftgate-demo-'));
  // The servers are killed at the end, so their temporary files must go with the demo's.
  process.env.TMPDIR = directory;
  const demo = new Demo(directory, keep, signal);
  try {
    await demo.run();
    if (keep) await untilStopped(signal);
  } catch (error) {
    // Ctrl-C also reaches the child processes, so the step in progress fails.
    if (!signal.aborted) throw error;
  } finally {
    await demo.cleanUp();
  }
  progress('\nThe demo has been stopped and its files removed.');
}

class Demo {
  private readonly sample: Sample;
  private readonly stops: (() => Promise<unknown>)[] = [];

  constructor(
    private readonly directory: string,
    private readonly keep: boolean,
    private readonly signal: AbortSignal,
  ) {
    this.sample = new Sample(directory);
  }

  async run(): Promise<void> {
    await this.sample.create();
    const programs = await findPrograms(this.signal);
    await (programs ? this.runOnCluster(programs) : this.runRecorded());
  }

  async cleanUp(): Promise<void> {
    await Promise.all(this.stops.map((stop) => stop()));
    await rm(this.directory, { recursive: true, force: true, maxRetries: 3 });
  }

  private async runOnCluster(programs: Programs): Promise<void> {
    const { directory, sample, signal } = this;
    const argoCd = await findArgoCd(signal);
    progress(
      `Starting etcd, kube-apiserver, the controllers${argoCd ? ', Argo CD' : ''} and the gate on 127.0.0.1 ...`,
    );
    const cluster = new ControlPlane(programs, join(directory, 'cluster'));
    this.stops.push(() => cluster.stop());
    await cluster.start(signal);
    const shell = new Shell(cluster, directory, sample.checkout, signal);
    await shell.create();
    await setUpCluster(shell, sample.url);

    const flags = ['--kubeconfig', cluster.kubeconfig, '--policy', sample.policyFile, '--poll', '2s'];
    const gate = await this.startGate(flags, true);
    const gitOps: GitOps = argoCd ? new RealArgoCd(argoCd, shell, directory, signal) : new StandIn(shell, sample.url);
    const story = new ClusterStory(shell, gitOps, gate, sample, signal);
    await story.untilGateIsCalled();
    this.stops.push(() => gitOps.stop());
    await gitOps.start();
    await story.run();
    if (!this.keep) return;

    const page = new PageProcess(join(directory, 'page.log'), [...flags, '--audit-log', gate.auditLog]);
    this.stops.push(() => page.daemon.stop('SIGTERM'));
    const address = await page.address(signal);
    this.printNextSteps(gate, [
      `export KUBECONFIG=${shellWord(cluster.kubeconfig)}`,
      `export PATH=${shellWord(shell.binDirectory)}:"$PATH"`,
      `cd ${shellWord(sample.checkout)}`,
      'driftgate diff',
      'kubectl -n shop delete deployment web',
    ]);
    say(`On-call:    kubectl --as=${ON_CALL.user} --as-group=${ON_CALL.group}`);
    say(`Syncs:      ${argoCd ? 'Argo CD syncs what you push to main' : 'none, since there is no Argo CD'}`);
    say(`Live page:  ${address}`);
  }

  private async runRecorded(): Promise<void> {
    const { sample } = this;
    const gate = await this.startGate(
      ['--repo', sample.checkout, '--policy', sample.policyFile, '--poll', '2s'],
      false,
    );
    await runRecordedStory(gate, sample, this.signal);
    if (!this.keep) return;
    const options = `--cacert ${shellWord(join(gate.certDir, 'ca.crt'))} -H 'Content-Type: application/json'`;
    const review = shellWord(`@${packageFile('examples/reviews/edit.json')}`);
    this.printNextSteps(gate, [`curl ${options} --data-binary ${review} ${gate.url}/validate`]);
  }

  private async startGate(flags: string[], register: boolean): Promise<GateProcess> {
    const gate = await GateProcess.launch(join(this.directory, 'gate'), [...flags, '--cluster-name', 'demo'], register);
    this.stops.push(() => gate.daemon.stop());
    await gate.ready(this.signal);
    return gate;
  }

  private printNextSteps(gate: GateProcess, commands: string[]): void {
    const { checkout, policyFile } = this.sample;
    heading('Still running, in enforce mode, until Ctrl-C. In another terminal:');
    for (const command of commands) say(command);
    say(`\nRepository: ${checkout}\nPolicy:     ${policyFile}\nAudit log:  ${gate.auditLog}`);
  }
}

async function findPrograms(signal: AbortSignal): Promise<Programs | undefined> {
  try {
    const programs = await ensurePrograms(progress, signal);
    if (!programs.controllerManager) progress('There is no kube-controller-manager here, so no pods will be made.');
    return programs;
  } catch (error) {
    if (!(error instanceof ProgramsUnavailable)) throw error;
    say(`No real cluster: ${error.message}.`);
    say('Sending recorded reviews to the real HTTPS server instead.');
    return undefined;
  }
}

async function findArgoCd(signal: AbortSignal): Promise<ArgoCdPrograms | undefined> {
  try {
    const cause = await whyNoNamespace();
    if (!cause) return await ensureArgoCd(progress, signal);
    say(`No real Argo CD: it listens on every interface, so it needs a network namespace of its own (${cause}).`);
  } catch (error) {
    if (!(error instanceof ProgramsUnavailable)) throw error;
    say(`No real Argo CD: ${error.message}.`);
  }
  say('kubectl stands in for it, under its account.');
  return undefined;
}
