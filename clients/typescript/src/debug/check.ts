/** Asks the server whether it would accept each metric. The request holds only the manifest's terms. */

import { utf8 } from "../bytes.js";
import * as json from "../json.js";
import type { Answer, Network } from "../platform.js";
import type { Client } from "./events.js";
import { type Line, timeOf, withoutQuery } from "./text.js";

const PATIENCE_MILLISECONDS = 5000;
const CLOCK_TOLERANCE = 300;
const LATEST_TIME = 1e11;
const PROXY_STATUSES = [407, 502, 503, 504];
const VERDICTS = [
  "accepted",
  "unknown_metric",
  "other_fingerprint",
  "other_windows",
  "unknown_segments",
  "not_started",
  "ended",
  "relayed",
  "other_key",
  "too_little_cover",
  "no_terms",
] as const;

export async function check(
  client: Client,
  network: Network,
  hasProxy: (url: string) => boolean,
): Promise<Line[]> {
  const url = client.address.ended.replace(/ended(?=\?|$)/, "check");
  const shown = withoutQuery(url);
  let timer;
  try {
    const answer = await new Promise<Answer | undefined>((resolve, reject) => {
      // This also keeps a process alive until the outcome is known.
      timer = setTimeout(() => reject(new Error("it timed out")), PATIENCE_MILLISECONDS);
      ask(client, network, url).then(resolve, reject);
    });
    if (!answer) return [];
    const { status } = answer;
    if (hasProxy(url) && PROXY_STATUSES.includes(status)) return [["proxy", shown, String(status)]];
    return status === 404 ? [["not_found", shown]] : linesOf(answer, client, shown);
  } catch (error) {
    const { message, cause } = error as Error;
    return [[cause === "tls" ? cause : hasProxy(url) ? "proxy" : "unreachable", shown, message]];
  } finally {
    clearTimeout(timer);
    network.close();
  }
}

/** Undefined if the person withdrew while it connected. */
async function ask(
  { device, relay }: Client,
  network: Network,
  url: string,
): Promise<Answer | undefined> {
  const terms = [...device.metrics].map(([name, metric]) => {
    const { fingerprint, start, window, segments, cells, sigma } = metric;
    return [name, { fingerprint, start, window, segments: segments.listed, cells, sigma }] as const;
  });
  const body = { public_key: relay?.pinned.public_key, metrics: Object.fromEntries(terms) };
  await network.connect(url);
  if (!(await device.isEnabled())) return undefined;
  return network.request(url, utf8(JSON.stringify(body)), true, "application/json");
}

function linesOf({ status, text }: Answer, { device, relay }: Client, url: string): Line[] {
  const expected = relay ? "relay" : "collector";
  const { server, time, metrics } = status === 200 ? objectIn(text) : {};
  const isTime = typeof time === "number" && time >= 0 && time < LATEST_TIME;
  if (server !== expected || !isTime || !json.isObject(metrics))
    return [["stranger", expected, url, String(status)]];
  const lines: Line[] = [["reached", expected, url]];
  const now = device.clock();
  if (Math.abs(now - time) > CLOCK_TOLERANCE) lines.push(["clock", timeOf(now), timeOf(time)]);
  for (const name of device.metrics.keys())
    lines.push([VERDICTS.find((each) => each === metrics[name]) ?? "unknown_verdict", name]);
  return lines;
}

function objectIn(text: string): Record<string, unknown> {
  try {
    return json.object(JSON.parse(text));
  } catch {
    return {};
  }
}
