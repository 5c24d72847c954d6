import { InputError } from '../../manifest/input-error.js';
import { valueAt } from '../../manifest/json.js';
import { parseJson } from '../../manifest/json-text.js';
import { schemaFault } from '../../policy/validate.js';
import type { RunVerdict } from './verdict.js';

export function parseVerdict(text: string): RunVerdict {
  const value = parseJson(text);
  if (Number(valueAt(value, 'v')) > 1) throw new InputError('a later release of driftgate saved this');
  const [, problem] = schemaFault(value, 'schemas/verdict.json') ?? [];
  if (problem) throw new InputError(`not a saved verdict: ${problem}`);
  return value as unknown as RunVerdict;
}
