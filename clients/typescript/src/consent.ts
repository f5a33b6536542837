/** The bounds that a person agreed to, and which metrics of a later manifest stay within them. */

import { FORMAT_VERSION } from "./documents.js";
import { isObject } from "./json.js";
import { isOver, type Manifest, type Metric } from "./manifest.js";
import { isSameRoute, type Route } from "./route.js";

const SHOWN = ["segments", "optional", "linkable"] as const;

type Bounds = Record<(typeof SHOWN)[number], boolean> & { epsilon: number };
type Agreed = Record<string, unknown>;

export const boundsOf = (metrics: Metric[]): Bounds => ({
  epsilon: Math.max(...metrics.map((each) => each.epsilon)),
  segments: metrics.some((each) => each.segments.listed.length),
  optional: metrics.some((each) => each.optional),
  linkable: metrics.some((each) => each.isLinkable),
});

/** What `enable` stores. */
export function agreementTo({ metrics, deviceEpsilon, relay }: Manifest): string {
  const stored = (each: Metric): [string, object] => [
    each.name,
    { fingerprint: each.fingerprint, window: each.window, sigma: each.sigma, ...boundsOf([each]) },
  ];
  return JSON.stringify({
    format_version: FORMAT_VERSION,
    device_epsilon: deviceEpsilon,
    relay: relay?.pinned,
    ...boundsOf([...metrics.values()]),
    metrics: Object.fromEntries(Array.from(metrics.values(), stored)),
  });
}

/** Whether the person agreed to this way of sending. Otherwise nothing at all may leave. */
export const allowsRoute = (agreement: string, { relay }: Manifest): boolean =>
  isSameRoute(agreedIn(agreement).relay as Route | undefined, relay?.pinned);

/** Whether the manifest needs no new consent. */
export function covers(agreement: string, manifest: Manifest): boolean {
  const [{ metrics, deviceEpsilon, relay }, agreed] = [manifest, agreedIn(agreement)];
  return (
    allowsRoute(agreement, manifest) &&
    !relay?.isLooserThan(agreed.relay) &&
    isWithin([...metrics.values()], agreed) &&
    !isOver(deviceEpsilon, agreed.device_epsilon)
  );
}

/** The metrics that may be sent. */
export function allowedBy(agreement: string, manifest: Manifest): Metric[] {
  const [all, stored] = [[...manifest.metrics.values()], agreedIn(agreement).metrics];
  if (covers(agreement, manifest)) return all;
  if (!allowsRoute(agreement, manifest)) return [];
  return all.filter((metric) => {
    const agreed = isObject(stored) && stored[metric.name];
    return (
      isObject(agreed) &&
      agreed.fingerprint === metric.fingerprint &&
      typeof agreed.window === "number" &&
      metric.window >= agreed.window &&
      (!metric.sigma || (typeof agreed.sigma === "number" && metric.sigma >= agreed.sigma)) &&
      isWithin([metric], agreed)
    );
  });
}

/** There are no bounds in a text that is damaged or from a later version, so it covers nothing. */
function agreedIn(agreement: string): Agreed {
  try {
    const agreed = JSON.parse(agreement) as Agreed;
    return agreed.format_version === FORMAT_VERSION ? agreed : {};
  } catch {
    return {};
  }
}

function isWithin(metrics: Metric[], agreed: Agreed): boolean {
  const asked = boundsOf(metrics);
  const showsMore = SHOWN.some((key) => asked[key] && agreed[key] !== true);
  return !showsMore && !isOver(asked.epsilon, agreed.epsilon);
}

export const roundedUp = (figure: number): number => Math.ceil(figure * 100 - 1e-6) / 100;

export const questionOf = ({ name, description }: Metric): string =>
  `- ${name}${description && ": "}${description}`;

/** The text with which an app asks for consent. It is the same in every library. */
export function noticeOf(manifest: Manifest): string {
  const metrics = [...manifest.metrics.values()];
  const { epsilon, segments, optional, linkable } = boundsOf(metrics);
  return [
    "May this app send usage statistics? Your device adds random noise to each answer before " +
      "sending it. The server also sees your network address. You can withdraw at any time.\n",
    ...metrics.map(questionOf),
    "\nEpsilon measures what answers can reveal, and smaller is more private. It is at most " +
      `${roundedUp(epsilon)} for one report, and ${roundedUp(manifest.deviceEpsilon)} in a year. ` +
      "An update may ask other questions within the same limits, and can add to that year's total.",
    segments && "Some reports name a group, such as the app's version, without noise.",
    optional && "Some reports show, without noise, that you had an answer.",
    linkable && "Some reports can show that they came from one device, and when a setting changed.",
  ]
    .filter(Boolean)
    .join("\n");
}
