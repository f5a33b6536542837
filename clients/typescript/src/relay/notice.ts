/** The text with which a relayed app asks for consent. It is the same in every library. */

import { boundsOf, questionOf, roundedUp } from "../consent.js";
import { type Budget, changedEpsilon } from "./budget.js";
import type { RelayedManifest, RelayedMetric } from "./metric.js";

const UNITS = { day: 86_400, hour: 3600, minute: 60, second: 1 };

function spanOf(seconds: number): string {
  const [unit, length] = Object.entries(UNITS).find(([, each]) => seconds % each === 0)!;
  return seconds === length ? unit : `${seconds / length} ${unit}s`;
}

/** The spare hundredth pays for the budget check's slack, and for a cover that is cut at zero. */
function oddsOf(metrics: RelayedMetric[], { delta, per }: Budget): number {
  const envelopes = metrics.reduce((sum, each) => sum + each.envelopesIn(per), 0);
  return Math.max(1, Math.floor(0.99 / Math.max(delta, 1e-15, envelopes * 1e-18) + 1e-6));
}

export function relayedNotice(manifest: RelayedManifest, host: string, budget: Budget): string {
  const metrics = [...manifest.metrics.values()];
  const { epsilon, segments, linkable } = boundsOf(metrics);
  return [
    "May this app send usage statistics? Your device adds random noise to each answer, encrypts " +
      `it, and sends it to a relay at ${host}. You can withdraw at any time.\n`,
    ...metrics.map(questionOf),
    "\nThe relay cannot read your answers. It sees your network address, the time and which " +
      "questions you answer, and can link your reports to each other. It mixes everyone's " +
      "answers with made-up ones, and we get only that mixture. Everyone else sees only totals " +
      "with more noise.",
    "Epsilon measures what answers can reveal, and smaller is more private. For what we or " +
      "anyone who reads the totals can learn about whether you took part, it is at most " +
      `${roundedUp(budget.epsilon)} for each ${spanOf(budget.per)}. It is at most ` +
      `${roundedUp(changedEpsilon(budget))} for telling two of your answers apart, which the ` +
      "relay can also try from the totals, and for whether you took part while the relay turns " +
      `reports away. Each limit holds except with a chance of 1 in ${oddsOf(metrics, budget)}.`,
    "If we and the relay work together, only your device's noise protects you. Epsilon is then " +
      `at most ${roundedUp(epsilon)} for one report, and ${roundedUp(manifest.deviceEpsilon)} in ` +
      "a year.",
    "An update may ask other questions within the same limits, and can add to these totals.",
    segments && "The relay also sees a group, such as the app's version, without noise.",
    linkable &&
      "If we and the relay work together, some reports can show that they came from one device, " +
        "and when a setting changed.",
  ]
    .filter(Boolean)
    .join("\n");
}
