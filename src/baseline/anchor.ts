// Finds the line of the user's own repository at which to show something about an object. A code host can show nothing
// at a template in a chart that was fetched, so such an object is shown where its app is declared.

import { isAbsolute, posix, relative, sep } from 'node:path';
import type { Place } from '../util/errors.js';
import { type Declared, definitionOf, placeOfManifest, renderingOf, type SourceRevision } from './declared.js';
import type { DesiredState } from './desired-state.js';
import { checkoutAround } from './past/working-copy.js';
import { REMOTE_DIRECTORY } from './render/kustomize-remote.js';

/** `place` is in the object's own source. The result is relative to the repository's root. */
export type Anchor = (declared: Declared | undefined, place?: Partial<Place>) => Place | undefined;

/** `checkout` is the location of the user's repository. Without it, any source that is in Git may be that. */
export function anchorIn({ baseline, apps }: Pick<DesiredState, 'baseline' | 'apps'>, checkout?: string): Anchor {
  const isOwn = ({ name, location, revision = '' }: SourceRevision): boolean =>
    checkout === undefined ? !apps.named(name) || /^[\da-f]{40}$/.test(revision) : location === checkout;
  const prefixes = new Map<string, string>();
  const prefixOf = ({ location }: SourceRevision): string => {
    const prefix = prefixes.get(location) ?? directoryInCheckout(location);
    prefixes.set(location, prefix);
    return prefix;
  };

  const find = (
    declared: Declared,
    place: Partial<Place> | undefined,
    seen: readonly Declared[],
  ): Place | undefined => {
    const { source } = declared;
    const app = apps.named(source.name);
    const atApp = (): Place | undefined => {
      const parents = app ? baseline.findAll(app.key).filter((each) => !seen.includes(each)) : [];
      return parents.map((parent) => find(parent, undefined, [...seen, ...parents])).find(Boolean);
    };
    const places = isOwn(source) ? [place, placeOfManifest(declared), definitionOf(declared)] : [];
    const { file, line } = places.find((each) => each?.file && isFileOfSource(each.file, declared)) ?? {};
    const inSource = file ? { file: posix.join(prefixOf(source), file), line } : undefined;
    // A value that the app overrides has the app's name for a file.
    return app && place?.file === app.id ? (atApp() ?? inSource) : (inSource ?? atApp());
  };
  return (declared, place) => declared && find(declared, place, [declared]);
}

/** A rendering also names remote bases, other sources' files, and the app in place of a kustomization that it makes up. */
function isFileOfSource(file: string, declared: Declared): boolean {
  const rendering = renderingOf(declared);
  if (!rendering) return true;
  const isMadeUp = rendering.isGenerated && file === rendering.entry;
  return rendering.inputs.includes(file) && !isMadeUp && !file.startsWith(REMOTE_DIRECTORY) && !file.includes('//');
}

/** A source may be a plain directory inside a checkout. */
function directoryInCheckout(location: string): string {
  const root = isAbsolute(location) ? checkoutAround(location) : undefined;
  return root ? relative(root, location).replaceAll(sep, '/') : '';
}
