// Says who else an edit to one of an object's files would reach, and where to change that object alone.

import type { Baseline } from './baseline.js';
import { type Declared, renderingOf } from './declared.js';

export const MAX_SHARERS = 3;

/** Reports print it, so it is a public format. */
export interface Sharing {
  /** Some of the other overlays or apps that use the file. Empty if the file only lies outside this overlay. */
  with: string[];
  /** Set if `with` is not all of them. */
  hasMore?: true;
  /** The kustomization or app that can set the value for this object alone, if there is one. */
  overlay?: string;
}

/** Returns undefined if the file is the object's own. `app` is the id of the app that deploys it. */
export function sharingOf(
  declared: Declared,
  file: string | undefined,
  baseline: Baseline,
  app: string | undefined,
): Sharing | undefined {
  const { source } = declared;
  const rendering = renderingOf(declared);
  // A published chart has a version or a digest, and nobody edits its files.
  const isPublished = rendering?.tool === 'helm' && source.ref && !/^[\da-f]{40,64}$/.test(source.revision ?? '');
  if (!file || file === app || isPublished) return undefined;
  const appsReading = (path: string): string[] => baseline.otherReadersOf(path, source, declared);
  const { isOutside = false, overlays = [] } = rendering?.shared?.find((each) => each.file === file) ?? {};
  const others = overlays.length > 0 ? overlays : appsReading(file);
  if (others.length === 0 && !isOutside) return undefined;

  const hasOwnOverlay = isOutside && rendering && !rendering.isGenerated && appsReading(rendering.entry).length === 0;
  return {
    with: others.slice(0, MAX_SHARERS),
    hasMore: others.length > MAX_SHARERS || undefined,
    overlay: hasOwnOverlay ? rendering.entry : rendering?.tool === 'kustomize' ? app : undefined,
  };
}

/** Returns text such as `shared with overlays/dev, overlays/staging`. */
export function describeSharing(sharing: Sharing): string {
  if (sharing.with.length === 0) return 'outside this overlay, so other apps may share it';
  return `shared with ${sharing.with.join(', ')}${sharing.hasMore ? ' and others' : ''}`;
}
