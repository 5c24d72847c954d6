import { spawn } from 'node:child_process';
import { once } from 'node:events';
import ssh2 from 'ssh2';
import { onTestFinished } from 'vitest';

export const newKeyPair = () => ssh2.utils.generateKeyPairSync('ecdsa', { bits: 256 });

/** Serves a repository on loopback through the real `git upload-pack`, to the holder of one key. */
export async function sshServer(repo, clientKey) {
  const hostKey = newKeyPair();
  const allowed = ssh2.utils.parseKey(clientKey.public).getPublicSSH();
  const server = new ssh2.Server({ hostKeys: [hostKey.private] }, (client) => {
    client.on('error', () => {});
    client.on('authentication', (attempt) =>
      attempt.key?.data.equals(allowed) ? attempt.accept() : attempt.reject(['publickey']),
    );
    client.on('session', (accept) =>
      accept().on('exec', (start) => {
        const channel = start();
        const git = spawn('git', ['upload-pack', repo.path]);
        channel.pipe(git.stdin).on('error', () => {});
        git.stdout.pipe(channel, { end: false });
        git.on('close', (status) => {
          channel.exit(status);
          channel.end();
        });
      }),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close());
  const { port } = server.address();
  return { url: `ssh://git@127.0.0.1:${port}/shop.git`, knownHost: `[127.0.0.1]:${port} ${hostKey.public}` };
}
