// The files that a snapshot was made from.

import { renderingOf, type Snapshot } from './declared.js';

export function filesReadBy({ manifests }: Snapshot): string[] {
  return [
    ...manifests.flatMap(({ origin }) => (origin.type === 'file' ? origin.file : [])),
    ...[...new Set(manifests.map(renderingOf))].flatMap((rendering) => [
      ...(rendering?.inputs ?? []),
      ...(rendering?.values ?? []),
    ]),
  ];
}
