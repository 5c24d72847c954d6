// The demo with its own Argo CD. This namespace stands for the user's machine, and the demo makes another inside it.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, inject, test } from 'vitest';
import { describeWithArgoCd } from '../support/argocd.js';
import { keptDemo } from '../support/demo.js';
import { eventually } from '../support/eventually.js';

const WITHOUT_PRIVILEGES = ['unshare', '--map-user=1000', '--map-group=1000'];

function processes() {
  return readdirSync('/proc').flatMap((pid) => {
    try {
      const [name, environment] = ['comm', 'environ'].map((file) =>
        readFileSync(`/proc/${pid}/${file}`, 'utf8').trim(),
      );
      return { name, environment, network: readlinkSync(`/proc/${pid}/ns/net`) };
    } catch {
      // It is no process, it has ended, or it is another user's.
      return [];
    }
  });
}

describeWithArgoCd('the demo', () => {
  test('runs Argo CD out of reach, syncs what the user pushes, and leaves nothing behind', async () => {
    const path = [dirname(inject('argocd')), dirname(inject('redis-server')), process.env.PATH].join(':');
    const demo = await keptDemo(path, WITHOUT_PRIVILEGES);
    expect(demo.stdout).toMatch(/^\(Argo CD has synced [0-9a-f]{7}\.\)$/m);
    expect(demo.stdout).not.toContain('stands in');

    const isTheDemos = ({ environment }) => environment.includes(demo.temporary);
    const controller = processes().find((each) => isTheDemos(each) && each.name === 'argocd-applicat');
    expect(controller.network).not.toBe(readlinkSync('/proc/self/ns/net'));
    const isolated = () => processes().flatMap(({ name, network }) => (network === controller.network ? name : []));
    expect(isolated()).toEqual(expect.arrayContaining(['argocd-repo-ser', 'redis-server']));

    await demo.type('sed -i s/world/moon/ apps/hello.yaml && git commit -am Moon && git push');
    await eventually(async () =>
      expect(await demo.type('kubectl -n shop get ksvc hello -o jsonpath={.spec}')).toContain('moon'),
    );

    await demo.expectCleanEnd();
    await eventually(() =>
      expect([
        ...processes()
          .filter(isTheDemos)
          .map(({ name }) => name),
        ...isolated(),
      ]).toEqual([]),
    );
  });
});
