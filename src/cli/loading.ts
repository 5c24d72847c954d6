// Shows how far the sources and apps of a command have loaded.

import type { PoolOptions } from '../baseline/render/pool.js';
import { Progress } from './terminal.js';

export class Loading {
  private text: string | undefined;
  private hasManySources = false;

  readonly onProgress: PoolOptions['onProgress'] = (counted, done, total) => {
    if (counted === 'sources') {
      this.hasManySources = total > 1;
      if (done === 0) this.text = 'Fetching ...';
      else if (total > 1) this.text = `Rendering ${done} of ${total} apps ...`;
    } else if (!this.hasManySources) this.text = `Rendering ${done} of ${total} charts and overlays ...`;
  };

  /** What loads after `work` has ended shows nothing, since the command may be printing by then. */
  during<T>(work: () => Promise<T>): Promise<T> {
    return new Progress().during(() => this.text, work);
  }
}
