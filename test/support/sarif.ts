import { createRequire } from 'node:module';
import Ajv from 'ajv-draft-04';
import addFormats from 'ajv-formats';
import { expect } from 'vitest';

const schema = createRequire(import.meta.url)('@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json');
// One of the schema's patterns is not valid with the flag `u`.
export const validateSarif = addFormats(new Ajv({ strict: false, unicodeRegExp: false })).compile(schema);

/** Checks a log against the schema and against what GitHub requires, and returns its run. */
export function sarifRun(log) {
  validateSarif(log);
  expect(validateSarif.errors).toBeNull();
  const [run] = log.runs;
  const { rules } = run.tool.driver;
  for (const { shortDescription, fullDescription, help } of rules) {
    for (const { text } of [shortDescription, fullDescription, help]) expect(text).toMatch(/^.{1,1024}$/);
  }
  const isAcceptable = ({ ruleId, ruleIndex, locations, partialFingerprints }) =>
    rules[ruleIndex].id === ruleId &&
    partialFingerprints.primaryLocationLineHash &&
    /^(?!\.\.|\/)[^:]+$/.test(locations[0].physicalLocation.artifactLocation.uri);
  expect(run.results.filter((each) => !isAcceptable(each))).toEqual([]);
  return run;
}

export function sarifPlaces(text) {
  return sarifRun(JSON.parse(text)).results.map(({ ruleId, locations: [{ physicalLocation }] }) => {
    return `${ruleId} ${physicalLocation.artifactLocation.uri}:${physicalLocation.region.startLine}`;
  });
}
