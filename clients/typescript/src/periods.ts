/** In which windows a device answers, and when the period that a report describes begins. */

import type { Snapshot } from "./device.js";
import { lastingCoins, memoryOf } from "./hashing.js";
import type { Metric } from "./manifest.js";

/** The metrics that the consent covers and that are running, by the manifest. */
export const liveIn = ({ allowed, now }: Snapshot): Metric[] =>
  allowed.filter((metric) => now >= metric.start && !metric.hasEnded(now));

/** Whether this time is in the one window of its block in which the device answers. */
export function isChosen(metric: Metric, time: number, secret: Uint8Array): boolean {
  const index = (metric.windowAt(time) - metric.start) / metric.window;
  const block = Math.floor(index / metric.oneIn);
  // Without the fingerprint, so that an upgrade cannot add a second answer to a block.
  const coins = lastingCoins(memoryOf(secret, metric.name, 0), "one_in", block);
  return coins.below(metric.oneIn) === index - block * metric.oneIn;
}

export function beginPeriod(metric: Metric, { state, held }: Snapshot): void {
  held.beginPeriod(metric);
  state.beginPeriod(metric.name);
}

/**
 * Begins a period where no report will. No value decides that, unless the metric is optional.
 * An ended metric goes through its periods like any other, so no answer can shorten one.
 */
export function turnPeriod(metric: Metric, snapshot: Snapshot): void {
  const { now, state, held } = snapshot;
  const [{ name, fingerprint }, window] = [metric, metric.windowAt(now)];
  const isFree = !state.hasUsed(metric, window);
  const isSkipped =
    isFree &&
    (!isChosen(metric, now, state.secret) ||
      state.isEnded(name, fingerprint) ||
      state.sentSegment(metric) === null);
  if (!state.periods.has(name) || isSkipped) {
    if (isFree) state.use(name, window);
  } else if (!metric.optional || held.wasRecorded(metric)) return;
  beginPeriod(metric, snapshot);
}
