import { setImmediate } from 'node:timers/promises';
import type { Located } from '../manifest/yaml/convert.js';
import { readDocuments } from '../manifest/yaml/documents.js';

export interface Document extends Located {
  file: string;
}

export async function parseDocuments(text: string, file: string): Promise<Document[]> {
  const documents: Document[] = [];
  for (const located of readDocuments(text, file)) {
    documents.push({ ...located, file });
    // Admission requests are answered between documents.
    await setImmediate();
  }
  return documents;
}
