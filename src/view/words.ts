// Wording that the reports and the live page have in common.
import type { Cause, Tolerated } from '../drift/report.js';

export const CAUSE_WORDS: Record<Cause, string> = {
  manual: 'by hand',
  override: 'by an override',
  'other-tool': 'by another tool',
  'bypassed-admission': 'by a write that bypassed admission',
  'pending-sync': 'Git is ahead',
  unknown: 'cause unknown',
};

export const TOLERATED_WORDS: Record<Tolerated['reason'], string> = {
  injected: 'injected',
  dropped: 'in Git, but the API server drops it',
  'round-trip': 'the same value, as a typed client writes it',
  delegated: 'delegated',
  'controller-metadata': "a controller's own",
  applied: 'in the latest sync',
  marker: 'a GitOps marker',
  allocated: 'left open in Git',
  'ca-bundle': 'an injected CA bundle',
  token: "a service account's token",
  autoscaled: 'autoscaled',
  'unknown-value': 'not compared, because its value in Git is not known',
  ignored: 'ignored',
  finished: 'not in the cluster, which deletes it once it has finished',
  'idle-hook': 'from an earlier run of this hook',
  conditional: 'not in the cluster, and made only at some steps or in some releases',
};

/** Commit ids and digests are cut to seven digits, as git shows them. */
export function shortRevision(revision = ''): string {
  return revision.replace(/(?:sha\d+:)?([\da-f]{7})[\da-f]{33,}/g, '$1');
}
