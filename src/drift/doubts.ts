// Settles the differences that may be the API server's own doing: a default, another spelling, a field that it drops,
// or what a webhook injects. A dry run of Git's manifest shows which they are.
import { basisOf } from '../baseline/declared.js';
import type { LiveWriter } from '../cluster/live-objects.js';
import { mayBeAllocated } from '../compare/allocated.js';
import { type Change, diff } from '../compare/diff.js';
import { containsUnknown, type Fields, formAt } from '../compare/form.js';
import { graft } from '../compare/graft.js';
import { hashOf, hashOfText } from '../compare/hash.js';
import { formatPath } from '../compare/path.js';
import { isSyncing, writesManifests } from '../kube/field-managers.js';
import { isSecret, objectId, splitApiVersion } from '../kube/key.js';
import { metadataKeyAt } from '../policy/automation-metadata.js';
import { type JsonObject, mapValues, objectAt, stringAt } from '../util/json.js';
import type { Classified } from './classify.js';
import { isAbsent } from './dropped.js';
import { type DryRunResult, DryRuns } from './dry-run.js';
import type { Evidence } from './evidence.js';
import { outlivesItsManager } from './injected.js';

const MAX_CACHED = 10_000;
/** Webhooks come and go, and so do their injections. */
const MAX_AGE_MS = 60 * 60_000;
/** This leaves room for the server's suffix in a CronJob's name, which has the lowest limit. */
const MAX_NAME_PREFIX = 45;

/** Whether Git's manifest gives the live value. Undefined if the server has not settled it. */
type Verdict = 'same' | 'different' | undefined;

interface Settled {
  /** A hash of all that the verdicts depend on. A resourceVersion would change with every status. */
  question: string;
  verdicts: Verdict[];
  expiresAt: number;
}

export class Doubts {
  private readonly cache = new Map<string, Settled>();
  private readonly dryRuns: DryRuns;

  constructor(cluster: LiveWriter) {
    this.dryRuns = new DryRuns(cluster);
  }

  /** Moves differences between drift and tolerated, in either direction, where the server contradicts us. */
  async settle(classified: Classified, evidence: Evidence): Promise<Classified> {
    const excused = classified.tolerated.flatMap(({ change, reason }) =>
      reason === 'injected' || reason === 'dropped' ? change : [],
    );
    const doubts = doubtsAmong(classified.drift, excused, evidence);
    if (doubts.length === 0) return classified;
    const found = await this.verdictsOn(doubts, new Set(excused), evidence);
    const verdicts = new Map(doubts.map((change, index) => [change, found[index]]));
    const confirmed = doubts.filter((change) => verdicts.get(change) === 'same');
    return {
      drift: [
        ...classified.drift.filter((change) => verdicts.get(change) !== 'same'),
        ...excused.filter((change) => verdicts.get(change) === 'different'),
      ],
      tolerated: [
        ...classified.tolerated.filter(({ change }) => !verdicts.get(change)),
        ...confirmed.map((change) => ({
          change,
          reason: isAbsent(change, evidence) ? ('dropped' as const) : ('injected' as const),
          confirmed: true as const,
        })),
      ],
    };
  }

  private async verdictsOn(doubts: Change[], excused: ReadonlySet<Change>, evidence: Evidence): Promise<Verdict[]> {
    const { declared, object, git, live } = evidence;
    const values = doubts.map((each) => [
      formatPath(each.path),
      excused.has(each),
      hashOf(formAt(live, each.path) ?? null),
    ]);
    const question = hashOfText(JSON.stringify([stringAt(object, 'metadata', 'uid'), hashOf(git), values]));
    const id = objectId(declared.key);
    const cached = this.cache.get(id);
    const earlier = cached?.question === question ? cached : undefined;
    if (earlier && Date.now() < earlier.expiresAt) return earlier.verdicts;

    const { verdicts, isFinal } = await ask(doubts, excused, evidence, this.dryRuns);
    if (!isFinal && !verdicts.some(Boolean)) return earlier?.verdicts ?? [];
    this.cache.delete(id);
    this.cache.set(id, { question, verdicts, expiresAt: Date.now() + MAX_AGE_MS });
    const [oldest] = this.cache.keys();
    if (oldest !== undefined && this.cache.size > MAX_CACHED) this.cache.delete(oldest);
    return verdicts;
  }
}

function doubtsAmong(drift: readonly Change[], excused: readonly Change[], evidence: Evidence): Change[] {
  const { declared, git, live, catalog } = evidence;
  // A Secret's values would pass through every webhook.
  if (isSecret(declared.key) || basisOf(declared) === 'recorded') return [];
  const isDoubtful = (change: Change): boolean => {
    const { path } = change;
    if (evidence.recordOf(path) || mayBeAllocated(path, live, git, catalog.kind(declared.key))) return false;
    if (evidence.writtenInGit(path).some(containsUnknown)) return false;
    // The server stored what the last sync sent, and Git has moved on. Otherwise each commit would cost a dry run.
    if (evidence.app?.sync === 'behind' && change.type === 'altered' && evidence.wasApplied(change)) return false;
    const owner = evidence.ownerOf(change);
    if (!owner || isSyncing(evidence.roleOf(owner)) || writesManifests(owner)) return true;
    // Where no known tool applies the object, an unknown one does.
    return evidence.roleOf(owner) === 'tool' && !evidence.syncer;
  };
  // The default pull policy depends on the tag, and Kubernetes does not revise it when a sync changes the tag.
  const isEarlierDefault = ({ path }: Change): boolean =>
    path.at(-1) === 'imagePullPolicy' && formAt(live, path) !== 'Never';
  return [...drift.filter(isDoubtful), ...excused.filter((change) => !isEarlierDefault(change))];
}

/**
 * A new object shows best what a manifest gives, because an update may keep an old value. But some objects cannot be
 * created under another name, and some webhooks act only on updates, or only on certain names.
 */
async function ask(
  doubts: readonly Change[],
  excused: ReadonlySet<Change>,
  evidence: Evidence,
  dryRuns: DryRuns,
): Promise<{ verdicts: Verdict[]; isFinal: boolean }> {
  const { declared, object, git, live, catalog } = evidence;
  const { key, manifest } = declared;
  const known = catalog.kind(key);
  const { version } = splitApiVersion(stringAt(object, 'apiVersion') ?? '');
  const results: DryRunResult[] = [];
  const storedFor = async (body: JsonObject | undefined): Promise<Fields | undefined> => {
    const result =
      known && body && !containsUnknown(body) ? await dryRuns.send({ ...known, version }, key, body) : 'rejected';
    results.push(result);
    return typeof result === 'object' ? catalog.formOf(result, key) : undefined;
  };
  const agree = (stored: Fields | undefined, form: Fields, { path }: Change): boolean =>
    stored !== undefined && diff(formAt(stored, path), formAt(form, path)).length === 0;

  const created = await storedFor(asNewObject(doubts, evidence));
  const open = created ? doubts.filter((each) => excused.has(each) && agree(created, git, each)) : doubts;
  const updated = open.length > 0 ? await storedFor(graft(object, { object: manifest }, open, catalog)) : undefined;
  const verdicts = doubts.map((change): Verdict => {
    if (!created)
      return agree(updated, live, change) && !outlivesItsManager(change.path, evidence) ? 'same' : undefined;
    if (agree(created, live, change)) return 'same';
    // A third value is no proof: a webhook may inject the time, the user or the name.
    return excused.has(change) && agree(created, git, change) && agree(updated, git, change) ? 'different' : undefined;
  });
  return { verdicts, isFinal: !results.includes('unasked') };
}

/** Returns the manifest under a name that is free. Webhooks select objects by label, so it gets the live ones too. */
export function asNewObject(
  doubts: readonly Change[],
  { declared: { key, manifest }, object }: Pick<Evidence, 'declared' | 'object'>,
): JsonObject {
  const doubted = new Set(doubts.flatMap(({ path }) => (metadataKeyAt(path)?.in === 'labels' ? [path[2]] : [])));
  const liveLabels = mapValues(objectAt(object, 'metadata', 'labels') ?? {}, (value, name) =>
    doubted.has(name) ? undefined : value,
  );
  const { labels, annotations, ownerReferences } = objectAt(manifest, 'metadata') ?? {};
  const metadata = {
    generateName: key.name.slice(0, MAX_NAME_PREFIX).replace(/[.-]*$/, '-'),
    namespace: key.namespace || undefined,
    labels: { ...liveLabels, ...objectAt({ labels }, 'labels') },
    annotations,
    ownerReferences,
  };
  return { ...manifest, metadata };
}
