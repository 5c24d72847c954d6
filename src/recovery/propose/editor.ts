// Opens a live object in the user's editor, as `kubectl edit` does, and sends the result as a dry run.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { type Api, hasStatus, retryOnConflict } from '../../cluster/client.js';
import type { Rehearsal } from '../../cluster/dry-run-relay.js';
import { collectionPath } from '../../cluster/resources.js';
import type { KindInfo } from '../../compare/schema/kinds.js';
import { describeObject, keyOf, objectId } from '../../kube/key.js';
import { causeOf, DisplayableError } from '../../util/errors.js';
import { isObject, type JsonObject, mapValues, objectAt, stringAt } from '../../util/json.js';
import { decodeText, printable, quote } from '../../util/text.js';
import { readDocuments } from '../../yaml/read.js';
import { writeYaml } from '../../yaml/write.js';
import { withoutValues } from '../refusal.js';

/** An error takes the place of this line, so that the line numbers in it stay right. */
const HEADING = '# driftgate: your changes become a Git patch, and nothing is written to the cluster.';
const CONFLICT_ATTEMPTS = 5;

class InvalidEdit extends DisplayableError {}

export class ObjectEditor {
  /** The file with what the user has typed. It stays until `discard` is called. */
  draft: string | undefined;
  private readonly shown: JsonObject;

  constructor(
    private readonly api: Api,
    private readonly kind: KindInfo,
    private readonly live: JsonObject,
  ) {
    const metadata = { ...objectAt(live, 'metadata'), managedFields: undefined };
    this.shown = mapValues(
      { ...live, metadata: mapValues(metadata, (each) => each), status: undefined },
      (each) => each,
    );
  }

  /** After an invalid edit the file opens again, until it is valid or is left as it was. */
  async edit(): Promise<Rehearsal[]> {
    // Only its owner can enter a folder that `mkdtemp` makes.
    const file = join(await mkdtemp(join(tmpdir(), 'driftgate-edit-')), `${this.kind.kind.toLowerCase()}.yaml`);
    let text = `${HEADING}\n${writeYaml(this.shown)}`;
    let problem: InvalidEdit | undefined;
    try {
      for (;;) {
        await writeFile(file, text, { mode: 0o600 });
        const failure = await runEditor(file);
        const bytes = await readFile(file).catch(() => Buffer.alloc(0));
        const isUnchanged = bytes.equals(Buffer.from(text));
        if (!isUnchanged) this.draft = file;
        if (failure) throw new DisplayableError(failure);
        if (isUnchanged && problem) throw problem;
        text = decodeText(bytes, file);
        try {
          return await this.rehearse(text);
        } catch (error) {
          if (!(error instanceof InvalidEdit)) throw error;
          if (error.message === problem?.message) throw error;
          problem = error;
          text = `# driftgate: ${printable(error.message)}\n${text.replace(/^# driftgate: .*\r?\n/, '')}`;
        }
      }
    } finally {
      if (!this.draft) await rm(dirname(file), { recursive: true, force: true });
    }
  }

  async discard(): Promise<void> {
    if (this.draft) await rm(dirname(this.draft), { recursive: true, force: true });
    this.draft = undefined;
  }

  private async rehearse(text: string): Promise<Rehearsal[]> {
    const edited = this.objectIn(text);
    if (!edited || isDeepStrictEqual(edited, this.shown)) return [];
    const { namespace, name } = keyOf(this.live);
    const path = `${collectionPath(this.kind, namespace)}/${encodeURIComponent(name)}`;
    const warnings: string[] = [];
    // The result is compared with what was shown, so a write in the meantime is no part of the change.
    const send = async (): Promise<JsonObject> => {
      const resourceVersion = stringAt(await this.api.call('GET', path), 'metadata', 'resourceVersion');
      return this.api.call('PUT', `${path}?dryRun=All&fieldManager=kubectl-edit&fieldValidation=Strict`, {
        body: { ...edited, metadata: { ...objectAt(edited, 'metadata'), resourceVersion } },
        onWarning: (warning) => warnings.push(warning),
      });
    };
    const after = await retryOnConflict(CONFLICT_ATTEMPTS, send).catch((error: unknown) => {
      throw hasStatus(error, 400, 422) ? new InvalidEdit(withoutValues(causeOf(error), false)) : error;
    });
    return [{ before: this.live, after, asked: edited, warnings }];
  }

  /** Returns undefined for an empty file, which cancels the edit. */
  private objectIn(text: string): JsonObject | undefined {
    let values: unknown[];
    try {
      values = Array.from(readDocuments(text, 'the edited file'), ({ value }) => value).filter((each) => each !== null);
    } catch (error) {
      throw error instanceof DisplayableError ? new InvalidEdit(error.message) : error;
    }
    const [value, ...others] = values;
    if (value === undefined) return undefined;
    const key = keyOf(this.live);
    if (isObject(value) && others.length === 0 && objectId(keyOf(value)) === objectId(key)) return value;
    throw new InvalidEdit(`the file must hold ${describeObject(key)} alone, with the same kind, namespace and name`);
  }
}

/** Resolves to the reason if the editor fails. As for git, the variable may have arguments, which a shell splits. */
async function runEditor(file: string): Promise<string | undefined> {
  const editor = process.env.KUBE_EDITOR || process.env.EDITOR || 'vi';
  // Stdout is for the patch, and may be a pipe.
  const child = spawn('/bin/sh', ['-c', `${editor} "$1"`, 'sh', file], { stdio: ['inherit', 2, 'inherit'] });
  const [status, signal] = await once(child, 'exit');
  return status === 0 ? undefined : `the editor ${quote(editor)} ended with ${signal ?? `status ${status}`}`;
}
