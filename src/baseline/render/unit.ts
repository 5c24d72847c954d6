import type { Rendering } from '../../admission/facts.js';
import { InputError } from '../../manifest/input-error.js';
import type { Document } from '../documents.js';
import type { TreeFile } from '../tree.js';
import type { Checkout } from './checkout.js';

/** A kustomization or a chart: files that are rendered together. */
export interface Unit {
  rendering: Rendering;
  /** The result depends on nothing else in the source. */
  inputs: readonly TreeFile[];
  render(checkout: Checkout): Promise<Document[]>;
}

/** The renderer refused its input, and will do so again until the source changes. */
export class RenderError extends InputError {}
