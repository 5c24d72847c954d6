// Keeps the gate and the cluster in step: custom kinds flow in, the webhook configurations flow out.
import type { Api } from '../cluster/api.js';
import { configurationsFor, type Registration } from '../install/configurations.js';
import { discoverCustomKinds, unknownKinds } from '../install/custom-kinds.js';
import { register } from '../install/register.js';
import { InputError } from '../manifest/input-error.js';
import { kindId } from '../manifest/key.js';
import { FaultLog, type Log } from './log.js';
import type { GateState } from './state.js';

export class ClusterSync {
  private readonly faults: FaultLog;
  private queue: Promise<void> = Promise.resolve();

  constructor(
    private readonly api: Api,
    private readonly state: GateState,
    private readonly registration: Registration | undefined,
    private readonly log: Log,
  ) {
    this.faults = new FaultLog(log);
  }

  /** Throws if the configurations cannot be registered. */
  async sync(): Promise<void> {
    const discoveryError = await this.discover();
    if (this.registration) {
      const { policies, catalog } = this.state.knowledge();
      const changed = await register(this.api, configurationsFor(policies, catalog, this.registration)).catch(
        (error: unknown) => {
          throw error instanceof InputError ? new InputError(`cannot register the webhooks: ${error.problem}`) : error;
        },
      );
      if (changed.length > 0) this.log.info({ changed, url: this.registration.url }, 'webhooks registered');
    }
    if (discoveryError) this.faults.report('cannot describe every protected kind', discoveryError);
  }

  /** Never rejects. Runs queue up, so that an older policy is never registered over a newer one. */
  resync(): Promise<void> {
    this.queue = this.queue
      .then(() => this.sync())
      .catch((error: unknown) => this.faults.report('the registration may be out of date', error));
    return this.queue;
  }

  private async discover(): Promise<unknown> {
    try {
      this.state.setDiscovered(await discoverCustomKinds(this.api, this.state.knowledge().policies));
    } catch (error) {
      return error;
    }
    const { policies, catalog } = this.state.knowledge();
    const missing = unknownKinds(policies, catalog).map(kindId);
    return missing.length > 0 ? new InputError(`the cluster does not serve ${missing.join(', ')}`) : undefined;
  }
}
