// Reads and merges kubeconfig files as kubectl does. The client library's reader drops settings such as `tokenFile`.
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { causeOf, DisplayableError } from '../util/errors.js';
import { isObject, type JsonObject, objectAt, objectsAt, stringAt } from '../util/json.js';
import { decodeText, quote } from '../util/text.js';
import { readEach } from '../yaml/read.js';

export interface ClusterOptions {
  kubeconfig?: string;
  context?: string;
  as?: string;
  asGroup?: string[];
}

/** A cluster, a user or a context. */
export interface Entry {
  name: string;
  /** The file that defines it. */
  file: string;
  settings: JsonObject;
}

/** A context, with the entries that it names. */
export interface Selected {
  name?: string;
  namespace: string | undefined;
  cluster: Entry;
  user: Entry;
}

export const SERVICE_ACCOUNT_DIR = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Returns undefined if neither the flags nor the files select a context. */
export function readContext(kubeconfig: string | undefined, contextName: string | undefined): Selected | undefined {
  const configs = (kubeconfig ? [kubeconfig] : defaultFiles()).map((file) => ({ file, config: readConfig(file) }));
  // The first file to define a name wins.
  const find = (type: string, name = ''): Entry | undefined =>
    configs.map(({ file, config }) => entryIn(config, file, type, name)).find(Boolean);

  const name = contextName ?? configs.map(({ config }) => stringAt(config, 'current-context')).find(Boolean);
  if (!name && !kubeconfig) return undefined;
  if (!name) throw new DisplayableError('has no current context; pass --context', { file: kubeconfig ?? '' });
  const context = find('context', name);
  if (!context) throw new DisplayableError(`the kubeconfig has no context ${quote(name)}`);
  const cluster = find('cluster', stringAt(context.settings, 'cluster'));
  if (!cluster) throw new DisplayableError(`the context ${quote(name)} names no known cluster`);
  const userName = stringAt(context.settings, 'user');
  const user = find('user', userName);
  // The requests would be anonymous, and their refusal would blame RBAC.
  if (userName && !user && stringAt(cluster.settings, 'server')?.startsWith('https:'))
    throw new DisplayableError(`the context ${quote(name)} names the user ${quote(userName)}, which is not defined`);
  const anonymous = { name: '', file: context.file, settings: {} };
  return { name, namespace: stringAt(context.settings, 'namespace'), cluster, user: user ?? anonymous };
}

/** Reads the user again from its file. */
export function readUser({ file, name }: Entry): Entry | undefined {
  return entryIn(readConfig(file), file, 'user', name);
}

/** A path in an entry is relative to the entry's own file. */
export function pathIn({ file }: Entry, path: string): string {
  return resolve(dirname(file), path);
}

/** Returns the setting `KEY-data`, or else the contents of the file that `KEY` names. */
export function pemIn(entry: Entry, key: string, settings = entry.settings): string | undefined {
  const [data, path] = [stringAt(settings, `${key}-data`), stringAt(settings, key)];
  if (!data && !path) return undefined;
  const pem = data ? Buffer.from(data, 'base64').toString() : readSetting(entry, key, path ?? '');
  if (pem.includes('-----BEGIN ')) return pem;
  const problem = data ? `${key}-data is not PEM in base64` : `the ${key} file is not PEM`;
  throw new DisplayableError(problem, { file: entry.file });
}

/** The path is not shown, because a credential may have been put in its place. */
export function readSetting(entry: Entry, key: string, path: string): string {
  try {
    return readFileSync(pathIn(entry, path), 'utf8');
  } catch (error) {
    throw new DisplayableError(`cannot read its ${key}: ${causeOf(error).split(',', 1)[0]}`, { file: entry.file });
  }
}

function entryIn(config: JsonObject, file: string, type: string, name: string): Entry | undefined {
  const found = objectsAt(config, `${type}s`).find((each) => each.name === name);
  return found && { name, file: resolve(file), settings: objectAt(found, type) ?? {} };
}

function defaultFiles(): string[] {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  return (listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')]).filter((file) => existsSync(file));
}

/** kubectl accepts an empty file and a repeated key, and reads only the first document. */
function readConfig(file: string): JsonObject {
  const refuse = (cause: string): never => {
    throw new DisplayableError(`cannot read the kubeconfig: ${cause}`, { file });
  };
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (error) {
    return refuse(causeOf(error));
  }
  const [first] = readEach(decodeText(bytes, file), file);
  if (!first) return {};
  if ('error' in first) return refuse(`${first.error.problem} (line ${first.error.line})`);
  return isObject(first.value) ? first.value : refuse('it is not a mapping');
}
