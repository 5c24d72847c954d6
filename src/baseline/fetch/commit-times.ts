// Tells when files were last changed, as of one commit. Following only first parents dates a merged change by its merge.

import { posix } from 'node:path';

type RunGit = (args: readonly string[], input?: string, maxBytes?: number) => Promise<Buffer>;

/** A commit can make hundreds of objects pending. After this many questions, one log is cheaper than a process for each. */
const MAX_SEPARATE_QUESTIONS = 4;
const MAX_LOGGED_COMMITS = 1000;
const MAX_LOG_BYTES = 16 * 2 ** 20;

interface Commit {
  /** How many commits back it is. Times cannot give the order, because clocks differ. */
  distance: number;
  time: number;
}

export class CommitTimes {
  private questions = 0;
  private recent: Promise<Map<string, Commit>> | undefined;

  constructor(
    private readonly git: RunGit,
    private readonly revision: string,
  ) {}

  /** Resolves to the time of the last commit that changed any of these files or directories. */
  async changedAt(paths: readonly string[]): Promise<number | undefined> {
    if (++this.questions > MAX_SEPARATE_QUESTIONS) this.recent ??= this.readRecent().catch(() => new Map());
    const recent = await this.recent;
    const [latest] = paths.flatMap((path) => recent?.get(path) ?? []).sort((a, b) => a.distance - b.distance);
    return (latest ? latest.time : await this.search(paths)) || undefined;
  }

  private async search(paths: readonly string[]): Promise<number> {
    const args = ['rev-list', '--max-count=1', '--first-parent', '--timestamp', '--stdin'];
    const lines = [this.revision, '--', ...paths.filter((path) => !path.includes('\n'))];
    return Number.parseInt((await this.git(args, `${lines.join('\n')}\n`)).toString(), 10) * 1000;
  }

  /** Returns the last commit of each path that the recent commits changed. */
  private async readRecent(): Promise<Map<string, Commit>> {
    const args = [
      ...['log', `--max-count=${MAX_LOGGED_COMMITS}`, '--first-parent', '--name-only', '-z', '--format=/%ct'],
      // The user's configuration could change each of these.
      ...['--diff-merges=first-parent', '--root', '--no-renames', '--no-show-signature', '--ignore-submodules=none'],
      ...[this.revision, '--'],
    ];
    // The last field is empty, or was cut off.
    const fields = (await this.git(args, undefined, MAX_LOG_BYTES)).toString().split('\0').slice(0, -1);
    const commits = new Map<string, Commit>();
    let commit: Commit = { distance: 0, time: 0 };
    for (const [index, field] of fields.entries()) {
      // No path starts with a slash. A line break comes between a commit and its first path.
      if (field.startsWith('/')) commit = { distance: commit.distance + 1, time: Number(field.slice(1)) * 1000 };
      else {
        const file = fields[index - 1]?.startsWith('/') ? field.slice(1) : field;
        for (let path = file; !commits.has(path); path = posix.dirname(path)) commits.set(path, commit);
      }
    }
    return commits;
  }
}
