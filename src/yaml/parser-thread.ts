// Parses YAML on a worker thread, so that a large file cannot block admission.
import { Worker } from 'node:worker_threads';
import { DisplayableError } from '../util/errors.js';
import { packageFile } from '../util/files.js';
import { parseJson } from '../util/json.js';
import type { ParseReply, ParseRequest } from './parser-worker.js';
import type { Broken, Located } from './read.js';

export interface Document extends Located {
  file: string;
}

/** The thread exits after being idle for this long, to free its memory. */
const IDLE_MS = 10_000;
/** Most of the parser's objects are short-lived, so V8's default of 48 MiB would only raise peak memory. */
const YOUNG_GENERATION_MIB = 12;

interface Job {
  request: ParseRequest;
  documents: (Document | Broken)[];
  resolve(documents: Job['documents'] | Promise<Job['documents']>): void;
  reject(error: unknown): void;
}

class ParserThread {
  private readonly worker = new Worker(packageFile('dist/yaml/parser-worker.js'), {
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: YOUNG_GENERATION_MIB },
  });
  /** The thread answers in order. */
  private readonly jobs: Job[] = [];
  private idleTimer: NodeJS.Timeout | undefined;
  hasExited = false;

  constructor() {
    this.worker.on('message', (reply: ParseReply) => this.receive(reply));
    this.worker.on('error', (error: NodeJS.ErrnoException) => {
      this.hasExited = true;
      const [failed, ...waiting] = this.jobs.splice(0);
      if (error.code !== 'ERR_WORKER_OUT_OF_MEMORY') for (const job of [failed, ...waiting]) job?.reject(error);
      else {
        const problem = 'too large to parse in the available memory';
        failed?.resolve([{ error: { file: failed.request.file, problem } }]);
        for (const { request, resolve } of waiting) resolve(parseEach(request.text, request.file));
      }
    });
  }

  parse(request: ParseRequest): Promise<Job['documents']> {
    clearTimeout(this.idleTimer);
    this.worker.ref();
    this.worker.postMessage(request);
    return new Promise((resolve, reject) => this.jobs.push({ request, documents: [], resolve, reject }));
  }

  private receive({ documents, isLast }: ParseReply): void {
    const [job] = this.jobs;
    if (!job) return;
    for (const each of documents) job.documents.push(unpacked(each, job.request.file));
    if (!isLast) return;
    job.resolve(job.documents);

    this.jobs.shift();
    if (this.jobs.length > 0) return;
    this.worker.unref();
    this.idleTimer = setTimeout(() => {
      this.hasExited = true;
      void this.worker.terminate();
    }, IDLE_MS).unref();
  }
}

function unpacked(document: ParseReply['documents'][number], file: string): Document | Broken {
  if (!('json' in document)) return 'error' in document ? document : { ...document, file };
  const { json, ...rest } = document;
  return { ...rest, value: parseJson(json), file };
}

let thread: ParserThread | undefined;

/** The thread takes a while to start, which it can do while the first files are fetched. */
export function startParser(): void {
  parseEach('', '').catch(() => {});
}

/** Goes on past a document that is broken. */
export function parseEach(text: string, file: string): Promise<(Document | Broken)[]> {
  if (!thread || thread.hasExited) thread = new ParserThread();
  return thread.parse({ text, file });
}

/** Rejects if any document is broken. */
export async function parseDocuments(text: string, file: string): Promise<Document[]> {
  return (await parseEach(text, file)).map((each) => {
    if ('error' in each) throw new DisplayableError(each.error.problem, { file, line: each.error.line });
    return each;
  });
}
