// The worker that parser-thread.ts starts.
import { parentPort } from 'node:worker_threads';
import { stringifyJson } from '../util/json.js';
import { packLines } from './lines.js';
import { type Broken, type Located, readEach } from './read.js';

export interface ParseRequest {
  text: string;
  file: string;
}

/** A value that is parsed from JSON takes 40% less memory than one that is cloned from another thread. */
type AsJson = Omit<Located, 'value'> & { json: string };

export interface ParseReply {
  documents: (AsJson | Located | Broken)[];
  isLast: boolean;
}

/** The main thread blocks while it deserialises a reply, so a long file is sent in several. */
const DOCUMENTS_PER_REPLY = 50;

// The parser reads its debug variables at every token. That is slow, and if set they would print Secrets.
process.env = {};

function reply(message: ParseReply): void {
  parentPort?.postMessage(message);
}

function packed({ value, lines, ...rest }: Located, isCloned: boolean): AsJson | Located {
  return { ...rest, lines: packLines(lines), ...(isCloned ? { value } : { json: stringifyJson(value) }) };
}

parentPort?.on('message', ({ text, file }: ParseRequest) => {
  const documents: ParseReply['documents'] = [];
  // JSON would repeat an anchor's value for each of its aliases.
  const mayHaveAnchor = text.includes('&');
  for (const each of readEach(text, file)) {
    if (documents.push('error' in each ? each : packed(each, mayHaveAnchor)) === DOCUMENTS_PER_REPLY)
      reply({ documents: documents.splice(0), isLast: false });
  }
  reply({ documents, isLast: true });
});
