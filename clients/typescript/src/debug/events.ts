/** What the shared code tells the debug output. Only `debug/` has its code, so a page can go without. */

import type { Address } from "../address.js";
import type { Device, Snapshot } from "../device.js";
import type { Relay } from "../route.js";
import type { Batch } from "../state.js";
import type { Verb } from "../values.js";

export interface Client {
  device: Device;
  address: Address;
  relay: Relay | undefined;
}

export type Event =
  | [verb: Verb | "segment", metric: string, given: unknown]
  | [kind: "flush", before: Promise<Snapshot | undefined>, backOff: boolean | undefined]
  | [kind: "sent", batch: Batch, taken: string[]]
  | [kind: "undelivered" | "trouble", cause: string];

/** Resolves once all about the event is said. It never throws or rejects. */
export type Debug = (...event: Event) => Promise<unknown>;
