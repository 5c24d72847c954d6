// Runs the demo as a user does, and checks what it tells and what it leaves behind.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { cleanEnvironment } from '../../src/control-plane/daemon.js';
import { run } from '../../src/util/process.js';
import { MAIN } from './cli.js';
import { programs } from './cluster.js';
import { eventually } from './eventually.js';
import { tempDir } from './files.js';

export const DENIAL = 'Deployment shop/web is managed by Argo CD (application shop); change it in Git.';

export const assets = () => ({ KUBEBUILDER_ASSETS: dirname(programs.apiServer) });

/** In a process group of its own, as in a terminal, so that Ctrl-C can be sent to all of it. */
export function start(executable, args, env) {
  const child = spawn(executable, args, { cwd: tempDir(), env: { ...cleanEnvironment(), ...env }, detached: true });
  const output = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr']) {
    child[stream].on('data', (chunk) => {
      output[stream] += chunk;
    });
  }
  const closed = once(child, 'close').then(([status]) => status);
  const isAnyAlive = () => {
    try {
      return process.kill(-child.pid, 0);
    } catch {
      return false;
    }
  };
  onTestFinished(() => isAnyAlive() && process.kill(-child.pid, 'SIGKILL'));
  return { output, closed, isAnyAlive, child, interrupt: () => process.kill(-child.pid, 'SIGINT') };
}

export function expectTheStory(stdout) {
  expect(stdout).toMatch(/^\$ driftgate status\n.*argocd\/shop.*rendered/ms);
  expect(stdout).toContain(
    `denied the request: ${DENIAL}\n  spec.template.spec.containers[name=web].image: "web:1.4" -> "web:1.5"`,
  );
  expect(stdout).toContain('Edit apps/web.yaml:21 in');
  expect(stdout).toContain('Knative Service shop/hello is managed by Argo CD');
  expect(stdout).toContain('spec.replicas: 3 -> 5 (Git: 3)');
  expect(stdout).toMatch(/^- +image: web:1.4\n\+ +image: web:1.5$/m);
  expect(stdout).toMatch(/sync-held +Deployment shop\/web +system:serviceaccount:argocd:argocd-application-controller/);
  expect(stdout).toContain('Warning: driftgate admitted drift');
  expect(stdout).toMatch(/^\{"v":1,"type":"admission".*"decision":"deny"/m);
  expect(stdout).not.toContain('\u001b');
}

/** Runs `demo --keep` to the end of its story. `type` runs a line in a shell that is set up as the demo says. */
export async function keptDemo(PATH, launcher = []) {
  const [home, temporary] = [tempDir({ '.kube/config': 'mine' }), tempDir()];
  const kubeconfig = join(home, '.kube/config');
  const env = { ...assets(), PATH, HOME: home, TMPDIR: temporary, KUBECONFIG: kubeconfig, DRIFTGATE_MODE: 'audit' };
  const [executable, ...args] = [...launcher, process.execPath, MAIN, 'demo', '--keep'];
  const demo = start(executable, args, { ...env, XDG_CACHE_HOME: undefined });
  const hasEnded = () => demo.output.stdout.includes('Live page:') || demo.child.exitCode !== null;
  await vi.waitUntil(hasEnded, { timeout: 200_000, interval: 150 });
  const { stdout, stderr } = demo.output;
  expect(stdout, stderr).toContain('Live page:');
  expectTheStory(stdout);
  const [, page] = /^Live page: +(\S+)$/m.exec(stdout);
  await eventually(async () => expect((await (await fetch(`${page}api/activity`)).json()).totals.denied).toBe(3));

  const setUp = stdout.match(/^(?:export|cd) .*/gm).join('\n');
  const type = async (line) => {
    const options = { env: { PATH: process.env.PATH, HOME: tempDir() }, timeoutMs: 60_000 };
    const result = await run('sh', ['-c', `${setUp}\n${line}`], options);
    return result.stdout + result.stderr;
  };
  expect(await type('kubectl -n shop delete deployment web')).toContain('delete it in Git');

  async function expectCleanEnd() {
    demo.interrupt();
    expect([await demo.closed, demo.isAnyAlive(), readdirSync(temporary)]).toEqual([0, false, []]);
    expect(readdirSync(home, { recursive: true }).sort()).toEqual(['.kube', '.kube/config']);
    expect(readFileSync(kubeconfig, 'utf8')).toBe('mine');
  }
  return { stdout, temporary, type, expectCleanEnd };
}
