/** What the shared code needs from Node.js or a browser. */

import type { Client, Debug } from "./debug/events.js";
import type { State } from "./state.js";
import type { Change } from "./held.js";
import type { Log } from "./types.js";

// Files in Node.js, as in the other languages, and keys of a database in a browser.
export const CONSENT = "hushtally-enabled";
export const REFUSAL = "hushtally-declined";
export const SECRET = "hushtally-secret";
export const STATE = "hushtally-state.json";
export const VALUES = "hushtally-values.json";

export const TIMEOUT_MILLISECONDS = 10_000;
export const LONGEST_ANSWER = 1 << 20;
export const MOST_UNSAVED = 1000;

/** The person has not agreed, or has withdrawn, perhaps in another process or tab. */
export class NotEnabledError extends Error {}

/** The storage is locked, slow, full or blocked. That is never taken to mean that it is empty. */
export class StorageError extends Error {}

/** There was no connection, or no whole answer. */
export class NetworkError extends Error {}

/** A device's storage, while nobody else can change it. A failure throws StorageError. */
export interface Files {
  /** Undefined if there is no such file. */
  read(name: string): string | undefined;
  /** Replaces the file in one step. If durable, the change also survives a power cut. */
  write(name: string, text: string, durable?: boolean): void;
  remove(name: string): void;
  /** What was recorded, and is not yet among the values. */
  changes(): readonly Change[];
  clearChanges(): void;
}

/** The call that waits for the lock. */
export type Waiter = "enable" | "disable" | "recording" | "pending" | "flush";

/** Calls take effect in the order in which they are made, except that a flush may give way. */
export interface Store {
  /** Runs `work`, and resolves once its changes are stored. Only "enable" may create the storage. */
  locked<Result>(waiter: Waiter, work: (files: Files) => Result): Promise<Result>;
  /** Reads without creating anything, and in Node.js without the lock. */
  look<Result>(work: (read: Files["read"]) => Result): Promise<Result>;
  /** Keeps the change if there is consent, and calls `save` when it should join the values. */
  record(change: Change, save: () => void): Promise<void>;
  /**
   * Removes the consent and the values, even if the storage is full or the page is closing.
   * Notes the refusal if it can. Resolves to false if the storage was never in use.
   */
  withdraw(mayCreate: boolean): Promise<boolean>;
}

export interface Answer {
  status: number;
  contentType: string;
  retryAfter: string;
  text: string;
}

/** One flush's requests. It follows no redirect. A failure is a NetworkError. */
export interface Network {
  /** Comes before each request. If it fails, nothing can have left the device. */
  connect(url: string): Promise<void>;
  /** A POST of the body, or a GET without one. A POST waits for the text only if `needsText`. */
  request(url: string, body?: Uint8Array, needsText?: boolean, type?: string): Promise<Answer>;
  close(): void;
}

export interface Platform {
  store: Store;
  /** The client for tests has none. */
  newNetwork?: () => Network;
  /** Whether nothing may be stored or sent at this moment, whatever the person has agreed to. */
  isOff: () => boolean;
  /** Why it is always off. A warning is the app's mistake. */
  problem?: Parameters<Log>;
  /** Set if the debug output is on. */
  debug?: (client: Client) => Debug;
  /** Fills a new device's state from what it stored without this library. */
  carryOver?: (state: State, metrics: string[], now: number) => void;
}
