/** When a metric will be sent, or why not. */

import type { Snapshot } from "../device.js";
import type { Metric } from "../manifest.js";
import { isChosen } from "../periods.js";
import { type Line, quoted, timeOf } from "./text.js";

/** The snapshot is from just before a flush. */
export function scheduleOf(metric: Metric, { now, state, held, allowed }: Snapshot): Line {
  const { name } = metric;
  if (!allowed.includes(metric)) return ["outdated", name];
  if (now < metric.start) return ["early", name, timeOf(metric.start)];
  if (metric.hasEnded(now) || state.isEnded(name, metric.fingerprint)) return ["over", name];
  if (state.sentSegment(metric) === null)
    return ["no_segment", name, quoted(metric.segments.listed)];

  const window = metric.windowAt(now);
  const waits = (key: Line[0]): Line => {
    let next = window + metric.window;
    while (!isChosen(metric, next, state.secret)) next += metric.window;
    return metric.hasEnded(next) ? ["over", name] : [key, name, timeOf(next)];
  };
  const isItsWindow = isChosen(metric, now, state.secret);
  const isFirst = isItsWindow && String(state.used.get(name)) === String([window, window]);
  if (!metric.lasting && (!state.periods.has(name) || isFirst)) return waits("begun");
  if (!isItsWindow) return waits("not_chosen");
  if (state.hasUsed(metric, window)) return waits("used");
  return [metric.optional && !held.wasRecorded(metric) ? "empty" : "due", name];
}
