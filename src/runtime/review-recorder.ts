// Records what became of each review: in the audit log and the metrics, and as Kubernetes Events and notifications.

import type { AdmissionRequest } from '../admission/review.js';
import { lateEvent, type RefusalFacts, RefusalLog } from '../audit/unanswered.js';
import type { Answer } from '../webhook/answer.js';
import type { Review } from '../webhook/dispatch.js';
import { KubeEvents, withSignedWrite } from '../webhook/kube-events.js';
import { headOf } from '../webhook/review-head.js';
import type { Replica } from './replica.js';

export class ReviewRecorder {
  private readonly kubeEvents: KubeEvents | undefined;
  private readonly refusals: RefusalLog;

  constructor(private readonly replica: Replica) {
    const { options, api, audit, metrics, log } = replica;
    this.kubeEvents =
      api && options.events ? new KubeEvents(api, (result) => metrics.kubeEvents.inc({ result }), log) : undefined;
    this.refusals = new RefusalLog((event) => audit.write(event));
  }

  /** Resolves when the reply may be sent. */
  async answered(review: Review, answer: Answer): Promise<void> {
    const { event, correction, isOmitted, window, kubeEvent, notification } = answer;
    const { audit, metrics, notifier, tls } = this.replica;
    const { route, deadline } = review;
    const wasLate = deadline.hasPassed;
    if (correction && !wasLate) {
      audit.write(correction);
      metrics.corrections.inc();
    }
    if (wasLate) this.late(review, event);
    else if (event && !isOmitted) audit.write(event);
    if (window) audit.write(window);
    // Waiting for the disk must not be what makes the answer late.
    if (window || correction || (event && !isOmitted)) await audit.written(deadline.leftMs / 2);
    const isLate = wasLate || deadline.hasPassed;
    if (isLate && !wasLate) this.late(review, event);

    metrics.duration.observe({ route }, deadline.elapsedMs / 1000);
    if (event) metrics.decisions.inc({ decision: event.decision, reason: event.reason });
    // An Event that says "Denied" would be wrong about a write that may have been admitted.
    const isVoid = isLate && event?.decision === 'deny';
    if (kubeEvent && event && !isVoid) this.kubeEvents?.post(withSignedWrite(kubeEvent, event, tls.current.key));
    notifier?.post(notification);
  }

  async refused(facts: RefusalFacts, review: Review | undefined): Promise<void> {
    const { audit, metrics } = this.replica;
    metrics.refusals.inc({ cause: facts.cause === 'size' ? 'bad-request' : facts.cause });
    const request = review && this.requestIn(review);
    // What is not a review at all did not come from the API server, so no write depends on it.
    if (!request && facts.cause === 'bad-request' && !review?.deadline.hasPassed) return;
    this.refusals.add(facts, request);
    await audit.written(review && review.deadline.leftMs / 2);
  }

  async flush(): Promise<void> {
    this.refusals.flush();
    await this.kubeEvents?.flush();
  }

  private late(review: Review, event: Answer['event']): void {
    const { route, deadline } = review;
    const timing = { route, elapsedMs: Math.round(deadline.elapsedMs), timeoutMs: deadline.timeoutMs };
    this.replica.metrics.lateAnswers.inc({ route });
    this.replica.audit.write(lateEvent(timing, event, event ? undefined : this.requestIn(review)));
  }

  private requestIn({ body }: Review): AdmissionRequest | undefined {
    return headOf(body.chunks, this.replica.tracker.current.catalog);
  }
}
