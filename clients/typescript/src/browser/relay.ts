/** The library for browsers, with the encryption that a relayed manifest needs. */

import { Aes128Gcm, CipherSuite, DhkemP256HkdfSha256, HkdfSha256 } from "@hpke/core";
import type { ReadRelayed } from "../manifest.js";
import { relayedReader } from "../relay/relay.js";
import { Telemetry as DirectTelemetry } from "./index.js";

export {
  type Consent,
  isTrackingRefused,
  type Options,
  type Pending,
  type Value,
} from "./index.js";

/** Holds an app's values, and sends one randomized report for each metric in each window. */
export class Telemetry extends DirectTelemetry {
  protected static override readonly readRelayed: ReadRelayed = relayedReader(() =>
    Promise.resolve({ Aes128Gcm, CipherSuite, DhkemP256HkdfSha256, HkdfSha256 }),
  );
}
