// Words the commit that `--branch` makes, and what to do with it next.

import { showValues } from '../compare/mask.js';
import { describeObject, type ResourceName } from '../kube/key.js';
import type { Committed } from '../recovery/branch.js';
import type { Json } from '../util/json.js';
import { plural, printable } from '../util/text.js';

export function commitMessage(verb: string, objects: readonly ResourceName[], details: readonly string[]): string {
  const [only, ...others] = objects;
  const subject = only && others.length === 0 ? describeObject(only) : plural(objects.length, 'object');
  return `${verb} ${subject}\n\n${details.map((line) => `${line}\n`).join('')}`;
}

/** The live value may be drift, so only the new one is named. */
export function changeInCommit(path: string, value: Json | undefined): string {
  return printable(`${path}: ${showValues([value])}`);
}

export function branchLines({ name, commit, push, pullRequest, notes }: Committed): string[] {
  return [
    '',
    `Committed ${commit.slice(0, 7)} on the new branch ${name}. Your work tree and HEAD are as they were.`,
    ...notes.map((note) => `Note: ${note}.`),
    push ? `Push it: ${push}` : 'The checkout has no remote to push it to.',
    ...(push
      ? [pullRequest ? `Open the pull request: ${pullRequest}` : 'Then open a pull request on your Git host.']
      : []),
  ];
}
