// Names the user behind new drift that no annotation explains, from the signed notes on the webhook's Events.

import { setTimeout } from 'node:timers/promises';
import { CAUSES_WITH_WRITER, REQUEST_MS } from '../audit/authors.js';
import { DELETION, type Effect, hasEffect, type SignedWrite, signedWriteIn } from '../audit/signed-write.js';
import type { Api } from '../cluster/client.js';
import { overall } from '../drift/cause.js';
import type { Attribution, Finding, FoundChange } from '../drift/report.js';
import { objectsAt, stringifyJson } from '../util/json.js';
import { RateLimit } from '../util/rate-limit.js';
import { RecentMap } from '../util/recent-map.js';
import { toSeconds } from '../util/text.js';

/** The webhook creates its Event after it has replied, so the write may be seen first. */
const WAITS_MS = [100, 400];
const LIST_MS = 2000;
const REMEMBERED_WRITES = 1000;

export class Writers {
  /** A watch waits for each search, so a flood of drift goes without names. */
  private readonly searches = new RateLimit(20, 3000);
  /** A write explains only the first drift that follows it. */
  private readonly used = new RecentMap<true>(REMEMBERED_WRITES);

  constructor(
    private readonly api: Pick<Api, 'get'>,
    private readonly signingKey: () => Promise<string>,
    private readonly onError: (error: unknown) => void,
  ) {}

  /** `earlier` is the object's open finding, whose changes have had their search. Never rejects. */
  async named(finding: Finding, uid: string, earlier: Finding | undefined): Promise<Finding> {
    const known = new Set(earlier?.changes.map(({ path, live }) => stringifyJson({ path, live })));
    const changes = finding.changes.filter(
      (change) => lacksUser(change) && !known.has(stringifyJson({ path: change.path, live: change.live })),
    );
    const isDeletion = finding.status === 'missing' && lacksUser(finding);
    const effects = isDeletion ? [DELETION] : changes.map(effectOf);
    if (effects.length === 0 || !this.searches.take()) return finding;
    try {
      const key = await this.signingKey();
      const write = await this.search(finding, uid, (each) => effects.some((one) => hasEffect(each, one, uid, key)));
      if (!write) return finding;
      if (isDeletion) return { ...finding, user: write.user };
      // A scale has no time in managedFields, and needs one only to count as later than the object's other changes.
      const time = finding.changes.length > 1 ? toSeconds(write.time) : undefined;
      const named = finding.changes.map((change) =>
        changes.includes(change) && hasEffect(write, effectOf(change), uid, key)
          ? { ...change, user: write.user, time: change.time ?? time }
          : change,
      );
      return { ...finding, ...(finding.hasUnlistedChanges ? {} : overall(named)), changes: named };
    } catch (error) {
      this.onError(error);
      return finding;
    }
  }

  /** Resolves to undefined if no user, or more than one, asked for what has happened. */
  private async search(
    { resource }: Finding,
    uid: string,
    explains: (write: SignedWrite) => boolean,
  ): Promise<SignedWrite | undefined> {
    const query = new URLSearchParams({ fieldSelector: `involvedObject.uid=${uid},source=driftgate` });
    const path = `/api/v1/namespaces/${encodeURIComponent(resource.namespace ?? 'default')}/events?${query}`;
    const idOf = ({ user, time }: SignedWrite): string => `${uid} ${time} ${user}`;
    for (const waitMs of WAITS_MS) {
      await setTimeout(waitMs);
      const writes = objectsAt(await this.api.get(path, { signal: AbortSignal.timeout(LIST_MS) }), 'items')
        .flatMap((event) => signedWriteIn(event) ?? [])
        .filter((write) => Math.abs(Date.now() - Date.parse(write.time)) < REQUEST_MS)
        .filter((write) => !this.used.get(idOf(write)) && explains(write))
        .sort((a, b) => a.time.localeCompare(b.time));
      const [first] = writes;
      if (!first) continue;
      // One user's later write of the same value is left for the drift that it causes.
      const isContested = writes.some(({ user }) => user !== first.user);
      for (const write of isContested ? writes : [first]) this.used.set(idOf(write), true);
      return isContested ? undefined : first;
    }
    return undefined;
  }
}

function lacksUser({ user, cause }: Attribution): boolean {
  return !user && CAUSES_WITH_WRITER.has(cause);
}

function effectOf({ path, live }: FoundChange): Effect {
  return { path, value: live };
}
