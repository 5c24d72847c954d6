// One pair of control planes for `compare`, `watch` and their pages.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll } from 'vitest';
import { describeOnCluster, useCluster } from '../support/cluster.js';
import { tempDir } from '../support/files.js';
import { compareSuite } from './suites/compare.js';
import { watchSuite } from './suites/watch.js';

describeOnCluster('two clusters', () => {
  const staging = useCluster({ controllers: false, flags: () => ({ 'feature-gates': 'ImageVolume=true' }) });
  const prod = useCluster({ controllers: false });
  const pair = { staging, prod };

  /** One file with a context for each, and for whatever else is given. */
  pair.kubeconfigWith = (others = {}) => {
    const files = Object.entries({ staging: staging.kubeconfig, prod: prod.kubeconfig, ...others });
    const configs = files.map(([name, file]) => [name, JSON.parse(readFileSync(file, 'utf8'))]);
    const config = {
      clusters: configs.map(([name, { clusters }]) => ({ ...clusters[0], name })),
      users: configs.map(([name, { users }]) => ({ ...users[0], name })),
      contexts: configs.map(([name]) => ({ name, context: { cluster: name, user: name } })),
    };
    return join(tempDir({ config: JSON.stringify(config) }), 'config');
  };
  beforeAll(() => {
    pair.kubeconfig = pair.kubeconfigWith();
  });

  compareSuite(pair);
  watchSuite(pair);
});
