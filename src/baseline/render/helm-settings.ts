// What a chart is rendered with.

import type { Document } from '../../yaml/parser-thread.js';
import type { ChartFetcher, FileRef } from './helm-chart.js';
import type { Sandbox } from './sandbox.js';

/** A values file of any tree, or text. `name` says in messages where the text is from. */
export type ValuesLayer = FileRef | { name: string; text: string };

/** Helm parses `name` and `value` as in `--set name=value`, so a comma that is not escaped starts another pair. */
export type ChartParameter =
  { type: 'set' | 'set-string'; name: string; value: string } | ({ type: 'set-file'; name: string } & FileRef);

export interface ChartSettings {
  /** By default it is the chart's name. */
  releaseName?: string;
  namespace?: string;
  /** Later layers override earlier ones, and parameters override them all. */
  values?: readonly ValuesLayer[];
  parameters?: readonly ChartParameter[];
  kubeVersion?: string;
  apiVersions?: readonly string[];
  /** Leaves out the files in crds/. */
  skipCrds?: boolean;
  /** Fetches the dependencies that are not in the source. Without it they are an error. */
  fetcher?: ChartFetcher;
  /** `apiVersions` is the whole list, as in `helm install`, and is not added to Helm's built-in one. */
  hasOnlyTheseApis?: boolean;
  /** Helm itself may install the chart. Argo CD always renders it as a first install, and `lookup` finds nothing. */
  mayBeRelease?: boolean;
  /** Stands in for `values` in a second rendering. Whatever differs between the two is unknown. */
  decoys?: { values: readonly ValuesLayer[]; isSecret: boolean };
  /** `run` keeps each document's other properties. `settings` is everything that it depends on. */
  postRenderer?: { settings: unknown; run(documents: readonly Document[], sandbox: Sandbox): Promise<Document[]> };
}
