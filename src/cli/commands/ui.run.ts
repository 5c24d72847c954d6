// Runs `ui`, which follows some clusters and audit logs, and serves the page until it is stopped.

import { setMaxListeners } from 'node:events';
import { existsSync, statSync } from 'node:fs';
import { isOwnRotation } from '../../audit/rotated-files.js';
import { Tracker } from '../../baseline/tracker.js';
import { Api } from '../../cluster/client.js';
import type { Config } from '../../policy/load.js';
import type { LogFile } from '../../ui/server/audit-logs.js';
import { type ClusterInput, LiveFleet } from '../../ui/server/fleet.js';
import { servePage } from '../../ui/server/server.js';
import { untilStopped } from '../../util/async.js';
import { causeOf, DisplayableError } from '../../util/errors.js';
import { maskText } from '../../util/redact.js';
import { quote } from '../../util/text.js';
import { requireReadableLog } from '../api-audit-logs.js';
import { limitHeapGrowth } from '../heap.js';
import { invocationOf } from '../invocation.js';
import {
  discoverApps,
  fetchOptionsIn,
  isDiscovering,
  readScanConfig,
  type ScanFlags,
  sourcesNamed,
} from '../session.js';
import { stopSignal } from '../signals.js';
import { printLines, printNote } from '../terminal.js';

export interface UiFlags extends Omit<ScanFlags, 'context'> {
  context?: string[];
  port?: number;
  poll: number;
  auditLog?: string[];
  apiAuditLog?: string[];
}

export async function serveUi(flags: UiFlags): Promise<void> {
  const config = await readScanConfig(flags);
  // A misconfigured source or a mistyped context would never recover, so it is refused at once.
  await (await Tracker.open(config, fetchOptionsIn(flags))).close();
  const clusters: ClusterInput[] = [];
  for (const name of new Set(flags.context ?? [undefined])) {
    const { context } = await Api.require({ ...flags, context: name });
    clusters.push(clusterInput(config, { ...flags, context }));
  }
  const names = clusters.map(({ name }) => name);
  const given = [
    ...(flags.auditLog ?? []).map((word) => logFileIn(word, 'gate', names)),
    ...(flags.apiAuditLog ?? []).map((word) => logFileIn(word, 'api-server', names)),
  ];
  // A shell's wildcard adds the rotated files, which are read with their log, and are deleted in time.
  const isRotated = ({ path }: LogFile): boolean =>
    given.some((log) => path.startsWith(log.path) && isOwnRotation(log.path, path));
  const logs = given.filter((log) => !isRotated(log));
  if (logs.filter(({ path }) => path === '-').length > 1) throw new DisplayableError('only one log can be stdin');

  if (logs.length > 0) limitHeapGrowth();
  const fleet = new LiveFleet(clusters, logs);
  const onError = (error: unknown): void => printNote(`internal error: ${maskText(causeOf(error))}`);
  const signal = stopSignal();
  setMaxListeners(0, signal);
  const server = await servePage(fleet, flags.port ?? 0, onError);
  printLines([server.url]);
  printNote('serving until Ctrl-C. Anyone on this machine who has that address can read the page');
  await fleet.run(signal, onError);
  await server.close();
  // A request to a cluster that hangs, or an open stdin, would keep the process alive.
  process.exit();
}

/** The context is fixed here, so that `kubectl config use-context` cannot put another cluster under the same name. */
function clusterInput(config: Config, flags: ScanFlags & Pick<UiFlags, 'poll'>): ClusterInput {
  const { context, poll, knativeNamespace, namespace, extra = false, app } = flags;
  return {
    name: context ?? 'in-cluster',
    poll,
    knativeNamespace,
    invocation: invocationOf(flags),
    connect: () => Api.require(flags),
    withSources: async (api, signal, work) => {
      const tracker = await Tracker.open(config, { ...fetchOptionsIn(flags), api: async () => api });
      const load = async (): Promise<void> => {
        const discovery = isDiscovering(flags, config) ? await discoverApps(api, tracker, flags) : undefined;
        signal.throwIfAborted();
        await tracker.refresh();
        signal.throwIfAborted();
        const sources = app === undefined ? undefined : sourcesNamed(app, config, tracker.current);
        await work({ api, tracker, discovery, scope: { namespace, targets: [], extra, sources } });
      };
      await Promise.race([load(), untilStopped(signal)]).finally(() => tracker.close());
    },
  };
}

/** Parses `FILE` or `CONTEXT=FILE`. Either may have an equals sign of its own. */
function logFileIn(word: string, of: LogFile['of'], contexts: readonly string[]): LogFile {
  const [context] = contexts.filter((name) => word.startsWith(`${name}=`)).sort((a, b) => b.length - a.length);
  const path = context === undefined ? word : word.slice(context.length + 1);
  if (path === '-') return { path, of, context };
  if (context === undefined && word.includes('=') && !existsSync(word)) {
    const known = contexts.map(quote).join(', ');
    throw new DisplayableError(`${quote(word)} is no file, and does not start with one of the contexts: ${known}`);
  }
  requireReadableLog(path);
  if (!statSync(path).isFile()) throw new DisplayableError('not a regular file; give a pipe as -', { file: path });
  return { path, of, context };
}
