// Runs a kubeconfig's credential plugin as client-go does. It has the terminal, and as long as a login takes.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { basename, sep } from 'node:path';
import { isatty } from 'node:tty';
import { causeOf, DisplayableError } from '../util/errors.js';
import { type Json, type JsonObject, objectAt, objectsAt, stringAt, stringifyJson, stringsAt } from '../util/json.js';
import { lendTerminal } from '../util/lent-terminal.js';
import { readEach } from '../yaml/read.js';
import { type Entry, pathIn, pemIn } from './kubeconfig.js';
import type { Credentials } from './login.js';

export interface Plugin {
  command: string;
  args: string[];
  env: Record<string, string>;
  apiVersion: string;
  interactiveMode: string;
  installHint: string;
  /** Only with `provideClusterInfo`. */
  cluster?: JsonObject;
}

const CLUSTER_EXTENSION = 'client.authentication.k8s.io/exec';
const CLUSTER_SETTINGS = ['server', 'tls-server-name', 'insecure-skip-tls-verify', 'proxy-url', 'disable-compression'];
const MAX_OUTPUT_BYTES = 2 ** 20;

/** Plugins take turns at the terminal, as when `compare` logs in to two clusters. */
let terminalIsFree: Promise<unknown> = Promise.resolve();

export function pluginOf(cluster: Entry, user: Entry): Plugin {
  const exec = objectAt(user.settings, 'exec') ?? {};
  const [command, apiVersion] = [stringAt(exec, 'command'), stringAt(exec, 'apiVersion')];
  if (!command || !apiVersion)
    throw new DisplayableError('its credential plugin needs a command and an apiVersion', { file: user.file });
  const env = objectsAt(exec, 'env').map((each) => [stringAt(each, 'name'), stringAt(each, 'value') ?? '']);
  return {
    command: command.includes(sep) ? pathIn(user, command) : command,
    args: stringsAt(exec, 'args'),
    env: Object.fromEntries(env),
    apiVersion,
    interactiveMode: stringAt(exec, 'interactiveMode') ?? 'IfAvailable',
    installHint: stringAt(exec, 'installHint')?.trim().replace(/\s+/g, ' ') ?? '',
    cluster: exec.provideClusterInfo === true ? clusterInfo(cluster) : undefined,
  };
}

function clusterInfo(cluster: Entry): JsonObject {
  const { settings } = cluster;
  const ca = pemIn(cluster, 'certificate-authority');
  return {
    ...Object.fromEntries(Object.entries(settings).filter(([key, value]) => value && CLUSTER_SETTINGS.includes(key))),
    ...(ca && { 'certificate-authority-data': Buffer.from(ca).toString('base64') }),
    config: objectsAt(settings, 'extensions').find(({ name }) => name === CLUSTER_EXTENSION)?.extension ?? null,
  };
}

export async function runPlugin(plugin: Plugin): Promise<Credentials> {
  const interactive = plugin.interactiveMode !== 'Never' && isatty(0);
  if (plugin.interactiveMode === 'Always' && !interactive)
    throw failure(plugin, 'has interactiveMode: Always, and standard input is not a terminal');
  const run = (): Promise<string> => lendTerminal(() => outputOf(plugin, interactive));
  const output = interactive ? terminalIsFree.then(run) : run();
  if (interactive) terminalIsFree = output.catch(() => {});
  return credentialsIn(await output, plugin);
}

async function outputOf(plugin: Plugin, interactive: boolean): Promise<string> {
  const { command, args, apiVersion, cluster, installHint } = plugin;
  const info = stringifyJson({ kind: 'ExecCredential', apiVersion, spec: { cluster, interactive } });
  const child = spawn(command, args, {
    env: { ...process.env, ...plugin.env, KUBERNETES_EXEC_INFO: info },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
  });
  const chunks: Buffer[] = [];
  let size = 0;
  child.stdout.on('data', (chunk: Buffer) => {
    size += chunk.length;
    if (size <= MAX_OUTPUT_BYTES) return void chunks.push(chunk);
    child.stdout.destroy();
    child.kill('SIGKILL');
  });
  const [status, signal] = await once(child, 'close').catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw failure(plugin, `cannot be run: ${causeOf(error)}`);
    const where = command.includes(sep) ? `at ${command}` : 'on PATH';
    throw failure(plugin, `was not found ${where}${installHint && `. ${installHint}`}`);
  });
  if (size > MAX_OUTPUT_BYTES) throw failure(plugin, 'printed more than 1 MiB');
  if (status !== 0) throw failure(plugin, signal ? `was ended by ${signal}` : `exited with status ${status}`);
  return Buffer.concat(chunks).toString();
}

/** The output is never quoted, because any part of it may be a credential. */
function credentialsIn(output: string, plugin: Plugin): Credentials {
  const [first] = readEach(output, '');
  const answer: Json | undefined = first && 'value' in first ? first.value : undefined;
  if (!objectAt(answer, 'status')) throw failure(plugin, 'did not print an ExecCredential with a status');
  if ((stringAt(answer, 'apiVersion') ?? plugin.apiVersion) !== plugin.apiVersion)
    throw failure(plugin, `did not answer with the kubeconfig's apiVersion, ${plugin.apiVersion}`);
  const [token, cert, key, expiry] = ['token', 'clientCertificateData', 'clientKeyData', 'expirationTimestamp'].map(
    (field) => stringAt(answer, 'status', field) || undefined,
  );
  if (!cert !== !key) throw failure(plugin, 'gave only one of a certificate and its key');
  if (!token && !cert) throw failure(plugin, 'gave neither a token nor a certificate');
  const expiresAt = expiry ? Date.parse(expiry) : undefined;
  if (Number.isNaN(expiresAt)) throw failure(plugin, 'gave an invalid expirationTimestamp');
  // Go writes a time that was never set as the year 1.
  const isSet = expiresAt !== undefined && !expiry?.startsWith('0001-');
  return {
    authorization: token && `Bearer ${token.trim()}`,
    tls: cert ? { cert, key } : undefined,
    expiresAt: isSet ? expiresAt : undefined,
  };
}

function failure({ command }: Plugin, problem: string): DisplayableError {
  return new DisplayableError(`the credential plugin ${basename(command)} ${problem}`);
}
