// Loads the clusters of a repository with no cluster at hand. Each gets a baseline of its own, since the apps of
// different clusters often share their names.

import type { Config, SourceConfig } from '../../policy/load.js';
import { parentOf } from '../fetch/tree.js';
import { Tracker, type TrackerOptions } from '../tracker.js';
import { adaptersFor } from './adapters.js';
import { CheckoutFetcher, type Followed, followApps } from './checkout.js';
import { findEntryPoints } from './entry-points.js';

/** Takes what must be closed when the command ends, however it ends. */
export type Keep = <T extends { close(): Promise<void> }>(opened: T) => T;

export interface FollowedCluster extends Followed {
  /** The directories that discovery began at. */
  entry: string;
  tracker: Tracker;
}

export class AppRepository {
  private readonly fetcher: CheckoutFetcher;

  constructor(
    private readonly source: SourceConfig,
    private readonly options: TrackerOptions,
    private readonly keep: Keep,
  ) {
    this.fetcher = keep(new CheckoutFetcher(source, options));
  }

  async entryPoints(): ReturnType<typeof findEntryPoints> {
    return findEntryPoints(await this.fetcher.local());
  }

  /** Loads one cluster's entry points and the sources in `config`, and then every app that they lead to. */
  async follow(path: string[], config: Config): Promise<FollowedCluster> {
    const sources = [{ ...this.source, path, fetch: true }, ...config.sources];
    const tracker = this.keep(await Tracker.open({ ...config, sources }, this.options));
    await tracker.refresh();
    const followed = await followApps(tracker, this.fetcher, adaptersFor({}));
    const { files } = await this.fetcher.local();
    const directories = path.map((each) => (files.some((file) => file.path === each) ? parentOf(each) : each) || '.');
    return { ...followed, tracker, entry: [...new Set(directories)].join(', ') };
  }
}
