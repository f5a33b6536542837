/** What the shared code needs from a relay. Only `relay/` has its code, so a page can go without. */

import type { Address } from "./address.js";
import type { Batch } from "./state.js";
import type { Log } from "./types.js";
import type { Report } from "./wire.js";

/** A relay and a key, as the manifest spells them. The direct way has neither. */
export interface Route {
  url?: string;
  public_key?: string;
}

export const isSameRoute = (one: Route | undefined, other: Route | undefined): boolean =>
  one?.url === other?.url && one?.public_key === other?.public_key;

export interface Relay {
  /** The manifest's `relay`, which `enable` stores. */
  pinned: Required<Route>;
  address: Address;
  notice: string;
  /** Whether its budget allows more than that of the `relay` in a stored consent. */
  isLooserThan(agreed: unknown): boolean;
  postOf(reports: Report[]): Route & Pick<Batch, "unsealed">;
  /** Undefined if the stored post is damaged. */
  sealed(post: Batch): Promise<Batch | undefined>;
  /** Those of the post's metrics that this answer lists as taken. It logs the refused ones. */
  taken(post: Batch, answer: string, log: Log): string[];
}
