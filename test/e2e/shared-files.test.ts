// Where denials and findings point when a file is shared, or does not set the value.
import { expect, test } from 'vitest';
import { sharingOf } from '../../src/baseline/sharing.js';
import { tempDir } from '../support/files.js';
import { deployment, edited } from '../support/objects.js';
import { describeWithRenderers } from '../support/renderers.js';
import { judged, knowledge, review } from '../support/reviews.js';
import { loadBaseline } from '../support/sources.js';

const overlay = (namespace, rest = '') => `namespace: ${namespace}\nresources: [../../bases/web]\n${rest}`;
const BASE = { 'bases/web/kustomization.yaml': 'resources: [web.yaml]\n', 'bases/web/web.yaml': deployment() };
const setEnv = (_, container) => Object.assign(container.env[0], { value: 'x' });

async function whereToEdit(baseline, edit) {
  const [{ manifest }] = baseline.all();
  const { message } = await judged(review(manifest, edited(manifest, edit)), { ...knowledge(), baseline });
  return message.split('\n').slice(2).join('\n').replaceAll(baseline.snapshots[0].source.location, 'REPO');
}

describeWithRenderers('a shared file', () => {
  test('is named with the overlays that use it, also those of other clusters', async () => {
    const repo = tempDir({
      ...BASE,
      'overlays/prod/kustomization.yaml': overlay('prod', 'commonAnnotations: {team: a}\ntransformers: [count.yaml]\n'),
      'overlays/prod/count.yaml': {
        apiVersion: 'builtin',
        kind: 'ReplicaCountTransformer',
        metadata: { name: 'count' },
        replica: { name: 'web', count: 7 },
        fieldSpecs: [{ path: 'spec/replicas', kind: 'Deployment' }],
      },
      'overlays/dev/kustomization.yaml': overlay('dev'),
      'overlays/staging/kustomization.yaml': 'resources: [../inner]\n',
      'overlays/inner/kustomization.yaml': overlay('staging'),
      'overlays/old/kustomization.yaml': '# resources: [../../bases/web]\n',
      'overlays/broken/kustomization.yaml': 'resources: [',
    });
    const baseline = await loadBaseline([{ repo, path: 'overlays/prod' }]);
    expect(await whereToEdit(baseline, setEnv)).toBe(`Edit overlays/prod/kustomization.yaml in REPO.
bases/web/web.yaml:21 is shared with overlays/dev, overlays/staging: an edit there applies to all of them.
Get the patch: driftgate propose --repo . --path overlays/prod -n prod deployment/web`);

    // An edit to the base would change these everywhere but here.
    for (const [edit, line] of [
      [({ spec }) => Object.assign(spec, { replicas: 1 }), 4],
      [({ metadata }) => Object.assign(metadata.annotations, { team: 'b' }), 3],
    ])
      expect(await whereToEdit(baseline, edit)).toContain(
        `Edit overlays/prod/kustomization.yaml:${line} in REPO.\nGet`,
      );
  });

  test('may be shared if it lies outside the overlay', async () => {
    const repo = tempDir({ ...BASE, 'overlays/prod/kustomization.yaml': overlay('prod') });
    expect(await whereToEdit(await loadBaseline([{ repo, path: 'overlays/prod' }]), setEnv)).toContain(
      'bases/web/web.yaml:21 is outside this overlay, so other apps may share it.',
    );
  });

  test('that many sources deploy names a few of them', async () => {
    const repo = tempDir({ 'web.yaml': edited(deployment(), ({ metadata }) => delete metadata.namespace) });
    const baseline = await loadBaseline([...'abcde'].map((name) => ({ name, repo, defaultNamespace: name })));
    expect(sharingOf(baseline.all()[0], 'web.yaml', baseline, undefined)).toEqual({ with: [...'bcd'], hasMore: true });
  });
});
