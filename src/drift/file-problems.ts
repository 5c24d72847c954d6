// Says which sources and files are broken or flawed, and which objects a scan cannot compare because of that.

import type { DeclaredRef } from '../baseline/declared.js';
import type { DesiredState } from '../baseline/desired-state.js';
import type { SourceStatus } from '../baseline/tracker.js';
import { causeOf, describeProblem } from '../util/errors.js';
import type { ScanError, Warning } from './report.js';
import { type Scope, selectsKey, selectsSource } from './scope.js';

export function sourceErrors({ name, error, conflicts }: SourceStatus): ScanError[] {
  const messages = [
    ...(error ? [`the source ${name} was not compared: ${causeOf(error)}`] : []),
    ...conflicts.map(({ message }) => `the source ${name} conflicts with another: ${message}`),
  ];
  return messages.map((message) => ({ type: 'source', source: name, message }));
}

export function fileProblems(
  { baseline, apps }: DesiredState,
  scope: Scope,
): { errors: ScanError[]; warnings: Warning[]; unread: DeclaredRef[] } {
  const snapshots = baseline.snapshots.filter(({ source }) => selectsSource(scope, source.name));
  return {
    errors: snapshots.flatMap(({ source: { name }, errors = [] }) =>
      errors.map((error): ScanError => {
        const message = `a part of the source ${name} was not compared: ${describeProblem(error)}`;
        return { type: 'source', source: name, file: error.file, line: error.line, message };
      }),
    ),
    warnings: snapshots.flatMap(({ source: { name }, warnings = [] }) =>
      warnings.map((each): Warning => ({ type: 'file', message: `${name}: ${describeProblem(each)}` })),
    ),
    // An object that an app lists falls back to another basis.
    unread: baseline
      .unread()
      .filter(
        ({ key, source }) => selectsKey(scope, key) && selectsSource(scope, source.name) && !apps.listing(key)[0],
      ),
  };
}
