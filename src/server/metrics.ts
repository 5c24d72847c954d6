import { Counter, Gauge, Registry } from 'prom-client';
import type { AdmissionEvent } from '../audit/event.js';

export class Metrics {
  readonly registry = new Registry();

  private readonly decisions = new Counter({
    name: 'driftgate_decisions_total',
    help: 'Validated requests, by decision and reason.',
    labelNames: ['decision', 'reason'],
    registers: [this.registry],
  });

  readonly auditWriteErrors = new Counter({
    name: 'driftgate_audit_write_errors_total',
    help: 'Audit events that went to stderr because the audit log could not be written.',
    registers: [this.registry],
  });

  constructor(baselineAgeMs: () => number | undefined) {
    new Gauge({
      name: 'driftgate_baseline_age_seconds',
      help: 'Time since the stalest source was last found current; 0 with no baseline.',
      registers: [this.registry],
      collect(): void {
        this.set((baselineAgeMs() ?? 0) / 1000);
      },
    });
  }

  count({ decision, reason }: AdmissionEvent): void {
    this.decisions.inc({ decision, reason });
  }
}
