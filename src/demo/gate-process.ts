// Runs `driftgate serve` as a child process on loopback.
import { mkdirSync, readFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { AdmissionResponse, ReviewReply } from '../admission/response.js';
import type { AdmissionEvent } from '../audit/events.js';
import { cleanEnvironment, Daemon, freePorts } from '../control-plane/daemon.js';
import { packageFile } from '../util/files.js';

export class GateProcess {
  readonly daemon: Daemon;
  readonly url: string;
  readonly healthUrl: string;
  readonly auditLog: string;
  readonly certDir: string;

  private constructor(
    directory: string,
    [port, metricsPort]: number[],
    args: readonly string[],
    register: boolean,
    main: string,
  ) {
    this.url = `https://127.0.0.1:${port}`;
    this.healthUrl = `http://127.0.0.1:${metricsPort}`;
    this.auditLog = join(directory, 'audit.jsonl');
    this.certDir = join(directory, 'certs');
    const own = [
      ...['--host', '127.0.0.1', '--port', String(port), '--metrics-port', String(metricsPort)],
      ...['--cert-dir', this.certDir, '--audit-log', this.auditLog],
      ...(register ? ['--register', this.url] : []),
    ];
    // Pointing at a missing kubeconfig keeps the gate from using the user's.
    const env = { ...cleanEnvironment(), KUBECONFIG: join(directory, 'no-cluster') };
    const command = [main, 'serve', ...own, ...args];
    this.daemon = new Daemon(process.execPath, command, join(directory, 'gate.log'), env);
  }

  /** `main` may be the executable of another release. */
  static async launch(
    directory: string,
    args: readonly string[],
    register: boolean,
    main = packageFile('dist/cli/main.js'),
  ): Promise<GateProcess> {
    mkdirSync(directory, { recursive: true });
    return new GateProcess(directory, await freePorts(2), args, register, main);
  }

  ready(signal?: AbortSignal): Promise<void> {
    return this.daemon.waitUntil('the gate', async () => (await fetch(`${this.healthUrl}/readyz`)).ok, signal);
  }

  /** Runs `edit`, and waits until the gate has reloaded the policy. */
  async reloading(edit: () => Promise<unknown>, signal?: AbortSignal): Promise<void> {
    const reloads = (): number => this.daemon.log().split('"policy reloaded"').length;
    const before = reloads();
    await edit();
    await this.daemon.waitUntil('the new policy', async () => reloads() > before, signal);
  }

  /** Returns the audit log lines of one event type. */
  auditLines(type = 'admission'): string[] {
    const lines = readFileSync(this.auditLog, 'utf8').split('\n').slice(0, -1);
    return lines.filter((line) => line.startsWith(`{"v":1,"type":"${type}"`));
  }

  auditEvents(): AdmissionEvent[] {
    return this.auditLines().map((line) => JSON.parse(line) as AdmissionEvent);
  }

  /** Sends a review as the API server would, checking the gate's certificate against its CA. */
  review(route: string, body: string): Promise<AdmissionResponse> {
    const ca = readFileSync(join(this.certDir, 'ca.crt'));
    const options = { method: 'POST', ca, agent: false, headers: { 'content-type': 'application/json' } };
    return new Promise((resolve, reject) => {
      request(this.url + route, options, (response) => {
        text(response)
          .then((reply) => resolve((JSON.parse(reply) as ReviewReply).response))
          .catch(reject);
      })
        .on('error', reject)
        .end(body);
    });
  }
}
