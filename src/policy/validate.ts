// Checks a document against its JSON Schema and for mistakes that a schema cannot catch. The first problem is
// reported with its file and line.

import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type { Ajv, ErrorObject, ValidateFunction } from 'ajv';
import { formatPath } from '../compare/path.js';
import { parsePattern } from '../compare/pattern.js';
import { BUILT_IN } from '../compare/schema/catalog.js';
import { KNOWN_KINDS, TABLELESS_KINDS } from '../compare/schema/kinds.js';
import { isRegistryHost } from '../kube/image.js';
import { kindId, parseKindId } from '../kube/key.js';
import { NANOS_PER_UNIT, RESOURCES, type Resource } from '../kube/quantity.js';
import { parseDuration } from '../util/duration.js';
import { DisplayableError } from '../util/errors.js';
import { packageFile } from '../util/files.js';
import { isObject, type Json, type JsonObject, objectAt, stringAt } from '../util/json.js';
import { nearest, quote, shorten } from '../util/text.js';
import { lineOf, linesAt } from '../yaml/lines.js';
import type { Located } from '../yaml/read.js';
import type { BoundsSpec, ClusterDefaultsSpec, DriftPolicySpec, GuardrailSpec, PolicyDocument } from './documents.js';
import { boundsOf, compileTagPattern, GUARDED_KINDS } from './guardrail.js';
import { unknownIntegration } from './integrations.js';

type Steps = (string | number)[];
export type Problem = [at: Steps, message: string];

const POLICY_SCHEMA = 'schemas/drift-policy.json';
const SCHEMA_FILES = new Map([
  ['DriftPolicy', POLICY_SCHEMA],
  ['ClusterDefaults', 'schemas/cluster-defaults.json'],
  ['GitSource', 'schemas/git-source.json'],
  ['Guardrail', 'schemas/guardrail.json'],
]);
const TYPE_NAMES: Record<string, string> = {
  array: 'a list',
  object: 'a map',
  string: 'text (put it in quotes)',
  boolean: 'true or false',
  integer: 'a whole number',
  number: 'a number',
  'string,number': 'a quantity',
  'boolean,array': 'true, false or a list',
  'string,array': 'text or a list',
  'string,integer,null': 'text (put it in quotes)',
};

let ajv: Ajv | undefined;

export function validateDocument(located: Located, file: string): PolicyDocument {
  throwProblem(findProblem(located.value), located, file);
  return located.value as unknown as PolicyDocument;
}

export function throwProblem(problem: Problem | undefined, { lines }: Located, file: string): void {
  if (problem) throw new DisplayableError(problem[1], { file, line: lineOf(linesAt(lines, problem[0])) });
}

function findProblem(value: Json): Problem | undefined {
  const kind = stringAt(value, 'kind');
  const schemaFile = SCHEMA_FILES.get(kind ?? '');
  if (!schemaFile) {
    const found = kind === undefined ? 'this document has no kind' : `unknown kind ${quote(shorten(kind, 60))}`;
    return [['kind'], `${found}; expected DriftPolicy, GitSource or Guardrail, or one ClusterDefaults`];
  }
  const spec = objectAt(value, 'spec');
  const problem = (kind === 'ClusterDefaults' && policyOnlyProblem(spec)) || schemaProblem(value, schemaFile);
  if (problem || kind === 'GitSource') return problem;
  return kind === 'Guardrail' ? guardrailProblem(spec as GuardrailSpec) : driftPolicyProblem(spec as DriftPolicySpec);
}

/** `schemaFile` ships in the package. */
export function schemaProblem(value: Json, schemaFile: string): Problem | undefined {
  const validate = validatorFor(schemaFile);
  if (validate(value)) return undefined;
  // A misspelt key also makes the right one look missing, so it is reported first.
  const errors = validate.errors ?? [];
  const error =
    errors.find(({ keyword }) => keyword === 'additionalProperties') ??
    errors.find(({ schemaPath }) => !schemaPath.includes('/anyOf/'));
  return error ? describe(error) : [[], 'does not match its schema'];
}

function validatorFor(schemaFile: string): ValidateFunction {
  // The library is slow to load, and a command with no policy file has nothing to validate.
  const library = createRequire(import.meta.url)('ajv') as typeof import('ajv');
  ajv ??= new library.Ajv({ allErrors: true, verbose: true, allowUnionTypes: true, validateSchema: false });
  // The schema of ClusterDefaults refers to that of DriftPolicy.
  for (const file of [POLICY_SCHEMA, schemaFile]) {
    if (!ajv.schemas[file]) ajv.addSchema(JSON.parse(readFileSync(packageFile(file), 'utf8')), file);
  }
  return ajv.getSchema(schemaFile) as ValidateFunction;
}

function describe({ instancePath, keyword, params, parentSchema, message }: ErrorObject): Problem {
  const at = instancePath
    .split('/')
    .slice(1)
    .map((step) => (/^\d+$/.test(step) ? Number(step) : step));
  const where = formatPath(at) || 'the document';
  switch (keyword) {
    case 'additionalProperties': {
      const key = String(params.additionalProperty);
      const valid = Object.keys(isObject(parentSchema?.properties) ? parentSchema.properties : {});
      return [
        [...at, key],
        `unknown key ${quote(shorten(key, 60))} in ${where}; did you mean "${nearest(key, valid)}"?`,
      ];
    }
    case 'required':
      return [at, `${where} needs the key "${params.missingProperty}"`];
    case 'anyOf':
      return [at, `${where} needs "users" or "groups"`];
    case 'enum':
      return [at, `${where} must be one of: ${params.allowedValues.filter(Boolean).join(', ')}`];
    case 'type':
      return [at, `${where} must be ${TYPE_NAMES[String(params.type)] ?? params.type}`];
    case 'pattern':
      return [at, `${where} must be ${parentSchema?.description}`];
    case 'minItems':
    case 'minProperties':
    case 'minLength':
      return [at, `${where} must not be empty`];
    default:
      return [at, `${where} ${message}`];
  }
}

const POLICY_ONLY_KEYS = ['match', 'mode', 'optOut', 'allowGitValues', 'managedBy', 'correct', 'autoRestore', 'audit'];

/** These keys are in the wrong document, so a guess at their spelling would mislead. */
function policyOnlyProblem(spec: JsonObject = {}): Problem | undefined {
  const key = POLICY_ONLY_KEYS.find((each) => each in spec);
  return key === undefined ? undefined : problemAt([key], 'belongs in a DriftPolicy, not in ClusterDefaults');
}

/** Finds settings that pass the schema but would silently match nothing. */
function driftPolicyProblem(spec: DriftPolicySpec & ClusterDefaultsSpec): Problem | undefined {
  const isInstant = parseDuration(spec.breakGlass?.maxDuration ?? '') === 0;
  const problems: (Problem | undefined)[] = [
    kindsProblem(['spec', 'match', 'kinds'], spec.match?.kinds),
    isInstant
      ? [['spec', 'breakGlass', 'maxDuration'], 'spec.breakGlass.maxDuration must be more than zero']
      : undefined,
    pathsProblem(['spec', 'ignore'], spec.ignore),
    ...(spec.delegate ?? []).flatMap(({ kinds, paths }, index) => [
      kindsProblem(['spec', 'delegate', index, 'kinds'], kinds),
      pathsProblem(['spec', 'delegate', index, 'paths'], paths),
    ]),
    ...Object.keys(spec.integrations ?? {}).map(integrationProblem),
  ];
  return problems.find(Boolean);
}

function integrationProblem(name: string): Problem | undefined {
  const message = unknownIntegration(name);
  return message ? [['spec', 'integrations', name], message] : undefined;
}

export function kindsProblem(at: Steps, ids: readonly string[] = []): Problem | undefined {
  return firstProblem(at, ids.map(kindProblem));
}

export function pathsProblem(at: Steps, paths: readonly string[] = []): Problem | undefined {
  return firstProblem(
    at,
    paths.map((path) => problemOf(() => parsePattern(path))),
  );
}

/** Returns why `parse` rejects its input, or undefined if it does not. */
function problemOf(parse: () => unknown): string | undefined {
  try {
    parse();
    return undefined;
  } catch (error) {
    if (error instanceof DisplayableError) return error.problem;
    throw error;
  }
}

function firstProblem(at: Steps, problems: readonly (string | undefined)[]): Problem | undefined {
  const index = problems.findIndex(Boolean);
  const problem = problems[index];
  return problem ? [[...at, index], problem] : undefined;
}

function kindProblem(id: string): string | undefined {
  const known = [...KNOWN_KINDS, ...TABLELESS_KINDS].map(kindId);
  // The group of a custom resource always contains a dot.
  if (known.includes(id) || id.includes('.')) return undefined;
  const bare = (kind: string): string => kind.slice(kind.indexOf('/') + 1);
  const likely = nearest(bare(id), known.map(bare));
  const suggestion = known.find((kind) => bare(kind) === likely);
  return `unknown kind "${id}"; did you mean "${suggestion}"? A custom resource is written group/Kind`;
}

const EXAMPLES: Record<Resource, string> = { cpu: '500m or 2', memory: '512Mi or 8Gi' };

/** Finds settings that pass the schema but cannot be what the author meant. */
function guardrailProblem({ match, images = {}, capacity = {} }: GuardrailSpec): Problem | undefined {
  const { tagPattern, registries = [] } = images;
  const rules = [...Object.values(images), ...Object.values(capacity)];
  const problems = [
    kindsProblem(['spec', 'match', 'kinds'], match?.kinds),
    ...(match?.kinds ?? []).map((id, index) =>
      problemAt(
        ['match', 'kinds', index],
        !GUARDED_KINDS.includes(id) && BUILT_IN.kind(parseKindId(id)) && 'is not a workload or an autoscaler',
      ),
    ),
    problemAt(['images', 'tagPattern'], tagPattern !== undefined && problemOf(() => compileTagPattern(tagPattern))),
    ...registries.map((text, index) =>
      problemAt(
        ['images', 'registries', index],
        !isRegistryHost(text.split('/', 1)[0] ?? '') && `must start with a host, as in docker.io/${text}`,
      ),
    ),
    ...RESOURCES.flatMap((resource) => boundsProblems(resource, capacity[resource])),
    problemAt([], !rules.some(Boolean) && 'sets no rule under images or capacity'),
  ];
  return problems.find(Boolean);
}

function boundsProblems(resource: Resource, spec: BoundsSpec = {}): (Problem | undefined)[] {
  const bounds = boundsOf(spec);
  const problemWith = (key: 'min' | 'max'): string | undefined => {
    const [written, amount] = [spec[key], bounds[key]];
    if (written === undefined) return undefined;
    if (!amount || amount.nanos <= 0n) {
      return `must be a quantity above zero, such as ${EXAMPLES[resource]}; ${quote(shorten(String(written), 60))} is not`;
    }
    const isWrongUnit = resource === 'memory' && (amount.text.endsWith('m') || amount.nanos < 1024n * NANOS_PER_UNIT);
    return isWrongUnit ? `is in bytes, or with "m" in thousandths of one; write it as ${EXAMPLES.memory}` : undefined;
  };
  const { min, max } = bounds;
  return [
    problemAt(['capacity', resource, 'min'], problemWith('min')),
    problemAt(['capacity', resource, 'max'], problemWith('max')),
    problemAt(['capacity', resource, 'min'], min && max && min.nanos > max.nanos && `is above the max of ${max.text}`),
  ];
}

function problemAt(steps: Steps, problem: string | false | undefined): Problem | undefined {
  const at = ['spec', ...steps];
  return problem ? [at, `${formatPath(at)} ${problem}`] : undefined;
}
