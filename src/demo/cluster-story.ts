// The demo scenario on a real cluster. All output below a `$` line is that command's real output.

import { ADMIN } from '../control-plane/control-plane.js';
import type { GateProcess } from './gate-process.js';
import type { GitOps } from './gitops.js';
import { ON_CALL, type Sample } from './sample.js';
import type { Shell } from './shell.js';
import { expectThat, heading, showAuditLog } from './stage.js';

const KUBECTL = ['kubectl', '-n', 'shop'];
const AS_ON_CALL = [...KUBECTL, `--as=${ON_CALL.user}`, `--as-group=${ON_CALL.group}`];
const WEB = 'deployment/web';
const NEW_TARGET = '[{"op":"replace","path":"/spec/template/spec/containers/0/env/0/value","value":"everyone"}]';

export class ClusterStory {
  constructor(
    private readonly shell: Shell,
    private readonly gitOps: GitOps,
    private readonly gate: GateProcess,
    private readonly sample: Sample,
    private readonly signal: AbortSignal,
  ) {}

  /** The API server starts using a webhook configuration shortly after storing it. */
  untilGateIsCalled(): Promise<void> {
    const isCalled = async (): Promise<boolean> => {
      await this.shell.quietly(['kubectl', 'create', 'configmap', 'probe', '--dry-run=server']);
      return this.gate.auditLines().length > 0;
    };
    return this.gate.daemon.waitUntil('a first review', isCalled, this.signal);
  }

  async run(): Promise<void> {
    await this.discover();
    await this.deny();
    await this.propose();
    await this.holdHotfix();
    await this.warn();
    showAuditLog(
      this.gate,
      ({ resource, reason, changes, dryRun }) =>
        resource.namespace === 'shop' &&
        !dryRun &&
        (reason === 'sync-held' || (reason !== 'unmanaged' && changes.some(({ path }) => path.startsWith('spec')))),
    );
  }

  private async discover(): Promise<void> {
    heading('1. Argo CD syncs the shop from Git. driftgate is given no repository: it finds the Application.');
    await this.gitOps.sync();
    await this.shell.show('allowed', ['driftgate', 'status']);
  }

  private async deny(): Promise<void> {
    const { shell } = this;
    heading(`2. ${ADMIN}, a cluster admin, tries to change it by hand.`);
    await shell.show('denied', [...KUBECTL, 'edit', WEB], { env: { KUBE_EDITOR: 'sed -i.bak s/web:1.4/web:1.5/' } });
    await shell.show('denied', [...KUBECTL, 'patch', 'ksvc', 'hello', '--type=json', '-p', NEW_TARGET]);
    await shell.show('denied', [...KUBECTL, 'scale', WEB, '--replicas=5']);

    heading('3. A restart changes nothing that is in Git, so it passes.');
    await shell.show('allowed', [...KUBECTL, 'rollout', 'restart', WEB]);
  }

  private async propose(): Promise<void> {
    const { shell } = this;
    heading('4. propose turns the denied change into a commit. Once that is merged, the sync goes through.');
    const change = [...KUBECTL, 'set', 'image', WEB, 'web=web:1.5'];
    await shell.show('allowed', ['driftgate', 'propose', '--branch', 'new-web', '--', ...change]);
    await shell.show('allowed', ['git', 'merge', '--quiet', 'new-web']);
    await shell.show('allowed', ['git', 'push', '--quiet']);
    await this.gitOps.sync();
    await this.showField('{.spec.template.spec.containers[0].image}', 'web:1.5');
  }

  private async holdHotfix(): Promise<void> {
    const { shell, gate } = this;
    heading('5. In an incident, on-call opens a window and makes a hotfix. Self-heal does not undo it.');
    await shell.show('allowed', [
      ...AS_ON_CALL,
      'annotate',
      WEB,
      'driftgate.dev/break-glass=INC-42: web is overloaded',
    ]);
    await shell.show('allowed', [...AS_ON_CALL, 'scale', WEB, '--replicas=6']);
    await this.gitOps.heal();
    const isHeld = async (): Promise<boolean> => gate.auditEvents().some(({ reason }) => reason === 'sync-held');
    await gate.daemon.waitUntil('a sync that keeps the hotfix', isHeld, this.signal);
    await this.showField('{.spec.replicas}', '6');
    await shell.show('drift', ['driftgate', 'diff']);

    heading("6. The incident is over. restore puts Git's value back, and on-call closes the window.");
    await shell.show('allowed', ['driftgate', 'restore', '--yes', '-n', 'shop', WEB]);
    await shell.show('allowed', [...AS_ON_CALL, 'annotate', WEB, 'driftgate.dev/break-glass-grant-']);
  }

  private async warn(): Promise<void> {
    const { gate, sample, signal } = this;
    heading('7. With the policy switched to warn mode, a manual change is admitted, and annotated.');
    await gate.reloading(() => sample.setMode('warn'), signal);
    // Self-heal leaves alone a variable that Git does not have, so this drift stays for the live page.
    await this.shell.show('allowed', [...KUBECTL, 'set', 'env', WEB, 'DEBUG=1']);
    await this.showField('{.metadata.annotations.driftgate\\.dev/drift}', ADMIN);
    await gate.reloading(() => sample.setMode('enforce'), signal);
  }

  private async showField(path: string, expected: string): Promise<void> {
    const value = await this.shell.show('allowed', [...KUBECTL, 'get', WEB, '-o', `jsonpath=${path}`]);
    expectThat(value.includes(expected), `that field to have ${expected}`);
  }
}
