// Makes the cluster's webhook configurations equal to the wanted ones.
import { type Api, ApiError } from '../cluster/api.js';
import { type JsonObject, objectAt, stringAt } from '../manifest/json.js';
import { type Configurations, MUTATING_NAME, VALIDATING_NAME } from './configurations.js';

const BASE = '/apis/admissionregistration.k8s.io/v1';
const ATTEMPTS = 3;

/** Returns the names of those that it had to change. */
export async function register(api: Api, { validating, mutating }: Configurations): Promise<string[]> {
  const changed: string[] = [];
  if (await settle(api, `${BASE}/mutatingwebhookconfigurations`, MUTATING_NAME, mutating)) changed.push(MUTATING_NAME);
  if (await settle(api, `${BASE}/validatingwebhookconfigurations`, VALIDATING_NAME, validating)) {
    changed.push(VALIDATING_NAME);
  }
  return changed;
}

async function settle(api: Api, collection: string, name: string, wanted: JsonObject | undefined): Promise<boolean> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await write(api, collection, name, wanted);
    } catch (error) {
      // Another replica got there first.
      if (!(error instanceof ApiError && error.status === 409) || attempt === ATTEMPTS) throw error;
    }
  }
}

/** A replace and not an apply, so that a selector added by hand goes too. Replacing with the same is no write. */
async function write(api: Api, collection: string, name: string, wanted: JsonObject | undefined): Promise<boolean> {
  const path = `${collection}/${name}`;
  const current = await api.get(path);
  if (!current || !wanted) {
    if (wanted) await api.call('POST', `${collection}?fieldManager=driftgate`, { body: wanted });
    if (current) await api.call('DELETE', path);
    return current !== wanted;
  }
  const merged = (map: string): JsonObject => ({
    ...objectAt(current, 'metadata', map),
    ...objectAt(wanted, 'metadata', map),
  });
  const metadata = { ...objectAt(current, 'metadata'), labels: merged('labels'), annotations: merged('annotations') };
  const stored = await api.call('PUT', `${path}?fieldManager=driftgate`, { body: { ...wanted, metadata } });
  return stringAt(stored, 'metadata', 'resourceVersion') !== stringAt(current, 'metadata', 'resourceVersion');
}
