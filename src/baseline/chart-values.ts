// What the commands that print patches need to know about a chart: its values, where each is written, and its templates.

import type { ObjectKey } from '../kube/key.js';
import type { JsonObject, RawPath } from '../util/json.js';

/** Where a layer of values is written: at `path` in a file of the source, in the app's manifest, or in a ConfigMap. */
export interface ValuesHome {
  in: { file: string } | 'app' | { object: ObjectKey };
  path: RawPath;
  /** A map, YAML in a string, Argo CD's list of parameters, or the text of the one value at this path. */
  format: 'map' | 'text' | 'parameters' | { at: RawPath };
}

export interface Layer {
  name: string;
  /** Those of a Secret are never among them. */
  values: JsonObject;
  /** Undefined if no patch to a repository can change it. */
  home?: ValuesHome;
  /** True for a chart's own values.yaml. */
  isDefault?: boolean;
}

export interface ChartTemplate {
  /** The keys under which the values of its chart are. They are none, unless that is a subchart. */
  scope: string[];
  /** Such as `charts/cache/templates/service.yaml`. */
  path: string;
  text: string;
}

/** Helm replaces a list whole, so the path leads through maps only. An undefined value is taken out. */
export interface Assignment {
  path: readonly string[];
  value: JsonObject[string];
}

/** `Result` is what a rendering with other values gives. */
export interface ChartValues<Result> {
  /** Later layers override earlier ones. */
  layers(): Promise<Layer[]>;
  templates(): Promise<ChartTemplate[]>;
  /** The assignments override every layer. */
  with(assignments: readonly Assignment[]): Promise<Result>;
}
