/** The relay that a manifest pins. A device trusts nothing else about it. */

import { type Address, addressOf } from "../address.js";
import { toHex } from "../bytes.js";
import * as json from "../json.js";
import { metricsOf, type ReadRelayed, TOP_KEYS, withKeys } from "../manifest.js";
import type { Relay } from "../route.js";
import { budgetOf, isLooser } from "./budget.js";
import { type Hpke, publicKeyOf } from "./envelopes.js";
import { type RelayedManifest, RelayedMetric } from "./metric.js";
import { relayedNotice } from "./notice.js";
import { partOf, postBytes, storedParts, takenOf } from "./posts.js";

// These read the URL as it is written. `URL` would mend spellings that other libraries refuse.
const PLAIN_URL = /^http(s?):\/\/([^/?#@\\\s]+)[^?#\\\s]*$/i;
const LOOPBACK = /^(localhost|\[::1\]|127(\.(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)){3})(:\d+)?$/i;

export const relayedReader =
  (loadHpke: () => Promise<Hpke>): ReadRelayed =>
  (given) => {
    withKeys(given, `${TOP_KEYS} relay`);
    const manifest = metricsOf(given, (name, entry) => new RelayedMetric(name, entry));
    const relay = json.at(given, "relay", (entry) => relayOf(entry, manifest, loadHpke));
    if (!(globalThis as { crypto?: Partial<Crypto> }).crypto?.subtle)
      throw new TypeError("a relay needs Web Crypto, which a page has only over https");
    return { ...manifest, relay };
  };

function relayOf(given: unknown, manifest: RelayedManifest, loadHpke: () => Promise<Hpke>): Relay {
  const { metrics } = manifest;
  const entry = withKeys(given, "url public_key budget");
  const [host, address] = json.at(entry, "url", (url) => placeOf(json.string(url)));
  const key = json.at(entry, "public_key", (text) => publicKeyOf(json.string(text)));
  const budget = json.at(entry, "budget", (each) => budgetOf(each, [...metrics.values()]));
  const route = { url: entry.url as string, public_key: entry.public_key as string };
  const pinned = { ...route, budget };
  return {
    pinned,
    address,
    notice: relayedNotice(manifest, host, budget),
    isLooserThan: (agreed) => isLooser(budget, json.object(agreed).budget),
    postOf: (reports) => ({
      ...route,
      unsealed: reports.map((each) => partOf(each, metrics.get(each.metric)!)),
    }),
    async sealed({ unsealed, ...post }) {
      const parts = storedParts(unsealed);
      return parts && { ...post, body: toHex(await postBytes(await loadHpke(), key, parts)) };
    },
    taken: takenOf,
  };
}

function placeOf(url: string): [host: string, address: Address] {
  const [, secure, host] = PLAIN_URL.exec(url) ?? [];
  if (!host || !(secure || LOOPBACK.test(host)))
    throw new TypeError("must be https, or on loopback, with no user, query or fragment");
  const at = (route: string): string => addressOf(url.replace(/\/*$/, route)).reports;
  return [host, { reports: at("/v1/envelopes"), ended: at("/v1/ended") }];
}
