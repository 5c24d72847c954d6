// The documents as users write them. The JSON Schemas in schemas/ define them; these types follow.
import type { GitOpsTool } from '../manifest/owners.js';

export const MODES = ['enforce', 'warn', 'audit'] as const;
export type Mode = (typeof MODES)[number];

export type ControllerRole = GitOpsTool | 'kubernetes' | 'knative';

export interface SubjectsSpec {
  users?: string[];
  groups?: string[];
}

export interface DriftPolicySpec {
  match?: { namespaces?: string[]; kinds?: string[] };
  mode?: Mode;
  allowGitValues?: boolean;
  managedBy?: string[];
  controllers?: Partial<Record<ControllerRole, SubjectsSpec>>;
  people?: SubjectsSpec;
  trust?: SubjectsSpec[];
  delegate?: (SubjectsSpec & { paths: string[]; create?: boolean })[];
  ignore?: string[];
  breakGlass?: { groups?: string[]; maxDuration?: string; holdSync?: boolean };
}

export interface GitSourceSpec {
  repo: string;
  ref?: string;
  path?: string | string[];
  defaultNamespace?: string;
}

export interface DriftPolicyDocument {
  kind: 'DriftPolicy';
  metadata: { name: string };
  spec: DriftPolicySpec;
}

export interface GitSourceDocument {
  kind: 'GitSource';
  metadata: { name: string };
  spec: GitSourceSpec;
}

export type PolicyDocument = DriftPolicyDocument | GitSourceDocument;
