/** A device's consent and its storage, behind one lock. */

import { type Change, Held } from "./held.js";
import * as json from "./json.js";
import type { Metric } from "./manifest.js";
import {
  CONSENT,
  type Files,
  NotEnabledError,
  type Platform,
  SECRET,
  STATE,
  type Store,
  VALUES,
  type Waiter,
} from "./platform.js";
import { State } from "./state.js";
import type { Log } from "./types.js";

/** All that is stored, at one moment under the lock. */
export interface Snapshot {
  now: number;
  state: State;
  held: Held;
  /** Keeps a message until the lock is released. */
  log: Log;
}

/** An object, so that setting the same segment again can be told from the one that was saved. */
interface Segment {
  text: string;
  isSaved: boolean;
}

/** A method that rejects has sent nothing. */
export class Device {
  /** As this object set them, also before consent. */
  readonly #segments = new Map<string, Segment>();
  readonly #store: Store;
  readonly #isOff: () => boolean;
  readonly #carryOver: Platform["carryOver"];
  readonly #clock: () => number;
  /** Set until the consent has gone from the storage. */
  #withdrawal: "begun" | "failed" | undefined;

  constructor(
    readonly metrics: ReadonlyMap<string, Metric>,
    platform: Platform,
    clock: () => number,
    readonly log: Log,
  ) {
    this.#store = platform.store;
    this.#isOff = platform.isOff;
    this.#carryOver = platform.carryOver;
    this.#clock = () => json.number(clock());
  }

  get isWithdrawalPending(): boolean {
    return !!this.#withdrawal;
  }

  async isEnabled(): Promise<boolean> {
    return this.#mayTrack() && this.#store.hasConsent();
  }

  async enable(): Promise<void> {
    if (this.#isOff()) return;
    const wasWithdrawn = this.isWithdrawalPending;
    this.#withdrawal = undefined;
    await this.#locked("enable", (files, log) => {
      if (wasWithdrawn || files.read(CONSENT) === undefined) {
        if ((files.read(SECRET) ?? files.read(STATE)) === undefined)
          State.create(files, (state) =>
            this.#carryOver?.(state, [...this.metrics.keys()], this.#clock()),
          );
        else this.#forget(files, log); // a `disable` may have been cut short
        files.write(CONSENT, "", true);
      }
      this.#stateWithSegments(files, this.#clock(), log);
    });
  }

  async disable(): Promise<void> {
    this.#withdrawal = "begun";
    const wasUsed = await this.#store.withdraw().catch((error: unknown) => {
      if (error instanceof NotEnabledError) return false;
      this.#withdrawal = "failed";
      throw error;
    });
    this.#withdrawal = undefined;
    if (!wasUsed) return;
    await this.#locked("disable", (files, log) => {
      if (files.read(CONSENT) === undefined) this.#forget(files, log);
    });
  }

  /** If it cannot be saved now, the next `withSnapshot` saves it. */
  async setSegment(name: string, text: string): Promise<void> {
    this.#segments.set(name, { text, isSaved: false });
    await this.withSnapshot("recording", () => undefined);
  }

  /** It must never save a segment, or the segment would show that something was recorded. */
  async record(change: Change, onFailure: (error: unknown) => void): Promise<void> {
    if (!this.#mayTrack()) return;
    await this.#store.record(change, () => {
      this.#withConsent("recording", (files) => {
        if (files.changes().length) new Held(files, this.metrics).save();
      }).catch(onFailure);
    });
  }

  /** Rejects with NotEnabledError unless the person agrees at this moment. */
  async withSnapshot<Result>(
    waiter: Waiter,
    work: (snapshot: Snapshot) => Result,
  ): Promise<Result> {
    let segments: Segment[] = [];
    const result = await this.#withConsent(waiter, (files, log) => {
      const now = this.#clock();
      const state = this.#stateWithSegments(files, now, log);
      segments = [...this.#segments.values()];
      return work({ now, state, held: new Held(files, this.metrics), log });
    });
    for (const segment of segments) segment.isSaved = true;
    return result;
  }

  #mayTrack(): boolean {
    if (this.#withdrawal === "failed") this.disable().catch(() => undefined);
    return !this.#withdrawal && !this.#isOff();
  }

  async #withConsent<Result>(
    waiter: Waiter,
    work: (files: Files, log: Log) => Result,
  ): Promise<Result> {
    if (!this.#mayTrack()) throw new NotEnabledError();
    return this.#locked(waiter, (files, log) => {
      if (this.#withdrawal || files.read(CONSENT) === undefined) throw new NotEnabledError();
      return work(files, log);
    });
  }

  /** The app's `log` may call this library, so it never runs under the lock. */
  async #locked<Result>(waiter: Waiter, work: (files: Files, log: Log) => Result): Promise<Result> {
    const messages: Parameters<Log>[] = [];
    try {
      return await this.#store.locked(waiter, (files) =>
        work(files, (...message) => messages.push(message)),
      );
    } finally {
      for (const message of messages) this.log(...message);
    }
  }

  #forget(files: Files, log: Log): void {
    files.remove(VALUES);
    files.clearChanges();
    const state = this.#storedState(files, this.#clock(), log);
    if (state.queue.length || state.segments.size) {
      state.queue = [];
      state.segments.clear();
      state.save();
    }
  }

  #stateWithSegments(files: Files, now: number, log: Log): State {
    const state = this.#storedState(files, now, log);
    const changes = [...this.#segments]
      .filter(([name, { isSaved }]) => !isSaved || !state.segments.has(name))
      .map(([name, { text }]) => state.setSegment(name, text));
    if (changes.includes(true)) state.save();
    return state;
  }

  #storedState(files: Files, now: number, log: Log): State {
    const earliest = Math.min(...Array.from(this.metrics.values(), (metric) => metric.start));
    return State.load(files, now, earliest, log);
  }
}
