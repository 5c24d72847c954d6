// Collects a scan's results, counts them by state, basis and app, and puts them in a stable order.

import type { AppState, Basis } from '../baseline/apps.js';
import { basisOf } from '../baseline/declared.js';
import type { DesiredState } from '../baseline/desired-state.js';
import { sourceRefOf } from '../baseline/owners.js';
import { keyOf, kindId, type ObjectKey, objectId, type ResourceName, resourceOf } from '../kube/key.js';
import { grantOf, hasEnded } from '../policy/grant.js';
import { sortedBy } from '../util/collections.js';
import type { JsonObject } from '../util/json.js';
import { appProblems } from './app-problems.js';
import { type Inspection, isInSync } from './inspect.js';
import {
  type AppSummary,
  type Coverage,
  type Finding,
  type FoundViolation,
  type OpenWindow,
  REPORT_VERSION,
  type Report,
  type ScanError,
  type Tolerated,
  type Warning,
} from './report.js';
import { type Scope, selectsSource } from './scope.js';

export const NOTHING_OWNED =
  'there is nothing to compare: no app, and no object with a GitOps marker, was found; pass --repo to name a source';

interface SourceCounts extends Coverage {
  drifted: number;
}

export class ReportBuilder {
  readonly errors: ScanError[] = [];
  readonly warnings: Warning[] = [];
  skippedSecrets = 0;
  private readonly findings: Finding[] = [];
  private readonly violations: FoundViolation[] = [];
  private readonly tolerated: Tolerated[] = [];
  private readonly windows = new Map<string, OpenWindow>();
  /** By the name of the source or app. An object may have a marker but no known app. */
  private readonly counts = new Map<string | undefined, SourceCounts>();
  private readonly withoutBasis = new Map<AppState | undefined, ObjectKey[]>();
  private readonly namespaces = new Set<string>();
  private inSync = 0;
  private exempt = 0;
  private finished = 0;
  private conditional = 0;
  private unchecked = 0;

  constructor(
    private readonly desired: DesiredState,
    private readonly scope: Scope,
  ) {}

  add(inspection: Inspection): void {
    const { key, declared, app, basis, skipped, finding, violations = [], tolerated = [], warnings = [] } = inspection;
    for (const violation of violations) this.violations.push(violation);
    this.tolerated.push(...tolerated);
    this.warnings.push(...warnings);
    if (finding) this.findings.push(finding);
    if (!basis) return;

    this.count(key, app?.id ?? declared?.source.name, basis, finding !== undefined);
    if (isInSync(inspection)) this.inSync++;
    else if (skipped === 'exempt') this.exempt++;
    else if (skipped === 'finished') this.finished++;
    else if (skipped === 'conditional') this.conditional++;
    else if (skipped) {
      this.unchecked++;
      const keys = this.withoutBasis.get(app) ?? [];
      this.withoutBasis.set(app, keys);
      keys.push(key);
    }
  }

  /** Counts an object that could not be read. */
  addUnread(key: ObjectKey, source = sourceRefOf(this.desired, key)?.source.name): void {
    const declared = this.desired.baseline.find(key);
    this.unchecked++;
    this.count(key, source, declared ? basisOf(declared) : 'none');
  }

  /** Notes the windows on the selected Namespaces. */
  noteNamespaces(namespaces: readonly JsonObject[]): void {
    const isNarrowed = this.scope.sources ?? this.scope.selector;
    for (const each of namespaces) {
      const { name } = keyOf(each);
      if (isNarrowed ? this.namespaces.has(name) : name === (this.scope.namespace ?? name)) this.noteWindowOn(each);
    }
  }

  noteWindowOn(object: JsonObject): void {
    const grant = grantOf(object);
    if (!grant || hasEnded(grant, new Date())) return;
    const { user, reason, until } = grant;
    this.windows.set(objectId(keyOf(object)), { resource: resourceOf(keyOf(object)), user, reason, until });
  }

  report(): Report {
    const { baseline, guardrails, apps } = this.desired;
    const count = (status: Finding['status']): number => this.findings.filter((each) => each.status === status).length;
    const { inSync, unchecked, exempt, finished, conditional, skippedSecrets } = this;
    const problems = appProblems(this.desired, this.scope, this.withoutBasis);
    const warnings = [...this.warnings, ...problems.warnings];
    const states = {
      inSync,
      drifted: count('drifted'),
      missing: count('missing'),
      unchecked,
      exempt,
      finished,
      conditional,
      skippedSecrets,
    };
    const errors = sortedBy(
      [...new Map([...this.errors, ...problems.errors].map((error) => [error.message, error])).values()],
      ({ message }) => message,
    );
    const violations = guardrails.length > 0 ? byResource(this.violations) : undefined;
    const sum = (field: keyof Coverage): number =>
      [...this.counts.values()].reduce((total, each) => total + each[field], 0);
    return {
      v: REPORT_VERSION,
      summary: {
        objects: Object.values(states).reduce((total, each) => total + each),
        ...states,
        exempt: exempt || undefined,
        finished: finished || undefined,
        conditional: conditional || undefined,
        extra: count('extra'),
        violations: violations?.length,
        warnings: warnings.length,
        errors: errors.length,
      },
      sources: baseline.snapshots
        .map(({ source }) => source)
        .filter(({ name }) => selectsSource(this.scope, name) && (!apps.named(name) || apps.named(name)?.basis)),
      apps: this.apps(),
      coverage: {
        owned: sum('owned'),
        rendered: sum('rendered'),
        stored: sum('stored'),
        recorded: sum('recorded'),
        none: sum('none'),
      },
      windows: byResource([...this.windows.values()]),
      findings: byResource(this.findings),
      violations,
      tolerated: byResource(this.tolerated),
      warnings: sortedBy(warnings, ({ resource, message }) => `${resource ? orderOf(resource) : '~'} ${message}`),
      errors,
    };
  }

  private count(key: ObjectKey, source: string | undefined, basis: Basis | 'none', hasFinding = false): void {
    this.namespaces.add(key.namespace);
    const counts = this.counts.get(source) ?? { owned: 0, rendered: 0, stored: 0, recorded: 0, none: 0, drifted: 0 };
    this.counts.set(source, counts);
    counts.owned++;
    counts[basis]++;
    if (hasFinding) counts.drifted++;
  }

  private apps(): AppSummary[] {
    const { baseline, apps } = this.desired;
    const totals = (name: string): Pick<AppSummary, 'objects' | 'drifted'> => ({
      objects: this.counts.get(name)?.owned ?? 0,
      drifted: this.counts.get(name)?.drifted ?? 0,
    });
    const failed = this.errors.flatMap(({ type, source }) => (type === 'source' && source ? source : []));
    const written = [...new Set([...baseline.snapshots.map(({ source }) => source.name), ...failed])]
      .filter((name) => !apps.named(name) && selectsSource(this.scope, name))
      .map((name): AppSummary => {
        const source = baseline.snapshotNamed(name)?.source;
        const problem = this.errors.find((error) => error.source === name)?.message;
        const basis = source ? 'rendered' : 'none';
        return { tool: 'source', name, basis, revision: source?.revision, ...totals(name), problem };
      });
    const discovered = apps.all
      .filter(({ id }) => selectsSource(this.scope, id))
      .map(
        (app): AppSummary => ({
          tool: app.tool,
          kind: app.key.kind,
          namespace: app.key.namespace,
          name: app.key.name,
          basis: this.basisOfApp(app),
          revision: app.revision,
          appliedRevision: app.appliedRevision,
          ...totals(app.id),
          problem: app.problem,
          overrides: app.overrides?.map(({ override }) => override),
        }),
      );
    return [...written, ...discovered];
  }

  /** An app with no manifests has the weakest basis that any of its objects has. */
  private basisOfApp({ id, basis }: AppState): AppSummary['basis'] {
    const counts = this.counts.get(id);
    return basis ?? (['recorded', 'stored'] as const).find((each) => counts?.[each]) ?? 'none';
  }
}

function byResource<T extends { resource: ResourceName }>(items: readonly T[]): T[] {
  return sortedBy(items, ({ resource }) => orderOf(resource));
}

export function orderOf(resource: ResourceName): string {
  return `${resource.namespace ?? ''} ${resource.kind} ${resource.name} ${kindId(resource)}`;
}
