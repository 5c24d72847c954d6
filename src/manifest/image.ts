export interface ImageReference {
  /** With its registry, if it names one. */
  repository: string;
  tag: string | undefined;
  digest: string | undefined;
}

/** A colon before the last slash is a registry's port. */
export function splitImage(image: string): ImageReference {
  const at = image.indexOf('@');
  const [name, digest] = at === -1 ? [image] : [image.slice(0, at), image.slice(at + 1)];
  const colon = name.lastIndexOf(':');
  const hasTag = colon > name.lastIndexOf('/');
  return { repository: hasTag ? name.slice(0, colon) : name, tag: hasTag ? name.slice(colon + 1) : undefined, digest };
}
