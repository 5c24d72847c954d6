// The result of a scan. `diff -o json` prints it, so it is a public format: add fields, but never change them.

import type { App, Basis, Override } from '../baseline/apps.js';
import type { SourceRevision } from '../baseline/declared.js';
import type { Sharing } from '../baseline/sharing.js';
import type { ReportedViolation } from '../guardrails/evaluate.js';
import type { Infrastructure } from '../infrastructure/report.js';
import type { Owner } from '../kube/gitops-markers.js';
import type { ResourceName } from '../kube/key.js';
import type { Json } from '../util/json.js';
import type { ApiAudit, LogsRead } from './api-audit/report.js';

export const REPORT_VERSION = 1;

/** If its changes have different causes, a finding takes the one that comes first here. */
export const CAUSES = ['bypassed-admission', 'manual', 'override', 'other-tool', 'unknown', 'pending-sync'] as const;
export type Cause = (typeof CAUSES)[number];

export interface Attribution {
  cause: Cause;
  /** The field manager, which names the command or the tool. */
  manager?: string;
  time?: string;
  /** The user that the drift annotation or the API server's audit log records. */
  user?: string;
  /** Set if the cause is `override`. */
  override?: Override;
  /** Set if the API server's audit log was given. */
  apiAudit?: ApiAudit;
}

/** Values are masked. An undefined value means that the field is not set. */
export interface FoundChange extends Attribution {
  path: string;
  git?: Json;
  live?: Json;
  /** Set if `git` is not of the finding's basis, but is what the controller applied in place of our rendering. */
  basis?: Basis;
  /** Undefined if the manifest is in no file. */
  file?: string;
  line?: number;
  /** Set if an edit to that file would reach other overlays or apps. */
  shared?: Sharing;
}

export interface FindingSource {
  location: string;
  revision?: string;
  file?: string;
  line?: number;
  /** The kustomization or chart. */
  renderedBy?: string;
}

export interface Finding extends Attribution {
  resource: ResourceName;
  status: 'drifted' | 'missing' | 'extra';
  owner?: Owner;
  /** The discovered app, such as `Application argocd/shop`. */
  app?: string;
  /** Where the `git` values come from. Undefined for an extra object, and for a missing one that has no manifest. */
  basis?: Basis;
  source?: FindingSource;
  changes: FoundChange[];
  /** Set if the object has changed in fields that are not known. */
  hasUnlistedChanges?: true;
  /** The owned object that a controller makes this one from. The `git` values are then those of its parent. */
  through?: ResourceName;
  /** Says what to do about drift that `restore` cannot undo. */
  advice?: string;
}

/** A difference from Git that is listed, and is not drift. */
export interface Tolerated {
  resource: ResourceName;
  path: string;
  /** docs/concepts/what-counts-as-drift.md explains each. A `finished` or `conditional` object is absent, and has no path. */
  reason:
    | 'injected'
    | 'dropped'
    | 'round-trip'
    | 'delegated'
    | 'controller-metadata'
    | 'applied'
    | 'marker'
    | 'allocated'
    | 'ca-bundle'
    | 'token'
    | 'autoscaled'
    | 'unknown-value'
    | 'ignored'
    | 'idle-hook'
    | 'finished'
    | 'conditional';
  live?: Json;
  manager?: string;
  /** Set if a dry run has shown that Git's manifest gives the live value. */
  confirmed?: true;
}

/** If the object is in Git, the file and line point at the field. */
export interface FoundViolation extends ReportedViolation {
  resource: ResourceName;
}

export interface Warning {
  type:
    | 'selector-matches-nothing'
    | 'missing-reference'
    | 'stale-pods'
    | 'not-ready'
    | 'pinned-revision'
    | 'not-checked'
    | 'render-mismatch'
    | 'app-problem'
    | 'file'
    | 'suspended'
    | 'conflict'
    | 'discovery'
    | 'snapshot'
    | 'infrastructure';
  resource?: ResourceName;
  message: string;
}

/** Why a part of the scan could not be done. */
export interface ScanError {
  type:
    | 'source'
    | 'forbidden'
    | 'not-served'
    | 'api'
    | 'no-basis'
    | 'discovery'
    | 'cluster'
    | 'infrastructure'
    | 'unreadable';
  /** The hand-written source, the discovered app, or the infrastructure's file or directory. */
  source?: string;
  /** Set if only this file of the source is broken. */
  file?: string;
  line?: number;
  kind?: string;
  namespace?: string;
  message: string;
}

export interface Summary {
  /** The selected owned objects. Each is in one of the counts from `inSync` to `skippedSecrets`. */
  objects: number;
  inSync: number;
  drifted: number;
  missing: number;
  unchecked: number;
  /** The objects that opt out of their controller's enforcement. Undefined if there are none. */
  exempt?: number;
  /** The objects that are tolerated as `finished`. Undefined if there are none. */
  finished?: number;
  /** The objects that are tolerated as `conditional`. Undefined if there are none. */
  conditional?: number;
  skippedSecrets: number;
  extra: number;
  /** Undefined if there are no guardrails. */
  violations?: number;
  warnings: number;
  errors: number;
}

/** A discovered app, or a hand-written source. */
export interface AppSummary {
  tool: App['tool'] | 'source';
  /** A Kustomization and a HelmRelease may share a name. A hand-written source has no kind and no namespace. */
  kind?: string;
  namespace?: string;
  name: string;
  basis: Basis | 'none';
  revision?: string;
  appliedRevision?: string;
  objects: number;
  /** The objects that have drifted or are missing. */
  drifted: number;
  /** Set only if a better basis could be had, and says how. */
  problem?: string;
  /** Undefined if there are none. */
  overrides?: Override[];
}

/** The selected owned objects, by basis. Skipped Secrets are not counted. */
export type Coverage = Record<'owned' | Basis | 'none', number>;

export interface OpenWindow {
  resource: ResourceName;
  user: string;
  reason: string;
  until: string;
}

/** The etcd snapshot that was read in place of a cluster. */
export interface SnapshotOrigin {
  file: string;
  revision: number;
  /** A copy of a member's `db` file has no checksum. */
  checksum: 'verified' | 'absent';
  /** The minor version of the etcd cluster. */
  etcd?: string;
  /** The version of the newest kubelet. Undefined if no Node can be read. */
  kubernetes?: string;
  /** The version of the kube-apiserver that decoded it. */
  decodedBy: string;
}

export interface Report {
  v: typeof REPORT_VERSION;
  summary: Summary;
  sources: SourceRevision[];
  snapshot?: SnapshotOrigin;
  apiAudit?: LogsRead;
  apps: AppSummary[];
  coverage: Coverage;
  /** The open break-glass windows on the objects that were read, and on their Namespaces. */
  windows: OpenWindow[];
  findings: Finding[];
  /** Undefined if there are no guardrails. */
  violations?: FoundViolation[];
  tolerated: Tolerated[];
  warnings: Warning[];
  errors: ScanError[];
  /** Set with `--terraform` or `--pulumi`. Of the fields above, only the errors and warnings cover it. */
  infrastructure?: Infrastructure;
}
