import { InputError } from '../../manifest/input-error.js';
import { parseSelector } from '../../manifest/selector.js';
import { quote } from '../../manifest/text.js';
import { readPolicyFiles } from '../../policy/files.js';
import { compareSides } from '../../scan/compare/compare.js';
import { Expectations } from '../../scan/compare/expectations.js';
import type { Held } from '../../scan/compare/side.js';
import { formatComparison } from '../../scan/compare/text.js';
import { describeSideError } from '../../scan/compare/wording.js';
import { comparisonPage } from '../../scan/html/comparison-page.js';
import { renderPage } from '../../scan/html/render.js';
import { isTarget, type Scope, selectsKey, selectsLabels } from '../../scan/scope.js';
import type { CompareFlags } from '../compare.js';
import { configure } from '../configuration.js';
import { EXIT, printErrors, printJson, wantsColour } from '../output.js';
import { splitTarget } from '../targets.js';
import { clusterSides, gitSides, sharedName } from './compare-sides.js';

export async function compare(names: readonly string[], flags: CompareFlags): Promise<void> {
  const written = names.map(splitTarget);
  const selector = flags.selector === undefined ? undefined : parseSelector(flags.selector);
  const expectations = new Expectations(await readPolicyFiles(flags.expected ?? [], 'the expected differences'));
  const configuration = configure(flags, await readPolicyFiles(flags.policy ?? []));
  const read = flags.context ? clusterSides : gitSides;
  const { sides, mappings, named, isUsual } = await read(
    written.map(({ kind }) => kind),
    flags,
    configuration,
  );

  const targets = written.map(({ name }, index) => ({ kinds: named[index] ?? [], name }));
  const scope: Scope = {
    namespace: flags.namespace && sharedName(flags.namespace, mappings),
    selector,
    targets,
    extra: false,
  };
  const found = new Set<number>();
  const selects = (held: Held): boolean => {
    const isNamed = targets.some((target) => target.name && isTarget(target, held.key));
    if (!selectsKey(scope, held.key) || !selectsLabels(scope, held.object) || !(isNamed || isUsual(held))) return false;
    for (const [index, target] of targets.entries()) if (isTarget(target, held.key)) found.add(index);
    return true;
  };
  const hasObjects = flags.only !== 'platform';
  const compared = compareSides({
    ...configuration,
    sides,
    mappings,
    expectations,
    selects: hasObjects ? selects : undefined,
  });
  const { comparison } = compared;
  const { objects, different, platform, errors } = comparison.summary;
  // Having compared nothing must never read as "the same".
  if (hasObjects && errors === 0) {
    const unfound = names.find((_, index) => !found.has(index));
    if (unfound) throw new InputError(`no side has ${quote(unfound)}`);
    if (objects === 0) throw new InputError('no side has an object that is selected');
  }

  if (flags.output === 'json') printJson(comparison);
  else
    process.stdout.write(
      flags.output === 'html' ? renderPage(comparisonPage(compared)) : formatComparison(comparison, wantsColour()),
    );
  printErrors(comparison.errors.map(describeSideError), flags.output);
  process.exitCode = errors > 0 ? EXIT.error : different + platform > 0 ? EXIT.drift : EXIT.clean;
}
