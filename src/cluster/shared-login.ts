// Runs each plugin or auth provider once for the whole process. Worker threads ask the thread that logged in first.
import { randomUUID } from 'node:crypto';
import { BroadcastChannel, getEnvironmentData, setEnvironmentData } from 'node:worker_threads';
import { causeOf, DisplayableError } from '../util/errors.js';
import { stringifyJson } from '../util/json.js';
import { type Plugin, runPlugin } from './exec-plugin.js';
import type { Entry } from './kubeconfig.js';
import { type CredentialSource, type Credentials, reused } from './login.js';

/** How to log in, as plain data. */
export type Login = { plugin: Plugin } | { provider: Entry };

interface Question {
  login: Login;
  refused: Credentials | undefined;
  replyTo: string;
}

type Reply = { credentials: Credentials } | { problem: string };

const CHANNEL_KEY = 'driftgate-login-channel';
/** A thread inherits this from the one that started it. */
const ownersChannel = getEnvironmentData(CHANNEL_KEY) as string | undefined;
const sources = new Map<string, CredentialSource>();

export function sharedLogin(login: Login): CredentialSource {
  if (!ownersChannel && sources.size === 0) answerThreads();
  const id = stringifyJson(login);
  const source =
    sources.get(id) ?? reused((refused) => (ownersChannel ? ask(ownersChannel, login, refused) : logIn(login)));
  sources.set(id, source);
  return source;
}

async function logIn(login: Login): Promise<Credentials> {
  if ('plugin' in login) return runPlugin(login.plugin);
  // This imports the client library, which costs over half a second and 65 MiB.
  const { providerCredentials } = await import('./auth-provider.js');
  return providerCredentials(login.provider);
}

function answerThreads(): void {
  const questions = new BroadcastChannel(randomUUID());
  setEnvironmentData(CHANNEL_KEY, questions.name);
  questions.onmessage = async (event) => {
    const { login, refused, replyTo } = (event as { data: Question }).data;
    const reply: Reply = await sharedLogin(login)(refused).then(
      (credentials) => ({ credentials }),
      (error: unknown) => ({ problem: causeOf(error) }),
    );
    post(replyTo, reply);
  };
  questions.unref();
}

function ask(channel: string, login: Login, refused: Credentials | undefined): Promise<Credentials> {
  return new Promise((resolve, reject) => {
    const replies = new BroadcastChannel(randomUUID());
    replies.onmessage = (event) => {
      const reply = (event as { data: Reply }).data;
      replies.close();
      if ('problem' in reply) reject(new DisplayableError(reply.problem));
      else resolve(reply.credentials);
    };
    post(channel, { login, refused, replyTo: replies.name });
  });
}

function post(name: string, message: Question | Reply): void {
  const channel = new BroadcastChannel(name);
  channel.postMessage(message);
  channel.close();
}
