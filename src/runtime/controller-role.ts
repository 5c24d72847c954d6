// The controller role: the leader registers the webhooks, renews the certificate and detects drift.

import { setMaxListeners } from 'node:events';
import { FRESH_MS, RECHECK_WAIT_MS } from '../baseline/tracker.js';
import type { Api } from '../cluster/client.js';
import { LeaderElection } from '../cluster/leader-election.js';
import { Detection, type DetectionHost, type DetectionStatus } from '../controller/detection.js';
import { configurationsFor, registrationFor } from '../registration/configurations.js';
import type { Destination } from '../registration/destination.js';
import { Registrar } from '../registration/registrar.js';
import { pause, repeat, untilStopped } from '../util/async.js';
import { ErrorLog } from '../util/log.js';
import { DetectionThread } from './detection-thread.js';
import { destinationOf } from './options.js';
import type { Replica } from './replica.js';

const RESTART_MS = 5000;
const TENANT_CHECK_MS = 500;

/** What the metrics show while detection is starting again after a crash. */
const CRASHED: DetectionStatus = {
  drifted: [],
  violations: [],
  fights: 0,
  errors: 1,
  coverage: undefined,
  lastScan: undefined,
};

export class Controller {
  /** Undefined if an admin registers the webhooks by hand. */
  readonly registrar: Registrar | undefined;
  isLeader = false;
  private detection: { status(): DetectionStatus | Promise<DetectionStatus | undefined> } | undefined;
  private readonly errors: ErrorLog;

  constructor(private readonly replica: Replica) {
    const { options, api, log } = replica;
    const destination = destinationOf(options);
    this.errors = new ErrorLog(log);
    this.registrar = api && destination ? this.registrarFor(api, destination) : undefined;
  }

  /** Resolves to undefined on a replica that does not scan. */
  async detectionStatus(): Promise<DetectionStatus | undefined> {
    return this.detection?.status();
  }

  /** Resolves once the replica stops. With no Lease, this replica assumes that it is the only one. */
  run(): Promise<void> {
    const { options, api, signal } = this.replica;
    if (!api || !options.lease) return this.lead(signal);
    const failed = (error: unknown): void => this.errors.report('the election is failing', error);
    return new LeaderElection(api, options.lease).run({ lead: (term) => this.lead(term), failed }, signal);
  }

  private async lead(term: AbortSignal): Promise<void> {
    const { options, api, tls, log } = this.replica;
    setMaxListeners(0, term);
    this.isLeader = true;
    if (options.lease) log.info('leading');
    await Promise.all([
      this.registrar?.maintain(options.poll, term),
      this.followTenants(term),
      tls.renew(term),
      api && options.scan && this.detect(api, term),
      untilStopped(term),
    ]);
    this.isLeader = false;
  }

  /** The webhooks' conditions name each app's service account, so that an outage does not block its syncs. */
  private followTenants(term: AbortSignal): Promise<void> {
    let known = '';
    const check = (): void => {
      const { all } = this.replica.tracker.current.apps;
      const tenants = all.flatMap(({ id, serviceAccount }) => (serviceAccount ? `${id} ${serviceAccount}` : [])).join();
      if (tenants !== known) this.registrar?.loop.trigger();
      known = tenants;
    };
    return repeat(TENANT_CHECK_MS, term, check, (error) => this.errors.report('cannot follow the apps', error));
  }

  /** Beside a webhook, detection runs on a thread of its own, so that no scan delays a review. */
  private async detect(api: Api, term: AbortSignal): Promise<void> {
    const { options, log } = this.replica;
    do {
      const host = this.detectionHost();
      const detection =
        options.role === 'all' ? new DetectionThread(host, this.replica) : new Detection(api, host, options, log);
      this.detection = detection;
      await detection.run(term).catch((error: unknown) => this.errors.report('drift detection has crashed', error));
      this.detection = { status: () => CRASHED };
    } while (await pause(RESTART_MS, term));
    this.detection = undefined;
  }

  private detectionHost(): DetectionHost {
    const { tracker, audit, metrics, notifier, tls } = this.replica;
    return {
      desired: () => tracker.current,
      recheckSource: (declared) => tracker.refreshFor(declared, FRESH_MS, RECHECK_WAIT_MS),
      isSourceCurrent: async (declared) => {
        await tracker.refreshFor(declared, 0);
        return tracker.staleFor(declared) === undefined;
      },
      // Until the registrar has read the off switch, it has to be assumed to be set.
      isOff: async () => !!this.registrar && !['registered', 'unproven'].includes(this.registrar.state ?? ''),
      signingKey: async () => tls.current.key,
      audit: (event) => {
        audit.write(event);
        if (event.type === 'restore') metrics.restores.inc({ result: event.action });
      },
      notify: notifier && ((notification) => notifier.post(notification)),
    };
  }

  private registrarFor(api: Api, destination: Destination): Registrar {
    const { options, tracker, tls, audit, log } = this.replica;
    const registration = registrationFor(destination, options);
    return new Registrar({
      api,
      destination,
      anchor: options.anchor,
      anchorToNamespace: options.anchorToNamespace,
      wanted: (isUnproven) => {
        const caBundle = tls.current.ca ?? '';
        return configurationsFor(tracker.current, tracker.current.catalog, { ...registration, caBundle, isUnproven });
      },
      changed: (event) => {
        audit.write(event);
        const { type, action, ...fields } = event;
        log[action === 'restored' ? 'warn' : 'info'](fields, `webhook configuration ${action}`);
      },
      failed: (message, error) => this.errors.report(message, error),
    });
  }
}
