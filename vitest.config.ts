import { defineConfig } from 'vitest/config';

// Every project's workers inherit this, so no test uses the developer's cache, or another test's.
process.env.DRIFTGATE_NO_CACHE = 'true';

export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      {
        test: {
          name: 'unit',
          include: ['test/unit/**/*.test.ts'],
          setupFiles: ['test/support/no-child-process.ts', 'test/support/shared-modules.ts'],
          // Loading the source again for each file would take longer than the tests do.
          pool: 'threads',
          isolate: false,
          testTimeout: 60_000,
          hookTimeout: 60_000,
        },
      },
      {
        test: {
          name: 'integration',
          include: ['test/integration/**/*.test.ts'],
          testTimeout: 60_000,
          hookTimeout: 60_000,
        },
      },
      {
        test: {
          name: 'e2e',
          include: ['test/e2e/**/*.test.ts'],
          tags: [{ name: 'long', description: 'Left to `npm run test:long`, so that CI stays under 25 minutes.' }],
          globalSetup: ['test/support/find-programs.ts', 'test/support/share-planes.ts'],
          env: {
            // For the tests that install the package: all that it needs has just been installed here.
            npm_config_prefer_offline: 'true',
            npm_config_audit: 'false',
            npm_config_update_notifier: 'false',
            // The control plane and kubectl are short-lived here, and start sooner if they collect less garbage.
            GOGC: '300',
          },
          testTimeout: 240_000,
          hookTimeout: 180_000,
        },
      },
      {
        // `npm run test:argocd` runs this project, in a network namespace of its own.
        test: {
          name: 'argocd',
          include: ['test/argocd/**/*.test.ts'],
          globalSetup: ['test/support/loopback-only.ts', 'test/support/find-programs.ts'],
          env: { GOGC: '300' },
          testTimeout: 240_000,
          hookTimeout: 300_000,
        },
      },
    ],
  },
});
