import { describeOrigin } from '../../admission/message.js';
import type { Snapshot } from '../../baseline/source.js';
import type { Skipped } from '../../baseline/tree.js';
import { formatPlace } from '../../manifest/input-error.js';
import { kindId } from '../../manifest/key.js';
import { plural } from '../../manifest/text.js';
import { policyFor } from '../../policy/policy.js';
import type { Knowledge } from '../../server/related.js';
import type { CheckFlags } from '../check.js';
import { readKnowledge } from '../configuration.js';
import { printJson, printLines } from '../output.js';

interface SourceReport {
  name: string;
  location: string;
  ref?: string;
  revision?: string;
  objects: number;
  protected: number;
  /** Kinds in the source that no policy protects. */
  unprotectedKinds: string[];
  /** The kustomizations and charts. */
  rendered: string[];
  skipped: readonly Skipped[];
}

export async function check(flags: CheckFlags): Promise<void> {
  const knowledge = await readKnowledge(flags);
  const policies = knowledge.policies.map(({ name, mode }) => ({ name, mode }));
  const sources = knowledge.baseline.snapshots.map((snapshot) => reportOn(snapshot, knowledge));
  if (flags.output === 'json') {
    printJson({ v: 1, policies, sources });
    return;
  }
  printLines([
    `Policies, in matching order: ${policies.map(({ name, mode }) => `${name} (${mode})`).join(', ')}`,
    ...(sources.length > 0 ? sources.flatMap(sourceLines) : ['No source: the gate would decide from markers alone.']),
    'OK',
  ]);
}

function reportOn({ config, origin, manifests, skipped }: Snapshot, { baseline, policies }: Knowledge): SourceReport {
  const keys = baseline.all().flatMap((declared) => (declared.origin === origin ? declared.key : []));
  const unprotected = keys.filter((key) => !policyFor(policies, key));
  return {
    name: config.name,
    ...origin,
    objects: keys.length,
    protected: keys.length - unprotected.length,
    unprotectedKinds: [...new Set(unprotected.map(kindId))].sort(),
    rendered: [...new Set(manifests.flatMap(({ rendering }) => rendering?.entry ?? []))],
    skipped,
  };
}

function sourceLines(source: SourceReport): string[] {
  const { objects, unprotectedKinds, skipped } = source;
  return [
    `Source ${describeOrigin(source)}: ${plural(objects, 'object')}, ${source.protected} protected`,
    ...(unprotectedKinds.length > 0 ? [`  no policy names: ${unprotectedKinds.join(', ')}`] : []),
    ...source.rendered.map((entry) => `  rendered ${entry}`),
    ...skipped.map((each) => `  skipped ${formatPlace(each)}: ${each.reason}`),
  ];
}
