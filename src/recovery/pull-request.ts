// Builds the address at which a Git host opens a pull request.
import type { Remote } from '../baseline/fetch/git-auth.js';

/** Returns undefined unless the host's name says what it runs. Without `base`, the host takes its default branch. */
export function pullRequestUrl(remote: Remote, branch: string, base: string | undefined): string | undefined {
  const { scheme, host, location } = remote;
  // An SSH port or alias says nothing about the web server's address.
  const name = host.replace(/:\d+$/, '').replace(/^(?:ssh\.|altssh\.)?(git(?:hub|lab)\.com)(?:-.*)?$/, '$1');
  const origin = scheme.startsWith('http') ? `${scheme}://${host}` : `https://${name}`;
  const project = origin + location.slice(host.length);
  if (!name.includes('.')) return undefined;
  if (/(?:^|\.)github\.|\.ghe\.com$/i.test(name)) {
    const range = [base, branch].flatMap((each) => (each ? encodeURIComponent(each).replaceAll('%2F', '/') : []));
    return `${project}/compare/${range.join('...')}?expand=1`;
  }
  if (!/(?:^|\.)gitlab\./i.test(name)) return undefined;
  const query = new URLSearchParams({ 'merge_request[source_branch]': branch });
  if (base) query.set('merge_request[target_branch]', base);
  return `${project}/-/merge_requests/new?${query}`;
}
