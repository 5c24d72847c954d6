// Says how grave a finding is. Every report and page that orders findings uses this one order.

import { sortedBy } from '../util/collections.js';
import { CAUSES, type Cause, type Finding } from './report.js';
import { orderOf } from './report-builder.js';

/** These are the severities of a PolicyReport. The gravest comes first. */
export const SEVERITIES = ['critical', 'high', 'medium', 'low', 'info'] as const;
export type Severity = (typeof SEVERITIES)[number];

export const SEVERITY_BY_CAUSE: Record<Cause, Severity> = {
  'bypassed-admission': 'critical',
  manual: 'high',
  override: 'high',
  'other-tool': 'medium',
  unknown: 'medium',
  'pending-sync': 'info',
};

const STATUSES: readonly Finding['status'][] = ['missing', 'drifted', 'extra'];

/** A lower rank is graver. The severity decides, then the status, and then the cause. */
export function gravityRank({ cause, status }: Pick<Finding, 'cause' | 'status'>): number {
  const severity = SEVERITIES.indexOf(SEVERITY_BY_CAUSE[cause]);
  return (severity * STATUSES.length + STATUSES.indexOf(status)) * CAUSES.length + CAUSES.indexOf(cause);
}

/** Findings of the same rank are in the order of their namespaces, kinds and names. */
export function gravestFirst<T extends Pick<Finding, 'cause' | 'status' | 'resource'>>(findings: readonly T[]): T[] {
  return sortedBy(findings, ({ resource }) => orderOf(resource)).sort((a, b) => gravityRank(a) - gravityRank(b));
}
