// Writes a Kubernetes Event for each denial, each use of break-glass, and each manual change that leaves no annotation,
// so that `kubectl describe` shows it. More people can read Events than the object, so they name paths and never values.

import { hostname } from 'node:os';
import { setTimeout } from 'node:timers/promises';
import pLimit from 'p-limit';
import { describeWindow } from '../admission/break-glass/messages.js';
import { driftOf, type Verdict, windowOf } from '../admission/verdict.js';
import type { AdmissionEvent } from '../audit/events.js';
import { signWrite, WRITE_ANNOTATION } from '../audit/signed-write.js';
import type { Api } from '../cluster/client.js';
import { apiVersionOf, objectId } from '../kube/key.js';
import { type JsonObject, objectAt, stringAt } from '../util/json.js';
import { ErrorLog, type Log } from '../util/log.js';
import { RateLimit } from '../util/rate-limit.js';
import { printable, shorten } from '../util/text.js';
import type { Decided } from './handler.js';

const MAX_MESSAGE = 1000;
const MAX_WAITING = 100;
const SHOWN_PATHS = 5;
const MANUAL_CHANGE = 'ManualChange';
const HOST = hostname();

/** An Event as plain data, so that it can be built on the thread that decided. */
export interface KubeEvent {
  /** The limit is also per reason, so that a controller retrying a blocked sync cannot crowd out the rest. */
  limitKey: string;
  body: JsonObject;
  /** True if only this Event can tell the controller who made the write. */
  namesWriter: boolean;
}

export function kubeEventFor(decided: Decided): KubeEvent | undefined {
  const note = decided.request.dryRun ? undefined : noteOn(decided);
  if (!note) return undefined;
  const limitKey = `${objectId(decided.request.key)} ${note.reason}`;
  return { limitKey, body: eventFor(decided, note), namesWriter: isUnrecorded(decided.verdict) };
}

/** Returns true for an admitted manual change that gets no drift annotation. */
function isUnrecorded(verdict: Verdict): boolean {
  const { decision, reason, action, through } = verdict;
  const isManual = driftOf(verdict) !== undefined || (reason !== 'sync-held' && windowOf(verdict) !== undefined);
  if (!isManual || decision === 'deny' || action === 'autoscale' || through) return false;
  return action === 'scale' || action === 'delete' || (action === 'update' && verdict.policy?.mode === 'audit');
}

export function withSignedWrite(kubeEvent: KubeEvent, event: AdmissionEvent, key: string): KubeEvent {
  const { body } = kubeEvent;
  const uid = stringAt(body, 'involvedObject', 'uid');
  if (!kubeEvent.namesWriter || !uid) return kubeEvent;
  const annotations = { [WRITE_ANNOTATION]: JSON.stringify(signWrite(event, uid, key)) };
  return { ...kubeEvent, body: { ...body, metadata: { ...objectAt(body, 'metadata'), annotations } } };
}

export class KubeEvents {
  private readonly perObject = new RateLimit(10, 30_000);
  private readonly overall = new RateLimit(50, 200);
  private readonly queue = pLimit(2);
  private readonly errors: ErrorLog;

  constructor(
    private readonly api: Api,
    private readonly count: (result: 'written' | 'failed' | 'dropped') => void,
    log: Log,
  ) {
    this.errors = new ErrorLog(log);
  }

  /** Returns at once. */
  post({ limitKey, body }: KubeEvent): void {
    // Admitted changes have a limit of their own, so that they never crowd out a denial.
    const group = body.reason === MANUAL_CHANGE ? MANUAL_CHANGE : undefined;
    if (this.queue.pendingCount >= MAX_WAITING || !this.perObject.take(limitKey) || !this.overall.take(group)) {
      this.count('dropped');
      return;
    }
    void this.queue(() => this.send(body));
  }

  /** Resolves when all that has been posted is sent. */
  async flush(): Promise<void> {
    while (this.queue.activeCount > 0) await setTimeout(20);
  }

  private async send(body: JsonObject): Promise<void> {
    try {
      const namespace = encodeURIComponent(stringAt(body, 'metadata', 'namespace') ?? '');
      await this.api.call('POST', `/api/v1/namespaces/${namespace}/events`, { body });
      this.count('written');
    } catch (error) {
      this.count('failed');
      this.errors.report('cannot write a Kubernetes Event', error);
    }
  }
}

interface Note {
  reason: string;
  message: string;
}

function noteOn({ request: { user }, verdict }: Decided): Note | undefined {
  const { decision, reason, action, windowChange, changes, offendingCount } = verdict;
  const offending = reason === 'guardrail' ? verdict.breached.violations : changes.slice(0, offendingCount);
  const paths = [...new Set(offending.map(({ path }) => path))].slice(0, SHOWN_PATHS);
  const what = `${action} by ${user.username}${paths.length > 0 ? `: ${paths.join(', ')}` : ''}`;
  if (decision === 'deny')
    return { reason: reason === 'sync-held' ? 'SyncHeld' : 'ChangeDenied', message: `Denied ${what} (${reason})` };
  if (reason === 'sync-held' && decision === 'annotate')
    return { reason: 'SyncHeld', message: `Kept the hotfix in an ${what} (${describeWindow(verdict.window)})` };
  if (reason === 'break-glass')
    return { reason: 'BreakGlassChange', message: `Admitted ${what} (${describeWindow(verdict.window)})` };
  if (windowChange?.action === 'closed')
    return { reason: 'BreakGlassClosed', message: `Window closed by ${user.username}` };
  if (windowChange)
    return { reason: 'BreakGlassOpened', message: `Window opened (${describeWindow(windowChange.grant)})` };
  return isUnrecorded(verdict) ? { reason: MANUAL_CHANGE, message: `Admitted ${what}` } : undefined;
}

function eventFor({ request, verdict, context, event }: Decided, { reason, message }: Note): JsonObject {
  // A refused autoscaler is never stored, so its target gets the Event. A Scale has its parent's uid.
  const isOnTarget = verdict.action === 'autoscale';
  const key = isOnTarget ? verdict.key : request.key;
  const object = isOnTarget ? context.related.workload : (request.oldObject ?? request.object);
  const kind = context.catalog.kind(key);
  return {
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { generateName: 'driftgate-', namespace: key.namespace || 'default' },
    involvedObject: {
      apiVersion: kind ? apiVersionOf(kind) : stringAt(object, 'apiVersion'),
      kind: key.kind,
      namespace: key.namespace || undefined,
      name: key.name,
      uid: stringAt(object, 'metadata', 'uid'),
    },
    type: 'Warning',
    reason,
    message: shorten(printable(message), MAX_MESSAGE),
    source: { component: 'driftgate' },
    reportingComponent: 'driftgate',
    reportingInstance: HOST,
    firstTimestamp: event.time,
    lastTimestamp: event.time,
    count: 1,
  };
}
