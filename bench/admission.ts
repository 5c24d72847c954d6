// Compares the gate's admission speed with a no-op webhook and with OPA.
import { join } from 'node:path';
import type { Rig } from './cluster.js';
import { commitFleet } from './fleet.js';
import { CONNECTIONS, Load } from './load.js';
import { atLeast, type Figure, median, percentile } from './measure.js';
import { pinned } from './pinning.js';
import { RECORDED_OBJECTS, recordedReviews } from './recording.js';
import { gateTarget, OPA_VERSION, startFloor, startOpa } from './rivals.js';

/** The servers take many short turns, so that changes in machine speed affect them all equally. */
const ROUNDS = 10;
const SECONDS = 1;
/** The warm-up ends at whichever limit comes first. On one core, V8 takes this long to finish optimising. */
const WARM_UP = { requests: 25_000, seconds: 20 };

export async function admissionBesideRivals(rig: Rig): Promise<Figure[]> {
  const reviews = await recordedReviews(rig);
  const repo = join(rig.directory, 'repo');
  await commitFleet(repo, RECORDED_OBJECTS);

  const start = async (): Promise<[string, Load][]> => {
    const gate = await rig.gate('gate', ['--repo', repo]);
    return [
      ['driftgate, a denial', new Load(gateTarget(gate, 'manual-change'), reviews.denial)],
      ['driftgate, a GitOps allow', new Load(gateTarget(gate, 'gitops'), reviews.gitops)],
      ['driftgate, an unmanaged object', new Load(gateTarget(gate, 'unmanaged'), reviews.unmanaged)],
      ['the floor', new Load(await startFloor(rig), reviews.denial)],
      [`OPA ${OPA_VERSION}, a denial, log on`, new Load(await startOpa(rig, true), reviews.denial)],
      [`OPA ${OPA_VERSION}, a denial, log off`, new Load(await startOpa(rig, false), reviews.denial)],
    ];
  };
  const results = await pinned(start, async (loads) => {
    for (const [, load] of loads) await load.run(WARM_UP);
    const turns = loads.map(([name, load]) => ({ name, load, times: [] as number[][], seconds: 0 }));
    for (let round = 0; round < ROUNDS; round++) {
      for (const turn of turns) {
        const { times, seconds } = await turn.load.run({ seconds: SECONDS });
        turn.times.push(times);
        turn.seconds += seconds;
      }
    }
    return turns.map(({ name, times, seconds }) => ({
      name,
      rate: times.flat().length / seconds,
      p99: percentile(times.flat(), 0.99),
    }));
  });

  const ratio = (field: 'rate' | 'p99', other: number): number =>
    (results[0]?.[field] ?? 0) / (results[other]?.[field] ?? 0);
  const kilobytes = median(reviews.denial.map(({ length }) => length)) / 1000;
  return [
    {
      measure: 'reviews',
      value: `${reviews.denial.length} of each sort, of ${kilobytes.toFixed(1)} KB, over ${CONNECTIONS} connections`,
    },
    ...results.map(({ name, rate, p99 }) => ({
      measure: name,
      value: `${Math.round(rate)} a second, p99 ${p99.toFixed(1)} ms`,
    })),
    atLeast("denials a second, times the floor's", ratio('rate', 3), 0.6),
    atLeast("denials a second, times OPA's with its log on", ratio('rate', 4), 6),
    { measure: "p99, times OPA's with its log on", value: ratio('p99', 4).toFixed(2) },
    { measure: "p99, times OPA's with its log off", value: ratio('p99', 5).toFixed(2) },
  ];
}
