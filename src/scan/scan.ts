// Git against the cluster. It only reads.
import pLimit from 'p-limit';
import type { Declared } from '../admission/facts.js';
import type { BaselineIndex } from '../baseline/baseline-index.js';
import type { Api } from '../cluster/api.js';
import { Catalog } from '../manifest/catalog.js';
import type { Change } from '../manifest/diff.js';
import type { JsonObject } from '../manifest/json.js';
import { apiVersionOf, isSecret, keyOf, kindId, type ObjectKey, objectId } from '../manifest/key.js';
import { isHook, markingsOf } from '../manifest/owners.js';
import { isReplicas } from '../manifest/seal.js';
import { type Policy, policyFor, policyOrDefault } from '../policy/policy.js';
import { autoscalingOf } from './autoscaled.js';
import { type Batch, planBatches } from './batches.js';
import { attribute } from './cause.js';
import { Evidence } from './evidence.js';
import { driftedFinding, extraFinding, missingFinding, toleratedIn } from './findings.js';
import { readBatch } from './read-batch.js';
import type { Finding, Report, ScanError } from './report.js';
import { type Scope, selectsKey, selectsLabels } from './scope.js';
import { sift } from './sift.js';
import { PARALLEL_REQUESTS, Surroundings } from './surroundings.js';
import { Tally } from './tally.js';
import { Warnings } from './warnings/warnings.js';
import { timeOf } from './writers.js';

export interface Drifted {
  finding: Finding;
  declared: Declared;
  /** Absent for a missing object. */
  evidence?: Evidence;
  /** In the order of the finding's changes. */
  changes: readonly Change[];
}

export interface ScanInput {
  api: Api;
  policies: readonly Policy[];
  baseline: BaselineIndex;
  /** Sources that did not load, so that `baseline` lacks their objects. */
  sourceErrors: readonly ScanError[];
  scope: Scope;
  /** Gets each finding about an object in Git with the unmasked objects behind it. */
  onDrift?: (drifted: Drifted) => void;
  onProgress?: (done: number, total: number) => void;
}

export async function scan(input: ScanInput): Promise<Report> {
  // With a source missing, all of its objects would look extra.
  const scope = { ...input.scope, extra: input.scope.extra && input.sourceErrors.length === 0 };
  const batches = await planBatches(input.api, input.baseline, input.policies, scope);
  return new Scan({ ...input, scope }, batches).run();
}

class Scan {
  private readonly catalog: Catalog;
  private readonly surroundings: Surroundings;
  private readonly warnings: Warnings;
  private readonly tally = new Tally();
  private readonly limit = pLimit(PARALLEL_REQUESTS);
  private readonly differing: { evidence: Evidence; drift: Change[] }[] = [];
  private readonly missing: Declared[] = [];
  private readonly changeTimes = new Map<string, Promise<number | undefined>>();
  private lastSyncAt = 0;
  private readonly total: number;
  private done = 0;

  constructor(
    private readonly input: ScanInput,
    private readonly batches: readonly Batch[],
  ) {
    // A CRD in Git says more than discovery does, to someone who may not read the cluster's own.
    const served = batches.flatMap((batch) => batch.served ?? []);
    this.catalog = new Catalog([...served, ...input.baseline.kinds, ...served.filter(({ versions }) => versions)]);
    this.surroundings = new Surroundings(input.api);
    this.warnings = new Warnings(this.surroundings);
    this.total = batches.reduce((sum, { declared }) => sum + declared.length, 0);
  }

  async run(): Promise<Report> {
    this.tally.errors.push(...this.input.sourceErrors);
    await this.limit.map(this.batches, (batch) => this.read(batch));
    await this.limit.map(this.differing, ({ evidence, drift }) => this.explain(evidence, drift));
    await this.limit.map(this.missing, async (declared) => {
      this.found({
        finding: missingFinding(declared, await this.changedAt(declared), this.lastSyncAt),
        declared,
        changes: [],
      });
    });
    return this.tally.report(this.input.baseline.snapshots, await this.warnings.find());
  }

  private async read(batch: Batch): Promise<void> {
    const { api, scope } = this.input;
    const isSelected = ({ manifest }: Declared): boolean => selectsLabels(scope, manifest);
    this.tally.skippedSecrets += batch.declared.filter((each) => !this.mayRead(each.key) && isSelected(each)).length;
    const waiting = new Map(
      batch.declared.filter(({ key }) => this.mayRead(key)).map((each) => [objectId(each.key), each]),
    );
    if (!batch.served) return this.notServed(batch, [...waiting.values()].filter(isSelected));

    const seeksExtra =
      batch.seeksExtra && (!isSecret(batch.kind) || this.input.policies.some(({ kinds }) => kinds.has('Secret')));
    const reading = {
      kind: batch.served,
      wanted: Array.from(waiting.values(), ({ key }) => key),
      everyIn: seeksExtra ? (scope.namespace ?? '') : undefined,
      byName: scope.targets.length > 0 && scope.targets.every(({ name }) => name),
    };
    const errors = await readBatch(api, reading, (object) => {
      const key = keyOf(object);
      const declared = waiting.get(objectId(key));
      waiting.delete(objectId(key));
      if (declared) this.compare(declared, object);
      else if (seeksExtra) this.considerExtra(key, object);
    });
    this.tally.errors.push(...errors);
    for (const declared of [...waiting.values()].filter(isSelected)) {
      if (errors.some(({ namespace }) => !namespace || namespace === declared.key.namespace)) this.tally.unchecked++;
      else this.missing.push(declared);
    }
  }

  private mayRead(key: ObjectKey): boolean {
    return !isSecret(key) || policyFor(this.input.policies, key) !== undefined;
  }

  private notServed({ kind, version = '', error }: Batch, declared: readonly Declared[]): void {
    if (declared.length === 0) return;
    const message = `the cluster does not serve ${kind.kind} in ${apiVersionOf({ ...kind, version })}`;
    // Where Git holds the CRD too, the objects are simply not there yet.
    if (!error && this.input.baseline.kinds.some((each) => kindId(each) === kindId(kind))) {
      this.missing.push(...declared);
      this.warnings.note(message);
    } else {
      this.tally.unchecked += declared.length;
      this.tally.errors.push(error ?? { type: 'not-served', kind: kindId(kind), message });
    }
  }

  private compare(declared: Declared, object: JsonObject): void {
    this.input.onProgress?.(++this.done, this.total);
    if (!selectsLabels(this.input.scope, declared.manifest, object)) return;
    const evidence = new Evidence(declared, object, this.catalog);
    const sifted = sift(evidence, policyOrDefault(this.input.policies, declared.key));
    this.lastSyncAt = Math.max(this.lastSyncAt, timeOf(evidence.syncer));
    this.warnings.see(declared.key, object);
    this.tally.tolerated.push(...toleratedIn(evidence, sifted));
    if (sifted.drift.length > 0) this.differing.push({ evidence, drift: sifted.drift });
    else this.tally.inSync++;
  }

  private considerExtra(key: ObjectKey, object: JsonObject): void {
    const { baseline, policies, scope } = this.input;
    const [marking] = markingsOf(object, key, policyOrDefault(policies, key).managedBy);
    // Endpoints take their Service's labels, and name no owner.
    if (!marking || baseline.find(key) || isHook(object) || kindId(key) === 'Endpoints' || !this.mayRead(key)) return;
    if (selectsKey(scope, key) && selectsLabels(scope, object)) {
      this.tally.findings.push(extraFinding(key, object, marking.owner));
    }
  }

  private async explain(evidence: Evidence, differences: readonly Change[]): Promise<void> {
    const { key } = evidence.declared;
    const policy = policyOrDefault(this.input.policies, key);
    const replicas = differences.find(({ path }) => isReplicas(path, key, this.catalog));
    const autoscaling = replicas && (await autoscalingOf(key, this.input.baseline, policy, this.surroundings));
    const drift = differences.filter((change) => change !== replicas || autoscaling !== 'rightful');
    if (drift.length === 0) {
      this.tally.inSync++;
      return;
    }
    const changedAt = await this.changedAt(evidence.declared);
    const finding = driftedFinding(evidence, drift, policy, (change) => {
      const attribution = attribute(change, drift, evidence, changedAt);
      const isAutoscalers = change === replicas && attribution.manager === 'kube-controller-manager';
      return isAutoscalers && typeof autoscaling === 'object' ? autoscaling : attribution;
    });
    this.found({ finding, declared: evidence.declared, evidence, changes: drift });
  }

  private found(drifted: Drifted): void {
    this.tally.findings.push(drifted.finding);
    this.input.onDrift?.(drifted);
  }

  private async changedAt({ origin, file, rendering }: Declared): Promise<number> {
    const index = this.input.baseline.snapshots.findIndex((snapshot) => snapshot.origin === origin);
    const id = `${index} ${rendering?.entry ?? file}`;
    const time =
      this.changeTimes.get(id) ?? this.input.baseline.snapshots[index]?.changedAt(rendering?.inputs ?? [file]);
    if (time) this.changeTimes.set(id, time);
    return (await time) ?? 0;
  }
}
